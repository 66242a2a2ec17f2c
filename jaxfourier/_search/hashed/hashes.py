"""The search's hashes, in a form from which a bucket gives back the first b bits of its subset.

Row i of a hash holds variable i, no earlier one, and each later one by a coin. Two subsets still
collide with chance at most 2^-b, and adding or folding rows keeps the form. So a descent reads
only the n - b variables that the hash leaves open.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfourier._kernels import bits, blocks, loops
from jaxfourier._kernels.blocks import Array, Int
from jaxfourier._kernels.sketch import Cosets


def triangular(words: Array) -> Array:
    """A hash, from uniform uint32[depth, width]."""
    own = np.zeros(words.shape, np.uint32)
    own[:, 0] = 1 << np.arange(len(own))
    return words & ~(own - (own > 0)) | own


def extending(old: Cosets, new: Cosets) -> Cosets:
    """A hash of as many bits as `new`, whose table starts with the points of `old`'s."""
    basis = np.concatenate([old.basis[:, : int(old.b)], new.basis[:, int(old.b) :]], axis=1)
    return new._replace(basis=basis, shifts=old.shifts)


def first_variables(basis: Array, known: Int, misses: jax.Array) -> jax.Array:
    """Of the first `known` variables, the sets that change those bits of the hash by `misses`."""
    rows = jnp.asarray(basis)[0, :, 0]

    def substitute(turn: jax.Array, sets: jax.Array) -> jax.Array:
        i = len(rows) - 1 - turn
        odd = lax.population_count(sets & blocks.entry(rows, i)).astype(jnp.int32) ^ misses >> i
        return sets | jnp.where(bits.is_odd(odd) & (i < known), 1 << i, 0).astype(jnp.uint32)

    return loops.repeat(np.int32(len(rows)), substitute, jnp.zeros(len(misses), jnp.uint32))
