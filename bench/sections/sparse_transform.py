"""How does the search compare with sparse-transform?"""

import functools
import statistics

import jaxfourier as jf
from bench.cases.known import PEER_BUDGETS, SEARCH_CASES
from bench.isolate import Capped, isolated, peak_gigabytes
from bench.metrics import mean_ratio, measured
from bench.report import fresh
from jaxfourier.benchmark.timing import is_right, timed

KEYS, CUT_OFF_KEYS = 5, 20
PEER_LIMITS = {"seconds": 90, "gigabytes": 16}
# case: (hash bits, degree of the BCH code or None): the smallest sketch that misses nothing.
PEER_SKETCHES = {
    "noisy-parity": (12, None),
    "mixture-dense": (12, None),
    "mixture-degree-4": (11, 5),
    "bent": (13, None),
    "needle": (8, None),
    "tree": (11, 5),
    "majority": (9, None),
    "tribes": (10, 5),
}

COLUMNS = {
    "case": "Case", "n": "n", "θ": "θ", "right": "Right", "cut off": "Cut off: none missed",
    "queries": "Queries", "peer queries": "Its queries",
    "first": "First call, s", "warm": "Warm, s", "peer seconds": "Its time, s",
    "peak": "Peak GB", "peer peak": "Its peak", "peer missed": "It missed",
}  # fmt: skip


def run(report):
    peer = report.has_peer("sparse_transform") and _capped_peer
    rows = report.table(COLUMNS, SEARCH_CASES, fresh(_ours), peer)
    solved = [row for row in measured(rows, "warm", "peer seconds") if not row["peer missed"]]
    if solved:
        warm, first = (mean_ratio(solved, "peer seconds", key) for key in ("warm", "first"))
        fewer = [row["case"] for row in solved if row["peer queries"] < row["queries"]]
        report.say(
            f"On the {len(solved)} cases that it solves, as geometric means, sparse-transform "
            f"takes {warm:.0f} times our warm time and {first:.2g} times our first call. It takes "
            f"fewer queries on: {', '.join(fewer) or 'none'}."
        )


def _ours(name):
    build, theta = SEARCH_CASES[name]
    workload = build()
    search = functools.partial(jf.heavy_coefficients, workload.f, workload.n, theta, progress=False)
    (_, first), *runs = (timed(functools.partial(search, key=key)) for key in (0, *range(KEYS)))
    row = {
        "n": workload.n,
        "θ": theta,
        "right": f"{sum(is_right(workload, found, theta) for found, _ in runs)}/{KEYS}",
        "queries": statistics.median(found.queries for found, _ in runs),
        "first": first,
        "warm": statistics.median(seconds for _, seconds in runs),
        "peak": peak_gigabytes(),
    }
    if budget := PEER_BUDGETS.get(name):
        spectra = (search(key=key, budget=budget).spectrum for key in range(CUT_OFF_KEYS))
        whole = sum(workload.errors(each.to_dict(), theta)[0] == 0 for each in spectra)
        row["cut off"] = f"{whole}/{CUT_OFF_KEYS}"
    return row


def _capped_peer(name):
    try:
        return isolated(_peer, name, **PEER_LIMITS)
    except Capped as cap:
        return {"peer seconds": f"No answer: {cap}"}


def _peer(name):
    from bench.peers import qsft

    build, theta = SEARCH_CASES[name]
    missed, seconds, queries = qsft.on_bits(build(), theta, *PEER_SKETCHES[name])
    row = {"peer queries": queries, "peer seconds": seconds, "peer missed": missed}
    return row | {"peer peak": peak_gigabytes()}
