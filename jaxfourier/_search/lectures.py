"""The driver of the lectures' search."""

import numpy as np
from jax.sharding import Mesh

from jaxfourier._certify import hoeffding, verdicts
from jaxfourier._core import checks, randomness
from jaxfourier._core.outputs import Outputs
from jaxfourier._core.randomness import Key
from jaxfourier._core.results import Found, Pruning
from jaxfourier._core.tree import SearchTree
from jaxfourier._estimate import estimators
from jaxfourier._estimate.estimate import from_means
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
) -> Found | Outputs[Found]:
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
    with Oracle(f, n, key=key, bound=bound, mesh=mesh, progress=progress) as oracle:

        def plan_for(outputs: int) -> hoeffding.PrefixPlan:
            plan = hoeffding.prefix_plan(oracle.n, ratio, delta, samples, outputs)
            if samples is None:
                remedy = f"use heavy_coefficients, or allow it with samples={plan.pairs:.3g}"
                checks.affordable(plan.queries, remedy)
            return plan

        oracle.harmless, plan = Harmless(verdicts.HARMLESS * theta), oracle.planned(plan_for)
        oracle.ledger.expect(plan.queries)
        sizes = np.float32(ratio), plan.capacity, plan.pairs, plan.leaves
        task = prefix.Task.of(oracle.sizing, randomness.device_key(key), *sizes)
        work = task.queries(oracle.n), estimators.scoring(oracle.sizing, plan.capacity)
        walks, sums = oracle.wait(oracle.perform(prefix.search, task, *work))
        means = np.atleast_2d(sums.sum(axis=0, dtype=np.float64)) / plan.leaves

    def found(j: int) -> Found:
        output, row = oracle.outputs[j], j if oracle.sizing.shape else ...
        prefixes, size, overflow, energies, kept = (np.asarray(part)[row] for part in walks[:-1])
        return verdicts.heavy_terms(
            from_means(output, prefixes[:size], means[j], plan.leaves),
            plan.verdict(bool(overflow)),
            oracle,
            theta=theta,
            delta=delta,
            frontier=tuple((kept >= 0).sum(axis=1).tolist()),
            pruning=Pruning("level", hoeffding.KEPT_ENERGY, None if plan.proved else plan.capacity),
            tree=SearchTree(energies.astype(np.float64) * output.units.scale**2, kept),
        )

    return oracle.collect(map(found, range(len(oracle.outputs))))
