"""Sketches: the spectrum hashed into buckets, from one transform of f on an affine subspace.

A *hash* is a b × n matrix A of bits, and a *shift* is a point d. Their sketch has 2^b *buckets*,
and bucket j holds U_d(j) = Σ_{S: AS = j} c(S) χ_S(d). This is the transform of u -> f(d ⊕ u·A), so
all the buckets take 2^b queries (Scheibler, Haghighatshoar and Vetterli 2015).

A *table* is 32 sketches with one hash and 32 shifts: 2^b rows of an array float32[rows, 32].
Several tables may lie one after another in that array, and the rows after them are arbitrary. b and
the number of tables are traced, so one compiled shape serves them all.

If a table's shifts form a coset, its columns are *joined*: they are one sketch of b + 5 bits.
"""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfourier._kernels import bits, blocks, loops, table_transform
from jaxfourier._kernels.blocks import Array, Block, Int, Real
from jaxfourier._kernels.compiler import kernel
from jaxfourier._kernels.device import Device
from jaxfourier._kernels.polynomial import Polynomial, by_word, parities
from jaxfourier._kernels.shapes import COLUMN_BITS, COLUMNS, Shapes

_ROW_BLOCK, _TERM_BLOCK = 256, 128  # a CPU's blocks: 32 KB of a table, and 32 KB of parities
_JOINED_BLOCKS = 512, 4096  # terms in a block of `read_joined`, on a CPU and on an accelerator
# The most words of subsets in a CPU's block. Without this limit, a few long subsets would cost as
# much as a full block of them.
_BLOCK_WORDS = 2**15


class Cosets(NamedTuple):
    """Where f is queried: row u, column r of table t is the point shifts[t, r] ⊕ u·basis[t]."""

    # The rows of each hash: uint32[hashes, depth, width], zero from row b on. Tables past the last
    # hash share that hash.
    basis: Array
    shifts: Array  # uint32[capacity in tables, 32, width]
    b: Int  # bits of the hash
    tables: Int  # how many tables are live
    sketches: Int  # how many columns are live, counted through all the tables


class Locations(NamedTuple):
    """Where subsets fall in a table: the bucket of each, and its *signature* of 32 signs.

    Both are linear in the subset, so the location of S ⊕ T is the XOR of those of S and T.
    """

    packed: jax.Array  # uint32[count, 2]: each subset's signature, and its bucket

    @property
    def signatures(self) -> jax.Array:
        """uint32[count]: bit r is set if χ_S is -1 at shift r."""
        return lax.index_in_dim(self.packed, 0, 1, keepdims=False)

    @property
    def buckets(self) -> jax.Array:
        return lax.index_in_dim(self.packed, 1, 1, keepdims=False).astype(jnp.int32)

    def signs(self) -> jax.Array:
        """float32[count, 32]: χ_S at each shift."""
        return bits.signs(bits.unpack_word(self.signatures))


def one_table(basis: Array, shifts: Array, b: int, shapes: Shapes) -> Cosets:
    """One table's cosets, from the first b rows of basis[depth, width], and shifts[32, width]."""
    # An OR with zeros broadcasts both a NumPy array and a traced one.
    basis = basis[None] | np.zeros((shapes.hashes, 1, 1), np.uint32)
    shifts = shifts[None] | np.zeros((shapes.tables, 1, 1), np.uint32)
    shifts = jax.device_put(shifts)  # copy it once, since several programs read it
    return Cosets(first_rows(basis, b), shifts, np.int32(b), np.int32(1), np.int32(COLUMNS))


def joined_cosets(words: np.ndarray, b: int, shapes: Shapes) -> Cosets:
    """Cosets for independent sketches of b + 5 bits, each of which is one joined table.

    `words` is uniform uint32[sketches, b + 6, width]. Each sketch takes its shift from row 0, the
    five directions that span its columns from the next rows, and its basis from the rest.
    """
    count, columns = len(words), words[:, :1]
    for row in range(1, COLUMN_BITS + 1):
        columns = np.concatenate([columns, columns ^ words[:, row, None]], axis=1)
    basis = np.zeros((shapes.hashes, shapes.depth, shapes.width), np.uint32)
    shifts = np.zeros((shapes.tables, COLUMNS, shapes.width), np.uint32)
    basis[:count, :b], shifts[:count] = words[:, COLUMN_BITS + 1 :], columns
    sizes = np.int32(b), np.int32(count), np.int32(count * COLUMNS)
    return Cosets(basis, jax.device_put(shifts), *sizes)


