"""Fourier concentration, measured on f itself from its autocorrelations.

A *walk* starts at a random point and flips the variables one by one, in a random order. It queries
f at some *stops*, so it holds pairs of points at many Hamming distances. `_certify/weights.py`
turns the means of f(x) f(y) over those pairs into bounds on the weights.
"""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jax.tree_util import Partial

from jaxfourier._adapters.targets import Function, is_random
from jaxfourier._certify import weights
from jaxfourier._certify.accuracy import Accuracy
from jaxfourier._certify.sequential import SampleInfo
from jaxfourier._core import checks
from jaxfourier._core.estimates import WEIGHTS, Estimates
from jaxfourier._core.outputs import Outputs
from jaxfourier._core.product import Product
from jaxfourier._core.randomness import Key
from jaxfourier._estimate.means import Means, Run, estimating
from jaxfourier._estimate.sources import SharedSamples
from jaxfourier._kernels import bits, blocks
from jaxfourier._kernels.blocks import EXACT
from jaxfourier._kernels.device import CHUNK_SHARE
from jaxfourier._query.call import Call
from jaxfourier._query.designs import Drawn, Walks
from jaxfourier._query.driver import driver_without_pure_form
from jaxfourier._query.outputs import collect
from jaxfourier._query.queries import Powers, Query, summing

# Each distance costs a query in every walk and a row in every linear program. So a walk stops at
# every distance only up to this n, and past it at about `_GRID` of them.
_EVERY_DISTANCE = 128
_GRID = 64
_REFITS = 32  # bootstrap fits, which give a standard error to about an eighth of itself


@driver_without_pure_form()
def concentration(
    f: Function,
    n: int | Product,
    *,
    key: Key,
    epsilon: float | None = None,
    samples: int | None = None,
    delta: float = 0.01,
    bound: float | None = 1.0,
    mesh: Mesh | None = None,
    progress: bool = True,
) -> Estimates | Outputs[Estimates]:
    """Measure the weight of f up to each degree: `values[k]` is Σ c(S)² over |S| ≤ k.

    Unlike `Spectrum.weight_by_degree`, it covers the terms that no search would find. With
    probability 1 - `delta`, every true weight lies between `lower` and `upper`.

    Random walks measure E[f(x) f(y)] at each Hamming distance, and linear programs turn that into
    the bounds. The band is narrowest at the lowest degrees, and shrinks slowly with the queries. A
    walk takes m = n + 1 queries, or about 64 past n = 128. Off fair bits a step draws a variable
    again, which tells less about high degrees than a flip does.

    Args:
        epsilon: The accuracy of those autocorrelations, for 2m (bound²/ε)² ln(4m/δ) queries.
        samples: The number of queries, in place of `epsilon`. The bounds still hold.
        bound: A bound on |f|, or None, as in `expectation`. The walks then stop once the
            autocorrelations of f less its mean are within `epsilon`.

    Example:
        >>> import jaxfourier as jf
        >>> weights = jf.concentration(jf.functions.majority(9), 9, key=0, epsilon=0.02)
        >>> bool(weights.lower[1] < 0.673 < weights.upper[1]), weights.certified
        (True, True)
    """
    call = Call.of(f, n, key, delta, bound, mesh, progress, needs_bound=False)
    distances = weights.grid(call.n, call.n + 1 if call.n <= _EVERY_DISTANCE else _GRID)
    # The square of one random answer is biased by its noise, so distance 0 takes two answers.
    stops = np.r_[0, distances] if is_random(f) else distances
    if samples is not None:
        checks.integer("samples, which counts queries,", samples, 2 * len(stops))
        samples = int(samples) // len(stops)
    accuracy = Accuracy.of(call, epsilon, samples, power=2, means=len(stops))
    # Half of δ goes to the bet for the largest variance. With a bound, Hoeffding's count for that
    # half is the least number of walks.
    half = dataclasses.replace(accuracy, delta=accuracy.delta / 2)
    if accuracy.is_bounded:
        half.hoeffding_count(len(stops))  # to refuse a run that is too long before any query
    with estimating(call, accuracy) as run:
        outputs = len(run.oracle.outputs)
        half = dataclasses.replace(half, means=outputs * len(stops))
        walks = half.hoeffding_count(len(stops)) if accuracy.is_bounded else 0
        source = _walks(run, stops, CHUNK_SHARE * walks or run.chunk())
        means = run.measure(source, SampleInfo(guess_share=1 / 2), least=walks)
    names, degrees = tuple(f"degree {k}" for k in range(call.n + 1)), np.arange(call.n + 1)
    kappa = (weights.krawtchouk if call.space.is_fair else weights.redraw_kappa)(call.n, distances)

    def estimates(j: int) -> Estimates:
        columns = _weights(run, kappa, means, j)
        return run.estimates(columns, means.missed[j, :-1], names, WEIGHTS, degrees)

    return collect(run.oracle, map(estimates, range(outputs)))


