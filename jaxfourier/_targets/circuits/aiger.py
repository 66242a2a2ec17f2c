"""The AIGER format, in text (`.aag`) and binary (`.aig`), without its sequential parts."""

import functools
import re
from collections.abc import Sequence
from pathlib import Path

from jaxfourier._targets.circuits.graph import Graph
from jaxfourier._targets.circuits.netlist import (
    SEQUENTIAL,
    Gate,
    Netlist,
    NetlistError,
    Port,
    negated,
)

# Binary files spend no bytes on inputs, so their length cannot vouch for that count.
MAX_INPUTS = 2**20

_LINE = re.compile(rb"(?!\Z)([^\r\n]*)(\r?\n?)")
_NUMBER = "[0-9]{1,30}"
_HEADER = re.compile(rf"(aag|aig)((?:\s+{_NUMBER}){{5,9}})", re.IGNORECASE)
_SYMBOL = re.compile(rf"([io])({_NUMBER})\s+(.+)", re.IGNORECASE)
_COMMENT = re.compile(r"c(\s|$)", re.IGNORECASE)
_TRUNCATED = "Check whether the file is truncated or the header's counts are wrong"


def read_aiger(path: Path) -> Netlist:
    """Reads either encoding, as the header says. A signal is named by its literal."""
    reader = _Reader(path.read_bytes())
    n, output_count, gate_count = reader.header()
    if reader.binary:
        inputs = [(2 * (i + 1), reader.line) for i in range(n)]
    else:
        inputs = [(reader.literals("an input", 1, defines=True)[0], reader.line) for _ in range(n)]
    outputs = [(reader.literals("an output", 1)[0], reader.line) for _ in range(output_count)]
    ands = [(reader.gate(2 * (n + 1 + i)), reader.line) for i in range(gate_count)]
    names = reader.symbols({"i": n, "o": output_count})

    def ports(kind: str, entries: Sequence[tuple[int, int | None]]) -> list[Port]:
        return [
            Port(str(literal), names.get((kind, i), f"{kind}{i}"), line)
            for i, (literal, line) in enumerate(entries)
        ]

    gates = [Gate("0", Graph.any, ())]
    gates += [_and_gate(*literals, line=line) for literals, line in ands]
    inverted = {literal: line for literal, line in outputs if literal & 1}
    gates += [Gate(str(a), negated(Graph.all), [str(a - 1)], line) for a, line in inverted.items()]
    return Netlist(ports("i", inputs), gates, ports("o", outputs))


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

    def header(self) -> tuple[int, int, int]:
        """The numbers of inputs, outputs and gates."""
        text = self._text()
        if not (match := _HEADER.fullmatch(text)):
            raise self._error(
                f"expected the header 'aag M I L O A' or 'aig M I L O A', found {text[:60]!r}. "
                "Check that the file is AIGER, complete, and not UTF-16"
            )
        variables, n, latches, outputs, gates, *properties = map(int, match[2].split())
        self.binary = match[1].lower() == "aig"
        self._max_literal = 2 * variables + 1
        if latches:
            raise self._error(f"the header declares latches ({latches}), and {SEQUENTIAL}")
        if any(properties):
            raise self._error("the header declares properties to verify. Make them outputs")
        if n > MAX_INPUTS:
            raise self._error(
                f"the header claims {n:,} inputs, and the limit is {MAX_INPUTS:,}. "
                "Correct the header, or cut the circuit down"
            )
        if 2 * (outputs + gates) > len(self._data):
            raise self._error(
                f"the header claims {gates:,} gates and {outputs:,} outputs, more than "
                f"{len(self._data):,} bytes can hold. {_TRUNCATED}"
            )
        if self.binary and variables != n + gates:
            raise self._error(f"the header's M is {variables}. Correct it to I + A = {n + gates}")
        if self.binary and b"\r" in self._line_end:
            raise self._error(
                "line ends were converted to CRLF, which corrupts binary AIGER. "
                "Copy the original again in binary mode"
            )
        return n, outputs, gates

    def literals(self, what: str, count: int, defines: bool = False) -> list[int]:
        """A line of `count` literals. If it `defines` the first, that must be a plain variable."""
        text = self._text()
        fields = text.split()
        if len(fields) != count or not all(re.fullmatch(_NUMBER, field) for field in fields):
            found = repr(text[:60]) if text else "the end of the file"
            raise self._error(f"expected {what}, found {found}. {_TRUNCATED}")
        literals = [int(field) for field in fields]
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
        while (text := self._text()) and not _COMMENT.match(text):
            match = _SYMBOL.fullmatch(text)
            if not match or int(match[2]) >= counts.get(match[1].lower(), 0):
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
