"""Sketches: the spectrum hashed into buckets, from one transform of f on an affine subspace.

For a hash A of b rows and a shift d, bucket j holds U_d(j) = Σ_{S: AS = j} c(S) χ_S(d). Sketches
come 32 at a time, as the columns of a table float32[rows, 32], so that the signs of one bucket
fill one word. b is a traced value, and only the first 2^b rows are used: one compiled shape
serves every b.
"""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfourier._core import bits
from jaxfourier._core.padded import Block, Terms, on_cpu, over_blocks
from jaxfourier._core.transform import hadamard, transform_rows
from jaxfourier._oracle.oracle import PureOracle

COLUMNS = 32


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Cosets:
    """The design of a table: row u of column r is the point shifts[r] ⊕ u·basis[:, r]."""

    basis: jax.Array  # uint32[log2(rows), 32, words], zero from row b on
    shifts: jax.Array  # uint32[32, words]
    block: jax.Array  # the span of the first few rows of the basis, which every chunk shares
    columns: Any  # how many of the 32 are wanted

    @property
    def size(self) -> int:
        return COLUMNS * len(self.block)

    def points(self, index: jax.Array) -> tuple[jax.Array, jax.Array]:
        rest = self.basis[bits.log2(len(self.block)) :]
        chosen = bits.unpack(index.astype(jnp.uint32)[None], len(rest))
        corner = self.shifts ^ bits.xor_reduce(jnp.where(chosen[:, None, None], rest, 0), 0)
        wanted = jnp.arange(self.size, dtype=jnp.int32) % COLUMNS < self.columns
        return (self.block ^ corner[None]).reshape(self.size, -1), wanted


SHARED, SEPARATE, JOINED = range(3)


