import math
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxfourier as jf
from tests.helpers import compilations

CALLS = {
    "heavy": lambda f, n=33, x=0.6, **kw: jf.heavy_coefficients(f, n, x, **{"key": 0} | kw),
    "prefix": lambda f, n=33, x=0.6, **kw: jf.kushilevitz_mansour(f, n, x, **{"key": 0} | kw),
    "estimate": lambda f, n=33, x=0.05, **kw: jf.estimate_coefficients(
        f, n, [()], epsilon=x, **{"key": 0} | kw
    ),
    "learn": lambda f, n=33, x=0.1, **kw: jf.learn(f, n, x, **{"key": 0} | kw),
    "low-degree": lambda f, n=33, x=0.1, **kw: jf.learn_low_degree(f, n, x, **{"key": 0} | kw),
}
every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


def first(x):
    return x[0]


@every_call
def test_settings_out_of_range(call):
    for name, values, message in (
        ("x", [0, -1, 2, math.nan, "0.1"], "theta|epsilon"),
        ("delta", [0, 1, math.nan], "delta"),
        ("n", [-1, -3, 2.5, 10**9, True], "number of variables"),
        ("key", [None, 1.5, -1], "seed"),
        ("mesh", [jax.devices()], "Mesh"),
    ):
        for value in values:
            with pytest.raises(ValueError, match=message):
                call(first, **{name: value})


@every_call
def test_functions_of_the_wrong_kind(call):
    for f, message in (
        (lambda x: x[:2, None], r"scalar.*float32\[2, 1\]"),
        (lambda x: (x[0], x[1]), "scalar"),
        (lambda x: None, "scalar"),
        (lambda x: 1.0 if x[0] > 0 else -1.0, "cannot trace.*from_numpy"),
        (lambda x: np.asarray(x)[0], "cannot trace"),
        (lambda x: jnp.ones(5) @ x, "check n"),
        (np.ones(4), "from_table"),
        (jf.functions.majority(5), "pass n=5"),
    ):
        with pytest.raises(ValueError, match=message):
            call(f)


def rarely(value):
    return jax.tree_util.Partial(_rarely, np.float32(value))


def _rarely(value, x):
    return jnp.where(x[:4].sum() == 4, value, x[5])


@every_call
@pytest.mark.parametrize(("value", "message"), [(math.nan, "NaN"), (-math.inf, "infinity")])
def test_values_that_are_not_finite(call, value, message):
    with pytest.raises(ValueError, match=message):
        call(rarely(value))
    with pytest.raises(ValueError, match=message):
        call(jf.from_numpy(lambda x: np.where(x[:, :4].sum(1) == 4, value, x[:, 5])))


@pytest.mark.parametrize("name", ["heavy", "prefix", "estimate"])
def test_values_beyond_the_bound(name):
    with pytest.raises(ValueError, match=r"1\.01.*bound=1;"):
        CALLS[name](rarely(-1.01))


@pytest.mark.parametrize("name", ["heavy", "prefix", "estimate"])
def test_absurd_costs_are_refused_with_the_count_and_the_remedy(name):
    with pytest.raises(ValueError, match=r"e\+\d+ queries.*(budget|samples)="):
        CALLS[name](jf.from_numpy(lambda x: pytest.fail("f was called")), x=1e-7)


@pytest.mark.parametrize("wrap", [lambda f: lambda x: f(x[None])[0], jf.from_numpy])
def test_a_value_past_the_bound_fails_before_the_search_compiles(wrap):
    """No other test searches at such an n, so none of its dozen programs is at hand."""
    message = r"up to 37\.5, beyond bound=1;.*such as bound=80"
    with compilations() as compiled, pytest.raises(ValueError, match=message):
        CALLS["heavy"](wrap(lambda x: 30 * x[:, 0] + 7.5 * x[:, 1]), n=9000, x=0.05)
    assert len(compiled) <= 2  # f, and an empty table for its values


def test_a_checkpoint_is_a_path():
    with pytest.raises(ValueError, match="a file's name"):
        CALLS["heavy"](first, checkpoint=True)


def test_a_budget_allows_an_absurd_theta():
    found = jf.heavy_coefficients(first, 33, 1e-7, key=0, budget=20_000)
    assert (found.certified, found.spectrum.top(1).to_dict()) == (False, {(0,): 1.0})


@every_call
def test_drivers_point_to_a_pure_form_that_exists(call):
    for traced in (
        lambda: jax.vmap(lambda w: call(lambda x: w * x[0]))(jnp.ones(2)),
        jax.jit(lambda: call(first)),
        lambda: jax.vmap(lambda key: call(first, key=key))(jax.random.split(jax.random.key(0), 2)),
    ):
        with pytest.raises(ValueError, match=r"jaxfourier\.pure") as error:
            traced()
        assert set(re.findall(r"jaxfourier\.pure\.?(\w*)", str(error.value))) <= set(
            jf.pure.__all__
        )


@pytest.mark.parametrize("bound", [1e-39, 9e37])
def test_a_bound_that_float32_cannot_divide_by(bound):
    with pytest.raises(ValueError, match="rescale f"):
        jf.heavy_coefficients(first, 3, bound / 2, key=0, bound=bound)


def test_a_theta_that_rounding_hides_is_not_certified():
    f = jf.from_numpy(lambda x: x.astype(float) @ [1 - 1e-9, 1e-9])
    assert "rounding" in jf.heavy_coefficients(f, 2, 5e-10, key=0).reason
