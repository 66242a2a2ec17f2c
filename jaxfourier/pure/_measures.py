"""The pure forms that average over random points and their flipped copies."""

import jax
import jax.numpy as jnp
from jax.tree_util import Partial
from jax.typing import ArrayLike

from jaxfourier._adapters.targets import Function
from jaxfourier._core import alphabets, checks
from jaxfourier._core.product import Product
from jaxfourier._core.randomness import Key, traceable_key
from jaxfourier._core.space import Space, as_space, require_fair
from jaxfourier._estimate import estimators, stars
from jaxfourier._query import flips
from jaxfourier._query.pure_oracle import PureOracle
from jaxfourier._query.queries import Powers
from jaxfourier.pure._shared import ANY_SPACE, mean


def expectation(f: Function, n: int | Product, *, key: Key, samples: int) -> jax.Array:
    """The mean of f over random points: a float32 scalar, or a vector if f returns one.

    It is unbiased, with variance Var f/samples.

    Args:
        f: A JAX function from one point, float32[n] of ±1, to a scalar or a vector.
        n: The number of variables, or their `Product`, whose chances may be traced.
        key: An int seed or a JAX key, which may be traced.
        samples: The number of queries.

    Example:
        >>> import jax, jaxfourier as jf
        >>> def energy(w):
        ...     return jf.pure.expectation(lambda x: (w * x[0]) ** 2, 5, key=0, samples=8)
        >>> float(jax.grad(energy)(3.0))
        6.0
    """
    space = as_space(n, may_be_traced=True)
    oracle = PureOracle.of(f, space, key, takes_many=True).for_gradients()
    samples = checks.integer("samples", samples, 1)
    points = estimators.sample(oracle.sizing, traceable_key(key), samples, 0, space.distribution)
    sums, _ = oracle(estimators.powers(oracle.sizing, points, Powers(1)))
    return _unless_bad_chances(mean(sums, samples)[..., 0], space)


def influences(f: Function, n: int | Product, *, key: Key, samples: int) -> jax.Array:
    """float32[n]: unbiased influences, from `samples` points, each with its n neighbours.

    Args:
        f: A JAX function from one point, float32[n] of ±1, to one value.
        n: The number of variables, or their `Product`, whose chances may be traced.
        key: An int seed or a JAX key, which may be traced.
        samples: The number of points. Each takes about n + 1 queries, or twice that if f is random.

    Example:
        >>> import jax, jaxfourier as jf
        >>> def total(w):
        ...     return jf.pure.influences(lambda x: w @ x, 2, key=0, samples=8).sum()
        >>> jax.grad(total)(jax.numpy.array([0.5, 2.0])).tolist()
        [1.0, 4.0]
    """
    space = as_space(n, may_be_traced=True)
    oracle = PureOracle.of(f, space, key).for_gradients()
    means = _by_variable(oracle, space, key, stars.influence, samples, 1 + oracle.traced.is_random)
    return _unless_bad_chances(means, space)


def noise_stability(
    f: Function, n: int | Product, rho: ArrayLike, *, key: Key, samples: int
) -> jax.Array:
    """Unbiased noise stability, in the shape of `rho`, from `samples` points and noisy copies.

    `rho` may be traced, but has no gradient. A traced one outside [-1, 1], or outside [0, 1] in
    a space other than fair bits, gives NaN. The chance of a flip is rounded to 23 bits.

    Args:
        f: A JAX function from one point, float32[n] of ±1, to one value.
        n: The number of variables, or their `Product`, whose chances may be traced.
        rho: A correlation from -1 to 1, or an array of them.
        key: An int seed or a JAX key, which may be traced.
        samples: The number of points. Each takes one query, and one more for each correlation.

    Example:
        >>> import jaxfourier as jf
        >>> jf.pure.noise_stability(lambda x: x[0], 3, [-1, 1], key=0, samples=8).tolist()
        [-1.0, 1.0]
    """
    space = as_space(n, may_be_traced=True)
    oracle = PureOracle.of(f, space, key).for_gradients()
    rho = rho if checks.holds_tracer(rho) else checks.correlations(rho, space.is_fair)
    rhos = checks.without_gradient(
        jnp.asarray(rho, jnp.float32),
        "sampled noise has no gradient in rho; use Spectrum.noise_stability, or stop_gradient",
    )
    steps, share = stars.Perturbation.for_stability(space)
    chances = share * (1 - rhos)
    means = stars.means(
        oracle, key, steps, chances.ravel(), flips.by_coins, stars.stability, samples, 1
    )
    means = jnp.where((chances >= 0) & (chances <= 1), means.reshape(rhos.shape), jnp.nan)
    return _unless_bad_chances(means, space)


def dominant_parity(f: Function, n: int, *, key: Key, samples: int) -> jax.Array:
    """bool[n]: the variables of the dominant subset, from `samples` pairs for each.

    A subset is dominant if its c(S)² is over half of E[f²]. If there is none, the answer means
    nothing.

    Args:
        f: A JAX function from one point, float32[n] of ±1, to one value.
        n: The number of variables.
        key: An int seed or a JAX key, which may be traced.
        samples: The pairs for each variable, which share points: about n·samples queries.

    Example:
        >>> import jaxfourier as jf
        >>> f = jf.functions.parity(4, (0, 2))
        >>> jf.pure.dominant_parity(f, 4, key=0, samples=16).tolist()
        [True, False, True, False]
    """
    space = as_space(require_fair(n, "dominant_parity", ANY_SPACE))
    oracle = PureOracle.of(f, space, key).for_gradients()
    return _by_variable(oracle, space, key, stars.stability, samples, 1) < 0


def _by_variable(
    oracle: PureOracle,
    space: Space,
    key: Key,
    statistic: stars.Statistic,
    samples: int,
    repeats: int,
) -> jax.Array:
    """float32[n]: entry i is the statistic's mean over points paired with a copy changed at i."""

    def flipping(chosen: jax.Array) -> Partial:
        # Row 0 is the point itself, so it gets the variable -1, which flips nothing.
        return flips.one_variable(jnp.pad(chosen, (1, 0), constant_values=-1))

    steps, weights = stars.Perturbation.for_influences(space, space.distribution)
    variables = jnp.arange(space.n, dtype=jnp.int32)
    means = stars.means(oracle, key, steps, variables, flipping, statistic, samples, repeats)
    return means if space.is_fair else means * jnp.asarray(weights, jnp.float32)


def _unless_bad_chances(result: jax.Array, space: Space) -> jax.Array:
    """`result`, or NaN if traced chances are invalid, since a trace cannot raise on a value."""
    if not checks.holds_tracer(space.product):
        return result
    return jnp.where(alphabets.are_chances(space.chances), result, jnp.nan)
