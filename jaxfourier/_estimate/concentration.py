"""Fourier concentration, measured on f itself from its autocorrelations."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jax.tree_util import Partial

from jaxfourier._adapters.targets import Function, is_random
from jaxfourier._certify import audit, weights
from jaxfourier._certify.hoeffding import MeansPlan
from jaxfourier._core import checks
from jaxfourier._core.estimates import WEIGHTS, Estimates
from jaxfourier._core.outputs import Outputs
from jaxfourier._core.randomness import Key, device_key
from jaxfourier._host.repeats import Harmless
from jaxfourier._kernels import bits, blocks
from jaxfourier._kernels.device import PADDING, Sizing
from jaxfourier._query.designs import Uniform, Walks
from jaxfourier._query.oracle import Oracle
from jaxfourier._query.outputs import collect, sample_means
from jaxfourier._query.placement import driver_without_pure_form
from jaxfourier._query.queries import Query, summing

# Up to the first n, a walk asks f at each distance. Past it, at only the second many, since each
# distance costs a query in every walk and a row in every linear program.
_EVERY_DISTANCE, _GRID = 128, 64


@driver_without_pure_form()
def concentration(
    f: Function,
    n: int,
    *,
    key: Key,
    epsilon: float | None = None,
    samples: int | None = None,
    delta: float = 0.01,
    bound: float = 1.0,
    mesh: Mesh | None = None,
    progress: bool = True,
) -> Estimates | Outputs[Estimates]:
    """Measure the weight of f up to each degree: `values[k]` is Σ c(S)² over |S| ≤ k.

    Unlike `Spectrum.weight_by_degree`, it covers the terms that no search would find. With
    probability 1 - `delta`, every true weight lies between `lower` and `upper`.

    Random walks measure E[f(x) f(y)] at each Hamming distance, and linear programs turn that into
    the bounds. The band is narrowest at the lowest degrees, and shrinks slowly with the queries. A
    walk takes m = n + 1 queries, or about 64 past n = 128.

    Args:
        epsilon: The accuracy of those autocorrelations, for 2m (bound²/ε)² ln(4m/δ) queries.
        samples: The number of queries, in place of `epsilon`. The bounds still hold.

    Example:
        >>> import jaxfourier as jf
        >>> weights = jf.concentration(jf.functions.majority(9), 9, key=0, epsilon=0.02)
        >>> bool(weights.lower[1] < 0.673 < weights.upper[1]), weights.certified
        (True, True)
    """
    n, delta, bound = checks.variables(n), checks.probability(delta), checks.scale("bound", bound)
    distances = weights.spaced(n, n + 1 if n <= _EVERY_DISTANCE else _GRID)
    # The square of one random answer holds its noise, so distance 0 takes two.
    stops = np.r_[0, distances] if is_random(f) else distances

    def plan_for(outputs: int) -> MeansPlan:
        return weights.plan(epsilon, samples, delta / outputs, bound, len(stops))

    harmless = Harmless(plan_for(1).tolerance / (8 * bound))
    with Oracle(
        f, n, key=key, bound=bound, harmless=harmless, mesh=mesh, progress=progress
    ) as oracle:
        ledger, (walks, _, verdict) = oracle.ledger, plan_for(len(oracle.outputs))
        ledger.expect(walks * len(stops))
        moments = sample_means(
            oracle, lambda sizing: _autocorrelations(sizing, device_key(key), stops, walks), walks
        )
        moved = 2 * audit.gap(oracle, delta, verdict) / bound  # a product, by its two gaps

    def estimates(means: np.ndarray, mean_squares: np.ndarray) -> Estimates:
        radii = weights.radii(means, mean_squares, walks, delta / len(moments)) + moved
        values, lower, upper = ledger.bound**2 * np.array(
            weights.from_band(n, distances, means, radii)
        )
        return Estimates(
            values=values,
            lower=lower,
            upper=upper,
            names=tuple(f"degree {k}" for k in range(n + 1)),
            title=WEIGHTS,
            outcome=verdict.outcome,
            queries=ledger.queries,
            reason=verdict.reason,
            delta=delta,
            at=np.arange(n + 1),
        )

    return collect(oracle, (estimates(*each) for each in moments))


def _autocorrelations(sizing: Sizing, key: jax.Array, stops: np.ndarray, walks: int) -> Query:
    """Σ Z and Σ Z² over walks, for Z the mean of f(x) f(y) over its stops at each distance."""
    ends = np.unique(stops)[:, None] + stops[None]  # at each distance, from each stop
    partners, paired = np.searchsorted(stops, ends).astype(np.int32), np.isin(ends, stops)
    if len(ends) < len(stops):  # the start is asked twice
        paired[0] = np.arange(len(stops)) == 1
    shares = (paired / paired.sum(axis=1, keepdims=True)).astype(np.float32)
    scoring = len(stops) + sizing.n
    points = sizing.chunk(PADDING * walks * len(stops), scoring)
    uniform, chunks = Uniform.of(key, sizing.n, walks, bits.floor_pow2(points / len(stops)))
    design = Walks(uniform, stops.astype(np.int32), sizing.n)
    return summing(
        sizing, design, chunks, Partial(_products, partners, shares), 2, len(ends), scoring=scoring
    )


def _products(partners: jax.Array, shares: jax.Array, _: jax.Array, values: jax.Array) -> jax.Array:
    by_stop = values.reshape(-1, partners.shape[1]).T
    z = (shares[..., None] * blocks.take(by_stop, partners) * by_stop[None]).sum(axis=1)
    return jnp.stack([z.sum(axis=1), jnp.square(z).sum(axis=1)])
