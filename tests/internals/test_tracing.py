"""What is read from f's jaxpr, and how its programs are kept and launched."""

import gc
import time
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxfourier as jf
from jaxfourier._query import evaluators
from jaxfourier._trace import numpy_copies, resources, retracing
from jaxfourier._trace.tracing import trace
from tests.helpers import compilations
from tests.test_device_limits import WEIGHTS
from tests.test_targets import largest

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


def test_the_estimated_work_of_a_network_is_near_its_arithmetic():
    first, second = np.zeros((20, 512), np.float32), np.zeros((512, 512), np.float32)

    def layers(x):
        step = lambda h, _: (jnp.tanh(h @ second), None)  # noqa: E731
        return jax.lax.scan(step, x @ first, length=10)[0].sum()

    work, memory, calls_host, loop_steps = resources.of(trace(layers, 20))
    assert loop_steps == 10
    assert 1 <= work / (10 * 512 * 512 / 16) < 1.2
    assert 2 <= memory / (4 * 512) <= 5
    assert not calls_host

    # Under vmap, a branch on x copies its weights for every point.
    def branching(x):
        return jax.lax.cond(x[0] > 0, layers, jnp.sum, x)

    assert resources.of(trace(branching, 20)).memory > second.nbytes


def test_only_the_latest_programs_are_kept(monkeypatch):
    monkeypatch.setattr(evaluators, "_programs", type(evaluators._programs)(2))
    for i in range(4):
        assert largest(lambda x, i=i: x[i]) == (i,)
    assert len(evaluators._programs.values) == 2


@pytest.mark.parametrize("search", [jf.heavy_coefficients, jf.kushilevitz_mansour])
def test_no_work_is_queued_behind_a_callback(search, monkeypatch):
    """A callback that uses JAX needs the device's queue, and hangs if that is full."""
    run, finished = evaluators.DeviceEvaluator.run, []

    def spy(*arguments):
        total, max_abs = run(*arguments)
        finished.append(total.is_ready())
        return total, max_abs

    def on_host(rows):
        time.sleep(0.001)
        return rows[:, 0] * rows[:, 32]

    def f(x):
        scalar = jax.ShapeDtypeStruct((), jnp.float32)
        return jax.pure_callback(on_host, scalar, x, vmap_method="expand_dims")

    monkeypatch.setattr(evaluators.DeviceEvaluator, "run", spy)
    assert list(search(f, 33, 0.6, key=0).spectrum) == [(0, 32)]
    assert set(finished) == {True}


def test_a_program_that_holds_frozen_weights_goes_with_them():
    def search(model):
        def f(x):
            return jax.lax.cond(x[1] > 0, model, model, x)

        assert largest(f) == (2,)
        with compilations() as compiled:
            largest(f)
        assert compiled == []
        return set(evaluators._programs.values)

    before, weights = set(evaluators._programs.values), np.eye(4, dtype=np.float32)[[2] * 600].T
    (added,) = search(jax.jit(lambda x: (x @ weights).mean())) - before
    gc.collect()
    assert added not in evaluators._programs.values


def test_an_array_that_no_one_else_has_traced_needs_no_renewing(monkeypatch):
    monkeypatch.delattr(numpy_copies, "renewed")
    wide, narrow, index = np.eye(4)[1], np.zeros(4, np.float32), np.arange(4)
    for _ in range(2):
        assert largest(lambda x: x[jnp.asarray(index)] @ wide + x @ narrow) == (1,)


def test_the_arrays_of_old_traces_are_dropped_past_a_limit(monkeypatch):
    monkeypatch.setattr(retracing, "_MOST_LEFTOVERS", 3 * 4000)
    monkeypatch.setattr(retracing, "_traced_arrays", weakref.WeakValueDictionary())
    clearings, old = [], []
    monkeypatch.setattr(jax, "clear_caches", lambda: clearings.append(len(old)))
    layer = jax.checkpoint(lambda x: x @ weights[:4])
    for i in range(6):
        old.append(weakref.ref(weights := jnp.full(1000, float(i))))
        trace(layer, 4)
        trace(layer, 4)  # the same arrays again count for nothing
    assert clearings == [5]
