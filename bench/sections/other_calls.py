"""How long do the other functions take, from a tiny call to a huge one?"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.cases.calls import CALLS, COMMAND
from bench.isolate import peak_gigabytes
from bench.report import fresh
from jaxfourier.benchmark.timing import timed

COLUMNS = {
    "call": "Call", "queries": "Queries", "first": "First call, s", "warm": "Warm, s",
    "peak": "Peak GB", "outcome": "Outcome",
}  # fmt: skip


def run(report):
    report.table(COLUMNS, CALLS, fresh(_row))
    runs = [_command_seconds() for _ in range(1 if report.options.smoke else 3)]
    first, second, importing = map(statistics.median, zip(*runs, strict=True))
    report.say(
        f"The README's command takes {first:.1f} s, and {second:.1f} s the second time, of which "
        f"`import jax` is {importing:.1f} s."
    )


def _row(name):
    call = CALLS[name]()
    result, first = timed(call.run)
    row = {"queries": getattr(result, "queries", 0) or "", "first": first}
    if not call.is_long:
        row["warm"] = timed(call.run)[1]
    return row | {"peak": peak_gigabytes(), "outcome": call.outcome(result)}


def _command_seconds():
    """The seconds of the command with no compiled programs on disk, with them, and of an import."""
    command = ["-m", "jaxfourier", *COMMAND.split()]
    with tempfile.TemporaryDirectory() as cache:
        options = {"env": os.environ | {"XDG_CACHE_HOME": cache}, "cwd": Path(__file__).parents[2]}
        return [
            timed(lambda a=arguments: subprocess.check_output([sys.executable, *a], **options))[1]
            for arguments in (command, command, ["-c", "import jax"])
        ]
