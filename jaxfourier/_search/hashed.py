"""The driver of the hashed search."""

import math

import jax
import numpy as np
from jax.sharding import Mesh

from jaxfourier._core import checks
from jaxfourier._core.checks import Key
from jaxfourier._core.padded import on_cpu
from jaxfourier._core.results import Found, share_explained
from jaxfourier._core.spectrum import Spectrum
from jaxfourier._core.storage import PathLike
from jaxfourier._oracle.oracle import Oracle
from jaxfourier._oracle.placement import driver
from jaxfourier._oracle.target import DeviceTarget, Function
from jaxfourier._sampling import estimators
from jaxfourier._search import cost, resume
from jaxfourier._search.certificate import Certifier
from jaxfourier._search.hunt import Hunt

Outcome = tuple[Spectrum, str, float, tuple[int, ...]]  # terms, reason, variance, frontier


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
    start: Spectrum | None = None,
    checkpoint: PathLike | None = None,
    mesh: Mesh | None = None,
    progress: bool = True,
) -> Found:
    """Find every Fourier coefficient of f of magnitude at least θ, whatever its degree.

    With probability at least 1 - δ, a result that is marked `certified` holds every S with
    |c(S)| ≥ θ, holds none with |c(S)| < θ/2, and gives each value within θ/4.

    It takes about n (bound/θ)² queries times a small factor, and far fewer when f is sparse or
    of low degree; `predict_cost` gives a figure. When 2^n is less, it transforms the whole table.
    Ctrl-C during a search returns what was found so far, uncertified.

    Args:
        f: A pure JAX function from one point, float32[n] of ±1, to a scalar; or a target made by
            an adapter such as `from_numpy`. A bool is logical: True counts as -1.
        n: The number of variables.
        theta: The threshold θ.
        key: A JAX key or an int seed.
        delta: The chance δ that a certified result is wrong.
        bound: A bound on |f|. A value beyond it raises ValueError.
        budget: The most queries to make. If they run out, the result is not certified.
        start: A guess at the spectrum. A wrong one costs queries, not correctness.
        checkpoint: A file in which to save each round, and from which to resume if it exists.
        mesh: Devices to share the queries among.
        progress: Whether to show a progress bar once a run has taken five seconds.

    Example:
        >>> import jaxfourier as jf
        >>> found = jf.heavy_coefficients(lambda x: x[7] * x[40:42].max(), 64, 0.1, key=0)
        >>> found.certified, sorted(found.spectrum)
        (True, [(7,), (7, 40), (7, 40, 41), (7, 41)])
    """
    ratio, delta = checks.relative("theta", theta, bound), checks.probability(delta)
    key = checks.random_key(key)
    with Oracle(f, n, bound=bound, budget=budget, mesh=mesh, progress=progress) as oracle:
        by_table = cost.table_is_cheaper(oracle.n, ratio, delta) and 2**oracle.n <= oracle.budget
        if budget is None and not by_table:
            queries = cost.hashed_queries(oracle.n, ratio, delta)
            checks.affordable(queries, "raise theta, or pass budget= to allow it or to cap it")
        start = resume.first_guess(oracle.n, start, checkpoint)
        if by_table:
            terms, reason, variance, frontier = _from_table(oracle, ratio)
        else:
            terms, reason, variance, frontier = _search(
                oracle, key, ratio, delta, start, checkpoint
            )
    resume.save(terms, checkpoint)
    # Unproved values are rougher, so they are given the benefit of the doubt.
    spectrum = terms.filter(min_magnitude=(0.6 if reason else 0.75) * theta)
    return Found(
        spectrum,
        not reason,
        oracle.queries,
        reason,
        share_explained(spectrum, variance),
        tolerance=None if reason else float(theta) / 4,
        delta=delta,
        theta=float(theta),
        bound=oracle.bound,
        frontier=frontier,
    )


def _search(
    oracle: Oracle,
    key: jax.Array,
    theta: float,
    delta: float,
    start: Spectrum | None,
    checkpoint: PathLike | None,
) -> Outcome:
    hunt_key, proof_key = checks.streams(resume.fresh_key(key, start), 2)
    hunt = Hunt(oracle, hunt_key, cost.first_rows(oracle.n, theta, oracle.budget), start)
    certifier = Certifier(oracle, proof_key, theta, delta, hunt.chunk)
    proved = None
    with resume.keeping_work() as ending:
        while proved is None:
            settled = hunt.round(theta, theta / 4, certifier.surcharge)
            if checkpoint is not None:
                resume.save(hunt.spectrum(), checkpoint)
            if settled:
                proved = certifier.attempt(hunt.distinct_terms(), hunt.residual, hunt.largest)
                hunt.look_closer()
    oracle.fetch(())
    spectrum = hunt.spectrum() if proved is None else proved
    variance = spectrum.weight_by_degree()[1:].sum() + hunt.residual * oracle.scale**2
    return spectrum, ending.reason, float(variance), tuple(hunt.frontier)


def _from_table(oracle: Oracle, theta: float) -> Outcome:
    table = estimators.truth_table(oracle)
    table, values = oracle.fetch((table, estimators.table_coefficients(table)))
    rounding = math.ldexp(_roundings(oracle, table) * float(np.abs(table).max()), -24)
    reason = "" if rounding < theta / 4 else "theta is below float32's rounding error; raise it"
    rows = np.flatnonzero(np.abs(values) >= theta / 2)
    variance = float(np.square(values[1:]).sum()) * oracle.scale**2
    terms = oracle.spectrum(rows.astype(np.uint32)[:, None], values[rows])
    # Every level was scored at once. These are the prefixes that lead to a heavy coefficient.
    heavy = rows[np.abs(values[rows]) >= 0.75 * theta]
    frontier = tuple(len(np.unique(heavy % 2**level)) for level in range(1, oracle.n + 1))
    return terms, reason, variance, frontier


def _roundings(oracle: Oracle, table: np.ndarray) -> int:
    """The most roundings that lie between a value of f and a coefficient."""
    if oracle.n > 24 or (table != np.rint(table)).any():
        return 2 + (oracle.n if on_cpu() else 128 * math.ceil(oracle.n / 7))
    # Sums of -1, 0 and 1 are exact, but the table may have been rounded to those.
    return 0 if oracle.scale == 1 and isinstance(oracle.target, DeviceTarget) else 2
