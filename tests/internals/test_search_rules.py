"""The hashed search's choices, from made-up numbers and with no device."""

import numpy as np
import pytest

from jaxfourier._search.hashed import actions, search, summary
from jaxfourier._search.hashed.actions import Descent, Survey
from jaxfourier._search.hashed.buckets import Buckets
from jaxfourier._search.hashed.codes import Code
from jaxfourier._search.hashed.search import Thresholds
from jaxfourier._search.hashed.summary import HashSizes
from jaxfourier._search.hashed.survey import Info

THRESHOLDS, PLENTY = Thresholds(theta=0.1, cutoff=0.025, working_theta=0.1), 1e12


def table(energy, b=10, large=(), gain=0.0):
    """Even noise, with coefficients of these sizes standing out of it."""
    noise, signal = (energy - sum(c * c for c in large)) / 2**b + 1e-12, np.zeros(2**b)
    signal[: len(large)] = np.square(large)
    return Info(noise, gain, 1, 1, signal / noise, signal + noise)


def surveyed(info, n=1000, least_bits=3, most_bits=20, coded=False):
    survey = Survey(len(info.snr).bit_length() - 1, coded=coded)
    return summary.after(None, survey, info, HashSizes(n, least_bits, most_bits))


def choice(seen, spendable=PLENTY):
    return search.choose(seen, THRESHOLDS, spendable)


def after(seen, info):
    return summary.after(seen, choice(seen), info, seen.sizes)


def test_a_residual_of_noise_is_tested_only_once_the_hash_resolves_theta():
    assert choice(surveyed(table(1.0))) is None
    assert choice(surveyed(table(1.0, b=4))) == Survey(6, kept=16)


def test_a_failed_test_doubles_the_buckets_unless_the_budget_is_short():
    seen = surveyed(table(1.0))
    assert search.next_survey(seen, THRESHOLDS, PLENTY, new_hash=True) == Survey(11)
    assert search.next_survey(seen, THRESHOLDS, 40_000, new_hash=True) == Survey(10)


@pytest.mark.parametrize(("n", "is_read"), [(64, True), (160, False)])
def test_a_light_term_is_read_only_if_that_is_cheaper_than_leaving_it(n, is_read):
    assert isinstance(choice(surveyed(table(1.0, large=[0.075]), n)), Descent) == is_read
    assert isinstance(choice(surveyed(table(1.0, large=[0.1]), n)), Descent)
    assert choice(surveyed(table(1.0, large=[0.05]), n)) is None


def test_the_bch_code_goes_first_and_is_given_up_when_it_fails():
    seen, codes = surveyed(unread := table(1.0, large=[0.2])), []
    while (descent := choice(seen)).code.low_degree:
        seen, codes = after(seen, unread), [*codes, descent.code]
    assert 1 <= len(codes) <= 5
    assert (descent.code.known, descent.code.length) == (10, 990)
    assert choice(after(seen, table(0.96, gain=0.04))) is None


def test_a_clean_bucket_is_read_at_the_highest_rate_from_the_fewest_bits():
    clean = table(0.25, large=[0.5])
    assert choice(surveyed(clean, n=128)).b == 3
    assert choice(surveyed(clean, n=128, least_bits=10)) == Descent(Code(128, 10, tables=4), 10)


@pytest.mark.parametrize(
    ("info", "spendable"),
    [
        (table(1.0, b=8, large=[0.2]), 1000),
        (table(1.0, b=8, large=[0.15], gain=0.1), PLENTY),
        (table(1.0, b=8, large=[0.09]), PLENTY),
    ],
    ids=["the budget is short", "neighbours still turn up", "a finer hash is cheap"],
)
def test_a_descent_waits_when(info, spendable):
    assert isinstance(choice(surveyed(info, n=160), spendable), Survey)


def test_the_surveys_before_a_descent_cost_under_twice_as_much_as_it():
    seen, spent = surveyed(table(0.25, b=3, large=[0.3], gain=0.09), n=128), 0
    while isinstance(action := choice(seen), Survey):
        assert spent < 1e7
        seen, spent = (
            after(seen, table(0.25, b=action.b, large=[0.3], gain=0.001)),
            spent + action.queries,
        )
    assert 0 < spent < 2 * action.queries


def test_a_descent_that_falls_short_goes_on_where_it_stopped():
    seen = surveyed(unread := table(1.0, large=[0.1]), n=160)
    first, more = choice(seen), choice(after(seen, unread))
    assert (more.is_extension, more.extends(first)) == (True, True)
    assert 0 < more.queries < first.queries / 3


def test_a_survey_is_coded_where_one_table_holds_a_codeword_and_is_then_read_for_nothing():
    crowded = table(1.0, b=8, large=np.linspace(0.075, 0.095, 30))
    assert search.next_survey(surveyed(crowded, n=28), THRESHOLDS, PLENTY) == Survey(9, coded=True)
    assert not search.next_survey(surveyed(crowded, n=64), THRESHOLDS, PLENTY).coded
    assert choice(surveyed(crowded, n=28, coded=True)).queries == 0


def test_a_bit_that_separates_nothing_is_drawn_again():
    energies = np.tile([0.02, 0.0], 32)
    survey = choice(surveyed(Info(0.0, 0.0, 1, 1, np.zeros(64), energies)))
    assert (survey.b, survey.kept, survey.merge % 2) == (6, 32, 1)


def test_the_largest_of_many_equal_coefficients_is_not_overrated():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(2**14, 32))
    rows[:1000] += 1.5
    energies = np.square(rows).mean(axis=1)
    info = Info(1.0, 0.0, 1, 1, np.where(energies > 1.5, energies - 1, 0), energies)
    assert np.sqrt(info.snr.max()) > 2
    assert 1.5 < Buckets.of(info, 14).largest < 1.8


def test_one_outputs_surveys_cannot_put_off_anothers_descent_for_ever():
    descent = Descent(Code(64, 8, tables=4), 8)
    assert actions.shared_round([descent, Survey(9, 256), Survey(12)]) == Survey(9, 256)
    assert actions.shared_round([descent, Survey(12, 2048)]) == descent
    assert actions.shared_round([Survey(9, 256), Survey(10)]) == Survey(10)
