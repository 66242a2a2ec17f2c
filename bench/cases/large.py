"""Targets that are expensive enough to load an accelerator. Each builder returns f and n."""

import jax
import jax.numpy as jnp
import numpy as np

import jaxfourier as jf
from bench.cases.dense import speck32


def cipher():
    """The parity of three output bits of five rounds of Speck32."""
    return jf.from_words(speck32(5, 0x02010200)), 32


def circuit(gates=4000):
    return jf.functions.random_circuit(128, size=gates, depth=6, key=0), 128


def network():
    """The sign of an MLP 64 → 1024 → 1024 → 1, with random weights."""
    rng = np.random.default_rng(0)
    first, second, last = (
        np.float32(rng.normal(size=shape)) for shape in ((64, 1024), (1024, 1024), 1024)
    )
    return lambda x: jax.nn.relu(jax.nn.relu(x @ first) @ second) @ last < 0, 64


def wide_network(n):
    """An MLP n → 4096 → 4096 → 1. It is only compiled, so its weights do not matter."""
    first, second, last = (np.ones(s, np.float32) for s in ((n, 4096), (4096, 4096), 4096))
    return lambda x: jnp.tanh(jax.nn.relu(jax.nn.relu(x @ first) @ second) @ last), n


def convolutional_network():
    """A network on a 224 × 224 image, with a variable for each 16 × 16 patch. Only compiled."""
    shapes = (3, 224, 224), (64, 3, 7, 7), (64, 64, 3, 3), (128, 64, 3, 3)
    image, *filters = (np.ones(shape, np.float32) for shape in shapes)

    def f(x):
        shown = (x < 0).reshape(14, 14).repeat(16, axis=0).repeat(16, axis=1)
        layer = jnp.where(shown[None], image, 0)[None]
        for weights, stride in zip(filters, (1, 1, 2), strict=True):
            layer = jax.nn.relu(jax.lax.conv(layer, weights, (stride, stride), "SAME"))
        return jnp.tanh(layer.mean())

    return f, 196


# name: (builder, the θ that every device starts from)
THROUGHPUT_CASES = {
    "cipher": (cipher, 2**-7),
    "circuit": (circuit, 2**-5),
    "network": (network, 2**-4),
}
