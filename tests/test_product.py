"""`Product` itself, exact spectra in one, and what their spectra can do."""

import json
import pickle
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import jaxfourier as jf
from jaxfourier import Product
from tests.products import Table, draw

TABLES = {
    "unequal": Table.random((3, 4, 5, 20)),
    "even": Table.random((3, 1, 5, 2), even=True),
    "dyadic": Table.random((4, 2, 8, 1, 4), even=True),
    "binary": Table.random((2, 1, 2, 2)),
    "biased": Table.biased(lambda x: np.sign(x.sum(axis=1)), 5, [0.01, 0.2, 0.5, 0.7, 0.99]),
}
SPACE = Product.of(
    {"base": "ACGT", "dose": [1, 10, 100], "lot": ["only"], "ill": [False, True]},
    {"dose": [0.5, 0.25, 0.25]},
)
FIXTURES = Path(__file__).parent / "fixtures"
SAVED = jf.Spectrum.from_dict({(): 0.5, ((0, 3), (1, 2)): -0.25, ((3, 1),): 1e-9}, SPACE)
SAVED_BITS = jf.Spectrum.from_dict({(0, 2): 0.1}, Product.biased(3, [0.1, 0, 0.7]), ["a", "b", "c"])


def near(truth, tolerance=1e-6):
    return pytest.approx({s: v for s, v in truth.items() if abs(v) > 1e-20}, abs=tolerance)


@pytest.fixture(params=TABLES)
def table(request):
    return TABLES[request.param]


@pytest.mark.parametrize("kind", ["f", "on_host"])
def test_an_exact_spectrum_is_that_of_the_definitions(table, kind):
    h = jf.exact_spectrum(getattr(table, kind), table.space)
    assert (h.space, h.n) == (table.space, table.values.ndim)
    truth = table.coefficients()
    assert {s: h[s] for s in truth} == pytest.approx(truth, abs=1e-6)
    assert h.weights() == near(table.weights())
    assert list(h.weights().values()) == sorted(h.weights().values(), reverse=True)
    assert h.degrees.tolist() == list(map(len, h))
    np.testing.assert_allclose(h.influences(), table.influences(), atol=1e-6)
    np.testing.assert_allclose(h.weight_by_degree(), table.by_degree()[: h.degrees.max() + 1], 1e-5)
    assert h.noise_stability(0.3) == pytest.approx(table.stability(0.3), abs=1e-6)


def test_a_spectrum_is_its_function_on_the_host_and_in_a_trace(table):
    h, x, truth = jf.exact_spectrum(table.f, table.space), table.points, table.values.ravel()
    for values in h(x), jax.jit(h.__call__)(x), jax.jit(lambda h, x: jax.vmap(h)(x))(h, x):
        np.testing.assert_allclose(values, truth, atol=1e-4)
    few = h.top(3)  # too few terms for a table
    np.testing.assert_allclose(few(x[7:9]), jax.jit(few.__call__)(x[7:9]), atol=1e-5)
    traced = jax.jit(lambda h: (h.influences(), h.noise_stability(0.3)))(h)
    np.testing.assert_allclose(traced[0], table.influences(), atol=1e-5)
    assert float(traced[1]) == pytest.approx(table.stability(0.3), abs=1e-5)
    again = jf.exact_spectrum(h, table.space)
    np.testing.assert_allclose(again.influences(), table.influences(), atol=1e-4)


def test_the_pure_exact_spectrum_has_an_axis_for_each_variable(table):
    values = np.asarray(jax.jit(lambda f: jf.pure.exact_spectrum(f, table.space))(table.f))
    values = values.reshape(table.space.shape, order="F") if table.space.is_signs else values
    truth = np.reshape(list(table.coefficients().values()), table.space.shape)
    np.testing.assert_allclose(values, truth, atol=1e-5)


def test_sums_products_and_restrictions(table):
    h, x, f = jf.exact_spectrum(table.f, table.space), table.points, table.values.ravel()
    np.testing.assert_allclose((h * h - 2 * h + 1)(x), (f - 1) ** 2, atol=1e-4)
    last = table.space.n - 1
    fixed = h.restrict({0: table.space.levels[0][1], last: table.space.levels[last][0]})
    truth = np.broadcast_to(table.values[1:2, ..., :1], table.values.shape)
    np.testing.assert_allclose(fixed(x), truth.ravel(), atol=1e-5)
    assert fixed.influences()[[0, last]].tolist() == [0, 0]


