"""What a user waits for, beside an earlier commit. Each figure comes from a fresh process."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from jaxfourier.benchmark.timing import markdown
from jaxfourier.benchmark.workloads import SEARCH_CASES

ROOT = Path(__file__).resolve().parent.parent
JOBS = {
    "sweep of 30 searches": ["sweep"],
    "noisy parity, n = 10,000": ["long_parity"],
    "four variables of 16,384": ["wide", "16384"],
    "four variables of 65,536": ["wide", "65536"],
    "a circuit of 4,000 gates, θ = 1/32, warm": ["circuit", "32"],
    "the same, θ = 1/128, warm": ["circuit", "128"],
    "influences, n = 16,384": ["influences"],
    "low degree, n = 16,384": ["wide_low_degree"],
    "dominant parity, n = 8,000": ["dominant"],
    "learn, tree": ["learn", "tree"],
    "learn, tribes": ["learn", "tribes"],
    "fit, 2000 rows": ["fit"],
}


def first_calls(options):
    """The search cases. A ratio is the baseline's figure over this checkout's."""
    rows = []
    for name in SEARCH_CASES:
        before, now = _side_by_side(options, ["case", name])
        ratios = {
            f"{key} ratio": statistics.median(
                b[key] / a[key] for b, a in zip(before, now, strict=True)
            )
            for key in now[0]
        }
        plain = "first call", "next search", "host share"
        figures = {key: statistics.median(run[key] for run in now) for key in plain}
        rows.append({"case": name} | figures | ratios)
    means = {key: statistics.geometric_mean(row[key] for row in rows) for key in list(rows[0])[1:]}
    return markdown([*rows, {"case": "geometric mean"} | means])


def long_waits(options):
    rows = []
    for name, job in JOBS.items():
        before, now = map(statistics.median, _side_by_side(options, job))
        rows.append(
            {"job": name, "s": now, f"{options.baseline}, s": before, "ratio": before / now}
        )
    return markdown(rows)


def low_degree(options):
    """A million examples of a Boolean function, beside the baseline."""
    rows = []
    for n, degree in (100, 3), (60, 4):
        before, now = _side_by_side(options, ["subset_rate", str(n), str(degree)])
        row = {key: statistics.median(run[key] for run in now) for key in now[0]}
        ratio = row["rate"] / statistics.median(run["rate"] for run in before)
        rows.append({"n": n, "degree": degree} | row | {"rate ratio": ratio})
    return markdown(rows)


def command(options):
    """The README's command, with its cache empty and then filled."""
    arguments = [
        "-m",
        "jaxfourier",
        "heavy",
        "examples/adder.bench",
        "--output",
        "carry",
        "--theta",
        "0.2",
    ]
    runs = []
    for _ in range(options.repeats):
        with tempfile.TemporaryDirectory() as cache:
            environment = os.environ | {"XDG_CACHE_HOME": cache}
            runs.append(
                [_seconds(a, environment) for a in (arguments, arguments, ["-c", "import jax"])]
            )
    names = "first run, s", "second run, s", "import jax, s"
    return markdown(
        [dict(zip(names, map(statistics.median, zip(*runs, strict=True)), strict=True))]
    )


def _seconds(arguments, environment):
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, *arguments], env=environment, cwd=ROOT, check=True, capture_output=True
    )
    return time.perf_counter() - start


def _side_by_side(options, job):
    """Runs of the baseline and of this checkout, in turns, since a machine's speed drifts."""
    with tempfile.TemporaryDirectory() as baseline:
        archive = subprocess.check_output(
            ["git", "archive", options.baseline, "jaxfourier"], cwd=ROOT
        )
        subprocess.run(["tar", "-x", "-C", baseline], input=archive, check=True)
        runs = [[_child(root, job) for root in (baseline, ROOT)] for _ in range(options.repeats)]
    return zip(*runs, strict=True)


def _child(root, job):
    script, environment = (
        ROOT / "bench" / "waiting_child.py",
        os.environ | {"PYTHONPATH": str(root)},
    )
    return json.loads(
        subprocess.check_output([sys.executable, "-P", script, *job], env=environment)
    )
