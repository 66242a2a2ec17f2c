"""The regression stage of `learn`. It needs few queries, but misses lone long terms."""

import numpy as np

from jaxfourier._certify.learning import Validation
from jaxfourier._certify.sample import Sample
from jaxfourier._certify.selection import ScoredHypothesis
from jaxfourier._core.randomness import Stream
from jaxfourier._core.spectrum import Spectrum
from jaxfourier._kernels import bits
from jaxfourier._learn import active, by_rounds
from jaxfourier._learn.coding import Coding
from jaxfourier._learn.regression import Regression, as_spectrum, held_out_error, regress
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
) -> dict[int, Spectrum]:
    """Spend half the queries on random examples, and the rest where the open outputs' fits err.

    An output stops halfway if its fit passes or is far behind an earlier hypothesis, or if the rest
    of it seems to lie in long terms.
    """
    coding, last = Coding(oracle.space), oracle.ledger.queries + queries

    def ask(points: np.ndarray) -> np.ndarray:
        return oracle.ask(oracle.wait(points), CHUNK)

    def hypothesis(j: int, masks: np.ndarray, values: np.ndarray) -> Spectrum:
        searched = oracle.outputs[j].on_uniform_bits()
        h = as_spectrum(Coding(searched.space), masks, values, y[j], searched.names)
        return by_rounds.in_basis(h, coding, oracle, validation.epsilon)

    count = queries // (2 * CHUNK) * CHUNK
    points = bits.trimmed(oracle.space.draw(stream.child("examples").generator(), count), oracle.n)
    validation.calibrate(y := ask(points))
    earlier = {j: validation[j].best.unexplained for j in validation.open}
    split = stream.child("split")
    fits = {j: oracle.wait(regress(points, coding, y[j], stream=split)) for j in earlier}
    spectra = {j: hypothesis(j, fit.masks, fit.values) for j, fit in fits.items()}
    saved.save(spectra)
    left = _judge_halfway(oracle, validation, fits, spectra, y)
    going = [j for j in validation.open if not left[j] > _FAR_BEHIND * earlier[j]]

    if not oracle.space.is_dyadic:  # where a long parity is many terms
        long = set[int]()
    elif (surveys := _SURVEYS * queries) < _LEAST_SURVEYS:
        ran_dry = {j: len(spectra[j]) <= len(points) / _ROWS_PER_TERM for j in going}
        long = {
            j
            for j in going
            if left[j] > (_LEFT_BY_LONG_TERMS if ran_dry[j] else _LEFT_BY_A_FAILURE)
        }
    elif suspects := {j: spectra[j] for j in going if left[j] > _LEFT_BY_LONG_TERMS}:
        long = by_rounds.with_long_terms(oracle, stream.child("surveys"), suspects, surveys)
    else:
        long = set()
    if not (going := [j for j in going if j not in long]):
        return spectra
    refined = active.refine(
        lambda points: ask(points)[going],
        points,
        y[going],
        [fits[j] for j in going],
        max(0, last - oracle.ledger.queries),
        stream=stream.child("active"),
    )
    pairs = zip(going, oracle.wait(refined), strict=True)
    return spectra | {j: hypothesis(j, *terms) for j, terms in pairs}


def _judge_halfway(
    oracle: Oracle,
    validation: Validation,
    fits: dict[int, Regression],
    spectra: dict[int, Spectrum],
    y: np.ndarray,
) -> dict[int, float]:
    """Test the fits that look good, and return the share of variance that each leaves."""
    if oracle.is_random:  # held-out rows cannot tell a fit's error from the noise
        validation.examine(spectra)
        return {j: validation[j].best.unexplained for j in fits}
    left, screened = {}, {}
    for j, fit in fits.items():
        tester, convert = validation[j], validation[j].held_out.units.convert
        halfway = ScoredHypothesis(spectra[j], *held_out_error(fit, y[j], tester.held_out.boolean))
        left[j] = halfway.unexplained
        if not halfway.unexplained >= tester.best.unexplained:
            tester.selection.adopt(halfway)
        if halfway.error <= validation.epsilon:
            screen = Sample(convert(y[j, fit.held_out]), convert(fit.held_out_predictions))
            screened[j] = spectra[j], screen
    validation.test(screened)
    return left
