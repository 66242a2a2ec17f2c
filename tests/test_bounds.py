"""Each bound is held against a distribution that nearly attains it, and against its formula."""

import math

import numpy as np
import pytest

from jaxfourier._certify import bounds
from tests.helpers import allowed_failures


def test_hoeffding_covers_a_fair_coin_with_little_to_spare():
    count = bounds.hoeffding_samples(0.1, 0.01, tails=2)
    tail = (
        sum(math.comb(count, k) for k in range(count + 1) if abs(2 * k / count - 1) >= 0.1)
        / 2**count
    )
    assert 0.0005 < tail < 0.01
    assert bounds.hoeffding_error(count, 0.01, 2) == pytest.approx(0.1, rel=1e-3)


@pytest.mark.parametrize("chance", [0.002, 0.02, 0.5])
def test_upper_bounds_cover_rare_large_values(chance):
    rates = np.random.default_rng(0).binomial(500, chance, 1000) / 500
    for upper in (
        np.array([bounds.mean_upper_bound(3 * r, 9 * r, 3, 500, 0.05) / 3 for r in rates]),
        np.array([bounds.rate_upper_bound(r, 500, 0.05) for r in rates]),
    ):
        assert (upper < chance).sum() <= allowed_failures(1000, 0.05)
        assert np.median(upper) < 1.4 * chance + 0.03


def test_the_rate_bound_after_no_failures_has_a_closed_form():
    assert bounds.rate_upper_bound(0, 300, 0.01) == pytest.approx(1 - 0.01 ** (1 / 300))


def test_the_quiet_level_is_attained_by_cantellis_two_point_law():
    level, p = bounds.quiet_level(1.0, 0.02, 3, 0.001), 0.1
    high = (1 - p * level) / (1 - p)  # the other point of a law of mean 1
    assert p * (level - 1) ** 2 + (1 - p) * (high - 1) ** 2 == pytest.approx(0.02)


@pytest.mark.parametrize("law", ["normal", "spikes"])
def test_catoni_is_within_epsilon_given_only_the_variance(law):
    rng, count = np.random.default_rng(0), bounds.catoni_samples(0.25, 1.0, 0.002, tails=2)
    shape, p = (20_000, count), 1 / 4000
    noise = (
        rng.normal(size=shape) if law == "normal" else ((rng.random(shape) < p) - p) / math.sqrt(p)
    )
    errors = np.abs(bounds.catoni_means(3 + noise, 0.25, 1.0, slack=0.002) - 3)
    assert (errors > 0.252).mean() <= 0.002
    # The count is not wasteful for normal noise, and a plain mean would not do for spikes.
    assert (
        (errors > 0.15).mean() > 0.002
        if law == "normal"
        else (np.abs(noise.mean(1)) > 0.252).mean() > 0.02
    )
