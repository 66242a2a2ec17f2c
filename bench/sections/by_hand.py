"""How does the search compare with the uncertified one that an expert would write by hand?"""

import functools
import statistics

import jaxfourier as jf
from bench.cases.dense import DENSE_CASES, OTHER_CASES
from bench.metrics import mean_ratio, measured
from bench.peers import by_hand
from bench.report import fresh
from jaxfourier.benchmark.timing import timed

CASES = DENSE_CASES | OTHER_CASES
KEYS = range(5)
COLUMNS = {
    "case": "Case", "n": "n", "1/θ": "1/θ",
    "queries": "Queries", "script queries": "The script's",
    "first": "First call, s", "script first": "The script's",
    "warm": "Warm, s", "cut warm": "Cut off, s", "script warm": "The script's",
    "cut found": "Cut off, % found", "script found": "The script's",
}  # fmt: skip


def run(report):
    rows = measured(report.table(COLUMNS, CASES, fresh(_row)), "warm")
    for label, cases in ("first six", DENSE_CASES), ("other seven", OTHER_CASES):
        group = [row for row in rows if row["case"] in cases]
        warm, cut = (mean_ratio(group, key, "script warm") for key in ("warm", "cut warm"))
        first = mean_ratio(group, "first", "script first")
        report.say(
            f"On the {label} cases, as geometric means, the certified search takes {warm:.2g} "
            f"times the script's warm time, and {first:.2g} times on the first call. Cut off, it "
            f"takes {cut:.2g} times."
        )
    if rows:
        worst = max(rows, key=lambda row: row["over predicted"])
        report.say(
            f"{sum(row['certified'] for row in rows)} of {len(KEYS) * len(rows)} searches were "
            f"certified. The most queries of any run, relative to `predict_cost`, were "
            f"{worst['over predicted']:.2g} times that, on {worst['case']}."
        )


def _timed_runs(search):
    """Return the results of search(key) for each key, and the median seconds."""
    results, seconds = zip(*(timed(functools.partial(search, key)) for key in KEYS), strict=True)
    return results, statistics.median(seconds)


def _row(name):
    build, n, theta = CASES[name]
    f = jf.from_words(on_words := build(0))

    def ours(key, budget=None):
        return jf.heavy_coefficients(f, n, theta, key=key, budget=budget, progress=False)

    script = functools.partial(by_hand.search, on_words, n, theta)
    _, first = timed(lambda: ours(0))
    results, warm = _timed_runs(ours)
    (_, count), script_first = timed(lambda: script(0))
    theirs, script_warm = _timed_runs(script)
    # With other keys than the certified runs, which decide which terms count as heavy.
    cut_off, cut_warm = _timed_runs(lambda key: ours(len(KEYS) + key, budget=count))
    means = {s: statistics.fmean(r.spectrum[s] for r in results) for s in results[0].spectrum}
    heavy = {subset for subset, value in means.items() if abs(value) >= theta}

    def found(answers):
        shares = [len(heavy & set(terms)) / len(heavy) if heavy else 1 for terms in answers]
        return f"{100 * statistics.fmean(shares):.1f}"

    queries = [result.queries for result in results]
    return {
        "n": n,
        "1/θ": round(1 / theta),
        "queries": round(statistics.median(queries) * theta**2),
        "script queries": round(count * theta**2),
        "first": first,
        "script first": script_first,
        "warm": warm,
        "cut warm": cut_warm,
        "script warm": script_warm,
        "cut found": found(result.spectrum for result in cut_off),
        "script found": found(terms for terms, _ in theirs),
        "certified": sum(result.certified for result in results),
        "over predicted": max(queries) / jf.predict_cost(n, theta).queries,
    }
