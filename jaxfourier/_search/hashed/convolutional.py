"""A convolutional code of any rate from 1 to 1/4, which reads a subset through noise.

Moving a sketch's shift by g multiplies the bucket of S by χ_g(S). So shifts can encode S in any
linear code, as in SPRIGHT (Li, Bradley, Pawar and Ramchandran 2015). With twice the shifts, this
code needs a fifth of the signal-to-noise ratio that uncoded bits do.

The encoder has four outputs at each step. A codeword lists, in this order:

1. A zero, which shows the coefficient's sign.
2. The first output, from the last step back: six check bits, then the message itself.
3. The other three outputs, in twelve *parts*. Each part holds every fourth step of one output.

Every longer prefix of a codeword is a better code, so a descent that fails can be extended.
"""

import math
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfourier._kernels import bits, blocks, loops
from jaxfourier._kernels.blocks import Int
from jaxfourier._kernels.device import Device

Length = TypeVar("Length", int, Int)

MEMORY = 6  # earlier bits that an output reads; the decoder's work doubles with each
# Bit k of a generator tells whether its output reads the encoder's input from k steps back. The
# input is the message divided by the first generator, so that the first output is the message.
GENERATORS = 0o133, 0o171, 0o165, 0o117
TAPS = (np.array(GENERATORS)[:, None] >> np.arange(MEMORY + 1) & 1).astype(bool)
HALF_RATE, PARTS = 4, 12  # the parts in a codeword of rate 1/2, and in a whole one of rate 1/4

_STATES = 2**MEMORY
_HISTORY = np.arange(_STATES)[:, None] >> np.arange(MEMORY) & 1
# float32[states, outputs]: each output as ±1 on entering a state, if the oldest bit was 0.
_SIGNS = (1 - 2 * (_HISTORY @ TAPS[:, :MEMORY].T % 2)).astype(np.float32)
_WINDOW = 160  # message bits that an accelerator decodes in sequence: all of the first size class
_MARGIN = 56  # steps on each side of a window; within 8 (MEMORY + 1), Viterbi's paths merge


def codeword_length(length: Length, parts: int) -> Length:
    """The bits of a codeword up to the end of so many parts, for a message of this length."""
    return 1 + length + MEMORY + parts * _part_length(length)


def _part_length(length: Length) -> Length:
    """The parts leave out the first and the last step, at which all outputs are equal."""
    return (length + (MEMORY + 1)) >> 2


def output_and_step(index: jax.Array, length: Int) -> tuple[jax.Array, jax.Array]:
    """Which output of which step lies at each of these indices of a codeword."""
    size, later = jnp.int32(_part_length(length)), index - codeword_length(length, 0)
    part = lax.div(later, size)
    step = 1 + (lax.rem(later, size) << 2 | _interleaved(part))
    return jnp.where(later < 0, 0, 1 + (part >> 2)), jnp.where(later < 0, ~later, step)


def _index(output: jax.Array, step: jax.Array, length: Int) -> jax.Array:
    """The inverse of `output_and_step`, or 0 for a bit that is in no codeword."""
    part = (output - 1) << 2 | _interleaved(step - 1)
    later = codeword_length(length, 0) + part * _part_length(length) + (step - 1 >> 2)
    is_sent = (step >= jnp.sign(output)) & (step < length + MEMORY - jnp.sign(output))
    return jnp.where(is_sent, jnp.where(output == 0, length + MEMORY - step, later), 0)


def _interleaved(number: jax.Array) -> jax.Array:
    """The last two bits, reversed, so that two parts together hold every other step."""
    return (number & 1) << 1 | number >> 1 & 1


