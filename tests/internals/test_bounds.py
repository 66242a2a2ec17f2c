"""Each bound is held against a distribution that nearly attains it, and against its formula."""

import math

import numpy as np
import pytest

import jaxfourier as jf
from jaxfourier._certify import betting, bounds, heavy, pruning, sizes, weights
from jaxfourier._certify.betting import Bets, Moments
from jaxfourier._certify.sequential import BettingIntervals, SampleInfo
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
        betting.upper_bound(
            Moments(500, 3 * rates, 9 * rates * (1 - rates)), 3, Bets.for_test(0.05)
        )
        / 3,
        np.array([bounds.rate_upper_bound(r, 500, 0.05) for r in rates]),
    ):
        assert (upper < chance).sum() <= allowed_failures(1000, 0.05)
        assert np.median(upper) < 1.4 * chance + 0.03


def test_the_mean_bound_splits_delta_among_six_bets():
    """Each of 100 zeros multiplies the wealth of the largest bet by 1 + λm/(2 - m)."""
    m = float(betting.upper_bound(Moments(100, 0.0, 0.0), 2, Bets.for_test(0.06)))
    assert (1 + 7 / 8 * m / (2 - m)) ** 100 == pytest.approx(6 / 0.06)


@pytest.mark.parametrize("seed", range(20))
def test_the_mean_bound_never_counts_on_more_wealth_than_the_samples_win(seed):
    rng = np.random.default_rng(seed)
    samples = 3 - rng.lognormal(rng.normal(), 2 * rng.random(), rng.integers(1, 300))
    bets = Bets.of(rng.random(1), 0.05)
    m = betting.upper_bound(sample := Moments.of(samples), 3, bets)
    assert np.log1p(bets.fractions * (m - samples) / (3 - m)).sum() >= math.log(20) - 1e-9
    assert betting.samples_needed(sample, 3, m, bets) == pytest.approx(len(samples), rel=1e-3)


@pytest.mark.parametrize("rate", [0.001, 0.2, 0.9])
def test_for_a_coin_the_best_bet_is_chernoffs_bound(rate):
    chernoff, sample = (
        bounds.rate_upper_bound(rate, 1000, 0.01),
        Moments(1000, rate, rate * (1 - rate)),
    )
    bets = Bets.of(betting.best_bet(sample, 1, chernoff - rate)[None], 0.01)
    assert betting.upper_bound(sample, 1, bets) == pytest.approx(chernoff)


def test_samples_at_the_maximum_refute_nothing():
    for variance in 0.0, 1e-6:
        sample = Moments(10**6, 1.0, variance)
        assert betting.upper_bound(sample, 1, Bets.for_test(0.01)) == pytest.approx(1, abs=1e-9)
        assert betting.samples_needed(sample, 1, 0.999, Bets.for_test(0.01)) == math.inf


def test_the_rate_bound_after_no_failures_has_a_closed_form():
    assert bounds.rate_upper_bound(0, 300, 0.01) == pytest.approx(1 - 0.01 ** (1 / 300))


@pytest.mark.parametrize("expected_max", [0.0, 0.5, 0.9])
def test_a_sketch_of_a_heavy_coefficient_gives_an_e_value_of_mean_at_most_1(expected_max):
    """Over every distribution on two points with mean 1 and variance 0.02."""
    p = np.linspace(0.0005, 0.9995, 2000)
    low, high = 1 - np.sqrt(0.02 * (1 - p) / p), 1 + np.sqrt(0.02 * p / (1 - p))
    e_low, e_high = (
        np.exp(bounds.sketch_log_e_value(abs(x), 1.0, 0.02, expected_max)) for x in (low, high)
    )
    assert 0.999 < (p * e_low + (1 - p) * e_high).max() <= 1 + 1e-12
    # A sketch with the expected maximum gives nearly all that Cantelli's inequality allows.
    cantelli = 1 + (1 - expected_max) ** 2 / 0.02
    assert (
        0.93
        < math.exp(bounds.sketch_log_e_value(expected_max, 1.0, 0.02, expected_max)) / cantelli
        <= 1
    )


@pytest.mark.parametrize("noise_kind", ["normal", "spikes"])
def test_the_robust_mean_is_within_epsilon_given_only_the_variances(noise_kind):
    rng, each = np.random.default_rng(0), np.array([1.0] * 9 + [0.6])
    rounds = math.ceil(math.log(2 / 0.002) / sum(bounds.mean_exponent(0.25, v) for v in each))
    variances = np.tile(each, rounds)
    shape, p = (20_000, len(variances)), 1 / 4000
    noise = (
        rng.normal(size=shape)
        if noise_kind == "normal"
        else ((rng.random(shape) < p) - p) / math.sqrt(p)
    ) * np.sqrt(variances)
    errors = np.abs(bounds.robust_means(3 + noise, 0.25, variances, slack=0.002) - 3)
    assert (errors > 0.252).mean() <= 0.002
    # The count is not wasteful for normal noise, and a plain mean would not do for spikes.
    assert (
        (errors > 0.18).mean() > 0.002
        if noise_kind == "normal"
        else (np.abs(noise.mean(1)) > 0.252).mean() > 0.01
    )


def test_a_robust_mean_of_two_points_attains_its_bound():
    epsilon, variance = 0.5, 2.0
    gap = math.hypot(math.sqrt(variance), epsilon)
    rate, p = epsilon / (math.sqrt(variance) * gap), (1 - epsilon / gap) / 2
    mean = p * math.exp(math.asinh(rate * gap)) + (1 - p) * math.exp(math.asinh(-rate * gap))
    assert -math.log(mean) == pytest.approx(bounds.mean_exponent(epsilon, variance))


