"""A descent's kernels, which read the subset that dominates each bucket of the frontier.

`encode` makes the shifts, `record` keeps the buckets' values at them (the *readings*), and
`propose` decodes those into subsets.
"""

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
from jaxfourier._search.hashed import bch, coarsening, codes, convolutional, hashes, scrambler
from jaxfourier._search.hashed.codes import Code

# A given codeword explains a share ρ² of m readings of noise with probability about
# (1 - ρ²)^((m - 1)/2). `least_share` sets that to 2^-4 over the number of codewords.
_SPARE_BITS = 4
# A bucket is decoded even if its signal-to-noise ratio seems this many times too low for the code.
# That takes no queries, and under a tight budget it finds more terms.
_UNDERRATED = 1.7
_CPU_BLOCK = 16  # buckets decoded at once; with both signs, Viterbi's choices fill one word
_ACCELERATOR_WORDS = 2**15  # words of subsets decoded at once: all, in the first size class


class TracedCode(NamedTuple):
    """A `Code` as traced values, so that one program serves them all."""

    low_degree: np.bool_
    n: Int
    known: Int
    length: Int
    shifts: Int
    least_share: Real  # the share of a bucket's energy that its codeword must explain
    windows: Array  # the scrambler's
    gf: bch.GaloisField | None  # None in a size class that never uses the BCH code

    @classmethod
    def of(cls, code: Code, shapes: Shapes) -> "TracedCode":
        sizes = np.int32(code.n), np.int32(code.known), np.int32(code.length), np.int32(code.shifts)
        share = np.float32(1 - 2 ** (-2 * (code.length + _SPARE_BITS) / (code.shifts - 1)))
        # Only `jaxfourier.pure` has shapes with no padding, and it never uses the BCH code.
        has_bch = shapes.padded and codes.uses_bch(32 * shapes.width)
        gf = bch.galois_field(code.n, shapes.width) if has_bch else None
        return cls(np.bool_(code.low_degree), *sizes, share, scrambler.windows(shapes.width), gf)


def readings_shape(shapes: Shapes) -> tuple[int, int, int]:
    """(blocks, shifts, buckets in a block), for the largest frontier and the longest code.

    A reading is a bfloat16 stored as uint16, since to write into an array of bfloat16 a CPU would
    convert all of it.
    """
    parts = convolutional.PARTS if shapes.padded else convolutional.HALF_RATE
    on_accelerator = bits.floor_pow2(_ACCELERATOR_WORDS / shapes.width)
    size = shapes.device.block(_CPU_BLOCK, shapes.slots, on_accelerator)
    return shapes.slots // size, COLUMNS * _longest(shapes.width, parts), size


def _longest(width: int, parts: int) -> int:
    """The most tables in a code of so many parts."""
    return Code(32 * width, 0).with_parts(parts).tables


@kernel()
def encode(shifts: Array, basis: Array, code: TracedCode, first: Int) -> jax.Array:
    """The shifts uint32[tables, 32, width] of a descent, from its table number `first` on.

    Shift i is d ⊕ g, where d is the survey's first shift and the parity of S with g is bit i of
    the codeword of S, up to `_dither`. `shifts` and `basis` are the survey's.
    """
    capacity, _, width = shifts.shape
    tables = min(capacity, _longest(width, convolutional.PARTS))
    position = (first * COLUMNS + lax.iota(np.int32, tables * COLUMNS))[None]
    back = lax.iota(np.int32, convolutional.MEMORY + 1)[:, None]
    output, step = convolutional.output_and_step(position, code.length)
    taps = blocks.take(convolutional.TAPS, output[0]).T
    bit = step - back
    used = taps & (bit >= 0) & (bit < code.length)
    # The scrambler starts at the first open variable.
    sets = scrambler.checks(code.windows, bit + code.known)
    sets &= ~bits.pack(lax.iota(np.int32, 32 * width) < code.known)[None, None]
    if code.gf is not None:
        sets = jnp.where(code.low_degree, blocks.take(code.gf.checks, bit), sets)
    offsets = bits.xor_reduce(jnp.where(used[..., None], sets, 0), 0)
    offsets ^= sketch.span(jnp.asarray(basis)[:1], _dither(position[0]))
    offsets = jnp.pad(
        offsets.reshape(tables, COLUMNS, width), ((0, capacity - tables), (0, 0), (0, 0))
    )
    return offsets ^ shifts[:1, :1]


def _dither(indices: jax.Array) -> jax.Array:
    """A pseudorandom set of the hash's rows to add to each of these shifts, and none to shift 0.

    Adding rows flips a bucket's sign in a known way, which `propose` undoes. The other buckets that
    were merged with it are flipped differently, so they act as noise and not as a steady bias.
    """
    mixed = indices.astype(jnp.uint32) * np.uint32(coarsening.GOLDEN)
    return ((mixed ^ mixed >> 15) * np.uint32(coarsening.GOLDEN) >> 7).astype(jnp.int32)


