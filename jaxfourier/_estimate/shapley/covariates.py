"""Extra columns for the regression, which model what the Gaussian process otherwise would.

Each is a game built from the players' fitted additive effects, and has its index in closed form.
"""

import dataclasses
import functools
import math

import numpy as np

from jaxfourier._estimate.shapley import process
from jaxfourier._estimate.shapley.index import Block

_KNOTS = 6  # intervals of the piecewise linear functions of the coalition's size
_POWERS = np.arange(2, 8)  # degrees of the polynomials; the additive model has degree 1
_TINY = 1e-12  # added to norms, so that a game that is nearly zero is not scaled up


@dataclasses.dataclass(frozen=True)
class Covariates:
    """Two families of games.

    - Varying effects: a linear function of x times a hat function of the coalition's size.
    - The elementary symmetric polynomials of the numbers effects[i] x[i]. Together they
      approximate a link function, such as a sigmoid, applied to the additive model.
    """

    effects: np.ndarray  # [n], the additive model's coefficients

    def values(self, x: np.ndarray) -> np.ndarray:
        """[points, games]: each game's payoff at each row of x."""
        directions, profiles = self._varying
        varying = directions @ x.T * profiles[:, process.sizes(x)]
        return np.r_[varying, _symmetric(self._slopes, x)[_POWERS] / self._norms].T

    def indices(self, block: Block) -> np.ndarray:
        """[games, subsets]: each game's index."""
        characters, ones = block.weights.characters, np.ones((1, len(self.effects)))
        degrees = block.weights.size + np.arange(len(characters))
        weights = characters * (degrees == _POWERS[:, None]) / self._norms
        powers = [block.of_products(self._slopes, ones, each) for each in weights]
        return np.concatenate([block.of_varying_effects(*self._varying), *powers])

    @functools.cached_property
    def _slopes(self) -> np.ndarray:
        return self.effects / (max(abs(self.effects.sum()), np.linalg.norm(self.effects)) + _TINY)

    @functools.cached_property
    def _norms(self) -> np.ndarray:
        """Each polynomial's scale, from its mean square and its value at the empty coalition."""
        ones = np.ones((1, len(self.effects)))
        squares = _symmetric(self._slopes**2, ones) + _symmetric(self._slopes, ones) ** 2
        return np.sqrt(squares[_POWERS]) + math.sqrt(_TINY)

    @functools.cached_property
    def _varying(self) -> tuple[np.ndarray, np.ndarray]:
        """Each varying effect's direction, [games, n], and profile over sizes, [games, n + 1]."""
        n, log_sizes = len(self.effects), process.log_sizes(len(self.effects))
        knots = np.linspace(log_sizes.min(), log_sizes.max(), _KNOTS + 1)
        hats = np.array([np.interp(log_sizes, knots, row) for row in np.eye(_KNOTS + 1)])
        profiles = np.r_[hats[:-1], hats * np.linspace(1, -1, n + 1)]
        directions = self.effects - self.effects.mean(), np.full(n, 1 / n)
        return np.repeat(directions, len(profiles), axis=0), np.r_[profiles, profiles]


def _symmetric(slopes: np.ndarray, x: np.ndarray) -> np.ndarray:
    """[degree, points]: the elementary symmetric polynomials of slopes·x."""
    sums = np.zeros((_POWERS.max() + 1, len(x)))
    sums[0] = 1
    for slope, signs in zip(slopes, x.T, strict=True):
        sums[1:] += sums[:-1] * (slope * signs)
    return sums
