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
    order = np.argsort(power)
    sizes = np.sqrt(power[order])
    surcharges, rounds = surcharge(view, limit, sizes), another_round(view, sizes)

    def finishing(read: np.ndarray) -> float:
        """Test around the fainter of the unread coefficients, after another round for the rest."""
        unread = ~read[order]
        around = (np.append(0, surcharges[unread]) + np.append(rounds[unread], 0)).min()
        return around + test_queries(view.buckets.residual - power[read].sum(), theta)

    options = [
        (descent.queries + finishing(read), descent, float(power[read].sum()))
        for descent, read in descents.options(view)
        if descent.queries <= spendable and power[read].any()
    ]
    if not options:
        return None
    (price, descent, energy), without = min(options), finishing(power < 0)
    if min(price, without) > spendable:
        return min(options, key=lambda option: (-option[2], option[1].queries))[1:]
    return (descent, energy) if price < without else None
