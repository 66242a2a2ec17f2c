"""A Gaussian process for the odd part of a game, y(x) = (v(x) - v(-x))/2, and its Shapley values.

x is float64[pairs, n], with -1 for the players present. docs/algorithms.md lists the four parts.
"""

import dataclasses
import math
from typing import NamedTuple

import numpy as np
from scipy import special

JITTER = 1e-7  # of y's mean square: the least roughness, which keeps a covariance invertible
_MOST_NODES = 34  # exact up to n = 64; past that, the integrands are still nearly of low degree


class Scales(NamedTuple):
    """Variances, in units of y's mean square, and then three numbers that shape the parts."""

    additive: float
    interactions: float
    drift: float  # of each player's effect, with the coalition's size
    shift: float  # of all their effects together
    rough: float
    length: float  # of depth, over which a drift is forgotten
    growth: float  # of the roughness, for each unit of depth
    reach: float  # the sum of the players' weights, which is about the usual degree


@dataclasses.dataclass(frozen=True)
class Process:
    """A prior over the odd parts of games."""

    scales: Scales
    shares: np.ndarray  # how much each player matters; they add up to 1

    @property
    def additive(self) -> np.ndarray:
        """The variance of each coefficient of degree 1. The methods leave that part out."""
        return self.scales.additive * self.shares

    def covariance(self, x: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Between pairs, without the rough part, which only a pair shares with itself."""
        scales, overlap = self.scales, (x * self.shares) @ others.T
        drift = scales.drift * overlap + scales.shift * np.outer(x.mean(1), others.mean(1))
        drift *= self._nearness(depths(x), depths(others))
        return drift + scales.interactions / math.sinh(scales.reach) * np.sinh(
            scales.reach * overlap
        )

    def among(self, x: np.ndarray) -> np.ndarray:
        """The whole covariance of distinct pairs."""
        covariance = self.covariance(x, x)
        covariance[np.diag_indices(len(x))] += self._roughness(depths(x))
        return covariance

    def with_values(self, x: np.ndarray) -> np.ndarray:
        """[pairs, n]: the covariance of y with each Shapley value."""
        n, sizes, scales = len(self.shares), (x < 0).sum(axis=1), self.scales
        # A subset S gives 1/|S| to each member, which is the integral of τ^(|S| - 1).
        nodes, weights, slopes, base = self._quadrature()
        tilts = nodes[:, None] * slopes
        up, down = np.log1p(tilts), np.log1p(-tilts)
        products = weights * np.exp((x @ (up - down).T + (up + down).sum(axis=1)) / 2)
        others = np.where(x > 0, products @ (1 / (1 + tilts)), products @ (1 / (tilts - 1)))
        effects = scales.drift * self.shares * x + scales.shift * x.mean(axis=1, keepdims=True) / n
        drift = values_of_drift(effects, self._nearness(depths(x), depths_by_size(n)))
        shapley = joining(n)
        own = 2 * np.where(x < 0, shapley[sizes - 1, None], -shapley[sizes, None])
        return drift - base * slopes * others + self._roughness(depths(x))[:, None] * own

    def of_values(self) -> np.ndarray:
        """The variance of each Shapley value."""
        n, scales = len(self.shares), self.scales
        nodes, weights, slopes, base = self._quadrature()
        tilts = np.outer(nodes, (nodes + 1) / 2).reshape(-1, 1) * slopes
        products = np.outer(weights, weights).reshape(-1) * np.exp(np.log1p(tilts).sum(axis=1))
        interactions = base * slopes * (products @ (1 / (1 + tilts)))
        nearness = self._nearness(*[depths_by_size(n)] * 2)
        inner, mixed, ends = (
            nearness[1:-1, 1:-1].sum(),
            2 * nearness[0, 1:-1].sum(),
            4 * nearness[0, 0] / n**2,
        )
        own, other = (inner * each**2 - 2 * mixed * each / n for each in (-2 / n, 2 / n / (n - 1)))
        drift = scales.drift * (self.shares * own + (1 - self.shares) * other + ends)
        shapley = joining(n)
        rough = 2 / n * (np.roll(shapley, 1) + shapley) @ self._roughness(depths_by_size(n))
        return interactions + drift + scales.shift * ends + rough

    def _quadrature(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, float]:
        """Nodes and weights on [-1, 1]. An odd S has the variance base · Π_S slopes."""
        weights, scales = self.scales.reach * self.shares, self.scales
        base = scales.interactions * np.cosh(weights).prod() / math.sinh(scales.reach)
        nodes, sizes = special.roots_legendre(min(len(weights) // 2 + 2, _MOST_NODES))
        return nodes, sizes, np.tanh(weights), base

    def _nearness(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """If the game grows rougher with depth, as one with a threshold does, so does the drift."""
        n, scales = len(self.shares), self.scales
        leans = centred(first, n)[:, None] + centred(second, n)
        return np.exp(
            max(scales.growth, 0) * leans / 2 - np.abs(first[:, None] - second) / scales.length
        )

    def _roughness(self, depth: np.ndarray) -> np.ndarray:
        scales = self.scales
        return scales.rough * np.exp(scales.growth * centred(depth, len(self.shares))) + JITTER


def depths(x: np.ndarray) -> np.ndarray:
    """How far a pair lies from the empty and the full coalition: log(1 + its smaller size)."""
    return np.log1p((x.shape[1] - np.abs(x.sum(axis=1))) / 2)


def depths_by_size(n: int) -> np.ndarray:
    sizes = np.arange(n + 1)
    return np.log1p(np.minimum(sizes, n - sizes))


def centred(depth: np.ndarray, n: int) -> np.ndarray:
    return depth - math.log1p(n / 4)


def values_of_drift(effects: np.ndarray, profiles: np.ndarray) -> np.ndarray:
    """[games, n]: the Shapley values of (effects · x) times profile[size], a row for each game."""
    n = effects.shape[1]
    mean = effects.mean(axis=1, keepdims=True)
    inner, ends = profiles[:, 1:-1].sum(axis=1), profiles[:, 0] + profiles[:, -1]
    return 2 / (n - 1) * inner[:, None] * (mean - effects) - ends[:, None] * mean


def joining(n: int) -> np.ndarray:
    """Entry s is Shapley's weight on a player who joins s others. The last, for s = n, is 0."""
    return np.r_[special.beta(np.arange(1, n + 1), np.arange(n, 0, -1)), 0]
