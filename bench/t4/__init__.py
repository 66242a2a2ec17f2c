"""Compiling whole calls for Colab's T4 without one: XLA needs only a description of the card.

`python -m bench.t4 JOB` runs one of `jobs.py` on the CPU, while `recording.py` notes each program
that it launches. `card.py` then compiles those for the T4, and reads the compiler's reports.
Nothing runs on a GPU. It needs the extra `t4`.

This file must not import jaxfourier, since recording has to begin before that import.
"""

import importlib.util
import json
import subprocess
import sys
from pathlib import Path

MEMORY = int(11.25 * 2**30)  # the three quarters of the card that JAX takes


def is_available():
    return importlib.util.find_spec("jax_cuda13_plugin") is not None


def run(job, *arguments, seconds=None):
    """The report on one of `jobs`, from a fresh process."""
    command = [sys.executable, "-m", "bench.t4", job, *map(str, arguments)]
    root = Path(__file__).resolve().parents[2]
    return json.loads(subprocess.check_output(command, cwd=root, timeout=seconds))


def per_million_queries(report, key, *programs):
    """The sum of a field of `card.Report` over all launches of the named programs."""
    total = sum(p["launches"] * p[key] for p in report["programs"] if p["program"] in programs)
    return total / report["queries"] * 1e6
