"""The public estimators of coefficients, restrictions and energies."""

from collections.abc import Iterable
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh
from jax.typing import ArrayLike

from jaxfourier._adapters.targets import Function
from jaxfourier._certify import audit
from jaxfourier._certify.accuracy import Accuracy
from jaxfourier._core import basis, checks, term_format
from jaxfourier._core.basis import Features
from jaxfourier._core.estimates import Estimates
from jaxfourier._core.outputs import Outputs
from jaxfourier._core.product import Product
from jaxfourier._core.randomness import Key, device_key
from jaxfourier._core.results import Found, Measured, Report, share_explained
from jaxfourier._core.space import Space, require_fair
from jaxfourier._core.spectrum import by_magnitude, largest_first
from jaxfourier._estimate import energies, estimators
from jaxfourier._estimate.means import Run, estimating
from jaxfourier._estimate.sources import SharedSamples
from jaxfourier._kernels import bits
from jaxfourier._query.call import Call
from jaxfourier._query.designs import Drawn
from jaxfourier._query.driver import driver
from jaxfourier._query.outputs import collect, require_scalar, sample_means
from jaxfourier._query.queries import Query
from jaxfourier._query.units import Output

_MOST_GAIN = 1e9  # the largest |φ_S|, since float32 must sum the cubes of the samples
_REMEDY_OFF_FAIR_BITS = "use learn or exact_spectrum, and then the spectrum's own method"
_FINEST = 2.0**-22  # of the bound: float32 cannot resolve a smaller ε beside such values
_FACTOR_ROUNDING = 2.0**-22  # the bias that float32 may add for each factor of a basis function


@driver
def estimate_coefficients(
    f: Function,
    n: int | Product,
    subsets: Iterable[Iterable[Any]] | Report | Outputs[Any],
    *,
    key: Key,
    epsilon: float | None = None,
    samples: int | None = None,
    delta: float = 0.01,
    bound: float | None = 1.0,
    mesh: Mesh | None = None,
    progress: bool = True,
) -> Found | Outputs[Found]:
    """Estimate the coefficients of K given subsets from one batch of random points.

    With probability 1 - `delta`, every value is within `tolerance`. Memory does not grow with the
    samples. The other arguments are those of `heavy_coefficients`.

    Args:
        subsets: The subsets S, each a tuple of variables from 0. A result or a spectrum stands for
            its subsets, and an `Outputs` for those of all its outputs. In a `Product`, a variable
            stands for each of its basis functions, and a pair (i, j) for one of them.
        epsilon: The accuracy ε of every value. If f has variance V, that takes about
            (2V/ε² + bound/ε) ln(2K/δ) queries. Off fair bits, V is that of f φ_S, and the bound
            is multiplied by the largest |φ_S|.
        samples: The number of points, in place of `epsilon`. The result is not marked certified,
            and its `tolerance` is the ε that they give.
        bound: A bound on |f|, or None, as in `expectation`.

    Example:
        >>> import jaxfourier as jf
        >>> f = lambda x: x[:2].max()
        >>> found = jf.estimate_coefficients(f, 50, [(0, 1)], key=0, epsilon=0.01)
        >>> round(found.spectrum[0, 1], 1)
        -0.5
    """
    call = Call.of(f, n, key, delta, bound, mesh, progress, needs_bound=False)
    words = np.unique(_packed(subsets, call.space), axis=0)
    gain = float(basis.max_abs(call.space, words).max(initial=1))
    if gain > _MOST_GAIN:
        raise ValueError(
            f"a term's function reaches {gain:.2g}, so it rests on points too rare to sample; ask "
            "for terms of fewer variables"
        )
    accuracy = Accuracy.of(call, epsilon, samples, power=1, means=len(words), gain=gain)
    is_proved = accuracy.verdict.is_certified
    if is_proved and checks.relative("epsilon", epsilon, call.bound) < _FINEST:
        accuracy.hoeffding_count()  # this raises, since the count is far too large
    with estimating(call, accuracy) as run:
        source = (_characters if call.space.is_dyadic else _in_basis)(run, words)
        info = run.pilot(source)
        # The range is symmetric, as χ_S has either sign.
        max_abs = gain * np.maximum(info.high, -info.low)
        factors = 0 if call.space.is_dyadic else basis.degrees(call.space, words).max(initial=0)
        bias = float(factors * _FACTOR_ROUNDING)
        means = run.measure(source, info._replace(low=-max_abs, high=max_abs), bias=bias)
    own = means.of(slice(len(words)))

    def found(j: int) -> Found:
        output, errors = run.oracle.outputs[j], own.standard_errors[j]
        values = own.values[j] + output.units.offset * ~words.any(axis=1)
        terms = by_magnitude(words, values, output.space, output.names)
        variance = float(means.standard_errors[j, -1] ** 2 * means.samples[j, -1])
        noise = float(np.square(errors).sum()) / max(1, len(words))
        widest = float(np.maximum(own.below[j], own.above[j]).max(initial=0))
        return Found(
            terms,
            accuracy.verdict.outcome,
            run.oracle.ledger.queries,
            run.reason(own.missed[j]),
            share_explained(terms, Measured(terms, noise, variance)),
            tolerance=accuracy.epsilon + gain * own.gap if accuracy.epsilon else widest,
            delta=call.delta,
            theta=None,
            bound=call.bound,
            random=run.oracle.is_random,
            standard_errors=errors[largest_first(values)],
        )

    return collect(run.oracle, map(found, range(len(run.oracle.outputs))))


