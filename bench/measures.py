"""Influences and noise stability beside their floor, gradients, and the price of a tiny search."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np

import jaxfourier as jf
from jaxfourier.benchmark.timing import best_time, columns, floor_time, markdown, timed

N, WIDTH = 64, 256
SUBSETS = list(itertools.combinations(range(12), 2))
MASKS = np.float32([np.isin(range(N), subset) for subset in SUBSETS]).T


def network(weights, x):
    return jnp.tanh(jax.nn.relu(jax.nn.relu(x @ weights[0]) @ weights[1]) @ weights[2])


def initial_weights():
    rng, shapes = np.random.default_rng(0), [(N, WIDTH), (WIDTH, WIDTH), (WIDTH,)]
    return [jnp.float32(rng.normal(size=shape) * (2 / shape[0]) ** 0.5) for shape in shapes]


def beside_the_floor(options):
    targets = {
        "majority": (jf.functions.majority(101), 101),
        "tribes": (jf.functions.tribes(6, 44), 264),
        "circuit": (jf.functions.random_circuit(60, 300, 3, key=0), 60),
        "MLP": (functools.partial(network, initial_weights()), N),
    }
    measures = {
        "influences": lambda f, n: jf.influences(f, n, key=0, epsilon=0.005),
        "stability, 1 ρ": lambda f, n: jf.noise_stability(f, n, 0.9, key=0, epsilon=0.005),
        "stability, 9 ρ": lambda f, n: jf.noise_stability(
            f, n, np.arange(1, 10) / 10, key=0, epsilon=0.01
        ),
    }
    rows = []
    floors = {name: floor_time(f, n, 2**19) / 2**19 for name, (f, n) in targets.items()}
    for (name, (f, n)), (what, measure) in itertools.product(targets.items(), measures.items()):
        measured, first = timed(run := functools.partial(measure, f, n))
        row = columns(measured.queries, first, best_time(run, 2), floors[name] * measured.queries)
        rows.append({"case": f"{name}, {what}"} | row)
    return markdown(rows)


def _points(key, count):
    return jax.random.rademacher(key, (count, N), jnp.float32)


def _coefficients(f, key, queries):
    x = _points(key, queries)
    return f(x) @ (1 - 2 * (((1 - x) / 2 @ MASKS) % 2)) / queries


def _influences(f, key, queries):
    x = _points(key, queries // (N + 1))
    return jnp.mean((f(x)[:, None] - f(x[:, None] * (1 - 2 * jnp.eye(N)))) ** 2, axis=0) / 4


def _stability(f, key, queries):
    first, second = jax.random.split(key)
    x = _points(first, queries // 2)
    return jnp.mean(f(x) * f(jnp.where(jax.random.bernoulli(second, 0.05, x.shape), -x, x)))


def _sketch(f, key, queries):
    bits = queries.bit_length() - 1
    rows = jax.random.bernoulli(key, 0.5, (bits + 1, N)).astype(jnp.float32)
    u = jnp.float32(jnp.arange(queries)[:, None] >> jnp.arange(bits) & 1)
    return jf.fwht(f(1 - 2 * ((u @ rows[1:] + rows[0]) % 2))) / queries


# Each as the library has it, and by hand, with all its points at once.
FORMS = {
    "estimate_coefficients": (
        lambda f, key, m: jf.pure.estimate_coefficients(f, N, SUBSETS, key=key, samples=m).values,
        _coefficients,
    ),
    "influences": (
        lambda f, key, m: jf.pure.influences(f, N, key=key, samples=m // (N + 1)),
        _influences,
    ),
    "noise_stability": (
        lambda f, key, m: jf.pure.noise_stability(f, N, 0.9, key=key, samples=m // 2),
        _stability,
    ),
    "sketch": (lambda f, key, m: jf.pure.sketch(f, N, m.bit_length() - 1, key=key), _sketch),
}


def _step(form, queries):
    """Warm seconds and working megabytes of a value and its gradient."""

    def loss(weights, key):
        return jnp.abs(form(functools.partial(network, weights), key, queries)).sum()

    arguments = initial_weights(), jax.random.key(0)
    step = jax.jit(jax.value_and_grad(loss)).lower(*arguments).compile()
    seconds = best_time(lambda: step(*arguments), max(3, 2**17 // queries))
    return seconds, step.memory_analysis().temp_size_in_bytes / 1e6


def gradients(options):
    rows = []
    for (name, forms), queries in itertools.product(FORMS.items(), [2**10, 2**13, 2**17]):
        (ours, memory), (by_hand, theirs) = (_step(form, queries) for form in forms)
        rows.append(
            {
                "form": name,
                "queries": queries,
                "step, ms": 1e3 * ours,
                "over by hand": ours / by_hand,
            }
            | {"MB": memory, "MB by hand": theirs}
        )
    return markdown(rows)


def tiny_searches(options):
    rows = []
    for n, theta in (3, 0.5), (5, 0.4), (8, 0.5):
        run = functools.partial(jf.kushilevitz_mansour, jf.functions.majority(n), n, theta, key=0)
        found, first = timed(run)
        warm = np.median([timed(run)[1] for _ in range(100)])
        rows.append(
            {
                "n": n,
                "θ": theta,
                "queries": found.queries,
                "first, s": first,
                "warm, ms": 1e3 * warm,
            }
        )
    return markdown(rows)
