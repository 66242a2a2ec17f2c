"""Gates over named signals, in any order, and the checks that make them a circuit."""

import graphlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

from jaxfourier._targets.circuits.graph import Graph

Operation = Callable[[Graph, Sequence[int]], int]

SEQUENTIAL = (
    "only combinational circuits can be read. Replace each latch with an input for its state and "
    "an output for its next state"
)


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


def negated(operation: Operation) -> Operation:
    return lambda graph, literals: operation(graph, literals) ^ 1


def link(netlist: Netlist) -> tuple[Graph, tuple[int, ...]]:
    """The netlist's graph, and the literal of each output."""
    _check_signals(netlist)
    graph = Graph(len(netlist.inputs))
    literal = {port.signal: graph.input(i) for i, port in enumerate(netlist.inputs)}
    for gate in _in_order(netlist.gates):
        literal[gate.signal] = gate.operation(graph, [literal[a] for a in gate.arguments])
    return graph, tuple(literal[port.signal] for port in netlist.outputs)


def _check_signals(netlist: Netlist) -> None:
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

    uses = [(signal, gate.line) for gate in netlist.gates for signal in gate.arguments]
    for signal, line in uses + [(port.signal, port.line) for port in netlist.outputs]:
        if signal not in defined:
            twin = next((other for other in defined if other.lower() == signal.lower()), None)
            remedy = (
                f"Names are case-sensitive: write {twin!r} if that is meant"
                if twin
                else "Define it as an input or a gate, or check whether the file is truncated"
            )
            raise NetlistError(f"signal {signal!r} is undefined. {remedy}", line)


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
