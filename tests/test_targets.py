"""What is compiled, and when: never a stale function, and never the same one twice."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxfourier as jf
from tests.helpers import compilations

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
