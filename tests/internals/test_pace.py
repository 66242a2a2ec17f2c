"""How long the host goes without waiting for the device, under a clock that the test sets."""

import itertools
import types

import jax.numpy as jnp
import numpy as np
import pytest

import jaxfourier as jf
from jaxfourier._query import evaluators, on_device
from tests.helpers import is_same_run


@pytest.fixture
def between_waits(monkeypatch):
    """The queries between each two waits, under a clock at which each takes `cost` seconds."""
    seen = types.SimpleNamespace(queries=[0], cost=0.0)
    wait = on_device.OnDevice.wait

    def run(self, query, first, units, max_abs):
        seen.queries[-1] += (query.chunks - first) * query.design.size
        return jnp.asarray(query.total), max_abs

    monkeypatch.setattr(evaluators.DeviceEvaluator, "run", run)
    monkeypatch.setattr(on_device.OnDevice, "wait", lambda *a: seen.queries.append(0) or wait(*a))
    clock = types.SimpleNamespace(perf_counter=lambda: sum(seen.queries) * seen.cost)
    monkeypatch.setattr(on_device, "time", clock)
    return seen


def costly(x):
    """A billion multiplications, which take two CPU cores 20 ms and a T4 0.3 ms."""
    weights = jnp.full((1000, 1000), x[0])
    return (weights @ weights).sum()


@pytest.mark.parametrize(("platform", "cost"), [("cpu", 0.02), ("gpu", 3e-4)])
def test_a_costly_f_is_waited_for_from_the_start(platform, cost, between_waits, shape_for):
    shape_for(platform)
    between_waits.cost = cost
    jf.estimate_coefficients(costly, 8, [()], key=0, samples=int(100 / cost), bound=1e9)
    assert max(between_waits.queries) * cost < 1


@pytest.mark.parametrize("cost", [1e-9, 1e-7])
def test_the_clock_corrects_the_pace(cost, between_waits, shape_for):
    shape_for("cpu")  # whose chunks are a small part of half a second, even at this cost
    between_waits.cost = cost
    jf.estimate_coefficients(lambda x: x[0], 8, [()], key=0, samples=int(100 / cost))
    assert np.array(between_waits.queries[4:-2]) * cost == pytest.approx(0.5, rel=0.05)


@pytest.mark.parametrize(("platform", "operations"), [("cpu", 2e9), ("gpu", 128e9)])
def test_many_subsets_slow_the_pace(platform, operations, between_waits, shape_for):
    shape_for(platform)
    subsets = list(itertools.combinations(range(40), 4))
    jf.estimate_coefficients(lambda x: x[0], 40, subsets, key=0, samples=int(operations / 2000))
    assert between_waits.queries[0] * len(subsets) < operations


def test_the_pace_changes_no_result(monkeypatch):
    def run():
        f = jf.functions.tribes(3, 12)
        return (
            jf.heavy_coefficients(f, 36, 0.05, key=0),
            jf.estimate_coefficients(f, 36, [(0,)], key=0, samples=10**5),
        )

    expected = run()
    monkeypatch.setattr("jaxfourier._query.pace._SECONDS", 1e-9)
    assert all(map(is_same_run, run(), expected))
