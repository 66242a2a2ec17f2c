"""The lectures' breadth-first search over prefixes, as `init` and `step`."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxfourier._certify.hoeffding import KEPT_ENERGY
from jaxfourier._estimate import estimators
from jaxfourier._kernels import bits
from jaxfourier._kernels.blocks import Int, Real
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


def search(evaluate: Evaluate, key: jax.Array, theta: Real, capacity: int, pairs: int) -> State:
    """Keep, level by level, the prefixes whose estimated energy reaches θ²/2."""

    def level(variable: Int, state: State) -> State:
        return step(state, variable, jax.random.fold_in(key, variable), evaluate, theta, pairs)

    return evaluate.loop(evaluate.n, level, init(evaluate.n, capacity, evaluate.sizing.shape))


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


def step(
    state: State, variable: Int, key: jax.Array, evaluate: Evaluate, theta: Real, pairs: int
) -> State:
    """Score both children of each live node, and keep the best."""
    query = estimators.child_energies(
        evaluate.sizing, key, state.prefixes, state.size, variable + 1, pairs
    )
    sums, peak = evaluate(query, state.peak)
    # The oracle still holds the old peak, so it must not be donated with the rest.
    state = _extend(state._replace(peak=NO_PEAK), sums, float(pairs), variable, theta)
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
