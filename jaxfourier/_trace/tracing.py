"""A JAX function taken apart into what it computes and the arrays that it holds.

`jax.jit` remembers a function by identity and freezes what it closes over, so a retrained model
would get the old model's answer, with a certificate. Here f is traced anew in each call. Its arrays
become arguments, and a compiled program is shared by every function with the same structure.
"""

import dataclasses
import functools
import weakref
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import AbstractContextManager

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend import core

from jaxfourier._adapters.targets import Function, is_random
from jaxfourier._core.randomness import key_from_words
from jaxfourier._kernels.blocks import Array
from jaxfourier._trace import constants, copies, reads, structure
from jaxfourier._trace.recent import Recent
from jaxfourier._trace.structure import AnyJaxpr

_reads_in_range: Recent[bool] = Recent(64)  # the structures that have passed `_check_reads`

_Operand = int | core.Literal  # the number of an earlier value, or a literal


@dataclasses.dataclass(frozen=True)
class _Step:
    equation: core.JaxprEqn
    operands: tuple[_Operand, ...]


@dataclasses.dataclass(frozen=True)
class Traced:
    """f as a list of equations. Its inputs are the first values; each array and result is the next.

    Keep it no longer than one call, since its equations may keep the user's model alive.
    """

    steps: tuple[_Step | int, ...]  # an int stands for that array
    output: _Operand
    arrays: tuple[Array, ...]
    inputs: tuple[jax.ShapeDtypeStruct, ...]  # the point and, if f is random, a key's two words
    dtype: np.dtype  # of f's value
    outputs: int

    @property
    def n(self) -> int:
        return self.inputs[0].shape[0]

    @property
    def is_random(self) -> bool:
        return len(self.inputs) > 1

    def __call__(self, arrays: Sequence[Array], *inputs: jax.Array) -> object:
        values: list[object] = list(inputs)

        def read(operand: _Operand) -> object:
            return values[operand] if isinstance(operand, int) else operand.val

        for step in self.steps:
            if isinstance(step, int):
                values.append(arrays[step])
            else:
                values += structure.bind(step.equation, map(read, step.operands))
        return read(self.output)

    def equations(self) -> Iterator[core.JaxprEqn]:
        return structure.nested(step.equation for step in self.steps if isinstance(step, _Step))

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


def _describe(step: _Step | int) -> Hashable:
    if isinstance(step, int):
        return step
    return structure.of_equation(step.equation), *map(structure.of_operand, step.operands)


def trace(f: Function, n: int) -> Traced:
    """Trace f at one point, and refuse it unless it gives real numbers and stays inside x."""
    point, noise = jax.ShapeDtypeStruct((n,), jnp.float32), jax.ShapeDtypeStruct((2,), jnp.uint32)
    return _trace(f, (point, noise) if is_random(f) else (point,))


def answer(f: Callable[..., object], x: jax.Array, *noise: jax.Array) -> object:
    """f as the library calls it: with a key made from words, and one output as a scalar."""
    value = f(x, *map(key_from_words, noise))
    return jnp.asarray(value).reshape(()) if getattr(value, "shape", None) == (1,) else value


def _trace(f: Callable[..., object], inputs: tuple[jax.ShapeDtypeStruct, ...]) -> Traced:
    (n,) = inputs[0].shape
    leaves, tree = jax.tree.flatten(f)
    held = {i: leaf for i, leaf in enumerate(leaves) if is_array(leaf)}

    def call(inputs: tuple[jax.Array, ...], arrays: dict[int, jax.Array]) -> object:
        filled = [arrays.get(i, leaf) for i, leaf in enumerate(leaves)]
        return answer(jax.tree.unflatten(tree, filled), *inputs)

    try:
        with full_precision():
            jaxpr, output = jax.make_jaxpr(call, return_shape=True)(inputs, held)
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        raise ValueError(
            f"JAX cannot trace f ({type(error).__name__}); write it with jax.numpy, with "
            "jnp.where in place of `if`, or wrap a host function in jaxfourier.from_numpy"
        ) from error
    except (TypeError, IndexError) as error:
        raise ValueError(
            f"f fails on a traced point of {n} variables ({error}); check n, or wrap a host "
            "function in jaxfourier.from_numpy, or f(x, key), and only that, in from_random"
        ) from error
    is_vector = hasattr(output, "shape") and output.ndim <= 1 and output.size
    if not is_vector or jnp.issubdtype(output.dtype, jnp.complexfloating):
        shapes = jax.tree.map(lambda a: f"{a.dtype}{list(a.shape)}", output)
        raise ValueError(
            f"f must map one point, float32[{n}], to a real scalar or a vector of them, but it "
            f"returns {shapes}; join the outputs with jnp.stack, or flatten them with ravel"
        )
    if any(not isinstance(var.aval, jax.core.ShapedArray) for var in jaxpr.jaxpr.constvars):
        return _trace(_with_refs_read(jaxpr, held), inputs)
    flat = _Flattened(len(inputs))
    lifted = map(flat.lift, held.values(), jaxpr.jaxpr.invars[len(inputs) :])
    (result,) = flat.inline(jaxpr, [*range(len(inputs)), *lifted])
    # A copy that outlives this trace is held by an older one, and may be out of date.
    places = {i: weakref.ref(c) for i, c in enumerate(jaxpr.consts, len(held)) if copies.is_copy(c)}
    del jaxpr, call  # JAX caches the trace for as long as the function lives
    if older := {i: copy for i, ref in places.items() if (copy := ref()) is not None}:
        for i, array in zip(older, copies.renewed(list(older.values())), strict=True):
            flat.arrays[i] = array
    traced = Traced(
        tuple(flat.steps), result, tuple(flat.arrays), inputs, output.dtype, output.size
    )
    _check_reads(traced)
    return traced