def test_a_biased_bit_has_the_basis_of_the_textbook():
    p = np.array([0.1, 0.8])
    h = jf.exact_spectrum(lambda x: x[0] * x[1], Product.biased(2, p))
    (m, k), (s, t) = 1 - 2 * p, 2 * np.sqrt(p * (1 - p))
    assert h.to_dict() == pytest.approx({(): m * k, (0,): s * k, (1,): m * t, (0, 1): s * t})
    assert float(h.multilinear([0.5, 3.0])) == pytest.approx(1.5)


def test_a_term_of_tiny_weight_is_still_the_function_at_a_rare_point():
    h = jf.exact_spectrum(lambda x: (x.max() < 0).astype(float), Product.biased(18, 0.01))
    assert h[()] == pytest.approx(1e-36, rel=1e-9, abs=0)
    np.testing.assert_allclose(h([[-1] * 18, [1] + [-1] * 17]), [1, 0], atol=1e-6)


@pytest.mark.parametrize("p", [0.01, 1e-12])
def test_a_product_keeps_its_digits_at_small_chances(p):
    h = jf.Spectrum.from_dict({tuple(range(8)): 1.0}, space := Product.biased(99, p))
    skew = -(1 - 2 * p) / np.sqrt(p * (1 - p))  # φ² = 1 + skew φ
    assert (h * h).to_dict() == pytest.approx({s: skew ** len(s) for s in h * h})
    assert (len(h * h), h * jf.Spectrum.from_dict({(): 1.0}, space)) == (256, h)


def test_rounding_adds_no_terms():
    space = Product.of([range(5), range(3), range(20)], [None, [0.1, 0.2, 0.7], None])
    assert set(jf.exact_spectrum(lambda x: x[0] + x[2], space).weights()) == {(), (0,), (2,)}


def test_fields_may_cross_the_end_of_a_word():
    space = Product.of([range(5)] * 30)
    h = jf.Spectrum.from_dict({((10, 4), (21, 3)): 1.0}, space)
    small = jf.Spectrum.from_dict({((0, 4), (1, 3)): 1.0}, Product.of([range(5)] * 2))
    x = draw(space, 50)
    for values in h(x), jax.jit(h.__call__)(x):
        np.testing.assert_allclose(values, small(x[:, [10, 21]]), atol=1e-6)
    assert h.weights() == {(10, 21): 1.0}


def test_fair_bits_are_one_space_however_they_are_written(tmp_path):
    f = jf.functions.majority(3)
    h = jf.exact_spectrum(f, Product.biased(3, [0.5] * 3))
    assert h == jf.exact_spectrum(f, 3) == jf.exact_spectrum(f, h.space)
    assert h.weights() == dict.fromkeys(h, 0.25)
    assert h.shapley_values().sum() == pytest.approx(-2)
    h.save(tmp_path / "h")
    assert json.loads((tmp_path / "h").read_text())["version"] == 1


def test_calls_take_values_and_positions():
    h = jf.exact_spectrum(lambda x: 100 * x[0] + 10 * x[1] + x[3], SPACE)
    frame = pd.DataFrame({"ill": [True], "lot": "only", "dose": 100, "base": "G", "other": 0})
    for x in [2, 2, 0, 1], ["G", 100, "only", True], frame, frame.iloc[0]:
        assert np.ravel(h(x)) == pytest.approx([221], abs=1e-3)
    assert float(h.restrict({"base": "T", "dose": 10, 3: True})([0] * 4)) == pytest.approx(311)
    g = jf.exact_spectrum(lambda x: x[0] + 4 * x[1], Product.of(["ACGT"] * 2))
    assert (float(g("CG")), g(["CG", "TA"]).tolist(), float(g(["C", "G"]))) == (9, [9, 3], 9)
    assert np.isnan(jax.jit(g.__call__)(np.array([[0, 4], [-1, 0], [1, 1]]))).tolist() == [1, 1, 0]
    for x, message in ("CN", "column 1 holds 'N'"), ([0, 4], "positions"), ("C", "2 characters"):
        with pytest.raises(ValueError, match=message):
            g(x)
    with pytest.raises(ValueError, match=r"column 1 \('dose'\) holds 2, which is none of 1, 10"):
        h.restrict({"dose": 2})


