"""The hashed search under its certificate: rounds until h looks whole, then a test, and again."""

import dataclasses
import functools
import math
from typing import NamedTuple

from jaxfourier._certify import freshness, heavy, verdicts
from jaxfourier._certify.heavy import Certificate, Guess, Passed
from jaxfourier._certify.sizes import QUERIES_PER_ENERGY
from jaxfourier._core.outcome import Outcome, Stopped, Verdict
from jaxfourier._core.randomness import Stream
from jaxfourier._core.results import Measured
from jaxfourier._kernels import sketch
from jaxfourier._kernels.compiler import compiling
from jaxfourier._kernels.shapes import Shapes
from jaxfourier._query import tables
from jaxfourier._query.oracle import Oracle
from jaxfourier._search import cost
from jaxfourier._search.checkpoint import Checkpoint
from jaxfourier._search.hashed import policy, state
from jaxfourier._search.hashed.policy import Goal
from jaxfourier._search.hashed.rounds import Searches
from jaxfourier._search.stopping import keeping_work

FLOOR = 1 / 4  # of θ: the search keeps no smaller term

# A search gives up once it has spent this many times the prediction and keeps getting nowhere.
_OVERRUN, _SETBACKS = 4, 3
_SHARING = 3  # outputs in step may take this many times as much as one
# Before the search passes the first share of a budget, it certifies the outputs that are ready and
# whose tests would take under the second.
_RUNNING_SHORT, _CHEAP = 1 / 2, 1 / 16
_GIVEN_UP = Verdict(
    Outcome.FAILED_TEST,
    "nothing passed the test in several times the predicted queries; check that f gives each "
    "point one value, or pass budget= to go on",
)


class Finding(NamedTuple):
    """What the search of one output ended with."""

    measured: Measured
    verdict: Verdict
    frontier: tuple[int, ...]
    share: float = verdicts.REPORTED  # of θ, from which a term is reported
    gap: float = 0.0  # that the audit saw


def search(
    oracle: Oracle, stream: Stream, theta: float, delta: float, saved: Checkpoint
) -> list[Finding]:
    """Search every output, as many in step as the device has the memory for."""
    guessing, testing = freshness.streams(stream)
    shapes, count = Shapes.for_search(oracle.sizing, theta, oracle.ledger.budget), len(saved.starts)
    certificate = Certificate(oracle, testing, theta, delta, shapes)
    programs = sketch.programs, state.programs, heavy.programs, tables.programs
    findings: dict[int, Finding] = {}
    run = None
    with keeping_work(oracle) as ending, compiling(shapes, *programs) as start_compiling:
        oracle.ledger.under_way.add_done_callback(lambda _: start_compiling())
        for first in range(0, count, shapes.outputs):
            starts = dict(list(enumerate(saved.starts))[first : first + shapes.outputs])
            run = _Run(oracle, certificate, saved, Searches.begin(oracle, guessing, shapes, starts))
            run.finish()
            findings |= run.findings(ending.verdict)
    if len(findings) < count:
        oracle.wait(())
        findings |= run.findings(ending.verdict) if run else {}
    unbegun = (
        Finding(Measured(o.nothing, 0.0, math.nan), ending.verdict, ()) for o in oracle.outputs
    )
    return [findings.get(j, finding) for j, finding in enumerate(unbegun)]


