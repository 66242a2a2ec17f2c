"""When the prefix search may prune a node, and how many queries that takes. Here |f| ≤ 1.

A *group* is g points that share a suffix. It gives one sample Z ≤ 1 of a node's energy, and Lemma 1
of docs/proofs.md bounds the mean of Z.
"""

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

KEPT_ENERGY = 0.5  # of θ²: a node whose estimated energy reaches this is kept

_MAX_NODES = 2**25  # over all levels and outputs, which keeps their record under 400 MB
# A bet of 1/4 suits a node of energy near θ²/2, and the others a node of energy 0.
_BET_FRACTIONS = 1 / 4, 1 / 2, 3 / 4
# g is `_MEMBERS`/θ, rounded up to a power of two. A larger group has less variance, but still
# counts as only one sample.
_MEMBERS = 1.4
# A level takes about this many times the groups that refute one node of energy 0, since it waits
# for the slowest node.
_TYPICAL_GROUPS = 2
# A level draws at most `_MOST_GROUPS` ln(1/δ)/θ² groups, for a bet's δ. That usually refutes any
# node under θ²/2.
_MOST_GROUPS = 20


class Sequential(NamedTuple):
    """The test of a level: draw groups until every node is kept or refuted."""

    members: int  # g, the points in a group
    bets: Bets  # against a node having an energy of θ²
    least: int  # about the groups that refute a node of energy 0
    most: int  # the groups after which an undecided node is kept

    @classmethod
    def of(cls, n: int, theta: float, delta: float) -> "Sequential":
        """δ is split over the at most n/θ² nodes on the paths to heavy subsets."""
        members, weight = max(2, bits.ceil_pow2(_MEMBERS / theta)), theta**2
        bets = Bets.of(np.array(_BET_FRACTIONS, np.float32), delta / max(1, n / weight))
        empty = Moments(None, 0.0, 2 / (members * (members - 1)))
        most = math.ceil(_MOST_GROUPS * float(bets.log_thresholds[0]) / weight)
        least = min(float(betting.samples_needed(empty, 1.0, weight, bets)), most)
        return cls(members, bets, math.ceil(least), most)

    @property
    def queries(self) -> int:
        """The queries of a typical level."""
        return _TYPICAL_GROUPS * self.least * self.members


class PrefixPlan(NamedTuple):
    """The sizes of a prefix search, fixed before its first query."""

    capacity: int  # the slots of the frontier
    level: Sequential | int  # the test of each level, or the caller's fixed count of pairs
    leaves: int  # the points from which the leaves' coefficients are estimated

    @property
    def proved(self) -> bool:
        return isinstance(self.level, Sequential)

    def queries(self, n: int) -> int:
        """About the queries of a whole search."""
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
    """Half of δ is for never pruning a heavy subset's prefix, and half for the leaves' values."""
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
    """Whether each node's energy is proved to be under θ², from its groups' ΣZ and ΣZ²."""
    bets = Bets(*(jnp.expand_dims(each, range(total.ndim)) for each in bets))
    sample = Moments.from_sums(groups, total, squares)
    return groups >= betting.samples_needed(sample, 1.0, theta * theta, bets, jnp)
