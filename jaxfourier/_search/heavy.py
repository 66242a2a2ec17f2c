"""`heavy_coefficients`: the hashed search with its certificate, or the whole cube's transform."""

import math

from jax.sharding import Mesh

from jaxfourier._adapters.targets import Function
from jaxfourier._certify import freshness, verdicts
from jaxfourier._certify.heavy import RESOLUTION
from jaxfourier._core import checks
from jaxfourier._core.outcome import Outcome
from jaxfourier._core.outputs import Outputs
from jaxfourier._core.product import Product
from jaxfourier._core.randomness import Key, Stream
from jaxfourier._core.results import Found, Pruning
from jaxfourier._core.space import require_dyadic
from jaxfourier._core.storage import PathLike
from jaxfourier._estimate.estimators import MAX_CUBE_VARIABLES
from jaxfourier._host.repeats import AllowedGap
from jaxfourier._kernels.device import Sizing
from jaxfourier._query.call import Call
from jaxfourier._query.driver import driver
from jaxfourier._query.oracle import Oracle
from jaxfourier._query.outputs import collect
from jaxfourier._search import cost, cube
from jaxfourier._search.checkpoint import Beginning, Checkpoint, Start
from jaxfourier._search.hashed import scheduler
from jaxfourier._search.hashed.scheduler import Finding
from jaxfourier._search.hashed.search import CUTOFF
from jaxfourier._search.passes import Plan, ThirdValue

_TRIAL = 1 / 32  # the share of a large cube's queries that a search may try before it is read


@driver
def heavy_coefficients(
    f: Function,
    n: int | Product,
    theta: float,
    *,
    key: Key,
    delta: float = 0.01,
    bound: float = 1.0,
    budget: int | None = None,
    start: Start = None,
    checkpoint: PathLike | None = None,
    mesh: Mesh | None = None,
    progress: bool = True,
) -> Found | Outputs[Found]:
    """Find every Fourier coefficient of f of magnitude at least θ, whatever its degree.

    With probability at least 1 - δ, a result that is marked `certified` holds every S with
    |c(S)| ≥ θ, holds none with |c(S)| < θ/2, and gives each value within θ/4.

    It takes about n (bound/θ)² queries times a small factor, and far fewer when f is sparse or
    of low degree; `predict_cost` gives a figure. When 2^n is less, it transforms the whole table,
    in passes that fit the memory, up to n = 36. Ctrl-C returns what was found so far, uncertified.

    If f returns a vector, the result is an `Outputs`. They share their queries and the one δ.

    Args:
        f: A pure JAX function from one point, float32[n] of ±1, to a scalar or a vector; or a
            target made by an adapter such as `from_numpy`. A bool is logical: True counts as -1.
        n: The number of variables, or their `Product`. For a search, each must have 2^k equally
            likely values, which cost as k bits do.
        theta: The threshold θ.
        key: A JAX key or an int seed.
        delta: The chance δ that a certified result is wrong.
        bound: A bound on |f|. A value beyond it raises ValueError.
        budget: The most queries to make. If they run out, the result is not certified.
        start: A guess at the spectrum. A wrong one costs queries, not correctness.
        checkpoint: A file in which to save each round, and from which to resume if it exists. It
            loses only the terms that a certified result refutes.
        mesh: Devices to share the queries among.
        progress: Whether to show a progress bar once a run has taken five seconds.

    Example:
        >>> import jaxfourier as jf
        >>> found = jf.heavy_coefficients(lambda x: x[7] * x[40:42].max(), 64, 0.1, key=0)
        >>> found.certified, sorted(found.spectrum)
        (True, [(7,), (7, 40), (7, 40, 41), (7, 41)])
    """
    call = Call.of(f, require_dyadic(n, "heavy_coefficients"), key, delta, bound, mesh, progress)
    ratio, delta = checks.relative("theta", theta, call.bound), call.delta
    beginning = Beginning.read(call.space, start, checkpoint, mesh)
    stream = freshness.salted(Stream.of(key), beginning.spectra)
    with call.open(AllowedGap(verdicts.ALLOWED_GAP * theta), budget, stream) as oracle:
        _cube_plan(oracle, Sizing(oracle.device, oracle.n), ratio, delta)  # refuse before any query
        saved = Checkpoint(oracle, beginning)
        findings, by_cube = _find(oracle, stream, ratio, delta, saved)
    pruning = Pruning("level", verdicts.REPORTED**2) if by_cube else Pruning("round", CUTOFF**2)
    results = [
        verdicts.heavy_terms(
            measured,
            verdict,
            oracle,
            theta=theta,
            delta=delta,
            frontier=frontier,
            pruning=pruning,
            gap=gap,
            share=share,
        )
        for measured, verdict, frontier, share, gap in findings
    ]
    # Save the final results; a search that was cut short has already saved its last round. A term
    # that is not reported has a value under 3θ/4 and a coefficient under θ, which bounds its error.
    errors = {
        j: (1 + verdicts.REPORTED) * theta for j, found in enumerate(results) if found.certified
    }
    if final := range(len(results)) if by_cube else errors:
        saved.save({j: findings[j].measured.terms for j in final}, errors)
    return collect(oracle, results)


