"""The hashed search for a fixed number of rounds, with no host in the loop.

It serves `jaxfourier.pure`. Starting from h = 0, it repeats two steps under a new random hash:

1. A survey measures each bucket of f - h, refits h's values, and adds terms that are near h's own.
2. A descent reads the subset of each large bucket, and adds it to h.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfourier._kernels.blocks import Int
from jaxfourier._kernels.polynomial import Polynomial
from jaxfourier._kernels.shapes import Shapes
from jaxfourier._kernels.sketch import Locations
from jaxfourier._query.queries import Evaluate
from jaxfourier._search.hashed import convolutional, state
from jaxfourier._search.hashed.actions import Action, Descent, Survey
from jaxfourier._search.hashed.codes import Code
from jaxfourier._search.hashed.state import State
from jaxfourier._search.hashed.survey import FRONTIER_SNR, Info


def search(
    evaluate: Evaluate, key: jax.Array, cutoff: jax.Array, shapes: Shapes, hashes: int
) -> tuple[State, jax.Array]:
    """One survey and one descent under each of `hashes` random hashes.

    Terms under `cutoff` are not kept. Returns the final state, and whether under the last hash h
    filled up or there were more large buckets than a descent can read.
    """

    def one_hash(turn: Int, carry: tuple[State, jax.Array]) -> tuple[State, jax.Array]:
        def draw(*shape: int) -> jax.Array:
            return jax.random.bits(jax.random.fold_in(key, turn), shape, jnp.uint32)

        def step(current: State, action: Action) -> tuple[State, Info]:
            return state.step({0: current}, action, {0: cutoff}, draw, evaluate, shapes)[0]

        # Traced values cannot steer the search, so take the largest hash and a code of rate 1/2.
        code = Code(evaluate.n, shapes.depth).with_parts(convolutional.HALF_RATE)
        current, info = step(carry[0], Survey(shapes.depth))
        live = jnp.sum(info.snr >= FRONTIER_SNR, dtype=jnp.int32)
        current, _ = step(current, Descent(code, shapes.depth))
        residual = current.residual._replace(h=_distinct(current.h, current.residual.locations))
        full = (live > shapes.slots) | (residual.h.size == shapes.terms)
        return current._replace(residual=residual), full

    constant = np.zeros((1, shapes.width), np.uint32), np.zeros(1)
    empty = state.init(*constant, shapes, evaluate.spares)
    return evaluate.repeat(hashes, one_hash, (empty, jnp.bool_(False)))


def _distinct(h: Polynomial, locations: Locations) -> Polynomial:
    """h with the copies of each subset summed and zeros dropped, as `Progress.spectrum` does."""
    slots = lax.iota(np.int32, len(h.values))
    unused = slots >= h.size
    order = jnp.lexsort((locations.buckets, locations.signatures, unused)).astype(jnp.int32)
    repeats = jnp.pad((h.words[order[1:]] == h.words[order[:-1]]).all(axis=1), (1, 0))
    first = order[lax.cummax(jnp.where(repeats, 0, slots))]
    values = jnp.zeros_like(h.values).at[first].add(h.values[order])
    kept = (values != 0) | (slots == 0)
    order = jnp.argsort(~kept, stable=True)
    words = jnp.where(kept[order, None], h.words[order], 0)
    return Polynomial(words, values[order], jnp.sum(kept, dtype=jnp.int32))
