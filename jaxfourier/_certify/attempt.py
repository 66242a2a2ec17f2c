"""The accounts of one attempt at one output's certificate: the evidence needed, and its price.

`heavy.py` lists the three steps and makes their queries. Evidence is the log of an e-value, so that
of independent sketches adds up, and a test passes when it reaches the log of 1/δ.
"""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from jaxfourier._certify import bounds, sizes
from jaxfourier._certify.sizes import QUERIES_PER_ENERGY, TablePlan
from jaxfourier._certify.squared_error import ALPHA, Ceiling
from jaxfourier._kernels.shapes import COLUMNS, Shapes

SLACK = 1 / 400  # of θ: left for locating Catoni's root, and again for rounding
_LEAST_ROUNDING = 2.0**-18  # 32 roundings of float32 in the sketch of f, and as many in that of h
_FIRST_SHARE = 0.8  # of δ, since most searches pass at once
_ENERGY_SHARE = 1 / 16  # of an attempt's δ; step 1 is the cheapest
_WORTH_FINDING = 0.85  # a coefficient this near θ may really be over it, and fail any test
_NEAR_THETA = 0.9  # no plan allows for a larger share of θ, since its price has no limit
_BOUND_OVER_ENERGY = 1.1  # about how far step 1's bound lies above the energy
_TIGHTENING = 1.4  # a failure narrows the gap under θ by this, which doubles the next test
# Where E[(f - h)²] E[h²] is over the first times θ, step 1 takes the second as its α.
_NOISY, _NOISY_ALPHA = 3, 1.1
_SCATTER = 0.2  # evidence that a sketch loses, on average, by not being just as loud as expected
_HOPE = 0.3  # of a sketch, that a series may fall short of its plan; another can follow
_AFRESH = 2  # tests' worth of queries, that a failure costs with the search that follows it
_MOST_SKETCHES = 64  # in a series; a test that needs more should use larger ones
_DEPTHS = 4  # sizes of table in step 3, each half the last
_USUAL_TERMS = 32  # for a price that is wanted before h is known


class Attempt(NamedTuple):
    """An output's next attempt at a certificate, and its share of δ after so many failures."""

    theta: float
    delta: float  # this output's share, for all its attempts
    failures: int = 0

    @property
    def own_delta(self) -> float:
        """δ times 4/5, then 1/10, 1/30, 1/60, ..., which sum to 1."""
        k = self.failures
        return self.delta * ((1 - _FIRST_SHARE) / (k * (k + 1)) if k else _FIRST_SHARE)

    def trial(self, terms: int, residual: float, largest: float) -> "Trial":
        """Open its accounts. Each failure allows for a louder sketch, so a search ends."""
        least = self.theta * (1 - 0.5 / _TIGHTENING**self.failures) if self.failures else 0.0
        largest, energy = min(largest, _NEAR_THETA * self.theta), _BOUND_OVER_ENERGY * residual
        return Trial(
            self.theta, self.own_delta, terms, max(energy, 1e-30), residual, largest, least
        )

    def surcharge(self, shapes: Shapes, residual: float, largest: float) -> float:
        """The queries that a residual coefficient of `largest`, in place of θ/2, adds to a test."""
        if self.failures or largest >= _WORTH_FINDING * self.theta:
            return math.inf
        dear, cheap = (
            self.trial(_USUAL_TERMS, residual, c).least_price(shapes)
            for c in (largest, self.theta / 2)
        )
        return dear - cheap if dear < math.inf else math.inf


