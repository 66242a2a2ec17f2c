import jax
import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor, ExtraTreeRegressor

import jaxfourier as jf
from jaxfourier import functions
from jaxfourier.benchmark import workloads
from tests.helpers import brute_force, compilations, cube, polynomial, uniform

X = cube(6)
B = X < 0


@pytest.mark.parametrize(
    ("f", "true"),
    [
        (functions.parity(6, (1, 4)), B[:, 1] ^ B[:, 4]),
        (functions.parity(6), B.sum(1) % 2 == 1),
        (functions.majority(6), B.sum(1) > 3),
        (functions.threshold([3, 1, 1, 0, 0, -2], 0.5), X @ [3, 1, 1, 0, 0, -2] + 0.5 < 0),
        (functions.tribes(3, 2), B[:, :3].all(1) | B[:, 3:].all(1)),
        (functions.dnf(6, [{0: -1, 1: 1}, {5: -1}]), B[:, 0] & ~B[:, 1] | B[:, 5]),
        (functions.dnf(6, []), np.zeros(64, bool)),
        (functions.addressing(2), B[np.arange(64), 2 + B[:, 0] + 2 * B[:, 1]]),
        (functions.inner_product(3), (B[:, :3] & B[:, 3:]).sum(1) % 2 == 1),
        (functions.decision_tree(6, (2, (0, True, False), (2, -1, 1))), B[:, 2] & B[:, 0]),
        (functions.decision_tree(6, -1), np.ones(64, bool)),
    ],
)
def test_families_match_their_definitions(f, true):
    assert f.n == 6
    np.testing.assert_array_equal(jax.jit(lambda f: jax.vmap(f)(X))(f), np.where(true, -1, 1))


def test_tribes_has_its_closed_form():
    exact = jf.exact_spectrum(functions.tribes(3, 4), 12)
    assert all(exact[s] == pytest.approx(c) for s, c in workloads.tribes(3, 4).truth.items())


@pytest.mark.parametrize("seed", range(12))
def test_the_lectures_claims_on_random_trees(seed):
    leaves, x = 5 + 4 * seed, cube(9)
    tree = functions.random_tree(9, leaves, key=seed)
    table, spectrum = np.asarray(jax.vmap(tree)(x)), tree.spectrum()
    assert spectrum.to_dict() == pytest.approx(brute_force(table))
    assert spectrum.l1_norm() <= leaves
    for epsilon in 0.9, 0.5, 0.1:
        h = polynomial(spectrum.filter(min_magnitude=epsilon / spectrum.l1_norm()).to_dict(), x)
        assert np.mean(np.sign(h) != table) <= np.mean((h - table) ** 2) <= epsilon


def test_a_path_that_tests_a_variable_twice():
    tree = functions.decision_tree(2, (0, (0, 3.0, 9.0), (1, 1.0, -1.0)))
    assert tree.spectrum().to_dict() == brute_force(np.array([-1, 3, 1, 3]))


