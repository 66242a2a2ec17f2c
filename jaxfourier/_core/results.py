"""`Found`, which searches and estimators return, and what it shares with `Learned`."""

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxfourier._core import display, term_labels
from jaxfourier._core.outcome import Outcome
from jaxfourier._core.spectrum import Spectrum
from jaxfourier._core.tree import SearchTree


def static(**options: Any) -> Any:
    """A dataclass field that JAX treats as static data, and not as a leaf of the pytree."""
    return dataclasses.field(metadata={"static": True}, **options)


class Measured(NamedTuple):
    """Estimates of some of f's coefficients, in f's units, and not divided by `bound`."""

    terms: Spectrum
    noise: float  # the variance of one estimate
    variance: float  # an estimate of f's own variance


class Pruning(NamedTuple):
    """The rule by which a search kept nodes in its frontier, for `plot.frontier`."""

    step: str  # what the frontier was recorded after: each "level" or each "round"
    energy: float  # a node is kept if its estimated energy is at least this times θ²
    slots: int | None = None  # the frontier's capacity, if noisy estimates could fill it


@dataclasses.dataclass(frozen=True, repr=False)
class Report:
    """The base of `Found` and `Learned`: the fields that they share, and how they print."""

    spectrum: Spectrum
    outcome: Outcome = static()
    queries: int = static()
    reason: str = static()
    explained: float = static()
    random: bool = static(default=False, kw_only=True)

    @property
    def certified(self) -> bool:
        return self.outcome is Outcome.CERTIFIED

    def to_frame(self) -> Any:
        """`spectrum.to_frame()`, with a column standard_error if the result has those."""
        frame, errors = self.spectrum.to_frame(), getattr(self, "standard_errors", None)
        return frame if errors is None else frame.assign(standard_error=errors)

    def _claim(self) -> str:
        """The guarantee in words, as printed after "certified:"."""
        raise NotImplementedError

    def _shows_variance(self) -> bool:
        return self.explained >= 0  # False for NaN

    def _share(self) -> str:
        return f"explaining about {self.explained:.1%} of the variance"

    def _brief(self) -> str:
        """One line about this result, for the table that `Outputs` prints."""
        share = f", {self._share()}" * self._shows_variance()
        return f"{self.outcome.value}: {self.spectrum._brief()}{share}"

    def summary(self) -> list[str]:
        """The lines that stand above the table."""
        source = f" from {self.queries:,} queries" if self.queries else ""
        share = f", {self._share()}" * self._shows_variance()
        return [
            display.count(len(self.spectrum), "coefficient") + source + share,
            f"certified: {self._claim()}" if self.certified else f"not certified: {self.reason}",
        ]

    def _heading(self) -> list[str]:
        return self.summary() + term_labels.legend(self.spectrum.space)

    def _rows(self) -> list[display.Row]:
        return self.spectrum._rows(getattr(self, "tolerance", None))

    def __repr__(self) -> str:
        return display.as_text(self._heading(), self._rows(), len(self.spectrum))

    def _repr_html_(self) -> str:
        return display.as_html(self._heading(), self._rows(), len(self.spectrum))


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, repr=False)
class Found(Report):
    """The result of a search or an estimator. It prints as a table.

    Attributes:
        spectrum: The coefficients.
        certified: Whether the function's guarantee was proved, with probability 1 - `delta`.
        outcome: How the run ended, as an `Outcome`.
        queries: The number of points at which f was evaluated, padding included.
        reason: Why the result is not certified; empty if it is.
        explained: An estimate of the share of f's variance that `spectrum` holds, corrected for
            sampling noise. Anything computed from the spectrum misses the rest. NaN if the run
            ended before anything was measured.
        random: Whether f was a random target. The spectrum is then that of E[f], and `explained`
            is a share of the variance of its answers, noise included.
        tolerance: The bound on the error of each value; None where none is known. It includes any
            gap that was seen between two answers of f at one point.
        delta: The chance of failure that was asked for.
        theta: The threshold of a search; None for an estimator.
        bound: The bound on |f|; infinite if there was none, and `tolerance` is then approximate.
        standard_errors: From `estimate_coefficients`, that of each of `spectrum.values`; else None.
        frontier: The number of live nodes at each level of the prefix search, or of live buckets
            after each round (a survey or a descent) of the hashed search.
        queries_by_phase: A search's queries, as a dict by what they were spent on.
        pruning: The rule that made a node live, for `plot.frontier`.
        tree: From the prefix search, a row (level, prefix, energy, kept) for each node that it
            scored; otherwise None.

    Example:
        >>> import jaxfourier as jf
        >>> found = jf.heavy_coefficients(lambda x: x[3] * x[40], 64, 0.2, key=0)
        >>> found.certified, list(found.spectrum), round(found.spectrum[3, 40], 2)
        (True, [(3, 40)], 1.0)
        >>> sum(found.queries_by_phase.values()) == found.queries
        True
    """

    tolerance: float | None = static()
    delta: float = static()
    theta: float | None = static()
    bound: float = static()
    frontier: tuple[int, ...] = static(default=())
    pruning: Pruning | None = static(default=None)
    tree: SearchTree | None = dataclasses.field(default=None, compare=False)
    standard_errors: np.ndarray | None = dataclasses.field(default=None, compare=False)
    _phases: tuple[tuple[str, int], ...] = static(default=())

    @property
    def queries_by_phase(self) -> dict[str, int]:
        return dict(self._phases)

    def _share(self) -> str:
        return super()._share() + ", noise included" * self.random

    def summary(self) -> list[str]:
        """The lines that stand above the table."""
        heading, status = super().summary()
        # An estimator that is not certified still has error bars, from the samples that it took.
        has_bars = self.theta is None and not self.certified
        return [heading, f"{status}; {self._claim()}" if has_bars else status]

    def _claim(self) -> str:
        chance = display.probability(self.delta, self.bound)
        values = f"values within {self.tolerance:.3g}, with {chance}"
        if self.theta is None:
            return values
        # A search's tolerance is θ/4, plus any gap seen between two answers of f at one point.
        gap = (self.tolerance or 0.0) - self.theta / 4
        heavy, light = self.theta + gap, max(self.theta / 2 - gap, 0)
        return f"all |c| >= {heavy:g}, none below {light:g}, {values}"


def share_explained(kept: Spectrum, measured: Measured) -> float:
    """Σ c(S)² over the nonempty subsets kept, as a share of f's variance.

    A squared estimate is biased upwards by the estimate's variance, which is subtracted. Terms that
    were kept for being large are biased more, so their energy is capped by that of all the terms
    measured.
    """
    terms, noise, variance = measured

    def energy(spectrum: Spectrum) -> float:
        squares = np.square(spectrum.values[spectrum.degrees > 0])
        # Subtract one standard deviation of the sum too, so that pure noise explains nothing.
        return float(squares.sum()) - noise * (len(squares) + math.sqrt(2 * len(squares)))

    if variance <= 1e-10 * kept[()] ** 2:  # f is constant, up to rounding
        return 1.0
    return float(np.clip(min(energy(kept), energy(terms)) / variance, 0, 1))
