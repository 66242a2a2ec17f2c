"""What Colab's T4 would be given, found without one: XLA compiles for a card that it is told of.

Nothing runs on a GPU here, so these are compile times, counts and the compiler's memory reports.
It needs the extra `t4`.
"""

import importlib.util
import json
import statistics
import subprocess
import sys
from pathlib import Path

MEMORY = int(11.25 * 2**30)  # the three quarters of the card that JAX takes
COUNTED = (
    ("circuit", 0.05),
    ("circuit", 0.005),
    ("noisy_parity", 256, 0.03),
    ("noisy_parity", 100, 0.005),
    ("levels",),
    ("boolean_sums",),
)


def is_available():
    return importlib.util.find_spec("jax_cuda13_plugin") is not None


def run(job, *arguments):
    """The report on one of `jobs`, from a fresh process."""
    command = [sys.executable, "-m", "bench.t4", job, *map(str, arguments)]
    return json.loads(subprocess.check_output(command, cwd=Path(__file__).resolve().parents[2]))


def section(options):
    """Each program of the README's search, then each job as a whole. Medians of the repeats."""
    if not is_available():
        return "Not run: it needs the extra `t4`."
    from jaxfourier.benchmark.timing import markdown  # the child imports jaxfourier only later

    def row(label, runs):
        def median(key, combine=sum):
            return statistics.median_low(combine(p[key] for p in programs) for programs in runs)

        return label | {
            "launches": median("launches"),
            "compile, CPU s": median("seconds"),
            "kernels": median("kernels"),
            "loops with a wait": median("waiting_loops"),
            "largest, MB": median("memory", max) / 1e6,
        }

    jobs = "search", "prefix", "estimator", "low_degree", "fit", "network", "images"
    runs = {job: [run(job)["programs"] for _ in range(options.repeats)] for job in jobs}
    programs = [
        row({"program": repeats[0]["program"]}, [[program] for program in repeats])
        for repeats in zip(*runs["search"], strict=True)
    ]
    whole = [row({"job": job}, runs[job]) for job in jobs]
    counted = [{"job": " ".join(map(str, job))} | per_million(run(*job)) for job in COUNTED]
    return "\n\n".join(map(markdown, (programs, whole, counted)))


def per_million(report):
    """A job's counts for each million queries."""

    def total(key, *names):
        chosen = (p for p in report["programs"] if p["program"] in names)
        return sum(p["launches"] * p.get(key, 1) for p in chosen)

    counts = {
        "launches of f": total(None, "on_device", "perform"),
        "its kernels": total("kernel_launches", "on_device"),
        "its MB": total("bytes", "on_device") / 1e6,
        "transform's MB": total("bytes", "whole", "in_place") / 1e6,
        "waits for results": report["waits"].get("results", 0),
        "waits at loops": report["waits"].get("loops", 0),
    }
    millions = report["queries"] / 1e6
    return {"million queries": millions} | {key: count / millions for key, count in counts.items()}
