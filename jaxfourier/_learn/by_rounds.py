"""The stage of `learn` that runs the hashed search's rounds, which read terms of any degree."""

import math
from collections.abc import Mapping

from jaxfourier._certify.learning import Validation
from jaxfourier._core.outcome import Outcome, Stopped
from jaxfourier._core.randomness import Stream
from jaxfourier._core.spectrum import Spectrum
from jaxfourier._kernels import sketch
from jaxfourier._kernels.compiler import compiling
from jaxfourier._kernels.shapes import COLUMNS, Shapes
from jaxfourier._query import tables
from jaxfourier._query.oracle import Oracle
from jaxfourier._search.checkpoint import Checkpoint
from jaxfourier._search.hashed import state
from jaxfourier._search.hashed.policy import Goal
from jaxfourier._search.hashed.rounds import Searches

_FINEST_CLASS = 1 / 64  # the θ whose size class a search starts in; most pass long before it
_FIRST_THETA = 0.5  # of f's spread; coarse rounds are cheap, and θ is halved from here
_PROGRAMS = sketch.programs, state.programs, tables.programs


def learn(
    oracle: Oracle,
    validation: Validation,
    stream: Stream,
    starts: Mapping[int, Spectrum | None],
    saved: Checkpoint,
    reserve: int,
) -> dict[int, Spectrum]:
    """Go on until these outputs pass, or only `reserve` queries are left. Returns the last ones.

    Whenever nothing of size θ is left, θ is halved, which doubles the guess L1 = ε/2θ.
    """
    thetas, spreads = dict.fromkeys(starts, _FIRST_THETA), dict.fromkeys(starts, 1.0)
    shapes, latest = _shapes(oracle, min(validation.shares)), dict[int, Spectrum]()

    def goal(j: int) -> Goal:
        floor = min(thetas[j] / 4, validation.shares[j] / 8)
        return Goal(thetas[j] * spreads[j], floor * spreads[j])

    with compiling(shapes, *_PROGRAMS) as start_compiling:
        start_compiling()
        searches = Searches.begin(oracle, stream, shapes, starts)
        while outputs := [j for j in validation.open if j in starts]:
            searches = searches.only(outputs)
            try:
                searches = searches.advance(oracle, {j: goal(j) for j in outputs}, reserve)
            except Stopped as stop:
                if stop.verdict.outcome is not Outcome.OUT_OF_BUDGET:
                    raise
                break
            if any(searches[j].course.descents for j in outputs):
                continue
            spectra = {j: searches[j].hypothesis(oracle) for j in outputs}
            saved.save(spectra)
            validation.examine(spectra)
            latest |= spectra
            for j, spectrum in spectra.items():
                if (search := searches[j]).course.settled:
                    thetas[j] = max(thetas[j] / 2, 1e-9)
                # A first look may miss f's rare values, so its spread is tracked as it goes.
                spread = math.sqrt(search.variance(spectrum)) / search.output.units.scale
                spreads[j] = spread or spreads[j]
    return latest


def with_long_terms(
    oracle: Oracle, stream: Stream, known: Mapping[int, Spectrum], queries: float
) -> set[int]:
    """The outputs in which so many queries show a term that is no known one's neighbour."""
    shapes, goal = _shapes(oracle, 0.0), Goal(_FIRST_THETA / 2, _FIRST_THETA / 8)
    last, goals = oracle.ledger.asked + queries, dict.fromkeys(known, goal)
    with compiling(shapes, *_PROGRAMS) as start_compiling:
        start_compiling()
        # So small a table could not fit more terms.
        searches = Searches.begin(oracle, stream, shapes, {j: known[j].top(COLUMNS) for j in known})
        while goals:
            survey, *_ = searches.next_actions(goals, math.inf).values()
            if survey.queries(oracle.n) > last - oracle.ledger.asked:
                break
            searches = searches.advance(oracle, goals)
            goals = {j: goal for j in goals if not searches[j].course.descents}
    return set(known) - set(goals)


def _shapes(oracle: Oracle, epsilon: float) -> Shapes:
    theta, budget = max(epsilon, _FINEST_CLASS), oracle.ledger.budget
    return Shapes.for_search(oracle.sizing, theta, budget, all_in_step=True)