def test_a_value_of_chance_zero_has_no_function():
    space = Product.of(["ABC", "AB", "AB"], [[0.5, 0, 0.5], [0, 1], None])
    h = jf.exact_spectrum(lambda x: x.sum(), space)
    assert h.weights() == pytest.approx({(): 6.25, (0,): 1, (2,): 0.25})
    assert float(h("CBA")) == pytest.approx(3)
    with pytest.raises(ValueError, match="column 0 holds 'B', which has no chance"):
        h("BBA")
    assert np.isnan(jax.jit(h.__call__)(np.array([1, 1, 0])))


def test_printing_and_plots_speak_of_variables_and_values():
    h = jf.Spectrum.from_dict({((0, 1), (3, 1)): 1.0, ((0, 2),): 0.5}, SPACE)
    assert "{base:1[C T], ill[True]}" in repr(h)
    assert "Product of 4 variables with 1 to 4 values of unequal chances" in h._repr_html_()
    assert h.to_frame()["names"][1] == ("base:2[G T]",)
    for plot, labels in (
        (jf.plot.coefficients, ["{base:1[C T], ill[True]}", "{base:2[G T]}"]),
        (jf.plot.influences, ["base", "ill"]),
    ):
        ax = plot(h, Figure().add_subplot())
        assert [label.get_text() for label in ax.get_yticklabels()] == labels
    marked = jf.Spectrum.from_dict({(0,): 1.0}, Product.of({"<i>": ["a", "<b>\x1b"]}))
    assert "<b>" not in marked._repr_html_()
    assert "\x1b" not in repr(marked)


@pytest.mark.parametrize("h", [SAVED, SAVED_BITS])
def test_measures_of_fair_bits_alone_raise(h):
    for measure in h.shapley_values, h.banzhaf_values, lambda: h.interactions("shapley", 2):
        with pytest.raises(ValueError, match=r"only for fair bits.*weights\(\)"):
            measure()
    with pytest.raises(ValueError, match="from 0 to 1"):
        h.noise_stability([0.5, -0.1])
    assert np.isnan(jax.jit(h.noise_stability)(-0.1))
    with pytest.raises(ValueError, match="only for fair bits"):
        jf.shapley_values(h, h.space, budget=9, key=0)


def test_a_set_of_variables_is_not_one_term():
    assert (SAVED[(0, 3), (1, 2)], SAVED[(3,)], SAVED[(2,)]) == (-0.25, 1e-9, 0)
    with pytest.raises(ValueError, match=r"6 terms, not one.*weights"):
        SAVED[0, 1]
    with pytest.raises(ValueError, match="variable 1 has 2 basis functions"):
        SAVED[((1, 3),)]


