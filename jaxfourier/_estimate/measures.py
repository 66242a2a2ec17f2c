"""Influences, noise stability and a dominant parity, measured on f itself."""

import functools
import math
from collections.abc import Callable

import numpy as np
from jax.sharding import Mesh
from jax.tree_util import Partial
from jax.typing import ArrayLike

from jaxfourier._adapters.targets import Function, is_random
from jaxfourier._certify import audit, hoeffding, sequential
from jaxfourier._certify.sequential import Schedule
from jaxfourier._core import checks
from jaxfourier._core.estimates import INFLUENCES, NOISE_STABILITY, Estimates, variable_names
from jaxfourier._core.outputs import Outputs
from jaxfourier._core.randomness import Key, Stream
from jaxfourier._estimate import stars
from jaxfourier._estimate.stars import Layout
from jaxfourier._host.repeats import Harmless
from jaxfourier._kernels import bits
from jaxfourier._kernels.device import PADDING, evenly
from jaxfourier._query import flips
from jaxfourier._query.oracle import Oracle
from jaxfourier._query.outputs import collect, require_scalar
from jaxfourier._query.placement import driver

_ROWS = 64  # of a chunk: the centres then take under 2% of the queries
_HOPELESS = 0.5  # of the samples that a value seems to need: a look before that is skipped
_USUAL = 4  # times the least, the samples of an influence to which a chunk is fitted

# From the value that each row of a chunk samples, or -1, to what the rows flip.
_Flips = Callable[[np.ndarray], Partial]


