"""The *structure* of a jaxpr: what it computes, as a hashable key for compiled programs.

A key holds no reference to the jaxpr or the user's model. Equal keys mean equal computations.
Unequal keys for equal computations only cost a compilation.
"""

import hashlib
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend import core
from jax.sharding import Mesh

from jaxfourier._trace.jaxprs import AnyJaxpr, unclosed

# Parameters that are left out of the key: Python functions that only give derivatives, or that
# restate a jaxpr among the other parameters. A `custom_vmap` rule does affect the result, so
# `Traced.structure` takes the key of the batched function instead.
_UNUSED = {
    "custom_jvp_call": {"jvp_jaxpr_fun"},
    "custom_vjp_call": {"fwd_jaxpr_thunk", "bwd", "out_trees"},
    "custom_vmap_call": {"rule"},
    "reduce": {"computation"},
    "remat2": {"policy"},
}


class Opaque(Exception):
    """The function holds something that cannot be compared, such as a callback."""


def of_operand(operand: int | core.Literal) -> Hashable:
    return (
        operand if isinstance(operand, int) else (operand.aval, np.asarray(operand.val).tobytes())
    )


def of_equation(equation: core.JaxprEqn) -> Hashable:
    unused = _UNUSED.get(equation.primitive.name, ())
    parameters = ((k, _of_parameter(v)) for k, v in equation.params.items() if k not in unused)
    return equation.primitive, equation.ctx, *parameters


def of_jaxpr(
    jaxpr: core.Jaxpr, describe: Callable[[core.JaxprEqn], Hashable] = of_equation
) -> Hashable:
    """The key of a jaxpr, with its variables numbered in order. `describe` keys an equation."""
    numbers = {var: i for i, var in enumerate([*jaxpr.constvars, *jaxpr.invars])}

    def operands(atoms: Sequence[core.Var | core.Literal]) -> Hashable:
        return tuple(of_operand(a if isinstance(a, core.Literal) else numbers[a]) for a in atoms)

    parts: list[Hashable] = [tuple(var.aval for var in numbers)]
    count = len(numbers)
    for equation in jaxpr.eqns:
        parts.append((describe(equation), operands(equation.invars)))
        numbers.update({var: count + i for i, var in enumerate(equation.outvars)})
        count += len(equation.outvars)
    return *parts, operands(jaxpr.outvars)


def _of_parameter(value: object) -> Hashable:
    if isinstance(value, AnyJaxpr):
        jaxpr, constants = unclosed(value)
        # Only an inner jit holds arrays. They are compiled in, so they belong in the key.
        return of_jaxpr(jaxpr), *map(digest, constants)
    if type(value).__name__ == "PRNGImpl":
        return value
    if isinstance(value, tuple | list):
        return tuple(map(_of_parameter, value))
    runs_python = callable(value) and not isinstance(value, type | Mesh)
    if runs_python or not isinstance(value, Hashable):
        raise Opaque
    # Floats are compared by repr, because 0.0 equals -0.0, and NaN does not equal itself.
    return type(value), repr(value) if isinstance(value, float | complex | np.inexact) else value


def digest(array: Any) -> Hashable:
    """A hash of the array's contents. Raises `Opaque` for a ref or a tracer."""
    if isinstance(array, jax.core.Tracer) or not isinstance(
        jax.typeof(array), jax.core.ShapedArray
    ):
        raise Opaque
    is_key = jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key)
    with jax.core.eval_context():
        contents = np.asarray(jax.random.key_data(array) if is_key else array)
    return hashlib.sha256(contents.tobytes()).digest()


def outline(body: AnyJaxpr) -> Hashable:
    """A looser key, for comparing two traces of one function.

    It leaves out the arrays, names, callbacks and precision, and so never raises `Opaque`.
    """

    def plain(value: object) -> Hashable:
        if isinstance(value, tuple):
            return tuple(map(plain, value))
        if isinstance(value, AnyJaxpr):
            return outline(value)
        return repr(value) if isinstance(value, int | float | np.number | np.dtype) else None

    return of_jaxpr(
        unclosed(body)[0],
        lambda e: (e.primitive, *(plain(v) for k, v in e.params.items() if k != "precision")),
    )
