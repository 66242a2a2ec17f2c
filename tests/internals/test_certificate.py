"""The certificate alone, handed polynomials that no search would produce."""

import collections
import dataclasses
import math

import jax.numpy as jnp
import numpy as np
import pytest

import jaxfourier as jf
from jaxfourier._certify import bounds, freshness
from jaxfourier._certify.attempt import Attempt, Trial
from jaxfourier._certify.distance import Distance
from jaxfourier._certify.heavy import Certificate, Guess, Passed
from jaxfourier._certify.squared_error import Ceiling
from jaxfourier._core.randomness import Stream
from jaxfourier._host.repeats import Harmless
from jaxfourier._kernels import sketch
from jaxfourier._kernels.device import Device, Sizing
from jaxfourier._kernels.shapes import Shapes
from jaxfourier._query.oracle import Oracle
from jaxfourier._query.queries import on_cosets
from jaxfourier._query.steps import Steps
from jaxfourier._search.hashed import policy, state
from jaxfourier._search.hashed.actions import Survey
from jaxfourier.benchmark import workloads
from tests.helpers import allowed_failures, meets_guarantee, planted, random_subset

TARGETS = {
    "noise": (lambda: planted(64, [0.1, 0.1, 0.1, 0.3], 0), 0.1),
    "needle": (lambda: workloads.needle(64, 5), 2**-4),
    "bent": (lambda: workloads.bent(64, 4), 2**-4),
}


def certificate(workload, theta, seed, delta=0.01):
    oracle = Oracle(workload.f, workload.n, bound=1.0, harmless=Harmless(theta / 16))
    return Certificate(
        oracle, Stream.of(seed), theta, delta, Shapes.for_search(oracle.sizing, theta)
    )


def spectrum(terms):
    return jf.Spectrum.from_dict(terms, 64)


@pytest.mark.slow
@pytest.mark.many_queries
@pytest.mark.parametrize("name", TARGETS)
def test_it_rejects_a_spectrum_with_a_heavy_coefficient_removed(name):
    build, theta = TARGETS[name]
    workload = build()
    lacking = dict(sorted(workload.truth.items(), key=lambda term: (abs(term[1]), not term[0]))[1:])
    passes = {"whole": 0, "lacking": 0}
    for seed in range(40):
        for kind, terms in ("whole", workload.truth), ("lacking", lacking):
            results = certificate(workload, theta, seed).attempt(
                {0: Guess(spectrum(terms), 0.1, 0)}
            )
            passes[kind] += isinstance(results.get(0), Passed)
    assert passes["lacking"] <= allowed_failures(40, 0.01)
    assert passes["whole"] >= 36


@pytest.mark.slow
@pytest.mark.many_queries
def test_it_corrects_wrong_values_and_exposes_junk(each_form):
    workload = TARGETS["noise"][0]()
    guess = spectrum({s: c + 0.04 for s, c in workload.truth.items()} | {(1, 2): 0.05})
    errors, trial = [], Attempt(0.1, 0.005).trial(6, 1.0, 0.0)
    for seed in range(60):
        test = certificate(workload, 0.1, seed)
        measured, *_ = test.measure({0: Passed(test.hypothesis(0, guess), trial)})[0]
        errors.append(workload.judge(measured.to_dict(), 0.1)[2])
    assert sum(error > 0.025 for error in errors) <= allowed_failures(60, 0.004)


@pytest.mark.many_queries
@pytest.mark.parametrize("name", TARGETS)
@pytest.mark.parametrize("factor", [0.0, 0.7, 1.0, -2.0])
def test_the_energy_bound_holds_and_is_close(name, factor):
    build, theta = TARGETS[name]
    workload = build()
    weight = sum(c * c for c in workload.truth.values())
    energy = 1 - weight + (1 - factor) ** 2 * weight
    for seed in range(10):
        test, samples = certificate(workload, theta, seed), 3 * 4096 + 1024
        h = test.hypothesis(0, spectrum({s: factor * c for s, c in workload.truth.items()}))
        trial = Attempt(theta, 0.01).trial(len(h.values), seed / 5 * energy, 0.0)
        values = np.concatenate(test.compare({0: h}, {0: samples})[0], axis=1)[:, :samples]
        bound = trial.after_points(trial.ceiling(h.values), *values.astype(float)).energy
        assert energy <= bound <= 1.3 * energy + 0.1


