"""The device that programs are shaped for, and the sizes of blocks and chunks that suit it.

A *block* is the rows that a kernel takes in one step of its loop. A *chunk* is the points at which
f is evaluated together.
"""

import dataclasses
from typing import Any

import jax

from jaxfourier._kernels import bits

LEAST_CHUNK = 32  # the points in one row of a table
# A chunk is at most this share of a sample, so padding the last chunk adds at most this share.
CHUNK_SHARE = 1 / 16
PRODUCTS_PER_OPERATION = 16  # multiplications in a matrix product that cost one other operation

_UNKNOWN_MEMORY = 2**33  # bytes assumed for a CPU, which reports none, or a GPU that reports 0
_WORKING_SHARE = 1 / 16  # of memory, for f or for one block; the rest is for tables and the user
_CACHED_FLOATS = 2**19  # 2 MB, which a CPU's cache holds
_CPU_CHUNK, _ACCELERATOR_CHUNK = 2**13, 2**22  # past these, a larger chunk gains nothing
_CHUNK_SECONDS = 0.25  # the longest that a chunk should take, since Ctrl-C cannot interrupt it
# An accelerator's block is large enough that its work outweighs the overhead of a loop's step.
_ACCELERATOR_ROWS = 2**16  # rows of a table: 8 MB
_ACCELERATOR_PARITIES = 2**24  # values of χ_S(x)
_LOOP_BLOCKS = 8  # up to this many such blocks of χ_S(x) are merged into one, to avoid a loop
_CPU_PARITIES = 2**22  # values of χ_S(x) in a CPU's block: 16 MB
# Elementwise operations in a second. These are low guesses, not measurements. They only set sizes,
# and the time between the host's waits is corrected from the clock.
_CPU_RATE, _ACCELERATOR_RATE = 2**31, 2**37


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Device:
    """A platform, which picks the form of each kernel, and its memory in bytes."""

    platform: str
    memory: int

    @classmethod
    def current(cls) -> "Device":
        device = default_device()
        stats = device.memory_stats() or {}
        return cls(device.platform, stats.get("bytes_limit") or _UNKNOWN_MEMORY)

    @property
    def is_cpu(self) -> bool:
        return self.platform == "cpu"

    @property
    def rate(self) -> int:
        """A rough count of elementwise operations in a second."""
        return _CPU_RATE if self.is_cpu else _ACCELERATOR_RATE

    def for_host_function(self) -> "Device":
        """This device with a CPU's sizes and forms.

        An accelerator's sizes make extra queries to save launches, and a host function's queries
        are too expensive for that.
        """
        return dataclasses.replace(self, platform="cpu")

    def block(self, on_cpu: int, capacity: int, on_accelerator: int = _ACCELERATOR_ROWS) -> int:
        """Rows in a block: few on a CPU, to fit its cache, and many elsewhere, to save steps."""
        return min(capacity, on_cpu if self.is_cpu else on_accelerator)

    def subset_block(self, capacity: int, points: int) -> int:
        """Subsets in a block, for a loop that evaluates their characters at this many points."""
        if self.is_cpu:
            # A small share of the capacity, so that little is wasted when few subsets are live.
            wanted = min(capacity / 256, _CPU_PARITIES / points)
        else:
            is_few = capacity * points <= _LOOP_BLOCKS * _ACCELERATOR_PARITIES
            wanted = capacity if is_few else _ACCELERATOR_PARITIES / points
        return min(capacity, bits.floor_pow2(max(8, wanted)), self.count_fitting(8 * points))

    def count_fitting(self, size: float) -> int:
        """How many items of `size` bytes fit in the working share of memory: a power of two."""
        return bits.floor_pow2(_WORKING_SHARE * self.memory / max(1, size))


@dataclasses.dataclass(frozen=True)
class Sizing:
    """All that the size of a chunk depends on: the device, and f's sizes and cost."""

    device: Device
    n: int
    work: float = 0.0  # operations that f takes at one point
    outputs: int = 1
    on_mesh: bool = False
    reads_signs: bool = True  # whether f reads the signs of a point, and not only its words
    loop_steps: int = 0  # the total length of the scans inside f
    max_chunk: int | None = None  # if given, a sample takes the fewest chunks of up to this size

    @property
    def shape(self) -> tuple[int, ...]:
        """The leading axes of f's values: none for one output, so that no batching is compiled."""
        return (self.outputs,) * (self.outputs > 1)

    def seconds(self, scoring: float = 0) -> float:
        """A guess at one query's time, if `scoring` more operations are spent on each value."""
        # The first term is the cost of making the point.
        return (max(128, self.n) + self.work + self.outputs * scoring) / self.device.rate

    def chunk_for_sample(self, samples: int, scoring: float = 0) -> int:
        """The size of the chunks into which a sample of this many points is cut."""
        if self.max_chunk is None:
            return self.chunk(CHUNK_SHARE * samples, scoring)
        return even_part_size(samples, self.max_chunk)

    def chunk(self, wanted: float, scoring: float = 0) -> int:
        """The largest size of chunk, up to `wanted`, that fits in memory and returns promptly.

        It is a power of two, and at least `LEAST_CHUNK`.
        """
        # Floats for each point: its signs, or f's values if those are more. If f reads only words,
        # making a point may still take a byte for each bit, which is n/4 floats.
        floats = max(self.n if self.reads_signs else self.n / 4, self.outputs)
        if self.device.is_cpu:
            fitting = min(_CPU_CHUNK, _CACHED_FLOATS / floats)
        else:
            fitting = min(_ACCELERATOR_CHUNK, self.device.count_fitting(16 * floats))  # 4 copies
        in_time = _CHUNK_SECONDS / self.seconds(scoring)
        return max(LEAST_CHUNK, bits.floor_pow2(min(wanted, fitting, in_time)))


def default_device() -> Any:
    chosen = jax.config.jax_default_device  # a device, a platform or None
    return chosen if isinstance(chosen, jax.Device) else jax.local_devices(backend=chosen)[0]


def even_part_size(count: int, most: int) -> int:
    """The size of each part, if `count` is cut into the fewest equal parts of at most `most`."""
    parts = max(1, -(-count // max(1, most)))
    return max(1, -(-count // parts))
