"""`python -m bench.t4 JOB [ARGUMENTS]` prints, as JSON, a report on each of the job's programs."""

import importlib
import json
import sys

import jax

from bench.t4 import MEMORY, card, recording


def main(job, *arguments):
    jax.config.update("jax_platforms", "cpu")
    jax.config.update("jax_enable_compilation_cache", False)
    recording.install()
    device = importlib.import_module("jaxfourier._kernels.device").Device
    device.current = lambda: device("gpu", MEMORY)
    facts = getattr(importlib.import_module("bench.t4.jobs"), job)(*arguments)
    recording.uninstall()
    jax.clear_caches()  # so that tracing is timed too
    card.start()
    programs = [
        {"program": p.name, "launches": p.launches}
        | card.report(p.function, p.options, p.arguments)._asdict()
        for p in recording.programs.values()
    ]
    print(json.dumps({"programs": programs, "loop waits": recording.loop_waits} | (facts or {})))


if __name__ == "__main__":
    main(*sys.argv[1:])
