"""`learn`: a sparse hypothesis from chosen queries, for decision trees and any small L1 norm.

Kushilevitz and Mansour (1993) showed that the heavy coefficients suffice for such functions. This
file spends the budget in stages, on `by_rounds` and `by_examples`, until a hypothesis passes.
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
_MAX_EXAMPLES = 20_000  # for the regression, which needs few queries but much arithmetic for each
_FIRST_ROUNDS = 1 / 4  # their share of the budget past _MAX_EXAMPLES; most targets pass in them
_MIN_FIRST_ROUNDS = 2048  # fewer queries are too few for one round and a measure of its error
_SMALL_CUBE = 2**13  # a cube of this size takes fewer queries than rounds and a test would
_MAX_TRUTH_TABLE = 2**21  # values over all outputs; each may become a term, so this limits memory
_PILOT = 256  # points that estimate f's mean and standard deviation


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
        by_cube = oracle.space.size <= min(budget, _SMALL_CUBE) and not oracle.is_random
        chunk = by_examples.CHUNK if by_cube or budget <= _MAX_EXAMPLES else 0
        validation = Validation(oracle, testing, epsilon, call.delta, chunk)
        with keeping_work(oracle) as ending:
            if by_cube:
                _from_cube(oracle, validation)
            else:
                _from_queries(oracle, validation, guessing, saved)
    results = from_validation(validation, oracle, ending.verdict)
    # The checkpoint records a bound on each coefficient's error: the root of f - h's energy.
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
    """Run the stages in turn, each for the outputs that are still open.

    The hypotheses of every stage are candidates in the final choice, so more budget does no harm.
    """
    ledger, is_dyadic = oracle.ledger, oracle.space.is_dyadic
    # The rounds draw fair bits, which sample only a dyadic space. In others, stage 2 is left out.
    first_queries = int(_FIRST_ROUNDS * (ledger.budget - _MAX_EXAMPLES))
    has_first_rounds = is_dyadic and first_queries >= _MIN_FIRST_ROUNDS

    # 1. The user's starts. One that explains nothing belongs to another target, and is dropped.
    given = {j: dataclasses.replace(h, names=oracle.names) for j, h in enumerate(saved.starts) if h}
    if given or has_first_rounds:
        count = min(_PILOT, int(ledger.budget) // MIN_BUDGET * by_examples.CHUNK)
        pilot = oracle.space.draw(stream.child("pilot").generator(), count)
        validation.calibrate(oracle.ask(pilot, validation.chunk))
    validation.examine(given)
    given = {j: start for j, start in given.items() if validation[j].best.unexplained < 1}

    # 2. Rounds of the hashed search, on part of the budget.
    if validation.open and has_first_rounds:
        starts = {j: given.get(j) for j in validation.open}
        reserve = int(ledger.budget) - first_queries
        by_rounds.learn(oracle, validation, stream.child("rounds"), starts, saved, reserve)
    candidates = {j: [validation[j].best.spectrum or None] for j in validation.open}

    # 3. The regression.
    queries = int(min(_MAX_EXAMPLES, ledger.remaining - validation.reserve))
    if validation.open and queries >= by_examples.MIN_QUERIES:
        for j, fitted in by_examples.learn(oracle, validation, stream, saved, queries).items():
            candidates[j].append(fitted)
        if not is_dyadic:  # in a dyadic space, stage 5 starts from the fit and tests the result
            validation.examine({j: h for j in validation.open if (h := candidates[j][-1])})

    # 4. Give up on the outputs that have stalled.
    if has_first_rounds:
        so_far = {j: _distinct(candidates[j]) for j in validation.open}
        stalling.stop(oracle, validation, stream.child("stalling"), so_far)

    # 5. The truth table, or else rounds on the rest of the budget.
    if validation.open and _prefers_truth_table(oracle):
        _from_cube(oracle, validation)
        return
    if guesses := {j: _average(candidates[j]) for j in validation.open}:
        later = stream.child("later rounds")
        last = by_rounds.learn(oracle, validation, later, guesses, saved, validation.reserve)
        for j, guess in guesses.items():
            candidates[j] += [guess, last.get(j), _average([guess, last.get(j)])]

    # 6. Measure the candidates on the same points, and keep the best.
    if validation.open:
        validation.choose({j: _distinct(candidates[j]) for j in validation.open})
        raise Stopped(*ledger.out_of_budget())


def _prefers_truth_table(oracle: Oracle) -> bool:
    """Whether to read the truth table. It beats the rounds if the space is not dyadic."""
    most = min(oracle.ledger.remaining / 2, _MAX_TRUTH_TABLE / len(oracle.outputs))
    return not (oracle.space.is_dyadic or oracle.is_random) and oracle.space.size <= most


def _distinct(spectra: Sequence[Spectrum | None]) -> list[Spectrum]:
    return list({id(h): h for h in spectra if h is not None}.values())


def _average(spectra: Sequence[Spectrum | None]) -> Spectrum | None:
    """The mean of the hypotheses. They come from different queries, so it often beats them all."""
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
    is_long = space.size > _SMALL_CUBE
    chunk = oracle.sizing.chunk(CHUNK_SHARE * space.size) if is_long else by_examples.CHUNK
    validation.calibrate(tables := oracle.ask(points, chunk))
    for j in validation.open:
        test = _test_dyadic_table if space.is_dyadic else _test_table
        test(oracle.outputs[j], validation[j], points, tables[j])
    validation.audit(tables)


def _test_dyadic_table(
    output: Output, tester: Tester, points: np.ndarray, values: np.ndarray
) -> None:
    table = output.units.convert(values).astype(np.float32)
    coefficients = np.asarray(estimators.cube_coefficients(table))
    kept = np.abs(coefficients) > ROUNDING * table.std()
    kept[0] = True
    spectrum = output.spectrum(points[kept], coefficients[kept])
    spectrum = spectrum.filter(min_magnitude=ROUNDING * values.std() or math.ulp(0))
    # With a huge mean, even float64 rounds the constant term. So test the terms as returned.
    words, returned = tester.held_out.units.terms(spectrum)
    h = fwht(np.bincount(words[:, 0], returned, len(points)))
    tester.test_everywhere(spectrum, Sample(tester.held_out.units.convert(values), np.asarray(h)))


def _test_table(output: Output, tester: Tester, points: np.ndarray, values: np.ndarray) -> None:
    space, units = output.space, tester.held_out.units
    spectrum = exact.as_spectrum(exact.all_coefficients(values, space), output)
    h = on_host(*units.terms(spectrum), space)(points)
    chances = functools.reduce(np.kron, space.product.probabilities[::-1])
    tester.test_everywhere(spectrum, Sample(units.convert(values), h, chances=chances))
