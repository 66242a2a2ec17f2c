"""Hoeffding's and Chernoff's bounds, and Lemmas 2 and 4 of docs/proofs.md. Here |f| ≤ 1."""

import math

import numpy as np

from jaxfourier._certify.betting import Numbers

# The weight of the constant 1 in a sketch's e-value. Without it, one sketch in which small terms
# collide could make the product of the e-values 0 for good.
_HEDGE = 1 / 16


def hoeffding_samples(epsilon: float, delta: float, tails: float) -> int:
    """The samples in [-1, 1] that keep `tails` one-sided errors under ε, with probability 1 - δ."""
    return math.ceil(2 * math.log(max(1, tails) / delta) / epsilon**2)


def hoeffding_error(samples: int, delta: float, tails: float) -> float:
    """The inverse of `hoeffding_samples`: the ε that so many samples guarantee."""
    return math.sqrt(2 * math.log(max(1, tails) / delta) / samples)


def rate_upper_bound(rate: Numbers, trials: Numbers, delta: float) -> np.ndarray:
    """Bound the mean of samples in [0, 1] from above, by inverting Chernoff's bound.

    Returns the largest p with `trials` · KL(`rate` ‖ p) ≤ ln(1/δ), by bisection.
    """
    low, high = np.asarray(rate, np.float64), np.ones(np.shape(rate))
    for _ in range(40):
        middle = (low + high) / 2
        is_likely = trials * _divergence(rate, middle) < math.log(1 / delta)
        low, high = np.where(is_likely, middle, low), np.where(is_likely, high, middle)
    return high


def _divergence(p: Numbers, q: Numbers) -> np.ndarray:
    """The Kullback-Leibler divergence between two coins."""
    a, b = np.asarray(p), np.asarray(q)
    with np.errstate(divide="ignore", invalid="ignore"):
        heads, tails = a * np.log(a / b), (1 - a) * np.log((1 - a) / (1 - b))
    return np.where(a > 0, heads, 0) + np.where(a < 1, tails, 0)


def sketch_log_e_value(
    max_bucket: Numbers, theta: float, variance: float, expected_max: float
) -> np.ndarray:
    """Lemma 4: the log of an e-value against the residual having a coefficient of `theta`.

    `max_bucket` is the sketch's largest |U(j)|, and `variance` is v. The constant c is the best one
    for a `max_bucket` of `expected_max`, which must be chosen before the sketch is drawn.
    """
    if expected_max >= theta:
        return np.zeros(np.shape(max_bucket))
    c = variance / (theta - expected_max)
    e_value = np.maximum(theta + c - max_bucket, 0) ** 2 / (variance + c**2)
    return np.log(_HEDGE + (1 - _HEDGE) * e_value)


def mean_exponent(epsilon: float, variance: float) -> float:
    """What a sample of this variance adds to the exponent L of Lemma 2.

    `robust_means` errs by ε in a given direction with probability at most exp(-L).
    """
    return math.log1p(epsilon**2 / variance) / 2


def robust_means(
    samples: np.ndarray, epsilon: float, variances: np.ndarray, slack: float
) -> np.ndarray:
    """Lemma 2: Catoni's mean of each row of [means, samples], located to within `slack`.

    `variances` has an upper bound for each column.
    """
    rates = (epsilon / np.sqrt(variances * (variances + epsilon**2))).astype(samples.dtype)

    def influence_sum(rows: np.ndarray, centre: np.ndarray) -> np.ndarray:
        """R(m) of Lemma 2 for each row, at m = `centre`."""
        return np.arcsinh(rates * (rows - centre[:, None])).sum(axis=1)

    # One Newton step from a weighted mean usually lands within `slack` of the root. Rows where
    # it does not are bisected, from the range of their samples.
    slopes = (epsilon / np.sqrt(variances * (variances + 2 * epsilon**2))).astype(samples.dtype)
    near = (samples * slopes).sum(axis=1) / slopes.sum()
    near += influence_sum(samples, near) / slopes.sum()
    low, high = near - 0.9 * slack, near + 0.9 * slack
    low = np.where(influence_sum(samples, low) >= 0, low, samples.min(axis=1))
    high = np.where(influence_sum(samples, high) <= 0, high, samples.max(axis=1))
    for _ in range(64):
        wide = np.flatnonzero(high - low > 2 * slack)
        if not len(wide):
            break
        middle = (low[wide] + high[wide]) / 2
        above = influence_sum(samples[wide], middle) > 0
        low[wide[above]], high[wide[~above]] = middle[above], middle[~above]
    return (low + high) / 2
