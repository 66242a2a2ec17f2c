"""Gates over named signals, in any order, and the checks that make them a circuit."""

import graphlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

from jaxfourier._targets.circuits.graph import Graph

Operation = Callable[[Graph, Sequence[int]], int]


class NetlistError(ValueError):
    """A fault in a netlist. Whoever knows the file's name adds it."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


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
    """Latches come after the declared inputs and outputs, in the order of the file."""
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
    """The gates that some output depends on. No other need be well defined."""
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
