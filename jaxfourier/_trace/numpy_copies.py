"""Finding JAX's 32-bit copies of 64-bit NumPy arrays, which go stale if the source is changed.

From JAX 0.10, a trace reuses such a copy for as long as any jaxpr holds it, even the jaxpr of an
unrelated `jax.jit`. A copy has no link to its source. But JAX's cache keeps weak references to
both, so the source can be found among the process's weak references.
"""

import gc
import weakref
from collections.abc import Sequence

import jax
import numpy as np
from jax import lax


def is_copy(constant: object) -> bool:
    """Whether a trace's constant is such a copy.

    The sign of being in JAX's cache is a weak reference. If the constant's base has one too, the
    constant is only a view of its source, and cannot go stale.
    """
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
    """Each copy, made again from its source if that still exists. This takes some 50 ms."""
    shapes = {copy.shape for copy in copies}
    referents = (item() for item in gc.get_objects() if type(item) is weakref.ref)
    arrays = {id(a): a for a in referents if isinstance(a, np.ndarray) and a.shape in shapes}
    wide = [a for a in arrays.values() if a.dtype.kind in "iufc" and a.dtype.itemsize >= 8]
    cached = [_copy_of(array) for array in wide]  # kept in a list, so that no id is reused
    sources = dict(zip(map(id, cached), wide, strict=True))
    return [np.asarray(sources.get(id(copy), copy), copy.dtype) for copy in copies]


def _copy_of(array: np.ndarray) -> object:
    """JAX's cached copy of an array, which is the constant in any trace that uses the array."""
    return next(iter(jax.make_jaxpr(lambda: lax.add(array, array))().consts), None)
