"""Reading flat BLIF (Berkeley Logic Interchange Format): covers and latches, with no cells."""

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from jaxfourier._targets.circuits import text, yosys
from jaxfourier._targets.circuits.graph import Graph
from jaxfourier._targets.circuits.netlist import (
    Gate,
    Latch,
    Netlist,
    NetlistError,
    Port,
    cut_open,
    undefined,
)

# These give timing, clocks or annotations, and change no function.
_IGNORED = (
    *(".area", ".attr", ".clock_event", ".cname", ".cycle", ".default_", ".delay", ".input_"),
    *(".max_input_load", ".output_", ".param", ".wire", ".and_gate_delay", ".latch_order"),
)
_HIERARCHY = ".subckt", ".search", ".blackbox"
_CONSTANTS = {"$false": Graph.any, "$true": Graph.all}  # Yosys may leave these undefined
_BUFFERS = ".conn", ".barbuf"

# A *cover* lists the rows of one `.names`. A row is a *cube*, which is a pattern of 0, 1 and -,
# and the output's value where the inputs match it.
_Row = tuple[str, str]


class _Definition(NamedTuple):
    signal: str
    arguments: list[str]
    cover: list[_Row]
    line: int


def read_blif(path: Path) -> Netlist:
    inputs: list[Port] = []
    outputs: list[Port] = []
    definitions: list[_Definition] = []
    latches: list[Latch] = []
    cover: list[_Row] | None = None  # of the last `.names`, while its rows are read
    ended, top, clocks = False, None, []
    for line, (keyword, *fields) in _statements(path):
        is_model = keyword.lower() == ".model"
        if keyword.lower() in _HIERARCHY or (is_model and (ended or inputs or outputs)):
            raise NetlistError(f"the circuit has a hierarchy. {yosys.for_blif(path, top)}", line)
        if ended:
            continue
        if not keyword.startswith("."):
            if cover is None:
                raise NetlistError(
                    f"cannot read {keyword[:60]!r} outside a .names. Check that the file is BLIF, "
                    "in UTF-8",
                    line,
                )
            cover.append(_row([keyword, *fields], len(definitions[-1].arguments), cover, line))
            continue
        keyword, cover = keyword.lower(), None
        if keyword in (".inputs", ".outputs"):
            (inputs if keyword == ".inputs" else outputs).extend(Port(s, s, line) for s in fields)
        elif keyword == ".names" and fields:
            cover = []
            definitions.append(_Definition(fields[-1], fields[:-1], cover, line))
        elif keyword == ".latch" and 2 <= len(fields) <= 5:
            latches.append(Latch(*(Port(signal, signal, line) for signal in fields[1::-1])))
        elif keyword in _BUFFERS and len(fields) == 2:
            definitions.append(_Definition(fields[1], fields[:1], [("1", "1")], line))
        elif keyword in (".end", ".exdc"):  # external don't-cares leave the function as it is
            ended = True
        elif keyword in (".gate", ".mlatch"):
            raise NetlistError(f"{keyword} needs a library. {yosys.for_cells(path, top)}", line)
        elif is_model:
            top = " ".join(fields)
        elif keyword == ".clock":
            clocks += [Port(signal, signal, line) for signal in fields]
        elif not keyword.startswith(_IGNORED):
            raise NetlistError(
                f"cannot read {' '.join([keyword, *fields])[:60]!r}. Write .inputs, .outputs, "
                "'.names a b y' or '.latch next state', and check whether the file is truncated",
                line,
            )
    if not outputs and not latches:
        raise NetlistError("no output is declared. Add '.outputs y', or check for truncation")
    gates = _gates(definitions)
    missing = undefined(cut_open(Netlist(inputs, gates, outputs), latches))
    gates += [
        Gate(name, operation, ()) for name, operation in _CONSTANTS.items() if name in missing
    ]
    inputs += [clock for clock in clocks if clock.signal in missing]
    return cut_open(Netlist(inputs, gates, outputs), latches)


def _gates(definitions: Sequence[_Definition]) -> list[Gate]:
    """A gate for each distinct definition, since Yosys may write the same one twice."""
    gates: dict[object, Gate] = {}
    for signal, arguments, cover, line in definitions:
        gate = Gate(signal, functools.partial(_sum_of_products, rows=cover), arguments, line)
        gates.setdefault((signal, tuple(arguments), frozenset(cover)), gate)
    return list(gates.values())


def _statements(path: Path) -> Iterator[tuple[int, list[str]]]:
    """The words of each statement, and the line on which it begins."""
    words: list[str] = []
    first, continued = 0, False
    for line, content in text.lines(path):
        # A directive starts a new statement, even after a line that ends in a backslash.
        if words and (not continued or content.startswith(".")):
            yield first, words
            words = []
        first, continued = first if words else line, content.endswith("\\")
        words += content.removesuffix("\\").split()
    if words:
        yield first, words


def _row(words: list[str], count: int, cover: list[_Row], line: int) -> _Row:
    pattern, value = "".join(words[:-1]), words[-1]  # a long pattern may have been continued
    if len(pattern) != count or pattern.strip("01-") or value not in ("0", "1"):
        raise NetlistError(
            f"cannot read the row {' '.join(words)[:60]!r}. Give {count} of 0, 1 and -, and then "
            "the value 0 or 1",
            line,
        )
    if cover and cover[0][1] != value:
        raise NetlistError("this cover mixes rows for 0 and for 1. List only one of the two", line)
    return pattern, value


def _sum_of_products(graph: Graph, literals: Sequence[int], rows: Sequence[_Row]) -> int:
    """The OR of a cover's cubes, negated if they list the off-set."""
    cubes = [graph.cube(literals, pattern) for pattern, _ in rows]
    return graph.any(cubes) ^ any(value == "0" for _, value in rows[:1])
