"""How many samples each step of the certificate takes, for |f| ≤ 1.

`quiet_level` and `value_tables` are part of the proof. The rest only look for a low price.
"""

import math
from typing import NamedTuple

from jaxfourier._certify import bounds
from jaxfourier._kernels import bits
from jaxfourier._kernels.shapes import COLUMNS, Shapes

SLACK = 0.02  # the part of θ/4 that is left for locating Catoni's root, and for rounding

_MOST_SKETCHES = 64
QUERIES_PER_ENERGY = 500  # what steps 2 and 3 cost, times θ², for each unit of residual
_PARITIES_PER_QUERY = 8192  # words of subsets that take as long to evaluate as a query does
_COMPILE_PENALTY = 4  # for a table larger than the search's own, which would have to be compiled
_TABLE_OVERHEAD = 128  # rows that take as long as launching one table's programs


class QuietPlan(NamedTuple):
    b: int  # each sketch has 32·2^b buckets
    sketches: int

    @property
    def queries(self) -> int:
        return self.sketches * COLUMNS << self.b


def energy_samples(theta: float, ceiling: float, spread: float, terms: int, n: int) -> float:
    """Each sample tightens the bound on the energy, and so saves queries in the other two steps."""
    price = 1 + terms * (bits.word_count(n) + 8) / _PARITIES_PER_QUERY
    worth = QUERIES_PER_ENERGY / theta**2 / price
    return math.sqrt(10 * ceiling * worth) + (4 * worth * spread) ** (2 / 3)


def quiet_level(plan: QuietPlan, theta: float, energy: float, delta: float) -> float:
    """A missed coefficient of θ stays under this in every sketch with probability at most δ."""
    variance = energy / (COLUMNS << plan.b)
    return bounds.quiet_level((1 - SLACK / 8) * theta, variance, plan.sketches, delta)


def expected_loudest(plan: QuietPlan, energy: float, largest: float) -> float:
    """What the sketches of a residual with this largest coefficient are unlikely to exceed."""
    noise = math.sqrt(energy / (COLUMNS << plan.b))
    return max(1.1 * noise * math.sqrt(2 * math.log(4 * plan.queries)), largest + 3 * noise)


def quiet_plan(
    theta: float, energy: float, largest: float, least: float, delta: float, shapes: Shapes
) -> QuietPlan | None:
    """The cheapest test with a level of `least` or more that such a residual is likely to pass."""
    priced = []
    for b in _hash_bits(shapes, shapes.most_rows):
        plan, variance = QuietPlan(b, 1), energy / (COLUMNS << b)
        while (
            margin := (1 - SLACK / 8) * theta - max(expected_loudest(plan, energy, largest), least)
        ) > 0:
            needed = math.log(1 / delta) / math.log1p(margin**2 / max(variance, 1e-100))
            if needed <= plan.sketches:
                priced.append((plan.queries * (_COMPILE_PENALTY if b > shapes.depth else 1), plan))
            if not plan.sketches < needed <= _MOST_SKETCHES:
                break
            plan = QuietPlan(b, math.ceil(needed))
    return min(priced)[1] if priced else None


def value_tables(epsilon: float, energy: float, b: int, terms: int, delta: float) -> int:
    """Tables of 32 separate sketches after which every value is within ε, but for a chance δ."""
    return -(-bounds.catoni_samples(epsilon, energy / 2**b, delta, 2 * terms) // COLUMNS)


def value_bits(epsilon: float, energy: float, terms: int, delta: float, shapes: Shapes) -> int:
    """Hashing the terms anew for each sketch is worth about half a query a term."""

    def price(b: int) -> float:
        return value_tables(epsilon, energy, b, terms, delta) * (2**b + terms / 2 + _TABLE_OVERHEAD)

    return min(_hash_bits(shapes, shapes.rows), key=price)


def _hash_bits(shapes: Shapes, rows: int) -> range:
    return range(shapes.least_bits, bits.log2(rows) + 1)
