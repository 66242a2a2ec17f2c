"""The policy, which picks the hashed search's next round: plain functions of a few numbers.

These are heuristics. They decide how many queries are spent, and never what is certified. All
amounts are in the oracle's units.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxfourier._certify.sizes import QUERIES_PER_ENERGY
from jaxfourier._kernels import bits
from jaxfourier._kernels.shapes import COLUMNS, Shapes
from jaxfourier._search.hashed import bch, codes, folds
from jaxfourier._search.hashed.actions import Action, Descent, Survey
from jaxfourier._search.hashed.buckets import VISIBLE, Live, sharp_ratio, visible
from jaxfourier._search.hashed.survey import Info

_LOUD = 0.65  # the share of θ from which a coefficient is cheaper to find than to certify around
_SOFTENING = 0.75  # each failed test lowers that share by this factor; see `Goal.loud`
_CLEAR = 16  # at this ratio for θ, a bucket that still will not decode holds many light terms
_TERMS_PER_BUCKET = 4  # 32 shifts fit this many values well
_MUCH = 0.25  # a share of the residual that is worth a round, whatever the size of its terms
_PLAIN_SHARE, _CODED_SHARE = 0.85, 0.5  # of the wanted power, that a descent should expect to read
_HOPE = 1.15  # a coded descent can go on, so it may start with this much less than it needs
_MISJUDGED = 2  # a survey's 32 shifts may be wrong about a bucket's noise by this factor
_DOUBTFUL = 1 / 32  # of a full descent: what a shortcut that read nothing may take to go on
_CROWDED = 4  # times the wanted power; if loud collisions hold more, they are parted first
_MIXED = 1 / 2  # and from this, they are parted before a dear descent, if a bit parted nothing
_MOST_REDRAWS = 12  # of a bit that parts nothing; each has an even chance, if any can help
_NESTED = 2  # times the buckets that show θ; past that, a new hash parts collisions for less
_SUCCESS_SHARE = 0.6  # of the wanted power, that a descent must remove to count as progress
_FRUITFUL = 1 / 16  # of the residual; neighbours that hold less are no reason to put off a descent
_STUCK = 1 / 10  # of the residual; loud collisions that hold more are worth a new hash
_LAST_SURVEYS = 2  # of the next size: with less than this left, a descent is now or never
_PATIENCE = 3  # surveys that neighbours may take to spare a descent
_NEGLIGIBLE = 1 / 64  # of a descent: a survey this cheap goes first, in case it finds neighbours
_RETRIES = 3  # of the largest hash that fits, each after a failed test
_MOST_CARE = 2  # times the buckets; a survey of that size still costs far less than a test
_OVERSIZED = 4  # times the buckets that show θ; such a survey shows terms not worth a descent
_TINY = 1e-30  # keeps the log of an empty residual finite


class Goal(NamedTuple):
    """What a search is after."""

    theta: float
    floor: float  # smaller terms are not kept
    # The price of leaving the residual's largest coefficient unfound, from the residual's energy
    # and that coefficient.
    surcharge: Callable[[float, float], float] = lambda energy, largest: math.inf
    outputs: int = 1  # that go in step
    failures: int = 0  # of the certificate

    @property
    def loud(self) -> float:
        """Lighter terms can collide and fail a test. Alone, an output does best to test again; in
        step, each test costs all of them, so a failure sends the search after those terms.
        """
        softening = _SOFTENING**self.failures if self.outputs > 1 else 1
        return max(_LOUD * softening * self.theta, self.floor)


@dataclasses.dataclass(frozen=True)
class Course:
    """All that the policy remembers of one output's search between rounds."""

    n: int
    least_bits: int  # that a descent may read: a table is at least a chunk
    roomy_bits: int  # the most that need no larger size class
    most_bits: int  # that the device's memory holds
    b: int  # the bits of the last hash
    shortcut_credit: int  # failures that the low-degree shortcut has left
    faint_start: float = math.inf  # the size of the lighter terms of a warm start
    frontier: tuple[int, ...] = ()  # live buckets after each round
    surveys: int = 0
    stalls: int = 0  # hashes in a row that got nowhere
    terms: int = 1
    residual: float = math.nan  # the estimated energy of f - h
    largest: float = math.nan  # and its largest coefficient
    settled: bool = False  # whether nothing near θ seems to be left
    # What the last survey showed: the residual, the energy of new neighbours, the power worth a
    # descent, and the descents still to try.
    surveyed: float = math.nan
    neighbours: float = 0.0
    wanted: float = 0.0
    descents: tuple[Descent, ...] = ()
    exhausted: bool = True  # whether the last hash has shown all that it can
    idle_fold: int | None = None  # a fold that drops a bit of it which parted nothing
    postponed: bool = False  # whether a descent waits for surveys that cost next to nothing

    @classmethod
    def start(cls, n: int, shapes: Shapes, magnitudes: np.ndarray) -> "Course":
        """Begin from terms of these magnitudes, beside the constant."""
        b, most = shapes.least_bits, bits.log2(shapes.most_rows)
        faint = float(np.quantile(magnitudes, 0.25)) if len(magnitudes) else math.inf
        least = bits.log2(shapes.chunk // COLUMNS)
        return cls(
            n,
            least,
            shapes.depth,
            most,
            b,
            int(codes.has_shortcut(n)),
            faint,
            terms=1 + len(magnitudes),
        )


def next_action(course: Course, goal: Goal, spendable: float) -> Action:
    """A descent if the last survey left one to try, and otherwise a survey under a new hash."""
    if course.descents:
        return course.descents[0]
    b = course.b
    if course.idle_fold is not None and not course.exhausted:
        return Survey(b, 2 ** (b - 1), course.idle_fold)
    if course.stalls:
        sharp = math.log2(VISIBLE * max(course.residual, _TINY) / goal.theta**2)
        b += 2 if sharp > b + 2 and not course.frontier[-1] else 1
    b = max(b, _bits_for(course.terms / _TERMS_PER_BUCKET))
    if course.surveys == 1:
        # Rounds too coarse to show a start's faint terms would only repeat its work.
        b = max(b, _bits_for(course.residual / max(goal.theta, course.faint_start) ** 2))
    # Try the largest table that fits before asking for one that does not.
    b = min(b, max(course.most_bits, course.b + 1))
    # Near the end of a budget, stay at this size. A smaller survey would blur the values.
    while b > course.b and _survey(course, b).queries(course.n) > spendable:
        b -= 1
    return _survey(course, b)


def review(course: Course, action: Action, info: Info, goal: Goal, spendable: float) -> Course:
    """Take in what a round showed."""
    b, was_settled = action.b if isinstance(action, Survey) else course.b, course.settled
    frontier = (live := Live.of(info, b)).buckets
    course = dataclasses.replace(
        course,
        b=b,
        frontier=(*course.frontier, len(frontier)),
        terms=int(info.terms),
        residual=float(live.energies.sum()),
        largest=live.largest(info, was_read=isinstance(action, Descent)),
        settled=False,
    )
    if isinstance(action, Survey):
        course, done = _after_survey(course, float(info.gain), live, goal, spendable)
    else:
        assert info.degrees is not None
        if _is_cramped(course, goal):  # every live bucket was read, so what stands out is noise
            course = dataclasses.replace(course, largest=0.0)
        done = course.largest < goal.loud
        if not course.descents:  # it only rode along, and its hash has been judged
            settled = was_settled or _after_hash(course, done, goal).settled
            return dataclasses.replace(course, settled=settled)
        degree = int(info.degrees.max()) if info.gain else -1
        course = _after_descent(course, action, degree, live, goal)
    if len(frontier) and course.descents and course.descents[0].queries(course.n) <= spendable:
        descents = tuple(descent._replace(lanes=len(frontier)) for descent in course.descents)
        return dataclasses.replace(course, descents=descents)
    # A round that it did not ask for is no setback.
    return _after_hash(dataclasses.replace(course, stalls=0) if was_settled else course, done, goal)


def look_closer(course: Course, goal: Goal) -> Course:
    """The certificate failed, so the next hash has more buckets, unless it already had plenty
    for the sake of other outputs, or there is no room for more.
    """
    plenty = goal.outputs > 1 and not goal.failures and _is_sharp(course, goal, _CLEAR / VISIBLE)
    stays = plenty or (course.b == course.most_bits and goal.failures < _RETRIES)
    return dataclasses.replace(
        course, stalls=0 if stays else course.stalls + 1, settled=False, exhausted=True
    )


def _after_survey(
    course: Course, gain: float, live: Live, goal: Goal, spendable: float
) -> tuple[Course, bool]:
    """Plan descents if they pay, and tell whether none is needed."""
    # Worth a descent are the loud buckets, or all the visible if together they are much.
    cramped, power = _is_cramped(course, goal), live.power
    wanted = live.snr >= (0 if cramped else visible(course.b))
    # For the others' sake a survey may be very large, and show faint terms that would not pay.
    oversized = goal.outputs > 1 and _is_sharp(course, goal, _OVERSIZED)
    if power[wanted].sum() < _MUCH * course.residual or oversized:
        # A sharper hash would show more for the same descent, if the budget had room for both.
        is_last = spendable < _LAST_SURVEYS * _next_survey(course)
        wanted &= (power >= goal.loud**2) & (is_last or _is_sharp(course, goal))
    chosen, power = live.where(wanted), power[wanted]
    collided = live.collided(goal.loud**2)
    crowded, mixed = collided > _CROWDED * power.sum(), collided > _MIXED * power.sum()
    may_redraw = mixed and course.b > course.least_bits and course.stalls < _MOST_REDRAWS
    idle = folds.lossless(live.energies, goal.floor**2) if may_redraw else None
    fruitful = gain * (gain >= _FRUITFUL * course.residual)
    # One more bit parts only half of the collisions that a new hash would.
    stuck = collided > 0 and not fruitful and _is_sharp(course, goal)
    stuck |= collided > _STUCK * course.residual
    course = dataclasses.replace(
        course,
        surveys=course.surveys + 1,
        surveyed=course.residual,
        neighbours=gain,
        wanted=float(power.sum()),
        descents=(),
        exhausted=idle is None and (stuck or _is_sharp(course, goal, _NESTED)),
        idle_fold=idle,
        postponed=False,
    )
    if cramped and len(power):
        return dataclasses.replace(course, descents=(_blind_descent(course, goal),)), False
    surcharge, survey = goal.surcharge(course.residual, course.largest), _next_survey(course)
    done = course.largest < goal.loud or surcharge <= survey
    if done or power.sum() <= 2 * fruitful:
        return course, done

    full = _affordable_descent(course, chosen, False, spendable)
    postponed = survey < _NEGLIGIBLE * full.queries(course.n) and course.b < course.roomy_bits
    plans = [full]
    if course.shortcut_credit or (postponed and codes.has_shortcut(course.n)):
        plans.insert(0, _affordable_descent(course, chosen, True, spendable))
    if surcharge <= plans[0].queries(course.n):
        return course, True
    # While neighbours still turn up, a few more surveys may spare a far dearer descent.
    limit = _PATIENCE * survey if gain else math.inf
    if crowded and course.b < course.most_bits:
        limit = survey / 4 if idle is None else 0
    elif idle is not None:
        limit = min(limit, survey)
    plans = [p for p in plans if p.queries(course.n) <= limit and not (postponed and p == full)]
    return dataclasses.replace(course, descents=tuple(plans), postponed=postponed), False


def _affordable_descent(course: Course, live: Live, low_degree: bool, spendable: float) -> Descent:
    """Leave out the faintest buckets until the budget pays for the rest, if it ever does."""
    while True:
        descent = _cheapest_descent(course, live, low_degree)
        louder = live.power > 2 * live.power.min()
        if descent.queries(course.n) <= spendable or not louder.any():
            return descent
        live = live.where(louder)


def _cheapest_descent(course: Course, live: Live, low_degree: bool) -> Descent:
    choices, total = codes.choices(course.n, low_degree), live.power.sum()
    options: list[Descent] = []
    for folded, snr in live.folding(course.least_bits):
        b = course.b - len(folded)
        if b >= course.most_bits > course.least_bits:  # no room beside the survey's table
            continue
        able = [
            code
            for code in choices
            if live.power[snr * (_HOPE if code.noisy else 1) >= code.snr(course.n)].sum()
            >= (_CODED_SHARE if code.noisy else _PLAIN_SHARE) * total
        ]
        if options and not able:
            break
        options.append(Descent((able or choices[-1:])[0], b, 0, folded))
    return min(options, key=lambda descent: descent.queries(course.n))


def _blind_descent(course: Course, goal: Goal) -> Descent:
    """For a coefficient of θ in any live bucket, in the half of a table that there is room for."""
    choices = codes.choices(course.n, False)
    snr = goal.theta**2 * 2 ** (course.b - 1) / course.residual
    code = next((code for code in choices if code.snr(course.n) <= snr), choices[-1])
    return Descent(code, course.b - 1, 0, (0,))


def _after_descent(course: Course, descent: Descent, degree: int, live: Live, goal: Goal) -> Course:
    """`degree` is the highest among the subsets read, or -1 if none was admitted."""
    credit, later = course.shortcut_credit, course.descents[1:]
    more = descent._replace(code=descent.code.continued(course.n), done=descent.code.tables)
    # A shortcut that read nothing has more likely met a long subset than too much noise.
    doubted = descent.code.low_degree and degree < 0 and later
    if _is_cut_short(course, more, live, goal) and not (
        doubted and more.queries(course.n) > _DOUBTFUL * later[0].queries(course.n)
    ):
        return dataclasses.replace(course, descents=(more, *later), exhausted=True)
    if descent.code.low_degree:
        # A shortcut that has worked may fail once, on a collision, before it is given up.
        worked = degree >= 0 or course.residual < course.surveyed - course.wanted / 2
        credit = 2 if worked else max(credit - 1, 0)
    elif codes.has_shortcut(course.n) and degree <= bch.MAX_DEGREE:
        credit = 1
    descents = () if credit else later
    return dataclasses.replace(course, shortcut_credit=credit, descents=descents, exhausted=True)


def _is_cut_short(course: Course, more: Descent, live: Live, goal: Goal) -> bool:
    """Whether a loud bucket is left that failed for noise, and that more of the code would read."""
    price = more.queries(course.n)
    if not price or course.largest < goal.loud:
        return False
    snr = live.snr[live.power >= goal.loud**2] / 2 ** len(more.folds) / more.code.snr(course.n)
    near = (snr >= 1 / _MISJUDGED) & (snr <= _MISJUDGED)
    return bool(near.any()) and goal.surcharge(course.residual, course.largest) > price


def _after_hash(course: Course, done: bool, goal: Goal) -> Course:
    """Judge a survey and its descents together."""
    removed, theta, largest = course.surveyed - course.residual, goal.theta, course.largest
    thriving = course.neighbours + removed >= _MUCH * course.residual
    stalls = 0 if thriving or removed > _SUCCESS_SHARE * course.wanted else course.stalls + 1
    clear = theta**2 * 2**course.b >= _CLEAR * course.residual
    if not done and not course.postponed and stalls >= 2 and clear:
        # Many light coefficients in one bucket look loud. The certificate can tell them apart.
        done, largest = True, goal.loud
    cheapening = course.neighbours * QUERIES_PER_ENERGY / theta**2 > _next_survey(course)
    # One output that fails its test makes all pay for another, so many look more closely first.
    care = min(math.sqrt(goal.outputs), _MOST_CARE)
    settled = done and _is_sharp(course, goal, care) and not cheapening
    return dataclasses.replace(course, stalls=stalls, largest=largest, settled=settled, descents=())


def _is_sharp(course: Course, goal: Goal, care: float = 1) -> bool:
    """Whether the hash has buckets enough to show a coefficient of θ."""
    wanted = VISIBLE if course.b == course.most_bits else sharp_ratio(course.b)
    return goal.theta**2 * 2**course.b >= care * wanted * course.residual


def _is_cramped(course: Course, goal: Goal) -> bool:
    """Whether θ makes a bucket live, but no hash that fits would lift it over all the noise."""
    is_last = course.least_bits < course.b == course.most_bits and _is_sharp(course, goal)
    return is_last and goal.theta**2 * 2**course.b < sharp_ratio(course.b) * course.residual


def _survey(course: Course, b: int) -> Survey:
    return Survey(b, 2**course.b if b > course.b and not course.exhausted else 0)


def _next_survey(course: Course) -> int:
    return Survey(course.b + 1).queries(course.n)


def _bits_for(buckets: float) -> int:
    return bits.log2(bits.ceil_pow2(buckets))
