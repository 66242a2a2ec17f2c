"""A hypothesis beside its target, on points that it was not fitted to."""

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


def is_boolean(values: np.ndarray) -> bool:
    return bool((np.abs(values) == 1).all())
