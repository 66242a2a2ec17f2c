"""From a game's payoffs on some pairs to its Shapley values and their standard errors."""

import math
from typing import NamedTuple

import numpy as np
from scipy import linalg

from jaxfourier._estimate.shapley import evidence, process, terms
from jaxfourier._estimate.shapley.design import Selection
from jaxfourier._estimate.shapley.terms import LinearModel, Whitening

_TUNING = 300  # pairs on which the process is chosen, or three for each player
_WITNESSES = 8  # pairs beyond n that an additive fit must also meet, if the game has an even part
_FLOAT32, _FLOAT64 = 2e-6, 1e-12  # of the largest payoff: what a sum in that type may round away
_NEGLIGIBLE = 1e-3  # of the odd part: rounding excuses no more than this
# The model is chosen from the answers that it fits, so its errors are too small. By this over the
# root of the pairs, or at least the second, they cover on most games of bench/games.py.
_OVERFIT, _LEAST_OVERFIT = 4, 0.1
_END = 1e-6  # of the least of the others: the variance of the pair that must be met exactly
_KNOTS = 6  # of the profiles along which all effects may grow or fade
_POWERS = 3, 5, 7  # the degrees that stand for a link function; even ones bear on no value
_GUIDINGS = 2  # turns: the columns of drifts and powers rest on the effects, and then sharpen them
_GUIDED_PRIOR = 0.03  # such a column may hold a few percent of y


class Values(NamedTuple):
    """Each player's Shapley value, and its standard error."""

    values: np.ndarray
    errors: np.ndarray


