"""The certificate: tests on fresh points that pass or fail one output's polynomial h.

1. Uniform points bound the energy of the residual f - h.
2. Sketches of the residual show that no bucket is as large as θ, so h lacks no heavy subset.
3. More such sketches measure the coefficient of each subset of h.

A *sketch* hashes the subsets into *buckets*, each of which holds a signed sum of its subsets'
coefficients. It takes one query for each bucket (Lemma 3).

Where h is nearly exact, the L1 test replaces all three: if E|f - h| < θ/4, no coefficient of h is
off by more. That takes of the order of 1/θ queries, not 1/θ².

`attempt` is a generator. It yields requests for samples, and `sampler.py` answers them.
docs/proofs.md follows this file step by step. Amounts are in units of `bound`.
"""

import math
from collections.abc import Generator
from typing import Any, NamedTuple

import numpy as np

from jaxfourier._certify import bounds, sizes
from jaxfourier._certify.betting import Moments
from jaxfourier._certify.sampler import Hypothesis, Points, Sketched, Sketches
from jaxfourier._certify.sizes import SampleLimits
from jaxfourier._certify.verdicts import REPORTED
from jaxfourier._core.outcome import Outcome, Stopped

SLACK = 1 / 4000  # of θ: the precision to which Catoni's root is located

_ROUNDING = 1 / 400  # ρ, the allowance for float32, as a share of θ
_LEAST_ROUNDING = 2.0**-18  # the least ρ: 32 roundings in the sketch of f, and 32 in that of h
RESOLUTION = 1e-4  # below this θ, rounding would take much of the θ/4 that a value may err by
_FIRST_SHARE = 0.8  # of δ, for the first attempt, since most searches pass at once
_ENERGY_SHARE = 1 / 16  # of an attempt's δ, for step 1, where a small δ costs least
_LARGE = 0.45  # of θ: from this size, a term of h is large, and may well be reported
_SMALL_SHARE = 1 / 16  # of step 3's δ, for the rare case that a term under `_LARGE` is reported
_TERM_BLOCK = 1024  # terms that are estimated at once, so that their samples fit the CPU's cache
_UNREPORTED = REPORTED - 1e-4  # of θ: no rounding lifts a smaller value into the result


class HeavyClaim(NamedTuple):
    """That h holds every subset with |c(S)| ≥ θ, and that its values can be found within θ/4."""

    theta: float
    delta: float  # this output's share, for all its attempts
    failures: int = 0  # k, the count of this output's earlier attempts

    @property
    def attempt_delta(self) -> float:
        """δ_k: δ times 4/5, then 1/10, 1/30, 1/60, ..., which sum to 1."""
        k = self.failures
        return self.delta * ((1 - _FIRST_SHARE) / (k * (k + 1)) if k else _FIRST_SHARE)

    @property
    def tested_theta(self) -> float:
        """θ - ρ. The allowance ρ has a minimum, since rounding follows the size of f, not θ."""
        return self.theta - max(_ROUNDING * self.theta, _LEAST_ROUNDING)

    @property
    def epsilon(self) -> float:
        """ε, the accuracy that each value needs: θ/4, less ρ and the slack."""
        return self.tested_theta - (3 / 4 + SLACK) * self.theta


class Passed(NamedTuple):
    """h lacks no heavy subset.

    The value of each heavy subset reaches 3θ/4, and any value that does so is within θ/4.
    """

    values: np.ndarray  # the estimate of c(S) for each subset of h
    noise: float = 0.0  # about the variance of each estimate


class Failed(NamedTuple):
    """Nothing was proved, since the residual seems to have a coefficient as large as `largest`."""

    largest: float


