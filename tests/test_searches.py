"""The guarantee, for both searches."""

import json
import math

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

import jaxfourier as jf
from bench.cases.known import ACCELERATOR_MAX_QUERIES, MAX_QUERIES, PEER_BUDGETS
from jaxfourier.benchmark import workloads
from jaxfourier.benchmark.workloads import SEARCH_CASES, Workload
from tests.helpers import (
    allowed_failures,
    command,
    compilations,
    is_same_run,
    meets_guarantee,
    planted,
    repeated,
    sweep,
)
from tests.plugins.devices import is_cpu

SEARCHES = [jf.heavy_coefficients, jf.kushilevitz_mansour]


@pytest.mark.slow
@pytest.mark.many_queries
@pytest.mark.parametrize(
    ("search", "theta", "trials"), [(SEARCHES[0], 0.1, 150), (SEARCHES[1], 0.3, 60)]
)
def test_coefficients_at_the_edges_over_many_seeds(search, theta, trials):
    failures = 0
    for seed in range(trials):
        workload = planted(64, [1.0001 * theta] * 2 + [0.499 * theta] * 2, seed)
        failures += not meets_guarantee(workload, search(workload.f, 64, theta, key=seed), theta)
    assert failures <= allowed_failures(trials, 0.01)


@pytest.mark.many_queries
@pytest.mark.parametrize("name", SEARCH_CASES)
def test_the_benchmark_cases_are_right_and_under_their_ceilings(name):
    build, theta = SEARCH_CASES[name]
    workload = build()
    results = [jf.heavy_coefficients(workload.f, workload.n, theta, key=seed) for seed in range(5)]
    assert all(meets_guarantee(workload, found, theta) for found in results)
    ceilings = MAX_QUERIES if is_cpu() else ACCELERATOR_MAX_QUERIES
    assert np.median([found.queries for found in results]) <= ceilings[name]
    for found in results:
        phases = found.queries_by_phase
        assert sum(phases.values()) == found.queries
        assert {"surveys", "residual"} <= set(phases)
        assert set(phases) <= {"surveys", "descents", "residual", "completeness", "values"}
    if name in ("needle", "mixture-degree-4"):
        for seed in range(20 if name == "needle" else 5):
            budget = PEER_BUDGETS[name]
            found = jf.heavy_coefficients(workload.f, workload.n, theta, key=seed, budget=budget)
            assert workload.errors(found.spectrum.to_dict(), theta)[0] == 0
    if name in ("tree", "tribes"):
        for seed in range(3):
            found = jf.heavy_coefficients(workload.f, workload.n, theta, key=seed, budget=150_000)
            missed, light, _ = workload.errors(found.spectrum.to_dict(), theta)
            assert (missed, light <= 1) == (0, True)
            assert all(workload.truth.get(subset) for subset in found.spectrum)
            assert found.queries <= 150_000


@pytest.mark.many_queries
@pytest.mark.parametrize("index", sweep(range(25), 0, 12, 24))
def test_real_circuits_as_black_boxes(data, index, capsys):
    entry = json.loads((data / "circuits" / "spectra.json").read_text())[index]
    path, truth = data / "circuits" / entry["file"], {tuple(s): c for s, c in entry["coefficients"]}
    f = jf.read_circuit(path).output(entry["output"])
    found = jf.heavy_coefficients(f, entry["n"], 0.05, key=0)
    assert meets_guarantee(Workload(entry["n"], f, truth), found, 0.05)
    options = "--output", entry["output_name"], "--theta", "0.05", "--json"
    assert command("heavy", str(path), *options) == 0
    printed = json.loads(capsys.readouterr().out)["coefficients"]
    terms = {tuple(term["subset"]): term["value"] for term in printed}
    assert terms == repeated(found.spectrum.to_dict())


@pytest.mark.many_queries
@pytest.mark.parametrize("share", [0.45, 0.25, 0.1])
@pytest.mark.parametrize("structure", ["subspace", "scattered"])
def test_thousands_of_light_coefficients_end_in_a_certificate(share, structure):
    if structure == "subspace":
        f, theta = workloads.bent(64, 6).f, 2**-6 / share
        found = jf.heavy_coefficients(f, 64, theta, key=0)
    else:
        rng = np.random.default_rng(0)
        masks = rng.random((2000, 64)) < 0.5
        h = jf.Spectrum.from_dict(
            {tuple(np.flatnonzero(m)): rng.choice([-1, 1]) for m in masks}, 64
        )
        found = jf.heavy_coefficients(h, 64, 1 / share, key=0, bound=300)
    assert (found.certified, len(found.spectrum)) == (True, 0)
    assert found.queries < 5e6


@pytest.mark.parametrize("build", [lambda: workloads.bent(16, 2), lambda: workloads.needle(16, 3)])
def test_the_prefix_search_with_a_full_frontier_or_a_sliver(build):
    workload = build()
    found = jf.kushilevitz_mansour(workload.f, 16, 0.25, key=0)
    assert meets_guarantee(workload, found, 0.25)
    assert found.frontier[-1] == len(workload.truth)
    assert len(found.frontier) == 16


