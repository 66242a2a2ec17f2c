"""Fitting a game as a sum of additive effects, sparse terms and a remainder."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from jaxfourier._estimate.shapley import evidence, process, terms
from jaxfourier._estimate.shapley.guided import Guided
from jaxfourier._estimate.shapley.held_out import Misfit
from jaxfourier._estimate.shapley.index import Block, Index
from jaxfourier._estimate.shapley.linear import LinearModel
from jaxfourier._estimate.shapley.remainder import Part, Remainder

_TUNING = 300  # pairs on which the process is chosen, or three for each player
_SURPRISED = 2  # if all the pairs miss it by this times its variance, the worst join those
_LEAST_SCALE = 1e-4  # of a part that is all but absent
_PINNED = 1e-12  # of its precision: what rounding leaves for a pair that alone fixes a column
_END = 1e-6  # of the least of the others: the variance of the pair that must be met exactly
_GUIDINGS = 2  # turns: the guided games rest on the effects, and then sharpen them
_GUIDED_PRIOR = 0.03  # such a game may hold a few percent of the payoffs
# Limits on the work: the candidates of a kind that a round weighs, those it takes, and the rounds.
_SHORTLIST, _PICKS, _ROUNDS = 200, 64, 12
_MOST_TERMS, _MOST_CELLS = 1024, 2**26  # rows times terms: 512 MB
_SEARCHED = 2**14  # pairs on which candidates are sought
_LEAST_LEAF = 16  # coalitions; a conjunction that fewer meet would spread an outlier
_SETTLED = 0.8  # of the noise: a round that adds no term and leaves more is the last


@dataclasses.dataclass(frozen=True)
class Model:
    """The columns of `fit` are each x_i, the constant, any guided games, and the terms."""

    remainder: Remainder
    fit: LinearModel
    guided: Guided | None
    terms: np.ndarray

    @property
    def given(self) -> int:
        return len(self.fit.priors) - len(self.terms)

    def posterior(self, index: Index) -> np.ndarray:
        """[2, subsets]: the mean and the variance of each index."""
        rows = len(self.fit.priors) + len(self.remainder.x) * (not self.guided)
        return np.hstack([self._of_block(block) for block in index.blocks(rows)])

    def _of_block(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        fit, remainder = self.fit, self.remainder
        loadings = np.r_[
            block.of_players(self.terms.shape[1] + 1),
            self.guided.indices(block) if self.guided else np.zeros((0, len(block.subsets))),
            terms.indices(self.terms, block),
        ]
        mean, variance = fit.mean @ loadings, np.zeros(len(block.subsets))
        rows = remainder.split(fit.residual), remainder.split(fit.columns)
        for part, residual, columns in zip(remainder.parts, *rows, strict=True):
            if part.process and block.level.reads(part.parity):
                told = part.whiten(part.scale**2 * part.process.with_indices(remainder.x, block))
                prior = part.scale**2 * part.process.of_indices(block)
                variance += fit.noise * np.maximum(prior - np.square(told).sum(axis=0), 0)
                mean, loadings = mean + residual @ told, loadings - columns.T @ told
        return mean, variance + fit.variances(loadings)

    def misfits(self) -> Iterator[Misfit]:
        """Of each part, with every pair held out in turn, in closed form."""
        fit, remainder = self.fit, self.remainder
        rows = remainder.split(fit.residual), remainder.split(fit.columns)
        for part, residual, columns in zip(remainder.parts, *rows, strict=True):
            learned = fit.variances(part.whiten(columns, True).T) / fit.noise
            precisions = np.maximum(part.precisions - learned, _PINNED * part.precisions)
            held_out = part.whiten(residual[:, None], True)[:, 0] / precisions
            fitted = 0 * residual if part.process else residual / part.factor  # it interpolates
            yield Misfit(part.parity, fitted, held_out)


def by_process(x: np.ndarray, answers: np.ndarray, count: int) -> Model:
    """To the first `count` of the odd and the even part, which `answers` has as its rows."""
    scales = np.maximum(np.sqrt(np.mean(answers**2, axis=1)), _LEAST_SCALE)
    tuning = np.unique(np.linspace(0, len(x) - 1, max(_TUNING, 3 * x.shape[1]), dtype=int))
    for _ in range(2):
        odd, even = evidence.likeliest(x[tuning], answers[:, tuning] / scales[:, None])
        parts = [
            Part.of(each, scale, x)
            for each, scale in zip((odd, even)[:count], scales, strict=False)
        ]
        priors = np.r_[odd.lowest * scales[0] ** 2, even.lowest * scales[1] ** 2]
        model = _additive(Remainder(x, parts), answers, priors, 1.0)
        surprises = np.mean(model.fit.residual.reshape(count, -1) ** 2, axis=0)
        if surprises.mean() < _SURPRISED:
            break
        tuning = np.union1d(tuning, np.argsort(-surprises)[: _TUNING // 10])
    return _with_terms(model, odd.shares)


def by_regression(x: np.ndarray, answers: np.ndarray, count: int) -> Model:
    """The same in time linear in the pairs, which are random ones of each size.

    Under Shapley's weights, least squares tends to the true values whatever the model misses.
    """
    n, sizes = x.shape[1], process.sizes(x)
    variances = np.bincount(sizes)[sizes] * sizes * (n - sizes) * (1.0 + (2 * sizes == n))
    variances[0] = _END * variances[1:].min()
    scales = np.sqrt(variances.mean() / variances)
    remainder = Remainder(x, [Part(parity, scales) for parity in process.PARITIES[:count]])
    model = _additive(remainder, answers, np.r_[np.full(n, 1 / n), 1], _GUIDED_PRIOR)
    fit = plain = model.fit.retuned(n).retuned(n)
    for _ in range(_GUIDINGS):
        guided = Guided(fit.mean[:n])
        columns = remainder.whiten(guided.values(remainder.points))
        fit = plain.extended(columns, np.full(columns.shape[1], _GUIDED_PRIOR)).retuned(n)
    shares = (np.abs(plain.mean) + np.sqrt(np.diag(plain.covariance)))[:n]
    return _with_terms(dataclasses.replace(model, fit=fit, guided=guided), shares / shares.sum())


def _additive(remainder: Remainder, answers: np.ndarray, priors: np.ndarray, noise: float) -> Model:
    points, parts = remainder.points, remainder.parts
    columns = remainder.whiten(np.pad(points, ((0, 0), (0, 1)), constant_values=1))
    y = np.concatenate([part.whiten(answers[j, :, None])[:, 0] for j, part in enumerate(parts)])
    fit = LinearModel(y, columns, columns.T @ columns, priors, noise)
    return Model(remainder, fit, None, points[:0])


def _with_terms(model: Model, shares: np.ndarray) -> Model:
    """Add the terms that the answers call for. `shares` tells which players to try first."""
    n, rows = len(shares), len(model.fit.y)
    most = min(_MOST_TERMS, rows // 2, _MOST_CELLS // rows)
    for _ in range(_ROUNDS):
        before, grown = model, _grown(model, shares, min(_PICKS, most - len(model.terms)))
        model = _pruned(dataclasses.replace(grown, fit=grown.fit.retuned(n).retuned(n)))
        if len(grown.terms) == len(before.terms) and model.fit.noise > _SETTLED * before.fit.noise:
            break
        if len(model.terms):
            involved = np.sqrt(model.fit.priors[model.given :] @ (model.terms != 0))
            shares = (shares + involved / involved.sum()) / 2
    return model


def _grown(model: Model, shares: np.ndarray, room: int) -> Model:
    if not room:
        return model
    remainder, pairs = model.remainder, len(model.remainder.x)
    some = np.arange(2 * pairs).reshape(2, -1)[:, :: -(-pairs // _SEARCHED)].reshape(-1)
    gradient, curvature = (each[some] for each in remainder.slopes(model.fit.residual))
    search = terms.Search(
        model.terms, remainder.points[some], shares, min(_SHORTLIST, _MOST_CELLS // 16 // pairs)
    )
    candidates = search.characters(gradient)
    if len(remainder.parts) > 1:  # a conjunction has both parts
        candidates = np.r_[candidates, search.conjunctions(gradient, curvature)]
    payoffs = terms.values(candidates, remainder.points)
    is_met = np.count_nonzero(payoffs, axis=0) >= min(_LEAST_LEAF, 2 * pairs)
    candidates, columns = candidates[is_met], remainder.whiten(payoffs[:, is_met])
    picks, priors = model.fit.worth_adding(columns, terms.prices(candidates, shares), room)
    fit = model.fit.extended(columns[:, picks], priors)
    return dataclasses.replace(model, fit=fit, terms=np.r_[model.terms, candidates[picks]])


def _pruned(model: Model) -> Model:
    """Without the faint terms, and with the others largest first."""
    given, order = model.given, np.argsort(-model.fit.priors[model.given :])
    order = order[model.fit.is_clear[given + order]]
    fit = model.fit.only(np.r_[:given, given + order])
    return dataclasses.replace(model, fit=fit, terms=model.terms[order])
