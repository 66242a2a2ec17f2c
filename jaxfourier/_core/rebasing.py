"""A change of basis: from Walsh functions of a space's packed bits to the space's own basis.

The searches and the regression find Walsh terms. Each is a product of one function for each
variable, so it can be rewritten exactly in the space's basis, though often as many terms.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxfourier._core import basis
from jaxfourier._core.space import Space
from jaxfourier._kernels import bits

Terms = tuple[np.ndarray, np.ndarray]  # uint32[terms, words], and the coefficient of each

_MAX_NEW_TERMS = 2**19  # that a change of basis may add, which bounds its time and memory
_ROUNDING = 2.0**-46  # 64 float64 epsilons: a sum under this share of Σ |summands| counts as zero


@dataclasses.dataclass(frozen=True, eq=False)
class Rebasing:
    """A callable from Walsh terms to terms of the space. Select them first with `within_limit`.

    Attributes:
        codes: For each variable, int[q]: the bits that encode each position in the Walsh terms'
            points. None means the position itself.
        seen: For each variable, bool[q]: the positions that occur in the data. At the others, a
            Walsh function is replaced by its mean over these. None means all.
    """

    space: Space
    codes: Sequence[np.ndarray] | None = None
    seen: Sequence[np.ndarray] | None = None
    _matrices: dict[int, np.ndarray] = dataclasses.field(default_factory=dict)

    def matrix(self, i: int) -> np.ndarray:
        """[2^width, q]: row j holds the coefficients of Walsh function j of variable i."""
        if i not in self._matrices:
            phi, chances = basis.of_variable(self.space, i), self.space.product.probabilities[i]
            codes = np.arange(len(chances)) if self.codes is None else self.codes[i]
            walsh = basis.walsh(np.arange(2 ** self.space.fields.widths[i]), codes)
            if self.seen is not None and not (seen := self.seen[i]).all():
                walsh[:, ~seen] = np.average(walsh[:, seen], 1, chances[seen], keepdims=True)
            self._matrices[i] = rounded_product(walsh, (phi * chances).T)
        return self._matrices[i]

    def within_limit(self, words: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """bool[terms]: which terms to keep, so that the change of basis adds few enough.

        Terms on one set of variables expand into the same new terms, so they are kept or dropped
        together. The sets with the most weight for each new term come first.
        """
        supports, group = grouped(self.space.fields.supports(words))
        held, growth = bits.unpack_masks(supports, self.space.n), np.zeros(self.space.n)
        for i in np.flatnonzero(held.any(axis=0)).tolist():
            # Variable i multiplies the count by q, unless each Walsh function maps to one φ_j.
            if np.count_nonzero(matrix := self.matrix(i), axis=1).max() > 1:
                growth[i] = np.log(matrix.shape[1])
        added = np.exp(np.minimum(held @ growth, 100)) - 1  # the cap prevents overflow
        order = np.argsort(-np.bincount(group, weights, len(added)) / (1 + added), kind="stable")
        order = order[added[order] <= _MAX_NEW_TERMS]
        kept = np.zeros(len(added), bool)
        kept[order] = (np.cumsum(added[order]) <= _MAX_NEW_TERMS) | (added[order] == 0)
        return np.asarray(kept[group])

    def __call__(self, words: np.ndarray, values: np.ndarray) -> Terms:
        """The distinct terms in the space's basis. It converts one variable at a time."""
        fields = self.space.fields
        used = fields.unpack(np.bitwise_or.reduce(words, keepdims=True))[0]
        for i in np.flatnonzero(used).tolist():
            matrix, old = self.matrix(i), fields.unpack(words, np.array([i]))[:, 0]
            word_of, held = fields.each_value(i), old > 0
            rests, group = grouped(words[held] ^ word_of[old[held]])
            # A row for each term without variable i, and a column for each Walsh function of i.
            table = np.bincount(
                group * len(matrix) + old[held], values[held], len(rests) * len(matrix)
            )
            table = rounded_product(table.reshape(len(rests), len(matrix)), matrix)
            rows, columns = np.nonzero(table)
            words = np.r_[words[~held], rests[rows] | word_of[columns]]
            values = np.r_[values[~held], table[rows, columns]]
        distinct, group = grouped(words)
        sums, sizes = (np.bincount(group, each, len(distinct)) for each in (values, np.abs(values)))
        is_left = np.abs(sums) > _ROUNDING * sizes
        return distinct[is_left], sums[is_left]


def grouped(words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows, and each row's index among them: a faster `np.unique(axis=0)`."""
    words = np.ascontiguousarray(words, np.uint32)
    kind = {1: "u4", 2: ">u8"}.get(words.shape[1], f"V{4 * words.shape[1]}")  # numbers sort faster
    _, first, group = np.unique(words.view(kind)[:, 0], return_index=True, return_inverse=True)
    return words[first], group


def rounded_product(left: Any, right: np.ndarray) -> np.ndarray:
    """`left @ right`, with entries that are within rounding error of zero set to exactly zero."""
    product = left @ right
    return np.where(np.abs(product) > _ROUNDING * (abs(left) @ np.abs(right)), product, 0)
