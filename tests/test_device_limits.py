"""What a device must not change or run out of: f's precision, memory, queries and the pace."""

import itertools
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxfourier as jf
from jaxfourier._kernels.device import Device
from jaxfourier._query import demand, evaluators, oracle
from jaxfourier._query.tracing import trace
from tests.helpers import brute_force, cube

WEIGHTS = np.array([0.501, 0.3, 0.2, 0], np.float32)
HIGHEST, DEFAULT, HIGH = ((p, p) for p in map(jax.lax.Precision, ["highest", "default", "high"]))


def precisions(f):
    equations = trace(f, 4).equations()
    return {e.params["precision"] for e in equations if "precision" in e.params}


def test_f_is_traced_at_the_highest_precision_unless_another_is_asked_for():
    jitted = jax.jit(lambda x: WEIGHTS @ x)
    jitted(WEIGHTS)  # which caches a trace at the default precision
    for f in (
        lambda x: WEIGHTS @ x < 0,
        jitted,
        lambda x: jax.lax.cond(x[0] > 0, jitted, jitted, x),
        lambda x: jnp.convolve(x, WEIGHTS)[0],
    ):
        assert precisions(f) == {HIGHEST}
    assert precisions(lambda x: jnp.dot(WEIGHTS, x, precision="default")) == {DEFAULT}
    with jax.default_matmul_precision("high"):
        assert precisions(jitted) == {HIGH}
    assert jax.config.jax_default_matmul_precision is None


def test_a_batching_rule_runs_at_the_highest_precision():
    f, seen = jax.custom_batching.custom_vmap(lambda x: WEIGHTS @ x), set()

    @f.def_vmap
    def rule(size, mapped, x):
        seen.add(jax.config.jax_default_matmul_precision)
        return x @ WEIGHTS, True

    jf.exact_spectrum(f, 4)
    assert seen == {"highest"}


@pytest.mark.parametrize("stats", [None, {}, {"bytes_limit": 0}])
def test_a_device_that_does_not_know_its_memory(stats, monkeypatch):
    card = types.SimpleNamespace(platform="gpu", memory_stats=lambda: stats)
    with monkeypatch.context() as patch:
        patch.setattr(jax, "local_devices", lambda backend: [card])
        device = Device.current()
    monkeypatch.setattr(Device, "current", lambda: device)
    assert device.platform == "gpu"
    assert jf.heavy_coefficients(lambda x: x[3], 64, 0.5, key=0).certified


def test_the_demand_of_a_network_is_near_its_arithmetic():
    first, second = np.zeros((20, 512), np.float32), np.zeros((512, 512), np.float32)

    def layers(x):
        step = lambda h, _: (jnp.tanh(h @ second), None)  # noqa: E731
        return jax.lax.scan(step, x @ first, length=10)[0].sum()

    work, memory, calls_host = demand.of(trace(layers, 20))
    assert 1 <= work / (10 * 512 * 512 / 16) < 1.2
    assert 2 <= memory / (4 * 512) <= 5
    assert not calls_host

    # Under vmap, a branch on x copies its weights for every point.
    def branching(x):
        return jax.lax.cond(x[0] > 0, layers, jnp.sum, x)

    assert demand.of(trace(branching, 20)).memory > second.nbytes


@pytest.mark.parametrize("platform", ["cpu", "gpu"])
@pytest.mark.parametrize(("memory", "most"), [(2**24, 128), (2**19, 4)])
def test_f_is_given_no_more_points_than_it_has_memory_for(platform, memory, most, shape_for):
    weights, sizes = np.random.default_rng(0).normal(size=(9, 1000)).astype(np.float32), []

    def batched(x):
        return jnp.tanh(x @ weights).mean(axis=-1)

    f = jax.custom_batching.custom_vmap(batched)
    f.def_vmap(lambda size, mapped, x: (sizes.append(size) or batched(x), True))
    shape_for(platform, memory)
    expected = brute_force(np.asarray(batched(cube(9))))
    spectrum = jf.exact_spectrum(f, 9)
    assert [spectrum[s] for s in expected] == pytest.approx(list(expected.values()), abs=1e-6)
    assert most / 4 <= sizes[-1] <= most
    jax.jit(lambda: jf.pure.exact_spectrum(f, 9))()
    assert most / 4 <= sizes[-1] <= most


