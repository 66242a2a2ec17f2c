"""A host function's answers, batch by batch: each is booked, and some are asked again."""

import contextlib
import functools
import math

import numpy as np

from jaxfourier._core.randomness import Stream
from jaxfourier._core.space import Space
from jaxfourier._core.storage import Names
from jaxfourier._host import independence, repeats
from jaxfourier._host.cache import Cache
from jaxfourier._host.kept import Kept
from jaxfourier._host.repeats import Harmless, Limits
from jaxfourier._host.target import HostTarget
from jaxfourier._kernels import bits
from jaxfourier._query.ledger import Ledger

# A random f is asked in so many batches, so that a draw which one of them shares weighs little.
_BATCHES, _LEAST_ROWS = 256, 8
_LEAST_PAIRS = 32  # of batches in its audit, so that it meets a fault at a few of the points
_NOISE_SHARE = 1 / 8  # of its queries go to that audit
_SUSPICIOUS, _FURTHER_PAIRS = 3, 64  # evidence for which the audit goes on, and how far
_ROUNDING = 1e-5  # of the bound: rounding may follow a row's place, and so look like old noise
_USUAL = 1024  # answers that show the spread of a fixed f
UNEVEN_AUDIT = 3  # the most queries for each point of an audit, where chances are unequal


class Caller:
    """Calls f on packed points, and gives float64[points, outputs]."""

    def __init__(self, target: HostTarget, space: Space, ledger: Ledger) -> None:
        self.target, self.space, self.n, self.ledger = target, space, space.bits, ledger
        self.outputs = 0  # until f has answered
        self.columns: Names = None

    def query(self, points: np.ndarray, cache: Cache | None = None) -> np.ndarray:
        """Book the points, whether f or its cache answers them."""
        self.ledger.require(len(points))
        self.ledger.charge(len(points))
        values = cache.answer(points, self.n, self.call) if cache else self.call(points)
        self.ledger.settle(float(np.abs(values).max()))
        return values

    def call(self, points: np.ndarray) -> np.ndarray:
        values, self.columns = self.target.evaluate(points, self.n)
        if self.outputs not in (0, values.shape[1]):
            raise ValueError(
                f"the function gave {self.outputs} values for each row, and then "
                f"{values.shape[1]}; return an array of shape (rows, outputs)"
            )
        self.outputs = values.shape[1]
        return values


class FixedAnswers:
    """A point goes to the answers kept in this call, then to the cache, and then to f.

    It counts as a query unless the kept answers have it.
    """

    def __init__(self, caller: Caller, harmless: Harmless, stream: Stream) -> None:
        self._caller, self._harmless, self._rng = caller, harmless, stream.generator()
        self._kept, self._is_checked = Kept(caller.n), False
        # f may have changed since the last call, so it must match the file again.
        self.cache = caller.target.cache and Cache(caller.target.cache.path, harmless)

    def most_queries(self, points: int) -> int:
        """What so many points can cost. On a small cube, that is what is not yet known."""
        cube = 2**self._caller.n
        fits = self._kept.holds(cube + self._caller.target.batch_size)
        return min(points, cube - self._kept.count) if fits else points

    def ask(self, points: np.ndarray, checks: bool = True) -> np.ndarray:
        ledger, size, parts = self._caller.ledger, self._caller.target.batch_size, []
        query = functools.partial(self._caller.query, cache=self.cache)
        for batch in np.split(points, range(size, len(points), size)):
            before = ledger.queries
            parts.append(self._kept.answer(batch, query))
            ledger.reused += len(batch) - (ledger.queries - before)
            if checks and not self._is_checked:
                self._is_checked = True
                queries = min(repeats.FIRST_POINTS, ledger.for_checks)
                self.audit(int(queries / self.audit_queries(1)))
        return np.concatenate(parts)

    def audit_queries(self, points: int) -> int:
        return points if self._caller.space.is_even else UNEVEN_AUDIT * points

    def audit(self, points: int, booked: bool = True) -> float:
        """Ask f itself again, for some of the answers so far. Returns the gap that they show."""
        if not points:
            return 0.0
        gap = self._ask_again(*self._kept.sample(points, self._rng), booked)
        if self._caller.space.is_even:
            return gap
        # A few points may hold most of the chance, so more are drawn by it.
        drawn = bits.trimmed(self._caller.space.draw(self._rng, points), self._caller.n)
        with self._caller.ledger.checking():
            values = self.ask(drawn, checks=False)
        return max(gap, self._ask_again(drawn, values, booked))

    def _ask_again(self, asked: np.ndarray, values: np.ndarray, booked: bool) -> float:
        usual = np.r_[values, self._kept.sample(min(self._kept.count, _USUAL), self._rng)[1]]
        limits, caller = Limits(self._harmless, self._caller.ledger.bound, usual), self._caller
        cache = self.cache if self.cache and self.cache.served else None
        with (
            caller.ledger.checking(),
            cache.blamed(caller.call, asked, values) if cache else contextlib.nullcontext(),
        ):
            return limits.ask_again(caller.query if booked else caller.call, asked, values)


class RandomAnswers:
    """Every point goes to f. All through the run, pairs of batches test that its noise is fresh."""

    def __init__(self, caller: Caller, harmless: Harmless, stream: Stream) -> None:
        self._caller, self._rng = caller, stream.generator()
        self._harmless = harmless
        self._evidence, self._spent = np.zeros(()), 0
        self._suspect = -math.inf, np.zeros(0)  # the most evidence from one pair, and its point

    def most_queries(self, points: int) -> int:
        return points

    def ask(self, points: np.ndarray, checks: bool = True) -> np.ndarray:
        ledger, size = self._caller.ledger, min(self._rows, self._caller.target.batch_size)
        parts = list(map(self._caller.query, np.split(points, range(size, len(points), size))))
        due = min(repeats.FIRST_SHARE * ledger.queries - self._spent, ledger.spare)
        self._test(int(due // (4 * self._rows)) * checks)
        return np.concatenate(parts)

    def audit_queries(self, points: int) -> int:
        """No answer is wrong by itself, so the audit's size follows from the run's."""
        wanted = max(_LEAST_PAIRS * 4 * _LEAST_ROWS, _NOISE_SHARE * self._caller.ledger.queries)
        return 4 * self._rows * max(0, math.ceil((wanted - self._spent) / (4 * self._rows)))

    def audit(self, points: int) -> float:
        self._test(self.audit_queries(points) // (4 * self._rows))
        for _ in range(_FURTHER_PAIRS):
            if self._evidence.max() < _SUSPICIOUS + math.log(self._caller.outputs):
                break
            self._caller.ledger.require_for_audit(4 * self._rows)
            self._test_at(self._suspect[1])
        return 0.0

    @property
    def _rows(self) -> int:
        """Of a batch. Those of the test have twice as many."""
        return max(_LEAST_ROWS, self._caller.ledger.committed // _BATCHES)

    def _test(self, pairs: int) -> None:
        for point in self._caller.space.draw(self._rng, pairs):
            self._test_at(point)

    def _test_at(self, point: np.ndarray) -> None:
        batch = np.tile(point, (2 * self._rows, 1))
        with self._caller.ledger.checking():
            first, second = self._caller.query(batch), self._caller.query(batch)
        bound = self._caller.ledger.bound
        size = bound if bound < math.inf else np.abs([first, second]).max()
        evidence = independence.evidence(first, second, max(self._harmless.mean, _ROUNDING * size))
        self._evidence, self._spent = self._evidence + evidence, self._spent + 2 * len(batch)
        if evidence.max() > self._suspect[0]:
            self._suspect = evidence.max(), point
        independence.check(self._evidence)
