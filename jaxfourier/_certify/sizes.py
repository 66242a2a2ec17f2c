"""How many samples each step of the certificate takes, for |f| ≤ 1.

`quiet_level` and `value_tables` are part of the proof. The rest only look for a low price.
"""

import math
from collections.abc import Callable, Collection
from typing import NamedTuple

from jaxfourier._certify import bounds
from jaxfourier._kernels import bits
from jaxfourier._kernels.shapes import COLUMNS, Shapes

SLACK = 0.02  # the part of θ/4 that is left for locating Catoni's root, and for rounding

_MOST_SKETCHES = 64
_NEARLY_WHOLE = 1 / 4
QUERIES_PER_ENERGY = 500  # what steps 2 and 3 cost, times θ², for each unit of residual
_PARITIES_PER_QUERY = 8192  # words of subsets that take as long to evaluate as a query does
_COMPILE_PENALTY = 4  # for a table larger than the search's own, which would have to be compiled
_TABLE_OVERHEAD = 128  # rows that take as long as launching one table's programs


class Plan(NamedTuple):
    """So many tables of 2^b rows. In step 2 each is one sketch, and in step 3 it is 32."""

    b: int
    tables: int

    @property
    def queries(self) -> int:
        return self.tables * COLUMNS << self.b


def together(options: dict[int, list[Plan]], price: Callable[[Plan], float]) -> dict[int, Plan]:
    """One of each output's options, such that the cheapest series of equal tables serves all."""
    options = {output: plans for output, plans in options.items() if plans}
    series = []
    for b in {plan.b for plans in options.values() for plan in plans}:
        counts = [[plan.tables for plan in plans if plan.b <= b] for plans in options.values()]
        series += [Plan(b, max(map(min, counts)))] if all(counts) else []
    if not series:
        return {}
    whole = min(series, key=lambda plan: (price(plan), plan))

    def own(plans: list[Plan]) -> Plan:
        within = [plan for plan in plans if plan.b <= whole.b and plan.tables <= whole.tables]
        least = min(within, key=lambda plan: (price(plan), plan))
        # The rest of the series costs only time, and makes a test likelier to pass.
        return whole if least.queries >= _NEARLY_WHOLE * whole.queries else least

    return {output: own(plans) for output, plans in options.items()}


def shared_bits(plans: Collection[Plan]) -> list[int]:
    """The bits of each table in a series that serves all these plans."""
    turns = range(max((plan.tables for plan in plans), default=0))
    return [max(plan.b for plan in plans if turn < plan.tables) for turn in turns]


def affordable(plans: dict[int, Plan], queries: float) -> dict[int, Plan]:
    """The plans that one series within so many queries serves, taking the cheapest first."""
    kinds: set[Plan] = set()
    for plan in sorted(set(plans.values()), key=lambda plan: (plan.queries, plan)):
        if sum(COLUMNS << b for b in shared_bits(kinds | {plan})) <= queries:
            kinds.add(plan)
    return {output: plan for output, plan in plans.items() if plan in kinds}


def energy_samples(theta: float, ceiling: float, spread: float, terms: int, n: int) -> float:
    """Each sample tightens the bound on the energy, and so saves queries in the other two steps."""
    price = 1 + terms * (bits.word_count(n) + 8) / _PARITIES_PER_QUERY
    worth = QUERIES_PER_ENERGY / theta**2 / price
    return math.sqrt(10 * ceiling * worth) + (4 * worth * spread) ** (2 / 3)


def quiet_level(plan: Plan, theta: float, energy: float, delta: float) -> float:
    """A missed coefficient of θ stays under this in every sketch with probability at most δ."""
    variance = energy / (COLUMNS << plan.b)
    return bounds.quiet_level((1 - SLACK / 8) * theta, variance, plan.tables, delta)


def expected_loudest(plan: Plan, energy: float, largest: float) -> float:
    """What the sketches of a residual with this largest coefficient are unlikely to exceed."""
    noise = math.sqrt(energy / (COLUMNS << plan.b))
    return max(1.1 * noise * math.sqrt(2 * math.log(4 * plan.queries)), largest + 3 * noise)


def quiet_plans(
    theta: float, energy: float, largest: float, least: float, delta: float, shapes: Shapes
) -> list[Plan]:
    """Tests with a level of `least` or more that such a residual is likely to pass."""
    plans = []
    for b in _hash_bits(shapes, shapes.most_rows):
        plan, variance = Plan(b, 1), energy / (COLUMNS << b)
        while (
            margin := (1 - SLACK / 8) * theta - max(expected_loudest(plan, energy, largest), least)
        ) > 0:
            needed = math.log(1 / delta) / math.log1p(margin**2 / max(variance, 1e-100))
            if needed <= plan.tables:
                plans.append(plan)
            if not plan.tables < needed <= _MOST_SKETCHES:
                break
            plan = Plan(b, math.ceil(needed))
    return plans


def quiet_price(shapes: Shapes, plan: Plan) -> float:
    return plan.queries * (_COMPILE_PENALTY if plan.b > shapes.depth else 1)


def value_tables(epsilon: float, energy: float, b: int, terms: int, delta: float) -> int:
    """Tables of 32 separate sketches after which every value is within ε, but for a chance δ."""
    return -(-bounds.catoni_samples(epsilon, energy / 2**b, delta, 2 * terms) // COLUMNS)


def value_plans(
    epsilon: float, energy: float, terms: int, delta: float, shapes: Shapes
) -> list[Plan]:
    depths = _hash_bits(shapes, shapes.rows)
    return [Plan(b, value_tables(epsilon, energy, b, terms, delta)) for b in depths]


def value_price(terms: float, plan: Plan) -> float:
    """Hashing the terms anew for each sketch is worth about half a query a term."""
    return plan.tables * (2**plan.b + terms / 2 + _TABLE_OVERHEAD)


def _hash_bits(shapes: Shapes, rows: int) -> range:
    return range(shapes.least_bits, bits.log2(rows) + 1)
