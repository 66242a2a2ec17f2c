"""Scoring a level of the prefix search: from a fixed count of pairs, or until it is decided."""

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
from jaxfourier._query.queries import Evaluate, Peak

_STEP = 1 / 2  # of the groups that refute an empty node: what is drawn between two looks
_FIRST_STEPS = 3  # before the first look, since hardly a level is decided sooner


class Parents(NamedTuple):
    """The live nodes, whose children leave out `variable` or take it."""

    prefixes: jax.Array
    size: jax.Array
    variable: Int


class Scores(NamedTuple):
    """The sums from which the energies of a level's nodes are estimated."""

    sums: Array  # as `Sum` keeps them
    chunks: Int  # that were asked


_Look = tuple[Scores, Int, Peak]  # with the chunk at which the next look comes


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Textbook:
    """The same count of pairs at every level."""

    points: Drawn
    theta: Real
    pairs: Real

    @classmethod
    def of(
        cls, sizing: Sizing, key: jax.Array, theta: Real, capacity: int, pairs: int
    ) -> "Textbook":
        return cls(estimators.sample(sizing, key, 2 * pairs, capacity), theta, np.float32(pairs))

    def score(
        self, evaluate: Evaluate, points: Drawn, parents: Parents, peak: Peak
    ) -> tuple[Scores, Peak]:
        prefixes, size, variable = parents
        query = energies.by_pairs(evaluate.sizing, points, prefixes, size, variable + 1)
        sums, peak = evaluate(query, peak)
        return Scores(sums, points.length), peak

    def judge(self, scores: Scores) -> tuple[jax.Array, jax.Array]:
        """Each child's estimated energy, and whether it is kept."""
        energy = jnp.sum(scores.sums, axis=0) / self.pairs
        return energy, energy >= KEPT_ENERGY * self.theta**2


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class UntilDecided:
    """Groups of points, until each node reaches θ²/2 or is proved to be under θ²."""

    points: Drawn  # the most that a level takes
    theta: Real
    bets: Bets
    step: Int | None  # chunks between two looks; None if each look is of one chunk
    members: int = static()

    @classmethod
    def of(
        cls, sizing: Sizing, key: jax.Array, theta: Real, capacity: int, plan: pruning.Sequential
    ) -> "UntilDecided":
        size = chunk(sizing, capacity, plan)
        step = max(1, round(_STEP * plan.least * plan.members / size))
        is_whole = size >= _FIRST_STEPS * _STEP * plan.least * plan.members
        step = 1 if is_whole else step
        looks = max(_FIRST_STEPS, -(-plan.most * plan.members // (step * size)))
        points, _ = Drawn.of(key, sizing.n, looks * step * size, size)
        between = None if is_whole else np.int32(step)
        return cls(points, theta, plan.bets, between, plan.members)

    def score(
        self, evaluate: Evaluate, points: Drawn, parents: Parents, peak: Peak
    ) -> tuple[Scores, Peak]:
        prefixes, size, variable = parents
        step, first = (1, 1) if self.step is None else (self.step, _FIRST_STEPS * self.step)

        level = energies.by_groups(
            evaluate.sizing, points, self.members, prefixes, size, variable + 1
        )
        design = cast(Groups, level.design)

        def look(carry: _Look) -> tuple[_Look, jax.Array]:
            (sums, done), stop, peak = carry
            rest = dataclasses.replace(design, uniform=dataclasses.replace(points, skipped=done))
            chunks = 1 if self.step is None else stop - done
            sums, peak = evaluate(level._replace(design=rest, chunks=chunks, total=sums), peak)
            scores = Scores(sums, stop)
            return (scores, stop + step, peak), _is_open(self, scores, size)

        none = np.int32(0)
        start: _Look = Scores(level.total, none), none + first, peak
        scores, _, peak = evaluate.while_(look, start)
        return scores, peak

    def judge(self, scores: Scores) -> tuple[jax.Array, jax.Array]:
        """Each child's estimated energy, and whether it is kept."""
        total, squares = jnp.unstack(scores.sums.sum(axis=0), axis=-1)
        groups = jnp.float32(scores.chunks) * (self.points.size // self.members)
        refuted = pruning.is_refuted(total, squares, groups, self.theta, self.bets)
        return total / groups, ~refuted | (total / groups >= KEPT_ENERGY * self.theta**2)


Rule = Textbook | UntilDecided


def chunk(sizing: Sizing, capacity: int, plan: pruning.Sequential) -> int:
    """Whole groups: on a CPU at most half of what is drawn between two looks.

    An accelerator takes all that a level usually needs, so that it is one launch.
    """
    on_cpu = _STEP * plan.least * plan.members / 2
    wanted = on_cpu if sizing.device.is_cpu else bits.ceil_pow2(plan.queries)
    return max(sizing.chunk(wanted, estimators.scoring(sizing, capacity)), plan.members)


@jax.jit
def _is_open(rule: UntilDecided, scores: Scores, size: jax.Array) -> jax.Array:
    """Whether any output keeps a node only for want of evidence, or more nodes than fit."""
    energy, kept = rule.judge(scores)
    capacity = kept.shape[-2]
    kept &= lax.broadcasted_iota(np.int32, kept.shape, size.ndim) < size[..., None, None]
    undecided = (kept & (energy < KEPT_ENERGY * rule.theta**2)).any()
    crowded = (kept.sum(axis=(-2, -1), dtype=jnp.int32) > capacity).any()
    return (undecided | crowded) & (scores.chunks < rule.points.length)
