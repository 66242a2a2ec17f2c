"""A JAX function taken apart into what it computes and the arrays that it holds.

`jax.jit` remembers a function by identity and freezes what it closes over, so a retrained model
would get the old model's answer, with a certificate. Here f is traced anew in each call. Its arrays
become arguments, and a compiled program is shared by every function with the same structure.
"""

import dataclasses
import weakref
from collections.abc import Hashable, Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core
from jax.sharding import Mesh

from jaxfourier._kernels.blocks import Array
from jaxfourier._query.targets import Function

# Calls that are run in line, so that the arrays inside them become arguments too.
_BODIES = {
    "jit": "jaxpr",
    "remat2": "jaxpr",
    "custom_jvp_call": "call_jaxpr",
    "custom_vjp_call": "call_jaxpr",
}
# Primitives whose Python callables only restate their jaxprs, or give derivatives.
_RESTATED = {"custom_jvp_call", "custom_vjp_call", "custom_vmap_call", "reduce", "remat2"}


_Operand = int | core.Literal  # the number of an earlier value, or a literal
_AnyJaxpr = core.ClosedJaxpr | core.Jaxpr


class _Opaque(Exception):
    """The function holds something that cannot be compared, such as a callback."""


@dataclasses.dataclass(frozen=True)
class _Step:
    equation: core.JaxprEqn
    operands: tuple[_Operand, ...]


@dataclasses.dataclass(frozen=True)
class Traced:
    """f as a list of equations. Value 0 is the point; each array and each result takes the next.

    Keep it no longer than one call: while a jaxpr lives, JAX reuses its 32-bit copy of a float64
    array, even after that array has changed.
    """

    steps: tuple[_Step | int, ...]  # an int stands for that array
    output: _Operand
    arrays: tuple[Array, ...]
    structure: Hashable | None  # equal only if the computations are; None if that is unknown

    def __call__(self, arrays: Sequence[Array], x: jax.Array) -> object:
        values: list[object] = [x]

        def read(operand: _Operand) -> object:
            return values[operand] if isinstance(operand, int) else operand.val

        for step in self.steps:
            if isinstance(step, int):
                values.append(arrays[step])
                continue
            primitive = step.equation.primitive
            # In older JAX the parameters come in a pair, after any functions.
            bound = primitive.get_bind_params(step.equation.params)
            functions, parameters = bound if isinstance(bound, tuple) else ((), bound)
            with step.equation.ctx.manager:
                result = primitive.bind(*functions, *map(read, step.operands), **parameters)
            values += result if primitive.multiple_results else [result]
        return read(self.output)


def trace(f: Function, n: int) -> Traced:
    """Trace f at one point, and refuse it unless it gives a real scalar."""
    leaves, tree = jax.tree.flatten(f)
    held = {i: leaf for i, leaf in enumerate(leaves) if is_array(leaf)}

    def call(x: jax.Array, arrays: dict[int, jax.Array]) -> object:
        return jax.tree.unflatten(tree, [arrays.get(i, leaf) for i, leaf in enumerate(leaves)])(x)

    try:
        point = jax.ShapeDtypeStruct((n,), jnp.float32)
        jaxpr, output = jax.make_jaxpr(call, return_shape=True)(point, held)
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        raise ValueError(
            f"JAX cannot trace f ({type(error).__name__}); write it with jax.numpy, with "
            "jnp.where in place of `if`, or wrap a host function in jaxfourier.from_numpy"
        ) from error
    except (TypeError, IndexError) as error:
        raise ValueError(
            f"f fails on a traced point of {n} variables ({error}); check n, or wrap a host "
            "function in jaxfourier.from_numpy"
        ) from error
    if getattr(output, "shape", None) != () or jnp.issubdtype(output.dtype, jnp.complexfloating):
        shapes = jax.tree.map(lambda a: f"{a.dtype}{list(a.shape)}", output)
        raise ValueError(
            f"f must map one point, float32[{n}], to a real scalar, but it returns {shapes}; "
            "select one output, as in lambda x: f(x)[0]"
        )
    return _flatten(jaxpr, list(held.values()))


def is_array(leaf: object) -> bool:
    numeric = isinstance(leaf, np.ndarray | np.generic) and leaf.dtype.kind in "biufc"
    return numeric or isinstance(leaf, jax.Array)


