"""What the host reads from a table's buckets, and how far noise alone can make one stand out."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator

import numpy as np

from jaxfourier._kernels.shapes import COLUMNS
from jaxfourier._search.hashed import folds
from jaxfourier._search.hashed.folds import Folds
from jaxfourier._search.hashed.survey import FRONTIER_SNR, Info

_SHOWN = 1.5  # the signal-to-noise ratio at which a bucket is live 19 times in 20
_MARGIN = 0.3  # times the noise, by which a bucket must pass the loudest of it to be believed
_TINY = 1e-30  # keeps an empty bucket from dividing by zero


@dataclasses.dataclass(frozen=True)
class Buckets:
    """A table of the residual, as in `Info`. The last three arrays are of its live buckets."""

    b: int
    energies: np.ndarray
    noise: float
    residual: float  # the sum of the energies, which estimates E[(f - h)²]
    live: np.ndarray
    power: np.ndarray
    snr: np.ndarray

    @classmethod
    def of(cls, info: Info, b: int) -> "Buckets":
        energies, live = np.asarray(info.energies)[: 2**b], np.flatnonzero(info.snr[: 2**b])
        snr = np.asarray(info.snr[live], float)
        noise, sizes = float(info.noise), np.sqrt(energies[live] * snr / (1 + snr))
        power = np.square(sizes - _flattery(sizes, math.sqrt(noise / COLUMNS)))
        return cls(b, energies, noise, float(energies.sum()), live, power, snr)

    @property
    def clarity(self) -> np.ndarray:
        """The signal-to-noise ratios that `power` implies."""
        return self.power / (self._rest + _TINY)

    @property
    def _rest(self) -> np.ndarray:
        return self.energies[self.live] / (1 + self.snr)

    @property
    def frontier(self) -> int:
        return int((self.snr >= FRONTIER_SNR).sum())

    @property
    def spread(self) -> float:
        """The energy that is in no dominant coefficient, and so is the noise over them."""
        return max(self.residual - self.power_from(0), 0.0)

    @property
    def largest(self) -> float:
        """An estimate of the residual's largest coefficient."""
        chance, loudest = _by_chance(self.b) * self.noise, int(self.energies.argmax())
        # A loud bucket that no coefficient dominates holds at least two.
        shared = (float(self.energies[loudest]) - self.noise - chance) / 2
        return math.sqrt(max(shared, self.power.max(initial=0)))

    def power_from(self, least: float) -> float:
        """The energy of the dominant coefficients from this size."""
        power = self.dominated.power
        return float(power[power >= least**2].sum())

    def idle_fold(self, floor: float) -> int | None:
        """A fold that loses nothing, if buckets with no dominant coefficient hold most energy."""
        is_mixed = self.energies >= floor**2
        is_mixed[self.dominated.live] = False
        if self.energies[is_mixed].sum() <= self.residual / 2:
            return None
        return folds.lossless(self.energies, floor**2)

    @functools.cached_property
    def dominated(self) -> "Buckets":
        """With only those live that surely hold one coefficient over their noise."""
        kept = self.snr >= visible(self.b)
        return dataclasses.replace(
            self, live=self.live[kept], power=self.power[kept], snr=self.snr[kept]
        )

    def folding(self, least_bits: int) -> Iterator[tuple[Folds, np.ndarray]]:
        """Each count of folds from none, with the buckets' signal-to-noise ratios after them."""
        energies, buckets, noise, chosen = self.energies, self.live, self.noise, Folds()
        rest = self._rest
        yield chosen, self.clarity
        for b in range(self.b, least_bits, -1):
            k = folds.best(energies, buckets, self.power)
            # The best of several folds only seems to have less than the usual noise.
            rest = rest + np.maximum(energies[buckets ^ (1 << b - 1 | k)], noise)
            yield (chosen := (*chosen, k)), self.power / (rest + _TINY)
            energies, noise = folds.of_energies(energies, k), 2 * noise
            buckets = np.asarray(folds.of_buckets(buckets, b, (k,)))


def _flattery(sizes: np.ndarray, error: float) -> np.ndarray:
    """By how much each estimate probably exceeds its coefficient, by Tweedie's formula.

    Where smaller coefficients abound, the largest estimates are those that noise has lifted.
    """
    ranked, excess = sizes[order := np.argsort(sizes)], np.empty_like(sizes)
    over, near = (len(sizes) - np.searchsorted(ranked, ranked - gap) for gap in (0, 2 * error))
    excess[order] = error / 2 * np.log(near / over)
    return np.minimum(excess, sizes)


def bits_to_show(coefficient: float, residual: float) -> int:
    """The bits of a hash under which such a coefficient makes its bucket live."""
    return max(0, math.ceil(math.log2(_SHOWN * max(residual, _TINY) / coefficient**2)))


def bits_to_lift(coefficient: float, residual: float) -> int:
    """The bits of a hash under which it usually stands over all the noise too."""
    sizes = itertools.count(bits_to_show(coefficient, residual))
    return next(b for b in sizes if coefficient**2 * 2**b >= (visible(b) + _MARGIN) * residual)


def visible(b: int) -> float:
    """The signal-to-noise ratio from which one of 2^b buckets is unlikely to be mere noise."""
    return _by_chance(b) + _MARGIN


def _by_chance(b: int) -> float:
    """The share by which the loudest of 2^b buckets of noise seldom exceeds the typical one.

    It is a line through the quantiles of χ² with 32 degrees of freedom.
    """
    return 0.37 + 0.074 * b
