"""Sketches: the spectrum hashed into buckets, from one transform of f on an affine subspace.

For a hash A of b rows and a shift d, bucket j holds U_d(j) = Σ_{S: AS = j} c(S) χ_S(d). A *table*
is 32 sketches side by side: 2^b rows of an array float32[rows, 32]. Several tables may lie one
after another in that array, and the rows after them hold nothing of use. b and the number of
tables are traced, so one compiled shape serves them all.

If a table's shifts form a coset, its columns are *joined*: they are one sketch of b + 5 bits.
"""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfourier._kernels import bits, blocks, loops, runs
from jaxfourier._kernels.blocks import Array, Block, Int, Real
from jaxfourier._kernels.compiler import kernel
from jaxfourier._kernels.device import Device
from jaxfourier._kernels.polynomial import Polynomial, by_word, parities
from jaxfourier._kernels.shapes import COLUMN_BITS, COLUMNS, Shapes

_ROW_BLOCK, _TERM_BLOCK = 256, 128  # 32 KB of a table, and 32 KB of parities
_JOINED_BLOCKS = 512, 4096  # terms that are read from a sketch at once, by a CPU and by others
_BLOCK_WORDS = 2**15  # long subsets go in smaller blocks, or a few would cost as much as many


class Cosets(NamedTuple):
    """Where tables are read: row u, column r of table t is at shifts[t, r] ⊕ u·basis[t]."""

    basis: Array  # uint32[hashes, depth, width], zero from row b on; later tables take the last
    shifts: Array  # uint32[room for tables, 32, width]
    b: Int
    tables: Int  # how many are read
    sketches: Int  # columns after this many, counting through the tables, are padding


class Places(NamedTuple):
    """Where subsets fall under a hash that a table's columns share. It is linear in the subset."""

    packed: jax.Array  # uint32[count, 2]: each subset's signature, and its bucket

    @property
    def signatures(self) -> jax.Array:
        """Bit r tells whether χ_S is -1 at shift r."""
        return lax.index_in_dim(self.packed, 0, 1, keepdims=False)

    @property
    def buckets(self) -> jax.Array:
        return lax.index_in_dim(self.packed, 1, 1, keepdims=False).astype(jnp.int32)

    def signs(self) -> jax.Array:
        return bits.signs(bits.unpack_word(self.signatures))


def one_table(basis: Array, shifts: Array, b: int, shapes: Shapes) -> Cosets:
    """The first b rows of uint32[depth, width], at the shifts uint32[32, width]."""
    # An OR with zeros broadcasts both a NumPy array and a traced one.
    basis = basis[None] | np.zeros((shapes.hashes, 1, 1), np.uint32)
    shifts = shifts[None] | np.zeros((shapes.tables, 1, 1), np.uint32)
    shifts = jax.device_put(shifts)  # several programs read it
    return Cosets(first_rows(basis, b), shifts, np.int32(b), np.int32(1), np.int32(COLUMNS))


def joined(words: np.ndarray, b: int, shapes: Shapes) -> Cosets:
    """Independent sketches of b + 5 bits, from uniform uint32[sketches, b + 6, width]."""
    count, columns = len(words), words[:, :1]
    for row in range(1, COLUMN_BITS + 1):
        columns = np.concatenate([columns, columns ^ words[:, row, None]], axis=1)
    basis = np.zeros((shapes.hashes, shapes.depth, shapes.width), np.uint32)
    shifts = np.zeros((shapes.tables, COLUMNS, shapes.width), np.uint32)
    basis[:count, :b], shifts[:count] = words[:, COLUMN_BITS + 1 :], columns
    sizes = np.int32(b), np.int32(count), np.int32(count * COLUMNS)
    return Cosets(basis, jax.device_put(shifts), *sizes)


def nowhere(shapes: Shapes) -> Cosets:
    """Cosets that hold only zeros, where an argument of the right shapes is needed."""
    zeros = np.zeros((COLUMNS, shapes.width), np.uint32)
    return one_table(zeros[: shapes.depth], zeros, 0, shapes)


def first_rows(basis: Array, b: int) -> Array:
    """Hashes of only the first b bits."""
    mask = np.zeros((1, basis.shape[1], 1), np.uint32)
    mask[:, :b] = ~np.uint32(0)
    return basis & mask


def narrowed(cosets: Cosets, b: int) -> Cosets:
    """Where the first 2^b rows of one table were read."""
    return cosets._replace(basis=first_rows(cosets.basis, b), b=np.int32(b))


def span(basis: jax.Array, u: jax.Array) -> jax.Array:
    """uint32[m or 1, depth, width], int32[m] -> uint32[m, width]: the points u·basis."""
    chosen = bits.unpack_word(u.astype(jnp.uint32), basis.shape[1])
    return bits.xor_reduce(jnp.where(chosen[:, :, None], basis, 0), 1)


def probes(cosets: Cosets, table: Int) -> jax.Array:
    """uint32[2, 32, width]: the points whose parities with a subset give its place in a table."""
    hash_rows = blocks.entry(cosets.basis, table)
    hash_rows = jnp.pad(hash_rows, ((0, COLUMNS - len(hash_rows)), (0, 0)))
    return jnp.stack([blocks.entry(cosets.shifts, table), hash_rows])


def locate(words: jax.Array, cosets: Cosets, table: Int, device: Device) -> Places:
    """Each subset's bucket and signs in one table."""
    odd = parities(words, by_word(probes(cosets, table).reshape(2 * COLUMNS, -1)), device)
    return Places(bits.pack_word(odd.reshape(-1, 2, COLUMNS)))


