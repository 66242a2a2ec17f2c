"""From a game's payoffs on some pairs to its indices and their 95% intervals."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxfourier._core import indices
from jaxfourier._estimate.shapley import evidence, held_out, model, process
from jaxfourier._estimate.shapley.design import Selection
from jaxfourier._estimate.shapley.index import Index

NORMAL_QUANTILE = 1.96  # a 95% interval's half-width, in standard errors
_ONE_SIDED = 1.645  # the same where only the far end can miss
_WITNESSES = 8  # pairs beyond n that an additive fit must also meet, if the game has an even part
_FLOAT32, _FLOAT64 = 2e-6, 1e-12  # of the largest payoff: what a sum in that type may round away
_UNDERFLOW = 1e-100  # of the largest payoff: far below it, a square is 0
_NEGLIGIBLE = 1e-3  # of the odd part: rounding excuses no more than this
# The model is chosen from the answers that it fits, so its errors are too small. By this over the
# root of the pairs, or at least the second, they cover on the smooth games of bench/games.py.
_OVERFIT, _LEAST_OVERFIT = 4, 0.1
_CLEAR = 3  # standard deviations by which corrections must exceed their own noise, to be applied


class Values(NamedTuple):
    """The index of each subset, and the half-width of its interval."""

    values: np.ndarray
    margins: np.ndarray


def of_pairs(index: Index, chosen: Selection, payoffs: np.ndarray) -> Values:
    """From payoffs of shape [2, pairs]: of each coalition, and of its complement."""
    with np.errstate(over="ignore"):
        is_narrow = (payoffs.astype(np.float32) == payoffs).all()
    payoffs = payoffs / (unit := np.abs(payoffs).max() or 1.0)  # so that no square underflows
    x, odd, even = 1.0 - 2 * chosen.pairs, (payoffs[0] - payoffs[1]) / 2, payoffs.mean(axis=0)
    answers = np.array([odd, even - even.mean()])
    parts = 1 + any(level.reads(process.EVEN) for level in index.levels)
    scale, sizes = math.sqrt(np.mean(answers[:parts] ** 2)), index.sizes
    rounding = min(_FLOAT32 if is_narrow else _FLOAT64, _NEGLIGIBLE * scale + _UNDERFLOW)

    singles, misfit = _as_additive(x, odd)
    is_flat = np.abs(answers[1]).max() <= rounding
    is_witnessed = parts == 1 and (len(x) >= index.n + _WITNESSES or not scale)
    unseen = held_out.unseen(index, chosen.pairs)
    if misfit <= rounding and (is_flat or is_witnessed):
        values = np.pad(singles, (0, len(sizes) - index.n))
        # Any n pairs fit an additive game, however far from the payoffs its values lie.
        margins = (np.abs(values) + np.ptp(payoffs)) * (len(x) == index.n)
    else:
        models = _models(chosen, answers / scale, parts)
        fits, trust = zip(*(_checked(index, each, unseen) for each in models), strict=True)
        # They share answers, so their margins are averaged, and not their variances.
        values, margins = scale * np.einsum("mks,ms->ks", fits, trust / np.sum(trust, axis=0))
    margins = margins + max(rounding, _FLOAT64)

    # What keeps them from adding up is small. The least certain values take it.
    if (adds_up := sizes <= indices.most_that_add_up(index.name, index.order)).any():
        shares = np.square(adds_up * margins)
        values = values + (-2 * odd[0] - values @ adds_up) * shares / shares.sum()
    return Values(unit * values, unit * np.maximum(margins, (np.ptp(payoffs) or 1) * unseen))


def _as_additive(x: np.ndarray, odd: np.ndarray) -> tuple[np.ndarray, float]:
    """Least squares: each player's gain, and the largest residual."""
    covariance, effects = evidence.inverse(x.T @ x)[0], np.zeros(x.shape[1])
    for _ in range(2):  # the second turn wins back what the Gram matrix rounds away
        effects += covariance @ (x.T @ (odd - x @ effects))
    return -2 * effects, np.abs(odd - x @ effects).max()


def _models(chosen: Selection, answers: np.ndarray, parts: int) -> Iterator[model.Model]:
    """By the process, the regression, or both. The parts that are read have mean square 1."""
    x = 1.0 - 2 * chosen.pairs
    if len(rows := chosen.for_process):
        yield model.by_process(x[rows], answers[:, rows], parts)
    if len(rows) < len(x):
        yield model.by_regression(x, answers, parts)


def _checked(index: Index, fitted: model.Model, unseen: np.ndarray) -> tuple[Values, np.ndarray]:
    """An interval holds both the model's own and the one that the held-out residuals give.

    With them comes how much to trust the values of each size, beside another model's.
    """
    pairs, (means, variances) = fitted.remainder.x < 0, fitted.posterior(index)
    missed, noise, extent = held_out.correction(index, pairs, list(fitted.misfits()))
    # The corrections of one size are shrunk together, as by James and Stein.
    by_chance = _total(index, noise) + _CLEAR * np.sqrt(2 * _total(index, noise**2))
    applied = missed * np.maximum(1 - by_chance / (_total(index, missed**2) + _FLOAT64**2), 0)
    overfit = 1 + max(_OVERFIT / math.sqrt(len(pairs)), _LEAST_OVERFIT)
    by_model = NORMAL_QUANTILE * overfit * np.sqrt(variances)
    # As in Bernstein's inequality, the last term is for a few large residuals.
    by_residuals = np.abs(missed - applied) + _ONE_SIDED * np.sqrt(noise) + unseen * extent
    # No sample stands for a coalition that weighs much on its own, as in a Möbius coefficient.
    # It and its complement may each be off by the largest residual.
    by_heavy = held_out.unasked(index, pairs, 2) * extent / math.sqrt(2)
    margins = np.max([by_model, by_residuals, by_heavy], axis=0)
    # Only a process has in its own variance what the columns miss.
    doubt = _total(index, np.square(margins if fitted.guided else by_model))
    return Values(means + applied, margins), 1 / (doubt + _FLOAT64**2)


def _total(index: Index, amounts: np.ndarray) -> np.ndarray:
    """For each subset, the sum over those of its size."""
    return np.bincount(index.sizes, amounts)[index.sizes]
