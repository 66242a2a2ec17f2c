"""From a band around f's autocorrelations to bounds on its weight up to each degree.

A(d) = Σ_k W_k κ_k(d), where W_k ≥ 0 is the weight at degree k. docs/proofs.md has the argument.
"""

import math
from typing import NamedTuple

import numpy as np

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


def from_band(kernel: np.ndarray, means: np.ndarray, radii: np.ndarray) -> Weights:
    """Bound the weights, given A(d) within `radii` of `means`.

    `kernel` is from `krawtchouk` or `untouched`, and its first distance must be 0.
    """
    from scipy import optimize  # it takes longer to import than the rest of this package

    unit = (np.abs(means) + radii).max()  # the solver's tolerances are for numbers near 1
    means, radii = means / unit, radii / unit
    n = kernel.shape[1] - 1
    columns = _columns(n)
    (fitted,) = fit(kernel, means[None], radii)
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
    for degree in spaced(n, len(kernel) + 1):
        gains = (np.arange(n + 1) <= degree).astype(float)
        lower[degree], upper[degree] = -most(-gains, degree), min(total, most(gains, degree))
    # The weight never falls with the degree, which bounds the degrees between those solved.
    lower = np.maximum.accumulate(np.maximum(lower, 0))
    upper = np.minimum.accumulate(upper[::-1])[::-1]
    return Weights(*unit * np.array([np.clip(np.cumsum(fitted), lower, upper), lower, upper]))


def fit(kernel: np.ndarray, means: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """For each row of means, the weight at each degree that fits it best, and is not negative."""
    from scipy import optimize

    fitted, columns = np.zeros((len(means), kernel.shape[1])), _columns(kernel.shape[1] - 1)
    scaled = kernel[:, columns] / radii[:, None]
    for weights, row in zip(fitted, means / radii, strict=True):
        weights[columns] = optimize.nnls(scaled, row, maxiter=100 * len(columns))[0]
    return fitted


def _columns(n: int) -> np.ndarray:
    columns = spaced(n, _COLUMNS)
    return np.union1d(columns, np.minimum(columns + 1, n))  # odd and even degrees differ


def krawtchouk(n: int, distances: np.ndarray) -> np.ndarray:
    """κ[i, k]: the mean of a character of degree k over the points at distances[i] from all +1."""
    rows = np.ones((n + 1, len(distances)))
    for k in range(n // 2):  # past the middle, the recurrence would lose its accuracy
        rows[k + 1] = ((n - 2 * distances) * rows[k] - k * rows[k - 1]) / (n - k)
    rows[n // 2 + 1 :] = (1 - 2 * (distances % 2)) * rows[: n - n // 2][::-1]
    return np.where(np.abs(rows) < _UNDERFLOW, 0, rows).T


def untouched(n: int, distances: np.ndarray) -> np.ndarray:
    """κ[i, k] = C(n - k, d)/C(n, d): the chance that d = distances[i] redraws miss k variables."""
    left = np.arange(n, 0, -1)
    rows = np.cumprod(np.maximum(left - distances[:, None], 0) / left, axis=1)
    return np.c_[np.ones(len(distances)), np.where(rows < _UNDERFLOW, 0, rows)]


def spaced(n: int, most: int) -> np.ndarray:
    """All of 0, ..., n, or about `most` of them, whose gaps grow from both ends to the middle."""
    if n < most:
        return np.arange(n + 1)
    near = np.r_[:_EVEN, np.rint(np.geomspace(_EVEN, n / 2, most // 2 - _EVEN)).astype(int)]
    return np.union1d(near, n - near)
