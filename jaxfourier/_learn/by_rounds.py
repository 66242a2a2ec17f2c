"""The stage of `learn` that runs the hashed search's rounds, which read terms of any degree."""

import math
from collections.abc import Mapping

import numpy as np

from jaxfourier._certify.learning import Validation
from jaxfourier._core.outcome import Outcome, Stopped
from jaxfourier._core.randomness import Stream
from jaxfourier._core.spectrum import Spectrum, from_words
from jaxfourier._kernels import sketch
from jaxfourier._kernels.compiler import compiling
from jaxfourier._kernels.shapes import COLUMNS, Shapes
from jaxfourier._learn.coding import Coding
from jaxfourier._query import tables
from jaxfourier._query.oracle import Oracle
from jaxfourier._search.checkpoint import Checkpoint
from jaxfourier._search.hashed import actions, search, state
from jaxfourier._search.hashed.actions import Action, Descent, Survey
from jaxfourier._search.hashed.rounds import Rounds
from jaxfourier._search.hashed.search import Thresholds

_FINEST_CLASS = 1 / 64  # the θ whose size class a search starts in; most pass long before it
_FIRST_THETA = 0.5  # of f's spread; coarse rounds are cheap, and θ is halved from here
_NEGLIGIBLE = 1e-3  # of ε: the share of the variance that the smallest terms may take away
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

    Whenever nothing of size θ is left, θ is halved, which doubles the guess L1 = ε/2θ. The rounds
    see f on fair bits, so in any other space they take no `starts`, and only their test is in it.
    """
    thetas, spreads = dict.fromkeys(starts, _FIRST_THETA), dict.fromkeys(starts, 1.0)
    shapes, latest = _shapes(oracle, min(validation.shares)), dict[int, Spectrum]()
    coding = Coding(oracle.space)
    starts = starts if oracle.space.is_dyadic else dict.fromkeys(starts)

    def goal(j: int) -> Thresholds:
        floor = min(thetas[j] / 4, validation.shares[j] / 8)
        return Thresholds(thetas[j] * spreads[j], floor * spreads[j], thetas[j] * spreads[j])

    def wish(j: int) -> Action:
        view, spendable = rounds[j].summary, oracle.ledger.remaining - reserve
        assert view is not None
        if action := search.choose(view, goal(j), spendable):
            return action
        thetas[j] = max(thetas[j] / 2, 1e-9)
        return search.choose(view, goal(j), spendable) or search.next_survey(
            view, goal(j), spendable
        )

    with compiling(shapes, *_PROGRAMS) as start_compiling:
        start_compiling()
        rounds = Rounds.begin(oracle, stream, shapes, starts)
        first = search.first_survey(rounds.shapes, rounds.slots, oracle.ledger.remaining - reserve)
        wishes: dict[int, Action] = dict.fromkeys(starts, first)
        while outputs := [j for j in validation.open if j in starts]:
            rounds, action = (
                rounds.restricted_to(outputs),
                actions.shared_round([wishes[j] for j in outputs]),
            )
            try:
                rounds = rounds.advance(
                    oracle, action, {j: goal(j).cutoff for j in outputs}, reserve
                )
            except Stopped as stop:
                if stop.verdict.outcome is not Outcome.OUT_OF_BUDGET:
                    raise
                break
            wishes = {j: wish(j) for j in outputs}
            if any(isinstance(each, Descent) for each in wishes.values()):
                continue
            spectra = {j: rounds[j].hypothesis(oracle) for j in outputs}
            rebased = {
                j: in_basis(h, coding, oracle, validation.epsilon) for j, h in spectra.items()
            }
            saved.save(rebased)
            validation.examine(rebased)
            latest |= rebased
            for j, spectrum in spectra.items():
                # A first look may miss f's rare values, so its spread is tracked as it goes.
                spread = math.sqrt(rounds[j].variance(spectrum)) / rounds[j].output.units.scale
                spreads[j] = spread or spreads[j]
    return latest


def in_basis(h: Spectrum, coding: Coding, oracle: Oracle, epsilon: float) -> Spectrum:
    """From Walsh's functions to the space's, less the many terms that are next to nothing there."""
    if oracle.space.is_dyadic:
        return h
    fits = coding.fitting(h.words, h.values**2)
    h = from_words(*coding.in_basis(h.words[fits], h.values[fits]), oracle.space, oracle.names)
    variance = h.weight_by_degree()[1:].sum()
    tails = np.cumsum(h.values[::-1] ** 2)
    return h.top(int(np.sum(tails > _NEGLIGIBLE * min(epsilon, 1) * variance)))


def with_long_terms(
    oracle: Oracle, stream: Stream, known: Mapping[int, Spectrum], queries: float
) -> set[int]:
    """The outputs in which so many queries show a term that is no known one's neighbour."""
    shapes, theta = _shapes(oracle, 0.0), _FIRST_THETA / 2
    last, long = oracle.ledger.requested + queries, set[int]()
    with compiling(shapes, *_PROGRAMS) as start_compiling:
        start_compiling()
        # So small a table could not fit more terms.
        rounds = Rounds.begin(oracle, stream, shapes, {j: known[j].top(COLUMNS) for j in known})
        survey = search.first_survey(rounds.shapes, rounds.slots, queries)
        while (outputs := known.keys() - long) and survey.queries <= last - oracle.ledger.requested:
            rounds = rounds.advance(oracle, survey, dict.fromkeys(sorted(outputs), theta / 4))
            long |= {j for j in outputs if rounds[j].buckets.dominant_energy(theta)}
            survey = Survey(survey.b + 1, 2**survey.b)
    return long


def _shapes(oracle: Oracle, epsilon: float) -> Shapes:
    theta, budget = max(epsilon, _FINEST_CLASS), oracle.ledger.budget
    return Shapes.for_search(oracle.sizing, theta, budget, all_together=True)
