"""The lectures' breadth-first search over prefixes, as `init` and `step`."""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfourier._certify import freshness
from jaxfourier._certify.hoeffding import KEPT_ENERGY
from jaxfourier._core.results import static
from jaxfourier._estimate import estimators
from jaxfourier._kernels import bits
from jaxfourier._kernels.blocks import Int, Real
from jaxfourier._kernels.device import Sizing
from jaxfourier._query.designs import Uniform
from jaxfourier._query.queries import NO_PEAK, Evaluate, Peak


class State(NamedTuple):
    """The frontier, live nodes first, and a record of each level.

    Where f has several outputs, each array but the peak has a row for each.
    """

    prefixes: jax.Array  # uint32[capacity, words]
    size: jax.Array
    overflow: jax.Array
    energies: jax.Array  # as in SearchTree
    kept: jax.Array
    peak: Peak


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Task:
    """A search's settings. One program serves every θ and count of samples of a size class."""

    levels: Uniform  # each level draws them anew
    leaves: Uniform
    theta: Real
    pairs: Real
    capacity: int = static()

    @classmethod
    def of(
        cls, sizing: Sizing, key: jax.Array, theta: Real, capacity: int, pairs: int, leaves: int
    ) -> "Task":
        for_levels, for_leaves = (
            estimators.sample(sizing, key, count, capacity) for count in (2 * pairs, leaves)
        )
        return cls(for_levels, for_leaves, theta, np.float32(pairs), capacity)

    def queries(self, n: int) -> int:
        """Padding included."""
        level, leaves = (int(each.length) * each.size for each in (self.levels, self.leaves))
        return n * level + leaves


_fold_in = jax.jit(jax.random.fold_in)


def search(evaluate: Evaluate, task: Task) -> tuple[tuple[State, jax.Array], Peak]:
    """Keep, level by level, the prefixes whose estimated energy reaches θ²/2; then test the leaves.

    Returns the last state and the leaves' sums of `estimators.coefficients`, and the peak.
    """
    sizing, (levels_key, leaves_key) = evaluate.sizing, freshness.keys(task.levels.key)

    def level(variable: Int, state: State) -> State:
        points = dataclasses.replace(task.levels, key=_fold_in(levels_key, variable))
        return step(state, variable, points, evaluate, task)

    state = evaluate.loop(evaluate.n, level, init(evaluate.n, task.capacity, sizing.shape))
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
        peak=NO_PEAK,
    )


def step(state: State, variable: Int, points: Uniform, evaluate: Evaluate, task: Task) -> State:
    """Score both children of each live node, and keep the best."""
    query = estimators.child_energies(
        evaluate.sizing, points, state.prefixes, state.size, variable + 1
    )
    sums, peak = evaluate(query, state.peak)
    # The oracle still holds the old peak, so it must not be donated with the rest.
    state = _extend(state._replace(peak=NO_PEAK), sums, task.pairs, variable, task.theta)
    return state._replace(peak=peak)


@functools.partial(jax.jit, donate_argnums=0)
def _extend(state: State, sums: jax.Array, pairs: Real, variable: Int, theta: Real) -> State:
    if state.size.ndim:
        axes = State(0, 0, 0, 0, 0, None)  # type: ignore[arg-type]
        return jax.vmap(_extend, (axes, 1, None, None, None), axes)(
            state, sums, pairs, variable, theta
        )
    n, capacity = state.kept.shape
    slots = jnp.arange(capacity, dtype=jnp.int32)
    born = jnp.repeat(slots < state.size, 2)
    energies = sums.sum(axis=0).reshape(-1) / pairs
    live = jnp.sum(born & (energies >= KEPT_ENERGY * theta**2), dtype=jnp.int32)
    _, best = lax.top_k(jnp.where(born, energies, -jnp.inf), capacity)
    taken = bits.singletons(jnp.where(best % 2 == 1, variable, -1), bits.word_count(n))
    return state._replace(
        prefixes=state.prefixes[best // 2] | taken,
        size=jnp.minimum(live, capacity),
        overflow=state.overflow | (live > capacity),
        energies=state.energies.at[variable].set(jnp.where(born, energies, jnp.nan)),
        kept=state.kept.at[variable].set(jnp.where(slots < live, best, -1)),
    )
