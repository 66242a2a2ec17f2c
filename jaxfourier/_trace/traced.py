"""`Traced`: a JAX function taken apart into what it computes and the arrays that it holds."""

import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from jaxfourier._kernels.blocks import Array
from jaxfourier._trace import jaxprs, structure
from jaxfourier._trace.jaxprs import AnyJaxpr, Atom, Value

Operand = int | core.Literal  # the number of an earlier value, or a literal


@dataclasses.dataclass(frozen=True)
class Step:
    """An equation of a jaxpr, with its operands."""

    equation: core.JaxprEqn
    operands: tuple[Operand, ...]


@dataclasses.dataclass(frozen=True)
class Traced:
    """f as a flat list of steps, with its arrays kept apart so that they can be arguments.

    Values are numbered in order: first the inputs, and then whatever each step gives. Keep a
    `Traced` no longer than one call, since its equations may keep the user's model alive.
    """

    steps: tuple[Step | int, ...]  # an int i gives the value arrays[i]
    output: Operand  # f's value
    arrays: tuple[Array, ...]
    inputs: tuple[jax.ShapeDtypeStruct, ...]  # the point's signs, its words, and any key's words
    dtype: np.dtype  # of f's value
    outputs: int  # the number of entries in f's value
    context: Hashable  # the context of `retracing` in which f's inner functions were traced
    variables: int  # the user's n; the property `n` counts the bits of a packed point

    @property
    def n(self) -> int:
        return self.inputs[0].shape[0]

    @property
    def is_random(self) -> bool:
        return len(self.inputs) > 2

    @property
    def reads_signs(self) -> bool:
        """Whether f uses input 0, the point's signs, and not only its packed words."""
        operands = (each for step in self.steps if isinstance(step, Step) for each in step.operands)
        return any(isinstance(each, int) and each == 0 for each in (*operands, self.output))

    def __call__(
        self,
        arrays: Sequence[Array],
        *inputs: jax.Array,
        run: Callable[..., list[Any]] = jaxprs.bind,
    ) -> object:
        """f at one point, with these arrays in place of its own. `run` evaluates an equation."""
        return self.interpret(arrays, inputs, run, lambda value, _: value)

    def interpret(
        self,
        arrays: Sequence[Value],
        inputs: Sequence[Value],
        run: Callable[[core.JaxprEqn, list[Value]], Sequence[Value]],
        constant: Callable[[Any, Atom], Value],
    ) -> Value:
        """Evaluate the steps on values of any kind, as `jaxprs.interpret` does a jaxpr."""
        values = list(inputs)

        def read(operand: Operand) -> Value:
            return values[operand] if isinstance(operand, int) else constant(operand.val, operand)

        for step in self.steps:
            if isinstance(step, int):
                values.append(arrays[step])
            else:
                values += run(step.equation, list(map(read, step.operands)))
        return read(self.output)

    def equations(self) -> Iterator[core.JaxprEqn]:
        return jaxprs.nested(step.equation for step in self.steps if isinstance(step, Step))

    @functools.cached_property
    def structure(self) -> Hashable | None:
        """Equal only for functions that differ in nothing but `arrays`. None if that is unknown."""
        try:
            if any(equation.primitive.name == "custom_vmap_call" for equation in self.equations()):
                return self._batched_structure()
            return self.inputs, *map(_describe, self.steps), structure.of_operand(self.output)
        except structure.Opaque:
            return None

    @functools.cached_property
    def cache_key(self) -> Hashable | None:
        """The structure with the arrays' shapes: all that a compiled program depends on."""
        shapes = tuple((array.shape, array.dtype) for array in self.arrays)
        return None if self.structure is None else (self.structure, shapes)

    def batched(self, points: int) -> core.ClosedJaxpr:
        """f under `vmap`, with its arrays as arguments."""
        arrays = [jax.ShapeDtypeStruct(array.shape, array.dtype) for array in self.arrays]
        batch = [jax.ShapeDtypeStruct((points, *each.shape), each.dtype) for each in self.inputs]
        with full_precision():
            return jax.make_jaxpr(jax.vmap(self.__call__, (None, *[0] * len(batch))))(
                arrays, *batch
            )

    def _batched_structure(self) -> Hashable:
        """The structure of f under `vmap`, for an f with a `custom_vmap` rule.

        The rule is what runs, and it may differ from f or hold arrays of its own.
        """
        if (closed := self.batched(2)).consts:
            raise structure.Opaque
        return structure.of_jaxpr(closed.jaxpr)


def _describe(step: Step | int) -> Hashable:
    if isinstance(step, int):
        return step
    return structure.of_equation(step.equation), *map(structure.of_operand, step.operands)


def full_precision() -> AbstractContextManager[None]:
    """A context in which matrix products are traced at float32's full precision.

    An accelerator would otherwise round their inputs, which changes f. A precision that the user
    has set, in JAX's configuration or on a product, is kept.
    """
    return jax.default_matmul_precision(jax.config.jax_default_matmul_precision or "highest")


class Flattener:
    """Collects the steps and arrays of a `Traced` from a jaxpr."""

    def __init__(self, inputs: int) -> None:
        self.steps: list[Step | int] = []
        self.arrays: list[Array] = []
        self._values = inputs

    def lift(self, array: Array, atom: Atom) -> Operand:
        """Make an array an argument of the program, and return the number of its value."""
        if not isinstance(atom.aval, jax.core.ShapedArray):
            raise ValueError(f"f holds a {atom.aval} out of reach; read it into an array first")
        on_device = isinstance(array, jax.Array)
        self.arrays.append(array if on_device else np.asarray(array, atom.aval.dtype))
        return self._append(len(self.arrays) - 1, 1)[0]

    def inline(self, body: AnyJaxpr, inputs: list[Operand]) -> list[Operand]:
        """Append a jaxpr's equations as steps, and return its results."""
        return jaxprs.interpret(body, inputs, self._add_equation, self._add_constant)

    def _add_equation(self, equation: core.JaxprEqn, operands: list[Operand]) -> list[Operand]:
        name = equation.primitive.name
        if name in jaxprs.CALLS:  # inlined, so that the arrays inside become arguments too
            return self.inline(equation.params[jaxprs.CALLS[name]], operands)
        return self._append(Step(equation, tuple(operands)), len(equation.outvars))

    def _add_constant(self, array: Array, atom: Atom) -> Operand:
        if isinstance(atom, core.Literal) and not _is_weight(atom):
            return atom
        return self.lift(array, atom)

    def _append(self, step: Step | int, results: int) -> list[Operand]:
        self.steps.append(step)
        self._values += results
        return list(range(self._values - results, self._values))


def _is_weight(literal: core.Literal) -> bool:
    """Whether a scalar literal should become an argument, so that a new value needs no compiling.

    JAX arrays and fractions do. Whole numbers stay in the program, where XLA can simplify them.
    """
    if isinstance(literal.val, jax.Array):
        return True
    floating = jnp.issubdtype(jaxprs.shaped(literal).dtype, jnp.floating)
    return floating and float(literal.val) % 1 > 0
