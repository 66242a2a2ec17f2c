"""Keys as users give them, and the random streams that the host draws from them."""

import dataclasses
import functools
import hashlib
import math
import numbers
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxfourier._core import checks

Key = jax.Array | int


@dataclasses.dataclass(frozen=True)
class Stream:
    """A random key for the host. Unlike a JAX key, it splits and draws without compiling."""

    digest: bytes

    @classmethod
    def of(cls, key: "Key | Stream") -> "Stream":
        if isinstance(key, Stream):
            return key
        words = _seed_words(key) if isinstance(key, numbers.Integral) else _key_words(key)
        return cls(hashlib.sha256(words.astype("<u4").tobytes()).digest())

    def child(self, *labels: str | int | bytes) -> "Stream":
        """An independent stream for each distinct sequence of labels."""
        return Stream(hashlib.sha256(self.digest + repr(labels).encode()).digest())

    def generator(self) -> np.random.Generator:
        return np.random.Generator(np.random.PCG64(int.from_bytes(self.digest)))

    def key(self) -> jax.Array:
        """A JAX key, for points that are drawn on the device."""
        return key_from_words(self.words(2))

    def words(self, *shape: int) -> np.ndarray:
        """Uniform uint32[*shape]. Every call on one stream gives the same words."""
        return uniform_words(self.generator(), *shape)


def uniform_words(generator: np.random.Generator, *shape: int) -> np.ndarray:
    """Uniform uint32[*shape], two from each raw 64-bit output of the generator."""
    count = math.prod(shape)
    pairs = np.asarray(generator.bit_generator.random_raw(-(-count // 2)))
    return pairs.view(np.uint32)[:count].reshape(shape)


def key_from_words(words: jax.Array | np.ndarray) -> jax.Array:
    return _wrap(words, "threefry2x32")


@functools.partial(jax.jit, static_argnums=1, inline=True)
def _wrap(words: jax.Array, impl: Any) -> jax.Array:
    """`wrap_key_data` under jit, where it is one launch and not several eager operations."""
    return jax.random.wrap_key_data(words, impl=impl)


def device_key(key: Key) -> jax.Array:
    """A typed JAX key on the default device, for a driver. A traced key raises."""
    if isinstance(key, numbers.Integral):
        return traceable_key(key)
    # Copy it through the host: a key on a mesh would put every array derived from it there too.
    return _wrap(_key_words(key), jax.random.key_impl(traceable_key(key)))


def traceable_key(key: Key) -> jax.Array:
    """Return a typed key, given one, a raw key or an int seed."""
    if isinstance(key, numbers.Integral):
        return key_from_words(_seed_words(key))
    if isinstance(key, jax.Array | np.ndarray):
        if jnp.issubdtype(key.dtype, jax.dtypes.prng_key) and key.shape == ():
            return key
        if key.dtype == np.uint32 and key.shape == (2,):
            return jax.random.wrap_key_data(jnp.asarray(key))
        if jnp.issubdtype(key.dtype, jnp.integer) and key.shape == ():
            return jax.random.key(key)
    raise ValueError(f"key must be an int seed or one key from jax.random.key, not {key!r}")


def family_generator(key: Key) -> np.random.Generator:
    """The generator of random trees and circuits.

    Do not change it: a key must give the same function in every release.
    """
    return np.random.default_rng(np.asarray(jax.random.bits(device_key(key), (4,), jnp.uint32)))


def _seed_words(seed: object) -> np.ndarray:
    """A 64-bit seed as uint32[2]. `jax.random.key` would drop the high word unless x64 is on."""
    return np.array(divmod(checks.integer("a seed", seed, 0, 2**64 - 1), 2**32), np.uint32)


def _key_words(key: Key) -> np.ndarray:
    if isinstance(key, jax.core.Tracer):
        raise checks.NotTraceable("this key cannot be traced")
    return np.asarray(jax.random.key_data(traceable_key(key)))
