"""The hashed search of one output: Goldreich-Levin, with the choices that a script leaves to you.

It keeps a polynomial h of the terms found, and works on the residual f - h.

- A *survey* hashes the residual's coefficients into 2^b buckets. It shows which are loud, refits h,
  and finds the neighbours of h's terms for nothing.
- A *descent* reads the subsets of the loud buckets, along the n - b variables left open.
- Once nothing is left that is cheaper to find than to test around, the certificate judges h.

The rules here compare `prices`, in queries. They decide what is spent, and never what is certified.
docs/search.md goes through them. Amounts are in the oracle's units.
"""

from collections.abc import Callable, Generator
from typing import Any, NamedTuple

from jaxfourier._certify import heavy
from jaxfourier._certify.heavy import HeavyClaim, Passed
from jaxfourier._certify.sampler import Hypothesis, Points, Sketches
from jaxfourier._certify.sizes import SampleLimits, test_queries
from jaxfourier._kernels import bits
from jaxfourier._kernels.shapes import COLUMNS, Shapes
from jaxfourier._search.hashed import descents, prices
from jaxfourier._search.hashed.actions import Action, Descent, Survey
from jaxfourier._search.hashed.buckets import bits_to_lift, bits_to_show
from jaxfourier._search.hashed.codes import Code
from jaxfourier._search.hashed.view import View

FLOOR = 1 / 4  # of θ: the search keeps no smaller term

_FAINT = 0.62  # of θ: smaller coefficients add little to the price of a test
_RENT = 1 / 3  # of a descent's price: what a closer look may cost before it
_TERMS_PER_BUCKET = 4  # 32 shifts fit this many values well
_RETRIES = 3  # of the largest table that fits, before the search asks for a larger


class Goal(NamedTuple):
    """What a search is after."""

    theta: float
    floor: float  # smaller terms are not kept
    limit: float  # the size of coefficient that would fail a test: θ, until one has failed


class Ready(NamedTuple):
    """A request for h, to test it. Until then the output can take part in others' rounds."""

    queries: float  # that the test should take
    at_stake: float  # with those that it would lose by failing, if the last survey left a doubt


Request = Action | Ready | Points | Sketches


def search(
    claim: HeavyClaim, first: Survey, room: SampleLimits, spendable: Callable[[], float]
) -> Generator[Request, Any, tuple[Hypothesis, Passed]]:
    """Yield requests until h has passed. A round is answered with its `View`."""
    theta = claim.theta
    goal, view = Goal(theta, FLOOR * theta, theta), (yield first)
    while True:
        buckets, action = view.buckets, choose(view, goal, spendable())
        test, setback = test_queries(buckets.residual, theta), prices.failure(view, theta)
        if action is None and test > 2 * spendable():  # surely too dear, so improve the values
            action = next_survey(view, goal, spendable(), anew=True)
        answer = yield action or Ready(test, test + setback if buckets.power_from(0) else test)
        if isinstance(answer, View):
            view = answer
            continue
        result = yield from heavy.attempt(answer, claim, buckets.residual, setback, room)
        if isinstance(result, Passed):
            return answer, result
        # The surveys underrated something, so what comes near its size is now read.
        heard = min(max(result.largest, theta / 2), goal.limit)
        goal = goal._replace(limit=(goal.limit + heard) / 2)
        claim = claim._replace(failures=claim.failures + 1)
        view = yield next_survey(view, goal, spendable(), anew=True)


def choose(view: View, goal: Goal, spendable: float) -> Action | None:
    """The next round, or None if it is time for the test."""
    buckets, b = view.buckets, view.buckets.b

    # 1. A coded survey is a whole descent too, so decoding it is free.
    if view.coded and view.descent is None and len(buckets.live):
        return Descent(Code(view.room.n, b, tables=1), b, done=1)

    # 2. If terms collide while half the buckets are empty, a bit parted nothing. Draw it again.
    may_fold = b > view.room.least_bits and not view.read
    if may_fold and (fold := buckets.idle_fold(goal.floor)) is not None:
        return Survey(b, 2 ** (b - 1), fold)

    # 3. Take the descent that makes finishing cheapest, unless a survey is worth renting first.
    survey, is_sharp = next_survey(view, goal, spendable), b >= _sharp_bits(view, goal)
    if best := prices.best_descent(view, goal.theta, goal.limit, spendable):
        return survey if _rents(view, goal, survey, *best, spendable) else best[0]

    # 4. Where the memory has no table that lifts θ over all the noise, read every live bucket.
    is_cramped = is_sharp and b < bits_to_lift(goal.limit, buckets.spread)
    if is_cramped and (blind := descents.blind(view, goal.limit, spendable)):
        return blind

    # 5. Survey while something loud may be left, or while neighbours save the test as much.
    largest = buckets.largest
    is_loud = prices.surcharge(view, goal.limit, largest) > prices.another_round(view, largest)
    pays = test_queries(view.neighbours, goal.theta) > survey.queries
    return survey if is_loud or pays or not is_sharp else None


