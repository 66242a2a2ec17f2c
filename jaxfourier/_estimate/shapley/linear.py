"""Bayesian linear regression with a variance for each coefficient, after Tipping and Faul (2003).

The answers are whitened against the rest of the model, so what is left has one variance, `noise`.
"""

import dataclasses
import functools

import numpy as np

from jaxfourier._estimate.shapley import evidence

_LEAST_NOISE = 1e-10  # an exact fit would otherwise divide by zero
_ROUNDING = 1e-13  # added to the diagonal, which keeps dependent columns positive definite
_FAINT = 4  # a coefficient is clear of zero from two standard errors
_DEPENDENT = 1e-9  # of its own length: what rounding leaves of a column that the others span


@dataclasses.dataclass(frozen=True)
class LinearModel:
    """y as a sum of columns, with a normal prior on each coefficient."""

    y: np.ndarray
    columns: np.ndarray  # [rows, k]
    gram: np.ndarray
    priors: np.ndarray  # the variance of each coefficient
    noise: float

    @functools.cached_property
    def covariance(self) -> np.ndarray:
        scales = np.outer(*[np.sqrt(self.priors)] * 2)
        precision = self.gram * scales / self.noise
        np.fill_diagonal(precision, 1 + (1 + _ROUNDING) * np.diag(precision))
        return scales * evidence.inverse(precision)[0]

    @functools.cached_property
    def mean(self) -> np.ndarray:
        mean = np.zeros(len(self.priors))
        for _ in range(2):  # the second turn wins back what the Gram matrix rounds away
            slope = (
                self.columns.T @ (self.y - self.columns @ mean) / self.noise - mean / self.priors
            )
            mean = mean + self.covariance @ slope
        return mean

    @functools.cached_property
    def residual(self) -> np.ndarray:
        return self.y - self.columns @ self.mean

    @property
    def learned(self) -> np.ndarray:
        """The share of each coefficient that the answers fix, and not its prior."""
        return 1 - np.diag(self.covariance) / self.priors

    @property
    def is_clear(self) -> np.ndarray:
        return self.mean**2 > _FAINT * np.diag(self.covariance) * self.learned

    def variances(self, loadings: np.ndarray) -> np.ndarray:
        """Of the sums of the coefficients under each column of these weights."""
        return np.maximum((self.covariance @ loadings * loadings).sum(axis=0), 0)

    def retuned(self, n: int) -> "LinearModel":
        """One step towards the likeliest noise and priors. The first n keep their proportions."""
        squares = self.mean**2 + np.diag(self.covariance)
        priors = np.r_[self.priors[:n] * np.mean(squares[:n] / self.priors[:n]), squares[n:]]
        noise = np.square(self.residual).sum() / max(1, len(self.y) - self.learned.sum())
        return dataclasses.replace(self, priors=priors, noise=max(noise, _LEAST_NOISE))

    def only(self, kept: np.ndarray) -> "LinearModel":
        gram = self.gram[np.ix_(kept, kept)]
        return LinearModel(self.y, self.columns[:, kept], gram, self.priors[kept], self.noise)

    def extended(self, columns: np.ndarray, priors: np.ndarray) -> "LinearModel":
        between = self.columns.T @ columns
        gram = np.block([[self.gram, between], [between.T, columns.T @ columns]])
        columns, priors = np.c_[self.columns, columns], np.r_[self.priors, priors]
        return LinearModel(self.y, columns, gram, priors, self.noise)

    def worth_adding(
        self, columns: np.ndarray, prices: np.ndarray, most: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Columns taken one by one while the evidence for one beats its price, and their priors."""
        between, among = self.columns.T @ columns, columns.T @ columns
        overlaps = (among - between.T @ self.covariance @ between / self.noise) / self.noise
        scores, lengths = columns.T @ self.residual / self.noise, np.diag(overlaps)
        least = _DEPENDENT * np.diag(among) / self.noise
        picks, priors, rows, prices = [], [], np.zeros((0, len(prices))), prices.copy()
        for _ in range(min(most, len(prices))):
            evidence_for = scores**2 / np.where(lengths > least, lengths, np.inf)
            pick = int(np.argmax(evidence_for - prices))
            if evidence_for[pick] < prices[pick]:
                break
            prior = (evidence_for[pick] - 1) / lengths[pick]
            spread = np.sqrt(1 / prior + lengths[pick])
            row = (overlaps[pick] - rows[:, pick] @ rows) / spread
            scores, lengths = scores - row * scores[pick] / spread, lengths - row**2
            rows, prices[pick] = np.r_[rows, [row]], np.inf
            picks.append(pick)
            priors.append(prior)
        return np.array(picks, int), np.array(priors)
