import decimal
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import jaxfourier as jf
from bench.sections.landscapes import poelwijk_r2
from tests.helpers import polynomial, uniform

TERMS = {(1,): 1.0, (1, 4): -0.5, (): 2.0}
X = uniform(200, 6)
Y = polynomial(TERMS, X)
NAMES = list("abcdef")
FORMS = {
    "signs": lambda x: x,
    "bits": lambda x: (x < 0).astype(np.uint8),
    "bools": lambda x: x < 0,
    "lists": lambda x: x.astype(int).tolist(),
    "sparse": lambda x: scipy.sparse.coo_matrix((x < 0).astype(int)),
    "jax": jnp.asarray,
    "genotypes": lambda x: ["".join(row) for row in (x < 0).astype(int).astype(str)],
    "a Series of genotypes": lambda x: pd.Series(FORMS["genotypes"](x)),
    "a column of genotypes": lambda x: pd.DataFrame({"genotype": FORMS["genotypes"](x)}),
    "text": lambda x: (x < 0).astype(int).astype(str),
    "a frame of text": lambda x: pd.DataFrame(x.astype(int)).astype(str),
    "bfloat16": lambda x: jnp.asarray(x, jnp.bfloat16),
    "categorical": lambda x: pd.DataFrame(x, columns=NAMES).assign(b=pd.Categorical(x[:, 1] < 0)),
    "pandas": lambda x: pd.DataFrame(x, columns=NAMES),
    "nullable": lambda x: pd.DataFrame(x < 0, columns=NAMES).astype("Int64"),
    "mixed": lambda x: pd.DataFrame(x, columns=NAMES).assign(b=x[:, 1] < 0),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_form_of_table_reads_the_same(form):
    learned = jf.fit(form(X), pd.Series(Y), key=0)
    assert learned.spectrum.to_dict() == pytest.approx(TERMS, abs=1e-2)
    assert (learned.certified, learned.queries) == (False, 0)
    assert learned.error < 1e-3
    np.testing.assert_allclose(learned.predict(form(X)), Y, atol=0.02)


def test_a_row_of_ones_is_read_as_the_training_rows_were():
    ones = np.ones(6)
    for form, expected in ("signs", 2.5), ("bits", 0.5):
        learned = jf.fit(FORMS[form](X), Y, key=0)
        for predict in learned.predict, jax.jit(learned.predict):
            assert float(predict(ones)) == pytest.approx(expected, abs=0.02)


def test_columns_are_matched_by_name():
    frame = FORMS["pandas"](X)
    learned = jf.fit(frame, Y, key=0)
    assert "{b, e}" in repr(learned)
    np.testing.assert_allclose(learned.predict(frame[NAMES[::-1]]), Y, atol=0.02)
    assert float(learned.predict(frame.iloc[3])) == pytest.approx(Y[3], abs=0.02)
    row = frame.assign(other="text").iloc[3]
    assert float(learned.predict(row)) == pytest.approx(Y[3], abs=0.02)
    with pytest.raises(ValueError, match="lacks the column 'f'"):
        learned.predict(frame[NAMES[:5]])


def test_a_spectrum_matches_columns_by_name_too():
    frame = FORMS["mixed"](X)
    h = jf.fit(frame, Y, key=0).spectrum
    np.testing.assert_allclose(h(frame[NAMES[::-1]].assign(other="text")), Y, atol=0.02)
    assert float(h(frame.iloc[3][::-1])) == pytest.approx(Y[3], abs=0.02)
    with pytest.raises(ValueError, match="lacks the column 'f'"):
        h(frame[NAMES[:5]])


def test_labels_in_another_order_than_their_rows_are_refused():
    frame, y = FORMS["pandas"](X), pd.Series(Y)
    with pytest.raises(ValueError, match=r"another order; pass y\.loc\[x\.index\]"):
        jf.fit(frame, y.sort_values(), key=0)
    assert jf.fit(frame.set_axis(range(1, 201)), y, key=0).error < 1e-3


def test_bool_labels_are_logical_and_predicted_as_bools():
    y = (X[:, 0] < 0) & (X[:, 2] < 0)
    learned = jf.fit(X, pd.Series(y, dtype="category"), key=0)
    assert learned.spectrum[0, 2] == pytest.approx(-0.5, abs=0.01)
    for predict in learned.predict, jax.jit(learned.predict):
        np.testing.assert_array_equal(np.asarray(predict(X)), y, strict=True)
    signs = np.where(y, -1.0, 1.0)
    np.testing.assert_array_equal(jf.fit(X, signs, key=0).predict(X), signs, strict=True)


@pytest.mark.parametrize("kind", [str, decimal.Decimal, np.float16])
def test_labels_of_other_types(kind):
    learned = jf.fit(X, [kind(value) for value in Y.tolist()], key=0)
    assert learned.spectrum.to_dict() == pytest.approx(TERMS, abs=1e-2)


def test_one_genotype_and_bad_ones():
    genotypes = FORMS["genotypes"](X)
    learned = jf.fit(genotypes, Y, key=0)
    assert float(learned.predict("010000")) == pytest.approx(1.5, abs=0.02)
    with pytest.raises(ValueError, match="5 sites"):
        learned.predict(["01000"])
    for bad, remedy in ("1000", "each genotype must be 6 characters"), (None, "drop the row"):
        with pytest.raises(ValueError, match=f"row 3; {remedy}"):
            jf.fit([*genotypes[:3], bad, *genotypes[4:]], Y, key=0)
    for numbers in pd.Series(genotypes).astype(int), pd.DataFrame(genotypes).astype(int):
        with pytest.raises(ValueError, match="dtype=str"):
            jf.fit(numbers, Y, key=0)


@pytest.mark.many_queries
def test_a_long_table_is_never_copied_whole():
    x = np.random.default_rng(0).integers(0, 2, (60_000, 1000), dtype=np.int8)
    y = 1.0 * x[:, 3] * x[:, 999]
    jf.fit(x[:999], y[:999], key=0)  # so that compiling is not counted
    tracemalloc.start()
    try:
        learned = jf.fit(x, y, key=0)
        assert tracemalloc.get_traced_memory()[1] < x.nbytes
    finally:
        tracemalloc.stop()
    assert learned.spectrum[3, 999] == pytest.approx(0.25, abs=1e-3)
    x[50_000, 7] = 2
    with pytest.raises(ValueError, match="row 50000, column 7"):
        jf.fit(x, y, jf.Product.biased(1000, 0.5), key=0)


def test_max_degree():
    assert jf.fit(X, Y, key=0, max_degree=1).spectrum.degrees.max() == 1


@pytest.mark.parametrize("cell", [np.nan, 2, 0.5, 0, None, "yes", pd.NA])
def test_a_bad_cell_is_named_by_row_and_column(cell):
    frame = FORMS["pandas"](X).astype(object)
    frame.iloc[17, 3] = cell
    with pytest.raises(ValueError, match=r"row 17, column 3 \('d'\)"):
        jf.fit(frame, Y, jf.Product.biased(6, 0.5), key=0)
    if str(cell) not in ("2", "0.5", "0"):  # with no space, a third number is a third value
        with pytest.raises(ValueError, match=r"row 17, column 3 \('d'\)"):
            jf.fit(frame, Y, key=0)


def test_bad_labels_and_shapes():
    for x, y, message in (
        (X, np.where(np.arange(200) == 9, np.nan, Y), "nan at row 9"),
        (X, [None, *np.where(Y > 2, "yes", "no")[1:]], "y is not numeric: it holds .*'(yes|no)'"),
        (X, Y[1:], "200 rows"),
        (X[0], Y[:6], "table"),
        (X[:1], Y[:1], "at least 2"),
        (X[:0], Y[:0], "at least 2"),
    ):
        with pytest.raises(ValueError, match=message):
            jf.fit(x, y, key=0)


def test_the_poelwijk_landscape_from_500_rows(data):
    assert np.mean(poelwijk_r2(data / "landscapes" / "poelwijk2019.csv")) >= 0.92


def test_the_error_makes_sense_when_few_points_differ():
    assert jf.fit(X[:, :2], 2 * X[:, 0] + X[:, 1], key=0).error < 1e-3
    rare = np.arange(400) < 2
    assert all(0.5 < jf.fit(uniform(400, 12), 1.0 * rare, key=k).error < 6 for k in range(4))


def test_signs_are_read_as_signs_under_jit_after_training_on_bits():
    np.testing.assert_allclose(jax.jit(jf.fit(FORMS["bits"](X), Y, key=0).predict)(X), Y, atol=0.02)
