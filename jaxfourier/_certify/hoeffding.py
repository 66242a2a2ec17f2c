"""The guarantees that need only Hoeffding's inequality: the prefix search's and the estimators'."""

from typing import NamedTuple

from jaxfourier._certify import bounds
from jaxfourier._certify.verdicts import CERTIFIED, CHOSEN_SAMPLES
from jaxfourier._core import checks
from jaxfourier._core.outcome import Outcome, Verdict
from jaxfourier._kernels import bits

KEPT_ENERGY = 0.5  # of θ²: the estimate from which the prefix search keeps a node

_MAX_PREFIX_NODES = 2**25  # over all levels and outputs, which keeps their record under 400 MB


class PrefixPlan(NamedTuple):
    capacity: int
    pairs: int  # for each level
    leaves: int  # samples for the test of the leaves
    queries: int
    proved: bool

    def verdict(self, overflow: bool) -> Verdict:
        if not overflow:
            return CERTIFIED if self.proved else CHOSEN_SAMPLES
        reason = f"the frontier overflowed its {self.capacity:,} slots; raise samples"
        before = "" if self.proved else f"{CHOSEN_SAMPLES.reason}, and "
        return Verdict(Outcome.OUT_OF_ROOM, before + reason)


def prefix_plan(
    n: int, theta: float, delta: float, samples: int | None, outputs: int = 1
) -> PrefixPlan:
    """Half of δ keeps every heavy path alive, and half measures the leaves."""
    slots, delta = min(4 / theta**2, 2.0 ** min(n, 64)), delta / outputs
    capacity = min(bits.ceil_pow2(slots), bits.floor_pow2(_MAX_PREFIX_NODES / max(n, 32) / outputs))
    if samples is None:
        pairs = bounds.hoeffding_samples((1 - KEPT_ENERGY) * theta**2, delta / 2, n / theta**2)
        leaves = bounds.hoeffding_samples(theta / 4, delta / 2, 2 * capacity)
    else:
        pairs = checks.integer("samples", samples, 1)
        leaves = 2 * pairs
    return PrefixPlan(capacity, pairs, leaves, 2 * n * pairs + leaves, samples is None)


class MeansPlan(NamedTuple):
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
