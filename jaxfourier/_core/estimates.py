"""`Estimates`: the result that is an array of numbers about f, each with its bounds."""

import dataclasses
import math
from typing import Any

import jax
import numpy as np

from jaxfourier._core import display, frames
from jaxfourier._core.outcome import Outcome
from jaxfourier._core.results import static
from jaxfourier._kernels.bits import Subset

# The titles, which also tell one kind of estimate from another.
MEANS = "The mean of f"
WEIGHTS = "The weight up to each degree"
INFLUENCES = "The influence of each variable"
NOISE_STABILITY = "The noise stability at each correlation"
SHAPLEY_VALUES = "The Shapley value of each player"

_COLUMNS = "value", "lower", "upper", "std. error", "of"


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Estimates:
    """Numbers measured on f itself. It prints as a table.

    Attributes:
        values: The estimates.
        lower: A bound under each. With probability 1 - `delta`, all the bounds hold at once.
            With no `bound` that is approximate. For Shapley values and interactions they are a 95%
            interval for each.
        upper: A bound over each.
        standard_errors: How much each value varies with the key, as estimated from its own sample.
            For Shapley values and interactions, the interval's half-width over 1.96.
        names: What each number is of.
        title: What they all are.
        certified: Whether the accuracy that was asked for was proved. It is not where the caller
            chose `samples`, and then the bounds are those that so many samples give.
        outcome: How the run ended, as an `Outcome`.
        queries: The number of points at which f was evaluated, padding included.
        reason: Why the result is not certified; empty if it is.
        delta: The chance of failure that was asked for.
        at: The degree or the ρ of each value; None where it has neither.
        bound: The bound on |f|; infinite if there was none.
        baseline: For Shapley values and interactions, the empty coalition's payoff; otherwise None.
        subsets: For those, the players of each value, as a sorted tuple; otherwise None.
        index: For those, the name of the interaction index, such as "shapley"; otherwise None.
        constant: For those, that index's value for the empty set, with no interval; otherwise None.

    Example:
        >>> import jaxfourier as jf
        >>> weights = jf.concentration(lambda x: x[0] * x[1], 2, key=0, epsilon=0.05)
        >>> weights.names, weights.values.round(2).tolist()
        (('degree 0', 'degree 1', 'degree 2'), [0.0, 0.0, 1.0])
    """

    values: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    standard_errors: np.ndarray
    names: tuple[str, ...] = static()
    title: str = static()
    outcome: Outcome = static()
    queries: int = static()
    reason: str = static()
    delta: float = static()
    at: np.ndarray | None = None
    baseline: float | None = static(default=None)
    bound: float = static(default=math.inf)
    subsets: tuple[Subset, ...] | None = static(default=None)
    index: str | None = static(default=None)
    constant: float | None = static(default=None)

    @property
    def certified(self) -> bool:
        return self.outcome is Outcome.CERTIFIED

    def to_frame(self) -> Any:
        """A pandas DataFrame of name, value, lower, upper, standard_error and, if given, at."""
        return frames.from_columns(
            name=self.names,
            value=self.values,
            lower=self.lower,
            upper=self.upper,
            standard_error=self.standard_errors,
            **({} if self.at is None else {"at": self.at}),
        )

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Estimates):
            return NotImplemented
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return all(a == b if isinstance(a, tuple) else np.array_equal(a, b) for a, b in pairs)

    def __hash__(self) -> int:
        return hash((self.names, self.title, self.queries))

    def __repr__(self) -> str:
        return display.as_text(self._summary(), self._rows(), len(self.names), _COLUMNS)

    def _repr_html_(self) -> str:
        return display.as_html(self._summary(), self._rows(), len(self.names), _COLUMNS)

    def _brief(self) -> str:
        """One line about this result, for the table that `Outputs` prints."""
        if not len(self.values):
            return self.outcome.value
        at = int(np.abs(self.values).argmax())
        largest = f"{self.values[at]:+.4g} for {display.printable(self.names[at])}"
        return f"{self.outcome.value}: {display.count(len(self.values), 'value')}, up to {largest}"

    def _summary(self) -> list[str]:
        if self.baseline is not None:
            return [
                f"{self.title}, from {self.queries:,} queries, with baseline {self.baseline:.4g}",
                f"not certified: {self.reason}",
            ]
        claim = f"all bounds hold with {display.probability(self.delta, self.bound)}"
        status = (
            f"certified: {claim}" if self.certified else f"not certified: {self.reason}; {claim}"
        )
        return [f"{self.title}, from {self.queries:,} queries", status]

    def _rows(self) -> list[display.Row]:
        """The printed rows. If not all fit: the first, if `at` is given, and else the largest."""
        is_cut = self.at is None and len(self.names) > display.ROWS
        order = np.argsort(-np.abs(self.values) * is_cut, kind="stable")[: display.ROWS]
        names = display.distinct(self.names)

        def row(i: int) -> display.Row:
            ends = self.values[i], self.lower[i], self.upper[i]
            numbers = (display.number(each, (ends[2] - ends[1]) / 10) for each in ends)
            return display.printable(names[i]), *numbers, f"{self.standard_errors[i]:.2g}"

        return list(map(row, order))


def index_title(name: str, order: int) -> str:
    """The title of the estimates of an interaction index."""
    if (name, order) == ("shapley", 1):
        return SHAPLEY_VALUES
    return f"The {name} index of each set of up to {display.count(order, 'player')}"


def variable_names(names: tuple[str, ...] | None, n: int) -> tuple[str, ...]:
    return names or tuple(f"x{i}" for i in range(n))
