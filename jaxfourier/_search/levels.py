"""Two ways to estimate the energies at one level of the prefix search, and a search's settings.

- `Textbook` takes a fixed count of pairs of points. A guarantee would need about 1/θ⁴ of them.
- `UntilDecided`, the default, takes about 1/θ³ points, in groups. At intervals it *looks* at its
  estimates, and it stops at the first look that decides every child.
"""

import dataclasses
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfourier._certify import pruning
from jaxfourier._certify.betting import Bets
from jaxfourier._certify.pruning import KEPT_ENERGY
from jaxfourier._core.results import static
from jaxfourier._estimate import energies, estimators
from jaxfourier._kernels import bits
from jaxfourier._kernels.blocks import Array, Int, Real
from jaxfourier._kernels.device import Sizing
from jaxfourier._query.designs import Drawn, Groups
from jaxfourier._query.queries import Evaluate, MaxAbs

# The groups between two looks, as a share of those that prove a node of energy 0 to be under θ².
_STEP = 1 / 2
_FIRST_STEPS = 3  # such intervals come before the first look; a level is seldom decided sooner


class Sums(NamedTuple):
    """What the queries of a level have added up to, for every child of the frontier."""

    total: Array  # [2, ...]: the sums of the samples, and those sums' rounding errors
    chunks: Int  # how many chunks of queries they took


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Textbook:
    """The same count of pairs (y,z), (y′,z) at every level."""

    points: Drawn
    theta: Real
    pairs: Real

    @classmethod
    def of(
        cls, sizing: Sizing, key: jax.Array, theta: Real, capacity: int, pairs: int
    ) -> "Textbook":
        return cls(estimators.sample(sizing, key, 2 * pairs, capacity), theta, np.float32(pairs))

    def sample(
        self,
        evaluate: Evaluate,
        key: jax.Array,
        prefixes: jax.Array,
        size: jax.Array,
        variable: Int,
        max_abs: MaxAbs,
    ) -> tuple[Sums, MaxAbs]:
        """Query f for the children of the first `size` prefixes, without `variable` and with it."""
        points = dataclasses.replace(self.points, key=key)
        query = energies.by_pairs(evaluate.sizing, points, prefixes, size, variable + 1)
        total, max_abs = evaluate(query, max_abs)
        return Sums(total, points.length), max_abs

    def decide(self, sums: Sums) -> tuple[jax.Array, jax.Array]:
        """Each child's estimated energy, and whether it is kept."""
        energy = jnp.sum(sums.total, axis=0) / self.pairs
        return energy, energy >= KEPT_ENERGY * self.theta**2


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class UntilDecided:
    """Groups of points, until each child's estimate reaches θ²/2 or it is proved to be under θ².

    The points of a group share their suffix z, so g queries give g(g - 1)/2 pairs.
    """

    points: Drawn  # the most that a level may take
    theta: Real
    bets: Bets  # the sequential test that an energy is under θ²
    step: Int | None  # the chunks between two looks, or None to look after every chunk
    members: int = static()  # g

    @classmethod
    def of(
        cls, sizing: Sizing, key: jax.Array, theta: Real, capacity: int, plan: pruning.Sequential
    ) -> "UntilDecided":
        size = chunk(sizing, capacity, plan)
        between_looks = _STEP * plan.least * plan.members
        looks_after_each = size >= _FIRST_STEPS * between_looks
        step = max(1, round(between_looks / size))
        looks = max(_FIRST_STEPS, -(-plan.most * plan.members // (step * size)))
        points, _ = Drawn.of(key, sizing.n, looks * step * size, size)
        return cls(
            points, theta, plan.bets, None if looks_after_each else np.int32(step), plan.members
        )

    def sample(
        self,
        evaluate: Evaluate,
        key: jax.Array,
        prefixes: jax.Array,
        size: jax.Array,
        variable: Int,
        max_abs: MaxAbs,
    ) -> tuple[Sums, MaxAbs]:
        """Query f for the same children as `Textbook.sample`, until none is undecided."""
        points = dataclasses.replace(self.points, key=key)
        step, first = (1, 1) if self.step is None else (self.step, _FIRST_STEPS * self.step)
        query = energies.by_groups(
            evaluate.sizing, points, self.members, prefixes, size, variable + 1
        )
        design = cast(Groups, query.design)

        def look(carry: tuple[Sums, Int, MaxAbs]) -> tuple[tuple[Sums, Int, MaxAbs], jax.Array]:
            """Add the chunks up to number `stop`, and tell whether more are needed."""
            (total, done), stop, max_abs = carry
            rest = dataclasses.replace(design, uniform=dataclasses.replace(points, skipped=done))
            chunks = 1 if self.step is None else stop - done  # a constant 1 compiles no loop
            total, max_abs = evaluate(
                query._replace(design=rest, chunks=chunks, total=total), max_abs
            )
            sums = Sums(total, stop)
            return (sums, stop + step, max_abs), _needs_more(self, sums, size)

        zero = np.int32(0)
        start: tuple[Sums, Int, MaxAbs] = Sums(query.total, zero), zero + first, max_abs
        sums, _, max_abs = evaluate.while_(look, start)
        return sums, max_abs

    def decide(self, sums: Sums) -> tuple[jax.Array, jax.Array]:
        """Each child's estimated energy, and whether it is kept. An undecided child is kept."""
        total, squares = jnp.unstack(sums.total.sum(axis=0), axis=-1)
        groups = jnp.float32(sums.chunks) * (self.points.size // self.members)
        refuted = pruning.is_refuted(total, squares, groups, self.theta, self.bets)
        return total / groups, ~refuted | (total / groups >= KEPT_ENERGY * self.theta**2)


Estimator = Textbook | UntilDecided


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Settings:
    """All that a prefix search needs. θ and the counts are traced, so they compile nothing new."""

    estimator: Estimator
    leaf_points: Drawn
    capacity: int = static()  # the rows of the frontier

    @classmethod
    def of(
        cls, sizing: Sizing, key: jax.Array, theta: Real, plan: pruning.PrefixPlan
    ) -> "Settings":
        estimator: Estimator
        if isinstance(plan.level, pruning.Sequential):
            estimator = UntilDecided.of(sizing, key, theta, plan.capacity, plan.level)
        else:
            estimator = Textbook.of(sizing, key, theta, plan.capacity, plan.level)
        leaf_points = estimators.sample(sizing, key, plan.leaves, plan.capacity)
        return cls(estimator, leaf_points, plan.capacity)


def chunk(sizing: Sizing, capacity: int, plan: pruning.Sequential) -> int:
    """The points in one chunk of `UntilDecided`, which are a whole number of groups.

    A CPU takes at most half of those between two looks, so that rounding wastes few. An accelerator
    takes all that a level usually needs, so that the level is one launch.
    """
    on_cpu = _STEP * plan.least * plan.members / 2
    wanted = on_cpu if sizing.device.is_cpu else bits.ceil_pow2(plan.queries)
    return max(sizing.chunk(wanted, estimators.scoring(sizing, capacity)), plan.members)


@jax.jit
def _needs_more(estimator: UntilDecided, sums: Sums, size: jax.Array) -> jax.Array:
    """Whether points are left, and some output has an undecided child or keeps more than fit."""
    energy, kept = estimator.decide(sums)
    capacity = kept.shape[-2]
    kept &= lax.broadcasted_iota(np.int32, kept.shape, size.ndim) < size[..., None, None]
    undecided = (kept & (energy < KEPT_ENERGY * estimator.theta**2)).any()
    too_many = (kept.sum(axis=(-2, -1), dtype=jnp.int32) > capacity).any()
    return (undecided | too_many) & (sums.chunks < estimator.points.length)
