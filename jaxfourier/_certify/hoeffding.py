"""Sample sizes for the estimators whose guarantee needs only Hoeffding's inequality."""

from typing import NamedTuple

from jaxfourier._certify import bounds
from jaxfourier._certify.verdicts import CERTIFIED, CHOSEN_SAMPLES
from jaxfourier._core import checks
from jaxfourier._core.outcome import Verdict


class MeansPlan(NamedTuple):
    """How many samples to take, the error that they allow, and the verdict that they earn."""

    samples: int
    tolerance: float
    verdict: Verdict


def means_plan(
    epsilon: float | None, samples: int | None, delta: float, bound: float, means: int
) -> MeansPlan:
    """Samples in [-bound, bound] that put these many means within ε, or the ε that they buy."""
    delta, tails = checks.probability(delta), 2 * means
    if (epsilon is None) == (samples is None):
        raise ValueError("give exactly one of epsilon (the accuracy) and samples (the cost)")
    if epsilon is None:
        count = checks.integer("samples", samples, 1)
        return MeansPlan(count, bound * bounds.hoeffding_error(count, delta, tails), CHOSEN_SAMPLES)
    count = bounds.hoeffding_samples(checks.relative("epsilon", epsilon, bound), delta, tails)
    checks.affordable(count, f"raise epsilon, or allow it with samples={count:.3g}")
    return MeansPlan(count, float(epsilon), CERTIFIED)


def dominant_pairs(n: int, theta: float, delta: float) -> int:
    """Pairs for each variable that read a subset with |c(S)| ≥ θ."""
    margin = 2 * theta**2 - 1
    if margin <= 0:
        raise ValueError("theta must exceed bound/√2; below that, use heavy_coefficients")
    return bounds.hoeffding_samples(margin, delta, n)
