"""The verdict on a spectrum from a whole truth table, where only rounding can make it wrong."""

import math

import numpy as np

from jaxfourier._certify import audit
from jaxfourier._certify.audit import Audited
from jaxfourier._certify.verdicts import CERTIFIED
from jaxfourier._core.outcome import Outcome, Verdict
from jaxfourier._kernels.device import Device
from jaxfourier._query.oracle import Oracle

_FLOAT32_BITS = 24  # of its significand


def _verdict(oracle: Oracle, truth_table: np.ndarray, theta: float) -> Verdict:
    """Whether the transform of this table, in the oracle's units, is within θ/4 everywhere."""
    largest = float(np.abs(truth_table).max())
    # Where the audit has a say, θ/8 is for a gap that it missed, and θ/16 for one that it saw.
    allowed = theta / 16 if oracle.source.runs_python else theta / 4
    if math.ldexp(_roundings(oracle, truth_table) * largest, -_FLOAT32_BITS) < allowed:
        return CERTIFIED
    return Verdict(Outcome.BELOW_PRECISION, "theta is below float32's rounding error; raise it")


def _roundings(oracle: Oracle, truth_table: np.ndarray) -> int:
    """The most roundings that lie between a value of f and a coefficient."""
    if oracle.n > _FLOAT32_BITS or (truth_table != np.rint(truth_table)).any():
        return 2 + (oracle.n if Device.current().is_cpu else 128 * math.ceil(oracle.n / 7))
    # Sums of -1, 0 and 1 are exact, but the table may have been rounded to those.
    return 0 if oracle.ledger.bound == 1 and oracle.dtype.itemsize == 4 else 2


def audited(oracle: Oracle, tables: np.ndarray, theta: float, delta: float) -> list[Audited]:
    """Each output's verdict once the table is shown to be f's, and any gap that θ/4 cannot hold."""
    verdicts = [_verdict(oracle, table, theta) for table in tables]
    if CERTIFIED not in verdicts:
        return list(map(Audited, verdicts))
    is_callback = oracle.source.runs_python and not oracle.on_host  # whose answers are not kept
    unscaled = tables * np.float64(oracle.ledger.bound) if is_callback else None
    standing, gap = audit.certified(oracle, delta, theta / 8 / 2, unscaled)
    beyond = max(0.0, gap - oracle.harmless.mean)
    return [Audited(standing if each == CERTIFIED else each, beyond) for each in verdicts]
