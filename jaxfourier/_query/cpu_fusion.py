"""Getting XLA on a CPU to fuse the unpacking of points into f.

A point as float32 signs takes 32 times the memory of its packed words. XLA normally computes the
signs inside the reduction that reads them, and never stores them. Two of its passes prevent that:
one splits a reduction into a tree, and one hands it to a library. This file turns them off, unless
the program has a long sum of floats, which needs them for accuracy.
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
_FEW_ROWS = 4  # for a matrix with more rows, a library's product beats one fused sum for each row


def options(traced: Traced, sink: Sink | None) -> Options:
    """The compiler's options for a program that feeds f to `sink`, which is None if unknown."""
    if not _fuses(traced, sink):
        return WIDE_VECTORS
    # One pass hands both sums and matrix products to the library, so a large product keeps it on.
    library = ",dot-library-rewriter" * _has_no_large_product(traced)
    return WIDE_VECTORS | {"xla_disable_hlo_passes": "tree_reduction_rewriter" + library}


def with_arrays(traced: Traced, sink: Sink, arrays: Sequence[jax.Array]) -> Callable[..., object]:
    """Return f with its arrays bound. On a CPU, small products like w @ x become fusable sums."""
    by_sums = _fuses(traced, sink) and _has_no_large_product(traced)
    return functools.partial(traced, arrays, run=_by_sums if by_sums else jaxprs.bind)


def _fuses(traced: Traced, sink: Sink | None) -> bool:
    """Whether the passes may be turned off: on a CPU, if neither f nor the sink has a long sum."""
    has_sums = not isinstance(sink, Store) or any(map(jaxprs.is_long_float_sum, traced.equations()))
    return Device.current().is_cpu and not has_sums


def _has_no_large_product(traced: Traced) -> bool:
    return all(_is_small(each) for each in traced.equations() if each.primitive.name in _PRODUCTS)


def _is_small(product: core.JaxprEqn) -> bool:
    *_, result = types = [jaxprs.shaped(atom) for atom in (*product.invars, *product.outvars)]
    return result.size <= _FEW_ROWS and all(each.dtype == np.float32 for each in types)


def _by_sums(equation: core.JaxprEqn, operands: list[Any]) -> list[Any]:
    """Apply one equation of a jaxpr, with `dot_general` written as a multiplication and a sum."""
    if equation.primitive.name != "dot_general":
        return jaxprs.bind(equation, operands)

    def grouped(array: jax.Array, summed: Sequence[int], batch: Sequence[int]) -> jax.Array:
        """Rearrange an operand as [batch axes, free axes, summed axes]."""
        groups = batch, [i for i in range(array.ndim) if i not in (*batch, *summed)], summed
        sizes = [math.prod(array.shape[i] for i in group) for group in groups]
        return jnp.transpose(array, [i for group in groups for i in group]).reshape(sizes)

    left, right = map(grouped, operands, *equation.params["dimension_numbers"])
    sums = (left[:, :, None] * right[:, None]).sum(axis=3)
    return [sums.reshape(jaxprs.shaped(equation.outvars[0]).shape)]
