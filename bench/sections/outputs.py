"""What does one search for all of a function's outputs save over a loop of searches?"""

import functools

import jaxfourier as jf
from bench.cases.outputs import OUTPUT_CASES
from bench.isolate import peak_gigabytes
from bench.report import fresh
from jaxfourier.benchmark.timing import timed

COLUMNS = {
    "case": "Case", "certified": "Outputs certified",
    "queries": "Queries", "most": "The most for one output alone",
    "first": "First call, s", "loop first": "Loop, s", "warm": "Warm, s", "loop warm": "Loop, s",
    "peak": "Peak GB",
}  # fmt: skip


def run(report):
    report.table(COLUMNS, OUTPUT_CASES, fresh(_together), fresh(_one_by_one))


def _search_twice(f, n, theta):
    """Return the result, and the seconds of the first call and of the second."""
    search = functools.partial(jf.heavy_coefficients, f, n, theta, key=0, progress=False)
    return *timed(search), timed(search)[1]


def _together(name):
    build, theta = OUTPUT_CASES[name]
    f, n, _ = build()
    found, first, warm = _search_twice(f, n, theta)
    row = {"certified": f"{sum(each.certified for each in found)}/{len(found)}"}
    return row | {"queries": found.queries, "first": first, "warm": warm, "peak": peak_gigabytes()}


def _one_by_one(name):
    build, theta = OUTPUT_CASES[name]
    _, n, outputs = build()
    results, first, warm = zip(*(_search_twice(f, n, theta) for f in outputs), strict=True)
    most = max(found.queries for found in results)
    return {"most": most, "loop first": sum(first), "loop warm": sum(warm)}
