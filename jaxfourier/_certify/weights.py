"""From a band around f's autocorrelations to bounds on its weight up to each degree.

A(d) = Σ_k W_k κ_k(d), where W_k ≥ 0 is the weight at degree k. docs/proofs.md has the argument.
Amounts are in units of bound².
"""

import math
from typing import NamedTuple

import numpy as np

from jaxfourier._certify import bounds
from jaxfourier._certify.hoeffding import MeansPlan
from jaxfourier._certify.verdicts import CERTIFIED, CHOSEN_SAMPLES
from jaxfourier._core import checks

_COLUMNS = 200  # the degrees that a solver sees, with their successors
_EVEN = 6  # `spaced` takes all the numbers this near an end, where the weights change fastest
_SOLVER = {"presolve": False, "maxiter": 5000}  # a program takes a few hundred steps
_PASSES, _CLOSE = 3, 1e-3  # it is shown more degrees until they cost the bound less than this
_UNDERFLOW = 1e-30  # arithmetic on the tiniest floats is slow


class Weights(NamedTuple):
    """Entry k is about the weight up to degree k."""

    values: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


def plan(
    epsilon: float | None, samples: int | None, delta: float, bound: float, stops: int
) -> MeansPlan:
    """The walks that put every autocorrelation within ε, or those that `samples` queries buy."""
    if (epsilon is None) == (samples is None):
        raise ValueError("give exactly one of epsilon (the accuracy) and samples (the queries)")
    if epsilon is None:
        walks = checks.integer("samples, which counts queries,", samples, 2 * stops) // stops
        error = bound**2 * bounds.hoeffding_error(walks, delta / 2, 2 * stops)
        return MeansPlan(walks, error, CHOSEN_SAMPLES)
    ratio = checks.relative("epsilon", epsilon, bound**2)
    walks = bounds.hoeffding_samples(ratio, delta / 2, 2 * stops)
    checks.affordable(walks * stops, f"raise epsilon, or allow it with samples={walks * stops:.3g}")
    return MeansPlan(walks, float(epsilon), CERTIFIED)


def radii(means: np.ndarray, mean_squares: np.ndarray, walks: int, delta: float) -> np.ndarray:
    """How far each autocorrelation may be from its mean over the walks. Each rule has half of δ."""
    variance = (
        (np.maximum(mean_squares - means**2, 0) + bounds.MOMENT_ROUNDING * mean_squares)
        * walks
        / (walks - 1)
    )
    tails = 2 * len(means)
    by_variance = bounds.bernstein_error(variance, walks, delta / 2, tails)
    return (
        np.minimum(by_variance, bounds.hoeffding_error(walks, delta / 2, tails))
        + bounds.MOMENT_ROUNDING
    )


def from_band(n: int, distances: np.ndarray, means: np.ndarray, radii: np.ndarray) -> Weights:
    """Bound the weights, given A(d) within `radii` of `means`. The first distance must be 0."""
    from scipy import optimize  # it takes longer to import than the rest of this package

    kernel, columns = krawtchouk(n, distances), spaced(n, _COLUMNS)
    columns = np.union1d(columns, np.minimum(columns + 1, n))  # odd and even degrees differ
    fitted, scaled = np.zeros(n + 1), kernel[:, columns] / radii[:, None]
    fitted[columns] = optimize.nnls(scaled, means / radii, maxiter=100 * len(columns))[0]
    # A wider band is still a band, and this one holds the central value.
    radii = np.maximum(radii, np.abs(kernel @ fitted - means))
    total = means[0] + radii[0]

    def most(gains: np.ndarray, degree: int) -> float:
        """Bound gains·W from above. The solver only proposes multipliers, and any would do."""
        seen = np.union1d(columns, np.clip(degree + np.arange(-1, 3), 0, n))
        limits, best = np.concatenate([radii + means, radii - means]), math.inf
        for _ in range(_PASSES):
            rows = np.concatenate([kernel[:, seen], -kernel[:, seen]])
            solved = optimize.linprog(-gains[seen], rows, limits, options=_SOLVER)
            y = (
                -np.subtract(*np.split(solved.ineqlin.marginals, 2))
                if solved.success
                else 0 * means
            )
            shortfall = np.maximum(gains - y @ kernel, 0)
            best = min(best, float(y @ means + np.abs(y) @ radii + total * shortfall.max()))
            if shortfall.max() < _CLOSE:
                break
            # The degrees that the solver did not see, and that its multipliers miss.
            missed = np.flatnonzero(shortfall > shortfall.max() / 2)
            seen = np.union1d(seen, missed[:: 1 + len(missed) // 32])
        return best

    lower, upper = np.zeros(n + 1), np.full(n + 1, total)
    for degree in spaced(n, len(distances) + 1):
        gains = (np.arange(n + 1) <= degree).astype(float)
        lower[degree], upper[degree] = -most(-gains, degree), min(total, most(gains, degree))
    # The weight never falls with the degree, which bounds the degrees between those solved.
    lower = np.minimum(np.maximum.accumulate(np.maximum(lower, 0)), 1)
    upper = np.minimum(np.minimum.accumulate(upper[::-1])[::-1], 1)
    return Weights(np.clip(np.cumsum(fitted), lower, upper), lower, upper)


def krawtchouk(n: int, distances: np.ndarray) -> np.ndarray:
    """κ[i, k]: the mean of a character of degree k over the points at distances[i] from all +1."""
    rows = np.ones((n + 1, len(distances)))
    for k in range(n // 2):  # past the middle, the recurrence would lose its accuracy
        rows[k + 1] = ((n - 2 * distances) * rows[k] - k * rows[k - 1]) / (n - k)
    rows[n // 2 + 1 :] = (1 - 2 * (distances % 2)) * rows[: n - n // 2][::-1]
    return np.where(np.abs(rows) < _UNDERFLOW, 0, rows).T


def spaced(n: int, most: int) -> np.ndarray:
    """All of 0, ..., n, or about `most` of them, whose gaps grow from both ends to the middle."""
    if n < most:
        return np.arange(n + 1)
    near = np.r_[:_EVEN, np.rint(np.geomspace(_EVEN, n / 2, most // 2 - _EVEN)).astype(int)]
    return np.union1d(near, n - near)
