"""The codes in which a descent can read a subset S: their lengths, and the noise that they bear.

The message is S itself, or its short syndrome if its degree may be low. It is sent plain, or
through the convolutional code if the buckets are noisy.
"""

import math
from typing import NamedTuple

from jaxfourier._kernels.shapes import COLUMNS
from jaxfourier._search.hashed import bch, convolutional

_SHORTCUT_FROM = 161  # under this it saves less than 70%, and the first size class goes without


class Code(NamedTuple):
    """How a descent reads a subset: by its syndrome or whole, and coded or plain."""

    low_degree: bool
    noisy: bool
    tables: int  # of 32 shifts; the more of a noisy code is read, the more noise it bears

    @classmethod
    def plain(cls, n: int, low_degree: bool) -> "Code":
        return cls(low_degree, False, -(-_message_length(n, low_degree) // COLUMNS))

    @classmethod
    def coded(cls, n: int, low_degree: bool, parts: int = convolutional.LEAST_PARTS) -> "Code":
        part = convolutional.part_length(_message_length(n, low_degree))
        return cls(low_degree, True, -(-parts * part // COLUMNS))

    def message_length(self, n: int) -> int:
        return _message_length(n, self.low_degree)

    def shifts(self, n: int) -> int:
        length = self.message_length(n)
        whole = convolutional.PARTS * convolutional.part_length(length) if self.noisy else length
        return min(COLUMNS * self.tables, whole)

    def snr(self, n: int) -> float:
        """The signal-to-noise ratio at which about 49 subsets in 50 are read without error."""
        steps = self.message_length(n) + convolutional.MEMORY
        if not self.noisy:
            return 2 * math.log(self.shifts(n)) + 3
        return (2.6 + 0.3 * math.log(steps)) * steps / self.shifts(n)

    def continued(self, n: int) -> "Code":
        """With a fifth more shifts, which cuts the errors about tenfold, while the code lasts."""
        whole = self.coded(n, self.low_degree, convolutional.PARTS).tables if self.noisy else 0
        return self._replace(tables=max(self.tables, min(math.ceil(1.2 * self.tables), whole)))


def choices(n: int, low_degree: bool) -> list[Code]:
    """Cheapest first. Each noisy one leaves some of the code unread, to be continued."""
    parts = range(convolutional.LEAST_PARTS, convolutional.PARTS - 1)
    return [Code.plain(n, low_degree), *sorted({Code.coded(n, low_degree, k) for k in parts})]


def _message_length(n: int, low_degree: bool) -> int:
    return bch.syndrome_length(n) if low_degree else n


def has_shortcut(n: int) -> bool:
    return n >= _SHORTCUT_FROM
