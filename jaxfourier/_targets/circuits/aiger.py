"""Reading the AIGER format, in text (`.aag`) and binary (`.aig`)."""

import functools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from jaxfourier._targets.circuits.graph import Graph
from jaxfourier._targets.circuits.netlist import (
    MAX_PORTS,
    Gate,
    Netlist,
    NetlistError,
    Port,
    negated,
)

_LINE = re.compile(rb"(?!\Z)([^\r\n]*)(\r?\n?)")
_NUMBER = "[0-9]{1,30}"
_FIELD = re.compile(_NUMBER)
_HEADER = re.compile(rf"(aag|aig)((?:\s+{_NUMBER}){{5,9}})", re.IGNORECASE)
_SYMBOL = re.compile(rf"([ilobcjf])({_NUMBER})\s+(.+)", re.IGNORECASE)
_TRUNCATED = "Check whether the file is truncated or the header's counts are wrong"

_Entry = tuple[int, int | None]  # a literal, and its line


class _Counts(NamedTuple):
    """The header's counts after M, the largest variable index. The last four are optional."""

    inputs: int
    latches: int
    outputs: int
    gates: int
    bad: int = 0
    constraints: int = 0
    justice: int = 0
    fairness: int = 0


def read_aiger(path: Path) -> Netlist:
    """Reads either encoding, as the header says. A signal is named by its literal."""
    reader = _Reader(path.read_bytes())
    counts = reader.header()
    n = counts.inputs + counts.latches

    def section(what: str, count: int, defines: bool = False) -> list[_Entry]:
        return [(reader.literals(what, 1, defines)[0], reader.line) for _ in range(count)]

    if reader.binary:
        inputs = [(2 * (i + 1), reader.line) for i in range(counts.inputs)]
    else:
        inputs = section("an input", counts.inputs, defines=True)
    latches = [(reader.latch(2 * (i + 1)), reader.line) for i in range(counts.inputs, n)]
    outputs = section("an output", counts.outputs)
    bad, constraints = (
        section("a property", counts.bad),
        section("a constraint", counts.constraints),
    )
    sizes = [reader.numbers("the size of a justice property", 1)[0] for _ in range(counts.justice)]
    justice = [section("a justice literal", size) for size in sizes]
    fairness = section("a fairness constraint", counts.fairness)
    ands = [(reader.gate(2 * (n + 1 + i)), reader.line) for i in range(counts.gates)]
    # Each section has a letter in the symbol table, except the gates, which have no names.
    names = reader.symbols(dict(zip("ilo-bcjf", counts, strict=True)))

    def ports(kind: str, entries: Sequence[_Entry]) -> list[Port]:
        return [
            Port(str(literal), names.get((kind, i), f"{kind}{i}"), line)
            for i, (literal, line) in enumerate(entries)
        ]

    results = ports("o", outputs) + ports("b", bad)
    # A next state is named after its latch, with a suffix if an output already has that name.
    taken = {port.name for port in results}
    for port in ports("l", [(following, line) for (_, following), line in latches]):
        results.append(port._replace(name=port.name + "_next" * (port.name in taken)))
    results += ports("c", constraints)
    for i, entries in enumerate(justice):
        name = names.get(("j", i), f"j{i}")
        results += [Port(str(a), f"{name}[{k}]", line) for k, (a, line) in enumerate(entries)]
    results += ports("f", fairness)

    gates = [Gate("0", Graph.any, ())]
    gates += [_and_gate(*literals, line=line) for literals, line in ands]
    inverted = {int(port.signal): port.line for port in results if int(port.signal) & 1}
    gates += [Gate(str(a), negated(Graph.all), [str(a - 1)], line) for a, line in inverted.items()]
    states = ports("l", [(state, line) for (state, _), line in latches])
    return Netlist(ports("i", inputs) + states, gates, results)


def _and_gate(defined: int, a: int, b: int, *, line: int | None) -> Gate:
    operation = functools.partial(_signed_and, signs=(a & 1, b & 1))
    return Gate(str(defined), operation, (str(a & ~1), str(b & ~1)), line)


def _signed_and(graph: Graph, literals: Sequence[int], signs: tuple[int, int]) -> int:
    return graph.both(literals[0] ^ signs[0], literals[1] ^ signs[1])


