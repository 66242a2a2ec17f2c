"""A result describes what the user's own f(x) returns now, or the call says why it cannot."""

import contextlib
import functools
import itertools
import random
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

import jaxfourier as jf
from tests.helpers import compilations, cube


def in_a_scan(layer):
    def step(x, _):
        return x, layer(x)

    return lambda x: lax.scan(step, x, length=1)[1][0]


def in_a_loop(layer, turns=lambda x: 1):
    def step(_, carry):
        return carry[0], layer(carry[0])

    return lambda x: lax.fori_loop(0, turns(x), step, (x, x[0]))[1]


KEPT = {
    "checkpoint": jax.checkpoint,
    "jit": jax.jit,
    "scan": in_a_scan,
    "loop": in_a_loop,
    "branch": lambda layer: lambda x: lax.cond(x[1] > 0, layer, layer, x),
    "loop that x ends": lambda layer: in_a_loop(layer, lambda x: 1 + (x[1] > 0).astype(jnp.int32)),
    "jit in a loop": lambda layer: in_a_loop(jax.jit(layer)),
}
every_kept = pytest.mark.parametrize("keep", KEPT.values(), ids=KEPT)
ONLY_TWO = -jnp.eye(4)[2] * 2 + 1


def model(keep, weights):
    state = types.SimpleNamespace(w=weights)
    layer = keep(lambda x: state.w @ x)
    return state, lambda x: layer(x)


def terms(f):
    return jf.exact_spectrum(f, 4).to_dict()


@pytest.mark.parametrize("keep", [*KEPT.values(), functools.partial(jax.jit, inline=True)])
def test_new_weights_are_seen_and_the_users_own_function_is_left_fresh(keep):
    state, f = model(keep, None)
    for i in 0, 3, 1:
        state.w = jnp.eye(4)[i]
        assert terms(f) == {(i,): 1}
        assert jax.jit(lambda: jf.pure.exact_spectrum(f, 4))()[2**i] == 1
    state.w = jnp.eye(4)[2]
    assert f(ONLY_TWO) == -1
    assert terms(f) == {(2,): 1}


@every_kept
def test_a_function_that_is_itself_stale_is_refused(keep):
    state, f = model(keep, jnp.eye(4)[2])
    f(ONLY_TWO)
    state.w = jnp.eye(4)[0]
    assert f(ONLY_TWO) == -1  # as before
    for call in terms, lambda f: jf.pure.exact_spectrum(f, 4):
        with pytest.raises(ValueError, match=r"stale.*jax.clear_caches"):
            call(f)


@every_kept
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("has_run", [False, True])
def test_an_array_changed_in_place_gives_the_users_own_answer_or_is_refused(keep, dtype, has_run):
    state, f = model(keep, np.eye(4, dtype=dtype)[2].copy())
    assert terms(f) == {(2,): 1}
    if has_run:
        f(ONLY_TWO)
    state.w[:] = np.eye(4)[0]
    try:
        found = terms(f)
    except ValueError as error:
        found = str(error)
    is_stale = f(ONLY_TWO) == -1  # which depends on the version of JAX
    assert "stale" in found if is_stale else found == {(0,): 1}


def test_a_small_change_beside_a_large_mean_is_stale_too():
    w = np.float32([0.5, 0, 0, 0])
    f = jax.jit(lambda x: 100 + w @ x)
    f(ONLY_TWO)
    assert terms(f) == {(): 100, (0,): 0.5}
    w[0] = 0.25
    with (
        contextlib.nullcontext()
        if f(ONLY_TWO) == 100.25
        else pytest.raises(ValueError, match="stale")
    ):
        assert terms(f) == {(): 100, (0,): 0.25}


def test_a_while_loop_with_a_named_body_compiles_once():
    def step(carry):
        return carry[0] + 1, carry[1] * 2

    def f(x):
        return lax.while_loop(lambda carry: carry[0] < 2, step, (0, x[1]))[1]

    terms(f)
    with compilations() as compiled:
        assert terms(f) == {(1,): 4}
    assert compiled == []


class Sampler:
    def __init__(self):
        self.rng = np.random.default_rng(0)

    def __call__(self, x):
        return x[0] * (-1 if self.rng.random() < 0.05 else 1)


RNG = np.random.default_rng(0)
HELD = {"coin": np.random.default_rng(0)}
DRAWING = {
    "a number": lambda x: x[0] * np.random.uniform(),  # noqa: NPY002
    "a coin": lambda x: x[0] * random.choice([-1, 1]),
    "a rare coin": Sampler(),
    "an index": lambda x: x[int(RNG.integers(4))],
    "an array": lambda x: x @ RNG.random(4, np.float32),
    "a new key": lambda x: x[0] * jax.random.uniform(jax.random.key(RNG.integers(99))),
    "a new generator": lambda x: x[0] * np.random.default_rng().random(),
    "a coin from a new generator": lambda x: x[0] * np.random.default_rng().choice([-1.0, 1.0]),
    "a coin from a dict": lambda x: x[0] * (-1 if HELD["coin"].random() < 0.1 else 1),
    "under jit": jax.jit(lambda x: x[0] * np.random.default_rng().random()),
}


