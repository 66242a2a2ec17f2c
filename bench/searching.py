"""The searches and the transform."""

import dataclasses
import math
import statistics

import jax
import numpy as np

import jaxfourier as jf
from bench import peers
from bench.isolate import Capped, figure, installed, isolated, peak_gigabytes
from jaxfourier.benchmark import timing, workloads
from jaxfourier.benchmark.timing import best_time, markdown, timed
from jaxfourier.benchmark.workloads import SEARCH_CASES

PEER_SECONDS, PEER_GIGABYTES = 200, 16


def cases(options):
    rows = [{"case": name} | isolated(case, name) for name in SEARCH_CASES]
    text = f"{markdown(rows)}\n\nGeometric mean of warm / floor: {_mean(rows, 'warm / floor'):.2f}"
    if options.no_peers or not installed("sparse_transform"):
        return text + "\n\nsparse-transform was not run; it comes with the extra `bench`."
    others = []
    for row in rows:
        try:
            peer = isolated(
                peers.sparse_transform, row["case"], seconds=PEER_SECONDS, gigabytes=PEER_GIGABYTES
            )
            peer["peer / first"] = peer["peer, s"] / row["first call, s"]
            peer["peer / warm"] = peer["peer, s"] / row["warm, s"]
        except Capped as cap:
            peer = {"peer, s": str(cap)}
        others.append({"case": row["case"]} | peer)
    solved = [row for row in others if row.get("peer missed") == 0]
    ratios = ", ".join(f"{c} {_mean(solved, c):.3g}" for c in ("peer / first", "peer / warm"))
    verdict = f"Geometric means on the {len(solved)} solved: {ratios}"
    return f"{text}\n\n{markdown(others)}\n\n{verdict}"


def case(name):
    build, theta = SEARCH_CASES[name]
    workload = build()
    return timing.measure(workload, theta, seeds=5) | {"peak GB": peak_gigabytes()}


def _mean(rows, column):
    return statistics.geometric_mean(row[column] for row in rows) if rows else float("nan")


def growth(options):
    """One long parity at 1.1·θ under full noise, which no shortcut helps with."""
    sweeps = {
        "n": [(n, 0.1) for n in (100, 300, 1000, 3000, 10_000)],
        "θ": [(100, theta) for theta in (0.1, 0.05, 0.02, 0.01, 0.005)],
    }
    points = dict.fromkeys(point for sweep in sweeps.values() for point in sweep)
    rows = {(n, theta): {"n": n, "θ": theta} | isolated(_growth, n, theta) for n, theta in points}

    def draw(axes):
        for ax, (name, sweep) in zip(axes, sweeps.items(), strict=True):
            x = [rows[point][name] for point in sweep]
            ax.loglog(x, [rows[point]["queries"] for point in sweep], "o-", label="measured")
            ax.loglog(
                x, [jf.predict_cost(*point).queries for point in sweep], ":", label="predict_cost"
            )
            ax.loglog(x, [n / theta**2 for n, theta in sweep], "--", color="grey", label="n/θ²")
            ax.set(xlabel=name, ylabel="queries", title="θ = 0.1" if name == "n" else "n = 100")
            ax.legend()

    larger = [{"case": name} | isolated(_larger, name) for name in LARGER]
    picture = figure(f"{options.out}/growth.png", draw, 2)
    return f"{markdown(list(rows.values()))}\n\n{picture}\n\n{markdown(larger)}"


def _growth(n, theta):
    return _one_run(workloads.noisy_parity(n, 1.1 * theta), theta)


LARGER = {
    "tree, n × 10": (lambda: workloads.decision_tree(10_000, 128), 0.02),
    "tree, 1/θ² × 10": (lambda: workloads.decision_tree(1000, 128), 0.0063),
    "bent, n × 10": (lambda: workloads.bent(640, 6), 2**-6),
    "bent, 1/θ² × 16": (lambda: workloads.bent(64, 8), 2**-8),
}


def _larger(name):
    build, theta = LARGER[name]
    return _one_run(build(), theta)


def _one_run(workload, theta):
    found, seconds = timed(
        lambda: jf.heavy_coefficients(workload.f, workload.n, theta, key=0, progress=False)
    )
    right = found.certified and workload.judge(found.spectrum.to_dict(), theta)[:2] == (0, 0)
    return {
        "right": right,
        "queries": found.queries,
        "first call, s": seconds,
        "peak GB": peak_gigabytes(),
    }


def prefix(options):
    return markdown([isolated(_prefix, name) for name in PREFIX_TARGETS])


# Each is written so that NumPy runs it on a batch, and JAX on one point.
PREFIX_TARGETS = {
    "4 coefficients": lambda x: x[..., :40].prod(-1) * x[..., 62:].max(-1),
    "16 coefficients": lambda x: x[..., :40].prod(-1) * x[..., 0:2].max(-1) * x[..., 2:4].max(-1),
}


def _prefix(name, n=64, theta=0.2, delta=0.01):
    f, leaves = PREFIX_TARGETS[name], math.ceil(32 * math.log(16 / (theta**2 * delta)) / theta**2)
    pairs = math.ceil(8 * math.log(2 * n / (theta**2 * delta)) / theta**4)  # Hoeffding's count

    def ours(samples=None):
        return jf.kushilevitz_mansour(f, n, theta, key=0, samples=samples, progress=False)

    def theirs():
        return peers.numpy_prefix_search(f, n, theta, pairs, leaves, np.random.default_rng(0))

    (found, first), warm, reference = timed(ours), best_time(ours), best_time(theirs, 2)
    textbook = best_time(lambda: ours(pairs))
    return {
        "target": name,
        "same subsets": set(found.spectrum) == set(theirs()),
        "queries": found.queries,
        "textbook's queries": 2 * n * pairs + leaves,
        "first call, s": first,
        "warm, s": warm,
        "at the textbook's count, s": textbook,
        "NumPy, s": reference,
        "NumPy / warm": reference / warm,
    }


def small_theta(options):
    return markdown([isolated(_small_theta, power) for power in (8, 10)])


def _small_theta(power, n=32):
    theta = 2.0**-power
    # The noise's own coefficients have a spread of 2^-16, and so stay under θ/2.
    workload = dataclasses.replace(workloads.noisy_parity(n, theta), floor=theta / 2)
    row = {"θ": f"2^-{power}"} | _one_run(workload, theta)
    queries, memory = jf.predict_cost(n, theta)
    return row | {"predicted queries": queries, "predicted GB": memory / 1e9}


def transform(options):
    return markdown(
        [isolated(_transform, shape) for shape in ((2**16,), (2**20,), (2**24,), (1024, 2**12))]
    )


def _transform(shape):
    host = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    array = jax.device_put(host)
    row = {"shape": " × ".join(f"2^{size.bit_length() - 1}" for size in shape)}
    row["fwht, ms"] = 1e3 * best_time(lambda: jf.fwht(array), 7)
    row["copy, ms"] = 1e3 * best_time(array.copy, 7)
    if jax.default_backend() == "cpu" and installed("fht_cpu"):
        from fht_cpu import fht

        np.testing.assert_allclose(
            jf.fwht(array), fht(host, inplace=False), atol=1e-4 * shape[-1] ** 0.5
        )
        row["fht-cpu, ms"] = 1e3 * best_time(lambda: fht(host, inplace=False), 7)
    return row
