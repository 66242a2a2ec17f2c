"""What makes f's program fast on a CPU.

The signs of a point take 32 times the memory of its words. XLA makes them inside the reduction that
reads them, and never stores them, unless it hands that reduction to a library or splits it up.
"""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from jaxfourier._kernels.compiler import WIDE_VECTORS, Options
from jaxfourier._kernels.device import Device
from jaxfourier._trace import jaxprs
from jaxfourier._trace.traced import Traced

_FEW_ROWS = 4  # of a matrix, past which a library's product is faster than a sum for each


def options(traced: Traced, program: core.ClosedJaxpr, only_stores: bool) -> Options:
    """Turn off those passes, but for long sums of floats, which need a tree, and for products."""
    passes = []
    if only_stores and not any(map(jaxprs.rounds_by_order, traced.equations())):
        passes.append("tree_reduction_rewriter")
    if not _products(jaxprs.nested(program.jaxpr.eqns)):
        passes.append("dot-library-rewriter")  # despite its name, it takes reductions too
    return WIDE_VECTORS | ({"xla_disable_hlo_passes": ",".join(passes)} if passes else {})


def with_arrays(traced: Traced, arrays: Sequence[jax.Array]) -> Callable[..., object]:
    """f, for any device. If all its products are as small as w @ x, a CPU takes them as sums."""
    by_sums = Device.current().is_cpu and all(map(_is_small, _products(traced.equations())))
    return functools.partial(traced, arrays, run=_by_sums if by_sums else jaxprs.bind)


def _products(equations: Iterable[core.JaxprEqn]) -> list[core.JaxprEqn]:
    return [e for e in equations if e.primitive.name in ("dot_general", "conv_general_dilated")]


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