def zero_cosets(shapes: Shapes) -> Cosets:
    """Cosets of zeros, as a placeholder with the right shapes."""
    zeros = np.zeros((COLUMNS, shapes.width), np.uint32)
    return one_table(zeros[: shapes.depth], zeros, 0, shapes)


def first_rows(basis: Array, b: int) -> Array:
    """uint32[hashes, depth, width], with each hash's rows from b on set to zero."""
    mask = np.zeros((1, basis.shape[1], 1), np.uint32)
    mask[:, :b] = ~np.uint32(0)
    return basis & mask


def narrowed(cosets: Cosets, b: int) -> Cosets:
    """The cosets of only the first 2^b rows of one table."""
    return cosets._replace(basis=first_rows(cosets.basis, b), b=np.int32(b))


def span(basis: jax.Array, u: jax.Array) -> jax.Array:
    """uint32[m or 1, depth, width], int32[m] -> uint32[m, width]: the points u·basis."""
    chosen = bits.unpack_word(u.astype(jnp.uint32), basis.shape[1])
    return bits.xor_reduce(jnp.where(chosen[:, :, None], basis, 0), 1)


def probes(cosets: Cosets, table: Int) -> jax.Array:
    """uint32[2, 32, width]: a table's shifts, and the rows of its hash padded with zeros.

    A subset's parities with these points are its signature and its bucket.
    """
    hash_rows = blocks.entry(cosets.basis, table)
    hash_rows = jnp.pad(hash_rows, ((0, COLUMNS - len(hash_rows)), (0, 0)))
    return jnp.stack([blocks.entry(cosets.shifts, table), hash_rows])


def locate(words: jax.Array, cosets: Cosets, table: Int, device: Device) -> Locations:
    """The buckets and signatures of the subsets uint32[count, width] in one table."""
    odd = parities(words, by_word(probes(cosets, table).reshape(2 * COLUMNS, -1)), device)
    return Locations(bits.pack_word(odd.reshape(-1, 2, COLUMNS)))


def of_residual(
    values: jax.Array, h: Polynomial, cosets: Cosets, device: Device
) -> tuple[jax.Array, Locations]:
    """From f's values on the cosets: the tables of f - h, and h's locations in the last one."""
    tables = table_transform.transform(values, int(cosets.b), int(cosets.tables), device)
    return subtract(tables, h, np.float32(1), cosets, device)


def restore_values(table: jax.Array, h: Polynomial, cosets: Cosets, device: Device) -> jax.Array:
    """Undo `of_residual` for one table, up to rounding, so that f's values need not be kept."""
    table, _ = subtract(table, h, np.float32(-1), cosets, device)
    return table_transform.transform(table, int(cosets.b), 1, device, scale=1.0)


@kernel("tables")
def subtract(
    tables: jax.Array, h: Polynomial, times: Real, cosets: Cosets, device: Device
) -> tuple[jax.Array, Locations]:
    """Subtract the sketches of `times`·h from the tables, which takes no queries.

    Returns the tables, and the locations of h's terms in the last one.
    """
    Carry = tuple[jax.Array, jax.Array]

    def remove(table: jax.Array, block: Block, carry: Carry) -> Carry:
        locations = locate(block.read(h.words), cosets, table, device)
        known = (times * block.read(h.values))[:, None] * locations.signs()
        tables = blocks.add(carry[0], (table << cosets.b) + locations.buckets, -known)
        return tables, block.write(carry[1], locations.packed)

    start = tables, jnp.zeros((len(h.values), 2), jnp.uint32)
    size, capacity = _term_block(h, device, _TERM_BLOCK), len(h.values)
    tables, packed = blocks.over_grid(remove, start, cosets.tables, h.size, size, capacity)
    return tables, Locations(packed)


