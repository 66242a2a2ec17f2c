"""The hashed search's choices, from made-up numbers and with no device."""

import dataclasses

import numpy as np
import pytest

from jaxfourier._search.hashed import policy
from jaxfourier._search.hashed.actions import Descent, Survey
from jaxfourier._search.hashed.codes import Code
from jaxfourier._search.hashed.policy import Course, Goal
from jaxfourier._search.hashed.survey import Info

GOAL, PLENTY = Goal(theta=0.1, floor=0.025), 1e12
START = Course(n=1000, least_bits=3, roomy_bits=14, most_bits=20, b=10, shortcut_credit=1)


def seen(energy, b=10, loud=(), gain=0.0, degree=None):
    """A table of even noise, with coefficients of these sizes standing out of it."""
    noise, power = (energy - sum(c * c for c in loud)) / 2**b + 1e-12, np.zeros(2**b)
    power[: len(loud)] = np.square(loud)
    degrees = None if degree is None else np.array([degree])
    return Info(noise, gain, 1, 1, power, power / noise, power + noise, degrees)


def after(course, info, spendable=PLENTY):
    action = policy.next_action(course, GOAL, spendable)
    return policy.review(course, action, info, GOAL, spendable)


def test_a_quiet_residual_settles_only_under_a_sharp_hash():
    assert after(START, seen(1.0)).settled
    coarse = after(dataclasses.replace(START, b=4), seen(1.0, b=4))
    assert not coarse.settled
    assert policy.next_action(coarse, GOAL, PLENTY) == Survey(6, kept=16)


def test_a_failed_certificate_buys_more_buckets_unless_the_budget_is_near():
    course = policy.look_closer(after(START, seen(1.0)), GOAL)
    assert policy.next_action(course, GOAL, PLENTY) == Survey(11)
    assert policy.next_action(course, GOAL, 40_000) == Survey(10)


def test_the_shortcut_goes_first_and_is_given_up_when_it_fails():
    course = after(START, seen(1.0, loud=[0.2]))
    first = policy.next_action(course, GOAL, PLENTY)
    assert (first.code.low_degree, first.lanes) == (True, 1)
    for _ in range(2):  # the second goes on with more of its code
        course = after(course, seen(1.0, loud=[0.2], degree=-1))
    assert not policy.next_action(course, GOAL, PLENTY).code.low_degree
    course = after(course, seen(0.96, gain=0.04, degree=500))
    assert (course.settled, course.shortcut_credit, course.frontier) == (True, 0, (1, 1, 1, 0))


def test_a_clean_bucket_is_read_plain_from_the_fewest_bits():
    course = after(START, seen(0.25, loud=[0.5]))
    quiet = dataclasses.replace(START, least_bits=10)
    assert policy.next_action(course, GOAL, PLENTY).b < 10
    descent = policy.next_action(after(quiet, seen(0.25, loud=[0.5])), GOAL, PLENTY)
    assert descent == Descent(Code.plain(1000, low_degree=True), 10, 1)


@pytest.mark.parametrize(
    ("info", "spendable"),
    [(seen(1.0, loud=[0.2]), 1000), (seen(1.0, loud=[0.2], gain=0.1), PLENTY)],
    ids=["the budget is short", "neighbours still turn up"],
)
def test_no_descent_is_planned_when(info, spendable):
    assert isinstance(policy.next_action(after(START, info, spendable), GOAL, spendable), Survey)


def test_a_long_descent_waits_for_surveys_that_cost_next_to_nothing():
    course = dataclasses.replace(START, n=65_536, b=3, shortcut_credit=0)
    spent = 0
    while True:
        action = policy.next_action(course, GOAL, PLENTY)
        if isinstance(action, Descent) and not action.code.low_degree:
            break
        spent += action.queries(course.n)
        b = action.b if isinstance(action, Survey) else course.b
        course = after(course, seen(0.25, b=b, loud=[0.5], degree=-1))
        assert not course.settled
    assert 1 < course.surveys < 8
    assert spent < action.queries(course.n) / 15


def test_a_coded_descent_that_falls_short_goes_on_where_it_stopped():
    course = after(dataclasses.replace(START, shortcut_credit=0), seen(1.0, loud=[0.1]))
    first = policy.next_action(course, GOAL, PLENTY)
    more = policy.next_action(after(course, seen(1.0, loud=[0.1], degree=-1)), GOAL, PLENTY)
    assert (more.done, more.folds) == (first.code.tables, first.folds)
    assert 0 < more.queries(1000) < first.queries(1000) / 4