def test_spaces_do_not_mix():
    other = jf.Spectrum.from_dict({}, Product.biased(3, 0.2), SAVED_BITS.names)
    with pytest.raises(ValueError, match="different spaces"):
        SAVED_BITS + other
    for f, n in (SAVED, 4), (TABLES["unequal"].f, 4), (TABLES["unequal"].f, SPACE):
        with pytest.raises(ValueError, match=r"pass its own space"):
            jf.expectation(f, n, key=0, samples=9)
    for f in jf.functions.parity(4), jf.from_bits(jnp.sum), jf.from_words(jf.from_numpy(np.sum)):
        with pytest.raises(ValueError, match="reads bits"):
            jf.expectation(f, SPACE, key=0, samples=9)
    with pytest.raises(ValueError, match="reads index 4 of x, but n=4"):
        jf.exact_spectrum(lambda x: x[4], SPACE)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Product.biased(3, [0.1, -0.1, 0.5]), "-0.1 for variable 1"),
        (lambda: Product.biased(3, np.nan), "from 0 to 1"),
        (lambda: Product.biased(3, [0.1, 0.2]), "each of 3 bits"),
        (lambda: Product.of({"a": "AB", "b": "AB"}, {"b": [1.5, -0.5]}), r"1 \('b'\) has a chance"),
        (lambda: Product.of(["AB", "AB"], [None, [0.5, 0.6]]), "of variable 1 sum to 1.1"),
        (lambda: Product.of(["AB", "ABC"], [[0.5, 0.5]] * 2), "variable 1 has 3 values"),
        (lambda: Product.of(["AB"] * 3, [0.5, 0.5]), "each of the 3 variables"),
        (lambda: Product.of({"a": "AB"}, {"b": [0.5, 0.5]}), "no variable named 'b'"),
        (lambda: Product.of({"a": "AB", "b": "ABA"}), r"1 \('b'\) repeats the value 'A'"),
        (lambda: Product.of(["AB", []]), "variable 1 has no values"),
        (lambda: Product.of([[0, np.nan]]), "variable 0 has NaN"),
        (lambda: Product.of([3, 4]), r"variable 0 needs a list.*range\(3\)"),
        (lambda: Product.of("ACGT"), r"\['ACGT'\] \* n"),
        (lambda: Product.of([range(10**12)]), "over the limit"),
        (lambda: jf.from_table(np.zeros((3, 4)), space=SPACE), r"shape \(4, 3, 1, 2\)"),
        (lambda: jf.exact_spectrum(jnp.sum, Product.of([range(3)] * 17)), r"limit of 2\^26"),
    ],
)
def test_bad_spaces_are_refused_by_variable(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_a_product_is_a_pytree():
    assert jax.jit(lambda space: space)(SPACE) == SPACE == pickle.loads(pickle.dumps(SPACE))
    assert Product.of(["AB"], [{"B": 0.5, "A": 0.5}]) == Product.of(["AB"]) != Product.of(["BA"])
    spaces = jax.tree.map(
        lambda *each: np.stack(each), *(Product.biased(3, p) for p in (0, 0.5, 1))
    )
    means = jax.vmap(lambda space: jf.pure.expectation(jnp.sum, space, key=0, samples=4000))(spaces)
    np.testing.assert_allclose(means, [3, 0, -3], atol=0.1)


def test_a_series_of_chances_goes_by_its_index():
    for chances in pd.Series(list("yyyx")).value_counts(normalize=True), pd.Series([0.25, 0.75]):
        assert Product.of(["xy"], [chances]).probabilities[0].tolist() == [0.25, 0.75]


def test_tables_may_have_outputs():
    table = TABLES["unequal"]
    f = jf.from_table(np.stack([table.values, -table.values], -1), space=table.space)
    first, second = jf.exact_spectrum(f, table.space)
    assert (first, first) == (-second, jf.exact_spectrum(table.f, table.space))


def test_files_of_version_3_open_whole():
    assert jf.Spectrum.load(FIXTURES / "version-3.json") == SAVED
    both = jf.Outputs((SAVED_BITS, -SAVED_BITS), ("plus", "minus"))
    assert jf.Outputs.load(FIXTURES / "version-3-outputs.json") == both


def test_a_round_trip_is_exact(table, tmp_path):
    (h := jf.exact_spectrum(table.f, table.space)).save(tmp_path / "h")
    assert jf.Spectrum.load(tmp_path / "h") == h


def test_a_damaged_file_is_never_misread(tmp_path):
    rng, clean = np.random.default_rng(0), (FIXTURES / "version-3.json").read_bytes()
    for _ in range(1500):
        at = rng.integers(len(clean))
        junk = bytes(rng.choice(list(b'0123456789-.e,[]{}" '), rng.integers(3)).tolist())
        (tmp_path / "h").write_bytes(clean[:at] + junk + clean[at + rng.choice([0, 1, 5]) :])
        try:
            outcome = jf.Spectrum.load(tmp_path / "h") == SAVED
        except ValueError as error:
            outcome = str(tmp_path) in str(error)
        assert outcome


def test_a_frames_columns_name_a_tables_outputs_unless_they_are_a_variables_values():
    frame = pd.DataFrame({"low": [1.0, 2.0, 4.0], "high": [0.0, 1.0, 3.0]})
    one, two = jf.Product.of(["abc"]), jf.Product.of(["abc", "xy"])
    assert jf.exact_spectrum(jf.from_table(frame, space=one), one).names == ("low", "high")
    assert jf.from_table(frame, space=two).output_names is None
