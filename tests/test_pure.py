"""The fixed-shape forms: composition, and lowering for accelerators."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export, lax

import jaxfourier as jf
from jaxfourier import functions, pure
from jaxfourier._core.padded import Terms
from jaxfourier._learn import exam, ridge
from jaxfourier._sampling import sketch
from jaxfourier._sampling.designs import Uniform
from jaxfourier._search import certificate
from tests.helpers import planted

KEY = jax.random.key(0)


def test_a_thousand_trials_in_one_vmap():
    f = functions.noisy(functions.parity(12, (1, 5, 11)), 0.2, key=0)

    def success_rate(samples):
        def trial(key):
            found = pure.kushilevitz_mansour(f, 12, 0.5, key=key, capacity=16, samples=samples)
            return (found.live & (found.words[:, 0] == 0b100000100010)).any()

        return jax.jit(jax.vmap(trial))(jax.random.split(KEY, 1000)).mean()

    assert success_rate(8) < 0.5
    assert success_rate(300) > 0.99


def test_the_hashed_search_over_the_weights_of_a_family():
    family = [planted(64, [0.3, 0.3], seed) for seed in range(20)]
    stacked = jax.tree.map(lambda *leaves: jnp.stack(leaves), *(w.f for w in family))
    search = jax.vmap(
        lambda f, key: pure.heavy_coefficients(f, 64, 0.25, key=key, capacity=64, rounds=3)
    )
    results = jax.jit(search)(stacked, jax.random.split(KEY, 20))
    assert not results.overflow.any()
    for i, workload in enumerate(family):
        spectrum = jax.tree.map(lambda a, i=i: a[i], results).to_spectrum()
        assert spectrum.to_dict() == pytest.approx(workload.truth, abs=0.08)


def test_estimators_in_a_scan_over_closed_over_weights():
    def step(carry, weight):
        def f(x):
            return weight * x[0] * x[2]

        options = {"key": KEY, "samples": 50}
        return carry, (
            pure.estimate_coefficients(f, 3, [(1,), (0, 2), ()], **options).values[1],
            pure.estimate_restriction(f, 3, 1, (0,), jnp.array([1, -1]), **options),
            pure.prefix_energy(f, 3, 2, (0,), **options),
            pure.exact_spectrum(f, 3)[5],
            pure.dominant_parity(f, 3, **options),
        )

    w = np.array([0.5, -2], np.float32)
    *values, masks = lax.scan(step, None, w)[1]
    np.testing.assert_allclose(values, [w, -w, w**2, w], rtol=1e-6)
    assert masks.tolist() == [[True, False, True]] * 2


def test_the_driver_and_the_pure_form_agree():
    f = planted(64, [0.5, 0.4], 0).f
    driven = jf.kushilevitz_mansour(f, 64, 0.3, key=3, samples=2000).spectrum
    padded = pure.kushilevitz_mansour(f, 64, 0.3, key=3, capacity=64, samples=2000)
    assert padded.to_spectrum().to_dict() == pytest.approx(driven.to_dict(), abs=1e-6)
    assert len(driven) == 2


def test_bad_values_come_back_as_a_flag():
    found = pure.kushilevitz_mansour(lambda x: jnp.log(x[0]), 3, 0.5, key=0, capacity=4, samples=32)
    assert np.isnan(found.peak)
    with pytest.raises(ValueError, match="finite"):
        found.to_spectrum()


def certificate_kernels(f, key):
    terms = Terms.pad(np.zeros((1, 7), np.uint32), np.zeros(1), 512)
    cosets = sketch.draw(key, 0, 5, sketch.SEPARATE, n=200, rows=512, chunk=256)
    table = jax.random.normal(key, (512, 32), jnp.float32)
    design, _ = Uniform.of(key, 200, 32)
    return (
        sketch.loudest_joined(table, np.int32(5)),
        sketch.residual_samples(table, terms, cosets, 512),
        certificate._energy_moments(terms, 1.0, design.points(0)[0], table[0]),
        exam._predict(terms, design),
    )


def regression_kernels(f, key):
    y = jax.random.normal(key, (64,), jnp.float32)
    square = y[:, None] * y[None]
    return (
        ridge._evaluate(square > 0, y, square < 0),
        ridge._add_moments((square, y), square > 0, square < 0, y, y),
        ridge._add_products(square, square > 0, square < 0, y),
        ridge._solve(square, y, y),
        ridge._shrink(y, y, square[:, :4], y),
    )


KERNELS = {
    "regression": regression_kernels,
    "hashed": lambda f, key: pure.heavy_coefficients(f, 200, 0.1, key=key, capacity=512, rounds=2),
    "prefix": lambda f, key: pure.kushilevitz_mansour(
        f, 200, 0.1, key=key, capacity=16, samples=999
    ),
    "certificate": certificate_kernels,
    "estimators": lambda f, key: (
        pure.estimate_restriction(f, 200, 199, (), jnp.ones(1), key=key, samples=99),
        pure.dominant_parity(f, 200, key=key, samples=9),
        pure.exact_spectrum(functions.dnf(9, [{0: 1}]), 9),
        jf.Spectrum.from_dict({(1,): 1.0}, 200)(jax.random.rademacher(key, (5, 200))),
    ),
}


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
@pytest.mark.parametrize("name", KERNELS)
def test_kernels_lower_in_32_bits_with_full_precision(name, platform):
    text = export.export(jax.jit(KERNELS[name]), platforms=[platform])(
        functions.majority(200), KEY
    ).mlir_module()
    products = [
        line
        for line in text.splitlines()
        if "dot_general" in line and "stablehlo" in line and "f32" in line
    ]
    assert products
    assert all("[HIGHEST, HIGHEST]" in line for line in products)
    assert not re.search(r"tensor<[\dx]*f64>", text)


def test_padding_that_is_estimated_again_counts_once():
    words = jnp.zeros((8, 1), jnp.uint32)
    assert (
        pure.estimate_coefficients(lambda x: 0.5, 3, words, key=0, samples=32).to_spectrum()[()]
        == 0.5
    )
