"""Running the searches of many outputs over shared queries. One output is the simplest case.

Each search is a generator of requests, which pass through the stages of `_Stage`. The scheduler
serves the earliest stage that any output is at, with one batch of queries for all that can use it.
Outputs that are further on wait, so that they can share the later stages too.
"""

import enum
import math
from collections.abc import Collection, Generator
from typing import Any, NamedTuple

from jaxfourier._certify import audit, freshness, sampler, verdicts
from jaxfourier._certify.heavy import HeavyClaim, Passed
from jaxfourier._certify.sampler import Hypothesis, Points, Sampler, Sketches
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
from jaxfourier._search.hashed import actions, search, state
from jaxfourier._search.hashed.actions import Action
from jaxfourier._search.hashed.rounds import Rounds
from jaxfourier._search.hashed.search import CUTOFF, Ready, Request
from jaxfourier._search.stopping import keeping_work

_OVERRUN = 8  # a search with no budget gives up at this many times the predicted queries
_BUDGET_IS_SHORT = 1 / 2  # the share of a budget past which easy outputs finish before the rest
_CHEAP = 1 / 16  # a waiting request that takes at most this share of the budget is easy
_GIVEN_UP = Verdict(
    Outcome.FAILED_TEST,
    f"nothing passed the test in {_OVERRUN} times the predicted queries; check that f gives each "
    "point one value, or pass budget= to go on",
)


class Finding(NamedTuple):
    """What the search of one output ended with."""

    measured: Measured
    verdict: Verdict
    frontier: tuple[int, ...]
    share: float = verdicts.REPORTED  # if uncertified, terms of this times θ or more are reported
    gap: float = 0.0  # the largest difference that the audit saw between two answers at one point


def run(
    oracle: Oracle,
    stream: Stream,
    theta: float,
    delta: float,
    saved: Checkpoint,
    patience: float = math.inf,
) -> list[Finding]:
    """Search every output, as many together as the device has the memory for. They split δ.

    `patience` is a count of the whole run's queries. An output that would pass it is given up,
    unless only its values are left to measure.
    """
    guessing, testing = freshness.streams(stream)
    shapes, count = Shapes.for_search(oracle.sizing, theta, oracle.ledger.budget), len(saved.starts)
    samples = Sampler(oracle, testing, shapes)
    programs = sketch.programs, state.programs, sampler.programs, tables.programs
    findings: dict[int, Finding] = {}
    group = None
    with keeping_work(oracle) as ending, compiling(shapes, *programs) as start_compiling:
        oracle.ledger.first_values_checked.add_done_callback(lambda _: start_compiling())
        for first in range(0, count, shapes.outputs):
            starts = dict(list(enumerate(saved.starts))[first : first + shapes.outputs])
            rounds = Rounds.begin(oracle, guessing, shapes, starts)
            group = _Scheduler(oracle, rounds, samples, saved, theta, delta, patience)
            group.finish()
            findings |= group.findings(ending.verdict)
    if len(findings) < count:
        oracle.wait(())
        findings |= group.findings(ending.verdict) if group else {}
    unbegun = (
        Finding(Measured(o.empty_spectrum, 0.0, math.nan), ending.verdict, ())
        for o in oracle.outputs
    )
    return [findings.get(j, finding) for j, finding in enumerate(unbegun)]


class _Stage(enum.IntEnum):
    """The stages of one output, in order. The last three are named as their phase in the ledger."""

    SEARCHING, READY, RESIDUAL, COMPLETENESS, VALUES = range(5)

    @classmethod
    def of(cls, request: Request) -> "_Stage":
        if isinstance(request, Sketches):
            return cls.VALUES if request.wanted else cls.COMPLETENESS
        if isinstance(request, Points):
            return cls.RESIDUAL
        return cls.READY if isinstance(request, Ready) else cls.SEARCHING


