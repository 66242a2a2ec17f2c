"""The low-degree algorithm of Linial, Mansour and Nisan (1993)."""

import dataclasses
import functools
import math

import numpy as np
from jax.sharding import Mesh

from jaxfourier._adapters.targets import Function
from jaxfourier._certify import freshness, learning
from jaxfourier._certify.learning import MIN_BUDGET, Validation
from jaxfourier._certify.sample import is_boolean
from jaxfourier._certify.verdicts import CHOSEN_SAMPLES
from jaxfourier._core import checks
from jaxfourier._core.outcome import Outcome, Stopped
from jaxfourier._core.outputs import Outputs
from jaxfourier._core.product import Product
from jaxfourier._core.randomness import Key, Stream
from jaxfourier._core.space import Space
from jaxfourier._core.spectrum import Spectrum
from jaxfourier._estimate import staircase
from jaxfourier._kernels.device import CHUNK_SHARE, LEAST_CHUNK, PRODUCTS_PER_OPERATION
from jaxfourier._learn.learned import Learned, from_validation
from jaxfourier._query.driver import driver
from jaxfourier._query.oracle import Oracle
from jaxfourier._query.outputs import collect, sample_means
from jaxfourier._query.units import Units
from jaxfourier._search.stopping import keeping_work

# K subsets get 4K/ε examples, so that the noise of all their estimates has energy ε/4.
_EXAMPLES = 4
# The degree stops rising if the next would take both this many seconds, and this many times as long
# as all the lower ones.
_MAX_SECONDS, _MAX_SLOWDOWN = 15, 10
# When the budget runs out, the last examples also serve one degree more, unless that has over this
# many subsets for each example (too noisy) or in all (too slow).
_MAX_SUBSETS_PER_EXAMPLE, _MAX_EXTRA_SUBSETS = 8, 10**5
_BUDGET_TO_REDO = 4  # times the examples: enough to query them again if f is not Boolean after all
_MIN_PRODUCTS = 2**28  # for fewer, counting bits saves less time than it takes to compile
_DEFAULT_EPSILON = 0.05  # if `samples` and `degree` are given without ε, this only sizes batches
_MIN_MEASURE, _MAX_MEASURE = 512, 4096  # points that measure the error when `samples` is given


def lmn_degree(size: int, depth: int, alpha: float) -> int:
    """The degree above which an AND/OR circuit of this size and depth has energy at most `alpha`.

    This is the bound of Linial, Mansour and Nisan (1993), in the form of Rubinfeld's lectures:
    28 (14 log2(2·size/α))^(depth - 1). It exceeds n for every circuit that can be run, so
    `learn_low_degree` does not use it.

    Args:
        size: The number of gates.
        depth: The number of layers of gates.
        alpha: The energy α that may be left out. For error ε, take ε/2.

    Example:
        >>> import jaxfourier as jf
        >>> jf.lmn_degree(size=8, depth=2, alpha=0.25)
        2352
    """
    size, depth = checks.integer("size", size, 1), checks.integer("depth", depth, 1, 100)
    return math.ceil(
        28 * (14 * math.log2(2 * size / checks.positive("alpha", alpha, 1))) ** (depth - 1)
    )


