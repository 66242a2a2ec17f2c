"""Every Python block in the manual runs, and what the manual lists is what exists."""

import math
import re
import shutil
import sys
import types
from pathlib import Path

import jax
import jax.numpy as jnp
import matplotlib
import numpy as np
import pytest

import jaxfourier as jf
from jaxfourier import benchmark
from tests.helpers import portable, uniform

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RECIPES = ROOT / "docs" / "recipes.md"


def blocks(page, language="python"):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def run(code):
    namespace = {}
    exec(code, namespace)
    return namespace


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")


@pytest.mark.many_queries
@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p) and p != RECIPES], ids=lambda p: p.name
)
def test_examples_run_and_print_what_the_page_shows(page, capsys):
    run("\n".join(blocks(page)))
    if page.name == "README.md":
        # Terms of equal size may swap places with rounding.
        printed, shown = capsys.readouterr().out, blocks(page, "text")[0]
        assert sorted(portable(printed).splitlines()) == sorted(portable(shown).splitlines())


def test_explaining_a_prediction():
    names = run(blocks(RECIPES)[0])
    x, model = names["x"], names["model"]
    gap = model.decision_function(x.iloc[[0]]) - model.decision_function(x.mean().to_frame().T)
    assert names["found"].values.sum() == pytest.approx(gap[0])


def test_speck():
    published = run(blocks(RECIPES)[1].replace("range(3)", "range(2)"))["found"].spectrum
    assert [sum(1 << i for i in subset) for subset in published] == [0x00804021]
    names = run(blocks(RECIPES)[1])
    x, best = uniform(100_000, 32), names["found"].spectrum.top(3).to_dict()
    words = np.packbits(x < 0, axis=1, bitorder="little").view("<u4")
    outputs = np.where(jax.vmap(names["masked_output"])(words), -1, 1)
    assert len(best) == 3
    for subset, value in best.items():
        assert np.mean(outputs * x[:, subset].prod(axis=1)) == pytest.approx(value, abs=0.03)


def test_epistasis(data):
    shutil.copy(data / "landscapes" / "poelwijk2019.csv", ".")
    terms = run(blocks(RECIPES)[2])["spectrum"].filter(min_magnitude=0.05, min_degree=2)
    assert terms.to_dict() == pytest.approx(
        {(4, 9): 0.23959, (2, 4): 0.17776, (2, 9): 0.15648}, abs=1e-5
    )


def test_shapiq_recipe():
    pytest.importorskip("shapiq")
    assert run(blocks(RECIPES)[3])["learned"].spectrum.shapley_values()[0] == pytest.approx(
        0.75, abs=0.05
    )


def test_the_theorem_of_linial_mansour_and_nisan():
    names = run(blocks(RECIPES)[4])
    errors = [learned.error for learned in names["runs"]]
    assert errors == sorted(errors, reverse=True)
    assert errors[-1] < 1 - names["weights"].lower[3]


def test_a_spectral_penalty_generalises_better():
    with jax.numpy_dtype_promotion("standard"):  # as optax needs
        names = run(blocks(RECIPES)[5])
    assert names["penalised"] < names["plain"] / 5


@pytest.mark.many_queries
def test_the_spectrum_during_training():
    with jax.numpy_rank_promotion("allow"):
        names = run(blocks(RECIPES)[6])
        exact = jf.exact_spectrum(lambda x: names["checkpoints"](x)[jnp.array([0, 9, 23])], 20)
    rising = [each.spectrum[3, 8, 15] for each in names["measured"]]
    assert abs(rising[0]) < 0.02 < 0.8 < rising[-1]
    assert [rising[j] for j in (0, 9, 23)] == pytest.approx([h[3, 8, 15] for h in exact], abs=0.01)


def holds(estimates, truth):
    return estimates.certified and ((estimates.lower <= truth) & (truth <= estimates.upper)).all()


@pytest.mark.many_queries
def test_the_linearity_test():
    assert holds(run(blocks(RECIPES)[7])["chance"], (1 + 0.9**3) / 2)


