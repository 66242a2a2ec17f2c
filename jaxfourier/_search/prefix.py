"""The prefix search, as `init` and `step`: breadth first, deciding one variable at each level."""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfourier._certify import freshness, pruning
from jaxfourier._core.results import static
from jaxfourier._estimate import estimators
from jaxfourier._kernels import bits
from jaxfourier._kernels.blocks import Int, Real
from jaxfourier._kernels.device import Sizing
from jaxfourier._query.designs import Drawn
from jaxfourier._query.queries import NO_PEAK, Evaluate, Peak
from jaxfourier._search.levels import Parents, Rule, Scores, Textbook, UntilDecided


class State(NamedTuple):
    """The frontier, live nodes first, and a record of each level.

    Where f has several outputs, each array but the last two has a row for each.
    """

    prefixes: jax.Array  # uint32[capacity, words]
    size: jax.Array
    overflow: jax.Array
    energies: jax.Array  # as in SearchTree
    kept: jax.Array
    chunks: jax.Array  # int32[n]: of queries
    peak: Peak


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Task:
    """A search's settings. One program serves every θ and count of samples of a size class."""

    rule: Rule  # each level draws its points anew
    leaves: Drawn
    capacity: int = static()

    @classmethod
    def of(cls, sizing: Sizing, key: jax.Array, theta: Real, plan: pruning.PrefixPlan) -> "Task":
        rule: Rule
        if isinstance(plan.level, pruning.Sequential):
            rule = UntilDecided.of(sizing, key, theta, plan.capacity, plan.level)
        else:
            rule = Textbook.of(sizing, key, theta, plan.capacity, plan.level)
        return cls(rule, estimators.sample(sizing, key, plan.leaves, plan.capacity), plan.capacity)

    def spent(self, result: tuple[State, jax.Array]) -> dict[str, int]:
        """The queries of a search, by phase, padding included."""
        levels = int(np.sum(result[0].chunks, dtype=np.int64)) * self.rule.points.size
        return {"levels": levels, "leaves": int(self.leaves.length) * self.leaves.size}


_fold_in = jax.jit(jax.random.fold_in)


def search(evaluate: Evaluate, task: Task) -> tuple[tuple[State, jax.Array], Peak]:
    """Keep, level by level, the prefixes whose estimated energy reaches θ²/2; then test the leaves.

    Returns the last state and the leaves' sums of `estimators.coefficients`, and the peak.
    """
    sizing, (levels_key, leaves_key) = evaluate.sizing, freshness.keys(task.leaves.key)

    def level(variable: Int, state: State) -> State:
        points = dataclasses.replace(task.rule.points, key=_fold_in(levels_key, variable))
        return step(state, variable, points, evaluate, task.rule)

    evaluate.begin("levels")
    state = evaluate.repeat(evaluate.n, level, init(evaluate.n, task.capacity, sizing.shape))
    evaluate.begin("leaves")
    points = dataclasses.replace(task.leaves, key=leaves_key)
    leaves = estimators.coefficients_on(sizing, points, state.prefixes, state.size)
    sums, peak = evaluate(leaves, state.peak)
    return (state, sums), peak


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def init(n: int, capacity: int, shape: tuple[int, ...]) -> State:
    return State(
        prefixes=jnp.zeros((*shape, capacity, bits.word_count(n)), jnp.uint32),
        size=jnp.ones(shape, jnp.int32),
        overflow=jnp.zeros(shape, bool),
        energies=jnp.zeros((*shape, n, 2 * capacity), jnp.float32),
        kept=jnp.zeros((*shape, n, capacity), jnp.int32),
        chunks=jnp.zeros(n, jnp.int32),
        peak=NO_PEAK,
    )


def step(state: State, variable: Int, points: Drawn, evaluate: Evaluate, rule: Rule) -> State:
    """Score both children of each live node, and keep the best."""
    parents = Parents(state.prefixes, state.size, variable)
    scores, peak = rule.score(evaluate, points, parents, state.peak)
    # The oracle still holds the old peak, so it must not be donated with the rest.
    return _extend(state._replace(peak=NO_PEAK), scores, variable, rule)._replace(peak=peak)


@functools.partial(jax.jit, donate_argnums=0)
def _extend(state: State, scores: Scores, variable: Int, rule: Rule) -> State:
    state = state._replace(chunks=state.chunks.at[variable].set(scores.chunks))
    if not state.size.ndim:
        return _keep(state, *rule.judge(scores), variable)
    axes = State(0, 0, 0, 0, 0, None, None)  # type: ignore[arg-type]
    return jax.vmap(_keep, (axes, 0, 0, None), axes)(state, *rule.judge(scores), variable)


def _keep(state: State, energies: jax.Array, wanted: jax.Array, variable: Int) -> State:
    n, capacity = state.kept.shape
    slots = jnp.arange(capacity, dtype=jnp.int32)
    born = jnp.repeat(slots < state.size, 2)
    energies, wanted = energies.reshape(-1), born & wanted.reshape(-1)
    live = jnp.sum(wanted, dtype=jnp.int32)
    _, best = lax.top_k(jnp.where(wanted, energies, -jnp.inf), capacity)
    taken = bits.singletons(jnp.where(best % 2 == 1, variable, -1), bits.word_count(n))
    return state._replace(
        prefixes=state.prefixes[best // 2] | taken,
        size=jnp.minimum(live, capacity),
        overflow=state.overflow | (live > capacity),
        energies=state.energies.at[variable].set(jnp.where(born, energies, jnp.nan)),
        kept=state.kept.at[variable].set(jnp.where(slots < live, best, -1)),
    )
