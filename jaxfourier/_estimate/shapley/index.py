"""An interaction index as a linear map, and its closed forms on the games that make up a model.

Every index here is a *cardinal* interaction index: for a set T it is Σ_r p[r] Δ_r, where Δ_r is the
mean of the discrete derivative along T over the coalitions of r other players. So the weight of a
coalition depends only on its size and on how many of its players are in T. Likewise the index of a
character χ_S depends only on |S|, and is 0 unless S contains T. x is -1 where a player is present.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator
from fractions import Fraction

import numpy as np
from scipy import special

from jaxfourier._core import interaction_indices

_BLOCK_CELLS = 2**20  # rows times subsets that are worked on at once
# Degrees kept of a product Π (1 + a_i x_i). With Σ|a_i| under 15, the rest is under 1e-11 of it.
_DEGREES = 48


@dataclasses.dataclass(frozen=True)
class Index:
    """The index of every set of 1 to `order` players out of n."""

    name: str
    order: int
    n: int

    @property
    def weights(self) -> list["Weights"]:
        """For the subsets of each size, from 1."""
        return [_weights(self, size) for size in range(1, min(self.order, self.n) + 1)]

    @functools.cached_property
    def sizes(self) -> np.ndarray:
        """int[subsets]: the size of each subset."""
        counts = [math.comb(self.n, size) for size in range(1, self.order + 1)]
        return np.repeat(np.arange(1, self.order + 1), counts)

    @property
    def by_size(self) -> np.ndarray:
        """[n + 1]: the share of the index's weight on the coalitions of each size."""
        masses = np.array([np.abs(weights.masses).sum(axis=1) for weights in self.weights])
        return (masses / masses.sum(axis=1, keepdims=True)).mean(axis=0)

    def blocks(self, rows: int) -> Iterator["Block"]:
        """All the subsets, by size and then by player, in blocks that bound [rows, subsets]."""
        for weights in self.weights:
            subsets = itertools.combinations(range(self.n), weights.size)
            while some := list(itertools.islice(subsets, -(-_BLOCK_CELLS // rows))):
                yield Block(weights, np.array(some))


@dataclasses.dataclass(frozen=True, eq=False)
class Weights:
    """The index of a subset T of one size, as weights on characters and on coalitions.

    Entry [c, j] of an array is for the coalitions of c players of whom j are in T.
    """

    size: int
    characters: np.ndarray  # [d]: the index of a character on T and d other players
    masses: np.ndarray  # [c, j]: the total weight of those coalitions
    densities: np.ndarray  # [c, j]: the weight of one of them, times C(n, c)

    @functools.cached_property
    def coalition(self) -> np.ndarray:
        """[c, j]: the weight of one such coalition."""
        sizes = np.arange(len(self.masses))
        return self.densities / special.binom(sizes[-1], sizes)[:, None]

    def depends_on(self, parity: int) -> bool:
        """Whether the index depends on the game's odd part (parity -1) or even part (+1)."""
        return bool(self.characters_of(parity).any())

    def characters_of(self, parity: int) -> np.ndarray:
        """`characters`, with 0 for those whose degree is not odd (parity -1) or even (+1)."""
        return self.characters * ((-1) ** (self.size + np.arange(len(self.characters))) == parity)

    @staticmethod
    def of_pair(table: np.ndarray, parity: int) -> np.ndarray:
        """The entry of each coalition, plus `parity` times that of its complement."""
        return table + parity * table[::-1, ::-1]

    @functools.cached_property
    def by_size(self) -> np.ndarray:
        """[3, c]: the indices of three games that are 0 except on the coalitions of size c.

        There they are 1, x_i for a player i in T, and x_i for a player outside T.
        """
        sizes, inside = np.indices(self.masses.shape)
        others = max(len(self.characters) - 1, 1)
        means = 0 * sizes + 1, 1 - 2 * inside / self.size, 1 - 2 * (sizes - inside) / others
        return (self.masses * means).sum(axis=2)


@dataclasses.dataclass(frozen=True, eq=False)
class Block:
    """Some subsets of one size. Each `of_*` method gives some games' indices: [games, subsets]."""

    weights: Weights
    subsets: np.ndarray  # int[subsets, size]

    def inside(self, amounts: np.ndarray) -> np.ndarray:
        """The sum over each subset of an amount for each player, which is the last axis."""
        return functools.reduce(np.add, (amounts[..., members] for members in self.subsets.T))

    def lookup(self, table: np.ndarray, present: np.ndarray) -> np.ndarray:
        """[coalitions, subsets]: entry [c, j] of `table` for each row of `present` and subset."""
        return table[present.sum(axis=1)[:, None], self.inside(present.astype(np.int8))]

    def total(self, table: np.ndarray, present: np.ndarray, amounts: np.ndarray) -> np.ndarray:
        """The same as `amounts @ lookup(table, present)`, by one matrix product."""
        heads, head = self._heads
        cells = present.sum(axis=1)[:, None], present[:, heads].sum(axis=2, dtype=np.int8)
        gains = (amounts[:, None] * np.diff(table)[cells]).T @ present
        return (amounts @ table[cells])[head] + gains[head, self.subsets[:, -1]]

    def of_players(self, n: int) -> np.ndarray:
        """The indices of the n games x_i."""
        is_own = (np.arange(n)[:, None] == self.subsets[:, 0]) & (self.weights.size == 1)
        return self.weights.characters[0] * is_own

    def of_varying_effects(self, effects: np.ndarray, profiles: np.ndarray) -> np.ndarray:
        """The indices of the games (effects[g] · x) times profiles[g, the coalition's size]."""
        _, member, other = self.weights.by_size @ profiles.T
        return (member - other)[:, None] * self.inside(effects) + (other * effects.sum(1))[:, None]

    def of_products(self, slopes: np.ndarray, x: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Σ weights[|S| - |T|] Π_S slopes·x over the S ⊇ T, for each row of x and subset T.

        With `Weights.characters`, that is the index of the game y ↦ Π (1 + slopes·x·y). The sum
        over each degree is a coefficient of the polynomial Π (1 + slopes·x·z) over the players
        outside T. A discrete Fourier transform of its values on the unit circle gives those.
        """
        n, weights = len(slopes), weights[:_DEGREES]
        half = (len(weights) + 1) // 2  # the lower half of the circle has the conjugate values
        nodes = np.exp(1j * np.pi * (np.arange(half) + 0.5) / half)
        quadrature = weights @ nodes ** -np.arange(len(weights))[:, None] / half
        signed = np.r_[slopes, -slopes][:, None]
        logs, ratios = np.log(1 + signed * nodes), signed / (1 + signed * nodes)
        # The product over all players. Multiplying by `ratios` replaces the factors of T's players.
        whole = quadrature * np.exp((np.c_[x > 0, x < 0] @ logs.view(float)).view(complex))
        heads, head = self._heads
        lasts, last = np.unique(self.subsets[:, -1], return_inverse=True)
        products, positions = whole[:, None], np.arange(n) + n * (x < 0)
        for members in heads.T:
            products = products * ratios[positions[:, members]]
        # Each subset's last player, under either sign, is applied by one real matrix product.
        ends = ratios[np.r_[lasts, n + lasts]].conj().view(float)
        sums = (products.reshape(-1, half).view(float) @ ends.T).reshape(len(x), -1)
        columns = 2 * len(lasts) * head + last
        return np.where(
            x[:, self.subsets[:, -1]] > 0, sums[:, columns], sums[:, columns + len(lasts)]
        )

    @functools.cached_property
    def _heads(self) -> tuple[np.ndarray, np.ndarray]:
        """The distinct *heads*, which are subsets less their last player, and each subset's row."""
        is_new = np.r_[True, np.diff(self.subsets[:, :-1], axis=0).any(axis=1)]
        return self.subsets[is_new, :-1], is_new.cumsum() - 1


def of_table(index: Index, payoffs: np.ndarray) -> np.ndarray:
    """Every subset's exact index, from all 2^n payoffs, with player i as bit i of the position.

    A Walsh-Hadamard transform gives the coefficients, and each subset sums over its supersets.
    """
    coefficients, degrees = payoffs.astype(float), np.bitwise_count(np.arange(len(payoffs)))
    for i in range(index.n):
        absent, present = coefficients.reshape(-1, 2, 1 << i).swapaxes(0, 1)
        absent[:], present[:] = absent / 2 + present / 2, absent / 2 - present / 2
    values = [np.zeros(0)]
    for weights in index.weights:
        sums = coefficients * np.r_[np.zeros(weights.size), weights.characters][degrees]
        for i in range(index.n):
            absent, present = sums.reshape(-1, 2, 1 << i).swapaxes(0, 1)
            absent += present
        subsets = itertools.combinations([1 << i for i in range(index.n)], weights.size)
        values.append(sums[list(map(sum, subsets))])
    return np.concatenate(values) + 0.0  # which clears the sign of a zero


def of_empty_set(index: Index, sizes: np.ndarray, payoffs: np.ndarray) -> float:
    """The index of the empty set, from the mean payoff of the queried coalitions of each size."""
    if interaction_indices.efficient_order(index.name, index.order) == index.order:
        return float(payoffs[0])
    every, counts = np.arange(index.n + 1), np.bincount(sizes)
    means = np.bincount(sizes, payoffs)[counts > 0] / counts[counts > 0]
    shares = _size_weights(
        [interaction_indices.weight(index.name, s, 0, index.order) for s in every.tolist()]
    )
    return float(shares @ np.interp(every, every[counts > 0], means))


@functools.lru_cache(64)
def _weights(index: Index, size: int) -> Weights:
    others = index.n - size
    weights = [
        interaction_indices.weight(index.name, size + d, size, index.order)
        for d in range(others + 1)
    ]
    shares = _size_weights(weights)
    masses, densities = np.zeros((2, index.n + 1, size + 1))
    for j, (r, share) in itertools.product(range(size + 1), enumerate(shares)):
        # C(n, r + j)/C(n - size, r), in small numbers.
        ratio = (
            math.perm(index.n, size) / math.perm(r + j, j) / math.perm(index.n - r - j, size - j)
        )
        masses[r + j, j], densities[r + j, j] = share * math.comb(size, j), share * ratio
    signs = (-1) ** (size - np.arange(size + 1))
    return Weights(size, (-2) ** size * np.array(weights, float), signs * masses, signs * densities)


def _size_weights(weights: list[Fraction]) -> list[float]:
    """The weight p[r] on coalitions of r other players, from the weights on characters.

    With N other players, Σ_r p[r] y^r = 2^-N Σ_d weights[d] C(N, d) (1 - y)^d (1 + y)^(N - d).
    The sum is taken in integers, because its terms cancel. Since (1 - y)/(1 + y) = 2/(1 + y) - 1,
    it takes two Taylor shifts.
    """
    top, unit = len(weights) - 1, math.lcm(*(weight.denominator for weight in weights))
    signed = [(-1) ** d * math.comb(top, d) * int(w * unit) for d, w in enumerate(weights)]
    in_ratio = [(-2) ** d * each for d, each in enumerate(_taylor_shift(signed))]
    return [each / (unit << top) for each in _taylor_shift(in_ratio[::-1])]


def _taylor_shift(coefficients: list[int]) -> list[int]:
    """The coefficients of q(z + 1) from those of the polynomial q(z), the constant first."""
    rest, shifted = coefficients[::-1], []
    while rest:
        *rest, remainder = itertools.accumulate(rest)
        shifted.append(remainder)
    return shifted