class _Reader:
    """A cursor over the sections of a file."""

    def __init__(self, data: bytes) -> None:
        self.binary = False
        self._data = data
        self._position = 0
        self._lines_read = 0
        self._line_end = b""
        self._max_literal = 0

    @property
    def line(self) -> int | None:
        return None if self.binary else max(self._lines_read, 1)

    def header(self) -> _Counts:
        text = self._text()
        if not (match := _HEADER.fullmatch(text)):
            raise self._error(
                f"expected the header 'aag M I L O A' or 'aig M I L O A', found {text[:60]!r}. "
                "Check that the file is AIGER, complete, and not UTF-16"
            )
        variables, *numbers = map(int, match[2].split())
        counts = _Counts(*numbers)
        n, outputs, gates = counts.inputs + counts.latches, counts.outputs, counts.gates
        self.binary = match[1].lower() == "aig"
        self._max_literal = 2 * variables + 1
        if n > MAX_PORTS:
            raise self._error(
                f"the header claims {n:,} inputs, and the limit is {MAX_PORTS:,}. "
                "Correct the header, or cut the circuit down"
            )
        if 2 * (outputs + gates) > len(self._data):
            raise self._error(
                f"the header claims {gates:,} gates and {outputs:,} outputs, more than "
                f"{len(self._data):,} bytes can hold. {_TRUNCATED}"
            )
        if self.binary and variables != n + gates:
            raise self._error(
                f"the header's M is {variables}. Correct it to I + L + A = {n + gates}"
            )
        if self.binary and b"\r" in self._line_end:
            raise self._error(
                "line ends were converted to CRLF, which corrupts binary AIGER. "
                "Copy the original again in binary mode"
            )
        return counts

    def numbers(self, what: str, count: int, optional: int = 0) -> list[int]:
        text = self._text()
        fields = text.split()
        if not count <= len(fields) <= count + optional or not all(map(_FIELD.fullmatch, fields)):
            found = repr(text[:60]) if text else "the end of the file"
            raise self._error(f"expected {what}, found {found}. {_TRUNCATED}")
        return [int(field) for field in fields]

    def literals(
        self, what: str, count: int, defines: bool = False, optional: int = 0
    ) -> list[int]:
        """A line of `count` literals. If it `defines` the first, that must be a plain variable."""
        literals = self.numbers(what, count, optional)
        if max(literals) > self._max_literal:
            raise self._error(
                f"literal {max(literals)} is undefined: the header's M allows at most "
                f"{self._max_literal}. Correct one or the other"
            )
        if defines and (literals[0] < 2 or literals[0] & 1):
            raise self._error(f"cannot define literal {literals[0]}. Use an even one, at least 2")
        if not self._line_end and 0 < 10 * literals[-1] <= self._max_literal:
            raise self._error(
                f"the file may be truncated inside the number {literals[-1]}. "
                "If it is complete, end it with a newline"
            )
        return literals

    def latch(self, implied: int) -> tuple[int, int]:
        """The literals of a latch and of its next state. An optional reset value is ignored."""
        if self.binary:
            return implied, self.literals("a latch", 1, optional=1)[0]
        state, following, *_ = self.literals("a latch", 2, defines=True, optional=1)
        return state, following

    def gate(self, implied: int) -> list[int]:
        """The three literals of an AND. In a binary file the first is `implied` by position."""
        if not self.binary:
            return self.literals("a gate of three literals", 3, defines=True)
        first = implied - self._delta()
        second = first - self._delta()
        if first == implied or second < 0:
            raise self._error(f"the gate before byte {self._position} is corrupt. Restore it")
        return [implied, first, second]

    def symbols(self, counts: dict[str, int]) -> dict[tuple[str, int], str]:
        """The names of ports, by kind and position, up to the comment section."""
        names = {}
        while text := self._text():
            match = _SYMBOL.fullmatch(text)
            if not match or int(match[2]) >= counts[match[1].lower()]:
                if text[0] in "cC":  # ABC puts its own records straight after the c
                    break
                raise self._error(
                    f"expected a port's name, such as 'i0 x', or the 'c' that starts a comment, "
                    f"found {text[:60]!r}. {_TRUNCATED}"
                )
            names[match[1].lower(), int(match[2])] = match[3]
        return names

    def _text(self) -> str:
        """The next line that is not blank, or "" at the end of the file."""
        for match in _LINE.finditer(self._data, self._position):
            self._position, self._line_end = match.end(), match[2]
            self._lines_read += 1
            if text := match[1].decode("utf-8-sig", errors="backslashreplace").strip():
                return text
        return ""

    def _delta(self) -> int:
        """A number stored seven bits to a byte, low bits first; a set top bit continues it."""
        value = 0
        for shift in range(0, 64, 7):
            if self._position == len(self._data):
                raise self._error(f"the file ends among its gates. {_TRUNCATED}")
            byte = self._data[self._position]
            self._position += 1
            value |= (byte & 0x7F) << shift
            if byte < 0x80:
                break
        return value

    def _error(self, message: str) -> NetlistError:
        return NetlistError(message, self.line)