def test_the_tree_lists_each_node_with_its_energy():
    truth = jf.functions.random_tree(7, 9, key=1).spectrum()
    found = jf.kushilevitz_mansour(truth, 7, 0.2, key=0)
    nodes = list(found.tree)
    assert nodes == found.tree[:] == [tuple(row) for row in pd.DataFrame(found.tree).values]
    assert found.tree[-1] == nodes[-1]
    assert len({node[:2] for node in nodes}) == len(nodes) == 2 + 2 * sum(found.frontier[:-1])
    for level, prefix, energy, kept in nodes:
        below = [
            c * c for s, c in truth.to_dict().items() if tuple(i for i in s if i < level) == prefix
        ]
        assert truth.prefix_energy(level, prefix) == pytest.approx(sum(below))
        assert energy == pytest.approx(sum(below), abs=0.05)
        assert kept == (energy >= 0.02)


@pytest.fixture
def waits(monkeypatch):
    """An entry for each time that the host waits for the device."""
    seen, real = [], jax.device_get
    monkeypatch.setattr(jax, "device_get", lambda tree: seen.append(1) or real(tree))
    return seen


@pytest.mark.many_queries
@pytest.mark.parametrize("on_mesh", [True, False], ids=["from the host", "as one program"])
def test_the_prefix_search_takes_a_fraction_of_the_textbooks_count(on_mesh, waits):
    mesh = jax.sharding.Mesh(jax.devices()[:1], "d") if on_mesh else None
    found = jf.kushilevitz_mansour(
        lambda x: x[:40].prod() * x[62:].max(), 64, 0.2, key=0, mesh=mesh
    )
    assert (len(waits) > 1) == on_mesh
    assert (found.certified, len(found.spectrum)) == (True, 4)
    assert found.queries < 16 * 64 * 5**4 * math.log(2 * 64 * 25 / 0.01) / (4 if is_cpu() else 3)
    assert list(found.queries_by_phase) == ["levels", "leaves"]
    assert sum(found.queries_by_phase.values()) == found.queries
    assert 1 <= found.queries_by_phase["leaves"] / (32 * 25 * math.log(256 / 0.005)) < 1.07
    predicted = jf.predict_cost(64, 0.2, search="kushilevitz_mansour").queries
    assert 0.5 < found.queries / predicted < 2


def test_too_few_samples_are_never_certified():
    found = jf.kushilevitz_mansour(planted(64, [0.01], 0).f, 64, 0.3, key=0, samples=4)
    assert not found.certified
    assert "chosen by the caller" in found.reason


def test_the_pure_form_reports_an_overflow():
    f = workloads.bent(16, 2).f
    assert jf.pure.kushilevitz_mansour(f, 16, 0.25, key=0, capacity=8, samples=9000).overflow


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("n", [1, 31, 32, 33, 64, 65])
def test_word_boundaries(search, n):
    for subset in (n - 1,), tuple(range(n)), ():
        found = search(jf.functions.parity(n, subset), n, 0.6, key=0)
        assert found.certified
        assert found.spectrum.to_dict() == pytest.approx({subset: 1}, abs=0.15)


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("f", [lambda x: 0, lambda x: x[:20].sum() / 20])
def test_nothing_heavy(search, f):
    found = search(f, 33, 0.6, key=0)
    assert (found.certified, len(found.spectrum)) == (True, 0)


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("scale", [1e-25, 40.0, 1e25])
def test_real_values_on_any_scale(search, scale):
    found = search(
        lambda x: scale * (0.7 * x[3] * x[32] + 0.2 * x[0]), 33, 0.6 * scale, key=0, bound=scale
    )
    assert meets_guarantee(
        Workload(33, None, {(3, 32): 0.7 * scale, (0,): 0.2 * scale}), found, 0.6 * scale
    )
    assert found.explained == pytest.approx(0.49 / 0.53, abs=0.07)


@pytest.mark.parametrize("search", SEARCHES)
def test_a_term_under_half_of_theta_is_dropped_even_when_it_is_known(search):
    terms = {(0,): 0.401, (1,): 0.199, (2,): 0.199}
    h = jf.Spectrum.from_dict(terms, 33)
    options = {"start": h} if search is jf.heavy_coefficients else {}
    assert list(search(h, 33, 0.4, key=0, **options).spectrum) == [(0,)]


@pytest.mark.many_queries
def test_thousands_of_variables():
    workload = planted(3000, [0.3, 0.3], 0)
    assert meets_guarantee(workload, jf.heavy_coefficients(workload.f, 3000, 0.25, key=0), 0.25)


def test_a_small_cube_is_transformed_whole():
    found = jf.heavy_coefficients(jf.functions.majority(11), 11, 1e-7, key=0)
    assert (found.certified, found.queries, len(found.spectrum)) == (True, 2**11, 2**10)


@pytest.mark.parametrize("budget", [1, 100, 5000, 40_000, 55_000])
def test_a_budget_is_kept(budget):
    found = jf.heavy_coefficients(planted(64, [0.1] * 4, 0).f, 64, 0.1, key=0, budget=budget)
    assert found.queries <= budget
    assert (found.certified, found.outcome) == (False, jf.Outcome.OUT_OF_BUDGET)
    assert "budget" in found.reason