@kernel("tables", "samples")
def read_joined(
    tables: jax.Array, samples: jax.Array, h: Polynomial, cosets: Cosets, device: Device
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Subtract h from joined tables of f, and read the sketches U of f - h that result.

    Returns three arrays. The last two are int32, and hold the bit patterns of float32 values.

    - The tables of f - h.
    - A small array whose maximum is max |U| over all the sketches.
    - `samples`, [hashes, capacity], overwritten with χ_S(d) U(AS) for each sketch and each term S
      of h. Each is an unbiased estimate of the coefficient of f - h at S.
    """
    rows, size = cosets.tables << cosets.b, device.block(_ROW_BLOCK, len(tables))
    capacity, width = h.words.shape
    Carry = tuple[jax.Array, jax.Array]
    # Tables in one step. An accelerator takes them all, since its host waits at each step.
    at_once = 1 if device.is_cpu else len(samples)

    def cells_and_signs(turn: jax.Array, addresses: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Decode addresses: bit 0 is set if χ_S(d) = -1, and the other bits are the bucket AS.

        Returns indices into the flattened tables, out of range for padding, and χ_S(d).
        """
        table = turn + lax.iota(np.int32, at_once)[:, None]
        cells = jnp.where(table < cosets.tables, (table << cosets.b) * COLUMNS, tables.size)
        return cells + (addresses >> 1), bits.signs(bits.is_odd(addresses))

    def remove(turn: jax.Array, block: Block, carry: Carry) -> Carry:
        shifts, basis = (blocks.window(a, turn, at_once) for a in (cosets.shifts, cosets.basis))
        columns = (shifts[:, 2**k, None] ^ shifts[:, :1] for k in range(COLUMN_BITS))
        points = loops.materialised(jnp.concatenate([shifts[:, :1], *columns, basis], axis=1))
        odd = parities(points.reshape(-1, width), by_word(block.read(h.words)), device)
        addresses = loops.materialised(
            bits.pack_word(odd.reshape(at_once, -1, block.size), 1).astype(jnp.int32)
        )
        cells, signs = cells_and_signs(turn, addresses)
        flat = blocks.add(carry[0], cells, -block.read(h.values)[None] * signs)
        return flat, blocks.overwrite(carry[1], addresses, turn, block.start)

    # `remove` leaves each term's address in `samples`. This replaces the address by the sample.
    def sample(turn: jax.Array, block: Block, samples: jax.Array) -> jax.Array:
        addresses = lax.dynamic_slice(samples, (turn, block.start), (at_once, block.size))
        cells, signs = cells_and_signs(turn, addresses)
        found = lax.bitcast_convert_type(blocks.take(flat, cells) * signs, np.int32)
        return blocks.overwrite(samples, found, turn, block.start)

    def include(block: Block, largest: jax.Array) -> jax.Array:
        live, magnitudes = block.live[:, None], bits.abs_bits(block.read(tables))
        return lax.max(largest, jnp.where(live, magnitudes, 0))

    start = tables.reshape(-1), samples
    terms = _term_block(h, device, *_JOINED_BLOCKS)
    grid = cosets.tables if device.is_cpu else 1, h.size, terms, capacity
    flat, addresses = blocks.over_grid(remove, start, *grid)
    samples = blocks.over_grid(sample, addresses, *grid)
    tables, largest = flat.reshape(tables.shape), jnp.zeros((size, COLUMNS), jnp.int32)
    largest = blocks.over_blocks(include, largest, rows, size, len(tables))
    return tables, largest if device.is_cpu else largest.max(axis=1), samples


def _term_block(h: Polynomial, device: Device, on_cpu: int, *on_accelerator: int) -> int:
    """How many of h's terms go in one block."""
    capacity, width = h.words.shape
    on_cpu = min(on_cpu, bits.ceil_pow2(_BLOCK_WORDS / width))
    return device.block(on_cpu, capacity, *on_accelerator)


def example_arguments(shapes: Shapes) -> tuple[jax.ShapeDtypeStruct, Polynomial, Cosets]:
    """A table, a polynomial and cosets, as arguments to lower a program with."""
    h = Polynomial.pad(np.zeros((0, 0), np.uint32), np.zeros(0), shapes.terms, shapes.width)
    return jax.ShapeDtypeStruct((shapes.rows, COLUMNS), np.float32), h, zero_cosets(shapes)


def programs(shapes: Shapes) -> Iterator[jax.stages.Lowered]:
    """The programs that make a new table and run `of_residual`, lowered for `compiling`."""
    table, h, cosets = example_arguments(shapes)
    yield blocks.zeros.lower(table.shape, jnp.float32)
    yield from table_transform.programs(table, shapes.device)
    yield subtract.lower(table, h, np.float32(1), cosets, shapes.device)