class _Run:
    """Outputs that go in step. One that is ready waits, so that all share the certificate's points.

    Each output is open, then passed, then proved, unless it is stopped on the way.
    """

    def __init__(
        self, oracle: Oracle, certificate: Certificate, saved: Checkpoint, searches: Searches
    ) -> None:
        self._oracle, self._certificate, self._saved = oracle, certificate, saved
        self._searches, self._open = searches, set(searches.each)
        self._theta, self._delta, _ = certificate.attempts[0]
        self._passed: dict[int, Passed] = {}
        self._proved: dict[int, Finding] = {}
        self._stopped: dict[int, Verdict] = {}
        self._asked_before, self._has_spared = oracle.ledger.asked, False

    def finish(self) -> None:
        while self._open:
            ready = [j for j in sorted(self._open) if self._searches[j].course.settled]
            searching = sorted(self._open.difference(ready))
            try:
                if searching:
                    self._search(searching, ready)
                elif self._passed or any(map(self._is_affordable, ready)):
                    self._attempt(ready)
                else:  # the rest of the budget does more for the estimates than for a test
                    for j in ready:
                        course = dataclasses.replace(self._searches[j].course, settled=False)
                        self._searches = self._searches.with_course(j, course)
            except Stopped as stop:
                self._stop(searching or ready, stop.verdict)
        self._measure()

    def findings(self, otherwise: Verdict) -> dict[int, Finding]:
        return {
            j: self._proved.get(j)
            or Finding(
                search.estimates(self._oracle, self._theta),
                self._stopped.get(j, otherwise),
                search.course.frontier,
                share=0.0,
            )
            for j, search in self._searches.each.items()
        }

    def _search(self, outputs: list[int], ready: list[int]) -> None:
        if hopeless := [j for j in outputs if self._is_hopeless(j)]:
            self._stop(hopeless, _GIVEN_UP)
            return
        oracle, before, goals = self._oracle, self._searches, {j: self._goal(j) for j in outputs}
        if (ready or self._passed) and not self._has_spared and self._is_running_short(goals):
            self._spare(ready)
            return
        self._searches = after = before.advance(
            oracle, goals | {j: self._goal(j) for j in ready}, riders=ready
        )
        if self._saved.is_kept:
            self._saved.save(
                {j: after[j].spectrum(oracle) for j in self._open if after[j] is not before[j]}
            )

    def _goal(self, output: int) -> Goal:
        attempt, shapes = self._certificate.attempts[output], self._certificate.shapes
        surcharge = functools.partial(attempt.surcharge, shapes)
        outputs = len(self._searches.each)
        return Goal(self._theta, FLOOR * self._theta, surcharge, outputs, attempt.failures)

    def _is_hopeless(self, output: int) -> bool:
        """A caller who gives a budget has said how long to go on."""
        ledger, course = self._oracle.ledger, self._searches[output].course
        predicted = cost.hashed_queries(self._oracle.n, self._theta, self._delta)
        predicted *= min(len(self._searches.each), _SHARING)
        return (
            course.stalls + self._certificate.attempts[output].failures >= _SETBACKS
            and ledger.budget == math.inf
            and ledger.asked - self._asked_before > _OVERRUN * predicted
        )

    def _is_affordable(self, output: int) -> bool:
        course = self._searches[output].course
        trial = self._certificate.attempts[output].trial(1 + course.terms, course.residual, 0.0)
        return trial.least_queries <= self._oracle.ledger.remaining

    def _is_running_short(self, goals: dict[int, Goal]) -> bool:
        ledger = self._oracle.ledger
        if ledger.budget == math.inf:
            return False
        action, *_ = self._searches.next_actions(goals, ledger.remaining).values()
        return ledger.queries + action.queries(self._oracle.n) > _RUNNING_SHORT * ledger.budget

    def _spare(self, ready: list[int]) -> None:
        """Certify the easy outputs now, in case the hard ones take the rest of the budget."""
        self._has_spared = True
        most = _CHEAP * self._oracle.ledger.budget * self._theta**2 / QUERIES_PER_ENERGY
        if cheap := [j for j in ready if self._searches[j].course.residual <= most]:
            self._attempt(cheap)
        self._measure()

    def _attempt(self, outputs: list[int]) -> None:
        searches, certificate = self._searches, self._certificate
        guesses = {
            j: Guess(search.spectrum(self._oracle), search.course.residual, search.course.largest)
            for j, search in zip(outputs, map(searches.each.__getitem__, outputs), strict=True)
        }
        certificate.shapes = searches.shapes
        goals = {j: self._goal(j) for j in outputs}
        self._searches = searches.without_tables(outputs)
        results = certificate.attempt(guesses)
        for j in outputs:
            if (result := results.get(j)) is None:
                course = policy.look_closer(searches[j].course, goals[j])
                self._searches = self._searches.with_course(j, course)
            elif isinstance(result, Passed):
                self._passed[j] = result
                self._open.remove(j)
            else:
                self._stop([j], result)

    def _measure(self) -> None:
        passed, self._passed = self._passed, {}
        values = self._certificate.measure(passed) if passed else {}
        for j, (terms, noise, (verdict, gap)) in values.items():
            search = self._searches[j]
            measured = Measured(terms, noise, search.variance(terms))
            self._proved[j] = Finding(measured, verdict, search.course.frontier, gap=gap)
        if unpaid := [j for j in passed if j not in values]:
            self._stop(unpaid, self._oracle.ledger.out_of_budget())

    def _stop(self, outputs: list[int], verdict: Verdict) -> None:
        self._open.difference_update(outputs)
        self._stopped |= dict.fromkeys(outputs, verdict)
