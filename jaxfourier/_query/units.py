"""The units in which the device sees f, so that its scale and mean cannot strain float32."""

from typing import NamedTuple

import numpy as np

from jaxfourier._core.spectrum import Spectrum, from_words

ROUNDING = 1e-6  # of f's spread: a coefficient this small may be all float32's rounding


class Units(NamedTuple):
    """The device works on (f - offset) / scale."""

    offset: float = 0.0
    scale: float = 1.0

    def inward(self, values: np.ndarray) -> np.ndarray:
        return (values - self.offset) / self.scale

    def spectrum(
        self, words: np.ndarray, values: np.ndarray, n: int, names: tuple[str, ...] | None
    ) -> Spectrum:
        """Terms in these units, as a spectrum of f itself."""
        values = np.asarray(values, np.float64) * self.scale + self.offset * ~words.any(axis=1)
        return from_words(words, values, n, names)

    def terms(self, spectrum: Spectrum) -> tuple[np.ndarray, np.ndarray]:
        """The reverse: distinct subsets and their values, with the empty set first."""
        words, values = np.asarray(spectrum.words), np.asarray(spectrum.values)
        empty = ~words.any(axis=1)
        constant = values[empty].sum() - self.offset
        rest = from_words(words[~empty], values[~empty], spectrum.n)
        words = np.concatenate([np.zeros((1, words.shape[1]), np.uint32), rest.words])
        return words, np.append(constant, rest.values) / self.scale
