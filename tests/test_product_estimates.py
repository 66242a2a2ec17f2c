"""Estimators and searches in product spaces, against closed forms and brute force."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from matplotlib.figure import Figure

import jaxfourier as jf
from jaxfourier import Product, functions, pure
from tests import products
from tests.helpers import allowed_failures, compilations, sweep
from tests.products import Table
from tests.test_measures import holds

RHOS = [0, 0.4, 0.9, 1]
TABLES = {
    "unequal": Table.random((3, 4, 5, 20)),
    "dyadic": Table.random((4, 1, 8, 2), even=True),
    "binary": Table.random((2, 1, 2, 2)),
    "rare": Table.biased(lambda x: x[:, :4].min(axis=1) * x[:, 4], 6, 0.01),
}


def checks(table, f, key, **options):
    """Whether each estimator's bounds hold."""
    space, epsilon = table.space, options.get("epsilon", np.inf)
    options |= {"key": key}
    truth = {s: c for s, c in table.coefficients().items() if len(s) <= 2}
    found = jf.estimate_coefficients(f, space, list(truth)[:40], **options)
    assert found.tolerance <= epsilon
    weights = jf.concentration(f, space, **options)
    stability = list(map(table.stability, RHOS))
    return [
        holds(jf.expectation(f, space, **options), [table.mean(table.values)], epsilon),
        holds(jf.influences(f, space, **options), table.influences(), epsilon),
        holds(jf.noise_stability(f, space, RHOS, **options), stability, epsilon),
        holds(weights, np.cumsum(table.by_degree())),
        all(abs(c - truth[s]) <= found.tolerance for s, c in found.spectrum.to_dict().items()),
    ]


@pytest.mark.many_queries
@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("kind", ["f", "on_host"])
def test_tables(name, kind):
    table = TABLES[name]
    assert checks(table, getattr(table, kind), 0, epsilon=0.02) == [True] * 5


@pytest.mark.many_queries
@pytest.mark.parametrize("name", sweep(TABLES, "unequal"))
@pytest.mark.parametrize("options", [{"samples": 4000}, {"epsilon": 0.03}], ids=str)
def test_tables_with_no_bound(name, options):
    table = TABLES[name]
    assert checks(table, table.f, 0, bound=None, delta=1e-4, **options) == [True] * 5


@pytest.mark.slow
@pytest.mark.many_queries
@pytest.mark.parametrize("name", ["unequal", "rare"])
@pytest.mark.parametrize("options", [{"samples": 300}, {"epsilon": 0.1}], ids=str)
def test_bounds_fail_no_more_often_than_delta(name, options):
    table, f = TABLES[name], TABLES[name].f
    held = np.array([checks(table, f, key, delta=0.2, **options) for key in range(100)])
    assert (~held).sum(axis=0).max() <= allowed_failures(100, 0.2)


@pytest.mark.many_queries
@pytest.mark.parametrize(
    ("f", "p", "truth"),
    [
        (functions.majority(101), 0.47, products.majority(101, 0.47)),
        (functions.tribes(3, 15), 0.3, products.tribes(3, 15, 0.3)),
        (functions.tribes(1, 70), 0.01, products.tribes(1, 70, 0.01)),
    ],
    ids=["majority", "tribes", "rare"],
)
def test_closed_forms(f, p, truth):
    space, (mean, influence) = Product.biased(f.n, p), truth
    assert holds(jf.expectation(f, space, key=0, epsilon=0.01), [mean], 0.01)
    measured = jf.influences(f, space, key=0, epsilon=influence / 8)
    assert measured.certified
    assert holds(measured, [influence] * f.n, influence / 8)
    assert holds(jf.noise_stability(f, space, [0, 1], key=0, epsilon=0.02), [mean**2, 1], 0.02)
    # A monotone f has the coefficient Inf/σ at each variable.
    found = jf.estimate_coefficients(f, space, [(0,), (f.n - 1,)], key=0, epsilon=0.01)
    np.testing.assert_allclose(
        found.spectrum.values, influence / np.sqrt(4 * p * (1 - p)), atol=0.01
    )


