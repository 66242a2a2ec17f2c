"""Targets that return a vector."""

import json

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxfourier as jf
from bench.cases.outputs import speck
from jaxfourier.benchmark import workloads
from tests.helpers import (
    allowed_failures,
    brute_force,
    compilations,
    cube,
    meets_guarantee,
    planted,
    uniform,
)
from tests.plugins.devices import is_cpu

NAMES = ("pair", "and", "one", "long")
TRUTH = [
    {(0, 3): 1.0},
    {(): 0.5, (0,): 0.5, (1,): 0.5, (0, 1): -0.5},
    {(): 1.0},
    {(2, 3, 4, 5, 6): 1.0},
]


def columns(x, xp=jnp):
    parts = x[..., 0] * x[..., 3], x[..., :2].max(-1), x[..., 0] ** 2, x[..., 2:7].prod(-1)
    return xp.stack(parts, axis=-1)


def stacked(cases):
    return lambda x: jnp.stack([jnp.float32(case.f(x)) for case in cases])


def assert_close(spectra, tolerance):
    for spectrum, truth in zip(spectra, TRUTH, strict=True):
        assert max(abs(spectrum[s] - truth.get(s, 0)) for s in {*spectrum, *truth}) <= tolerance


CALLS = {
    "hashed": lambda f: jf.heavy_coefficients(f, 40, 0.1, key=0),
    "table": lambda f: jf.heavy_coefficients(f, 8, 0.1, key=0),
    "prefix": lambda f: jf.kushilevitz_mansour(f, 8, 0.3, key=0),
    "estimate": lambda f: jf.estimate_coefficients(f, 40, set().union(*TRUTH), key=0, epsilon=0.05),
    "learn": lambda f: jf.learn(f, 40, 0.01, key=0),
    "regression": lambda f: jf.learn(f, 16, 0.05, key=0, budget=4000),
    "learn-table": lambda f: jf.learn(f, 8, 0.01, key=0),
    "low-degree": lambda f: jf.learn_low_degree(f, 7, 0.05, key=0, degree=5),
}


@pytest.mark.parametrize("on_host", [False, True])
@pytest.mark.parametrize("name", CALLS)
def test_every_output_is_answered_from_shared_queries(name, on_host):
    rows = []
    f = jf.from_batched(columns, output_names=NAMES)
    if on_host:
        f = jf.from_numpy(
            lambda x: rows.append(len(x)) or pd.DataFrame(columns(x, np), None, NAMES)
        )
    result = CALLS[name](f)
    assert (result.certified, result.reason, result.names) == (True, "", NAMES)
    assert_close(result.spectrum, 0.075)
    assert result["and"] is result[1] is list(result)[-3]
    assert {each.queries for each in result} == {sum(rows) or result.queries}
    assert [line.split()[0] for line in str(result).splitlines()[1:]] == list(NAMES)


def test_every_adapter_passes_vectors_through():
    table = columns(cube(7), np)
    targets = [
        columns,
        jf.from_bits(lambda b: columns(1 - 2 * b) < 0),
        jf.from_bits(jf.from_numpy(lambda b: columns(1 - 2 * b, np).squeeze(), batch_size=1)),
        jf.from_batched(lambda x: columns(x).squeeze()),
        jf.from_table(table),
        jf.from_masking(lambda x: columns(x, np), -np.ones(7), 1),
        jf.functions.noisy(columns, 0.0, key=0),
        jf.exact_spectrum(columns, 7),
    ]
    for f in targets:
        assert [h.to_dict() for h in jf.exact_spectrum(f, 7)] == list(map(brute_force, table.T))
    assert jf.exact_spectrum(jf.from_table(pd.DataFrame(table, None, NAMES)), 7).names == NAMES


def test_one_column_is_a_scalar():
    for f in lambda x: x[:1], jf.from_numpy(lambda x: x[:, :1]), jf.from_table([[1], [-1]]):
        assert jf.exact_spectrum(f, 1).to_dict() == {(0,): 1}
    assert isinstance(jf.fit(cube(3), cube(3)[:, :1], key=0), jf.Learned)


@pytest.mark.slow
@pytest.mark.many_queries
def test_the_guarantee_holds_for_all_outputs_at_once(each_form):
    cases = [planted(64, [0.1, 0.1, 0.3], 0), workloads.bent(64, 3), planted(64, [0.11], 1)]
    f, failures = stacked(cases), 0
    for seed in range(20):
        found = jf.heavy_coefficients(f, 64, 0.1, key=seed)
        failures += not all(map(meets_guarantee, cases, found, [0.1] * 3))
    assert failures <= allowed_failures(20, 0.01)


