"""`expectation`: the mean of f, on which any statistic of a few points can be built."""

import jax
from jax.sharding import Mesh

from jaxfourier._adapters.targets import Function
from jaxfourier._certify.accuracy import Accuracy
from jaxfourier._core.estimates import MEANS, Estimates
from jaxfourier._core.product import Product
from jaxfourier._core.randomness import Key
from jaxfourier._estimate import estimators
from jaxfourier._estimate.means import estimating
from jaxfourier._estimate.sources import SharedSamples
from jaxfourier._query.call import Call
from jaxfourier._query.designs import Drawn
from jaxfourier._query.driver import driver
from jaxfourier._query.queries import Query


@driver
def expectation(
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
) -> Estimates:
    """Measure E[f] over random points: one value for a scalar, or one for each entry of a vector.

    With probability 1 - `delta`, every true mean lies between `lower` and `upper`. A statistic of
    several points is a target on more variables, as in the example. A bool is logical, so True is
    -1: for the chance of an event, return it as a float. Memory does not grow with the samples.

    The other arguments are those of `heavy_coefficients`.

    Args:
        epsilon: Both bounds come within it of the value. For m means of variance V, that takes
            about (2V/ε² + bound/ε) ln(2m/δ) queries.
        samples: The number of points, in place of `epsilon`. The bounds still hold.
        bound: A bound on |f|. With None, f may be any finite function. The intervals then rest on
            standard errors, and the result is not certified.

    Example:
        >>> import jaxfourier as jf
        >>> f = jf.functions.majority(9)
        >>> differ = lambda xy: (f(xy[:9]) != f(xy[9:])).astype(float)  # at two points
        >>> mean = jf.expectation(differ, 18, key=0, epsilon=0.01)
        >>> mean.values.round(1).tolist(), mean.certified
        ([0.5], True)
    """
    call = Call.of(f, n, key, delta, bound, mesh, progress, needs_bound=False)
    with estimating(call, Accuracy.of(call, epsilon, samples, power=1, means=1)) as run:
        oracle, sizing = run.oracle, run.oracle.sizing
        size, distribution = sizing.chunk(run.chunk()), run.distribution()

        def query(key: jax.Array, count: int) -> Query:
            points, _ = Drawn.of(key, sizing.n, count, size, distribution)
            return estimators.powers(sizing, points, run.powers)

        source = SharedSamples(
            oracle, query, lambda totals: totals.T[..., None], means=1, reported=1, size=size
        )
        means = run.measure(source, run.pilot(source))
    columns = run.columns(means._replace(values=means.values + run.offsets))[..., 0].T
    entries = tuple(f"f[{j}]" for j in range(sizing.outputs)) if sizing.shape else ("f",)
    title = MEANS + ", where True is -1 and False is 1" * oracle.returns_bool
    return run.estimates(columns, means.missed[:, 0], oracle.output_names or entries, title)
