"""A convolutional code of rate 1/2 to 1/4, which reads a subset through heavy noise.

A sketch at d ⊕ g shows the parity of S with g, so shifts can spell any linear code of S. Twice the
shifts with this code bear a fifth of the signal-to-noise ratio that plain bits need.

The codeword is sent in 16 parts, each of which holds one of the four outputs at every fourth step.
Any first eight or more are a good code, so a descent that fails can go on where it stopped.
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
# TAPS[output, k]: whether that output reads the message bit from k steps back.
TAPS = (np.array([[0o171], [0o133], [0o165], [0o117]]) >> np.arange(MEMORY + 1) & 1).astype(bool)
LEAST_PARTS, PARTS = 8, 16  # of a codeword: rates 1/2 and 1/4

_STATES = 2**MEMORY
_HISTORY = np.arange(_STATES)[:, None] >> np.arange(MEMORY) & 1
_SIGNS = (1 - 2 * (_HISTORY @ TAPS[:, :MEMORY].T % 2)).astype(np.float32)
_WINDOW = 160  # message bits that an accelerator decodes in a row: the first class of widths
_MARGIN = 56  # steps on each side of a window; eight times the code's length, so that paths merge


def part_length(length: Length) -> Length:
    """The bits in one of the 16 parts of a codeword, for a message of this length."""
    return (length + (MEMORY + 3)) >> 2


def source(place: jax.Array, length: Int) -> tuple[jax.Array, jax.Array]:
    """The output and the step that are sent at these places of a codeword."""
    size = jnp.int32(part_length(length))
    part = lax.div(place, size)
    return part >> 2, lax.rem(place, size) << 2 | _interleaved(part)


def _interleaved(number: jax.Array) -> jax.Array:
    """The last two bits, reversed, so that two parts together hold every other step."""
    return (number & 1) << 1 | number >> 1 & 1


def decode(soft: jax.Array, length: Int, shifts: Int, longest: int, device: Device) -> jax.Array:
    """Viterbi's algorithm: float32[places, lanes] -> bool[longest, lanes].

    Each lane is the first `shifts` places of a codeword of `length` message bits, as ±1 times a
    factor of unknown sign, plus noise. Both signs are decoded, and the likelier is kept.

    A CPU stops at `length`. An accelerator's host would then wait at every step, so it decodes
    overlapping windows of the padded message side by side, in a fixed number of steps.
    """
    span = longest if device.is_cpu else min(longest, _WINDOW)
    windows, lanes = -(-longest // span), soft.shape[1]
    margin = MEMORY if windows == 1 else _MARGIN
    room = span + 2 * margin
    steps = length + 2 * margin if device.is_cpu else np.int32(room)
    part, outputs = part_length(length), lax.iota(np.int32, len(TAPS))[:, None]
    # A column is one lane, under one sign, in one window.
    columns = windows, 2, lanes
    shape = _STATES, math.prod(columns)
    state, column = (lax.broadcasted_iota(np.int32, shape, axis) for axis in (0, 1))

    def forward(step: jax.Array, carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        metrics, choices = carry
        position = lax.iota(np.int32, windows) * span + (step - margin)
        place = (outputs << 2 | _interleaved(position)[None]) * part + (position >> 2)[None]
        sent = ((position >= 0) & (position < length + MEMORY))[None] & (place < shifts)
        seen = jnp.where(sent[..., None], blocks.take(soft, place), 0)
        seen = jnp.concatenate([seen, -seen], axis=2).reshape(len(TAPS), -1)
        # Every output taps the oldest bit, so the two ways into a state have opposite gains.
        gain = sum(_SIGNS[:, k : k + 1] * seen[k : k + 1] for k in range(len(TAPS)))
        ways = lax.broadcast_in_dim(metrics, (_STATES, 2, shape[1]), (0, 2)).reshape(2, *shape)
        zero, one = ways[0] + gain, ways[1] - gain
        # Outside the message, only zeros were sent.
        position = lax.div(column, np.int32(2 * lanes)) * span + (step - margin)
        barred = bits.is_odd(state) & ((position < 0) | (position >= length))
        metrics = jnp.where(barred, -jnp.inf, lax.max(zero, one))
        return metrics, blocks.overwrite(choices, bits.pack(one > zero)[None], step)

    choices = jnp.zeros((room, _STATES, bits.word_count(shape[1])), jnp.uint32)
    start = jnp.zeros(shape, jnp.float32), choices
    metrics, choices = loops.repeat(steps, forward, start)
    # The code's complement is the code, so only the windows at the ends tell the signs apart.
    best = (metrics[0] if windows == 1 else metrics.max(axis=0)).reshape(columns)
    negative = (best[:, 1] - best[:, 0]).sum(axis=0) > 0
    kept = lax.iota(np.int32, shape[1]).reshape(columns)[:, 0] + jnp.where(negative, lanes, 0)[None]

    def backward(
        turn: jax.Array, carry: tuple[jax.Array, jax.Array]
    ) -> tuple[jax.Array, jax.Array]:
        state, message = carry
        step = steps - 1 - turn
        cell = (step * _STATES + state) * choices.shape[2] + (kept >> 5)
        oldest = blocks.take(choices.reshape(-1), cell).astype(jnp.int32) >> (kept & 31) & 1
        message = blocks.overwrite(message, bits.is_odd(state)[None], step)
        return state >> 1 | oldest << MEMORY - 1, message

    end = jnp.zeros((windows, lanes), jnp.int32), jnp.zeros((room, windows, lanes), bool)
    message = loops.repeat(steps - margin, backward, end)[1]
    return message[margin : margin + span].swapaxes(0, 1).reshape(-1, lanes)[:longest]
