"""The pure forms and `Spectrum` under grad, against finite differences and the whole cube."""

import dataclasses
import itertools
import operator

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from jax.tree_util import Partial

import jaxfourier as jf
from tests.helpers import cube, polynomial
from tests.plugins.devices import is_cpu

N, SUBSETS, RHOS = 6, [(), (0,), (1, 4), (0, 2, 5), (3,)], np.float32([-0.5, 0, 0.8])
MEMBERS = (cube(N) < 0).astype(np.float32)  # row s is the subset s
rng = np.random.default_rng(0)
WEIGHTS = jnp.float32(rng.normal(size=(N, 5)) / 2), jnp.float32(rng.normal(size=5) / 2)


def network(weights, x):
    return jnp.tanh(x @ weights[0] + 0.3) @ weights[1]


def coefficients(weights):
    characters = 1 - 2 * (MEMBERS @ MEMBERS.T % 2)
    return characters @ network(weights, cube(N)) / 2**N


# For each form: how to call it, and the same from the exact coefficients.
FORMS = {
    "expectation": (lambda f, **sizes: jf.pure.expectation(f, N, **sizes), lambda c: c[0]),
    "coefficients": (
        lambda f, **sizes: jf.pure.estimate_coefficients(f, N, SUBSETS, **sizes).values,
        lambda c: c[np.array([sum(1 << i for i in subset) for subset in SUBSETS])],
    ),
    "influences": (lambda f, **sizes: jf.pure.influences(f, N, **sizes), lambda c: c**2 @ MEMBERS),
    "stability": (
        lambda f, **sizes: jf.pure.noise_stability(f, N, RHOS, **sizes),
        lambda c: np.float32(RHOS[:, None] ** MEMBERS.sum(axis=1)[None]) @ c**2,
    ),
    "sketch": (lambda f, key, samples: jf.pure.sketch(f, N, N, key=key), lambda c: c),
}
every_form = pytest.mark.parametrize("name", FORMS)


def loss(name, samples):
    return lambda w, key=0: (
        FORMS[name][0](Partial(network, w), key=key, samples=samples) ** 2
    ).sum()


@every_form
def test_values_and_gradients_approach_the_exact_ones(name, each_form):
    value, gradient = jax.jit(jax.value_and_grad(loss(name, 300_001)))(WEIGHTS)
    exact = jax.value_and_grad(lambda w: (FORMS[name][1](coefficients(w)) ** 2).sum())(WEIGHTS)
    np.testing.assert_allclose(value, exact[0], rtol=0.03)
    gradient, truth = ravel_pytree(gradient)[0], ravel_pytree(exact[1])[0]
    assert np.linalg.norm(gradient - truth) <= 0.03 * np.linalg.norm(truth)


@every_form
@pytest.mark.parametrize("samples", [50, 20_001])
def test_finite_differences(name, samples):
    flat, unflatten = ravel_pytree(WEIGHTS)
    step = jax.jit(jax.value_and_grad(lambda w: loss(name, samples)(unflatten(w))))
    for direction in np.float32(rng.normal(size=(3, len(flat)))):
        slope = (step(flat + 1e-3 * direction)[0] - step(flat - 1e-3 * direction)[0]) / 2e-3
        np.testing.assert_allclose(step(flat)[1] @ direction, slope, rtol=0.02, atol=2e-3)


@every_form
def test_a_closure_under_eager_grad_and_vmap_agrees_with_a_pytree(name):
    def closed(w, key):
        return (FORMS[name][0](lambda x: network(w, x), key=key, samples=64) ** 2).sum()

    keys = jax.random.split(jax.random.key(0), 2)
    mapped = jax.jit(jax.vmap(jax.grad(loss(name, 64)), (None, 0)))(WEIGHTS, keys)
    value, gradient = jax.value_and_grad(closed)(WEIGHTS, keys[1])
    np.testing.assert_allclose(gradient[0], mapped[0][1], rtol=1e-4, atol=1e-5)
    np.testing.assert_allclose(value, closed(WEIGHTS, keys[1]), rtol=1e-5)


@pytest.mark.parametrize("name", ["coefficients", "influences", "stability"])
def test_memory_does_not_grow_with_the_samples(name):
    def memory(samples):
        step = jax.jit(jax.grad(loss(name, samples))).lower(WEIGHTS)
        return step.compile().memory_analysis().temp_size_in_bytes

    few = 2**16 if is_cpu() else 2**23  # several whole chunks
    assert memory(64 * few) <= 1.1 * memory(few)


