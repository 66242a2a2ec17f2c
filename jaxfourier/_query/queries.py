"""A query: which points to ask, and what to do with f's values there."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple, Protocol, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfourier._kernels import blocks
from jaxfourier._kernels.blocks import Array, Int
from jaxfourier._kernels.device import Sizing
from jaxfourier._kernels.shapes import COLUMNS, Shapes
from jaxfourier._kernels.sketch import Cosets
from jaxfourier._query.designs import Design, OnCosets

Carry = TypeVar("Carry")

# The bits of the largest |f| so far. Compared as int32, NaN beats infinity and infinity beats the
# rest, on every device.
Peak = jax.Array | np.int32
NO_PEAK: Peak = np.int32(0)


class Sink(Protocol):
    """A pytree that takes in values."""

    def add(self, total: jax.Array, index: Int, points: jax.Array, values: jax.Array) -> jax.Array:
        """Take in chunk `index`."""

    def merge(self, total: jax.Array, part: jax.Array, first: Int, stop: Int) -> jax.Array:
        """Take in `part`, the result of adding the points from `first` to `stop` to zeros."""


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Store:
    """Writes the values in order, and leaves the rest of the array as it was."""

    def add(self, total: jax.Array, index: Int, points: jax.Array, values: jax.Array) -> jax.Array:
        rows = values.reshape(-1, *total.shape[1:])
        return blocks.overwrite(total, rows, index * len(rows))

    def merge(self, total: jax.Array, part: jax.Array, first: Int, stop: Int) -> jax.Array:
        place = lax.iota(np.int32, total.size).reshape(total.shape)
        return jnp.where((first <= place) & (place < stop), part, total)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Sum:
    """Sums `score(points, values)`, a callable pytree, as [sum, its rounding error]."""

    score: Callable[[jax.Array, jax.Array], jax.Array]

    def add(self, total: jax.Array, index: Int, points: jax.Array, values: jax.Array) -> jax.Array:
        return _kahan_step(total, self.score(points, values))

    def merge(self, total: jax.Array, part: jax.Array, first: Int, stop: Int) -> jax.Array:
        return _kahan_step(_kahan_step(total, part[0]), part[1])


def _kahan_step(total: jax.Array, part: jax.Array) -> jax.Array:
    """A plain float32 sum would stall at 2^24."""
    corrected = part + total[1]
    rounded = total[0] + corrected
    return jnp.stack([rounded, corrected - (rounded - total[0])])


class Query(NamedTuple):
    """Feed the first `chunks` chunks of `design` to `sink`, which adds to `total` and spends it."""

    design: Design
    chunks: int
    sink: Sink
    total: Array
    scoring: float = 0  # the sink's work for each point, as in `Sizing`


def summing(
    design: Design,
    chunks: int,
    score: Callable[[jax.Array, jax.Array], jax.Array],
    *shape: int,
    scoring: float = 0,
) -> Query:
    """Σ score(points, values), of this shape, in constant memory."""
    return Query(design, chunks, Sum(score), np.zeros((2, *shape), np.float32), scoring)


def on_cosets(cosets: Cosets, shapes: Shapes, into: jax.Array) -> Query:
    """f's values for tables whose size and number are not traced."""
    points = int(cosets.tables) * COLUMNS << int(cosets.b)
    return Query(OnCosets(cosets, shapes.chunk), -(-points // shapes.chunk), Store(), into)


class Evaluate(Protocol):
    """What a step of a search needs of an oracle, whether it runs from the host or in a trace."""

    @property
    def n(self) -> int: ...

    @property
    def sizing(self) -> Sizing: ...

    def __call__(self, query: Query, peak: Peak) -> tuple[jax.Array, Peak]:
        """Return the query's total, and `peak` raised by the values seen. Never waits for them."""

    def loop(self, count: int, body: Callable[[Int, Carry], Carry], carry: Carry) -> Carry:
        """`lax.fori_loop` for a body that queries."""
