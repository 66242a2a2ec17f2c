"""The public estimators of coefficients, restrictions and energies, and the exact spectrum."""

from collections.abc import Iterable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh
from jax.typing import ArrayLike

from jaxfourier._adapters.targets import NO_TABLE, Function
from jaxfourier._certify import audit
from jaxfourier._certify.accuracy import Accuracy
from jaxfourier._core import checks
from jaxfourier._core.estimates import Estimates
from jaxfourier._core.outputs import Outputs
from jaxfourier._core.randomness import Key, device_key
from jaxfourier._core.results import Found, Measured, Report, share_explained
from jaxfourier._core.spectrum import Spectrum, by_magnitude, largest_first, node
from jaxfourier._estimate import energies, estimators
from jaxfourier._estimate.means import Run, estimating
from jaxfourier._estimate.sources import Shared
from jaxfourier._kernels import bits
from jaxfourier._kernels.transform import fwht
from jaxfourier._query.call import Call
from jaxfourier._query.designs import Uniform
from jaxfourier._query.on_host import OnHost
from jaxfourier._query.oracle import Oracle
from jaxfourier._query.outputs import collect, require_scalar, sample_means
from jaxfourier._query.placement import driver
from jaxfourier._query.queries import Query
from jaxfourier._query.units import Output

_FINEST = 2.0**-22  # of the bound: float32 cannot resolve a smaller ε beside such values
_MEAN_OVER_RANGE = 4  # up to here, a mean costs a float32 transform at most three bits
_FLOAT64_ROUNDING = 2.0**-52  # of the largest |f|: a smaller coefficient is only rounding


@driver
def estimate_coefficients(
    f: Function,
    n: int,
    subsets: Iterable[Iterable[int]] | Report | Outputs[Any],
    *,
    key: Key,
    epsilon: float | None = None,
    samples: int | None = None,
    delta: float = 0.01,
    bound: float | None = 1.0,
    mesh: Mesh | None = None,
    progress: bool = True,
) -> Found | Outputs[Found]:
    """Estimate the coefficients of K given subsets from one batch of uniform points.

    With probability 1 - `delta`, every value is within `tolerance`. Memory does not grow with the
    samples. The other arguments are those of `heavy_coefficients`.

    Args:
        subsets: The subsets S, each a tuple of variables from 0. A result or a spectrum stands for
            its subsets, and an `Outputs` for those of all its outputs.
        epsilon: The accuracy ε of every value. If f has variance V, that takes about
            (2V/ε² + bound/ε) ln(2K/δ) queries.
        samples: The number of points, in place of `epsilon`. The result is not marked certified,
            and its `tolerance` is the ε that they buy.
        bound: A bound on |f|, or None, as in `expectation`.

    Example:
        >>> import jaxfourier as jf
        >>> f = lambda x: x[:2].max()
        >>> found = jf.estimate_coefficients(f, 50, [(0, 1)], key=0, epsilon=0.01)
        >>> round(found.spectrum[0, 1], 1)
        -0.5
    """
    call = Call.of(f, n, key, delta, bound, mesh, progress, needs_bound=False)
    words = np.unique(_packed(subsets, call.n), axis=0)
    accuracy = Accuracy.of(call, epsilon, samples, power=1, means=len(words))
    is_proved = accuracy.verdict.is_certified
    if is_proved and checks.relative("epsilon", epsilon, call.bound) < _FINEST:
        accuracy.hoeffding_count()  # refuse the run before any query
    with estimating(call, accuracy) as run:
        source = _characters(run, words)
        prior = run.centre(source)
        reach = np.maximum(prior.high, -prior.low)  # χ_S gives f either sign
        means = run.measure(source, prior._replace(low=-reach, high=reach))
    own = means.of(slice(len(words)))

    def found(j: int) -> Found:
        output, errors = run.oracle.outputs[j], own.standard_errors[j]
        values = own.values[j] + output.units.offset * ~words.any(axis=1)
        terms = by_magnitude(words, values, output.n, output.names)
        variance = float(means.standard_errors[j, -1] ** 2 * means.samples[j, -1])
        noise = float(np.square(errors).sum()) / max(1, len(words))
        widest = float(np.maximum(own.below[j], own.above[j]).max(initial=0))
        return Found(
            terms,
            accuracy.verdict.outcome,
            run.oracle.ledger.queries,
            run.reason(own.missed[j]),
            share_explained(terms, Measured(terms, noise, variance)),
            tolerance=accuracy.epsilon + own.gap if accuracy.epsilon else widest,
            delta=call.delta,
            theta=None,
            bound=call.bound,
            random=run.oracle.is_random,
            standard_errors=errors[largest_first(values)],
        )

    return collect(run.oracle, map(found, range(len(run.oracle.outputs))))


