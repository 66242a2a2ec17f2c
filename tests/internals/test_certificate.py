"""The certificate alone, handed polynomials that no search would produce."""

import collections
import dataclasses
import math

import jax.numpy as jnp
import numpy as np
import pytest

import jaxfourier as jf
from jaxfourier._certify import bounds, freshness, heavy
from jaxfourier._certify.betting import Moments
from jaxfourier._certify.heavy import Failed, HeavyClaim, Passed
from jaxfourier._certify.residual_norms import L1Statistic, L2Statistic
from jaxfourier._certify.sampler import Hypothesis, Points, Sampler, Sketches
from jaxfourier._core.randomness import Stream
from jaxfourier._host.repeats import AllowedGap
from jaxfourier._kernels import bits, sketch, table_transform
from jaxfourier._kernels.device import Device, Sizing
from jaxfourier._kernels.polynomial import Polynomial
from jaxfourier._kernels.shapes import Shapes
from jaxfourier._kernels.spares import Spares
from jaxfourier._query.ledger import Ledger
from jaxfourier._query.oracle import Oracle
from jaxfourier._query.queries import on_cosets
from jaxfourier._query.steps import Steps
from jaxfourier._search.hashed import search, state
from jaxfourier._search.hashed.actions import Survey
from jaxfourier.benchmark import workloads
from tests.helpers import allowed_failures, meets_guarantee, planted, random_subset

TARGETS = {
    "noise": (lambda: planted(64, [0.1, 0.1, 0.1, 0.3], 0), 0.1),
    "needle": (lambda: workloads.needle(64, 5), 2**-4),
    "bent": (lambda: workloads.bent(64, 4), 2**-4),
}


def sampler(f, theta, seed):
    oracle = Oracle(f, 64, Ledger(1.0), allowed_gap=AllowedGap(theta / 16))
    return Sampler(oracle, Stream.of(seed), Shapes.for_search(oracle.sizing, theta))


def hypothesis(terms):
    return Hypothesis.of(bits.pack_subsets(terms, 64), np.array(list(terms.values()), float))


def attempt(workload, terms, claim, residual, seed):
    """The result, and each request with its answer."""
    samples, answered, answer = sampler(workload.f, claim.theta, seed), [], None
    test = heavy.attempt(hypothesis(terms), claim, residual, 400 / claim.theta**2, samples.limits)
    try:
        while request := test.send(answer):
            serve = samples.points if isinstance(request, Points) else samples.sketches
            answered.append((request, answer := serve({0: request})[0]))
    except StopIteration as end:
        return end.value, answered


@pytest.fixture
def calls(monkeypatch):
    """The arguments and results of the steps of the proof, by name."""
    seen = collections.defaultdict(list)

    def spy(owner, name):
        def noting(*arguments, real=getattr(owner, name)):  # noqa: B008
            seen[name].append((*arguments, real(*arguments)))
            return seen[name][-1][-1]

        monkeypatch.setattr(owner, name, noting)

    spy(sketch, "joined_cosets"), spy(bounds, "sketch_log_e_value"), spy(bounds, "robust_means")
    spy(L1Statistic, "bound"), spy(L2Statistic, "upper_bound")
    return seen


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
            result, _ = attempt(workload, terms, HeavyClaim(theta, 0.01), 0.1, seed)
            passes[kind] += isinstance(result, Passed)
    assert passes["lacking"] <= allowed_failures(40, 0.01)
    assert passes["whole"] >= 36


@pytest.mark.slow
@pytest.mark.many_queries
def test_it_corrects_wrong_values_and_exposes_junk(each_form):
    workload, errors = TARGETS["noise"][0](), []
    guess = {s: c + 0.04 for s, c in workload.truth.items()} | {(1, 2): 0.05}
    for seed in range(60):
        passed, _ = attempt(workload, guess, HeavyClaim(0.1, 0.005), 1.0, seed)
        errors.append(workload.errors(dict(zip(guess, passed.values, strict=True)), 0.1)[2])
    assert sum(error > 0.025 for error in errors) <= allowed_failures(60, 0.004)