@pytest.mark.parametrize("f", DRAWING.values(), ids=DRAWING)
def test_noise_that_is_drawn_while_tracing_is_refused(f):
    for call in [terms] * 8 + [lambda f: jf.pure.exact_spectrum(f, 4)]:
        with pytest.raises(ValueError, match=r"drew noise.*from_random"):
            call(f)


def test_a_draw_is_refused_even_if_it_starts_as_a_steady_function_did():
    def cycling(*variables):
        each = itertools.cycle(variables)
        return lambda x: x[next(each)]

    assert terms(cycling(0)) == {(0,): 1}
    with pytest.raises(ValueError, match="drew noise"):
        terms(cycling(0, 1))


def test_an_inlined_jit_is_not_taken_for_the_plain_function():
    state = types.SimpleNamespace(w=jnp.eye(4)[0])

    def plain(x):
        return state.w @ x

    inlined = jax.jit(plain, inline=True)
    assert terms(plain) == terms(inlined) == {(0,): 1}
    state.w = jnp.eye(4)[3]
    assert terms(inlined) == {(3,): 1}


def test_weights_from_a_fixed_seed_are_no_noise():
    assert terms(lambda x: x[int(np.random.default_rng(0).permutation(4)[0])]) == {(2,): 1}


def test_zeros_of_either_sign_do_not_share_a_program():
    for zero, sign in (0.0, 1), (-0.0, -1):
        padded = lambda x, zero=zero: x.at[np.array([9])].get(mode="fill", fill_value=zero)  # noqa: E731
        assert terms(lambda x, padded=padded: jnp.signbit(padded(x))) == {(): sign}


def check_modes(training, evaluating):
    for f in training, lambda x: training(x), jf.from_batched(training):
        with pytest.raises(ValueError, match="evaluation mode"):
            terms(f)
    model = evaluating()
    with jax.default_matmul_precision("highest"):
        truth = np.asarray(jax.vmap(model)(cube(4))).ravel()
    for f in model, lambda x: model(x):
        np.testing.assert_allclose(jf.exact_spectrum(f, 4)(cube(4)), truth, atol=1e-5)


@pytest.fixture
def _as_users_run():
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        yield


with_a_library = pytest.mark.usefixtures("_as_users_run")


@with_a_library
@pytest.mark.parametrize("layer", ["Dropout", "BatchNorm"])
def test_flax_in_training_mode_is_refused(layer):
    nnx = pytest.importorskip("flax.nnx")
    rngs = nnx.Rngs(0)
    middle = getattr(nnx, layer)(0.5 if layer == "Dropout" else 8, rngs=rngs)
    net = nnx.Sequential(nnx.Linear(4, 8, rngs=rngs), nnx.relu, middle, nnx.Linear(8, 1, rngs=rngs))
    check_modes(net, lambda: net.eval() or net)


@with_a_library
def test_a_recurrent_layer_may_count_keys_that_it_never_uses():
    nnx = pytest.importorskip("flax.nnx")
    rnn = nnx.RNN(nnx.SimpleCell(1, 2, rngs=nnx.Rngs(0)))
    f = jax.tree_util.Partial(lambda rnn, x: rnn(x[None, :, None])[0, -1, 0], rnn)
    assert len(terms(f)) > 1


@with_a_library
@pytest.mark.parametrize("transform", ["jit", "remat", "scan"])
def test_flax_may_write_its_state_back_as_it_was(transform):
    nnx = pytest.importorskip("flax.nnx")
    stack = nnx.vmap(lambda key: nnx.Linear(4, 4, rngs=nnx.Rngs(key)))(jax.random.key(0)[None])
    layer = nnx.Linear(4, 4, rngs=nnx.Rngs(0))
    if transform == "scan":
        call, net = nnx.scan(lambda m, x: m(x), in_axes=(0, nnx.Carry), out_axes=nnx.Carry), stack
    else:
        call, net = getattr(nnx, transform)(lambda m, x: m(x)), layer
    f = jax.tree_util.Partial(lambda m, x: call(m, x)[0], net)
    assert terms(f)[(1,)] == pytest.approx(float(net.kernel[...].reshape(4, 4)[1, 0]), abs=1e-6)


@with_a_library
def test_linen_in_training_mode_is_refused():
    nn = pytest.importorskip("flax.linen")

    def net(training):
        return nn.Sequential([nn.Dense(8), nn.BatchNorm(not training), nn.relu, nn.Dense(1)])

    state = net(True).init(jax.random.key(0), cube(4))
    check_modes(lambda x: net(True).apply(state, x), lambda: lambda x: net(False).apply(state, x))


@with_a_library
def test_equinox_in_training_mode_is_refused():
    eqx = pytest.importorskip("equinox")
    net = eqx.nn.Sequential([eqx.nn.Dropout(0.5), eqx.nn.MLP(4, 1, 8, 1, key=jax.random.key(0))])
    check_modes(net, lambda: eqx.nn.inference_mode(net))