def _find(
    oracle: Oracle, stream: Stream, theta: float, delta: float, saved: Checkpoint
) -> tuple[list[Finding], bool]:
    """Each output's finding, and whether they are from the whole cube."""
    plan = _cube_plan(oracle, oracle.sizing, theta, delta)
    # The prediction for a search assumes a dense spectrum. A sparse one may take far fewer queries,
    # so a short search is tried before a large cube is read, and the two split δ. It is skipped if
    # the budget is under twice the cube's queries, or if θ is too small for a search to certify.
    is_long = plan and 2**MAX_CUBE_VARIABLES < plan.queries <= oracle.ledger.remaining / 2
    if plan and is_long and theta >= RESOLUTION:
        delta /= 2
        trial = scheduler.run(
            oracle, stream.child("trial"), theta, delta, saved, _TRIAL * plan.queries
        )
        failures = {each.verdict.outcome for each in trial if not each.verdict.is_certified}
        if not failures or Outcome.INTERRUPTED in failures:
            return trial, False
    while plan:
        try:
            return cube.read(oracle, plan, theta, delta), True
        except ThirdValue:
            pass  # leave the handler first, since its traceback keeps the table of bits alive
        plan = _cube_plan(oracle, oracle.sizing, theta, delta, two_valued=False)
    return scheduler.run(oracle, stream, theta, delta, saved), False


def _cube_plan(
    oracle: Oracle, sizing: Sizing, theta: float, delta: float, two_valued: bool = True
) -> Plan | None:
    """How to read the whole cube, or None to search. With no budget, a huge count raises."""
    ledger, runs_python = oracle.ledger, oracle.source.runs_python
    # A host function's answers are memoised, so the points that it has answered are free.
    available = ledger.budget if oracle.on_host else ledger.remaining
    plan = cost.cheaper_cube(sizing, theta, delta, two_valued=False)
    # Storing bits assumes that f has two values, and a third may show only at the last point. If
    # the budget cannot pay to query the cube twice, take floats, provided that one pass holds them.
    needs_floats = (
        plan and plan.passes == 1 and available < 2 * plan.queries and not oracle.returns_bool
    )
    if two_valued and not (runs_python or needs_floats):
        plan = cost.cheaper_cube(sizing, theta, delta, two_valued=True)
    if plan and (oracle.is_random or plan.queries > available or (runs_python and plan.passes > 1)):
        plan = None
    if ledger.budget == math.inf:
        queries = plan.queries if plan else cost.hashed_queries(oracle.n, theta, delta)
        checks.affordable(queries, "raise theta, or pass budget= to allow it or to cap it")
    return plan
