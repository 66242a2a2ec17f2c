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
from jaxfourier._certify.heavy import Claim, Passed
from jaxfourier._certify.sampler import Hypothesis, Points, Sketches
from jaxfourier._certify.sizes import Room, test_queries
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
    heavy: float  # the size of coefficient that would fail a test: θ, until one has failed


class Ready(NamedTuple):
    """A request for h, to test it. Until then the output can take part in others' rounds."""

    queries: float  # that the test should take
    at_stake: float  # with those that it would lose by failing, if the last survey left a doubt


Request = Action | Ready | Points | Sketches


def search(
    claim: Claim, first: Survey, room: Room, spendable: Callable[[], float]
) -> Generator[Request, Any, tuple[Hypothesis, Passed]]:
    """Yield requests until h has passed. A round is answered with its `View`."""
    theta = claim.theta
    goal, view = Goal(theta, FLOOR * theta, theta), (yield first)
    while True:
        action, test = choose(view, goal, spendable()), test_queries(view.buckets.residual, theta)
        if action is None and test > 2 * spendable():  # what is left does more for the values
            action = next_survey(view, goal, spendable(), anew=True)
        patience = float(prices.another_round(view, theta)) + (COLUMNS << view.buckets.b)
        answer = yield action or Ready(
            test, test + patience * bool(len(view.buckets.dominated().live))
        )
        if isinstance(answer, View):
            view = answer
            continue
        result = yield from heavy.attempt(answer, claim, view.buckets.residual, patience, room)
        if isinstance(result, Passed):
            return answer, result
        claim = claim._replace(failures=claim.failures + 1)
        goal = goal._replace(
            heavy=min(goal.heavy, (goal.heavy + max(result.largest, theta / 2)) / 2)
        )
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
    if best := prices.best_descent(view, goal.theta, goal.heavy, spendable):
        descent, energy = best
        rent = survey.queries - descent.queries * survey.coded
        if rent + descent.queries > spendable:
            return survey if view.neighbours > energy and survey.queries <= spendable else descent
        if not is_sharp and test_queries(energy, goal.theta) < descent.queries:
            return survey  # one descent will then serve for the fainter terms too
        is_coarse = b < bits_to_show(_FAINT * goal.heavy, buckets.spread)
        rivalry = view.neighbours / max(energy, buckets.power_from(2 * goal.floor))
        share = max(_RENT * (is_coarse and not view.descent), min(rivalry, 1) * (not descent.done))
        return survey if share and rent <= share * descent.queries else descent

    # 4. Where the memory has no table that lifts θ over all the noise, read every live bucket.
    is_cramped = is_sharp and b < bits_to_lift(goal.heavy, buckets.spread)
    if is_cramped and (blind := descents.blind(view, goal.heavy, spendable)):
        return blind

    # 5. Survey while something loud may be left, or while neighbours save the test as much.
    largest = buckets.largest
    is_loud = prices.surcharge(view, goal.heavy, largest) > prices.another_round(view, largest)
    pays = test_queries(view.neighbours, goal.theta) > survey.queries
    return survey if is_loud or pays or not is_sharp else None


def first_survey(shapes: Shapes, terms: int) -> Survey:
    """The smallest that is worth a round, and that can refit a start of so many terms."""
    return Survey(max(shapes.least_bits, _bits_to_fit(terms)))


def next_survey(view: View, goal: Goal, spendable: float, anew: bool = False) -> Survey:
    """Twice the buckets, except that a size which found terms is tried again under a new hash.

    Adding a bit asks only half a table, but a new hash parts all the terms that collided, and not
    half of them. So the hash is new after a descent, or if neighbours would pay for the difference.
    """
    buckets, room = view.buckets, view.room
    b, sharp, has_loud = buckets.b, _sharp_bits(view, goal), len(buckets.dominated().live) > 0
    pays = test_queries(view.neighbours, goal.theta) > COLUMNS << b
    anew |= view.read > 0 or (pays and not view.repeats)
    has_found = (view.read or (view.neighbours and b >= sharp)) and not view.coded
    if (has_found and (pays or not view.repeats)) or view.neighbours > buckets.residual / 2:
        wider = b
    else:
        wider = b + max(1, 0 if has_loud else (sharp - b) // 2)
    is_stuck = b < sharp or view.repeats >= _RETRIES
    wider = min(max(wider, _bits_to_fit(view.terms)), max(room.most_bits, b + is_stuck))
    while True:
        coded = has_loud and wider >= sharp and Code(room.n, wider).with_parts(1).tables == 1
        survey = Survey(wider, coded=coded) if anew or coded or wider == b else Survey(wider, 2**b)
        if survey.queries <= spendable or wider == b:
            return survey
        wider -= 1


def _sharp_bits(view: View, goal: Goal) -> int:
    """Those of a hash that lifts a heavy coefficient over the noise, or nearly, if none fits."""
    spread = view.buckets.spread
    least = max(view.room.most_bits, bits_to_show(goal.theta, spread))
    return min(bits_to_lift(goal.heavy, spread), least)


def _bits_to_fit(terms: int) -> int:
    return bits.log2(bits.ceil_pow2(terms / _TERMS_PER_BUCKET))
