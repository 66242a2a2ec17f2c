"""The certificate alone, handed polynomials that no search would produce."""

import math

import jax
import numpy as np
import pytest

import jaxfourier as jf
from jaxfourier._oracle.oracle import Oracle
from jaxfourier._sampling import bounds, sketch
from jaxfourier._search.certificate import Certifier
from jaxfourier._search.hunt import Hunt
from jaxfourier.benchmark import workloads
from tests.helpers import allowed_failures, meets_guarantee, planted

ROWS, CHUNK = 512, 256
TARGETS = {
    "noise": (lambda: planted(64, [0.1, 0.1, 0.1, 0.3], 0), 0.1),
    "needle": (lambda: workloads.needle(64, 5), 2**-4),
    "bent": (lambda: workloads.bent(64, 4), 2**-4),
}


def setup(workload, terms, theta, seed, delta=0.01):
    oracle = Oracle(workload.f, workload.n, bound=1.0)
    certifier = Certifier(oracle, jax.random.key(seed), theta, delta, CHUNK)
    return certifier, oracle.terms(jf.Spectrum.from_dict(terms, workload.n), ROWS)


@pytest.mark.parametrize("name", TARGETS)
def test_it_rejects_a_spectrum_with_a_heavy_coefficient_removed(name):
    build, theta = TARGETS[name]
    workload = build()
    lacking = dict(sorted(workload.truth.items(), key=lambda term: (abs(term[1]), not term[0]))[1:])
    passes = {"whole": 0, "lacking": 0}
    for seed in range(40):
        for kind, terms in ("whole", workload.truth), ("lacking", lacking):
            certifier, h = setup(workload, terms, theta, seed)
            passes[kind] += certifier.attempt(h, 0.1, 0.0) is not None
    assert passes["lacking"] <= allowed_failures(40, 0.01)
    assert passes["whole"] >= 36


def test_it_corrects_wrong_values_and_exposes_junk():
    workload = TARGETS["noise"][0]()
    guess = {s: c + 0.04 for s, c in workload.truth.items()} | {(1, 2): 0.05}
    errors = []
    for seed in range(60):
        certifier, h = setup(workload, guess, 0.1, seed)
        measured = certifier.measure(jax.random.key(seed), h, 1.0)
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
        certifier, h = setup(
            workload, {s: factor * c for s, c in workload.truth.items()}, theta, seed
        )
        assert (
            energy <= certifier.bound_energy(jax.random.key(seed), h, energy) <= 1.3 * energy + 0.1
        )


def test_every_step_spends_no_more_than_its_share_of_delta(monkeypatch):
    """Recompute each step's chance of failure from the sketches that were really drawn."""
    workload, theta, delta = TARGETS["noise"][0](), 0.1, 0.01
    draws, chances, energies = [], [], []
    draw, upper, quiet = sketch.draw, bounds.mean_upper_bound, Certifier._plan

    def spy_draw(key, turn, b, kind, **sizes):
        draws.append((int(kind), int(b), tuple(np.asarray(jax.random.key_data(key))), int(turn)))
        return draw(key, turn, b, kind, **sizes)

    def spy_upper(*arguments):
        chances.append(arguments[-1])
        energies.append(upper(*arguments))
        return energies[-1]

    def spy_plan(self, *arguments):
        b, sketches, level = plan = quiet(self, *arguments)
        variance = energies[-1] / (32 << b)
        chances.append((variance / (variance + (theta - level) ** 2)) ** sketches)
        plans.append(plan)
        return plan

    plans = []
    monkeypatch.setattr(sketch, "draw", spy_draw)
    monkeypatch.setattr(bounds, "mean_upper_bound", spy_upper)
    monkeypatch.setattr(Certifier, "_plan", spy_plan)
    certifier, whole = setup(workload, workload.truth, theta, 0, delta)
    _, empty = setup(workload, {}, theta, 0)
    for _ in range(3):
        assert certifier.attempt(empty, 1.0, 0.0) is None
    before = len(draws)
    assert certifier.attempt(whole, 0.9, 0.0) is not None
    assert [d[:2] for d in draws[before:] if d[0] == sketch.JOINED] == [
        (sketch.JOINED, plans[-1][0])
    ] * plans[-1][1]
    small = [b for kind, b, *_ in draws if kind == sketch.SEPARATE]
    epsilon, variance = 0.99 * theta / 4, energies[-1] / 2 ** small[0]
    chances.append(2 * 5 * math.exp(-32 * len(small) * epsilon**2 / (2 * (variance + epsilon**2))))
    assert 0.4 * delta < sum(chances) <= delta
    assert len({d[2:] for d in draws}) == len(draws)


def test_a_search_that_stops_too_soon_is_sent_back(monkeypatch):
    workload, real, calls = TARGETS["noise"][0](), Hunt.round, []

    def lazy(self, *arguments):
        calls.append(1)
        if len(calls) > 1:
            return real(self, *arguments)
        self.residual, self.largest = 1.0, 0.0
        self.frontier.append(0)
        return True

    monkeypatch.setattr(Hunt, "round", lazy)
    assert meets_guarantee(workload, jf.heavy_coefficients(workload.f, 64, 0.1, key=0), 0.1)


@pytest.mark.parametrize("kind", [sketch.SHARED, sketch.SEPARATE, sketch.JOINED])
@pytest.mark.parametrize("b", [3, 9])
def test_a_table_holds_the_hashed_spectrum(kind, b):
    workload = workloads.bent(64, 2)
    cosets = sketch.draw(jax.random.key(0), 0, b, kind, n=64, rows=ROWS, chunk=CHUNK)
    table = sketch.sketch(Oracle(workload.f, 64), cosets, b)
    basis, shifts = (np.asarray(a).view(np.uint64)[..., 0] for a in (cosets.basis, cosets.shifts))
    expected = np.zeros((2**b, 32))
    for subset, value in workload.truth.items():
        mask = np.uint64(sum(1 << i for i in subset))
        buckets = (1 << np.arange(len(basis))) @ (np.bitwise_count(basis & mask) % 2)
        expected[buckets, np.arange(32)] += value * (-1.0) ** np.bitwise_count(shifts & mask)
    np.testing.assert_allclose(table[: 2**b], expected, atol=1e-6)
    assert len(set(basis[0])) == (32 if kind == sketch.SEPARATE else 1)
    assert (shifts[0] ^ shifts[1] ^ shifts[2] == shifts[3]) == (kind == sketch.JOINED)