def of_table(payoffs: np.ndarray) -> Values:
    """From the payoff of every coalition, with player i as bit i of the index."""
    n = len(payoffs).bit_length() - 1
    weights = process.joining(n)[np.bitwise_count(np.arange(len(payoffs) // 2, dtype=np.uint32))]
    gains = (np.diff(payoffs.reshape(-1, 2, 1 << i), axis=1).reshape(-1) for i in range(n))
    return Values(np.array([weights @ each for each in gains]), np.zeros(n))


def of_pairs(chosen: Selection, payoffs: np.ndarray) -> Values:
    """From payoffs of shape [2, pairs]: of each coalition, and of its complement."""
    with np.errstate(over="ignore"):
        is_narrow = (payoffs.astype(np.float32) == payoffs).all()
    payoffs = payoffs / (unit := np.abs(payoffs).max() or 1.0)  # so that no square underflows
    x, odd, even = 1.0 - 2 * chosen.pairs, (payoffs[0] - payoffs[1]) / 2, payoffs.mean(axis=0)
    scale = math.sqrt(np.mean(odd**2))
    rounding = min(_FLOAT32 if is_narrow else _FLOAT64, _NEGLIGIBLE * scale)
    values, errors, misfit = _as_additive(x, odd, rounding)
    is_witnessed = len(x) >= x.shape[1] + _WITNESSES or even.std() <= rounding or not scale
    if misfit > rounding or not is_witnessed:
        even = (even - even.mean()) / (even.std() or 1)
        values, errors = scale * np.array(_by_models(chosen, x, odd / scale, even))
    errors = errors + _FLOAT64 * scale
    # Only rounding keeps them from adding up. The least certain values take the gap.
    shares = np.square(errors / errors.max()) if scale else np.ones(len(errors))
    values = values + (-2 * odd[0] - values.sum()) * shares / shares.sum()
    return Values(unit * values, unit * errors)


def _as_additive(
    x: np.ndarray, odd: np.ndarray, rounding: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """Least squares: the values, what rounding leaves of them, and the largest residual."""
    covariance, effects = evidence.inverse(x.T @ x)[0], np.zeros(x.shape[1])
    for _ in range(2):  # the second turn wins back what the Gram matrix rounds away
        effects += covariance @ (x.T @ (odd - x @ effects))
    return -2 * effects, rounding * np.sqrt(np.diag(covariance)), np.abs(odd - x @ effects).max()


def _by_models(chosen: Selection, x: np.ndarray, odd: np.ndarray, even: np.ndarray) -> Values:
    """By the process, the regression, or both. The odd and even parts have mean square 1."""
    fits = []
    if len(rows := chosen.for_process):
        fits.append(_widened(_by_process(x[rows], odd[rows], even[rows]), len(rows)))
    if len(rows) < len(x):
        fits.append(_widened(_by_regression(x, odd), len(x)))
    # They share answers, so their errors are averaged, and not their variances.
    trust = np.array([1 / (np.square(fit.errors).sum() + _FLOAT64**2) for fit in fits])
    return Values(*np.average(fits, axis=0, weights=trust))


def _widened(fit: Values, count: int) -> Values:
    return Values(fit.values, fit.errors * (1 + max(_OVERFIT / math.sqrt(count), _LEAST_OVERFIT)))


def _by_process(x: np.ndarray, odd: np.ndarray, even: np.ndarray) -> Values:
    count, n = x.shape
    tuning = np.unique(np.linspace(0, count - 1, max(_TUNING, 3 * n), dtype=int))
    fitted = evidence.likeliest(x[tuning], odd[tuning], even[tuning])
    factor = linalg.cholesky(fitted.among(x), lower=True, check_finite=False)

    def solve(right: np.ndarray, transposed: bool = False) -> np.ndarray:
        return linalg.solve_triangular(factor, right, int(transposed), True, check_finite=False)

    fit = LinearModel.of(solve(odd), solve(x), -2 * np.eye(n), fitted.additive, 1.0)
    fit = terms.grow(fit, x, Whitening(solve, lambda right: solve(right, True)), fitted.shares)
    told = solve(fitted.with_values(x))
    untold = np.maximum(fitted.of_values() - np.square(told).sum(axis=0), 0)
    variances = fit.noise * untold + fit.variances(fit.values - fit.columns.T @ told)
    return Values(fit.mean @ fit.values + fit.residual @ told, np.sqrt(variances))


def _by_regression(x: np.ndarray, odd: np.ndarray) -> Values:
    """In time linear in the pairs, which are random ones of each size.

    Under Shapley's own weights, least squares tends to the true values whatever the model misses.
    """
    n, sizes = x.shape[1], (x < 0).sum(axis=1)
    variances = np.bincount(sizes)[sizes] * sizes * (n - sizes) * (1.0 + (2 * sizes == n))
    variances[0] = _END * variances[1:].min()
    scales = np.sqrt(variances.mean() / variances)

    def scale(right: np.ndarray) -> np.ndarray:
        return (right.T * scales).T

    fit = LinearModel.of(scale(odd), scale(x), -2 * np.eye(n), np.full(n, 1 / n), _GUIDED_PRIOR)
    fit = fit.retuned().retuned()
    plain, shares = fit, np.abs(fit.mean) + np.sqrt(fit.variances(np.eye(n)))
    for _ in range(_GUIDINGS):
        effects = fit.mean[:n]
        guided = zip(_drifts(x, effects), _powers(x, effects), strict=True)
        columns, values = map(np.concatenate, guided)
        priors = np.r_[plain.priors, np.full(len(values), _GUIDED_PRIOR)]
        columns, values = np.c_[plain.columns, scale(columns.T)], np.r_[plain.values, values]
        fit = LinearModel.of(fit.y, columns, values, priors, fit.noise).retuned()
    fit = terms.grow(fit, x, Whitening(scale, scale), shares / shares.sum())
    return Values(fit.mean @ fit.values, np.sqrt(fit.variances(fit.values)))


def _drifts(x: np.ndarray, effects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Games in which the effects, or the count of players, matter only near one depth.

    Returns their odd parts and their Shapley values, a row for each game.
    """
    n, sizes = x.shape[1], (x < 0).sum(axis=1)
    depths = process.depths_by_size(n)
    knots = np.linspace(0, depths.max(), _KNOTS + 1)
    profiles = np.array([np.interp(depths, knots, row) for row in np.eye(_KNOTS + 1)[:-1]] * 2)
    directions = np.repeat([effects - effects.mean(), np.full(n, 1 / n)], _KNOTS, axis=0)
    return directions @ x.T * profiles[:, sizes], process.values_of_drift(directions, profiles)


def _powers(x: np.ndarray, effects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `_drifts`, for Σ Π_S effects[i] x_i over the S of one size: what a link function adds."""
    effects, degrees = effects / np.abs(effects).sum(), np.array(_POWERS)
    sums = np.zeros((max(_POWERS) + 1, len(x)))
    without = np.zeros((max(_POWERS) + 1, len(effects)))  # at x = 1, with each player left out
    sums[0] = without[0] = 1
    for i, effect in enumerate(effects):
        sums[1:] += sums[:-1] * (effect * x[:, i])
        without[1:] += without[:-1] * np.where(np.arange(len(effects)) == i, 0, effect)
    sizes = np.sqrt(np.mean(sums[degrees] ** 2, axis=1, keepdims=True)) + _FLOAT64**2
    return sums[degrees] / sizes, -2 * effects * without[degrees - 1] / degrees[:, None] / sizes
