"""What a linear model leaves of a game: a Gaussian process, or independent errors, in each part."""

import dataclasses
import functools

import numpy as np
from scipy import linalg

from jaxfourier._estimate.shapley.process import Process


@dataclasses.dataclass(frozen=True)
class Part:
    """The remainder of the odd or the even part, by a matrix that makes it independent."""

    parity: int
    factor: np.ndarray  # lower triangular, or only the diagonal
    process: Process | None = None
    scale: float = 1.0  # the process's unit

    @classmethod
    def of(cls, process: Process, scale: float, x: np.ndarray) -> "Part":
        root = linalg.cholesky(process.among(x), lower=True, check_finite=False)
        return cls(process.parity, linalg.lapack.dtrtri(root, True)[0] / scale, process, scale)

    def whiten(self, columns: np.ndarray, transposed: bool = False) -> np.ndarray:
        if self.factor.ndim == 1:
            return self.factor[:, None] * columns
        whitened, used = np.zeros(columns.shape), columns.any(axis=0)
        whitened[:, used] = linalg.blas.dtrmm(
            1, self.factor, columns[:, used], lower=True, trans_a=transposed
        )
        return whitened

    @functools.cached_property
    def precisions(self) -> np.ndarray:
        """Of each pair, given the others."""
        return np.square(np.atleast_2d(self.factor)).sum(axis=0)


@dataclasses.dataclass(frozen=True)
class Remainder:
    """The parts that an index reads. A linear model has their whitened rows, one under another."""

    x: np.ndarray
    parts: list[Part]

    @functools.cached_property
    def points(self) -> np.ndarray:
        """The coalitions, and then their complements."""
        return np.r_[self.x, -self.x].astype(np.int8)

    def whiten(self, games: np.ndarray) -> np.ndarray:
        """From each game's payoffs on the `points`, which are its column."""
        own, others = np.split(games, 2)
        return np.concatenate([p.whiten((own + p.parity * others) / 2) for p in self.parts])

    def split(self, rows: np.ndarray) -> list[np.ndarray]:
        return np.split(rows, len(self.parts))

    def slopes(self, residual: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The gradient and the curvature of the log likelihood in the payoff at each point."""
        gradient = sum(
            np.outer([1, part.parity], part.whiten(rows[:, None], True))
            for part, rows in zip(self.parts, self.split(residual), strict=True)
        )
        return np.ravel(gradient) / 2, np.tile(sum(p.precisions for p in self.parts) / 4, 2)
