"""Influences, noise stability and a dominant parity, measured on f itself."""

import numpy as np
from jax.sharding import Mesh
from jax.typing import ArrayLike

from jaxfourier._adapters.targets import Function, is_random
from jaxfourier._certify import audit, bounds
from jaxfourier._certify.accuracy import Accuracy
from jaxfourier._certify.betting import Moments
from jaxfourier._certify.sequential import SampleInfo
from jaxfourier._core import checks
from jaxfourier._core.estimates import INFLUENCES, NOISE_STABILITY, Estimates, variable_names
from jaxfourier._core.outputs import Outputs
from jaxfourier._core.product import Product
from jaxfourier._core.randomness import Key, device_key
from jaxfourier._core.space import require_fair
from jaxfourier._estimate import stars
from jaxfourier._estimate.means import estimating
from jaxfourier._estimate.sources import ByStars, star_layout
from jaxfourier._estimate.stars import Perturbation
from jaxfourier._host.repeats import AllowedGap
from jaxfourier._kernels import bits
from jaxfourier._query import flips
from jaxfourier._query.call import Call
from jaxfourier._query.driver import driver
from jaxfourier._query.outputs import require_scalar
from jaxfourier._query.queries import Powers

_LEAST_GAIN = 1e-9  # so that the samples have a range, even if no variable varies
_TYPICAL_SAMPLES = 4  # chunks are sized for an influence that takes this times the fewest samples


