"""Targets that read their points as packed words."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxfourier as jf
from jaxfourier.benchmark.workloads import Workload
from tests.helpers import brute_force, cube, meets_guarantee, uniform

N, TRUTH = 37, {(3, 36): 0.5, (0, 3, 36): 0.5, (33,): 0.5, (0, 33): -0.5}


def bit(words, i):
    return words[..., i // 32] >> i % 32 & 1


def select(words):
    """The polynomial of TRUTH, for one point or a batch, in JAX or NumPy."""
    return (~bit(words, 0) & (bit(words, 3) ^ bit(words, 36)) | bit(words, 0) & bit(words, 33)) == 1


def guarded(words):
    """A bit past n, or another type, would show in the values."""
    assert (words.dtype, words.shape[-1]) == (np.uint32, 2)
    return select(words) ^ (words[..., 1] >> N - 32 != 0)


KINDS = {
    "jax": lambda: jf.from_words(guarded),
    "batched": lambda: jf.from_words(jf.from_batched(guarded)),
    "random": lambda: jf.from_words(jf.from_random(lambda words, key: guarded(words))),
    "host": lambda: jf.from_words(jf.from_numpy(guarded)),
    "under jit": lambda: jax.jit(jf.from_words(guarded)),
    "on another point": lambda: lambda x: jf.from_words(lambda words: guarded(words ^ mask()))(-x),
}


def mask():
    return np.uint32([2**32 - 1, 2 ** (N - 32) - 1])


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_target_gets_its_words(kind):
    found = jf.heavy_coefficients(KINDS[kind](), N, 0.3, key=0)
    assert found.certified
    assert found.spectrum.to_dict() == pytest.approx(TRUTH, abs=0.075)
    estimated = jf.estimate_coefficients(KINDS[kind](), N, TRUTH, key=0, epsilon=0.05)
    assert estimated.spectrum.to_dict() == pytest.approx(TRUTH, abs=0.05)


@pytest.mark.parametrize("kind", ["jax", "host"])
def test_a_plain_call_takes_signs(kind):
    x, h = uniform(20, N), jf.Spectrum.from_dict(TRUTH, N)
    values = np.array([KINDS[kind]()(point) for point in x])
    np.testing.assert_array_equal(values < 0 if kind == "host" else values, h(x) < 0)


def test_many_outputs_and_the_pure_forms():
    def square(words):
        return words[0] * words[0] >> jnp.arange(3, 6, dtype=jnp.uint32) & 1 == 1

    spectra = jf.exact_spectrum(jf.from_words(square, output_names=["a", "b", "c"]), 6)
    for name, place in zip("abc", range(3, 6), strict=True):
        table = 1 - 2 * (np.arange(64) ** 2 >> place & 1)
        assert spectra[name].to_dict() == brute_force(table)

    def trial(key):
        return jf.pure.estimate_coefficients(KINDS["jax"](), N, TRUTH, key=key, samples=4000).values

    values = jax.jit(jax.vmap(trial))(jax.random.split(jax.random.key(0), 2))
    np.testing.assert_allclose(values[:, :4], [list(TRUTH.values())] * 2, atol=0.06)


@pytest.mark.parametrize(
    ("build", "unpacks"),
    [
        (KINDS["jax"], False),
        (KINDS["random"], False),
        (lambda: jf.functions.random_circuit(N, 30, 3, key=0), False),
        (KINDS["under jit"], True),
    ],
)
def test_the_point_is_never_unpacked(build, unpacks):
    f = build()
    run = jax.jit(
        lambda key: jf.pure.estimate_coefficients(f, N, [()], key=key, samples=224).values
    )
    text = run.lower(jax.random.key(0)).as_text()
    assert (f"224x{N}xf32" in text) == unpacks


@pytest.mark.many_queries
@pytest.mark.parametrize("n", [32, 45])
def test_a_long_search_on_one_or_two_words_finds_the_spectrum_of_a_sum(n):
    def f(words):  # on the first and the last six variables
        return ((words[0] & 63) + (words[-1] >> (n - 6) % 32)) >> 5 & 1 == 1

    rows, variables = np.arange(2**12), np.r_[:6, n - 6 : n]
    values = jf.fwht(1 - 2 * ((rows % 64 + rows // 64) >> 5 & 1)) / 2**12
    subsets = (tuple(variables[row >> np.arange(12) & 1 == 1].tolist()) for row in rows)
    workload = Workload(n, jf.from_words(f), dict(zip(subsets, values, strict=True)))
    assert meets_guarantee(workload, jf.heavy_coefficients(workload.f, n, 2**-7, key=0), 2**-7)


@pytest.mark.parametrize(
    ("f", "message"),
    [
        (jf.from_words(lambda w: w[5] == 1), "n=45 makes 2 words.*bit i % 32"),
        (jf.from_words(lambda w: 1 - 2 * (w[0] & 1)), "unsigned.*return a bool"),
        (jf.from_words(lambda w: w[0] & 0x80000001 == 1), r"jnp\.uint32"),
        (lambda w: w[0] >> 3 & 1 == 1, "from_words"),
    ],
)
def test_the_usual_slips_with_words_are_named(f, message):
    with pytest.raises(ValueError, match=message):
        jf.heavy_coefficients(f, 45, 0.3, key=0)


def test_a_word_that_n_lacks_is_refused():
    with pytest.raises(ValueError, match="n=32"):
        jf.heavy_coefficients(jf.from_words(lambda words: words[1] & 1 == 1), 32, 0.3, key=0)


@pytest.mark.parametrize("wrap", [jf.from_words, jf.from_bits])
def test_a_target_that_reads_signs_is_refused(wrap):
    families = jf.functions
    circuit, noisy = families.random_circuit(9, 5, 2, key=0), families.noisy(select, 0.3, key=0)
    for target in families.majority(3), circuit, noisy, KINDS["jax"](), KINDS["host"]():
        with pytest.raises(ValueError, match="pass it as it is"):
            wrap(target)


def test_rows_that_affect_each_other_are_caught():
    f = jf.from_words(jf.from_batched(lambda words: words[:, 0] == words[:, 0].max()))
    with pytest.raises(ValueError, match="batch"):
        jf.exact_spectrum(f, 5)


def test_bits_reach_a_random_function_as_integers():
    f = jf.from_bits(jf.from_random(lambda bits, key: bits[0] ^ bits[1] == 1))
    np.testing.assert_array_equal([f(x, jax.random.key(0)) for x in cube(2)], [0, 1, 1, 0])
