"""When the prefix search may prune a node, and how many queries that takes. Here |f| ≤ 1."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxfourier._certify import betting, bounds
from jaxfourier._certify.betting import Bets, Moments
from jaxfourier._certify.verdicts import CERTIFIED, CHOSEN_SAMPLES
from jaxfourier._core import checks
from jaxfourier._core.outcome import Outcome, Verdict
from jaxfourier._kernels import bits
from jaxfourier._kernels.blocks import Real

KEPT_ENERGY = 0.5  # of θ²: the estimate from which the prefix search keeps a node

_MAX_NODES = 2**25  # over all levels and outputs, which keeps their record under 400 MB
_STAKES = 1 / 4, 1 / 2, 3 / 4  # the first suits a node near θ²/2, and the others an empty one
_MEMBERS = 1.4  # over θ, rounded up; a larger group has less variance, but is still one sample
_USUAL = 2  # times the groups that refute one empty node, since the unluckiest must go too
_MOST_GROUPS = 20  # times the evidence over θ², which usually refutes any node under θ²/2


class Sequential(NamedTuple):
    """Groups of points that share a suffix, drawn until every node of a level is decided."""

    members: int  # of a group
    bets: Bets  # against a node
    least: int  # groups that refute an empty node, about
    most: int  # after which an undecided node is kept

    @classmethod
    def of(cls, n: int, theta: float, delta: float) -> "Sequential":
        members, weight = max(2, bits.ceil_pow2(_MEMBERS / theta)), theta**2
        bets = Bets.on(np.array(_STAKES, np.float32), delta / max(1, n / weight))
        empty = Moments(None, 0.0, 2 / (members * (members - 1)))
        most = math.ceil(_MOST_GROUPS * float(bets.evidence[0]) / weight)
        least = min(float(betting.samples_needed(empty, 1.0, weight, bets)), most)
        return cls(members, bets, math.ceil(least), most)

    @property
    def queries(self) -> int:
        """For a usual level."""
        return _USUAL * self.least * self.members


class PrefixPlan(NamedTuple):
    """The sizes of a prefix search, fixed before its first query."""

    capacity: int
    level: Sequential | int  # or else the caller's count of pairs
    leaves: int  # samples for the test of the leaves

    @property
    def proved(self) -> bool:
        return isinstance(self.level, Sequential)

    def queries(self, n: int) -> int:
        level = self.level.queries if isinstance(self.level, Sequential) else 2 * self.level
        return n * level + self.leaves

    def verdict(self, overflow: bool) -> Verdict:
        if not overflow:
            return CERTIFIED if self.proved else CHOSEN_SAMPLES
        reason = f"the frontier overflowed its {self.capacity:,} slots; raise "
        reason = (
            reason + "theta" if self.proved else f"{CHOSEN_SAMPLES.reason}, and {reason}samples"
        )
        return Verdict(Outcome.OUT_OF_ROOM, reason)


def plan(n: int, theta: float, delta: float, samples: int | None, outputs: int = 1) -> PrefixPlan:
    """Half of δ keeps every heavy path alive, and half measures the leaves."""
    slots, delta = min(4 / theta**2, 2.0 ** min(n, 64)), delta / outputs
    capacity = min(bits.ceil_pow2(slots), bits.floor_pow2(_MAX_NODES / max(n, 32) / outputs))
    if samples is not None:
        pairs = checks.integer("samples", samples, 1)
        return PrefixPlan(capacity, pairs, 2 * pairs)
    leaves = bounds.hoeffding_samples(theta / 4, delta / 2, 2 * capacity)
    return PrefixPlan(capacity, Sequential.of(n, theta, delta / 2), leaves)


def is_refuted(
    total: jax.Array, squares: jax.Array, groups: Real, theta: Real, bets: Bets
) -> jax.Array:
    """Whether a node's energy is under θ², from the sums of its groups' Z and Z²."""
    bets = Bets(*(jnp.expand_dims(each, range(total.ndim)) for each in bets))
    sample = Moments.from_sums(groups, total, squares)
    return groups >= betting.samples_needed(sample, 1.0, theta * theta, bets, jnp)
