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

_MIN_SIZING_THETA = 1 / 64  # arrays are first sized for no finer θ, since most runs pass before it
_FIRST_THETA = 0.5  # in standard deviations of f; it starts high, since coarse rounds are cheap
_NEGLIGIBLE = 1e-3  # the terms dropped after a change of basis hold at most this times ε Var f
_PROGRAMS = sketch.programs, state.programs, tables.programs


def learn(
    oracle: Oracle,
    validation: Validation,
    stream: Stream,
    starts: Mapping[int, Spectrum | None],
    saved: Checkpoint,
    reserve: int,
) -> dict[int, Spectrum]:
    """Run rounds until the outputs in `starts` pass, or only `reserve` queries are left.

    Returns each output's last hypothesis. If the spectrum has L1 norm L, the terms above θ = ε/2L
    suffice (Kushilevitz and Mansour 1993). L is unknown, so θ is halved whenever no term of size θ
    is left. The rounds see f on fair bits. So in a space that is not dyadic they ignore the spectra
    in `starts`, and each hypothesis is rewritten in the space's basis before its test.
    """
    # Each output's θ, in standard deviations, and its standard deviation in the oracle's units.
    thetas, deviations = dict.fromkeys(starts, _FIRST_THETA), dict.fromkeys(starts, 1.0)
    shapes, latest = _shapes(oracle, min(validation.shares)), dict[int, Spectrum]()
    coding = Coding(oracle.space)
    starts = starts if oracle.space.is_dyadic else dict.fromkeys(starts)

    def cutoff(j: int) -> float:
        return min(thetas[j] / 4, validation.shares[j] / 8) * deviations[j]

    def thresholds(j: int) -> Thresholds:
        return Thresholds(thetas[j] * deviations[j], cutoff(j), thetas[j] * deviations[j])

    def next_round(j: int) -> Action:
        """The round that output j would choose alone. If it has none, its θ is halved."""
        summary, spendable = rounds[j].summary, oracle.ledger.remaining - reserve
        assert summary is not None
        if action := search.choose(summary, thresholds(j), spendable):
            return action
        thetas[j] = max(thetas[j] / 2, 1e-9)
        arguments = summary, thresholds(j), spendable
        return search.choose(*arguments) or search.next_survey(*arguments)

    with compiling(shapes, *_PROGRAMS) as start_compiling:
        start_compiling()
        rounds = Rounds.begin(oracle, stream, shapes, starts)
        first = search.first_survey(rounds.shapes, rounds.slots, oracle.ledger.remaining - reserve)
        requested: dict[int, Action] = dict.fromkeys(starts, first)
        while outputs := [j for j in validation.open if j in starts]:
            rounds, action = (
                rounds.restricted_to(outputs),
                actions.shared_round([requested[j] for j in outputs]),
            )
            try:
                rounds = rounds.advance(oracle, action, {j: cutoff(j) for j in outputs}, reserve)
            except Stopped as stop:
                if stop.verdict.outcome is not Outcome.OUT_OF_BUDGET:
                    raise
                break
            requested = {j: next_round(j) for j in outputs}
            if any(isinstance(each, Descent) for each in requested.values()):
                continue  # h is about to gain terms, so a test would be wasted
            spectra = {j: rounds[j].hypothesis(oracle) for j in outputs}
            rebased = {
                j: in_basis(h, coding, oracle, validation.epsilon) for j, h in spectra.items()
            }
            saved.save(rebased)
            validation.examine(rebased)
            latest |= rebased
            for j, spectrum in spectra.items():
                # The first points may miss f's rare values, so its deviation is estimated anew.
                deviation = math.sqrt(rounds[j].variance(spectrum)) / rounds[j].output.units.scale
                deviations[j] = deviation or deviations[j]
    return latest


def in_basis(h: Spectrum, coding: Coding, oracle: Oracle, epsilon: float) -> Spectrum:
    """Rewrite h, a sum of parities of bits, in the space's basis. Negligible terms are dropped."""
    if oracle.space.is_dyadic:
        return h
    kept = coding.within_term_limit(h.words, h.values**2)
    h = from_words(*coding.in_basis(h.words[kept], h.values[kept]), oracle.space, oracle.names)
    variance = h.weight_by_degree()[1:].sum()
    tails = np.cumsum(h.values[::-1] ** 2)
    return h.top(int(np.sum(tails > _NEGLIGIBLE * min(epsilon, 1) * variance)))


def with_long_terms(
    oracle: Oracle, stream: Stream, known: Mapping[int, Spectrum], queries: float
) -> set[int]:
    """The outputs in which surveys of at most `queries` detect a large isolated term.

    A survey removes the `known` terms and their neighbours, so any dominated bucket is such a term.
    """
    shapes, theta = _shapes(oracle, 0.0), _FIRST_THETA / 2
    last, long = oracle.ledger.requested + queries, set[int]()
    with compiling(shapes, *_PROGRAMS) as start_compiling:
        start_compiling()
        # So small a table can refit only the largest terms.
        rounds = Rounds.begin(oracle, stream, shapes, {j: known[j].top(COLUMNS) for j in known})
        survey = search.first_survey(rounds.shapes, rounds.slots, queries)
        while (outputs := known.keys() - long) and survey.queries <= last - oracle.ledger.requested:
            rounds = rounds.advance(oracle, survey, dict.fromkeys(sorted(outputs), theta / 4))
            long |= {j for j in outputs if rounds[j].buckets.dominant_energy(theta)}
            survey = Survey(survey.b + 1, 2**survey.b)
    return long


def _shapes(oracle: Oracle, epsilon: float) -> Shapes:
    theta, budget = max(epsilon, _MIN_SIZING_THETA), oracle.ledger.budget
    return Shapes.for_search(oracle.sizing, theta, budget, all_together=True)