def _rents(
    view: View, goal: Goal, survey: Survey, descent: Descent, energy: float, spendable: float
) -> bool:
    """Whether to take this survey before a descent that would read so much energy."""
    buckets = view.buckets
    rent = survey.queries - descent.queries if survey.coded else survey.queries
    if rent + descent.queries > spendable:  # it is one or the other
        return view.neighbours > energy and survey.queries <= spendable
    if buckets.b < _sharp_bits(view, goal) and test_queries(energy, goal.theta) < descent.queries:
        return True  # a descent will be needed later anyway, and will read these terms too
    # A closer look may show more for the same descent, and neighbours may make it needless.
    is_coarse = buckets.b < bits_to_show(_FAINT * goal.limit, buckets.spread) and not view.descent
    chance = view.neighbours / max(energy, buckets.power_from(2 * goal.floor))
    share = max(_RENT if is_coarse else 0, 0 if descent.done else min(chance, 1))
    return share > 0 and rent <= share * descent.queries


def first_survey(shapes: Shapes, terms: int, spendable: float) -> Survey:
    """The smallest that is worth a round and, if the budget allows, can refit so many terms."""
    affordable = bits.log2(bits.floor_pow2(min(spendable / COLUMNS, shapes.most_rows)))
    return Survey(max(shapes.least_bits, min(_bits_to_fit(terms), affordable)))


def next_survey(view: View, goal: Goal, spendable: float, anew: bool = False) -> Survey:
    """Twice the buckets, or as many again under a new hash if this size has just found terms.

    Adding a bit asks only half a table, but a new hash parts all the terms that collided, and not
    half of them. So a larger hash is new too after a descent, or if neighbours pay for that.
    """
    buckets, room = view.buckets, view.room
    b, sharp, has_loud = buckets.b, _sharp_bits(view, goal), buckets.power_from(0) > 0
    pays = test_queries(view.neighbours, goal.theta) > Survey(b).queries
    anew |= view.read > 0 or (pays and not view.repeats)
    # A coded survey reads fainter terms only by growing.
    has_found = (view.read or (view.neighbours and b >= sharp)) and not view.coded
    stays = (has_found and (pays or not view.repeats)) or view.neighbours > buckets.residual / 2
    # While nothing shows, go halfway to a sharp hash at once, which saves only time.
    wanted = b if stays else b + max(1, 0 if has_loud else (sharp - b) // 2)
    is_stuck = b < sharp or view.repeats >= _RETRIES  # then a table too large ends the search
    wanted = min(max(wanted, _bits_to_fit(view.terms)), max(room.most_bits, b + is_stuck))

    def of_size(size: int) -> Survey:
        coded = has_loud and size >= sharp and Code(room.n, size).with_parts(1).tables == 1
        return Survey(size, coded=coded) if anew or coded or size == b else Survey(size, 2**b)

    # Near the end of a budget, stay at this size. A smaller survey would blur the values.
    larger = (of_size(size) for size in range(wanted, b, -1))
    return next((survey for survey in larger if survey.queries <= spendable), of_size(b))


def _sharp_bits(view: View, goal: Goal) -> int:
    """Those of a hash that lifts a heavy coefficient over the noise, or nearly, if none fits."""
    spread = view.buckets.spread
    least = max(view.room.most_bits, bits_to_show(goal.theta, spread))
    return min(bits_to_lift(goal.limit, spread), least)


def _bits_to_fit(terms: int) -> int:
    return bits.log2(bits.ceil_pow2(terms / _TERMS_PER_BUCKET))
