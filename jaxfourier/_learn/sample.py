"""A hypothesis beside its target, on points that it was not fitted to."""

from typing import NamedTuple

import numpy as np

from jaxfourier._learn.regression import Regression


class Sample(NamedTuple):
    f: np.ndarray
    h: np.ndarray

    def wrong(self, doubt: float = 0.0) -> float:
        """The share of wrong signs, counting every h within `doubt` of zero as wrong."""
        return float(np.mean((self.f != np.where(self.h < 0, -1, 1)) | (np.abs(self.h) < doubt)))

    @property
    def squares(self) -> np.ndarray:
        """(f - h)², less what float32 cannot resolve."""
        return np.maximum(np.square(self.f - self.h) - 1e-12 * np.square(self.f), 0)

    @property
    def unexplained(self) -> float:
        residual = float(self.squares.mean())
        return residual / float(self.f.var()) if np.ptp(self.f) else float(residual > 0)

    def error(self, boolean: bool) -> float:
        return self.wrong() if boolean else self.unexplained


def held_out_error(fitted: Regression, y: np.ndarray, boolean: bool) -> tuple[float, float]:
    """A regression's error, and its share of variance unexplained.

    The held-out rows may miss y's rare values. So the variance is that of all rows, and the error
    is never put below the final model's on the rows that it was fitted to.
    """
    held = Sample(y[fitted.held_out], fitted.held_out_predictions)
    held_share = float(np.square((held.f - held.h) / y.std()).mean()) if np.ptp(y) else 0.0
    unexplained = max(held_share, float(np.square(fitted.model.residual).mean()))
    return held.wrong() if boolean else unexplained, unexplained


def is_boolean(values: np.ndarray) -> bool:
    return bool((np.abs(values) == 1).all())
