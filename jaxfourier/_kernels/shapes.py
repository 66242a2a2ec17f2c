"""Every shape that a compiled program depends on, rounded up to a few size classes.

n, θ, δ and `bound` reach the programs as traced values, so one class compiles once.
"""

import dataclasses
import math

from jaxfourier._kernels import bits
from jaxfourier._kernels.device import Device, Sizing

COLUMN_BITS = 5
COLUMNS = 2**COLUMN_BITS  # sketches in a table, so that the signs of one bucket fill one word

# What a search of one output holds for each row, at its peak: 128 bytes of its table, 64 of a
# descent's, and what it works out for each bucket.
ROW_BYTES = 256

_ROUND_BITS = 2**21  # points times variables that take a CPU as long as a round's fixed costs
_ROUND_SECONDS = 0.002  # those costs on an accelerator: a few hundred launches of kernels
_LARGE_CHUNK = 8  # times the chunk of a first round
_LEAST_POINTS = 256  # with under 8 buckets, even a few terms collide
LEAST_WIDTH = 5  # classes end at n = 160, 320, 640, ..., clear of the usual 128, 256, 1000
_LEAST_ROWS = 2**15  # the first class, for θ over 1/128; spare rows take no time
_FIRST_TERMS = 2**14  # few searches find more
# Many outputs have a table each. Spare rows are then cut, to this many in all or this many each.
_SHARED_ROWS, _FEWEST_ROWS = 2**16, 2**10
_FIRST_BYTES = 2**28  # for the tables and the terms of all outputs
_MOST_FIRST_ROWS = 2**19  # for all outputs; past this, a table grows only once a search needs it
_MOST_ROWS = 2**25  # so that an int32 numbers every point of a table
_GROWTH = 4  # from one class to the next: few steps, since each compiles again
_LARGE = 2**20  # from here on, spare memory is dearer than compiling, and sizes only double
_COPIES = 4  # times the memory, where tables are copied for a mesh or for each output
_TERM_WORDS = 2**20  # 4 MB of subsets, which each round copies
_FIRST_READINGS, _MOST_READINGS = 2**22, 2**27  # a descent's bfloat16 values: 8 MB and 256 MB
_MOST_HASHES = 32  # each gives a sample for every slot of h
_ROWS_PER_LANE = 16  # a descent reads a bucket of noise in about 30
_LEAST_LANES = 16  # one block of the decoder


