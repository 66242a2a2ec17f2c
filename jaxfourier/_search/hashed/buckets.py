"""What the host reads from a table's buckets, and how large noise alone can make one.

A bucket's *signal* is the square of its largest coefficient, and its noise is the rest of its
energy. It is *live* if the signal may be real, and *dominated* if the signal is too large for
chance among so many buckets.
"""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator

import numpy as np

from jaxfourier._kernels.shapes import COLUMNS
from jaxfourier._search.hashed import coarsening
from jaxfourier._search.hashed.coarsening import Merges
from jaxfourier._search.hashed.survey import FRONTIER_SNR, TINY, Info

_ABOVE_NOISE = 1.5  # the true signal-to-noise ratio at which a bucket is live 19 times in 20
_MARGIN = 0.3  # times the typical noise: how far a signal must exceed the largest noise bucket


@dataclasses.dataclass(frozen=True)
class Buckets:
    """The statistics of one table of the residual."""

    b: int
    energies: np.ndarray  # [2^b]
    noise: float  # the energy of a typical bucket
    residual: float  # the sum of the energies, which estimates E[(f - h)²]
    live: np.ndarray  # [live]: the numbers of the live buckets
    signal: np.ndarray  # [live], corrected by `_selection_bias`
    snr: np.ndarray  # [live], as the survey measured it

    @classmethod
    def of(cls, info: Info, b: int) -> "Buckets":
        energies, live = np.asarray(info.energies)[: 2**b], np.flatnonzero(info.snr[: 2**b])
        snr = np.asarray(info.snr[live], float)
        noise, sizes = float(info.noise), np.sqrt(energies[live] * snr / (1 + snr))
        signal = np.square(sizes - _selection_bias(sizes, math.sqrt(noise / COLUMNS)))
        return cls(b, energies, noise, float(energies.sum()), live, signal, snr)

    @functools.cached_property
    def dominated(self) -> "Buckets":
        """The same table, with only the dominated buckets counted as live."""
        kept = self.snr >= _dominating_snr(self.b)
        return dataclasses.replace(
            self, live=self.live[kept], signal=self.signal[kept], snr=self.snr[kept]
        )

    def dominant_energy(self, least: float = 0.0) -> float:
        """The energy of the coefficients that dominate a bucket and are at least this large."""
        signal = self.dominated.signal
        return float(signal[signal >= least**2].sum())

    @property
    def noise_energy(self) -> float:
        """The residual's energy, over all buckets, less the coefficients that dominate one."""
        return max(self.residual - self.dominant_energy(), 0.0)

    @property
    def corrected_snr(self) -> np.ndarray:
        """The live buckets' signal-to-noise ratios, corrected by `_selection_bias`."""
        return self.signal / (self._own_noise + TINY)

    @property
    def _own_noise(self) -> np.ndarray:
        return self.energies[self.live] / (1 + self.snr)

    @property
    def frontier(self) -> int:
        """The count for `Found.frontier`: the buckets whose signal is at least their noise."""
        return int((self.snr >= FRONTIER_SNR).sum())

    @property
    def largest(self) -> float:
        """An estimate of the magnitude of the residual's largest coefficient."""
        # Two equal terms in one bucket give it no signal, so count half of any excess energy.
        excess = float(self.energies.max()) - (1 + _chance_excess(self.b)) * self.noise
        return math.sqrt(max(excess / 2, self.signal.max(initial=0)))

    def lossless_merge(self, cutoff: float) -> int | None:
        """A merge that loses nothing, if most energy is in buckets where several terms collide."""
        is_mixed = self.energies >= cutoff**2
        is_mixed[self.dominated.live] = False
        if self.energies[is_mixed].sum() <= self.residual / 2:
            return None
        return coarsening.lossless(self.energies, cutoff**2)

    def coarsenings(self, least_bits: int) -> Iterator[tuple[Merges, np.ndarray]]:
        """Yield the merges to b, b - 1, ... bits, with the live buckets' signal-to-noise ratios."""
        energies, buckets, noise, merges = self.energies, self.live, self.noise, Merges()
        own_noise = self._own_noise
        yield merges, self.corrected_snr
        for b in range(self.b, least_bits, -1):
            k = coarsening.best(energies, buckets, self.signal)
            # The best of several merges was picked for low estimates, so assume typical noise too.
            own_noise = own_noise + np.maximum(energies[buckets ^ (1 << b - 1 | k)], noise)
            yield (merges := (*merges, k)), self.signal / (own_noise + TINY)
            energies, noise = coarsening.of_energies(energies, k), 2 * noise
            buckets = np.asarray(coarsening.of_buckets(buckets, b, (k,)))


def _selection_bias(sizes: np.ndarray, error: float) -> np.ndarray:
    """By how much each estimate, of this standard error, probably exceeds its coefficient.

    In a dense spectrum the largest estimates are mostly smaller coefficients that noise has raised.
    Tweedie's formula gives the bias as error² times the slope of the estimates' log density, which
    is taken here from their ranks. This saves about a tenth of the queries on a PUF.
    """
    ranked, excess = sizes[order := np.argsort(sizes)], np.empty_like(sizes)
    over, near = (len(sizes) - np.searchsorted(ranked, ranked - gap) for gap in (0, 2 * error))
    excess[order] = error / 2 * np.log(near / over)
    return np.minimum(excess, sizes)


def bits_to_detect(coefficient: float, noise_energy: float) -> int:
    """The least b at which such a coefficient is above the typical noise, so its bucket is live."""
    return max(0, math.ceil(math.log2(_ABOVE_NOISE * max(noise_energy, TINY) / coefficient**2)))


def bits_to_resolve(coefficient: float, noise_energy: float) -> int:
    """The least b at which such a coefficient usually exceeds even the largest noise bucket."""
    return next(
        b
        for b in itertools.count(bits_to_detect(coefficient, noise_energy))
        if coefficient**2 * 2**b >= (_dominating_snr(b) + _MARGIN) * noise_energy
    )


def _dominating_snr(b: int) -> float:
    """The signal-to-noise ratio from which one of 2^b buckets is unlikely to be mere noise."""
    return _chance_excess(b) + _MARGIN


def _chance_excess(b: int) -> float:
    """The largest of 2^b buckets of noise seldom exceeds the typical one by more than this share.

    It is a line through the quantiles of χ² with 32 degrees of freedom.
    """
    return 0.37 + 0.074 * b
