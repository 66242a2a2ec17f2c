import io

import numpy as np
import pytest
from matplotlib.figure import Figure

import jaxfourier as jf

NAMES = [r"$\broken{$", "<b>", "c", "d"]


@pytest.fixture(scope="module")
def found():
    f = jf.from_batched(lambda x: 0.7 * x[:, 0] * x[:, 1] - 0.3 * x[:, 2], names=NAMES)
    return jf.kushilevitz_mansour(f, 4, 0.3, key=0)


def drawn(plot, result):
    ax = Figure().subplots()
    assert plot(result, ax) is ax
    ax.figure.savefig(io.BytesIO())
    return ax


def test_bars_show_the_values_and_names_stay_text(found):
    ax = drawn(jf.plot.coefficients, found)
    assert [bar.get_width() for bar in ax.patches] == list(found.spectrum.values)
    assert ax.get_yticklabels()[0].get_text() == r"{$\broken{$, <b>}"
    low, high = ax.collections[0].get_segments()[0][:, 0]
    assert high - low == pytest.approx(0.15)
    widths = [bar.get_width() for bar in drawn(jf.plot.influences, found).patches]
    assert widths == pytest.approx([0.49, 0.49, 0.09], abs=0.05)
    heights = [bar.get_height() for bar in drawn(jf.plot.weight_by_degree, found).patches]
    assert heights == pytest.approx([0, 0.09, 0.49], abs=0.05)


def test_the_tree_and_the_frontier(found):
    assert found.frontier == (2, 2, 2, 2)
    _, live, pruned = drawn(jf.plot.search_tree, found).collections
    assert (len(live.get_offsets()), len(pruned.get_offsets())) == (9, 6)
    sizes, limit = drawn(jf.plot.frontier, found).lines
    assert tuple(sizes.get_ydata()) == found.frontier
    assert limit.get_ydata()[0] == pytest.approx(2 / 0.09)


def test_a_small_tree_is_labelled(found):
    labels = [text.get_text() for text in drawn(jf.plot.search_tree, found).texts]
    assert len(labels) == len(found.tree)
    assert any(label.startswith("1100\n0.") for label in labels)
    short = jf.from_batched(lambda x: x[:, 0], names=NAMES[:2])
    texts = drawn(jf.plot.search_tree, jf.kushilevitz_mansour(short, 2, 0.5, key=0)).texts
    assert r"{$\broken{$}" + "\n1.00" in [text.get_text() for text in texts]
    wide = jf.kushilevitz_mansour(jf.functions.parity(8), 8, 0.5, key=0)
    assert drawn(jf.plot.search_tree, wide).texts[-1].get_text() == "11111111\n1.00"


@pytest.mark.parametrize("search", [jf.kushilevitz_mansour, jf.heavy_coefficients])
@pytest.mark.parametrize("n", [6, 20])
def test_the_frontier_stays_under_the_line(search, n):
    found = search(lambda x: jf.functions.inner_product(3)(x[:6]), n, 0.15, key=0)
    sizes, limit = drawn(jf.plot.frontier, found).lines
    assert max(sizes.get_ydata()) <= limit.get_ydata()[0]


def test_the_band_of_concentration():
    weights = jf.concentration(jf.functions.majority(5), 5, key=0, epsilon=0.05)
    ax = drawn(jf.plot.concentration, weights)
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), weights.values)
    assert set(ax.collections[0].get_paths()[0].vertices[:, 1]) == {*weights.lower, *weights.upper}


def test_the_learning_curve():
    learned = jf.learn_low_degree(jf.functions.parity(5, (0, 1)), 5, 0.1, key=0)
    np.testing.assert_allclose(
        drawn(jf.plot.learning_curve, learned).lines[0].get_ydata(), [0.5, 0.5, 0, 0], atol=0.1
    )


def test_an_empty_result_draws():
    empty = jf.kushilevitz_mansour(lambda x: 0, 4, 0.3, key=0)
    for plot in jf.plot.coefficients, jf.plot.influences, jf.plot.search_tree, jf.plot.frontier:
        assert not drawn(plot, empty).patches


def test_the_wrong_kind_of_result(found):
    with pytest.raises(ValueError, match="learner"):
        jf.plot.learning_curve(found)
    with pytest.raises(ValueError, match=r"plot\.frontier"):
        jf.plot.search_tree(jf.heavy_coefficients(lambda x: x[0], 4, 0.3, key=0))


