"""`heavy_coefficients`: the hashed search under its certificate, or the whole table."""

import dataclasses
from typing import NamedTuple

import numpy as np
from jax.sharding import Mesh

from jaxfourier._certify import freshness, heavy, verdicts, whole_cube
from jaxfourier._core import checks
from jaxfourier._core.outcome import Verdict
from jaxfourier._core.randomness import Key, Stream
from jaxfourier._core.results import Found
from jaxfourier._core.spectrum import Spectrum
from jaxfourier._core.storage import PathLike
from jaxfourier._estimate import estimators
from jaxfourier._kernels import sketch
from jaxfourier._kernels.compiler import compiling
from jaxfourier._kernels.shapes import Shapes
from jaxfourier._query.oracle import Oracle
from jaxfourier._query.placement import driver
from jaxfourier._query.targets import Function
from jaxfourier._search import cost, resume
from jaxfourier._search.hashed import policy, state
from jaxfourier._search.hashed.rounds import Search


class _Measured(NamedTuple):
    terms: Spectrum
    verdict: Verdict
    variance: float
    frontier: tuple[int, ...]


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
    stream = Stream.of(key)
    with Oracle(f, n, bound=bound, budget=budget, mesh=mesh, progress=progress) as oracle:
        n, ledger = oracle.n, oracle.ledger
        by_cube = cost.cube_is_cheaper(n, ratio, delta) and 2**n <= ledger.budget
        if budget is None and not by_cube:
            queries = cost.hashed_queries(n, ratio, delta)
            checks.affordable(queries, "raise theta, or pass budget= to allow it or to cap it")
        start = resume.first_guess(oracle, start, checkpoint)
        if by_cube:
            terms, verdict, variance, frontier = _from_cube(oracle, ratio)
        else:
            terms, verdict, variance, frontier = _search(
                oracle, stream, ratio, delta, start, checkpoint
            )
    resume.save(oracle, terms, checkpoint)
    return verdicts.heavy_terms(
        terms, verdict, ledger, theta=theta, delta=delta, variance=variance, frontier=frontier
    )


def _search(
    oracle: Oracle,
    stream: Stream,
    theta: float,
    delta: float,
    start: Spectrum | None,
    checkpoint: PathLike | None,
) -> _Measured:
    guessing, testing = freshness.streams(stream, start)
    shapes = Shapes.for_search(oracle.sizing, theta, oracle.ledger.budget)
    certificate = heavy.Certificate(oracle, testing, theta, delta, shapes)
    goal, proved = policy.Goal(theta, theta / 4, certificate.surcharge), None
    search = Search.begin(oracle, guessing, shapes, start)
    programs = sketch.programs, state.programs, heavy.programs
    with resume.keeping_work(oracle) as ending, compiling(shapes, *programs):
        while proved is None:
            search = search.advance(oracle, goal)
            course = search.course
            if checkpoint is not None:
                resume.save(oracle, search.spectrum(oracle), checkpoint)
            if course.settled:
                guess = search.spectrum(oracle)
                proved = certificate.attempt(guess, course.residual, course.largest, search.shapes)
                search = dataclasses.replace(search, course=policy.look_closer(course))
    if proved is None:
        oracle.wait(())
        proved = search.spectrum(oracle), ending.verdict
    held = float(proved[0].weight_by_degree()[1:].sum())
    variance = held + search.course.residual * oracle.units.scale**2
    return _Measured(*proved, variance, search.course.frontier)


def _from_cube(oracle: Oracle, theta: float) -> _Measured:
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
    return _Measured(terms, whole_cube.verdict(oracle, table, theta), variance, frontier)
