"""What a device must not change or run out of: f's precision, memory and queries."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxfourier as jf
from tests.helpers import brute_force, cube

WEIGHTS = np.array([0.501, 0.3, 0.2, 0], np.float32)


def test_no_product_of_f_is_rounded():
    """TF32, which an H100 and `--as-gpu` use by default, would make 0.3 into 0.30005."""
    for f in lambda x: WEIGHTS @ x, lambda x: jnp.correlate(x, WEIGHTS)[0]:
        spectrum = jf.exact_spectrum(f, 4)
        assert [spectrum[(i,)] for i in range(4)] == pytest.approx(WEIGHTS.tolist(), abs=1e-6)


def test_the_stand_in_for_a_gpu_rounds_other_products(pytestconfig):
    if not pytestconfig.getoption("--as-gpu"):
        pytest.skip("it needs --as-gpu")
    assert jnp.dot(WEIGHTS, cube(4)[0]) == 0.5009765625 + 0.300048828125 + 0.199951171875


def test_a_batching_rule_runs_at_the_highest_precision():
    f, seen = jax.custom_batching.custom_vmap(lambda x: WEIGHTS @ x), set()

    @f.def_vmap
    def rule(size, mapped, x):
        seen.add(jax.config.jax_default_matmul_precision)
        return x @ WEIGHTS, True

    jf.exact_spectrum(f, 4)
    assert seen == {"highest"}


@pytest.mark.parametrize("platform", ["cpu", "gpu"])
@pytest.mark.parametrize(("memory", "most"), [(2**24, 128), (2**19, 4)])
def test_f_is_given_no_more_points_than_it_has_memory_for(platform, memory, most, shape_for):
    weights, sizes = np.random.default_rng(0).normal(size=(9, 1000)).astype(np.float32), []

    def batched(x):
        return jnp.tanh(x @ weights).mean(axis=-1)

    f = jax.custom_batching.custom_vmap(batched)
    f.def_vmap(lambda size, mapped, x: (sizes.append(size) or batched(x), True))
    shape_for(platform, memory)
    expected = brute_force(np.tanh(cube(9).astype(float) @ weights).mean(axis=-1))
    spectrum = jf.exact_spectrum(f, 9)
    assert [spectrum[s] for s in expected] == pytest.approx(list(expected.values()), abs=1e-6)
    assert most / 4 <= sizes[-1] <= most
    jax.jit(lambda: jf.pure.exact_spectrum(f, 9))()
    assert most / 4 <= sizes[-1] <= most


def on_host(x):
    return x[:, :40].prod(axis=1)


def by_callback(x):
    scalar = jax.ShapeDtypeStruct((), jnp.float32)
    return jax.pure_callback(lambda x: on_host(np.asarray(x)), scalar, x, vmap_method="expand_dims")


@pytest.mark.parametrize("f", [jf.from_numpy(on_host), by_callback], ids=["host", "callback"])
def test_the_queries_of_a_host_function_do_not_depend_on_the_device(f, shape_for):
    def queries(platform):
        shape_for(platform)
        return [
            jf.heavy_coefficients(f, 64, 0.02, key=0).queries,
            jf.learn(f, 64, 0.01, key=0).queries,
            jf.estimate_coefficients(f, 64, [(0,)], key=0, samples=300_001).queries,
        ]

    assert queries("cpu") == queries("gpu") == queries("tpu")
