"""Padded arrays whose work follows their live rows, so that one compiled shape serves any count."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfourier._core.bits import floor_pow2, parities, signs

Carry = TypeVar("Carry")


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def device_memory() -> int:
    """Bytes that one device offers. A CPU reports none, and is planned for as if it had 8 GiB."""
    return (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", 2**33)


class Block(NamedTuple):
    """A window on the leading axis of padded arrays."""

    start: jax.Array
    rows: jax.Array
    live: jax.Array

    def read(self, array: jax.Array, axis: int = 0) -> jax.Array:
        return lax.dynamic_slice_in_dim(array, self.start, len(self.rows), axis)

    def write(self, array: jax.Array, part: jax.Array) -> jax.Array:
        return lax.dynamic_update_slice_in_dim(array, part, self.start, 0)


def over_blocks(
    body: Callable[[Block, Carry], Carry], carry: Carry, count: Any, capacity: int, size: int = 128
) -> Carry:
    """Fold `body` over the first `count` of `capacity` rows, a power of two.

    `size` suits a CPU's cache. An accelerator pays for each step instead, so its blocks are larger.
    """
    size = min(capacity, floor_pow2(size if on_cpu() else 32 * size))
    count = jnp.asarray(count, jnp.int32)

    def step(index: jax.Array, carry: Carry) -> Carry:
        rows = index * size + jnp.arange(size, dtype=jnp.int32)
        return body(Block(index * size, rows, rows < count), carry)

    if size == capacity:
        return step(jnp.int32(0), carry)
    return lax.fori_loop(jnp.int32(0), (count + size - 1) // size, step, carry)


def compact(keep: jax.Array, capacity: int) -> tuple[jax.Array, jax.Array]:
    """Return the first `capacity` indices where `keep` holds, padded with 0, and how many hold."""
    rank = jnp.cumsum(keep, dtype=jnp.int32)
    slots = jnp.where(keep, rank - 1, capacity)
    indices = jnp.arange(len(keep), dtype=jnp.int32)
    return jnp.zeros(capacity, jnp.int32).at[slots].set(indices, mode="drop"), rank[-1]


class Terms(NamedTuple):
    """A sparse polynomial on the device. The first `size` rows are live; later values are zero."""

    words: jax.Array  # uint32[capacity, words]
    values: jax.Array  # float32[capacity]
    size: jax.Array  # int32[]

    @classmethod
    def pad(cls, words: np.ndarray, values: np.ndarray, capacity: int) -> "Terms":
        spare = capacity - len(values)
        padded = np.pad(words, ((0, spare), (0, 0))), np.pad(values.astype(np.float32), (0, spare))
        return cls(*jax.device_put((*padded, np.int32(len(values)))))

    def unpad(self) -> tuple[np.ndarray, np.ndarray]:
        words, values, size = jax.device_get(self)
        return words[:size].copy(), values[:size].astype(np.float64)

    def evaluate(self, points: jax.Array) -> jax.Array:
        """uint32[m, words] -> float32[m]."""

        def add(block: Block, total: jax.Array) -> jax.Array:
            characters = signs(parities(block.read(self.words), points))
            return total + jnp.matmul(block.read(self.values), characters, precision="highest")

        return over_blocks(
            add, jnp.zeros(len(points), jnp.float32), self.size, len(self.values), 32
        )


def correlate(words: jax.Array, count: Any, points: jax.Array, weights: jax.Array) -> jax.Array:
    """Σ_x χ_S(x) weights[x] for the first `count` subsets, and 0 for the rest."""

    def score(block: Block, sums: jax.Array) -> jax.Array:
        characters = signs(parities(block.read(words), points))
        part = jnp.matmul(characters, weights, precision="highest")
        return block.write(sums, jnp.where(block.live[:, None], part, 0))

    sums = jnp.zeros((len(words), weights.shape[1]), jnp.float32)
    return over_blocks(score, sums, count, len(words), max(8, len(words) // 256))