def test_the_influence_of_a_rare_bit_costs_no_more_than_that_of_a_fair_one():
    f = functions.parity(8, (0, 1))
    rare = jf.influences(f, Product.biased(8, 0.01), key=0, epsilon=0.0396 * 0.05)
    assert rare.queries <= 1.2 * jf.influences(f, 8, key=0, epsilon=0.05).queries
    assert holds(rare, [0.0396] * 2 + [0] * 6)


@pytest.mark.parametrize("p", [0, 1])
def test_bits_that_never_vary(p):
    f, space = functions.parity(3), Product.biased(3, p)
    assert jf.expectation(f, space, key=0, samples=9999).values[0] == pytest.approx(1 - 2 * p)
    assert jf.influences(f, space, key=0, epsilon=0.01).values.tolist() == [0] * 3
    assert jf.exact_spectrum(f, space).to_dict() == {(): 1 - 2 * p}
    assert list(jf.estimate_coefficients(f, space, [(), (0,)], key=0, samples=99).spectrum) == [()]
    assert jf.learn_low_degree(f, space, 0.1, key=0).certified


@pytest.mark.parametrize("levels", [[], [["a"], ["b"]]])
def test_a_space_of_one_point(levels):
    space = Product.of(levels)
    for f in lambda x: 0.5, jf.from_numpy(lambda x: np.full(len(x), 0.5)):
        assert jf.exact_spectrum(f, space).to_dict() == {(): 0.5}
        assert not jf.influences(f, space, key=0, samples=64, bound=None).values.any()
        assert jf.heavy_coefficients(f, space, 0.1, key=0).spectrum.to_dict() == {(): 0.5}
        assert jf.learn(f, space, 0.1, key=0).spectrum.to_dict() == {(): 0.5}


@pytest.mark.many_queries
def test_random_batched_and_many_outputs_with_names():
    space = Product.of({f"v{i}": range(5) for i in range(70)}, {"v10": [0.6, 0.1, 0.1, 0.1, 0.1]})

    def both(x):
        return jnp.stack([x[..., 10] == 0, x[..., 69] == 4], axis=-1).astype(jnp.float32)

    noisy = jf.from_random(lambda x, key: both(x) - jax.random.uniform(key, (), jnp.float32))
    for f in noisy, jf.from_batched(both):
        first, second = jf.influences(f, space, key=0, epsilon=0.02)
        assert first.names[10] == "v10"
        assert holds(first, 0.24 * np.eye(70)[10]) & holds(second, 0.16 * np.eye(70)[69])
    found = jf.estimate_coefficients(noisy, space, [(10,), (69,)], key=0, epsilon=0.01)
    assert found[0].spectrum.weights() == pytest.approx({(10,): 0.24, (69,): 0}, abs=0.02)


def test_a_host_function_gets_positions_and_no_point_twice(tmp_path):
    asked, table = [], Table.random((3, 5), even=True)

    def f(x):
        assert x.dtype == np.int32
        asked.extend(map(tuple, x.tolist()))
        return table.values[tuple(x.T)]

    target = jf.from_numpy(f, cache=tmp_path / "cache")
    assert jf.influences(target, table.space, key=0, epsilon=0.01).queries < 15 * 10
    assert set(asked) == set(itertools.product(range(3), range(5)))
    assert jf.exact_spectrum(target, table.space) == jf.exact_spectrum(table.on_host, table.space)


@pytest.mark.many_queries
def test_the_audit_weighs_a_point_by_its_uses():
    """Two thirds of the answers are from one point, which is one of thousands that were asked."""
    seen = []

    def f(x):
        is_usual = (x > 0).all(axis=1)
        values = np.where(is_usual & bool(seen), 0.9, 1.0)
        seen.extend(is_usual[is_usual])
        return values * x[:, 0]

    for key in range(5):
        seen.clear()
        with pytest.raises(ValueError, match="does not repeat itself"):
            jf.expectation(jf.from_numpy(f), Product.biased(400, 0.001), key=key, epsilon=0.02)


