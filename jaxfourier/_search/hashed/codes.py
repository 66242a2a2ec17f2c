"""The codes in which a descent can read a subset S: their lengths, and the noise they tolerate.

The *message* is the n - b variables of S that its bucket does not give. If S may have low degree,
it is instead the much shorter syndrome of `bch`. Either is encoded by `convolutional`, and the more
tables of the codeword are read, the more noise it tolerates.
"""

import functools
import math
from typing import NamedTuple

from jaxfourier._kernels.shapes import COLUMNS
from jaxfourier._search.hashed import bch, convolutional

# The least n for the BCH code. Below this it saves under 70% of the shifts, and leaving it out
# spares the first size class from compiling its decoder.
_BCH_FROM = 161


class Code(NamedTuple):
    """The first `tables` tables of a codeword for a subset of n variables."""

    n: int
    known: int  # how many of the first variables the bucket gives
    low_degree: bool = False  # whether the message is a BCH syndrome
    tables: int = 0

    @classmethod
    def for_low_degree(cls, n: int) -> "Code":
        return cls(n, 0, low_degree=True)

    @property
    def length(self) -> int:
        """The bits in the message."""
        return bch.syndrome_length(self.n) if self.low_degree else max(0, self.n - self.known)

    @property
    def shifts(self) -> int:
        """The bits of the codeword that are read."""
        whole = convolutional.codeword_length(self.length, convolutional.PARTS)
        return min(COLUMNS * self.tables, whole)

    @property
    def required_snr(self) -> float:
        """The signal-to-noise ratio at which about 49 subsets in 50 are read without error.

        The formula is a fit to simulations of the decoder.
        """
        steps = self.length + convolutional.MEMORY
        rate = steps / self.shifts
        return (1.7 + 0.37 * math.log(steps)) * rate * (1 + math.log(steps) * rate**5 / 4)

    def with_parts(self, parts: int) -> "Code":
        """This code with the fewest tables that hold the message and so many parts after it."""
        shifts = convolutional.codeword_length(self.length, parts)
        return self._replace(tables=-(-shifts // COLUMNS))

    @functools.lru_cache(maxsize=256)  # noqa: B019, since a code is a few numbers
    def prefixes(self) -> tuple["Code", ...]:
        """This code at each length at which it can be read, from the shortest."""
        return tuple(sorted({self.with_parts(parts) for parts in range(convolutional.PARTS + 1)}))


def uses_bch(n: int) -> bool:
    return n >= _BCH_FROM
