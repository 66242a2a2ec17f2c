"""Sparse Bayesian linear regression, with a prior variance for each coefficient.

Columns are added by their marginal likelihood, after Tipping and Faul (2003). The caller whitens
the rows against the model's `Remainder`, so the errors are independent, with the variance `noise`.
"""

import dataclasses
import functools

import numpy as np
from scipy import linalg

_LEAST_NOISE = 1e-10  # an exact fit would otherwise divide by zero
_JITTER = 1e-13  # relative; added to the diagonal, so that dependent columns can be factored
_SIGNIFICANT = 2**2  # a coefficient's squared z-score, from which it counts as nonzero
_DEPENDENT = 1e-9  # the others span a column if they leave under this share of its squared norm


def inverse(matrix: np.ndarray) -> tuple[np.ndarray, float]:
    """The inverse of a positive definite matrix, and the log of the matrix's determinant."""
    factor = linalg.cholesky(matrix, lower=True, check_finite=False)
    half = linalg.lapack.dpotri(factor, lower=True)[0]
    return half + np.tril(half, -1).T, 2 * np.log(np.diag(factor)).sum()


@dataclasses.dataclass(frozen=True)
class LinearModel:
    """y as a sum of columns, with a normal prior on each coefficient."""

    y: np.ndarray  # [rows]
    columns: np.ndarray  # [rows, k]
    gram: np.ndarray  # columns.T @ columns
    priors: np.ndarray  # [k], the prior variance of each coefficient
    noise: float

    @functools.cached_property
    def covariance(self) -> np.ndarray:
        """[k, k]: the posterior covariance of the coefficients."""
        scales = np.outer(*[np.sqrt(self.priors)] * 2)
        precision = self.gram * scales / self.noise
        np.fill_diagonal(precision, 1 + (1 + _JITTER) * np.diag(precision))
        return scales * inverse(precision)[0]

    @functools.cached_property
    def mean(self) -> np.ndarray:
        """[k]: the posterior mean of the coefficients."""
        mean = np.zeros(len(self.priors))
        for _ in range(2):  # iterative refinement, since the Gram matrix loses precision
            gradient = (
                self.columns.T @ (self.y - self.columns @ mean) / self.noise - mean / self.priors
            )
            mean = mean + self.covariance @ gradient
        return mean

    @functools.cached_property
    def residual(self) -> np.ndarray:
        return self.y - self.columns @ self.mean

    @property
    def determined(self) -> np.ndarray:
        """[k]: how far y determines each coefficient, from 0 (only its prior does) to 1."""
        return 1 - np.diag(self.covariance) / self.priors

    @property
    def is_significant(self) -> np.ndarray:
        """bool[k], by the z-score that each coefficient would have without its own prior."""
        return self.mean**2 > _SIGNIFICANT * np.diag(self.covariance) * self.determined

    def variances(self, loadings: np.ndarray) -> np.ndarray:
        """[m]: the posterior variances of `coefficients @ loadings`, for loadings of [k, m]."""
        return np.maximum((self.covariance @ loadings * loadings).sum(axis=0), 0)

    def reestimated(self, n: int) -> "LinearModel":
        """The model after one step of re-estimating the noise and the priors from the posterior.

        The first n priors, which are the players', are scaled by one common factor.
        """
        squares = self.mean**2 + np.diag(self.covariance)
        priors = np.r_[self.priors[:n] * np.mean(squares[:n] / self.priors[:n]), squares[n:]]
        noise = np.square(self.residual).sum() / max(1, len(self.y) - self.determined.sum())
        return dataclasses.replace(self, priors=priors, noise=max(noise, _LEAST_NOISE))

    def restricted(self, kept: np.ndarray) -> "LinearModel":
        gram = self.gram[np.ix_(kept, kept)]
        return LinearModel(self.y, self.columns[:, kept], gram, self.priors[kept], self.noise)

    def extended(self, columns: np.ndarray, priors: np.ndarray) -> "LinearModel":
        between = self.columns.T @ columns
        gram = np.block([[self.gram, between], [between.T, columns.T @ columns]])
        columns, priors = np.c_[self.columns, columns], np.r_[self.priors, priors]
        return LinearModel(self.y, columns, gram, priors, self.noise)

    def select(
        self, columns: np.ndarray, penalties: np.ndarray, most: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Forward selection among candidate columns: up to `most` positions, and their priors.

        A candidate is taken while its squared z-score, given the model and the candidates already
        taken, exceeds its penalty. `scores` and `lengths` are Tipping and Faul's Q and S.
        """
        between, among = self.columns.T @ columns, columns.T @ columns
        overlaps = (among - between.T @ self.covariance @ between / self.noise) / self.noise
        scores, lengths = columns.T @ self.residual / self.noise, np.diag(overlaps)
        least = _DEPENDENT * np.diag(among) / self.noise
        picks, priors, rows, penalties = [], [], np.zeros((0, len(penalties))), penalties.copy()
        for _ in range(min(most, len(penalties))):
            z_squared = scores**2 / np.where(lengths > least, lengths, np.inf)
            pick = int(np.argmax(z_squared - penalties))
            if z_squared[pick] < penalties[pick]:
                break
            prior = (z_squared[pick] - 1) / lengths[pick]
            deviation = np.sqrt(1 / prior + lengths[pick])
            row = (overlaps[pick] - rows[:, pick] @ rows) / deviation
            scores, lengths = scores - row * scores[pick] / deviation, lengths - row**2
            rows, penalties[pick] = np.r_[rows, [row]], np.inf
            picks.append(pick)
            priors.append(prior)
        return np.array(picks, int), np.array(priors)