def test_a_custom_gradient_inside_f_is_kept():
    def total(w):  # the straight-through estimator
        f = lambda x: x[0] * (w + jax.lax.stop_gradient(jnp.round(w) - w))  # noqa: E731
        return jf.pure.influences(lambda x: doubled(f(x)), 2, key=0, samples=20_000).sum()

    doubled = jax.custom_vjp(lambda y: y)
    doubled.defvjp(lambda y: (y, None), lambda _, g: (2 * g,))
    assert jax.grad(total)(2.8) == pytest.approx(12)


def test_many_variables_and_many_subsets_go_in_parts():
    w = jnp.linspace(0, 1, 9000, dtype=jnp.float32)
    step = jax.value_and_grad(
        lambda w: jf.pure.influences(lambda x: w @ x, 9000, key=0, samples=1).sum()
    )
    value, gradient = step(w)
    np.testing.assert_allclose(value, w @ w, rtol=1e-4)
    np.testing.assert_allclose(gradient, 2 * w, atol=0.01)
    subsets = [(i, j) for i in range(50) for j in range(i)]

    def last(w):
        f = lambda x: w * x[48] * x[49]  # noqa: E731
        return jf.pure.estimate_coefficients(f, 50, subsets, key=0, samples=8000).values[-1]

    assert jax.value_and_grad(last)(0.5) == (0.5, 1)


def test_a_sketch_hashes_the_spectrum():
    h = jf.Spectrum.from_dict({(0, 40): 0.5, (7, 33): -0.25}, 41)
    sketches = jax.vmap(lambda key: jf.pure.sketch(h, 41, 3, key=key))
    norms = np.abs(sketches(jax.random.split(jax.random.key(0), 4000))).sum(axis=1)
    assert set(norms.tolist()) == {0.25, 0.75}
    assert np.mean(norms == 0.25) == pytest.approx(1 / 16, abs=0.012)  # one bucket, opposite signs
    assert sorted(np.abs(jf.pure.sketch(h, 41, 15, key=0)))[-3:] == [0, 0.25, 0.5]
    assert abs(jf.pure.sketch(h, 41, 0, key=0)).tolist() in ([0.25], [0.75])
    with pytest.raises(ValueError, match="bits"):
        jf.pure.sketch(lambda x: x[0], 3, 4, key=0)


def test_random_targets_and_traced_correlations():
    f = jf.from_random(lambda x, key: x[0] + jax.random.normal(key, (), jnp.float32))
    np.testing.assert_allclose(jf.pure.influences(f, 2, key=0, samples=20_000), [1, 0], atol=0.04)
    at = jax.jit(lambda rho: jf.pure.noise_stability(f, 2, rho, key=0, samples=40_000))
    assert at(0.5) == pytest.approx(0.5, abs=0.04)
    assert np.isnan(at(1.5))
    with pytest.raises(ValueError, match="no gradient in rho"):
        jax.grad(at)(0.5)


H = jf.Spectrum.from_dict({(): 0.3, (1,): -0.5, (0, 35): 0.2, (1, 2, 39): 0.7}, 40)
MEASURES = {
    "influences": jf.Spectrum.influences,
    "degrees": lambda h: h.weight_by_degree()[:4],
    "l1": jf.Spectrum.l1_norm,
    "stability": lambda h: h.noise_stability(RHOS),
    "shapley": jf.Spectrum.shapley_values,
    "banzhaf": jf.Spectrum.banzhaf_values,
    "scaled": lambda h: (-(3 * h) / 2).influences(),
}


@pytest.mark.parametrize("measure", MEASURES.values(), ids=MEASURES)
def test_the_measures_of_a_spectrum_under_jit_and_grad(measure):
    def of(values):
        return measure(dataclasses.replace(H, values=values))

    np.testing.assert_allclose(jax.jit(measure)(H), measure(H), atol=1e-6)
    slopes = [(of(H.values + step) - of(H.values - step)) / 2e-4 for step in 1e-4 * np.eye(4)]
    np.testing.assert_allclose(jax.jacrev(of)(jnp.float32(H.values)).T, slopes, atol=1e-5)
    whole = jax.grad(lambda h: jnp.sum(measure(h)), allow_int=True)(H)
    np.testing.assert_allclose(whole.values, np.reshape(slopes, (4, -1)).sum(axis=1), atol=1e-5)


def test_traced_degrees_and_a_gradient_in_rho():
    assert jax.jit(jf.Spectrum.weight_by_degree)(H).shape == (41,)
    assert jax.grad(H.noise_stability)(0.0) == 0.25
    assert jax.grad(H.noise_stability)(-1.0) == pytest.approx(0.25 - 0.08 + 1.47)
    assert type(H.noise_stability(0.5)) is type(H.l1_norm()) is float


