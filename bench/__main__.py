"""Run the benchmark on whatever device JAX has, and print the tables of docs/performance.md."""

import argparse
import importlib
import os
import sys
import time
import traceback

from bench.isolate import Failed, isolated
from bench.report import Report
from bench.sections import SECTIONS
from jaxfourier.benchmark.timing import device


def run_section(name, options):
    """Print one section, and return whether all its measurements succeeded."""
    print(f"\n## {name}\n", flush=True)
    start, report = time.monotonic(), Report(options)
    try:
        # Imported only now, so that a package which one section lacks stops no other.
        importlib.import_module(f"bench.sections.{name.replace('-', '_')}").run(report)
    except Exception as error:
        if not isinstance(error, Failed):
            traceback.print_exc()
        report.failures.append(f"{type(error).__name__}: {error}")
    finally:
        report.worker.stop()
    for failure in report.failures:
        print(f"\nFailed: {failure}", flush=True)
    print(f"({name} took {time.monotonic() - start:.0f} s)", file=sys.stderr)
    return not report.failures


def main():
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)} (default: all)")
    parser.add_argument("--no-peers", action="store_true", help="skip other libraries")
    parser.add_argument("--only", default="", help="run only the rows whose name has this text")
    parser.add_argument("--smoke", action="store_true", help="run one row of each table")
    parser.add_argument("--out", default="bench/out", help="the folder for pictures")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"unknown sections {sorted(unknown)}; choose from {', '.join(SECTIONS)}")
    try:
        print(f"Device: {isolated(device, seconds=25)}, {os.cpu_count()} CPU cores")
    except Failed as failure:
        sys.exit(f"JAX did not start on its device ({failure}); check its installation")
    succeeded = [run_section(name, options) for name in options.sections or SECTIONS]
    sys.exit(0 if all(succeeded) else 1)


if __name__ == "__main__":
    main()