def _flatten(closed: core.ClosedJaxpr, held: list[Array]) -> Traced:
    steps: list[_Step | int] = []
    arrays: list[Array] = []
    count = 1

    def append(step: _Step | int, results: int) -> list[_Operand]:
        nonlocal count
        steps.append(step)
        count += results
        return list(range(count - results, count))

    def lift(array: Array, atom: core.Var | core.Literal) -> _Operand:
        on_device = isinstance(array, jax.Array)
        arrays.append(array if on_device else np.asarray(array, _dtype(atom)))
        return append(len(arrays) - 1, 1)[0]

    def inline(body: _AnyJaxpr, inputs: list[_Operand]) -> list[_Operand]:
        jaxpr, constants = _open(body)
        named = dict(zip(jaxpr.invars, inputs, strict=True))
        for var, constant in zip(jaxpr.constvars, constants, strict=True):
            named[var] = lift(constant, var)

        def read(atom: core.Var | core.Literal) -> _Operand:
            if not isinstance(atom, core.Literal):
                return named[atom]
            return lift(atom.val, atom) if _is_weight(atom) else atom

        for equation in jaxpr.eqns:
            operands = [read(atom) for atom in equation.invars]
            if equation.primitive.name in _BODIES:
                results = inline(equation.params[_BODIES[equation.primitive.name]], operands)
            else:
                results = append(_Step(equation, tuple(operands)), len(equation.outvars))
            named.update(zip(equation.outvars, results, strict=True))
        return [read(atom) for atom in jaxpr.outvars]

    inputs = [lift(a, var) for a, var in zip(held, closed.jaxpr.invars[1:], strict=True)]
    (output,) = inline(closed, [0, *inputs])
    try:
        parts = (_describe_step(step) for step in steps)
        structure = closed.in_avals[0], *parts, _describe_atom(output)
    except _Opaque:
        structure = None
    return Traced(tuple(steps), output, tuple(arrays), structure)


def _open(body: _AnyJaxpr) -> tuple[core.Jaxpr, Sequence[Array]]:
    return (body.jaxpr, body.consts) if isinstance(body, core.ClosedJaxpr) else (body, ())


def _dtype(atom: core.Var | core.Literal) -> np.dtype:
    assert isinstance(atom.aval, jax.core.ShapedArray)
    return atom.aval.dtype


def _is_weight(literal: core.Literal) -> bool:
    """JAX writes a scalar array into the jaxpr. Whole numbers stay there, for XLA to fold."""
    if isinstance(literal.val, jax.Array):
        return True
    return jnp.issubdtype(_dtype(literal), jnp.floating) and float(literal.val) % 1 > 0


def _describe_step(step: _Step | int) -> Hashable:
    if isinstance(step, int):
        return step
    return _describe_equation(step.equation), *map(_describe_atom, step.operands)


def _describe_atom(atom: _Operand) -> Hashable:
    return atom if isinstance(atom, int) else (atom.aval, np.asarray(atom.val).tobytes())


def _describe_equation(equation: core.JaxprEqn) -> Hashable:
    name, parameters = equation.primitive.name, equation.params
    # A batching rule reads the arrays that it closes over for itself, not as arguments.
    if name == "custom_vmap_call" and parameters["in_tree"].children()[0].num_leaves:
        raise _Opaque
    if name in _RESTATED:
        parameters = {key: value for key, value in parameters.items() if not callable(value)}
    return equation.primitive, equation.ctx, _describe(parameters)


def _describe(value: object) -> Hashable:
    """A parameter of an equation, with no reference to a jaxpr or to the user's objects."""
    if isinstance(value, _AnyJaxpr):
        # Only the user's own jit keeps arrays this deep. They are frozen for as long as it lives.
        return weakref.ref(value) if _open(value)[1] else tuple(_describe_jaxpr(value))
    if isinstance(value, dict):
        return tuple((key, _describe(part)) for key, part in value.items())
    if type(value).__name__ == "PRNGImpl":
        return value
    if isinstance(value, tuple | list):
        return tuple(map(_describe, value))
    runs_python = callable(value) and not isinstance(value, type | Mesh)
    if runs_python or not isinstance(value, Hashable):
        raise _Opaque
    return type(value), value


def _describe_jaxpr(value: _AnyJaxpr) -> Iterator[Hashable]:
    jaxpr = _open(value)[0]
    numbers = {var: i for i, var in enumerate([*jaxpr.constvars, *jaxpr.invars])}

    def operands(atoms: Sequence[core.Var | core.Literal]) -> Iterator[Hashable]:
        return (_describe_atom(a if isinstance(a, core.Literal) else numbers[a]) for a in atoms)

    yield tuple(var.aval for var in numbers)
    for equation in jaxpr.eqns:
        yield _describe_equation(equation), *operands(equation.invars)
        numbers.update({var: len(numbers) + i for i, var in enumerate(equation.outvars)})
    yield tuple(operands(jaxpr.outvars))
