"""`learn`: a sparse hypothesis from chosen queries, for decision trees and any small L1 norm.

That heavy coefficients suffice for these is due to Kushilevitz and Mansour (1993). This file spends
the budget in stages, on `by_rounds` and `by_examples`, until a hypothesis passes the test.
"""

import dataclasses
import functools
import math
from collections.abc import Sequence

import numpy as np
from jax.sharding import Mesh

from jaxfourier._adapters.targets import Function
from jaxfourier._certify import freshness, learning
from jaxfourier._certify.learning import MIN_BUDGET, Validation
from jaxfourier._certify.sample import Sample
from jaxfourier._certify.tester import Tester
from jaxfourier._core import checks
from jaxfourier._core.evaluation import on_host
from jaxfourier._core.outcome import Stopped
from jaxfourier._core.outputs import Outputs
from jaxfourier._core.product import Product
from jaxfourier._core.randomness import Key, Stream
from jaxfourier._core.spectrum import Spectrum, from_words
from jaxfourier._core.storage import PathLike
from jaxfourier._estimate import estimators, exact
from jaxfourier._kernels.device import CHUNK_SHARE
from jaxfourier._kernels.transform import fwht
from jaxfourier._learn import by_examples, by_rounds, stalling
from jaxfourier._learn.learned import Learned, from_validation
from jaxfourier._query.driver import driver_without_pure_form
from jaxfourier._query.oracle import Oracle
from jaxfourier._query.outputs import collect
from jaxfourier._query.units import ROUNDING, Output
from jaxfourier._search.checkpoint import Beginning, Checkpoint, Start
from jaxfourier._search.stopping import keeping_work

DEFAULT_BUDGET = 30_000_000  # so that a run ends, even on a target with no sparse hypothesis
_EXAMPLES = 20_000  # up to here, queries are dearer than the arithmetic of a regression
_FIRST_TRY = 1 / 4  # of the rest of a budget, for rounds that may make the regression needless
_LEAST_TRY = 2048  # fewer queries hold no round with its screen
_WHOLE_CUBE = 2**13  # fewer points than rounds and a test would ask
_MOST_TABLE = 2**21  # values, each of which may become a term
_PILOT = 256  # points that show f's mean and spread


@driver_without_pure_form("learn_low_degree or jaxfourier.pure.heavy_coefficients")
def learn(
    f: Function,
    n: int | Product,
    epsilon: float,
    *,
    key: Key,
    delta: float = 0.01,
    bound: float | None = None,
    budget: int | None = None,
    start: Start = None,
    checkpoint: PathLike | None = None,
    mesh: Mesh | None = None,
    progress: bool = True,
) -> Learned | Outputs[Learned]:
    """Learn a sparse hypothesis for f from queries, whatever its degree.

    With probability at least 1 - δ, a result that is marked `certified` has error at most ε. If
    every value seen is ±1, the error is the chance of a wrong sign. Otherwise it is the share of
    the variance left unexplained. No test can rule out a huge value of f on a sliver of the cube,
    so without `bound` the claim leaves out the worst points, whose share is `capped`. In a
    `Product`, all of these are under its distribution.

    For a random target, the error is the mean of (E[f] - h)² in f's own scale, and `bound` is 1 by
    default. If f returns a vector, the result is an `Outputs`.

    The cost is polynomial in n, 1/ε and the L1 norm of the spectrum, which for a decision tree is
    at most its number of leaves. A run that has stopped improving, as on a noisy f, ends early with
    its best hypothesis. The other arguments are those of `heavy_coefficients`.

    Args:
        epsilon: The error ε.
        bound: A bound on |f|, with which the claim covers every point. Above 1, f counts as real.
            The test then takes at least 10 bound²/(ε Var f) queries.
        budget: The most queries to make; by default 30,000,000. Up to 20,000 of them feed a
            regression, which suits an expensive model.

    Example:
        >>> import jax.numpy as jnp, jaxfourier as jf
        >>> f = lambda x: jnp.where(x[0] < 0, x[10:50].prod(), x[63])
        >>> learned = jf.learn(f, 64, 0.01, key=0)
        >>> learned.certified, learned.error, float(learned.predict(jnp.ones(64)))
        (True, 0.0, 1.0)
    """
    call = learning.call(f, n, key, delta, bound, mesh, progress)
    epsilon = learning.check_epsilon(epsilon, call)
    budget = DEFAULT_BUDGET if budget is None else checks.integer("budget", budget, MIN_BUDGET)
    beginning = Beginning.read(call.space, start, checkpoint, mesh)
    stream = freshness.salted(Stream.of(key), beginning.spectra)
    with call.open(learning.allowed_gap(epsilon), budget, stream) as oracle:
        saved, (guessing, testing) = Checkpoint(oracle, beginning), freshness.streams(stream)
        by_cube = oracle.space.size <= min(budget, _WHOLE_CUBE) and not oracle.is_random
        chunk = by_examples.CHUNK if by_cube or budget <= _EXAMPLES else 0
        validation = Validation(oracle, testing, epsilon, call.delta, chunk)
        with keeping_work(oracle) as ending:
            if by_cube:
                _from_cube(oracle, validation)
            else:
                _from_queries(oracle, validation, guessing, saved)
    results = from_validation(validation, oracle, ending.verdict)
    # No coefficient of f - h exceeds the root of its energy.
    errors = {
        j: 2 * math.sqrt(epsilon)
        if learned.random
        else 2 * oracle.outputs[j].units.scale * math.sqrt(epsilon + 1 - learned.explained)
        for j, learned in enumerate(results)
        if learned.certified and not learned.unbounded
    }
    saved.save({j: learned.spectrum for j, learned in enumerate(results)}, errors)
    return collect(oracle, results)


