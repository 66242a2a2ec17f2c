"""Many trials under vmap, and billions of samples."""

import functools
import math

import jax
import numpy as np

import jaxfourier as jf
from bench.isolate import figure, isolated, peak_gigabytes
from jaxfourier._kernels.bits import pack_subsets
from jaxfourier.benchmark.timing import best_time, markdown, timed

N, THETA, SECRET, TRIALS = 16, 0.5, (1, 4, 5, 11, 15), 1000


def trials(options):
    """How often the prefix search finds a coefficient of exactly θ, against the pairs per level."""
    rows = isolated(_trials)

    def draw(ax):
        for column, style in ("success", "o-"), ("proved bound", "--"):
            ax.semilogx(
                [row["pairs"] for row in rows], [row[column] for row in rows], style, label=column
            )
        ax.set(
            xlabel="pairs per level",
            ylabel="chance of finding it",
            title=f"{TRIALS:,} trials a point",
        )
        ax.legend()

    return f"{markdown(rows)}\n\n{figure(f'{options.out}/success.png', draw)}"


def target(x):
    return x[np.array(SECRET)].prod() * x[2:4].max()


def trial(key, samples):
    found = jf.pure.kushilevitz_mansour(target, N, THETA, key=key, capacity=16, samples=samples)
    return (found.live & (found.words[:, 0] == pack_subsets([SECRET], N)[0, 0])).any()


def _trials():
    keys, rows = jax.random.split(jax.random.key(0), TRIALS), []
    singles = list(keys)
    for pairs in 16, 64, 256, 1024, 2048:
        one = jax.jit(functools.partial(trial, samples=pairs))
        many = functools.partial(jax.jit(jax.vmap(one)), keys)
        # Hoeffding at each level and at the leaf. It takes for granted that nothing overflows.
        failure = N * math.exp(-pairs * THETA**4 / 8) + math.exp(-pairs * THETA**2 / 16)
        driver = functools.partial(
            jf.kushilevitz_mansour, target, N, THETA, samples=pairs, progress=False
        )
        rows.append(
            {
                "pairs": pairs,
                "success": float(many().mean()),
                "proved bound": max(0.0, 1 - failure),
                "vmap, s": best_time(many, 1),
                "loop over jit, s": best_time(lambda one=one: [one(key) for key in singles], 1),
                "loop over the driver, s": 20
                * best_time(lambda d=driver: [d(key=k) for k in singles[::20]], 1),
            }
        )
    return rows


def billions(options):
    return markdown([isolated(_estimate)])


def _estimate(samples=5 * 10**9):
    truth = {(): 0.75, (0,): 0.25, (0, 1): -0.25, (3,): 0.0}
    found, seconds = timed(
        lambda: jf.estimate_coefficients(
            lambda x: x[:3].max(), 8, truth, key=0, samples=samples, progress=False
        )
    )
    error = max(abs(found.spectrum[subset] - value) for subset, value in truth.items())
    row = {"samples": found.queries, "worst error": error, "stated error": found.tolerance}
    return row | {"seconds": seconds, "peak GB": peak_gigabytes()}


def concentration(options):
    return markdown([isolated(_concentration)])


def _concentration(n=61):
    f = jf.functions.majority(n)
    weights, seconds = timed(lambda: jf.concentration(f, n, key=0, samples=10**8, progress=False))
    widths = weights.upper - weights.lower
    row = {"queries": weights.queries, "band at degree 1": widths[1], "widest band": widths.max()}
    return row | {"seconds": seconds}
