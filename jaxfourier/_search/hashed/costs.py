"""The expected cost, in queries, of each way in which the hashed search can go on.

A coefficient of the residual can be read by a descent, or left there. Leaving it makes the test
more expensive, and steeply so as it nears θ.
"""

import numpy as np

from jaxfourier._certify.bounds import Numbers
from jaxfourier._certify.sizes import test_queries
from jaxfourier._search.hashed import codes, convolutional, descents
from jaxfourier._search.hashed.actions import Descent, Survey
from jaxfourier._search.hashed.codes import Code
from jaxfourier._search.hashed.summary import Summary

# Two empirical factors, under noise of energy s and for a coefficient c.
_TESTING = 50  # times s/(θ - c)²: the test's queries, if c is left in the residual
_READING = 5  # times s/c²: the queries for each bit of c's subset, extensions included

_CELLS = 2**20  # descents times buckets whose costs are computed at once, to bound the memory
_LEAST_MARGIN = 1e-6  # times θ: the least θ - c, so that leaving c ≥ θ costs a huge finite amount


def of_leaving(summary: Summary, working_theta: float, coefficient: Numbers) -> np.ndarray:
    """What a coefficient of this size adds to the test if it is left unread. Up to θ/2, nothing."""
    theta = working_theta
    margins = np.clip(theta - coefficient, _LEAST_MARGIN * theta, theta / 2)
    return _TESTING * max(summary.buckets.noise_energy, theta**2) * (1 / margins**2 - 4 / theta**2)


def of_another_round(summary: Summary, smallest: Numbers) -> np.ndarray:
    """A survey under a new hash, and a descent that reads coefficients down to this size."""
    buckets, sizes, last = summary.buckets, summary.sizes, summary.descent
    # The BCH code is assumed unless it has failed. That saves a seventh of the queries on terms of
    # degree 4 in 1,000 variables.
    may_be_short = not last or (last.code.low_degree and summary.decoded_energy)
    with_bch = codes.uses_bch(sizes.n) and may_be_short
    code = Code.for_low_degree(sizes.n) if with_bch else Code(sizes.n, buckets.b)
    noise = buckets.residual / np.maximum(np.square(smallest), np.finfo(np.float32).tiny)
    each_bit = np.maximum(_READING * noise, 2 << sizes.least_bits)
    return Survey(buckets.b).queries + (code.length + convolutional.MEMORY) * each_bit


def of_failed_test(summary: Summary, theta: float) -> float:
    """What follows a failed test: another round down to θ, with a survey of twice the size."""
    return float(of_another_round(summary, theta)) + Survey(summary.buckets.b).queries


def best_descent(
    summary: Summary, theta: float, working_theta: float, spendable: float
) -> tuple[Descent, float] | None:
    """The descent that makes finishing cheapest and the energy that it reads, if any helps.

    If the budget is too short to finish, it is the descent that reads the most energy.
    """
    signal = summary.buckets.dominated.signal
    options = [
        (descent, read)
        for descent, read in descents.options(summary)
        if descent.queries <= spendable and signal[read].any()
    ]
    if not options:
        return None
    # Row 0 reads nothing, and so gives the cost of finishing without a descent.
    reads = np.array([np.zeros(len(signal), bool), *(read for _, read in options)])
    parts = np.array_split(reads, min(len(reads), 1 + reads.size // _CELLS))
    without, *finishing = np.concatenate(
        [_of_finishing(summary, theta, working_theta, part) for part in parts]
    )
    totals = [
        (descent.queries + rest, descent, float(signal[read].sum()))
        for (descent, read), rest in zip(options, finishing, strict=True)
    ]
    cost, descent, energy = min(totals)
    if min(cost, without) > spendable:
        return min(totals, key=lambda option: (-option[2], option[1].queries))[1:]
    return (descent, energy) if cost < without else None


def _of_finishing(
    summary: Summary, theta: float, working_theta: float, reads: np.ndarray
) -> np.ndarray:
    """For each row of bool[options, dominated buckets], the cost to finish once those are read.

    The unread coefficients are split by size: another round reads the larger, and the smaller are
    left to the test. The cost is that of the best split, and of testing the energy that remains.
    """
    signal = summary.buckets.dominated.signal
    order = np.argsort(signal)
    sizes = np.sqrt(signal[order])
    unread = np.where(reads[:, order], 0, of_leaving(summary, working_theta, sizes))
    leaving, rounds = np.maximum.accumulate(unread, axis=1), of_another_round(summary, sizes)
    best_split = np.minimum((leaving + np.append(rounds[1:], 0)).min(axis=1), rounds[0])
    remaining = summary.buckets.residual - (reads * signal).sum(axis=1)
    return best_split + test_queries(1, theta) * remaining
