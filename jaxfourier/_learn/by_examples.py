"""The regression stage of `learn`. It needs few queries, but misses long isolated terms."""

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

CHUNK = 8  # points queried at once; a small budget cannot spare the padding of larger chunks
MIN_QUERIES = 64  # fewer leave too few rows to hold out

_FAR_BEHIND = 3  # twice the rows will not rescue a fit with this many times an earlier one's error
# A fit that leaves these shares of the variance may be missing long terms, or has failed outright.
_POOR_FIT, _FAILED_FIT = 0.25, 0.7
_ROWS_PER_TERM = 40  # a fit with more rows for each term ran out of neighbours, and not of rows
# The share of the queries for surveys that look for long terms, and the fewest that are of use.
_SURVEY_SHARE, _MIN_SURVEY_QUERIES = 1 / 8, 256


def learn(
    oracle: Oracle, validation: Validation, stream: Stream, saved: Checkpoint, queries: int
) -> dict[int, Spectrum]:
    """Spend half the queries on random examples, and the rest where the open outputs' fits err.

    An output stops halfway if its fit passes or is far behind an earlier hypothesis, or if the rest
    of it seems to lie in long terms. That leaves the queries for the rounds. Returns the fits.
    """
    coding, last = Coding(oracle.space), oracle.ledger.queries + queries

    def query(points: np.ndarray) -> np.ndarray:
        return oracle.ask(oracle.wait(points), CHUNK)

    def hypothesis(j: int, masks: np.ndarray, values: np.ndarray) -> Spectrum:
        searched = oracle.outputs[j].on_uniform_bits()
        h = as_spectrum(Coding(searched.space), masks, values, y[j], searched.names)
        return by_rounds.in_basis(h, coding, oracle, validation.epsilon)

    count = queries // (2 * CHUNK) * CHUNK
    points = bits.trimmed(oracle.space.draw(stream.child("examples").generator(), count), oracle.n)
    validation.calibrate(y := query(points))
    earlier = {j: validation[j].best.unexplained for j in validation.open}
    split = stream.child("split")
    fits = {j: oracle.wait(regress(points, coding, y[j], stream=split)) for j in earlier}
    spectra = {j: hypothesis(j, fit.masks, fit.values) for j, fit in fits.items()}
    saved.save(spectra)
    unexplained = _test_halfway(oracle, validation, fits, spectra, y)
    to_refine = [j for j in validation.open if not unexplained[j] > _FAR_BEHIND * earlier[j]]

    poor = {j: spectra[j] for j in to_refine if unexplained[j] > _POOR_FIT}
    if not poor or not oracle.space.is_dyadic:  # in other spaces, a long parity is many terms
        long = set[int]()
    elif (surveys := _SURVEY_SHARE * queries) >= _MIN_SURVEY_QUERIES:
        long = by_rounds.with_long_terms(oracle, stream.child("surveys"), poor, surveys)
    else:  # too few queries to look, so guess from the fit
        few_terms = len(points) / _ROWS_PER_TERM
        long = {j for j, h in poor.items() if len(h) <= few_terms or unexplained[j] > _FAILED_FIT}
    if not (to_refine := [j for j in to_refine if j not in long]):
        return spectra
    refined = active.refine(
        lambda points: query(points)[to_refine],
        points,
        y[to_refine],
        [fits[j] for j in to_refine],
        max(0, last - oracle.ledger.queries),
        stream=stream.child("active"),
    )
    pairs = zip(to_refine, oracle.wait(refined), strict=True)
    return spectra | {j: hypothesis(j, *terms) for j, terms in pairs}


def _test_halfway(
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
    unexplained, screened = {}, {}
    for j, fit in fits.items():
        tester, convert = validation[j], validation[j].held_out.units.convert
        halfway = ScoredHypothesis(spectra[j], *held_out_error(fit, y[j], tester.held_out.boolean))
        unexplained[j] = halfway.unexplained
        if not halfway.unexplained >= tester.best.unexplained:
            tester.selection.adopt(halfway)
        if halfway.error <= validation.epsilon:
            screen = Sample(convert(y[j, fit.held_out]), convert(fit.held_out_predictions))
            screened[j] = spectra[j], screen
    validation.test(screened)
    return unexplained
