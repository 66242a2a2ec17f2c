"""Sparse Bayesian regression on odd characters, for games that a few large interactions rule.

It is Tipping and Faul's (2003), on answers that are whitened against the rest of the model, so that
what is left has one variance, `noise`.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special

from jaxfourier._estimate.shapley import evidence, pairs

_PLAYERS, _PARENTS = 32, 96  # a candidate is a player or a large term, with two players toggled
# Limits on the work: the candidates that a round weighs, those that it takes, and the rounds.
_SHORTLIST, _PICKS, _ROUNDS = 200, 64, 12
_MOST_TERMS, _MOST_CELLS = 1024, 2**26  # pairs times terms: 512 MB
_PRICE = 1.75  # times the log of the odds against a term; at 2, too many real ones are passed over
_FAINT = 4  # a term that falls under two standard errors is dropped
_SETTLED = 0.8  # of the noise: a round that adds no term and leaves more is the last
_LEAST_NOISE = 1e-10  # an exact fit would otherwise divide by zero
_DEPENDENT = 1e-9  # of its own length: what rounding leaves of a character that the others span


class Whitening(NamedTuple):
    """A matrix that makes the rest of the model independent, and its transpose."""

    forward: Callable[[np.ndarray], np.ndarray]
    backward: Callable[[np.ndarray], np.ndarray]


@dataclasses.dataclass(frozen=True)
class LinearModel:
    """y as a sum of columns, with a normal prior on each coefficient.

    The first n columns are the players, then come any other given ones, and then the terms.
    """

    y: np.ndarray
    columns: np.ndarray  # [pairs, k]
    gram: np.ndarray
    values: np.ndarray  # [k, n]: the Shapley values of each column
    priors: np.ndarray  # the variance of each coefficient
    terms: np.ndarray  # bool[terms, n]
    noise: float

    @classmethod
    def of(
        cls,
        y: np.ndarray,
        columns: np.ndarray,
        values: np.ndarray,
        priors: np.ndarray,
        noise: float,
    ) -> "LinearModel":
        terms = np.zeros((0, values.shape[1]), bool)
        return cls(y, columns, columns.T @ columns, values, priors, terms, noise)

    @property
    def given(self) -> int:
        return len(self.priors) - len(self.terms)

    @functools.cached_property
    def covariance(self) -> np.ndarray:
        scales = np.outer(*[np.sqrt(self.priors)] * 2)
        return scales * evidence.inverse(self.gram * scales / self.noise + np.eye(len(scales)))[0]

    @functools.cached_property
    def mean(self) -> np.ndarray:
        mean = np.zeros(len(self.priors))
        for _ in range(2):  # the second turn wins back what the Gram matrix rounds away
            slope = (
                self.columns.T @ (self.y - self.columns @ mean) / self.noise - mean / self.priors
            )
            mean = mean + self.covariance @ slope
        return mean

    @property
    def residual(self) -> np.ndarray:
        return self.y - self.columns @ self.mean

    @property
    def learned(self) -> np.ndarray:
        """The share of each coefficient that the answers fix, and not its prior."""
        return 1 - np.diag(self.covariance) / self.priors

    def variances(self, loadings: np.ndarray) -> np.ndarray:
        """Of the sums of the coefficients under each column of these weights."""
        return np.maximum((self.covariance @ loadings * loadings).sum(axis=0), 0)

    def retuned(self) -> "LinearModel":
        """One step towards the likeliest noise and priors. The players' keep their proportions."""
        n, squares = self.terms.shape[1], self.mean**2 + np.diag(self.covariance)
        priors = np.r_[self.priors[:n] * np.mean(squares[:n] / self.priors[:n]), squares[n:]]
        noise = np.square(self.residual).sum() / max(1, len(self.y) - self.learned.sum())
        return dataclasses.replace(self, priors=priors, noise=max(noise, _LEAST_NOISE))

    def pruned(self) -> "LinearModel":
        """Without the faint terms, and with the others largest first."""
        is_clear = (self.mean**2 > _FAINT * np.diag(self.covariance) * self.learned)[self.given :]
        order = np.argsort(-self.priors[self.given :])
        order = order[is_clear[order]]
        kept = np.r_[: self.given, self.given + order]
        parts = self.columns[:, kept], self.gram[np.ix_(kept, kept)], self.values[kept]
        return LinearModel(self.y, *parts, self.priors[kept], self.terms[order], self.noise)


