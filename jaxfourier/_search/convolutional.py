"""The rate-1/2 convolutional code (171, 133), which reads a subset through heavy noise.

A sketch at d ⊕ g shows the parity of S with g, so shifts can spell any linear code of S. Twice the
shifts with this code bear a fifth of the signal-to-noise ratio that plain bits need.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

MEMORY = 6
# TAPS[output, k]: whether that output reads the message bit from k steps back.
TAPS = (np.array([[0o171], [0o133]]) >> np.arange(MEMORY + 1) & 1).astype(bool)

_STATES = 2**MEMORY
_HISTORY = np.arange(_STATES)[:, None] >> np.arange(MEMORY) & 1
_SIGNS = (1 - 2 * (_HISTORY @ TAPS[:, :MEMORY].T % 2)).astype(np.float32)


def decode(soft: jax.Array, length: Any) -> jax.Array:
    """Viterbi's algorithm: float32[2 * steps, lanes] -> bool[steps, lanes].

    Each lane is a codeword of `length` message bits, as ±1 times a factor of unknown sign, plus
    noise. Both signs are decoded, and the likelier is kept.
    """
    lanes = soft.shape[1]
    soft = jnp.concatenate([soft, -soft], axis=1).reshape(-1, 2, 2 * lanes)
    steps = length + MEMORY

    def forward(step: jax.Array, carry: tuple[jax.Array, jax.Array]) -> Any:
        metrics, choices = carry
        # Both outputs tap the oldest bit, so the two ways into a state have opposite gains.
        gain = _SIGNS[:, :1] * soft[step, :1] + _SIGNS[:, 1:] * soft[step, 1:]
        zero = jnp.repeat(metrics[: _STATES // 2], 2, axis=0) + gain
        one = jnp.repeat(metrics[_STATES // 2 :], 2, axis=0) - gain
        return jnp.maximum(zero, one), choices.at[step].set(one > zero)

    start = jnp.full((_STATES, 2 * lanes), -jnp.inf, jnp.float32).at[0].set(0.0)
    choices = jnp.zeros((len(soft), _STATES, 2 * lanes), bool)
    metrics, choices = lax.fori_loop(jnp.int32(0), steps, forward, (start, choices))
    lane = jnp.arange(lanes, dtype=jnp.int32)
    lane = jnp.where(metrics[0, lanes:] > metrics[0, :lanes], lane + lanes, lane)

    def backward(turn: jax.Array, carry: tuple[jax.Array, jax.Array]) -> Any:
        state, message = carry
        step = steps - 1 - turn
        oldest = choices[step, state, lane].astype(jnp.int32)
        return state >> 1 | oldest << MEMORY - 1, message.at[step].set(state & 1 == 1)

    end = jnp.zeros(lanes, jnp.int32), jnp.zeros((len(soft), lanes), bool)
    return lax.fori_loop(jnp.int32(0), steps, backward, end)[1]