def _from_queries(
    oracle: Oracle, validation: Validation, stream: Stream, saved: Checkpoint
) -> None:
    """Each stage adds a rival to those before it, so a larger budget has all that a smaller has."""
    ledger, first_try = oracle.ledger, int(_FIRST_TRY * (oracle.ledger.budget - _EXAMPLES))
    if not oracle.space.is_dyadic:  # the examples come from the space, and the rounds do not
        first_try = 0
    given = {j: dataclasses.replace(h, names=oracle.names) for j, h in enumerate(saved.starts) if h}
    if given or first_try >= _LEAST_TRY:
        count = min(_PILOT, int(ledger.budget) // 128 * by_examples.CHUNK)
        pilot = oracle.space.draw(stream.child("pilot").generator(), count)
        validation.calibrate(oracle.ask(pilot, validation.chunk))
    validation.examine(given)
    # A start that explains nothing belongs to another target.
    given = {j: start for j, start in given.items() if validation[j].best.unexplained < 1}
    if validation.open and first_try >= _LEAST_TRY:
        starts, reserve = {j: given.get(j) for j in validation.open}, int(ledger.budget) - first_try
        by_rounds.learn(oracle, validation, stream.child("rounds"), starts, saved, reserve)
    rivals = {j: [validation[j].best.spectrum or None] for j in validation.open}
    queries = int(min(_EXAMPLES, ledger.remaining - validation.reserve))
    if validation.open and queries >= by_examples.LEAST_QUERIES:
        for j, fitted in by_examples.learn(oracle, validation, stream, saved, queries).items():
            rivals[j].append(fitted)
        if not oracle.space.is_dyadic:  # otherwise the rounds start from it, and are examined
            validation.examine({j: h for j in validation.open if (h := rivals[j][-1])})
    if first_try >= _LEAST_TRY:
        so_far = {j: _distinct(rivals[j]) for j in validation.open}
        stalling.stop(oracle, validation, stream.child("stalling"), so_far)
    if validation.open and _is_worth_a_table(oracle):
        _from_cube(oracle, validation)
        return
    if guesses := {j: _blend(rivals[j]) for j in validation.open}:
        later = stream.child("later rounds")
        last = by_rounds.learn(oracle, validation, later, guesses, saved, validation.reserve)
        for j, guess in guesses.items():
            rivals[j] += [guess, last.get(j), _blend([guess, last.get(j)])]
    if validation.open:
        validation.choose({j: _distinct(rivals[j]) for j in validation.open})
        raise Stopped(*ledger.out_of_budget())


def _is_worth_a_table(oracle: Oracle) -> bool:
    """The rounds do not sample a space that is not dyadic, so there a table that fits is surer."""
    most = min(oracle.ledger.remaining / 2, _MOST_TABLE / len(oracle.outputs))
    return not (oracle.space.is_dyadic or oracle.is_random) and oracle.space.size <= most


def _distinct(spectra: Sequence[Spectrum | None]) -> list[Spectrum]:
    return list({id(h): h for h in spectra if h is not None}.values())


def _blend(spectra: Sequence[Spectrum | None]) -> Spectrum | None:
    """Their mean. Hypotheses that come from different queries err apart, so it is often better."""
    given = [spectrum for spectrum in spectra if spectrum is not None]
    if len(given) < 2:
        return next(iter(given), None)
    words, values = (
        np.concatenate(parts) for parts in zip(*((h.words, h.values) for h in given), strict=True)
    )
    return from_words(words, values / len(given), given[-1].space, given[-1].names)


def _from_cube(oracle: Oracle, validation: Validation) -> None:
    """Read the whole truth table, so that both the hypothesis and its error are exact."""
    space, points = oracle.space, oracle.space.points()
    is_long = space.size > _WHOLE_CUBE
    chunk = oracle.sizing.chunk(CHUNK_SHARE * space.size) if is_long else by_examples.CHUNK
    validation.calibrate(tables := oracle.ask(points, chunk))
    for j in validation.open:
        test = _test_fair_table if space.is_dyadic else _test_table
        test(oracle.outputs[j], validation[j], points, tables[j])
    validation.audit(tables)


def _test_fair_table(
    output: Output, tester: Tester, points: np.ndarray, values: np.ndarray
) -> None:
    table = output.units.convert(values).astype(np.float32)
    coefficients = np.asarray(estimators.cube_coefficients(table))
    kept = np.abs(coefficients) > ROUNDING * table.std()
    kept[0] = True
    spectrum = output.spectrum(points[kept], coefficients[kept])
    spectrum = spectrum.filter(min_magnitude=ROUNDING * values.std() or math.ulp(0))
    # Beside a huge mean even float64 rounds the constant, so judge the terms as returned.
    words, returned = tester.held_out.units.terms(spectrum)
    h = fwht(np.bincount(words[:, 0], returned, len(points)))
    tester.test_everywhere(spectrum, Sample(tester.held_out.units.convert(values), np.asarray(h)))


def _test_table(output: Output, tester: Tester, points: np.ndarray, values: np.ndarray) -> None:
    space, units = output.space, tester.held_out.units
    spectrum = exact.as_spectrum(exact.all_coefficients(values, space), output)
    h = on_host(*units.terms(spectrum), space)(points)
    chances = functools.reduce(np.kron, space.product.probabilities[::-1])
    tester.test_everywhere(spectrum, Sample(units.convert(values), h, chances=chances))