def _with_refs_read(jaxpr: core.ClosedJaxpr, held: dict[int, Array]) -> Callable[..., object]:
    """f with each ref that it closes over replaced by a private one, made from the value now."""
    if any(type(effect).__name__ in ("WriteEffect", "AccumEffect") for effect in jaxpr.effects):
        raise ValueError(
            "f writes to a ref that it closes over, so it is not a function of x alone; "
            "put the model in evaluation mode, or make the ref inside f"
        )
    is_ref = [not isinstance(var.aval, jax.core.ShapedArray) for var in jaxpr.jaxpr.constvars]
    values = [c[...] if ref else c for c, ref in zip(jaxpr.consts, is_ref, strict=True)]

    def call(x: jax.Array, *key: jax.Array) -> object:
        fresh = [jax.new_ref(v) if ref else v for v, ref in zip(values, is_ref, strict=True)]
        run = core.jaxpr_as_fun(core.ClosedJaxpr(jaxpr.jaxpr, fresh))
        return run(x, *map(jax.random.key_data, key), *held.values())[0]

    return call


def _check_reads(traced: Traced) -> None:
    """Long loops take a while to follow, so a structure that passes by itself is remembered."""
    if not reads.has_any(step.equation for step in traced.steps if isinstance(step, _Step)):
        return
    if traced.cache_key not in _reads_in_range.values and not _follow_reads(traced):
        _reads_in_range.get(traced.cache_key, lambda: True)


def _follow_reads(traced: Traced) -> bool:
    """Raise if a stray read reaches f's value. Returns whether an index came from f's arrays."""
    follower, arrays = reads.Follower(), [constants.given(array) for array in traced.arrays]
    values: list[reads.Value] = [None] * len(traced.inputs)

    def read(operand: _Operand) -> reads.Value:
        return values[operand] if isinstance(operand, int) else constants.given(operand.val)

    for step in traced.steps:
        if isinstance(step, int):
            values.append(arrays[step])
        else:
            values += follower.follow(step.equation, list(map(read, step.operands)))
    if isinstance(result := read(traced.output), reads.Stray):
        raise result.error(traced.n)
    return any(array is None or array.was_needed for array in arrays)


def full_precision() -> AbstractContextManager[None]:
    """Trace under this, or an accelerator rounds the inputs of f's products, and f is another f.

    A precision that the user has set, in JAX's configuration or in a product, stands.
    """
    return jax.default_matmul_precision(jax.config.jax_default_matmul_precision or "highest")


def with_jax_leaves(f: Function) -> Function:
    """f with JAX arrays for leaves, since a traced point cannot index a NumPy one."""
    return jax.tree.map(lambda leaf: jnp.asarray(leaf) if is_array(leaf) else leaf, f)


def is_array(leaf: object) -> bool:
    if isinstance(leaf, np.ndarray | np.generic):
        return leaf.dtype == bool or jnp.issubdtype(leaf.dtype, jnp.number)
    return isinstance(leaf, jax.Array)


class _Flattened:
    """The steps and arrays of a `Traced`, while they are collected."""

    def __init__(self, inputs: int) -> None:
        self.steps: list[_Step | int] = []
        self.arrays: list[Array] = []
        self._values = inputs

    def lift(self, array: Array, atom: core.Var | core.Literal) -> _Operand:
        if not isinstance(atom.aval, jax.core.ShapedArray):
            raise ValueError(f"f holds a {atom.aval} out of reach; read it into an array first")
        on_device = isinstance(array, jax.Array)
        self.arrays.append(array if on_device else np.asarray(array, atom.aval.dtype))
        return self._append(len(self.arrays) - 1, 1)[0]

    def inline(self, body: AnyJaxpr, inputs: list[_Operand]) -> list[_Operand]:
        jaxpr, constants = structure.unclosed(body)
        named = dict(zip(jaxpr.invars, inputs, strict=True))
        named.update(zip(jaxpr.constvars, map(self.lift, constants, jaxpr.constvars), strict=True))

        def read(atom: core.Var | core.Literal) -> _Operand:
            if not isinstance(atom, core.Literal):
                return named[atom]
            return self.lift(atom.val, atom) if _is_weight(atom) else atom

        for equation in jaxpr.eqns:
            operands, name = [read(atom) for atom in equation.invars], equation.primitive.name
            if name in structure.CALLS:  # so that the arrays inside become arguments too
                results = self.inline(equation.params[structure.CALLS[name]], operands)
            else:
                results = self._append(_Step(equation, tuple(operands)), len(equation.outvars))
            named.update(zip(equation.outvars, results, strict=True))
        return [read(atom) for atom in jaxpr.outvars]

    def _append(self, step: _Step | int, results: int) -> list[_Operand]:
        self.steps.append(step)
        self._values += results
        return list(range(self._values - results, self._values))


def _is_weight(literal: core.Literal) -> bool:
    """JAX writes a scalar array into the jaxpr. Whole numbers stay there, for XLA to fold."""
    if isinstance(literal.val, jax.Array):
        return True
    floating = jnp.issubdtype(structure.shaped(literal).dtype, jnp.floating)
    return floating and float(literal.val) % 1 > 0
