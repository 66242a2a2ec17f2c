"""Calling a host function batch by batch, with the checks that its answers can be trusted.

Points are packed, uint32[points, words], and values are float64[points, outputs].
"""

import contextlib
import functools
import math

import numpy as np

from jaxfourier._core.checks import Names
from jaxfourier._core.randomness import Stream
from jaxfourier._core.space import Space
from jaxfourier._host import independence, repeats
from jaxfourier._host.cache import Cache
from jaxfourier._host.memo import Memo
from jaxfourier._host.repeats import AllowedGap, GapTest
from jaxfourier._host.target import HostTarget, in_batches
from jaxfourier._kernels import bits
from jaxfourier._query.ledger import Ledger

# A random f gets a run's queries in about this many batches, so that any noise which the rows of
# one batch share has little effect on a mean.
_BATCHES_PER_RUN, _MIN_ROWS = 256, 8
# Its noise is tested on *pairs*: two batches that repeat one point. See `independence`.
_MIN_PAIRS = 32  # the fewest pairs in an audit, so that a fault at only some points is met
_NOISE_TEST_SHARE = 1 / 8  # the share of a certified run's queries that goes to this test
# If a log e-value exceeds `_SUSPICIOUS_LOG_E`, the audit tests more pairs at the worst point.
_SUSPICIOUS_LOG_E, _MAX_EXTRA_PAIRS = 3, 64
# Differences below this share of the bound are ignored. Rounding can depend on a row's position in
# its batch, and would then look like noise that repeats.
_IGNORED_SHARE = 1e-5
_REFERENCE_ANSWERS = 1024  # memoised answers from which an audit estimates f's standard deviation
# Under a distribution that is not uniform, each point of an audit costs up to three queries: one
# for a memoised point, and two for a point that is drawn from the distribution.
UNEVEN_AUDIT_COST = 3


class Caller:
    """Calls f, and checks that its number of outputs never changes."""

    def __init__(self, target: HostTarget, space: Space, ledger: Ledger) -> None:
        self.target, self.space, self.n, self.ledger = target, space, space.bits, ledger
        self.outputs = 0  # 0 until f has answered
        self.columns: Names = None

    def query(self, points: np.ndarray, cache: Cache | None = None) -> np.ndarray:
        """Charge the points to the ledger, and return their values, from f or from the cache."""
        self.ledger.require(len(points))
        self.ledger.charge(len(points))
        values = cache.answer(points, self.n, self.call) if cache else self.call(points)
        self.ledger.settle(float(np.abs(values).max()))
        return values

    def call(self, points: np.ndarray) -> np.ndarray:
        """Return f's own values, without charging the ledger."""
        values, self.columns = self.target.evaluate(points, self.n)
        if self.outputs not in (0, values.shape[1]):
            raise ValueError(
                f"the function gave {self.outputs} values for each row, and then "
                f"{values.shape[1]}; return an array of shape (rows, outputs)"
            )
        self.outputs = values.shape[1]
        return values


class FixedAnswers:
    """The answers of a deterministic f: from the memo, or else the cache file, or else f itself.

    Every point that the memo lacks counts as a query, so the cache changes no result.
    """

    def __init__(self, caller: Caller, allowed_gap: AllowedGap, stream: Stream) -> None:
        self._caller, self._allowed_gap, self._rng = caller, allowed_gap, stream.generator()
        self._memo, self._is_checked = Memo(caller.n), False
        # A new `Cache` compares f with the file again, in case f has changed between calls.
        self.cache = caller.target.cache and Cache(caller.target.cache.path, allowed_gap)

    def most_queries(self, points: int) -> int:
        """The most queries that so many points can cost. Fewer if the memo holds the whole cube."""
        cube = 2**self._caller.n
        fits = self._memo.holds(cube + self._caller.target.batch_size)
        return min(points, cube - self._memo.count) if fits else points

    def ask(self, points: np.ndarray, checks: bool = True) -> np.ndarray:
        """Return f's values. With `checks`, a short audit follows the run's first batch."""
        ledger, size, parts = self._caller.ledger, self._caller.target.batch_size, []
        query = functools.partial(self._caller.query, cache=self.cache)
        for batch in in_batches(points, size):
            before = ledger.queries
            parts.append(self._memo.answer(batch, query))
            ledger.reused += len(batch) - (ledger.queries - before)
            if checks and not self._is_checked:
                self._is_checked = True
                queries = min(repeats.FIRST_POINTS, ledger.for_checks)
                self.audit(int(queries / self.audit_queries(1)))
        return np.concatenate(parts)

    def audit_queries(self, points: int) -> int:
        """The most queries that an audit of so many points costs."""
        return points if self._caller.space.is_uniform else UNEVEN_AUDIT_COST * points

    def audit(self, points: int, charged: bool = True) -> float:
        """Evaluate f again at random memoised points, and return the gap, as `GapTest.gap` does."""
        if not points:
            return 0.0
        gap = self._requery(*self._memo.sample(points, self._rng), charged)
        if self._caller.space.is_uniform:
            return gap
        # A few points may hold most of the probability, and a uniform sample of the memo could miss
        # them. So as many more are drawn from the distribution.
        drawn = bits.trimmed(self._caller.space.draw(self._rng, points), self._caller.n)
        with self._caller.ledger.checking():
            values = self.ask(drawn, checks=False)
        return max(gap, self._requery(drawn, values, charged))

    def _requery(self, points: np.ndarray, values: np.ndarray, charged: bool) -> float:
        """Evaluate f itself at points that have these values already, and return the gap."""
        caller = self._caller
        _, others = self._memo.sample(min(self._memo.count, _REFERENCE_ANSWERS), self._rng)
        test = GapTest(self._allowed_gap, caller.ledger.bound, np.r_[values, others])
        cache = self.cache if self.cache and self.cache.served else None  # it may be at fault
        with (
            caller.ledger.checking(),
            cache.diagnosing(caller.call, points, values) if cache else contextlib.nullcontext(),
        ):
            return test.requery(caller.query if charged else caller.call, points, values)