def _packed(subsets: Any, n: int) -> np.ndarray:
    if isinstance(subsets, Outputs):
        return np.concatenate([_packed(each, n) for each in subsets])
    if isinstance(subsets, Estimates):
        raise ValueError("an Estimates holds no subsets; pass the result of a search or a learner")
    return bits.pack_subsets(subsets.spectrum if isinstance(subsets, Report) else subsets, n)


def _characters(run: Run, words: np.ndarray) -> Shared:
    """Samples of f χ_S for each subset, and then of f itself."""
    sizing, means = run.oracle.sizing, len(words) + 1
    rows = max(4, bits.ceil_pow2(means))  # XLA's product with fewer can be slower
    padded = jax.device_put(bits.pad_words(words, rows, words.shape[1]))
    size = sizing.chunk(run.chunk(), estimators.scoring(sizing, rows))

    def query(key: jax.Array, count: int) -> Query:
        points, _ = Uniform.of(key, sizing.n, count, size)
        return estimators.coefficients_on(sizing, points, padded, np.int32(means), run.powers)

    def read(totals: np.ndarray) -> np.ndarray:
        first, *third = totals[:, :-2].reshape(len(totals), -1, rows)[..., :means].swapaxes(0, 1)
        return np.array([first, np.broadcast_to(totals[:, -1:], first.shape), *third])

    return Shared(run.oracle, query, read, means=means, judged=len(words), size=size)


def from_means(output: Output, words: np.ndarray, means: np.ndarray, samples: int) -> Measured:
    """Read one output's means of `estimators.coefficients`."""
    values, mean, square = means[: len(words)], means[-2], means[-1]
    # The variance of one sample of f χ_S is E[f²] - c(S)².
    spread = square - float(np.square(values).mean()) if len(words) else 0.0
    scale = output.units.scale**2 / max(1, samples - 1)
    variance = float(square - mean**2) * samples * scale
    return Measured(output.spectrum(words, values), float(spread) * scale, variance)


@driver
def exact_spectrum(
    f: Function, n: int, *, mesh: Mesh | None = None
) -> Spectrum | Outputs[Spectrum]:
    """Return every nonzero coefficient, from all 2^n queries and one transform, for n ≤ 26.

    The values are exact for a ±1 function with n ≤ 24. Otherwise they are right to the rounding of
    f's own type: values that float32 would blur are transformed on the host, in float64.

    Example:
        >>> import jaxfourier as jf
        >>> jf.exact_spectrum(lambda x: x.sum() < 0, 3).to_dict()
        {(0,): 0.5, (1,): 0.5, (2,): 0.5, (0, 1, 2): -0.5}
    """
    with Oracle(f, n, mesh=mesh) as oracle:
        if oracle.is_random:
            raise ValueError(NO_TABLE)
        estimators.check_table(oracle.n, 1)  # before the queries that count the outputs
        estimators.check_table(oracle.n, len(oracle.outputs))
        if oracle.on_host:
            tables = oracle.ask(points := np.arange(2**oracle.n, dtype=np.uint32)[:, None], 1)
        else:
            query = estimators.truth_table(oracle.sizing, oracle.dtype)
            tables = np.atleast_2d(oracle.wait(oracle.run(query)))
        seen = oracle.audit(min(audit.ANY_POINTS, 2**oracle.n), tables)
        if isinstance(oracle.source, OnHost) and audit.is_blurred(oracle.source, seen, tables):
            tables = oracle.source.ask_unbooked(points)

    def spectrum(output: Output, table: np.ndarray) -> Spectrum:
        values = oracle.processes.agree(_all_coefficients(table))
        rows = np.flatnonzero(values)
        words, exact = rows.astype(np.uint32)[:, None], values[rows].astype(np.float64)
        return by_magnitude(words, exact, output.n, output.names)

    return collect(oracle, map(spectrum, oracle.outputs, tables))