@functools.partial(jax.jit, static_argnames=("n", "rows", "chunk"))
def draw(key: jax.Array, turn: Any, b: Any, kind: Any, *, n: int, rows: int, chunk: int) -> Cosets:
    """Draw a table's hashes and shifts, all uniform.

    The columns have one SHARED hash and independent shifts, or are SEPARATE sketches, or are
    JOINED: the 32 parts of one sketch with five more hash bits.
    """
    depth = bits.log2(rows)
    shape = depth + 1, COLUMNS, bits.word_count(n)
    words = jax.random.bits(jax.random.fold_in(key, turn), shape, jnp.uint32)
    basis, shifts = words[1:], words[0]
    basis = first_rows(jnp.where(kind == SEPARATE, basis, basis[:, :1]), b)
    shifts = jnp.where(kind == JOINED, shifts[:1] ^ _span(shifts[1:6, None])[:, 0], shifts)
    return Cosets(basis, shifts, _span(basis[: bits.log2(chunk // COLUMNS)]), jnp.int32(COLUMNS))


def first_rows(basis: jax.Array, b: Any) -> jax.Array:
    return jnp.where((jnp.arange(len(basis), dtype=jnp.int32) < b)[:, None, None], basis, 0)


def _span(basis: jax.Array) -> jax.Array:
    chosen = bits.unpack(jnp.arange(2 ** len(basis), dtype=jnp.uint32)[:, None], len(basis))
    return bits.xor_reduce(jnp.where(chosen[:, :, None, None], basis[None], 0), 1)


def sketch(oracle: PureOracle, cosets: Cosets, b: int) -> jax.Array:
    """Query f at 32·2^b points and return its table."""
    shape = 2 ** len(cosets.basis), COLUMNS
    return _transform(oracle.values(cosets, (COLUMNS << b) // cosets.size, shape), np.int32(b))


@functools.partial(jax.jit, donate_argnums=0)
def _transform(values: jax.Array, b: jax.Array) -> jax.Array:
    """Transform the first 2^b rows in place, a tile at a time: first each tile, then across."""
    tile = min(len(values), 256 if on_cpu() else len(values))
    scale = 1 / (1 << b).astype(jnp.float32)

    # Rows past 2^b are zero, so a transform longer than 2^b leaves the first 2^b rows right.
    def within(block: Block, table: jax.Array) -> jax.Array:
        return block.write(table, scale * transform_rows(block.read(table)[None])[0])

    table = over_blocks(within, values, 1 << b, len(values), tile)
    if tile == len(values):
        return table
    tiles = jnp.maximum((1 << b) // tile, 1)

    def across(step: jax.Array, tiled: jax.Array) -> jax.Array:
        level, pair = jnp.divmod(step, tiles // 2)
        low = (pair >> level << level + 1) | (pair & (1 << level) - 1)
        both = jnp.stack([low, low | 1 << level])
        x = tiled[both]
        return tiled.at[both].set(jnp.stack([x[0] + x[1], x[0] - x[1]]), unique_indices=True)

    steps = (b - bits.log2(tile)) * (tiles // 2)
    tiled = lax.fori_loop(jnp.int32(0), steps, across, table.reshape(-1, tile * COLUMNS))
    return tiled.reshape(values.shape)


def locate(words: jax.Array, cosets: Cosets) -> tuple[jax.Array, jax.Array]:
    """Each subset's bucket under a shared hash, and its signature: its signs at the 32 shifts."""
    probes = jnp.concatenate([cosets.shifts, cosets.basis[:, 0]])
    packed = bits.pack(bits.parities(words, probes))
    return packed[:, 1].astype(jnp.int32), packed[:, 0]


def signature_signs(signatures: jax.Array) -> jax.Array:
    return bits.signs(bits.unpack(signatures[:, None], COLUMNS))


@functools.partial(jax.jit, donate_argnums=0)
def subtract(table: jax.Array, terms: Terms, cosets: Cosets) -> jax.Array:
    """Turn a table of f into one of f - h, without queries. The hash is shared."""

    def remove(block: Block, table: jax.Array) -> jax.Array:
        buckets, signatures = locate(block.read(terms.words), cosets)
        return table.at[buckets].add(
            -block.read(terms.values)[:, None] * signature_signs(signatures)
        )

    return over_blocks(remove, table, terms.size, len(terms.values))


@functools.partial(jax.jit, static_argnums=3)
def residual_samples(table: jax.Array, terms: Terms, cosets: Cosets, capacity: int) -> jax.Array:
    """float32[capacity, 32]: from separate sketches of f, unbiased samples of c(S) - h(S)."""
    column = jnp.arange(COLUMNS, dtype=jnp.int32)[None]
    probes = jnp.concatenate([cosets.shifts[None], cosets.basis])
    place = jnp.arange(len(probes), dtype=jnp.int32)[None, :, None]

    def remove(block: Block, carry: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        odd = bits.parities(block.read(terms.words), probes.reshape(-1, probes.shape[-1]))
        odd = odd.reshape(-1, len(probes), COLUMNS).astype(jnp.int32)
        code = jnp.sum(odd << place, axis=1, dtype=jnp.int32)  # the bucket, then the sign bit
        known = block.read(terms.values)[:, None] * bits.signs(code & 1 == 1)
        return carry[0].at[code >> 1, column].add(-known), block.write(carry[1], code)

    codes = jnp.zeros((capacity, COLUMNS), jnp.int32)
    table, codes = over_blocks(remove, (table, codes), terms.size, capacity, 32)

    def read(block: Block, samples: jax.Array) -> jax.Array:
        code = block.read(codes)
        return block.write(samples, table[code >> 1, column] * bits.signs(code & 1 == 1))

    return over_blocks(read, jnp.zeros(codes.shape, jnp.float32), terms.size, capacity)


@jax.jit
def loudest_joined(table: jax.Array, b: Any) -> jax.Array:
    """The largest |U| of the one sketch that a joined table's columns make."""

    def read(block: Block, loudest: jax.Array) -> jax.Array:
        buckets = jnp.matmul(block.read(table), hadamard(COLUMNS) / COLUMNS, precision="highest")
        return jnp.maximum(loudest, jnp.where(block.live[:, None], jnp.abs(buckets), 0).max())

    return over_blocks(read, jnp.float32(0), 1 << b, len(table), 256)
