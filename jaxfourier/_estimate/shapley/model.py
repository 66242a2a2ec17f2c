"""Fitting a game as a sum of additive effects, sparse terms and a remainder.

In `by_process` the remainder is a Gaussian process, and in `by_regression` independent noise. Both
take x, float64[pairs, n]; `answers`, [2, pairs], the odd and the even part on those pairs; and
`part_count`, which is 1 to model only the odd part and 2 to model both.
"""

import dataclasses
from collections.abc import Iterator

import numpy as np

from jaxfourier._estimate.shapley import likelihood, process, terms
from jaxfourier._estimate.shapley.covariates import Covariates
from jaxfourier._estimate.shapley.held_out import Residuals
from jaxfourier._estimate.shapley.index import Block, Index
from jaxfourier._estimate.shapley.linear import LinearModel
from jaxfourier._estimate.shapley.remainder import Part, Remainder

# Tuned on bench/cases/games.py.
_TUNING = 300  # pairs to which the hyperparameters are fitted, or 3n if that is more
_REFIT_ABOVE = 2  # the mean squared whitened residual, ideally 1, from which they are fitted again
_COVARIATE_FITS = 2  # the covariates are built from the fitted effects, which they then improve
_COVARIATE_PRIOR = 0.03  # the first guess of a covariate's and the noise's share of the variance
_LEAST_SUPPORT = 16  # queried coalitions on which a term must be nonzero; fewer would fit outliers
_CONVERGED = 0.8  # the search ends after a round that adds no term and leaves this share of noise
# Limits on work and memory.
_SHORTLIST, _PICKS, _ROUNDS = 200, 64, 12  # a round's candidates of a kind; its new terms; rounds
_MOST_TERMS, _MOST_TERM_CELLS = 1024, 2**26  # the second is rows times terms: 512 MB
_SEARCH_PAIRS = 2**14  # pairs on which candidates are scored
# Guards against dividing by zero.
_LEAST_SCALE = 1e-4  # the scale given to a part that is nearly zero
_LEAST_PRECISION = 1e-12  # relative; a pair that alone determines a column would have 0 held out
_EMPTY_VARIANCE = 1e-6  # of the empty pair, relative to the least other: it must be fitted exactly


@dataclasses.dataclass(frozen=True)
class Model:
    """A fitted game. The columns of `fit` are each x_i, the constant, any covariates, and terms."""

    remainder: Remainder
    fit: LinearModel
    covariates: Covariates | None
    terms: np.ndarray  # int8[terms, n]

    @property
    def first_term(self) -> int:
        """The position of the first term among the columns."""
        return len(self.fit.priors) - len(self.terms)

    def posterior(self, index: Index) -> np.ndarray:
        """[2, subsets]: the mean and the variance of each index."""
        # Only the regression has covariates. A process needs a row for each pair instead.
        rows = len(self.fit.priors) + len(self.remainder.x) * (not self.covariates)
        return np.hstack([self._of_block(block) for block in index.blocks(rows)])

    def _of_block(self, block: Block) -> tuple[np.ndarray, np.ndarray]:
        fit, remainder = self.fit, self.remainder
        # [columns, subsets]: the index of each column's game. The constant's is 0.
        additive = block.of_players(self.terms.shape[1] + 1)
        covariates = self.covariates.indices(block) if self.covariates else additive[:0]
        loadings = np.r_[additive, covariates, terms.indices(self.terms, block)]
        mean, variance = fit.mean @ loadings, np.zeros(len(block.subsets))
        rows = remainder.split(fit.residual), remainder.split(fit.columns)
        for part, residual, columns in zip(remainder.parts, *rows, strict=True):
            if part.process and block.weights.depends_on(part.parity):
                # Gaussian conditioning with explicit basis functions, as in Rasmussen and Williams
                # (2006), section 2.7. `cross` is the whitened covariance of pairs with indices.
                cross = part.scale**2 * part.process.index_covariance(remainder.x, block)
                cross = part.whiten(cross)
                prior = part.scale**2 * part.process.index_variance(block)
                variance += fit.noise * np.maximum(prior - np.square(cross).sum(axis=0), 0)
                mean, loadings = mean + residual @ cross, loadings - columns.T @ cross
        return mean, variance + fit.variances(loadings)

    def residuals(self) -> Iterator[Residuals]:
        """Each part's residuals. Those with each pair held out in turn come in closed form."""
        fit, remainder = self.fit, self.remainder
        rows = remainder.split(fit.residual), remainder.split(fit.columns)
        for part, residual, columns in zip(remainder.parts, *rows, strict=True):
            explained = fit.variances(part.whiten(columns, True).T) / fit.noise
            precisions = np.maximum(part.precisions - explained, _LEAST_PRECISION * part.precisions)
            held_out = part.whiten(residual[:, None], True)[:, 0] / precisions
            # A process interpolates the pairs, since its nugget is part of the game.
            fitted = 0 * residual if part.process else residual / part.factor
            yield Residuals(part.parity, fitted, held_out)


