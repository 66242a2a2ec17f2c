"""Scores and summaries that several sections share."""

import math
import statistics

import numpy as np

import jaxfourier as jf


def r_squared(predicted, true):
    return float(1 - np.mean((np.asarray(predicted) - true) ** 2) / np.var(true))


def agreeing(f, n, terms, epsilon, tolerance):
    """How many of {subset: value} are within `tolerance` of a new estimate of accuracy ε."""
    again = jf.estimate_coefficients(f, n, terms, key=1, epsilon=epsilon, progress=False).spectrum
    return sum(abs(again[subset] - value) <= tolerance for subset, value in terms.items())


def measured(rows, *keys):
    """The rows that have a number for each key. A failed or skipped step leaves none."""
    return [row for row in rows if all(isinstance(row.get(key), int | float) for key in keys)]


def mean_ratio(rows, top, bottom):
    """The geometric mean of row[top] / row[bottom], or NaN if no row has both."""
    ratios = [row[top] / row[bottom] for row in measured(rows, top, bottom)]
    return statistics.geometric_mean(ratios) if ratios else math.nan
