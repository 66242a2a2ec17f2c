"""What the host reads from a table's buckets, and how far noise alone can make one stand out."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxfourier._kernels import bits
from jaxfourier._search.hashed import folds
from jaxfourier._search.hashed.folds import Folds
from jaxfourier._search.hashed.survey import Info

VISIBLE = 1.8  # the signal-to-noise ratio from which a survey shows a coefficient
_LUMP = 3  # times the noise, from which a bucket's energy is not chance
_OVER_CHANCE = 0.65  # times the noise: the margin by which θ² should clear the loudest of it
_TINY = 1e-30  # keeps an empty bucket from dividing by zero


class Live(NamedTuple):
    """Some live buckets of a table, as in `Info`, and the energies of all its buckets."""

    buckets: np.ndarray
    power: np.ndarray
    snr: np.ndarray
    energies: np.ndarray

    @classmethod
    def of(cls, info: Info, b: int) -> "Live":
        buckets = np.flatnonzero(info.power[: 2**b])
        power, snr = (np.asarray(numbers[buckets], float) for numbers in (info.power, info.snr))
        return cls(buckets, power, snr, np.asarray(info.energies)[: 2**b])

    def largest(self, info: Info, was_read: bool) -> float:
        """An estimate of the residual's largest coefficient.

        A bucket that a descent has read in vain is likelier noise, so it must stand out further.
        """
        b, noise, loudest = bits.log2(len(self.energies)), float(info.noise), self.energies.argmax()
        chance, excess = _by_chance(b) * noise, float(self.energies[loudest]) - noise
        # A bucket whose magnitude is unsteady holds at least two terms.
        terms = 1 if 2 * float(np.asarray(info.snr)[loudest]) * noise >= excess else 2
        least = sharp_ratio(b) if was_read else visible(b)
        powers = np.where(self.snr >= least, self.power, self.power - chance)
        return math.sqrt(max((excess - chance) / terms, powers.max(initial=0)))

    def where(self, chosen: np.ndarray) -> "Live":
        return Live(self.buckets[chosen], self.power[chosen], self.snr[chosen], self.energies)

    @property
    def noise(self) -> float:
        """What nearly every bucket holds. For pure noise, the lower quartile is 5/6 of the mean."""
        sample = self.energies[:256]
        return 1.2 * float(np.partition(sample, len(sample) // 4)[len(sample) // 4])

    def collided(self, least: float) -> float:
        """The energy of loud buckets that no one coefficient dominates."""
        loud = self.energies >= max(least, _LUMP * self.noise)
        loud[self.buckets[self.snr >= VISIBLE]] = False
        return float(self.energies[loud].sum())

    def folding(self, least_bits: int) -> Iterator[tuple[Folds, np.ndarray]]:
        """Each count of folds from none, with the buckets' signal-to-noise ratios after them."""
        energies, buckets, noise, chosen = self.energies, self.buckets, self.noise, Folds()
        rest = self.power / self.snr
        yield chosen, self.snr
        for b in range(bits.log2(len(energies)), least_bits, -1):
            k = folds.best(energies, buckets, self.power)
            # The best of several folds only seems to have less than the usual noise.
            rest = rest + np.maximum(energies[buckets ^ (1 << b - 1 | k)], noise)
            yield (chosen := (*chosen, k)), self.power / (rest + _TINY)
            energies, noise = folds.of_energies(energies, k), 2 * noise
            buckets = np.asarray(folds.of_buckets(buckets, b, (k,)))


def sharp_bits(theta: float) -> int:
    """The bits of a hash that shows a coefficient of θ under full noise."""
    return next(b for b in itertools.count() if theta**2 * 2**b >= sharp_ratio(b))


def sharp_ratio(b: int) -> float:
    """The signal-to-noise ratio at which a coefficient reliably stands out among 2^b buckets."""
    return max(VISIBLE, _by_chance(b) + _OVER_CHANCE)


def visible(b: int) -> float:
    """The signal-to-noise ratio from which one of 2^b buckets is unlikely to be mere noise."""
    return max(VISIBLE, _by_chance(b))


def _by_chance(b: int) -> float:
    """The share by which the loudest of 2^b buckets of noise seldom exceeds the typical one.

    It is a line through the quantiles of χ² with 32 degrees of freedom.
    """
    return 0.37 + 0.074 * b