class RandomAnswers:
    """The answers of a random f: every point goes to f, whose noise is tested throughout."""

    def __init__(self, caller: Caller, allowed_gap: AllowedGap, stream: Stream) -> None:
        self._caller, self._rng = caller, stream.generator()
        self._allowed_gap = allowed_gap
        self._log_e, self._test_queries = np.zeros(()), 0  # totals over all pairs of batches so far
        self._suspect = -math.inf, np.zeros(0)  # the largest log e-value of one pair, and its point

    def most_queries(self, points: int) -> int:
        return points

    def ask(self, points: np.ndarray, checks: bool = True) -> np.ndarray:
        """Return f's values. With `checks`, `CHECK_SHARE` of the run goes to testing the noise."""
        ledger, size = self._caller.ledger, min(self._rows, self._caller.target.batch_size)
        parts = list(map(self._caller.query, in_batches(points, size)))
        due = min(repeats.CHECK_SHARE * ledger.queries - self._test_queries, ledger.spare)
        self._test(int(due // self._pair_cost) * checks)
        return np.concatenate(parts)

    def audit_queries(self, points: int) -> int:
        """The queries that the noise test still needs. They depend on the run, not on `points`."""
        wanted = max(_MIN_PAIRS * 4 * _MIN_ROWS, _NOISE_TEST_SHARE * self._caller.ledger.queries)
        return self._pair_cost * max(0, math.ceil((wanted - self._test_queries) / self._pair_cost))

    def audit(self, points: int) -> float:
        """Finish the noise test, which raises if it fails. A random f has no gap, so return 0."""
        self._test(self.audit_queries(points) // self._pair_cost)
        for _ in range(_MAX_EXTRA_PAIRS):
            if self._log_e.max() < _SUSPICIOUS_LOG_E + math.log(self._caller.outputs):
                break
            self._caller.ledger.require_for_audit(self._pair_cost)
            self._test_at(self._suspect[1])
        return 0.0

    @property
    def _rows(self) -> int:
        """The rows in an ordinary batch."""
        return max(_MIN_ROWS, self._caller.ledger.committed // _BATCHES_PER_RUN)

    @property
    def _pair_cost(self) -> int:
        """The queries in one test: two batches, each twice the ordinary size."""
        return 4 * self._rows

    def _test(self, pairs: int) -> None:
        for point in self._caller.space.draw(self._rng, pairs):
            self._test_at(point)

    def _test_at(self, point: np.ndarray) -> None:
        batch = np.tile(point, (2 * self._rows, 1))
        with self._caller.ledger.checking():
            first, second = self._caller.query(batch), self._caller.query(batch)
        bound = self._caller.ledger.bound
        size = bound if bound < math.inf else np.abs([first, second]).max()
        ignored = max(self._allowed_gap.mean, _IGNORED_SHARE * size)
        log_e = independence.log_e_values(first, second, ignored)
        self._log_e, self._test_queries = self._log_e + log_e, self._test_queries + 2 * len(batch)
        if log_e.max() > self._suspect[0]:
            self._suspect = log_e.max(), point
        independence.check(self._log_e)
