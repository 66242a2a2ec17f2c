"""How does `kushilevitz_mansour` compare with the textbook's search in NumPy?"""

import math

import numpy as np

import jaxfourier as jf
from bench.cases.known import PREFIX_N, PREFIX_TARGETS, PREFIX_THETA
from bench.peers import numpy_prefix
from bench.report import fresh
from jaxfourier.benchmark.timing import best_time, timed

COLUMNS = {
    "target": "Target", "same": "Same subsets", "queries": "Queries", "textbook": "The textbook's",
    "first": "First call, s", "warm": "Warm, s", "warm at textbook": "At the textbook's count, s",
    "numpy": "NumPy, s",
}  # fmt: skip


def run(report):
    report.table(COLUMNS, PREFIX_TARGETS, fresh(_row))


def _row(name, n=PREFIX_N, theta=PREFIX_THETA, delta=0.01):
    f = PREFIX_TARGETS[name]
    # The counts from Hoeffding's inequality: pairs for each level, and points for the values.
    pairs = math.ceil(8 * math.log(2 * n / (theta**2 * delta)) / theta**4)
    leaves = math.ceil(32 * math.log(16 / (theta**2 * delta)) / theta**2)

    def ours(samples=None):
        return jf.kushilevitz_mansour(f, n, theta, key=0, samples=samples, progress=False)

    def theirs():
        return numpy_prefix.search(f, n, theta, pairs, leaves, np.random.default_rng(0))

    found, first = timed(ours)
    return {
        "same": "Yes" if set(found.spectrum) == set(theirs()) else "No",
        "queries": found.queries,
        "textbook": 2 * n * pairs + leaves,
        "first": first,
        "warm": best_time(ours),
        "warm at textbook": best_time(lambda: ours(pairs)),
        "numpy": best_time(theirs, 1),
    }
