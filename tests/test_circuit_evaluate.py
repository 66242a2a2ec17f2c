"""The evaluator against plain Python, under every transformation that the library applies."""

import functools
import operator
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export

from jaxfourier._targets.circuits.circuit import Circuit
from jaxfourier._targets.circuits.evaluate import CircuitOutput
from jaxfourier._targets.circuits.graph import Graph
from jaxfourier._targets.circuits.layered import random_circuit, random_netlist
from jaxfourier._targets.circuits.netlist import Gate, Netlist, Port, negated
from jaxfourier._targets.circuits.schedule import schedule

NAND = negated(Graph.all)
REFERENCE = {
    Graph.all: lambda values: np.all(values, axis=0),
    Graph.any: lambda values: np.any(values, axis=0),
    Graph.parity: lambda values: functools.reduce(operator.xor, values),
    NAND: lambda values: ~np.all(values, axis=0),
}


def points(*shape):
    return np.random.default_rng(0).choice(np.float32([1, -1]), shape)


def netlist_of(n, gates):
    inputs = [Port(f"x{i}", f"x{i}") for i in range(n)]
    return Netlist(inputs, gates, [Port(gates[-1].signal, "y")])


def reference(netlist, x):
    """The last gate's value, for gates listed in order."""
    value = {port.signal: x[..., i] < 0 for i, port in enumerate(netlist.inputs)}
    for gate in netlist.gates:
        operation = REFERENCE[NAND if gate.signal.startswith("~") else gate.operation]
        value[gate.signal] = operation([value[a] for a in gate.arguments])
    return np.where(value[netlist.gates[-1].signal], -1, 1)


def tangle(seed, n=12, size=150):
    """Random gates with shared and repeated arguments, under a parity that exposes many."""
    rng = np.random.default_rng(seed)
    signals, gates = [f"x{i}" for i in range(n - 2)], []
    for i in range(size):
        arguments = list(rng.choice(signals, rng.integers(1, 5)))
        gates.append(Gate(f"g{i}", list(REFERENCE)[rng.integers(4)], arguments))
        signals.append(f"g{i}")
    return netlist_of(n, [*gates, Gate("y", Graph.parity, signals[::5])])


@jax.jit
def evaluate(target, x):
    return jax.vmap(target)(x)


@pytest.fixture(scope="module")
def case():
    netlist = tangle(0)
    return Circuit(netlist).output(0), functools.partial(reference, netlist)


@pytest.mark.parametrize(("seed", "batch"), list(enumerate([0, 1, 31, 32, 33, 1000])))
def test_agrees_with_plain_python(seed, batch):
    netlist, x = tangle(seed), points(batch, 12)
    y = evaluate(Circuit(netlist).output(0), x)
    assert y.dtype == jnp.float32
    np.testing.assert_array_equal(y, reference(netlist, x))


def test_one_point(case):
    target, truth = case
    for x in points(8, 12):
        assert target(x).shape == ()
        assert float(target(x)) == truth(x)
    with pytest.raises(ValueError, match=r"shape \(12,\).*jax.vmap"):
        target(points(3, 12))


def test_nested_vmaps_share_words(case):
    target, truth = case
    x = points(5, 12, 32)
    f = jax.jit(jax.vmap(jax.vmap(target, in_axes=1)))
    np.testing.assert_array_equal(f(x), truth(x.swapaxes(1, 2)))
    assert f"tensor<{target.program.rows}x5xui32>" in f.lower(x).as_text()


def test_vmap_over_the_leaves():
    gates = [Gate("y", Graph.all, ["x0", "x2"])], [Gate("y", Graph.any, ["x1", "x3"])]
    netlists = [netlist_of(4, g) for g in gates]
    stack = jax.tree.map(lambda *a: jnp.stack(a), *(Circuit(c).output(0) for c in netlists))
    x = points(40, 4)
    truth = np.stack([reference(netlist, x) for netlist in netlists])
    np.testing.assert_array_equal(jax.vmap(evaluate, (0, None))(stack, x), truth)
    each_target = jax.vmap(operator.call, (0, None))
    np.testing.assert_array_equal(jax.vmap(each_target, (None, 0))(stack, x), truth.T)


def test_in_a_loop_in_shard_map(case):
    target, truth = case

    def total(target, x):
        add = lambda i, y: y + jax.vmap(target)(x[i])  # noqa: E731
        return jax.lax.fori_loop(0, len(x), add, 0 * x[0, :, 0])

    mesh, spec = jax.sharding.Mesh(jax.devices(), "d"), jax.sharding.PartitionSpec
    specs = {"in_specs": (spec(), spec(None, "d")), "out_specs": spec("d")}
    f = jax.jit(jax.shard_map(total, mesh=mesh, **specs))
    x = points(3, 40 * mesh.size, 12)
    np.testing.assert_array_equal(f(target, x), truth(x).sum(axis=0))


@pytest.mark.parametrize("n", [12, 200])
@pytest.mark.parametrize("x64", [False, True])
def test_stays_in_32_bits_and_lowers_for_accelerators(x64, n):
    before = jax.config.jax_enable_x64
    jax.config.update("jax_enable_x64", x64)
    try:
        netlist = netlist_of(n, [Gate("y", Graph.parity, [f"x{i}" for i in range(1, n)])])
        x = points(70, n)
        target = Circuit(netlist).output(0)
        assert {leaf.dtype.name for leaf in jax.tree.leaves(target)} == {"int32"}
        assert evaluate(target, x).dtype == jnp.float32
        np.testing.assert_array_equal(evaluate(target, x), reference(netlist, x))
        export.export(jax.jit(jax.vmap(target)), platforms=["cuda", "tpu"])(x)
    finally:
        jax.config.update("jax_enable_x64", before)


def test_only_the_cone_is_kept():
    unused = tangle(0).gates[:-1]
    target = Circuit(netlist_of(12, [*unused, Gate("y", Graph.all, ["x3", "x7"])])).output(0)
    assert target.support.tolist() == [3, 7]
    assert target.program.operands.shape == (2, 2, 1)
    assert (target.n, target.names[3]) == (12, "x3")


def test_deep_and_wide_costs_the_sum_and_runs_in_place():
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
    assert not re.search(rf"u32\[{target.program.rows},1\]\S* copy\(", compiled.as_text())


def test_100_000_gates_deep():
    chain = [Gate(f"g{i}", NAND, [f"g{i - 1}", "x1"]) for i in range(1, 100_000)]
    netlist = netlist_of(2, [Gate("g0", NAND, ["x0", "x1"]), *chain])
    target = Circuit(netlist._replace(gates=netlist.gates[::-1])).output(0)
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
        assert abs(reference(netlist, points(1000, n)).mean()) < 0.7


def test_random_circuit_follows_its_key():
    keys = [3, jax.random.key(3), jax.random.PRNGKey(3), 4]
    y = [evaluate(random_circuit(20, 30, 3, key=key), points(64, 20)).tolist() for key in keys]
    assert y[0] == y[1] == y[2] != y[3]


@pytest.mark.parametrize("shape", [(0, 5, 2), (5, 2, 3), (5, 2, 1), (5, 0, 0)])
def test_random_circuit_refuses_impossible_shapes(shape):
    with pytest.raises(ValueError, match=r"at least 1|No circuit"):
        random_circuit(*shape, key=0)
