"""The lectures' breadth-first search over prefixes, as fixed-shape steps."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxfourier._core import bits
from jaxfourier._oracle.oracle import PureOracle
from jaxfourier._sampling.estimators import child_energy_sums


class Walk(NamedTuple):
    """The frontier, live nodes first, and a record of each level."""

    prefixes: jax.Array  # uint32[capacity, words]
    size: jax.Array
    overflow: jax.Array
    energies: jax.Array  # as in SearchTree
    kept: jax.Array


def walk(oracle: PureOracle, key: jax.Array, theta: Any, capacity: int, pairs: int) -> Walk:
    """Keep, level by level, the prefixes whose estimated energy reaches θ²/2."""

    def descend(variable: Any, state: Walk) -> Walk:
        frontier = state.prefixes, state.size
        level_key = jax.random.fold_in(key, variable)
        sums = child_energy_sums(oracle, level_key, *frontier, variable + 1, pairs)
        return _extend(state, sums, jnp.float32(pairs), variable, theta)

    return oracle.loop(oracle.n, descend, _root(oracle.n, capacity))


@functools.partial(jax.jit, static_argnums=(0, 1))
def _root(n: int, capacity: int) -> Walk:
    return Walk(
        prefixes=jnp.zeros((capacity, bits.word_count(n)), jnp.uint32),
        size=jnp.int32(1),
        overflow=jnp.bool_(False),
        energies=jnp.zeros((n, 2 * capacity), jnp.float32),
        kept=jnp.zeros((n, capacity), jnp.int32),
    )


@functools.partial(jax.jit, donate_argnums=0)
def _extend(state: Walk, sums: jax.Array, pairs: jax.Array, variable: Any, theta: Any) -> Walk:
    n, capacity = state.kept.shape
    slots = jnp.arange(capacity, dtype=jnp.int32)
    born = jnp.repeat(slots < state.size, 2)
    energies = sums.sum(axis=0).reshape(-1) / pairs
    live = jnp.sum(born & (energies >= theta**2 / 2), dtype=jnp.int32)
    _, best = lax.top_k(jnp.where(born, energies, -jnp.inf), capacity)
    taken = bits.singletons(jnp.where(best % 2 == 1, variable, -1), n)
    return Walk(
        prefixes=state.prefixes[best // 2] | taken,
        size=jnp.minimum(live, capacity),
        overflow=state.overflow | (live > capacity),
        energies=state.energies.at[variable].set(jnp.where(born, energies, jnp.nan)),
        kept=state.kept.at[variable].set(jnp.where(slots < live, best, -1)),
    )