def _packed(subsets: Any, space: Space) -> np.ndarray:
    """uint32[K, words]: the subsets that the caller gave, in any of the accepted forms."""
    if isinstance(subsets, Outputs):
        return np.concatenate([_packed(each, space) for each in subsets])
    if isinstance(subsets, Estimates):
        raise ValueError("an Estimates holds no subsets; pass the result of a search or a learner")
    return term_format.pack(subsets.spectrum if isinstance(subsets, Report) else subsets, space)


def _characters(run: Run, words: np.ndarray) -> SharedSamples:
    """Samples of f χ_S for each subset, and then of f itself."""
    sizing, means = run.oracle.sizing, len(words) + 1
    rows = max(4, bits.ceil_pow2(means))  # XLA's product with fewer can be slower
    padded = jax.device_put(bits.pad_words(words, rows, words.shape[1]))
    size = sizing.chunk(run.chunk(), estimators.scoring(sizing, rows))
    distribution = run.distribution()

    def query(key: jax.Array, count: int) -> Query:
        points, _ = Drawn.of(key, sizing.n, count, size, distribution)
        return estimators.coefficients_on(sizing, points, padded, np.int32(means), run.powers)

    def read(totals: np.ndarray) -> np.ndarray:
        first, *third = totals[:, :-2].reshape(len(totals), -1, rows)[..., :means].swapaxes(0, 1)
        return np.array([first, np.broadcast_to(totals[:, -1:], first.shape), *third])

    return SharedSamples(run.oracle, query, read, means=means, reported=len(words), size=size)


def _in_basis(run: Run, words: np.ndarray) -> SharedSamples:
    """Samples of f φ_S for each term, and then of f itself, in a space that is not dyadic.

    Unlike χ_S², φ_S² is not 1, so each term needs its own sum of squares.
    """
    sizing, terms = run.oracle.sizing, np.pad(words, ((0, 1), (0, 0)))
    features, members = Features.in_terms(run.oracle.space, terms)
    size, distribution = sizing.chunk(run.chunk(), 2 * members.size), run.distribution()

    def query(key: jax.Array, count: int) -> Query:
        points, _ = Drawn.of(key, sizing.n, count, size, distribution)
        return estimators.in_basis(sizing, points, features, members, run.powers)

    return SharedSamples(run.oracle, query, means=len(terms), reported=len(words), size=size)


def from_means(output: Output, words: np.ndarray, means: np.ndarray, samples: int) -> Measured:
    """One output's terms, from the means that the query `estimators.coefficients` gives."""
    values, mean, square = means[: len(words)], means[-2], means[-1]
    # The variance of one sample of f χ_S is E[f²] - c(S)².
    sample_variance = square - float(np.square(values).mean()) if len(words) else 0.0
    scale = output.units.scale**2 / max(1, samples - 1)
    variance = float(square - mean**2) * samples * scale
    return Measured(output.spectrum(words, values), float(sample_variance) * scale, variance)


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
    n = require_fair(n, "estimate_restriction", _REMEDY_OFF_FAIR_BITS)
    call = Call.of(f, n, key, delta, bound, mesh)
    level, words = term_format.pack_prefix(level, prefix, call.n)
    if not (np.abs(np.asarray(z)) == 1).all():
        raise ValueError("z must hold only +1 and -1")
    accuracy = Accuracy.of(call, epsilon, samples, power=1, means=1)
    count = accuracy.hoeffding_count()
    with call.open(accuracy.allowed_gap) as oracle:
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
    call = Call.of(
        f, require_fair(n, "prefix_energy", _REMEDY_OFF_FAIR_BITS), key, delta, bound, mesh
    )
    level, words = term_format.pack_prefix(level, prefix, call.n)
    accuracy = Accuracy.of(call, epsilon, samples, power=2, means=1)
    pairs = accuracy.hoeffding_count(queries_per_sample=2)
    with call.open(accuracy.allowed_gap) as oracle:
        require_scalar(oracle)
        points = estimators.sample(oracle.sizing, device_key(key), 2 * pairs, 1)
        arguments = points, words[None], np.int32(1), np.int32(level)
        (means,) = sample_means(oracle, lambda sizing: energies.by_pairs(sizing, *arguments), pairs)
        audit.gap(oracle, call.delta, accuracy.verdict)
    return float(means[0, 0]) * call.bound**2
