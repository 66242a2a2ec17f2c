"""The weight up to each degree, against closed forms and exact spectra."""

import math
from fractions import Fraction

import numpy as np
import pytest

import jaxfourier as jf
from jaxfourier import functions
from tests.helpers import allowed_failures, sweep


def of_majority(n):
    half, middle = n // 2, math.comb(n - 1, n // 2)
    return [
        k % 2
        and float(
            math.comb(n, k)
            * Fraction(math.comb(half, k // 2) * middle, math.comb(n - 1, k - 1) * 2 ** (n - 1))
            ** 2
        )
        for k in range(n + 1)
    ]


def of_tribes(width, count):
    """f = 2·Π(1 - AND) - 1, and the weights of a product on disjoint variables convolve."""
    tribe = [(1 - 2.0**-width) ** 2, *(math.comb(width, k) / 4**width for k in range(1, width + 1))]
    by_degree = 4 * (np.polynomial.Polynomial(tribe) ** count).coef
    by_degree[0] = (2 * (1 - 2.0**-width) ** count - 1) ** 2
    return by_degree


def holds(measured, by_degree):
    truth = np.cumsum(np.pad(by_degree, (0, len(measured.values) - len(by_degree))))
    return bool(((measured.lower <= truth + 1e-9) & (truth <= measured.upper + 1e-9)).all())


TREE = functions.random_tree(14, 30, key=0)
CASES = {
    "majority": (functions.majority(61), of_majority(61)),
    "majority on a grid": (functions.majority(301), of_majority(301)),
    "tribes": (functions.tribes(4, 11), of_tribes(4, 11)),
    "parity": (functions.parity(30, range(7)), np.eye(8)[7]),
    "a long parity on a grid": (functions.parity(200, range(197)), np.eye(198)[197]),
    "a tree": (TREE, TREE.spectrum().weight_by_degree()),
    "one variable": (functions.parity(1), [0, 1]),
}


@pytest.mark.many_queries
@pytest.mark.parametrize("name", sweep(CASES, "a tree", "tribes", "one variable"))
def test_the_band_holds_the_truth_and_is_narrow_at_low_degree(name):
    f, by_degree = CASES[name]
    measured = jf.concentration(f, f.n, key=0, samples=2 * 10**6)
    assert holds(measured, by_degree)
    assert (measured.lower <= measured.values).all()
    assert (measured.values <= measured.upper).all()
    assert measured.upper[1] - measured.lower[1] < 0.15
    assert measured.lower[-1] > 0.99
    assert measured.queries == pytest.approx(2e6, rel=0.07)
    assert not measured.certified


@pytest.mark.slow
@pytest.mark.many_queries
def test_the_promise_over_many_seeds_and_on_another_scale():
    table = 40 * np.random.default_rng(0).uniform(-1, 1, 32).astype(np.float32)
    f = jf.from_table(table)
    truth = jf.exact_spectrum(f, 5).weight_by_degree()
    runs = [jf.concentration(f, 5, key=k, epsilon=80, delta=0.05, bound=40) for k in range(60)]
    assert sum(not holds(run, truth) for run in runs) <= allowed_failures(60, 0.05)
    assert runs[0].certified
    assert 1 <= runs[0].queries / (2 * 6 * 20**2 * math.log(4 * 6 / 0.05)) < 1.07


def test_delta_is_split_over_the_distances():
    """For the zero function, the band's top is the radius of one distance, at its share of δ."""

    def top(n, delta):
        zero = jf.from_numpy(lambda x: np.zeros(len(x)))
        return jf.concentration(zero, n, key=0, samples=1000 * (n + 1), delta=delta).upper[-1]

    assert top(15, 0.01) == pytest.approx(top(3, 0.01 / 4))
    assert top(15, 0.01) > top(3, 0.01)


def test_a_host_function_and_an_accelerators_sizes(each_form):
    for f in jf.from_numpy(lambda x: np.sign(x.sum(axis=1))), functions.majority(9):
        assert holds(jf.concentration(f, 9, key=0, epsilon=0.03), of_majority(9))


def test_the_bounds_hold_even_if_the_solver_is_wrong(monkeypatch):
    from scipy import optimize

    def sloppy(*arguments, **options):
        solved = real(*arguments, **options)
        solved.ineqlin.marginals *= 0.8
        return solved

    real = optimize.linprog
    monkeypatch.setattr(optimize, "linprog", sloppy)
    assert holds(jf.concentration(functions.majority(9), 9, key=0, epsilon=0.01), of_majority(9))


def test_it_prints_and_refuses_bad_input():
    measured = jf.concentration(functions.majority(15), 15, key=0, epsilon=0.05)
    assert "certified: all bounds hold with probability 0.99" in repr(measured)
    assert "degree 9\n         ...  and 6 more" in repr(measured)
    assert measured._repr_html_().count("<tr>") == 12
    assert measured.to_frame().upper.tolist() == measured.upper.tolist()
    for options, message in (
        ({}, "exactly one"),
        ({"samples": 9}, "at least 32"),
        ({"epsilon": 1e-6}, "limit"),
    ):
        with pytest.raises(ValueError, match=message):
            jf.concentration(functions.majority(15), 15, key=0, **options)
