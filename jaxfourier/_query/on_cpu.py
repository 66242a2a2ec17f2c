"""What makes f's program fast on a CPU.

The signs of a point take 32 times the memory of its words. XLA makes them inside the reduction that
reads them, and never stores them, unless it splits that reduction into a tree or hands it to a
library. Both are turned off where they can be. A long sum of floats needs them for its accuracy.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from jaxfourier._kernels.compiler import WIDE_VECTORS, Options
from jaxfourier._kernels.device import Device
from jaxfourier._query.queries import Sink, Store
from jaxfourier._trace import jaxprs
from jaxfourier._trace.traced import Traced

_PRODUCTS = "dot_general", "conv_general_dilated"
_FEW_ROWS = 4  # of a matrix, past which a library's product is faster than a sum for each


def options(traced: Traced, sink: Sink | None) -> Options:
    """The compiler's, for a program that feeds f to this sink, or to several."""
    if not _fuses(traced, sink):
        return WIDE_VECTORS
    library = ",dot-library-rewriter" * _has_no_large_product(traced)  # it takes reductions too
    return WIDE_VECTORS | {"xla_disable_hlo_passes": "tree_reduction_rewriter" + library}


def with_arrays(traced: Traced, sink: Sink, arrays: Sequence[jax.Array]) -> Callable[..., object]:
    """f, for any device. If all its products are as small as w @ x, a CPU may take them as sums."""
    by_sums = _fuses(traced, sink) and _has_no_large_product(traced)
    return functools.partial(traced, arrays, run=_by_sums if by_sums else jaxprs.bind)


def _fuses(traced: Traced, sink: Sink | None) -> bool:
    has_sums = not isinstance(sink, Store) or any(map(jaxprs.rounds_by_order, traced.equations()))
    return Device.current().is_cpu and not has_sums


def _has_no_large_product(traced: Traced) -> bool:
    return all(_is_small(each) for each in traced.equations() if each.primitive.name in _PRODUCTS)


def _is_small(product: core.JaxprEqn) -> bool:
    *_, result = types = [jaxprs.shaped(atom) for atom in (*product.invars, *product.outvars)]
    return result.size <= _FEW_ROWS and all(each.dtype == np.float32 for each in types)


def _by_sums(equation: core.JaxprEqn, operands: list[Any]) -> list[Any]:
    if equation.primitive.name != "dot_general":
        return jaxprs.bind(equation, operands)

    def grouped(array: jax.Array, summed: Sequence[int], batch: Sequence[int]) -> jax.Array:
        groups = batch, [i for i in range(array.ndim) if i not in (*batch, *summed)], summed
        sizes = [math.prod(array.shape[i] for i in group) for group in groups]
        return jnp.transpose(array, [i for group in groups for i in group]).reshape(sizes)

    left, right = map(grouped, operands, *equation.params["dimension_numbers"])
    sums = (left[:, :, None] * right[:, None]).sum(axis=3)
    return [sums.reshape(jaxprs.shaped(equation.outvars[0]).shape)]
