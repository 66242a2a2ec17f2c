"""What a linear model leaves of a game: a Gaussian process, or independent errors, in each part.

*Whitening* multiplies by the inverse Cholesky factor of the remainder's covariance. That turns
generalised least squares into ordinary least squares, which `LinearModel` solves.
"""

import dataclasses
import functools

import numpy as np
from scipy import linalg

from jaxfourier._estimate.shapley.process import Process


@dataclasses.dataclass(frozen=True)
class Part:
    """The remainder of the odd or the even part, with the matrix that whitens it."""

    parity: int
    factor: np.ndarray  # the inverse Cholesky factor, [pairs, pairs]; for noise, only its diagonal
    process: Process | None = None
    scale: float = 1.0  # the remainder is this times the process

    @classmethod
    def of(cls, process: Process, scale: float, x: np.ndarray) -> "Part":
        root = linalg.cholesky(process.among(x), lower=True, check_finite=False)
        return cls(process.parity, linalg.lapack.dtrtri(root, True)[0] / scale, process, scale)

    def whiten(self, columns: np.ndarray, transposed: bool = False) -> np.ndarray:
        """`factor`, or its transpose, times `columns`: [pairs, k]."""
        if self.factor.ndim == 1:
            return self.factor[:, None] * columns
        whitened, used = np.zeros(columns.shape), columns.any(axis=0)
        whitened[:, used] = linalg.blas.dtrmm(
            1, self.factor, columns[:, used], lower=True, trans_a=transposed
        )
        return whitened

    @functools.cached_property
    def precisions(self) -> np.ndarray:
        """[pairs]: the inverse of each pair's variance, given all the others."""
        return np.square(np.atleast_2d(self.factor)).sum(axis=0)


@dataclasses.dataclass(frozen=True)
class Remainder:
    """The parts on which an index depends. A `LinearModel`'s rows are theirs, stacked."""

    x: np.ndarray  # [pairs, n]
    parts: list[Part]

    @functools.cached_property
    def points(self) -> np.ndarray:
        """int8[2 · pairs, n]: the coalitions, and then their complements."""
        return np.r_[self.x, -self.x].astype(np.int8)

    def whiten(self, games: np.ndarray) -> np.ndarray:
        """[parts · pairs, games]: whitened columns, from the games' payoffs at the `points`."""
        own, others = np.split(games, 2)
        return np.concatenate([p.whiten((own + p.parity * others) / 2) for p in self.parts])

    def split(self, rows: np.ndarray) -> list[np.ndarray]:
        """A linear model's rows, separated by part."""
        return np.split(rows, len(self.parts))

    def derivatives(self, residual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradient and the curvature of the log likelihood in the payoff at each point."""
        gradient = sum(
            np.outer([1, part.parity], part.whiten(rows[:, None], True))
            for part, rows in zip(self.parts, self.split(residual), strict=True)
        )
        return np.ravel(gradient) / 2, np.tile(sum(p.precisions for p in self.parts) / 4, 2)
