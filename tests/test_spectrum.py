import dataclasses
import itertools
import math

import jax
import numpy as np
import pandas as pd
import pytest

import jaxfourier as jf
from tests.helpers import brute_force, cube, polynomial, random_subset, uniform

TERMS = {(0, 33): -0.5, (64,): 0.25, (): 0.125, (1, 2, 31, 32): 0.1}


@pytest.fixture(scope="module")
def dense():
    """A random function of six variables: its table, and its spectrum."""
    table = np.random.default_rng(0).normal(size=64)
    return table, jf.Spectrum.from_dict(brute_force(table), 6)


def test_it_reads_like_a_dict_largest_first():
    h = jf.Spectrum.from_dict(dict(reversed(TERMS.items())), 65)
    assert list(h.to_dict().items()) == list(TERMS.items())
    assert (len(h), h.n, h[33, 0], h[(5,)], () in h, (5,) in h) == (4, 65, -0.5, 0.0, True, False)
    assert list(h.filter(min_magnitude=0.25)) == [(0, 33), (64,)]
    assert list(h.filter(min_degree=1, max_degree=1)) == [(64,)]
    assert h.top(1) == jf.Spectrum.from_dict({(0, 33): -0.5}, 65) != h


def test_it_is_immutable():
    h = jf.Spectrum.from_dict(TERMS, 65)
    with pytest.raises(dataclasses.FrozenInstanceError):
        h.n = 3
    with pytest.raises(ValueError, match="read-only"):
        h.values[0] = 1


@pytest.mark.parametrize("count", [0, 3, 150])
def test_it_evaluates_points_and_batches_under_jit_and_vmap(count):
    rng = np.random.default_rng(count)
    terms = {random_subset(rng, 65): rng.normal() for _ in range(count)}
    h, x = jf.Spectrum.from_dict(terms, 65), uniform(20, 65)
    for values in (
        h(x),
        jax.vmap(h)(x),
        jax.jit(lambda h, x: h(x))(h, x),
        h(x.reshape(4, 5, 65)).ravel(),
    ):
        np.testing.assert_allclose(values, polynomial(terms, x), atol=1e-4)
    assert h(x[0]).shape == ()
    assert h(x[:0]).shape == (0,)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({(4,): 1}, "from 0 to 3"),
        ({(-1,): 1}, "from 0 to 3"),
        ({(1, 1): 1}, "distinct"),
        ({1: 1}, "tuple of ints"),
        ({(0, 1): 1, (1, 0): 1}, "listed twice"),
        ({(0,): math.nan}, "finite"),
    ],
)
def test_bad_terms_are_refused(terms, message):
    with pytest.raises(ValueError, match=message):
        jf.Spectrum.from_dict(terms, 4)


def test_bits_are_not_taken_for_signs():
    with pytest.raises(ValueError, match=r"1 - 2 \* bits"):
        jf.Spectrum.from_dict({(0,): 1}, 2)([0, 1])


def test_names_stay_text():
    h = jf.Spectrum.from_dict({(0, 1): 1}, 2, names=["<script>", "a\x1b[2J"])
    assert "<script>" not in h._repr_html_()
    assert "&lt;script&gt;" in h._repr_html_()
    assert "\x1b" not in repr(h)


def test_influences_stability_and_norms_match_their_definitions(dense):
    table, h = dense
    rows, x = np.arange(64), cube(6)
    influences = [np.mean(((table - table[rows ^ 1 << i]) / 2) ** 2) for i in range(6)]
    np.testing.assert_allclose(h.influences(), influences)
    transition = ((1 + 0.25 * x[:, None] * x[None]) / 2).prod(axis=2, dtype=float)
    assert h.noise_stability(0.25) == pytest.approx(table @ transition @ table / 64)
    assert h.weight_by_degree().sum() == pytest.approx(np.mean(table**2))
    assert h.weight_by_degree()[1] == pytest.approx(np.sum((table @ x / 64) ** 2))
    assert h.l1_norm() == pytest.approx(sum(map(abs, brute_force(table).values())))


def test_restriction_fixes_variables(dense):
    table, h = dense
    restricted = h.restrict({1: -1, 4: 1})
    np.testing.assert_allclose(restricted(cube(6)), table[(np.arange(64) | 2) & ~16], atol=1e-5)
    assert not restricted.influences()[[1, 4]].any()


def test_game_indices_match_their_definitions(dense):
    table, h = dense
    everyone = [s for k in range(7) for s in itertools.combinations(range(6), k)]

    def derivative(t, s):
        parts = (p for p in everyone if set(p) <= set(t))
        return sum((-1) ** (len(t) - len(p)) * table[sum(1 << i for i in p + s)] for p in parts)

    small = [t for t in everyone if len(t) <= 3]
    design = np.array([[all(row >> i & 1 for i in t) for t in small] for row in range(64)], float)
    faith = np.linalg.lstsq(design, table, rcond=None)[0]
    got = {
        name: h.interactions(name, 3) for name in ("moebius", "shapley", "banzhaf", "faith-banzhaf")
    }
    for t, fitted in zip(small, faith, strict=True):
        rest, free = [s for s in everyone if not set(s) & set(t)], 6 - len(t)
        shapley = sum(derivative(t, s) / (free + 1) / math.comb(free, len(s)) for s in rest)
        banzhaf = np.mean([derivative(t, s) for s in rest])
        assert [index[t] for index in got.values()] == pytest.approx(
            [derivative(t, ()), shapley, banzhaf, fitted]
        )
        if len(t) == 1:
            assert [h.shapley_values()[t], h.banzhaf_values()[t]] == pytest.approx(
                [shapley, banzhaf]
            )


def test_a_long_term_is_never_expanded():
    h = jf.Spectrum.from_dict({tuple(range(501)): 1.0}, 1000)
    assert h.shapley_values().sum() == pytest.approx(-2)
    assert len(h.interactions("moebius", 1)) == 502
    with pytest.raises(ValueError, match="lower the order"):
        h.interactions("moebius", 5)


def test_a_frame_has_the_coefficients_and_pandas_cannot_silently_drop_them():
    h = jf.Spectrum.from_dict({(0, 2): -0.5, (): 0.25}, 3)
    assert h.to_frame().to_dict("list") == {
        "subset": [(0, 2), ()],
        "names": [("x0", "x2"), ()],
        "degree": [2, 0],
        "value": [-0.5, 0.25],
    }
    assert list(h.top(0).to_frame()) == ["subset", "names", "degree", "value"]
    with pytest.raises(TypeError, match="to_frame"):
        pd.DataFrame(h)


@pytest.mark.parametrize("index", ["k-SII", "STII", "FSII", "faith-shapley"])
def test_the_efficient_indices_of_a_long_term_add_up(index):
    h = jf.Spectrum.from_dict({tuple(range(301)): 1.0, (0, 1, 2, 3): 0.5}, 301)
    assert sum(h.interactions(index, 2).values()) == pytest.approx(-0.5)
    first = h.interactions(index, 1)
    assert [first[i,] for i in range(301)] == pytest.approx(h.shapley_values())