def grow(fit: LinearModel, x: np.ndarray, whitening: Whitening, shares: np.ndarray) -> LinearModel:
    """Add the terms that the answers call for. `shares` tells which players to try first."""
    most = min(_MOST_TERMS, len(x) // 2, _MOST_CELLS // len(x))
    present = (x < 0).astype(np.float32)
    for _ in range(_ROUNDS):
        before, room = fit, min(_PICKS, most - len(fit.terms))
        candidates = _candidates(present, whitening.backward(fit.residual), fit.terms, shares)
        if len(candidates) and room:
            fit = _extended(
                fit, candidates, whitening.forward(_characters(present, candidates)), shares, room
            )
        has_grown = len(fit.terms) > len(before.terms)
        fit = fit.retuned().retuned().pruned()
        if not has_grown and fit.noise > _SETTLED * before.noise:
            break
        if len(fit.terms):
            involved = np.sqrt(fit.priors[fit.given :] @ fit.terms)
            shares = (shares + involved / involved.sum()) / 2
    return fit


def _characters(present: np.ndarray, terms: np.ndarray) -> np.ndarray:
    return (1 - 2 * ((present @ terms.T.astype(np.float32)).astype(np.int32) & 1)).astype(
        np.float32
    )


def _candidates(
    present: np.ndarray, weights: np.ndarray, terms: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """bool[candidates, n]: the new odd subsets that agree best with these weights on the pairs."""
    players = np.argsort(-shares)[:_PLAYERS]
    singles = players[:, None] == np.arange(len(shares))
    parents, (first, second) = np.r_[singles, terms[:_PARENTS]], np.triu_indices(len(players), 1)
    scores = np.zeros((len(parents), len(first)))
    for rows in np.array_split(np.arange(len(present)), -(-len(present) // 4096)):
        signs = 1 - 2 * present[rows][:, players]
        weighted = _characters(present[rows], parents) * weights[rows, None].astype(np.float32)
        scores += weighted.T @ (signs[:, first] * signs[:, second])
    count = min(_SHORTLIST, _MOST_CELLS // 4 // len(present))
    # A triple comes up once for each of its members.
    parent, pair = np.divmod(np.argsort(-np.abs(scores), axis=None)[: 3 * count], len(first))
    listed = np.r_[terms, parents[parent] ^ singles[first[pair]] ^ singles[second[pair]]]
    new = listed[pairs.distinct(listed)[len(terms) :]]
    return new[new.sum(axis=1) > 1][:count]


def _extended(
    fit: LinearModel, candidates: np.ndarray, columns: np.ndarray, shares: np.ndarray, room: int
) -> LinearModel:
    """Take candidates one by one, while the evidence for one outweighs the odds against it."""
    between, among = fit.columns.T @ columns, columns.T @ columns
    overlaps = (among - between.T @ fit.covariance @ between / fit.noise) / fit.noise
    scores, least = columns.T @ fit.residual / fit.noise, _DEPENDENT * np.diag(among) / fit.noise
    degrees = candidates.sum(axis=1)
    prices = _PRICE * np.maximum(
        -candidates.astype(float) @ np.log(shares) - special.gammaln(degrees + 1), 1
    )
    picks, priors, rows = [], [], np.zeros((0, len(candidates)))
    lengths = np.diag(overlaps)
    for _ in range(room):
        lengths = np.maximum(lengths, least)
        evidence_for = scores**2 / lengths
        pick = int(np.argmax(evidence_for - prices))
        if evidence_for[pick] < prices[pick]:
            break
        prior = (evidence_for[pick] - 1) / lengths[pick]
        spread = np.sqrt(1 / prior + lengths[pick])
        row = (overlaps[pick] - rows[:, pick] @ rows) / spread
        scores, lengths, rows = (
            scores - row * scores[pick] / spread,
            lengths - row**2,
            np.r_[rows, [row]],
        )
        picks.append(pick)
        priors.append(prior)
        prices[pick] = np.inf
    between, new = between[:, picks], candidates[picks]
    return LinearModel(
        fit.y,
        np.c_[fit.columns, columns[:, picks]],
        np.block([[fit.gram, between], [between.T, among[np.ix_(picks, picks)]]]),
        np.r_[fit.values, -2 * new / degrees[picks, None]],
        np.r_[fit.priors, priors],
        np.r_[fit.terms, new],
        fit.noise,
    )