@driver
def learn_low_degree(
    f: Function,
    n: int | Product,
    epsilon: float | None = None,
    *,
    key: Key,
    degree: int | None = None,
    samples: int | None = None,
    delta: float = 0.01,
    bound: float | None = None,
    budget: int | None = None,
    mesh: Mesh | None = None,
    progress: bool = True,
) -> Learned | Outputs[Learned]:
    """Learn f from random examples alone, by estimating every coefficient up to a degree.

    The guarantee and the other arguments are those of `learn`. A degree with K subsets takes
    4K/ε examples, and K times as many operations, as matrix products. If the budget has fewer
    examples, the estimates are shrunk towards zero as far as their noise calls for. In a `Product`
    they come from it, and the coefficients are in its basis (Furst, Jackson and Smith 1991).

    Args:
        degree: The one degree to try. By default it rises from 0 until the test passes, or the
            next would take far longer than all before it.
        samples: The number of examples, for the textbook's estimate at `degree`. It is never
            certified, and `epsilon` may be left out. Up to 4096 more queries measure its error.

    Example:
        >>> import jaxfourier as jf
        >>> learned = jf.learn_low_degree(lambda x: x[3] * x[8], 12, 0.1, key=0)
        >>> learned.certified, list(learned.spectrum.top(1))
        (True, [(3, 8)])
        >>> len(jf.learn_low_degree(lambda x: x[3], 12, key=0, degree=2, samples=500).spectrum)
        79
    """
    call = learning.call(f, n, key, delta, bound, mesh, progress)
    space, delta = call.space, call.delta
    if epsilon is None and (samples is None or degree is None):
        raise ValueError("give epsilon (the error), or both samples and degree")
    if budget is not None:
        checks.integer("budget", budget, MIN_BUDGET)
    if degree is not None:
        degree = min(checks.integer("degree", degree, 0), space.top_degree)
    if samples is not None:
        samples = checks.integer("samples", samples, 1)
    tolerated = _DEFAULT_EPSILON if epsilon is None else learning.check_epsilon(epsilon, call)
    guessing, testing = freshness.streams(Stream.of(key))
    with call.open(learning.allowed_gap(tolerated), budget) as oracle:
        if degree is None and samples is not None:
            degree = _highest_degree(space, samples * tolerated / _EXAMPLES)
        if degree is not None:
            staircase.check_memory(space, degree, oracle.device)  # a refusal comes before any query
            if samples is None and budget is None:
                checks.affordable(_examples(space, degree, tolerated), "pass budget= or samples=")
            staircase.check_memory(space, degree, oracle.device, len(oracle.outputs))
        validation = Validation(oracle, testing, tolerated, delta)
        with keeping_work(oracle) as ending:
            if samples is not None:
                assert degree is not None
                _from_samples(oracle, validation, guessing, degree, samples)
            else:
                _try_degrees(oracle, validation, guessing, degree)
    results = from_validation(validation, oracle, ending.verdict)
    return collect(
        oracle, (dataclasses.replace(each, epsilon=epsilon and tolerated) for each in results)
    )


