"""Sketches: the spectrum hashed into buckets, from one transform of f on an affine subspace.

For a hash A of b rows and a shift d, bucket j holds U_d(j) = Σ_{S: AS = j} c(S) χ_S(d). A *table*
is 32 sketches side by side: 2^b rows of an array float32[rows, 32]. Several tables may lie one
after another in that array, and the rows after them hold nothing of use. b and the number of
tables are traced, so one compiled shape serves them all.

If a table's shifts form a coset, its columns are *joined*: they are one sketch of b + 5 bits.
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfourier._kernels import bits, blocks
from jaxfourier._kernels.blocks import EXACT, Array, Block, Int, Real
from jaxfourier._kernels.compiler import kernel
from jaxfourier._kernels.device import Device
from jaxfourier._kernels.polynomial import Polynomial, parities
from jaxfourier._kernels.shapes import COLUMNS, Shapes
from jaxfourier._kernels.transform import hadamard

_COLUMN_BITS = bits.log2(COLUMNS)
_RADIX_BITS = 5  # levels of the transform in one product with a Hadamard matrix
_ROW_BLOCK, _TERM_BLOCK = 256, 128  # 32 KB of a table, and 32 KB of parities
_JOINED_BLOCK = 4096  # terms that an accelerator reads from a sketch at once; most h have fewer
_BLOCK_WORDS = 4096  # long subsets go in smaller blocks, or a few would cost as much as many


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
    for row in range(1, _COLUMN_BITS + 1):
        columns = np.concatenate([columns, columns ^ words[:, row, None]], axis=1)
    basis = np.zeros((shapes.hashes, shapes.depth, shapes.width), np.uint32)
    shifts = np.zeros((shapes.tables, COLUMNS, shapes.width), np.uint32)
    basis[:count, :b], shifts[:count] = words[:, _COLUMN_BITS + 1 :], columns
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


def blank(shapes: Shapes, rows: int | None = None) -> jax.Array:
    """An array of zeros with room for tables."""
    return blocks.zeros((rows or shapes.rows, COLUMNS), jnp.float32)


def locate(words: jax.Array, cosets: Cosets, table: Int, device: Device) -> Places:
    """Each subset's bucket and signs in one table."""
    return Places(bits.pack_word(parities(words, probes(cosets, table), device)))


def of_residual(
    values: jax.Array, h: Polynomial, cosets: Cosets, device: Device
) -> tuple[jax.Array, Places]:
    """From f's values, tables of f - h, and h's places in the last of them."""
    return subtract(transform(values, cosets, device), h, np.float32(1), cosets, device)


def restore(table: jax.Array, h: Polynomial, cosets: Cosets, device: Device) -> jax.Array:
    """From a table of f - h, f's values again, up to rounding. It saves keeping them."""
    return transform(subtract(table, h, np.float32(-1), cosets, device)[0], cosets, device, True)


