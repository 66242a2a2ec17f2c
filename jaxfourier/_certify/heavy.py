"""The certificate: tests on fresh points that pass or fail one output's polynomial h.

1. Uniform points bound the energy of the residual f - h.
2. Sketches of the residual show that no bucket is as large as θ, so h lacks no heavy subset.
3. More such sketches measure the coefficient of each subset of h.

Where h is all but exact, the test in `distance.py` replaces all three. `attempt` yields requests
for samples, which `sampler.py` answers. docs/proofs.md follows this file step by step. Evidence is
the log of an e-value, so that of independent sketches adds up. Amounts are in units of `bound`.
"""

import math
from collections.abc import Generator
from typing import Any, NamedTuple

import numpy as np

from jaxfourier._certify import bounds, distance, sizes
from jaxfourier._certify.betting import Moments
from jaxfourier._certify.sampler import Hypothesis, Points, Sketched, Sketches
from jaxfourier._certify.sizes import Room
from jaxfourier._certify.verdicts import REPORTED
from jaxfourier._core.outcome import Outcome, Stopped

SLACK = 1 / 4000  # of θ: left for locating Catoni's root

_ROUNDING = 1 / 400  # of θ
_LEAST_ROUNDING = 2.0**-18  # 32 roundings of float32 in the sketch of f, and as many in that of h
RESOLUTION = 1e-4  # below this θ, rounding would take much of the θ/4 that a value may err by
_FIRST_SHARE = 0.8  # of δ, since most searches pass at once
_ENERGY_SHARE = 1 / 16  # of an attempt's δ; step 1 is the cheapest
_LOUD = 0.45  # of θ: a term of h from this size may well be reported
_FAINT_SHARE = 1 / 16  # of step 3's δ, for the seldom case that a fainter one is
_TERMS = 1024  # whose samples stay in the host's cache together
_UNREPORTED = REPORTED - 1e-4  # of θ: no rounding lifts a smaller value into the result


class Claim(NamedTuple):
    """What an attempt is to prove, and how many of this output's attempts have failed before it."""

    theta: float
    delta: float  # this output's share, for all its attempts
    failures: int = 0

    @property
    def own_delta(self) -> float:
        """δ times 4/5, then 1/10, 1/30, 1/60, ..., which sum to 1."""
        k = self.failures
        return self.delta * ((1 - _FIRST_SHARE) / (k * (k + 1)) if k else _FIRST_SHARE)

    @property
    def heavy(self) -> float:
        """θ, less an allowance for float32. That cannot shrink with θ, since f does not."""
        return self.theta - max(_ROUNDING * self.theta, _LEAST_ROUNDING)

    @property
    def epsilon(self) -> float:
        """The accuracy that each value needs: θ/4, less that allowance and the slack."""
        return self.heavy - (3 / 4 + SLACK) * self.theta


class Passed(NamedTuple):
    """h lacks no heavy subset. Their values reach 3θ/4, and any value that does is within θ/4."""

    values: np.ndarray
    noise: float = 0.0  # about the variance of one


class Failed(NamedTuple):
    """Nothing was proved, since the residual seems to have a coefficient of this size."""

    largest: float


def attempt(
    h: Hypothesis, claim: Claim, residual: float, patience: float, room: Room
) -> Generator[Points | Sketches, Any, Passed | Failed]:
    """Test h. It passes wrongly with probability at most `claim.own_delta`.

    The other arguments only set sample sizes. `residual` is a guess at E[(f - h)²], and h fails
    once step 2 would take `patience` queries more than a whole test usually does.
    """
    theta, delta, epsilon = claim.theta, claim.own_delta, claim.epsilon
    if theta < RESOLUTION:
        reason = (
            f"float32 cannot certify theta below {RESOLUTION:g} × bound from samples; raise theta, "
            "or for up to 36 variables give a budget that can read the whole cube"
        )
        raise Stopped(Outcome.BELOW_PRECISION, reason)

    # The short way, which takes half of δ if it is tried.
    most = sizes.for_short_way(h.values, theta, residual, room)
    if short := distance.plan(h.values, residual, epsilon, delta / 2, most):
        test, points = short
        delta /= 2
        f, predicted = yield Points(h, points)
        if test.bound(f, predicted, delta) < epsilon:
            return Passed(h.values)
        residual = float(np.square(f - predicted).mean())

    # Step 1.
    ceiling, points = sizes.for_energy(h.values, theta, residual, room)
    f, predicted = yield Points(h, points)
    energy = ceiling.upper_bound(Moments.of(ceiling.samples(f, predicted)), _ENERGY_SHARE * delta)
    residual, delta = float(np.square(f - predicted).mean()), (1 - _ENERGY_SHARE) * delta

    # Step 2.
    drawn: list[Sketched] = []
    wanted, largest = math.log(1 / delta), sizes.first_guess(h.values, theta, claim.failures)
    spare = patience + sizes.test_queries(energy, theta) * 2**claim.failures
    if not sizes.for_completeness(claim.heavy, wanted, energy, residual, largest, room):
        largest = 0.0  # a guess is no ground for giving up
    while wanted > 0:
        plan = sizes.for_completeness(claim.heavy, wanted, energy, residual, largest, room)
        if plan is None and not drawn:
            reason = "the certificate does not fit in the device's memory; raise theta"
            raise Stopped(Outcome.OUT_OF_ROOM, reason)
        if plan is None or (drawn and plan.queries > spare):
            return Failed(largest)
        sketch = yield Sketches(h, plan.b)
        level = sizes.typical_loudest(sketch.buckets, residual, largest)
        variance = energy / sketch.buckets
        wanted -= float(bounds.quiet_evidence(sketch.loudest, claim.heavy, variance, level))
        drawn.append(sketch)
        buckets, loudest = np.array([each[:2] for each in drawn]).T
        largest, spare = sizes.implied_largest(buckets, loudest, residual), spare - sketch.buckets

    # Step 3. The union is over the loud terms and one faint one, unless a faint one is reported.
    is_loud, shares = np.abs(h.values) >= _LOUD * theta, (1 - _FAINT_SHARE, _FAINT_SHARE)
    for is_covered, share in zip((is_loud, np.ones_like(is_loud)), shares, strict=True):
        wanted = math.log(2 * (is_covered.sum() + 1) / (share * delta))
        passed = yield from _measure(h, claim, energy, wanted, drawn, room)
        if (is_covered | (np.abs(passed) < _UNREPORTED * theta)).all():
            break
    return Passed(passed, residual / sum(each.buckets * len(each.samples) for each in drawn))


def _measure(
    h: Hypothesis, claim: Claim, energy: float, wanted: float, drawn: list[Sketched], room: Room
) -> Generator[Sketches, Sketched, np.ndarray]:
    """Add to the sketches until they hold so much evidence, and give the values of h's subsets."""

    def evidence(buckets: int) -> float:
        return bounds.mean_evidence(claim.epsilon, energy / buckets)

    wanted -= sum(len(each.samples) * evidence(each.buckets) for each in drawn)
    if wanted > 0:
        b = sizes.for_values(evidence, len(h.values), room)
        drawn.append((yield Sketches(h, b, lambda buckets: math.ceil(wanted / evidence(buckets)))))
    buckets = np.concatenate([np.full(len(each.samples), each.buckets) for each in drawn])

    def errors(start: int) -> np.ndarray:
        samples = np.concatenate([each.samples[:, start : start + _TERMS] for each in drawn]).T
        return bounds.robust_means(samples, claim.epsilon, energy / buckets, SLACK * claim.theta)

    return h.values + np.concatenate([errors(start) for start in range(0, len(h.values), _TERMS)])