@pytest.mark.parametrize("sliver", [0.0, 0.01])
def test_the_l1_bound_covers_an_error_on_a_sliver(sliver):
    """h is 20 on a sliver where f is -1, and equals f elsewhere."""
    rng, weight = np.random.default_rng(0), 1 - sliver + 400 * sliver
    test, samples = sizes.for_l1_test(np.full(400, math.sqrt(weight / 400)), 0, 0.2, 0.05, 1e9)
    uppers = []
    for _ in range(300):
        f = -np.ones(samples)
        uppers.append(test.bound(f, np.where(rng.random(samples) < sliver, 20, f), 0.05))
    assert np.less(uppers, 21 * sliver).sum() <= allowed_failures(300, 0.05)
    assert sliver or max(uppers) < 0.2


def test_no_sample_of_the_l1_statistic_exceeds_its_maximum():
    f, h = np.meshgrid([-1, 1], np.linspace(-12, 12, 2401))
    for values in np.full(100, 0.1), np.full(100, 0.03), np.ones(1):
        test, _ = sizes.for_l1_test(values, 0, 0.01, 0.01, 1e9)
        d = np.abs(f - h) - test.beta * (h**2 - np.square(values).sum())
        assert d[np.abs(h) <= values.sum() + 1e-9].max() == pytest.approx(test.maximum, rel=0.01)


def test_a_heavy_node_is_seldom_refuted_however_often_it_is_looked_at():
    """The worst distribution: all of the energy comes from rare suffixes, on which Z is 1."""
    theta, delta = 0.25, 0.1
    plan = pruning.Sequential.of(1, theta, delta / theta**2)
    z = np.random.default_rng(0).random((4000, plan.most)) < theta**2
    totals, groups = np.cumsum(z, axis=1, dtype=np.float32), np.arange(1.0, plan.most + 1)

    def refuted(totals):
        counts = groups[None].astype(np.float32)
        return np.asarray(pruning.is_refuted(totals, totals, counts, theta, plan.bets)).any(axis=1)

    assert 0.2 * delta < refuted(totals).mean() <= delta
    assert refuted(0 * totals[:1]).all()


@pytest.mark.parametrize("n", [1, 2, 7, 300])
def test_krawtchouk_polynomials_match_their_definition(n):
    some = np.unique(np.linspace(0, n, 9).astype(int))

    def mean(k, d):
        terms = ((-1) ** j * math.comb(k, j) * math.comb(n - k, d - j) for j in range(d + 1))
        return sum(terms) / math.comb(n, d)

    expected = [[mean(k, d) for k in some.tolist()] for d in some.tolist()]
    np.testing.assert_allclose(weights.krawtchouk(n, some)[:, some], expected, atol=1e-12)


@pytest.mark.parametrize("guess_share", [0, 7 / 8])
@pytest.mark.parametrize("rate", [0.002, 0.05, 0.5, 0.97])
def test_a_mean_that_is_looked_at_after_every_sample_keeps_its_share_of_delta(rate, guess_share):
    """Exactly, for a coin: the chance of each count of heads is carried from look to look."""
    rule = BettingIntervals.of(
        SampleInfo(0.0, 1.0, Moments(0, 0.5, 0.25), guess_share), 0.05, 0, 0.1
    )
    chances, failed = np.ones(1), 0.0
    for count in range(1, 1200):
        chances = np.convolve(chances, [1 - rate, rate])
        heads = np.arange(count + 1.0)[None]
        counts, sums = np.full_like(heads, count), np.array([heads, heads])
        (below,), (above,) = radii = rule.radii(counts, sums)
        is_wrong = (rate < heads[0] / count - below) | (heads[0] / count + above < rate)
        failed, chances = failed + chances[is_wrong].sum(), np.where(is_wrong, 0, chances)
    assert 0.002 < failed <= 0.2
    stops = rule.needed(counts, sums, np.full_like(heads, 0.05)) <= count
    assert stops.any()
    np.testing.assert_array_equal(stops, radii.max(axis=0) <= 0.05)


@pytest.mark.parametrize(
    ("measure", "means"),
    [
        (jf.expectation, 1),
        (lambda *a, **k: jf.estimate_coefficients(*a, [(0,), (1,)], **k), 2),
        (jf.influences, 5),
        (lambda *a, **k: jf.noise_stability(*a, [0, 1], **k), 2),
        (jf.concentration, 6),
    ],
)
def test_delta_is_split_over_bets_sides_values_and_outputs(measure, means, monkeypatch):
    rules, real = [], BettingIntervals.of
    monkeypatch.setattr(BettingIntervals, "of", lambda *a: rules.append(real(*a)) or rules[-1])
    measure(lambda x: x[:3], 5, key=0, epsilon=0.05, delta=0.1)
    spent = sum(np.exp(-side.bets.log_thresholds).sum() for side in rules[-1])
    assert 3 * means * spent == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("search", "owner", "function", "delta_of"),
    [
        (jf.heavy_coefficients, heavy, "attempt", lambda h, claim, *_: claim.delta),
        (jf.kushilevitz_mansour, pruning.Sequential, "of", lambda n, theta, delta: delta),
    ],
    ids=["hashed", "prefix"],
)
def test_a_search_splits_delta_over_the_outputs(search, owner, function, delta_of, monkeypatch):
    calls, real = [], getattr(owner, function)
    monkeypatch.setattr(owner, function, lambda *a: calls.append(a) or real(*a))

    def chance(outputs):
        search(jf.from_numpy(lambda x: np.tile(x[:, :1], outputs)), 40, 0.9, key=0)
        return delta_of(*calls[-1])

    assert chance(8) == pytest.approx(chance(1) / 8)
