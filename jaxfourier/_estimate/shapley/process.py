"""A Gaussian process for the odd or the even part of a game, y(x) = (v(x) ± v(-x))/2.

x is float64[pairs, n], with -1 for the players present. docs/algorithms.md lists the four parts.
"""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from jaxfourier._estimate.shapley.index import Block

PARITIES = ODD, EVEN = -1, 1  # a part's parity: y(-x) = parity · y(x)
JITTER = 1e-7  # of y's mean square: the least roughness, which keeps a covariance invertible


class Scales(NamedTuple):
    """Variances, in units of y's mean square, and then three numbers that shape the parts."""

    lowest: float  # of degree 1 in the odd part, and of degree 0 in the even one
    interactions: float
    drift: float  # of each player's effect, with the coalition's size
    shift: float  # of the payoff, with the size alone
    rough: float
    length: float  # of depth, over which a drift is forgotten
    growth: float  # of the roughness, for each unit of depth
    reach: float  # the sum of the players' weights, which is about the usual degree


@dataclasses.dataclass(frozen=True)
class Process:
    """A prior over one part of a game. The methods leave out its lowest degree."""

    parity: int
    scales: Scales
    shares: np.ndarray  # how much each player matters; they add up to 1

    @property
    def lowest(self) -> np.ndarray:
        """The variance of each coefficient of the lowest degree."""
        return self.scales.lowest * (self.shares if self.parity == ODD else np.ones(1))

    def covariance(self, x: np.ndarray, others: np.ndarray) -> np.ndarray:
        """Between pairs, without the rough part, which only a pair shares with itself."""
        overlap, (drift, shift) = (x * self.shares) @ others.T, self.by_sizes()
        cells = np.ix_(sizes(x), sizes(others))
        interactions = self.series(self.scales.reach * overlap) / self.series(self.scales.reach)
        return drift[cells] * overlap + shift[cells] + self.scales.interactions * interactions

    def among(self, x: np.ndarray) -> np.ndarray:
        """The whole covariance of distinct pairs."""
        covariance = self.covariance(x, x)
        covariance[np.diag_indices(len(x))] += self.roughness()[sizes(x)] + JITTER
        return covariance

    def with_indices(self, x: np.ndarray, block: Block) -> np.ndarray:
        """[pairs, subsets]: the covariance of y with the index of each subset."""
        level, (drift, shift), (slopes, base) = block.level, self.by_sizes(), self._slopes()
        rough = (self.roughness() + JITTER)[:, None] * level.of_pair(level.each, self.parity)
        by_size = rough + (shift @ level.by_size[0])[:, None]
        return (
            block.of_products(slopes, x, base * level.weights_of(self.parity))
            + block.of_drifts(self.shares * x, drift[sizes(x)])
            + block.lookup(by_size, x < 0)
        )

    def of_indices(self, block: Block) -> np.ndarray:
        """The variance of the index of each subset."""
        level, (drift, shift), (slopes, base) = block.level, self.by_sizes(), self._slopes()
        squares = base * level.weights_of(self.parity) ** 2
        interactions = block.of_products(slopes, np.ones((1, len(slopes))), squares)[0]
        alone, member, other = level.by_size
        share = block.inside(self.shares)
        drifts = share * (member @ drift @ member) + (1 - share) * (other @ drift @ other)
        rough = (self.roughness() + JITTER) @ (
            level.masses * level.of_pair(level.each, self.parity)
        )
        return interactions + drifts + alone @ shift @ alone + rough.sum()

    def series(self, u: np.ndarray | float) -> np.ndarray | float:
        """The terms of exp(u) that have this parity, but for the constant."""
        return np.sinh(u) if self.parity == ODD else np.cosh(u) - 1

    def by_sizes(self) -> tuple[np.ndarray, np.ndarray]:
        """The covariances of the drift and of the shift, between any two sizes of coalition.

        If the game grows rougher with depth, as one with a threshold does, so do they.
        """
        n, scales = len(self.shares), self.scales
        depth, mean = depths(n), np.linspace(1, -1, n + 1)
        exponent = max(scales.growth, 0) * (depth[:, None] + depth) / 2
        near = np.exp(exponent - np.abs(depth[:, None] - depth) / scales.length)
        drift, shift = (near * np.outer(mean, mean), near)[:: self.parity]
        return scales.drift * drift, scales.shift * shift

    def roughness(self) -> np.ndarray:
        """For each size of coalition."""
        return self.scales.rough * np.exp(self.scales.growth * depths(len(self.shares)))

    def _slopes(self) -> tuple[np.ndarray, float]:
        """The coefficient of a set S has the variance base · Π_S slopes."""
        weights, scales = self.scales.reach * self.shares, self.scales
        base = scales.interactions * np.cosh(weights).prod() / self.series(scales.reach)
        return np.tanh(weights), float(base)


def sizes(x: np.ndarray) -> np.ndarray:
    return (x < 0).sum(axis=1)


def depths(n: int) -> np.ndarray:
    """How far each size lies from the empty and the full coalition, on a log scale, 0 at n/4."""
    return np.log1p(np.minimum(np.arange(n + 1), np.arange(n, -1, -1))) - math.log1p(n / 4)
