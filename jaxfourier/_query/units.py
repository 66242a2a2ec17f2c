"""The units in which the device sees f, so that float32 suits it at any scale and mean."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxfourier._core import checks
from jaxfourier._core.space import Space, as_space
from jaxfourier._core.spectrum import Spectrum, from_words
from jaxfourier._kernels.blocks import Array

ROUNDING = 1e-6  # a coefficient this small, relative to f's scale, may be only float32's rounding


class Units(NamedTuple):
    """The device works on (f - offset) / scale."""

    offset: float = 0.0
    scale: float = 1.0

    @classmethod
    def standardising(cls, values: np.ndarray, dtype: type[np.floating]) -> "Units":
        """Units in which these values have mean 0 and variance 1, rounded to `dtype`."""
        deviation = values.std() if np.ptp(values) else abs(values[0]) or 1.0
        scale = checks.scale("the spread of f's values", deviation)
        offset = values.mean() if np.ptp(values) else values[0]
        return cls(float(dtype(offset)), float(dtype(scale)))

    @classmethod
    def around(cls, values: np.ndarray, dtype: type[np.floating]) -> "Units":
        """Units in which these values reach about ±1, with an offset that `dtype` holds exactly.

        The offset is a trimmed mean, so a value that nearly all points share becomes exactly 0.
        """
        middle = np.sort(values)[len(values) // 16 : len(values) - len(values) // 16]
        offset = float(dtype(np.clip(middle.mean(), middle[0], middle[-1])))
        deviation = np.abs(values - offset).max() or min(abs(offset), 1.0) or 1.0
        # Dividing by a power of two is exact, so equal values stay equal however XLA fuses it.
        return cls(offset, 2.0 ** round(math.log2(checks.scale("f's spread", deviation))))

    def convert(self, values: np.ndarray) -> np.ndarray:
        """Convert values of f to these units."""
        return (values - self.offset) / self.scale

    def terms(self, spectrum: Spectrum) -> tuple[np.ndarray, np.ndarray]:
        """Convert a spectrum of f to these units: distinct packed subsets and values, ∅ first."""
        words, values = np.asarray(spectrum.words), np.asarray(spectrum.values)
        empty = ~words.any(axis=1)
        constant = values[empty].sum() - self.offset
        rest = from_words(words[~empty], values[~empty], spectrum.space)
        words = np.concatenate([np.zeros((1, words.shape[1]), np.uint32), rest.words])
        return words, np.append(constant, rest.values) / self.scale


@dataclasses.dataclass
class Output:
    """One output of f. A learner or an estimator may set its units from the first values."""

    space: Space
    names: tuple[str, ...] | None  # of the variables
    units: Units

    def spectrum(self, words: np.ndarray, values: np.ndarray) -> Spectrum:
        """Convert terms in this output's units to a spectrum of f itself."""
        offset, scale = self.units
        values = np.asarray(values, np.float64) * scale + offset * ~words.any(axis=1)
        return from_words(words, values, self.space, self.names)

    @property
    def empty_spectrum(self) -> Spectrum:
        """The spectrum with no terms."""
        return Spectrum.from_dict({}, self.space.product, self.names)

    def on_uniform_bits(self) -> "Output":
        """This output as the hashed search sees it: a function of packed bits, taken as uniform."""
        return self if self.space.is_dyadic else Output(as_space(self.space.bits), None, self.units)


def stacked(outputs: Sequence[Output], taken: Array | None = None) -> np.ndarray:
    """`Delivery.units`: [2, *shape], the offsets and scales of all outputs or of those `taken`."""
    units = np.array([output.units for output in outputs]).T
    return units[:, taken] if taken is not None else units if len(outputs) > 1 else units[:, 0]
