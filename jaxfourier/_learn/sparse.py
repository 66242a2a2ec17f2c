"""The learner of Kushilevitz and Mansour (1993), for decision trees and any small L1 norm."""

import dataclasses
import math

import numpy as np
from jax.sharding import Mesh

from jaxfourier._certify import freshness
from jaxfourier._certify.learning import MIN_BUDGET, Judged, Validation, check_epsilon
from jaxfourier._certify.sample import Sample
from jaxfourier._core import checks
from jaxfourier._core.outcome import Outcome, Stopped
from jaxfourier._core.randomness import Key, Stream
from jaxfourier._core.spectrum import Spectrum
from jaxfourier._core.storage import PathLike
from jaxfourier._estimate import estimators
from jaxfourier._kernels import bits, sketch
from jaxfourier._kernels.compiler import compiling
from jaxfourier._kernels.shapes import Shapes
from jaxfourier._kernels.transform import fwht
from jaxfourier._learn import active
from jaxfourier._learn.learned import Learned, from_validation
from jaxfourier._learn.regression import as_spectrum, held_out_error, regress
from jaxfourier._query.oracle import Oracle
from jaxfourier._query.placement import driver
from jaxfourier._query.targets import Function
from jaxfourier._query.units import ROUNDING
from jaxfourier._search.checkpoint import Checkpoint
from jaxfourier._search.hashed import state
from jaxfourier._search.hashed.policy import Goal
from jaxfourier._search.hashed.rounds import Search
from jaxfourier._search.stopping import keeping_work

DEFAULT_BUDGET = 30_000_000
_SMALL_BUDGET = 20_000  # up to here, queries are dearer than the arithmetic of a regression
_SMALL_CUBE = 2**13  # fewer points than rounds and a test would ask
_SMALL_CHUNK = 8  # a small budget cannot spare more padding
_PILOT = 256  # points that show f's mean and spread
_ROWS_PER_TERM = 40  # a fit with fewer terms ran out of neighbours, not of rows
_DESCENT_BUDGET = 5000  # half of this pays for a few descents
_LEFT_BY_LONG_TERMS, _LEFT_BY_A_FAILURE = 0.25, 0.7  # shares of variance that call for descents
_FINEST_CLASS = 1 / 64  # the θ whose size class a search starts in; most pass long before it


@driver
def learn(
    f: Function,
    n: int,
    epsilon: float,
    *,
    key: Key,
    delta: float = 0.01,
    bound: float | None = None,
    budget: int | None = None,
    start: Spectrum | None = None,
    checkpoint: PathLike | None = None,
    mesh: Mesh | None = None,
    progress: bool = True,
) -> Learned:
    """Learn a sparse hypothesis for f from queries, whatever its degree.

    With probability at least 1 - δ, a result that is marked `certified` has error at most ε. If
    every value seen is ±1, the error is the chance of a wrong sign. Otherwise it is the share of
    the variance left unexplained. No test can rule out a huge value of f on a sliver of the cube,
    so without `bound` the claim leaves out the worst points, whose share is `capped`.

    The cost is polynomial in n, 1/ε and the L1 norm of the spectrum, which for a decision tree is
    at most its number of leaves. The other arguments are those of `heavy_coefficients`.

    Args:
        epsilon: The error ε.
        bound: A bound on |f|, with which the claim covers every point. Above 1, f counts as real.
            The test then takes at least 10 bound²/(ε Var f) queries.
        budget: The most queries to make; by default 30,000,000. With at most 20,000, the queries
            feed a regression, which suits an expensive model.

    Example:
        >>> import jax.numpy as jnp, jaxfourier as jf
        >>> f = lambda x: jnp.where(x[0] < 0, x[10:50].prod(), x[63])
        >>> learned = jf.learn(f, 64, 0.01, key=0)
        >>> learned.certified, learned.error, float(learned.predict(jnp.ones(64)))
        (True, 0.0, 1.0)
    """
    epsilon, delta = check_epsilon(epsilon), checks.probability(delta)
    budget = DEFAULT_BUDGET if budget is None else checks.integer("budget", budget, MIN_BUDGET)
    stream = Stream.of(key)
    with Oracle(f, n, bound=bound, budget=budget, mesh=mesh, progress=progress) as oracle:
        saved = Checkpoint(oracle, start, checkpoint)
        guessing, testing = freshness.streams(stream, saved.start)
        by_cube = 2**oracle.n <= min(budget, _SMALL_CUBE)
        chunk = _SMALL_CHUNK if by_cube or budget <= _SMALL_BUDGET else 0
        validation = Validation(oracle, testing, epsilon, delta, chunk)
        with keeping_work(oracle) as ending:
            if by_cube:
                _from_cube(oracle, validation)
            elif saved.start is None and budget <= _SMALL_BUDGET:
                _from_examples(oracle, validation, guessing, saved)
            else:
                _from_start(oracle, validation, guessing, saved)
    learned = from_validation(validation, oracle.ledger.queries, ending.verdict)
    # No coefficient of f - h exceeds the root of its energy.
    error = 2 * oracle.units.scale * math.sqrt(epsilon + 1 - learned.explained)
    saved.save(learned.spectrum, error if learned.certified else math.inf)
    return learned