@driver
def influences(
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
    """Measure each variable's influence: `values[i]` is Σ c(S)² over the S that hold i.

    For a Boolean f it is the chance that flipping the variable flips f. Unlike
    `Spectrum.influences`, it covers the terms that no search would find. With probability
    1 - `delta`, every true influence lies between `lower` and `upper`.

    Args:
        epsilon: Both bounds come within it of the value. Each variable stops by itself, after about
            (1/ε + 2I/ε²) ln(50n/δ) queries if its influence is I, in units of bound².
        samples: In place of `epsilon`, the number of points, each of which is asked with its n
            neighbours. The bounds still hold.

    Example:
        >>> import jaxfourier as jf
        >>> measured = jf.influences(lambda x: x[0] * x[1:3].max(), 40, key=0, epsilon=0.02)
        >>> measured.values[:4].round(1).tolist(), measured.certified
        ([1.0, 0.5, 0.5, 0.0], True)
    """
    n, delta, bound = checks.variables(n), checks.probability(delta), checks.scale("bound", bound)
    random = is_random(f)
    plan_for = functools.partial(
        sequential.schedule, epsilon, samples, delta, bound, low=-random, bias=0
    )
    harmless = Harmless(plan_for(means=n).epsilon * bound / 8)
    with Oracle(
        f, n, key=key, bound=bound, harmless=harmless, mesh=mesh, progress=progress
    ) as oracle:
        plan = plan_for(means=len(oracle.outputs) * n)
        usual = min(_USUAL * plan.least, plan.looks[-1])
        layout = _layout(oracle, n, usual, repeats=1 + random, shared=samples is None)
        moments = _sample(oracle, key, plan, layout, n, stars.influence, flips.one_variable)
        names = variable_names(oracle.names, n)
        return _estimates(oracle, plan, moments, delta, 0, names, INFLUENCES, None)


@driver
def noise_stability(
    f: Function,
    n: int,
    rho: ArrayLike,
    *,
    key: Key,
    epsilon: float | None = None,
    samples: int | None = None,
    delta: float = 0.01,
    bound: float = 1.0,
    mesh: Mesh | None = None,
    progress: bool = True,
) -> Estimates | Outputs[Estimates]:
    """Measure E[f(x) f(y)] = Σ ρ^|S| c(S)², where y flips each x_i with chance (1 - ρ)/2.

    With probability 1 - `delta`, every true value lies between `lower` and `upper`.

    Args:
        rho: One correlation from -1 to 1, or a list of K. `values` has an entry for each.
        epsilon: Both bounds come within it of the value, for at most about
            2 (bound²/ε)² ln(50K/δ) points, and for fewer where f(x) f(y) varies little.
        samples: In place of `epsilon`, the number of points. The bounds still hold. Each point
            takes K + 1 queries.

    Example:
        >>> import jaxfourier as jf
        >>> f = lambda x: x[0] * x[1] * x[2]
        >>> jf.noise_stability(f, 40, [-1, 0.8], key=0, epsilon=0.02).values.round(1).tolist()
        [-1.0, 0.5]
    """
    delta, rhos = checks.probability(delta), np.atleast_1d(checks.correlations(rho))
    if rhos.ndim > 1 or not rhos.size:
        raise ValueError(
            f"rho must be one correlation or a list of them, not of shape {rhos.shape}"
        )
    bound, bias = checks.scale("bound", bound), 2 * flips.table_error(checks.variables(n))
    plan_for = functools.partial(
        sequential.schedule, epsilon, samples, delta, bound, low=-1, bias=bias
    )
    harmless = Harmless(plan_for(means=len(rhos)).epsilon * bound / 8)
    with Oracle(
        f, n, key=key, bound=bound, harmless=harmless, mesh=mesh, progress=progress
    ) as oracle:
        plan = plan_for(means=len(oracle.outputs) * len(rhos))
        tables = np.array([flips.alias_table(each) for each in rhos])
        moments = _sample(
            oracle,
            key,
            plan,
            _layout(oracle, len(rhos), plan.looks[-1], repeats=1, shared=False),
            len(rhos),
            stars.stability,
            lambda chosen: flips.by_tables(tables[chosen[1:]]),
        )
        names = tuple(f"rho = {each:.7g}" for each in rhos)
        return _estimates(oracle, plan, moments, delta, -1, names, NOISE_STABILITY, rhos)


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
    n, ratio = checks.variables(n), checks.relative("theta", theta, bound)
    pairs = hoeffding.dominant_pairs(n, ratio, checks.probability(delta))
    checks.affordable(pairs * n, "use heavy_coefficients")
    harmless = Harmless(float(bound) * (2 * ratio**2 - 1) / 8)
    with Oracle(f, n, key=key, bound=bound, harmless=harmless, mesh=mesh) as oracle:
        require_scalar(oracle)
        plan = sequential.schedule(None, pairs, delta, 1.0, low=-1, bias=0, means=n)
        layout = _layout(oracle, n, pairs, repeats=1, shared=False)
        # E[f(x) f(x with variable i flipped)] is negative where the subset has i.
        (agreements,), _, _ = _sample(
            oracle, key, plan, layout, n, stars.stability, flips.one_variable
        )
        audit.gap(oracle, delta)
    return tuple(np.flatnonzero(agreements < 0).tolist())


def _layout(oracle: Oracle, values: int, samples: int, *, repeats: int, shared: bool) -> Layout:
    """One shape for the whole call, so that f compiles once. Stars may have `shared` columns."""
    most = min(_ROWS, oracle.sizing.chunk(math.inf, stars.SCORING) // repeats)
    rows = 1 + evenly(values, most - 1)
    points = oracle.sizing.chunk(2 * PADDING * samples * rows * repeats, stars.SCORING)
    columns = bits.floor_pow2(min(PADDING * samples, points / rows / repeats))
    return Layout(repeats, rows, columns, rows // 2 if shared else 1)


def _sample(
    oracle: Oracle,
    key: Key,
    plan: Schedule,
    layout: Layout,
    values: int,
    statistic: stars.Statistic,
    flipping: _Flips,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The mean and the mean square of each output's values, and the samples behind each."""
    sums, counts = np.zeros((2, len(oracle.outputs), values)), np.zeros(values)
    active, drawn, stream = np.arange(values), 0, Stream.of(key).child("stars")
    looks = plan.looks
    if len(looks) > 1:  # whole chunks, since the padding would be asked anyway
        looks = tuple(sorted({-(-count // layout.columns) * layout.columns for count in looks}))
    expected = np.full(values, plan.least)  # the samples that each active value will take
    for count in looks:
        if not len(active):
            break
        if drawn and count < _HOPELESS * expected.min():
            continue
        queries = int(
            np.maximum(expected - drawn, 0).sum() * layout.repeats * layout.rows / (layout.rows - 1)
        )
        if len(plan.looks) > 1 and drawn <= looks[0]:
            checks.affordable(queries, "raise epsilon, or choose samples in its place")
        oracle.ledger.expect(oracle.ledger.queries + queries)
        arms, centres = layout.best_arms(len(active)), stream.child(count).key()
        parts, places, totals = (
            np.split(active, range(arms, len(active), arms)),
            layout.places(arms),
            [],
        )
        for part in parts:
            chosen = np.full(layout.rows, -1, np.int32)
            chosen[places[:, : len(part)]] = part
            query = stars.moments(
                oracle.sizing, centres, layout, arms, flipping(chosen), statistic, count - drawn
            )
            totals.append(oracle.run(query))
        for part, total in zip(parts, oracle.wait(totals), strict=True):
            by_row = np.sum(total, axis=0, dtype=np.float64).reshape(-1, 2, layout.rows)
            sums[..., part] += by_row[..., places[:, : len(part)]].sum(axis=2).swapaxes(0, 1)
        counts[active] = drawn = count
        mean, square = sums[..., active] / count
        is_wide = ~plan.is_narrow(mean, square, count).all(axis=0)
        active, expected = active[is_wide], plan.forecast(mean, square).max(axis=0)[is_wide]
    return sums[0] / counts, sums[1] / counts, counts


def _estimates(
    oracle: Oracle,
    plan: Schedule,
    moments: tuple[np.ndarray, np.ndarray, np.ndarray],
    delta: float,
    least: float,
    names: tuple[str, ...],
    title: str,
    at: np.ndarray | None,
) -> Estimates | Outputs[Estimates]:
    """Audit the answers, and build the result.

    `least` is the least that a true value can be, in units of bound².
    """
    bound, (low, high) = oracle.ledger.bound, plan.interval(*moments)
    moved = 2 * audit.gap(oracle, delta, plan.verdict) / bound  # a sample, by its two gaps
    columns = np.clip([moments[0], low - moved, high + moved], least, 1) * bound**2
    return collect(
        oracle,
        (
            Estimates(
                values=values,
                lower=lower,
                upper=upper,
                names=names,
                title=title,
                outcome=plan.verdict.outcome,
                queries=oracle.ledger.queries,
                reason=plan.verdict.reason,
                delta=delta,
                at=at,
            )
            for values, lower, upper in columns.swapaxes(0, 1)
        ),
    )
