"""`heavy_coefficients`: the hashed search under its certificate, or the whole table."""

import math

import numpy as np
from jax.sharding import Mesh

from jaxfourier._adapters.targets import Function
from jaxfourier._certify import freshness, verdicts, whole_cube
from jaxfourier._core import checks
from jaxfourier._core.outputs import Outputs
from jaxfourier._core.randomness import Key, Stream
from jaxfourier._core.results import Found, Measured, Pruning
from jaxfourier._core.storage import PathLike
from jaxfourier._estimate import estimators
from jaxfourier._host.repeats import Harmless
from jaxfourier._query.oracle import Oracle
from jaxfourier._query.outputs import collect
from jaxfourier._query.placement import driver
from jaxfourier._search import cost
from jaxfourier._search.checkpoint import Beginning, Checkpoint, Start
from jaxfourier._search.hashed import scheduler
from jaxfourier._search.hashed.scheduler import Finding
from jaxfourier._search.hashed.search import FLOOR


@driver
def heavy_coefficients(
    f: Function,
    n: int,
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
    of low degree; `predict_cost` gives a figure. When 2^n is less, it transforms the whole table.
    Ctrl-C during a search returns what was found so far, uncertified.

    If f returns a vector, the result is an `Outputs`. They share their queries and the one δ.

    Args:
        f: A pure JAX function from one point, float32[n] of ±1, to a scalar or a vector; or a
            target made by an adapter such as `from_numpy`. A bool is logical: True counts as -1.
        n: The number of variables.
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
    ratio, delta = checks.relative("theta", theta, bound), checks.probability(delta)
    beginning = Beginning.read(n, start, checkpoint, mesh)
    stream = freshness.salted(Stream.of(key), beginning.spectra)
    with Oracle(
        f,
        n,
        key=stream,
        bound=bound,
        budget=budget,
        harmless=Harmless(verdicts.HARMLESS * theta),
        mesh=mesh,
        progress=progress,
    ) as oracle:
        _by_cube(oracle, ratio, delta, outputs=1)  # a refusal comes before any query
        saved = Checkpoint(oracle, beginning)
        if by_cube := _by_cube(oracle, ratio, delta, len(oracle.outputs)):
            findings = _from_cube(oracle, ratio, delta)
        else:
            findings = scheduler.run(oracle, stream, ratio, delta, saved)
    pruning = Pruning("level", verdicts.REPORTED**2) if by_cube else Pruning("round", FLOOR**2)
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
    # A search that was cut short has saved its last round.
    # A term that is not reported has a value under 3θ/4, and a coefficient under θ.
    errors = {
        j: (1 + verdicts.REPORTED) * theta for j, found in enumerate(results) if found.certified
    }
    if final := range(len(results)) if by_cube else errors:
        saved.save({j: findings[j].measured.terms for j in final}, errors)
    return collect(oracle, results)


def _by_cube(oracle: Oracle, theta: float, delta: float, outputs: int) -> bool:
    """Whether to read the whole table. If not, the search must be affordable."""
    n, budget = oracle.n, oracle.ledger.budget
    fits = 2**n <= min(budget, estimators.MAX_CUBE_VALUES / outputs)
    if fits and cost.cube_is_cheaper(n, theta, delta) and not oracle.is_random:
        return True
    if budget == math.inf:
        queries = cost.hashed_queries(n, theta, delta)
        checks.affordable(queries, "raise theta, or pass budget= to allow it or to cap it")
    return False


def _from_cube(oracle: Oracle, theta: float, delta: float) -> list[Finding]:
    oracle.ledger.phase = "table"
    tables = np.atleast_2d(oracle.wait(oracle.run(estimators.truth_table(oracle.sizing))))
    standing, findings = whole_cube.audited(oracle, tables, theta, delta), []
    for output, table, (verdict, gap) in zip(oracle.outputs, tables, standing, strict=True):
        values = np.asarray(oracle.wait(estimators.cube_coefficients(table)))
        rows = np.flatnonzero(np.abs(values) >= theta / 2)
        variance = float(np.square(values[1:]).sum()) * output.units.scale**2
        terms = output.spectrum(rows.astype(np.uint32)[:, None], values[rows])
        # Every level was scored at once. These are the prefixes that lead to a heavy coefficient.
        kept = rows[np.abs(values[rows]) >= verdicts.REPORTED * theta]
        frontier = tuple(len(np.unique(kept % 2**level)) for level in range(1, oracle.n + 1))
        findings.append(Finding(Measured(terms, 0.0, variance), verdict, frontier, gap=gap))
    return findings
