"""Variables with many values, for a regression that works only on bits.

Each value of a variable gets a number, its *code*, and the regression fits parities of the codes'
bits. A `Coding` encodes the points, and rewrites the fitted terms in the space's own basis.
"""

import dataclasses
import functools
import math

import numpy as np

from jaxfourier._core.rebasing import Rebasing, Terms
from jaxfourier._core.space import Space
from jaxfourier._kernels import bits

_SIGNIFICANT = 3  # standard deviations of χ², above which a variable's values differ in mean y


@dataclasses.dataclass(frozen=True, eq=False)
class Coding:
    """A space's codes, and which terms are allowed. `masks` are bool[terms, bits]."""

    space: Space
    max_degree: float = math.inf  # in variables
    # For each variable, the code of each of its values. With None, a value's code is its position.
    codes: tuple[np.ndarray, ...] | None = None
    # For each variable, which of its values occur in the table. With None, all do.
    seen: tuple[np.ndarray, ...] | None = None

    def for_table(self, points: np.ndarray, y: np.ndarray, training: np.ndarray) -> "Coding":
        """Number each variable's values by their mean y, so that values which act alike share bits.

        y has variance 1, and only its `training` rows are read. The numbers start from y's longer
        tail, so that y and -y get the same codes. If a variable's means differ only by noise, by a
        χ² test, its values keep their order.
        """
        if self.space.is_binary:
            return self
        y = y[training] - y[training].mean()
        y *= np.sign(np.sum(y**3)) or 1

        def of_variable(i: int, size: int) -> tuple[np.ndarray, np.ndarray]:
            positions = self.space.fields.unpack(points, np.array([i]))[:, 0]
            sums, counts = (np.bincount(positions[training], each, size) for each in (y, None))
            effects, freedom = sums / (counts + 1), np.count_nonzero(counts) - 1
            differ = size > 2 and effects @ sums > freedom + _SIGNIFICANT * math.sqrt(2 * freedom)
            order = np.argsort(-effects * differ, kind="stable")
            return np.argsort(order), np.bincount(positions, minlength=size) > 0

        shape = self.space.product.shape
        codes, seen = zip(*map(of_variable, range(len(shape)), shape), strict=True)
        return dataclasses.replace(self, codes=codes, seen=seen)

    def encode(self, points: np.ndarray) -> np.ndarray:
        """The same packed points, with each value's code in place of its position."""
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
    def max_bits(self) -> float:
        """The most bits that a term within `max_degree` can have."""
        return self.max_degree * max((1, *self.space.fields.widths))

    def allows(self, words: np.ndarray) -> np.ndarray:
        """Which packed terms are within both `max_degree` and the limit of `within_term_limit`."""
        degrees = np.count_nonzero(self.space.fields.unpack(words), axis=1)
        return (degrees <= self.max_degree) & self.within_term_limit(words, np.ones(len(words)))

    def allows_flips(self, masks: np.ndarray) -> np.ndarray:
        """For each term and bit, whether flipping the bit keeps the term within `max_degree`."""
        if self.max_degree >= self.space.n:
            return np.ones_like(masks)
        fields = self.space.fields
        counts = np.bitwise_count(fields.unpack(bits.pack_masks(masks))).astype(np.int32)
        before = counts[:, fields.owners]
        change = (before == 0).astype(np.int32) - (masks & (before == 1))
        return np.asarray(np.count_nonzero(counts, axis=1)[:, None] + change <= self.max_degree)

    def within_term_limit(self, words: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Which packed terms to keep, preferring large `weights`.

        One term can become many in the space's basis, and their total number is limited.
        """
        if self._rebasing is None:
            return np.ones(len(words), bool)
        return self._rebasing.within_limit(words, weights)

    def in_basis(self, words: np.ndarray, values: np.ndarray) -> Terms:
        """The same polynomial in the space's basis, as packed terms and their values."""
        return self._rebasing(words, values) if self._rebasing else (words, values)

    @functools.cached_property
    def _rebasing(self) -> Rebasing | None:
        if self.space.is_dyadic and self.codes is None:
            return None
        return Rebasing(self.space, self.codes, self.seen)