def _weights(run: Run, kappa: np.ndarray, means: Means, j: int) -> np.ndarray:
    """[4, n + 1]: output j's values, lower and upper bounds, and standard errors.

    The walks saw g = f - c, for an offset c. Only the weight at degree 0 differs, by c² + 2c E[g].
    """
    offset, scale = run.oracle.outputs[j].units
    values, radii = means.values[j], np.maximum(means.below[j], means.above[j])
    slope = 2 * offset / scale  # `Means` multiplied E[g] by scale², where scale is right
    shifts = offset**2 + slope * values[-1] + abs(slope) * radii[-1] * np.array([[0], [-1], [1]])
    ends = shifts + np.array(weights.from_band(kappa, values[:-1], radii[:-1]))

    # The fit is not linear in the means, so its standard errors come from a parametric bootstrap.
    covariance = (means.products[j] - np.outer(values, values)) / means.samples[j, 0]
    rng = run.stream.child("refits").generator()
    drawn = rng.multivariate_normal(values, covariance, _REFITS, "ignore", method="eigh")
    fits = weights.fit(kappa, drawn[:, :-1], radii[:-1])
    errors = (np.cumsum(fits, axis=1) + slope * drawn[:, -1:]).std(axis=0, ddof=1)
    return np.array([*np.clip(ends, 0, run.accuracy.bound**2), errors])


def _walks(run: Run, stops: np.ndarray, chunk: float) -> SharedSamples:
    """Each walk gives Z(d), the mean of f(x) f(y) over its pairs at distance d, for each d.

    The last mean is that of f itself.
    """
    # `ends` is [distances, stops]: each stop plus each distance. Where that is also a stop, the two
    # are `paired`, and `partners` has the index of the second.
    sizing, ends = run.oracle.sizing, np.unique(stops)[:, None] + stops[None]
    partners, paired = np.searchsorted(stops, ends).astype(np.int32), np.isin(ends, stops)
    if len(ends) < len(stops):  # a random f, whose one pair at distance 0 is the start, twice
        paired[0] = np.arange(len(stops)) == 1
    shares = (paired / paired.sum(axis=1, keepdims=True)).astype(np.float32)
    score = Partial(_products, run.powers, partners, shares)
    scoring, means = len(stops) + sizing.n, len(ends) + 1
    space = run.oracle.space
    size = bits.floor_pow2(sizing.chunk(chunk * len(stops), scoring) / len(stops))

    def query(key: jax.Array, walks: int) -> Query:
        starts, chunks = Drawn.of(key, sizing.n, walks, size, space.distribution)
        redrawn = None if space.is_fair else space.fields
        design = Walks(starts, stops.astype(np.int32), space.n, redrawn)
        shape = run.powers.count + means, means
        return summing(sizing, design, chunks, score, *shape, scoring=scoring)

    return SharedSamples(
        run.oracle, query, means=means, reported=len(ends), size=size, cost=len(stops)
    )


def _products(
    powers: Powers, partners: jax.Array, shares: jax.Array, _: jax.Array, values: jax.Array
) -> jax.Array:
    """The sums over a chunk of walks of each mean's powers, and of the products of any two."""
    by_stop = values.reshape(-1, partners.shape[1]).T
    z = (shares[..., None] * blocks.take(by_stop, partners) * by_stop[None]).sum(axis=1)
    z = jnp.concatenate([z, by_stop.mean(axis=0, keepdims=True)])
    return jnp.concatenate([powers(z), jnp.inner(z, z, precision=EXACT)])