@pytest.mark.parametrize("error", [0.0, 0.26])
def test_the_short_way_passes_only_values_that_are_right(error):
    workload, theta = workloads.bent(64, 5), 2**-5
    terms = dict(workload.truth)
    terms[next(iter(terms))] += error * theta
    guess, short = Guess(spectrum(terms), 0.0, 0.0), 0
    for seed in range(20):
        short += certificate(workload, theta, seed).attempt({0: guess})[0].trial is None
    assert short == 20 if not error else short <= allowed_failures(20, 0.004)


def test_the_evidence_of_a_sketch_has_the_proofs_form_and_a_level_fixed_beforehand():
    trial = Trial(0.1, 0.01, 5, energy=0.5, residual=0.2, largest=0.0, least_level=0.06)
    variance, heavy = 0.5 / (32 << 8), 0.9975 * 0.1
    beyond, loudest = variance / (heavy - 0.06), np.array([0.03, 0.07, 0.1, 0.2])
    staked = np.maximum(heavy + beyond - loudest, 0) ** 2 / (variance + beyond**2)
    evidence = np.log(1 / 16 + 15 / 16 * staked)
    assert [trial.after_sketches(8, x[None]).quiet for x in loudest] == pytest.approx(evidence)
    assert trial.after_sketches(8, loudest).quiet == pytest.approx(evidence.sum())
    assert trial.quiet_wanted == pytest.approx(math.log(16 / 15 / 0.01))
    assert trial.precision_wanted == pytest.approx(math.log(10 * 16 / 15 / 0.01))


def test_a_joined_sketch_is_one_transform_of_all_its_points(each_form):
    workload = TARGETS["noise"][0]()
    test = certificate(workload, 0.1, 0)
    shapes, h = test.shapes, test.hypothesis(0, spectrum(dict.fromkeys(workload.truth, 1e-20)))
    cosets = sketch.joined(Stream.of(0).words(shapes.depth + 6, shapes.width), 10, shapes)
    values = Oracle(workload.f, 64).run(on_cosets(cosets, shapes, sketch.blank(shapes)))
    whole = jf.fwht(np.array(values[:512], float).reshape(-1)) / 2**14
    table, places = sketch.of_residual(values, h.terms, sketch.narrowed(cosets, 9), shapes.device)
    peaks, samples = sketch.read_joined(table, np.int32(512), places, np.int32(5), shapes.device)
    assert np.max(peaks) == pytest.approx(abs(whole).max(), abs=1e-6)
    assert np.sort(abs(samples[1:5])) == pytest.approx(np.sort(abs(whole))[-4:], abs=1e-6)


def test_an_output_that_the_budget_stops_costs_the_others_nothing():
    noisy = TARGETS["noise"][0]()
    oracle = Oracle(
        lambda x: jnp.stack([x[0], noisy.f(x)]),
        64,
        bound=1.0,
        budget=40_000,
        harmless=Harmless(0.01),
    )
    test = Certificate(oracle, Stream.of(0), 0.1, 0.01, Shapes.for_search(oracle.sizing, 0.1))
    oracle.ledger.charge(37_500)
    guesses = Guess(spectrum({(0,): 1}), 0, 0), Guess(spectrum(noisy.truth), 0.9, 0)
    results = test.attempt(dict(enumerate(guesses)))
    assert isinstance(results[0], Passed)
    assert results[1].outcome is jf.Outcome.OUT_OF_BUDGET
    assert [attempt.failures for attempt in test.attempts] == [1, 1]


def test_the_attempts_share_delta():
    assert 0.999 < sum(Attempt(0.1, 1.0, k).own_delta for k in range(2000)) <= 1