def on_host(x):
    return x[:, :40].prod(axis=1)


def by_callback(x):
    scalar = jax.ShapeDtypeStruct((), jnp.float32)
    return jax.pure_callback(lambda x: on_host(np.asarray(x)), scalar, x, vmap_method="expand_dims")


@pytest.mark.parametrize("f", [jf.from_numpy(on_host), by_callback], ids=["host", "callback"])
def test_the_queries_of_a_host_function_do_not_depend_on_the_device(f, shape_for):
    def queries(platform):
        shape_for(platform)
        return [
            jf.heavy_coefficients(f, 64, 0.02, key=0).queries,
            jf.learn(f, 64, 0.01, key=0).queries,
            jf.estimate_coefficients(f, 64, [(0,)], key=0, samples=300_001).queries,
        ]

    assert queries("cpu") == queries("gpu") == queries("tpu")


@pytest.fixture
def stretches(monkeypatch):
    """The queries between each two waits, under a clock at which each takes `cost` seconds."""
    seen = types.SimpleNamespace(queries=[0], cost=0.0)
    wait = oracle.Oracle.wait

    def run(self, query, first, units, peak):
        seen.queries[-1] += (query.chunks - first) * query.design.size
        return jnp.asarray(query.total), peak

    monkeypatch.setattr(evaluators.DeviceEvaluator, "run", run)
    monkeypatch.setattr(oracle.Oracle, "wait", lambda *a: seen.queries.append(0) or wait(*a))
    clock = types.SimpleNamespace(perf_counter=lambda: sum(seen.queries) * seen.cost)
    monkeypatch.setattr(oracle, "time", clock)
    return seen


def costly(x):
    """A billion multiplications, which take two CPU cores 20 ms and a T4 0.3 ms."""
    weights = jnp.full((1000, 1000), x[0])
    return (weights @ weights).sum()


@pytest.mark.parametrize(("platform", "cost"), [("cpu", 0.02), ("gpu", 3e-4)])
def test_a_costly_f_is_waited_for_from_the_start(platform, cost, stretches, shape_for):
    shape_for(platform)
    stretches.cost = cost
    jf.estimate_coefficients(costly, 8, [()], key=0, samples=int(100 / cost), bound=1e9)
    assert max(stretches.queries) * cost < 1


@pytest.mark.parametrize("cost", [1e-9, 1e-7])
def test_the_clock_corrects_the_pace(cost, stretches):
    stretches.cost = cost
    jf.estimate_coefficients(lambda x: x[0], 8, [()], key=0, samples=int(100 / cost))
    assert np.array(stretches.queries[4:-2]) * cost == pytest.approx(0.5, rel=0.05)


def test_many_subsets_slow_the_pace(stretches):
    subsets = list(itertools.combinations(range(40), 4))
    jf.estimate_coefficients(lambda x: x[0], 40, subsets, key=0, samples=10**6)
    assert stretches.queries[0] * len(subsets) < 2e9


def test_the_pace_changes_no_result(monkeypatch):
    def run():
        f = jf.functions.tribes(3, 12)
        results = (
            jf.heavy_coefficients(f, 36, 0.05, key=0),
            jf.estimate_coefficients(f, 36, [(0,)], key=0, samples=10**5),
        )
        return [(result.spectrum, result.queries) for result in results]

    usual = run()
    monkeypatch.setattr("jaxfourier._query.pace._SECONDS", 1e-9)
    assert run() == usual
