"""The size of a circuit's program, and the shape of a random circuit."""

import functools
import operator
import re

import jax
import numpy as np
import pytest

import jaxfourier as jf
from jaxfourier._targets.circuits.evaluate import CircuitOutput
from jaxfourier._targets.circuits.graph import Graph
from jaxfourier._targets.circuits.layered import random_netlist
from jaxfourier._targets.circuits.schedule import schedule
from tests.test_circuit_evaluate import built, evaluate, points, reference, tangle


def test_nested_vmaps_share_words(shape_for):
    shape_for("gpu")  # a CPU pads them
    target = built(12, tangle(0))
    lowered = jax.jit(jax.vmap(jax.vmap(target, in_axes=1))).lower(points(5, 12, 32))
    assert f"tensor<{target.program.rows}x5xui32>" in lowered.as_text()


def test_only_the_cone_is_scheduled():
    target = built(12, [*tangle(0)[:-1], ("y", "AND", ["x3", "x7"])])
    assert target.program.operands.shape == (2, 2, 1)


def test_deep_and_wide_costs_the_sum_and_runs_in_place(shape_for):
    shape_for("cpu")
    n, x = 300, points(32, 300)
    graph = Graph(n)
    pairs = [(i, j) for i in range(100) for j in range(i)]
    literal = graph.parity([graph.both(graph.input(i), graph.input(j)) for i, j in pairs])
    truth = functools.reduce(operator.xor, [(x[:, i] < 0) & (x[:, j] < 0) for i, j in pairs])
    for i in range(2000):
        literal = graph.select(graph.input(i % n), literal ^ 1, literal)
        truth ^= x[:, i % n] < 0
    target = CircuitOutput(*schedule(graph, [literal]), ("x",) * n)
    assert target.program.operands.size // 2 < 3 * len(graph.operands)
    assert target.program.rows < len(graph.operands) // 2
    compiled = evaluate.lower(target, x).compile()
    np.testing.assert_array_equal(compiled(target, x) < 0, truth)
    assert not re.search(rf"u8\[{target.program.rows},128\]\S* copy\(", compiled.as_text())


def test_100_000_gates_deep():
    chain = [(f"g{i}", "NAND", [f"g{i - 1}", "x1"]) for i in range(1, 100_000)]
    target = built(2, [("g0", "NAND", ["x0", "x1"]), *chain], order=-1)
    x = np.float32([[1, 1], [-1, 1], [1, -1], [-1, -1]])
    assert evaluate(target, x).tolist() == [-1, -1, 1, -1]
    assert target.program.rows <= 4


@pytest.mark.parametrize(
    ("n", "size", "depth"),
    [(9, 1, 1), (9, 2, 2), (20, 60, 2), (40, 100, 3), (64, 150, 6), (30, 25, 25), (30, 70, 20)],
)
def test_random_circuits_have_their_shape_and_are_balanced(n, size, depth):
    for seed in range(5):
        netlist = random_netlist(n, size, depth, np.random.default_rng(seed))
        nots = [gate for gate in netlist.gates if gate.operation not in (Graph.all, Graph.any)]
        assert all(gate.arguments[0].startswith("x") for gate in nots)
        gates = {gate.signal: gate for gate in netlist.gates if gate not in nots}
        layer, widths = [gates[netlist.outputs[0].signal]], []
        while layer:
            assert {gate.operation for gate in layer} == {(Graph.any, Graph.all)[len(widths) % 2]}
            assert all(len(set(gate.arguments)) >= 2 for gate in layer)
            widths.append(len(layer))
            layer = [gates[a] for gate in layer for a in gate.arguments if a in gates]
        assert (len(gates), sum(widths), len(widths)) == (size, size, depth)
        kinds = {Graph.all: "AND", Graph.any: "OR"}  # a NOT is a NAND of one argument
        plain = [(g.signal, kinds.get(g.operation, "NAND"), g.arguments) for g in netlist.gates]
        assert abs(reference(plain, points(1000, n)).mean()) < 0.7


@pytest.mark.parametrize("name", ["epfl/adder.aig", "epfl/voter.aig", "iscas85/c6288.bench"])
def test_the_program_agrees_with_a_walk_over_the_graph(data, name):
    circuit = jf.read_circuit(data / "circuits" / name)
    x = points(256, circuit.n)
    values = [np.zeros(len(x), bool), *(x < 0).T]
    for a, b in circuit._graph.operands.values():
        values.append((values[a // 2] ^ bool(a % 2)) & (values[b // 2] ^ bool(b % 2)))
    walked = np.stack([values[a // 2] ^ bool(a % 2) for a in circuit._outputs], axis=1)
    np.testing.assert_array_equal(jax.jit(jax.vmap(circuit))(x) < 0, walked)