@pytest.mark.parametrize("guess", [0.0, 0.3, 0.9])
def test_every_step_spends_no_more_than_its_share_of_delta(monkeypatch, guess):
    """Recompute each step's chance of failure from the sketches that were really drawn.

    A guess of 0 tries the short way first, and one of 0.3 draws too few sketches at first.
    """
    workload, theta, delta = TARGETS["noise"][0](), 0.1, 0.01
    calls = collections.defaultdict(list)

    def spy(owner, name):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a: calls[name].append(a) or real(*a))

    spy(sketch, "joined"), spy(sketch, "separate")
    spy(bounds, "quiet_evidence"), spy(bounds, "robust_means")
    spy(Distance, "bound"), spy(Ceiling, "mean_upper_bound")
    test, words = certificate(workload, theta, 0, delta), []
    for terms in {}, {}, workload.truth:
        calls.clear()
        passed = test.attempt({0: Guess(spectrum(terms), guess, 0.0)})
        assert bool(passed) == bool(terms)
        words += [arguments[0].tobytes()[:32] for arguments in calls["joined"]]
    spent = calls["mean_upper_bound"][-1][4] + sum(call[-1] for call in calls["bound"])
    left, energy, e_value = delta / 30 - spent, passed[0].trial.energy, 1.0
    assert bool(calls["bound"]) == (guess == 0)
    assert energy >= 1 - sum(c * c for c in workload.truth.values())
    sizes = iter(32 << b for _, b, _ in calls["joined"])
    for loudest, _, _, level in calls["quiet_evidence"]:
        for each in loudest:
            variance = energy / next(sizes)
            beyond = variance / (0.9975 * theta - level)
            e_value *= 1 / 16 + 15 / 16 * (theta + beyond - each) ** 2 / (variance + beyond**2)
    assert next(sizes, None) is None
    assert 1 / e_value <= left

    test.measure(passed)
    drawn = [32 << b for _, b, _ in calls["joined"]]
    drawn += [2**b for _, b, _ in calls["separate"] for _ in range(32)]
    ((samples, epsilon, variances, slack),) = calls["robust_means"]
    assert variances == pytest.approx(energy / np.array(drawn))
    assert epsilon + slack < theta / 4
    assert 0.3 * left < 2 * len(samples) * np.prod(1 + epsilon**2 / variances) ** -0.5 <= left
    words += [arguments[0].tobytes()[:32] for arguments in calls["separate"]]
    assert len(set(words)) == len(words)


@pytest.mark.slow
@pytest.mark.many_queries
def test_the_sketches_of_step_2_are_unbiased_samples_of_the_values(each_form):
    workload = TARGETS["noise"][0]()
    guess = Guess(spectrum({s: c - 0.03 for s, c in workload.truth.items()}), 0.9, 0.03)
    results = [certificate(workload, 0.1, seed).attempt({0: guess}).get(0) for seed in range(30)]
    readings = [each for passed in filter(None, results) for each in passed.gathered]
    errors = np.concatenate([(x[1:] - 0.03) / math.sqrt(v) for x, v in readings], axis=1)
    assert abs(errors.mean()) < 4 / math.sqrt(errors.size)
    assert 0.6 < errors.var() < 1.2


def test_a_search_that_stops_too_soon_is_sent_back(monkeypatch):
    workload, real = TARGETS["noise"][0](), policy.review

    def lazy(course, *arguments):
        after = real(course, *arguments)
        if course.frontier:
            return after
        return dataclasses.replace(after, largest=0.0, settled=True, descents=())

    monkeypatch.setattr(policy, "review", lazy)
    assert meets_guarantee(workload, jf.heavy_coefficients(workload.f, 64, 0.1, key=0), 0.1)