@pytest.mark.many_queries
def test_a_short_budget_is_spent_on_the_loudest_terms():
    workload = planted(48, [0.3, 0.2, 0.11, 0.11], 0)
    runs = [jf.heavy_coefficients(workload.f, 48, 0.1, key=seed, budget=8000) for seed in range(8)]
    assert sum(next(iter(workload.truth)) in found.spectrum for found in runs) >= 6


def test_queries_counts_every_evaluation():
    seen = []

    def f(x):
        def on_host(rows):
            seen.append(len(rows))
            return rows[:, 0] * rows[:, 32]

        return jax.pure_callback(
            on_host, jax.ShapeDtypeStruct((), jnp.float32), x, vmap_method="expand_dims"
        )

    for search in SEARCHES:
        seen.clear()
        assert search(f, 33, 0.6, key=0).queries == sum(seen)


@pytest.mark.many_queries
def test_within_a_size_class_only_f_is_compiled():
    jf.heavy_coefficients(lambda x: x[0], 170, 0.3, key=0)
    for n, theta, delta, bound in (211, 0.2, 0.01, 1.0), (320, 0.03, 1e-4, 1.5):
        family = [planted(n, m, seed) for seed, m in enumerate([[0.25, 0.21], [0, 0], [0.5, 0.5]])]
        with compilations() as compiled:
            for seed, workload in enumerate(family):
                found = jf.heavy_coefficients(
                    workload.f, n, theta, key=seed, delta=delta, bound=bound
                )
                assert meets_guarantee(workload, found, theta)
        assert len(compiled) == 1 + (not is_cpu())  # an accelerator has two sizes of chunk


@pytest.mark.many_queries
def test_a_long_search_under_full_noise_compiles_once_for_every_n_of_its_class():
    with compilations() as compiled:
        for n in 40, 70:
            workload = planted(n, [0.009] * 3, seed=n)
            found = jf.heavy_coefficients(workload.f, n, 2**-7, key=0)
            assert meets_guarantee(workload, found, 2**-7)
    assert [each["fun_name"] for each in compiled].count("jit(refine)") <= 1


def test_the_host_waits_once_a_round_and_a_few_times_for_the_certificate(waits, shape_for):
    shape_for("gpu")  # where waits are dear
    for seed in range(3):
        waits.clear()
        found = jf.heavy_coefficients(planted(64, [0.12] * 4, seed).f, 64, 0.1, key=seed)
        assert found.certified
        # For the first chunk, the energy, the values, and each of the sketches in between.
        assert 4 <= len(waits) - len(found.frontier) <= 7


def test_a_search_that_fills_the_memory_returns_what_it_has(shape_for):
    shape_for("cpu", 2**19)
    workload = planted(64, [0.5], 0)
    found = jf.heavy_coefficients(workload.f, 64, 0.01, key=0)
    assert (found.outcome, list(found.spectrum.top(1))) == (
        jf.Outcome.OUT_OF_ROOM,
        list(workload.truth),
    )


@pytest.mark.slow
@pytest.mark.many_queries
@pytest.mark.parametrize("platform", ["cpu", "gpu"])
def test_a_parity_is_found_where_the_largest_table_hardly_shows_it(platform, shape_for):
    shape_for(platform, 2**23)
    workload, theta = planted(32, [2**-7], 0), 2**-7
    found = jf.heavy_coefficients(workload.f, 32, theta, key=0)
    assert meets_guarantee(workload, found, theta)
    predicted = jf.predict_cost(32, theta)
    assert 0.25 < found.queries / predicted.queries < 2


def test_a_device_that_refuses_an_array_ends_the_search_with_what_it_has():
    left = [jf.heavy_coefficients(jf.from_numpy(lambda x: x[:, 3]), 64, 0.1, key=0).queries]

    def refuses_the_last_batch(x):
        left[0] -= len(x)
        if left[0] <= 0:
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory")
        return x[:, 3]

    found = jf.heavy_coefficients(jf.from_numpy(refuses_the_last_batch), 64, 0.1, key=0)
    assert (found.outcome, list(found.spectrum)) == (jf.Outcome.OUT_OF_ROOM, [(3,)])


def test_a_seed_is_its_key_and_fixes_the_result():
    f = planted(64, [0.1] * 4, 0).f
    keys = 7, jax.random.key(7), jax.random.PRNGKey(7), 8
    a, b, c, other = (jf.heavy_coefficients(f, 64, 0.1, key=key) for key in keys)
    assert is_same_run(a, b)
    assert is_same_run(a, c)
    assert a.spectrum.to_dict() != repeated(other.spectrum.to_dict())


@pytest.mark.many_queries
def test_a_theta_that_float32_cannot_resolve_is_not_certified():
    found = jf.heavy_coefficients(lambda x: x[0], 40, 5e-5, key=0, budget=10**7)
    assert (found.outcome, found.spectrum.to_dict()) == (jf.Outcome.BELOW_PRECISION, {(0,): 1})
