"""The audit, the last step before `certified`: query some points again, and compare the answers.

The proofs assume that f gives each point one value. Noise, batch statistics or a stale cache would
break that. This file chooses how many points to repeat (Lemma 5 of docs/proofs.md), and
`Oracle.audit` repeats them.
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

# For a call with no δ, accuracy or bound to size its audit: show with probability 99% that under 1%
# of the answers are wrong.
DEFAULT_DELTA = DEFAULT_SHARE = 0.01
DEFAULT_POINTS = repeats.points_for(DEFAULT_SHARE, DEFAULT_DELTA)


class Audited(NamedTuple):
    """A verdict, and the gap that the audit saw, which must be added to the result's bounds."""

    verdict: Verdict
    gap: float = 0.0


def gap(
    oracle: Oracle,
    delta: float,
    verdict: Verdict = CERTIFIED,
    share: float | None = None,
    table: np.ndarray | None = None,
) -> float:
    """Audit f, and return the mean gap between two answers at a point. Raises if it is too large.

    The audit rules out an unseen gap of `share` of f's range, which by default is the oracle's
    allowed gap. A result that rests on a whole truth table passes it as `table`. If `verdict` is
    not certified, the caller has chosen the cost, so the audit adds at most `repeats.CHECK_SHARE`
    to it.
    """
    ledger = oracle.ledger
    if share is None:
        share = oracle.allowed_gap.mean / (2 * ledger.bound) or DEFAULT_SHARE
    # On a small table, log₂(1/δ) repeats of each point are enough: an answer that f gives at most
    # half the time survives them all with probability at most δ.
    max_points = math.ceil(math.log2(1 / delta)) * min(oracle.space.size, ledger.queries)
    if verdict != CERTIFIED:
        spare = int(repeats.CHECK_SHARE * ledger.queries) - repeats.FIRST_POINTS
        # A JAX function's first answers were not kept, so each point takes two queries.
        host_cost = 1 if oracle.space.is_uniform else UNEVEN_AUDIT_COST
        queries_per_point = host_cost if oracle.on_host else 2
        # A random f has already spent `CHECK_SHARE` on the check that its noise is independent.
        max_points = 0 if oracle.is_random else spare // queries_per_point
    return (
        oracle.audit(min(repeats.points_for(share, delta), max_points), table)
        if max_points > 0
        else 0.0
    )


def certified(
    oracle: Oracle, delta: float, share: float | None = None, table: np.ndarray | None = None
) -> Audited:
    """Audit a result that has passed its test. It is certified unless the budget runs out first."""
    try:
        return Audited(CERTIFIED, gap(oracle, delta, share=share, table=table))
    except Stopped as stop:
        return Audited(stop.verdict)


def cache_is_inexact(source: OnHost, seen: float, table: np.ndarray) -> bool:
    """Whether answers came from a cache, and differ from f's by more than rounding.

    `seen` is the audit's gap. Such answers pass the audit, but no result on them is exact.
    """
    return bool(source.cached and seen > ROUNDING * np.abs(table).max(axis=1).min())