@dataclasses.dataclass(frozen=True)
class Shapes:
    """The static sizes of a hashed search and its certificate."""

    device: Device
    width: int  # words in a subset
    rows: int  # buckets that a table has room for
    terms: int  # slots for the polynomial h
    lanes: int  # buckets that a descent reads
    tables: int  # the most that one launch of f fills
    outputs: int  # that are searched in step
    # These four are no part of the class: no kernel depends on them.
    most_rows: int = dataclasses.field(compare=False)  # that each output has the memory for
    chunk: int = dataclasses.field(compare=False)  # points that are answered together
    large_chunk: int = dataclasses.field(compare=False)  # likewise, where a query has so many
    least_bits: int = dataclasses.field(compare=False)  # of a hash that is worth a round
    padded: bool = True  # whether these are a class's sizes, or one search's own

    @classmethod
    def for_search(
        cls, sizing: Sizing, theta: float, budget: float = math.inf, all_in_step: bool = False
    ) -> "Shapes":
        """A class that only a search under heavy noise outgrows.

        Outputs go in runs that the memory has half as many for, unless they must be `all_in_step`.
        """
        device, width = sizing.device, width_class(sizing.n)
        buckets = min(4 / theta**2, budget / COLUMNS)
        needed, first = bits.ceil_pow2(buckets), _LEAST_ROWS
        if is_long := buckets >= 2 * _LEAST_ROWS:
            first = _grown(first, min(needed, _MOST_FIRST_ROWS // sizing.outputs))
        most = _most_rows(sizing)
        outputs = sizing.outputs if all_in_step else min(sizing.outputs, max(1, most // needed))
        if most < outputs * _LEAST_LANES * 4:
            raise ValueError(
                f"this device has the memory for {most // (_LEAST_LANES * 4):,} outputs at a time, "
                f"not {outputs:,}; split them up"
            )
        while outputs * first > _SHARED_ROWS and first // _GROWTH >= max(needed, _FEWEST_ROWS):
            first //= _GROWTH
        # Outputs that cannot take turns start small, since most of them pass before they grow.
        while (
            all_in_step
            and outputs * first * (ROW_BYTES + 8 * width) > _FIRST_BYTES
            and first > _LEAST_POINTS
        ):
            first //= _GROWTH
        rows = min(first, most := bits.floor_pow2(most / outputs))
        terms = min(rows, max(_FIRST_TERMS, rows // 4), bits.floor_pow2(_TERM_WORDS / width))
        lanes = min(rows // 4, _lanes(width, _FIRST_READINGS * max(1, rows // _LEAST_ROWS)))
        # The smallest table should dwarf a round's fixed costs, yet stay small beside the job.
        if device.is_cpu:
            wanted = min(needed / 4, _ROUND_BITS / max(1, sizing.n))
            room = min(rows / 4, _ROUND_BITS / (16 * width))  # for the least n of the class
        else:
            launches = min(2 + sizing.turns, 16)  # an f with loops needs more points to dwarf them
            wanted = sizing.chunk(min(launches * needed, _ROUND_SECONDS / sizing.seconds()))
            room = Sizing(device, 16 * width).chunk(2 * rows)
        tables = bits.floor_pow2(max(_LEAST_POINTS, room) / COLUMNS)
        least = min(max(_LEAST_POINTS, wanted), COLUMNS * tables, budget / 16)
        b = bits.log2(bits.floor_pow2(least / COLUMNS))
        chunk = sizing.chunk(COLUMNS << b)
        # A second size compiles f again, which only an accelerator's launches are worth.
        large = chunk if device.is_cpu else sizing.chunk(_LARGE_CHUNK * chunk)
        # A cipher's queries cost so little that spare words would add a third to a long search.
        if is_long and not sizing.unpacks and bits.word_count(sizing.n) <= 2:
            width = bits.word_count(sizing.n)
        return cls(device, width, rows, terms, lanes, tables, outputs, most, chunk, large, b)

    @classmethod
    def exact(cls, sizing: Sizing, capacity: int) -> "Shapes":
        """Sizes with no padding, for a search inside the caller's own program."""
        device, width = sizing.device, bits.word_count(sizing.n)
        lanes = min(capacity // 4, _lanes(width, _MOST_READINGS))
        chunk, b = sizing.chunk(COLUMNS * capacity), bits.log2(capacity)
        return cls(device, width, capacity, capacity, lanes, 1, 1, capacity, chunk, chunk, b, False)

    @property
    def depth(self) -> int:
        """The most bits that a hash can have."""
        return bits.log2(self.rows)

    @property
    def hashes(self) -> int:
        """The most tables with a hash of their own that one launch of f fills."""
        return min(self.tables, _MOST_HASHES)

    @property
    def most_terms(self) -> int:
        """A term takes 4(32 + width) bytes with its samples, in up to 8 arrays."""
        fitting = self.device.memory / (32 * (COLUMNS + self.width)) / self.outputs
        return min(bits.floor_pow2(fitting), self.most_rows)

    def descent_rows(self, b: int) -> int:
        """Room for a descent's tables. They lie beside the survey's, which may fill the memory."""
        return max(2**b, min(self.rows, self.most_rows // 2, _LARGE))

    def holding(self, *, rows: int = 0, terms: int = 0, lanes: int = 0) -> "Shapes":
        """The least class from this one on with that much room, as far as memory allows."""
        rows = min(_grown(self.rows, rows), self.most_rows)
        if rows > self.rows:  # the rest grows with them, lest it compile twice
            lanes = max(lanes, rows // _ROWS_PER_LANE)
            terms = max(terms, min(rows // _ROWS_PER_LANE, _TERM_WORDS // self.width // _GROWTH))
        lanes = min(_grown(self.lanes, lanes), rows // 4, _lanes(self.width, _MOST_READINGS))
        return dataclasses.replace(self, rows=rows, terms=_grown(self.terms, terms), lanes=lanes)


def width_class(n: int) -> int:
    """Words for n variables. The bits past n are zero in every subset."""
    return LEAST_WIDTH * bits.ceil_pow2(bits.word_count(n) / LEAST_WIDTH)


def _grown(size: int, needed: int) -> int:
    while size < needed:
        size *= _GROWTH if size < _LARGE else 2
    return size


def _most_rows(sizing: Sizing) -> int:
    copies = _COPIES if sizing.outputs > 1 or sizing.on_mesh else 1
    return min(_MOST_ROWS, bits.floor_pow2(sizing.device.memory / (copies * ROW_BYTES)))


def _lanes(width: int, readings: int) -> int:
    """The longest code reads four shifts for each variable."""
    return max(_LEAST_LANES, bits.floor_pow2(readings / (4 * 32 * width)))
