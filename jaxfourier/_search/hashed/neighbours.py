"""New terms without queries: a heavy subset is often one step away from a known one."""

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
from jaxfourier._search.hashed.residual import Limits, Residual, bar, fit, pattern

_FACTORS = 32  # how many of the first terms are tried as steps, beside the single variables
_SCORE_SHIFT = 16  # a neighbour's score and its parent's place share one exact float32
_MATCHES = 2**16, 2**20  # parents times steps in one turn: for a CPU's cache, for an accelerator
_OFFERS = 64  # the best matches of a turn, which are fitted to their buckets
_GROUPS = 2039  # a prime, so that neither one parent's matches nor one step's share a group
_FRUITFUL = 8  # parents that gave this many terms are asked again
# The bar allows for this many trials a step. A wrong term or two for each hundred known is a good
# price for finding faint ones early, but among a few terms one would mislead the search.
_CAUTION, _FEW_TERMS = 1.5, 8


def variable_places(cosets: Cosets) -> jax.Array:
    """The packed places of {0}, {1}, ...: the shifts and the hash, transposed bit by bit."""
    flags = bits.unpack_word(sketch.probes(cosets, np.int32(0)))
    return bits.pack_word(flags, 1).reshape(2, -1).T


def grow(
    residual: Residual,
    patterns: jax.Array,
    variables: jax.Array,
    limits: Limits,
    wanted: jax.Array,
    device: Device,
) -> Residual:
    """Try every term times every step, then the terms so found, until none stands out.

    A step is one variable, one of the first terms, or the product of two of them: a function of
    a few long parities has its spectrum on their products.
    """

    def as_factors(array: jax.Array) -> jax.Array:
        first = array[1 : _FACTORS + 1]
        return jnp.concatenate([first, first ^ first[:1]])

    (capacity, width), factors = residual.h.words.shape, as_factors(residual.h.words)
    steps = Locations(jnp.concatenate([variables, as_factors(residual.places.packed)]))
    on_cpu, on_accelerator = (bits.floor_pow2(pairs / len(steps.packed)) for pairs in _MATCHES)
    size = device.block(min(128, max(8, on_cpu)), capacity, on_accelerator)
    Carry = tuple[Residual, jax.Array, jax.Array]

    def turn(carry: Carry) -> Carry:
        (table, h, places), patterns, first = carry
        parent, step, offered = _best_matches(
            h, places, Block(first, size, h.size), steps, patterns, limits, device
        )
        new = Locations(blocks.take(places.packed, parent) ^ blocks.take(steps.packed, step))
        rows, signs = blocks.take(table, new.buckets), new.signs()
        value, energy = fit(rows, signs)
        caution = jnp.maximum(_CAUTION, _FEW_TERMS / jnp.float32(h.size))
        share = bar(jnp.float32(limits.variables + 2 * _FACTORS) * caution)
        clear = value * value >= jnp.maximum(limits.least_power, share * energy)
        slots, grown = blocks.append_indices(
            h.size, _first_in_bucket(new.buckets, offered & clear), capacity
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
            Locations(blocks.put(places.packed, slots, new.packed)),
        )
        patterns = blocks.put(patterns, changed, pattern(rows, energy - value * value, limits))
        after = jnp.where(grown - h.size >= _FRUITFUL, first, jnp.minimum(first + size, h.size))
        return residual, patterns, after

    def unfinished(carry: Carry) -> jax.Array:
        return wanted & (carry[2] < carry[0].h.size)

    return loops.while_(unfinished, turn, (residual, patterns, jnp.int32(0)))[0]


def _best_matches(
    h: Polynomial,
    places: Locations,
    parents: Block,
    steps: Locations,
    patterns: jax.Array,
    limits: Limits,
    device: Device,
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The (parent, step) pairs whose signs agree best with their buckets', and which are real."""
    slots, count = parents.rows, len(steps.packed)
    placed = Locations(blocks.take(places.packed, slots))
    seen = blocks.take(patterns, placed.buckets[:, None] ^ steps.buckets[None])
    differences = lax.population_count(seen ^ placed.signatures[:, None] ^ steps.signatures[None])
    score = jnp.abs(differences.astype(jnp.int32) - COLUMNS // 2)
    fertile = parents.live & ((blocks.take(h.values, slots) != 0) | (slots == 0))
    step = lax.iota(np.int32, count)
    usable = (step < limits.variables) | ((step >= 32 * h.words.shape[1]) & (steps.signatures != 0))
    select = _best_overall if device.is_cpu else _best_of_each_group
    parent, step, best = select(jnp.where(fertile[:, None] & usable[None], score, 0))
    return parents.start + parent, step, best > 0


def _best_overall(score: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """The rows, columns and values of the highest scores."""
    parents, steps = score.shape
    ranked = score << _SCORE_SHIFT | lax.iota(np.int32, parents)[:, None]
    # Of each 32 parents only the best for a step takes part, which keeps the selection short.
    ranked = lax.reduce_max(ranked.reshape(-1, min(32, parents), steps), [1]).reshape(-1)
    best, where = lax.top_k(ranked.astype(jnp.float32), min(_OFFERS, len(ranked)))
    best = best.astype(jnp.int32)
    return best & 2**_SCORE_SHIFT - 1, lax.rem(where, np.int32(steps)), best >> _SCORE_SHIFT


def _best_of_each_group(score: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Much the same without a sort, which on an accelerator is slow both to compile and to run."""
    steps = np.int32(score.shape[1])
    dealt = jnp.pad(score.reshape(-1), (0, -score.size % _GROUPS)).reshape(-1, _GROUPS)
    best = lax.reduce_max(dealt << _SCORE_SHIFT | lax.iota(np.int32, len(dealt))[:, None], [0])
    where = (best & 2**_SCORE_SHIFT - 1) * _GROUPS + lax.iota(np.int32, _GROUPS)
    return lax.div(where, steps), lax.rem(where, steps), best >> _SCORE_SHIFT


def _first_in_bucket(buckets: jax.Array, chosen: jax.Array) -> jax.Array:
    """Several parents often lead to one subset."""
    earlier = (buckets[:, None] == buckets[None]) & blocks.below_diagonal(len(buckets))
    return chosen & ~blocks.reduce(earlier & chosen[None], lax.bitwise_or)
