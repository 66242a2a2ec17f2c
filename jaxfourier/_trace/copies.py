"""Refreshing JAX's 32-bit copies of NumPy's 64-bit arrays, which can fall behind their sources.

From JAX 0.10, a trace reuses such a copy for as long as any jaxpr holds it, even one from an
unrelated `jax.jit`. JAX keeps weak references to both, and that is the only way back to the source.
"""

import gc
import weakref
from collections.abc import Sequence

import jax
import numpy as np
from jax import lax


def is_copy(constant: object) -> bool:
    """Whether a trace's constant is in JAX's cache, and is no mere view of its source."""
    if not isinstance(constant, np.ndarray) or not weakref.getweakrefcount(constant):
        return False
    return constant.base is not None and not weakref.getweakrefcount(constant.base)


def are_current(constants: Sequence[object]) -> bool:
    """Whether each copy among a trace's constants equals its source."""
    held = [np.asanyarray(constant) for constant in constants if is_copy(constant)]
    return not held or all(
        old.tobytes() == new.tobytes() for old, new in zip(held, renewed(held), strict=True)
    )


def renewed(copies: list[np.ndarray]) -> list[np.ndarray]:
    """Each copy's source as it is now, or the copy if that is gone. This takes some 50 ms."""
    shapes = {copy.shape for copy in copies}
    referents = (item() for item in gc.get_objects() if type(item) is weakref.ref)
    arrays = {id(a): a for a in referents if isinstance(a, np.ndarray) and a.shape in shapes}
    wide = [a for a in arrays.values() if a.dtype.kind in "iufc" and a.dtype.itemsize >= 8]
    theirs = [_copy_of(array) for array in wide]  # alive together, so that their ids differ
    sources = dict(zip(map(id, theirs), wide, strict=True))
    return [np.asarray(sources.get(id(copy), copy), copy.dtype) for copy in copies]


def _copy_of(array: np.ndarray) -> object:
    return next(iter(jax.make_jaxpr(lambda: lax.add(array, array))().consts), None)
