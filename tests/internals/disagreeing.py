"""Runs `tests.on_devices` as one of two processes, of which the second computes wrong results."""

import itertools
import json
import sys
import types

import jaxfourier as jf
from jaxfourier._kernels import blocks, polynomial
from jaxfourier._learn import neighbours
from jaxfourier._query import on_device, pace
from tests import on_devices
from tests.helpers import planted


def disagree():
    """Corrupt this process's own sums and clock, far more than another order of adding could."""
    add, on_host = blocks.add, polynomial.evaluate_numpy
    blocks.add = lambda array, rows, values: add(array, rows, values * 0.5)
    polynomial.evaluate_numpy = lambda *arguments: -on_host(*arguments)
    neighbours.MAX_TERMS = 1
    on_device.time = types.SimpleNamespace(perf_counter=itertools.count(step=60).__next__)


if __name__ == "__main__":
    mesh = on_devices.set_up(*sys.argv[1:])
    # At the default pace, this queues all 64 levels before it waits.
    jf.kushilevitz_mansour(planted(64, [0.4, 0.35], 0).f, 64, 0.3, key=1, samples=2000, mesh=mesh)
    pace._SECONDS = 0.002  # so short that the clock decides when to wait
    if sys.argv[-1] == "1":
        disagree()
    print(json.dumps(on_devices.results(mesh)))
