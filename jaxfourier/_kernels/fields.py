"""Variables of many values in packed words: each variable takes the next few bits, its *field*.

In a point, a field holds the position of the variable's value in its list of values. In a term, it
holds the number of the variable's basis function, and 0 leaves the variable out. If every field is
one bit wide, this is the layout of `bits`.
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

_BLOCK_CELLS = 2**20  # rows times variables that the host unpacks at once: 4 MB of int32


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Fields:
    """The width of each variable's field. Most methods take NumPy or JAX arrays alike."""

    widths: tuple[int, ...]

    @functools.cached_property
    def starts(self) -> np.ndarray:
        """int[n + 1]: each field's first bit, and then the total number of bits."""
        return np.cumsum((0, *self.widths))

    @property
    def bits(self) -> int:
        return int(self.starts[-1])

    @functools.cached_property
    def owners(self) -> np.ndarray:
        """int32[bits]: the variable that each bit belongs to."""
        return np.repeat(np.arange(len(self.widths), dtype=np.int32), self.widths)

    @functools.cached_property
    def is_one_bit_each(self) -> bool:
        return set(self.widths) <= {1}

    def unpack(self, words: Any, variables: np.ndarray | None = None) -> Any:
        """uint32[..., words] -> int32[..., n], or the fields of only some variables."""
        if self.is_one_bit_each and variables is None:
            return _unpacked(words, self.bits).astype(np.int32)
        chosen = slice(None) if variables is None else variables
        starts, ends = np.array([self.starts[:-1][chosen], self.starts[1:][chosen]], np.uint32)
        (word, offset), widths = np.divmod(starts, 32), ends - starts
        last = bits.word_count(self.bits) - 1
        fields = _columns(words, np.minimum(word, last)) >> _row(offset, words)
        if (offset + widths > 32).any():  # some field continues in the next word
            fields |= _columns(words, np.minimum(word + 1, last)) << _row(32 - offset, words)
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
        """Two int[words, most]: the variables whose fields overlap each word, and their offsets.

        An offset is negative if the field began in the word before. Short rows are padded with
        later variables, whose offsets of 32 or more shift them out, or with the last one again.
        """
        nonempty, firsts = np.unique(self.owners), np.arange(0, self.bits, 32)
        low, high = np.searchsorted(
            nonempty, self.owners[[firsts, np.r_[firsts[1:], self.bits] - 1]]
        )
        variables = nonempty[
            np.minimum(low[:, None] + np.arange(1 + (high - low).max()), len(nonempty) - 1)
        ]
        return variables, self.starts[variables] - firsts[:, None]

    def scatter(
        self, count: int, rows: np.ndarray, variables: np.ndarray, fields: np.ndarray
    ) -> np.ndarray:
        """uint32[count, words], on the host: zeros, but for some fields.

        Entry k sets the field of variables[k] in row rows[k] to fields[k].
        """
        words = np.zeros((count, bits.word_count(self.bits) + 1), np.uint32)
        word, offset = np.divmod(self.starts[variables], 32)
        shifted = np.asarray(fields, np.int64) << offset
        np.bitwise_or.at(words, (rows, word), shifted.astype(np.uint32))
        np.bitwise_or.at(words, (rows, word + 1), (shifted >> 32).astype(np.uint32))
        return words[:, :-1].copy()

    def each_value(self, variable: int) -> np.ndarray:
        """uint32[2^width, words]: row j has j in this variable's field, and no other bit."""
        values = np.arange(2 ** self.widths[variable])
        return self.scatter(len(values), values, np.full(len(values), variable), values)

    def supports(self, terms: Any) -> Any:
        """Packed terms -> the packed subsets of the n variables that each term involves."""
        if self.is_one_bit_each:
            return terms
        return self.by_blocks(lambda block: _packed(self.unpack(block) != 0), terms)

    def covering(self, subsets: Any) -> Any:
        """Packed subsets of the n variables -> words with all the bits of their fields set."""
        if self.is_one_bit_each:
            return subsets
        return _packed(_columns(_unpacked(subsets, len(self.widths)), self.owners))

    def by_blocks(self, function: Callable[[Any], Any], rows: Any) -> Any:
        """function(rows). A NumPy array is passed a block at a time, to bound the memory."""
        if not isinstance(rows, np.ndarray):
            return function(rows)
        return np.concatenate(list(map(function, self.blocks(rows))))

    def blocks(self, rows: np.ndarray) -> list[np.ndarray]:
        size = max(1, _BLOCK_CELLS // max(1, self.bits, len(self.widths)))
        return np.split(rows, range(size, len(rows), size))


def _row(numbers: np.ndarray, like: Any) -> np.ndarray:
    """A vector, reshaped to broadcast along the last axis of `like`."""
    return numbers.reshape(*[1] * (like.ndim - 1), len(numbers))


def _columns(array: Any, columns: np.ndarray) -> Any:
    """array[..., columns]."""
    if isinstance(array, np.ndarray):
        return array.take(columns, axis=-1)
    repeats = int(np.count_nonzero(columns == 0)) or 1
    if np.array_equal(columns, np.arange(len(columns)) // repeats):  # such as 0, 0, 1, 1: no gather
        return jnp.repeat(array, repeats, axis=-1)[..., : len(columns)]
    return jnp.take(array, columns.astype(np.int32), axis=-1, mode="clip")


def _unpacked(words: Any, n: int) -> Any:
    return bits.unpack_masks(words, n) if isinstance(words, np.ndarray) else bits.unpack(words, n)


def _packed(flags: Any) -> Any:
    return bits.pack_masks(flags) if isinstance(flags, np.ndarray) else bits.pack(flags)
