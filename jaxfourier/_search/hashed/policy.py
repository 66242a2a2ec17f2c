"""What the hashed search does next: plain functions from a few numbers to an action.

These are heuristics. They decide how many queries are spent, and never what is certified. All
amounts are in the oracle's units.
"""

import dataclasses
import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from jaxfourier._certify.sizes import QUERIES_PER_ENERGY
from jaxfourier._kernels import bits
from jaxfourier._kernels.blocks import Int
from jaxfourier._kernels.shapes import COLUMNS, Shapes
from jaxfourier._search.hashed import bch, codes
from jaxfourier._search.hashed.codes import Code
from jaxfourier._search.hashed.survey import Info

_LOUD = 0.65  # the share of θ from which a coefficient is cheaper to find than to certify around
_SOFTENING = 0.75
_VISIBLE = 1.8  # the signal-to-noise ratio from which a survey shows a coefficient
_CLEAR = 16  # at this ratio for θ, a bucket that still will not decode holds many light terms
_TERMS_PER_BUCKET = 4  # 32 shifts fit this many values well
_MUCH = 0.25  # a share of the residual that is worth a round, whatever the size of its terms
_READ_SHARE = 0.85  # of the wanted power, that a descent should expect to read
_SUCCESS_SHARE = 0.6  # of the wanted power, that a descent must remove to count as progress
_PATIENCE = 3  # surveys that neighbours may take to spare a descent
_NEGLIGIBLE = 1 / 64  # of a descent: a survey this cheap goes first, in case it finds neighbours
_NOISE_SPREAD = 0.35  # the loudest of 2^b buckets of noise exceeds the typical by this times √b
_GATHERING = 1 / 4  # of a descent: another output's survey goes first if it is this cheap
_MOST_CARE = 4  # times the buckets; a survey of that size still costs far less than a test
_TINY = 1e-30


class Survey(NamedTuple):
    """Read one table under a new hash of b bits."""

    b: int

    def queries(self, n: int) -> int:
        return COLUMNS << self.b


class Descent(NamedTuple):
    """Read the first `lanes` live buckets, under only the first b bits of the survey's hash.

    Fewer bits mean fewer queries, and more noise.
    """

    code: Code
    b: int
    lanes: Int

    def queries(self, n: int) -> int:
        return self.code.tables(n) * COLUMNS << self.b


Action = Survey | Descent


class Goal(NamedTuple):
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
    """All that the policy remembers."""

    n: int
    least_bits: int  # that a descent may read: a table is at least a chunk
    roomy_bits: int  # the most that need no larger size class
    most_bits: int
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


def blind_actions(shapes: Shapes) -> tuple[Survey, Descent]:
    """The choice that suits any f, for a trace, where no number can be looked at."""
    return Survey(shapes.depth), Descent(codes.ROBUST, shapes.depth, shapes.lanes)


def next_action(course: Course, goal: Goal, spendable: float) -> Action:
    """A descent if the last survey left one to try, and otherwise a survey under a new hash."""
    if course.descents:
        return course.descents[0]
    b = course.b
    if course.stalls:
        sharp = math.log2(_VISIBLE * max(course.residual, _TINY) / goal.theta**2)
        b += 2 if sharp > b + 1 and not course.frontier[-1] else 1
    b = max(b, _bits_for(course.terms / _TERMS_PER_BUCKET))
    if course.surveys == 1:
        # Rounds too coarse to show a start's faint terms would only repeat its work.
        b = max(b, _bits_for(course.residual / max(goal.theta, course.faint_start) ** 2))
    # Try the largest table that fits before asking for one that does not.
    b = min(b, max(course.most_bits, course.b + 1))
    # Near the end of a budget, stay at this size. A smaller survey would blur the values.
    while b > course.b and COLUMNS << b > spendable:
        b -= 1
    return Survey(b)


def in_step(wishes: dict[int, Action], courses: Mapping[int, Course]) -> dict[int, Action]:
    """From what each output would do alone, a round that some of them share. The rest wait.

    Descents come first, since they need the last survey's hash, and shortcuts first among those.
    The dearest serves every output that would do with fewer bits or a shorter code.
    """
    descents = {j: wish for j, wish in wishes.items() if isinstance(wish, Descent)}
    surveys = [wish for wish in wishes.values() if isinstance(wish, Survey)]
    if not descents:
        return dict.fromkeys(wishes, max(surveys))
    lead = max(descents.values(), key=lambda d: (d.code.low_degree, d.b + d.code.noisy, d.code))
    course = courses[next(iter(descents))]
    survey = max([*surveys, Survey(course.b)])
    if surveys and survey.queries(course.n) <= _GATHERING * lead.queries(course.n):
        return dict.fromkeys(wishes, survey)  # after which one descent may serve more outputs
    return {
        j: lead._replace(lanes=wish.lanes)
        for j, wish in descents.items()
        if wish.code.low_degree == lead.code.low_degree
        and wish.code.noisy <= lead.code.noisy
        and wish.b <= lead.b
    }


def gains_by_riding(course: Course, goal: Goal, action: Action) -> bool:
    """Whether an output should take a round that it did not ask for, which costs only time."""
    if course.descents or not (
        course.frontier[-1] if isinstance(action, Descent) else action.b >= course.b
    ):
        return False
    return QUERIES_PER_ENERGY * course.residual / goal.theta**2 > action.queries(course.n)


