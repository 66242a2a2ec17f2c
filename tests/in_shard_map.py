"""Run by test_devices.py in a fresh process: the pure forms inside a user's `shard_map`."""

import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import PartitionSpec

import jaxfourier as jf
from jaxfourier import functions, pure
from tests.plugins.devices import use_sizes

N = 8


def searches(weights, key):
    f = functions.threshold(weights)
    prefix = pure.kushilevitz_mansour(f, N, 0.4, key=key, capacity=32, samples=200)
    return (
        pure.heavy_coefficients(f, N, 0.4, key=key, capacity=64, rounds=2)(jnp.ones(N)),
        prefix(jnp.ones(N)),
        pure.learn_low_degree(f, N, key=key, degree=2, samples=200).values,
        pure.exact_spectrum(f, N),
        pure.estimate_restriction(f, N, N - 1, (), [1], key=key, samples=200),
        pure.prefix_energy(f, N, 1, (), key=key, samples=200),
        pure.dominant_parity(f, N, key=key, samples=200),
    )


def families(_, key):
    h = jf.Spectrum.from_dict({(0, 1): 1.0}, N)
    noisy = jf.from_random(lambda x, key: x[0] * jax.random.uniform(key, (), jnp.float32))
    targets = h, h.multilinear, noisy, tree, circuit
    return [pure.influences(f, N, key=key, samples=50) for f in targets]


def penalty(weights, key):
    def f(x):
        return jnp.tanh(weights @ x)

    return (
        pure.estimate_coefficients(f, N, [(0,), (1, 2)], key=key, samples=9000).values.sum()
        + pure.expectation(f, N, key=key, samples=9000)
        + pure.influences(f, N, key=key, samples=50).sum()
        + pure.influences(f, jf.Product.of([range(3)] * N), key=key, samples=50).sum()
        + pure.estimate_coefficients(
            f, jf.Product.biased(N, 0.3), [(0,)], key=key, samples=50
        ).values[0]
        + pure.noise_stability(f, N, 0.5, key=key, samples=9000)
        + jnp.abs(pure.sketch(f, N, 4, key=key)).sum()
    )


def check(trial, specs, weights, keys):
    """Keys vary over one axis and weights over the other, or neither does."""

    def grid(weights, keys):
        return jax.vmap(jax.vmap(trial, (None, 0)), (0, None))(weights, keys)

    spread = jax.shard_map(
        grid, mesh=mesh, in_specs=tuple(map(PartitionSpec, specs)), out_specs=PartitionSpec(*specs)
    )
    found, truth = (jax.tree.leaves(jax.jit(each)(weights, keys)) for each in (spread, grid))
    for a, b in zip(found, truth, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-4)
    return spread, grid


if __name__ == "__main__":
    use_sizes(pytest.MonkeyPatch(), sys.argv[1], int(sys.argv[2]))
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_num_cpu_devices", 4)
    mesh = jax.sharding.Mesh(np.reshape(jax.devices(), (2, 2)), ("models", "trials"))
    weights = jax.random.normal(jax.random.key(0), (2, N))
    keys = jax.random.split(jax.random.key(1), 2)
    tree, circuit = functions.random_tree(N, 9, key=0), functions.random_circuit(N, 9, 2, key=0)
    check(searches, ("models", "trials"), weights, keys)
    check(families, (None, "trials"), weights, keys)
    for specs in (None, "trials"), ("models", None):
        forms = check(penalty, specs, weights, keys)
        slopes = [
            jax.jit(jax.grad(lambda w, form=form: form(w, keys).sum()))(weights) for form in forms
        ]
        np.testing.assert_allclose(*slopes, atol=1e-4)