@kernel("readings")
def record(
    readings: jax.Array,
    tables: jax.Array,
    buckets: Array,
    live: Int,
    b: Int,
    count: Int,
    first: Int,
    device: Device,
) -> jax.Array:
    """Copy the values of the first `live` of these buckets from `count` tables of 2^b rows.

    They are stored in `readings` as the code's tables from number `first` on.
    """
    size = readings.shape[2]

    def read(table: jax.Array, block: Block, readings: jax.Array) -> jax.Array:
        rows = blocks.take(tables, table << b | block.read(buckets))
        seen = lax.bitcast_convert_type(rows.T.astype(jnp.bfloat16), np.uint16)
        corner = block.start >> bits.log2(size), (first + table) * COLUMNS
        return blocks.overwrite(readings, seen[None], *corner)

    return blocks.over_grid(read, readings, count, live, size, len(buckets))


@kernel("locations")
def propose(
    readings: jax.Array,
    h: Polynomial,
    locations: Locations,
    frontier: Array,
    live: Int,
    cosets: Cosets,
    code: TracedCode,
    device: Device,
) -> tuple[Polynomial, Locations]:
    """Append to h, as candidates of value zero, the decoded subsets that lie in their buckets."""
    capacity, width = h.words.shape
    Carry = tuple[Polynomial, Locations]

    def decode(block: Block, carry: Carry) -> Carry:
        h, locations = carry
        buckets = block.read(frontier)
        seen = blocks.entry(readings, block.start >> bits.log2(block.size))
        soft = lax.bitcast_convert_type(seen, jnp.bfloat16).astype(jnp.float32)
        dither = _dither(lax.iota(np.int32, len(soft)))[:, None] & buckets[None]
        soft *= bits.signs(bits.parity(dither))
        subsets, fits = _open_variables(soft, code, width, device)
        misses = sketch.locate(subsets, cosets, np.int32(0), device).buckets ^ buckets
        first = hashes.first_variables(cosets.basis, jnp.minimum(code.known, code.n), misses)
        subsets |= jnp.pad(first[:, None], ((0, 0), (0, width - 1)))
        found = sketch.locate(subsets, cosets, np.int32(0), device)
        landed = block.live & fits & (found.buckets == buckets)
        slots, size = blocks.append_indices(h.size, landed, capacity)
        return (
            Polynomial(blocks.put(h.words, slots, subsets), h.values, size),
            Locations(blocks.put(locations.packed, slots, found.packed)),
        )

    return blocks.over_blocks(decode, (h, locations), live, readings.shape[2], len(frontier))


def choose_frontier(snr: Array, code: Code, merges: int, capacity: int) -> tuple[Array, Int]:
    """The buckets with the highest `snr`, as int32[capacity], and how many are worth decoding.

    Each of the `merges` doubles the noise. If `snr` is on the host, the device is spared a sort.
    """
    least = code.required_snr * 2**merges / _UNDERRATED
    if not isinstance(snr, np.ndarray):
        clearest, buckets = lax.top_k(snr, capacity)
        return buckets, jnp.sum(clearest >= least, dtype=jnp.int32)
    live = np.flatnonzero(snr >= least).astype(np.int32)
    live = live[np.argsort(-snr[live], kind="stable")][:capacity]
    return np.pad(live, (0, capacity - len(live))), np.int32(len(live))


def _open_variables(
    soft: jax.Array, code: TracedCode, width: int, device: Device
) -> tuple[jax.Array, jax.Array]:
    """Decode readings float32[shifts, batch] into subsets uint32[batch, width].

    The variables that a bucket gives are left out. Also returns bool[batch]: whether each codeword
    fits its readings better than it would fit noise.
    """
    longest, gf = 32 * width, code.gf
    read, product = convolutional.decode(soft, code.length, code.shifts, longest, device)
    sent = lax.iota(np.int32, len(soft))[:, None] < code.shifts
    energy = blocks.reduce(jnp.where(sent, soft * soft, 0), lax.add, 0)
    fits = product * product >= code.least_share * jnp.float32(code.shifts) * energy

    def whole() -> jax.Array:
        bit = lax.iota(np.int32, longest) - code.known
        is_open = (bit >= 0) & (bit < code.length)
        return bits.pack(blocks.take(scrambler.undo(read), bit).T & is_open[None])

    if gf is None:
        return whole(), fits
    return loops.branch(code.low_degree, lambda: bits.pack(bch.decode(read, gf)), whole), fits
