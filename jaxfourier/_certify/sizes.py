"""How many points and sketches each step of the certificate in `heavy.py` draws.

These choices only lower the cost: the proof holds for any sizes that are fixed before their samples
are drawn. So the constants are rough measurements. Throughout, `values` are h's coefficients,
`residual` is a guess at E[(f - h)²], and `energy` is step 1's upper bound on it.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxfourier._certify import betting, bounds
from jaxfourier._certify.betting import ROUNDING, Bets, Moments
from jaxfourier._certify.residual_norms import L1Statistic, L2Statistic
from jaxfourier._kernels import bits
from jaxfourier._kernels.shapes import COLUMNS

_QUERIES_PER_ENERGY = 400  # steps 2 and 3 take about this times E[(f - h)²]/θ² queries

# The L1 test.
_L1_HEADROOM = 2  # plan for an E|f - h| of this many times the root mean square that is expected

# Step 1.
_PARITIES_PER_QUERY = 2**15  # so many words of h's subsets take about as long as one query
_ENERGY_BUDGET = 1 / 8  # the largest share of a budget, so that steps 2 and 3 have enough left

# Step 2.
# The largest bucket is about so many standard deviations of noise above the residual's largest
# coefficient, since there are often several coefficients of that size.
_NOISE_ABOVE_LARGEST = 2.5
_MANY_SMALL_TERMS = 100  # more terms under θ/2 than a search keeps by mistake
_MOST_SKETCHES = 64  # a test that needs more sketches should use larger ones

# Step 3.
_TERMS_PER_QUERY = 8  # reading so many terms from a sketch takes about as long as one query
_COST_TOLERANCE = 1.02  # larger sketches take fewer launches, which is worth 2% more queries


class SampleLimits(NamedTuple):
    """What the budget and the device allow a certificate to draw."""

    n: int
    budget: float
    bits: range  # the b for which a sketch of 32·2^b buckets fits the device
    chunk: int  # the fewest queries that one request takes


class SketchPlan(NamedTuple):
    """So many sketches of 32·2^b buckets."""

    b: int
    sketches: int

    @property
    def queries(self) -> int:
        return self.sketches * COLUMNS << self.b


def test_queries(energy: float, theta: float) -> float:
    """About the queries that steps 2 and 3 take, for a residual of this energy."""
    return _QUERIES_PER_ENERGY * energy / theta**2


def for_energy(
    values: np.ndarray, theta: float, residual: float, limits: SampleLimits
) -> tuple[L2Statistic, int]:
    """Step 1's statistic and count of points. A tighter bound on the energy saves sketches."""
    statistic = L2Statistic.by_weight(values, 1.0)
    # The cost of one point, in queries, including that of evaluating h there.
    cost = 1 + len(values) * (bits.word_count(limits.n) + 8) / _PARITIES_PER_QUERY
    saving = test_queries(1, theta) / cost
    deviation = math.sqrt(statistic.expected_variance(residual))
    # After N points the bound is about 10M/N + 4 sd(D)/√N over the truth, and each unit of that
    # costs as much as `saving` points. Each term here minimises N plus the cost of one part.
    points = math.sqrt(10 * statistic.maximum * saving) + (2 * saving * deviation) ** (2 / 3)
    return statistic, math.ceil(min(points, _ENERGY_BUDGET * limits.budget))


def max_l1_points(values: np.ndarray, theta: float, residual: float, limits: SampleLimits) -> float:
    """The most points that the L1 test is worth: twice those of step 1.

    It replaces all three steps, so it may take half of a budget.
    """
    _, points = for_energy(values, theta, residual, limits._replace(budget=math.inf))
    return min(2 * points, limits.budget / 2)