def attempt(
    h: Hypothesis, claim: HeavyClaim, residual: float, patience: float, limits: SampleLimits
) -> Generator[Points | Sketches, Any, Passed | Failed]:
    """Test h. It passes wrongly with probability at most `claim.attempt_delta`.

    The other arguments only set sample sizes. `residual` is a guess at E[(f - h)²]. h fails once
    step 2 would overrun the expected queries of steps 2 and 3 by `patience`. Each earlier failure
    doubles that expected count.
    """
    theta, delta, epsilon = claim.theta, claim.attempt_delta, claim.epsilon
    if theta < RESOLUTION:
        reason = (
            f"float32 cannot certify theta below {RESOLUTION:g} × bound from samples; raise theta, "
            "or for up to 36 variables give a budget that can read the whole cube"
        )
        raise Stopped(Outcome.BELOW_PRECISION, reason)

    # The L1 test, which takes half of δ if it is tried.
    max_points = sizes.max_l1_points(h.values, theta, residual, limits)
    if l1_test := sizes.for_l1_test(h.values, residual, epsilon, delta / 2, max_points):
        l1_statistic, points = l1_test
        delta /= 2
        f, predicted = yield Points(h, points)
        if l1_statistic.bound(f, predicted, delta) < epsilon:
            return Passed(h.values)
        residual = float(np.square(f - predicted).mean())

    # Step 1: `energy` is the proof's s ≥ E[(f - h)²]. From then on, `delta` is its δ′.
    statistic, points = sizes.for_energy(h.values, theta, residual, limits)
    f, predicted = yield Points(h, points)
    moments = Moments.of(statistic.samples(f, predicted))
    energy = statistic.upper_bound(moments, _ENERGY_SHARE * delta)
    residual, delta = float(np.square(f - predicted).mean()), (1 - _ENERGY_SHARE) * delta

    # Step 2: draw one sketch at a time, until their log e-values sum to ln(1/δ′). `missing` is
    # what that sum still lacks, and `largest` is a guess at the residual's largest coefficient.
    drawn: list[Sketched] = []
    missing, tested_theta = math.log(1 / delta), claim.tested_theta
    largest = sizes.first_guess(h.values, theta, claim.failures)
    queries_left = patience + sizes.test_queries(energy, theta) * 2**claim.failures
    if not sizes.for_completeness(tested_theta, missing, energy, residual, largest, limits):
        largest = 0.0  # no size would pass under this guess, but a guess alone must not fail h
    while missing > 0:
        plan = sizes.for_completeness(tested_theta, missing, energy, residual, largest, limits)
        if plan is None and not drawn:
            reason = "the certificate does not fit in the device's memory; raise theta"
            raise Stopped(Outcome.OUT_OF_ROOM, reason)
        if plan is None or (drawn and plan.queries > queries_left):
            return Failed(largest)
        sketch = yield Sketches(h, plan.b)
        expected_max = sizes.expected_max_bucket(sketch.buckets, residual, largest)
        variance = energy / sketch.buckets
        log_e = bounds.sketch_log_e_value(sketch.max_bucket, tested_theta, variance, expected_max)
        missing -= float(log_e)
        drawn.append(sketch)
        buckets, max_buckets = np.array([each[:2] for each in drawn]).T
        largest = sizes.implied_largest(buckets, max_buckets, residual)
        queries_left -= sketch.buckets

    # Step 3. First take the union bound over the large terms and one small term. If a small term's
    # estimate then comes near being reported, take it over all terms.
    is_large, shares = np.abs(h.values) >= _LARGE * theta, (1 - _SMALL_SHARE, _SMALL_SHARE)
    for is_covered, share in zip((is_large, np.ones_like(is_large)), shares, strict=True):
        needed = math.log(2 * (is_covered.sum() + 1) / (share * delta))
        values = yield from _measure(h, claim, energy, needed, drawn, limits)
        if (is_covered | (np.abs(values) < _UNREPORTED * theta)).all():
            break
    return Passed(values, residual / sum(each.buckets * len(each.samples) for each in drawn))


def _measure(
    h: Hypothesis,
    claim: HeavyClaim,
    energy: float,
    needed: float,
    drawn: list[Sketched],
    limits: SampleLimits,
) -> Generator[Sketches, Sketched, np.ndarray]:
    """Estimate c(S) for each subset of h, once the exponent L of Lemma 2 has reached `needed`.

    The sketches in `drawn` count towards L, and any new ones are appended to it.
    """

    def exponent(buckets: int) -> float:
        return bounds.mean_exponent(claim.epsilon, energy / buckets)

    needed -= sum(len(each.samples) * exponent(each.buckets) for each in drawn)
    if needed > 0:
        b = sizes.for_values(exponent, len(h.values), limits)
        drawn.append((yield Sketches(h, b, lambda buckets: math.ceil(needed / exponent(buckets)))))
    buckets = np.concatenate([np.full(len(each.samples), each.buckets) for each in drawn])

    def errors(start: int) -> np.ndarray:
        """c(S) - h(S), for one block of terms."""
        blocks = [each.samples[:, start : start + _TERM_BLOCK] for each in drawn]
        samples = np.concatenate(blocks).T
        return bounds.robust_means(samples, claim.epsilon, energy / buckets, SLACK * claim.theta)

    starts = range(0, len(h.values), _TERM_BLOCK)
    return h.values + np.concatenate([errors(start) for start in starts])
