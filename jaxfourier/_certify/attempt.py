"""What one attempt at a certificate must show for one output, and what that will cost."""

import functools
import math
from typing import NamedTuple

from jaxfourier._certify import sizes
from jaxfourier._certify.sizes import Plan
from jaxfourier._certify.squared_error import ALPHA, Ceiling
from jaxfourier._kernels.shapes import Shapes

# How δ is split. The first two shares are split again among the attempts.
_ENERGY_SHARE, _QUIET_SHARE, _VALUES_SHARE = 0.1, 0.5, 0.4
_WORTH_FINDING = 0.85  # a coefficient this near θ may really be over it, and fail any test
_BOUND_OVER_ENERGY = 1.2  # about how far step 1's bound lies above the energy
_TIGHTENING = 1.4  # a failure narrows the gap under θ by this, which doubles the next test
_TOLERATED = 0.92  # of the level that a plan asks for; lower, and the test would fail in vain


class Attempt(NamedTuple):
    theta: float
    delta: float  # this output's share, for all its attempts
    failures: int = 0

    @property
    def values_delta(self) -> float:
        return _VALUES_SHARE * self.delta

    def energy_bound(self, ceiling: Ceiling, mean: float, mean_square: float, count: int) -> float:
        return ceiling.mean_upper_bound(mean, mean_square, count, _ENERGY_SHARE * self._own_delta())

    def expected_energy(self, ceiling: Ceiling, residual: float, samples: int) -> float:
        """The bound that step 1 will probably give."""
        # If |h| ≤ 1, the variance of h² is at most Σh²(1 - Σh²).
        weight = ceiling.weight
        mean_square = residual**2 + 4 * residual * weight + ALPHA**2 * max(weight * (1 - weight), 0)
        return self.energy_bound(ceiling, residual, mean_square, samples)

    def level(self, plan: Plan, energy: float) -> float:
        return sizes.quiet_level(plan, self.theta, energy, _QUIET_SHARE * self._own_delta())

    def quiet_plans(self, energy: float, largest: float, shapes: Shapes) -> list[Plan]:
        delta = _QUIET_SHARE * self._own_delta()
        return sizes.quiet_plans(self.theta, energy, largest, self._least_level(), delta, shapes)

    def is_likely_to_pass(self, plan: Plan, energy: float, largest: float) -> bool:
        expected = _TOLERATED * sizes.expected_loudest(plan, energy, largest)
        return self.level(plan, energy) >= max(expected, self._least_level())

    def surcharge(self, shapes: Shapes, residual: float, largest: float) -> float:
        """The queries that a residual coefficient of `largest`, in place of θ/2, adds to a test."""
        if self.failures or largest >= _WORTH_FINDING * self.theta:
            return math.inf
        energy = _BOUND_OVER_ENERGY * residual
        price = functools.partial(sizes.quiet_price, shapes)
        dear, cheap = (
            min(self.quiet_plans(energy, c, shapes), key=price, default=None)
            for c in (largest, self.theta / 2)
        )
        return dear.queries - cheap.queries if dear and cheap else math.inf

    def _own_delta(self) -> float:
        """δ times 3/4, then 1/8, 1/24, 1/48, ..., which sum to 1."""
        k = self.failures
        return self.delta * (0.25 / (k * (k + 1)) if k else 0.75)

    def _least_level(self) -> float:
        """Each failure demands a level closer to θ, so that a search ends whatever it guesses."""
        return self.theta * (1 - 0.5 / _TIGHTENING**self.failures) if self.failures else 0.0
