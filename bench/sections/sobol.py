"""How accurate are total Sobol indices, beside SALib's?"""

import numpy as np

import jaxfourier as jf
from bench.cases.sobol import SOBOL_MODELS
from bench.metrics import mean_ratio

KEYS = 100
CASES = {
    f"{model}; {levels} levels, {samples} samples": (model, levels, samples)
    for model in SOBOL_MODELS
    for levels in (10, 32)
    for samples in (256, 4096)
}
COLUMNS = {
    "case": "Case", "queries": "Queries", "error": "Error", "peer queries": "SALib's queries",
    "peer error": "Its error",
}  # fmt: skip


def run(report):
    peer = report.has_peer("SALib") and report.reused(_peer)
    rows = report.table(COLUMNS, CASES, report.reused(_ours), peer)
    if peer:
        ratio = mean_ratio(rows, "error", "peer error")
        report.say(f"Our error is {ratio:.2g} of SALib's, as a geometric mean.")


def _total_indices(model, n, grid, samples, key):
    """Return the n indices, which are influences over the variance, and the queries."""
    space, options = jf.Product.of([grid] * n), {"key": key, "samples": samples, "bound": None}
    totals = jf.influences(jf.from_numpy(lambda x: model(grid[x])), space, **options)
    powers = jf.from_numpy(lambda x: model(grid[x])[:, None] ** [1, 2])
    moments = jf.expectation(powers, space, **options)
    mean, square = moments.values
    return totals.values / (square - mean**2), totals.queries + moments.queries


def _score(method, name):
    """Return the most queries of any key, and the root mean square error."""
    model_name, levels, samples = CASES[name]
    (n, model, indices), grid = SOBOL_MODELS[model_name], (np.arange(levels) + 0.5) / levels
    runs = (method(model, n, grid, samples, key) for key in range(KEYS))
    values, queries = zip(*runs, strict=True)
    return max(queries), float(np.sqrt(np.mean((np.array(values) - indices(grid)) ** 2)))


def _ours(name):
    queries, error = _score(_total_indices, name)
    return {"queries": queries, "error": error}


def _peer(name):
    from bench.peers import salib

    queries, error = _score(salib.total_indices, name)
    return {"peer queries": queries, "peer error": error}
