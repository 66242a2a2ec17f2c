"""The descent: read the subset that dominates each live bucket, 32 shifts at a time."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfourier._kernels import bits, blocks, loops, sketch
from jaxfourier._kernels.blocks import Array, Block, Int
from jaxfourier._kernels.compiler import kernel
from jaxfourier._kernels.device import Device
from jaxfourier._kernels.polynomial import Polynomial
from jaxfourier._kernels.shapes import COLUMNS, Shapes
from jaxfourier._kernels.sketch import Cosets, Places
from jaxfourier._search.hashed import bch, codes, convolutional, scrambler

_LANE_BLOCK = 16  # with both signs, the decoder's choices fill one word
_ACCELERATOR_WORDS = 2**15  # of subsets decoded at once: all the lanes of a first class


class Message(NamedTuple):
    """A `Code` as traced values, so that one program serves them all."""

    low_degree: np.bool_
    noisy: np.bool_
    length: Int
    shifts: Int
    windows: Array  # the scrambler's
    field: bch.Field | None  # None where the shortcut is never taken

    @classmethod
    def of(cls, code: codes.Code, n: int, width: int, field: bch.Field | None) -> "Message":
        sizes = np.int32(code.message_length(n)), np.int32(code.shifts(n))
        return cls(
            np.bool_(code.low_degree), np.bool_(code.noisy), *sizes, scrambler.windows(width), field
        )


def readings_shape(shapes: Shapes) -> tuple[int, int]:
    """Room for each lane's bucket at every shift of the longest code."""
    parts = convolutional.PARTS if shapes.padded else convolutional.LEAST_PARTS
    return COLUMNS * codes.Code.coded(32 * shapes.width, False, parts).tables, shapes.lanes


@kernel()
def spell(shifts: Array, message: Message, first: Int) -> jax.Array:
    """The shifts of the descent's tables from `first` on, around the survey's first shift."""
    tables, _, width = shifts.shape
    position = (first * COLUMNS + lax.iota(np.int32, tables * COLUMNS))[None]
    back = lax.iota(np.int32, convolutional.MEMORY + 1)[:, None]
    output, step = convolutional.source(position, message.length)
    taps = blocks.take(convolutional.TAPS, output[0]).T
    bit = jnp.where(message.noisy, step - back, position)
    used = jnp.where(message.noisy, taps, back == 0) & (bit >= 0) & (bit < message.length)
    sets = jnp.where(
        message.noisy, scrambler.checks(message.windows, bit), bits.singletons(bit, width)
    )
    if message.field is not None:
        sets = jnp.where(message.low_degree, blocks.take(message.field.checks, bit), sets)
    offsets = bits.xor_reduce(jnp.where(used[..., None], sets, 0), 0)
    return offsets.reshape(shifts.shape) ^ shifts[:1, :1]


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

    def read(table: jax.Array, block: Block, readings: jax.Array) -> jax.Array:
        rows = blocks.take(tables, table << b | block.read(buckets))
        seen = rows.T.astype(readings.dtype)
        return blocks.overwrite(readings, seen, (first + table) * COLUMNS, block.start)

    size = device.block(64, len(buckets))
    return blocks.over_grid(read, readings, count, lanes, size, len(buckets))


@kernel("places")
def propose(
    readings: jax.Array,
    table: jax.Array,
    h: Polynomial,
    places: Places,
    frontier: Array,
    lanes: Int,
    cosets: Cosets,
    message: Message,
    device: Device,
) -> tuple[Polynomial, Places, jax.Array]:
    """Append to h, as candidates of value zero, the decoded subsets that lie in their buckets.

    Also returns a few numbers whose largest is the highest degree among them, or -1.
    """
    capacity, width = h.words.shape
    Carry = tuple[Polynomial, Places, jax.Array]

    def decode(block: Block, carry: Carry) -> Carry:
        h, places, degrees = carry
        buckets = block.read(frontier)
        # The survey's first shift is the base of all these, and gives the coefficient's sign.
        signs = bits.signs(blocks.take(table, buckets)[:, 0] < 0)
        soft = block.read(readings, 1).astype(jnp.float32) * signs[None]
        subsets = _subsets(soft, message, width, device)
        found = sketch.locate(subsets, cosets, np.int32(0), device)
        landed = block.live & (found.buckets == buckets)
        slots, size = blocks.slots_after(h.size, landed, capacity)
        degree = jnp.where(
            landed, blocks.reduce(lax.population_count(subsets).astype(jnp.int32), lax.add), -1
        )
        return (
            Polynomial(blocks.put(h.words, slots, subsets), h.values, size),
            Places(blocks.put(places.packed, slots, found.packed)),
            lax.max(degrees, degree),
        )

    size = device.block(_LANE_BLOCK, len(frontier), bits.floor_pow2(_ACCELERATOR_WORDS / width))
    start = h, places, jnp.full(size, -1, jnp.int32)
    return blocks.over_blocks(decode, start, lanes, size, len(frontier))


def loudest_first(power: Array, lanes: int) -> Array:
    """A bucket for each lane. A host that has read `power` spares the device a sort."""
    if not isinstance(power, np.ndarray):
        return lax.top_k(power, lanes)[1]
    live = np.flatnonzero(power).astype(np.int32)
    live = live[np.argsort(-power[live], kind="stable")][:lanes]
    return np.pad(live, (0, lanes - len(live)))


def _subsets(soft: jax.Array, message: Message, width: int, device: Device) -> jax.Array:
    """float32[shifts, lanes] -> uint32[lanes, width]."""
    longest, field = 32 * width, message.field
    read = loops.branch(
        message.noisy,
        lambda: convolutional.decode(soft, message.length, message.shifts, longest, device),
        lambda: soft[:longest] < 0,
    )

    def whole() -> jax.Array:
        subsets = jnp.where(message.noisy, scrambler.undo(read), read)
        return bits.pack(subsets.T & (lax.iota(np.int32, longest) < message.length)[None])

    if field is None:
        return whole()
    return loops.branch(message.low_degree, lambda: bits.pack(bch.decode(read, field)), whole)
