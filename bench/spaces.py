"""Total Sobol indices beside SALib, and the mean under biased bits beside a loop by hand."""

import itertools
import math

import jax
import jax.numpy as jnp
import numpy as np

import jaxfourier as jf
from bench.isolate import installed, isolated
from jaxfourier.benchmark.timing import best_time, markdown, timed

KEYS = 100
LEVELS, SAMPLES = (10, 32), (256, 4096)
G_WEIGHTS = np.array([0, 1, 4.5, 9, 99, 99, 99, 99])


def _ishigami(u):
    x = np.pi * (2 * u.T - 1)
    return np.sin(x[0]) * (1 + 0.1 * x[2] ** 4) + 7 * np.sin(x[1]) ** 2


def _g_factors(u):
    return (np.abs(4 * u - 2) + G_WEIGHTS) / (1 + G_WEIGHTS)


def _ishigami_indices(grid):
    table = _ishigami(np.array(list(itertools.product(grid, repeat=3)))).reshape([len(grid)] * 3)
    return np.array([table.var(axis=i).mean() for i in range(3)]) / table.var()


def _g_indices(grid):
    factors = _g_factors(grid[:, None])
    squares, means = (factors**2).mean(axis=0), factors.mean(axis=0)
    return (1 - means**2 / squares) * squares.prod() / (squares.prod() - means.prod() ** 2)


# name: (variables, the function on the unit cube, its total indices on a grid)
MODELS = {
    "Ishigami": (3, _ishigami, _ishigami_indices),
    "g-function": (8, lambda u: _g_factors(u).prod(axis=1), _g_indices),
    # Both methods give the first variables the best coordinates. Here those matter least.
    "g-function, reversed": (
        8,
        lambda u: _g_factors(u[:, ::-1]).prod(axis=1),
        lambda grid: _g_indices(grid)[::-1],
    ),
}


def _ours(model, n, grid, samples, key):
    space, options = jf.Product.of([grid] * n), {"key": key, "samples": samples, "bound": None}
    totals = jf.influences(jf.from_numpy(lambda x: model(grid[x])), space, **options)
    powers = jf.from_numpy(lambda x: model(grid[x])[:, None] ** [1, 2])
    moments = jf.expectation(powers, space, **options)
    mean, square = moments.values
    return totals.values / (square - mean**2), totals.queries + moments.queries


def _salib(model, n, grid, samples, key):
    from SALib.analyze.sobol import separate_output_values, total_order
    from SALib.sample.sobol import sample

    problem = {"num_vars": n, "names": list(map(str, range(n))), "bounds": [[0, len(grid)]] * n}
    y = model(grid[sample(problem, samples, calc_second_order=False, seed=key).astype(int)])
    # As its `analyze` does, less the bootstrap.
    first, second, mixed, _ = separate_output_values((y - y.mean()) / y.std(), n, samples, False)
    return np.ravel([total_order(first, mixed[:, i], second) for i in range(n)]), len(y)


def _errors(name, levels, samples, with_peer):
    (n, model, indices), grid = MODELS[name], (np.arange(levels) + 0.5) / levels
    row = {"model": name, "levels": levels, "samples": samples}
    for label, method in [("", _ours)] + [("SALib ", _salib)] * with_peer:
        values, queries = zip(
            *(method(model, n, grid, samples, key) for key in range(KEYS)), strict=True
        )
        error = float(np.sqrt(np.mean((np.array(values) - indices(grid)) ** 2)))
        row |= {f"{label}queries": max(queries), f"{label}error": error}
    return row


def sobol(options):
    with_peer = installed("SALib") and not options.no_peers
    cases = itertools.product(MODELS, LEVELS, SAMPLES)
    return markdown([isolated(_errors, *case, with_peer) for case in cases])


def _seconds(way, n=100, p=0.1, samples=2**21):
    def f(x):
        return jnp.sign(x.sum() - n * (1 - 2 * p) + 1)

    @jax.jit
    def by_hand(key):
        def step(index, total):
            true = jax.random.bernoulli(jax.random.fold_in(key, index), p, (2**12, n))
            return total + jax.vmap(f)(jnp.where(true, -1.0, 1.0)).sum()

        return jax.lax.fori_loop(0, samples // 2**12, step, 0.0) / samples

    def run():
        if way == "by hand":
            return float(by_hand(jax.random.key(0)))
        return jf.expectation(f, jf.Product.biased(n, p), key=0, samples=samples).values[0]

    mean, first = timed(run)
    few = sum(math.comb(n, k) * p**k * (1 - p) ** (n - k) for k in range(round(n * p) + 1))
    assert abs(mean - (2 * few - 1)) < 4e-3
    return {"way": way, "first call, s": first, "warm, s": best_time(run, 3)}


def biased(options):
    return markdown([isolated(_seconds, way) for way in ("expectation", "by hand")])
