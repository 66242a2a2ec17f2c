"""How fast are a thousand prefix searches under `vmap`, and how often do they succeed?"""

import functools
import importlib.util
import math
from pathlib import Path

import jax

import jaxfourier as jf
from bench.cases.known import TRIAL_N, TRIAL_SUBSET, TRIAL_THETA, trial_target
from bench.metrics import measured
from jaxfourier.benchmark.timing import best_time

TRIALS = 1000
STRIDE = 20  # the loop over the driver runs one trial in this many, and its time is scaled up
COLUMNS = {
    "pairs": "Pairs per level", "success": "Success", "proved": "Proved bound",
    "vmap": "One `vmap`, s", "jit": "A loop over the jitted pure form, s",
    "driver": "A loop over `kushilevitz_mansour`, s",
}  # fmt: skip


def run(report):
    rows = report.table(COLUMNS, ["16", "64", "256", "1024", "2048"], report.reused(_row))
    if importlib.util.find_spec("matplotlib"):
        _draw(measured(rows, "success"), Path(report.options.out, "success.png"))


def _trial(key, pairs):
    """Whether one search finds the coefficient of exactly θ."""
    found = jf.pure.kushilevitz_mansour(
        trial_target, TRIAL_N, TRIAL_THETA, key=key, capacity=16, samples=pairs
    )
    return (found.live & (found.words[:, 0] == sum(1 << i for i in TRIAL_SUBSET))).any()


def _keys():
    return jax.random.split(jax.random.key(0), TRIALS)


def vmapped(pairs):
    """A function that runs all the trials in one program, and returns bool[TRIALS]."""
    return functools.partial(jax.jit(jax.vmap(functools.partial(_trial, pairs=pairs))), _keys())


def _row(name):
    pairs, keys = int(name), list(_keys())
    one, all_trials = jax.jit(functools.partial(_trial, pairs=pairs)), vmapped(pairs)
    driver = functools.partial(
        jf.kushilevitz_mansour, trial_target, TRIAL_N, TRIAL_THETA, samples=pairs, progress=False
    )
    # Hoeffding's inequality at each level and for the value, if the frontier never overflows.
    failure = TRIAL_N * math.exp(-pairs * TRIAL_THETA**4 / 8)
    failure += math.exp(-pairs * TRIAL_THETA**2 / 16)
    return {
        "success": float(all_trials().mean()),
        "proved": max(0.0, 1 - failure),
        "vmap": best_time(all_trials, 1),
        "jit": best_time(lambda: [one(key) for key in keys], 1),
        "driver": STRIDE * best_time(lambda: [driver(key=key) for key in keys[::STRIDE]], 1),
    }


def _draw(rows, path):
    from matplotlib.figure import Figure

    figure = Figure((5.2, 3.6), layout="constrained")
    ax, pairs = figure.subplots(), [int(row["pairs"]) for row in rows]
    for key, style in ("success", "o-"), ("proved", "--"):
        ax.semilogx(pairs, [row[key] for row in rows], style, label=COLUMNS[key].lower())
    ax.set(xlabel="pairs per level", ylabel="chance of finding it")
    ax.set_title(f"{TRIALS:,} trials a point")
    ax.legend()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)
