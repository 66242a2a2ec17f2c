"""`Query`, which joins a design of points to a sink for f's values, and the protocol `Evaluate`.

One `Query` covers many points, in *chunks* of one size. In results and budgets, each of those
points counts as a query. A *table* here is a table of sketches, as in `_kernels/sketch.py`.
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

# The largest |f| so far, as the bits of a float32 viewed as int32. An integer maximum ranks NaN
# above infinity, and infinity above the rest, on every device, so no NaN is lost.
MaxAbs = jax.Array | np.int32
ZERO_MAX_ABS: MaxAbs = np.int32(0)


class Sink(Protocol):
    """A pytree that accumulates f's values into an array, called the total."""

    def add(self, total: jax.Array, index: Int, points: jax.Array, values: jax.Array) -> jax.Array:
        """Return the total with chunk `index` added.

        `points` is uint32[size, words]. `values` is [size], or [outputs, size] for several outputs,
        and is 0 at padding.
        """

    def merge(self, total: jax.Array, part: jax.Array, first: Int, stop: Int) -> jax.Array:
        """Return the total with `part` added: a mesh's total for the points `first` to `stop`."""


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Store:
    """A sink that writes the values in order, and leaves the rest of the total as it was."""

    many: bool = static(default=False)  # whether the total has a first axis of outputs

    def add(self, total: jax.Array, index: Int, points: jax.Array, values: jax.Array) -> jax.Array:
        axis = int(self.many)
        rows = values.reshape(*total.shape[:axis], -1, *total.shape[axis + 1 :])
        return blocks.overwrite(total, rows, *[np.int32(0)] * axis, index * rows.shape[axis])

    def merge(self, total: jax.Array, part: jax.Array, first: Int, stop: Int) -> jax.Array:
        each = total[:1] if self.many else total
        position = lax.iota(np.int32, each.size).reshape(each.shape)
        return jnp.where((first <= position) & (position < stop), part, total)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Sum:
    """A sink that sums `score(points, values)` over chunks. Its total is [sum, rounding error].

    `score` is a callable pytree, written for one output and mapped over several. Each array in
    `own` has a row for each output, and the score gets that output's rows as its first arguments.
    """

    score: Callable[..., jax.Array]
    own: tuple[Array, ...] = ()

    def add(self, total: jax.Array, index: Int, points: jax.Array, values: jax.Array) -> jax.Array:
        if values.ndim == 1:
            part = self.score(*(rows[0] for rows in self.own), points, values)
        elif self.own:
            part = lax.map(lambda row: self.score(*row[0], points, row[1]), (self.own, values))
        else:  # under vmap, work that depends only on the points is shared by the outputs
            part = jax.vmap(self.score, (None, 0))(points, values)
        return _kahan_step(total, part)

    def merge(self, total: jax.Array, part: jax.Array, first: Int, stop: Int) -> jax.Array:
        return _kahan_step(_kahan_step(total, part[0]), part[1])


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Powers:
    """Maps samples[..., m] to [count, ...]: Σ s, Σ s², and so on, over the last axis."""

    count: int

    def __call__(self, samples: jax.Array) -> jax.Array:
        return jnp.stack([(samples**k).sum(axis=-1) for k in range(1, self.count + 1)])


def _kahan_step(total: jax.Array, part: jax.Array) -> jax.Array:
    """Add with Kahan's compensation, since a plain float32 sum would stall at 2^24."""
    corrected = part + total[1]
    rounded = total[0] + corrected
    return jnp.stack([rounded, corrected - (rounded - total[0])])


class Query(NamedTuple):
    """Evaluate f on chunks `first` to `chunks` of `design`, and add to `total` through `sink`.

    `total` is donated, so the caller must use the array that comes back.
    """

    design: Design
    chunks: Int  # it may be traced only if a `PureOracle` runs the query
    sink: Sink
    total: Array
    scoring: float = 0  # the sink's operations for each value, from which time is estimated
    outputs: Array | None = None  # int32[k] or a scalar: the outputs to use; None for all
    first: Int = 0  # the chunks before this are in the total already


class Delivery(NamedTuple):
    """How f's values reach a sink: in which units, for which outputs, and with which noise."""

    units: Array  # float32[2, *shape]: the offset and the scale of each output that is taken
    outputs: Array | None  # as in `Query`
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
    """The query for Σ score(points, values), where one output's score has this `shape`.

    Its total is float32[2, *sizing.shape, *shape], as in `Sum`. To read it, sum the first axis.
    """
    total = np.zeros((2, *sizing.shape, *shape), np.float32)
    return Query(design, chunks, Sum(score, own), total, scoring)


def on_cosets(
    run: Callable[[Query, MaxAbs], tuple[jax.Array, MaxAbs]],
    cosets: Cosets,
    shapes: Shapes,
    into: jax.Array,
    max_abs: MaxAbs,
    kept: int = 0,
    outputs: Array | None = None,
) -> tuple[jax.Array, MaxAbs]:
    """Query f on `cosets`, and return `into` with the values written in, and the new max |f|.

    `into` is float32[rows, 32], with a first axis of outputs if there are several, and is donated.
    Its first `kept` rows are not queried. `cosets.b` and `cosets.tables` must not be traced.

    The points go in large chunks wherever a whole one fits, and at the two ends in small ones.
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
            into, max_abs = run(query, max_abs)
    return into, max_abs


# `fill(output, into, max_abs, rows)` returns `(table, max_abs)`. The table is `into`, a donated
# float32[capacity, 32], in which at least the first `rows` rows now hold that output's values.
Fill = Callable[[int, jax.Array, MaxAbs, int], tuple[jax.Array, MaxAbs]]


class Evaluate(Protocol):
    """The interface through which a search queries f.

    `Steps` implements it from the host and `PureOracle` inside a trace, so a search that is written
    against it gives both a driver and a pure form.
    """

    @property
    def n(self) -> int:
        """The number of bits in a point."""

    @property
    def sizing(self) -> Sizing:
        """f's sizes and cost, from which to choose the size of a chunk."""

    @property
    def spares(self) -> Spares:
        """Large arrays that are free to be overwritten."""

    def __call__(self, query: Query, max_abs: MaxAbs) -> tuple[jax.Array, MaxAbs]:
        """Queue a query, without waiting. Returns its total and the updated max |f|."""

    def tables(
        self, cosets: Cosets, shapes: Shapes, outputs: Collection[int], kept: int = 0
    ) -> Fill:
        """Return a `Fill`, which writes one output's values on `cosets` into a donated table.

        Call it at most once for each of `outputs`; they all share the same queries. Finish with it
        before calling `tables` again, which reuses its memory. The first `kept` rows of a table,
        which must be whole chunks, are neither queried nor overwritten.
        """

    def repeat(self, count: int, body: Callable[[Int, Carry], Carry], carry: Carry) -> Carry:
        """`lax.fori_loop` for a body that queries."""

    def while_(self, body: Callable[[Carry], tuple[Carry, jax.Array]], carry: Carry) -> Carry:
        """Repeat `carry, again = body(carry)` until `again` is False. `Steps` waits for each."""

    def begin(self, phase: str) -> None:
        """Charge the following queries to this phase of `queries_by_phase`."""
