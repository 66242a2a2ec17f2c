"""What a descent's shifts spell, and at what price.

The message is S itself, or its short syndrome if its degree may be low. It is sent plain, or
through the convolutional code if the buckets are noisy.
"""

import math
from typing import NamedTuple

from jaxfourier._kernels.shapes import COLUMNS
from jaxfourier._search.hashed import bch, convolutional

_SHORTCUT_FROM = 161  # under this it saves less than 70%, and the first size class goes without


class Code(NamedTuple):
    low_degree: bool
    noisy: bool

    def message_length(self, n: int) -> int:
        return bch.syndrome_length(n) if self.low_degree else n

    def shifts(self, n: int) -> int:
        length = self.message_length(n)
        return 2 * (length + convolutional.MEMORY) if self.noisy else length

    def tables(self, n: int) -> int:
        return -(-self.shifts(n) // COLUMNS)

    def snr(self, n: int) -> float:
        """The signal-to-noise ratio at which about 49 subsets in 50 are read without error."""
        log_length = math.log(self.shifts(n))
        return 1.2 + 0.15 * log_length if self.noisy else 2 * log_length + 3


ROBUST = Code(low_degree=False, noisy=True)  # the longest, which reads any subset


def has_shortcut(n: int) -> bool:
    return n >= _SHORTCUT_FROM
