"""Evaluating a circuit, bit-sliced: one AND of uint32 words evaluates a gate at 32 points."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_batching import custom_vmap
from jax.typing import ArrayLike

from jaxfourier._core.results import static
from jaxfourier._kernels import loops
from jaxfourier._kernels.blocks import Array
from jaxfourier._targets.circuits.schedule import Program

_WORD = 32  # points in one uint32
_SHIFTS = np.arange(_WORD, dtype=np.uint32)
# Packing by a reduction fuses with whatever makes the points, but strides through memory. From
# about this many inputs a loop that reads in order wins on CPU, by five times at 1000.
_MANY_INPUTS = 128
_Pair = tuple[jax.Array, jax.Array]


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class CircuitOutput:
    """One output of a circuit, as a function from float32[n] of ±1 to ±1. True is -1.

    Call it under `jax.vmap`, which packs 32 points into each machine word.

    Attributes:
        support: int32[k], the inputs that the output is wired to, in order.
        program: The gates between those inputs and the output.
        names: The names of all n inputs.
    """

    support: jax.Array
    program: Program
    names: tuple[str, ...] = static()

    @property
    def n(self) -> int:
        return len(self.names)

    def __call__(self, x: ArrayLike) -> jax.Array:
        return at_point(self.support, self.program, self.n, x)[0]

    def __repr__(self) -> str:
        return f"CircuitOutput(n={self.n})"


def at_point(support: Array, program: Program, n: int, x: ArrayLike) -> jax.Array:
    """float32[outputs] of ±1."""
    x = jnp.asarray(x)
    if x.shape != (n,):
        raise ValueError(
            f"x must be one point of shape ({n},), but has shape {x.shape}. "
            "For a batch of points, call jax.vmap(target)(x)."
        )
    if len(support) < n:
        x = x.at[support].get(mode="promise_in_bounds", wrap_negative_indices=False)
    (true,) = _evaluate(program, x[None] < 0)
    return jnp.where(true, jnp.float32(-1), jnp.float32(1))


@custom_vmap
@jax.jit
def _evaluate(program: Program, points: jax.Array) -> jax.Array:
    """Maps bool[batch, k], the cone's inputs, to bool[batch, outputs]."""
    return _unpack(_run(program, _pack(points)))[:, : len(points)].T


@_evaluate.def_vmap
def _evaluate_mapped(
    size: int, mapped: tuple[Program, bool], program: Program, points: jax.Array
) -> tuple[jax.Array, bool]:
    """Both cases call `_evaluate` again, so that every further vmap is bit-sliced too."""
    if not any(jax.tree.leaves(mapped[0])):
        _, batch, k = points.shape
        values = _evaluate(program, points.reshape(size * batch, k))
        return values.reshape(size, batch, values.shape[1]), True

    def evaluate_one(i: jax.Array) -> jax.Array:
        arguments = jax.tree.map(lambda a, m: a[i] if m else a, (program, points), tuple(mapped))
        return _evaluate(*arguments)

    # Different programs cannot share a word.
    return lax.map(evaluate_one, jnp.arange(size, dtype=jnp.int32)), True


def _run(program: Program, inputs: jax.Array) -> jax.Array:
    """Maps uint32[k, words] to uint32[outputs, words]."""
    k, words = inputs.shape

    # Results are stored at the start of the next step. With the write ahead of every read, XLA
    # updates the buffer in place and fuses both gathers with the AND.
    def step(state: _Pair, instruction: _Pair) -> _Pair:
        (buffer, results), (destination, (a, b)) = state, instruction
        buffer = lax.dynamic_update_slice_in_dim(buffer, results, destination, axis=0)
        return buffer, _read(buffer, a) & _read(buffer, b)

    buffer = jnp.pad(inputs, ((1, program.rows - 1 - k), (0, 0)))
    results = jnp.zeros((program.operands.shape[-1], words), jnp.uint32)
    buffer, _ = loops.fold(step, (buffer, results), (program.destinations, program.operands))
    return _read(buffer, program.answers)


def _read(buffer: jax.Array, literals: jax.Array) -> jax.Array:
    """The literals' rows, with negated ones inverted by an XOR with -1."""
    rows = buffer.at[literals >> 1].get(mode="promise_in_bounds", wrap_negative_indices=False)
    return rows ^ (-(literals & 1)).astype(jnp.uint32)[:, None]


def _pack(points: jax.Array) -> jax.Array:
    """Maps bool[batch, k] to uint32[k, words], with point b * words + w at bit b of word w."""
    batch, k = points.shape
    words = -(-batch // _WORD)
    planes = jnp.pad(points, ((0, _WORD * words - batch), (0, 0))).reshape(_WORD, words, k)
    if k < _MANY_INPUTS:
        return jnp.bitwise_or.reduce(planes.astype(jnp.uint32) << _SHIFTS[:, None, None], axis=0).T

    def shift_in(packed: jax.Array, plane: jax.Array) -> jax.Array:
        return packed << 1 | plane.astype(jnp.uint32)

    packed = loops.fold(shift_in, jnp.zeros((words, k), jnp.uint32), planes, reverse=True)
    return packed.T


def _unpack(words: jax.Array) -> jax.Array:
    """Maps uint32[outputs, words] to bool[outputs, 32 * words], in the order of `_pack`."""
    return ((words[:, None] >> _SHIFTS[None, :, None]) & 1).astype(bool).reshape(len(words), -1)
