"""The rate-1/2 convolutional code (171, 133), which reads a subset through heavy noise.

A sketch at d ⊕ g shows the parity of S with g, so shifts can spell any linear code of S. Twice the
shifts with this code bear a fifth of the signal-to-noise ratio that plain bits need.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfourier._kernels import bits, blocks
from jaxfourier._kernels.blocks import Int

MEMORY = 6
# TAPS[output, k]: whether that output reads the message bit from k steps back.
TAPS = (np.array([[0o171], [0o133]]) >> np.arange(MEMORY + 1) & 1).astype(bool)

_STATES = 2**MEMORY
_HISTORY = np.arange(_STATES)[:, None] >> np.arange(MEMORY) & 1
_SIGNS = (1 - 2 * (_HISTORY @ TAPS[:, :MEMORY].T % 2)).astype(np.float32)
_START = np.where(np.arange(_STATES), -np.inf, 0).astype(np.float32)[:, None]


def decode(soft: jax.Array, length: Int) -> jax.Array:
    """Viterbi's algorithm: float32[2 * steps, lanes] -> bool[steps, lanes].

    Each lane is a codeword of `length` message bits, as ±1 times a factor of unknown sign, plus
    noise. Both signs are decoded, and the likelier is kept.
    """
    lanes, steps = soft.shape[1], length + MEMORY
    soft = soft.reshape(-1, 2, lanes)

    def forward(step: jax.Array, carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        metrics, choices = carry
        pair = blocks.entry(soft, step)
        pair = jnp.concatenate([pair, -pair], axis=1)
        # Both outputs tap the oldest bit, so the two ways into a state have opposite gains.
        gain = _SIGNS[:, :1] * pair[:1] + _SIGNS[:, 1:] * pair[1:]
        ways = lax.broadcast_in_dim(metrics, (_STATES, 2, 2 * lanes), (0, 2)).reshape(
            2, _STATES, -1
        )
        zero, one = ways[0] + gain, ways[1] - gain
        return lax.max(zero, one), blocks.overwrite(choices, bits.pack(one > zero)[None], step)

    start = jnp.broadcast_to(_START, (_STATES, 2 * lanes))
    choices = jnp.zeros((len(soft), _STATES, bits.word_count(2 * lanes)), jnp.uint32)
    metrics, choices = lax.fori_loop(np.int32(0), steps, forward, (start, choices))
    lane = lax.iota(np.int32, lanes)
    lane = jnp.where(metrics[0, lanes:] > metrics[0, :lanes], lane + lanes, lane)

    def backward(
        turn: jax.Array, carry: tuple[jax.Array, jax.Array]
    ) -> tuple[jax.Array, jax.Array]:
        state, message = carry
        step = steps - 1 - turn
        cell = (step * _STATES + state) * choices.shape[2] + (lane >> 5)
        oldest = blocks.take(choices.reshape(-1), cell).astype(jnp.int32) >> (lane & 31) & 1
        message = blocks.overwrite(message, bits.is_odd(state)[None], step)
        return state >> 1 | oldest << MEMORY - 1, message

    end = jnp.zeros(lanes, jnp.int32), jnp.zeros((len(soft), lanes), bool)
    return lax.fori_loop(np.int32(0), steps, backward, end)[1]
