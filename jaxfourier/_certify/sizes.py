"""How many points and sketches a certificate asks for.

Nothing here is part of the proof: it only looks for a low price.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxfourier._certify import bounds
from jaxfourier._certify.squared_error import ALPHA, Ceiling
from jaxfourier._kernels import bits
from jaxfourier._kernels.shapes import COLUMNS

_QUERIES_PER_ENERGY = 400  # about what steps 2 and 3 take, times θ², for each unit of residual
_PARITIES_PER_QUERY = 2**15  # words of subsets that take as long to evaluate as a query does
_TERMS_PER_QUERY = 8  # to read from a sketch, that count as one query
_FEWER_LAUNCHES = 1.02  # times the queries: worth paying for larger sketches in step 3
_ENERGY_BUDGET = 1 / 8  # the most of a budget that step 1 may take from the others
# Where E[(f - h)²] E[h²] is over the first times θ, step 1 takes the second as its α.
_NOISY, _NOISY_ALPHA = 3, 1.1
_OVER_LARGEST = 2.5  # standard deviations, since a residual often has several such coefficients
_SCATTER = 0.6  # evidence that a sketch loses, on average, by not being just as loud as expected
_CROWD = 100  # terms under θ/2; a search that meets none keeps fewer by mistake
_MOST_SKETCHES = 64  # in step 2; a test that needs more should use larger ones


class Room(NamedTuple):
    """The limits on a certificate's samples."""

    n: int
    budget: float
    bits: range  # the b for which a sketch of 32·2^b buckets fits the device
    chunk: int  # the fewest queries that one request takes


class Plan(NamedTuple):
    """So many sketches of 32·2^b buckets."""

    b: int
    sketches: int

    @property
    def queries(self) -> int:
        return self.sketches * COLUMNS << self.b


def test_queries(energy: float, theta: float) -> float:
    """About what a test takes for a residual of this energy."""
    return _QUERIES_PER_ENERGY * energy / theta**2


def for_energy(
    values: np.ndarray, theta: float, residual: float, room: Room
) -> tuple[Ceiling, int]:
    """Step 1's sample and its points. Each tightens the bound, and so saves queries later."""
    is_noisy = residual * float(np.square(values).sum()) >= _NOISY * theta
    ceiling = Ceiling.by_weight(values, 1.0, _NOISY_ALPHA if is_noisy else ALPHA)
    price = 1 + len(values) * (bits.word_count(room.n) + 8) / _PARITIES_PER_QUERY
    worth, spread = test_queries(1, theta) / price, math.sqrt(ceiling.expected_variance(residual))
    points = math.sqrt(10 * ceiling.most * worth) + (2 * worth * spread) ** (2 / 3)
    return ceiling, math.ceil(min(points, _ENERGY_BUDGET * room.budget))


def for_short_way(values: np.ndarray, theta: float, residual: float, room: Room) -> float:
    """The most points that it is worth. It spares all three steps, so it may take more budget."""
    _, points = for_energy(values, theta, residual, room._replace(budget=math.inf))
    return min(2 * points, room.budget / 2)


def first_guess(values: np.ndarray, theta: float, failures: int) -> float:
    """At the residual's largest coefficient, for the first sketch.

    An h with many terms under θ/2 has left others like them. And each failure doubles the sketch,
    in case light terms only collided.
    """
    is_crowded = (np.abs(values) < theta / 2).sum() > _CROWD
    return theta * (1 - 2 ** (-1 - failures / 2)) if failures or is_crowded else 0.0


def for_completeness(
    theta: float, wanted: float, energy: float, residual: float, largest: float, room: Room
) -> Plan | None:
    """The sketches that should give so much evidence in step 2, at the least cost to the test."""
    prices = {}
    for b in room.bits:
        buckets, epsilon = COLUMNS << b, theta / 4
        margin = max(theta - typical_loudest(buckets, residual, largest), 0)
        each = math.log1p(margin**2 * buckets / energy) - _SCATTER
        if buckets >= room.chunk and wanted < _MOST_SKETCHES * each:
            plan = Plan(b, math.ceil(wanted / each))
            # Step 3 takes these sketches too, and so needs fewer of its own.
            spared = bounds.mean_evidence(epsilon, energy / buckets) * 2 * energy / epsilon**2
            prices[plan] = plan.sketches * (buckets - spared)
    return min(prices, key=prices.__getitem__, default=None)


def for_values(evidence: Callable[[int], float], terms: int, room: Room) -> int:
    """The b of step 3's sketches. Small ones give the most evidence, but take time to read."""
    prices = {
        b: ((COLUMNS << b) + terms / _TERMS_PER_QUERY) / evidence(COLUMNS << b) for b in room.bits
    }
    return max(b for b, price in prices.items() if price <= _FEWER_LAUNCHES * min(prices.values()))


def typical_loudest(buckets: int, residual: float, largest: float) -> float:
    """About the loudest bucket in a sketch of a residual with this largest coefficient."""
    noise, root = math.sqrt(residual / buckets), math.sqrt(2 * math.log(2 * buckets))
    # Normal noise would stay a tenth lower, but that of a sparse residual has heavier tails.
    return max(noise * (root - 0.5 / root), largest + _OVER_LARGEST * noise)


def implied_largest(buckets: np.ndarray, loudest: np.ndarray, residual: float) -> float:
    """The largest coefficient that some sketches suggest. Larger ones are more telling."""
    implied = loudest - _OVER_LARGEST * np.sqrt(residual / buckets)
    return float(np.average(implied, weights=buckets))
