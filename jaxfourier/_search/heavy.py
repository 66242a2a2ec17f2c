"""`heavy_coefficients`: the hashed search under its certificate, or the whole table."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np
from jax.sharding import Mesh

from jaxfourier._certify import freshness, heavy, verdicts, whole_cube
from jaxfourier._core import checks
from jaxfourier._core.outcome import Outcome, Stopped, Verdict
from jaxfourier._core.randomness import Key, Stream
from jaxfourier._core.results import Found, Measured, Pruning
from jaxfourier._core.spectrum import Spectrum
from jaxfourier._core.storage import PathLike
from jaxfourier._estimate import estimators
from jaxfourier._kernels import sketch
from jaxfourier._kernels.compiler import compiling
from jaxfourier._kernels.shapes import Shapes
from jaxfourier._query.oracle import Oracle
from jaxfourier._query.placement import driver
from jaxfourier._query.repeats import Harmless
from jaxfourier._query.targets import Function
from jaxfourier._search import cost
from jaxfourier._search.checkpoint import Checkpoint
from jaxfourier._search.hashed import policy, state
from jaxfourier._search.hashed.rounds import Search
from jaxfourier._search.stopping import keeping_work

_FLOOR = 1 / 4  # of θ: the hashed search keeps no smaller term
# A search gives up once it has spent this many times the prediction and keeps getting nowhere.
_OVERRUN, _SETBACKS = 4, 3


class _Ending(NamedTuple):
    measured: Measured
    verdict: Verdict
    frontier: tuple[int, ...]
    share: float = verdicts.REPORTED  # of θ, from which a term is reported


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
    stream = Stream.of(key)
    with Oracle(f, n, bound=bound, budget=budget, mesh=mesh, progress=progress) as oracle:
        n, ledger = oracle.n, oracle.ledger
        by_cube = cost.cube_is_cheaper(n, ratio, delta) and 2**n <= ledger.budget
        if budget is None and not by_cube:
            queries = cost.hashed_queries(n, ratio, delta)
            checks.affordable(queries, "raise theta, or pass budget= to allow it or to cap it")
        oracle.harmless = Harmless(verdicts.HARMLESS * theta)
        saved = Checkpoint(oracle, start, checkpoint)
        if by_cube:
            measured, verdict, frontier, share = _from_cube(oracle, ratio)
        else:
            measured, verdict, frontier, share = _search(oracle, stream, ratio, delta, saved)
    pruning = Pruning("level", verdicts.REPORTED**2) if by_cube else Pruning("round", _FLOOR**2)
    found = verdicts.heavy_terms(
        measured,
        verdict,
        ledger,
        theta=theta,
        delta=delta,
        frontier=frontier,
        pruning=pruning,
        share=share,
    )
    if found.certified or by_cube:  # a search that was cut short has saved its last round
        saved.save(measured.terms, error=theta if found.certified else math.inf)
    return found


def _search(
    oracle: Oracle, stream: Stream, theta: float, delta: float, saved: Checkpoint
) -> _Ending:
    guessing, testing = freshness.streams(stream, saved.start)
    shapes = Shapes.for_search(oracle.sizing, theta, oracle.ledger.budget)
    certificate = heavy.Certificate(oracle, testing, theta, delta, shapes)
    goal, proved = policy.Goal(theta, _FLOOR * theta, certificate.surcharge), None
    search = Search.begin(oracle, guessing, shapes, saved.start)
    programs = sketch.programs, state.programs, heavy.programs
    with keeping_work(oracle) as ending, compiling(shapes, *programs) as start_compiling:
        oracle.after_first_chunk = start_compiling
        while proved is None:
            if search.course.stalls + certificate.failures >= _SETBACKS:
                _check_overrun(oracle, theta, delta)
            search = search.advance(oracle, goal)
            course = search.course
            if saved.is_kept:
                saved.save(search.spectrum(oracle))
            if course.settled:
                guess = search.spectrum(oracle)
                proved = certificate.attempt(guess, course.residual, course.largest, search.shapes)
                search = dataclasses.replace(search, course=policy.look_closer(course))
    if proved is None:
        oracle.wait(())
        return _Ending(search.estimates(oracle, theta), ending.verdict, search.course.frontier, 0.0)
    terms, noise, verdict = proved
    measured = Measured(terms, noise, search.variance(oracle, terms))
    return _Ending(measured, verdict, search.course.frontier)


def _check_overrun(oracle: Oracle, theta: float, delta: float) -> None:
    """A caller who gives a budget has said how long to go on."""
    predicted = cost.hashed_queries(oracle.n, theta, delta)
    if oracle.ledger.budget == math.inf and oracle.ledger.queries > _OVERRUN * predicted:
        raise Stopped(
            Outcome.FAILED_TEST,
            f"nothing passed the test in {_OVERRUN} times the predicted queries; check that f "
            "gives each point one value, or pass budget= to go on",
        )


def _from_cube(oracle: Oracle, theta: float) -> _Ending:
    on_device = oracle.run(estimators.truth_table(oracle.sizing))
    table, values = map(
        np.asarray, oracle.wait((on_device, estimators.cube_coefficients(on_device)))
    )
    rows = np.flatnonzero(np.abs(values) >= theta / 2)
    variance = float(np.square(values[1:]).sum()) * oracle.units.scale**2
    terms = oracle.spectrum(rows.astype(np.uint32)[:, None], values[rows])
    # Every level was scored at once. These are the prefixes that lead to a heavy coefficient.
    kept = rows[np.abs(values[rows]) >= verdicts.REPORTED * theta]
    frontier = tuple(len(np.unique(kept % 2**level)) for level in range(1, oracle.n + 1))
    return _Ending(
        Measured(terms, 0.0, variance), whole_cube.verdict(oracle, table, theta), frontier
    )
