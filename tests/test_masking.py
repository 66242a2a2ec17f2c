"""`from_masking`, as people's models need it. Linear models have known Shapley values."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import jaxfourier as jf

WEIGHTS = np.array([1.0, 2, 3, 4])
FRAME = pd.DataFrame(
    {
        "kind": pd.Categorical(["u", "v", "w"]),
        "code": pd.Categorical([7, 8, 7]),
        "count": np.int32([1, 5, 3]),
        "size": np.float32([0.5, 1.5, 1]),
        "flag": [True, False, False],
        "text": ["a", "b", None],
        "gap": pd.array([1, None, 2], "Int64"),
    }
)


def explained(*arguments, **options):
    return jf.shapley_values(jf.from_masking(*arguments, **options), budget=999, key=0)


def linear(rows):
    return rows @ WEIGHTS


@pytest.mark.parametrize(
    ("groups", "names", "values"),
    [
        ({"ends": [0, -1], "middle": range(1, 3)}, ("ends", "middle"), [5, 5]),
        ([[3], (0, 1)], ("x0", "x1"), [4, 3]),
        ([5, 2, 2, 5], ("2", "5"), [5, 5]),
        (["b", "a", "a", "a"], ("b", "a"), [1, 9]),
        ({"mask": np.arange(4) > 1, "one": 0}, ("mask", "one"), [7, 1]),
    ],
)
def test_groups(groups, names, values):
    found = explained(linear, np.ones(4), 0, groups=groups)
    assert (found.names, found.values.tolist()) == (names, values)
    assert found.baseline == 10 - sum(values)  # an entry in no group is always present


def test_groups_of_columns_and_of_pixels():
    row = pd.Series(1.0, list("abcd"))
    by_label = pd.Series(["cd", "ab", "cd", "ab"], list("dacb"))
    for groups in {"ab": ["a", "b"], "cd": {"c", "d"}}, by_label:
        found = explained(linear, row, 0, groups=groups)
        assert (found.names, found.values.tolist()) == (("ab", "cd"), [3, 7])
    patches = np.array([[0, 0], [0, 1]])
    for shape in (2, 2, 3), (3, 2, 2):
        found = explained(
            lambda images: images.sum(axis=(1, 2, 3)), np.ones(shape), 0, groups=patches
        )
        assert found.values.tolist() == [9, 3]


@pytest.mark.parametrize(
    "groups", [[[0, 1], [1]], {"a": [4]}, {"a": []}, {"a": ["z"]}, [0, 1], "ab", []]
)
def test_bad_groups(groups):
    with pytest.raises(ValueError, match="group"):
        jf.from_masking(linear, np.ones(4), 0, groups=groups)


@pytest.mark.parametrize("batch_size", [2, 7, 4096])
@pytest.mark.parametrize("kind", [np.asarray, pd.DataFrame])
def test_the_game_is_the_mean_over_a_background(kind, batch_size):
    def model(rows):
        assert len(rows) <= batch_size
        return np.asarray(rows).prod(axis=1) > 3

    x, background = kind([[2, 3]]), kind([[1, 1], [1, 2], [4, 0]])
    found = explained(model, x[0] if kind is np.asarray else x, background, batch_size=batch_size)
    assert found.baseline == 0
    np.testing.assert_allclose(found.values, [0.5, 0.5])


def test_a_baseline_of_one_row_beside_a_flat_x():
    assert explained(linear, [1, 0, 2, 0], np.zeros((1, 4))).values.tolist() == [1, 0, 6, 0]


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csr_array, sparse.coo_array])
def test_a_sparse_row(kind):
    def model(rows):
        assert sparse.issparse(rows)
        return linear(rows)

    for baseline in 0, np.zeros(4), kind((1, 4)), kind((3, 4)):
        assert explained(model, kind([[1, 0, 2, 0]]), baseline).values.tolist() == [1, 0, 6, 0]
    assert explained(model, kind([[1, 0, 2, 0]]), kind([[0, 2, 0, 0], [0] * 4])).values[1] == -2


def test_entries_that_equal_the_baseline_cost_nothing():
    row = sparse.csr_array(([1.0, 2.0], ([0, 0], [5, 40_000])), shape=(1, 50_000))
    found = explained(lambda rows: rows.sum(axis=1) ** 2, row, 0)
    assert (found.values[[5, 40_000]].tolist(), np.count_nonzero(found.values)) == ([3, 6], 2)
    assert found.queries <= 4 + 28


@pytest.mark.parametrize("x", [FRAME.iloc[0], FRAME.iloc[[0]]], ids=["series", "frame"])
@pytest.mark.parametrize("rows", [[1], [1, 2]])
def test_a_frame_keeps_its_types(x, rows):
    def model(batch):
        assert batch.dtypes.equals(FRAME.dtypes)
        return 1.0 * batch["kind"].cat.codes + batch["count"] + batch["gap"].isna()

    share = 1 / len(rows)
    truth = [
        -FRAME["kind"].cat.codes[rows].mean(),
        0,
        1 - FRAME["count"][rows].mean(),
        0,
        0,
        0,
        -share,
    ]
    np.testing.assert_allclose(explained(model, x, FRAME.iloc[rows]).values, truth, atol=1e-12)


def test_types_that_cannot_be_kept():
    def model(batch):
        if batch["kind"].dtype != "category":
            raise ValueError("the categories do not match")
        return batch["count"]

    with pytest.raises(ValueError, match=r"do not match.*iloc\[\[0\]\]"):
        explained(model, FRAME.iloc[0], FRAME.iloc[1])
    with pytest.raises(ValueError, match="no category of the column 'kind'"):
        explained(model, FRAME.iloc[[0]], 0)
    numbers = FRAME[["count", "flag"]]
    found = explained(
        lambda batch: batch.to_numpy() @ [1, 3], numbers.iloc[[1]], numbers.mean() + 0.5
    )
    np.testing.assert_allclose(found.values, [1.5, -2.5])


def test_the_probabilities_of_several_classes():
    x = np.random.default_rng(0).normal(size=(60, 12))
    model = LogisticRegression().fit(x, np.arange(60) % 3)
    found = explained(model.predict_proba, x[0], x[1:6], output_names=model.classes_)
    gaps = model.predict_proba(x[:1])[0] - model.predict_proba(x[1:6]).mean(axis=0)
    np.testing.assert_allclose([each.values.sum() for each in found], gaps, atol=1e-12)
    np.testing.assert_allclose(sum(each.values for each in found), 0, atol=1e-3)


@pytest.mark.parametrize("dtype", [np.float32, np.uint8, np.int32, bool])
def test_an_array_keeps_its_type_and_is_copied(dtype):
    def model(rows):
        assert rows.dtype == dtype
        return linear(rows)

    x = np.array([0, 1, 1, 0], dtype)
    f = jf.from_masking(model, x, 0)
    x[0] = 1
    assert jf.shapley_values(f, budget=16, key=0).values.tolist() == [0, 2, 3, 0]
    assert f(-np.ones(4)) == 5


def test_an_empty_sparse_row_sets_and_masks_of_pixels():
    assert not explained(linear, sparse.csr_array((1, 4)), 0).values.any()
    assert explained(linear, np.ones(4), 0, groups=[{0, 1}, {2, 3}]).values.tolist() == [3, 7]
    for shape in (2, 2, 3), (3, 2, 2):
        found = explained(
            lambda x: x.sum(axis=(1, 2, 3)), np.ones(shape), 0, groups={"eye": np.eye(2) > 0}
        )
        assert found.values.tolist() == [6]


@pytest.mark.parametrize(
    "model", [lambda x: x.reshape(-1, 2, 2), lambda x: x * 1j, lambda x: ["hi"] * len(x)]
)
def test_a_bad_output_is_refused_under_a_background_too(model):
    with pytest.raises(ValueError, match="real numbers"):
        explained(model, np.ones(4), np.zeros((3, 4)))


@pytest.mark.parametrize("baseline", [[[0.0], [1.0], [2.0]], np.zeros((2, 2)), np.zeros((2, 1, 3))])
def test_a_background_whose_rows_are_not_shaped_like_x_is_refused(baseline):
    with pytest.raises(ValueError, match=r"x's shape \(3,\)"):
        jf.from_masking(lambda rows: rows.sum(axis=1), np.ones(3), baseline)


@pytest.mark.parametrize("point", [[0, 1, 1], [1, -1], [[1, 1, 1, 1]]])
def test_the_target_takes_only_its_own_signs(point):
    f = jf.from_masking(lambda rows: rows.sum(axis=1), np.ones(3), 0)
    with pytest.raises(ValueError, match=r"3 entries, each \+1"):
        f(point)
    assert f([-1, 1, -1]) == 2


@pytest.mark.parametrize("weights", [[0.9, 0.1], [9, 1], pd.Series([1.62e308, 1.8e307])])
def test_weights_on_the_background(weights):
    background = np.array([[0] * 4, [2] * 4])
    found = explained(lambda rows: rows @ [1, 2, 4, 8], np.ones(4), background, weights=weights)
    assert found.values == pytest.approx([0.8, 1.6, 3.2, 6.4])


def test_a_row_of_no_weight_is_never_seen():
    background = np.array([[np.nan] * 4, [0] * 4, [2] * 4])
    assert explained(linear, np.ones(4), background, weights=[0, 3, 1]).values == pytest.approx(
        WEIGHTS / 2
    )


@pytest.mark.parametrize("weights", [[1], [[1, 1]], [0, 0], [-1, 2], [np.nan, 1], ["a", "b"]])
def test_bad_weights(weights):
    with pytest.raises(ValueError, match=r"weights .* give"):
        jf.from_masking(linear, np.ones(4), np.zeros((2, 4)), weights=weights)
