"""The descent: read the subset that dominates each live bucket, 32 shifts at a time.

The message is S itself, or its short syndrome if its degree may be low. It is sent plain, or
through the convolutional code if the buckets are noisy. Both choices are traced values.
"""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfourier._core import bits
from jaxfourier._core.padded import Block, compact, over_blocks
from jaxfourier._oracle.oracle import PureOracle
from jaxfourier._sampling import sketch
from jaxfourier._sampling.sketch import COLUMNS, Cosets
from jaxfourier._search import bch, convolutional, survey
from jaxfourier._search.survey import Board, Ratings

_MAX_READINGS = 2**27  # 256 MB; a wider frontier waits for the next round


class Code(NamedTuple):
    low_degree: Any
    noisy: Any

    def shifts(self, n: int) -> int:
        length = bch.syndrome_length(n) if self.low_degree else n
        return 2 * (length + convolutional.MEMORY) if self.noisy else length

    def snr(self, n: int) -> float:
        """The signal-to-noise ratio at which about 49 subsets in 50 are read without error."""
        log_length = math.log(self.shifts(n))
        return 1.2 + 0.15 * log_length if self.noisy else 2 * log_length + 3

    def tables(self, n: int) -> int:
        return -(-self.shifts(n) // COLUMNS)


class Frontier(NamedTuple):
    """The live buckets, and what each has shown so far."""

    buckets: jax.Array  # int32[capacity]
    size: jax.Array  # may exceed the capacity
    readings: jax.Array  # bfloat16[tables, capacity, 32]


def has_shortcut(n: int) -> bool:
    return 3 * bch.syndrome_length(n) <= n


def frontier_capacity(n: int, rows: int) -> int:
    return min(rows // 4, bits.floor_pow2(_MAX_READINGS / Code(False, True).shifts(n)))


def descend(
    oracle: PureOracle,
    board: Board,
    ratings: Ratings,
    cosets: Cosets,
    b: int,
    floor: Any,
    code: Code,
    read_bits: int,
) -> Board:
    """Read the live buckets of a board of `b` hash bits, and add the subsets that they spell.

    The reading uses only the first `read_bits` of those bits: fewer queries, and more noise.
    """
    n, shifts = oracle.n, np.int32(code.shifts(oracle.n))

    def read(index: Any, frontier: Frontier) -> Frontier:
        basis, moved, columns = _move(cosets, code, index, shifts, np.int32(read_bits), n=n)
        shifted = Cosets(basis, moved, cosets.block, columns)
        table = sketch.subtract(sketch.sketch(oracle, shifted, read_bits), board.terms, shifted)
        return _record(frontier, table, index, np.int32(read_bits))

    frontier = oracle.loop(code.tables(n), read, _frontier(ratings, floor, n=n))
    return _resolve(board, frontier, cosets, code, np.int32(b), floor, n=n)


def precompile(
    oracle: PureOracle, board: Board, ratings: Ratings, cosets: Cosets, floor: Any
) -> None:
    """Run each kernel of a descent on an empty frontier, without queries."""
    n, code, zero = oracle.n, Code(False, False), np.int32(0)
    _move(cosets, code, zero, zero, zero, n=n)
    frontier = _record(_frontier(ratings, np.float32(np.inf), n=n), board.table, zero, zero)
    _resolve(board, frontier, cosets, code, zero, floor, n=n)


@functools.partial(jax.jit, static_argnames="n")
def _frontier(ratings: Ratings, floor: Any, *, n: int) -> Frontier:
    capacity = frontier_capacity(n, len(ratings.energy))
    readings = jnp.zeros((Code(False, True).tables(n), capacity, COLUMNS), jnp.bfloat16)
    return Frontier(*compact(survey.is_live(ratings, floor), capacity), readings)


def _message_length(code: Code, n: int) -> jax.Array:
    return jnp.where(code.low_degree, bch.syndrome_length(n), n).astype(jnp.int32)


@functools.partial(jax.jit, static_argnames="n")
def _move(cosets: Cosets, code: Code, index: Any, total: Any, b: Any, *, n: int) -> Any:
    """The basis and shifts of table `index`, and how many of its columns the code needs."""

    def message_bit(j: jax.Array) -> jax.Array:
        words = bits.singletons(j, n)
        if has_shortcut(n):
            words = jnp.where(code.low_degree, jnp.asarray(bch.checks(n))[j], words)
        return jnp.where(((j >= 0) & (j < _message_length(code, n)))[..., None], words, 0)

    position = index * COLUMNS + jnp.arange(COLUMNS, dtype=jnp.int32)
    back = jnp.arange(convolutional.MEMORY + 1, dtype=jnp.int32)
    taps = jnp.asarray(convolutional.TAPS)[position % 2]
    coded = bits.xor_reduce(
        message_bit(jnp.where(taps, position[:, None] // 2 - back[None], -1)), 1
    )
    offsets = jnp.where(code.noisy, coded, message_bit(position))
    columns = jnp.minimum(total - index * COLUMNS, COLUMNS)
    return sketch.first_rows(cosets.basis, b), cosets.shifts[:1] ^ offsets, columns


@functools.partial(jax.jit, donate_argnums=0)
def _record(frontier: Frontier, table: jax.Array, index: Any, b: Any) -> Frontier:
    reading = table[frontier.buckets & (1 << b) - 1].astype(jnp.bfloat16)
    return frontier._replace(readings=frontier.readings.at[index].set(reading))


@functools.partial(jax.jit, static_argnames="n")
def _resolve(
    board: Board, frontier: Frontier, cosets: Cosets, code: Code, b: Any, floor: Any, *, n: int
) -> Board:
    rows, capacity = len(board.table), len(frontier.buckets)
    size = jnp.minimum(frontier.size, capacity)

    def decode(block: Block, carry: Any) -> Any:
        words, slots, signatures = carry
        buckets = block.read(frontier.buckets)
        soft = block.read(frontier.readings, axis=1).astype(jnp.float32)
        # The survey's first shift is the base of all these, and gives the coefficient's sign.
        soft = soft.transpose(0, 2, 1).reshape(-1, len(buckets)) * board.table[buckets, 0][None]
        message = lax.cond(
            code.noisy,
            lambda: convolutional.decode(soft, _message_length(code, n))[:n].T,
            lambda: (soft[:n] < 0).T,
        )
        if has_shortcut(n):
            expand = jax.vmap(lambda syndrome: bch.decode(syndrome[: bch.syndrome_length(n)], n))
            message = lax.cond(code.low_degree, expand, lambda whole: whole, message)
        subsets = bits.pack(message)
        landed, signature = sketch.locate(subsets, cosets)
        target = jnp.where(block.live & (landed == buckets), buckets, rows)
        return (
            block.write(words, subsets),
            slots.at[target].set(block.rows, mode="drop"),
            signatures.at[target].set(signature, mode="drop"),
        )

    empty = (
        jnp.zeros((capacity, bits.word_count(n)), jnp.uint32),
        jnp.full(rows, -1, jnp.int32),
        jnp.zeros(rows, jnp.uint32),
    )
    words, slots, signatures = over_blocks(decode, empty, size, capacity, 16)
    trials = jnp.float32(10)  # the hash has already screened these
    return survey.admit(board, slots >= 0, signatures, lambda j: words[slots[j]], b, floor, trials)
