"""How long will I wait on my device? One table, which takes under 8 minutes on any device."""

import functools
import math
import time

import jaxfourier as jf
from bench import metrics
from bench.cases import known
from bench.cases.known import SEARCH_CASES
from bench.cases.large import THROUGHPUT_CASES
from bench.isolate import Capped, Failed, isolated, peak_gigabytes
from bench.report import print_heading, print_row
from bench.sections import trials
from jaxfourier.benchmark import timing
from jaxfourier.benchmark.timing import best_time, time_of_f, timed

SECONDS, ROW_SECONDS = 450, 90  # a row that is still running at either limit is stopped
MIN_THETA = 2**-11  # half of this would read the cipher's whole cube, or take 7 GB
GROWTH = 12  # of the time, when θ is halved: 4 for the queries, and more as the terms multiply
CHECKED_TERMS = 64  # of a result whose spectrum is not known, spread from largest to smallest
COLUMNS = {
    "run": "Run", "right": "Right", "queries": "Queries", "first call, s": "First call, s",
    "warm, s": "Warm, s", "f alone, s": "f alone, s", "warm / f alone": "Warm / f alone",
    "peak GB": "Peak GB", "rate": "Million queries / s",
}  # fmt: skip


def run(report):
    fixed = {name: functools.partial(_known_search, name) for name in SEARCH_CASES} | {
        "prefix search": _prefix,
        "vmap of trials": _trials,
        "low degree, n = 100, degree 3": _low_degree,
    }
    growing = {
        name: (functools.partial(_large_search, name), theta)
        for name, (_, theta) in THROUGHPUT_CASES.items()
    } | {"long run": (_long_run, 2**-8)}
    chosen = report.chosen(fixed | growing)
    fixed, growing = ({k: v for k, v in runs.items() if k in chosen} for runs in (fixed, growing))
    rows = print_rows(measured(fixed, growing, SECONDS))
    report.failures += [name for name, row in rows.items() if row["right"].startswith("failed")]
    searches = metrics.measured([rows.get(name, {}) for name in SEARCH_CASES], "warm, s")
    report.say(
        f"On the first {len(searches)} searches, warm time is "
        f"{metrics.mean_ratio(searches, 'warm, s', 'f alone, s'):.2g} times that of f alone, as a "
        "geometric mean."
    )


def print_rows(rows):
    """Print a Markdown table as its rows arrive, and return them by name."""
    print_heading(COLUMNS)
    printed = {}
    for row in rows:
        print_row(COLUMNS, row)
        printed[row["run"]] = row
    return printed


def measured(fixed, growing, seconds):
    """Yield a row for each run in `fixed`, and then rows for each in `growing`.

    `fixed` maps a name to a measurement, and `growing` to (a measurement of θ, the first θ). Each
    of the latter is repeated at smaller θ while its share of the remaining time allows.
    """
    deadline = time.monotonic() + seconds
    for name, measure in fixed.items():
        yield _row(name, measure, deadline)
    for done, (name, (measure, theta)) in enumerate(growing.items()):
        now, is_extra = time.monotonic(), False
        share_ends = now + (deadline - now) / (len(growing) - done)
        while theta:
            start, label = time.monotonic(), f"{name}, θ = {theta:.3g}"
            limit = share_ends if is_extra else deadline
            yield (row := _row(label, functools.partial(measure, theta), limit, is_extra))
            now, is_extra = time.monotonic(), True
            spare = min(share_ends - now, ROW_SECONDS) - (now - start)
            theta = "queries" in row and smaller_theta(theta, row, spare)


def _row(name, measure, deadline, is_extra=False):
    """An extra row, at a smaller θ than the first, may run out of time without being a failure."""
    seconds = min(ROW_SECONDS, deadline - time.monotonic())
    try:
        row = isolated(measure, seconds=max(0, round(seconds)))
    except Failed as failure:
        word = "stopped" if is_extra and isinstance(failure, Capped) else "failed"
        return {"run": name, "right": f"{word}: {failure}"}
    return {"run": name} | row | {"rate": row["queries"] / row["warm, s"] / 1e6}


def smaller_theta(theta, row, seconds):
    """The least θ/2^k whose row should take at most `seconds` more than this one, or None."""
    # A row runs two searches and a check of the terms, and runs f alone a dozen times.
    work = 3 * row["warm, s"] + 12 * row["f alone, s"]
    halvings = [k for k in range(1, 12) if work * (GROWTH**k - 1) <= seconds]
    return min((theta / 2**k for k in halvings if theta / 2**k >= MIN_THETA), default=None)


def _known_search(name):
    build, theta = SEARCH_CASES[name]
    return timing.measure(build(), theta, seeds=5) | {"peak GB": peak_gigabytes()}


def _prefix():
    row = timing.measure(known.prefix_workload(), known.PREFIX_THETA, 3, jf.kushilevitz_mansour)
    return row | {"peak GB": peak_gigabytes()}


def _trials(pairs=1024):
    found, first = timed(all_trials := trials.vmapped(pairs))
    queries = len(found) * 2 * pairs * (known.TRIAL_N + 1)
    warm, alone = best_time(all_trials), time_of_f(known.trial_target, known.TRIAL_N, queries)
    row = {"right": f"{found.sum()}/{len(found)}"}
    return row | timing.columns(queries, first, warm, alone) | {"peak GB": peak_gigabytes()}


def _low_degree(n=100, degree=3, samples=10**6):
    """All 166,751 coefficients, each right if within six standard errors of the known value."""
    tree = jf.functions.random_tree(n, 32, key=0)
    options = {"key": 0, "degree": degree, "samples": samples, "progress": False}
    (learned, first), (_, warm) = (
        timed(lambda: jf.learn_low_degree(tree, n, **options)) for _ in range(2)
    )
    truth = tree.spectrum().to_dict()
    errors = [abs(c - truth.get(s, 0)) for s, c in learned.spectrum.to_dict().items()]
    right = sum(error < 6 / samples**0.5 for error in errors)
    row = {"right": f"{right:,}/{len(errors):,}"}
    row |= timing.columns(learned.queries, first, warm, time_of_f(tree, n, learned.queries))
    return row | {"peak GB": peak_gigabytes()}


def _large_search(name, theta):
    """The spectrum is not known, so some of the terms found are measured again on other points."""
    f, n = THROUGHPUT_CASES[name][0]()
    search = functools.partial(jf.heavy_coefficients, f, n, theta, key=0, progress=False)
    (_, first), (found, warm) = timed(search), timed(search)
    peak, terms = peak_gigabytes(), list(found.spectrum.to_dict().items())
    terms = dict(terms[:: max(1, math.ceil(len(terms) / CHECKED_TERMS))])
    assert terms, "the search found no term"
    right = f"{metrics.agreeing(f, n, terms, theta / 4, theta / 2)}/{len(terms)} terms"
    row = {"right": right + ", not certified" * (not found.certified), "peak GB": peak}
    return row | timing.columns(found.queries, first, warm, time_of_f(f, n, found.queries))


def _long_run(theta):
    row = timing.measure(known.planted_parity(100, 1.1 * theta), theta, seeds=1)
    return row | {"peak GB": peak_gigabytes()}
