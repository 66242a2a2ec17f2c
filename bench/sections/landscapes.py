"""How well does `fit` predict measured fitness landscapes, beside ridge regression and LightGBM?"""

import functools

import numpy as np

import jaxfourier as jf
from bench.cases import DATA
from bench.cases.landscapes import LETTER_LANDSCAPES, POELWIJK, read_landscape, split_letters
from bench.metrics import r_squared
from bench.peers import regression

SPLITS = 5
COLUMNS = {
    "landscape": "Landscape", "rows": "Rows", "fit": "`fit`", "ridge": "Pairwise ridge",
    "LightGBM": "LightGBM",
}  # fmt: skip


def run(report):
    if not LETTER_LANDSCAPES:
        print(f"Not run: the landscapes are not in {DATA}.")
        return
    methods = ["fit", "ridge"] + ["LightGBM"] * report.has_peer("lightgbm")
    step = report.reused(functools.partial(_row, methods=methods))
    if means := [
        r["means"] for r in report.table(COLUMNS, LETTER_LANDSCAPES, step) if "means" in r
    ]:
        each = (f"{np.mean([m[key] for m in means]):.3f} ({COLUMNS[key]})" for key in methods)
        report.say(f"The means are {', '.join(each)}.")
    report.say(
        "From 500 random genotypes of the binary landscape of Poelwijk, Socolich and Ranganathan "
        f"(2019), `fit` reaches R² = {np.mean(report.worker.call(poelwijk_r2, POELWIJK)):.3f} on "
        "the other 7,692."
    )


def _fit(letters, y, rest, seed):
    space = jf.Product.of(list(map(np.unique, np.r_[letters, rest].T)))
    return jf.fit(letters, y, space, key=seed).predict(rest)


METHODS = {"fit": _fit, "ridge": regression.ridge, "LightGBM": regression.boosted_trees}


def scores(path, seed, methods):
    """Each method's R² on the test rows of one random split, and the number of training rows."""
    training, (letters, y) = split_letters(path, seed)
    r2 = {name: r_squared(METHODS[name](*training, letters, seed), y) for name in methods}
    return r2 | {"rows": len(training[1])}


def _row(name, methods):
    runs = [scores(LETTER_LANDSCAPES[name], seed, methods) for seed in range(SPLITS)]
    means = {method: np.mean([each[method] for each in runs]) for method in methods}
    cells = {method: f"{mean:.3f}" for method, mean in means.items()}
    return cells | {"rows": runs[0]["rows"], "means": means}


def poelwijk_r2(path, rows=500, splits=SPLITS):
    """R² on the other genotypes, for each random split."""
    x, y = read_landscape(path)
    r2 = []
    for seed in range(splits):
        train, rest = np.split(np.random.default_rng(seed).permutation(len(y)), [rows])
        r2.append(r_squared(jf.fit(x[train], y[train], key=seed).predict(x[rest]), y[rest]))
    return r2