@pytest.mark.parametrize("kind", ["shared", "separate", "joined"])
@pytest.mark.parametrize("b", [3, 5, 9, 11])
def test_a_table_holds_the_hashed_spectrum(kind, b, each_form):
    workload, shapes = workloads.bent(64, 2), Shapes.for_search(Sizing(Device.current(), 64), 0.2)
    shape = {"shared": (14 + 32,), "separate": (14 + 1, 32), "joined": (14 + 6,)}[kind]
    cosets = getattr(sketch, kind)(Stream.of(0).words(*shape, shapes.width), b, shapes)
    values = Oracle(workload.f, 64).run(on_cosets(cosets, shapes, sketch.blank(shapes)))
    table = sketch.transform(values, cosets, shapes.device)
    basis, shifts = (
        np.array(a[..., :2]).view(np.uint64)[..., 0] for a in (cosets.basis, cosets.shifts[0])
    )
    expected = np.zeros((2**b, 32))
    for subset, value in workload.truth.items():
        mask = np.uint64(sum(1 << i for i in subset))
        buckets = (1 << np.arange(len(basis))) @ (np.bitwise_count(basis & mask) % 2)
        expected[buckets, np.arange(32)] += value * (-1.0) ** np.bitwise_count(shifts & mask)
    np.testing.assert_allclose(table[: 2**b], expected, atol=1e-6)
    assert len(set(basis[0])) == (32 if kind == "separate" else 1)
    assert (shifts[0] ^ shifts[1] ^ shifts[2] == shifts[3]) == (kind == "joined")


@pytest.mark.parametrize("fold", [None, 5])
def test_a_survey_that_keeps_rows_gives_the_table_of_a_new_one(fold, each_form):
    workload = TARGETS["noise"][0]()
    oracle, floor = Oracle(workload.f, 64), {0: np.float32(0.025)}
    shapes = dataclasses.replace(Shapes.for_search(oracle.sizing, 0.1), chunk=1024)
    current = state.init(*oracle.outputs[0].units.terms(spectrum(workload.truth)), shapes)
    for turn, action in enumerate([Survey(8), Survey(9, 128 if fold else 256, fold)]):
        draw = Stream.of(turn).words
        current, _ = state.step({0: current}, {0: action}, floor, draw, Steps(oracle), shapes)[0]
    assert oracle.ledger.queries == 32 * (512 + 128 * bool(fold))
    values = oracle.run(on_cosets(current.cosets, shapes, sketch.blank(shapes)))
    anew, _ = sketch.of_residual(values, current.h, current.cosets, shapes.device)
    np.testing.assert_allclose(current.residual.table[:512], anew[:512], atol=1e-6)


def test_guessing_testing_and_noise_have_their_own_streams_for_each_start():
    start = jf.Spectrum.from_dict({(0,): 0.5}, 3)
    starts = None, start, start.restrict({0: 1})
    roots = [freshness.salted(Stream.of(0), [s]) for s in starts]
    streams = [
        stream for root in roots for stream in (*freshness.streams(root), root.child("noise"))
    ]
    assert len({stream.words(4).tobytes() for stream in streams}) == len(streams) == 9


def test_the_rounding_of_a_sketch_is_within_the_allowance_at_the_least_theta(each_form):
    """Here f is h, so whatever the residual's sketch holds is rounding."""
    rng = np.random.default_rng(0)
    terms = {(): 0.9} | {random_subset(rng, 64): rng.uniform(-1, 1) / 400 for _ in range(40)}
    test = certificate(workloads.Workload(64, spectrum(terms), terms), 0.1, 0)
    h, shapes = test.hypothesis(0, spectrum(terms)), test.shapes
    cosets = sketch.joined(Stream.of(0).words(shapes.depth + 6, shapes.width), 12, shapes)
    values = Oracle(spectrum(terms), 64).run(on_cosets(cosets, shapes, sketch.blank(shapes)))
    table, _ = sketch.of_residual(values, h.terms, cosets, shapes.device)
    trial = Attempt(1e-4, 0.01).trial(41, 0.0, 0.0)
    assert 0 < 4 * np.abs(table[: 2**12]).max() < trial.rounding
    assert trial.epsilon + 4 * 6.6e-7 < 1e-4 / 4
