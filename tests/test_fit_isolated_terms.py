"""`fit` on isolated terms, which have no heavy neighbour, against planted truth."""

import itertools

import numpy as np
import pytest

import jaxfourier as jf
from tests.helpers import polynomial
from tests.test_regression import distance, fit, points

LONG = tuple(range(0, 20, 2))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(("rows", "n"), [(6400, 16), (27, 16), (110, 100), (1010, 1000)])
def test_an_exact_parity_at_any_n(rng, rows, n):
    x = points(rng, rows, n)
    learned = jf.fit(x, x.prod(axis=1), key=0)
    assert learned.spectrum.to_dict() == pytest.approx({tuple(range(n)): 1}, abs=1e-4)
    assert learned.error == 0


def test_a_parity_of_bits_among_idle_and_copied_columns(rng):
    x = rng.integers(2, size=(300, 60))
    x[:, 1], x[:, 3] = 1, x[:, 59]
    y = 1 - x[:, LONG].sum(axis=1) % 2
    assert fit(x[:200], y[:200]) == pytest.approx({(): 0.5, LONG: 0.5}, abs=1e-4)


def test_a_variable_of_the_parity_that_one_row_alone_changes(rng):
    x = points(rng, 3000, 40)
    x[:, 18] = np.where(np.arange(3000) == 2999, -1, 1)
    y = x[:, LONG].prod(axis=1)
    np.testing.assert_array_equal(jf.fit(x, y, key=0).predict(x), y)


def test_a_parity_that_outweighs_only_what_the_other_terms_leave(rng):
    x, truth = points(rng, 600, 60), {(1,): 2.0, (1, 3): 1.0, LONG: 0.5}
    assert distance(fit(x, polynomial(truth, x) + 0.05 * rng.normal(size=600)), truth) < 1e-3


@pytest.mark.many_queries
@pytest.mark.parametrize(("varying", "n"), [(20, 20), (26, 40)])
def test_several_parities_under_noise(rng, varying, n):
    x = points(rng, 2000, n)
    x[:, 1 : 1 + n - varying] = 1
    last = range(n - 19, n)
    truth = {(0, *last): 0.6, (*last[::2],): -0.4, (*last[-5:],): 0.3}
    assert distance(fit(x, polynomial(truth, x) + rng.normal(size=2000)), truth) < 0.01


def test_a_parity_with_wrong_labels(rng):
    x = points(rng, 1000, 16)
    learned = jf.fit(x, x.prod(axis=1) * rng.choice([1, -1], 1000, p=[0.75, 0.25]), key=0)
    assert list(learned.spectrum.top(1)) == [tuple(range(16))]
    assert learned.error == pytest.approx(0.25, abs=0.04)


def test_a_parity_of_letters(rng):
    x = rng.integers(4, size=(300, 8))
    y = np.isin(x, [1, 2]).sum(axis=1) % 2
    letters = np.array(list("ACGT"))[x]
    assert jf.fit(letters[:200], y[:200], key=0).predict(letters) == pytest.approx(y, abs=1e-3)


@pytest.mark.parametrize("truth", [{(0,): 3.0}, {(0,): 3.0, (1,): 1.0}, {(0, 1): 1.0}])
def test_a_fractional_design_gives_the_shortest_alias(truth):
    x = np.array(list(itertools.product([1, -1], repeat=7)))
    x = np.c_[x, x.prod(axis=1)]
    assert fit(x, polynomial(truth, x)) == pytest.approx(truth, abs=1e-3)


def test_a_parity_keeps_to_max_degree(rng):
    x = points(rng, 500)
    y = x[:, LONG].prod(axis=1)
    assert LONG in fit(x, y, max_degree=10)
    assert max(map(len, fit(x, y, max_degree=9)), default=0) <= 9


@pytest.mark.parametrize(("rows", "copies"), [(20, 1), (21, 1), (21, 3), (29, 1)])
def test_random_labels_are_not_taken_for_a_parity(rng, rows, copies):
    """With 20 variables, some parity fits any labels on 21 rows, and one in 256 on 29."""
    mistakes = 0
    for _ in range(20):
        x, y = points(rng, rows), rng.choice([-1, 1], rows)
        mistakes += jf.fit(np.tile(x, (copies, 1)), np.tile(y, copies), key=0).error == 0
    assert mistakes <= 1


def test_two_lethal_mutations_that_never_meet_do_not_cancel(rng):
    x = rng.random((600, 12)) < 0.1
    x = x[x[:, :5].sum(axis=1) < 2]
    learned = jf.fit(x, x[:, :5].any(axis=1), key=0)
    assert learned.predict(np.arange(12) < 2)
