"""The low-degree algorithm of Linial, Mansour and Nisan (1993)."""

import itertools
import math

from jax.sharding import Mesh

from jaxfourier._certify import freshness
from jaxfourier._certify.learning import MIN_BUDGET, Validation, check_epsilon
from jaxfourier._core import checks
from jaxfourier._core.outcome import Outcome, Stopped
from jaxfourier._core.randomness import Key, Stream
from jaxfourier._estimate.estimate import sample_spectrum
from jaxfourier._kernels import bits
from jaxfourier._learn.learned import Learned, from_validation
from jaxfourier._query.oracle import Oracle
from jaxfourier._query.placement import driver
from jaxfourier._query.targets import Function
from jaxfourier._search.stopping import keeping_work

MAX_SUBSETS = 100_000


def lmn_degree(size: int, depth: int, alpha: float) -> int:
    """The degree above which an AND/OR circuit of this size and depth has energy at most `alpha`.

    This is the lectures' 28 (14 log2(2·size/α))^(depth - 1), with α = ε/2 for error ε. It exceeds
    n for every circuit that can be run, so `learn_low_degree` does not use it.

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
    n: int,
    epsilon: float,
    *,
    key: Key,
    degree: int | None = None,
    delta: float = 0.01,
    bound: float | None = None,
    budget: int | None = None,
    mesh: Mesh | None = None,
    progress: bool = True,
) -> Learned:
    """Learn f from uniform examples alone, by estimating every coefficient up to a degree.

    The guarantee and the other arguments are those of `learn`. A degree with K subsets takes
    4K/ε examples, and K times as many operations.

    Args:
        degree: The one degree to try. By default it rises from 0 until the test passes or the
            next would have more than 100,000 subsets.

    Example:
        >>> import jaxfourier as jf
        >>> learned = jf.learn_low_degree(lambda x: x[3] * x[8], 12, 0.1, key=0)
        >>> learned.certified, list(learned.spectrum.top(1))
        (True, [(3, 8)])
    """
    epsilon, delta, n = check_epsilon(epsilon), checks.probability(delta), checks.variables(n)
    if budget is not None:
        checks.integer("budget", budget, MIN_BUDGET)
    degrees = range(n + 1)
    if degree is not None:
        degree = min(checks.integer("degree", degree, 0), n)
        degrees = range(degree, degree + 1)
        if objection := _objection(n, degree, epsilon):
            raise ValueError(objection)
    guessing, testing = freshness.streams(Stream.of(key), None)
    with Oracle(f, n, bound=bound, budget=budget, mesh=mesh, progress=progress) as oracle:
        ledger, validation = oracle.ledger, Validation(oracle, testing, epsilon, delta)
        pilot = guessing.child("pilot").words(64 if ledger.budget > 512 else 16, bits.word_count(n))
        validation.calibrate(oracle.ask(pilot, validation.chunk))
        with keeping_work(oracle) as ending:
            for top in degrees:
                if objection := _objection(n, top, epsilon):
                    reason = f"no lower degree passed the test, and {objection}"
                    raise Stopped(Outcome.OUT_OF_ROOM, reason)
                subsets = (s for k in range(top + 1) for s in itertools.combinations(range(n), k))
                words = bits.pack_subsets(subsets, n)
                samples = max(math.ceil(4 * len(words) / epsilon), validation.screen_size)
                padded = samples + samples // 16 + 32
                ledger.require(padded + validation.screen_size)
                spectrum = sample_spectrum(oracle, guessing.child(top).key(), words, samples).terms
                if validation.examine(spectrum):
                    break
            else:
                reason = (
                    f"degree {top} did not pass the test; raise degree or epsilon, or use learn"
                )
                raise Stopped(Outcome.FAILED_TEST, reason)
    return from_validation(validation, ledger.queries, ending.verdict)


def _objection(n: int, degree: int, epsilon: float) -> str:
    count, term = 1, 1
    for k in range(degree):
        term = term * (n - k) // (k + 1)
        count += term
        if count > 10**30:
            break
    if count > MAX_SUBSETS:
        size = "over 1e30" if count > 10**30 else f"{count:,}"
        return (
            f"degree {degree} has {size} subsets of {n} variables, over the limit of "
            f"{MAX_SUBSETS:,}; use learn, which needs no low degree"
        )
    if 4 * count**2 / epsilon > 1e13:
        return f"degree {degree} has {count:,} subsets, too many at this epsilon; use learn"
    return ""
