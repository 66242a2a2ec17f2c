"""How fast is `expectation`, beside a jitted loop by hand?"""

import functools

import jaxfourier as jf
from bench.cases.means import TIMED_CASES
from bench.peers import estimators
from bench.report import fresh
from jaxfourier.benchmark.timing import timed

CHUNKS = 2**12, 2**14, 2**17  # the loop by hand gets the fastest of these sizes
COLUMNS = {
    "case": "Case", "samples": "Samples", "first": "First call, s", "hand first": "By hand",
    "warm": "Warm, s", "hand warm": "By hand",
}  # fmt: skip


def run(report):
    report.table(COLUMNS, TIMED_CASES, fresh(_row))


def _row(name):
    case = TIMED_CASES[name]()
    ours = functools.partial(
        jf.expectation, case.f, case.space, key=0, samples=case.samples, progress=False
    )
    (found, first), (_, warm) = timed(ours), timed(ours)
    by_hand = functools.partial(estimators.mean, case.plain_f, case.draw, case.samples)
    runs = {size: timed(functools.partial(by_hand, size)) for size in CHUNKS}
    size = min(runs, key=lambda size: runs[size][1])
    mean, hand_first = runs[size]
    # A sample is ±1, so this is over five standard errors of a difference of two means.
    for other in (mean, mean if case.truth is None else case.truth):
        assert abs(found.values[0] - other) < 8 / case.samples**0.5, "the means disagree"
    row = {"samples": case.samples, "first": first, "warm": warm, "hand first": hand_first}
    return row | {"hand warm": timed(lambda: by_hand(size))[1]}
