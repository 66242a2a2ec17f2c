"""How fast is `fwht`, beside fht-cpu and a plain copy?"""

import jax
import numpy as np

import jaxfourier as jf
from jaxfourier.benchmark.timing import best_time

SHAPES = {"2¹⁶": (2**16,), "2²⁰": (2**20,), "2²⁴": (2**24,), "2¹⁰ × 2¹²": (2**10, 2**12)}
REPEATS = 7
COLUMNS = {
    "shape": "float32 shape",
    "ms": "`fwht`, ms",
    "copy": "A copy, ms",
    "peer": "fht-cpu, ms",
}


def run(report):
    peer = report.has_peer("fht_cpu") and report.reused(_peer)
    report.table(COLUMNS, SHAPES, report.reused(_ours), peer)


def _array(name):
    return np.random.default_rng(0).normal(size=SHAPES[name]).astype(np.float32)


def _ours(name):
    array = jax.device_put(_array(name))
    seconds = best_time(lambda: jf.fwht(array), REPEATS)
    return {"ms": 1e3 * seconds, "copy": 1e3 * best_time(array.copy, REPEATS)}


def _peer(name):
    from fht_cpu import fht

    array = _array(name)
    tolerance = 1e-4 * array.shape[-1] ** 0.5
    np.testing.assert_allclose(jf.fwht(array), fht(array, inplace=False), atol=tolerance)
    return {"peer": 1e3 * best_time(lambda: fht(array, inplace=False), REPEATS)}
