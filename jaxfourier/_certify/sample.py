"""The values of f and of a hypothesis on points that it was not fitted to, and its errors there."""

import math
from typing import NamedTuple

import numpy as np

_RESOLUTION = 1e-6  # of |f| about its mean: smaller errors are float32's rounding
_NOISE_ERRORS = 4  # this times noise/√N is about three standard errors of the noise's variance


class Sample(NamedTuple):
    """The values of f and of h at the same points, each as float64[points].

    For a random target, `f` is the mean of several answers, and `noise` estimates the variance of
    that mean. For a whole truth table whose points are not equally likely, `chances` weighs them.
    """

    f: np.ndarray
    h: np.ndarray
    noise: np.ndarray | None = None
    chances: np.ndarray | None = None

    @classmethod
    def of(cls, answers: np.ndarray) -> "Sample":
        """From f's answers, as float64[points, repeats]. `h` is left empty."""
        repeats = answers.shape[1]
        noise = answers.var(axis=1, ddof=1) / repeats if repeats > 1 else None
        return cls(answers.mean(axis=1), np.zeros(0), noise)

    def wrong(self, tie_margin: float = 0.0) -> float:
        """The share of wrong signs. An h within `tie_margin` of zero counts as wrong."""
        return self._mean((self.f != np.where(self.h < 0, -1, 1)) | (np.abs(self.h) < tie_margin))

    @property
    def squares(self) -> np.ndarray:
        """(f - h)² at each point, less float32's rounding.

        For a random target they are unbiased samples of (E[f] - h)², and so may be negative.
        """
        if self.noise is not None:
            return np.square(self.f - self.h) - self.noise
        centred = self.f - self._mean(self.f)
        return np.maximum(np.square(self.f - self.h) - np.square(_RESOLUTION * centred), 0)

    @property
    def unexplained(self) -> float:
        """The squared error as a share of f's variance."""
        residual = self._mean(self.squares)
        if self.noise is not None:
            # So few points cannot tell a smaller variance of E[f] from noise.
            resolvable = _NOISE_ERRORS * float(self.noise.mean()) / math.sqrt(len(self.f))
            variance = max(float(self.f.var() - self.noise.mean()), resolvable)
            return max(residual, 0.0) / variance if variance else float(residual > 0)
        return residual / self.variance if np.ptp(self.f) and self.variance else float(residual > 0)

    @property
    def variance(self) -> float:
        """The variance of f over these points."""
        return self._mean(np.square(self.f - self._mean(self.f)))

    def error(self, boolean: bool) -> float:
        """The error that ε limits.

        For a random target it is E[(E[f] - h)²]. Otherwise it is the share of wrong signs if f is
        `boolean`, and else the share of the variance that is unexplained.
        """
        if self.noise is not None:
            return float(self.squares.mean())
        return self.wrong() if boolean else self.unexplained

    def standard_error(self, boolean: bool) -> float:
        """The standard error of `error`, if these are random points."""
        count = len(self.f)
        if self.noise is not None:
            return float(self.squares.std()) / math.sqrt(count)
        if boolean:
            rate = (self.wrong() * count + 1) / (count + 2)  # Laplace's rule, so that it is never 0
            return math.sqrt(rate * (1 - rate) / count)
        if not np.ptp(self.f):
            return self.unexplained
        # The error is a ratio of two means, and this is its first-order change with each point.
        change = self.squares - self.unexplained * np.square(self.f - self.f.mean())
        return float(change.std() / self.f.var()) / math.sqrt(count)

    def _mean(self, each: np.ndarray) -> float:
        return float(np.average(each, weights=self.chances))


def is_boolean(values: np.ndarray) -> bool:
    return bool((np.abs(values) == 1).all())
