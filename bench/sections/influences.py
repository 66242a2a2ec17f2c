"""What do influences and noise stability cost, beyond the time of f itself?"""

import functools

import numpy as np

import jaxfourier as jf
from bench.cases.means import INFLUENCE_CASES
from jaxfourier.benchmark.timing import best_time, columns, time_of_f, timed

OPTIONS = {"key": 0, "progress": False}
MEASURES = {
    "influences": lambda f, n: jf.influences(f, n, epsilon=0.005, **OPTIONS),
    "stability, 1 ρ": lambda f, n: jf.noise_stability(f, n, 0.9, epsilon=0.005, **OPTIONS),
    "stability, 9 ρ": lambda f, n: jf.noise_stability(
        f, n, np.arange(1, 10) / 10, epsilon=0.01, **OPTIONS
    ),
}
CASES = {f"{target}, {what}": (target, what) for target in INFLUENCE_CASES for what in MEASURES}
COLUMNS = {
    "case": "Case", "queries": "Queries", "first call, s": "First call, s", "warm, s": "Warm, s",
    "f alone, s": "f alone, s", "warm / f alone": "Warm / f alone",
}  # fmt: skip


def run(report):
    report.table(COLUMNS, CASES, report.reused(_row))


@functools.cache
def _target(name, points=2**19):
    """Return f, n, and the seconds of f alone for one point."""
    f, n = INFLUENCE_CASES[name]()
    return f, n, time_of_f(f, n, points) / points


def _row(name):
    target, what = CASES[name]
    f, n, per_point = _target(target)
    result, first = timed(call := functools.partial(MEASURES[what], f, n))
    assert result.certified
    return columns(result.queries, first, best_time(call, 2), per_point * result.queries)