def test_the_audit_of_a_table_weighs_its_points_too():
    rng, space = np.random.default_rng(0), Product.biased(13, 0.001)

    def f(x):
        return np.where((x > 0).all(axis=-1), rng.choice([-1, 1], x.shape[:-1]), x[..., 0]).astype(
            np.float32
        )

    def called_back(x):
        return jax.pure_callback(
            f, jax.ShapeDtypeStruct((), np.float32), x, vmap_method="expand_dims"
        )

    for target, key in itertools.product([jf.from_numpy(f), called_back], range(3)):
        with pytest.raises(ValueError, match="does not repeat itself"):
            jf.learn(target, space, 0.05, key=key)


def test_a_gap_between_two_answers_counts_by_the_size_of_the_basis_function():
    rng = np.random.default_rng(0)
    f = jf.from_numpy(lambda x: x[:, 0] / 2 + rng.choice([-1e-4, 1e-4], len(x)))
    found = jf.estimate_coefficients(f, Product.biased(30, 0.01), [(0,)], key=0, epsilon=0.02)
    assert found.tolerance > 0.02 + 9 * 0.8e-4


def test_many_variables_take_independent_points():
    """Among 256 of Sobol's, the last variable would move with the one that redraws it."""
    space = Product.of(["ACGT"] * 160)
    measured = jf.influences(lambda x: x[159] // 2, space, key=0, samples=256, bound=None)
    assert holds(measured, 0.25 * np.eye(160)[159])


def test_a_negative_correlation_raises():
    for form in jf.noise_stability, pure.noise_stability:
        with pytest.raises(ValueError, match="from 0 to 1"):
            form(jnp.min, Product.biased(3, 0.4), [0.5, -0.5], key=0, samples=9)


def test_another_p_compiles_nothing():
    def measure(p):
        return jf.influences(jnp.min, Product.biased(9, p), key=0, samples=999)

    measure(0.3)
    with compilations() as seen:
        measure(0.1)
    assert not seen


@pytest.mark.many_queries
def test_quasi_random_points_err_far_less_and_their_intervals_hold():
    table = Table.random((3, 4, 5), seed=1)
    f, truth = table.f, table.influences()

    def runs(bound):
        return [jf.influences(f, table.space, key=k, samples=1024, bound=bound) for k in range(30)]

    quasi, independent = runs(None), runs(1)
    errors = [np.std([each.values - truth for each in way]) for way in (quasi, independent)]
    assert errors[0] < errors[1] / 2
    assert all(holds(each, truth) for each in quasi)
    np.testing.assert_allclose(np.mean([each.values for each in quasi], 0), truth, atol=errors[0])


@pytest.mark.many_queries
def test_a_threshold_curve_is_one_vmap():
    f, ps = functions.majority(21), np.float32([0, 0.01, 0.4, 0.5, 0.7, 1, 1.5])

    def measures(p):
        space, options = Product.biased(21, p), {"key": 0, "samples": 20_000}
        return (
            pure.expectation(f, space, **options),
            pure.influences(f, space, **options).mean(),
            pure.noise_stability(f, space, 0, **options),
        )

    measured = np.array(jax.jit(jax.vmap(measures))(ps))
    mean, influence = products.majority(21, ps[:-1].astype(float))
    np.testing.assert_allclose(measured[:, :-1], [mean, influence, mean**2], atol=0.025)
    assert np.isnan(measured[:, -1]).all()


@pytest.mark.many_queries
def test_the_pure_forms_on_letters_with_traced_chances():
    table, options = TABLES["unequal"], {"key": 0, "samples": 40_000}

    @jax.jit
    def measures(f, chances):
        space = Product.of(table.space.levels, chances)
        return pure.influences(f, space, **options), pure.noise_stability(f, space, RHOS, **options)

    influences, stability = measures(table.f, table.chances)
    np.testing.assert_allclose(influences, table.influences(), atol=0.01)
    np.testing.assert_allclose(stability, list(map(table.stability, RHOS)), atol=0.01)
    truth = table.coefficients()
    low = pure.learn_low_degree(table.f, table.space, degree=2, **options)
    again = jax.jit(
        lambda words: pure.estimate_coefficients(table.f, table.space, words, **options)
    )
    for h in low, again(low.words):
        wanted = {s: c for s, c in truth.items() if len(s) <= 2}
        assert h.to_spectrum().to_dict() == pytest.approx(wanted, abs=0.02)
    np.testing.assert_allclose(low(table.points), low.to_spectrum()(table.points), atol=1e-4)


def test_a_gradient_in_p_raises_and_one_in_f_does_not():
    def energy(w, p, form):
        return form(lambda x: w * x[0], Product.biased(2, p), key=0, samples=9999).sum()

    def stability(f, space, **options):
        return pure.noise_stability(f, space, 0.5, **options)

    for form in pure.expectation, pure.influences, stability:
        with pytest.raises(ValueError, match="no gradient in their chances"):
            jax.grad(jax.jit(energy, static_argnums=2), 1)(1.0, 0.3, form)
    slope = jax.jit(jax.grad(energy), static_argnums=2)(2.0, 0.3, pure.influences)
    assert float(slope) == pytest.approx(2 * 2 * 0.84, rel=1e-4)
    with pytest.raises(ValueError, match=r"cannot be traced.*pure\.expectation"):
        jax.vmap(lambda p: jf.expectation(jnp.min, Product.biased(2, p), key=0, samples=9))(
            jnp.ones(2)
        )


def motifs(x):
    return ((x[2] == 0) & (x[17] == 3)).astype(jnp.float32) - (x[9] % 2).astype(jnp.float32)


MOTIFS = {(): -7 / 16, (9,): 1 / 2, (2,): 1 / 16, (17,): 1 / 16, (2, 17): 1 / 16}


@pytest.mark.many_queries
@pytest.mark.parametrize("kind", [lambda f: f, lambda f: jf.from_numpy(jax.jit(jax.vmap(f)))])
def test_the_search_on_dna(kind, tmp_path):
    space, path = Product.of(["ACGT"] * 20), tmp_path / "run"
    found = jf.heavy_coefficients(kind(motifs), space, 0.05, key=0, checkpoint=path)
    h, x = found.spectrum, products.draw(space, 200)
    assert (found.certified, len(h), h.space) == (True, 17, space)
    for term, value in h.to_dict().items():
        assert abs(value) == pytest.approx(abs(MOTIFS[tuple(i for i, _ in term)]), abs=0.0125)
    np.testing.assert_allclose(h(x), jax.vmap(motifs)(x), atol=0.05)
    again = jf.heavy_coefficients(kind(motifs), space, 0.05, key=1, checkpoint=path)
    assert set(again.spectrum) == set(h)
    with pytest.raises(ValueError, match="another space"):
        jf.heavy_coefficients(jnp.min, 20, 0.05, key=0, start=h)


@pytest.mark.many_queries
@pytest.mark.parametrize("search", [jf.heavy_coefficients, jf.kushilevitz_mansour])
def test_both_searches_on_mixed_alphabets(search):
    table = TABLES["dyadic"]
    found, truth = search(table.f, table.space, 0.15, key=0), table.coefficients()
    assert found.certified
    assert {s for s, c in truth.items() if abs(c) >= 0.15} <= set(found.spectrum) != set()
    assert all(abs(c - truth[s]) <= 0.15 / 4 for s, c in found.spectrum.to_dict().items())
    jf.plot.frontier(found, Figure().add_subplot())
    if found.tree:
        jf.plot.search_tree(found, Figure().add_subplot())


def test_the_pure_search_on_dna():
    def trial(space):
        return pure.heavy_coefficients(motifs, space, 0.3, key=0, capacity=64, rounds=3)

    assert set(jax.jit(trial)(Product.of(["ACGT"] * 20)).to_spectrum()) == {(), ((9, 1),)}


@pytest.mark.parametrize(
    "space", [Product.biased(3, 0.3), Product.of(["ABC"] * 3), Product.of(["AB"], [[0.2, 0.8]])]
)
def test_the_searches_name_the_calls_that_take_other_spaces(space):
    for search in jf.heavy_coefficients, jf.kushilevitz_mansour:
        with pytest.raises(ValueError, match=r"power of two.*use learn, learn_low_degree"):
            search(jnp.min, space, 0.5, key=0)
