"""The last step of every certificate: showing that the answers it rests on are f's, and stay so.

The proofs assume that f gives each point one value. Noise, a batch's statistics or a stale cache
would break that. So answers are asked again, as many as the accuracy calls for.
"""

import math
from typing import NamedTuple

import numpy as np

from jaxfourier._certify.verdicts import CERTIFIED
from jaxfourier._core.outcome import Stopped, Verdict
from jaxfourier._host import repeats
from jaxfourier._query.host_answers import UNEVEN_AUDIT_COST
from jaxfourier._query.on_host import OnHost
from jaxfourier._query.oracle import Oracle
from jaxfourier._query.units import ROUNDING

# With no accuracy or no bound to go by: δ, the share of answers to rule out, and the points for it.
ANY_DELTA = ANY_SHARE = 0.01
ANY_POINTS = repeats.points_for(ANY_SHARE, ANY_DELTA)


class Audited(NamedTuple):
    """A verdict, and the gap between two answers at one point that its bounds must add."""

    verdict: Verdict
    gap: float = 0.0


def gap(
    oracle: Oracle,
    delta: float,
    verdict: Verdict = CERTIFIED,
    share: float | None = None,
    table: np.ndarray | None = None,
) -> float:
    """Rule out that this share of the answers is wrong. By default it is the harmless one.

    Returns the gap that was seen, and raises if f does not repeat itself. With no certificate to
    give, the caller has chosen the cost, and this adds at most a twentieth.
    """
    ledger = oracle.ledger
    if share is None:
        share = oracle.allowed_gap.mean / (2 * ledger.bound) or ANY_SHARE
    # An answer that comes back so many times is f's usual one, so a small table needs no more.
    most = math.ceil(math.log2(1 / delta)) * min(oracle.space.size, ledger.queries)
    if verdict != CERTIFIED:
        spare = int(repeats.CHECK_SHARE * ledger.queries) - repeats.FIRST_POINTS
        # A random f has had its twentieth already, and a JAX function is asked each point twice.
        on_host = 1 if oracle.space.is_even else UNEVEN_AUDIT_COST
        most = 0 if oracle.is_random else spare // (on_host if oracle.on_host else 2)
    return oracle.audit(min(repeats.points_for(share, delta), most), table) if most > 0 else 0.0


def certified(
    oracle: Oracle, delta: float, share: float | None = None, table: np.ndarray | None = None
) -> Audited:
    """As `gap`, for a claim that has passed its test, under a budget that may have no room."""
    try:
        return Audited(CERTIFIED, gap(oracle, delta, share=share, table=table))
    except Stopped as stop:
        return Audited(stop.verdict)


def is_blurred(source: OnHost, seen: float, table: np.ndarray) -> bool:
    """Whether a cache gave answers that are harmlessly near f's, yet too far to be called exact."""
    return bool(source.cached and seen > ROUNDING * np.abs(table).max(axis=1).min())