def _from_start(oracle: Oracle, validation: Validation, stream: Stream, saved: Checkpoint) -> None:
    start = saved.start
    count = min(_PILOT, int(oracle.ledger.budget) // 128 * _SMALL_CHUNK)
    pilot = stream.child("pilot").words(count, bits.word_count(oracle.n))
    validation.calibrate(oracle.ask(pilot, validation.chunk))
    if start is None or not validation.examine(dataclasses.replace(start, names=oracle.names)):
        _from_rounds(oracle, validation, stream, start, saved)


def _from_rounds(
    oracle: Oracle,
    validation: Validation,
    stream: Stream,
    start: Spectrum | None,
    saved: Checkpoint,
) -> None:
    """Halve θ, which doubles the guess L1 = ε/2θ, whenever nothing of that size is left."""
    epsilon, theta, spread = validation.epsilon, 0.5, 1.0
    shapes = Shapes.for_search(oracle.sizing, max(epsilon, _FINEST_CLASS), oracle.ledger.budget)
    with compiling(shapes, sketch.programs, state.programs):
        search = Search.begin(oracle, stream.child("rounds"), shapes, start)
        while True:
            goal = Goal(theta * spread, min(theta / 4, epsilon / 8) * spread)
            search = search.advance(oracle, goal, validation.screen_size)
            if search.course.descents:
                continue
            if search.course.settled:
                theta = max(theta / 2, 1e-9)
            spectrum = search.hypothesis(oracle)
            saved.save(spectrum)
            if validation.examine(spectrum):
                return
            # A first look may miss f's rare values, so its spread is tracked as it goes.
            held = spectrum.weight_by_degree()[1:].sum() / oracle.units.scale**2
            spread = math.sqrt(held + search.course.residual) or spread


def _from_examples(
    oracle: Oracle, validation: Validation, stream: Stream, saved: Checkpoint
) -> None:
    """Spend half the budget on uniform examples, and the rest where their fit errs."""
    n, ledger = oracle.n, oracle.ledger

    def ask(x: np.ndarray) -> np.ndarray:
        return oracle.ask(oracle.agree(bits.pack_masks(x < 0)), _SMALL_CHUNK)

    count = int(ledger.budget) // (2 * _SMALL_CHUNK) * _SMALL_CHUNK
    points = stream.child("examples").words(count, bits.word_count(n))
    x = 1 - 2 * bits.unpack_masks(points, n).astype(np.float32)
    validation.calibrate(y := ask(x))
    first = oracle.agree(regress(x, y, stream=stream.child("split")))
    screen = Sample(*map(oracle.units.inward, (y[first.held_out], first.held_out_predictions)))
    error, unexplained = held_out_error(first, y, validation.boolean)
    hypothesis = as_spectrum(first.masks, first.values, y, oracle.names)
    validation.adopt(Judged(hypothesis, error, unexplained))
    saved.save(hypothesis)
    if error <= validation.epsilon and validation.test(hypothesis, screen):
        return
    # If neighbours ran dry and left much, the rest may be long terms, which only a descent reads.
    ran_dry = len(hypothesis) <= len(y) / _ROWS_PER_TERM or ledger.budget >= _DESCENT_BUDGET
    if unexplained > (_LEFT_BY_LONG_TERMS if ran_dry else _LEFT_BY_A_FAILURE):
        _from_rounds(oracle, validation, stream, hypothesis, saved)
        return
    refined = active.refine(ask, x, y, first, int(ledger.remaining), stream=stream.child("active"))
    validation.adopt(
        validation.best._replace(spectrum=as_spectrum(*oracle.agree(refined), y, oracle.names)),
        record=False,
    )
    reason = f"the budget of {ledger.budget:,} queries ran out; error was measured halfway"
    raise Stopped(Outcome.OUT_OF_BUDGET, reason)


def _from_cube(oracle: Oracle, validation: Validation) -> None:
    points = np.arange(2**oracle.n, dtype=np.uint32)[:, None]
    values = oracle.ask(points, _SMALL_CHUNK)
    validation.calibrate(values)
    table = oracle.units.inward(values).astype(np.float32)
    coefficients = np.asarray(estimators.cube_coefficients(table))
    kept = np.abs(coefficients) > ROUNDING * table.std()
    kept[0] = True
    spectrum = oracle.spectrum(points[kept], coefficients[kept])
    spectrum = spectrum.filter(min_magnitude=ROUNDING * values.std() or math.ulp(0))
    validation.test_everywhere(spectrum, Sample(table, np.asarray(fwht(coefficients * kept))))
