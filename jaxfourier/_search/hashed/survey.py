"""What a table of the residual tells: better values for h, new neighbours, and the live buckets.

Nothing here bears on the guarantee. A wrong term costs queries, and a later refit zeroes it.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfourier._kernels import blocks, loops
from jaxfourier._kernels.blocks import Block, Int, Real
from jaxfourier._kernels.compiler import kernel
from jaxfourier._kernels.device import Device
from jaxfourier._kernels.polynomial import Polynomial
from jaxfourier._kernels.shapes import COLUMNS
from jaxfourier._kernels.sketch import Cosets, Locations
from jaxfourier._search.hashed.neighbours import grow, variable_places
from jaxfourier._search.hashed.residual import Limits, Residual, pattern, refit

_TURNS = 3  # two refits after the neighbours make a clean function's values exact
_GROWTH = 1.25  # of h in one round, from which a second look for neighbours saves queries
_NOISE_SAMPLE = 256  # buckets whose lower quartile gives the typical energy
_OVER_QUARTILE = 1.2  # the mean of pure noise, over that quartile
_LIVE_SNR = 0.5  # about one bucket of pure noise in thirty is rated higher
FRONTIER_SNR = 1.0  # and one in a thousand this high, from which a bucket is counted
_LONE_STEADINESS = 8  # pure noise has about 1.75, and a lone coefficient has no limit
_MOST_STEADINESS = 1e4  # beyond this, float32 cannot tell the difference of the moments
_TINY = 1e-30  # keeps an empty bucket from dividing by zero


class Info(NamedTuple):
    """What the search learns from a round. Energies are means of U² over the shifts."""

    noise: Real  # the energy of a typical bucket
    gain: Real  # the energy of the terms that this round added, of those from twice the floor
    terms: Int  # how many are not zero
    slots: Int  # how many slots are in use
    # For each bucket, the ratio of its largest coefficient squared to the rest of its energy. It is
    # zero unless the bucket is live: one coefficient, over the floor, may dominate it.
    snr: jax.Array | np.ndarray
    energies: jax.Array | np.ndarray  # of each bucket


@kernel("table", "places")
def refine(
    table: jax.Array,
    h: Polynomial,
    places: Locations,
    cosets: Cosets,
    limits: Limits,
    device: Device,
) -> tuple[Residual, Info]:
    """Improve h from its table, and rate the buckets of what is left."""
    variables = variable_places(cosets)

    # Each turn refits h, and then may look for neighbours. Inside a loop each part compiles once.
    def sweep(turn: jax.Array, carry: tuple[Residual, jax.Array]) -> tuple[Residual, jax.Array]:
        residual, is_last = refit(carry[0], limits, device), turn == _TURNS - 1
        has_grown = jnp.float32(residual.h.size) >= _GROWTH * jnp.float32(limits.known)
        looks = (turn == 0) | has_grown & ~is_last
        read = limits._replace(rows=jnp.where(looks | is_last, limits.rows, 0))
        patterns, moments = _summarise(lax.stop_gradient(residual.table), carry[1], read, device)
        return grow(residual, patterns, variables, limits, looks, device), moments

    start = Residual(table, h, places), jnp.zeros((2, len(table)), jnp.float32)
    residual, moments = loops.repeat(np.int32(_TURNS), sweep, start)
    magnitude, energy = moments
    noise, snr = _rate(magnitude, energy, limits.rows)
    power = energy * snr / (1 + snr)
    live = (snr >= _LIVE_SNR) & (power >= limits.least_power)
    _, values, size = lax.stop_gradient(residual.h)
    is_new = lax.iota(np.int32, len(values)) >= limits.known
    new = jnp.where(is_new & (values * values >= 4 * limits.least_power), values * values, 0)
    gain, terms = blocks.reduce_each((new, (values != 0).astype(jnp.int32)), (lax.add, lax.add), 0)
    return residual, Info(noise, gain, terms, size, jnp.where(live, snr, 0), energy)


def _summarise(
    table: jax.Array, moments: jax.Array, limits: Limits, device: Device
) -> tuple[jax.Array, jax.Array]:
    """Each bucket's pattern of signs, and its means of |U| and U²."""

    def read(block: Block, carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        rows = block.read(table)
        sums = blocks.reduce_each((jnp.abs(rows), rows * rows), (lax.add, lax.add), 1)
        patterns = block.write(carry[0], pattern(rows, sums[1] / COLUMNS, limits))
        part = jnp.where(block.live[None], jnp.stack(sums) / COLUMNS, 0)
        return patterns, blocks.overwrite(carry[1], part, np.int32(0), block.start)

    empty = jnp.zeros(len(table), jnp.uint32), moments
    return blocks.over_blocks(read, empty, limits.rows, device.block(256, len(table)), len(table))


def _rate(magnitude: jax.Array, energy: jax.Array, rows: Int) -> tuple[jax.Array, jax.Array]:
    """The typical energy, and each bucket's largest coefficient squared over the rest of it.

    A bucket is judged by how far it stands over the typical one, and by how steady |U| is.
    """
    sample = energy[:_NOISE_SAMPLE]
    # Unused rows are zero, and come last.
    quartile = 3 * jnp.minimum(rows, len(sample)) >> 2
    louder = blocks.reduce((sample[None] > sample[:, None]).astype(jnp.int32), lax.add)
    # A sort takes longer to compile than these ranks take in a whole search.
    noise = _OVER_QUARTILE * jnp.min(jnp.where(louder <= quartile, sample, jnp.inf))
    steady = magnitude * magnitude
    steadiness = steady / jnp.maximum(energy - steady, energy / _MOST_STEADINESS + _TINY)
    excess = energy / (noise + _TINY) - 1
    snr = jnp.where(excess <= 2 * steadiness, excess, steadiness - 1)
    return noise, jnp.maximum(jnp.where(steadiness >= _LONE_STEADINESS, steadiness, snr), 0)
