"""One table by which to compare devices. It takes under 8 minutes on any of them."""

import dataclasses
import functools
import statistics

import jax

import jaxfourier as jf
from bench import scaling, searching
from bench.isolate import isolated, peak_gigabytes
from jaxfourier.benchmark import timing, workloads
from jaxfourier.benchmark.timing import best_time, floor_time, markdown, timed
from jaxfourier.benchmark.workloads import SEARCH_CASES

# The long run takes the last θ that a device should finish in this time. The last is 5e8 queries.
LONG_THETAS, LONG_SECONDS = (0.005, 0.0024, 0.0012), 80
PAIRS = 1024  # for each level of a trial


def table(options):
    cases = [{"run": name} | isolated(searching.case, name) for name in SEARCH_CASES]
    rows = [*cases, *map(isolated, (_prefix, _trials, _low_degree))]
    rows.append(isolated(_long, isolated(_long_theta)))
    for row in rows:
        row["million queries / s"] = row["queries"] / row["warm, s"] / 1e6
    mean = statistics.geometric_mean(row["warm / floor"] for row in cases)
    return f"{markdown(rows)}\n\nWarm / floor on the search cases, as a geometric mean: {mean:.2f}"


def _prefix():
    search = jf.kushilevitz_mansour
    row = timing.measure(workloads.bent(64, 2), 0.2, seeds=3, search=search)
    return {"run": "prefix search"} | row | {"peak GB": peak_gigabytes()}


def _trials():
    keys = jax.random.split(jax.random.key(0), scaling.TRIALS)
    many = jax.jit(jax.vmap(functools.partial(scaling.trial, samples=PAIRS)))
    found, first = timed(lambda: many(keys))
    queries = len(keys) * 2 * PAIRS * (scaling.N + 1)
    row = {"run": "vmap of trials", "right": f"{found.sum()}/{len(keys)}"}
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
    row = {"run": f"low degree, n = {n}, degree {degree}", "right": f"{right:,}/{len(errors):,}"}
    row |= timing.columns(learned.queries, first, warm, floor_time(tree, n, learned.queries))
    return row | {"peak GB": peak_gigabytes()}


def _noisy_parity(theta):
    # Anything but the planted parity counts as wrong, however small θ is.
    return dataclasses.replace(workloads.noisy_parity(100, 1.1 * theta), floor=0.0)


def _long_theta():
    theta = LONG_THETAS[0]
    f = _noisy_parity(theta).f
    seconds = best_time(lambda: jf.heavy_coefficients(f, 100, theta, key=0, progress=False), 1)
    return min(t for t in LONG_THETAS if t == theta or seconds * (theta / t) ** 2 < LONG_SECONDS)


def _long(theta):
    row = timing.measure(_noisy_parity(theta), theta, seeds=1)
    return {"run": f"long run, θ = {theta}"} | row | {"peak GB": peak_gigabytes()}
