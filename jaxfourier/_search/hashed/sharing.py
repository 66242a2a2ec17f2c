"""Which rounds several outputs share. Like the policy, these are heuristics."""

from collections.abc import Mapping

from jaxfourier._certify.sizes import QUERIES_PER_ENERGY
from jaxfourier._search.hashed.actions import Action, Descent, Survey
from jaxfourier._search.hashed.policy import Course, Goal

_GATHERING = 1 / 4  # of a descent: another output's survey goes first if it is this cheap


def in_step(wishes: dict[int, Action], courses: Mapping[int, Course]) -> dict[int, Action]:
    """From what each output would do alone, a round that some of them share. The rest wait.

    Descents come first, since they need the last survey's hash, and shortcuts first among those.
    The dearest serves every output that would do with fewer bits or a shorter code.
    """
    descents = {j: wish for j, wish in wishes.items() if isinstance(wish, Descent)}
    surveys = [wish for wish in wishes.values() if isinstance(wish, Survey)]
    if not descents:
        return dict.fromkeys(wishes, _serving(surveys))
    course = courses[next(iter(descents))]
    lead = max(descents.values(), key=lambda d: (d.done, d.code.low_degree, d.queries(course.n), d))
    if lead.done:
        return {j: d for j, d in descents.items() if d._replace(lanes=0) == lead._replace(lanes=0)}
    survey = _serving([*surveys, Survey(course.b)])
    if surveys and survey.queries(course.n) <= _GATHERING * lead.queries(course.n):
        return dict.fromkeys(wishes, survey)  # after which one descent may serve more outputs
    return {
        j: lead._replace(lanes=wish.lanes)
        for j, wish in descents.items()
        if wish.code.low_degree == lead.code.low_degree
        and wish.code.snr(course.n) / 2**wish.b >= lead.code.snr(course.n) / 2**lead.b
        and wish.b <= lead.b + wish.code.noisy
    }


def _serving(surveys: list[Survey]) -> Survey:
    """The one with the most bits. A fold suits only the output that chose it."""
    b, kept = max(survey[:2] for survey in surveys)
    if len(set(surveys)) == 1:
        return surveys[0]
    return Survey(b, kept * all(survey.fold is None for survey in surveys if survey.b == b))


def gains_by_riding(course: Course, goal: Goal, action: Action) -> bool:
    """Whether an output should take a round that it did not ask for, which costs only time."""
    if isinstance(action, Descent):
        suits = course.frontier[-1] and not action.done
    else:
        suits = action.b >= course.b
    if course.descents or not suits:
        return False
    return QUERIES_PER_ENERGY * course.residual / goal.theta**2 > action.queries(course.n)