@pytest.mark.many_queries
@pytest.mark.parametrize("name", TARGETS)
@pytest.mark.parametrize("factor", [0.0, 0.7, 1.0, -2.0])
def test_the_energy_bound_holds_and_is_close(name, factor):
    build, theta = TARGETS[name]
    workload = build()
    weight = sum(c * c for c in workload.truth.values())
    energy = 1 - weight + (1 - factor) ** 2 * weight
    h = hypothesis({s: factor * c for s, c in workload.truth.items()})
    for seed in range(10):
        values = sampler(workload.f, theta, seed).points({0: Points(h, 3 * 4096 + 1024)})[0]
        statistic = L2Statistic.by_weight(h.values, 1.0)
        upper = statistic.upper_bound(Moments.of(statistic.samples(*values)), 5e-4)
        assert energy <= upper <= 1.3 * energy + 0.1


@pytest.mark.parametrize("error", [0.0, 0.26])
def test_the_l1_test_passes_only_values_that_are_right(error):
    workload, theta = workloads.bent(64, 5), 2**-5
    terms = dict(workload.truth)
    terms[next(iter(terms))] += error * theta
    runs = (attempt(workload, terms, HeavyClaim(theta, 0.01), 0.0, seed) for seed in range(20))
    short = sum(len(answered) == 1 for _, answered in runs)
    assert short == 20 if not error else short <= allowed_failures(20, 0.004)


def test_a_failure_tells_the_size_of_the_missing_coefficient():
    workload = TARGETS["noise"][0]()
    lacking = {s: c for s, c in workload.truth.items() if abs(c) < 0.2}
    result, answered = attempt(workload, lacking, HeavyClaim(0.1, 0.01), 1.0, 0)
    assert isinstance(result, Failed)
    assert 0.24 < result.largest < 0.32
    assert len(answered) == 2


def test_a_joined_sketch_is_one_transform_of_all_its_points(each_form):
    workload, shapes = TARGETS["noise"][0](), Shapes.for_search(Sizing(Device.current(), 64), 0.1)
    cosets = sketch.joined_cosets(Stream.of(0).words(3, 9 + 6, shapes.width), 9, shapes)
    values, _ = on_cosets(
        Steps(Oracle(workload.f, 64)), cosets, shapes, jnp.zeros((shapes.rows, 32)), 0
    )
    wholes = np.abs(jf.fwht(np.array(values[: 3 * 512], float).reshape(3, -1))) / 2**14
    h = Polynomial.pad(*hypothesis(dict.fromkeys(workload.truth, 0)), shapes.terms, shapes.width)
    tables = table_transform.transform(values, 9, 3, shapes.device, joined=True)
    stale = jnp.ones((shapes.hashes, shapes.terms), jnp.int32)
    _, *read = sketch.read_joined(tables, stale, h, cosets, shapes.device)
    maxima, samples = (np.asarray(each).view(np.float32) for each in read)
    assert np.max(maxima) == pytest.approx(wholes.max(), abs=1e-6)
    assert np.sort(abs(samples[:3, :4])) == pytest.approx(np.sort(wholes)[:, -4:], abs=1e-6)


