"""The array shapes of a hashed search, rounded up to a few *size classes*.

n, θ, δ and `bound` reach the programs as traced values, so all searches in one class share their
compiled kernels. Padding takes memory but little time, since kernels loop over the live rows.

Tables and their rows are defined in `sketch`. A *launch* of f is one request for its values, which
may fill several tables.
"""

import dataclasses
import math

from jaxfourier._kernels import bits
from jaxfourier._kernels.device import Device, Sizing

COLUMN_BITS = 5
COLUMNS = 2**COLUMN_BITS  # sketches in a table, so that the signs of one bucket fill one word

# The peak memory of one output's search for each row: 128 bytes of the survey's table, 64 of a
# descent's, and the statistics of each bucket.
ROW_BYTES = 256

LEAST_WIDTH = 5  # words; classes end at n = 160, 320, 640, ..., clear of the common 128, 256, 1000

# Growing from one class to the next.
_GROWTH = 4  # a large factor, since each class compiles again
_LARGE = 2**20  # from this size on, unused memory costs more than compiling, so sizes only double

# Rows. A search starts with enough that it seldom has to grow.
_LEAST_ROWS = 2**15  # the first class, which serves θ over 1/128
_MOST_FIRST_ROWS = 2**19  # for all outputs; past this, a table grows only once a search needs it
_MOST_ROWS = 2**25  # so that an int32 numbers every point of a table
_COPIES = 4  # the factor on `ROW_BYTES` where tables are copied, for a mesh or for many outputs
# Each output has its own table, so with many outputs the rows that θ does not need are cut, down
# to `_SHARED_ROWS` in all or `_FEWEST_ROWS` each.
_SHARED_ROWS, _FEWEST_ROWS = 2**16, 2**10
_FIRST_BYTES = 2**28  # for the first tables and terms of outputs that must all run together

# Terms of h.
_FIRST_TERMS = 2**14  # few searches find more
_TERM_WORDS = 2**20  # limits unused capacity to 4 MB of subsets, since each round copies them

# Slots of a descent. Each holds one bucket, as a bfloat16 *reading* of its value at every shift.
_FIRST_READINGS, _MOST_READINGS = 2**22, 2**27  # 8 MB and 256 MB
_ROWS_PER_SLOT = 16  # about one bucket in 30 passes a descent's threshold by noise alone
_LEAST_SLOTS = 16  # one block of the decoder

# Launches of f. A round has a fixed cost, so very small tables save no time.
_ROUND_BITS = 2**21  # on a CPU, that cost equals making this many points times variables
_ROUND_SECONDS = 0.002  # on an accelerator, it is a few hundred launches of kernels
_LEAST_POINTS = 256  # a table of 8 buckets; in fewer, even a few terms collide
_LARGE_CHUNK = 8  # on an accelerator, a large table's chunk is this many times the first round's
_MOST_HASHES = 32  # limits memory, since each hash of a launch stores a sample for every term


