"""Evaluating a circuit, bit-sliced: one AND of uint32 words evaluates a gate at 32 points."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.custom_batching import custom_vmap
from jax.typing import ArrayLike

from jaxfourier._adapters import packed
from jaxfourier._core.results import static
from jaxfourier._kernels import bits, blocks, loops
from jaxfourier._kernels.blocks import Array
from jaxfourier._targets.circuits.schedule import Program

# On a CPU, a program runs on bit slices of this many bytes at a time. XLA does not vectorise
# shorter rows, and longer ones make the buffer outgrow the cache.
_CPU_ROW = 128
_Cone = tuple[Array, Program]  # the inputs that some outputs are wired to, and their gates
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
    """The program's outputs at one point x: float32[outputs] of ±1."""
    x = jnp.asarray(x)
    if x.shape != (n,):
        raise ValueError(
            f"x must be one point of shape ({n},), but has shape {x.shape}. "
            "For a batch of points, call jax.vmap(target)(x)."
        )
    if len(support) < n and not packed.is_current_point(x):  # pack only the inputs that are read
        x, support = blocks.take(x, support), lax.iota(np.int32, len(support))
    (true,) = _evaluate((support, program), packed.words_of(x)[None])
    return jnp.where(true, jnp.float32(-1), jnp.float32(1))


@custom_vmap
@jax.jit
def _evaluate(cone: _Cone, points: jax.Array) -> jax.Array:
    """Maps uint32[batch, words] to bool[batch, outputs]."""
    support, program = cone
    multiple = 8 * _CPU_ROW if program.device.is_cpu else 32
    inputs = blocks.take(bits.slices(points, multiple), support)
    if program.device.is_cpu:
        pieces = inputs.view(np.uint8).reshape(
            len(inputs), 4 * inputs.shape[1] // _CPU_ROW, _CPU_ROW
        )
        answers = lax.map(functools.partial(_run, program), pieces.swapaxes(0, 1)).swapaxes(0, 1)
        answers = answers.reshape(len(answers), -1).view(np.uint32)
    else:
        answers = _run(program, inputs)
    return bits.unslice(answers)[:, : len(points)].T


@_evaluate.def_vmap
def _evaluate_mapped(
    size: int, mapped: tuple[_Cone, bool], cone: _Cone, points: jax.Array
) -> tuple[jax.Array, bool]:
    """The vmap rule: merge the mapped axis into the batch, or loop if the circuit is mapped too.

    Both cases call `_evaluate` again, so that every further vmap is bit-sliced too.
    """
    if not any(jax.tree.leaves(mapped[0])):
        _, batch, width = points.shape
        values = _evaluate(cone, points.reshape(size * batch, width))
        return values.reshape(size, batch, values.shape[1]), True

    def evaluate_one(i: jax.Array) -> jax.Array:
        arguments = jax.tree.map(lambda a, m: a[i] if m else a, (cone, points), tuple(mapped))
        return _evaluate(*arguments)

    # Points for different programs cannot be packed into one word, so the programs run in turn.
    return lax.map(evaluate_one, jnp.arange(size, dtype=jnp.int32)), True


def _run(program: Program, inputs: jax.Array) -> jax.Array:
    """Maps the bit slices of the inputs, [k, words] of any unsigned type, to the outputs'."""
    k, words = inputs.shape

    # Results are stored at the start of the next step. With the write ahead of every read, XLA
    # updates the buffer in place and fuses both gathers with the AND.
    def step(state: _Pair, instruction: _Pair) -> _Pair:
        (buffer, results), (destination, (a, b)) = state, instruction
        buffer = blocks.overwrite(buffer, results, destination)
        return buffer, _read(buffer, a) & _read(buffer, b)

    buffer = jnp.pad(inputs, ((1, program.rows - 1 - k), (0, 0)))
    results = jnp.zeros((program.operands.shape[-1], words), inputs.dtype)
    buffer, _ = loops.scan(step, (buffer, results), (program.destinations, program.operands))
    return _read(buffer, program.answers)


def _read(buffer: jax.Array, literals: jax.Array) -> jax.Array:
    """The literals' rows, with negated ones inverted by an XOR with -1."""
    rows = buffer.at[literals >> 1].get(mode="promise_in_bounds", wrap_negative_indices=False)
    return rows ^ (-(literals & 1)).astype(buffer.dtype)[:, None]
