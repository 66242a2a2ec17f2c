"""The search on dense spectra, beside the uncertified one that an expert would write."""

import functools
import statistics

import jaxfourier as jf
from bench import by_hand
from bench.dense import DENSE_CASES, OTHER_CASES
from bench.isolate import isolated
from bench.targets import DENSE_TARGETS, PEER_BUDGETS
from jaxfourier.benchmark.timing import markdown, timed
from jaxfourier.benchmark.workloads import SEARCH_CASES

KEYS, BUDGET_KEYS = 5, 20


def dense(options):
    rows = [{"case": name} | isolated(_beside, name) for name in DENSE_CASES]
    certified, cut_off = (
        statistics.geometric_mean(row[key] / row["its warm, s"] for row in rows)
        for key in ("warm, s", "in its count, s")
    )
    ratios = f"Over the script's time: {certified:.2f}, and {cut_off:.2f} in its count."
    return f"{markdown(rows)}\n\n{ratios}"


def others(options):
    return markdown([{"case": name} | isolated(_alone, name) for name in OTHER_CASES])


def budgets(options):
    return markdown([{"case": name} | isolated(_under_budget, name) for name in PEER_BUDGETS])


def _certified(f, n, theta):
    """The results for each key, and their row. Queries are in units of 1/θ²."""
    search = functools.partial(jf.heavy_coefficients, f, n, theta, progress=False)
    _, first = timed(lambda: search(key=0))
    results, seconds = zip(*(timed(lambda k=k: search(key=k)) for k in range(KEYS)), strict=True)
    queries = [round(found.queries * theta**2) for found in results]
    return results, {
        "certified": f"{sum(found.certified for found in results)}/{KEYS}",
        "queries": statistics.median(queries),
        "most": max(queries),
        "predicted": round(jf.predict_cost(n, theta).queries * theta**2),
        "first call, s": first,
        "warm, s": statistics.median(seconds),
    }


def _alone(name):
    build, n, theta = OTHER_CASES[name]
    results, row = _certified(jf.from_words(build(0)), n, theta)
    return {"n": n, "1/θ": round(1 / theta), "terms": len(results[0].spectrum)} | row


def _beside(name):
    """A term counts as heavy if its mean over the certified runs is."""
    build, n, theta = DENSE_CASES[name]
    f = jf.from_words(on_words := build(0))
    results, row = _certified(f, n, theta)
    means = {s: statistics.fmean(r.spectrum[s] for r in results) for s in results[0].spectrum}
    heavy = {subset for subset, value in means.items() if abs(value) >= theta}
    _, first = timed(lambda: by_hand.search(on_words, n, theta, 0))
    runs = [timed(lambda k=k: by_hand.search(on_words, n, theta, k)) for k in range(KEYS)]
    count = runs[0][0][1]
    search = functools.partial(jf.heavy_coefficients, f, n, theta, budget=count, progress=False)
    cut_off = [timed(lambda k=k: search(key=KEYS + k)) for k in range(KEYS)]
    return row | {
        "target": DENSE_TARGETS[name],
        "script's queries": round(count * theta**2),
        "its first call, s": first,
        "its warm, s": statistics.median(seconds for _, seconds in runs),
        "heavy terms": len(heavy),
        "it finds": statistics.fmean(len(heavy & set(terms)) for (terms, _), _ in runs),
        "we find in its count": statistics.fmean(len(heavy & set(r.spectrum)) for r, _ in cut_off),
        "in its count, s": statistics.median(seconds for _, seconds in cut_off),
    }


def _under_budget(name):
    (build, theta), budget = SEARCH_CASES[name], PEER_BUDGETS[name]
    workload = build()
    search = functools.partial(jf.heavy_coefficients, workload.f, workload.n, theta, progress=False)
    spectra = (search(key=key, budget=budget).spectrum.to_dict() for key in range(BUDGET_KEYS))
    whole = sum(workload.judge(terms, theta)[0] == 0 for terms in spectra)
    return {"budget": budget, "nothing missed": f"{whole}/{BUDGET_KEYS}"}
