"""The learners' test alone, handed hypotheses whose true error is known."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial

import jaxfourier as jf
from jaxfourier._certify import betting, bounds, claims
from jaxfourier._certify.learning import Validation
from jaxfourier._certify.residual_norms import L2Statistic
from jaxfourier._certify.sample import Sample
from jaxfourier._core.randomness import Stream
from jaxfourier._query.ledger import Ledger
from jaxfourier._query.oracle import Oracle
from tests.helpers import allowed_failures, cube, uniform
from tests.test_random_targets import flipped

N = 16
H = jf.Spectrum.from_dict({(0,): 1.0}, N)


def off_on_a_corner(width, value):
    """x0, times `value` on a share 2^-width of the points."""
    return Partial(lambda x: x[0] * jnp.where((x[1 : 1 + width] < 0).all(), value, 1.0))


def examined(validation, h):
    validation.examine({0: h})
    return validation[0].passed


def passes(f, epsilon, seed, bound=None, boolean=False):
    """A screen that shows no error lets every trial reach the shortest test."""
    with Oracle(f, N, Ledger(bound or math.inf)) as oracle:
        validation = Validation(oracle, Stream.of(seed), epsilon, 0.01)
        validation[0].held_out.boolean, screen = boolean, uniform(256, N, seed)[:, 0] / (bound or 1)
        validation.test({0: (H, Sample(screen, screen))})
        assert oracle.ledger.queries, "the hypothesis was turned away untested"
        return validation[0].passed


# Each errs on 1/32 of the points: in sign, or by 2 where the variance is 1.25.
KINDS = {
    "signs": (off_on_a_corner(5, -1.0), 1 / 32, {"boolean": True}),
    "capped": (off_on_a_corner(5, 3.0), 0.1, {}),
    "bounded": (off_on_a_corner(5, 3.0), 0.1, {"bound": 3}),
}


@pytest.mark.parametrize(("f", "error", "options"), KINDS.values(), ids=KINDS)
def test_it_seldom_passes_a_hypothesis_just_over_epsilon(f, error, options):
    """About half of these samples show an error under ε, so only the bound stands in the way."""
    assert sum(passes(f, 0.99 * error, seed, **options) for seed in range(60)) <= allowed_failures(
        60, 0.005
    )


@pytest.mark.parametrize(("f", "error", "options"), KINDS.values(), ids=KINDS)
def test_it_passes_a_hypothesis_well_under_epsilon(f, error, options, monkeypatch):
    monkeypatch.setattr("jaxfourier._certify.tester._LONGEST_TEST", 10_000)

    def examine(seed):
        with Oracle(f, N, Ledger(options.get("bound", math.inf))) as oracle:
            validation = Validation(oracle, Stream.of(seed), 3 * error, 0.01)
            validation[0].held_out.boolean = "boolean" in options
            return examined(validation, H)

    assert sum(map(examine, range(20))) >= 10


def test_a_bound_covers_a_value_that_the_test_seldom_meets():
    f = off_on_a_corner(12, 40.0)  # which leaves 27% of the variance unexplained
    assert sum(passes(f, 0.25, seed) for seed in range(10)) >= 5
    assert not any(passes(f, 0.25, seed, bound=40) for seed in range(3))


@pytest.mark.parametrize("rule", [L2Statistic.by_weight, L2Statistic.by_l1_norm])
def test_the_l2_statistic_attains_its_maximum_and_never_passes_it(rule):
    # h is -4 or 0, or else 2 times a sign. Each rule is tight for one of them.
    highest = []
    for terms in {(): -2.0, (0,): -2.0}, {(0,): 2.0}:
        statistic = rule(np.array(list(terms.values())), 1.0)
        h = np.asarray(jf.Spectrum.from_dict(terms, 1)(cube(1)), float)
        highest += [
            statistic.samples(np.full(2, f), h).max() / statistic.maximum for f in (-1.0, 1.0)
        ]
        assert statistic.samples(np.ones(2), h).mean() == pytest.approx(np.square(1 - h).mean())
    assert max(highest) == pytest.approx(1)


def test_the_capped_bound_allows_for_errors_that_the_sample_understates():
    rng, under = np.random.default_rng(0), 0
    for _ in range(200):
        f = rng.choice([-1.0, 1.0], 4000)
        sample = Sample(f, f + (rng.random(4000) < 0.005))
        under += claims.Capped().bound(sample, 4000, 0.01) < 0.005
    assert under <= allowed_failures(200, 0.01)


def test_the_variance_is_bounded_from_below():
    """Where f's variance lies on a few points, half of all samples overstate it."""
    rng, variance, over = np.random.default_rng(0), 0.02 * 0.98, 0
    for _ in range(200):
        f = 1.0 * (rng.random(2000) < 0.02)
        over += 1 / claims._over_variance(1.0, Sample(f, f), 2000, 0.01) > variance
    assert over <= allowed_failures(200, 0.01)


