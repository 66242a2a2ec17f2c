"""The algorithm of Linial, Mansour and Nisan."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxfourier as jf
from jaxfourier import functions, pure
from tests.helpers import polynomial, sign_error, uniform


@pytest.mark.parametrize(
    ("n", "degree"), [(1, 0), (1, 1), (5, 5), (6, 6), (40, 1), (70, 2), (33, 3), (24, 4), (11, 7)]
)
def test_samples_gives_the_textbooks_estimate_from_just_so_many_examples(n, degree):
    def f(x):
        return 3 + x[:, 0] * x[:, -1] + x.sum(axis=1) / 4

    # Only a function that is declared random is shown the examples that repeat.
    batches = []
    target = jf.from_numpy(lambda x: batches.append(x) or f(x), random=True)
    learned = jf.learn_low_degree(target, n, key=0, degree=degree, samples=301, bound=32)
    x = np.concatenate(batches)[4:305]  # after those that count the outputs
    subsets = [s for k in range(degree + 1) for s in itertools.combinations(range(n), k)]
    expected = {s: np.mean(f(x) * x[:, list(s)].prod(axis=1)) for s in subsets}
    assert learned.spectrum.to_dict() == pytest.approx(expected, abs=1e-5)
    assert (learned.certified, learned.epsilon) == (False, None)


def test_the_error_falls_with_the_samples_as_theory_says(each_form):
    terms = {(1, 7, 8): 0.6, (2,): -0.8}
    f = jf.Spectrum.from_dict(terms, 20)
    for samples in 3000, 30_000:
        learned = jf.learn_low_degree(f, 20, 0.1, key=0, degree=3, samples=samples)
        assert learned.error == pytest.approx(1351 / samples, rel=0.2)
        assert not learned.certified
    assert jf.learn_low_degree(f, 20, 0.1, key=0, samples=9000).spectrum.degrees.max() == 2


def test_more_subsets_than_a_t4_holds_are_refused(shape_for):
    shape_for("gpu")
    with pytest.raises(ValueError, match="166,667,501 subsets"):
        jf.learn_low_degree(functions.parity(1000), 1000, 0.1, key=0, degree=3)


def test_it_learns_tribes():
    f = functions.tribes(3, 6)
    learned = jf.learn_low_degree(f, 18, 0.1, key=0)
    assert learned.certified
    assert sign_error(learned, f, 18) <= 0.1
    assert len(jf.learn_low_degree(f, 18, 0.1, key=0, degree=2).spectrum) == 1 + 18 + 153


@pytest.mark.many_queries
def test_the_degree_stops_rising_before_a_far_longer_degree_and_names_it(shape_for):
    shape_for("cpu")  # an accelerator would find the next degree short
    learned = jf.learn_low_degree(functions.parity(50), 50, 0.3, key=0)
    assert not learned.certified
    assert learned.error == pytest.approx(0.5, abs=0.05)
    assert "pass degree=4 to go on" in learned.reason


@pytest.mark.parametrize("degree", [2, None])
def test_a_small_budget_beats_the_unshrunk_estimate(degree):
    f = functions.random_circuit(60, 30, 2, key=0)
    learned = jf.learn_low_degree(f, 60, 0.1, key=0, degree=degree, budget=10_000)
    textbook = jf.learn_low_degree(f, 60, key=0, degree=2, samples=10_000)
    assert 9000 < learned.queries <= 10_000
    # With no degree given, a third of the budget goes to the lower degrees.
    assert sign_error(learned, f, 60) < sign_error(textbook, f, 60) + 0.03 * (degree is None)
    assert learned.error == pytest.approx(
        sign_error(learned, f, 60), abs=3 * learned.standard_error
    )


def test_the_pure_form_runs_many_trials_and_its_result_is_callable():
    x = uniform(50, 12)

    def trial(weight, key):
        return pure.learn_low_degree(
            lambda x: weight * x[1] * x[5], 12, key=key, degree=2, samples=4000
        )

    weights = np.array([1, -2, 0.5], np.float32)
    results = jax.jit(jax.vmap(trial))(weights, jax.random.split(jax.random.key(0), 3))
    for i, predictions in enumerate(results(x)):
        terms = jax.tree.map(lambda a, i=i: a[i], results).to_spectrum().to_dict()
        assert (len(terms), terms[1, 5]) == (79, weights[i])
        np.testing.assert_allclose(predictions, polynomial(terms, x), atol=1e-5)


def test_epsilon_or_both_sizes_are_needed():
    for options in {}, {"samples": 100}, {"degree": 1}:
        with pytest.raises(ValueError, match="give epsilon"):
            jf.learn_low_degree(functions.parity(3), 3, key=0, **options)


@pytest.mark.parametrize("samples", [31, 1000])
def test_counting_bits_gives_the_sums_of_the_products(samples, each_form):
    def logical(x):
        return x[:7].sum() * x[39] < 0

    counted, multiplied = (
        jf.pure.learn_low_degree(f, 40, key=0, degree=3, samples=samples).values
        for f in (logical, lambda x: jnp.where(logical(x), -1.0, 1.0))
    )
    np.testing.assert_array_equal(counted, multiplied)


@pytest.mark.many_queries
@pytest.mark.parametrize(("rare", "passes"), [(1.0, 1), (0.0, 1), (0.5, 2)])
def test_a_function_that_only_seemed_boolean_is_queried_again(rare, passes):
    def f(x):
        return jnp.stack([x[1], x[0] * jnp.where(x[20:31].min() > 0, rare, 1.0)])

    samples = 2**15
    learned = jf.learn_low_degree(f, 40, key=0, degree=3, samples=samples)
    assert learned.queries == passes * samples + 4096
    assert learned[0].spectrum[(1,)] == 1
    assert learned[1].spectrum[(0,)] == pytest.approx(
        1 - (1 - rare) / 2**11, abs=(1 - rare) / 2**12
    )
