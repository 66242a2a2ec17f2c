"""The ledger of a run: its queries, its budget, the bound on values, and the progress bar."""

import collections
import contextlib
import math
import sys
from collections.abc import Iterator
from concurrent.futures import Future
from typing import TYPE_CHECKING

from jaxfourier._core import checks
from jaxfourier._core.outcome import Outcome, Stopped, Verdict
from jaxfourier._host import repeats

if TYPE_CHECKING:
    from tqdm import tqdm

_BOUND_SLACK = 4e-6  # how far past its bound float32 arithmetic may carry f
_MOST_ASKED = 1024  # times the budget: a run must end even if all its answers come free
_QUIET_SECONDS = 5  # a shorter run shows no bar


def _suggested_bound(peak: float) -> float:
    """A round number well over the values seen, since later points may give more."""
    return float(f"{2 * peak:.0e}")


class Ledger:
    """Queries are charged when they are queued, and settled once their values have been checked."""

    def __init__(
        self,
        bound: float = math.inf,
        budget: int | None = None,
        needs_bound: bool = True,
        progress: bool = False,
    ) -> None:
        self.bound, self._needs_bound, self._progress = bound, needs_bound, progress
        self.budget = math.inf if budget is None else checks.integer("budget", budget, 1)
        self.queries = self.unsettled = 0  # all that were charged, and those not yet settled
        self.phase = "checks"  # to which queries are charged; a search names each of its steps
        self.phases: collections.Counter[str] = collections.Counter()
        self.reused = 0  # points that were answered from those kept, and so were no queries
        self._promised = 0  # what `queries` will be once all that was required is spent
        self.under_way = Future[None]()  # done once a first query has kept within the bound
        self._bar: tqdm | None = None

    @property
    def remaining(self) -> float:
        """The queries that may still be made."""
        return min(self.budget - self.queries, _MOST_ASKED * self.budget - self.asked)

    @property
    def asked(self) -> int:
        """The points asked for, including those that kept answers served for nothing."""
        return self.queries + self.reused

    def require(self, queries: int, leaving: int = 0) -> None:
        """Stop the run unless the budget has room for so many queries, and set them aside."""
        if queries + leaving > self.remaining:
            raise Stopped(*self.out_of_budget())
        self._promised = max(self._promised, self.queries + queries)

    def out_of_budget(self) -> Verdict:
        reason = f"the budget of {self.budget:,} queries ran out; raise budget"
        return Verdict(Outcome.OUT_OF_BUDGET, reason)

    def require_for_audit(self, queries: int) -> None:
        if (short := queries - (self.budget - self.queries)) > 0:
            short += 2 * repeats.FIRST_POINTS  # a larger budget has a longer first check
            reason = (
                "the budget left no room for the audit that f repeats itself; "
                f"raise budget by {short:,}"
            )
            raise Stopped(Outcome.OUT_OF_BUDGET, reason)

    @property
    def committed(self) -> int:
        """The queries that are spent or promised."""
        return max(self._promised, self.queries)

    @property
    def spare(self) -> float:
        return self.budget - self.committed

    @property
    def for_checks(self) -> float:
        """The queries that a check may take before there is anything to certify."""
        return min(self.spare, repeats.FIRST_SHARE * self.budget)

    @contextlib.contextmanager
    def checking(self) -> Iterator[None]:
        """Charge queries to the checks, on top of those that are promised."""
        phase, self.phase, promised = self.phase, "checks", self.committed - self.queries
        try:
            yield
        finally:
            self.phase, self._promised = phase, self.queries + promised

    def charge(self, queries: int) -> None:
        self.queries += queries
        self.unsettled += queries
        self.phases[self.phase] += queries

    def settle(self, peak: float) -> None:
        """Accept the queries charged so far, given the largest |f| among them, or raise."""
        self.check(peak)
        if self._bar is not None:
            self._bar.update(self.unsettled)
        self.unsettled = 0

    def check(self, peak: float) -> None:
        if not math.isfinite(peak):
            what = "NaN" if math.isnan(peak) else "infinity"
            raise ValueError(f"f returned {what} at a queried point; make it finite everywhere")
        if peak > self.bound * (1 + _BOUND_SLACK):
            bound = _suggested_bound(peak)
            remedy = f"set bound to at least the largest |f|, such as bound={bound:g}"
            if not self._needs_bound:
                remedy += ", or pass bound=None to do without one"
            if peak == 2**32:
                remedy = "an unsigned 1 - 2 * bit wraps around to that, so return a bool instead"
            raise ValueError(
                f"f returned values of magnitude up to {peak:.7g}, beyond bound={self.bound:g}; "
                + remedy
            )

    def open(self) -> None:
        if not self._progress:
            return
        from tqdm.auto import tqdm  # importing it looks for a notebook, so wait until it is wanted

        in_notebook = type(sys.stderr).__module__.startswith(("ipykernel", "google.colab"))
        hidden = not (in_notebook or (sys.stderr and sys.stderr.isatty()))
        self._bar = tqdm(
            unit=" queries", unit_scale=True, delay=_QUIET_SECONDS, leave=False, disable=hidden
        )

    def expect(self, queries: int) -> None:
        """Tell the progress bar the total, where it is known."""
        if self._bar is not None:
            self._bar.total = queries

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
