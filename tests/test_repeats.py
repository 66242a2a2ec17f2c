"""A function that gives one point two values is refused, and one that only rounds is not."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxfourier as jf
from tests.helpers import compilations

CALLS = {
    "table": lambda f: jf.heavy_coefficients(f, 8, 0.2, key=0, bound=9),
    "heavy": lambda f: jf.heavy_coefficients(f, 32, 0.2, key=0, bound=9),
    "prefix": lambda f: jf.kushilevitz_mansour(f, 8, 0.4, key=0, bound=9, samples=99),
    "exact": lambda f: jf.exact_spectrum(f, 8),
    "estimate": lambda f: jf.estimate_coefficients(f, 8, [()], key=0, epsilon=0.1, bound=9),
    "restriction": lambda f: jf.estimate_restriction(f, 8, 7, (), [1], key=0, epsilon=0.1, bound=9),
    "energy": lambda f: jf.prefix_energy(f, 8, 1, (), key=0, epsilon=2, bound=9),
    "learn": lambda f: jf.learn(f, 32, 0.1, key=0),
    "learn the table": lambda f: jf.learn(f, 8, 0.1, key=0),
    "learn from examples": lambda f: jf.learn(f, 32, 0.1, key=0, budget=300),
    "low degree": lambda f: jf.learn_low_degree(f, 8, 0.1, key=0),
}
every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
REFUSED = "does not repeat itself.*evaluation mode.*imputer.*noise"


def normalised(x):
    hidden = x[:, 0] + x[:, 1] * x[:, 2]
    return (hidden - hidden.mean()) / (hidden.var() + 1e-5) ** 0.5


def by_callback(fn):
    scalar = jax.ShapeDtypeStruct((), jnp.float32)

    def rows(x):
        return fn(np.atleast_2d(x)).astype(np.float32).reshape(x.shape[:-1])

    return lambda x: jax.pure_callback(rows, scalar, x, vmap_method="expand_dims")


@every_call
def test_fresh_noise_and_batch_statistics_are_refused(call):
    rng = np.random.default_rng(0)
    for f in (
        jf.from_numpy(lambda x: x[:, 0] + rng.normal(0, 0.5, len(x))),
        jf.from_numpy(normalised),
        jf.from_batched(normalised),
    ):
        with pytest.raises(ValueError, match=REFUSED):
            call(f)


@pytest.mark.parametrize(
    "wrap",
    [
        jax.jit,
        lambda f: jf.from_bits(lambda b: f(1.0 - 2 * b.astype(jnp.float32))),
        lambda f: jf.functions.noisy(f, 0.1, key=0),
        lambda f: jf.from_batched(jax.vmap(f)),
        lambda f: lambda x: jax.vmap(f)(jnp.stack([x, -x])).sum(),
        lambda f: jf.from_random(lambda x, key: f(x) * jax.random.uniform(key)),
    ],
)
def test_batch_statistics_are_found_inside_other_functions(wrap):
    with pytest.raises(ValueError, match=REFUSED):
        CALLS["estimate"](wrap(jf.from_batched(normalised)))


def test_a_pure_form_refuses_batch_statistics():
    with pytest.raises(ValueError, match=REFUSED):
        jax.jit(lambda: jf.pure.exact_spectrum(jf.from_batched(normalised), 4))()


def test_a_batched_function_may_sit_inside_a_random_one():
    g = jf.from_batched(lambda x: x[:, 3])
    f = jf.from_random(lambda x, key: g(x) * jax.random.uniform(key))
    assert jf.heavy_coefficients(f, 8, 0.2, key=0).spectrum[(3,)] == pytest.approx(0.5, abs=0.05)


def test_a_noisy_callback_is_refused():
    rng = np.random.default_rng(0)
    with pytest.raises(ValueError, match=REFUSED):
        CALLS["heavy"](by_callback(lambda x: x[:, 0] + rng.uniform()))


@pytest.mark.parametrize("n", [3, 12])
@pytest.mark.parametrize(
    "noise",
    [
        lambda rng, rows: np.where(rng.random(rows) < 0.2, -1, 1),
        lambda rng, rows: rng.choice([-1, 1]),
        lambda rng, rows: rng.uniform(0.5, 1),
    ],
    ids=["a coin for each row", "a coin for each batch", "a number for each batch"],
)
def test_over_many_seeds(noise, n):
    for rng in map(np.random.default_rng, range(20)):
        f = jf.from_numpy(lambda x, rng=rng: x[:, 0] * noise(rng, len(x)))
        with pytest.raises(ValueError, match=REFUSED):
            jf.heavy_coefficients(f, n, 0.2, key=0)


def test_an_imputer_that_samples_on_each_call_is_refused():
    shapiq, rng = pytest.importorskip("shapiq"), np.random.default_rng(0)
    data = rng.normal(size=(200, 5)) @ rng.normal(size=(5, 5))
    game = shapiq.imputer.GaussianImputer(lambda rows: rows.sum(axis=1), data, data[0])
    with pytest.raises(ValueError, match=REFUSED):
        jf.learn(game, 5, 0.01, key=0)


@every_call
def test_last_bits_that_vary_with_the_batch_pass(call):
    def model(x):
        return (x[:, 0] - 0.3 * x[:, 1]) * np.float32(1 + 2e-5 * (len(x) % 3))

    for wrap in jf.from_numpy, jf.from_batched:
        assert call(wrap(model)) is not None


def test_half_precision_passes_where_it_is_harmless():
    def model(x):
        return 0.6 * x[:, 0] + 2**-9 * (len(x) % 2)

    assert jf.heavy_coefficients(jf.from_numpy(model), 8, 0.05, key=0).certified
    with pytest.raises(ValueError, match=REFUSED):
        jf.heavy_coefficients(jf.from_numpy(model), 8, 0.005, key=0)


def test_a_function_that_squeezes_its_output_takes_one_row():
    assert list(jf.exact_spectrum(jf.from_numpy(lambda x: x[:, 1:2].squeeze()), 3)) == [(1,)]


@pytest.mark.parametrize("budget", [256, 300, 1000])
@pytest.mark.parametrize(
    "call",
    [
        lambda f, budget: jf.heavy_coefficients(f, 8, 0.1, key=0, budget=budget),
        lambda f, budget: jf.learn(f, 8, 0.01, key=0, budget=budget),
    ],
)
def test_a_budget_with_no_room_for_the_audit_certifies_nothing_and_tells_what_would(call, budget):
    f = jf.from_numpy(lambda x: x[:, 0])
    result = call(f, budget)
    assert (result.spectrum.to_dict(), result.certified) == ({(0,): 1}, False)
    assert result.queries <= min(budget, 256 + budget / 20)
    enough = budget + int(result.reason.split("raise budget by ")[1].replace(",", ""))
    assert [call(f, enough + more).certified for more in (-57, 0)] == [False, True]
    assert call(jf.from_batched(lambda x: x[:, 0]), budget).certified  # its audit asks nothing


def test_checkpoints_of_a_batched_model_share_the_check():
    def run(weights):
        return list(jf.exact_spectrum(jf.from_batched(lambda x: x @ weights), 5))

    run(np.ones(5, np.float32))
    with compilations() as compiled:
        assert run(np.eye(5, dtype=np.float32)[2]) == [(2,)]
    assert compiled == []


def test_a_search_that_keeps_failing_ends():
    for rng in map(np.random.default_rng, range(4)):
        # The noise starts once the first check has passed.
        gains = itertools.chain([1.0] * 12, iter(functools.partial(rng.uniform, -1, 1), None))
        f = jf.from_numpy(lambda x, gains=gains: x[:, 0] * next(gains))
        found = jf.heavy_coefficients(f, 32, 0.2, key=0)
        assert found.outcome is jf.Outcome.FAILED_TEST
        assert found.queries < 10 * jf.predict_cost(32, 0.2).queries
