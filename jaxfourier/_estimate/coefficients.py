"""The public estimators of coefficients, restrictions and energies, and the exact spectrum."""

import functools
from collections.abc import Iterable

import jax
import numpy as np
from jax.sharding import Mesh
from jax.typing import ArrayLike

from jaxfourier._adapters.targets import NO_TABLE, Function
from jaxfourier._certify import audit, hoeffding
from jaxfourier._core import checks
from jaxfourier._core.outputs import Outputs
from jaxfourier._core.randomness import Key, device_key
from jaxfourier._core.results import Found, Measured, share_explained
from jaxfourier._core.spectrum import Spectrum, by_magnitude, node
from jaxfourier._estimate import energies, estimators
from jaxfourier._host.repeats import Harmless
from jaxfourier._kernels import bits
from jaxfourier._kernels.transform import fwht
from jaxfourier._query.on_host import OnHost
from jaxfourier._query.oracle import Oracle
from jaxfourier._query.outputs import collect, require_scalar, sample_means
from jaxfourier._query.placement import driver
from jaxfourier._query.units import Output

_MEAN_OVER_RANGE = 4  # up to here, a mean costs a float32 transform at most three bits
_FLOAT64_ROUNDING = 2.0**-52  # of the largest |f|: a smaller coefficient is only rounding


@driver
def estimate_coefficients(
    f: Function,
    n: int,
    subsets: Iterable[Iterable[int]],
    *,
    key: Key,
    epsilon: float | None = None,
    samples: int | None = None,
    delta: float = 0.01,
    bound: float = 1.0,
    mesh: Mesh | None = None,
    progress: bool = True,
) -> Found | Outputs[Found]:
    """Estimate the coefficients of K given subsets from one batch of uniform points.

    Given `epsilon`, every value is within it with probability 1 - `delta`, for
    2 (bound/ε)² ln(2K/δ) queries. Given `samples` instead, the result is not marked certified,
    and its `tolerance` is the ε that this many samples buy. Memory does not grow with the samples.

    The other arguments are those of `heavy_coefficients`.

    Args:
        subsets: The subsets S, each a tuple of variables from 0.
        epsilon: The accuracy ε of every value.
        samples: The number of points, in place of `epsilon`.

    Example:
        >>> import jaxfourier as jf
        >>> f = lambda x: x[:2].max()
        >>> found = jf.estimate_coefficients(f, 50, [(0, 1)], key=0, epsilon=0.01)
        >>> round(found.spectrum[0, 1], 1)
        -0.5
    """
    words = np.unique(bits.pack_subsets(subsets, checks.variables(n)), axis=0)
    bound = checks.scale("bound", bound)
    plan_for = functools.partial(hoeffding.means_plan, epsilon, samples, delta, bound)
    harmless = Harmless(plan_for(len(words)).tolerance / 4)
    with Oracle(
        f, n, key=key, bound=bound, harmless=harmless, mesh=mesh, progress=progress
    ) as oracle:
        ledger, plan = oracle.ledger, plan_for(len(oracle.outputs) * len(words))
        ledger.expect(plan.samples)
        rows = max(4, bits.ceil_pow2(len(words)))  # XLA's product with fewer can be slower
        padded = bits.pad_words(words, rows, words.shape[1])
        arguments = device_key(key), jax.device_put(padded), np.int32(len(words)), plan.samples
        means = sample_means(
            oracle, lambda sizing: estimators.coefficients(sizing, *arguments), plan.samples
        )
        gap = audit.gap(oracle, delta, plan.verdict)

    def found(output: Output, means: np.ndarray) -> Found:
        measured = from_means(output, words, means, plan.samples)
        return Found(
            measured.terms,
            plan.verdict.outcome,
            ledger.queries,
            plan.verdict.reason,
            share_explained(measured.terms, measured),
            tolerance=plan.tolerance + gap,
            delta=float(delta),
            theta=None,
            bound=ledger.bound,
            random=oracle.is_random,
        )

    return collect(oracle, map(found, oracle.outputs, means))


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
    (level, words), bound = node(level, prefix, checks.variables(n)), checks.scale("bound", bound)
    if not (np.abs(np.asarray(z)) == 1).all():
        raise ValueError("z must hold only +1 and -1")
    count, tolerance, verdict = hoeffding.means_plan(epsilon, samples, delta, bound, 1)
    with Oracle(f, n, key=key, bound=bound, harmless=Harmless(tolerance / 4), mesh=mesh) as oracle:
        require_scalar(oracle)
        arguments = device_key(key), words, level, np.asarray(z), count
        (means,) = sample_means(
            oracle, lambda sizing: estimators.restriction(sizing, *arguments), count
        )
        audit.gap(oracle, delta, verdict)
    return float(means[0]) * bound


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
    (level, words), bound = node(level, prefix, checks.variables(n)), checks.scale("bound", bound)
    pairs, tolerance, verdict = hoeffding.means_plan(epsilon, samples, delta, bound**2, 1)
    harmless = Harmless(tolerance / (8 * bound))
    with Oracle(f, n, key=key, bound=bound, harmless=harmless, mesh=mesh) as oracle:
        require_scalar(oracle)
        points = estimators.sample(oracle.sizing, device_key(key), 2 * pairs, 1)
        arguments = points, words[None], np.int32(1), np.int32(level)
        (means,) = sample_means(oracle, lambda sizing: energies.by_pairs(sizing, *arguments), pairs)
        audit.gap(oracle, delta, verdict)
    return float(means[0, 0]) * bound**2
