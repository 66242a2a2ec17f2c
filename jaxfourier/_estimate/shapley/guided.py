"""Games built on the players' fitted effects, which stand for a link function and for drift."""

import dataclasses
import functools
import math

import numpy as np

from jaxfourier._estimate.shapley import process
from jaxfourier._estimate.shapley.index import Block

_KNOTS = 6  # of the profiles along which all effects may grow or fade
_POWERS = np.arange(2, 8)
_TINY = 1e-12  # keeps a game that is all but zero from being scaled up


@dataclasses.dataclass(frozen=True)
class Guided:
    """Σ Π_S effects·x over the S of each small size, and effects · x or Σx near each depth."""

    effects: np.ndarray

    def values(self, x: np.ndarray) -> np.ndarray:
        """[points, games]"""
        directions, profiles = self._drifts
        drifts = directions @ x.T * profiles[:, process.sizes(x)]
        return np.r_[drifts, _symmetric(self._slopes, x)[_POWERS] / self._norms].T

    def indices(self, block: Block) -> np.ndarray:
        """[games, subsets]"""
        ones, extra = np.ones((1, len(self.effects))), np.arange(len(block.level.weights))
        weights = block.level.weights * (block.level.size + extra == _POWERS[:, None]) / self._norms
        powers = [block.of_products(self._slopes, ones, each) for each in weights]
        return np.concatenate([block.of_drifts(*self._drifts), *powers])

    @functools.cached_property
    def _slopes(self) -> np.ndarray:
        return self.effects / (max(abs(self.effects.sum()), np.linalg.norm(self.effects)) + _TINY)

    @functools.cached_property
    def _norms(self) -> np.ndarray:
        """Of the powers, on uniform coalitions or at the ends."""
        ones = np.ones((1, len(self.effects)))
        squares = _symmetric(self._slopes**2, ones) + _symmetric(self._slopes, ones) ** 2
        return np.sqrt(squares[_POWERS]) + math.sqrt(_TINY)

    @functools.cached_property
    def _drifts(self) -> tuple[np.ndarray, np.ndarray]:
        n, depths = len(self.effects), process.depths(len(self.effects))
        knots = np.linspace(depths.min(), depths.max(), _KNOTS + 1)
        bumps = np.array([np.interp(depths, knots, row) for row in np.eye(_KNOTS + 1)])
        profiles = np.r_[bumps[:-1], bumps * np.linspace(1, -1, n + 1)]
        directions = self.effects - self.effects.mean(), np.full(n, 1 / n)
        return np.repeat(directions, len(profiles), axis=0), np.r_[profiles, profiles]


def _symmetric(slopes: np.ndarray, x: np.ndarray) -> np.ndarray:
    """[degree, points]: the elementary symmetric polynomials of slopes·x."""
    sums = np.zeros((_POWERS.max() + 1, len(x)))
    sums[0] = 1
    for slope, signs in zip(slopes, x.T, strict=True):
        sums[1:] += sums[:-1] * (slope * signs)
    return sums
