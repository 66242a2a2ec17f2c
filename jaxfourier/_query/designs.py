"""Where to query. A design is a pytree that makes chunk i of its points from i alone."""

import dataclasses
from collections.abc import Callable
from typing import Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfourier._core.results import static
from jaxfourier._kernels import bits, blocks, loops, sketch, threefry
from jaxfourier._kernels.blocks import Array, Int
from jaxfourier._kernels.fields import Fields
from jaxfourier._kernels.law import Law
from jaxfourier._kernels.shapes import COLUMNS
from jaxfourier._kernels.sketch import Cosets

# From a chunk's index to uint32[size, words], and bool[size]: which points are not padding.
Chunks = Callable[[jax.Array], tuple[jax.Array, jax.Array]]


# No chunk's index reaches this stream of a key. Being a multiple of every net's length, it starts
# again at a net's first point.
_FAR_STREAMS = np.int32(-(2**31))


class Design(Protocol):
    """The points of a query, in chunks of one size."""

    @property
    def size(self) -> int:
        """The number of points in a chunk."""

    def chunks(self, width: int) -> Chunks:
        """Do the work that all chunks share. Only the first `width` words of a point are read."""


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Drawn:
    """Random points, uniform or from a `law` on the bits in `free`, and `fixed` elsewhere."""

    key: jax.Array
    free: Array
    fixed: Array
    last: Array  # the index of the last chunk, and how many of its points are wanted
    skipped: Int  # chunks of the key's stream that come before these
    size: int = static()
    law: Law | None = None

    @classmethod
    def of(
        cls, key: jax.Array, n: int, count: int, size: int, law: Law | None = None
    ) -> tuple["Drawn", int]:
        """Return `count` points of n bits, and the number of chunks that they fill."""
        chunks = -(-count // size)
        if chunks >= 2**31:
            raise ValueError(f"{count:.2g} samples are too many to index; ask for fewer")
        none = np.zeros(bits.word_count(n), np.uint32)
        last = np.array([chunks - 1, count - (chunks - 1) * size], np.int32)
        return cls(key, ~none, none, last, np.int32(0), size, law), chunks

    def redraws(self) -> "Drawn":
        """As many other points, from which variables take new values."""
        law = self.law and self.law.for_redraws()
        return dataclasses.replace(self, skipped=_FAR_STREAMS, law=law)

    @property
    def length(self) -> Int:
        """The number of chunks."""
        return int(self.last[0]) + 1 if isinstance(self.last, np.ndarray) else self.last[0] + 1

    def chunks(self, width: int) -> Chunks:
        def chunk(index: jax.Array) -> tuple[jax.Array, jax.Array]:
            key, stream = jax.random.key_data(self.key), self.skipped + index
            if self.law is None:
                words = threefry.words(key, stream, self.size, width)
            else:
                words = self.law.draw(key, stream, self.size)
            wanted = (index < self.last[0]) | (lax.iota(np.int32, self.size) < self.last[1])
            return (words & self.free[None]) | self.fixed[None], wanted

        return chunk


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Pairs:
    """Uniform points, each followed by a copy with `redrawn` drawn again."""

    uniform: Drawn
    redrawn: Array

    @property
    def size(self) -> int:
        return self.uniform.size

    def chunks(self, width: int) -> Chunks:
        def chunk(index: jax.Array) -> tuple[jax.Array, jax.Array]:
            words, wanted = self.uniform.chunks(width)(index)
            first, noise = words[0::2], words[1::2]
            second = first ^ (noise & self.redrawn[None])
            return jnp.stack([first, second], axis=1).reshape(words.shape), wanted

        return chunk


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Groups:
    """Uniform points as [members, groups]. A group's members differ only in `redrawn`."""

    uniform: Drawn  # of whole chunks
    redrawn: Array
    members: int = static()

    @property
    def size(self) -> int:
        return self.uniform.size

    def chunks(self, width: int) -> Chunks:
        def chunk(index: jax.Array) -> tuple[jax.Array, jax.Array]:
            words, wanted = self.uniform.chunks(width)(index)
            each = words.reshape(self.members, self.size // self.members, width)
            points = each[:1] ^ (each ^ each[:1]) & self.redrawn[None, None]
            return points.reshape(words.shape), wanted

        return chunk


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Walks:
    """From each point, flip the variables in a random order, and ask at each stop.

    With `redrawn`, the fields of the variables, each is drawn again instead.
    """

    starts: Drawn
    stops: Array  # int32: how many are flipped by then
    n: int = static()
    redrawn: Fields | None = None

    @property
    def size(self) -> int:
        return self.starts.size * len(self.stops)

    def chunks(self, width: int) -> Chunks:
        def chunk(index: jax.Array) -> tuple[jax.Array, jax.Array]:
            starts, wanted = self.starts.chunks(width)(index)
            keys = jax.random.split(jax.random.fold_in(self.starts.key, index), len(starts))
            variables = lax.iota(np.int32, self.n)
            turns = jax.vmap(jax.random.permutation, (0, None))(keys, variables)
            flipped = bits.pack(turns[:, None] < self.stops[None, :, None])
            if self.redrawn is not None:
                others, _ = self.starts.redraws().chunks(width)(index)
                flipped = self.redrawn.covering(flipped) & (starts ^ others)[:, None]
            points = starts[:, None] ^ flipped
            return points.reshape(self.size, width), jnp.repeat(wanted, len(self.stops))

        return chunk


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Stars:
    """Random centres with some variables flipped or `redrawn`, as [repeats, rows, columns].

    Each column has centres of its own. Which rows share one, and what they flip, are traced.
    """

    centres: Drawn
    owners: Array  # int32[rows]: the centre of each row within its column, or -1 for padding
    flips: Callable[[jax.Array, int, int], jax.Array]  # see flips.py
    fields: Fields
    columns: int = static()
    repeats: int = static()
    redrawn: bool = static()

    @property
    def size(self) -> int:
        return self.repeats * len(self.owners) * self.columns

    def chunks(self, width: int) -> Chunks:
        def chunk(index: jax.Array) -> tuple[jax.Array, jax.Array]:
            def by_row(each: jax.Array) -> jax.Array:
                return blocks.take(each.reshape(-1, self.columns, *each.shape[1:]), self.owners)

            centres, wanted = map(by_row, self.centres.chunks(width)(index))
            key, n = jax.random.fold_in(self.centres.key, index), len(self.fields.widths)
            flipped = self.fields.covering(self.flips(key, self.columns, bits.word_count(n)))
            if self.redrawn:
                flipped &= centres ^ by_row(self.centres.redraws().chunks(width)(index)[0])
            points = centres ^ flipped
            wanted &= (self.owners >= 0)[:, None]
            return jnp.tile(points.reshape(-1, width), (self.repeats, 1)), jnp.tile(
                wanted.reshape(-1), self.repeats
            )

        return chunk


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Subspace:
    """The points shift ⊕ u·basis, in the order of u."""

    basis: Array  # uint32[bits, width]
    shift: Array
    size: int = static()

    def chunks(self, width: int) -> Chunks:
        def chunk(index: jax.Array) -> tuple[jax.Array, jax.Array]:
            u = index * self.size + lax.iota(np.int32, self.size)
            points = sketch.span(jnp.asarray(self.basis)[None], u) ^ self.shift[None]
            return points, jnp.ones(self.size, bool)

        return chunk


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Counting:
    """The rows of the truth table, in order."""

    size: int = static()

    def chunks(self, width: int) -> Chunks:
        def chunk(index: jax.Array) -> tuple[jax.Array, jax.Array]:
            number = index.astype(jnp.uint32)
            low = number * np.uint32(self.size) + lax.iota(np.uint32, self.size)
            high = jnp.broadcast_to(number >> 32 - bits.log2(self.size), low.shape)
            return jnp.stack([low, high][:width], axis=1), jnp.ones(self.size, bool)

        return chunk


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Listed:
    """Points that the host chose."""

    words: Array
    size: int = static()

    def chunks(self, width: int) -> Chunks:
        def chunk(index: jax.Array) -> tuple[jax.Array, jax.Array]:
            words = blocks.window(self.words, index * self.size, self.size)
            return words, jnp.ones(self.size, bool)

        return chunk


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class OnCosets:
    """The points of tables, row by row. With b = 0 they are the shifts themselves."""

    cosets: Cosets
    size: int = static()

    def chunks(self, width: int) -> Chunks:
        basis, shifts, b, _, sketches = self.cosets
        basis = jnp.asarray(basis[..., :width])

        def chunk(index: jax.Array) -> tuple[jax.Array, jax.Array]:
            rows = index * (self.size // COLUMNS) + lax.iota(np.int32, self.size // COLUMNS)
            table = rows >> b
            corners = loops.stored(sketch.span(blocks.take(basis, table), rows))
            points = corners[:, None] ^ blocks.take(shifts, table)[..., :width]
            wanted = table[:, None] * COLUMNS + lax.iota(np.int32, COLUMNS)[None] < sketches
            return points.reshape(self.size, width), wanted.reshape(-1)

        return chunk
