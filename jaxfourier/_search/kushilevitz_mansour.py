"""`kushilevitz_mansour`: it checks its arguments, runs `prefix.search`, and builds the result."""

import functools

import numpy as np
from jax.sharding import Mesh

from jaxfourier._adapters.targets import Function
from jaxfourier._certify import audit, pruning, verdicts
from jaxfourier._core import checks, randomness
from jaxfourier._core.outputs import Outputs
from jaxfourier._core.product import Product
from jaxfourier._core.randomness import Key
from jaxfourier._core.results import Found, Pruning
from jaxfourier._core.space import require_dyadic
from jaxfourier._core.tree import SearchTree
from jaxfourier._estimate import estimators
from jaxfourier._estimate.coefficients import from_means
from jaxfourier._host.repeats import AllowedGap
from jaxfourier._query.call import Call
from jaxfourier._query.driver import driver
from jaxfourier._query.outputs import collect
from jaxfourier._query.steps import perform
from jaxfourier._search import levels, prefix


@driver
def kushilevitz_mansour(
    f: Function,
    n: int | Product,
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
    as a reference and for teaching. It gives the guarantee of `heavy_coefficients`, which
    describes the arguments that they share. Each level queries groups of points that share a
    suffix, until every node is decided. That takes about 10 n (bound/θ)³ ln(n bound²/θ²δ) queries.

    Args:
        samples: A fixed count of pairs of queries for each level, as in the textbook. The result
            is then not certified.

    Example:
        >>> import jaxfourier as jf
        >>> found = jf.kushilevitz_mansour(lambda x: x[1] * x[2:4].max(), 6, 0.4, key=0)
        >>> sorted(found.spectrum), found.frontier
        ([(1,), (1, 2), (1, 2, 3), (1, 3)], (1, 1, 2, 4, 4, 4))
    """
    call = Call.of(f, require_dyadic(n, "kushilevitz_mansour"), key, delta, bound, mesh, progress)
    bits, delta = call.space.bits, call.delta
    ratio = checks.relative("theta", theta, call.bound)

    def plan_for(outputs: int) -> pruning.PrefixPlan:
        plan = pruning.plan(bits, ratio, delta, samples, outputs)
        if samples is None:
            remedy = "use heavy_coefficients, or choose the pairs for each level with samples="
            checks.affordable(plan.queries(bits), remedy)
        return plan

    plan_for(1)  # refuse a hopeless cost now, since counting f's outputs may query it
    with call.open(AllowedGap(verdicts.ALLOWED_GAP * theta)) as oracle:
        plan = plan_for(len(oracle.outputs))
        sizing, queries = oracle.sizing, plan.queries(oracle.n)
        if not plan.proved:
            oracle.ledger.expect(queries)
        settings = levels.Settings.of(sizing, randomness.device_key(key), np.float32(ratio), plan)
        seconds = queries * sizing.seconds(estimators.scoring(sizing, plan.capacity))
        count = functools.partial(prefix.queries_by_phase, settings)
        frontiers, sums = perform(oracle, prefix.search, settings, seconds, count)
        means = np.atleast_2d(sums.sum(axis=0, dtype=np.float64)) / plan.leaves
        gap = audit.gap(oracle, delta, plan.verdict(False))

    def found(j: int) -> Found:
        output, row = oracle.outputs[j], j if oracle.sizing.shape else ...
        prefixes, size, overflow, energies, kept, _ = (np.asarray(part)[row] for part in frontiers)
        return verdicts.heavy_terms(
            from_means(output, prefixes[:size], means[j], plan.leaves),
            plan.verdict(bool(overflow)),
            oracle,
            theta=theta,
            delta=delta,
            frontier=tuple((kept >= 0).sum(axis=1).tolist()),
            pruning=Pruning("level", pruning.KEPT_ENERGY, None if plan.proved else plan.capacity),
            gap=gap,
            tree=SearchTree(energies.astype(np.float64) * output.units.scale**2, kept),
        )

    return collect(oracle, map(found, range(len(oracle.outputs))))
