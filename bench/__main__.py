"""Run the benchmarks on whatever device JAX has, and print Markdown tables."""

import argparse
import os
import sys

from bench import (
    audit,
    beside_hand,
    dna,
    learning,
    letters,
    means,
    measures,
    outputs,
    quick,
    scaling,
    searching,
    shapley,
    spaces,
    t4,
    waiting,
)
from bench.isolate import Failed, isolated
from jaxfourier.benchmark.timing import device

SECTIONS = {
    "quick": quick.table,
    "t4": t4.section,
    "search": searching.cases,
    "dense": beside_hand.dense,
    "other-dense": beside_hand.others,
    "budgets": beside_hand.budgets,
    "first": waiting.first_calls,
    "waits": waiting.long_waits,
    "command": waiting.command,
    "outputs": outputs.table,
    "audit": audit.section,
    "growth": searching.growth,
    "small-theta": searching.small_theta,
    "prefix": searching.prefix,
    "transform": searching.transform,
    "learn": learning.learners,
    "low-degree": waiting.low_degree,
    "concentration": scaling.concentration,
    "means": means.section,
    "measures": lambda options: isolated(measures.beside_the_floor, options),
    "gradients": lambda options: isolated(measures.gradients, options),
    "tiny": lambda options: isolated(measures.tiny_searches, options),
    "shapley": shapley.accuracy,
    "pairs": shapley.pairs,
    "shapley-sizes": shapley.sizes,
    "long-table": learning.long_table,
    "fit": learning.models,
    "letters": letters.section,
    "dna": dna.section,
    "sobol": spaces.sobol,
    "biased": spaces.biased,
    "trials": scaling.trials,
    "billions": scaling.billions,
    "cube": scaling.whole_cube,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)} (default: all)")
    parser.add_argument("--no-peers", action="store_true", help="skip the slow peers")
    parser.add_argument("--out", default="bench/out", help="the folder for pictures")
    parser.add_argument("--baseline", default="2a0c4af", help="the commit to time beside this one")
    parser.add_argument("--repeats", type=int, default=3, help="fresh processes for each figure")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"unknown sections {sorted(unknown)}; choose from {', '.join(SECTIONS)}")
    os.makedirs(options.out, exist_ok=True)
    try:
        print(f"Device: {isolated(device, seconds=25)}, {os.cpu_count()} CPU cores")
    except Failed as failure:
        sys.exit(f"JAX did not start on its device ({failure}); check its installation")
    status = 0
    for name in options.sections or SECTIONS:
        print(f"\n## {name}\n", flush=True)
        try:
            print(SECTIONS[name](options), flush=True)
        except Failed as failure:
            print(f"\nFailed: {failure}", flush=True)
            status = 1
    sys.exit(status)