def transform(
    values: jax.Array, cosets: Cosets, device: Device, inverse: bool = False
) -> jax.Array:
    """Turn f's values into tables: a transform of each run of 2^b rows, divided by 2^b."""
    if _goes_whole(len(values), device):
        return _transform_whole(
            values, _digit_matrices(int(cosets.b), bits.log2(len(values)), inverse)
        )
    passes = _Passes.of(int(cosets.b), bits.log2(len(values)), inverse)
    groups = -(-(int(cosets.tables) << int(cosets.b)) // passes.matrices.shape[1])
    return _transform_in_place(values, passes, np.int32(groups), device)


def _goes_whole(rows: int, device: Device) -> bool:
    """Whether to transform all rows at once: on an accelerator, with the memory for a copy."""
    return not device.is_cpu and rows <= device.fitting(4 * COLUMNS)


def _butterfly(size: int, inverse: bool) -> np.ndarray:
    return hadamard(size) / (1 if inverse else size)


class _Passes(NamedTuple):
    """Pass p multiplies by matrices[p] each group of rows that differ only in bits from lows[p]."""

    matrices: Array
    lows: Array
    used: Int

    @staticmethod
    @functools.cache
    def of(b: int, depth: int, inverse: bool = False) -> "_Passes":
        levels = min(_RADIX_BITS, depth)
        room = -(-depth // levels)
        matrices, lows = (
            np.zeros((room, 2**levels, 2**levels), np.float32),
            np.zeros(room, np.int32),
        )
        for index, done in enumerate(range(0, b, levels)):
            # The last window of bits reaches back over some that are done, to stay in the table.
            lows[index] = low = max(0, min(done, b - levels))
            active = 2 ** (min(b, low + levels) - done)
            within = np.kron(_butterfly(active, inverse), np.eye(2 ** (done - low)))
            matrices[index] = np.kron(np.eye(2**levels // len(within)), within)
        return _Passes(matrices, lows, np.int32(-(-b // levels)))


@kernel("values")
def _transform_in_place(
    values: jax.Array, passes: _Passes, groups: Int, device: Device
) -> jax.Array:
    """For a CPU, or a table too large to copy: only the live rows, in place, a block at a time."""
    radix = passes.matrices.shape[1]

    def mix(turn: jax.Array, block: Block, values: jax.Array) -> jax.Array:
        matrix, low = blocks.entry(passes.matrices, turn), blocks.entry(passes.lows, turn)
        group, member = block.rows[None], lax.iota(np.int32, radix)[:, None]
        above = group >> low << low
        rows = (above * radix | member << low | group - above).reshape(-1)
        mixed = jnp.dot(matrix, blocks.take(values, rows).reshape(radix, -1), precision=EXACT)
        return blocks.put(values, rows, mixed.reshape(-1, COLUMNS))

    size = device.block(_ROW_BLOCK, len(values)) // radix
    return blocks.over_grid(mix, values, passes.used, groups, size, len(values) // radix)


@functools.cache
def _digit_matrices(b: int, depth: int, inverse: bool = False) -> tuple[np.ndarray, ...]:
    """What the transform of b bits does to each digit of a cell's number, the highest first."""
    matrices = [np.eye(COLUMNS, dtype=np.float32)]
    for low in range(0, depth, _RADIX_BITS):
        size = 2 ** min(_RADIX_BITS, depth - low)
        active = min(size, 2 ** max(0, b - low))
        matrices.append(
            np.kron(np.eye(size // active, dtype=np.float32), _butterfly(active, inverse))
        )
    return tuple(reversed(matrices))


@kernel("values")
def _transform_whole(values: jax.Array, matrices: tuple[Array, ...]) -> jax.Array:
    """An accelerator's form: all rows, with no loop. A product moves the first digit to the end."""
    cells = values
    for matrix in matrices:
        leading = cells.reshape(len(matrix), -1)
        cells = lax.dot_general(leading, matrix, (([0], [0]), ([], [])), precision=EXACT)
    return cells.reshape(values.shape)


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
    size, capacity = _term_block(h, device), len(h.values)
    tables, packed = blocks.over_grid(remove, start, cosets.tables, h.size, size, capacity)
    return tables, Places(packed)


@kernel("tables")
def read_joined(
    tables: jax.Array, h: Polynomial, cosets: Cosets, device: Device
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Finish the sketches of f - h that some joined tables of f make.

    Also gives a few numbers whose largest is max |U| over them all, and float32[hashes, capacity]:
    each sketch's χ_S(d) U(AS) for each term of h.
    """
    rows, size = cosets.tables << cosets.b, device.block(_ROW_BLOCK, len(tables))
    capacity = len(h.values)
    Carry = tuple[jax.Array, jax.Array]

    def across(block: Block, tables: jax.Array) -> jax.Array:
        mixed = jnp.matmul(block.read(tables), hadamard(COLUMNS) / COLUMNS, precision=EXACT)
        return block.write(tables, mixed)

    # A table's first turn takes h out, and its second reads what is left. One body compiles faster.
    def visit(turn: jax.Array, block: Block, carry: Carry) -> Carry:
        table = turn >> 1
        shifts = blocks.entry(cosets.shifts, table)
        columns = blocks.take(shifts, 1 << np.arange(_COLUMN_BITS, dtype=np.int32)) ^ shifts[:1]
        points = jnp.concatenate([shifts[:1], columns, blocks.entry(cosets.basis, table)])
        place = bits.pack_word(parities(block.read(h.words), points, device)).astype(jnp.int32)
        cells, signs = (table << cosets.b) * COLUMNS + (place >> 1), bits.signs(bits.is_odd(place))
        known = jnp.where(bits.is_odd(turn), 0, block.read(h.values)) * signs
        flat = blocks.add(carry[0], cells, -known)
        samples = blocks.take(flat, cells) * signs
        return flat, blocks.overwrite(carry[1], samples[None], table, block.start)

    def include(block: Block, loudest: jax.Array) -> jax.Array:
        return jnp.maximum(loudest, jnp.where(block.live[:, None], jnp.abs(block.read(tables)), 0))

    tables = blocks.over_blocks(across, tables, rows, size, len(tables))
    start = tables.reshape(-1), jnp.zeros((len(cosets.basis), capacity), jnp.float32)
    terms = min(_term_block(h, device), _JOINED_BLOCK)
    flat, samples = blocks.over_grid(visit, start, 2 * cosets.tables, h.size, terms, capacity)
    tables, loudest = flat.reshape(tables.shape), jnp.zeros((size, COLUMNS), jnp.float32)
    loudest = blocks.over_blocks(include, loudest, rows, size, len(tables))
    return tables, loudest if device.is_cpu else loudest.max(axis=1), samples


def _term_block(h: Polynomial, device: Device) -> int:
    capacity, width = h.words.shape
    return device.block(min(_TERM_BLOCK, bits.ceil_pow2(_BLOCK_WORDS / width)), capacity)


def examples(shapes: Shapes) -> tuple[jax.ShapeDtypeStruct, Polynomial, Cosets]:
    """A table, a polynomial and cosets, as arguments to lower a program with."""
    h = Polynomial.pad(np.zeros((0, 0), np.uint32), np.zeros(0), shapes.terms, shapes.width)
    return jax.ShapeDtypeStruct((shapes.rows, COLUMNS), np.float32), h, nowhere(shapes)


def programs(shapes: Shapes) -> Iterator[jax.stages.Lowered]:
    """What `blank` and `of_residual` run, for `compiling`."""
    table, h, cosets = examples(shapes)
    yield blocks.zeros.lower(table.shape, jnp.float32)
    if _goes_whole(shapes.rows, shapes.device):
        yield _transform_whole.lower(table, _digit_matrices(0, shapes.depth))
    else:
        yield _transform_in_place.lower(table, _Passes.of(0, shapes.depth), cosets.b, shapes.device)
    yield subtract.lower(table, h, np.float32(1), cosets, shapes.device)
