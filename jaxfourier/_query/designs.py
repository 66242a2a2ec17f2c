"""Designs: the rules that choose the points to query.

A design is a pytree that makes chunk i of its points from i alone, so chunks can be made in any
order and on any device. Points are packed: `width` is the number of uint32 words in each.
"""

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
from jaxfourier._kernels.distribution import Distribution
from jaxfourier._kernels.fields import Fields
from jaxfourier._kernels.shapes import COLUMNS
from jaxfourier._kernels.sketch import Cosets

# Maps a chunk's index to its points, uint32[size, width], and bool[size]: False at padding.
Chunks = Callable[[jax.Array], tuple[jax.Array, jax.Array]]


# Chunk i uses stream i of its key. Redraws start from this stream, which no chunk's index reaches.
# It is a multiple of the length of any quasi-random net, so they start at the net's first point.
_REDRAW_STREAM = np.int32(-(2**31))


class Design(Protocol):
    """The points of a query, in chunks of one size."""

    @property
    def size(self) -> int:
        """The number of points in a chunk."""

    def chunks(self, width: int) -> Chunks:
        """Do the work that all chunks share, and return the function that makes each chunk."""


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Drawn:
    """Random points: uniform, or from a product distribution if one is given."""

    key: jax.Array
    free: Array  # uint32[width]: the bits that are random
    fixed: Array  # uint32[width]: the values of the other bits
    last: Array  # int32[2]: the last chunk's index, and how many of its points are not padding
    skipped: Int  # the number of the key's chunks to skip, so as to continue an earlier sample
    size: int = static()
    distribution: Distribution | None = None

    @classmethod
    def of(
        cls, key: jax.Array, n: int, count: int, size: int, distribution: Distribution | None = None
    ) -> tuple["Drawn", int]:
        """Return a design of `count` points of n bits, and the number of chunks that they fill."""
        chunks = -(-count // size)
        if chunks >= 2**31:
            raise ValueError(f"{count:.2g} samples are too many to index; ask for fewer")
        none = np.zeros(bits.word_count(n), np.uint32)
        last = np.array([chunks - 1, count - (chunks - 1) * size], np.int32)
        return cls(key, ~none, none, last, np.int32(0), size, distribution), chunks

    def redraws(self) -> "Drawn":
        """A second sample of the same size, which supplies the new values of redrawn variables."""
        distribution = self.distribution and self.distribution.for_redraws()
        return dataclasses.replace(self, skipped=_REDRAW_STREAM, distribution=distribution)

    @property
    def length(self) -> Int:
        """The number of chunks."""
        return int(self.last[0]) + 1 if isinstance(self.last, np.ndarray) else self.last[0] + 1

    def chunks(self, width: int) -> Chunks:
        def chunk(index: jax.Array) -> tuple[jax.Array, jax.Array]:
            key, stream = jax.random.key_data(self.key), self.skipped + index
            if self.distribution is None:
                words = threefry.words(key, stream, self.size, width)
            else:
                words = self.distribution.draw(key, stream, self.size)
            wanted = (index < self.last[0]) | (lax.iota(np.int32, self.size) < self.last[1])
            return (words & self.free[None]) | self.fixed[None], wanted

        return chunk


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Pairs:
    """Uniform points, each followed by a copy in which the bits of `redrawn` are drawn again.

    Such a pair gives one sample of a prefix's energy (Kushilevitz and Mansour 1993).
    """

    uniform: Drawn
    redrawn: Array  # uint32[width]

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
    """Uniform points, laid out as [members, groups] in each chunk.

    The members of a group agree outside the bits of `redrawn`, and are independent on those bits.
    So any two members of a group are distributed as one of `Pairs`.
    """

    uniform: Drawn  # it must fill whole chunks, since padding would cut groups short
    redrawn: Array  # uint32[width]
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
    """Walks that flip the variables of a random point one by one, in a random order.

    Each walk is queried after each number of flips in `stops`, and a chunk is laid out as [walks,
    stops]. If `redrawn` gives the variables' fields, a step redraws its variable instead.
    """

    starts: Drawn
    stops: Array  # int32[stops]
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
            ranks = jax.vmap(jax.random.permutation, (0, None))(keys, variables)
            flipped = bits.pack(ranks[:, None] < self.stops[None, :, None])
            if self.redrawn is not None:
                others, _ = self.starts.redraws().chunks(width)(index)
                flipped = self.redrawn.covering(flipped) & (starts ^ others)[:, None]
            points = starts[:, None] ^ flipped
            return points.reshape(self.size, width), jnp.repeat(wanted, len(self.stops))

        return chunk


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Stars:
    """Random centres, each with copies in which some variables are flipped, or else redrawn.

    A chunk is laid out as [repeats, rows, columns]. Each column is an independent sample, with its
    own centres. Each row is one of those centres with the changes that `flips` gives for that row.
    The whole is repeated so that a random f answers each point several times. `owners` and the
    arrays in `flips` are traced, so one program serves all choices of variables.
    """

    centres: Drawn
    owners: Array  # int32[rows]: the centre of each row within its column, or -1 for padding
    flips: Callable[[jax.Array, int, int], jax.Array]  # made by a function of flips.py
    fields: Fields
    columns: int = static()
    repeats: int = static()
    redrawn: bool = static()  # whether the chosen variables are redrawn, rather than flipped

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
    """The affine subspace of the points shift ⊕ u·basis, for u = 0, 1, 2, ... as bit vectors."""

    basis: Array  # uint32[bits, width]
    shift: Array  # uint32[width]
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
    """The points 0, 1, 2, ... as binary numbers of up to 64 bits: the rows of the truth table."""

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
    """The points of an explicit list."""

    words: Array  # uint32[points, width]
    size: int = static()

    def chunks(self, width: int) -> Chunks:
        def chunk(index: jax.Array) -> tuple[jax.Array, jax.Array]:
            words = blocks.window(self.words, index * self.size, self.size)
            return words, jnp.ones(self.size, bool)

        return chunk


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class OnCosets:
    """The points at which tables of sketches read f: table by table, in rows of 32 shifts.

    `Cosets` defines the point of each row and column. With b = 0 the points are just the shifts.
    """

    cosets: Cosets
    size: int = static()

    def chunks(self, width: int) -> Chunks:
        basis, shifts, b, _, sketches = self.cosets
        basis = jnp.asarray(basis[..., :width])

        def chunk(index: jax.Array) -> tuple[jax.Array, jax.Array]:
            rows = index * (self.size // COLUMNS) + lax.iota(np.int32, self.size // COLUMNS)
            table = rows >> b
            offsets = loops.materialised(sketch.span(blocks.take(basis, table), rows))
            points = offsets[:, None] ^ blocks.take(shifts, table)[..., :width]
            wanted = table[:, None] * COLUMNS + lax.iota(np.int32, COLUMNS)[None] < sketches
            return points.reshape(self.size, width), wanted.reshape(-1)

        return chunk
