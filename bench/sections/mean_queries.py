"""How many queries does a mean take, under a tight bound, a loose one and none?"""

import math
import statistics

from bench.cases.means import COUNTED_CASES

KEYS, DELTA = 5, 0.01
COLUMNS = {
    "case": "Case", "ε": "ε", "queries": "Queries", "most": "Most",
    "Hoeffding": "Hoeffding's count",
}  # fmt: skip


def run(report):
    report.table(COLUMNS, COUNTED_CASES, report.reused(_row))


def _row(name):
    call, epsilon, bound, means = COUNTED_CASES[name]
    options = {"epsilon": epsilon, "delta": DELTA, "bound": bound, "progress": False}
    queries = [call(key=key, **options).queries for key in range(KEYS)]
    row = {"ε": epsilon, "queries": statistics.median(queries), "most": max(queries)}
    if bound:
        row["Hoeffding"] = math.ceil(2 * math.log(2 * means / DELTA) * (bound / epsilon) ** 2)
    return row
