"""The device that programs are shaped for, and the sizes that suit it."""

import dataclasses
from typing import Any

import jax

from jaxfourier._kernels import bits

LEAST_CHUNK = 32  # one row of a table
PADDING = 1 / 16  # the largest share of a sample in one chunk, which bounds the padding
PRODUCTS_PER_OPERATION = 16  # a matrix product does this many multiplications for the price of one

_UNKNOWN_MEMORY = 2**33  # a CPU reports none, and some GPU allocators report 0
_WORKING_SHARE = 1 / 16  # of memory, for f or for one block; the rest is for tables and the user
_CACHED_BITS = 2**19  # points times variables whose float32 form a CPU's cache holds
_CPU_CHUNK, _ACCELERATOR_CHUNK = 2**13, 2**22  # past these, a larger chunk gains nothing
_ACCELERATOR_ROWS = 2**16  # 8 MB of a table, which takes longer than a step of a loop does
_ACCELERATOR_PARITIES = 2**24  # and likewise for characters
_LOOP_BLOCKS = 8  # so few go as one, which spares the host a loop's waits
_CPU_PARITIES = 2**22  # 16 MB of characters
# Operations on one element in a second, on the low side. These are no measurements: they only size
# chunks, and a clock corrects the pace.
_CPU_RATE, _ACCELERATOR_RATE = 2**31, 2**37
_CHUNK_SECONDS = 0.25  # a chunk cannot be interrupted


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
        """A rough count of operations on one element in a second."""
        return _CPU_RATE if self.is_cpu else _ACCELERATOR_RATE

    def for_host_function(self) -> "Device":
        """A CPU's sizes. An accelerator's spend queries to save launches, and these are dear."""
        return dataclasses.replace(self, platform="cpu")

    def block(self, on_cpu: int, capacity: int, on_accelerator: int = _ACCELERATOR_ROWS) -> int:
        """Rows for one step of a loop. A CPU wants them in cache; an accelerator pays by steps."""
        return min(capacity, on_cpu if self.is_cpu else on_accelerator)

    def subset_block(self, capacity: int, points: int) -> int:
        """Subsets whose characters at this many points are made in one step."""
        if self.is_cpu:
            wanted = min(capacity / 256, _CPU_PARITIES / points)
        else:
            is_few = capacity * points <= _LOOP_BLOCKS * _ACCELERATOR_PARITIES
            wanted = capacity if is_few else _ACCELERATOR_PARITIES / points
        return min(capacity, bits.floor_pow2(max(8, wanted)), self.fitting(8 * points))

    def fitting(self, size: float) -> int:
        """How many things of this many bytes to work on at once: a power of two."""
        return bits.floor_pow2(_WORKING_SHARE * self.memory / max(1, size))


@dataclasses.dataclass(frozen=True)
class Sizing:
    """All that the size of a chunk depends on: the device, and f's sizes and cost."""

    device: Device
    n: int
    work: float = 0.0  # of f at one point, in the units of `Device.rate`
    outputs: int = 1
    on_mesh: bool = False
    unpacks: bool = True  # whether f reads the signs of a point, and not only its words
    turns: int = 0  # of f's own loops
    at_once: int | None = None  # if given, a sample is cut into as few chunks as this allows

    @property
    def shape(self) -> tuple[int, ...]:
        """The leading axes of f's values. One output has none, and so compiles no batching."""
        return (self.outputs,) * (self.outputs > 1)

    def seconds(self, scoring: float = 0) -> float:
        """A guess at the time of one query, if each of its values then takes this much work."""
        return (max(128, self.n) + self.work + self.outputs * scoring) / self.device.rate

    def split(self, samples: int, scoring: float = 0) -> int:
        """The chunk for a sample of so many points."""
        if self.at_once is None:
            return self.chunk(PADDING * samples, scoring)
        return evenly(samples, self.at_once)

    def chunk(self, wanted: float, scoring: float = 0) -> int:
        """Points that are made and answered together: a power of two, up to `wanted`."""
        # In a point, or in its value. Beside packed words, a design may take a byte for each bit.
        numbers = max(self.n if self.unpacks else self.n / 4, self.outputs)
        if self.device.is_cpu:
            fitting = min(_CPU_CHUNK, _CACHED_BITS / numbers)
        else:
            fitting = min(_ACCELERATOR_CHUNK, self.device.fitting(16 * numbers))  # four copies
        prompt = _CHUNK_SECONDS / self.seconds(scoring)
        return max(LEAST_CHUNK, bits.floor_pow2(min(wanted, fitting, prompt)))


def default_device() -> Any:
    chosen = jax.config.jax_default_device  # a device, a platform or None
    return chosen if isinstance(chosen, jax.Device) else jax.local_devices(backend=chosen)[0]


def evenly(count: int, most: int) -> int:
    """The size of the fewest equal parts, of at most `most`, that cover `count`."""
    parts = max(1, -(-count // max(1, most)))
    return max(1, -(-count // parts))
