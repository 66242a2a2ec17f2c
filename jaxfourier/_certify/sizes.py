"""What the tables of a certificate cost, and how several outputs share them.

Nothing here is part of the proof: it only looks for a low price.
"""

import itertools
import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

from jaxfourier._kernels import bits
from jaxfourier._kernels.shapes import COLUMNS, Shapes

_NEARLY_WHOLE = 1 / 4  # of a shared series, from which an output reads all of it
QUERIES_PER_ENERGY = 400  # what steps 2 and 3 cost, times θ², for each unit of residual
_PARITIES_PER_QUERY = 2**15  # words of subsets that take as long to evaluate as a query does
_COMPILE_PENALTY = 4  # for a table larger than the search's own, which would have to be compiled
_TABLE_OVERHEAD = 64  # rows that take as long as launching one table's programs
OVER_LARGEST = 2.5  # standard deviations, since a residual often has several such coefficients


class TablePlan(NamedTuple):
    """So many tables of 2^b rows. In step 2 each is one sketch, and in step 3 it is 32."""

    b: int
    tables: int

    @property
    def queries(self) -> int:
        return self.tables * COLUMNS << self.b

    @property
    def bits(self) -> list[int]:
        return [self.b] * self.tables


def together(
    options: dict[int, list[TablePlan]], price: Callable[[TablePlan], float]
) -> dict[int, TablePlan]:
    """One of each output's options, such that the cheapest series of equal tables serves all."""
    options = {output: plans for output, plans in options.items() if plans}
    series = []
    for b in {plan.b for plans in options.values() for plan in plans}:
        counts = [[plan.tables for plan in plans if plan.b <= b] for plans in options.values()]
        series += [TablePlan(b, max(map(min, counts)))] if all(counts) else []
    if not series:
        return {}
    whole = min(series, key=lambda plan: (price(plan), plan))

    def own(plans: list[TablePlan]) -> TablePlan:
        within = [plan for plan in plans if plan.b <= whole.b and plan.tables <= whole.tables]
        least = min(within, key=lambda plan: (price(plan), plan))
        # The rest of the series costs only time, and makes a test likelier to pass.
        return whole if least.queries >= _NEARLY_WHOLE * whole.queries else least

    return {output: own(plans) for output, plans in options.items()}


def shared_bits(series: Iterable[list[int]]) -> list[int]:
    """The bits of each table in one series that serves all these."""
    return [max(turn) for turn in itertools.zip_longest(*series, fillvalue=0)]


def affordable(plans: dict[int, TablePlan], queries: float) -> dict[int, TablePlan]:
    """The plans that one series within so many queries serves, taking the cheapest first."""
    kinds: set[TablePlan] = set()
    for plan in sorted(set(plans.values()), key=lambda plan: (plan.queries, plan)):
        if sum(COLUMNS << b for b in shared_bits(kind.bits for kind in kinds | {plan})) <= queries:
            kinds.add(plan)
    return {output: plan for output, plan in plans.items() if plan in kinds}


def energy_samples(theta: float, ceiling: float, spread: float, terms: int, n: int) -> float:
    """The points for step 1. Each tightens its bound, and so saves queries in the other steps."""
    price = 1 + terms * (bits.word_count(n) + 8) / _PARITIES_PER_QUERY
    worth = QUERIES_PER_ENERGY / theta**2 / price
    return math.sqrt(10 * ceiling * worth) + (2 * worth * spread) ** (2 / 3)


def typical_loudest(b: int, energy: float, largest: float) -> float:
    """About the loudest of the 32·2^b buckets of a residual with this largest coefficient."""
    noise, root = math.sqrt(energy / (COLUMNS << b)), math.sqrt(2 * math.log(2 * COLUMNS << b))
    # Normal noise would stay a tenth lower, but that of a sparse residual has heavier tails.
    return max(noise * (root - 0.5 / root), largest + OVER_LARGEST * noise)


def quiet_price(shapes: Shapes, plan: TablePlan) -> float:
    """The cost of step 2's sketches, in queries."""
    return plan.queries * (_COMPILE_PENALTY if plan.b > shapes.depth else 1)


def value_price(terms: float, plan: TablePlan) -> float:
    """The cost of step 3's tables. Hashing a term anew for a sketch counts as a quarter query."""
    return plan.tables * (2**plan.b + terms / 4 + _TABLE_OVERHEAD)


def hash_bits(shapes: Shapes, rows: int) -> range:
    return range(shapes.least_bits, bits.log2(rows) + 1)