@pytest.mark.parametrize(
    "price",
    [
        lambda f, **given: jf.estimate_coefficients(f, 40, [()], samples=99, **given),
        lambda f, **given: jf.kushilevitz_mansour(f, 40, 0.9, **given).queries_by_phase["leaves"],
        lambda f, **given: jf.learn(f, 40, 0.01, **given),
    ],
    ids=["estimate", "prefix", "learn"],
)
def test_delta_is_split_over_the_outputs(price):
    def of(outputs, delta):
        paid = price(jf.from_numpy(lambda x: np.tile(x[:, :1], outputs)), key=0, delta=delta)
        paid = paid[0] if isinstance(paid, jf.Outputs) else paid
        # What a test could have missed, or the error that the samples allow.
        return getattr(paid, "capped", getattr(paid, "tolerance", paid))

    assert of(8, 0.01) == of(1, 0.01 / 8) != of(1, 0.01)


@pytest.mark.many_queries
def test_speck_costs_a_fraction_of_a_loop_over_its_bits_and_compiles_nothing_for_each():
    f = jf.from_bits(speck)
    found = jf.heavy_coefficients(f, 32, 0.1, key=0)

    def one(bit):
        return jax.tree_util.Partial(lambda j, x: f(x)[j], np.int32(bit))

    assert found.certified
    alone = [jf.heavy_coefficients(one(j), 32, 0.1, key=0).queries for j in range(32)]
    assert found.queries < sum(alone) / 5
    assert sum(found.queries_by_phase.values()) == found.queries
    with compilations() as compiled:
        jf.heavy_coefficients(lambda x: ~f(x), 32, 0.1, key=0)
    assert len(compiled) == (1 if is_cpu() else 2)  # an accelerator has two sizes of chunk


def test_an_easy_output_leaves_the_search_and_survives_a_short_budget():
    hard = planted(64, [0.06], 0)
    f = stacked([hard, workloads.Workload(64, lambda x: 1.0, {})])
    found = jf.heavy_coefficients(f, 64, 0.05, key=0)
    assert len(found[1].frontier) == 1 < len(found[0].frontier)
    short = jf.heavy_coefficients(f, 64, 0.05, key=0, budget=100_000)
    assert [each.certified for each in short] == [False, True]
    assert (short.certified, short.outcome) == (False, jf.Outcome.OUT_OF_BUDGET)
    assert short.queries <= 100_000


def test_outputs_go_in_runs_where_memory_is_short(shape_for):
    shape_for("cpu", 2**22)
    f = jf.from_numpy(lambda x: x[:, :11])
    for target in f, lambda x: x[:11]:
        found = jf.heavy_coefficients(target, 40, 0.1, key=0)
        assert found.certified
        assert [list(h) for h in found.spectrum] == [[(j,)] for j in range(11)]


def test_a_circuit_is_a_target_with_its_names(data):
    circuit = jf.read_circuit(data / "circuits" / "iscas85" / "c432.bench")
    x = uniform(70, circuit.n)
    each = [jax.vmap(circuit.output(name))(x) for name in circuit.output_names]
    np.testing.assert_array_equal(jax.vmap(circuit)(x), np.stack(each, axis=1))
    found = jf.heavy_coefficients(circuit, circuit.n, 0.2, key=0)
    assert (found.names, found[0].spectrum.names) == (circuit.output_names, circuit.input_names)


def test_fit_takes_a_frame_of_targets():
    x = uniform(400, 12)
    y = pd.DataFrame({"size": 2 * x[:, 0] * x[:, 1], "alive": x[:, 3] < 0})
    learned = jf.fit(x, y, key=0)
    assert (learned.names, learned.certified, learned.queries) == (("size", "alive"), False, 0)
    assert learned["alive"].predict(x).dtype == bool
    np.testing.assert_allclose(learned.predict(x), y.astype(float), atol=0.01)
    assert jf.fit(x, y.to_numpy(float), key=0)[0].spectrum == learned["size"].spectrum
    with pytest.raises(ValueError, match="column 'b' of y is not numeric"):
        jf.fit(x, pd.DataFrame({"a": x[:, 0], "b": "yes"}), key=0)


@pytest.mark.parametrize("search", [jf.heavy_coefficients, jf.learn])
def test_spectra_resume_a_run(search, tmp_path):
    f = jf.from_bits(lambda b: b.reshape(2, -1).sum(axis=1) % 2 == 1, output_names=["a", "b"])
    path = tmp_path / "run.json"
    first = search(f, 600, 0.1, key=0, checkpoint=path)
    saved = [h.filter(min_magnitude=1e-3) for h in jf.Outputs.load(path)]
    assert [list(h) for h in saved] == [list(h) for h in first.spectrum]
    for option in {"checkpoint": path}, {"start": first.spectrum}, {"start": first.spectrum[::-1]}:
        again = search(f, 600, 0.1, key=1, **option)
        assert again.certified
        assert again.queries < first.queries
    before = path.read_bytes()
    with pytest.raises(ValueError, match="has 2 outputs, but f has 1"):
        search(lambda x: x[0], 600, 0.1, key=0, checkpoint=path)
    with pytest.raises(ValueError, match="has 1 output, but f has 2"):
        search(f, 600, 0.1, key=0, start=first[0].spectrum)
    assert path.read_bytes() == before


