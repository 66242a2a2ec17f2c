"""The verdict on a spectrum from a whole truth table, where only rounding can make it wrong."""

import numpy as np

from jaxfourier._certify import audit
from jaxfourier._certify.audit import Audited
from jaxfourier._core.outcome import Outcome, Verdict
from jaxfourier._query.oracle import Oracle

_TOO_FINE = Verdict(Outcome.BELOW_PRECISION, "theta is below float32's rounding error; raise it")


def droppable(oracle: Oracle) -> float:
    """The share of θ under which a coefficient of the truth table is surely not heavy in f.

    For a function that runs in Python, 3θ/16 is left for gaps between its answers.
    """
    return 13 / 16 if oracle.source.runs_python else 1.0


def audited(
    oracle: Oracle, roundings: list[float], tables: np.ndarray | None, theta: float, delta: float
) -> list[Audited]:
    """Audit the truth table. Returns each output's verdict, and any gap beyond the allowed one.

    `roundings` bounds the rounding error in each output's coefficients. A function that runs in
    Python is audited against its `tables`, so they must fit in one pass.
    """
    # A value may err by θ/4. If f runs in Python, θ/8 of that is for a gap that the audit missed,
    # and θ/16 for a gap that it saw, which leaves θ/16 for rounding.
    allowed = theta / 16 if oracle.source.runs_python else theta / 4
    if min(roundings) >= allowed:
        return [Audited(_TOO_FINE)] * len(roundings)
    unscaled = None
    if oracle.source.runs_python and not oracle.on_host:  # a callback's answers are not kept
        assert tables is not None
        unscaled = tables * np.float64(oracle.ledger.bound)
    # A gap of θ/8, as a share of f's range of 2.
    verdict, gap = audit.certified(oracle, delta, theta / 8 / 2, unscaled)
    beyond = max(0.0, gap - oracle.allowed_gap.mean)
    return [Audited(verdict if each < allowed else _TOO_FINE, beyond) for each in roundings]
