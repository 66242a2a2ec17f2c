"""The inequalities besides that of `betting.py`, for |f| ≤ 1. docs/proofs.md derives each one."""

import math

import numpy as np

Numbers = np.ndarray | float

_HEDGE = 1 / 16  # is not staked on a sketch, since light terms may collide and sound heavy


def hoeffding_samples(epsilon: float, delta: float, tails: float) -> int:
    """Samples in [-1, 1] after which none of `tails` one-sided errors reaches `epsilon`."""
    return math.ceil(2 * math.log(max(1, tails) / delta) / epsilon**2)


def hoeffding_error(samples: int, delta: float, tails: float) -> float:
    """The inverse of `hoeffding_samples`: the ε that so many samples buy."""
    return math.sqrt(2 * math.log(max(1, tails) / delta) / samples)


def rate_upper_bound(rate: Numbers, trials: Numbers, delta: float) -> np.ndarray:
    """Bound the mean of samples in [0, 1] from above, by inverting Chernoff's bound."""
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


def quiet_evidence(loudest: Numbers, theta: float, variance: float, level: float) -> np.ndarray:
    """The log of an e-value against a coefficient of `theta`, from a sketch's loudest bucket.

    It is largest, for a sketch that is as loud as `level`, which must be chosen beforehand.
    """
    if level >= theta:
        return np.zeros(np.shape(loudest))
    beyond = variance / (theta - level)
    staked = np.maximum(theta + beyond - loudest, 0) ** 2 / (variance + beyond**2)
    return np.log(_HEDGE + (1 - _HEDGE) * staked)


def mean_evidence(epsilon: float, variance: float) -> float:
    """What one sample of this variance adds to -log P(`robust_means` errs by ε on one side)."""
    return math.log1p(epsilon**2 / variance) / 2


def robust_means(
    samples: np.ndarray, epsilon: float, variances: np.ndarray, slack: float
) -> np.ndarray:
    """Catoni's mean of each row, to within `slack`, given a bound on each column's variance."""
    rates = (epsilon / np.sqrt(variances * (variances + epsilon**2))).astype(samples.dtype)

    def pull(rows: np.ndarray, centre: np.ndarray) -> np.ndarray:
        return np.arcsinh(rates * (rows - centre[:, None])).sum(axis=1)

    # The root is usually beside one step from a weighted mean. Where it is not, bisect.
    slopes = (epsilon / np.sqrt(variances * (variances + 2 * epsilon**2))).astype(samples.dtype)
    near = (samples * slopes).sum(axis=1) / slopes.sum()
    near += pull(samples, near) / slopes.sum()
    low, high = near - 0.9 * slack, near + 0.9 * slack
    low = np.where(pull(samples, low) >= 0, low, samples.min(axis=1))
    high = np.where(pull(samples, high) <= 0, high, samples.max(axis=1))
    for _ in range(64):
        wide = np.flatnonzero(high - low > 2 * slack)
        if not len(wide):
            break
        middle = (low[wide] + high[wide]) / 2
        above = pull(samples[wide], middle) > 0
        low[wide[above]], high[wide[~above]] = middle[above], middle[~above]
    return (low + high) / 2
