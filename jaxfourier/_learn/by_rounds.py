"""Learning by the rounds of the hashed search, which read terms of any degree."""

import math

from jaxfourier._certify.learning import Validation
from jaxfourier._core.outcome import Outcome, Stopped
from jaxfourier._core.randomness import Stream
from jaxfourier._core.spectrum import Spectrum
from jaxfourier._kernels import sketch
from jaxfourier._kernels.compiler import compiling
from jaxfourier._kernels.shapes import COLUMNS, Shapes
from jaxfourier._query.oracle import Oracle
from jaxfourier._search.checkpoint import Checkpoint
from jaxfourier._search.hashed import policy, state
from jaxfourier._search.hashed.policy import Goal
from jaxfourier._search.hashed.rounds import Search

_FINEST_CLASS = 1 / 64  # the θ whose size class a search starts in; most pass long before it
_FIRST_THETA = 0.5


def learn(
    oracle: Oracle,
    validation: Validation,
    stream: Stream,
    start: Spectrum | None,
    saved: Checkpoint,
    reserve: int,
) -> Spectrum | None:
    """Go on until a hypothesis passes, or only `reserve` queries are left. Returns the last one.

    Whenever nothing of size θ is left, θ is halved, which doubles the guess L1 = ε/2θ.
    """
    epsilon, theta, spread = validation.epsilon, _FIRST_THETA, 1.0
    shapes, spectrum = _shapes(oracle, epsilon), None
    with compiling(shapes, sketch.programs, state.programs) as start_compiling:
        start_compiling()
        search = Search.begin(oracle, stream, shapes, start)
        while True:
            goal = Goal(theta * spread, min(theta / 4, epsilon / 8) * spread)
            try:
                search = search.advance(oracle, goal, reserve)
            except Stopped as stop:
                if stop.verdict.outcome is not Outcome.OUT_OF_BUDGET:
                    raise
                return spectrum
            if search.course.descents:
                continue
            if search.course.settled:
                theta = max(theta / 2, 1e-9)
            spectrum = search.hypothesis(oracle)
            saved.save(spectrum)
            if validation.examine(spectrum):
                return spectrum
            # A first look may miss f's rare values, so its spread is tracked as it goes.
            spread = math.sqrt(search.variance(oracle, spectrum)) / oracle.units.scale or spread


def shows_long_terms(oracle: Oracle, stream: Stream, known: Spectrum, queries: float) -> bool:
    """Whether surveys of this many queries show a term that is no neighbour of a known one."""
    shapes, goal = _shapes(oracle, 0.0), Goal(_FIRST_THETA / 2, _FIRST_THETA / 8)
    last = oracle.ledger.queries + queries
    with compiling(shapes, sketch.programs, state.programs) as start_compiling:
        start_compiling()
        # So small a table could not fit more terms.
        search = Search.begin(oracle, stream, shapes, known.top(COLUMNS))
        while not search.course.descents:
            room = last - oracle.ledger.queries
            if policy.next_action(search.course, goal, math.inf).queries(oracle.n) > room:
                return False
            search = search.advance(oracle, goal)
    return True


def _shapes(oracle: Oracle, epsilon: float) -> Shapes:
    return Shapes.for_search(oracle.sizing, max(epsilon, _FINEST_CLASS), oracle.ledger.budget)
