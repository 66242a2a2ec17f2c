"""The driver of the lectures' search."""

import numpy as np
from jax.sharding import Mesh

from jaxfourier._core import checks
from jaxfourier._core.checks import Key
from jaxfourier._core.results import Found, SearchTree, share_explained
from jaxfourier._oracle.oracle import Oracle
from jaxfourier._oracle.placement import driver
from jaxfourier._oracle.target import Function
from jaxfourier._sampling import estimators
from jaxfourier._sampling.estimate import CHOSEN_SAMPLES
from jaxfourier._search import cost, prefix


@driver
def kushilevitz_mansour(
    f: Function,
    n: int,
    theta: float,
    *,
    key: Key,
    delta: float = 0.01,
    samples: int | None = None,
    bound: float = 1.0,
    mesh: Mesh | None = None,
    progress: bool = True,
) -> Found:
    """Find the heavy coefficients by a breadth-first search over prefixes of S.

    This is the algorithm of Goldreich and Levin (1989) and Kushilevitz and Mansour (1993), kept
    as a reference and for teaching. It gives the guarantee of `heavy_coefficients`, and takes the
    same arguments, but costs 16 n (bound/θ)⁴ ln(2n bound²/θ²δ) queries.

    Args:
        samples: The pairs of queries for each level, in place of the proved number. The result is
            then not certified.

    Example:
        >>> import jaxfourier as jf
        >>> found = jf.kushilevitz_mansour(lambda x: x[1] * x[2:4].max(), 6, 0.4, key=0)
        >>> sorted(found.spectrum), found.frontier
        ([(1,), (1, 2), (1, 2, 3), (1, 3)], (1, 1, 2, 4, 4, 4))
    """
    ratio, delta = checks.relative("theta", theta, bound), checks.probability(delta)
    with Oracle(f, n, bound=bound, mesh=mesh, progress=progress) as oracle:
        plan = cost.prefix_plan(oracle.n, ratio, delta, samples)
        if samples is None:
            remedy = f"use heavy_coefficients, or allow it with samples={plan.pairs:.3g}"
            checks.affordable(plan.queries, remedy)
        oracle.expect(plan.queries)
        levels_key, leaves_key = checks.streams(checks.random_key(key), 2)
        walk = prefix.walk(oracle, levels_key, np.float32(ratio), plan.capacity, plan.pairs)
        sums = estimators.coefficient_sums(
            oracle, leaves_key, walk.prefixes, walk.size, plan.leaves
        )
        (words, size, overflow, energies, kept), sums = oracle.fetch((walk, sums))

    means = estimators.host_mean(sums, plan.leaves)
    spectrum = oracle.spectrum(words[:size], means[:size]).filter(min_magnitude=0.75 * theta)
    reasons = [CHOSEN_SAMPLES] if samples is not None else []
    if overflow:
        reasons.append(f"the frontier overflowed its {plan.capacity:,} slots; raise samples")
    return Found(
        spectrum,
        not reasons,
        oracle.queries,
        ", and ".join(reasons),
        share_explained(spectrum, float(means[-1] - means[-2] ** 2) * oracle.scale**2),
        tolerance=None if reasons else float(theta) / 4,
        delta=delta,
        theta=float(theta),
        bound=oracle.bound,
        frontier=tuple((kept >= 0).sum(axis=1).tolist()),
        tree=SearchTree(energies.astype(np.float64) * oracle.scale**2, kept),
    )
