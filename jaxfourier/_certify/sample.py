"""A hypothesis beside its target, on points that it was not fitted to."""

import math
from typing import NamedTuple

import numpy as np

_RESOLUTION = 1e-6  # of |f|: smaller errors are float32's rounding


class Sample(NamedTuple):
    f: np.ndarray
    h: np.ndarray

    def wrong(self, doubt: float = 0.0) -> float:
        """The share of wrong signs, counting every h within `doubt` of zero as wrong."""
        return float(np.mean((self.f != np.where(self.h < 0, -1, 1)) | (np.abs(self.h) < doubt)))

    @property
    def squares(self) -> np.ndarray:
        """(f - h)², less what float32 cannot resolve."""
        return np.maximum(np.square(self.f - self.h) - _RESOLUTION**2 * np.square(self.f), 0)

    @property
    def unexplained(self) -> float:
        residual = float(self.squares.mean())
        return residual / float(self.f.var()) if np.ptp(self.f) else float(residual > 0)

    def error(self, boolean: bool) -> float:
        return self.wrong() if boolean else self.unexplained

    def standard_error(self, boolean: bool) -> float:
        """Of `error`, if these are uniform points."""
        count = len(self.f)
        if boolean:
            rate = (self.wrong() * count + 1) / (count + 2)  # no mistake seen is not none made
            return math.sqrt(rate * (1 - rate) / count)
        if not np.ptp(self.f):
            return self.unexplained
        # The error is a ratio of two means, and this is its first-order change with each point.
        change = self.squares - self.unexplained * np.square(self.f - self.f.mean())
        return float(change.std() / self.f.var()) / math.sqrt(count)


def is_boolean(values: np.ndarray) -> bool:
    return bool((np.abs(values) == 1).all())
