"""New terms without queries: a heavy subset is often one step away from a known one.

A *neighbour* is the XOR of a term of h, its *parent*, with a *step* such as one variable. Buckets
and signatures are linear in the subset, so a neighbour's are one XOR each, and one popcount tells
how well its signature agrees with the signs of its bucket. Those that agree best are *matches*.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfourier._kernels import bits, blocks, loops, sketch
from jaxfourier._kernels.blocks import Block
from jaxfourier._kernels.device import Device
from jaxfourier._kernels.polynomial import Polynomial
from jaxfourier._kernels.shapes import COLUMNS
from jaxfourier._kernels.sketch import Cosets, Locations
from jaxfourier._search.hashed.residual import (
    Residual,
    Scalars,
    chance_threshold,
    fit,
    packed_signs,
)

_FACTORS = 32  # how many of the first terms are tried as steps, beside the single variables
_SCORE_SHIFT = 16  # a score is packed above its parent's index, and both fit one exact float32
_MATCHES = 2**16, 2**20  # parents times steps in one turn: for a CPU's cache, for an accelerator
_BEST_MATCHES = 64  # how many matches of a turn a CPU fits to their buckets
# An accelerator fits the best match from each of this many groups. It is a prime, so that one
# parent's or one step's matches fall in different groups.
_GROUPS = 2039
_RETRY_FROM = 8  # a block of parents that gives this many new terms is tried again
# The threshold counts each step as `_TRIALS_PER_STEP` trials, which admits a wrong term or two for
# each hundred in h and finds small terms early. Among a few terms a wrong one would mislead the
# search, so a step counts as `_FEW_TERMS` / len(h) trials if that is more.
_TRIALS_PER_STEP, _FEW_TERMS = 1.5, 8


def locate_variables(cosets: Cosets) -> jax.Array:
    """uint32[32·width, 2]: the signature and bucket of each single variable.

    They are the shifts and the rows of the hash, transposed bit by bit.
    """
    flags = bits.unpack_word(sketch.probes(cosets, np.int32(0)))
    return bits.pack_word(flags, 1).reshape(2, -1).T


def grow(
    residual: Residual,
    bucket_signs: jax.Array,
    variables: jax.Array,
    scalars: Scalars,
    wanted: jax.Array,
    device: Device,
) -> Residual:
    """If `wanted`, add to h every neighbour that fits its bucket, and their neighbours in turn.

    A step is one variable, one of the first terms, or such a term XOR the very first. A function
    of a few long parities has its spectrum on their XORs. `bucket_signs` is uint32[rows], from
    `packed_signs`, and `variables` is from `locate_variables`.
    """

    def as_factors(array: jax.Array) -> jax.Array:
        first = array[1 : _FACTORS + 1]
        return jnp.concatenate([first, first ^ first[:1]])

    (capacity, width), factors = residual.h.words.shape, as_factors(residual.h.words)
    steps = Locations(jnp.concatenate([variables, as_factors(residual.locations.packed)]))
    on_cpu, on_accelerator = (bits.floor_pow2(pairs / len(steps.packed)) for pairs in _MATCHES)
    size = device.block(min(128, max(8, on_cpu)), capacity, on_accelerator)
    Carry = tuple[Residual, jax.Array, jax.Array]

    def turn(carry: Carry) -> Carry:
        """Try the block of parents from slot `first`, and subtract the new terms from the table."""
        (table, h, locations), bucket_signs, first = carry
        parent, step, is_match = _best_matches(
            h, locations, Block(first, size, h.size), steps, bucket_signs, scalars, device
        )
        new = Locations(blocks.take(locations.packed, parent) ^ blocks.take(steps.packed, step))
        rows, signs = blocks.take(table, new.buckets), new.signs()
        value, energy = fit(rows, signs)
        trials = jnp.maximum(_TRIALS_PER_STEP, _FEW_TERMS / jnp.float32(h.size))
        share = chance_threshold(jnp.float32(scalars.n + 2 * _FACTORS) * trials)
        clear = value * value >= jnp.maximum(scalars.least_energy, share * energy)
        slots, grown = blocks.append_indices(
            h.size, _first_in_bucket(new.buckets, is_match & clear), capacity
        )

        factor = jnp.where(
            (step >= 32 * width)[:, None], blocks.take(factors, step - 32 * width), 0
        )
        words = blocks.take(h.words, parent) ^ bits.singletons(step, width) ^ factor
        changed = jnp.where(slots < capacity, new.buckets, len(table))
        rows = rows - value[:, None] * signs
        residual = Residual(
            blocks.put(table, changed, rows),
            Polynomial(
                blocks.put(h.words, slots, words), blocks.put(h.values, slots, value), grown
            ),
            Locations(blocks.put(locations.packed, slots, new.packed)),
        )
        new_signs = packed_signs(rows, energy - value * value, scalars)
        bucket_signs = blocks.put(bucket_signs, changed, new_signs)
        after = jnp.where(grown - h.size >= _RETRY_FROM, first, jnp.minimum(first + size, h.size))
        return residual, bucket_signs, after

    def unfinished(carry: Carry) -> jax.Array:
        return wanted & (carry[2] < carry[0].h.size)

    return loops.while_(unfinished, turn, (residual, bucket_signs, jnp.int32(0)))[0]


def _best_matches(
    h: Polynomial,
    locations: Locations,
    parents: Block,
    steps: Locations,
    bucket_signs: jax.Array,
    scalars: Scalars,
    device: Device,
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The neighbours whose signatures agree best with their buckets' signs, up to a common sign.

    Returns each one's parent (a slot of h), its step, and whether it is a match and not padding.
    """
    slots, count = parents.rows, len(steps.packed)
    located = Locations(blocks.take(locations.packed, slots))
    seen = blocks.take(bucket_signs, located.buckets[:, None] ^ steps.buckets[None])
    differences = lax.population_count(seen ^ located.signatures[:, None] ^ steps.signatures[None])
    score = jnp.abs(differences.astype(jnp.int32) - COLUMNS // 2)
    is_parent = parents.live & ((blocks.take(h.values, slots) != 0) | (slots == 0))
    step = lax.iota(np.int32, count)
    usable = (step < scalars.n) | ((step >= 32 * h.words.shape[1]) & (steps.signatures != 0))
    select = _best_overall if device.is_cpu else _best_of_each_group
    parent, step, best = select(jnp.where(is_parent[:, None] & usable[None], score, 0))
    return parents.start + parent, step, best > 0


def _best_overall(score: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The rows, columns and values of the highest scores."""
    parents, steps = score.shape
    ranked = score << _SCORE_SHIFT | lax.iota(np.int32, parents)[:, None]
    # Of each 32 parents only the best for a step takes part, which keeps the selection short.
    ranked = lax.reduce_max(ranked.reshape(-1, min(32, parents), steps), [1]).reshape(-1)
    best, where = lax.top_k(ranked.astype(jnp.float32), min(_BEST_MATCHES, len(ranked)))
    best = best.astype(jnp.int32)
    return best & 2**_SCORE_SHIFT - 1, lax.rem(where, np.int32(steps)), best >> _SCORE_SHIFT


def _best_of_each_group(score: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Like `_best_overall` but with no sort, which an accelerator is slow to compile and to run."""
    steps = np.int32(score.shape[1])
    grouped = jnp.pad(score.reshape(-1), (0, -score.size % _GROUPS)).reshape(-1, _GROUPS)
    best = lax.reduce_max(grouped << _SCORE_SHIFT | lax.iota(np.int32, len(grouped))[:, None], [0])
    where = (best & 2**_SCORE_SHIFT - 1) * _GROUPS + lax.iota(np.int32, _GROUPS)
    return lax.div(where, steps), lax.rem(where, steps), best >> _SCORE_SHIFT


def _first_in_bucket(buckets: jax.Array, chosen: jax.Array) -> jax.Array:
    """Of the `chosen` matches, the first in each bucket. Several parents often give one subset."""
    earlier = (buckets[:, None] == buckets[None]) & blocks.below_diagonal(len(buckets))
    return chosen & ~blocks.reduce(earlier & chosen[None], lax.bitwise_or)
