"""How a run ends."""

import enum
from typing import NamedTuple


class Outcome(enum.Enum):
    """How a run ended. A result's `reason` says the same in words, with the remedy.

    Example:
        >>> import jaxfourier as jf
        >>> jf.heavy_coefficients(lambda x: x[0], 64, 0.1, key=0, budget=100).outcome
        <Outcome.OUT_OF_BUDGET: 'out of budget'>
    """

    CERTIFIED = "certified"
    OUT_OF_BUDGET = "out of budget"
    OUT_OF_ROOM = "out of room"  # in the device's memory, or in a frontier or list of subsets
    INTERRUPTED = "interrupted"
    BELOW_PRECISION = "below precision"  # float32 cannot resolve what was asked
    FAILED_TEST = "failed test"
    UNTESTED = "untested"  # the caller chose the samples, or gave the rows


class Verdict(NamedTuple):
    outcome: Outcome
    reason: str  # empty if certified


class Stopped(Exception):
    """A run cannot go on, and returns what it has."""

    def __init__(self, outcome: Outcome, reason: str) -> None:
        super().__init__(reason)
        self.verdict = Verdict(outcome, reason)