def test_files_of_spectra(tmp_path, request):
    spectra = jf.Outputs.load(request.path.parent / "fixtures" / "version-2.json")
    assert (spectra.names, spectra[0].names[:2]) == (NAMES, ("α", "b"))
    assert [h.to_dict() for h in spectra] == TRUTH
    spectra.save(path := tmp_path / "all.json")
    assert jf.Outputs.load(path) == spectra
    with pytest.raises(ValueError, match=r"read it with Outputs\.load"):
        jf.Spectrum.load(path)
    path.write_text(path.read_text().replace("pair", "pear"))
    with pytest.raises(ValueError, match="checksum"):
        jf.Outputs.load(path)
    spectra[1].save(path)
    assert json.loads(path.read_text())["version"] == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jf.exact_spectrum(lambda x: (x[0], x[1]), 2), r"jnp\.stack"),
        (lambda: jf.exact_spectrum(lambda x: x.reshape(2, 2), 4), "ravel"),
        (lambda: jf.exact_spectrum(jf.from_numpy(lambda x: x.T), 3), "axis=1"),
        (lambda: jf.exact_spectrum(jf.from_batched(lambda x: x.T), 3), "first axis"),
        (lambda: jf.exact_spectrum(jf.from_bits(abs, output_names=["a"]), 2), "each of the 2"),
        (lambda: jf.exact_spectrum(lambda x: x, 26), "take 2 outputs at a time"),
        (lambda: jf.dominant_parity(lambda x: x, 3, 0.9, key=0), "this takes one"),
        (lambda: jf.pure.exact_spectrum(lambda x: x, 3), "vmap over j"),
        (
            lambda: jf.exact_spectrum(jf.from_batched(lambda x: x - x.mean(0)[None]), 3),
            "repeat itself",
        ),
    ],
)
def test_a_wrong_shape_is_refused_with_its_remedy(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_names_stay_text_and_ambiguous_ones_are_refused():
    h = jf.Spectrum.from_dict({}, 1)
    spectra = jf.Outputs((h, h, h), ("<b>\x1b", "y", "y"))
    assert "<b>" not in spectra._repr_html_()
    assert "\x1b" not in str(spectra)
    with pytest.raises(KeyError, match="several"):
        spectra["y"]
    with pytest.raises(KeyError, match="no output is named"):
        spectra["z"]


def test_an_output_that_has_passed_keeps_the_claim_that_was_tested():
    def g(x):  # the first is a majority, but halved at a few points, which only the second finds
        first = np.sign(x[:, :9].sum(1)) * np.where((x[:, 10:21] > 0).all(1), 0.5, 1.0)
        return np.stack([first, np.sign(x[:, :39].sum(1) * x[:, 1:38:2].sum(1)) * x[:, 39]], 1)

    terms = {(i,): 0.2734 for i in range(9)}, {}
    start = jf.Outputs([jf.Spectrum.from_dict(each, 40) for each in terms])
    options = {"bound": 1.0, "budget": 12000, "start": start}
    runs = [jf.learn(jf.from_numpy(g), 40, 0.05, key=key, **options)[0] for key in range(3)]
    assert {run.boolean for run in runs if run.certified} == {True}


def test_a_frame_of_outputs_may_mix_bools_with_numbers():
    def model(x):
        return pd.DataFrame({"a": x[:, 0] < 0, "b": x[:, 0] / 2})

    for f in jf.from_numpy(model), jf.from_table(model(np.array([[1], [-1]]))):
        assert [h.to_dict() for h in jf.exact_spectrum(f, 1)] == [{(0,): 1}, {(0,): 0.5}]
    game = jf.exact_spectrum(jf.from_masking(lambda x: model(x)[["a"] * 2], [-1], 1), 1)
    assert (game.names, game[0].shapley_values().tolist()) == (("a", "a"), [1])


@pytest.mark.parametrize("budget", [7254, 12_000, 19_190])
def test_a_hard_output_leaves_an_easy_one_the_queries_for_its_test_and_its_audit(budget):
    def f(x):
        bent = np.maximum(x[:, 4:24:2], x[:, 5:24:2]).prod(axis=1)
        return np.stack([x[:, 0] * x[:, 1], 0.25 * x[:, 3] + 0.75 * bent], axis=1)

    found = jf.heavy_coefficients(jf.from_numpy(f), 64, 0.1, key=0, budget=budget)
    assert [each.certified for each in found] == [True, False]


@pytest.mark.parametrize("budget", [5000, 8000, 10_000])
def test_a_parity_is_certified_beside_an_output_that_takes_the_budget(budget):
    def f(x):
        return jnp.stack([x[3] * x[30], jnp.maximum(x[:20], x[20:]).prod()])

    for seed in range(3):
        assert jf.heavy_coefficients(f, 40, 1 / 16, key=seed, budget=budget)[0].certified
