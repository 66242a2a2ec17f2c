"""The learners in product spaces, and `fit` on sequences and categories."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxfourier as jf
from bench.sections import landscapes
from jaxfourier import Product, functions
from tests.helpers import allowed_failures
from tests.products import Table, draw

AMINO = "ACDEFGHIKLMNPQRSTVWY"


def error(learned, f, space):
    x = draw(space, 20_000, seed=99)
    y = np.asarray(jax.vmap(f)(x), float)
    wrong = learned.predict(x) - y
    return np.mean(wrong != 0) if learned.boolean else np.mean(wrong**2) / y.var()


def on_letters(x):
    return jnp.where(x[3] == 2, x[7] % 3, x[11] * x[0]).astype(jnp.float32) / 16


CASES = {
    "tribes": (functions.tribes(2, 6), Product.biased(12, 0.3)),
    "rare": (functions.tribes(1, 60), Product.biased(60, 0.01)),
    "tree": (functions.random_tree(30, 6, key=0), Product.biased(30, np.linspace(0.1, 0.9, 30))),
    "letters": (on_letters, Product.of([range(5)] * 12, [[0.3, 0.1, 0.3, 0.2, 0.1]] * 12)),
    "dna": (on_letters, Product.of(["ACGT"] * 12)),
}


@pytest.mark.many_queries
@pytest.mark.parametrize("learner", [jf.learn, jf.learn_low_degree])
@pytest.mark.parametrize("name", CASES)
def test_a_certified_hypothesis_is_good_under_its_space(learner, name):
    f, space = CASES[name]
    learned = learner(f, space, 0.1, key=0)
    assert (learned.certified, learned.spectrum.space) == (True, space)
    assert error(learned, f, space) <= 0.1
    x = draw(space, 300)
    assert np.mean(np.abs(jax.jit(learned.predict)(x) - learned.predict(x)) > 1e-3) < 0.01


@pytest.mark.many_queries
def test_the_test_is_under_the_space_and_not_under_fair_bits():
    f, space = CASES["rare"]  # on fair bits it is as good as constant
    constant = jf.Spectrum.from_dict({(): -1.0}, space)
    assert error(jf.learn(f, space, 0.02, key=0, start=constant), f, space) <= 0.02
    assert not jf.learn_low_degree(f, space, 0.2, key=0, degree=0).certified


@pytest.mark.many_queries
def test_the_rounds_find_a_parity_that_examples_do_not_show():
    f, space = functions.parity(60, (3, 11, 20, 33, 41, 50, 59)), Product.biased(60, 0.48)
    learned = jf.learn(f, space, 0.01, key=0)
    assert (learned.certified, error(learned, f, space)) == (True, 0)


@pytest.mark.many_queries
@pytest.mark.parametrize("shape", [(3, 5, 4), (20, 20, 30)])
def test_a_small_space_is_read_whole(shape):
    table = Table.random(shape)
    learned = jf.learn(table.on_host, table.space, 1e-4, key=0)
    assert (learned.certified, learned.error < 1e-9) == (True, True)
    assert learned.spectrum.weights() == pytest.approx(table.weights())


@pytest.mark.parametrize("space", [Product.biased(6, 0.1), Product.of([range(5)] * 2)], ids=str)
def test_a_constant_is_learned(space):
    learned = jf.learn(lambda x: 0.3, space, 0.01, key=0)
    assert (learned.certified, list(learned.spectrum)) == (True, [()])


@pytest.mark.slow
@pytest.mark.many_queries
@pytest.mark.parametrize("boolean", [True, False])
def test_certificates_fail_no_more_often_than_delta(boolean):
    """ε is just under the error of the best hypothesis of degree 1."""
    table = Table.biased(
        lambda x: x[:, :2].prod(1) * x[:, 2:].min(1) if boolean else np.cos(x.sum(1) - 9), 9, 0.01
    )
    table = table if boolean else table._replace(values=table.values.round(2))
    x, f, wrong = table.points, table.f, 0
    variance = table.by_degree()[1:].sum()

    def true_error(learned):
        gaps = learned.predict(x).reshape(table.values.shape) - table.values
        return table.mean(gaps != 0) if boolean else table.mean(gaps**2) / variance

    best = jf.learn_low_degree(f, table.space, key=0, degree=1, samples=10**6)
    epsilon = 0.95 * true_error(best)
    for key in range(40):
        options = {"key": key, "degree": 1, "delta": 0.1, "bound": 1}
        learned = jf.learn_low_degree(f, table.space, epsilon, **options)
        wrong += learned.certified and true_error(learned) > epsilon
        assert jf.learn_low_degree(f, table.space, 0.9, **options).error < 0.9
    assert wrong <= allowed_failures(40, 0.1)


@pytest.mark.many_queries
@pytest.mark.parametrize("shape", [(3, 1, 4, 5, 20), (2, 1, 2, 2)])
@pytest.mark.parametrize("degree", [1, 3, 9])
def test_low_degrees_are_the_coefficients_in_the_basis(shape, degree):
    table = Table.random(shape)
    h = jf.learn_low_degree(table.f, table.space, key=0, degree=degree, samples=60_000).spectrum
    truth = {s: c for s, c in table.coefficients().items() if len(s) <= degree}
    assert h.to_dict() == pytest.approx(truth, abs=0.025)


def spelled(positions, alphabet):
    return ["".join(row) for row in np.array(list(alphabet))[positions]]


def test_the_shares_of_a_protein_landscape_are_those_of_its_sites():
    rng, space = np.random.default_rng(0), Product.of([AMINO] * 4)
    axes = np.ix_(*rng.normal(size=(4, 20)))
    table = Table(sum(axes) + 1.2 * axes[0] * axes[2], list(space.probabilities), space)
    x = draw(space, 4000)
    learned = jf.fit(spelled(x, AMINO), table.values[tuple(x.T)], key=0)
    assert learned.spectrum.space == space
    np.testing.assert_allclose(learned.spectrum.weight_by_degree()[:3], table.by_degree()[:3], 0.03)
    np.testing.assert_allclose(learned.spectrum.influences(), table.influences(), 0.03)
    predictions = learned.predict(spelled(table.points, AMINO))
    assert np.mean((predictions - table.values.ravel()) ** 2) < 0.01
    assert (
        jf.fit(spelled(x, AMINO), x[:, 0] * x[:, 1], key=0, max_degree=1).spectrum.degrees.max()
        == 1
    )


def test_two_letters_give_the_predictions_of_their_bits(data):
    rows = pd.read_csv(data / "landscapes" / "Mira2015_TEM_AM.csv")
    sites = rows[["pos1", "pos2", "pos3", "pos4"]]
    bits = (sites == sites.max()).to_numpy()
    truth = jf.fit(bits, rows.fitness, key=0).predict(bits)
    for x in rows.sequences, rows[["sequences"]], sites, sites.astype("category"), sites.to_numpy():
        np.testing.assert_array_equal(jf.fit(x, rows.fitness, key=0).predict(x), truth)


def frame(rows=400):
    rng = np.random.default_rng(0)
    x = pd.DataFrame(
        {
            "colour": rng.choice(["red", "green", "blue"], rows, p=[0.7, 0.2, 0.1]),
            "size": pd.Categorical(rng.choice(["S", "L"], rows), ["S", "M", "L"]),
            "doors": rng.choice([1, 2, 3], rows),
            "new": rng.random(rows) < 0.5,
            "make": "one",
        }
    )
    return x, 3.0 * (x.colour == "blue") + x.doors * x.new


def test_columns_of_text_categories_numbers_and_bools():
    x, y = frame()
    learned = jf.fit(x, y, key=0)
    h = learned.spectrum
    levels = ("blue", "green", "red"), ("S", "L"), (1, 2, 3), (False, True), ("one",)
    assert (h.space.levels, h.names) == (levels, tuple(x))
    np.testing.assert_allclose(h.influences(), [2, 0, 1 / 3, 7 / 6, 0], atol=0.02)
    for values in learned.predict(x[x.columns[::-1]]), h(x), learned.predict(x.to_numpy()):
        np.testing.assert_allclose(values, y, atol=0.03)
    assert float(learned.predict(x.iloc[5])) == pytest.approx(y[5], abs=0.03)
    with pytest.raises(ValueError, match=r"column 0 \('colour'\) holds 'pink' at row 0"):
        learned.predict(x.assign(colour="pink"))
    with pytest.raises(ValueError, match="lacks the column 'size'"):
        learned.predict(x[["colour"]])
    one = jf.fit(x[["colour"]], y, key=0)
    assert one.predict(x[["colour"]]).shape == one.predict(x.colour).shape == y.shape


def test_whole_numbers_are_values_after_fit():
    x = 1 + draw(Product.of([range(3)] * 4), 200)
    learned = jf.fit(x, x[:, 0] * x[:, 3], key=0)
    for predict in learned.predict, jax.jit(learned.predict):
        np.testing.assert_allclose(predict(x), x[:, 0] * x[:, 3], atol=0.05)


def test_a_given_space_sets_the_measures():
    x, y = frame()
    space = Product.of({"colour": ["red", "green", "blue", "pink"]}, [[0.7, 0.1, 0.1, 0.1]])
    h = jf.fit(x, 1.0 * (x.colour == "blue"), space, key=0).spectrum
    assert (h.space, float(h(["blue"]))) == (space, pytest.approx(1, abs=0.01))
    with pytest.raises(ValueError, match=r"column 0 \('colour'\) holds 'blue' at row"):
        jf.fit(x, y, Product.of({"colour": ["red", "green"]}), key=0)
    table = Table.biased(lambda x: x[:, :3].min(axis=1) + x[:, 5], 6, 0.2)
    x = draw(table.space, 3000)
    h = jf.fit(x < 0, table.values[tuple(table.positions(x).T)], table.space, key=0).spectrum
    np.testing.assert_allclose(h.influences(), table.influences(), atol=0.01)
    with pytest.raises(ValueError, match="column 2 holds -1 at row 1, which has no chance"):
        jf.fit(x, x[:, 0], Product.biased(6, 0), key=0)


def test_a_value_that_no_row_holds_is_predicted_as_the_mean_of_the_others():
    x = spelled(draw(Product.of(["abc", "abc"]), 300), "abc")
    learned = jf.fit(x, [9.0 * (row == "ab") for row in x], Product.of(["abcd", "abcde"]), key=0)
    np.testing.assert_allclose(learned.predict(["ab", "db", "ae", "dd"]), [9, 3, 3, 1], atol=0.05)


def test_one_column_of_short_labels_is_one_variable():
    for x in (
        pd.Series(["WT", "KO", "OE"] * 50),
        pd.Series(["a1", "a2", "b1", "b2"] * 9, dtype="category"),
    ):
        for form in x, x.to_frame():
            assert jf.fit(form, x == x[0], key=0).spectrum.space.levels == (tuple(sorted(set(x))),)
    for few in ["AA", "AC", "CA", "GC"], ["AAAA", "ACAC", "CACA", "AAAA"]:
        assert jf.fit(few * 9, range(36), key=0).spectrum.n == len(few[0])


def test_noise_is_not_explained_by_the_order_of_the_letters():
    rng, x = np.random.default_rng(0), spelled(draw(Product.of([AMINO] * 6), 300), AMINO)
    assert max(jf.fit(x, rng.normal(size=300), key=key).explained for key in range(6)) < 0.05


@pytest.mark.many_queries
def test_terms_that_would_become_millions_are_not_taken():
    x = draw(Product.of([AMINO] * 7), 6000)
    y = sum((x[:, : k + 1] % 2).sum(axis=1) % 2 + x[:, k] % 2 for k in range(7))
    learned = jf.fit(spelled(x, AMINO), y + np.sqrt(x).sum(axis=1), key=0)
    assert len(learned.spectrum) <= 2**19 + 1024
    assert learned.explained > 0.5


def test_tables_that_are_no_categories_are_refused():
    x, y = frame()
    for bad, message in (
        (x.assign(colour=[None, *x.colour[1:]]), r"row 0, column 0 \('colour'\)"),
        (x.assign(mass=np.linspace(0, 1, 400)), r"column 5 \('mass'\) has 400 different values"),
        (x.to_dict("records"), r"pd\.DataFrame\(x\)"),
        (["ACGT"] * 399 + ["ACG"], "row 399; each genotype must be 4 characters"),
    ):
        with pytest.raises(ValueError, match=message):
            jf.fit(bad, y, key=0)


@pytest.mark.slow
@pytest.mark.many_queries
def test_fit_is_as_good_as_pairwise_ridge_on_the_landscapes_of_letters(data):
    paths = sorted((data / "landscapes" / "letters").glob("*.csv.gz"))
    scores = [landscapes.scores(path, 0, ["fit", "ridge"]) for path in paths]
    assert len(scores) == 6
    assert np.mean([each["fit"] - each["ridge"] for each in scores]) >= 0
