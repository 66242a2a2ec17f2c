"""Real targets whose spectra are dense around θ: ciphers, PUFs, multipliers and networks.

Each takes one point as uint32[words], for `from_words` and the search by hand.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax


def _odd(word: jax.Array) -> jax.Array:
    return lax.population_count(word) & 1 == 1


def _signs(words: jax.Array) -> jax.Array:
    flags = words[:, None] >> jnp.arange(32, dtype=jnp.uint32)[None] & 1
    return 1 - 2 * flags.reshape(-1).astype(jnp.float32)


def speck32(rounds: int, mask: int, seed: int = 0) -> Callable:
    """The masked output's parity, with independent round keys. The left word is the high half."""
    keys = np.random.default_rng(seed).integers(0, 2**16, rounds, dtype=np.uint32)

    def f(words):
        x, y = words[0] >> 16, words[0] & 0xFFFF
        for key in keys:
            x = ((x >> 7 | x << 9) + y) & 0xFFFF ^ key
            y = (y << 2 | y >> 14) & 0xFFFF ^ x
        return _odd((x << 16 | y) & np.uint32(mask))

    return f


def simon32(rounds: int, mask: int, seed: int = 0) -> Callable:
    """The same for Simon32."""
    keys = np.random.default_rng(seed).integers(0, 2**16, rounds, dtype=np.uint32)

    def f(words):
        x, y = words[0] >> 16, words[0] & 0xFFFF
        for key in keys:
            one, eight, two = ((x << r | x >> 16 - r) & 0xFFFF for r in (1, 8, 2))
            x, y = y ^ one & eight ^ two ^ key, x
        return _odd((x << 16 | y) & np.uint32(mask))

    return f


def speck64(rounds: int, mask: int, seed: int = 0) -> Callable:
    """The same for Speck64, whose left word is `words[1]`."""
    keys = np.random.default_rng(seed).integers(0, 2**32, rounds, dtype=np.uint32)

    def f(words):
        y, x = words
        for key in keys:
            x = (x >> 8 | x << 24) + y ^ key
            y = (y << 3 | y >> 29) ^ x
        return _odd(x & np.uint32(mask >> 32) ^ y & np.uint32(mask & 0xFFFFFFFF))

    return f


def xor_puf(n: int, chains: int, seed: int = 0) -> Callable:
    """An XOR arbiter PUF: the XOR of thresholds, with x as the challenge's parity features."""
    weights = np.random.default_rng(seed).normal(size=(chains, n)).astype(np.float32)
    return lambda words: jnp.prod(weights @ _signs(words)) < 0


def network(n: int, width: int, seed: int = 0) -> Callable:
    """The sign of a random network with one layer of cosines, each of about six variables."""
    rng = np.random.default_rng(seed)
    first = (rng.normal(size=(width, n)) * (rng.random((width, n)) < 6 / n)).astype(np.float32)
    phases, last = (
        rng.uniform(0, 6.3, width).astype(np.float32),
        rng.normal(size=width).astype(np.float32),
    )
    return lambda words: last @ jnp.cos(first @ _signs(words) + phases) < 0


def present(rounds: int, bit: int, seed: int = 0) -> Callable:
    """One output bit of PRESENT, under independent round keys."""
    keys = np.random.default_rng(seed).integers(0, 16, (rounds, 16), dtype=np.uint32)
    sbox = np.uint32(0xDA09B65C), np.uint32(0x21748FE3)  # a nibble for each input, from the lowest
    offsets, sources = np.arange(4, dtype=np.uint32)[None], np.r_[4 * np.arange(63) % 63, 63]

    def f(words):
        state = (_signs(words) < 0).astype(jnp.uint32)
        for key in keys:
            nibbles = (state.reshape(16, 4) << offsets).sum(1, jnp.uint32) ^ key
            nibbles = jnp.where(nibbles < 8, *sbox) >> 4 * (nibbles & 7)
            state = (nibbles[:, None] >> offsets & 1).reshape(64)[sources]
        return state[bit] == 1

    return f


def multiplier(width: int, bit: int) -> Callable:
    """One bit of the product of two numbers of at most 16 bits, which lie side by side."""
    mask = np.uint32(2**width - 1)
    return lambda words: (words[0] & mask) * (words[0] >> width & mask) >> bit & 1 == 1


def trained(n: int, width: int, seed: int = 0) -> Callable:
    """The sign of a ReLU network that was fitted to a random sum of 40 parities of 3 variables."""
    rng = np.random.default_rng(seed)
    x = rng.choice(np.float32([-1, 1]), (4096, n))
    y = x[:, rng.integers(0, min(n, 24), (40, 3))].prod(axis=2) @ rng.normal(size=40) / 6
    weights = [
        np.float32(rng.normal(size=s) / np.sqrt(s[0])) for s in ((n, width), (width,), (width,))
    ]

    def predict(weights, x):
        return (
            jax.nn.relu(x @ weights[0] + weights[1].reshape(*[1] * (x.ndim - 1), -1)) @ weights[2]
        )

    def step(_, weights):
        slopes = jax.grad(lambda w: jnp.square(predict(w, x) - np.float32(y)).mean())(weights)
        return [w - 0.1 * slope for w, slope in zip(weights, slopes, strict=True)]

    weights = lax.fori_loop(0, 1000, step, weights)
    return lambda words: predict(weights, _signs(words)[:n]) < 0


# name: (builder from a seed, n, theta)
DENSE_CASES: dict[str, tuple[Callable[[int], Callable], int, float]] = {
    "speck32-4": (lambda seed: speck32(4, 0x02010200, seed), 32, 2**-6),
    "speck32-5": (lambda seed: speck32(5, 0x02010200, seed), 32, 2**-8),
    "simon32-7": (lambda seed: simon32(7, 0x00000001, seed), 32, 2**-8),
    "speck64-4": (lambda seed: speck64(4, 0x0000000100000001, seed), 64, 2**-7),
    "xor-puf": (lambda seed: xor_puf(64, 2, seed), 64, 2**-6),
    "network": (lambda seed: network(64, 16, seed), 64, 2**-6),
}

# The tests' upper bounds on the median queries of these cases, in units of 1/θ².
MAX_QUERIES = {
    "speck32-4": 1200,
    "speck32-5": 1200,
    "simon32-7": 1200,
    "speck64-4": 1400,
    "xor-puf": 1700,
    "network": 750,
}

# More kinds and sizes.
OTHER_CASES: dict[str, tuple[Callable[[int], Callable], int, float]] = {
    "multiplier-24": (lambda seed: multiplier(12, 8), 24, 2**-6),
    "multiplier-32": (lambda seed: multiplier(16, 11), 32, 2**-7),
    "present-3": (lambda seed: present(3, 21, seed), 64, 2**-7),
    "trained-96": (lambda seed: trained(96, 64, seed), 96, 2**-6),
    "xor-puf-128": (lambda seed: xor_puf(128, 2, seed), 128, 2**-6),
    "network-256": (lambda seed: network(256, 16, seed), 256, 2**-6),
    "xor-puf-256": (lambda seed: xor_puf(256, 2, seed), 256, 2**-6),
}