@pytest.mark.many_queries
def test_the_junta_test(capsys):
    names = run(blocks(RECIPES)[8])
    # Alone in its block, each of the four has influence 1/2, and is flipped half the time.
    assert holds(names["chances"], names["blocks"][:, [5, 60, 61, 150]].sum(axis=1) / 4)
    run(blocks(RECIPES)[8].replace("x[60] * x[61]", "x[60]"))
    assert capsys.readouterr().out == "not a 3-junta\nno sign of over 3 variables\n"


@pytest.mark.many_queries
def test_total_influence():
    assert holds(run(blocks(RECIPES)[9])["total"], 101 * math.comb(100, 50) / 2**100)


@pytest.mark.many_queries
def test_a_differential_linear_correlation():
    # Round 1 gives the difference 8000 8000. In round 2, bit 10 flips if a carry from bit 8 runs
    # two places, which has chance 1/4.
    assert holds(run(blocks(RECIPES)[10].replace("32 * 5", "32 * 2"))["correlation"], 1 / 2)
    x, y, *keys = np.random.default_rng(0).integers(2**16, size=(7, 10**6), dtype=np.uint16)
    x, y = np.array([x, x ^ 0x0040]), np.array([y, y])
    for key in keys:
        x = (x >> 7 | x << 9) + y ^ key
        y = (y << 2 | y >> 14) ^ x
    truth = 1 - 2 * np.mean((x[0] ^ x[1]) >> 10 & 1)
    assert abs(truth) > 0.02
    assert run(blocks(RECIPES)[10])["correlation"].values == pytest.approx(truth, abs=0.005)


def test_the_recipes_for_experiments_are_short():
    assert [len(code.splitlines()) < 15 for code in blocks(RECIPES)[6:11]] == [True] * 5


@pytest.mark.many_queries
def test_the_threshold_for_triangles():
    names = run(blocks(RECIPES)[11])
    upper = np.triu(np.random.default_rng(0).random((20_000, 16, 16)) < names["ps"][7], 1)
    truth = (upper @ upper & upper).any(axis=(1, 2)).mean()
    assert 0.3 < truth < 0.7
    assert [names[each][7] for each in ("chance", "integral")] == pytest.approx(
        [truth] * 2, abs=0.04
    )


@pytest.mark.many_queries
def test_the_sites_and_pairs_of_a_protein(data):
    shutil.copy(data / "landscapes" / "letters" / "Wu2016_GB1.csv.gz", ".")
    names = run(blocks(RECIPES)[12])
    rows, weights = names["rows"], names["weights"]
    # The table is nearly complete, so the variance of the cells' means is about their sets' weight.
    for sites in [(0,), (1,), (2,), (3,), (0, 2), (2, 3)]:
        means = rows.fitness.groupby([rows.genotype.str[i] for i in sites]).mean()
        within = weights[list({str(sites), *(str((i,)) for i in sites)})].sum()
        assert within == pytest.approx(means.var(ddof=0), rel=0.15)


def test_explaining_a_review(monkeypatch):
    def classify(texts, **options):
        """A stand-in for the network, in the form of its answers."""
        for words in map(str.split, texts):
            odds = np.tanh(
                words.count("wonderful,") + ("bored" in words) * (words.count("not") - 1)
            )
            yield [{"label": "POSITIVE", "score": odds}, {"label": "NEGATIVE", "score": -odds}]

    stand_in = types.SimpleNamespace(pipeline=lambda task, model: classify)
    monkeypatch.setitem(sys.modules, "transformers", stand_in)
    names = run(blocks(RECIPES)[13])
    found, review = names["found"], names["review"]
    assert (len(review.split()), found.queries) == (40, 2000)
    assert found.baseline + found.values.sum() == pytest.approx(names["log_odds"]([review])[0])
    assert set(np.array(found.names)[40 + np.argsort(-found.values[40:])[:2]]) == {
        "not[2] & bored",
        "not[33] & bored",
    }


def test_the_api_page_names_everything_public():
    text = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    names = [*jf.__all__, *jf.functions.__all__, *jf.plot.__all__]
    assert [name for name in names if f"`{name}" not in text] == []


def test_every_public_function_has_an_example():
    modules = jf, jf.functions, jf.plot, jf.pure, benchmark
    public = [getattr(module, name) for module in modules for name in module.__all__]
    assert [each for each in filter(callable, public) if ">>>" not in (each.__doc__ or "")] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\(([\w./-]+\.\w+)[#)]", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
