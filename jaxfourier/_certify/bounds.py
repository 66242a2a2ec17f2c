"""Sample sizes and confidence bounds, for |f| ≤ 1. docs/proofs.md derives each one."""

import math

import numpy as np

Numbers = np.ndarray | float

_BETS = (1 / 256, 1 / 64, 1 / 16, 1 / 4, 1 / 2, 7 / 8)


def hoeffding_samples(epsilon: float, delta: float, tails: float) -> int:
    """Samples in [-1, 1] after which none of `tails` one-sided errors reaches `epsilon`."""
    return math.ceil(2 * math.log(max(1, tails) / delta) / epsilon**2)


def hoeffding_error(samples: int, delta: float, tails: float) -> float:
    return math.sqrt(2 * math.log(max(1, tails) / delta) / samples)


def bernstein_error(
    variance: np.ndarray, samples: Numbers, delta: float, tails: float
) -> np.ndarray:
    """As `hoeffding_error`, given the unbiased variance of the samples (Maurer and Pontil 2009)."""
    confidence = math.log(2 * tails / delta)
    return np.sqrt(2 * variance * confidence / samples) + 14 * confidence / (3 * (samples - 1))


def mean_upper_bound(
    mean: float, mean_square: float, ceiling: float, samples: int, delta: float
) -> float:
    """Bound E[D] from above, given the sample's first two moments and only that D ≤ `ceiling`."""
    confidence = math.log(len(_BETS) / delta)
    return mean + min(
        (-math.log1p(-bet) / bet - 1) * mean_square / ceiling
        + ceiling * confidence / (bet * samples)
        for bet in _BETS
    )


def rate_upper_bound(rate: Numbers, trials: Numbers, delta: float) -> np.ndarray:
    """Bound the mean of samples in [0, 1] from above, by inverting Chernoff's bound."""
    low, high = np.asarray(rate, np.float64), np.ones(np.shape(rate))
    for _ in range(40):
        middle = (low + high) / 2
        is_likely = trials * divergence(rate, middle) < math.log(1 / delta)
        low, high = np.where(is_likely, middle, low), np.where(is_likely, high, middle)
    return high


def divergence(p: Numbers, q: Numbers) -> np.ndarray:
    """The Kullback-Leibler divergence between two coins."""
    a, b = np.asarray(p), np.asarray(q)
    with np.errstate(divide="ignore", invalid="ignore"):
        heads, tails = a * np.log(a / b), (1 - a) * np.log((1 - a) / (1 - b))
    return np.where(a > 0, heads, 0) + np.where(a < 1, tails, 0)


def quiet_level(theta: float, variance: float, sketches: int, delta: float) -> float:
    """The level that a coefficient of `theta` stays under in every sketch with chance ≤ `delta`."""
    return theta - math.sqrt(variance * (delta ** (-1 / sketches) - 1))


def catoni_samples(epsilon: float, variance: float, delta: float, tails: float) -> int:
    """Samples after which none of `tails` one-sided errors of `catoni_means` reaches `epsilon`."""
    return math.ceil(2 * math.log(tails / delta) * (1 + variance / epsilon**2))


def catoni_means(samples: np.ndarray, epsilon: float, variance: float, slack: float) -> np.ndarray:
    """Catoni's robust mean of each row of `samples`, located to within `slack`."""
    rate = epsilon / (variance + epsilon**2)

    def pull(rows: np.ndarray, centre: np.ndarray) -> np.ndarray:
        x = np.clip(rate * (rows - centre[:, None]), -math.sqrt(2), math.sqrt(2))
        return (x - x * x * x / 6).sum(axis=1)

    # The root is usually beside the plain mean. Where it is not, bisect the whole range.
    mean = samples.mean(axis=1)
    low, high = mean - 0.9 * slack, mean + 0.9 * slack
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
