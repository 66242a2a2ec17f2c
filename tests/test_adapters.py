import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

import jaxfourier as jf
from bench.cases.landscapes import read_landscape

TRUTH = {(0, 32): 0.7, (4,): -0.3}
CALLS = {
    "heavy": lambda f: jf.heavy_coefficients(f, 33, 0.6, key=0),
    "prefix": lambda f: jf.kushilevitz_mansour(f, 33, 0.6, key=0),
    "estimate": lambda f: jf.estimate_coefficients(f, 33, TRUTH, key=0, samples=1001),
    "learn": lambda f: jf.learn(f, 33, 0.1, key=0),
    "learn-small": lambda f: jf.learn(f, 33, 0.1, key=0, budget=999),
    "low-degree": lambda f: jf.learn_low_degree(f, 33, 0.1, key=0),
}


def batched(x):
    return 0.7 * x[:, 0] * x[:, 32] - 0.3 * x[:, 4]


@pytest.mark.parametrize("name", CALLS)
def test_a_host_function_gets_exactly_the_rows_that_are_counted(name):
    sizes = []

    def fn(x):
        assert type(x) is np.ndarray
        sizes.append(len(x))
        values = batched(x)
        x[:] = 0  # a careless function must not harm the search
        return values

    result = CALLS[name](jf.from_numpy(fn, batch_size=100))
    assert result.queries == sum(sizes)
    assert max(sizes) <= 100
    assert result.spectrum[0, 32] == pytest.approx(0.7, abs=0.1)
    assert name != "estimate" or 1001 + 32 <= result.queries <= 1001 * 1.06  # with the checks


def test_a_host_function_gives_the_answer_of_its_jax_twin():
    host, device = (CALLS["heavy"](wrap(batched)) for wrap in (jf.from_numpy, jf.from_batched))
    assert host.spectrum.to_dict() == pytest.approx(device.spectrum.to_dict(), abs=1e-5)
    assert host.queries - host.queries_by_phase["checks"] <= device.queries


@pytest.mark.parametrize("name", CALLS)
def test_its_exceptions_arrive_unchanged(name):
    error = KeyError("mine")

    def fn(x):
        raise error

    with pytest.raises(KeyError) as caught:
        CALLS[name](jf.from_numpy(fn))
    assert caught.value is error


def test_misuse_of_a_host_function():
    with pytest.raises(ValueError, match="axis=1"):
        CALLS["heavy"](jf.from_numpy(lambda x: x[:, :2, None]))
    with pytest.raises(ValueError, match="one name for each"):
        CALLS["heavy"](jf.from_numpy(batched, names=["a"]))
    with pytest.raises(ValueError, match="only JAX functions"):
        jf.pure.exact_spectrum(jf.from_numpy(batched), 3)
    with pytest.raises(ValueError, match="leave mesh out"):
        jf.exact_spectrum(jf.from_numpy(batched), 3, mesh=jax.sharding.Mesh(jax.devices(), "d"))


@pytest.mark.parametrize("dtype", [jnp.bfloat16, np.float16])
def test_half_precision(dtype):
    table, expected = np.array([1000, 1000, -500, -500], dtype), {(): 250, (1,): 750}
    for f in (
        jf.from_table(table),
        jf.from_table(jnp.asarray(table)),
        jf.from_numpy(lambda x: (250 + 750 * x[:, 1]).astype(dtype)),
        jf.from_masking(lambda rows: (1000 - rows[:, 1]).astype(dtype), [0, 1500], 0),
        lambda x: (250 + 750 * x[1]).astype(dtype),
        jax.tree_util.Partial(lambda table, x: table[2 * (x[1] < 0).astype(int)], table),
    ):
        assert jf.exact_spectrum(f, 2).to_dict() == expected
    assert jf.fwht(table).tolist() == [1000, 0, 3000, 0]