class _Scheduler:
    """Outputs that are searched together. Each has one request open until it passes or stops."""

    def __init__(
        self,
        oracle: Oracle,
        rounds: Rounds,
        samples: Sampler,
        saved: Checkpoint,
        theta: float,
        delta: float,
        patience: float,
    ) -> None:
        self._oracle, self._rounds, self._sampler, self._saved = oracle, rounds, samples, saved
        self._theta, self._delta, ledger = theta, delta, oracle.ledger
        claim = HeavyClaim(theta, delta / len(oracle.outputs))
        first = search.first_survey(rounds.shapes, rounds.slots, ledger.remaining)
        self._searches: dict[int, Generator[Request, Any, tuple[Hypothesis, Passed]]] = {
            j: search.search(claim, first, samples.limits, lambda: ledger.remaining)
            for j in rounds.each
        }
        self._requests = {j: next(each) for j, each in self._searches.items()}
        self._passed: dict[int, tuple[Hypothesis, Passed]] = {}
        self._audited: dict[int, Finding] = {}
        self._stopped: dict[int, Verdict] = {}
        # A caller who gives a budget has said how long to go on.
        if ledger.budget == math.inf:
            overrun = _OVERRUN * cost.hashed_queries(oracle.n, theta, claim.delta)
            patience = min(patience, ledger.requested + overrun)
        self._last_query = patience

    def finish(self) -> None:
        """Serve requests until every output has passed or stopped, then audit those that passed."""
        while self._requests:
            outputs = self._next()
            try:
                answers = self._serve(outputs)
            except Stopped as stop:
                # Stop only the most expensive requests, since the rest may still fit.
                queries = self._cost(outputs)
                self._stop(
                    [j for j in outputs if self._cost([j]) == queries] or outputs, stop.verdict
                )
                continue
            for j, answer in answers.items():
                try:
                    self._requests[j] = self._searches[j].send(answer)
                except StopIteration as end:
                    self._passed[j] = end.value
                    del self._requests[j]
                except Stopped as stop:
                    self._stop([j], stop.verdict)
        self._audit()

    def findings(self, otherwise: Verdict) -> dict[int, Finding]:
        """Each output's result. One that neither passed nor stopped has the verdict `otherwise`."""
        return {
            j: self._audited.get(j)
            or Finding(
                progress.estimates(self._oracle, self._theta),
                self._stopped.get(j, otherwise),
                progress.frontier,
                share=0.0,
            )
            for j, progress in self._rounds.each.items()
        }

    def _next(self) -> list[int]:
        """The outputs to serve next: those at the earliest stage, as far as the budget allows."""
        ledger, outputs = self._oracle.ledger, self._earliest(self._requests)
        queries = self._cost(outputs)
        if ledger.queries + queries > _BUDGET_IS_SHORT * ledger.budget:
            # These outputs may take all that is left. So first serve each waiting output that is
            # cheap, or that fits the budget now and might not afterwards. If there is none, audit
            # the outputs that have passed, while there are queries for that.
            waiting = {j: self._cost([j]) for j in self._requests.keys() - set(outputs)}
            easy = [
                j
                for j, own in waiting.items()
                if own <= _CHEAP * ledger.budget or own <= ledger.remaining < queries + 2 * own
            ]
            if easy:
                outputs = self._earliest(easy)
            else:
                self._audit()
        outputs.sort(key=lambda j: (self._cost([j]), j))
        while len(outputs) > 1 and self._cost(outputs) > ledger.remaining:
            outputs.pop()
        return sorted(outputs)

    def _earliest(self, outputs: Collection[int]) -> list[int]:
        stages = {j: _Stage.of(self._requests[j]) for j in outputs}
        earliest = min(stages.values())
        return [j for j in outputs if stages[j] == earliest]

    def _cost(self, outputs: list[int]) -> float:
        """The queries that it takes to serve these outputs, which are at one stage, together."""
        requests: list[Any] = [self._requests[j] for j in outputs]
        if isinstance(requests[0], Points | Sketches):
            return self._sampler.cost(requests)
        if isinstance(requests[0], Ready):
            return max(request.queries for request in requests)
        return actions.shared_round(requests).queries

    def _serve(self, outputs: list[int]) -> dict[int, Any]:
        """Carry out these outputs' requests, and return the answer for each that took part."""
        oracle, rounds = self._oracle, self._rounds
        requests: dict[int, Any] = {j: self._requests[j] for j in outputs}
        request, queries = requests[outputs[0]], self._cost(outputs)
        if (
            _Stage.of(request) < _Stage.VALUES
            and oracle.ledger.requested + queries > self._last_query
        ):
            raise Stopped(*_GIVEN_UP)
        if isinstance(request, Action):
            return self._round(actions.shared_round(requests.values()))
        if isinstance(request, Ready):
            self._rounds = rounds.without_tables(oracle, outputs)
            self._sampler.shapes = rounds.shapes
            terms = {j: oracle.outputs[j].units.terms(rounds[j].spectrum(oracle)) for j in outputs}
            return {j: Hypothesis.of(*each) for j, each in terms.items()}
        oracle.ledger.require(int(queries))
        oracle.ledger.phase = _Stage.of(request).name.lower()
        if isinstance(request, Points):
            return self._sampler.points(requests)
        return self._sampler.sketches(requests)

    def _round(self, action: Action) -> dict[int, Any]:
        """Run a round. A `Ready` output joins it if it risks more than the round costs."""
        oracle = self._oracle

        def wants_round(request: Request) -> bool:
            if isinstance(request, Ready):
                return request.at_risk > action.queries
            return isinstance(request, Action)

        willing = (j for j, request in self._requests.items() if wants_round(request))
        outputs = [j for j in willing if self._rounds.can_take(j, action)]
        cutoffs = dict.fromkeys(outputs, CUTOFF * self._theta)
        self._rounds = rounds = self._rounds.advance(oracle, action, cutoffs)
        if self._saved.is_kept:
            self._saved.save({j: rounds[j].spectrum(oracle) for j in outputs})
        return {j: rounds[j].summary for j in outputs}

    def _audit(self) -> None:
        """Audit f for the outputs that have passed. It comes last, to cover all their queries."""
        if not self._passed:
            return
        verdict, gap = audit.certified(self._oracle, self._delta)
        for j, (h, passed) in self._passed.items():
            output, progress = self._oracle.outputs[j], self._rounds[j]
            terms, noise = output.spectrum(h.words, passed.values), passed.noise
            measured = Measured(terms, noise * output.units.scale**2, progress.variance(terms))
            self._audited[j] = Finding(measured, verdict, progress.frontier, gap=gap)
        self._passed = {}

    def _stop(self, outputs: list[int], verdict: Verdict) -> None:
        for j in outputs:
            self._stopped[j] = verdict
            del self._requests[j]
