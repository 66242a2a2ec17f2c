"""Explaining a text: its words as players, and the picture of them."""

import io

import numpy as np
import pytest
from matplotlib.figure import Figure

import jaxfourier as jf


def seen(x, baseline, **options):
    """Every text that the model is given."""
    texts = set()

    def model(batch):
        assert type(batch) is list
        texts.update(batch)
        return [len(text) for text in batch]

    found = jf.shapley_values(jf.from_masking(model, x, baseline, **options), budget=99, key=0)
    return texts, found


def sentiment(texts):
    return [t.count("good") - 2 * ("not" in t.split() and "good" in t) for t in texts]


def test_words_are_players_and_the_baseline_replaces_them():
    texts, found = seen("a good film", "")
    assert texts == {"", "a", "good", "film", "a good", "a film", "good film", "a good film"}
    assert found.names == ("a", "good", "film")
    assert seen("so so", "[MASK]")[0] == {"so so", "[MASK] so", "so [MASK]", "[MASK] [MASK]"}


def test_the_whole_text_keeps_its_white_space():
    assert seen(" one\n\ntwo\t", "")[0] == {" one\n\ntwo\t", " one\t", " two\t", " \t"}


def test_a_group_takes_a_word_wherever_it_occurs():
    texts, found = seen("no no yes", "_", groups={"denial": ["no"]})
    assert (texts, found.values.tolist()) == ({"no no yes", "_ _ yes"}, [2])
    assert seen("it is not good", "", groups=[[0, 1], [2, 3]])[1].names == ("it is", "not good")


@pytest.mark.parametrize(
    ("x", "baseline", "message"),
    [(" \n", "", "no words"), ("a b", 0, "must be text"), ("a b c", ["x y z", "p"], "each word")],
)
def test_bad_input(x, baseline, message):
    with pytest.raises(ValueError, match=message):
        jf.from_masking(sentiment, x, baseline)


@pytest.mark.parametrize("budget", [300, 2**12])
def test_the_plot_colours_words_and_shows_only_clear_pairs(budget):
    words = "it is not a very good film and it is so long".split()  # noqa: SIM905
    found = jf.interactions(jf.from_masking(sentiment, " ".join(words), ""), budget=budget, key=0)
    *shown, pair = jf.plot.text(found, Figure().subplots()).texts
    assert [each.get_text() for each in shown] == words
    assert pair.get_text().startswith("not & good: -2")
    shades = np.array([each.get_bbox_patch().get_facecolor()[3] for each in shown])
    assert np.flatnonzero(shades > 0.01).tolist() == [5]
    assert (
        pair.get_bbox_patch().get_facecolor()[:3] != shown[5].get_bbox_patch().get_facecolor()[:3]
    )


def test_words_stay_text_and_a_long_one_fits():
    words = [r"$\frac{$", "<b>", "$x$", "\x1b[0m", *["word"] * 400]
    f = jf.from_masking(lambda texts: [t.count("w") for t in texts], " ".join(words), "")
    ax = jf.plot.text(jf.shapley_values(f, budget=900, key=0), Figure((4, 2)).subplots())
    ax.figure.savefig(io.BytesIO())
    assert [each.get_text() for each in ax.texts[:4]] == [*words[:3], r"\x1b[0m"]
    last = ax.texts[-1].get_window_extent()
    assert ax.get_window_extent().contains(last.x0, last.y1)


def test_the_plot_refuses_other_results():
    with pytest.raises(ValueError, match="interactions"):
        jf.plot.text(jf.exact_spectrum(lambda x: x[0], 2))
