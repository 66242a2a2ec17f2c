"""The driver of the lectures' search."""

import numpy as np
from jax.sharding import Mesh

from jaxfourier._certify import freshness, hoeffding, verdicts
from jaxfourier._core import checks, randomness
from jaxfourier._core.randomness import Key
from jaxfourier._core.results import Found, Pruning
from jaxfourier._core.tree import SearchTree
from jaxfourier._estimate import estimators
from jaxfourier._estimate.estimate import from_sums
from jaxfourier._query.oracle import Oracle
from jaxfourier._query.placement import driver
from jaxfourier._query.repeats import Harmless
from jaxfourier._query.targets import Function
from jaxfourier._search import prefix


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
        plan = hoeffding.prefix_plan(oracle.n, ratio, delta, samples)
        if samples is None:
            remedy = f"use heavy_coefficients, or allow it with samples={plan.pairs:.3g}"
            checks.affordable(plan.queries, remedy)
        oracle.harmless = Harmless(verdicts.HARMLESS * theta)
        oracle.ledger.expect(plan.queries)
        levels_key, leaves_key = freshness.keys(randomness.device_key(key))
        walk = prefix.search(oracle, levels_key, np.float32(ratio), plan.capacity, plan.pairs)
        leaves = estimators.coefficients(
            oracle.sizing, leaves_key, walk.prefixes, walk.size, plan.leaves
        )
        walk, sums = oracle.wait((walk, oracle.run(leaves)))

    energy_scale = oracle.units.scale**2
    return verdicts.heavy_terms(
        from_sums(oracle, np.asarray(walk.prefixes)[: walk.size], sums, plan.leaves),
        plan.verdict(bool(walk.overflow)),
        oracle.ledger,
        theta=theta,
        delta=delta,
        frontier=tuple((walk.kept >= 0).sum(axis=1).tolist()),
        pruning=Pruning("level", hoeffding.KEPT_ENERGY, None if plan.proved else plan.capacity),
        tree=SearchTree(
            np.asarray(walk.energies, np.float64) * energy_scale, np.asarray(walk.kept)
        ),
    )
