"""What each way of going on should cost the hashed search, in queries."""

import numpy as np

from jaxfourier._certify.bounds import Numbers
from jaxfourier._certify.sizes import test_queries
from jaxfourier._search.hashed import codes, convolutional, descents
from jaxfourier._search.hashed.actions import Descent, Survey
from jaxfourier._search.hashed.codes import Code
from jaxfourier._search.hashed.view import View

# Under noise of energy s, ruling out θ beside a coefficient c takes this many times s/(θ - c)²,
_TESTING = 50
# and reading a bit of c's subset takes at most this many times s/c².
_READING = 5

_CELLS = 2**20  # options times buckets that are priced at once
_NEAREST = 1e-6  # of θ: a smaller margin counts as this, which makes any other way cheaper


def surcharge(view: View, limit: float, largest: Numbers) -> np.ndarray:
    """What a residual coefficient of this size adds to the test. Half the limit adds nothing."""
    margins = np.clip(limit - largest, _NEAREST * limit, limit / 2)
    return _TESTING * max(view.buckets.spread, limit**2) * (1 / margins**2 - 4 / limit**2)


def another_round(view: View, faintest: Numbers) -> np.ndarray:
    """A survey under a new hash, and a descent that reads coefficients down to this size."""
    buckets, room, last = view.buckets, view.room, view.descent
    may_be_short = codes.has_shortcut(room.n) and (not last or (last.code.low_degree and view.read))
    code = Code.shortcut(room.n) if may_be_short else Code(room.n, buckets.b)
    noise = buckets.residual / np.maximum(np.square(faintest), np.finfo(np.float32).tiny)
    each = np.maximum(_READING * noise, 2 << room.least_bits)
    return Survey(buckets.b).queries + (code.length + convolutional.MEMORY) * each


def failure(view: View, theta: float) -> float:
    """What a failed test adds before the next: such a round, with a survey of twice the size."""
    return float(another_round(view, theta)) + Survey(view.buckets.b).queries


def best_descent(
    view: View, theta: float, limit: float, spendable: float
) -> tuple[Descent, float] | None:
    """The descent after which finishing is cheapest, if any helps, and the energy that it reads.

    If the budget is too short to finish, it is the one that reads most.
    """
    power = view.buckets.dominated.power
    options = [
        (descent, read)
        for descent, read in descents.options(view)
        if descent.queries <= spendable and power[read].any()
    ]
    if not options:
        return None
    reads = np.array([np.zeros(len(power), bool), *(read for _, read in options)])
    parts = np.array_split(reads, min(len(reads), 1 + reads.size // _CELLS))
    without, *finishing = np.concatenate([_finishing(view, theta, limit, p) for p in parts])
    priced = [
        (descent.queries + rest, descent, float(power[read].sum()))
        for (descent, read), rest in zip(options, finishing, strict=True)
    ]
    price, descent, energy = min(priced)
    if min(price, without) > spendable:
        return min(priced, key=lambda option: (-option[2], option[1].queries))[1:]
    return (descent, energy) if price < without else None


def _finishing(view: View, theta: float, limit: float, reads: np.ndarray) -> np.ndarray:
    """What is left to pay once the dominated buckets in a row of `reads` are read.

    The test goes around the fainter of the unread coefficients, after another round for the rest.
    """
    power = view.buckets.dominated.power
    order = np.argsort(power)
    sizes = np.sqrt(power[order])
    unread = np.where(reads[:, order], 0, surcharge(view, limit, sizes))
    around, rounds = np.maximum.accumulate(unread, axis=1), another_round(view, sizes)
    least = np.minimum((around + np.append(rounds[1:], 0)).min(axis=1), rounds[0])
    return least + test_queries(1, theta) * (view.buckets.residual - (reads * power).sum(axis=1))
