"""The ISCAS `.bench` format, with the lookup tables and constants that synthesis tools add."""

import functools
import re
from pathlib import Path

from jaxfourier._targets.circuits.graph import Graph
from jaxfourier._targets.circuits.netlist import (
    SEQUENTIAL,
    Gate,
    Netlist,
    NetlistError,
    Operation,
    Port,
    negated,
)

MAX_LUT_ARGUMENTS = 16

_NAME = r"[^\s(),=]+"
_PORT = re.compile(rf"(INPUT|OUTPUT)\s*\(\s*({_NAME})\s*\)", re.IGNORECASE)
_GATE = re.compile(
    rf"(?P<signal>{_NAME}) \s*=\s* (?P<kind>\w+) (?:\s+ 0x(?P<table>[0-9a-f]+))?"
    rf"(?:\s* \( \s*+ (?P<arguments>{_NAME} (?:\s*,\s* {_NAME})*)? \s* \))?",
    re.IGNORECASE | re.VERBOSE,
)

# Each gate's operation and arity, where None means one argument or more.
_KINDS: dict[str, tuple[Operation, int | None]] = {
    "AND": (Graph.all, None),
    "NAND": (negated(Graph.all), None),
    "OR": (Graph.any, None),
    "NOR": (negated(Graph.any), None),
    "XOR": (Graph.parity, None),
    "XNOR": (negated(Graph.parity), None),
    "NOT": (negated(Graph.all), 1),
    "BUF": (Graph.all, 1),
    "BUFF": (Graph.all, 1),
    "GND": (Graph.any, 0),
    "VDD": (Graph.all, 0),
}


def read_bench(path: Path) -> Netlist:
    inputs: list[Port] = []
    outputs: list[Port] = []
    gates = []
    text = path.read_text(encoding="utf-8-sig", errors="backslashreplace")
    # Not splitlines, which would end a comment at a form feed or a Unicode separator.
    for line, content in enumerate(text.split("\n"), start=1):
        statement = content.partition("#")[0].strip()
        if port := _PORT.fullmatch(statement):
            (inputs if port[1].upper() == "INPUT" else outputs).append(Port(port[2], port[2], line))
        elif gate := _GATE.fullmatch(statement):
            arguments = re.findall(_NAME, gate["arguments"] or "")
            operation = _operation(gate["kind"].upper(), gate["table"], len(arguments), line)
            gates.append(Gate(gate["signal"], operation, arguments, line))
        elif statement:
            raise NetlistError(
                f"cannot read {statement[:60]!r}. Write INPUT(a), OUTPUT(y) or y = GATE(a, b), "
                "one to a line, in UTF-8, and check whether the file is truncated",
                line,
            )
    if not outputs:
        raise NetlistError("no output is declared. Add OUTPUT(y), or check for truncation")
    return Netlist(inputs, gates, outputs)


def _operation(kind: str, table: str | None, count: int, line: int) -> Operation:
    """The operation of a gate with `count` arguments."""
    if kind.startswith(("DFF", "LATCH")):
        raise NetlistError(f"{kind} is a latch, and {SEQUENTIAL}", line)
    if (kind == "LUT") != (table is not None):
        raise NetlistError("a LUT, and no other gate, takes a table: y = LUT 0x8 (a, b)", line)
    if table is not None:
        if not 1 <= count <= MAX_LUT_ARGUMENTS:
            raise NetlistError(
                f"LUT takes 1 to {MAX_LUT_ARGUMENTS} arguments, but has {count}. "
                "Correct the list, or split the gate",
                line,
            )
        if int(table, 16).bit_length() > 2**count:
            raise NetlistError(
                f"the table has more than the {2**count} bits that its arguments can select. "
                "Shorten it, or add the missing arguments",
                line,
            )
        return functools.partial(Graph.lookup, table=int(table, 16))
    if kind not in _KINDS:
        raise NetlistError(f"unknown gate {kind!r}. Use one of {', '.join(_KINDS)}, LUT", line)
    operation, arity = _KINDS[kind]
    if count != (max(count, 1) if arity is None else arity):
        wanted = {None: "at least one argument", 0: "no arguments", 1: "one argument"}[arity]
        raise NetlistError(f"{kind} takes {wanted}, but has {count}. Correct the list", line)
    return operation
