"""The verdict on a spectrum from a whole truth table, where only rounding can make it wrong."""

import numpy as np

from jaxfourier._certify import audit
from jaxfourier._certify.audit import Audited
from jaxfourier._core.outcome import Outcome, Verdict
from jaxfourier._query.oracle import Oracle

_TOO_FINE = Verdict(Outcome.BELOW_PRECISION, "theta is below float32's rounding error; raise it")


def droppable(oracle: Oracle) -> float:
    """The share of θ under which a coefficient of the table is surely not a heavy one of f."""
    return 13 / 16 if oracle.source.runs_python else 1.0


def audited(
    oracle: Oracle, roundings: list[float], tables: np.ndarray | None, theta: float, delta: float
) -> list[Audited]:
    """Each output's verdict once the table is shown to be f's, and any gap that θ/4 cannot hold.

    `roundings` bounds the error in each one's coefficients. A function that runs in Python is
    audited against its `tables`, so it must fit in one pass.
    """
    # Where the audit has a say, θ/8 is for a gap that it missed, and θ/16 for one that it saw.
    allowed = theta / 16 if oracle.source.runs_python else theta / 4
    if min(roundings) >= allowed:
        return [Audited(_TOO_FINE)] * len(roundings)
    unscaled = None
    if oracle.source.runs_python and not oracle.on_host:  # a callback's answers are not kept
        assert tables is not None
        unscaled = tables * np.float64(oracle.ledger.bound)
    standing, gap = audit.certified(oracle, delta, theta / 8 / 2, unscaled)
    beyond = max(0.0, gap - oracle.allowed_gap.mean)
    return [Audited(standing if each < allowed else _TOO_FINE, beyond) for each in roundings]
