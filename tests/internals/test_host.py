"""A host function's memo, the test of its noise, and the audit's bound."""

import itertools

import numpy as np
import pytest
from scipy.stats import binom

from jaxfourier._host import independence, memo, repeats
from jaxfourier._host.repeats import AllowedGap
from jaxfourier._kernels import bits


@pytest.mark.parametrize("most_bytes", [2**28, 2**14])
@pytest.mark.parametrize("n", [0, 9, 17, 70])
def test_the_memo_acts_as_a_dict_does(n, most_bytes, monkeypatch):
    monkeypatch.setattr(memo, "_MOST_BYTES", most_bytes)
    rng, table, queried = np.random.default_rng(0), memo.Memo(n), []
    table._multipliers[1:] = 0  # so that different points have equal hashes
    weights = rng.normal(size=(n, 2))

    def ask(points):
        queried.extend(map(bytes, points))
        return bits.unpack_signs(points, n) @ weights

    for count in rng.integers(1, 3000, 30):
        points = rng.integers(0, 2**32, (count, bits.word_count(n)), np.uint32)
        points[:, 1:] &= 1
        points[::3] = points[0]
        points[1::3, 0] = points[0, 0]
        np.testing.assert_allclose(
            table.answer(points, ask), bits.unpack_signs(points, n) @ weights
        )
    assert len(queried) == len(set(queried)) if most_bytes > 2**14 else len(table._values) <= 12_000


@pytest.mark.parametrize("chances", [(0.5, 0.5, 0), (0.9, 0.1, 0), (0.2, 0.3, 0.5)])
def test_the_e_values_of_independent_noise_have_mean_at_most_one(chances):
    draws = np.array(list(itertools.product(range(3), repeat=8))).T
    answers, weights = np.array([0.0, 1.0, 7.0])[draws], np.array(chances)[draws].prod(axis=0)
    means = np.einsum(
        "fos,o->fs", np.exp(independence.log_e_values(answers[:4], answers[4:], 0.5)), weights
    )
    assert 0.5 < means.min() <= means.max() <= 1


def test_a_memo_that_forgets_keeps_a_fair_sample(monkeypatch):
    monkeypatch.setattr(memo, "_MOST_BYTES", 2**16)
    table = memo.Memo(32)
    for points in np.arange(12_000, dtype=np.uint32).reshape(-1, 100, 1):
        table.answer(points, lambda new: new.astype(float))
    points, values = table.sample(240, np.random.default_rng(0))
    assert (points == values).all()
    assert np.histogram(points, 4, (0, 12_000))[0] == pytest.approx(60, abs=20)


@pytest.mark.parametrize("gap", [2.0, 0.5, 0.01])
def test_the_audits_bound_on_the_mean_gap_fails_no_more_often_than_delta(gap):
    """Exactly, for gaps of one size, over the binomial distribution of how many are seen."""
    points, test = (
        repeats.points_for(0.02, 0.05),
        repeats.GapTest(AllowedGap(9), 1, np.ones((1, 1))),
    )
    first = np.ones((points, 1))
    seen = [
        test.gap(first, first - gap * (np.arange(points) < k)[:, None]) for k in range(points + 1)
    ]
    for rate in np.linspace(0.01, 1, 100):
        chances = binom.pmf(np.arange(points + 1), points, rate)
        assert chances[2 * 0.02 + np.array(seen) < gap * rate].sum() <= 0.05
