"""Gates over named signals, in any order, and the checks that make them a circuit."""

import contextlib
import graphlib
import operator
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from jaxfourier._targets.circuits.graph import Graph

# A header can declare ports that take no bytes in the file, so a tiny file could otherwise make a
# reader allocate any amount of memory.
MAX_PORTS = 2**20

Operation = Callable[[Graph, Sequence[int]], int]


class NetlistError(ValueError):
    """A fault in a netlist. `errors_located_in` adds the file's name."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


@contextlib.contextmanager
def errors_located_in(path: Path) -> Iterator[None]:
    """Puts the file and the line in front of a fault's message."""
    try:
        yield
    except NetlistError as error:
        place = path if error.line is None else f"{path}, line {error.line}"
        raise ValueError(f"{place}: {error}.") from None


class Port(NamedTuple):
    """An input or output: its signal, and the name that users see."""

    signal: str
    name: str
    line: int | None = None


class Gate(NamedTuple):
    """The definition `signal = operation(*arguments)`."""

    signal: str
    operation: Operation
    arguments: Sequence[str]
    line: int | None = None


class Netlist(NamedTuple):
    """What a reader finds in a file, or what code builds in memory."""

    inputs: Sequence[Port]
    gates: Sequence[Gate]
    outputs: Sequence[Port]


class Latch(NamedTuple):
    """A latch is cut open: its state is an input, and its next state an output."""

    state: Port
    next: Port


def cut_open(netlist: Netlist, latches: Sequence[Latch]) -> Netlist:
    """The netlist with each latch's state appended to its inputs, and next state to its outputs."""
    return Netlist(
        [*netlist.inputs, *(latch.state for latch in latches)],
        netlist.gates,
        [*netlist.outputs, *(latch.next for latch in latches)],
    )


def undefined(netlist: Netlist) -> set[str]:
    """The signals that are used, and that are neither an input nor a gate."""
    used = {argument for gate in netlist.gates for argument in gate.arguments}
    used |= {port.signal for port in netlist.outputs}
    return used - {port.signal for port in netlist.inputs} - {gate.signal for gate in netlist.gates}


def numbered(kind: str, count: int) -> list[str]:
    """Names for ports to which the file gives none."""
    return [f"{kind}{i}" for i in range(count)]


def find_output(names: Sequence[str], outputs: Sequence[int], index_or_name: int | str) -> int:
    """The entry of `outputs` that a user means. Equal entries may share a name."""
    if isinstance(index_or_name, str):
        matches = [i for i, name in enumerate(names) if name == index_or_name]
    else:
        matches = [index_or_name] if 0 <= operator.index(index_or_name) < len(names) else []
    if not matches:
        choices = f"Give an index from 0 to {len(names) - 1} or a name: {_abridged(names)}"
        raise ValueError(
            f"The circuit has no output {index_or_name!r}. "
            f"{choices if names else 'It declares none'}."
        )
    if len({outputs[i] for i in matches}) > 1:
        raise ValueError(
            f"Several outputs are named {index_or_name!r}. Give an index: {_abridged(matches)}."
        )
    return outputs[matches[0]]


def _abridged(choices: Sequence[object], limit: int = 6) -> str:
    return ", ".join(map(repr, choices[:limit])) + (", ..." if len(choices) > limit else "")


def negated(operation: Operation) -> Operation:
    return lambda graph, literals: operation(graph, literals) ^ 1


def link(netlist: Netlist) -> tuple[Graph, tuple[int, ...]]:
    """The netlist's graph, and the literal of each output."""
    gates = _needed(netlist)
    graph = Graph(len(netlist.inputs))
    literal = {port.signal: graph.input(i) for i, port in enumerate(netlist.inputs)}
    for gate in _in_order(gates):
        literal[gate.signal] = gate.operation(graph, [literal[a] for a in gate.arguments])
    return graph, tuple(literal[port.signal] for port in netlist.outputs)


def _needed(netlist: Netlist) -> list[Gate]:
    """The gates that some output depends on. Only these must have all their arguments defined."""
    defined: dict[str, int | None] = {}
    definitions = [(port.signal, port.line) for port in netlist.inputs]
    for signal, line in definitions + [(gate.signal, gate.line) for gate in netlist.gates]:
        if signal in defined:
            raise NetlistError(
                f"signal {signal!r} is defined twice, here and on line {defined[signal]}. "
                "Rename or remove one of them",
                line,
            )
        defined[signal] = line

    gates, needed = {gate.signal: gate for gate in netlist.gates}, set()
    uses = [(port.signal, port.line) for port in netlist.outputs]
    for signal, line in uses:
        if signal in gates and signal not in needed:
            needed.add(signal)
            uses += [(argument, gates[signal].line) for argument in gates[signal].arguments]
        elif signal not in defined:
            twin = next((other for other in defined if other.lower() == signal.lower()), None)
            remedy = (
                f"Names are case-sensitive: write {twin!r} if that is meant"
                if twin
                else "Define it as an input or a gate, or check whether the file is truncated"
            )
            raise NetlistError(f"signal {signal!r} is undefined. {remedy}", line)
    return [gate for gate in netlist.gates if gate.signal in needed]


def _in_order(gates: Sequence[Gate]) -> list[Gate]:
    """The gates, each after those that it reads."""
    by_signal = {gate.signal: gate for gate in gates}
    sorter = graphlib.TopologicalSorter({gate.signal: gate.arguments for gate in gates})
    try:
        return [by_signal[signal] for signal in sorter.static_order() if signal in by_signal]
    except graphlib.CycleError as error:
        cycle = error.args[1]
        path = " -> ".join(cycle if len(cycle) <= 8 else [*cycle[:6], "...", cycle[-1]])
        raise NetlistError(
            f"the gates form a cycle, {path}. Cut it: no signal may depend on itself",
            by_signal[cycle[0]].line,
        ) from None
