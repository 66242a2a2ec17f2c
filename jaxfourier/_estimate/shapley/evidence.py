"""Fitting the Gaussian processes of a game's two parts, by their marginal likelihood.

They have their own variances, but agree on which players matter. So the even part helps even with
Shapley values, on which it has no bearing.
"""

import math

import numpy as np
from scipy import linalg, optimize, special

from jaxfourier._estimate.shapley import process
from jaxfourier._estimate.shapley.process import ODD, Process, Scales

# A normal prior on the log of each scale, and on `growth` itself: its centre for the odd part, its
# centre for the even part or None if the two share it, and its spread.
_PRIOR = {
    "lowest": (-0.5, 0, 3),
    "interactions": (-2, -1, 3),
    "drift": (-3, -6, 3),
    "shift": (-3, -2, 3),
    "rough": (-4, -4, 3),
    "length": (0.5, None, 1),
    "growth": (0, 0, 1.5),
    "reach": (0.5, None, 1),
}
_ODD, _EVEN, _SPREAD = np.array([*map(_PRIOR.get, Scales._fields)], float).T
_IS_OWN = ~np.isnan(_EVEN)
_CENTRES, _SPREADS = np.r_[_ODD, _EVEN[_IS_OWN]], np.r_[_SPREAD, _SPREAD[_IS_OWN]]
# For each part, where each of its scales is among the parameters.
_PLACES = np.array(
    [range(len(_ODD)), np.where(_IS_OWN, len(_ODD) - 1 + _IS_OWN.cumsum(), range(len(_ODD)))]
)
_GROWTH = Scales._fields.index("growth")
_UNEVEN = 0.28  # times log n, the spread of the shares' logs: of many players, fewer matter
_LIMITS, _FARTHEST = (-4, 2.2), 12  # in spreads, and for the shares; beyond, float64 gives out
_STEPS, _CLOSE = 40, 1e-5  # the optimiser's evaluations, each cubic in the pairs, and its tolerance


def usual(n: int) -> Process:
    """What is expected of the odd part before any query. It is roughest next to the ends."""
    scales = _processes(np.r_[_CENTRES, np.zeros(n)])[0].scales
    return Process(ODD, scales._replace(growth=-1), np.full(n, 1 / n))


def likeliest(x: np.ndarray, parts: np.ndarray) -> list[Process]:
    """The processes that best explain the odd and the even part, each of mean square 1."""
    n = x.shape[1]
    centres = np.r_[_CENTRES, np.zeros(n)]
    spreads = np.r_[_SPREADS, np.full(n, _UNEVEN * math.log(n + 1))]

    def loss(offsets: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = surprise(centres + offsets, x, parts)
        return value + np.square(offsets / spreads).sum() / 2, gradient + offsets / spreads**2

    limits = np.r_[np.outer(_SPREADS, _LIMITS), np.tile([-_FARTHEST, _FARTHEST], (n, 1))]
    options = {"maxfun": _STEPS, "ftol": _CLOSE}
    best = optimize.minimize(loss, 0 * centres, jac=True, bounds=limits, options=options)
    return _processes(centres + best.x)


def surprise(raw: np.ndarray, x: np.ndarray, parts: np.ndarray) -> tuple[float, np.ndarray]:
    """Minus the log likelihood of both parts, up to a constant, and its gradient in `raw`."""
    processes = _processes(raw)
    shares = processes[0].shares
    overlap, sizes = (x * shares) @ x.T, process.sizes(x)
    fits = (_of_part(each, y, overlap, sizes) for each, y in zip(processes, parts, strict=True))
    losses, by_scales, by_overlap = zip(*fits, strict=True)
    by_shares = (np.add(*by_overlap) @ x * x).sum(axis=0)
    return sum(losses), np.r_[
        np.bincount(_PLACES.ravel(), np.ravel(by_scales)), shares * (by_shares - shares @ by_shares)
    ]


def _of_part(
    fitted: Process, y: np.ndarray, overlap: np.ndarray, sizes: np.ndarray
) -> tuple[float, list[float], np.ndarray]:
    """One loss, with its gradients in the raw scales and in the overlaps."""
    scales, is_odd, reach = fitted.scales, fitted.parity == ODD, fitted.scales.reach
    drift, shift = (table[sizes][:, sizes] for table in fitted.by_sizes())
    depth, rough = process.depths(len(fitted.shares))[sizes], fitted.roughness()[sizes]
    unit, rising = scales.interactions / fitted.series(reach), np.exp(reach * overlap)
    series = unit / 2 * (rising + fitted.parity / rising)
    derivative = unit * rising - series
    lowest = scales.lowest * (overlap if is_odd else np.ones_like(overlap))
    parts = lowest, series - unit * (not is_odd), drift * overlap, shift

    covariance = parts[0] + parts[1] + parts[2] + parts[3]
    covariance[np.diag_indices(len(y))] += rough + process.JITTER
    precision, log_determinant = inverse(covariance)
    weights = precision @ y
    slope = (precision - np.outer(weights, weights)) / 2

    by_parts, by_rough = [np.vdot(slope, part) for part in parts], np.diag(slope) * rough
    by_near, by_exponent = slope * (parts[2] + parts[3]), slope * derivative
    by_length = np.vdot(by_near, np.abs(depth[:, None] - depth)) / scales.length
    by_growth = (by_rough + (scales.growth > 0) * by_near.sum(axis=1)) @ depth
    by_reach = np.vdot(by_exponent, overlap) - by_parts[1] / math.tanh(reach / (2 - is_odd))
    by_scales = [*by_parts, by_rough.sum(), by_length, by_growth, reach * by_reach]
    by_overlap = reach * by_exponent + slope * (is_odd * scales.lowest + drift)
    return (y @ weights + log_determinant) / 2, by_scales, by_overlap


def inverse(matrix: np.ndarray) -> tuple[np.ndarray, float]:
    """Of a positive definite matrix, with the log of its determinant."""
    factor = linalg.cholesky(matrix, lower=True, check_finite=False)
    half = linalg.lapack.dpotri(factor, lower=True)[0]
    return half + np.tril(half, -1).T, 2 * np.log(np.diag(factor)).sum()


def _processes(raw: np.ndarray) -> list[Process]:
    logs, shares = raw[_PLACES], special.softmax(raw[len(_CENTRES) :])
    return [
        Process(parity, Scales(*np.exp(row))._replace(growth=row[_GROWTH]), shares)
        for parity, row in zip(process.PARITIES, logs, strict=True)
    ]