@pytest.mark.parametrize(("f", "share"), [(lambda x: 2 * x[0], 0.01), (lambda x: 2.0, 1e-4)])
def test_the_share_left_out_is_one_that_the_test_would_have_met(f, share):
    with Oracle(f, N) as oracle:
        validation = Validation(oracle, Stream.of(0), 0.1, 0.01)
        validation[0].held_out.boolean, values = False, np.asarray(jax.vmap(f)(uniform(64, N)))
        h = jf.Spectrum.from_dict(jf.exact_spectrum(f, 1).to_dict(), N)
        validation.test({0: (h, Sample(values, values))})
        assert validation[0].passed
        assert validation[0].capped <= share
        assert (1 - validation[0].capped) ** oracle.ledger.queries <= 0.005 / 3


@pytest.mark.parametrize("bound", [None, 2.0])
def test_a_real_test_spends_no_more_than_its_delta(bound, monkeypatch):
    deltas, by_bets, by_rate = [], betting.upper_bound, bounds.rate_upper_bound
    monkeypatch.setattr(
        betting,
        "upper_bound",
        lambda *a: deltas.append(np.exp(-a[-1].log_thresholds).sum()) or by_bets(*a),
    )
    monkeypatch.setattr(bounds, "rate_upper_bound", lambda *a: deltas.append(a[-1]) or by_rate(*a))
    with Oracle(lambda x: x[0] + 0.1 * x[1], N, Ledger(bound or math.inf)) as oracle:
        validation = Validation(oracle, Stream.of(0), 0.1, 0.01)
        validation[0].held_out.boolean = False
        assert examined(validation, H)
    assert math.fsum(deltas[-2:]) == pytest.approx(0.005 * 2 / 3)


def test_repeated_tests_share_delta(monkeypatch):
    deltas, real = set(), bounds.rate_upper_bound
    monkeypatch.setattr(bounds, "rate_upper_bound", lambda *a: deltas.add(a[-1]) or real(*a))
    validation = Validation(Oracle(lambda x: x[0], N), Stream.of(0), 0.1, 0.01)
    assert all(examined(validation, H) for _ in range(6))
    assert len(deltas) == 6
    assert sum(deltas) <= 0.01


def test_a_test_reads_none_of_the_points_that_screened_its_hypothesis():
    with Oracle(lambda x: x[0], N) as oracle:
        validation = Validation(oracle, Stream.of(0), 0.1, 0.01)
        assert examined(validation, H)
        assert 0.9 ** (oracle.ledger.queries - validation.screen_size) <= 0.005


def test_a_value_other_than_a_sign_fails_a_test_of_signs():
    assert not any(passes(off_on_a_corner(5, 1.5), 0.2, seed, boolean=True) for seed in range(5))


def test_signs_that_rounding_decides_count_as_wrong():
    """h is zero on 12.5% of the points, where the order of the sum picks the sign."""
    ties = jf.Spectrum.from_dict({(i,): 0.1 for i in range(40)}, 40)
    validation = Validation(Oracle(jf.functions.majority(40), 40), Stream.of(0), 0.11, 0.01)
    assert not examined(validation, ties)


def test_it_seldom_passes_a_hypothesis_just_over_epsilon_for_a_random_target():
    f, h = flipped(jf.functions.parity(8, (0,)), 0.25), jf.Spectrum.from_dict({(0,): 0.3}, 8)
    passes, screen = 0, 0.3 * uniform(256, 1)[:, 0]
    for seed in range(60):
        with Oracle(f, 8, Ledger(1.0), key=seed) as oracle:
            validation = Validation(oracle, Stream.of(seed), 0.0396, 0.01)
            validation.test({0: (h, Sample(screen, screen, 0 * screen))})
            assert oracle.ledger.queries
            passes += validation[0].passed
    assert passes <= allowed_failures(60, 0.005)


def test_a_test_never_reads_points_from_an_earlier_series():
    queried = []
    f = jf.from_numpy(lambda x: queried.append(x) or x[:, :2])
    h = [jf.Spectrum.from_dict({(i,): 1.0}, 64) for i in range(2)]
    with Oracle(f, 64) as oracle:
        validation = Validation(oracle, Stream.of(0), 0.1, 0.01)
        validation.examine({0: h[0], 1: h[1]})
        together = oracle.ledger.queries
        validation.examine({1: h[1]})
    assert validation.open == []
    assert oracle.ledger.reused == 0
    assert oracle.ledger.queries - together == together - 32
