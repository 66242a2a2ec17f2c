"""A Gaussian process for the odd or the even part of a game, y(x) = (v(x) ∓ v(-x))/2.

x is float64[pairs, n], with -1 for the players present. Each player has a *relevance* r_i, as in
automatic relevance determination. Two points have the *overlap* u = Σ r_i x_i x'_i, and m and m'
are the means of their entries. With w the `total_weight`, the covariance is a weighted sum of:

    component          odd part        even part
    lowest degree      u               1
    interactions       sinh(w u)       cosh(w u) - 1
    varying effects    k u             k u m m'
    size effect        k m m'          k
    nugget             independent for each pair

k is an exponential kernel on the two coalitions' `log_sizes`. The nugget is a part of the game and
not measurement noise, so it enters the indices too.
"""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from jaxfourier._estimate.shapley.index import Block

PARITIES = ODD, EVEN = -1, 1  # a part's parity: y(-x) = parity · y(x)
JITTER = 1e-7  # the least nugget, relative to y's mean square; it keeps a covariance invertible


class Hyperparameters(NamedTuple):
    """The five components' variances, in units of y's mean square, and three shape parameters."""

    lowest_degree: float  # of degree 1 in the odd part, and of degree 0 in the even one
    interactions: float
    varying_effects: float  # each player's effect varies with the coalition's size
    size_effect: float  # the payoff varies with the size alone
    nugget: float
    length_scale: float  # of the kernel k
    growth: float  # the nugget is in proportion to exp(growth · log size)
    total_weight: float  # about the typical degree of an interaction


@dataclasses.dataclass(frozen=True)
class Process:
    """A prior over one part of a game.

    The covariances leave out the lowest degree, which the `LinearModel` has as explicit columns.
    """

    parity: int
    hyper: Hyperparameters
    relevances: np.ndarray  # [n]; they add up to 1

    @property
    def lowest_degree(self) -> np.ndarray:
        """The variance of each coefficient of the lowest degree."""
        return self.hyper.lowest_degree * (self.relevances if self.parity == ODD else np.ones(1))

    def covariance(self, x: np.ndarray, others: np.ndarray) -> np.ndarray:
        """[len(x), len(others)]: the covariance of y, without the nugget."""
        overlap, total = (x * self.relevances) @ others.T, self.hyper.total_weight
        varying, size_effect = self.size_kernels()
        cells = np.ix_(sizes(x), sizes(others))
        interactions = self.hyper.interactions * (self.series(total * overlap) / self.series(total))
        return varying[cells] * overlap + size_effect[cells] + interactions

    def among(self, x: np.ndarray) -> np.ndarray:
        """[pairs, pairs]: the covariance of y on distinct pairs, with the nugget."""
        covariance = self.covariance(x, x)
        covariance[np.diag_indices(len(x))] += self.nuggets()[sizes(x)] + JITTER
        return covariance

    def index_covariance(self, x: np.ndarray, block: Block) -> np.ndarray:
        """[pairs, subsets]: the covariance of y with the index of each subset."""
        weights, (slopes, base) = block.weights, self._slopes()
        varying, size_effect = self.size_kernels()
        of_pair = weights.of_pair(weights.coalition, self.parity)
        nugget = (self.nuggets() + JITTER)[:, None] * of_pair
        by_size = nugget + (size_effect @ weights.by_size[0])[:, None]
        return (
            block.of_products(slopes, x, base * weights.characters_of(self.parity))
            + block.of_varying_effects(self.relevances * x, varying[sizes(x)])
            + block.lookup(by_size, x < 0)
        )

    def index_variance(self, block: Block) -> np.ndarray:
        """[subsets]: the prior variance of the index of each subset."""
        weights, (slopes, base) = block.weights, self._slopes()
        varying, size_effect = self.size_kernels()
        of_pair = weights.of_pair(weights.coalition, self.parity)
        squares = base * weights.characters_of(self.parity) ** 2
        interactions = block.of_products(slopes, np.ones((1, len(slopes))), squares)[0]
        alone, member, other = weights.by_size
        share = block.inside(self.relevances)
        effects = share * (member @ varying @ member) + (1 - share) * (other @ varying @ other)
        nugget = (self.nuggets() + JITTER) @ (weights.masses * of_pair)
        return interactions + effects + alone @ size_effect @ alone + nugget.sum()

    def series(self, u: np.ndarray | float) -> np.ndarray | float:
        """The terms of exp(u) that have this parity, but for the constant."""
        return np.sinh(u) if self.parity == ODD else np.cosh(u) - 1

    def size_kernels(self) -> tuple[np.ndarray, np.ndarray]:
        """The varying effects' and the size effect's kernels on sizes: [n + 1, n + 1] each.

        If the nugget grows towards the middle sizes, as in a voting game, these grow with it.
        """
        n, hyper = len(self.relevances), self.hyper
        log_size, mean = log_sizes(n), np.linspace(1, -1, n + 1)
        exponent = max(hyper.growth, 0) * (log_size[:, None] + log_size) / 2
        kernel = np.exp(exponent - np.abs(log_size[:, None] - log_size) / hyper.length_scale)
        varying, size_effect = (kernel * np.outer(mean, mean), kernel)[:: self.parity]
        return hyper.varying_effects * varying, hyper.size_effect * size_effect

    def nuggets(self) -> np.ndarray:
        """[n + 1]: the nugget's variance for each size of coalition."""
        return self.hyper.nugget * np.exp(self.hyper.growth * log_sizes(len(self.relevances)))

    def _slopes(self) -> tuple[np.ndarray, float]:
        """`slopes` and `base`: under the interactions, c(S) has the variance base · Π_S slopes."""
        weights, hyper = self.hyper.total_weight * self.relevances, self.hyper
        base = hyper.interactions * np.cosh(weights).prod() / self.series(hyper.total_weight)
        return np.tanh(weights), float(base)


def sizes(x: np.ndarray) -> np.ndarray:
    """The number of players present in each row."""
    return (x < 0).sum(axis=1)


def log_sizes(n: int) -> np.ndarray:
    """[n + 1]: log(1 + min(c, n - c)) for each size c, shifted to be 0 at c = n/4."""
    return np.log1p(np.minimum(np.arange(n + 1), np.arange(n, -1, -1))) - math.log1p(n / 4)
