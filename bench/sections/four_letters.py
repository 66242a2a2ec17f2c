"""How does the search on four letters compare with sparse-transform?"""

import functools
import statistics

import numpy as np

import jaxfourier as jf
from bench.cases.motifs import MAX_MISPLACED, MOTIF_CASES, weights_by_sites
from bench.isolate import Capped
from bench.metrics import mean_ratio
from bench.report import fresh
from jaxfourier.benchmark.timing import timed

KEYS = 5
PEER_LIMITS = {"seconds": 60, "gigabytes": 8}
# case: the peer's (b, repeats), for sketches of 4^b buckets, in the order in which they are tried.
# The first is too small and the second is right, so each run checks that the second is its best.
PEER_SKETCHES = {
    "10 pairs": [(3, 1), (4, 1)],
    "6 triples": [(3, 1), (4, 1)],
    "6 pairs, with noise": [(5, 1), (5, 3)],
    "60 pairs": [(5, 1), (6, 1)],
    "10 pairs, long": [(3, 1), (4, 1)],
    "10 pairs, long, with noise": [(4, 3), (5, 1)],
    "20 pairs in a gene": [(3, 1), (4, 1), (5, 1)],  # none is known to be right within the limits
}
COLUMNS = {
    "case": "Motifs", "n": "Sites", "right": "Right", "queries": "Queries",
    "peer queries": "Its queries", "first": "First call, s", "warm": "Warm, s",
    "peer seconds": "Its time, s",
}  # fmt: skip


def run(report):
    peer = report.has_peer("sparse_transform") and functools.partial(_best_peer, report.worker)
    rows = report.table(COLUMNS, MOTIF_CASES, fresh(_ours), peer)
    if peer:
        warm, first = (mean_ratio(rows, "peer seconds", key) for key in ("warm", "first"))
        report.say(
            f"Where it answers, sparse-transform takes {warm:.2g} times our warm time and "
            f"{first:.2g} times our first call, as geometric means."
        )


def _ours(name):
    case = MOTIF_CASES[name]
    f, space, theta = case.function(), jf.Product.of(["ACGT"] * case.n), 4.0**-case.width
    search = functools.partial(
        jf.heavy_coefficients, f, space, theta, bound=case.bound(), progress=False
    )
    (_, first), *runs = (timed(functools.partial(search, key=key)) for key in range(KEYS + 1))
    right = sum(
        found.certified and case.misplaced(found.spectrum.weights()) <= MAX_MISPLACED
        for found, _ in runs
    )
    return {
        "n": case.n,
        "right": f"{right}/{KEYS}",
        "queries": statistics.median(found.queries for found, _ in runs),
        "first": first,
        "warm": statistics.median(seconds for _, seconds in runs),
    }


def _best_peer(worker, name):
    """The cells for the peer's first sketch whose answer is right."""
    for sketch in PEER_SKETCHES[name]:
        try:
            misplaced, seconds, queries = worker.call(_peer, name, *sketch, **PEER_LIMITS)
        except Capped as cap:
            return {"peer seconds": f"No answer: {cap}"}
        if misplaced <= MAX_MISPLACED:
            return {"peer queries": queries, "peer seconds": seconds}
    return {"peer queries": queries, "peer seconds": f"Wrong: misplaces {misplaced:.0%}"}


def _peer(name, b, repeats):
    from bench.peers import qsft

    case = MOTIF_CASES[name]
    terms, seconds, queries = qsft.on_letters(case, b, repeats)
    weights = weights_by_sites((tuple(np.flatnonzero(k).tolist()), c) for k, c in terms.items())
    return case.misplaced(weights), seconds, queries
