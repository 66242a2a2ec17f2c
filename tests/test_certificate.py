"""The certificate alone, handed polynomials that no search would produce."""

import dataclasses
import math

import numpy as np
import pytest

import jaxfourier as jf
from jaxfourier._certify import bounds, sizes
from jaxfourier._certify.heavy import Certificate, Guess, Passed
from jaxfourier._core.randomness import Stream
from jaxfourier._kernels import sketch
from jaxfourier._kernels.device import Device, Sizing
from jaxfourier._kernels.shapes import Shapes
from jaxfourier._query.oracle import Oracle
from jaxfourier._query.queries import on_cosets
from jaxfourier._search.hashed import policy
from jaxfourier.benchmark import workloads
from tests.helpers import allowed_failures, meets_guarantee, planted

TARGETS = {
    "noise": (lambda: planted(64, [0.1, 0.1, 0.1, 0.3], 0), 0.1),
    "needle": (lambda: workloads.needle(64, 5), 2**-4),
    "bent": (lambda: workloads.bent(64, 4), 2**-4),
}


def certificate(workload, theta, seed, delta=0.01):
    oracle = Oracle(workload.f, workload.n, bound=1.0)
    return Certificate(
        oracle, Stream.of(seed), theta, delta, Shapes.for_search(oracle.sizing, theta)
    )


def spectrum(terms):
    return jf.Spectrum.from_dict(terms, 64)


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


def test_it_corrects_wrong_values_and_exposes_junk(each_form):
    workload = TARGETS["noise"][0]()
    guess = spectrum({s: c + 0.04 for s, c in workload.truth.items()} | {(1, 2): 0.05})
    errors = []
    for seed in range(60):
        test = certificate(workload, 0.1, seed)
        measured, *_ = test.measure({0: Passed(test.hypothesis(0, guess), 1.0)})[0]
        errors.append(workload.judge(measured.to_dict(), 0.1)[2])
    assert sum(error > 0.025 for error in errors) <= allowed_failures(60, 0.004)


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
        assert (
            energy
            <= test.bound_energy(0, h, test.compare({0: h}, {0: samples})[0], samples)
            <= 1.3 * energy + 0.1
        )


@pytest.mark.parametrize("guess", [0.0, 0.9])
def test_every_step_spends_no_more_than_its_share_of_delta(monkeypatch, guess):
    """Recompute each step's chance of failure from the sketches that were really drawn.

    A guess of 0 makes step 2 draw too small a test at first, which must then not count.
    """
    workload, theta, delta = TARGETS["noise"][0](), 0.1, 0.01
    calls = {"joined": [], "separate": [], "mean_upper_bound": [], "quiet_level": []}

    def spy(module, name):
        def recorded(*arguments):
            calls[name].append((arguments, real(*arguments)))
            return calls[name][-1][1]

        real = getattr(module, name)
        monkeypatch.setattr(module, name, recorded)

    spy(sketch, "joined"), spy(sketch, "separate")
    spy(bounds, "mean_upper_bound"), spy(sizes, "quiet_level")
    test, chance = certificate(workload, theta, 0, delta), 0.0
    for terms in {}, {}, {}, workload.truth:
        before = len(calls["joined"])
        passed = test.attempt({0: Guess(spectrum(terms), guess, 0.0)})
        assert bool(passed) == bool(terms)
        (*_, energy_delta), energy = calls["mean_upper_bound"][-1]
        ((b, sketches), *_), level = calls["quiet_level"][-1]
        drawn = [arguments[1] for arguments, _ in calls["joined"][before:]]
        assert drawn[-sketches:] == [b] * sketches
        assert (len(drawn) > sketches) == (guess == 0)
        variance = energy / (32 << b)
        chance += energy_delta + (variance / (variance + (theta - level) ** 2)) ** sketches
    test.measure(passed)
    epsilon, variance = 0.99 * theta / 4, energy / 2 ** calls["separate"][0][0][1]
    exponent = 32 * len(calls["separate"]) * epsilon**2 / (2 * (variance + epsilon**2))
    assert 0.4 * delta < chance + 2 * 5 * math.exp(-exponent) <= delta
    words = [arguments[0].tobytes()[:32] for arguments, _ in calls["joined"] + calls["separate"]]
    assert len(set(words)) == len(words)


def test_it_refuses_a_theta_that_float32_cannot_resolve():
    found = jf.heavy_coefficients(lambda x: x[0], 40, 5e-5, key=0, budget=10**7)
    assert (found.outcome, found.spectrum.to_dict()) == (jf.Outcome.BELOW_PRECISION, {(0,): 1})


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
