"""What a jaxpr computes, as a hashable value that keeps neither it nor the model alive.

Equal descriptions mean equal computations. Unequal ones only cost a compilation.
"""

import math
import weakref
from collections.abc import Hashable, Iterable, Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core
from jax.sharding import Mesh

from jaxfourier._kernels.blocks import SHORT_AXIS, Array

AnyJaxpr = core.ClosedJaxpr | core.Jaxpr

# Calls that can be run in line, and the parameter that holds each one's body.
CALLS = {
    "jit": "jaxpr",
    "remat2": "jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
}

# Python functions that only give derivatives or restate a jaxpr beside them. A batching rule does
# run, so `tracing` describes its result.
_UNUSED = {
    "custom_jvp_call": {"jvp_jaxpr_fun"},
    "custom_vjp_call": {"fwd_jaxpr_thunk", "bwd", "out_trees"},
    "custom_vmap_call": {"rule"},
    "reduce": {"computation"},
    "remat2": {"policy"},
}


class Opaque(Exception):
    """The function holds something that cannot be compared, such as a callback."""


def unclosed(body: AnyJaxpr) -> tuple[core.Jaxpr, Sequence[Array]]:
    """A jaxpr, and the arrays that it holds."""
    return (body.jaxpr, body.consts) if isinstance(body, core.ClosedJaxpr) else (body, ())


def shaped(atom: core.Var | core.Literal) -> jax.core.ShapedArray:
    assert isinstance(atom.aval, jax.core.ShapedArray)
    return atom.aval


def bodies(equation: core.JaxprEqn) -> Iterator[AnyJaxpr]:
    """The jaxprs among an equation's parameters, such as the body of a loop."""
    for value in equation.params.values():
        parts = value if isinstance(value, tuple) else [value]
        yield from (part for part in parts if isinstance(part, AnyJaxpr))


def nested(equations: Iterable[core.JaxprEqn]) -> Iterator[core.JaxprEqn]:
    """These equations, and all those inside them."""
    for equation in equations:
        yield equation
        for body in bodies(equation):
            yield from nested(unclosed(body)[0].eqns)


def bind(equation: core.JaxprEqn, operands: Iterable[object]) -> list[object]:
    """Run an equation on these values, or trace it again."""
    primitive = equation.primitive
    # In older JAX the parameters come in a pair, after any functions.
    bound = primitive.get_bind_params(equation.params)
    functions, parameters = bound if isinstance(bound, tuple) else ((), bound)
    with equation.ctx.manager:
        result = primitive.bind(*functions, *operands, **parameters)
    return result if primitive.multiple_results else [result]


def is_callback(equation: core.JaxprEqn) -> bool:
    return equation.primitive.name.endswith("_callback")


def holding_arrays(equations: Iterable[core.JaxprEqn]) -> Iterator[AnyJaxpr]:
    """The bodies that hold arrays of their own, which a compiled program then holds too."""
    return (body for equation in equations for body in bodies(equation) if unclosed(body)[1])


def rounds_by_order(equation: core.JaxprEqn) -> bool:
    """Whether this is a long reduction of floats, whose accuracy rests on its order."""
    if equation.primitive.name not in ("reduce_sum", "reduce_prod", "reduce"):
        return False
    operand, result = shaped(equation.invars[0]), shaped(equation.outvars[0])
    long = math.prod(operand.shape) > SHORT_AXIS * math.prod(result.shape)
    return long and any(jnp.issubdtype(shaped(v).dtype, jnp.inexact) for v in equation.outvars)


def of_operand(operand: int | core.Literal) -> Hashable:
    return (
        operand if isinstance(operand, int) else (operand.aval, np.asarray(operand.val).tobytes())
    )


def of_equation(equation: core.JaxprEqn) -> Hashable:
    unused = _UNUSED.get(equation.primitive.name, ())
    parameters = ((k, _of_parameter(v)) for k, v in equation.params.items() if k not in unused)
    return equation.primitive, equation.ctx, *parameters


def of_jaxpr(jaxpr: core.Jaxpr) -> Hashable:
    numbers = {var: i for i, var in enumerate([*jaxpr.constvars, *jaxpr.invars])}

    def operands(atoms: Sequence[core.Var | core.Literal]) -> Hashable:
        return tuple(of_operand(a if isinstance(a, core.Literal) else numbers[a]) for a in atoms)

    parts: list[Hashable] = [tuple(var.aval for var in numbers)]
    count = len(numbers)
    for equation in jaxpr.eqns:
        parts.append((of_equation(equation), operands(equation.invars)))
        numbers.update({var: count + i for i, var in enumerate(equation.outvars)})
        count += len(equation.outvars)
    return *parts, operands(jaxpr.outvars)


def _of_parameter(value: object) -> Hashable:
    if isinstance(value, AnyJaxpr):
        jaxpr, constants = unclosed(value)
        # Only a jit keeps arrays this deep, and they are frozen for as long as it lives.
        return weakref.ref(value) if constants else of_jaxpr(jaxpr)
    if type(value).__name__ == "PRNGImpl":
        return value
    if isinstance(value, tuple | list):
        return tuple(map(_of_parameter, value))
    runs_python = callable(value) and not isinstance(value, type | Mesh)
    if runs_python or not isinstance(value, Hashable):
        raise Opaque
    return type(value), value