@pytest.mark.parametrize("features", [X, B, B.astype(int)], ids=["signs", "bools", "bits"])
def test_scikit_learn_trees(features):
    y = np.random.default_rng(0).normal(size=64)
    for model, labels in (
        (DecisionTreeRegressor, y),
        (DecisionTreeClassifier, y > 0),
        (DecisionTreeClassifier, y // 1),
    ):
        fitted = model(max_depth=4, random_state=0).fit(features, labels)
        predicted = fitted.predict(features)
        expected = np.where(predicted, -1, 1) if labels.dtype == bool else predicted
        np.testing.assert_allclose(
            functions.tree_from_sklearn(fitted).spectrum()(X), expected, atol=1e-5
        )


@pytest.mark.parametrize("features", [X, B.astype(float)], ids=["signs", "bits"])
@pytest.mark.parametrize("model", [DecisionTreeRegressor, ExtraTreeRegressor])
@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize(
    "options", [{}, {"categorical_features": [0, 3]}], ids=["plain", "categorical"]
)
def test_extra_trees_missing_values_and_categories(features, model, missing, options):
    if not options.keys() <= model().get_params().keys():
        pytest.skip("this scikit-learn has no categorical features")
    for rng in map(np.random.default_rng, range(5)):
        rows = np.where(rng.random(X.shape) < missing, np.nan, features)
        fitted = model(random_state=0, **options).fit(rows, rng.normal(size=64))
        spectrum = functions.tree_from_sklearn(fitted).spectrum()
        np.testing.assert_allclose(spectrum(X), fitted.predict(features), atol=1e-5)


@pytest.mark.parametrize(("features", "kind"), [(X, "signs"), (B, "bits")])
def test_a_small_extra_tree_is_never_read_the_wrong_way_round(features, kind):
    asked = 0
    for seed in range(20):
        stump = ExtraTreeRegressor(max_depth=1, random_state=seed).fit(features, X.sum(axis=1))
        try:
            tree = functions.tree_from_sklearn(stump)
        except ValueError:
            asked, tree = asked + 1, functions.tree_from_sklearn(stump, features=kind)
        np.testing.assert_allclose(tree.spectrum()(X), stump.predict(features), atol=1e-5)
    assert 0 < asked < 20


def test_a_forests_tree_with_categories_needs_to_be_told_the_coding():
    if "categorical_features" not in RandomForestRegressor().get_params():
        pytest.skip("this scikit-learn has no categorical features")
    forest = RandomForestRegressor(1, categorical_features=[0], random_state=0).fit(X, X[:, 0])
    with pytest.raises(ValueError, match="features='signs'"):
        functions.tree_from_sklearn(forest.estimators_[0])
    tree = functions.tree_from_sklearn(forest.estimators_[0], features="signs")
    assert tree.spectrum().to_dict() == {(0,): 1}


def test_a_tree_on_other_features_is_refused():
    shares = np.random.default_rng(0).random((20, 2))
    with pytest.raises(ValueError, match="binarise"):
        functions.tree_from_sklearn(ExtraTreeRegressor(random_state=0).fit(shares, shares[:, 0]))
    with pytest.raises(ValueError, match="binarise"):
        functions.tree_from_sklearn(DecisionTreeRegressor().fit([[1], [2]], [0, 1]))


def test_noise_is_a_flat_pure_function_of_the_point():
    f = functions.noisy(lambda x: x[3], 0.2, key=0)
    spectrum = jf.exact_spectrum(f, 16)
    assert spectrum[(3,)] == pytest.approx(0.6, abs=0.015)
    assert abs(spectrum.values[1]) < 0.02
    x = uniform(500, 70)
    np.testing.assert_array_equal(jax.vmap(f)(x[::-1])[::-1], jax.vmap(f)(x))
    assert (jax.vmap(functions.noisy(lambda x: x[3], 0.2, key=1))(x) != jax.vmap(f)(x)).any()


def test_members_of_a_family_share_a_compilation():
    def members(seed):
        return [
            functions.random_tree(6, 9, key=seed),
            functions.noisy(functions.tribes(3, 2), 0.1, key=seed),
        ]

    first = [jf.exact_spectrum(f, 6) for f in members(0)]
    with compilations() as compiled:
        assert [jf.exact_spectrum(f, 6) for f in members(1)] != first
    assert compiled == []


def test_a_tree_knows_its_own_depth_and_leaves_and_shares_its_structure():
    by_hand = functions.decision_tree(3, (0, 1.0, (2, -1.0, (1, 0.0, 2.0))))
    assert (by_hand.depth, by_hand.leaves) == (3, 4)
    assert (functions.decision_tree(3, 1.0).depth, functions.decision_tree(3, 1.0).leaves) == (0, 1)
    trees = [functions.random_tree(20, 4, key=seed) for seed in range(9)]
    assert {(tree.depth, tree.leaves) for tree in trees} == {(2, 4), (3, 4)}
    assert len(set(map(jax.tree.structure, trees))) == 1
