"""Targets with many outputs. Each builder returns f, n, and each output as a target of its own."""

import jax
import jax.numpy as jnp
import numpy as np

import jaxfourier as jf
from bench.cases import DATA


def speck(bits, rounds=3):
    """The 32 output bits of Speck32 with zero round keys."""
    y, x = (bits.reshape(2, 16) << jnp.arange(16, dtype=jnp.int32)[None]).sum(axis=1)
    for _ in range(rounds):
        x = ((x >> 7 | x << 9) + y) & 0xFFFF
        y = (y << 2 | y >> 14) & 0xFFFF ^ x
    return (jnp.stack([y, x])[:, None] >> jnp.arange(16, dtype=jnp.int32)[None] & 1).ravel() == 1


def _digits():
    """The ten probabilities that a network gives to an image, each pixel shown or at its mean."""
    from bench.cases.models import train_digits  # only this case needs scikit-learn

    model, data, _ = train_digits()
    arrays = *model.coefs_, *model.intercepts_, data[0] / 16, data.mean(axis=0) / 16
    first, second, a, b, shown, hidden = map(np.float32, arrays)
    return lambda x: jax.nn.softmax(
        jax.nn.relu(jnp.where(x < 0, shown, hidden) @ first + a) @ second + b
    )


def _with_outputs(f, n, count):
    return f, n, (lambda x, j=j: f(x)[j] for j in range(count))


def _circuit(path):
    circuit = jf.read_circuit(DATA / "circuits" / path)
    return circuit, circuit.n, map(circuit.output, range(len(circuit.output_names)))


# name: (builder, θ)
OUTPUT_CASES = {
    "MLP on digits": (lambda: _with_outputs(_digits(), 64, 10), 0.05),
    "Speck32": (lambda: _with_outputs(jf.from_bits(speck), 32, 32), 0.1),
}
if DATA.is_dir():
    OUTPUT_CASES |= {
        "c880": (lambda: _circuit("iscas85/c880.bench"), 0.05),
        "multiplier": (lambda: _circuit("epfl/multiplier.aig"), 0.05),
    }
