"""What do the audit and the cache cost a host function?"""

import statistics
import tempfile
from pathlib import Path

import jax
import numpy as np

import jaxfourier as jf
from bench.cases.known import SEARCH_CASES
from bench.metrics import mean_ratio
from jaxfourier.benchmark.timing import timed

KEYS = 3
COLUMNS = {"case": "Case", "queries": "Queries", "checks": "Of those, checks", "added": "Added"}


def run(report):
    rows = report.table(COLUMNS, SEARCH_CASES, report.reused(_row))
    added = mean_ratio(rows, "queries", "unaudited") - 1
    report.say(f"The audit adds {added:.1%} to the queries, as a geometric mean.")
    plain, writing, reading = report.worker.call(_cache_seconds, 10**6)
    report.say(
        f"A million points of a function that costs nothing take {plain:.2g} s with no cache, "
        f"{writing:.2g} s while writing the cache, and {reading:.2g} s while reading it."
    )


def _as_host_function(f):
    batched = jax.jit(jax.vmap(f))

    def padded(x):
        """Pad the batch to a power of two, so that f compiles for few shapes."""
        more = max(32, 1 << (len(x) - 1).bit_length()) - len(x)
        return np.asarray(batched(np.pad(x, ((0, more), (0, 0)), "edge")))[: len(x)]

    return jf.from_numpy(padded)


def _row(name):
    build, theta = SEARCH_CASES[name]
    workload = build()
    f = _as_host_function(workload.f)
    runs = [jf.heavy_coefficients(f, workload.n, theta, key=k, progress=False) for k in range(KEYS)]
    queries = statistics.median(found.queries for found in runs)
    checks = statistics.median(found.queries_by_phase["checks"] for found in runs)
    row = {"queries": queries, "checks": checks, "unaudited": queries - checks}
    return row | {"added": f"{checks / (queries - checks):.1%}"}


def _cache_seconds(points):
    """The seconds of one estimate with no cache, with an empty cache, and with a full one."""

    def seconds(cache):
        f, options = jf.from_numpy(lambda x: x[:, 0], cache=cache), {"key": 0, "progress": False}
        return timed(lambda: jf.estimate_coefficients(f, 40, [(0,)], samples=points, **options))[1]

    seconds(None)  # compiles
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "answers.db")
        return seconds(None), seconds(path), seconds(path)
