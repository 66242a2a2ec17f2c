"""The fixed-shape forms: they compose with jit, vmap and scan."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxfourier as jf
from jaxfourier import functions, pure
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
    frontier = jf.kushilevitz_mansour(f, 64, 0.3, key=3, samples=2000).frontier
    assert tuple(padded.frontier) == frontier


def test_bad_values_come_back_as_a_flag():
    found = pure.kushilevitz_mansour(lambda x: jnp.log(x[0]), 3, 0.5, key=0, capacity=4, samples=32)
    assert np.isnan(found.peak)
    with pytest.raises(ValueError, match="finite"):
        found.to_spectrum()


def test_padding_that_is_estimated_again_counts_once():
    words = jnp.zeros((8, 1), jnp.uint32)
    padded = pure.estimate_coefficients(lambda x: 0.5, 3, words, key=0, samples=32)
    assert padded.to_spectrum()[()] == padded(np.ones(3)) == 0.5


@pytest.mark.parametrize("capacity", [8, 256])
def test_the_hashed_search_holds_each_subset_once(capacity):
    truth = functions.random_tree(12, 12, key=3).spectrum()
    found = pure.heavy_coefficients(truth, 12, 0.05, key=0, capacity=capacity, rounds=4)
    words = np.asarray(found.words)[np.asarray(found.live)]
    assert len(np.unique(words, axis=0)) == len(words)
    assert bool(found.overflow) == (capacity == 8)
    if capacity > 8:
        expected = truth.filter(min_magnitude=0.0375).to_dict()
        assert found.to_spectrum().to_dict() == pytest.approx(expected, abs=0.0125)


def test_the_hashed_search_has_a_forward_derivative():
    def total(weight):
        f = lambda x: weight * x[1]  # noqa: E731
        return pure.heavy_coefficients(f, 10, 0.5, key=0, capacity=16, rounds=2).values.sum()

    assert np.array(jax.jvp(total, (0.9,), (1.0,))) == pytest.approx([0.9, 1.0])
