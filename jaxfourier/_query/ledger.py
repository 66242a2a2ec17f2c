"""The ledger of a run: its queries, its budget, the bound on values, and the progress bar.

A *run* is one call of a public function, and each point at which it evaluates f is a *query*.
"""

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

_BOUND_SLACK = 4e-6  # float32's rounding may carry f past its bound by this share
# Memoised answers cost no budget, so a run on a small cube might never end. It is stopped once it
# has requested this many times its budget.
_MAX_REQUESTS_PER_BUDGET = 1024
_PROGRESS_DELAY = 5  # seconds; a shorter run shows no progress bar


def _suggested_bound(max_abs: float) -> float:
    """A round number well over the values seen, since later points may give more."""
    return float(f"{2 * max_abs:.0e}")


class Ledger:
    """Counts a run's queries against its budget, and checks f's values against `bound`.

    A query goes through three steps. `require` reserves budget for it, `charge` counts it when it
    is queued, and `settle` checks its value once that has reached the host.
    """

    def __init__(
        self,
        bound: float = math.inf,
        budget: int | None = None,
        needs_bound: bool = True,
        progress: bool = False,
    ) -> None:
        self.bound, self._needs_bound, self._progress = bound, needs_bound, progress
        self.budget = math.inf if budget is None else checks.integer("budget", budget, 1)
        self.queries = self.unsettled = 0  # queries charged, and those of them not yet settled
        self.phase = "checks"  # the key of `phases` to which queries are now charged
        self.phases: collections.Counter[str] = collections.Counter()
        self.reused = 0  # points answered from the memo, which are not queries
        self._reserved = 0  # what `queries` will be once all reserved queries are made
        # Completed once f's first values have kept within the bound. Work that a wrong bound would
        # waste, such as compiling a search, can wait for it.
        self.first_values_checked = Future[None]()
        self._progress_bar: tqdm | None = None

    @property
    def remaining(self) -> float:
        """The queries that may still be made."""
        return min(
            self.budget - self.queries, _MAX_REQUESTS_PER_BUDGET * self.budget - self.requested
        )

    @property
    def requested(self) -> int:
        """The points requested so far: the queries, and those answered from the memo."""
        return self.queries + self.reused

    def require(self, queries: int, leaving: int = 0) -> None:
        """Reserve so many queries, or raise `Stopped` if fewer than `leaving` would then remain."""
        if queries + leaving > self.remaining:
            raise Stopped(*self.out_of_budget())
        self._reserved = max(self._reserved, self.queries + queries)

    def out_of_budget(self) -> Verdict:
        reason = f"the budget of {self.budget:,} queries ran out; raise budget"
        return Verdict(Outcome.OUT_OF_BUDGET, reason)

    def require_for_audit(self, queries: int) -> None:
        """Raise `Stopped`, saying how much more is needed, if the budget cannot cover an audit."""
        if (shortfall := queries - (self.budget - self.queries)) > 0:
            shortfall += 2 * repeats.FIRST_POINTS  # a larger budget has a longer first check
            reason = (
                "the budget left no room for the audit that f repeats itself; "
                f"raise budget by {shortfall:,}"
            )
            raise Stopped(Outcome.OUT_OF_BUDGET, reason)

    @property
    def committed(self) -> int:
        """The queries that have been made or reserved."""
        return max(self._reserved, self.queries)

    @property
    def spare(self) -> float:
        """The budget that is neither spent nor reserved."""
        return self.budget - self.committed

    @property
    def for_checks(self) -> float:
        """The most queries that a check of f may take before there is a result to certify."""
        return min(self.spare, repeats.CHECK_SHARE * self.budget)

    @contextlib.contextmanager
    def checking(self) -> Iterator[None]:
        """Charge this block's queries to the phase "checks", on top of those that are reserved."""
        phase, self.phase, reserved = self.phase, "checks", self.committed - self.queries
        try:
            yield
        finally:
            self.phase, self._reserved = phase, self.queries + reserved

    def charge(self, queries: int) -> None:
        self.queries += queries
        self.unsettled += queries
        self.phases[self.phase] += queries

    def settle(self, max_abs: float) -> None:
        """Accept the queries charged so far, given the largest |f| among them, or raise."""
        self.check(max_abs)
        if self._progress_bar is not None:
            self._progress_bar.update(self.unsettled)
        self.unsettled = 0

    def check(self, max_abs: float) -> None:
        """Raise unless this largest |f| is finite and within the bound."""
        if not math.isfinite(max_abs):
            what = "NaN" if math.isnan(max_abs) else "infinity"
            raise ValueError(f"f returned {what} at a queried point; make it finite everywhere")
        if max_abs > self.bound * (1 + _BOUND_SLACK):
            bound = _suggested_bound(max_abs)
            remedy = f"set bound to at least the largest |f|, such as bound={bound:g}"
            if not self._needs_bound:
                remedy += ", or pass bound=None to do without one"
            if max_abs == 2**32:
                remedy = "an unsigned 1 - 2 * bit wraps around to that, so return a bool instead"
            raise ValueError(
                f"f returned values of magnitude up to {max_abs:.7g}, beyond bound={self.bound:g}; "
                + remedy
            )

    def open(self) -> None:
        """Start the progress bar, if one is wanted."""
        if not self._progress:
            return
        from tqdm.auto import tqdm  # importing it looks for a notebook, so wait until it is wanted

        in_notebook = type(sys.stderr).__module__.startswith(("ipykernel", "google.colab"))
        hidden = not (in_notebook or (sys.stderr and sys.stderr.isatty()))
        self._progress_bar = tqdm(
            unit=" queries", unit_scale=True, delay=_PROGRESS_DELAY, leave=False, disable=hidden
        )

    def expect(self, queries: int) -> None:
        """Tell the progress bar how many queries the run will make in all."""
        if self._progress_bar is not None:
            self._progress_bar.total = queries

    def close(self) -> None:
        if self._progress_bar is not None:
            self._progress_bar.close()
