"""How a run ends: its `Outcome`, with the reason, and the exception that ends it early."""

import enum
from typing import NamedTuple


class Outcome(enum.Enum):
    """How a run ended. A result's `reason` says the same in words, with the remedy.

    Attributes:
        CERTIFIED: The guarantee was proved.
        OUT_OF_BUDGET: The budget of queries ran out first.
        OUT_OF_ROOM: The device's memory, a frontier or a list of subsets was full.
        INTERRUPTED: Ctrl-C ended the run, which returned what it had.
        BELOW_PRECISION: float32 cannot resolve what was asked.
        FAILED_TEST: The result was tested, and did not pass.
        STALLED: A learner had stopped improving, and left the rest of its budget.
        UNTESTED: No proof was tried, as with `samples`, with no bound, or in `fit` and
            `shapley_values`.

    Example:
        >>> import jaxfourier as jf
        >>> jf.heavy_coefficients(lambda x: x[0], 64, 0.1, key=0, budget=100).outcome
        <Outcome.OUT_OF_BUDGET: 'out of budget'>
    """

    CERTIFIED = "certified"
    OUT_OF_BUDGET = "out of budget"
    OUT_OF_ROOM = "out of room"
    INTERRUPTED = "interrupted"
    BELOW_PRECISION = "below precision"
    FAILED_TEST = "failed test"
    STALLED = "stalled"
    UNTESTED = "untested"


class Verdict(NamedTuple):
    """An outcome, with the words that a result gives as its `reason`."""

    outcome: Outcome
    reason: str  # empty if certified

    @property
    def is_certified(self) -> bool:
        return self.outcome is Outcome.CERTIFIED


class Stopped(Exception):
    """Raised when a run cannot go on. Its driver catches this, and returns what it has so far."""

    def __init__(self, outcome: Outcome, reason: str) -> None:
        super().__init__(reason)
        self.verdict = Verdict(outcome, reason)
