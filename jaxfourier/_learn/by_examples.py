"""Learning by regression, which gets the most from few queries but finds no lone long term."""

import numpy as np

from jaxfourier._certify.learning import Judged, Validation
from jaxfourier._certify.sample import Sample
from jaxfourier._core.randomness import Stream
from jaxfourier._core.spectrum import Spectrum
from jaxfourier._kernels import bits
from jaxfourier._learn import active, by_rounds
from jaxfourier._learn.regression import as_spectrum, held_out_error, regress
from jaxfourier._query.oracle import Oracle
from jaxfourier._search.checkpoint import Checkpoint

CHUNK = 8  # a small budget cannot spare more padding
LEAST_QUERIES = 64  # fewer leave no rows to hold out

_ROWS_PER_TERM = 40  # a fit with fewer terms ran out of neighbours, not of rows
_LEFT_BY_LONG_TERMS, _LEFT_BY_A_FAILURE = 0.25, 0.7  # shares of variance that call for descents
_FAR_BEHIND = 3  # times the error of an earlier hypothesis, which twice the rows will not make up
_SURVEYS, _LEAST_SURVEYS = 1 / 8, 256  # the share of the queries that may go to looking for them


def learn(
    oracle: Oracle, validation: Validation, stream: Stream, saved: Checkpoint, queries: int
) -> Spectrum:
    """Spend half the queries on uniform examples, and the rest where their fit errs.

    It stops halfway if that fit passes or is far behind an earlier hypothesis, or if
    the rest of f seems to lie in long terms.
    """
    n, last = oracle.n, oracle.ledger.queries + queries

    def ask(points: np.ndarray) -> np.ndarray:
        return oracle.ask(oracle.agree(points), CHUNK)

    points = stream.child("examples").words(queries // (2 * CHUNK) * CHUNK, bits.word_count(n))
    points &= bits.pack_masks(np.ones(n, bool))
    validation.calibrate(y := ask(points))
    first = oracle.agree(regress(points, n, y, stream=stream.child("split")))
    hypothesis = as_spectrum(first.masks, first.values, y, oracle.names)
    halfway = Judged(hypothesis, *held_out_error(first, y, validation.boolean))
    earlier = validation.best.unexplained
    if not halfway.unexplained >= earlier:
        validation.adopt(halfway)
    saved.save(hypothesis)
    screen = Sample(*map(oracle.units.inward, (y[first.held_out], first.held_out_predictions)))
    if halfway.error <= validation.epsilon and validation.test(hypothesis, screen):
        return hypothesis

    if halfway.unexplained > _FAR_BEHIND * earlier:
        return hypothesis
    if (surveys := _SURVEYS * queries) >= _LEAST_SURVEYS:
        long_terms = halfway.unexplained > _LEFT_BY_LONG_TERMS and by_rounds.shows_long_terms(
            oracle, stream.child("surveys"), hypothesis, surveys
        )
    else:
        ran_dry = len(hypothesis) <= len(y) / _ROWS_PER_TERM
        long_terms = halfway.unexplained > (_LEFT_BY_LONG_TERMS if ran_dry else _LEFT_BY_A_FAILURE)
    if long_terms:
        return hypothesis
    rest = max(0, last - oracle.ledger.queries)
    refined = active.refine(ask, points, n, y, first, rest, stream=stream.child("active"))
    return as_spectrum(*oracle.agree(refined), y, oracle.names)
