"""The search's hashes, in a form from which a bucket gives back the first b bits of its subset.

A hash is a triangular matrix: row i holds variable i, no earlier variable, and each later one with
probability 1/2. Two subsets still collide with probability at most 2^-b, and adding rows or
coarsening keeps the form. So a descent reads only the last n - b variables, the *open* ones, and
back substitution gives the rest.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfourier._kernels import bits, blocks, loops
from jaxfourier._kernels.blocks import Array, Int
from jaxfourier._kernels.sketch import Cosets


def triangular(words: Array) -> Array:
    """The rows of a random hash, from uniform words. Both are uint32[depth, width]."""
    diagonal = np.zeros(words.shape, np.uint32)
    diagonal[:, 0] = 1 << np.arange(len(diagonal))
    return words & ~(diagonal - (diagonal > 0)) | diagonal


def extending(old: Cosets, new: Cosets) -> Cosets:
    """A hash of as many bits as `new`, whose table starts with the points of `old`'s."""
    basis = np.concatenate([old.basis[:, : int(old.b)], new.basis[:, int(old.b) :]], axis=1)
    return new._replace(basis=basis, shifts=old.shifts)


def first_variables(basis: Array, known: Int, misses: jax.Array) -> jax.Array:
    """Back substitution: which of the first `known` variables each subset holds, as uint32[count].

    `misses` is int32[count]: the subset's bucket, XOR the hash of its open variables alone.
    """
    rows = jnp.asarray(basis)[0, :, 0]

    def substitute(turn: jax.Array, sets: jax.Array) -> jax.Array:
        i = len(rows) - 1 - turn
        odd = lax.population_count(sets & blocks.entry(rows, i)).astype(jnp.int32) ^ misses >> i
        return sets | jnp.where(bits.is_odd(odd) & (i < known), 1 << i, 0).astype(jnp.uint32)

    return loops.repeat(np.int32(len(rows)), substitute, jnp.zeros(len(misses), jnp.uint32))
