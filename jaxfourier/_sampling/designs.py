"""Where to query: each design makes any one chunk of its points from the chunk's index."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxfourier._core import bits
from jaxfourier._core.results import static
from jaxfourier._oracle.oracle import chunk_size


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Uniform:
    """Independent points, uniform on the variables in `free` and equal to `fixed` elsewhere."""

    key: jax.Array
    free: Any
    fixed: Any
    last: Any  # the index of the last chunk, and how many of its points are wanted
    size: int = static()

    @classmethod
    def of(cls, key: jax.Array, n: int, count: int, size: int = 0) -> tuple["Uniform", int]:
        """Return `count` points of the whole cube, and the number of chunks that they fill."""
        size = size or chunk_size(n, count / 16)
        chunks = -(-count // size)
        if chunks >= 2**31:
            raise ValueError(f"{count:.2g} samples are too many to index; ask for fewer")
        none = np.zeros(bits.word_count(n), np.uint32)
        last = np.array([chunks - 1, count - (chunks - 1) * size], np.int32)
        return cls(key, ~none, none, last, size), chunks

    def points(self, index: jax.Array) -> tuple[jax.Array, jax.Array]:
        shape = self.size, len(self.free)
        words = jax.random.bits(jax.random.fold_in(self.key, index), shape, jnp.uint32)
        wanted = (index < self.last[0]) | (jnp.arange(self.size, dtype=jnp.int32) < self.last[1])
        return (words & self.free[None]) | self.fixed[None], wanted


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Pairs:
    """Uniform points, each followed by a copy with `redrawn` drawn again and `flipped` flipped."""

    uniform: Uniform
    redrawn: Any
    flipped: Any

    @property
    def size(self) -> int:
        return self.uniform.size

    def points(self, index: jax.Array) -> tuple[jax.Array, jax.Array]:
        words, wanted = self.uniform.points(index)
        first, noise = words[0::2], words[1::2]
        second = first ^ (noise & self.redrawn[None]) ^ self.flipped[None]
        return jnp.stack([first, second], axis=1).reshape(words.shape), wanted


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Counting:
    """The rows of the truth table, in order."""

    size: int = static()

    def points(self, index: jax.Array) -> tuple[jax.Array, jax.Array]:
        rows = index * self.size + jnp.arange(self.size, dtype=jnp.int32)
        return rows.astype(jnp.uint32)[:, None], jnp.ones(self.size, bool)