@dataclasses.dataclass(frozen=True)
class Trial:
    """What is known of f - h so far. Only `energy`, `quiet` and `precision` bear on the proof."""

    theta: float
    delta: float
    terms: int  # of h
    energy: float  # step 1's bound on E[(f - h)²], or a guess at that bound
    residual: float  # an estimate of the same
    largest: float  # and of the largest coefficient
    least_level: float  # that a sketch's loudest bucket is expected to reach
    quiet: float = 0.0  # the evidence that h lacks no heavy subset
    precision: float = 0.0  # the evidence that the values have gathered
    spent: int = 0  # queries, on step 2's sketches

    @property
    def rounding(self) -> float:
        """The allowance for float32 in a bucket. It cannot shrink with θ, since f does not."""
        return max(SLACK * self.theta, _LEAST_ROUNDING)

    @property
    def epsilon(self) -> float:
        """The accuracy that each value needs: θ/4, less an allowance for rounding."""
        return (1 / 4 - SLACK) * self.theta - self.rounding

    @property
    def quiet_wanted(self) -> float:
        """The evidence that step 2 still lacks."""
        return -math.log((1 - _ENERGY_SHARE) * self.delta) - self.quiet

    @property
    def precision_wanted(self) -> float:
        """The evidence that step 3 still lacks."""
        return math.log(2 * self.terms / ((1 - _ENERGY_SHARE) * self.delta)) - self.precision

    @property
    def least_queries(self) -> float:
        """What the values alone would take, if step 1's bound were tight."""
        return 2 * self.precision_wanted * self.residual / self.epsilon**2

    def ceiling(self, values: np.ndarray) -> Ceiling:
        """Step 1's sample for an h of these values. Where it is noisy, a higher ceiling pays."""
        is_noisy = self.residual * float(np.square(values).sum()) >= _NOISY * self.theta
        return Ceiling.by_weight(values, 1.0, _NOISY_ALPHA if is_noisy else ALPHA)

    def opening(self, plan: TablePlan) -> TablePlan:
        """The first of step 2's series. A search often overrates its largest coefficient."""
        is_doubtful = self._level(plan.b) > sizes.typical_loudest(plan.b, self.residual, 0.0)
        return plan._replace(tables=(plan.tables + 1) // 2) if is_doubtful else plan

    def expecting(self, ceiling: Ceiling, samples: int) -> "Trial":
        """With the bound that step 1 will probably give."""
        variance = ceiling.expected_variance(self.residual)
        return self._bounded(ceiling, self.residual - self._centre, variance, samples)

    def after_points(self, ceiling: Ceiling, f: np.ndarray, h: np.ndarray) -> "Trial":
        """Step 1: bound E[(f - h)²], which is the mean of (f - h)² - α(h² - Σh²)."""
        d = ceiling.samples(f, h) - self._centre
        trial = self._bounded(ceiling, float(d.mean()), float(np.square(d).mean()), len(d))
        return dataclasses.replace(trial, residual=float(np.square(f - h).mean()))

    def after_sketches(self, b: int, loudest: np.ndarray) -> "Trial":
        """Step 2: take in the loudest bucket of each of some sketches of 32·2^b buckets."""
        variance, level = self.energy / (COLUMNS << b), self._level(b)
        typical, noise = float(loudest.mean()), math.sqrt(self.residual / (COLUMNS << b))
        evidence = bounds.quiet_evidence(loudest, self._heavy, variance, level)
        # Under θ, a loud sketch may be light terms that collide, which more buckets would part.
        implied = typical - sizes.OVER_LARGEST * noise * (typical < self.theta)
        is_louder = typical > level + noise / 2
        return dataclasses.replace(
            self,
            largest=max(self.largest, implied) if is_louder else min(self.largest, typical - noise),
            quiet=self.quiet + float(evidence.sum()),
            precision=self.precision + len(loudest) * bounds.mean_evidence(self.epsilon, variance),
            spent=self.spent + TablePlan(b, len(loudest)).queries,
        )

    def quiet_plans(self, shapes: Shapes) -> list[TablePlan]:
        """Series of sketches that are likely to complete step 2."""
        plans = []
        for b in sizes.hash_bits(shapes, shapes.most_rows):
            margin = max(self._heavy - self._level(b), 0)
            each = math.log1p(margin**2 * (COLUMNS << b) / self.energy)
            each -= min(_SCATTER, each / 2)
            if self.quiet_wanted < _MOST_SKETCHES * each:
                plans.append(TablePlan(b, max(1, math.ceil(self.quiet_wanted / each - _HOPE))))
        return plans

    def price(self, shapes: Shapes, plan: TablePlan) -> float:
        """A plan's queries, less those that its sketches spare step 3."""
        gained = plan.tables * bounds.mean_evidence(self.epsilon, self.energy / (COLUMNS << plan.b))
        spared = min(gained, max(self.precision_wanted, 0)) * 2 * self.energy / self.epsilon**2
        return sizes.quiet_price(shapes, plan) - spared

    def least_price(self, shapes: Shapes) -> float:
        return min((self.price(shapes, p) for p in self.quiet_plans(shapes)), default=math.inf)

    def is_promising(self, shapes: Shapes) -> bool:
        """Whether more sketches should cost less than to search on and start again."""
        afresh = _AFRESH * QUERIES_PER_ENERGY * self.energy / self.theta**2
        return self.least_price(shapes) <= max(afresh, self.spent)

    def value_plans(self, shapes: Shapes) -> list[TablePlan]:
        """Step 3: the tables of 32 separate sketches that complete the values' evidence."""
        depths = sizes.hash_bits(shapes, shapes.rows)
        return [TablePlan(b, math.ceil(self.precision_wanted / self._of_table(b))) for b in depths]

    def trimmed(self, plan: TablePlan, shapes: Shapes) -> list[int]:
        """The bits of each table in such a plan. The last few have no more than they need."""
        series, left = [], self.precision_wanted
        depths = sizes.hash_bits(shapes, 2**plan.b)[::-1][:_DEPTHS]
        for b in depths:
            whole = math.ceil(left / self._of_table(b)) - 1
            series += [b] * whole
            left -= whole * self._of_table(b)
        return [*series, depths[-1]]

    def _of_table(self, b: int) -> float:
        """The evidence for the values from one table of 32 separate sketches."""
        return COLUMNS * bounds.mean_evidence(self.epsilon, self.energy / 2**b)

    @property
    def _heavy(self) -> float:
        """The size of coefficient that step 2 rules out: θ, less an allowance for rounding."""
        return self.theta - self.rounding

    @property
    def _centre(self) -> float:
        """Samples that are centred on a guess at their mean have a smaller second moment."""
        return min(self.residual, 1.0)

    def _level(self, b: int) -> float:
        """How large the loudest bucket of a sketch is expected to be."""
        return max(sizes.typical_loudest(b, self.residual, self.largest), self.least_level)

    def _bounded(self, ceiling: Ceiling, mean: float, mean_square: float, count: int) -> "Trial":
        share = _ENERGY_SHARE * self.delta
        energy = ceiling.mean_upper_bound(mean, mean_square, count, share, self._centre)
        return dataclasses.replace(self, energy=energy)
