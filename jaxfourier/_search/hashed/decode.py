"""The descent: read the subset that dominates each live bucket, 32 shifts at a time."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfourier._kernels import bits, blocks, loops, sketch
from jaxfourier._kernels.blocks import Array, Block, Int, Real
from jaxfourier._kernels.compiler import kernel
from jaxfourier._kernels.device import Device
from jaxfourier._kernels.polynomial import Polynomial
from jaxfourier._kernels.shapes import COLUMNS, Shapes
from jaxfourier._kernels.sketch import Cosets, Locations
from jaxfourier._search.hashed import bch, codes, convolutional, folds, hashes, scrambler
from jaxfourier._search.hashed.codes import Code

# Noise explains a share ρ² of m readings with chance about (1 - ρ²)^((m - 1)/2). So with this many
# bits beyond the message's, few lanes of noise fit any of the codewords.
_SPARE_BITS = 4
_UNDERRATED = 1.7  # a bucket may be this much clearer than its survey showed
_LANE_BLOCK = 16  # with both signs, the decoder's choices fill one word
_ACCELERATOR_WORDS = 2**15  # of subsets decoded at once: all the lanes of a first class


class Message(NamedTuple):
    """A `Code` as traced values, so that one program serves them all."""

    low_degree: np.bool_
    n: Int
    known: Int
    length: Int
    shifts: Int
    least_share: Real  # of a lane's energy, that its codeword must explain
    windows: Array  # the scrambler's
    field: bch.Field | None  # None where the shortcut is never taken

    @classmethod
    def of(cls, code: Code, shapes: Shapes) -> "Message":
        sizes = np.int32(code.n), np.int32(code.known), np.int32(code.length), np.int32(code.shifts)
        share = np.float32(1 - 2 ** (-2 * (code.length + _SPARE_BITS) / (code.shifts - 1)))
        # Padding-free shapes serve only a trace, which never takes the shortcut.
        has_field = shapes.padded and codes.has_shortcut(32 * shapes.width)
        field = bch.field(code.n, shapes.width) if has_field else None
        return cls(np.bool_(code.low_degree), *sizes, share, scrambler.windows(shapes.width), field)


def readings_shape(shapes: Shapes) -> tuple[int, int, int]:
    """Room for each lane's bucket at every shift of the longest code, by the decoder's blocks.

    A reading is the bits of a bfloat16, since a CPU converts a whole array of that type to write.
    """
    parts = convolutional.PARTS if shapes.padded else convolutional.HALF_RATE
    on_accelerator = bits.floor_pow2(_ACCELERATOR_WORDS / shapes.width)
    size = shapes.device.block(_LANE_BLOCK, shapes.slots, on_accelerator)
    return shapes.slots // size, COLUMNS * _longest(shapes.width, parts), size


def _longest(width: int, parts: int) -> int:
    """The most tables in a code of so many parts."""
    return Code(32 * width, 0).with_parts(parts).tables


@kernel()
def spell(shifts: Array, basis: Array, message: Message, first: Int) -> jax.Array:
    """The shifts of the descent's tables from `first` on, for a survey's shifts and hash."""
    room, _, width = shifts.shape
    tables = min(room, _longest(width, convolutional.PARTS))
    position = (first * COLUMNS + lax.iota(np.int32, tables * COLUMNS))[None]
    back = lax.iota(np.int32, convolutional.MEMORY + 1)[:, None]
    output, step = convolutional.source(position, message.length)
    taps = blocks.take(convolutional.TAPS, output[0]).T
    bit = step - back
    used = taps & (bit >= 0) & (bit < message.length)
    # The scrambler starts at the first open variable.
    sets = scrambler.checks(message.windows, bit + message.known)
    sets &= ~bits.pack(lax.iota(np.int32, 32 * width) < message.known)[None, None]
    if message.field is not None:
        sets = jnp.where(message.low_degree, blocks.take(message.field.checks, bit), sets)
    offsets = bits.xor_reduce(jnp.where(used[..., None], sets, 0), 0)
    offsets ^= sketch.span(jnp.asarray(basis)[:1], _dither(position[0]))
    offsets = jnp.pad(offsets.reshape(tables, COLUMNS, width), ((0, room - tables), (0, 0), (0, 0)))
    return offsets ^ shifts[:1, :1]


def _dither(places: jax.Array) -> jax.Array:
    """The rows of the hash to add to each shift, as if at random, and none to the first.

    A lane knows what they do to its sign. They scatter the signs of the buckets folded onto it,
    which a run of shifts would otherwise see as one bias.
    """
    mixed = places.astype(jnp.uint32) * np.uint32(folds.GOLDEN)
    return ((mixed ^ mixed >> 15) * np.uint32(folds.GOLDEN) >> 7).astype(jnp.int32)


@kernel("readings")
def record(
    readings: jax.Array,
    tables: jax.Array,
    buckets: Array,
    lanes: Int,
    b: Int,
    count: Int,
    first: Int,
    device: Device,
) -> jax.Array:
    """Keep what the first `lanes` of these buckets show in `count` tables of 2^b rows."""
    size = readings.shape[2]

    def read(table: jax.Array, block: Block, readings: jax.Array) -> jax.Array:
        rows = blocks.take(tables, table << b | block.read(buckets))
        seen = lax.bitcast_convert_type(rows.T.astype(jnp.bfloat16), np.uint16)
        corner = block.start >> bits.log2(size), (first + table) * COLUMNS
        return blocks.overwrite(readings, seen[None], *corner)

    return blocks.over_grid(read, readings, count, lanes, size, len(buckets))


@kernel("places")
def propose(
    readings: jax.Array,
    h: Polynomial,
    places: Locations,
    frontier: Array,
    lanes: Int,
    cosets: Cosets,
    message: Message,
    device: Device,
) -> tuple[Polynomial, Locations]:
    """Append to h, as candidates of value zero, the decoded subsets that lie in their buckets."""
    capacity, width = h.words.shape
    Carry = tuple[Polynomial, Locations]

    def decode(block: Block, carry: Carry) -> Carry:
        h, places = carry
        buckets = block.read(frontier)
        seen = blocks.entry(readings, block.start >> bits.log2(block.size))
        soft = lax.bitcast_convert_type(seen, jnp.bfloat16).astype(jnp.float32)
        dither = _dither(lax.iota(np.int32, len(soft)))[:, None] & buckets[None]
        soft *= bits.signs(bits.parity(dither))
        subsets, fits = _open_variables(soft, message, width, device)
        misses = sketch.locate(subsets, cosets, np.int32(0), device).buckets ^ buckets
        first = hashes.first_variables(cosets.basis, jnp.minimum(message.known, message.n), misses)
        subsets |= jnp.pad(first[:, None], ((0, 0), (0, width - 1)))
        found = sketch.locate(subsets, cosets, np.int32(0), device)
        landed = block.live & fits & (found.buckets == buckets)
        slots, size = blocks.append_indices(h.size, landed, capacity)
        return (
            Polynomial(blocks.put(h.words, slots, subsets), h.values, size),
            Locations(blocks.put(places.packed, slots, found.packed)),
        )

    return blocks.over_blocks(decode, (h, places), lanes, readings.shape[2], len(frontier))


def clearest_first(snr: Array, code: Code, folds: int, lanes: int) -> tuple[Array, Int]:
    """A bucket for each lane, and how many of them the code may read after so many folds.

    A host that has the ratios spares the device a sort.
    """
    least = code.snr * 2**folds / _UNDERRATED
    if not isinstance(snr, np.ndarray):
        clearest, buckets = lax.top_k(snr, lanes)
        return buckets, jnp.sum(clearest >= least, dtype=jnp.int32)
    live = np.flatnonzero(snr >= least).astype(np.int32)
    live = live[np.argsort(-snr[live], kind="stable")][:lanes]
    return np.pad(live, (0, lanes - len(live))), np.int32(len(live))


def _open_variables(
    soft: jax.Array, message: Message, width: int, device: Device
) -> tuple[jax.Array, jax.Array]:
    """float32[shifts, lanes] -> uint32[lanes, width], and whether each fits better than noise."""
    longest, field = 32 * width, message.field
    read, product = convolutional.decode(soft, message.length, message.shifts, longest, device)
    sent = lax.iota(np.int32, len(soft))[:, None] < message.shifts
    energy = blocks.reduce(jnp.where(sent, soft * soft, 0), lax.add, 0)
    fits = product * product >= message.least_share * jnp.float32(message.shifts) * energy

    def whole() -> jax.Array:
        bit = lax.iota(np.int32, longest) - message.known
        is_open = (bit >= 0) & (bit < message.length)
        return bits.pack(blocks.take(scrambler.undo(read), bit).T & is_open[None])

    if field is None:
        return whole(), fits
    return loops.branch(message.low_degree, lambda: bits.pack(bch.decode(read, field)), whole), fits
