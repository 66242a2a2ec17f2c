"""Reading ISCAS `.bench` files, with the lookup tables and constants that synthesis tools add."""

import functools
import re
from pathlib import Path

from jaxfourier._targets.circuits import text
from jaxfourier._targets.circuits.graph import Graph
from jaxfourier._targets.circuits.netlist import (
    Gate,
    Latch,
    Netlist,
    NetlistError,
    Operation,
    Port,
    cut_open,
    negated,
    undefined,
)

MAX_LUT_ARGUMENTS = 16  # the gates of a table double with each argument

_NAME = r"[^\s(),=]+"
_PORT = re.compile(rf"P?(INPUT|OUTPUT)\s*\(\s*({_NAME})\s*\)", re.IGNORECASE)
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
    "NXOR": (negated(Graph.parity), None),
    "MUX": (lambda graph, abc: graph.select(abc[0], abc[2], abc[1]), 3),
    "NOT": (negated(Graph.all), 1),
    "BUF": (Graph.all, 1),
    "BUFF": (Graph.all, 1),
    "GND": (Graph.any, 0),
    "VDD": (Graph.all, 0),
}
_ARGUMENTS = {0: "no arguments", 1: "one argument", 3: "three arguments"}


def read_bench(path: Path) -> Netlist:
    inputs: list[Port] = []
    outputs: list[Port] = []
    gates: list[Gate] = []
    latches: list[Latch] = []
    for line, statement in text.lines(path):
        if port := _PORT.fullmatch(statement):
            (inputs if port[1].upper() == "INPUT" else outputs).append(Port(port[2], port[2], line))
        elif gate := _GATE.fullmatch(statement):
            arguments = re.findall(_NAME, gate["arguments"] or "")
            signal, kind = gate["signal"], gate["kind"].upper()
            if kind.startswith(("DFF", "LATCH")):
                latches.append(_latch(kind, signal, arguments, line))
            else:
                operation = _operation(kind, gate["table"], len(arguments), line)
                gates.append(Gate(signal, operation, arguments, line))
        else:
            raise NetlistError(
                f"cannot read {statement[:60]!r}. Write INPUT(a), OUTPUT(y) or y = GATE(a, b), "
                "one to a line, in UTF-8, and check whether the file is truncated",
                line,
            )
    if not outputs and not latches:
        raise NetlistError("no output is declared. Add OUTPUT(y), or check for truncation")
    netlist = cut_open(Netlist(inputs, gates, outputs), latches)
    constants = sorted(name for name in undefined(netlist) if name.upper() in ("GND", "VDD"))
    gates += [Gate(name, _KINDS[name.upper()][0], ()) for name in constants]
    return netlist._replace(gates=gates)


def _latch(kind: str, signal: str, arguments: list[str], line: int) -> Latch:
    # ABC writes DFFRSE(d, gnd, gnd, gnd, gnd).
    if not arguments or any(argument.upper() != "GND" for argument in arguments[1:]):
        raise NetlistError(f"{kind} takes one argument, its next state. Leave out the clock", line)
    return Latch(Port(signal, signal, line), Port(arguments[0], arguments[0], line))


def _operation(kind: str, table: str | None, count: int, line: int) -> Operation:
    """The operation of a gate with `count` arguments."""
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
        raise NetlistError(f"unknown gate {kind!r}. Use one of {', '.join(_KINDS)}, LUT, DFF", line)
    operation, arity = _KINDS[kind]
    if count != (max(count, 1) if arity is None else arity):
        wanted = "at least one argument" if arity is None else _ARGUMENTS[arity]
        raise NetlistError(f"{kind} takes {wanted}, but has {count}. Correct the list", line)
    return operation
