"""The regression works on bits. A `Coding` writes each value in bits, and its terms back again."""

import dataclasses
import functools
import math

import numpy as np

from jaxfourier._core.rebasing import Rebasing, Terms
from jaxfourier._core.space import Space
from jaxfourier._kernels import bits

_CLEAR = 3  # standard deviations of χ², from which a variable's values differ in their effects


@dataclasses.dataclass(frozen=True, eq=False)
class Coding:
    """Terms are given as masks of bits, bool[terms, bits]."""

    space: Space
    max_degree: float = math.inf  # in variables
    codes: tuple[np.ndarray, ...] | None = None  # of each variable's positions, if not themselves
    seen: tuple[np.ndarray, ...] | None = None  # which of them some row holds, if maybe not all

    def for_table(self, points: np.ndarray, y: np.ndarray, training: np.ndarray) -> "Coding":
        """Number each variable's values by their mean y, so that values which act alike share bits.

        y has variance 1, and the order starts from its longer tail, whatever its sign. Where the
        means differ only by noise, the order stays as it is. Only the `training` rows' y is read.
        """
        if self.space.is_binary:
            return self
        y = y[training] - y[training].mean()
        y *= np.sign(np.sum(y**3)) or 1

        def of_variable(i: int, size: int) -> tuple[np.ndarray, np.ndarray]:
            positions = self.space.fields.unpack(points, np.array([i]))[:, 0]
            sums, counts = (np.bincount(positions[training], each, size) for each in (y, None))
            effects, freedom = sums / (counts + 1), np.count_nonzero(counts) - 1
            is_clear = size > 2 and effects @ sums > freedom + _CLEAR * math.sqrt(2 * freedom)
            order = np.argsort(-effects * is_clear, kind="stable")
            return np.argsort(order), np.bincount(positions, minlength=size) > 0

        shape = self.space.product.shape
        codes, seen = zip(*map(of_variable, range(len(shape)), shape), strict=True)
        return dataclasses.replace(self, codes=codes, seen=seen)

    def written(self, points: np.ndarray) -> np.ndarray:
        """Packed points, with codes in the place of positions."""
        if self.codes is None:
            return points
        fields, codes = self.space.fields, np.concatenate(self.codes).astype(np.int32)
        firsts = np.cumsum((0, *self.space.product.shape))[:-1]
        return np.asarray(
            fields.by_blocks(
                lambda block: fields.pack(codes[firsts + fields.unpack(block)]), points
            )
        )

    @property
    def most_bits(self) -> float:
        """In a term."""
        return self.max_degree * max((1, *self.space.fields.widths))

    def allows(self, words: np.ndarray) -> np.ndarray:
        """Which packed terms are within `max_degree`, and are `fitting`."""
        degrees = np.count_nonzero(self.space.fields.unpack(words), axis=1)
        return (degrees <= self.max_degree) & self.fitting(words, np.ones(len(words)))

    def allows_flips(self, masks: np.ndarray) -> np.ndarray:
        """For each term and bit, whether flipping the bit keeps the term within `max_degree`."""
        if self.max_degree >= self.space.n:
            return np.ones_like(masks)
        fields = self.space.fields
        counts = np.bitwise_count(fields.unpack(bits.pack_masks(masks))).astype(np.int32)
        before = counts[:, fields.owners]
        change = (before == 0).astype(np.int32) - (masks & (before == 1))
        return np.asarray(np.count_nonzero(counts, axis=1)[:, None] + change <= self.max_degree)

    def fitting(self, words: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Which packed terms to keep, so that they are not too many in the space's basis."""
        if self._rebasing is None:
            return np.ones(len(words), bool)
        return self._rebasing.within_limit(words, weights)

    def in_basis(self, words: np.ndarray, values: np.ndarray) -> Terms:
        return self._rebasing(words, values) if self._rebasing else (words, values)

    @functools.cached_property
    def _rebasing(self) -> Rebasing | None:
        if self.space.is_dyadic and self.codes is None:
            return None
        return Rebasing(self.space, self.codes, self.seen)
