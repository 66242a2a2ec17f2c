"""The kernels in the forms that a GPU and a TPU get: run on the CPU, and lowered for both."""

import gc
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export

import jaxfourier as jf
from jaxfourier import functions, pure
from jaxfourier._kernels import sketch
from jaxfourier._kernels.compiler import Kernel
from jaxfourier._kernels.device import Device
from jaxfourier._search.hashed import codes, convolutional, folds
from jaxfourier.benchmark import workloads
from jaxfourier.benchmark.workloads import SEARCH_CASES
from tests.helpers import (
    brute_force,
    codewords,
    cube,
    meets_guarantee,
    planted,
    polynomial,
    uniform,
)

LOWERING = {"gpu": "cuda", "tpu": "tpu"}


@pytest.fixture(params=LOWERING)
def platform(request, shape_for):
    shape_for(request.param)
    return request.param


@pytest.mark.parametrize("name", SEARCH_CASES)
def test_the_benchmark_cases_are_right(name, shape_for):
    shape_for("gpu")
    build, theta = SEARCH_CASES[name]
    workload = build()
    found = jf.heavy_coefficients(workload.f, workload.n, theta, key=0, budget=10**7)
    assert meets_guarantee(workload, found, theta)


@pytest.mark.parametrize("search", [jf.heavy_coefficients, jf.kushilevitz_mansour])
def test_both_searches_are_right(search, platform):
    for workload in planted(70, [0.4, 0.35], 0), workloads.bent(40, 1):
        assert meets_guarantee(workload, search(workload.f, workload.n, 0.3, key=0), 0.3)


def test_a_table_of_several_blocks(shape_for):
    shape_for("gpu")
    workload = planted(40, [0.005], 0)
    assert meets_guarantee(workload, jf.heavy_coefficients(workload.f, 40, 0.0045, key=0), 0.0045)


def test_the_pure_search_is_right(platform):
    workload = planted(200, [0.3, 0.3], 0)
    found = pure.heavy_coefficients(workload.f, 200, 0.25, key=0, capacity=64, rounds=3)
    assert found.to_spectrum().to_dict() == pytest.approx(workload.truth, abs=0.08)


@pytest.mark.parametrize("n", [9, 300])
def test_estimates_and_predictions_are_right(n, platform):
    terms = {(): 0.1, (1, n - 1): -0.4, tuple(range(n)): 0.25}
    h, x = jf.Spectrum.from_dict(terms, n), uniform(9000, n)
    np.testing.assert_allclose(h(x), polynomial(terms, x), atol=1e-6)
    found = jf.estimate_coefficients(h, n, [*terms, (0,)], key=0, epsilon=0.02)
    assert found.spectrum.to_dict() == pytest.approx(terms | {(0,): 0}, abs=0.02)


def test_the_whole_table_and_the_learners_are_right(platform):
    table = np.random.default_rng(0).normal(size=2**9).astype(np.float32)
    spectrum = jf.exact_spectrum(jf.from_table(table), 9)
    assert spectrum.to_dict() == pytest.approx(brute_force(table), abs=1e-6)
    f, x = functions.random_tree(30, 8, key=0), uniform(2000, 30)
    y = np.asarray(jax.vmap(f)(x))
    for learned in jf.learn(f, 30, 0.02, key=0), jf.fit(x[:1000], y[:1000], key=0):
        assert np.mean(learned.predict(x[1000:]) != y[1000:]) <= 0.02


@pytest.mark.parametrize("length", [1, 66, 160, 161, 500, 640])
def test_windows_decode_as_well_as_the_whole_message(length):
    rng, longest, lanes = np.random.default_rng(length), 640, 256
    message = rng.integers(0, 2, (length, lanes))
    code = codes.Code.coded(length, False, 12)
    word = codewords(message, code.shifts(length)) * rng.choice([-1, 1], lanes)
    soft = 100 * rng.normal(size=(4 * longest + 64, lanes))  # what lies past the word is junk
    noise = code.snr(length) ** -0.5
    soft[: len(word)] = word + noise * rng.normal(size=word.shape)

    def wrong(platform):
        arguments = soft.astype(np.float32), np.int32(length), np.int32(len(word))
        decode = jax.jit(convolutional.decode, static_argnums=(3, 4))
        read = decode(*arguments, longest, Device(platform, 0))
        return (np.asarray(read)[:length] != message).any(axis=0).sum()

    assert wrong("cpu") <= lanes / 10
    assert wrong("gpu") <= wrong("cpu") + 3


def test_an_accelerator_decodes_with_no_loop_of_unknown_length():
    def loops(platform):
        decode = jax.make_jaxpr(convolutional.decode, static_argnums=(3, 4))
        text = str(decode(jnp.zeros((672, 4)), 300, 616, 320, Device(platform, 0)))
        return text.count("while["), text.count("scan[")

    assert (loops("cpu"), loops("gpu")) == ((2, 0), (0, 2))


def check_lowering(jitted, platform, *arguments):
    text = export.export(jitted, platforms=[LOWERING[platform]])(*arguments).mlir_module()
    products = re.findall(r"stablehlo\.dot_general.*f32", text)
    assert all("[HIGHEST, HIGHEST]" in line for line in products)
    assert not re.search(r"tensor<[\dx]*f64>", text)
    return len(products)


def test_every_kernel_lowers_in_32_bits_with_full_precision(platform, monkeypatch):
    launched, real = {}, Kernel.__call__

    def spy(kernel, *arguments):
        launched[kernel] = jax.tree.map(np.array, arguments)
        return real(kernel, *arguments)

    monkeypatch.setattr(Kernel, "__call__", spy)
    assert jf.heavy_coefficients(functions.parity(200), 200, 0.5, key=0).certified
    assert jf.heavy_coefficients(lambda x: x[:2], 200, 0.5, key=0).certified
    jf.fit(cube(6), cube(6).max(axis=1), key=0)
    assert jf.heavy_coefficients(planted(200, [0.5], 0).f, 200, 0.4, key=0).certified
    table, device = jnp.zeros((2**20, 32)), Device.current()  # too large to copy
    table = sketch.transform(table, sketch.Cosets(None, None, 3, 1, 32), Device(platform, 2**30))
    folds.of_table(table[:64], np.int32(32), np.int32(5), device)
    kernels = {item for item in gc.get_objects() if type(item) is Kernel}
    assert kernels == set(launched)
    assert sum(check_lowering(k._plain, platform, *a) for k, a in launched.items()) >= 5


def weighted(x):
    return np.linspace(-1, 1, len(x), dtype=np.float32) @ x


CIRCUIT = functions.random_circuit(9, 5, 2, key=0)
PURE_FORMS = {
    "hashed": lambda key: pure.heavy_coefficients(
        weighted, 200, 0.1, key=key, capacity=512, rounds=2
    ),
    "prefix": lambda key: pure.kushilevitz_mansour(
        weighted, 200, 0.1, key=key, capacity=16, samples=999
    ),
    "estimators": lambda key: (
        pure.learn_low_degree(weighted, 20, key=key, degree=3, samples=99),
        pure.estimate_restriction(weighted, 200, 199, (), jnp.ones(1), key=key, samples=99),
        pure.dominant_parity(weighted, 200, key=key, samples=9),
        pure.exact_spectrum(functions.dnf(9, [{0: 1}]), 9),
        pure.exact_spectrum(CIRCUIT, 9),
    ),
}


@pytest.mark.parametrize("name", PURE_FORMS)
def test_the_loop_over_f_lowers_likewise(name, platform):
    assert check_lowering(jax.jit(lambda key: PURE_FORMS[name](key)), platform, jax.random.key(0))