def decode(
    soft: jax.Array, length: Int, shifts: Int, longest: int, device: Device
) -> tuple[jax.Array, jax.Array]:
    """Viterbi's algorithm, on a batch of noisy codewords float32[bits, batch].

    Each column is the first `shifts` bits of the codeword of a message of `length` bits, as ±1
    times a factor of unknown sign, plus noise. Both signs are decoded, and the likelier is kept.
    Returns the messages as bool[longest, batch], and each column's inner product with its codeword
    as float32[batch]. That product counts twice the steps at which windows overlap.

    A CPU stops at `length`. An accelerator's host would then wait at every step, so it decodes
    overlapping windows of the padded message side by side, in a fixed number of steps. No window
    can use the six checks, so at rate 1 they need up to twice the signal-to-noise ratio.
    """
    span = longest if device.is_cpu else min(longest, _WINDOW)
    windows, batch = -(-longest // span), soft.shape[1]
    before, after = (0, MEMORY) if windows == 1 else (_MARGIN, _MARGIN)
    most_steps = before + span + after
    steps = length + after if device.is_cpu else np.int32(most_steps)
    outputs = lax.iota(np.int32, len(TAPS))[:, None]
    # A column of the trellis is one codeword, under one sign, in one window.
    columns = windows, 2, batch
    shape = _STATES, math.prod(columns)
    state, column = (lax.broadcasted_iota(np.int32, shape, axis) for axis in (0, 1))

    def forward(step: jax.Array, carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        metrics, choices = carry
        position = lax.iota(np.int32, windows) * span + (step - before)
        index = _index(outputs, position[None], length)
        sent = (index > 0) & (index < shifts)
        seen = jnp.where(sent[..., None], blocks.take(soft, index), 0)
        seen = jnp.concatenate([seen, -seen], axis=2).reshape(len(TAPS), -1)
        # Every output taps the oldest bit, so the two ways into a state have opposite gains.
        gain = sum(_SIGNS[:, k : k + 1] * seen[k : k + 1] for k in range(len(TAPS)))
        ways = lax.broadcast_in_dim(metrics, (_STATES, 2, shape[1]), (0, 2)).reshape(2, *shape)
        zero, one = ways[0] + gain, ways[1] - gain
        # Outside the message, only zeros were sent.
        position = lax.div(column, np.int32(2 * batch)) * span + (step - before)
        impossible = bits.is_odd(state) & ((position < 0) | (position >= length))
        metrics = jnp.where(impossible, -jnp.inf, lax.max(zero, one))
        return metrics, blocks.overwrite(choices, bits.pack(one > zero)[None], step)

    choices = jnp.zeros((most_steps, _STATES, bits.word_count(shape[1])), jnp.uint32)
    # The encoder starts in state 0, and a window in any.
    start = jnp.where((state == 0) | (before > 0), np.float32(0), -jnp.inf), choices
    metrics, choices = loops.repeat(steps, forward, start)
    # A codeword's complement is nearly a codeword, so only its ends tell the signs apart.
    best = (metrics[0] if windows == 1 else metrics.max(axis=0)).reshape(columns)
    plus, minus = best[:, 0].sum(axis=0) + soft[0], best[:, 1].sum(axis=0) - soft[0]
    negative = minus > plus
    kept = lax.iota(np.int32, shape[1]).reshape(columns)[:, 0] + jnp.where(negative, batch, 0)[None]

    def backward(
        turn: jax.Array, carry: tuple[jax.Array, jax.Array]
    ) -> tuple[jax.Array, jax.Array]:
        state, message = carry
        step = steps - 1 - turn
        cell = (step * _STATES + state) * choices.shape[2] + (kept >> 5)
        oldest = blocks.take(choices.reshape(-1), cell).astype(jnp.int32) >> (kept & 31) & 1
        first_output = bits.parity((state | oldest << MEMORY) & GENERATORS[0])
        message = blocks.overwrite(message, first_output[None], step)
        return state >> 1 | oldest << MEMORY - 1, message

    # A window may end in any state, and at a high rate a wrong guess would never be corrected.
    last = (
        jnp.zeros_like(kept)
        if windows == 1
        else blocks.take(lax.argmax(metrics, 0, np.int32), kept)
    )
    end = last, jnp.zeros((most_steps, windows, batch), bool)
    message = loops.repeat(steps - before, backward, end)[1]
    message = message[before : before + span].swapaxes(0, 1).reshape(-1, batch)
    return message[:longest], lax.max(plus, minus)


def inputs(messages: np.ndarray) -> np.ndarray:
    """The encoder's inputs whose first outputs are these messages. Steps are on axis 0."""
    result = np.concatenate(
        [np.zeros_like(messages, shape=(MEMORY, *messages.shape[1:])), messages]
    )
    for step in range(MEMORY, len(result)):
        result[step] = np.bitwise_xor.reduce(result[step - np.flatnonzero(TAPS[0])])
    return result[MEMORY:]