@pytest.mark.parametrize(
    "f",
    [jf.from_table([0.5]), lambda x: 0.5 + x.sum(), jf.from_numpy(lambda x: np.full(len(x), 0.5))],
    ids=["table", "jax", "host"],
)
def test_no_variables(f, tmp_path):
    results = [
        jf.heavy_coefficients(f, 0, 0.3, key=0),
        jf.kushilevitz_mansour(f, 0, 0.3, key=0),
        jf.estimate_coefficients(f, 0, [()], key=0, epsilon=0.1),
        jf.learn(f, 0, 0.1, key=0),
        jf.learn_low_degree(f, 0, 0.1, key=0),
    ]
    spectrum = jf.exact_spectrum(f, 0)
    assert [(r.certified, r.spectrum.to_dict()) for r in results] == [(True, {(): 0.5})] * 5
    assert (
        spectrum(np.ones((3, 0))).tolist()
        == results[3].predict(np.ones((3, 0))).tolist()
        == [0.5] * 3
    )
    assert (list(results[1].tree), spectrum.shapley_values().tolist()) == ([], [])
    assert jf.concentration(f, 0, key=0, epsilon=0.1).values == pytest.approx([0.25])
    spectrum.save(tmp_path / "h")
    assert jf.Spectrum.load(tmp_path / "h") == spectrum


def test_bits_on_the_host_and_on_the_device():
    expected = {(): 0.25, (0,): -0.25, (1,): -0.25, (0, 1): 0.25}
    for f in (
        jf.from_bits(lambda b: b[0] & b[1]),
        jf.from_bits(jf.from_numpy(lambda b: b[:, 0] & b[:, 1])),
    ):
        assert jf.exact_spectrum(f, 2).to_dict() == expected


def test_masking_a_linear_model_gives_its_known_shapley_values():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 3)), columns=["a", "b", "c"])
    model = LinearRegression().fit(frame, frame @ [1.0, -2.0, 0.5])
    for x in frame.iloc[0], frame.iloc[[0]]:
        spectrum = jf.exact_spectrum(jf.from_masking(model.predict, x, frame.mean()[::-1]), 3)
        assert spectrum.names == ("a", "b", "c")
        np.testing.assert_allclose(
            spectrum.shapley_values(), model.coef_ * (frame.iloc[0] - frame.mean()), atol=1e-5
        )


def test_a_model_that_returns_bool_is_a_game_of_0_and_1():
    f = jf.from_masking(lambda rows: rows.sum(axis=1) > 4, x=[3, 2], baseline=0)
    assert jf.exact_spectrum(f, 2).shapley_values().tolist() == [0.5, 0.5]


def test_masking_an_image():
    f = jf.from_masking(lambda images: images[:, 1, 0], np.arange(4).reshape(2, 2), 0)
    assert jf.exact_spectrum(f, 4).to_dict() == {(): 1, (2,): -1}


def test_the_epistatic_terms_of_the_poelwijk_landscape(data):
    genotypes, brightness = read_landscape(data / "landscapes" / "poelwijk2019.csv")
    table = brightness[np.argsort(genotypes @ (1 << np.arange(13)))]
    spectrum = jf.exact_spectrum(jf.from_table(table), 13)
    published = {
        (): 0.53805,
        (4, 9): 0.23959,
        (2, 4): 0.17776,
        (2, 9): 0.15648,
        (9,): 0.10195,
        (4,): 0.09342,
    }
    assert spectrum.top(6).to_dict() == pytest.approx(published, abs=1e-5)
    assert [len(spectrum.filter(min_magnitude=t)) for t in (0.05, 0.02, 0.01, 0.005)] == [
        6,
        21,
        48,
        121,
    ]


def test_masking_keeps_categories_and_integers():
    frame = pd.DataFrame({"kind": pd.Categorical(["u", "v"]), "count": [1, 5], "size": [0.5, 1.5]})

    def model(rows):
        assert list(rows.dtypes) == list(frame.dtypes)
        return rows["kind"].cat.codes + rows["count"]

    for baseline in frame.iloc[[0]], {"kind": "u", "count": 1, "size": 0.5}:
        f = jf.from_masking(model, frame.iloc[[1]], baseline)
        assert jf.exact_spectrum(f, 3).shapley_values().tolist() == [1, 4, 0]
    with pytest.raises(ValueError, match="lacks the column 'kind'"):
        jf.from_masking(model, frame.iloc[[1]], frame.mean(numeric_only=True))


def test_a_table_that_float32_would_blur_is_refused():
    with pytest.raises(ValueError, match="subtract their mean"):
        jf.from_table(1e9 + np.arange(8.0))
