"""The evaluator against plain Python, under every transformation that the library applies."""

import functools
import operator
import tempfile
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export

import jaxfourier as jf
from jaxfourier.functions import random_circuit

REFERENCE = {
    "AND": lambda values: np.all(values, axis=0),
    "OR": lambda values: np.any(values, axis=0),
    "XOR": lambda values: functools.reduce(operator.xor, values),
    "NAND": lambda values: ~np.all(values, axis=0),
}


def points(*shape):
    return np.random.default_rng(0).choice(np.float32([1, -1]), shape)


def built(n, gates, order=1):
    """The last of these gates, each a (signal, kind, arguments), as read from a file."""
    lines = [f"{signal} = {kind}({', '.join(arguments)})" for signal, kind, arguments in gates]
    ports = [*(f"INPUT(x{i})" for i in range(n)), f"OUTPUT({gates[-1][0]})"]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "circuit.bench")
        path.write_text("\n".join(ports + lines[::order]))
        return jf.read_circuit(path).output(0)


def reference(gates, x):
    """The last gate's value, for gates listed in order."""
    value = {f"x{i}": x[..., i] < 0 for i in range(x.shape[-1])}
    for signal, kind, arguments in gates:
        value[signal] = REFERENCE[kind]([value[a] for a in arguments])
    return np.where(value[gates[-1][0]], -1, 1)


def tangle(seed, n=12, size=150):
    """Random gates with shared and repeated arguments, under a parity that exposes many."""
    rng = np.random.default_rng(seed)
    signals, gates = [f"x{i}" for i in range(n - 2)], []
    for i in range(size):
        arguments = list(rng.choice(signals, rng.integers(1, 5)))
        gates.append((f"g{i}", list(REFERENCE)[rng.integers(4)], arguments))
        signals.append(f"g{i}")
    return [*gates, ("y", "XOR", signals[::5])]


@jax.jit
def evaluate(target, x):
    return jax.vmap(target)(x)


@pytest.fixture(scope="module")
def case():
    return built(12, tangle(0)), functools.partial(reference, tangle(0))


@pytest.mark.parametrize(("seed", "batch"), list(enumerate([0, 1, 31, 32, 33, 1000])))
def test_agrees_with_plain_python(seed, batch):
    gates, x = tangle(seed), points(batch, 12)
    y = evaluate(built(12, gates), x)
    assert y.dtype == jnp.float32
    np.testing.assert_array_equal(y, reference(gates, x))


def test_one_point(case):
    target, truth = case
    for x in points(8, 12):
        assert target(x).shape == ()
        assert float(target(x)) == truth(x)
    with pytest.raises(ValueError, match=r"shape \(12,\).*jax.vmap"):
        target(points(3, 12))


def test_nested_vmaps(case):
    target, truth = case
    x = points(5, 12, 32)
    f = jax.jit(jax.vmap(jax.vmap(target, in_axes=1)))
    np.testing.assert_array_equal(f(x), truth(x.swapaxes(1, 2)))


def test_vmap_over_the_leaves():
    circuits = [("y", "AND", ["x0", "x2"])], [("y", "OR", ["x1", "x3"])]
    stack = jax.tree.map(lambda *a: jnp.stack(a), *(built(4, gates) for gates in circuits))
    x = points(40, 4)
    truth = np.stack([reference(gates, x) for gates in circuits])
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
        gates = [("y", "XOR", [f"x{i}" for i in range(1, n)])]
        x = points(70, n)
        target = built(n, gates)
        assert {leaf.dtype.name for leaf in jax.tree.leaves(target)} == {"int32"}
        assert evaluate(target, x).dtype == jnp.float32
        np.testing.assert_array_equal(evaluate(target, x), reference(gates, x))
        export.export(jax.jit(jax.vmap(target)), platforms=["cuda", "tpu"])(x)
    finally:
        jax.config.update("jax_enable_x64", before)


def test_only_the_cone_is_kept():
    target = built(12, [*tangle(0)[:-1], ("y", "AND", ["x3", "x7"])])
    assert target.support.tolist() == [3, 7]
    assert (target.n, target.names[3]) == (12, "x3")


def test_random_circuit_follows_its_key():
    keys = [3, jax.random.key(3), jax.random.PRNGKey(3), 4]
    y = [evaluate(random_circuit(20, 30, 3, key=key), points(64, 20)).tolist() for key in keys]
    assert y[0] == y[1] == y[2] != y[3]


@pytest.mark.parametrize("shape", [(0, 5, 2), (5, 2, 3), (5, 2, 1), (5, 0, 0)])
def test_random_circuit_refuses_impossible_shapes(shape):
    with pytest.raises(ValueError, match=r"at least 1|No circuit"):
        random_circuit(*shape, key=0)