def review(course: Course, action: Action, info: Info, goal: Goal, spendable: float) -> Course:
    """Take in what a round showed."""
    b, was_settled = action.b if isinstance(action, Survey) else course.b, course.settled
    frontier = np.flatnonzero(info.power[: 2**b])
    power, snr = (np.asarray(numbers[frontier], float) for numbers in (info.power, info.snr))
    loudest_noise = float(info.noise) * (1 + _NOISE_SPREAD * math.sqrt(b))
    dominant = power.max(where=snr >= _VISIBLE, initial=0)
    course = dataclasses.replace(
        course,
        b=b,
        frontier=(*course.frontier, len(frontier)),
        terms=int(info.terms),
        residual=float(info.energy),
        largest=math.sqrt(max(float(info.loudest) - loudest_noise, dominant)),
        settled=False,
    )
    if isinstance(action, Survey):
        course, done = _after_survey(course, float(info.gain), power, snr, goal)
    else:
        assert info.degrees is not None
        done = course.largest < goal.loud
        if not course.descents:  # it only rode along, and its hash has been judged
            settled = was_settled or _after_hash(course, done, goal).settled
            return dataclasses.replace(course, settled=settled)
        course = _after_descent(course, action, int(info.degrees.max()) if info.gain else -1)
    if len(frontier) and course.descents and course.descents[0].queries(course.n) <= spendable:
        descents = tuple(descent._replace(lanes=len(frontier)) for descent in course.descents)
        return dataclasses.replace(course, descents=descents)
    # A round that it did not ask for is no setback.
    return _after_hash(dataclasses.replace(course, stalls=0) if was_settled else course, done, goal)


def look_closer(course: Course, goal: Goal) -> Course:
    """The certificate failed, so the next hash has more buckets, unless it already had plenty
    for the sake of other outputs.
    """
    plenty = goal.outputs > 1 and not goal.failures and _is_sharp(course, goal, _CLEAR / _VISIBLE)
    return dataclasses.replace(course, stalls=0 if plenty else course.stalls + 1, settled=False)


def _after_survey(
    course: Course, gain: float, power: np.ndarray, snr: np.ndarray, goal: Goal
) -> tuple[Course, bool]:
    """Plan descents if they pay, and tell whether none is needed."""
    # Worth a descent are the loud buckets, or all the visible if together they are much.
    wanted = snr >= _VISIBLE
    # For the others' sake a survey may be very large, and show faint terms that would not pay.
    oversized = goal.outputs > 1 and _is_sharp(course, goal, _MOST_CARE)
    if power[wanted].sum() < _MUCH * course.residual or oversized:
        wanted &= (power >= goal.loud**2) & _is_sharp(course, goal)
    power, snr = power[wanted], snr[wanted]
    course = dataclasses.replace(
        course,
        surveys=course.surveys + 1,
        surveyed=course.residual,
        neighbours=gain,
        wanted=float(power.sum()),
        descents=(),
        postponed=False,
    )
    surcharge, survey = goal.surcharge(course.residual, course.largest), _next_survey(course)
    done = course.largest < goal.loud or surcharge <= survey
    if done or power.sum() <= 2 * gain:
        return course, done

    full = _cheapest_descent(course, power, power / snr, low_degree=False)
    postponed = survey < _NEGLIGIBLE * full.queries(course.n) and course.b < course.roomy_bits
    plans = [full]
    if course.shortcut_credit or (postponed and codes.has_shortcut(course.n)):
        plans.insert(0, _cheapest_descent(course, power, power / snr, low_degree=True))
    if surcharge <= plans[0].queries(course.n):
        return course, True
    # While neighbours still turn up, a few more surveys may spare a far dearer descent.
    limit = _PATIENCE * survey if gain else math.inf
    plans = [p for p in plans if p.queries(course.n) <= limit and not (postponed and p == full)]
    return dataclasses.replace(course, descents=tuple(plans), postponed=postponed), False


def _cheapest_descent(
    course: Course, power: np.ndarray, noise: np.ndarray, low_degree: bool
) -> Descent:
    options = [Descent(Code(low_degree, True), course.b, 0)]
    others = np.maximum(course.residual - power, 0)  # fewer bits bring more of it into each bucket
    for b in range(course.least_bits, course.b + 1):
        snr = power / (noise + others * (2.0**-b - 2.0**-course.b) + _TINY)
        for code in Code(low_degree, False), Code(low_degree, True):
            if power[snr >= code.snr(course.n)].sum() >= _READ_SHARE * power.sum():
                options.append(Descent(code, b, 0))
    return min(options, key=lambda descent: descent.queries(course.n))


def _after_descent(course: Course, descent: Descent, degree: int) -> Course:
    """`degree` is the highest among the subsets read, or -1 if none was admitted."""
    credit = course.shortcut_credit
    if descent.code.low_degree:
        # A shortcut that has worked may fail once, on a collision, before it is given up.
        credit = 2 if degree >= 0 else max(credit - 1, 0)
    elif codes.has_shortcut(course.n) and degree <= bch.MAX_DEGREE:
        credit = 1
    descents = () if credit else course.descents[1:]
    return dataclasses.replace(course, shortcut_credit=credit, descents=descents)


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
    return goal.theta**2 * 2**course.b >= care * _VISIBLE * course.residual


def _next_survey(course: Course) -> int:
    return Survey(course.b + 1).queries(course.n)


def _bits_for(buckets: float) -> int:
    return bits.log2(bits.ceil_pow2(buckets))