@dataclasses.dataclass(frozen=True)
class Shapes:
    """The static sizes of a hashed search and its certificate."""

    device: Device
    width: int  # words in a subset
    rows: int  # the capacity of a table, in buckets
    terms: int  # the capacity of the polynomial h
    slots: int  # the most buckets that a descent reads
    tables: int  # the most tables that one launch of f fills
    outputs: int  # how many outputs are searched together
    # No kernel depends on the next four, so they are no part of the class.
    most_rows: int = dataclasses.field(compare=False)  # the memory limit on each output's `rows`
    chunk: int = dataclasses.field(compare=False)  # points that are evaluated together
    large_chunk: int = dataclasses.field(compare=False)  # for a query with at least so many points
    least_bits: int = dataclasses.field(compare=False)  # of the smallest hash worth a round
    padded: bool = True  # whether these are a class's sizes, or come from `unpadded`

    @classmethod
    def for_search(
        cls, sizing: Sizing, theta: float, budget: float = math.inf, all_together: bool = False
    ) -> "Shapes":
        """The class in which a search starts. Only a search under heavy noise outgrows it.

        Outputs are searched in groups, as large as the memory allows if each takes 4/θ² rows.
        With `all_together` they form one group.
        """
        width = width_class(sizing.n)
        buckets = min(4 / theta**2, budget / COLUMNS)
        needed, is_long = bits.ceil_pow2(buckets), buckets >= 2 * _LEAST_ROWS
        total_rows = _rows_in_memory(sizing)
        outputs = sizing.outputs
        if not all_together:
            outputs = min(outputs, max(1, total_rows // needed))
        if outputs > (most_outputs := total_rows // (4 * _LEAST_SLOTS)):
            raise ValueError(
                f"this device has the memory for {most_outputs:,} outputs at a time, "
                f"not {outputs:,}; split them up"
            )
        most_rows = bits.floor_pow2(total_rows / outputs)
        rows = _LEAST_ROWS
        if is_long:
            rows = _grown(rows, min(needed, _MOST_FIRST_ROWS // sizing.outputs))
        rows = min(_cut_for_outputs(rows, needed, outputs, width, all_together), most_rows)
        terms = min(rows, max(_FIRST_TERMS, rows // 4), bits.floor_pow2(_TERM_WORDS / width))
        slots = min(rows // 4, _slots(width, _FIRST_READINGS * max(1, rows // _LEAST_ROWS)))
        tables, least_bits = _launch_sizes(sizing, rows, needed, budget)
        device, chunk = sizing.device, sizing.chunk(COLUMNS << least_bits)
        # A second size of chunk compiles f again, which is worth its cost only on an accelerator.
        large = chunk if device.is_cpu else sizing.chunk(_LARGE_CHUNK * chunk)
        # A function of one or two words, such as a cipher, is so cheap to query that padding its
        # points to five words would add a third to a long search.
        if is_long and not sizing.reads_signs and bits.word_count(sizing.n) <= 2:
            width = bits.word_count(sizing.n)
        return cls(
            device, width, rows, terms, slots, tables, outputs, most_rows, chunk, large, least_bits
        )

    @classmethod
    def unpadded(cls, sizing: Sizing, capacity: int) -> "Shapes":
        """Sizes with no padding, for a search inside the caller's own program."""
        device, width = sizing.device, bits.word_count(sizing.n)
        slots = min(capacity // 4, _slots(width, _MOST_READINGS))
        chunk, b = sizing.chunk(COLUMNS * capacity), bits.log2(capacity)
        return cls(device, width, capacity, capacity, slots, 1, 1, capacity, chunk, chunk, b, False)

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
        """The memory limit on `terms`: up to 8 arrays hold 4(32 + width) bytes for each term."""
        fitting = self.device.memory / (32 * (COLUMNS + self.width)) / self.outputs
        return min(bits.floor_pow2(fitting), self.most_rows)

    def descent_rows(self, b: int) -> int:
        """Rows for a descent's tables of 2^b buckets, which share memory with the survey's."""
        return max(2**b, min(self.rows, self.most_rows // 2, _LARGE))

    def with_capacity(self, *, rows: int = 0, terms: int = 0, slots: int = 0) -> "Shapes":
        """The smallest class from this one up with these capacities, as far as memory allows."""
        rows = min(_grown(self.rows, rows), self.most_rows)
        if rows > self.rows:  # grow the others now, to avoid compiling a second time
            slots = max(slots, rows // _ROWS_PER_SLOT)
            terms = max(terms, min(rows // _ROWS_PER_SLOT, _TERM_WORDS // self.width // _GROWTH))
        slots = min(_grown(self.slots, slots), rows // 4, _slots(self.width, _MOST_READINGS))
        return dataclasses.replace(self, rows=rows, terms=_grown(self.terms, terms), slots=slots)


def width_class(n: int) -> int:
    """Words in a subset of n variables, rounded up to a class."""
    return LEAST_WIDTH * bits.ceil_pow2(bits.word_count(n) / LEAST_WIDTH)


def _cut_for_outputs(rows: int, needed: int, outputs: int, width: int, all_together: bool) -> int:
    """`rows`, or those of a smaller class if many outputs would take too much memory."""
    while outputs * rows > _SHARED_ROWS and rows // _GROWTH >= max(needed, _FEWEST_ROWS):
        rows //= _GROWTH
    # Outputs that must all run together may start with fewer rows than `needed`, since most of them
    # finish before their tables have to grow.
    row_bytes = ROW_BYTES + 8 * width
    while all_together and outputs * rows * row_bytes > _FIRST_BYTES and rows > _LEAST_POINTS:
        rows //= _GROWTH
    return rows


def _launch_sizes(sizing: Sizing, rows: int, needed: int, budget: float) -> tuple[int, int]:
    """`Shapes.tables` and `Shapes.least_bits`, for a search that may need `needed` buckets.

    The smallest table should have enough points to outweigh a round's fixed cost, but few beside
    the whole search. `tables` is part of the class, so it follows the class's least n, not f's.
    """
    least_n = 16 * width_class(sizing.n)
    if sizing.device.is_cpu:
        wanted = min(needed / 4, _ROUND_BITS / max(1, sizing.n))
        capacity = min(rows / 4, _ROUND_BITS / least_n)
    else:
        # Each step of a loop in f is a launch, and more launches take more points to outweigh.
        launches = min(2 + sizing.loop_steps, 16)
        wanted = sizing.chunk(min(launches * needed, _ROUND_SECONDS / sizing.seconds()))
        capacity = Sizing(sizing.device, least_n).chunk(2 * rows)
    tables = bits.floor_pow2(max(_LEAST_POINTS, capacity) / COLUMNS)
    points = min(max(_LEAST_POINTS, wanted), COLUMNS * tables, budget / 16)
    return tables, bits.log2(bits.floor_pow2(points / COLUMNS))


def _grown(size: int, needed: int) -> int:
    """The first size in the sequence of classes from `size` that is at least `needed`."""
    while size < needed:
        size *= _GROWTH if size < _LARGE else 2
    return size


def _rows_in_memory(sizing: Sizing) -> int:
    """The most rows that the device can hold, for all outputs together."""
    copies = _COPIES if sizing.outputs > 1 or sizing.on_mesh else 1
    return min(_MOST_ROWS, bits.floor_pow2(sizing.device.memory / (copies * ROW_BYTES)))


def _slots(width: int, readings: int) -> int:
    """How many slots this many readings allow. The longest code has four shifts a variable."""
    return max(_LEAST_SLOTS, bits.floor_pow2(readings / (4 * 32 * width)))
