"""Walking through a jaxpr, in the same way on every version of JAX."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax.extend import core

from jaxfourier._kernels.blocks import SHORT_AXIS, Array

AnyJaxpr = core.ClosedJaxpr | core.Jaxpr
Atom = core.Var | core.Literal
Value = TypeVar("Value")

# The primitives that only call a body, and so can be inlined; and the parameter that holds it.
CALLS = {
    "jit": "jaxpr",
    "remat2": "jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
}


def unclosed(body: AnyJaxpr) -> tuple[core.Jaxpr, Sequence[Array]]:
    """A jaxpr, and the arrays that it holds."""
    return (body.jaxpr, body.consts) if isinstance(body, core.ClosedJaxpr) else (body, ())


def shaped(atom: Atom) -> jax.core.ShapedArray:
    """The shape and type of a variable or a literal that is known to be an array."""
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


def bind(equation: core.JaxprEqn, operands: Iterable[object]) -> list[Any]:
    """The equation's results on these operands. On tracers, this traces the equation again."""
    primitive = equation.primitive
    # In older JAX the parameters come in a pair, after any functions.
    bound = primitive.get_bind_params(equation.params)
    functions, parameters = bound if isinstance(bound, tuple) else ((), bound)
    with equation.ctx.manager:
        result = primitive.bind(*functions, *operands, **parameters)
    return result if primitive.multiple_results else [result]


def is_callback(equation: core.JaxprEqn) -> bool:
    return equation.primitive.name.endswith("_callback")


def arrays(closed: core.ClosedJaxpr) -> list[Array]:
    """A jaxpr's own arrays, and then those of all the bodies inside it."""
    inner = bodies_with_arrays(nested(closed.jaxpr.eqns))
    return [*closed.consts, *(array for body in inner for array in unclosed(body)[1])]


def bodies_with_arrays(equations: Iterable[core.JaxprEqn]) -> Iterator[AnyJaxpr]:
    """The bodies that hold arrays of their own. Such arrays are compiled into the program."""
    return (body for equation in equations for body in bodies(equation) if unclosed(body)[1])


def is_long_float_sum(equation: core.JaxprEqn) -> bool:
    """Whether this may be a long sum of floats, whose accuracy depends on the order of adding."""
    if equation.primitive.name not in ("reduce_sum", "reduce"):
        return False
    operand, result = shaped(equation.invars[0]), shaped(equation.outvars[0])
    long = math.prod(operand.shape) > SHORT_AXIS * math.prod(result.shape)
    return long and any(jnp.issubdtype(shaped(v).dtype, jnp.inexact) for v in equation.outvars)


def interpret(
    body: AnyJaxpr,
    inputs: Sequence[Value],
    run: Callable[[core.JaxprEqn, list[Value]], Sequence[Value]],
    constant: Callable[[Any, Atom], Value],
) -> list[Value]:
    """Evaluate a jaxpr on values of any kind, and return its results.

    `run(equation, operands)` gives an equation's results. `constant(array, atom)` turns a literal,
    or an array that the jaxpr holds, into a value.
    """
    jaxpr, held = unclosed(body)
    named = dict(zip(jaxpr.invars, inputs, strict=True))
    named.update(zip(jaxpr.constvars, map(constant, held, jaxpr.constvars), strict=True))

    def read(atom: Atom) -> Value:
        return constant(atom.val, atom) if isinstance(atom, core.Literal) else named[atom]

    for equation in jaxpr.eqns:
        results = run(equation, [read(atom) for atom in equation.invars])
        named.update(zip(equation.outvars, results, strict=True))
    return [read(atom) for atom in jaxpr.outvars]


def indexed_axes(read: core.JaxprEqn) -> Sequence[int]:
    """The axis of the array to which each index of a gather or a dynamic slice applies."""
    numbers = read.params.get("dimension_numbers")
    return numbers.start_index_map if numbers else range(len(read.params["slice_sizes"]))


def window_axes(read: core.JaxprEqn) -> tuple[int, ...]:
    """The axes of a read's result that run within one slice, and so share their indices."""
    numbers = read.params.get("dimension_numbers")
    return tuple(numbers.offset_dims if numbers else indexed_axes(read))


class Loop(NamedTuple):
    """The parts of a `while` or a `scan` equation. A scan has no `test`."""

    body: AnyJaxpr
    test: AnyJaxpr | None
    starts: tuple[int, int, int]  # where the body's constants, the carry and scanned arrays begin
    length: int = 0
    reverse: bool = False

    @classmethod
    def of(cls, equation: core.JaxprEqn) -> "Loop":
        parameters, end = equation.params, len(equation.invars)
        if equation.primitive.name == "while":
            starts = parameters["cond_nconsts"], end - len(equation.outvars), end
            return cls(parameters["body_jaxpr"], parameters["cond_jaxpr"], starts)
        jaxpr = unclosed(parameters["jaxpr"])[0]
        end -= _count_stacked(equation.invars, jaxpr.invars)
        carried = len(jaxpr.outvars) - _count_stacked(equation.outvars, jaxpr.outvars)
        starts = 0, end - carried, end
        return cls(parameters["jaxpr"], None, starts, parameters["length"], parameters["reverse"])

    def split(self, inputs: Sequence[Value]) -> list[list[Value]]:
        """Group the inputs: the test's constants, the body's, the carry, and the scanned arrays."""
        edges = 0, *self.starts, len(inputs)
        return [list(inputs[start:stop]) for start, stop in itertools.pairwise(edges)]


def _count_stacked(outside: Sequence[Any], inside: Sequence[Any]) -> int:
    """How many of a scan's inputs or results are stacked, with a row for each step.

    Those are the ones whose shape differs inside the body. They come last.
    """
    shapes = ([getattr(atom.aval, "shape", ()) for atom in atoms] for atoms in (outside, inside))
    return sum(a != b for a, b in zip(*shapes, strict=True))
