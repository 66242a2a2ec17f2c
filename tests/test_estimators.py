import itertools
import re

import jax.numpy as jnp
import numpy as np
import pytest

import jaxfourier as jf
from tests.helpers import allowed_failures, brute_force, cube, planted

TABLE = np.random.default_rng(0).uniform(-2, 2, 64).astype(np.float32)
TRUTH = brute_force(TABLE)


def test_the_exact_spectrum_matches_the_definition():
    assert jf.exact_spectrum(jf.from_table(TABLE), 6).to_dict() == pytest.approx(TRUTH, abs=1e-6)
    assert jf.exact_spectrum(lambda x: x[0] < 0, 1).to_dict() == {(0,): 1.0}
    with pytest.raises(ValueError, match="heavy_coefficients"):
        jf.exact_spectrum(lambda x: x[0], 40)


@pytest.mark.parametrize(("name", "n"), [("aes", 8), ("des_s5", 6)])
def test_published_walsh_tables_are_reproduced_exactly(data, name, n):
    def read(suffix):
        text = (data / "sboxes" / f"{name}.{suffix}").read_text()
        return np.array(re.findall(r"-?\d+", text), int).reshape(2**n, -1)

    outputs, walsh = read("tt"), read("wal")
    sbox = outputs @ (1 << np.arange(outputs.shape[1]))[::-1]
    for mask, column in enumerate(walsh.T):
        f = jf.from_table(np.bitwise_count(sbox & mask) % 2 == 1)
        expected = {
            tuple(np.flatnonzero(x < 0).tolist()): w / 2**n
            for x, w in zip(cube(n), column, strict=True)
            if w
        }
        assert jf.exact_spectrum(f, n).to_dict() == expected
        assert jf.heavy_coefficients(f, n, 2.0**-n, key=0).spectrum.to_dict() == expected


def test_estimates_keep_their_promise_over_many_seeds():
    f, failures = jf.from_table(TABLE), 0
    for seed in range(100):
        found = jf.estimate_coefficients(f, 6, TRUTH, key=seed, epsilon=0.1, delta=0.05, bound=2)
        failures += any(abs(c - TRUTH[s]) > 0.1 for s, c in found.spectrum.to_dict().items())
    assert failures <= allowed_failures(100, 0.05)
    assert (found.certified, len(found.spectrum)) == (True, 64)
    # The variance is a third of the most that the bound allows, and Hoeffding's count assumes.
    assert 0.3 < found.queries / (800 * np.log(128 / 0.05)) < 0.5


def test_values_that_float32_would_blur_keep_their_spectrum():
    on_host = jf.from_numpy(lambda x: 1e6 + x.astype(float) @ [0.01, 0.1, 0])
    expected = {(): 1e6, (0,): 0.01, (1,): 0.1}
    assert jf.exact_spectrum(on_host, 3).to_dict() == pytest.approx(expected, abs=1e-9)
    integers = jf.exact_spectrum(lambda x: 2**26 + (x[0] > 0).astype(jnp.int32), 3)
    assert integers.to_dict() == {(): 2**26 + 0.5, (0,): 0.5}
    # These fit float32, but their sums do not.
    table = 2**23 + np.random.default_rng(0).integers(0, 9, 64)
    assert jf.exact_spectrum(jf.from_table(table), 6).to_dict() == brute_force(table)


def test_the_noise_of_sampling_explains_nothing():
    subsets = [s for k in range(3) for s in itertools.combinations(range(60), k)]
    for seed in range(10):
        assert (
            jf.estimate_coefficients(jnp.prod, 60, subsets, key=seed, epsilon=0.1).explained < 0.05
        )
        half = jf.estimate_coefficients(
            lambda x: jnp.where(x[0] < 0, x[1], x[2:].prod()), 60, subsets, key=seed, epsilon=0.1
        )
        assert half.explained == pytest.approx(0.5, abs=0.12)
    junk = jf.kushilevitz_mansour(jf.functions.inner_product(5), 10, 0.1, key=2, samples=50)
    assert len(junk.spectrum) > 2
    assert 2 * junk.explained < junk.spectrum.weight_by_degree().sum()


def test_a_chosen_sample_count_is_exact_and_not_certified():
    found = jf.estimate_coefficients(lambda x: x[1], 5, [(1,)], key=0, samples=1001)
    assert (found.spectrum[(1,)], found.certified) == (1.0, False)
    assert "chosen by the caller" in found.reason


@pytest.mark.many_queries
def test_sums_do_not_stall_past_2_to_the_24():
    found = jf.estimate_coefficients(lambda x: 0.3 + 0 * x[0], 1, [()], key=0, samples=2**26 + 5)
    assert found.spectrum[()] == pytest.approx(0.3, abs=3e-6)
    # The pure form adds every chunk in one loop.
    padded = jf.pure.estimate_coefficients(lambda x: 0.3, 1, [()], key=0, samples=2**26 + 5)
    assert float(padded.values[0]) == pytest.approx(0.3, abs=3e-6)


@pytest.mark.parametrize(("level", "prefix"), [(0, ()), (3, (0, 2)), (6, (1, 5))])
def test_restrictions_and_energies_match_the_spectrum(level, prefix):
    f, z = jf.from_table(TABLE), np.array([1, -1, -1, 1, -1, 1])
    below = {s: c for s, c in TRUTH.items() if tuple(i for i in s if i < level) == prefix}
    restriction = sum(c * z[[i for i in s if i >= level]].prod() for s, c in below.items())
    options = {"key": 0, "epsilon": 0.02, "bound": 2}
    assert jf.estimate_restriction(f, 6, level, prefix, z[level:], **options) == pytest.approx(
        restriction, abs=0.02
    )
    assert jf.prefix_energy(f, 6, level, prefix, **options) == pytest.approx(
        sum(c * c for c in below.values()), abs=0.02
    )


def test_the_warm_up_reads_a_dominant_parity():
    for seed in range(5):
        workload = planted(64, [0.8], seed)
        assert jf.dominant_parity(workload.f, 64, 0.8, key=seed) in workload.truth
    with pytest.raises(ValueError, match="heavy_coefficients"):
        jf.dominant_parity(workload.f, 64, 0.7, key=0)