def test_arithmetic():
    g = jf.Spectrum.from_dict({(1,): 0.5, (3,): 2}, 40)
    assert (H + g).to_dict() == {(3,): 2, (1, 2, 39): 0.7, (): 0.3, (0, 35): 0.2}
    assert (H - g)[(1,)] == -1
    assert len(H - H) == len(0 * H) == 0
    assert 2 * H == H * 2 == np.float32(2) * H == jnp.float32(2) * H == sum([H, H]) == -(H / -0.5)
    with pytest.raises(ValueError, match="40 and 3 variables"):
        H + jf.Spectrum.from_dict({}, 3)
    with pytest.raises(ValueError, match="names"):
        H - jf.Spectrum.from_dict({}, 40, names=range(40))
    with pytest.raises(ValueError, match="outside jit"):
        jax.jit(lambda h: h + h)(H)
    with pytest.raises(ValueError, match="finite"):
        H * np.inf
    for operation in operator.add, operator.sub, operator.mul:
        for other in "1", np.ones(2), None:
            with pytest.raises(TypeError):
                operation(H, other)


def test_a_number_is_a_constant_function():
    assert (H + 1).to_dict() == H.to_dict() | {(): 1.3}
    assert 1 + H == H + np.float32(1) == jnp.float32(1) + H == H - -1 == 1 - -H
    assert () not in H - 0.3
    with pytest.raises(ValueError, match="finite"):
        H + np.nan


@pytest.mark.parametrize("terms", [0, 5, 200], ids=["none", "by pairs", "by a table"])
def test_a_product_is_that_of_the_functions(terms):
    used, rng = np.array([0, 5, 31, 32, 40, 63, 64, 69]), np.random.default_rng(terms)
    h, g = (
        jf.Spectrum.from_dict({tuple(used[row < 0].tolist()): rng.normal() for row in rows}, 70)
        for rows in (rng.permutation(cube(8))[:terms] for _ in range(2))
    )
    x = np.ones((256, 70))
    x[:, used] = cube(8)
    truth = polynomial(h.to_dict(), x) * polynomial(g.to_dict(), x)
    np.testing.assert_allclose(polynomial((h * g).to_dict(), x), truth, atol=1e-9)
    with pytest.raises(ValueError, match="70 and 40 variables"):
        h * H


def test_a_product_of_dense_spectra_is_quick_and_leaves_no_rounding():
    h = jf.exact_spectrum(jf.functions.majority(17), 17) / 3
    assert (h * h).to_dict() == pytest.approx({(): 1 / 9})
    wide = jf.Spectrum.from_dict(dict.fromkeys(itertools.combinations(range(150), 2), 1.0), 150)
    with pytest.raises(ValueError, match=r"124,880,625 pairs.*h\.top"):
        wide * wide


def test_off_the_cube_a_traced_point_gives_nan_and_a_gradient_raises():
    h = jf.Spectrum.from_dict({(0,): 1, (0, 1): 2}, 2)
    np.testing.assert_array_equal(jax.jit(h)(jnp.float32([[0.5, 0], [1, -1]])), [np.nan, -1])
    for call in jax.grad(h), jax.jit(jax.grad(h)), jax.grad(jax.jit(h)):
        with pytest.raises(ValueError, match=r"h\.multilinear"):
            call(jnp.ones(2))
    scaled = jax.grad(lambda w: w * h(jnp.sign(w * jnp.ones(2))))
    assert scaled(2.0) == jax.jit(scaled)(2.0) == 3


def test_the_multilinear_extension():
    x = np.float32(rng.normal(size=(2, 3, 40)))
    truth = polynomial(H.to_dict(), x.reshape(6, 40)).reshape(2, 3)
    np.testing.assert_allclose(H.multilinear(x), truth, atol=1e-5)
    np.testing.assert_allclose(jax.jit(jf.Spectrum.multilinear)(H, x), truth, atol=1e-5)
    np.testing.assert_allclose(jax.grad(H.multilinear)(jnp.zeros(40)), H.banzhaf_values() / -2)
    assert jf.Spectrum.from_dict({}, 2).multilinear([0.5, 1]) == 0
    dense, x = jf.exact_spectrum(lambda x: jnp.sin(x @ jnp.arange(1.0, 12)), 11), cube(11)[:500]
    np.testing.assert_allclose(dense.multilinear(x), dense(x), atol=1e-4)
