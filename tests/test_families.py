"""A family of functions as one target: its tables, its common subsets and its curves."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxfourier as jf
from tests.test_plot import drawn

SHARES = np.float32([0, 0.1, 0.6, 1])
STEPS = ["start", r"$\broken{$", "<b>", "end"]
FAMILY = jf.from_batched(
    lambda x: jnp.outer(x[:, 3] * x[:, 8], SHARES) + jnp.outer(x[:, 0], 0.9 * (1 - SHARES)),
    names=["$a^", *"bcdefghij"],
    output_names=STEPS,
)


@pytest.fixture(scope="module")
def found():
    return jf.heavy_coefficients(FAMILY, 10, 0.4, key=0)


@pytest.fixture(scope="module")
def measured(found):
    return jf.estimate_coefficients(FAMILY, 10, found, key=1, epsilon=0.02)


def test_a_subset_that_is_heavy_anywhere_is_measured_everywhere(found, measured):
    assert (3, 8) not in found[1].spectrum
    assert measured.certified
    assert [sorted(each.spectrum) for each in measured] == [[(0,), (3, 8)]] * 4
    assert [each.spectrum[3, 8] for each in measured] == pytest.approx(SHARES, abs=0.02)
    assert jf.estimate_coefficients(FAMILY, 10, found.spectrum, key=1, epsilon=0.02) == measured
    assert list(jf.estimate_coefficients(FAMILY, 10, found[0], key=1, samples=9)[3].spectrum) == [
        (0,)
    ]
    with pytest.raises(ValueError, match="holds no subsets"):
        jf.estimate_coefficients(
            FAMILY, 10, jf.influences(FAMILY, 10, key=0, samples=9), key=0, samples=9
        )


def test_a_search_and_an_estimate_with_one_key_share_no_noise():
    draws = []

    def f(x, key):
        jax.debug.callback(lambda words: draws.append(words.tobytes()), jax.random.key_data(key))
        return x[0]

    found = jf.kushilevitz_mansour(jf.from_random(f), 2, 0.5, key=0, samples=32)
    jax.effects_barrier()
    searched = set(draws)
    draws.clear()
    jf.estimate_coefficients(jf.from_random(f), 2, found, key=0, samples=64)
    jax.effects_barrier()
    assert len(searched) > 100
    assert len(draws) >= 64
    assert not searched & set(draws)


def test_a_frame_has_a_row_for_each_output_and_term_or_value(found, measured):
    frame = measured.to_frame()
    assert list(frame) == ["output", "subset", "names", "degree", "value", "standard_error"]
    assert (frame.output.tolist(), frame.index.tolist()) == (
        np.repeat(STEPS, 2).tolist(),
        [*range(8)],
    )
    assert frame.value[frame.degree == 2].tolist() == [each.spectrum[3, 8] for each in measured]
    assert found.to_frame().equals(found.spectrum.to_frame())
    frame = jf.influences(lambda x: x[:2], 3, key=0, samples=9).to_frame()
    assert (
        frame.pivot(index="output", columns="name", values="value").values.tolist()
        == np.eye(2, 3).tolist()
    )
    frame = jf.exact_spectrum(lambda x: x * jnp.float32([0, 2]), 2).to_frame()
    assert frame.to_dict("records") == [
        {"output": 1, "subset": (1,), "names": ("x1",), "degree": 1, "value": 2}
    ]


def test_coefficients_are_curves_with_gaps_where_a_search_saw_nothing(found, measured):
    ax = drawn(jf.plot.coefficients, measured)
    assert [line.get_label() for line in ax.lines] == ["{d, i}", "{$a^}"]
    assert ax.lines[0].get_ydata() == pytest.approx(SHARES, abs=0.02)
    assert [label.get_text() for label in ax.get_xticklabels()] == STEPS
    assert np.isnan(drawn(jf.plot.coefficients, found).lines[0].get_ydata()).tolist() == [
        1,
        1,
        0,
        0,
    ]
    assert len(jf.plot.coefficients(measured, top=1).lines) == 1


def test_weights_are_a_curve_for_each_degree():
    ax = drawn(jf.plot.weight_by_degree, jf.exact_spectrum(FAMILY, 10))
    curves = {line.get_label(): line.get_ydata() for line in ax.lines}
    assert curves["degree 1"] == pytest.approx(0.81 * (1 - SHARES) ** 2, abs=1e-6)
    assert curves["degree 2"] == pytest.approx(SHARES**2, abs=1e-6)


@pytest.mark.parametrize("plot", [jf.plot.coefficients, jf.plot.weight_by_degree])
def test_a_family_with_no_terms_has_no_curves(plot):
    assert not drawn(plot, jf.exact_spectrum(lambda x: 0 * x, 3)).lines