def by_process(x: np.ndarray, answers: np.ndarray, part_count: int) -> Model:
    """The model whose remainder is a Gaussian process, in time cubic in the pairs.

    The hyperparameters are fitted to a subsample. If the other pairs contradict them, the worst
    predicted pairs join the subsample, and the fit is made once more.
    """
    scales = np.maximum(np.sqrt(np.mean(answers**2, axis=1)), _LEAST_SCALE)
    tuning = np.unique(np.linspace(0, len(x) - 1, max(_TUNING, 3 * x.shape[1]), dtype=int))
    for _ in range(2):
        odd, even = likelihood.fit_processes(x[tuning], answers[:, tuning] / scales[:, None])
        parts = [
            Part.of(each, scale, x)
            for each, scale in zip((odd, even)[:part_count], scales, strict=False)
        ]
        priors = np.r_[odd.lowest_degree * scales[0] ** 2, even.lowest_degree * scales[1] ** 2]
        model = _additive(Remainder(x, parts), answers, priors, 1.0)
        squares = np.mean(model.fit.residual.reshape(part_count, -1) ** 2, axis=0)
        if squares.mean() < _REFIT_ABOVE:
            break
        tuning = np.union1d(tuning, np.argsort(-squares)[: _TUNING // 10])
    return _with_terms(model, odd.relevances)


def by_regression(x: np.ndarray, answers: np.ndarray, part_count: int) -> Model:
    """The model whose remainder is independent noise, in time linear in the pairs.

    The pairs must be a random sample of each size. They are weighted as in KernelSHAP, so that
    least squares converges to the true Shapley values even if the model is wrong.
    """
    n, sizes = x.shape[1], process.sizes(x)
    variances = np.bincount(sizes)[sizes] * sizes * (n - sizes) * (1.0 + (2 * sizes == n))
    variances[0] = _EMPTY_VARIANCE * variances[1:].min()
    scales = np.sqrt(variances.mean() / variances)
    remainder = Remainder(x, [Part(parity, scales) for parity in process.PARITIES[:part_count]])
    model = _additive(remainder, answers, np.r_[np.full(n, 1 / n), 1], _COVARIATE_PRIOR)
    fit = plain = model.fit.reestimated(n).reestimated(n)
    for _ in range(_COVARIATE_FITS):
        covariates = Covariates(fit.mean[:n])
        columns = remainder.whiten(covariates.values(remainder.points))
        fit = plain.extended(columns, np.full(columns.shape[1], _COVARIATE_PRIOR)).reestimated(n)
    relevances = (np.abs(plain.mean) + np.sqrt(np.diag(plain.covariance)))[:n]
    model = dataclasses.replace(model, fit=fit, covariates=covariates)
    return _with_terms(model, relevances / relevances.sum())


def _additive(remainder: Remainder, answers: np.ndarray, priors: np.ndarray, noise: float) -> Model:
    """The model whose only columns are each x_i and the constant."""
    points, parts = remainder.points, remainder.parts
    columns = remainder.whiten(np.pad(points, ((0, 0), (0, 1)), constant_values=1))
    y = np.concatenate([part.whiten(answers[j, :, None])[:, 0] for j, part in enumerate(parts)])
    fit = LinearModel(y, columns, columns.T @ columns, priors, noise)
    return Model(remainder, fit, None, points[:0])


def _with_terms(model: Model, relevances: np.ndarray) -> Model:
    """The model with sparse terms, from rounds of adding, re-estimating priors and pruning.

    `relevances`, which sum to 1, say which players to try first. Each round moves them towards the
    players of the terms found so far.
    """
    n, rows = len(relevances), len(model.fit.y)
    most = min(_MOST_TERMS, rows // 2, _MOST_TERM_CELLS // rows)
    for _ in range(_ROUNDS):
        before, grown = model, _grown(model, relevances, min(_PICKS, most - len(model.terms)))
        model = _pruned(dataclasses.replace(grown, fit=grown.fit.reestimated(n).reestimated(n)))
        has_converged = model.fit.noise > _CONVERGED * before.fit.noise
        if len(grown.terms) == len(before.terms) and has_converged:
            break
        if len(model.terms):
            involved = np.sqrt(model.fit.priors[model.first_term :] @ (model.terms != 0))
            relevances = (relevances + involved / involved.sum()) / 2
    return model


def _grown(model: Model, relevances: np.ndarray, capacity: int) -> Model:
    """The model with up to `capacity` new terms."""
    if not capacity:
        return model
    remainder, pairs = model.remainder, len(model.remainder.x)
    some = np.arange(2 * pairs).reshape(2, -1)[:, :: -(-pairs // _SEARCH_PAIRS)].reshape(-1)
    gradient, curvature = (each[some] for each in remainder.derivatives(model.fit.residual))
    shortlist = min(_SHORTLIST, _MOST_TERM_CELLS // 16 // pairs)
    search = terms.Search(model.terms, remainder.points[some], relevances, shortlist)
    candidates = search.characters(gradient)
    if len(remainder.parts) > 1:  # a conjunction has an odd and an even part
        candidates = np.r_[candidates, search.conjunctions(gradient, curvature)]
    payoffs = terms.values(candidates, remainder.points)
    has_support = np.count_nonzero(payoffs, axis=0) >= min(_LEAST_SUPPORT, 2 * pairs)
    candidates, columns = candidates[has_support], remainder.whiten(payoffs[:, has_support])
    picks, priors = model.fit.select(columns, terms.penalties(candidates, relevances), capacity)
    fit = model.fit.extended(columns[:, picks], priors)
    return dataclasses.replace(model, fit=fit, terms=np.r_[model.terms, candidates[picks]])


def _pruned(model: Model) -> Model:
    """The model without its insignificant terms, and with the others largest first."""
    first_term, order = model.first_term, np.argsort(-model.fit.priors[model.first_term :])
    order = order[model.fit.is_significant[first_term + order]]
    fit = model.fit.restricted(np.r_[:first_term, first_term + order])
    return dataclasses.replace(model, fit=fit, terms=model.terms[order])
