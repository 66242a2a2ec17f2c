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
from jaxfourier._trace.jaxprs import AnyJaxpr

Operand = int | core.Literal  # the number of an earlier value, or a literal


@dataclasses.dataclass(frozen=True)
class Step:
    equation: core.JaxprEqn
    operands: tuple[Operand, ...]


@dataclasses.dataclass(frozen=True)
class Traced:
    """f as a list of equations. Its inputs are the first values; each array and result is the next.

    Keep it no longer than one call, since its equations may keep the user's model alive.
    """

    steps: tuple[Step | int, ...]  # an int stands for that array
    output: Operand
    arrays: tuple[Array, ...]
    inputs: tuple[jax.ShapeDtypeStruct, ...]  # the point's two forms, and any key's two words
    dtype: np.dtype  # of f's value
    outputs: int
    context: Hashable  # under which JAX's caches hold f's inner functions as they are now
    variables: int  # as the user counts them; `n` counts the bits of a packed point

    @property
    def n(self) -> int:
        return self.inputs[0].shape[0]

    @property
    def is_random(self) -> bool:
        return len(self.inputs) > 2

    @property
    def reads_signs(self) -> bool:
        operands = (each for step in self.steps if isinstance(step, Step) for each in step.operands)
        return any(isinstance(each, int) and each == 0 for each in (*operands, self.output))

    def __call__(
        self,
        arrays: Sequence[Array],
        *inputs: jax.Array,
        run: Callable[..., list[Any]] = jaxprs.bind,
    ) -> object:
        values: list[object] = list(inputs)

        def read(operand: Operand) -> object:
            return values[operand] if isinstance(operand, int) else operand.val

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
        """What runs is the batching rule, which may differ from f or hold arrays of its own."""
        if (closed := self.batched(2)).consts:
            raise structure.Opaque
        return structure.of_jaxpr(closed.jaxpr)


def _describe(step: Step | int) -> Hashable:
    if isinstance(step, int):
        return step
    return structure.of_equation(step.equation), *map(structure.of_operand, step.operands)


def full_precision() -> AbstractContextManager[None]:
    """Trace under this, or an accelerator rounds the inputs of f's products, and f is another f.

    A precision that the user has set, in JAX's configuration or in a product, stands.
    """
    return jax.default_matmul_precision(jax.config.jax_default_matmul_precision or "highest")


class Flattened:
    """The steps and arrays of a `Traced`, while they are collected."""

    def __init__(self, inputs: int) -> None:
        self.steps: list[Step | int] = []
        self.arrays: list[Array] = []
        self._values = inputs

    def lift(self, array: Array, atom: core.Var | core.Literal) -> Operand:
        if not isinstance(atom.aval, jax.core.ShapedArray):
            raise ValueError(f"f holds a {atom.aval} out of reach; read it into an array first")
        on_device = isinstance(array, jax.Array)
        self.arrays.append(array if on_device else np.asarray(array, atom.aval.dtype))
        return self._append(len(self.arrays) - 1, 1)[0]

    def inline(self, body: AnyJaxpr, inputs: list[Operand]) -> list[Operand]:
        jaxpr, constants = jaxprs.unclosed(body)
        named = dict(zip(jaxpr.invars, inputs, strict=True))
        named.update(zip(jaxpr.constvars, map(self.lift, constants, jaxpr.constvars), strict=True))

        def read(atom: core.Var | core.Literal) -> Operand:
            if not isinstance(atom, core.Literal):
                return named[atom]
            return self.lift(atom.val, atom) if _is_weight(atom) else atom

        for equation in jaxpr.eqns:
            operands, name = [read(atom) for atom in equation.invars], equation.primitive.name
            if name in jaxprs.CALLS:  # so that the arrays inside become arguments too
                results = self.inline(equation.params[jaxprs.CALLS[name]], operands)
            else:
                results = self._append(Step(equation, tuple(operands)), len(equation.outvars))
            named.update(zip(equation.outvars, results, strict=True))
        return [read(atom) for atom in jaxpr.outvars]

    def _append(self, step: Step | int, results: int) -> list[Operand]:
        self.steps.append(step)
        self._values += results
        return list(range(self._values - results, self._values))


def _is_weight(literal: core.Literal) -> bool:
    """JAX writes a scalar array into the jaxpr. Whole numbers stay there, for XLA to fold."""
    if isinstance(literal.val, jax.Array):
        return True
    floating = jnp.issubdtype(jaxprs.shaped(literal).dtype, jnp.floating)
    return floating and float(literal.val) % 1 > 0