def of_residual(
    values: jax.Array, h: Polynomial, cosets: Cosets, device: Device
) -> tuple[jax.Array, Places]:
    """From f's values, tables of f - h, and h's places in the last of them."""
    tables = runs.transform(values, int(cosets.b), int(cosets.tables), device)
    return subtract(tables, h, np.float32(1), cosets, device)


def restore(table: jax.Array, h: Polynomial, cosets: Cosets, device: Device) -> jax.Array:
    """From a table of f - h, f's values again, up to rounding. It saves keeping them."""
    table, _ = subtract(table, h, np.float32(-1), cosets, device)
    return runs.transform(table, int(cosets.b), 1, device, scale=1.0)


@kernel("tables")
def subtract(
    tables: jax.Array, h: Polynomial, times: Real, cosets: Cosets, device: Device
) -> tuple[jax.Array, Places]:
    """Take a multiple of h out of tables, without queries."""
    Carry = tuple[jax.Array, jax.Array]

    def remove(table: jax.Array, block: Block, carry: Carry) -> Carry:
        places = locate(block.read(h.words), cosets, table, device)
        known = (times * block.read(h.values))[:, None] * places.signs()
        tables = blocks.add(carry[0], (table << cosets.b) + places.buckets, -known)
        return tables, block.write(carry[1], places.packed)

    start = tables, jnp.zeros((len(h.values), 2), jnp.uint32)
    size, capacity = _term_block(h, device, _TERM_BLOCK), len(h.values)
    tables, packed = blocks.over_grid(remove, start, cosets.tables, h.size, size, capacity)
    return tables, Places(packed)


@kernel("tables", "samples")
def read_joined(
    tables: jax.Array, samples: jax.Array, h: Polynomial, cosets: Cosets, device: Device
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Take h out of joined tables of f, which makes them sketches of f - h.

    Also gives a few numbers whose largest is max |U| over them all, and writes over `samples`,
    [hashes, capacity], each sketch's χ_S(d) U(AS) for each term. Both are float32's bits, as int32.
    """
    rows, size = cosets.tables << cosets.b, device.block(_ROW_BLOCK, len(tables))
    capacity, width = h.words.shape
    Carry = tuple[jax.Array, jax.Array]
    at_once = 1 if device.is_cpu else len(samples)  # tables; an accelerator waits at each turn

    def cells_and_signs(turn: jax.Array, places: jax.Array) -> tuple[jax.Array, jax.Array]:
        table = turn + lax.iota(np.int32, at_once)[:, None]
        cells = jnp.where(table < cosets.tables, (table << cosets.b) * COLUMNS, tables.size)
        return cells + (places >> 1), bits.signs(bits.is_odd(places))

    def remove(turn: jax.Array, block: Block, carry: Carry) -> Carry:
        shifts, basis = (blocks.window(a, turn, at_once) for a in (cosets.shifts, cosets.basis))
        columns = (shifts[:, 2**k, None] ^ shifts[:, :1] for k in range(COLUMN_BITS))
        points = loops.stored(jnp.concatenate([shifts[:, :1], *columns, basis], axis=1))
        odd = parities(points.reshape(-1, width), by_word(block.read(h.words)), device)
        places = loops.stored(
            bits.pack_word(odd.reshape(at_once, -1, block.size), 1).astype(jnp.int32)
        )
        cells, signs = cells_and_signs(turn, places)
        flat = blocks.add(carry[0], cells, -block.read(h.values)[None] * signs)
        return flat, blocks.overwrite(carry[1], places, turn, block.start)

    # Each sample is written over its place, as the bits of a float.
    def sample(turn: jax.Array, block: Block, samples: jax.Array) -> jax.Array:
        places = lax.dynamic_slice(samples, (turn, block.start), (at_once, block.size))
        cells, signs = cells_and_signs(turn, places)
        found = lax.bitcast_convert_type(blocks.take(flat, cells) * signs, np.int32)
        return blocks.overwrite(samples, found, turn, block.start)

    def include(block: Block, loudest: jax.Array) -> jax.Array:
        return lax.max(loudest, jnp.where(block.live[:, None], bits.sizes(block.read(tables)), 0))

    start = tables.reshape(-1), samples
    terms = _term_block(h, device, *_JOINED_BLOCKS)
    grid = cosets.tables if device.is_cpu else 1, h.size, terms, capacity
    flat, places = blocks.over_grid(remove, start, *grid)
    samples = blocks.over_grid(sample, places, *grid)
    tables, loudest = flat.reshape(tables.shape), jnp.zeros((size, COLUMNS), jnp.int32)
    loudest = blocks.over_blocks(include, loudest, rows, size, len(tables))
    return tables, loudest if device.is_cpu else loudest.max(axis=1), samples


def _term_block(h: Polynomial, device: Device, on_cpu: int, *on_accelerator: int) -> int:
    capacity, width = h.words.shape
    on_cpu = min(on_cpu, bits.ceil_pow2(_BLOCK_WORDS / width))
    return device.block(on_cpu, capacity, *on_accelerator)


def examples(shapes: Shapes) -> tuple[jax.ShapeDtypeStruct, Polynomial, Cosets]:
    """A table, a polynomial and cosets, as arguments to lower a program with."""
    h = Polynomial.pad(np.zeros((0, 0), np.uint32), np.zeros(0), shapes.terms, shapes.width)
    return jax.ShapeDtypeStruct((shapes.rows, COLUMNS), np.float32), h, nowhere(shapes)


def programs(shapes: Shapes) -> Iterator[jax.stages.Lowered]:
    """What a new table and `of_residual` run, for `compiling`."""
    table, h, cosets = examples(shapes)
    yield blocks.zeros.lower(table.shape, jnp.float32)
    yield from runs.programs(table, shapes.device)
    yield subtract.lower(table, h, np.float32(1), cosets, shapes.device)
