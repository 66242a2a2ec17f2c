"""Bounds on f's weight up to each degree, from intervals around its autocorrelations.

The autocorrelation at distance d is A(d) = Σ_k W_k κ_k(d), where W_k ≥ 0 is the weight at degree k.
So linear programs bound any sum of the W_k. See "`concentration`" in docs/proofs.md.
"""

import math
from typing import NamedTuple

import numpy as np

_SOLVER_DEGREES = 200  # for large n, a solver sees only so many degrees, and the one after each
_DENSE_ENDS = 6  # `grid` skips no number this near 0 or n, where the weights change fastest
_SOLVER = {"presolve": False, "maxiter": 5000}  # a linear program usually takes a few hundred steps
# A program is solved up to `_PASSES` times, with more degrees each time, until the degrees left out
# add under `_CLOSE` of the total weight to the bound.
_PASSES, _CLOSE = 3, 1e-3
_UNDERFLOW = 1e-30  # a smaller κ becomes 0, since arithmetic on subnormal floats is slow


class Weights(NamedTuple):
    """Each is float64[n + 1], where entry k is about the weight up to degree k."""

    values: np.ndarray
    lower: np.ndarray
    upper: np.ndarray


def from_band(kappa: np.ndarray, means: np.ndarray, radii: np.ndarray) -> Weights:
    """Bound the weights, given that each A(d) is within `radii` of `means`.

    `kappa` is [distances, n + 1], from `krawtchouk` or `redraw_kappa`, and starts at distance 0.
    """
    from scipy import optimize  # it takes longer to import than the rest of this package

    unit = (np.abs(means) + radii).max()  # the solver's tolerances are for numbers near 1
    means, radii = means / unit, radii / unit
    n = kappa.shape[1] - 1
    columns = _solver_degrees(n)
    (fitted,) = fit(kappa, means[None], radii)
    # Widen the band until it holds the fitted weights. A wider band is still valid.
    radii = np.maximum(radii, np.abs(kappa @ fitted - means))
    total = means[0] + radii[0]

    def upper_bound(gains: np.ndarray, degree: int) -> float:
        """Bound Σ gains_k W_k from above. The bound holds for any y, so no solver can break it."""
        seen = np.union1d(columns, np.clip(degree + np.arange(-1, 3), 0, n))
        limits, best = np.concatenate([radii + means, radii - means]), math.inf
        for _ in range(_PASSES):
            rows = np.concatenate([kappa[:, seen], -kappa[:, seen]])
            solved = optimize.linprog(-gains[seen], rows, limits, options=_SOLVER)
            y = (
                -np.subtract(*np.split(solved.ineqlin.marginals, 2))
                if solved.success
                else 0 * means
            )
            shortfall = np.maximum(gains - y @ kappa, 0)
            best = min(best, float(y @ means + np.abs(y) @ radii + total * shortfall.max()))
            if shortfall.max() < _CLOSE:
                break
            # Add up to 32 of the degrees at which y falls furthest short, and solve again.
            missed = np.flatnonzero(shortfall > shortfall.max() / 2)
            seen = np.union1d(seen, missed[:: 1 + len(missed) // 32])
        return best

    lower, upper = np.zeros(n + 1), np.full(n + 1, total)
    for degree in grid(n, len(kappa) + 1):
        gains = (np.arange(n + 1) <= degree).astype(float)
        lower[degree], upper[degree] = (
            -upper_bound(-gains, degree),
            min(total, upper_bound(gains, degree)),
        )
    # The weight up to a degree never falls, which bounds the degrees between the solved ones.
    lower = np.maximum.accumulate(np.maximum(lower, 0))
    upper = np.minimum.accumulate(upper[::-1])[::-1]
    return Weights(*unit * np.array([np.clip(np.cumsum(fitted), lower, upper), lower, upper]))


def fit(kappa: np.ndarray, means: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """[rows, n + 1]: the W_k that fit each row of `means`, by non-negative least squares."""
    from scipy import optimize

    fitted, columns = np.zeros((len(means), kappa.shape[1])), _solver_degrees(kappa.shape[1] - 1)
    scaled = kappa[:, columns] / radii[:, None]
    for weights, row in zip(fitted, means / radii, strict=True):
        weights[columns] = optimize.nnls(scaled, row, maxiter=100 * len(columns))[0]
    return fitted


def _solver_degrees(n: int) -> np.ndarray:
    columns = grid(n, _SOLVER_DEGREES)
    # κ differs in sign between odd and even degrees, so take both.
    return np.union1d(columns, np.minimum(columns + 1, n))


def krawtchouk(n: int, distances: np.ndarray) -> np.ndarray:
    """κ[i, k]: the mean of a character of degree k over the points at distances[i] from all +1."""
    rows = np.ones((n + 1, len(distances)))
    for k in range(n // 2):  # past the middle, the recurrence would lose its accuracy
        rows[k + 1] = ((n - 2 * distances) * rows[k] - k * rows[k - 1]) / (n - k)
    rows[n // 2 + 1 :] = (1 - 2 * (distances % 2)) * rows[: n - n // 2][::-1]
    return np.where(np.abs(rows) < _UNDERFLOW, 0, rows).T


def redraw_kappa(n: int, distances: np.ndarray) -> np.ndarray:
    """κ[i, k] = C(n - k, d)/C(n, d): the chance that d = distances[i] redraws miss k variables."""
    left = np.arange(n, 0, -1)
    rows = np.cumprod(np.maximum(left - distances[:, None], 0) / left, axis=1)
    return np.c_[np.ones(len(distances)), np.where(rows < _UNDERFLOW, 0, rows)]


def grid(n: int, size: int) -> np.ndarray:
    """All of 0, ..., n, or about `size` of them, whose gaps grow from both ends to the middle."""
    if n < size:
        return np.arange(n + 1)
    near = np.r_[
        :_DENSE_ENDS, np.rint(np.geomspace(_DENSE_ENDS, n / 2, size // 2 - _DENSE_ENDS)).astype(int)
    ]
    return np.union1d(near, n - near)