@driver
def influences(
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
    """Measure each variable's influence: `values[i]` is Σ c(S)² over the S that hold i.

    For a Boolean f of fair bits it is the chance that flipping the variable flips f. In any
    `Product` it is the total Sobol index, times the variance of f. Unlike
    `Spectrum.influences`, it covers the terms that no search would find. With probability
    1 - `delta`, every true influence lies between `lower` and `upper`.

    Args:
        epsilon: Both bounds come within it of the value. Each variable stops by itself, after about
            (1/ε + 2I/ε²) ln(30n/δ) queries if its influence is I, in units of bound².
        samples: In place of `epsilon`, the number of points, each of which is queried with its n
            neighbours. The bounds still hold.
        bound: A bound on |f|, or None, as in `expectation`.

    Example:
        >>> import jaxfourier as jf
        >>> measured = jf.influences(lambda x: x[0] * x[1:3].max(), 40, key=0, epsilon=0.02)
        >>> measured.values[:4].round(1).tolist(), measured.certified
        ([1.0, 0.5, 0.5, 0.0], True)
    """
    call = Call.of(f, n, key, delta, bound, mesh, progress, needs_bound=False)
    random, (perturbation, weights) = is_random(f), Perturbation.for_influences(call.space, None)
    gain = max(float(weights.max(initial=0)), _LEAST_GAIN)
    accuracy = Accuracy.of(
        call, epsilon, samples, power=2, means=call.n, span=1 + random, gain=gain
    )
    with estimating(call, accuracy) as run:
        oracle, (least, most) = run.oracle, run.expected_counts()
        typical = min(_TYPICAL_SAMPLES * least, most)
        source = ByStars(
            oracle,
            star_layout(oracle, call.n, typical, repeats=1 + random, shared=samples is None),
            perturbation._replace(distribution=run.distribution()),
            weights,
            stars.influence,
            flips.one_variable,
            run.powers,
        )
        # Most influences are small beside bound², so with a fixed count, half of δ goes to the bet
        # for a variance of 0. With an ε, that would make the large influences take more queries.
        guess_share = 0.0 if samples is None else 1 / 2
        means = run.measure(
            source, SampleInfo(-gain * random, gain, Moments(0, 0.0, 0.0), guess_share)
        )
    return run.by_output(means, variable_names(oracle.names, call.n), INFLUENCES, least=0)


@driver
def noise_stability(
    f: Function,
    n: int | Product,
    rho: ArrayLike,
    *,
    key: Key,
    epsilon: float | None = None,
    samples: int | None = None,
    delta: float = 0.01,
    bound: float | None = 1.0,
    mesh: Mesh | None = None,
    progress: bool = True,
) -> Estimates | Outputs[Estimates]:
    """Measure E[f(x) f(y)] = Σ ρ^|S| c(S)², where y flips each x_i with chance (1 - ρ)/2.

    In any other `Product`, y draws each x_i again with chance 1 - ρ, so ρ is at least 0.
    With probability 1 - `delta`, every true value lies between `lower` and `upper`.

    Args:
        rho: One correlation from -1 to 1, or a list of K. `values` has an entry for each.
        epsilon: Both bounds come within it of the value, for at most about
            2 (bound²/ε)² ln(30K/δ) points, and for fewer where f(x) f(y) varies little.
        samples: In place of `epsilon`, the number of points. The bounds still hold. Each point
            takes K + 1 queries.
        bound: A bound on |f|, or None, as in `expectation`.

    Example:
        >>> import jaxfourier as jf
        >>> f = lambda x: x[0] * x[1] * x[2]
        >>> jf.noise_stability(f, 40, [-1, 0.8], key=0, epsilon=0.02).values.round(1).tolist()
        [-1.0, 0.5]
    """
    call = Call.of(f, n, key, delta, bound, mesh, progress, needs_bound=False)
    rhos = np.atleast_1d(checks.correlations(rho, call.space.is_fair))
    if rhos.ndim > 1 or not rhos.size:
        raise ValueError(
            f"rho must be one correlation or a list of them, not of shape {rhos.shape}"
        )
    with estimating(call, Accuracy.of(call, epsilon, samples, power=2, means=len(rhos))) as run:
        oracle, (perturbation, share) = run.oracle, Perturbation.for_stability(call.space)
        tables = np.array([flips.alias_table(share * (1 - each)) for each in rhos])
        source = ByStars(
            oracle,
            star_layout(oracle, len(rhos), run.expected_counts()[1], repeats=1, shared=False),
            perturbation,
            np.ones(len(rhos)),
            stars.stability if run.accuracy.is_bounded else stars.shifted_stability,
            lambda chosen: flips.by_tables(tables[chosen[1:]]),
            run.powers,
        )
        means = run.measure(
            source, SampleInfo(), bias=2 * flips.table_error(call.n), offset=run.offsets
        )
    names = tuple(f"rho = {each:.7g}" for each in rhos)
    means = means._replace(values=means.values + run.offsets**2)
    return run.by_output(means, names, NOISE_STABILITY, rhos)


@driver
def dominant_parity(
    f: Function,
    n: int,
    theta: float,
    *,
    key: Key,
    delta: float = 0.01,
    bound: float = 1.0,
    mesh: Mesh | None = None,
) -> bits.Subset:
    """Find the subset of a coefficient that holds over half the energy, one variable at a time.

    If some S has |c(S)| ≥ θ > bound/√2, this returns it with probability 1 - `delta`, for
    about 2n ln(n/δ) / (2θ²/bound² - 1)² queries. Otherwise the answer means nothing.

    The arguments are those of `heavy_coefficients`.

    Example:
        >>> import jaxfourier as jf
        >>> jf.dominant_parity(lambda x: x[4] * x[17] * x[20:26].max(), 40, 0.9, key=0)
        (4, 17)
    """
    n = require_fair(n, "dominant_parity", "use learn")
    call = Call.of(f, n, key, delta, bound, mesh)
    margin = 2 * checks.relative("theta", theta, call.bound) ** 2 - 1
    if margin <= 0:
        raise ValueError("theta must exceed bound/√2; below that, use heavy_coefficients")
    pairs = bounds.hoeffding_samples(margin, call.delta, n)
    checks.affordable(pairs * n, "use heavy_coefficients")
    with call.open(AllowedGap(call.bound * margin / 8)) as oracle:
        require_scalar(oracle)
        layout = star_layout(oracle, n, pairs, repeats=1, shared=False)
        perturbation, ones = Perturbation.for_influences(call.space, None)
        source = ByStars(
            oracle, layout, perturbation, ones, stars.stability, flips.one_variable, Powers(1)
        )
        # E[f(x) f(x with variable i flipped)] is negative where the subset has i.
        agreements = source.sums(device_key(key), np.arange(n), pairs)[0, 0]
        audit.gap(oracle, call.delta)
    return tuple(np.flatnonzero(agreements < 0).tolist())