def test_outputs_share_the_largest_sketches_and_read_as_many_as_they_need():
    noisy = TARGETS["noise"][0]()
    samples = sampler(lambda x: jnp.stack([x[0], noisy.f(x)]), 0.1, 0)
    requests = {
        0: Sketches(hypothesis({(0,): 0.75}), 2, lambda buckets: 2**12 // buckets),
        1: Sketches(hypothesis(noisy.truth), 5, lambda buckets: 40),
    }
    easy, hard = samples.sketches(requests).values()
    assert samples.cost(requests.values()) == samples._oracle.ledger.queries == 40 * 1024
    assert (easy.buckets, hard.buckets, hard.samples.shape) == (1024, 1024, (40, 4))
    assert (easy.max_bucket, easy.samples.tolist()) == (0.25, [[0.25]] * 4)


def test_the_attempts_share_delta():
    assert 0.999 < sum(HeavyClaim(0.1, 1.0, k).attempt_delta for k in range(2000)) <= 1


@pytest.mark.parametrize("guess", [0.0, 0.3, 0.9])
@pytest.mark.parametrize("small_is_heavy", [False, True])
def test_every_step_spends_no_more_than_its_share_of_delta(calls, guess, small_is_heavy):
    """Recompute each step's chance of failure from the sketches that were really drawn.

    A guess of 0 tries the L1 test first. A heavy term that h underrates is found out, and then
    every term is measured.
    """
    workload, theta, delta = TARGETS["noise"][0](), 0.1, 0.01
    terms = workload.truth | {(i,): 0.001 for i in range(60)}
    if small_is_heavy:
        terms[next(iter(terms))] *= 0.44
    passed, answered = attempt(workload, terms, HeavyClaim(theta, delta, failures=2), guess, 0)
    *_, share, energy = calls["upper_bound"][-1]
    left = delta / 30 - share - sum(call[-2] for call in calls["bound"])
    assert bool(calls["bound"]) == (guess == 0)
    assert energy >= 1 - sum(c * c for c in workload.truth.values())

    drawn = [answer for request, answer in answered if isinstance(request, Sketches)]
    e_value = 1.0
    for (max_bucket, _, _, expected_max, _), each in zip(
        calls["sketch_log_e_value"], drawn, strict=False
    ):
        variance = energy / each.buckets
        c = variance / (0.9975 * theta - expected_max)
        own = max(0.9975 * theta + c - each.max_bucket, 0) ** 2 / (variance + c**2)
        e_value *= 1 / 16 + 15 / 16 * own
        assert (max_bucket, len(each.samples)) == (each.max_bucket, 1)
    assert 1 / e_value <= left

    sizes = np.concatenate([[each.buckets] * len(each.samples) for each in drawn])
    tails = [(2 * 3 + 1, 15 / 16), (2 * 64, 1 / 16)] if small_is_heavy else [(2 * 4 + 1, 15 / 16)]
    for (_, epsilon, variances, slack, _), (count, part) in zip(
        calls["robust_means"], tails, strict=True
    ):
        assert variances == pytest.approx(energy / sizes[: len(variances)])
        assert epsilon + slack < theta / 4
        assert 0.3 < count * np.prod(1 + epsilon**2 / variances) ** -0.5 / (part * left) <= 1
    assert passed.values[:4] == pytest.approx(list(workload.truth.values()), abs=theta / 4)
    words = [each.tobytes()[:32] for call in calls["joined_cosets"] for each in call[0]]
    assert len(set(words)) == len(words) == len(sizes)


def test_the_expected_maximum_of_a_sketch_is_fixed_before_it_is_seen(calls):
    workload = TARGETS["noise"][0]()
    for max_bucket in 0.03, 0.07:
        samples = sampler(workload.f, 0.1, 0)
        test = heavy.attempt(
            hypothesis(workload.truth), HeavyClaim(0.1, 0.01), 0.9, 0, samples.limits
        )
        request = test.send(samples.points({0: next(test)})[0])
        test.send(samples.sketches({0: request})[0]._replace(max_bucket=max_bucket))
    first, second = calls["sketch_log_e_value"]
    assert (first[0], second[0], first[1:4]) == (0.03, 0.07, second[1:4])


@pytest.mark.many_queries
@pytest.mark.parametrize("b", [1, 6])
def test_sketches_are_unbiased_and_independent_samples_of_the_values(b, each_form):
    workload = TARGETS["noise"][0]()
    h, samples = (
        hypothesis({s: c - 0.03 for s, c in workload.truth.items()}),
        sampler(workload.f, 0.1, 0),
    )
    drawn = samples.sketches({0: Sketches(h, b, lambda buckets: 256)})[0]
    errors = (drawn.samples - 0.03) / math.sqrt(0.88 / drawn.buckets)
    assert abs(errors.mean()) < 4 / math.sqrt(errors.size)
    assert 0.8 < errors.var() < 1.2
    assert abs((errors[1:] * errors[:-1]).mean()) < 4 / math.sqrt(errors.size)


def test_a_search_that_stops_too_soon_is_sent_back(monkeypatch):
    workload, real, choices = TARGETS["noise"][0](), search.choose, iter([None])
    monkeypatch.setattr(search, "choose", lambda *given: next(choices, real(*given)))
    found = jf.heavy_coefficients(workload.f, 64, 0.1, key=0)
    assert meets_guarantee(workload, found, 0.1)


@pytest.mark.parametrize("kind", ["one_table", "joined"])
@pytest.mark.parametrize("b", [3, 5, 9, 11])
def test_a_table_holds_the_hashed_spectrum(kind, b, each_form):
    workload, shapes = workloads.bent(64, 2), Shapes.for_search(Sizing(Device.current(), 64), 0.2)
    words = Stream.of(0).words(2, shapes.depth + 32, shapes.width)
    if kind == "joined":
        cosets = sketch.joined_cosets(words[:, : b + 6], b, shapes)
    else:
        cosets = sketch.one_table(words[0, 32:], words[0, :32], b, shapes)
    values, _ = on_cosets(
        Steps(Oracle(workload.f, 64)), cosets, shapes, jnp.zeros((shapes.rows, 32)), 0
    )
    tables = table_transform.transform(values, b, cosets.tables, shapes.device)
    for t in range(cosets.tables):
        basis, shifts = (np.array(a[t, :, :2]).view(np.uint64)[:, 0] for a in cosets[:2])
        expected = np.zeros((2**b, 32))
        for subset, value in workload.truth.items():
            mask = np.uint64(sum(1 << i for i in subset))
            bucket = (1 << np.arange(len(basis))) @ (np.bitwise_count(basis & mask) % 2)
            expected[bucket] += value * (-1.0) ** np.bitwise_count(shifts & mask)
        np.testing.assert_allclose(tables[t << b : t + 1 << b], expected, atol=1e-6)
        assert (shifts[0] ^ shifts[1] ^ shifts[2] == shifts[3]) == (kind == "joined")
    assert (cosets.basis[0] != cosets.basis[1]).any() == (kind == "joined")


@pytest.mark.parametrize("fold", [None, 5])
def test_a_survey_that_keeps_rows_gives_the_table_of_a_new_one(fold, each_form):
    workload = TARGETS["noise"][0]()
    oracle, floor = Oracle(workload.f, 64), {0: np.float32(0.025)}
    shapes = dataclasses.replace(
        Shapes.for_search(oracle.sizing, 0.1), chunk=1024, large_chunk=4096
    )
    current = state.init(*hypothesis({(): 0} | workload.truth), shapes, Spares())
    for turn, action in enumerate([Survey(8), Survey(9, 256 // (1 + bool(fold)), fold)]):
        draw = Stream.of(turn).words
        current, _ = state.step({0: current}, action, floor, draw, Steps(oracle), shapes)[0]
    assert oracle.ledger.queries == 32 * (512 + 128 * bool(fold))
    values, _ = on_cosets(Steps(oracle), current.cosets, shapes, jnp.zeros((shapes.rows, 32)), 0)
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
    rng, claim = np.random.default_rng(0), HeavyClaim(1e-4, 0.01)
    terms = {(): 0.9} | {random_subset(rng, 64): rng.uniform(-1, 1) / 400 for _ in range(40)}
    samples = sampler(jf.Spectrum.from_dict(terms, 64), 0.1, 0)
    max_bucket = samples.sketches({0: Sketches(hypothesis(terms), 12)})[0].max_bucket
    assert 0 < 4 * max_bucket < claim.theta - claim.tested_theta
    assert claim.epsilon + 4 * 6.6e-7 < 1e-4 / 4