def for_l1_test(
    values: np.ndarray, residual: float, epsilon: float, delta: float, max_points: float
) -> tuple[L1Statistic, int] | None:
    """The statistic that should show E|f - h| < ε from the fewest points, and their count.

    Returns None if no statistic would do so within `max_points`.
    """
    mean = _L1_HEADROOM * math.sqrt(residual)
    if mean >= epsilon:
        return None

    def points_for(statistic: L1Statistic) -> float:
        beta, weight, maximum = statistic
        # If |h| ≤ 1, the variance of h² is at most H(1 - H).
        expected = Moments(None, mean, residual + beta**2 * abs(weight * (1 - weight)))
        refuted_mean, bets = epsilon - ROUNDING * maximum, Bets.for_test(delta)
        return float(betting.samples_needed(expected, maximum, refuted_mean, bets))

    statistics = L1Statistic.by_weight(values), L1Statistic.by_l1_norm(values)
    points, best = min((points_for(each), each) for each in statistics)
    return (best, math.ceil(points)) if 0 < points <= max_points else None


def first_guess(values: np.ndarray, theta: float, failures: int) -> float:
    """A guess at the residual's largest coefficient, which sizes step 2's first sketch.

    If h has many terms under θ/2, the search has probably left others like them, so the guess is
    θ/2. That saves a cipher up to a sixth of its queries. Each failed attempt raises the guess
    enough to double the sketch, in case small terms only collided.
    """
    has_many_small = (np.abs(values) < theta / 2).sum() > _MANY_SMALL_TERMS
    return theta * (1 - 2 ** (-1 - failures / 2)) if failures or has_many_small else 0.0


def for_completeness(
    theta: float,
    log_e_needed: float,
    energy: float,
    residual: float,
    largest: float,
    limits: SampleLimits,
) -> SketchPlan | None:
    """The cheapest sketches for step 2 whose log e-values should sum to `log_e_needed`.

    `largest` is a guess at the residual's largest coefficient. Returns None if no size will do.
    """
    costs = {}
    for b in limits.bits:
        buckets, epsilon = COLUMNS << b, theta / 4
        margin = max(theta - expected_max_bucket(buckets, residual, largest), 0)
        log_e_each = math.log1p(margin**2 * buckets / energy)
        if buckets >= limits.chunk and log_e_needed < _MOST_SKETCHES * log_e_each:
            plan = SketchPlan(b, math.ceil(log_e_needed / log_e_each))
            # Step 3 reuses these sketches, and each saves it `spared` queries.
            spared = bounds.mean_exponent(epsilon, energy / buckets) * 2 * energy / epsilon**2
            costs[plan] = plan.sketches * (buckets - spared)
    return min(costs, key=costs.__getitem__, default=None)


def for_values(exponent: Callable[[int], float], terms: int, limits: SampleLimits) -> int:
    """The b of step 3's sketches, given what a sketch of so many buckets adds to the exponent L.

    Small sketches add the most for each query, but every sketch takes time to read.
    """
    costs = {
        b: ((COLUMNS << b) + terms / _TERMS_PER_QUERY) / exponent(COLUMNS << b) for b in limits.bits
    }
    return max(b for b, cost in costs.items() if cost <= _COST_TOLERANCE * min(costs.values()))


def expected_max_bucket(buckets: int, residual: float, largest: float) -> float:
    """About the largest |U(j)| in a sketch of a residual with this largest coefficient."""
    noise, root = math.sqrt(residual / buckets), math.sqrt(2 * math.log(2 * buckets))
    # The maximum of normal noise would be a tenth lower, but a sparse residual has heavier tails.
    return max(noise * (root - 0.5 / root), largest + _NOISE_ABOVE_LARGEST * noise)


def implied_largest(buckets: np.ndarray, max_buckets: np.ndarray, residual: float) -> float:
    """The residual's largest coefficient, as the largest buckets of some sketches suggest it.

    Each sketch is weighted by its count of buckets.
    """
    implied = max_buckets - _NOISE_ABOVE_LARGEST * np.sqrt(residual / buckets)
    return float(np.average(implied, weights=buckets))
