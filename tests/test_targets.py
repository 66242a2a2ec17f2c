"""What is compiled, and when: never a stale function, and never the same one twice."""

import dataclasses
import gc
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxfourier as jf
from tests.helpers import brute_force, compilations, cube

WRAPPERS = {
    "plain": lambda g: g,
    "jit": jax.jit,
    "cond": lambda g: lambda x: jax.lax.cond(x[1] > 0, g, g, x),
}


def largest(f):
    return next(iter(jf.exact_spectrum(f, 4)))


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
@pytest.mark.parametrize("array", [np.asarray, jnp.asarray])
def test_a_rebound_variable_is_noticed(wrap, array):
    def f(x):
        return model(x)

    for i in 0, 3:
        weights = array(np.eye(4, 600, dtype=np.float32)[:, [i] * 600])
        model = wrap(lambda x, weights=weights: (x @ weights).mean())
        assert largest(f) == (i,)


def test_an_array_or_attribute_changed_in_place_is_noticed():
    class Plain:
        def __call__(self, x):
            return x[self.index] + (x * weights).sum()

    @dataclasses.dataclass
    class Unhashable(Plain):
        index: int = 0

    for model in Plain(), Unhashable():
        weights = np.zeros(4, np.float32)
        for model.index in 0, 2:
            assert largest(model) == (model.index,)
        weights[3] = 5
        assert largest(model) == (3,)


def test_an_unchanged_function_compiles_once():
    weights, key = np.ones((4, 600), np.float32), jax.random.key(0)
    circuit = jf.functions.random_circuit(4, 3, 2, key=0)

    def f(x):
        return jax.nn.relu(x @ weights).sum() + jax.random.uniform(key) + circuit(x)

    first = jf.exact_spectrum(f, 4)
    with compilations() as compiled:
        assert jf.exact_spectrum(f, 4) == first
    assert compiled == []


def test_a_rebound_callback_is_noticed():
    def f(x):
        return jax.pure_callback(
            model, jax.ShapeDtypeStruct((), x.dtype), x, vmap_method="expand_dims"
        )

    for i in 0, 2:
        model = lambda x, i=i: np.asarray(x)[..., i]  # noqa: E731
        assert largest(f) == (i,)


@pytest.mark.parametrize("dtype", [np.float64, np.int64, np.float32])
@pytest.mark.parametrize(
    "call",
    [
        lambda f: jf.heavy_coefficients(f, 40, 0.5, key=0).spectrum,
        lambda f: jf.learn(f, 40, 0.1, key=0).spectrum.top(1),
        lambda f: jf.pure.kushilevitz_mansour(
            f, 40, 0.5, key=0, capacity=4, samples=200
        ).to_spectrum(),
    ],
    ids=["search", "learn", "pure"],
)
def test_a_wide_array_changed_in_place_is_noticed(call, dtype):
    """JAX keeps its 32-bit copy of such an array for as long as an earlier jaxpr lives."""
    w = np.zeros(40, dtype)

    def f(x):
        return x @ w

    gc.disable()  # the jaxpr must go at once, not at some later collection
    try:
        with jax.numpy_dtype_promotion("standard"):
            for i in 1, 2:
                w[:] = np.arange(40) == i
                assert list(call(f)) == [(i,)]
    finally:
        gc.enable()


def test_a_failed_call_keeps_no_stale_array():
    w = np.full(40, 9.0)

    def f(x):
        return x @ w

    with pytest.raises(ValueError, match="beyond bound") as kept_traceback:
        jf.heavy_coefficients(f, 40, 0.5, key=0)
    w[:] = np.arange(40) == 2
    assert list(jf.heavy_coefficients(f, 40, 0.5, key=0).spectrum) == [(2,)]
    assert kept_traceback.value


class Network:
    def __init__(self, seed):
        rng = np.random.default_rng(seed)
        self.hidden, self.out = rng.normal(size=(4, 50)), jnp.asarray(rng.normal(size=50))
        self.bias, self.gain = jnp.float32(seed), np.float32(rng.random())

    def __call__(self, x):
        def layer(h, _):
            return jnp.where(h > 1, h / 4, jax.nn.relu(h)), None

        hidden = jax.lax.scan(layer, jax.nn.gelu(x @ self.hidden), length=2)[0]
        return self.gain * (jax.nn.relu(hidden) @ self.out) + self.bias


@pytest.mark.parametrize("wrap", [lambda g: g, jax.jit, jax.checkpoint])
def test_checkpoints_share_one_program_and_are_freed(wrap):
    def check(seed):
        model = Network(seed)
        with compilations() as compiled:
            spectrum = jf.exact_spectrum(wrap(lambda x: model(x)), 4)
        with jax.default_matmul_precision("highest"):
            expected = brute_force(np.asarray(jax.vmap(model)(cube(4))))
        assert spectrum.to_dict() == pytest.approx(expected, abs=1e-4)
        return len(compiled), [weakref.ref(part) for part in (model, model.hidden, model.out)]

    counts, references = zip(*map(check, range(4)), strict=True)
    assert counts[1:] == (0, 0, 0)
    gc.collect()
    assert [reference() for group in references[:-1] for reference in group] == [None] * 9


