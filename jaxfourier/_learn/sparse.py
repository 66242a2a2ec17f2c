"""The learner of Kushilevitz and Mansour (1993), for decision trees and any small L1 norm."""

import dataclasses
import math

import jax
import numpy as np
from jax.sharding import Mesh

from jaxfourier._core import bits, checks
from jaxfourier._core.checks import Key
from jaxfourier._core.spectrum import Spectrum, from_words
from jaxfourier._core.storage import PathLike
from jaxfourier._core.transform import fwht
from jaxfourier._learn import active
from jaxfourier._learn.exam import MIN_BUDGET, Exam, Graded, check_epsilon, uniform_points
from jaxfourier._learn.learned import Learned
from jaxfourier._learn.regression import regress
from jaxfourier._learn.sample import Sample, held_out_error
from jaxfourier._oracle.oracle import Oracle, Stopped
from jaxfourier._oracle.placement import driver
from jaxfourier._oracle.target import Function
from jaxfourier._sampling import estimators
from jaxfourier._search import cost, resume
from jaxfourier._search.hunt import Hunt

DEFAULT_BUDGET = 30_000_000
_SMALL_BUDGET = 20_000  # up to here, queries are dearer than the arithmetic of a regression
_SMALL_TABLE = 2**13


@driver
def learn(
    f: Function,
    n: int,
    epsilon: float,
    *,
    key: Key,
    delta: float = 0.01,
    budget: int | None = None,
    start: Spectrum | None = None,
    checkpoint: PathLike | None = None,
    mesh: Mesh | None = None,
    progress: bool = True,
) -> Learned:
    """Learn a sparse hypothesis for f from queries, whatever its degree.

    With probability at least 1 - δ, a result that is marked `certified` has error at most ε. If
    every value seen is ±1, the error is the chance of a wrong sign. Otherwise it is the share of
    the variance left unexplained. No bound on f is needed, so that figure caps |f - h| on the worst
    points, whose share `capped` is at most ε/10: no test can rule out a huge error on a sliver.

    The cost is polynomial in n, 1/ε and the L1 norm of the spectrum, which for a decision tree is
    at most its number of leaves. The other arguments are those of `heavy_coefficients`.

    Args:
        epsilon: The error ε.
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
    key = checks.random_key(key)
    with Oracle(f, n, budget=budget, mesh=mesh, progress=progress) as oracle:
        start = resume.first_guess(oracle.n, start, checkpoint)
        exam_key, pilot_key, hunt_key = checks.streams(resume.fresh_key(key, start), 3)
        exam = Exam(oracle, exam_key, epsilon, delta)
        with resume.keeping_work() as ending:
            if 2**oracle.n <= min(budget, _SMALL_TABLE):
                _from_table(oracle, exam)
            elif start is None and budget <= _SMALL_BUDGET:
                _from_examples(oracle, exam, pilot_key, checkpoint)
            else:
                pilot = uniform_points(pilot_key, oracle.n, min(256, budget // 128 * 8))
                exam.calibrate(oracle.ask(pilot))
                if start is None or not exam.examine(
                    dataclasses.replace(start, names=oracle.names)
                ):
                    _from_rounds(oracle, exam, hunt_key, start, checkpoint)
    learned = exam.result(ending.reason)
    if len(learned.spectrum):
        resume.save(learned.spectrum, checkpoint)
    return learned


def _from_rounds(
    oracle: Oracle, exam: Exam, key: jax.Array, start: Spectrum | None, checkpoint: PathLike | None
) -> None:
    """Halve θ, which doubles the guess L1 = ε/2θ, whenever nothing of that size is left."""
    hunt = Hunt(
        oracle, key, cost.first_rows(oracle.n, max(exam.epsilon, 1 / 64), oracle.budget), start
    )
    hunt.reserve = exam.screen_size
    theta, spread = 0.5, 1.0
    while True:
        if hunt.round(theta * spread, min(theta / 4, exam.epsilon / 8) * spread):
            theta = max(theta / 2, 1e-9)
        spectrum = hunt.spectrum()
        resume.save(spectrum, checkpoint)
        if exam.examine(spectrum):
            return
        # A first look may miss f's rare values, so its standard deviation is tracked as it goes.
        held = spectrum.weight_by_degree()[1:].sum() / oracle.scale**2
        spread = math.sqrt(held + hunt.residual) or spread


def _from_examples(oracle: Oracle, exam: Exam, key: jax.Array, checkpoint: PathLike | None) -> None:
    """Spend half the budget on uniform examples, and the rest where their fit errs."""
    n = oracle.n
    points_key, fit_key, rest_key = checks.streams(key, 3)

    def spectrum(masks: np.ndarray, values: np.ndarray) -> Spectrum:
        return from_words(bits.pack_masks(masks), values, n, oracle.names)

    def ask(x: np.ndarray) -> np.ndarray:
        return oracle.ask(bits.pack_masks(x < 0))

    points = uniform_points(points_key, n, int(oracle.budget) // 16 * 8)
    x, y = 1 - 2 * bits.unpack_masks(points, n).astype(np.float32), oracle.ask(points)
    exam.calibrate(y)
    first = regress(x, y, key=fit_key)
    held_out = y[first.held_out], first.held_out_predictions
    screen = Sample(*((values - oracle.offset) / oracle.scale for values in held_out))
    error, unexplained = held_out_error(first, y, exam.boolean)
    hypothesis = spectrum(first.masks, first.values)
    exam.adopt(Graded(hypothesis, error, unexplained))
    resume.save(hypothesis, checkpoint)
    if error <= exam.epsilon and exam.test(hypothesis, screen):
        return
    # If neighbours ran dry and left much, the rest may be long terms, which only a descent reads.
    ran_dry = len(hypothesis) <= len(y) / 40 or oracle.budget >= 5000
    if unexplained > (0.25 if ran_dry else 0.7):
        _from_rounds(oracle, exam, rest_key, hypothesis, None)
        return
    refined = spectrum(*active.refine(ask, x, y, first, int(oracle.remaining), key=rest_key))
    exam.best = exam.best._replace(spectrum=refined)
    raise Stopped(f"the budget of {oracle.budget:,} queries ran out; error was measured halfway")


def _from_table(oracle: Oracle, exam: Exam) -> None:
    """With f known everywhere, the error is known exactly."""
    points = np.arange(2**oracle.n, dtype=np.uint32)[:, None]
    values = oracle.ask(points)
    exam.calibrate(values)
    table = ((values - oracle.offset) / oracle.scale).astype(np.float32)
    coefficients = np.asarray(estimators.table_coefficients(table))
    kept = np.abs(coefficients) > 1e-6 * table.std()
    kept[0] |= oracle.offset != 0
    fitted = np.asarray(fwht(coefficients * kept))
    sample = Sample(table, fitted)
    error = sample.error(exam.boolean)
    exam.adopt(Graded(oracle.spectrum(points[kept], coefficients[kept]), error, sample.unexplained))
    exam.passed = error <= exam.epsilon
