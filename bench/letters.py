"""`fit` on fitness landscapes with many letters a site, beside ridge regression and LightGBM."""

import functools
from pathlib import Path

import numpy as np
import pandas as pd

import jaxfourier as jf
from bench.isolate import installed, isolated
from bench.landscape import r_squared
from jaxfourier.benchmark.timing import markdown, timed

FOLDER = Path(__file__).parents[2] / "shared" / "data" / "landscapes" / "letters"
ROWS, TEST_ROWS, SPLITS = 2000, 10_000, 5


def _fit(letters, y, rest, seed):
    space = jf.Product.of(list(map(np.unique, np.r_[letters, rest].T)))
    return jf.fit(letters, y, space, key=seed).predict(rest)


def _ridge(letters, y, rest, seed):
    """On indicators of letters and of pairs, with the penalty of least leave-one-out error."""

    def kernel(rows):
        matches = sum(a[:, None] == b for a, b in zip(rows.T, letters.T, strict=True))
        return matches * (matches + 1) / 2

    scales, axes = np.linalg.eigh(kernel(letters))
    inverses = 1 / (scales[:, None] + np.logspace(-2, 4, 25))
    duals = axes @ (inverses * (axes.T @ (y - y.mean()))[:, None])
    best = np.square(duals / (axes**2 @ inverses)).mean(axis=0).argmin()
    return kernel(rest) @ duals[:, best] + y.mean()


def _lightgbm(letters, y, rest, seed):
    """Letters as categories. The count of trees is chosen on a fifth of the rows."""
    import lightgbm

    x = pd.DataFrame(np.r_[letters, rest]).astype("category")
    options = {"learning_rate": 0.05, "min_data_in_leaf": 5, "min_data_per_group": 5}
    options |= {"seed": seed, "verbose": -1}
    rows = lightgbm.Dataset(x[: len(y)], y, free_raw_data=False)
    stop = [lightgbm.early_stopping(50, verbose=False)]
    (errors, _) = lightgbm.cv(options, rows, 2000, stratified=False, callbacks=stop).values()
    return lightgbm.train(options, rows, len(errors)).predict(x[len(y) :])


METHODS = {"fit": _fit, "ridge": _ridge, "LightGBM": _lightgbm}


def scores(path, seed, methods):
    """Each method's R² on other rows, and its seconds."""
    table = pd.read_csv(path, keep_default_na=False, na_values={"fitness": [""]}).dropna()
    table, rows = table.sample(frac=1, random_state=seed), min(ROWS, len(table) // 4)
    table = table[: rows + TEST_ROWS]
    letters, y = np.array(list(map(list, table.genotype))), table.fitness.to_numpy()
    result = {"rows": rows}
    for name in methods:
        run = functools.partial(METHODS[name], letters[:rows], y[:rows], letters[rows:], seed)
        predicted, seconds = timed(run)
        result |= {name: r_squared(predicted, y[rows:]), f"{name}, s": seconds}
    return result


def _row(path, methods):
    runs = pd.DataFrame(scores(path, seed, methods) for seed in range(SPLITS))
    means = {name: round(runs[name].mean(), 3) for name in methods}
    times = {"fit first, s": runs["fit, s"][0]} | runs.filter(like=", s").median().to_dict()
    return {"landscape": path.name.split(".")[0], "rows": int(runs.rows[0])} | means | times


def section(options):
    if not (paths := sorted(FOLDER.glob("*.csv.gz"))):
        return f"Skipped: no landscapes in {FOLDER}."
    methods = ["fit", "ridge"] + ["LightGBM"] * (installed("lightgbm") and not options.no_peers)
    rows = [isolated(_row, path, methods) for path in paths]
    mean = {name: round(np.mean([row[name] for row in rows]), 3) for name in methods}
    return markdown([*rows, dict.fromkeys(rows[0], "") | {"landscape": "mean"} | mean])
