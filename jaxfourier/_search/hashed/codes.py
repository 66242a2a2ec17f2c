"""The codes in which a descent can read a subset S: their lengths, and the noise that they bear.

The message is the part of S that the hash leaves open, or a short syndrome if its degree may be
low. The more tables of its convolutional code are read, the more noise it bears.
"""

import functools
import math
from typing import NamedTuple

from jaxfourier._kernels.shapes import COLUMNS
from jaxfourier._search.hashed import bch, convolutional

_SHORTCUT_FROM = 161  # under this it saves less than 70%, and the first size class goes without


class Code(NamedTuple):
    """The first `tables` tables of a codeword for a subset of n variables."""

    n: int
    known: int  # the first variables, which the bucket gives
    low_degree: bool = False
    tables: int = 0

    @classmethod
    def shortcut(cls, n: int) -> "Code":
        return cls(n, 0, low_degree=True)

    @property
    def length(self) -> int:
        """Of the message."""
        return bch.syndrome_length(self.n) if self.low_degree else max(0, self.n - self.known)

    @property
    def shifts(self) -> int:
        return min(COLUMNS * self.tables, convolutional.places(self.length, convolutional.PARTS))

    @property
    def snr(self) -> float:
        """The signal-to-noise ratio at which about 49 subsets in 50 are read without error.

        The formula is a fit to simulations of the decoder.
        """
        steps = self.length + convolutional.MEMORY
        rate = steps / self.shifts
        return (1.7 + 0.37 * math.log(steps)) * rate * (1 + math.log(steps) * rate**5 / 4)

    def with_parts(self, parts: int) -> "Code":
        """With the fewest tables that hold the message and so many parts of the rest."""
        return self._replace(tables=-(-convolutional.places(self.length, parts) // COLUMNS))

    @functools.lru_cache(maxsize=256)  # noqa: B019, since a code is a few numbers
    def prefixes(self) -> tuple["Code", ...]:
        """The lengths at which this code can be read, from the shortest."""
        return tuple(sorted({self.with_parts(parts) for parts in range(convolutional.PARTS + 1)}))


def has_shortcut(n: int) -> bool:
    return n >= _SHORTCUT_FROM
