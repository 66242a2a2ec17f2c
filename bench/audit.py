"""What a host function pays for its audit, and for its cache."""

import tempfile
from pathlib import Path

import jax
import numpy as np

import jaxfourier as jf
from bench.isolate import isolated
from jaxfourier.benchmark.timing import markdown, timed
from jaxfourier.benchmark.workloads import SEARCH_CASES


def on_host(f):
    batched = jax.jit(jax.vmap(f))

    def padded(x):
        """To a power of two, so that it compiles for few shapes."""
        more = max(32, 1 << (len(x) - 1).bit_length()) - len(x)
        return np.asarray(batched(np.pad(x, ((0, more), (0, 0)), "edge")))[: len(x)]

    return jf.from_numpy(padded)


def searches():
    rows = []
    for name, (build, theta) in SEARCH_CASES.items():
        case = build()
        f = on_host(case.f)
        runs = [jf.heavy_coefficients(f, case.n, theta, key=key) for key in range(5)]
        queries = int(np.median([run.queries for run in runs]))
        checks = runs[0].queries_by_phase["checks"]
        added = 100 * checks / (queries - checks)
        rows.append({"case": name, "queries": queries, "checks": checks, "added, %": added})
    mean = 100 * np.expm1(np.log1p([row["added, %"] / 100 for row in rows]).mean())
    return f"{markdown(rows)}\n\nThe geometric mean adds {mean:.1f}%."


def cached(points):
    def seconds(cache):
        f = jf.from_numpy(lambda x: x[:, 0], cache=cache)
        return timed(lambda: jf.estimate_coefficients(f, 40, [(0,)], key=0, samples=points))[1]

    seconds(None)  # compiles
    with tempfile.TemporaryDirectory() as folder:
        caches = None, Path(folder, "answers.db"), Path(folder, "answers.db")
        times = dict(
            zip(("no cache, s", "writing, s", "reading, s"), map(seconds, caches), strict=True)
        )
    return {"points": points} | times


def section(options):
    table = markdown([isolated(cached, points) for points in (10**5, 10**6, 4 * 10**6)])
    return f"{isolated(searches)}\n\n{table}"
