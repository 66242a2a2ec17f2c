"""The rate-1/2 convolutional code (171, 133), which reads a subset through heavy noise.

A sketch at d ⊕ g shows the parity of S with g, so shifts can spell any linear code of S. Twice the
shifts with this code bear a fifth of the signal-to-noise ratio that plain bits need.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfourier._kernels import bits, blocks, loops
from jaxfourier._kernels.blocks import Int
from jaxfourier._kernels.device import Device

MEMORY = 6
# TAPS[output, k]: whether that output reads the message bit from k steps back.
TAPS = (np.array([[0o171], [0o133]]) >> np.arange(MEMORY + 1) & 1).astype(bool)

_STATES = 2**MEMORY
_HISTORY = np.arange(_STATES)[:, None] >> np.arange(MEMORY) & 1
_SIGNS = (1 - 2 * (_HISTORY @ TAPS[:, :MEMORY].T % 2)).astype(np.float32)
_WINDOW = 160  # message bits that an accelerator decodes in a row: the first class of widths
_MARGIN = 56  # steps on each side of a window; eight times the code's length, so that paths merge


def decode(soft: jax.Array, length: Int, longest: int, device: Device) -> jax.Array:
    """Viterbi's algorithm: float32[2 * steps, lanes] -> bool[longest, lanes].

    Each lane is a codeword of `length` message bits, as ±1 times a factor of unknown sign, plus
    noise. Both signs are decoded, and the likelier is kept.

    A CPU stops at `length`. An accelerator's host would then wait at every step, so it decodes
    overlapping windows of the padded message side by side, in a fixed number of steps.
    """
    span = longest if device.is_cpu else min(longest, _WINDOW)
    windows, lanes = -(-longest // span), soft.shape[1]
    margin = MEMORY if windows == 1 else _MARGIN
    room = span + 2 * margin
    steps = length + 2 * margin if device.is_cpu else np.int32(room)
    soft = soft.reshape(-1, 2, lanes)
    # A column is one lane, under one sign, in one window.
    columns = windows, 2, lanes
    shape = _STATES, math.prod(columns)
    state, column = (lax.broadcasted_iota(np.int32, shape, axis) for axis in (0, 1))

    def forward(step: jax.Array, carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        metrics, choices = carry
        position = lax.iota(np.int32, windows) * span + (step - margin)
        sent = (position >= 0) & (position < length + MEMORY)
        pair = jnp.where(sent[:, None, None], blocks.take(soft, position), 0)
        pair = jnp.concatenate([pair, -pair], axis=2).swapaxes(0, 1).reshape(2, -1)
        # Both outputs tap the oldest bit, so the two ways into a state have opposite gains.
        gain = _SIGNS[:, :1] * pair[:1] + _SIGNS[:, 1:] * pair[1:]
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