def test_functions_that_differ_only_in_a_setting_do_not_share_a_program():
    variants = [
        lambda x: x[0] * 2,
        lambda x: x[0] * 3,
        lambda x: x[1] * 3,
        lambda x: jax.lax.cond(x[0] > 0, lambda: 0.25, lambda: 1.0),
        lambda x: jax.lax.cond(x[0] > 0, lambda: 0.75, lambda: 1.0),
        lambda x: jax.lax.scan(lambda c, v: (c / 2 + v, None), 0.0, x)[0],
        lambda x: jax.lax.scan(lambda c, v: (c / 2 + v, None), 0.0, x, reverse=True)[0],
        lambda x: jax.lax.scan(lambda c, v: (v / 2 + c, None), 0.0, x)[0],
    ]
    for f in variants:
        expected = brute_force(np.asarray(jax.vmap(f)(cube(4))))
        assert jf.exact_spectrum(f, 4).to_dict() == pytest.approx(expected)


def test_a_batching_rule_that_closes_over_weights_is_noticed():
    for i in 0, 3:
        weights = np.eye(4, dtype=np.float32)[i]
        f = jax.custom_batching.custom_vmap(lambda x: x @ weights)  # noqa: B023
        f.def_vmap(lambda size, mapped, x: (x @ weights, True))  # noqa: B023
        assert largest(f) == (i,)


def test_fresh_lambdas_leave_nothing_behind():
    def run(count):
        for i in range(count):
            weights = np.full(4, i, np.float32)
            jf.exact_spectrum(lambda x, weights=weights: x @ weights, 4)
        gc.collect()
        return len(jax.live_arrays()), len(gc.get_objects())

    arrays, objects = run(5)
    with compilations() as compiled:
        later = run(200)
    assert compiled == []
    assert later[0] <= arrays
    assert later[1] < objects + 200


def test_two_batching_rules_for_one_function_do_not_share_a_program():
    for i in 0, 3:
        f = jax.custom_batching.custom_vmap(lambda x: x[0])
        f.def_vmap(lambda size, mapped, x, i=i: (x[:, i], True))
        assert largest(f) == (i,)


def test_an_array_in_a_jit_inside_a_loop_is_noticed_without_a_collection():
    w = np.zeros(4)

    def f(x):
        return jax.lax.scan(lambda c, _: (jax.jit(lambda v: v @ w)(x), None), 0.0, length=1)[0]

    gc.disable()
    try:
        for i in 1, 2:
            w[:] = np.arange(4) == i
            assert largest(f) == (i,)
    finally:
        gc.enable()


def test_a_long_sum_of_floats_keeps_its_accuracy():
    """Added in order, a million tenths come to 100,958."""
    spectrum = jf.exact_spectrum(lambda x: (x[0] * jnp.full(10**6, 0.1) + x[1] * 0).sum(), 2)
    assert spectrum[(0,)] == pytest.approx(1e5, rel=1e-5)


@pytest.mark.parametrize(
    ("product", "of_x", "of_weights"),
    [
        ("a,a->", [6], [6]),
        ("a,ab->b", [6], [6, 4]),
        ("ab,cb->ca", [2, 3], [2, 3]),
        ("ab,ba->", [2, 3], [3, 2]),
        ("ab,cab->cb", [3, 2], [2, 3, 2]),
        ("a,ba->b", [6], [5, 6]),
    ],
)
def test_a_small_product_has_the_values_that_numpy_gives(product, of_x, of_weights):
    weights = np.random.default_rng(0).integers(-9, 10, of_weights).astype(np.float32)

    def f(x, einsum=jnp.einsum):
        values = einsum(product, x.reshape(of_x), weights).ravel()
        return (values * np.arange(1, 1 + len(values), dtype=np.float32)).max()

    expected = brute_force(np.array([f(x, np.einsum) for x in cube(6)]))
    assert jf.exact_spectrum(f, 6).to_dict() == pytest.approx(expected)


@pytest.mark.parametrize("dtype", [np.float64, np.int64])
def test_an_array_that_another_jit_has_read_is_still_seen_as_it_is_now(dtype):
    w, decoy = np.zeros(4, dtype), np.ones(4, dtype)
    unrelated = jax.jit(lambda x: (x * w).sum() + (x * decoy).sum())
    with jax.numpy_dtype_promotion("standard"):
        unrelated(np.ones(4, np.float32))
        for i in 1, 2:
            w[:] = np.arange(4) == i
            assert list(jf.exact_spectrum(lambda x: x @ w, 4)) == [(i,)]


def test_it_runs_with_jit_disabled():
    with jax.disable_jit():
        assert list(jf.heavy_coefficients(lambda x: x[9], 40, 0.5, key=0).spectrum) == [(9,)]
        assert jf.pure.exact_spectrum(lambda x: x[0], 1).tolist() == [0, 1]


@pytest.mark.parametrize("wrap", [lambda g: g, jax.jit])
def test_a_ref_is_read_as_it_is_now_and_never_written(wrap):
    weights = jax.new_ref(jnp.zeros(4, jnp.float32))
    f = wrap(lambda x: x @ weights[...] + 0 * weights[(x[0] < 0).astype(jnp.int32)])
    for i in 1, 2:
        weights[...] = jnp.eye(4, dtype=jnp.float32)[i]
        assert largest(f) == (i,)
        assert jf.pure.exact_spectrum(f, 4)[2**i] == 1

    def counting(x):
        weights[0] += 1
        return x[0]

    with pytest.raises(ValueError, match="writes to a ref"):
        largest(counting)
