"""Variables of many values in packed words: each takes the next few bits, its *field*.

In a point, a field holds the position of the variable's value. In a term, it holds the number of
the variable's basis function, and 0 leaves the variable out. With one bit each, this is `bits`.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfourier._kernels import bits

_BLOCK_CELLS = 2**20  # that the host unpacks at once


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Fields:
    """The width of each variable's field. Methods take arrays of NumPy or of JAX, and give such."""

    widths: tuple[int, ...]

    @functools.cached_property
    def starts(self) -> np.ndarray:
        """Each field's first bit, and then the count of all bits."""
        return np.cumsum((0, *self.widths))

    @property
    def bits(self) -> int:
        return int(self.starts[-1])

    @functools.cached_property
    def owners(self) -> np.ndarray:
        """The variable of each bit."""
        return np.repeat(np.arange(len(self.widths), dtype=np.int32), self.widths)

    @functools.cached_property
    def is_one_bit_each(self) -> bool:
        return set(self.widths) <= {1}

    def unpack(self, words: Any, variables: np.ndarray | None = None) -> Any:
        """uint32[..., words] -> int32[..., n], or the fields of only some variables."""
        if self.is_one_bit_each and variables is None:
            return _flags(words, self.bits).astype(np.int32)
        chosen = slice(None) if variables is None else variables
        starts, ends = np.array([self.starts[:-1][chosen], self.starts[1:][chosen]], np.uint32)
        (word, place), widths = np.divmod(starts, 32), ends - starts
        last = bits.word_count(self.bits) - 1
        fields = _columns(words, np.minimum(word, last)) >> _row(place, words)
        if (place + widths > 32).any():
            fields |= _columns(words, np.minimum(word + 1, last)) << _row(32 - place, words)
        return (fields & _row((1 << widths) - 1, words)).astype(np.int32)

    def pack(self, fields: Any) -> Any:
        """int[..., n] -> uint32[..., words]."""
        if self.is_one_bit_each or not self.bits:
            return _packed(fields[..., : self.bits] != 0)
        variables, shifts = self._by_word
        parts = _columns(fields.astype(np.uint32), variables.ravel())
        left, right = (
            _row(np.maximum(s, 0).astype(np.uint32).ravel(), parts) for s in (shifts, -shifts)
        )
        parts = (parts << left >> right).reshape(*fields.shape[:-1], *variables.shape)
        if isinstance(parts, np.ndarray):
            return np.bitwise_or.reduce(parts, axis=-1)
        return lax.reduce_or(parts, [parts.ndim - 1])

    @functools.cached_property
    def _by_word(self) -> tuple[np.ndarray, np.ndarray]:
        """int[words, most]: the variables that reach each word, and where in it each begins.

        Those after its last begin past its end, so a shift takes them out.
        """
        held, firsts = np.unique(self.owners), np.arange(0, self.bits, 32)
        low, high = np.searchsorted(held, self.owners[[firsts, np.r_[firsts[1:], self.bits] - 1]])
        variables = held[
            np.minimum(low[:, None] + np.arange(1 + (high - low).max()), len(held) - 1)
        ]
        return variables, self.starts[variables] - firsts[:, None]

    def scatter(
        self, count: int, rows: np.ndarray, variables: np.ndarray, fields: np.ndarray
    ) -> np.ndarray:
        """On the host, `count` rows of words from only the fields that are not zero."""
        words = np.zeros((count, bits.word_count(self.bits) + 1), np.uint32)
        word, place = np.divmod(self.starts[variables], 32)
        shifted = np.asarray(fields, np.int64) << place
        np.bitwise_or.at(words, (rows, word), shifted.astype(np.uint32))
        np.bitwise_or.at(words, (rows, word + 1), (shifted >> 32).astype(np.uint32))
        return words[:, :-1].copy()

    def each_value(self, variable: int) -> np.ndarray:
        """uint32[2^width, words]: row j has j in this variable's field, and no other bit."""
        values = np.arange(2 ** self.widths[variable])
        return self.scatter(len(values), values, np.full(len(values), variable), values)

    def supports(self, terms: Any) -> Any:
        """The variables of each term, as packed subsets of the n."""
        if self.is_one_bit_each:
            return terms
        return self.by_blocks(lambda block: _packed(self.unpack(block) != 0), terms)

    def covering(self, subsets: Any) -> Any:
        """Packed subsets of the n variables -> words with all the bits of their fields set."""
        if self.is_one_bit_each:
            return subsets
        return _packed(_columns(_flags(subsets, len(self.widths)), self.owners))

    def by_blocks(self, function: Callable[[Any], Any], rows: Any) -> Any:
        """A function of rows, of which the host takes a few at a time, to bound its memory."""
        if not isinstance(rows, np.ndarray):
            return function(rows)
        return np.concatenate(list(map(function, self.blocks(rows))))

    def blocks(self, rows: np.ndarray) -> list[np.ndarray]:
        size = max(1, _BLOCK_CELLS // max(1, self.bits, len(self.widths)))
        return np.split(rows, range(size, len(rows), size))


def _row(numbers: np.ndarray, like: Any) -> np.ndarray:
    return numbers.reshape(*[1] * (like.ndim - 1), len(numbers))


def _columns(array: Any, columns: np.ndarray) -> Any:
    """array[..., columns]."""
    if isinstance(array, np.ndarray):
        return array.take(columns, axis=-1)
    repeats = int(np.count_nonzero(columns == 0)) or 1
    if np.array_equal(columns, np.arange(len(columns)) // repeats):  # which needs no gather
        return jnp.repeat(array, repeats, axis=-1)[..., : len(columns)]
    return jnp.take(array, columns.astype(np.int32), axis=-1, mode="clip")


def _flags(words: Any, n: int) -> Any:
    return bits.unpack_masks(words, n) if isinstance(words, np.ndarray) else bits.unpack(words, n)


def _packed(flags: Any) -> Any:
    return bits.pack_masks(flags) if isinstance(flags, np.ndarray) else bits.pack(flags)
