"""One table by which to compare devices. It takes under 8 minutes on any of them."""

import functools
import statistics
import time

import jax

import jaxfourier as jf
from bench import scaling, searching, throughput
from bench.isolate import Capped, Failed, isolated, peak_gigabytes
from jaxfourier.benchmark import timing, workloads
from jaxfourier.benchmark.timing import best_time, floor_time, markdown, timed
from jaxfourier.benchmark.workloads import SEARCH_CASES

SECONDS, ROW_SECONDS = 450, 90  # a row that is still running at either limit is stopped
PAIRS = 1024  # for each level of a trial
COLUMNS = (
    "run",
    "right",
    "queries",
    "first call, s",
    "warm, s",
    "floor, s",
    "warm / floor",
    "peak GB",
    "million queries / s",
)


def table(options):
    fixed = {name: functools.partial(searching.case, name) for name in SEARCH_CASES} | {
        "prefix search": _prefix,
        "vmap of trials": _trials,
        "low degree, n = 100, degree 3": _low_degree,
    }
    rows = print_rows(measured(fixed, throughput.CASES, SECONDS))
    failed = [name for name, row in rows.items() if row["right"].startswith("failed")]
    if not SEARCH_CASES.keys() & failed:
        mean = statistics.geometric_mean(rows[name]["warm / floor"] for name in SEARCH_CASES)
        print(f"\nWarm / floor on the search cases, as a geometric mean: {mean:.2f}")
    if failed:
        raise Failed(f"no figures for {'; '.join(failed)}")
    return ""


def print_rows(rows):
    """Print a Markdown table as its rows arrive, and return them by name."""
    printed = {}
    for row in rows:
        lines = markdown([dict.fromkeys(COLUMNS, "") | row]).splitlines()
        print(*(lines[-1:] if printed else lines), sep="\n", flush=True)
        printed[row["run"]] = row
    return printed


def measured(fixed, growing, seconds):
    """A row for each fixed run, then rows for each growing one in its share of the time left."""
    deadline = time.monotonic() + seconds
    for name, run in fixed.items():
        yield _row(name, run, deadline)
    for done, (name, (run, theta)) in enumerate(growing.items()):
        now, is_extra = time.monotonic(), False
        share_ends = now + (deadline - now) / (len(growing) - done)
        while theta:
            start, label = time.monotonic(), f"{name}, θ = {theta:.3g}"
            limit = share_ends if is_extra else deadline
            yield (row := _row(label, functools.partial(run, theta), limit, is_extra))
            now, is_extra = time.monotonic(), True
            spare = min(share_ends - now, ROW_SECONDS) - (now - start)
            theta = "queries" in row and throughput.smaller(theta, row, spare)


def _row(name, run, deadline, is_extra=False):
    seconds = min(ROW_SECONDS, deadline - time.monotonic())
    try:
        row = isolated(run, seconds=max(0, round(seconds)))
    except Failed as failure:
        word = "stopped" if is_extra and isinstance(failure, Capped) else "failed"
        return {"run": name, "right": f"{word}: {str(failure).replace('|', '/')}"}
    return {"run": name} | row | {"million queries / s": row["queries"] / row["warm, s"] / 1e6}


def _prefix():
    search = jf.kushilevitz_mansour
    row = timing.measure(workloads.bent(64, 2), 0.2, seeds=3, search=search)
    return row | {"peak GB": peak_gigabytes()}


def _trials():
    keys = jax.random.split(jax.random.key(0), scaling.TRIALS)
    many = jax.jit(jax.vmap(functools.partial(scaling.trial, samples=PAIRS)))
    found, first = timed(lambda: many(keys))
    queries = len(keys) * 2 * PAIRS * (scaling.N + 1)
    row = {"right": f"{found.sum()}/{len(keys)}"}
    warm, floor = best_time(lambda: many(keys)), floor_time(scaling.target, scaling.N, queries)
    return row | timing.columns(queries, first, warm, floor) | {"peak GB": peak_gigabytes()}


def _low_degree(n=100, degree=3, samples=10**6):
    """All 166,751 coefficients, each judged against the known spectrum."""
    tree = jf.functions.random_tree(n, 32, key=0)
    options = {"key": 0, "degree": degree, "samples": samples, "progress": False}
    (learned, first), (_, warm) = (
        timed(lambda: jf.learn_low_degree(tree, n, **options)) for _ in range(2)
    )
    truth = tree.spectrum().to_dict()
    errors = [abs(c - truth.get(s, 0)) for s, c in learned.spectrum.to_dict().items()]
    right = sum(error < 6 / samples**0.5 for error in errors)
    row = {"right": f"{right:,}/{len(errors):,}"}
    row |= timing.columns(learned.queries, first, warm, floor_time(tree, n, learned.queries))
    return row | {"peak GB": peak_gigabytes()}
