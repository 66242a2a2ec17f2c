"""One round's view of the residual: refit the known terms, add their neighbours, rate the buckets.

Nothing here bears on the guarantee. A wrong term costs queries, and the next refit removes it.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfourier._core import bits
from jaxfourier._core.padded import Block, Terms, compact, over_blocks
from jaxfourier._oracle.oracle import PureOracle
from jaxfourier._sampling.sketch import COLUMNS, Cosets, locate, signature_signs, sketch, subtract

_FACTORS = 32  # how many of the first terms are tried as steps, beside the single variables
_ID_BITS = 26  # a neighbour's number and its score share one int32
_NO_PATTERN = 0x55555555  # stands in for the signs of an empty bucket, which would match ∅
_SWEEPS, _PASSES = 2, 16
_LIVE_SNR = 1.0  # about one bucket of pure noise in a thousand is rated higher


class Board(NamedTuple):
    """A table of the residual under one hash, and the terms that were taken out of it.

    The terms have as many slots as the table has rows. Slot 0 always holds the empty set.
    """

    table: jax.Array
    terms: Terms
    buckets: jax.Array  # of each term
    signatures: jax.Array


class Ratings(NamedTuple):
    """What each bucket seems to hold."""

    energy: jax.Array  # the mean of U² over the shifts
    snr: jax.Array  # its largest coefficient squared, over the rest of its energy
    noise: jax.Array  # the energy of a typical bucket


def survey(
    oracle: PureOracle, terms: Terms, cosets: Cosets, b: int, floor: Any
) -> tuple[Board, jax.Array]:
    """Query one table and improve `terms` from it. Also return the energy of the terms added."""
    table = subtract(sketch(oracle, cosets, b), terms, cosets)
    return _study(table, terms, cosets, np.int32(b), floor, n=oracle.n)


@functools.partial(jax.jit, static_argnames="n", donate_argnums=0)
def _study(
    table: jax.Array, terms: Terms, cosets: Cosets, b: Any, floor: Any, *, n: int
) -> tuple[Board, jax.Array]:
    board = _place(table, _drop_zeros(terms), cosets)
    known = board.terms.size

    def improve(turn: jax.Array, board: Board) -> Board:
        # The last turn only refits. Inside a loop, each step compiles once.
        board = _refit(board, floor)
        return _grow(board, cosets, b, floor, jnp.where(turn < _SWEEPS, _PASSES, 0), n)

    board = lax.fori_loop(jnp.int32(0), jnp.int32(_SWEEPS + 1), improve, board)
    new = jnp.arange(len(table), dtype=jnp.int32) >= known
    return board, jnp.sum(jnp.where(new, jnp.square(board.terms.values), 0))


def _drop_zeros(terms: Terms) -> Terms:
    capacity = len(terms.values)
    slots = jnp.arange(capacity, dtype=jnp.int32)
    order, size = compact((terms.values != 0) | (slots == 0), capacity)

    def move(block: Block, words: jax.Array) -> jax.Array:
        return block.write(words, terms.words[block.read(order)])

    words = over_blocks(move, jnp.zeros_like(terms.words), size, capacity)
    return Terms(words, jnp.where(slots < size, terms.values[order], 0), size)


def _place(table: jax.Array, terms: Terms, cosets: Cosets) -> Board:
    def place(block: Block, places: Any) -> Any:
        return jax.tree.map(block.write, places, locate(block.read(terms.words), cosets))

    empty = jnp.zeros(len(table), jnp.int32), jnp.zeros(len(table), jnp.uint32)
    return Board(table, terms, *over_blocks(place, empty, terms.size, len(table)))


def _refit(board: Board, floor: jax.Array) -> Board:
    """Take one step of least squares, and zero the terms that are surely below the floor."""
    capacity = len(board.table)
    slots = jnp.arange(capacity, dtype=jnp.int32)
    held = jnp.where(slots < board.terms.size, board.buckets, capacity)
    crowd = jnp.zeros(capacity, jnp.float32).at[held].add(1.0, mode="drop")

    def step(block: Block, carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        table, values = carry
        buckets, old = block.read(board.buckets), block.read(values)
        signs, rows = signature_signs(block.read(board.signatures)), table[buckets]
        error = (signs * rows).mean(axis=1)
        # Terms that share a bucket all step at once, which diverges undamped.
        new = old + error / (1 + (crowd[buckets] - 1) / 16)
        variance = (jnp.square(rows).mean(axis=1) - jnp.square(error)) / COLUMNS
        light = (jnp.abs(new) < 0.75 * floor) & (variance < floor**2) & (block.rows > 0)
        new = jnp.where(block.live & ~light, new, 0)
        return table.at[buckets].add((old - new)[:, None] * signs), block.write(values, new)

    table, values = over_blocks(step, (board.table, board.terms.values), board.terms.size, capacity)
    return board._replace(table=table, terms=board.terms._replace(values=values))


def _grow(board: Board, cosets: Cosets, b: Any, floor: Any, passes: Any, n: int) -> Board:
    """Try every term times every step, then the terms so found, until none stands out.

    A step is one variable, one of the first terms, or the product of two of them: a function of
    a few long parities has its spectrum on their products.
    """
    capacity = len(board.table)
    factors = board.terms.words[1 : _FACTORS + 1]
    factors = jnp.concatenate([factors, factors ^ factors[:1]])
    factor_buckets, factor_signatures = locate(factors, cosets)
    step_buckets = bits.pack(bits.unpack(cosets.basis[:, 0], n).T)[:, 0].astype(jnp.int32)
    step_buckets = jnp.concatenate([step_buckets, factor_buckets])
    step_signatures = bits.pack(bits.unpack(cosets.shifts, n).T)[:, 0]
    step_signatures = jnp.concatenate([step_signatures, factor_signatures])
    steps = len(step_buckets)
    step_ids = jnp.arange(steps, dtype=jnp.int32)

    def one_pass(state: tuple[Board, jax.Array, jax.Array]) -> tuple[Board, jax.Array, jax.Array]:
        board, first, turn = state
        parents = jnp.minimum(board.terms.size - first, 2**_ID_BITS // steps)
        patterns = _patterns(board.table, b, floor)

        def match(block: Block, best: jax.Array) -> jax.Array:
            parent = first + block.rows
            seen = patterns[board.buckets[parent][:, None] ^ step_buckets[None]]
            differ = seen ^ board.signatures[parent][:, None] ^ step_signatures[None]
            score = jnp.abs(lax.population_count(differ).astype(jnp.int32) - COLUMNS // 2)
            ranked = score << _ID_BITS | block.rows[:, None] * steps + step_ids[None]
            # Scatters are slow, so only the best parent of each step takes part.
            ranked = jnp.where(block.live[:, None], ranked, 0).max(axis=0)
            return best.at[board.buckets[decode(ranked)[0]] ^ step_buckets].max(ranked)

        def decode(ranked: jax.Array) -> tuple[jax.Array, jax.Array]:
            parent, step = jnp.divmod(ranked & 2**_ID_BITS - 1, steps)
            return first + parent, step

        def words_of(buckets: jax.Array) -> jax.Array:
            parent, step = decode(best[buckets])
            factor = jnp.where((step >= n)[:, None], factors[jnp.maximum(step - n, 0)], 0)
            return board.terms.words[parent] ^ bits.singletons(step, n) ^ factor

        best = over_blocks(match, jnp.zeros(capacity, jnp.int32), parents, capacity, 16)
        parent, step = decode(best)
        signatures = board.signatures[parent] ^ step_signatures[step]
        # A wrong term or two for each hundred known is a good price for finding faint ones early.
        trials = steps * jnp.maximum(1.5, 8 / board.terms.size.astype(jnp.float32))
        grown = admit(board, best >> _ID_BITS >= 8, signatures, words_of, b, floor, trials)
        return grown, first + parents, turn + 1

    def unfinished(state: tuple[Board, jax.Array, jax.Array]) -> jax.Array:
        return (state[1] < state[0].terms.size) & (state[2] < passes)

    return lax.while_loop(unfinished, one_pass, (board, jnp.int32(0), jnp.int32(0)))[0]


def _patterns(table: jax.Array, b: jax.Array, floor: jax.Array) -> jax.Array:
    def read(block: Block, patterns: jax.Array) -> jax.Array:
        rows = block.read(table)
        loud = jnp.square(rows).mean(axis=1) >= floor**2
        return block.write(patterns, jnp.where(loud, bits.pack(rows < 0)[:, 0], _NO_PATTERN))

    return over_blocks(read, jnp.zeros(len(table), jnp.uint32), 1 << b, len(table), 256)


def admit(
    board: Board,
    proposed: jax.Array,
    signatures: jax.Array,
    words_of: Callable[[jax.Array], jax.Array],
    b: jax.Array,
    floor: jax.Array,
    trials: Any,
) -> Board:
    """Add the subset proposed for each bucket, if it is new and explains enough of that bucket.

    A wrong subset explains a share ρ² with probability about (1 - ρ²)^15.5 / 5. The bar is set
    so that the best of `trials` wrong subsets seldom clears it.
    """
    capacity = len(board.table)
    bar = 1 - (20 * trials) ** (-2 / (COLUMNS - 1))
    slots = jnp.arange(capacity, dtype=jnp.int32)
    known = (slots < board.terms.size) & (signatures[board.buckets] == board.signatures)
    proposed = proposed.at[jnp.where(known, board.buckets, capacity)].set(False, mode="drop")

    def weigh(block: Block, values: jax.Array) -> jax.Array:
        rows = block.read(board.table)
        value = (signature_signs(block.read(signatures)) * rows).mean(axis=1)
        enough = jnp.square(value) >= jnp.maximum(floor**2, bar * jnp.square(rows).mean(axis=1))
        return block.write(values, jnp.where(block.live & block.read(proposed) & enough, value, 0))

    values = over_blocks(weigh, jnp.zeros(capacity, jnp.float32), 1 << b, capacity, 256)
    chosen, count = compact(values != 0, capacity)
    count = jnp.minimum(count, capacity - board.terms.size)

    def append(block: Block, grown: Board) -> Board:
        buckets = block.read(chosen)
        value, signature = jnp.where(block.live, values[buckets], 0), signatures[buckets]
        slot = jnp.where(block.live, board.terms.size + block.rows, capacity)
        old = grown.terms.words, grown.terms.values, grown.buckets, grown.signatures
        new = words_of(buckets), value, buckets, signature
        words, weights, *places = (
            a.at[slot].set(x, mode="drop") for a, x in zip(old, new, strict=True)
        )
        table = grown.table.at[buckets].add(-value[:, None] * signature_signs(signature))
        return Board(table, Terms(words, weights, board.terms.size + count), *places)

    return over_blocks(append, board, count, capacity, 64)


@jax.jit
def rate(table: jax.Array, b: Any) -> Ratings:
    """Judge each bucket by how far it stands over the typical one, and how steady |U| is."""

    def read(block: Block, moments: jax.Array) -> jax.Array:
        rows = block.read(table)
        part = jnp.stack([jnp.abs(rows).mean(axis=1), jnp.square(rows).mean(axis=1)], axis=1)
        return block.write(moments, jnp.where(block.live[:, None], part, 0))

    moments = over_blocks(read, jnp.zeros((len(table), 2), jnp.float32), 1 << b, len(table), 256)
    magnitude, energy = moments.T
    sample = energy[:256]
    used = jnp.minimum(1 << b, len(sample))
    noise = jnp.sort(sample)[len(sample) - used + used // 2]  # unused rows are zero and sort first
    # A lone coefficient keeps |U| constant. Pure noise has a steadiness of about 1.75.
    steadiness = magnitude**2 / jnp.maximum(energy - magnitude**2, 1e-4 * energy + 1e-30)
    excess = energy / (noise + 1e-30) - 1
    snr = jnp.where(excess <= 2 * steadiness, excess, steadiness - 1)
    return Ratings(energy, jnp.maximum(jnp.where(steadiness >= 8, steadiness, snr), 0), noise)


def is_live(ratings: Any, floor: Any) -> Any:
    """The frontier: the buckets that one coefficient may dominate. Works on the host too."""
    return (ratings.snr >= _LIVE_SNR) & (power(ratings) >= floor**2)


def power(ratings: Any) -> Any:
    """The square of each bucket's largest coefficient, as far as one can tell."""
    return ratings.energy * ratings.snr / (1 + ratings.snr)