def test_many_outputs_give_a_heat_map_of_influences():
    f = jf.from_bits(lambda b: b[1:] == b[:1], names=["a", "$b^", "c"], output_names=["$_", "z"])
    spectra = jf.exact_spectrum(f, 3)
    ax = jf.plot.influences(spectra)
    ax.figure.canvas.draw()
    assert ax.images[0].get_array().tolist() == [[1, 1, 0], [1, 0, 1]]
    assert [label.get_text() for label in ax.get_yticklabels()] == ["$_", "z"]
    with pytest.raises(ValueError, match="one output"):
        jf.plot.frontier(spectra)


def test_axes_fit_the_values_and_not_a_wide_band():
    def f(x):
        return x[0] + 2 * x[1] * x[2]

    options = {"key": 0, "samples": 500, "bound": 1000}
    for plot, result, top in (
        (jf.plot.coefficients, jf.estimate_coefficients(f, 3, [(1, 2)], **options), 2),
        (jf.plot.influences, jf.influences(f, 3, **options), 4),
        (jf.plot.noise_stability, jf.noise_stability(f, 3, [0.5, 1], **options), 5),
        (jf.plot.concentration, jf.concentration(f, 3, **options), 5),
    ):
        ax = drawn(plot, result)
        low, high = ax.get_xlim() if ax.patches else ax.get_ylim()
        assert -0.5 * top < low < top / 2 < top < high < 1.6 * top
    raw = jf.concentration(lambda x: 100 + f(x), 3, key=0, samples=500, bound=None)
    assert np.ptp(drawn(jf.plot.concentration, raw).get_ylim()) < 10
    ax = drawn(jf.plot.influences, narrow := jf.influences(f, 3, key=0, epsilon=0.5, bound=3))
    assert ax.get_xlim()[1] > narrow.upper.max()


def test_variables_with_one_name_show_their_positions():
    names = ["the", "cat", "the"]
    h = jf.Spectrum.from_dict({(0, 1): 1.0, (2,): 0.5}, 3, names)
    assert "{the[0], cat}" in repr(h)
    assert "{the[2]}" in h._repr_html_()
    assert "the[2]" in repr(jf.influences(h, 3, key=0, samples=9, bound=2))
    for plot, last in (jf.plot.coefficients, "{the[2]}"), (jf.plot.influences, "the[2]"):
        assert drawn(plot, h).get_yticklabels()[-1].get_text() == last
    assert h.to_frame().names.tolist() == [("the", "cat"), ("the",)]


def test_a_picture_of_the_terms_found_tells_what_it_leaves_out():
    found = jf.heavy_coefficients(jf.functions.majority(3), 3, 0.9, key=0)
    for plot in jf.plot.influences, jf.plot.weight_by_degree:
        assert "leave out 100.0% of the variance" in drawn(plot, found).get_title()
        assert "leave out" not in drawn(plot, found.spectrum).get_title()
    found = jf.heavy_coefficients(lambda x: 0.8 * x[:2] + 0.2 * x[2], 3, 0.5, key=0)
    assert "5.9% of the variance\n(on average)" in drawn(jf.plot.influences, found).get_title()


def test_measured_influences_and_stability_come_with_their_bounds():
    f = jf.from_batched(lambda x: x[:, 0] * x[:, 1:3].max(axis=1), names=NAMES)
    measured = jf.influences(f, 4, key=0, epsilon=0.1)
    ax = drawn(jf.plot.influences, measured)
    assert ax.get_yticklabels()[0].get_text() == NAMES[0]
    assert ax.collections[0].get_segments()[0][:, 0] == pytest.approx([measured.lower[0], 1])
    stable = jf.noise_stability(f, 4, [1, -1, 0], key=0, epsilon=0.1)
    points = drawn(jf.plot.noise_stability, stable).lines[0].get_xydata()
    np.testing.assert_array_equal(points, np.c_[[-1, 0, 1], stable.values[[1, 2, 0]]])
    with pytest.raises(ValueError, match=r"jf\.influences"):
        jf.plot.influences(stable)
    many = jf.influences(lambda x: x[:2], 3, key=0, samples=9)
    np.testing.assert_array_equal(
        drawn(jf.plot.influences, many).images[0].get_array(), np.eye(2, 3)
    )
