"""How far one output's search has come, and the terms that it would return if it ended now."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from jaxfourier._certify.verdicts import REPORTED
from jaxfourier._core.results import Measured
from jaxfourier._core.spectrum import Spectrum
from jaxfourier._kernels import bits
from jaxfourier._kernels.polynomial import Polynomial
from jaxfourier._kernels.shapes import COLUMNS
from jaxfourier._query.oracle import Oracle
from jaxfourier._query.units import ROUNDING, Output
from jaxfourier._search.hashed.buckets import Buckets
from jaxfourier._search.hashed.state import State
from jaxfourier._search.hashed.summary import Summary

# An uncertified term is the best of thousands tried, so its value must exceed zero and θ/2 by this
# many standard errors.
_OVER_ZERO, _OVER_HALF = 4, 3
# The previous hash's buckets are not kept, so each is assumed to have had this times their mean.
_OLD_VARIANCE = 2


class Fitted(NamedTuple):
    """A polynomial, and the mean energy of a bucket in the table that it was fitted to."""

    h: Polynomial
    noise: float


@dataclasses.dataclass(frozen=True)
class Progress:
    """The hashed search of one output, between two rounds."""

    output: Output
    state: State
    slots: int  # h's slots in use
    summary: Summary | None = None
    frontier: tuple[int, ...] = ()  # `Buckets.frontier` after each round
    survey: int = 0  # the number of the survey that its table is from, or 0 if it has none
    earlier: Fitted | None = None  # h as it was at the end of the previous hash

    @property
    def buckets(self) -> Buckets:
        assert self.summary is not None
        return self.summary.buckets

    def spectrum(self, oracle: Oracle) -> Spectrum:
        """h in f's own scale. It stays readable if the next round is interrupted."""
        terms = self.output.spectrum(*oracle.processes.agree(self.state.h.unpad(oracle.n)))
        return terms.filter(min_magnitude=math.ulp(0))

    def hypothesis(self, oracle: Oracle) -> Spectrum:
        """h for a learner. The constant has no cutoff, so it is dropped here if it is noise."""
        terms, buckets = self.spectrum(oracle), self.buckets
        noise = 3 * math.sqrt(buckets.residual / (COLUMNS << buckets.b))
        deviation = math.sqrt(self.variance(terms))
        negligible = abs(terms[()]) <= max(noise * self.output.units.scale, ROUNDING * deviation)
        return terms.filter(min_degree=int(negligible), min_magnitude=ROUNDING * deviation)

    def estimates(self, oracle: Oracle, theta: float) -> Measured:
        """The result of a search that was cut short: h's terms that are well above their noise.

        A value's standard error comes from its own bucket. A term is reported if it is surely not
        zero, and either surely over θ/2 or estimated at 3θ/4 or more.
        """
        if self.summary is None:
            return Measured(self.output.empty_spectrum, 0.0, math.nan)
        terms, b = self.spectrum(oracle), self.buckets.b
        variance, scale = self.variance(terms), self.output.units.scale
        words = np.asarray(terms.words)
        rows = np.asarray(self.state.cosets.basis)[0, :b, : words.shape[1]]
        buckets = bits.buckets_of(words, rows)
        # Each term fitted to a bucket takes one of its 32 values' degrees of freedom.
        free = np.maximum(COLUMNS - np.bincount(buckets)[buckets], 1)
        error, values = np.sqrt(self.buckets.energies[buckets] / free), terms.values / scale
        if self.earlier is not None:
            # The previous hash's values are independent estimates, so take the mean weighted by
            # inverse variance. Under a tight budget this cuts the worst error by about θ/10.
            before = self.output.spectrum(*oracle.processes.agree(self.earlier.h.unpad(oracle.n)))
            known = dict(zip(map(bytes, before.words), before.values.tolist(), strict=True))
            old = np.array([known.get(subset, 0.0) for subset in map(bytes, words)]) / scale
            old_variance = _OLD_VARIANCE * self.earlier.noise / COLUMNS + math.ulp(0)
            share = (old != 0) * error**2 / (error**2 + old_variance)
            values, error = values + share * (old - values), error * np.sqrt(1 - share)
        heavy = np.minimum(theta / 2 + _OVER_HALF * error, REPORTED * theta)
        clear = np.abs(values) >= np.maximum(_OVER_ZERO * error, heavy)
        noise = float(np.square(scale * error[clear]).sum() / max(1, clear.sum()))
        return Measured(self.output.spectrum(words[clear], values[clear]), noise, variance)

    def fitted(self) -> Fitted | None:
        if self.summary is None:
            return None
        return Fitted(self.state.h, self.buckets.residual / 2**self.buckets.b)

    def variance(self, terms: Spectrum) -> float:
        """An estimate of f's variance: the energy of these terms, plus the residual's."""
        held = float(terms.weight_by_degree()[1:].sum())
        return held + self.buckets.residual * self.output.units.scale**2
