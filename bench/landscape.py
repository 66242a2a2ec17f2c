"""`fit` on the fluorescence landscape of Poelwijk, Socolich and Ranganathan (2019)."""

import csv

import numpy as np

import jaxfourier as jf


def read_landscape(path):
    with open(path, newline="") as file:
        rows = list(csv.DictReader(file))
    genotypes = np.array([[int(site) for site in row["genotype"]] for row in rows])
    return genotypes, np.array([float(row["brightness"]) for row in rows])


def r_squared(predicted, true):
    return float(1 - np.mean((np.asarray(predicted) - true) ** 2) / np.var(true))


def poelwijk_r2(path, rows=500, splits=5):
    """R² on the other genotypes, for each random split."""
    x, y = read_landscape(path)
    scores = []
    for seed in range(splits):
        train, rest = np.split(np.random.default_rng(seed).permutation(len(y)), [rows])
        scores.append(r_squared(jf.fit(x[train], y[train], key=seed).predict(x[rest]), y[rest]))
    return scores