def _from_samples(
    oracle: Oracle, validation: Validation, stream: Stream, degree: int, samples: int
) -> None:
    """The textbook's estimate from a given count of examples, measured but not tested."""
    if samples > _affordable(oracle, validation):
        raise ValueError(
            f"samples={samples:,} and a measure of the error exceed the budget; leave budget out"
        )
    validation.calibrate(None)
    queries, boolean = min(max(samples, _MIN_MEASURE), _MAX_MEASURE), oracle.returns_bool
    is_long = samples >= _MAX_MEASURE and _should_count_bits(oracle.space, degree, samples)
    if is_long and not boolean:  # a few of those queries tell if f is Boolean
        boolean = is_boolean(_pilot(oracle, validation, stream))
        queries -= oracle.ledger.queries
    oracle.ledger.expect(samples)
    spectra = _estimate(
        oracle, validation.open, stream.child(degree), degree, samples, boolean, shrunk=False
    )
    validation.choose({j: [h] for j, h in spectra.items()}, queries // (1 + oracle.is_random))
    raise Stopped(*CHOSEN_SAMPLES)


def _try_degrees(oracle: Oracle, validation: Validation, stream: Stream, given: int | None) -> None:
    """Estimate and test one degree after another, or only the `given` one, until all pass."""
    space, ledger, seconds = oracle.space, oracle.ledger, 0.0
    n = space.top_degree
    validation.calibrate(pilot := _pilot(oracle, validation, stream))
    for degree in range(n + 1) if given is None else [given]:
        share = min(validation.shares[j] for j in validation.open)
        wanted = max(_examples(space, degree, share), validation.screen_size)
        samples = int(min(wanted, _affordable(oracle, validation)))
        if samples < 1:
            raise _finish(validation, *ledger.out_of_budget())
        if given is None:
            seconds += _check_degree(oracle, validation, degree, samples, seconds)
        top = degree
        if given is None and samples < wanted and degree < n:
            # These are the last examples. Shrinking removes most of a further degree's noise.
            max_subsets = min(_MAX_SUBSETS_PER_EXAMPLE * samples, _MAX_EXTRA_SUBSETS)
            top += staircase.count(space, degree + 1) <= max_subsets
        ledger.expect(ledger.queries + samples)
        arguments = stream.child(degree), top, samples, is_boolean(pilot)
        validation.examine(_estimate(oracle, validation.open, *arguments, shrunk=samples < wanted))
        if not validation.open:
            return
        if samples < wanted:
            raise _finish(validation, *ledger.out_of_budget())
    reason = f"degree {degree} did not pass the test; raise degree or epsilon, or use learn"
    raise _finish(validation, Outcome.FAILED_TEST, reason)


def _pilot(oracle: Oracle, validation: Validation, stream: Stream) -> np.ndarray:
    """[outputs, points]: f at a few random points, which show its scale and if it is Boolean."""
    count = 64 if oracle.ledger.budget > 512 else 16
    return oracle.ask(oracle.space.draw(stream.child("pilot").generator(), count), validation.chunk)


def _check_degree(
    oracle: Oracle, validation: Validation, degree: int, samples: int, so_far: float
) -> float:
    """The seconds that this degree should take. Raises `Stopped` if it is too large or too slow."""
    try:
        staircase.check_memory(oracle.space, degree, oracle.device, len(validation.open))
    except ValueError as error:
        reason = f"no lower degree passed the test, and {error}"
        raise _finish(validation, Outcome.OUT_OF_ROOM, reason) from None
    subsets = staircase.count(oracle.space, degree)
    one = dataclasses.replace(oracle.sizing, outputs=1)  # so each output stops where it would alone
    seconds = samples * one.seconds(subsets / PRODUCTS_PER_OPERATION)
    if degree > 1 and seconds > max(_MAX_SECONDS, _MAX_SLOWDOWN * so_far):
        reason = (
            f"no lower degree passed the test, and degree {degree}, with {subsets:,} subsets, "
            f"would take {seconds / so_far:,.0f} times as long as all before it; pass "
            f"degree={degree} to go on, or use learn"
        )
        raise _finish(validation, Outcome.FAILED_TEST, reason)
    return seconds


def _finish(validation: Validation, outcome: Outcome, reason: str) -> Stopped:
    """Measure the open outputs' best hypotheses, and return the exception that ends the run."""
    validation.choose(dict.fromkeys(validation.open, ()))
    return Stopped(outcome, reason)


def _examples(space: Space, degree: int, epsilon: float) -> int:
    return math.ceil(_EXAMPLES * min(staircase.count(space, degree), 1e30) / epsilon)


def _highest_degree(space: Space, subsets: float) -> int:
    """The highest degree that has at most so many subsets."""
    return next((d for d in range(space.n) if staircase.count(space, d + 1) > subsets), space.n)


def _affordable(oracle: Oracle, validation: Validation) -> float:
    """The most examples that leave budget for their padding, and for a measure of the error."""
    left = oracle.ledger.remaining - validation.reserve
    return left if oracle.on_host else min(left / (1 + CHUNK_SHARE), left - LEAST_CHUNK)


def _estimate(
    oracle: Oracle,
    outputs: list[int],
    stream: Stream,
    degree: int,
    samples: int,
    boolean: bool,
    *,
    shrunk: bool,
) -> dict[int, Spectrum]:
    """Estimate every coefficient up to `degree`, for each of these outputs.

    `boolean` is a guess that f is ±1, which allows the faster count of bits. If an example refutes
    the guess, all examples are queried again. With `shrunk`, each degree goes through `_garrote`.
    """
    stairs = staircase.Staircase.of(oracle.space, degree)
    ends = [int(staircase.count(oracle.space, size)) for size in range(degree)]

    def spectrum(j: int, means: np.ndarray) -> Spectrum:
        output, values = oracle.outputs[j], means[stairs.positions]
        if not shrunk:
            return output.spectrum(stairs.words, values)
        noise = math.sqrt(means[-1] / samples) or 1.0  # the last mean is that of f²
        values = np.concatenate([noise * _garrote(part / noise) for part in np.split(values, ends)])
        return output.spectrum(stairs.words, values).filter(min_magnitude=math.ulp(0))

    def estimate(boolean: bool) -> np.ndarray:
        query = functools.partial(stairs.query, key=stream.key(), samples=samples, boolean=boolean)
        return sample_means(oracle, query, samples, outputs)

    boolean &= _should_count_bits(oracle.space, degree, samples)
    boolean &= all(oracle.outputs[j].units == Units() for j in outputs)
    boolean &= oracle.returns_bool or _BUDGET_TO_REDO * samples <= oracle.ledger.remaining
    means = estimate(boolean)
    if np.isnan(means[:, -1]).any():
        means = estimate(False)
    return dict(zip(outputs, map(spectrum, outputs, means), strict=True))


def _should_count_bits(space: Space, degree: int, samples: int) -> bool:
    """Whether, for a ±1 f, the matrix product should be done by XOR and counting bits."""
    return space.is_fair and samples * staircase.count(space, degree) >= _MIN_PRODUCTS


def _garrote(z: np.ndarray) -> np.ndarray:
    """Shrink estimates of variance 1 to z max(1 - t²/z², 0): Breiman's non-negative garrote.

    The threshold t is the |z| that minimises Stein's unbiased estimate of the risk.
    """
    squares = np.maximum(np.sort(np.square(z)), 1e-12)
    inverses = np.cumsum(1 / squares[::-1])[::-1] - 1 / squares  # Σ 1/z² over the z above each t
    risk = np.cumsum(squares - 2) + (squares**2 + 2 * squares) * inverses
    threshold = squares[risk.argmin()] if risk.min() < 0 else 0.0
    return z * np.maximum(1 - threshold / np.maximum(np.square(z), 1e-12), 0)
