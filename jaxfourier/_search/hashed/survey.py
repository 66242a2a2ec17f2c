"""What a table of the residual tells: better values for h, new neighbours, and the live buckets.

It runs after every round, so it also admits or drops the subsets that a descent has decoded.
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
from jaxfourier._search.hashed.neighbours import grow, locate_variables
from jaxfourier._search.hashed.residual import Residual, Scalars, packed_signs, refit

_TURNS = 3  # one to find neighbours, and two more refits, which make a noiseless f's values exact
_REGROW_FROM = 1.25  # if h grows by this factor in a round, neighbours are tried a second time
_NOISE_SAMPLE = 256  # buckets whose lower quartile gives the typical energy
_OVER_QUARTILE = 1.2  # the mean of χ² with 32 degrees of freedom, over its lower quartile
_LIVE_SNR = 0.5  # buckets are live from this ratio, which pure noise reaches once in thirty
FRONTIER_SNR = 1.0  # `Found.frontier` counts them from this one, reached once in a thousand
_ISOLATED = 8  # the steadiness from which a bucket holds an isolated term; pure noise has 1.75
_MOST_STEADINESS = 1e4  # beyond this, float32 cannot tell the difference of the moments
TINY = 1e-30  # keeps an empty bucket from dividing by zero


class Info(NamedTuple):
    """What the search learns from a round. An energy is the mean square of a bucket's 32 values."""

    noise: Real  # the energy of a typical bucket
    gain: Real  # the energy of this round's new terms, counting those of twice the cutoff or more
    terms: Int  # h's terms that are not zero
    slots: Int  # h's slots in use, zeros included
    # float32[rows]: the square of each bucket's largest coefficient, over the rest of its energy.
    # It is zero unless the bucket is live, which means that a term over the cutoff may dominate it.
    snr: jax.Array | np.ndarray
    energies: jax.Array | np.ndarray  # float32[rows]


@kernel("table", "locations")
def refine(
    table: jax.Array,
    h: Polynomial,
    locations: Locations,
    cosets: Cosets,
    scalars: Scalars,
    device: Device,
) -> tuple[Residual, Info]:
    """Refit h and add its neighbours, then estimate what is left in each bucket."""
    variables = locate_variables(cosets)

    # Each turn refits h, and then may look for neighbours. Inside a loop each part compiles once.
    def sweep(turn: jax.Array, carry: tuple[Residual, jax.Array]) -> tuple[Residual, jax.Array]:
        residual, is_last = refit(carry[0], scalars, device), turn == _TURNS - 1
        has_grown = jnp.float32(residual.h.size) >= _REGROW_FROM * jnp.float32(scalars.known)
        tries_neighbours = (turn == 0) | has_grown & ~is_last
        read = scalars._replace(rows=jnp.where(tries_neighbours | is_last, scalars.rows, 0))
        bucket_signs, moments = _signs_and_moments(
            lax.stop_gradient(residual.table), carry[1], read, device
        )
        return grow(residual, bucket_signs, variables, scalars, tries_neighbours, device), moments

    start = Residual(table, h, locations), jnp.zeros((2, len(table)), jnp.float32)
    residual, moments = loops.repeat(np.int32(_TURNS), sweep, start)
    magnitude, energy = moments
    noise, snr = _estimate_snr(magnitude, energy, scalars.rows)
    signal = energy * snr / (1 + snr)
    live = (snr >= _LIVE_SNR) & (signal >= scalars.least_energy)
    _, values, size = lax.stop_gradient(residual.h)
    is_new = lax.iota(np.int32, len(values)) >= scalars.known
    new = jnp.where(is_new & (values * values >= 4 * scalars.least_energy), values * values, 0)
    gain, terms = blocks.reduce_each((new, (values != 0).astype(jnp.int32)), (lax.add, lax.add), 0)
    return residual, Info(noise, gain, terms, size, jnp.where(live, snr, 0), energy)


def _signs_and_moments(
    table: jax.Array, moments: jax.Array, scalars: Scalars, device: Device
) -> tuple[jax.Array, jax.Array]:
    """Each bucket's signs as uint32[rows], and its means of |U| and U² as float32[2, rows]."""

    def read(block: Block, carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        rows = block.read(table)
        sums = blocks.reduce_each((jnp.abs(rows), rows * rows), (lax.add, lax.add), 1)
        bucket_signs = block.write(carry[0], packed_signs(rows, sums[1] / COLUMNS, scalars))
        part = jnp.where(block.live[None], jnp.stack(sums) / COLUMNS, 0)
        return bucket_signs, blocks.overwrite(carry[1], part, np.int32(0), block.start)

    empty = jnp.zeros(len(table), jnp.uint32), moments
    return blocks.over_blocks(read, empty, scalars.rows, device.block(256, len(table)), len(table))


def _estimate_snr(
    magnitude: jax.Array, energy: jax.Array, rows: Int
) -> tuple[jax.Array, jax.Array]:
    """A typical bucket's energy, and each bucket's signal-to-noise ratio, from means of |U| and U².

    There are two estimates. The *excess* is how far a bucket's energy exceeds the typical one. The
    *steadiness* is mean(|U|)² / var(|U|), which is large only if one coefficient dominates, since
    that gives the same |U| at every shift. The excess is used while the steadiness supports it.
    """
    sample = energy[:_NOISE_SAMPLE]
    # The lower quartile's rank, counted from the largest, so that unused rows of zero come last.
    quartile = 3 * jnp.minimum(rows, len(sample)) >> 2
    larger = blocks.reduce((sample[None] > sample[:, None]).astype(jnp.int32), lax.add)
    # A sort takes longer to compile than these ranks take in a whole search.
    noise = _OVER_QUARTILE * jnp.min(jnp.where(larger <= quartile, sample, jnp.inf))
    steady = magnitude * magnitude
    steadiness = steady / jnp.maximum(energy - steady, energy / _MOST_STEADINESS + TINY)
    excess = energy / (noise + TINY) - 1
    snr = jnp.where(excess <= 2 * steadiness, excess, steadiness - 1)
    return noise, jnp.maximum(jnp.where(steadiness >= _ISOLATED, steadiness, snr), 0)
