"""A pool of large arrays that one step has finished with, for a later step to overwrite.

On a CPU, the first write to newly allocated memory takes as long as a query of a cipher does.
"""

import collections

import jax
import numpy as np
from jax.typing import DTypeLike

from jaxfourier._kernels import blocks


class Spares:
    """Arrays that are free to reuse, grouped by their number of axes and their type."""

    def __init__(self) -> None:
        self._kept = collections.defaultdict[tuple[int, np.dtype], list[jax.Array]](list)

    def take(self, shape: tuple[int, ...], dtype: DTypeLike) -> jax.Array:
        """An array of arbitrary finite numbers: a spare one if possible, and otherwise zeros.

        Spares of another shape that it meets are freed, since the search has outgrown them.
        """
        kept = self._kept[len(shape), np.dtype(dtype)]
        while kept:
            if (spare := kept.pop()).shape == shape:
                return spare
            spare.delete()
        return blocks.zeros(shape, dtype)

    def give(self, array: jax.Array) -> None:
        """Add an array to the pool. The caller must not use it again."""
        self._kept[array.ndim, array.dtype].append(array)
