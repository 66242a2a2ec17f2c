"""Moving terms from Walsh's functions of a space's packed points to the space's own basis.

The searches and the regression work in the first. A term is a product of one function for each
variable, so it can be written in the second exactly, though often as many terms.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxfourier._core import basis
from jaxfourier._core.space import Space
from jaxfourier._kernels import bits

Terms = tuple[np.ndarray, np.ndarray]  # packed, and their values

MOST_TERMS = 2**19  # that a change of basis may make, if it is given fewer
_ROUNDING = 2.0**-46  # of the sum of its parts' magnitudes: a smaller sum is zero


@dataclasses.dataclass(frozen=True, eq=False)
class Rebasing:
    """Call it on terms that are `fitting`."""

    space: Space
    codes: Sequence[np.ndarray] | None = None  # what each position is written as, if not as itself
    seen: Sequence[np.ndarray] | None = None  # at other positions, a term takes its mean over these
    _matrices: dict[int, np.ndarray] = dataclasses.field(default_factory=dict)

    def matrix(self, i: int) -> np.ndarray:
        """A row for each of Walsh's functions of variable i, in the space's basis."""
        if i not in self._matrices:
            own, chances = basis.of_variable(self.space, i), self.space.product.probabilities[i]
            codes = np.arange(len(chances)) if self.codes is None else self.codes[i]
            walsh = basis.walsh(np.arange(2 ** self.space.fields.widths[i]), codes)
            if self.seen is not None and not (seen := self.seen[i]).all():
                walsh[:, ~seen] = np.average(walsh[:, seen], 1, chances[seen], keepdims=True)
            self._matrices[i] = rounded_product(walsh, (own * chances).T)
        return self._matrices[i]

    def fitting(self, words: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Which terms to keep, if all would become too many: the most weight for their count."""
        supports, group = grouped(self.space.fields.supports(words))
        held, growth = bits.unpack_masks(supports, self.space.n), np.zeros(self.space.n)
        for i in np.flatnonzero(held.any(axis=0)).tolist():
            # A function that stays a single one adds nothing. Otherwise all of them may appear.
            if np.count_nonzero(matrix := self.matrix(i), axis=1).max() > 1:
                growth[i] = np.log(matrix.shape[1])
        lengths = np.exp(np.minimum(held @ growth, 100)) - 1
        order = np.argsort(
            -np.bincount(group, weights, len(lengths)) / (1 + lengths), kind="stable"
        )
        order = order[lengths[order] <= MOST_TERMS]
        kept = np.zeros(len(lengths), bool)
        kept[order] = (np.cumsum(lengths[order]) <= MOST_TERMS) | (lengths[order] == 0)
        return np.asarray(kept[group])

    def __call__(self, words: np.ndarray, values: np.ndarray) -> Terms:
        """Distinct terms, one variable after another."""
        fields = self.space.fields
        used = fields.unpack(np.bitwise_or.reduce(words, keepdims=True))[0]
        for i in np.flatnonzero(used).tolist():
            matrix, old = self.matrix(i), fields.unpack(words, np.array([i]))[:, 0]
            own, held = fields.each_value(i), old > 0
            rests, group = grouped(words[held] ^ own[old[held]])
            table = np.bincount(
                group * len(matrix) + old[held], values[held], len(rests) * len(matrix)
            )
            table = rounded_product(table.reshape(len(rests), len(matrix)), matrix)
            rows, columns = np.nonzero(table)
            words = np.r_[words[~held], rests[rows] | own[columns]]
            values = np.r_[values[~held], table[rows, columns]]
        distinct, group = grouped(words)
        sums, sizes = (np.bincount(group, each, len(distinct)) for each in (values, np.abs(values)))
        is_left = np.abs(sums) > _ROUNDING * sizes
        return distinct[is_left], sums[is_left]


def grouped(words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows, and the place among them of each row."""
    words = np.ascontiguousarray(words, np.uint32)
    kind = {1: "u4", 2: ">u8"}.get(words.shape[1], f"V{4 * words.shape[1]}")  # numbers sort faster
    _, first, group = np.unique(words.view(kind)[:, 0], return_index=True, return_inverse=True)
    return words[first], group


def rounded_product(left: Any, right: np.ndarray) -> np.ndarray:
    """A matrix product, with exact zeros where only rounding is left."""
    product = left @ right
    return np.where(np.abs(product) > _ROUNDING * (abs(left) @ np.abs(right)), product, 0)
