"""How far do n and θ go?"""

import jaxfourier as jf
from bench.cases import large
from bench.cases.known import LIMIT_CASES
from bench.isolate import peak_gigabytes
from bench.metrics import agreeing
from bench.report import fresh
from jaxfourier.benchmark.timing import is_right, timed

WHOLE_CUBE = "Speck32, the whole cube"
COLUMNS = {
    "case": "Case", "n": "n", "1/θ": "1/θ", "right": "Right", "terms": "Terms",
    "queries": "Queries", "predicted queries": "Predicted", "first": "First call, s",
    "peak": "Peak GB", "predicted peak": "Predicted",
}  # fmt: skip


def run(report):
    report.table(COLUMNS, [*LIMIT_CASES, WHOLE_CUBE], fresh(_row))


def _row(name):
    if name == WHOLE_CUBE:
        return _whole_cube()
    build, theta = LIMIT_CASES[name]
    workload = build()
    found, row = _search(workload.f, workload.n, theta)
    return row | {"right": "Yes" if is_right(workload, found, theta) else "No"}


def _whole_cube(theta=2**-14):
    """The spectrum is not known, so its largest terms are measured again by sampling."""
    f, n = large.cipher()
    found, row = _search(f, n, theta)
    terms = found.spectrum.top(16).to_dict()
    right = f"{agreeing(f, n, terms, 0.001, 0.001)}/{len(terms)} terms"
    return row | {"right": right + ", not certified" * (not found.certified)}


def _search(f, n, theta):
    found, seconds = timed(lambda: jf.heavy_coefficients(f, n, theta, key=0, progress=False))
    cost = jf.predict_cost(n, theta)
    return found, {
        "n": n,
        "1/θ": round(1 / theta),
        "terms": len(found.spectrum),
        "queries": found.queries,
        "predicted queries": int(cost.queries),
        "first": seconds,
        "peak": peak_gigabytes(),
        "predicted peak": cost.memory / 1e9,
    }