def _all_coefficients(table: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):
        narrow = table.astype(np.float32, copy=False)
    low, high = float(table.min()), float(table.max())
    # Beside a large mean, sums in float32 would round away much of what varies.
    if (narrow == table).all() and max(high, -low) <= _MEAN_OVER_RANGE * (high - low):
        return np.asarray(estimators.cube_coefficients(narrow))
    values = np.asarray(fwht(np.divide(table, len(table), dtype=np.float64)))
    return np.where(np.abs(values) > _FLOAT64_ROUNDING * max(high, -low), values, 0)


@driver
def estimate_restriction(
    f: Function,
    n: int,
    level: int,
    prefix: Iterable[int],
    z: ArrayLike,
    *,
    key: Key,
    epsilon: float | None = None,
    samples: int | None = None,
    delta: float = 0.01,
    bound: float = 1.0,
    mesh: Mesh | None = None,
) -> float:
    """Estimate f_{k,S}(z) = E_y[f(y, z) χ_S(y)], for k = `level` and S = `prefix`.

    This is the coefficient of S in f with its last variables fixed to z. The error is within
    `epsilon` with probability 1 - `delta`, for 2 (bound/ε)² ln(2/δ) queries.

    The other arguments are those of `heavy_coefficients`.

    Args:
        level: The number k of variables that are averaged over.
        prefix: A subset of the first k variables.
        z: The values of the other n - k variables.
        epsilon: The accuracy ε.
        samples: The number of points, in place of `epsilon`.

    Example:
        >>> import jaxfourier as jf
        >>> jf.estimate_restriction(lambda x: x[0] * x[3], 4, 2, (0,), [1, -1], key=0, epsilon=0.1)
        -1.0
    """
    call = Call.of(f, n, key, delta, bound, mesh)
    level, words = node(level, prefix, call.n)
    if not (np.abs(np.asarray(z)) == 1).all():
        raise ValueError("z must hold only +1 and -1")
    accuracy = Accuracy.of(call, epsilon, samples, power=1, means=1)
    count = accuracy.hoeffding_count()
    with call.open(accuracy.harmless) as oracle:
        require_scalar(oracle)
        arguments = device_key(key), words, level, np.asarray(z), count
        (means,) = sample_means(
            oracle, lambda sizing: estimators.restriction(sizing, *arguments), count
        )
        audit.gap(oracle, call.delta, accuracy.verdict)
    return float(means[0]) * call.bound


@driver
def prefix_energy(
    f: Function,
    n: int,
    level: int,
    prefix: Iterable[int],
    *,
    key: Key,
    epsilon: float | None = None,
    samples: int | None = None,
    delta: float = 0.01,
    bound: float = 1.0,
    mesh: Mesh | None = None,
) -> float:
    """Estimate Σ c(S)² over the S that agree with `prefix` on the first `level` variables.

    The error is within `epsilon` with probability 1 - `delta`, for 2 (bound²/ε)² ln(2/δ) pairs of
    queries.

    The other arguments are those of `heavy_coefficients`.

    Args:
        level: The number of variables that are decided.
        prefix: Those of them that are in S.
        epsilon: The accuracy ε.
        samples: The number of pairs, in place of `epsilon`.

    Example:
        >>> import jaxfourier as jf
        >>> round(jf.prefix_energy(lambda x: x[:2].max(), 40, 1, (0,), key=0, epsilon=0.02), 1)
        0.5
    """
    call = Call.of(f, n, key, delta, bound, mesh)
    level, words = node(level, prefix, call.n)
    accuracy = Accuracy.of(call, epsilon, samples, power=2, means=1)
    pairs = accuracy.hoeffding_count(queries=2)
    with call.open(accuracy.harmless) as oracle:
        require_scalar(oracle)
        points = estimators.sample(oracle.sizing, device_key(key), 2 * pairs, 1)
        arguments = points, words[None], np.int32(1), np.int32(level)
        (means,) = sample_means(oracle, lambda sizing: energies.by_pairs(sizing, *arguments), pairs)
        audit.gap(oracle, call.delta, accuracy.verdict)
    return float(means[0, 0]) * call.bound**2
