"""Large arrays that one step of a run has finished with, and that the next may write over."""

import collections

import jax
import numpy as np
from jax.typing import DTypeLike

from jaxfourier._kernels import blocks


class Spares:
    """On a CPU, the first touch of fresh memory takes as long as a query of a cipher."""

    def __init__(self) -> None:
        self._kept = collections.defaultdict[tuple[int, np.dtype], list[jax.Array]](list)

    def take(self, shape: tuple[int, ...], dtype: DTypeLike) -> jax.Array:
        """An array of finite numbers that mean nothing. Spares that were outgrown go first."""
        kept = self._kept[len(shape), np.dtype(dtype)]
        while kept:
            if (spare := kept.pop()).shape == shape:
                return spare
            spare.delete()
        return blocks.zeros(shape, dtype)

    def give(self, array: jax.Array) -> None:
        self._kept[array.ndim, array.dtype].append(array)
