"""From a game's payoffs on some pairs to its indices and their 95% intervals."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxfourier._core import interaction_indices
from jaxfourier._estimate.shapley import held_out, linear, model, process
from jaxfourier._estimate.shapley.design import Selection
from jaxfourier._estimate.shapley.index import Index

NORMAL_QUANTILE = 1.96  # a 95% interval's half-width, in standard errors
_ONE_SIDED = 1.645  # the same for a one-sided interval
_SPARE_PAIRS = 8  # pairs beyond n that must fit before the odd part alone is taken as additive
_FLOAT32, _FLOAT64 = 2e-6, 1e-12  # a payoff's rounding error in each type, relative to the largest
_UNDERFLOW = 1e-100  # relative to the largest payoff; the squares of much smaller numbers are 0
_NEGLIGIBLE = 1e-3  # the most that is put down to rounding, relative to the modelled parts' size
# The model is selected on the payoffs that it fits, so its posterior is too narrow. Widened by a
# share max(_OVERFIT/√pairs, _LEAST_OVERFIT), it covers on the smooth games of bench/cases/games.py.
_OVERFIT, _LEAST_OVERFIT = 4, 0.1
_CORRECT_ABOVE = 3  # standard deviations by which corrections must exceed chance, to be applied


class Values(NamedTuple):
    """The index of each subset, and the half-width of its interval."""

    values: np.ndarray
    margins: np.ndarray


def of_pairs(index: Index, chosen: Selection, payoffs: np.ndarray) -> Values:
    """The estimates, from payoffs of shape [2, pairs]: of each coalition, and of its complement.

    A game that is additive up to rounding is solved by least squares. Any other gets a `Model`, or
    the weighted mean of two. No margin is smaller than `held_out.minimum_margins` allows.
    """
    with np.errstate(over="ignore"):
        is_float32 = (payoffs.astype(np.float32) == payoffs).all()
    payoffs = payoffs / (unit := np.abs(payoffs).max() or 1.0)  # so that no square underflows
    x, odd, even = 1.0 - 2 * chosen.pairs, (payoffs[0] - payoffs[1]) / 2, payoffs.mean(axis=0)
    answers = np.array([odd, even - even.mean()])
    # The number of parts that the index depends on: the odd one, and perhaps the even one.
    parts = 1 + any(weights.depends_on(process.EVEN) for weights in index.weights)
    scale, sizes = math.sqrt(np.mean(answers[:parts] ** 2)), index.sizes
    rounding = min(_FLOAT32 if is_float32 else _FLOAT64, _NEGLIGIBLE * scale + _UNDERFLOW)

    singles, residual = _as_additive(x, odd)
    has_no_even_part = np.abs(answers[1]).max() <= rounding
    odd_part_suffices = parts == 1 and (len(x) >= index.n + _SPARE_PAIRS or not scale)
    minimum = held_out.minimum_margins(index, chosen.pairs)
    if residual <= rounding and (has_no_even_part or odd_part_suffices):
        values = np.pad(singles, (0, len(sizes) - index.n))
        # Some additive game fits any n pairs, so with only n the fit is no sign of additivity.
        margins = (np.abs(values) + np.ptp(payoffs)) * (len(x) == index.n)
    else:
        models = _models(chosen, answers / scale, parts)
        fits, weights = zip(*(_estimates(index, each, minimum) for each in models), strict=True)
        # The models share payoffs, so their errors are correlated: average margins, not variances.
        values, margins = scale * np.einsum("mks,ms->ks", fits, weights / np.sum(weights, axis=0))
    margins = margins + max(rounding, _FLOAT64)

    # Enforce efficiency: share the small gap to v(all) - v(none) in proportion to the variances.
    if (adds_up := sizes <= interaction_indices.efficient_order(index.name, index.order)).any():
        shares = np.square(adds_up * margins)
        values = values + (-2 * odd[0] - values @ adds_up) * shares / shares.sum()
    return Values(unit * values, unit * np.maximum(margins, (np.ptp(payoffs) or 1) * minimum))


def _as_additive(x: np.ndarray, odd: np.ndarray) -> tuple[np.ndarray, float]:
    """The Shapley values of the least-squares additive fit, and its largest residual."""
    covariance, effects = linear.inverse(x.T @ x)[0], np.zeros(x.shape[1])
    for _ in range(2):  # iterative refinement, since the Gram matrix loses precision
        effects += covariance @ (x.T @ (odd - x @ effects))
    return -2 * effects, np.abs(odd - x @ effects).max()


def _models(chosen: Selection, answers: np.ndarray, parts: int) -> Iterator[model.Model]:
    """The process's model, the regression's, or both. `answers[:parts]` has mean square 1."""
    x = 1.0 - 2 * chosen.pairs
    if len(rows := chosen.for_process):
        yield model.by_process(x[rows], answers[:, rows], parts)
    if len(rows) < len(x):
        yield model.by_regression(x, answers, parts)


def _estimates(index: Index, fitted: model.Model, minimum: np.ndarray) -> tuple[Values, np.ndarray]:
    """One model's estimates, and each one's weight in an average with another model's.

    An estimate is the posterior mean, plus a correction from the held-out residuals if that is
    beyond chance. A margin is the largest of three: from the posterior, from those residuals, and
    from single unqueried coalitions. `minimum` is `held_out.minimum_margins`.
    """
    pairs, (means, variances) = fitted.remainder.x < 0, fitted.posterior(index)
    correction, noise, residual_range = held_out.correction(index, pairs, list(fitted.residuals()))
    # `noise` is the corrections' sampling variance, which often explains them entirely. So those
    # of one subset size get James-Stein shrinkage together.
    by_chance = _total(index, noise) + _CORRECT_ABOVE * np.sqrt(2 * _total(index, noise**2))
    shrinkage = np.maximum(1 - by_chance / (_total(index, correction**2) + _FLOAT64**2), 0)
    applied = correction * shrinkage
    overfit = 1 + max(_OVERFIT / math.sqrt(len(pairs)), _LEAST_OVERFIT)
    by_model = NORMAL_QUANTILE * overfit * np.sqrt(variances)
    # As in Bernstein's inequality, the last term allows for rare large residuals.
    by_residuals = (
        np.abs(correction - applied) + _ONE_SIDED * np.sqrt(noise) + minimum * residual_range
    )
    # Sampling says little of an unqueried coalition of large weight, as in a Möbius coefficient.
    # So allow each coalition an independent error as large as the largest residual.
    by_unqueried = held_out.unqueried_norm(index, pairs, 2) * residual_range / math.sqrt(2)
    margins = np.max([by_model, by_residuals, by_unqueried], axis=0)
    # A process's posterior covers what the columns miss. A regression's does not, so use margins.
    uncertainty = _total(index, np.square(margins if fitted.covariates else by_model))
    return Values(means + applied, margins), 1 / (uncertainty + _FLOAT64**2)


def _total(index: Index, amounts: np.ndarray) -> np.ndarray:
    """For each subset, the sum over those of its size."""
    return np.bincount(index.sizes, amounts)[index.sizes]
