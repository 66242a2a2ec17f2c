"""A table of the residual f - h, and the least squares that keep h fitted to it."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfourier._kernels import bits, blocks
from jaxfourier._kernels.blocks import Block, Int, Real
from jaxfourier._kernels.device import Device
from jaxfourier._kernels.polynomial import Polynomial
from jaxfourier._kernels.shapes import COLUMNS
from jaxfourier._kernels.sketch import Locations

_EMPTY_SIGNS = 0x55555555  # stands in for an empty bucket's signs; all zeros would match ∅
# Terms that are refitted at once, by a CPU and by an accelerator. `_damping` compares all pairs.
_REFIT_BLOCKS = 64, 2048
# A decoded subset must fit its bucket better than the best of this many wrong ones. It is low,
# since the decoder has already screened the subset.
_CANDIDATE_TRIALS = 30.0
_DROP_BELOW = 0.75  # times the cutoff; under 1, lest the next refit drop a term just admitted


class Residual(NamedTuple):
    """A table of f - h under one hash, with h and the bucket and signature of each of its terms.

    Slot 0 of h holds the empty set. A term of value zero is a candidate, which a refit may admit.
    """

    table: jax.Array  # float32[rows, 32]
    h: Polynomial
    locations: Locations


class Scalars(NamedTuple):
    """The scalars of `survey.refine`. Computed inside it, each would be a kernel to compile."""

    rows: Int  # 2^b
    n: Int
    known: Int  # h's size before this round, so terms from this slot on are new
    least_energy: Real  # the cutoff, squared

    @classmethod
    def of(cls, n: int, b: int, known: Int, cutoff: Real) -> "Scalars":
        return cls(np.int32(2**b), np.int32(n), known, cutoff * cutoff)


def chance_threshold(trials: Real) -> Real:
    """The share of its bucket's energy that the best of `trials` wrong subsets seldom explains.

    A wrong subset explains a share ρ² with probability about (1 - ρ²)^15.5 / 5, so the best of
    them passes this threshold once in 100 times.
    """
    return 1 - (20 * trials) ** (-2 / (COLUMNS - 1))


def fit(rows: jax.Array, signs: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Each subset's least-squares value in its bucket, and that bucket's energy.

    `rows` holds the subsets' buckets and `signs` their ±1 signatures, both float32[count, 32].
    """
    value, energy = blocks.reduce_each((signs * rows, rows * rows), (lax.add, lax.add), 1)
    return value / COLUMNS, energy / COLUMNS


def packed_signs(rows: jax.Array, energy: jax.Array, scalars: Scalars) -> jax.Array:
    """Each bucket's 32 signs as one word, to compare with signatures."""
    is_occupied = energy >= scalars.least_energy
    return jnp.where(is_occupied, bits.pack_word(rows < 0), np.uint32(_EMPTY_SIGNS))


def refit(residual: Residual, scalars: Scalars, device: Device) -> Residual:
    """Refit h's values to the table, by one sweep of block Gauss-Seidel.

    A candidate is admitted if it fits its bucket. A term that is surely under the cutoff is zeroed.
    """
    table, h, all_locations = residual
    least = scalars.least_energy

    def step(block: Block, carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        table, values = carry
        locations, old = Locations(block.read(all_locations.packed)), block.read(values)
        signs, constant = locations.signs(), block.rows == 0
        error, energy = fit(blocks.take(table, locations.buckets), signs)
        admitted = error * error >= jnp.maximum(least, chance_threshold(_CANDIDATE_TRIALS) * energy)
        held = block.live & ((old != 0) | constant | admitted)
        new = old + error / jnp.maximum(_damping(locations, held), 1)
        variance = (energy - error * error) / COLUMNS
        light = (jnp.square(new / _DROP_BELOW) < least) & (variance < least) & ~constant
        new = jnp.where(held & ~light, new, 0)
        table = blocks.add(table, locations.buckets, (old - new)[:, None] * signs)
        return table, block.write(values, new)

    size = device.block(_REFIT_BLOCKS[0], len(h.values), _REFIT_BLOCKS[1])
    table, values = blocks.over_blocks(step, (table, h.values), h.size, size, len(h.values))
    return Residual(table, h._replace(values=values), all_locations)


def _damping(locations: Locations, held: jax.Array) -> jax.Array:
    """The divisor of each term's update: about how many `held` terms in its bucket resemble it.

    The terms of a block are updated at once, which would diverge where their signatures correlate.
    """
    buckets, signatures = locations.buckets, locations.signatures
    differences = lax.population_count(signatures[:, None] ^ signatures[None]).astype(jnp.float32)
    correlation = 1 - differences / (COLUMNS / 2)
    overlap = jnp.minimum(2 * correlation * correlation, 1)
    return blocks.reduce(
        jnp.where((buckets[:, None] == buckets[None]) & held[None], overlap, 0), lax.add
    )
