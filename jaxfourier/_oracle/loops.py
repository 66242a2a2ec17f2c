"""The compiled loop that queries a JAX function chunk by chunk, on one device or a mesh."""

import dataclasses
import functools
from typing import Any, Protocol

import jax
import jax.numpy as jnp
from jax import lax
from jax.sharding import Mesh, PartitionSpec

from jaxfourier._core.results import static
from jaxfourier._oracle.target import DeviceTarget, evaluate

AXIS = "queries"


class Design(Protocol):
    """A pytree that says where to query. Chunk i depends on i alone, so any device can make it."""

    @property
    def size(self) -> int:
        """The number of points in a chunk."""

    def points(self, index: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Return uint32[chunk, words], and bool[chunk]: which points are not padding."""


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Listed:
    """Points that the host chose."""

    words: Any
    size: int = static(default=8)

    def points(self, index: jax.Array) -> tuple[jax.Array, jax.Array]:
        chunk = lax.dynamic_slice_in_dim(self.words, index * self.size, self.size)
        return chunk, jnp.ones(self.size, bool)


class Sink(Protocol):
    """A pytree that takes in values. Totals from disjoint sets of chunks add up."""

    def empty(self, points: jax.Array) -> jax.Array: ...

    def add(self, total: jax.Array, index: Any, points: jax.Array, values: Any) -> jax.Array: ...


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Store:
    """Keeps every value, in order, in an array of this shape."""

    shape: tuple[int, ...] = static()

    def empty(self, points: jax.Array) -> jax.Array:
        return jnp.zeros(self.shape, jnp.float32)

    def add(self, total: jax.Array, index: Any, points: jax.Array, values: Any) -> jax.Array:
        rows = values.reshape(-1, *self.shape[1:])
        return lax.dynamic_update_slice_in_dim(total, rows, index * len(rows), 0)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Sum:
    """Sums `score(points, values)`, a callable pytree, with its rounding error alongside."""

    score: Any

    def empty(self, points: jax.Array) -> jax.Array:
        part = jax.eval_shape(self.score, points, jnp.zeros(len(points), jnp.float32))
        return jnp.zeros((2, *part.shape), jnp.float32)

    def add(self, total: jax.Array, index: Any, points: jax.Array, values: Any) -> jax.Array:
        return _two_sum(total, self.score(points, values))


def _two_sum(total: jax.Array, part: jax.Array) -> jax.Array:
    """Kahan's step: a plain float32 sum would stall at 2^24."""
    corrected = part + total[1]
    rounded = total[0] + corrected
    return jnp.stack([rounded, corrected - (rounded - total[0])])


@jax.jit
def merge_sums(total: jax.Array, other: jax.Array) -> jax.Array:
    return _two_sum(_two_sum(total, other[0]), other[1])


@functools.partial(jax.jit, static_argnames=("n", "mesh"))
def run_chunks(
    target: DeviceTarget,
    design: Design,
    sink: Sink,
    span: jax.Array,
    units: jax.Array,
    peak: jax.Array,
    *,
    n: int,
    mesh: Mesh | None,
) -> tuple[jax.Array, jax.Array]:
    """Feed chunks span[0] to span[1] to the sink, as (f - units[0]) / units[1].

    `peak` holds the bits of the largest |f| so far. Compared as integers, NaN beats infinity and
    infinity beats the rest, on every device.
    """

    def run(*arguments: Any) -> tuple[jax.Array, jax.Array]:
        target, design, sink, span, units, peak = arguments
        first, stride = (span[0] + lax.axis_index(AXIS), mesh.size) if mesh else (span[0], 1)

        def step(turn: jax.Array, carry: tuple[jax.Array, jax.Array]) -> Any:
            index = first + turn * stride
            points, wanted = design.points(index)
            values = evaluate(target, points, n)
            largest = lax.bitcast_convert_type(jnp.abs(values), jnp.int32).max()
            scaled = jnp.where(wanted, (values - units[0]) / units[1], 0)
            return sink.add(carry[0], index, points, scaled), jnp.maximum(carry[1], largest)

        turns = (span[1] - first + stride - 1) // stride
        empty = sink.empty(design.points(first)[0])
        total, peak = lax.fori_loop(jnp.int32(0), turns, step, (empty, peak))
        return (lax.psum(total, AXIS), lax.pmax(peak, AXIS)) if mesh else (total, peak)

    if mesh:
        whole = PartitionSpec()
        run = jax.shard_map(run, mesh=mesh, in_specs=whole, out_specs=whole, check_vma=False)
    return run(target, design, sink, span, units, peak)
