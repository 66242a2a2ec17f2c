"""Regressions on letters. Each takes letters[rows, sites] and y, and predicts the rows `rest`."""

import numpy as np
import pandas as pd


def ridge(letters, y, rest, seed):
    """On indicators of letters and of pairs, with the penalty of least leave-one-out error."""

    def kernel(rows):
        matches = sum(a[:, None] == b for a, b in zip(rows.T, letters.T, strict=True))
        return matches * (matches + 1) / 2

    scales, axes = np.linalg.eigh(kernel(letters))
    inverses = 1 / (scales[:, None] + np.logspace(-2, 4, 25))
    duals = axes @ (inverses * (axes.T @ (y - y.mean()))[:, None])
    best = np.square(duals / (axes**2 @ inverses)).mean(axis=0).argmin()
    return kernel(rest) @ duals[:, best] + y.mean()


def boosted_trees(letters, y, rest, seed):
    """LightGBM, with letters as categories. Cross-validation chooses the number of trees."""
    import lightgbm

    x = pd.DataFrame(np.r_[letters, rest]).astype("category")
    options = {"learning_rate": 0.05, "min_data_in_leaf": 5, "min_data_per_group": 5}
    options |= {"seed": seed, "verbose": -1}
    rows = lightgbm.Dataset(x[: len(y)], y, free_raw_data=False)
    stop = [lightgbm.early_stopping(50, verbose=False)]
    (errors, _) = lightgbm.cv(options, rows, 2000, stratified=False, callbacks=stop).values()
    return lightgbm.train(options, rows, len(errors)).predict(x[len(y) :])
