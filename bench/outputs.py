"""All the outputs of a function in one search, beside a loop over them."""

import importlib.util
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import jaxfourier as jf
from bench.isolate import isolated, peak_gigabytes
from jaxfourier.benchmark.timing import markdown, timed

CIRCUITS = Path(__file__).parents[2] / "shared" / "data" / "circuits"


def speck(bits, rounds=3):
    """The 32 output bits of Speck32 with zero round keys."""
    y, x = (bits.reshape(2, 16) << jnp.arange(16, dtype=jnp.int32)[None]).sum(axis=1)
    for _ in range(rounds):
        x = ((x >> 7 | x << 9) + y) & 0xFFFF
        y = (y << 2 | y >> 14) & 0xFFFF ^ x
    return (jnp.stack([y, x])[:, None] >> jnp.arange(16, dtype=jnp.int32)[None] & 1).ravel() == 1


def digits():
    """The ten probabilities that a network gives to an image, each pixel shown or at its mean."""
    from sklearn.datasets import load_digits
    from sklearn.neural_network import MLPClassifier

    data, labels = load_digits(return_X_y=True)
    model = MLPClassifier((64,), max_iter=500, random_state=0).fit(data / 16, labels)
    arrays = *model.coefs_, *model.intercepts_, data[0] / 16, data.mean(axis=0) / 16
    first, second, a, b, shown, hidden = map(np.float32, arrays)
    return lambda x: jax.nn.softmax(
        jax.nn.relu(jnp.where(x < 0, shown, hidden) @ first + a) @ second + b
    )


def _case(name):
    """f, n, and each output as a target of its own."""
    if "/" in name:
        circuit = jf.read_circuit(CIRCUITS / name)
        return circuit, circuit.n, map(circuit.output, range(len(circuit.output_names)))
    f, n, count = (jf.from_bits(speck), 32, 32) if name == "Speck32" else (digits(), 64, 10)
    return f, n, (lambda x, j=j: f(x)[j] for j in range(count))


def _search(name, f, n):
    return jf.heavy_coefficients(f, n, 0.1 if name == "Speck32" else 0.05, key=0, progress=False)


def together(name):
    f, n, _ = _case(name)
    (found, first), (_, warm) = (timed(lambda: _search(name, f, n)) for _ in range(2))
    certified = f"{sum(each.certified for each in found)}/{len(found)}"
    row = {"certified": certified, "queries": found.queries, "first call, s": first}
    return row | {"warm, s": warm, "peak GB": peak_gigabytes()}


def one_by_one(name):
    _, n, outputs = _case(name)
    queries, first, warm = [], 0, 0
    for f in outputs:
        (found, cold), (_, again) = (timed(lambda f=f: _search(name, f, n)) for _ in range(2))
        queries.append(found.queries)
        first, warm = first + cold, warm + again
    return {"dearest alone": max(queries), "loop, first, s": first, "loop, warm, s": warm}


def table(options):
    names = ["Speck32"] + ["MLP on digits"] * (importlib.util.find_spec("sklearn") is not None)
    names += ["iscas85/c880.bench", "epfl/multiplier.aig"] * CIRCUITS.is_dir()
    return markdown(
        [
            {"case": Path(name).stem} | isolated(together, name) | isolated(one_by_one, name)
            for name in names
        ]
    )
