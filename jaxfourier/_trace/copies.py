"""Refreshing JAX's 32-bit copies of NumPy's 64-bit arrays, which can fall behind their sources.

From JAX 0.10, a trace reuses such a copy for as long as any jaxpr holds it, even one from an
unrelated `jax.jit`. JAX keeps weak references to both, and that is the only way back to the source.
"""

import gc
import weakref

import jax
import numpy as np
from jax import lax


def is_copy(constant: object) -> bool:
    """Whether a trace's constant is in JAX's cache, and is no mere view of its source."""
    if not isinstance(constant, np.ndarray) or not weakref.getweakrefcount(constant):
        return False
    return constant.base is not None and not weakref.getweakrefcount(constant.base)


def renewed(copies: list[np.ndarray]) -> list[np.ndarray]:
    """Each copy's source as it is now, or the copy if that is gone. This takes some 50 ms."""
    referents = [item() for item in gc.get_objects() if type(item) is weakref.ref]
    wide = [a for a in referents if isinstance(a, np.ndarray) and a.dtype.itemsize >= 8]

    def renew(copy: np.ndarray) -> np.ndarray:
        sources = (a for a in wide if a.shape == copy.shape and _copy_of(a) is copy)
        return np.asarray(next(sources, copy), copy.dtype)

    return [renew(copy) for copy in copies]


def _copy_of(array: np.ndarray) -> object:
    return next(iter(jax.make_jaxpr(lambda: lax.add(array, array))().consts), None)
