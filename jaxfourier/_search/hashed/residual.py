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

_NO_PATTERN = 0x55555555  # stands in for the signs of an empty bucket, which would match ∅
_REFIT_BLOCKS = 64, 2048  # terms that step at once; their damping costs the square of this
_CANDIDATE_TRIALS = 30.0  # a descent's subsets were screened by the hash, so their bar is low
_KEPT_SHARE = 0.75  # of the floor; a term just admitted should not be dropped by the next refit


class Residual(NamedTuple):
    """A table of f - h under one hash, with h and the places of its terms.

    Slot 0 of h holds the empty set. A term of value zero is a candidate, which a refit may admit.
    """

    table: jax.Array
    h: Polynomial
    places: Locations


class Limits(NamedTuple):
    """The scalars of `refine`. Worked out inside it, each would be a kernel to compile."""

    rows: Int  # 2^b
    variables: Int
    known: Int  # terms from this slot on are new
    least_power: Real  # the floor, squared

    @classmethod
    def of(cls, n: int, b: int, known: Int, floor: Real) -> "Limits":
        return cls(np.int32(2**b), np.int32(n), known, floor * floor)


def bar(trials: Real) -> Real:
    """The share of its bucket's energy that the best of `trials` wrong subsets seldom explains.

    One explains a share ρ² with probability about (1 - ρ²)^15.5 / 5, so this gives 1 in 100.
    """
    return 1 - (20 * trials) ** (-2 / (COLUMNS - 1))


def fit(rows: jax.Array, signs: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Each subset's least-squares value in its bucket, and that bucket's energy."""
    value, energy = blocks.reduce_each((signs * rows, rows * rows), (lax.add, lax.add), 1)
    return value / COLUMNS, energy / COLUMNS


def pattern(rows: jax.Array, energy: jax.Array, limits: Limits) -> jax.Array:
    """Each bucket's 32 signs as one word, to compare with signatures."""
    return jnp.where(energy >= limits.least_power, bits.pack_word(rows < 0), np.uint32(_NO_PATTERN))


def refit(residual: Residual, limits: Limits, device: Device) -> Residual:
    """One sweep of Gauss-Seidel by blocks. It zeroes terms that are surely under the floor."""
    table, h, all_places = residual
    least = limits.least_power

    def step(block: Block, carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        table, values = carry
        places, old = Locations(block.read(all_places.packed)), block.read(values)
        signs, constant = places.signs(), block.rows == 0
        error, energy = fit(blocks.take(table, places.buckets), signs)
        admitted = error * error >= jnp.maximum(least, bar(_CANDIDATE_TRIALS) * energy)
        held = block.live & ((old != 0) | constant | admitted)
        new = old + error / jnp.maximum(_crowding(places, held), 1)
        variance = (energy - error * error) / COLUMNS
        light = (jnp.square(new / _KEPT_SHARE) < least) & (variance < least) & ~constant
        new = jnp.where(held & ~light, new, 0)
        table = blocks.add(table, places.buckets, (old - new)[:, None] * signs)
        return table, block.write(values, new)

    size = device.block(_REFIT_BLOCKS[0], len(h.values), _REFIT_BLOCKS[1])
    table, values = blocks.over_blocks(step, (table, h.values), h.size, size, len(h.values))
    return Residual(table, h._replace(values=values), all_places)


def _crowding(places: Locations, held: jax.Array) -> jax.Array:
    """Terms of a block that share a bucket step at once, which diverges unless they are damped."""
    buckets, signatures = places.buckets, places.signatures
    differences = lax.population_count(signatures[:, None] ^ signatures[None]).astype(jnp.float32)
    correlation = 1 - differences / (COLUMNS / 2)
    overlap = jnp.minimum(2 * correlation * correlation, 1)
    return blocks.reduce(
        jnp.where((buckets[:, None] == buckets[None]) & held[None], overlap, 0), lax.add
    )
