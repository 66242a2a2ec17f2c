"""Many trials under vmap, and billions of samples."""

import functools
import math

import jax
import numpy as np

import jaxfourier as jf
from bench.dense import speck32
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
    return "\n\n".join(markdown([isolated(job)]) for job in (_estimate, _mean_of_a_cipher))


def whole_cube(options):
    return markdown([isolated(_hulls, power) for power in (12, 14)])


def _hulls(power):
    """Five rounds of Speck32. Its largest terms are measured again by sampling."""
    f, theta = jf.from_words(speck32(5, 0x02010200)), 2.0**-power
    found, seconds = timed(lambda: jf.heavy_coefficients(f, 32, theta, key=0, progress=False))
    row = {"θ": f"2^-{power}", "certified": found.certified, "terms": len(found.spectrum)}
    row |= {"queries": found.queries, "seconds": seconds, "peak GB": peak_gigabytes()}
    terms = found.spectrum.top(16).to_dict()
    again = jf.estimate_coefficients(f, 32, terms, key=0, epsilon=0.001, progress=False).spectrum
    assert all(abs(again[subset] - value) < 0.001 for subset, value in terms.items())
    return row


def _mean_of_a_cipher(samples=10**9):
    """Beside the same loop by hand, at the best of three chunks. First calls, for both."""
    cipher = speck32(5, 0x02010200)

    @functools.partial(jax.jit, static_argnums=1)
    def by_hand(key, size):
        def step(index, total):
            words = jax.random.bits(jax.random.fold_in(key, index), (size, 1), np.uint32)
            return total + jax.vmap(cipher)(words).sum()

        return 1 - 2.0 * jax.lax.fori_loop(0, samples // size, step, 0) / (samples // size * size)

    theirs = [
        timed(lambda s=s: float(by_hand(jax.random.key(0), s))) for s in (2**12, 2**14, 2**17)
    ]
    found, seconds = timed(
        lambda: jf.estimate_coefficients(
            jf.from_words(cipher), 32, [()], key=0, samples=samples, progress=False
        )
    )
    assert all(abs(mean - found.spectrum[()]) < 2 * found.tolerance for mean, _ in theirs)
    best = min(each for _, each in theirs)
    return {
        "samples": found.queries,
        "seconds": seconds,
        "by hand, s": best,
        "ratio": seconds / best,
    }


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
