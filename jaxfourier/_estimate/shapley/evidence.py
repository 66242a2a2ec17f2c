"""Fitting the Gaussian process's parameters, by their marginal likelihood.

The even part of a game says nothing of its Shapley values, but it does tell which players matter.
So it has a process too, with scales of its own and the same shares.
"""

import math

import numpy as np
from scipy import linalg, optimize, special

from jaxfourier._estimate.shapley import process
from jaxfourier._estimate.shapley.process import JITTER, Process, Scales

# The centre and the spread of a normal prior on the log of each scale, and on `growth` itself.
_ODD = {
    "additive": (-0.5, 3),
    "interactions": (-2, 3),
    "drift": (-3, 3),
    "shift": (-3, 3),
    "rough": (-4, 3),
    "length": (0.5, 1),
    "growth": (0, 1.5),
    "reach": (0.5, 1),
}
# The same for the even part: its constant, interactions, shift, roughness and growth.
_EVEN = (0, 3), (-1, 3), (-2, 3), (-4, 3), (0, 1.5)
_CENTRES, _SPREADS = np.array([*map(_ODD.get, Scales._fields), *_EVEN]).T
_GROWTH = Scales._fields.index("growth")
_UNEVEN = 0.28  # times log n, the spread of the shares' logs: of many players, fewer matter
_LIMITS, _FARTHEST = (-4, 2.2), 12  # in spreads, and for the shares; beyond, float64 gives out
_STEPS, _CLOSE = 40, 1e-5  # the optimiser's evaluations, each cubic in the pairs, and its tolerance


def usual(n: int) -> Process:
    """What is expected of a game before any query. It is roughest next to the ends."""
    scales = _process(np.r_[_CENTRES, np.zeros(n)]).scales
    return Process(scales._replace(growth=-1), np.full(n, 1 / n))


def likeliest(x: np.ndarray, odd: np.ndarray, even: np.ndarray) -> Process:
    """The process that best explains the game's odd and even parts, each of mean square 1."""
    n = x.shape[1]
    centres = np.r_[_CENTRES, np.zeros(n)]
    spreads = np.r_[_SPREADS, np.full(n, _UNEVEN * math.log(n + 1))]

    def loss(offsets: np.ndarray) -> tuple[float, np.ndarray]:
        raw = centres + offsets
        value, gradient = surprise(raw, x, odd, even)
        return value + np.square(offsets / spreads).sum() / 2, gradient + offsets / spreads**2

    limits = np.r_[np.outer(_SPREADS, _LIMITS), np.tile([-_FARTHEST, _FARTHEST], (n, 1))]
    options = {"maxfun": _STEPS, "ftol": _CLOSE}
    best = optimize.minimize(loss, 0 * centres, jac=True, bounds=limits, options=options)
    return _process(centres + best.x)


def surprise(
    raw: np.ndarray, x: np.ndarray, odd: np.ndarray, even: np.ndarray
) -> tuple[float, np.ndarray]:
    """Minus the log likelihood of both parts, up to a constant, and its gradient in `raw`."""
    fitted = _process(raw)
    scales, shares, reach = fitted.scales, fitted.shares, fitted.scales.reach
    *logs, even_growth = raw[len(scales) : len(_CENTRES)]
    constant, interactions, shift, rough = np.exp(logs)
    depth, overlap = process.depths(x), (x * shares) @ x.T
    lean, gaps = process.centred(depth, len(shares)), np.abs(depth[:, None] - depth) / scales.length
    near, rising = np.exp(-gaps), np.exp(reach * overlap)
    sinh, cosh = (rising - 1 / rising) / 2, (rising + 1 / rising) / 2

    of_sinh, of_cosh = scales.interactions / math.sinh(reach), interactions / (math.cosh(reach) - 1)
    grown = near * np.outer(*[np.exp(max(scales.growth, 0) * lean / 2)] * 2)
    drift = scales.drift * grown * overlap, scales.shift * grown * np.outer(*[x.mean(axis=1)] * 2)
    odd_parts = scales.additive * overlap, of_sinh * sinh, *drift
    odd_loss, by_odd, odd_slopes = _fit(odd, odd_parts, scales.rough, scales.growth, lean)
    even_parts = np.full_like(near, constant), of_cosh * (cosh - 1), shift * near
    even_loss, by_even, even_slopes = _fit(even, even_parts, rough, even_growth, lean)

    by_drift = by_odd * (drift[0] + drift[1])
    by_growth = odd_slopes[-1] + (scales.growth > 0) * by_drift.sum(axis=1) @ lean
    by_length = np.vdot(by_drift + by_even * even_parts[2], gaps)
    by_exponent = of_sinh * by_odd * cosh + of_cosh * by_even * sinh
    by_reach = np.vdot(by_exponent, overlap) - odd_slopes[1] / math.tanh(reach)
    by_reach -= even_slopes[1] / math.tanh(reach / 2)
    by_overlap = reach * by_exponent + by_odd * (scales.additive + scales.drift * grown)
    by_shares = (by_overlap @ x * x).sum(axis=0)
    by_scales = *odd_slopes[:-1], by_length, by_growth, reach * by_reach, *even_slopes
    return odd_loss + even_loss, np.r_[by_scales, shares * (by_shares - shares @ by_shares)]


def _fit(
    y: np.ndarray, parts: tuple[np.ndarray, ...], rough: float, growth: float, lean: np.ndarray
) -> tuple[float, np.ndarray, list[float]]:
    """One loss, with its gradients: in the covariance; in the parts' logs, roughness and growth."""
    covariance, roughness = np.sum(parts, axis=0), rough * np.exp(growth * lean)
    covariance[np.diag_indices(len(y))] += roughness + JITTER
    precision, log_determinant = inverse(covariance)
    weights = precision @ y
    slope = (precision - np.outer(weights, weights)) / 2
    slopes = [np.vdot(slope, part) for part in parts]
    slopes += [np.diag(slope) @ roughness, np.diag(slope) @ (roughness * lean)]
    return (y @ weights + log_determinant) / 2, slope, slopes


def inverse(matrix: np.ndarray) -> tuple[np.ndarray, float]:
    """Of a positive definite matrix, with the log of its determinant."""
    factor = linalg.cholesky(matrix, lower=True, check_finite=False)
    half = linalg.lapack.dpotri(factor, lower=True)[0]
    return half + np.tril(half, -1).T, 2 * np.log(np.diag(factor)).sum()


def _process(raw: np.ndarray) -> Process:
    scales = Scales(*np.exp(raw[: len(_ODD)]))._replace(growth=raw[_GROWTH])
    return Process(scales, special.softmax(raw[len(_CENTRES) :]))
