"""`Query`: a design, which tells the points to ask, and a sink, which takes f's values there.

A `Query` covers many points. What results and budgets count as queries are the points.
"""

import dataclasses
import itertools
from collections.abc import Callable, Collection
from typing import NamedTuple, Protocol, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfourier._core.results import static
from jaxfourier._kernels import blocks
from jaxfourier._kernels.blocks import Array, Int
from jaxfourier._kernels.device import Sizing
from jaxfourier._kernels.shapes import COLUMNS, Shapes
from jaxfourier._kernels.sketch import Cosets
from jaxfourier._kernels.spares import Spares
from jaxfourier._query.designs import Design, OnCosets
from jaxfourier._query.units import Units

Carry = TypeVar("Carry")

# The bits of the largest |f| so far. Compared as int32, NaN beats infinity and infinity beats the
# rest, on every device.
Peak = jax.Array | np.int32
NO_PEAK: Peak = np.int32(0)


class Sink(Protocol):
    """A pytree that takes in values."""

    def add(self, total: jax.Array, index: Int, points: jax.Array, values: jax.Array) -> jax.Array:
        """Take in chunk `index`. Where f has several outputs, they are the values' first axis."""

    def merge(self, total: jax.Array, part: jax.Array, first: Int, stop: Int) -> jax.Array:
        """Take in `part`, the result of adding the points from `first` to `stop` to zeros."""


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Store:
    """Writes the values in order, and leaves the rest of the array as it was."""

    many: bool = static(default=False)  # whether the total's first axis is of outputs

    def add(self, total: jax.Array, index: Int, points: jax.Array, values: jax.Array) -> jax.Array:
        axis = int(self.many)
        rows = values.reshape(*total.shape[:axis], -1, *total.shape[axis + 1 :])
        return blocks.overwrite(total, rows, *[np.int32(0)] * axis, index * rows.shape[axis])

    def merge(self, total: jax.Array, part: jax.Array, first: Int, stop: Int) -> jax.Array:
        each = total[:1] if self.many else total
        place = lax.iota(np.int32, each.size).reshape(each.shape)
        return jnp.where((first <= place) & (place < stop), part, total)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Sum:
    """Sums `score(points, values)`, a callable pytree, as [sum, its rounding error].

    The score is of one output. Arrays in `own` have a row for each, which goes before the points.
    """

    score: Callable[..., jax.Array]
    own: tuple[Array, ...] = ()

    def add(self, total: jax.Array, index: Int, points: jax.Array, values: jax.Array) -> jax.Array:
        if values.ndim == 1:
            part = self.score(*(rows[0] for rows in self.own), points, values)
        elif self.own:
            part = lax.map(lambda row: self.score(*row[0], points, row[1]), (self.own, values))
        else:  # work on the points alone is then done once
            part = jax.vmap(self.score, (None, 0))(points, values)
        return _kahan_step(total, part)

    def merge(self, total: jax.Array, part: jax.Array, first: Int, stop: Int) -> jax.Array:
        return _kahan_step(_kahan_step(total, part[0]), part[1])


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Powers:
    """Sums the first `count` powers of samples along their last axis, and stacks the sums."""

    count: int

    def __call__(self, samples: jax.Array) -> jax.Array:
        return jnp.stack([(samples**k).sum(axis=-1) for k in range(1, self.count + 1)])


def _kahan_step(total: jax.Array, part: jax.Array) -> jax.Array:
    """Add with Kahan's compensation, since a plain float32 sum would stall at 2^24."""
    corrected = part + total[1]
    rounded = total[0] + corrected
    return jnp.stack([rounded, corrected - (rounded - total[0])])


class Query(NamedTuple):
    """Feed the first `chunks` chunks of `design` to `sink`, which adds to `total` (donated)."""

    design: Design
    chunks: Int  # traced only inside `Oracle.perform`
    sink: Sink
    total: Array
    scoring: float = 0  # the sink's work for each point, as in `Sizing`
    outputs: Array | None = None  # int32: those that the sink takes, if not all; a scalar for one
    first: Int = 0  # the chunks before this are in the total already


class Delivery(NamedTuple):
    """How f's answers reach a sink: in which units, of which outputs, and with which noise."""

    units: Array  # float32[2, *shape]: the offset and the scale of each output that is taken
    outputs: Array | None
    noise: Array | None  # uint32[2]: the key from which a random target draws

    @classmethod
    def plain(cls, noise: Array | None = None, shape: tuple[int, ...] = ()) -> "Delivery":
        """Every output, in the units of f itself."""
        return cls(np.stack([np.full(shape, each, np.float32) for each in Units()]), None, noise)


def summing(
    sizing: Sizing,
    design: Design,
    chunks: Int,
    score: Callable[..., jax.Array],
    *shape: int,
    scoring: float = 0,
    own: tuple[Array, ...] = (),
) -> Query:
    """Σ score(points, values), of this shape for each output, in constant memory."""
    total = np.zeros((2, *sizing.shape, *shape), np.float32)
    return Query(design, chunks, Sum(score, own), total, scoring)


def on_cosets(
    run: Callable[[Query, Peak], tuple[jax.Array, Peak]],
    cosets: Cosets,
    shapes: Shapes,
    into: jax.Array,
    peak: Peak,
    kept: int = 0,
    outputs: Array | None = None,
) -> tuple[jax.Array, Peak]:
    """f's values for tables whose size and number are not traced, past the first `kept` rows.

    They are asked in large chunks, with small ones at the two ends.
    """
    small, large, sink = shapes.chunk, shapes.large_chunk, Store(many=into.ndim == 3)
    first = kept * COLUMNS // small * small
    stop = -(-(int(cosets.tables) * COLUMNS << int(cosets.b)) // small) * small
    middle = min(-(-first // large) * large, stop)
    ends = first, middle, max(middle, stop // large * large), stop
    for size, (start, end) in zip((small, large, small), itertools.pairwise(ends), strict=True):
        if start < end:
            query = Query(
                OnCosets(cosets, size), end // size, sink, into, 0, outputs, start // size
            )
            into, peak = run(query, peak)
    return into, peak


# From an output, a table to donate, the peak and a count of rows, to a table with at least those
# first rows of that output's values, and the new peak. It may be called once for each output.
Fill = Callable[[int, jax.Array, Peak, int], tuple[jax.Array, Peak]]


class Evaluate(Protocol):
    """What a step of a search needs of an oracle, whether it runs from the host or in a trace."""

    @property
    def n(self) -> int: ...

    @property
    def sizing(self) -> Sizing: ...

    @property
    def spares(self) -> Spares: ...

    def __call__(self, query: Query, peak: Peak) -> tuple[jax.Array, Peak]:
        """Return the query's total, and `peak` raised by the values seen. Never waits for them."""

    def tables(
        self, cosets: Cosets, shapes: Shapes, outputs: Collection[int], kept: int = 0
    ) -> Fill:
        """f on cosets, asked once for these outputs. Use it up before asking for more.

        The first `kept` rows, which are whole chunks, are not asked, and stay as they were.
        """

    def repeat(self, count: int, body: Callable[[Int, Carry], Carry], carry: Carry) -> Carry:
        """`lax.fori_loop` for a body that queries."""

    def while_(self, body: Callable[[Carry], tuple[Carry, jax.Array]], carry: Carry) -> Carry:
        """Run such a body again for as long as it says so. A host waits to be told."""

    def begin(self, phase: str) -> None:
        """Name what the next queries are for."""
