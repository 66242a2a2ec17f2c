"""Packed bits, the device, size classes, and what every kernel lowers to."""

import gc
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.extend.random import threefry_2x32

import jaxfourier as jf
from jaxfourier import functions
from jaxfourier._core.space import as_space
from jaxfourier._estimate import staircase
from jaxfourier._kernels import bits, polynomial, shapes, sketch, table_transform, threefry
from jaxfourier._kernels.compiler import Kernel
from jaxfourier._kernels.device import Device
from jaxfourier._kernels.polynomial import parities
from jaxfourier._search import passes
from jaxfourier._search.hashed import coarsening
from jaxfourier.benchmark import workloads
from tests import helpers
from tests.helpers import check_lowering, cube, meets_guarantee, planted


@pytest.mark.parametrize("n", [1, 31, 32, 33, 65, 1050, 1280])
def test_packing_and_both_forms_of_parity(n):
    rng = np.random.default_rng(n)
    subsets, points = rng.random((5, n)) < 0.5, rng.random((9, n)) < 0.5
    a, b = bits.pack(jnp.asarray(subsets)), bits.pack(jnp.asarray(points))
    np.testing.assert_array_equal(a, bits.pack_masks(subsets))
    np.testing.assert_array_equal(bits.unpack(a, n), subsets)
    for device in (Device(platform, 0) for platform in ("cpu", "gpu", "tpu")):
        np.testing.assert_array_equal(parities(a, b.T, device), subsets.astype(int) @ points.T % 2)


def test_bit_slices_are_the_transposed_points():
    words = np.random.default_rng(0).integers(0, 2**32, (96, 3), np.uint32)
    rows = bits.unslice(bits.slices(jnp.asarray(words)))
    np.testing.assert_array_equal(rows, bits.unpack_masks(words, 96).T)


def test_the_words_are_those_of_threefry():
    key = np.uint32([0x13198A2E, 0x03707344])
    counters = np.r_[np.full(6, ~np.uint32(5)), np.arange(6, dtype=np.uint32)]
    np.testing.assert_array_equal(
        threefry.words(key, 5, 3, 2).ravel(), threefry_2x32(key, counters)[:6]
    )


@pytest.mark.parametrize("degree", [0, 1, 5, 6])
def test_a_polynomial_on_long_points_with_and_without_its_zero_words(degree):
    rng, n = np.random.default_rng(degree), 2500
    terms = {
        tuple(32 * rng.choice(78, d, replace=False) + 1): rng.normal() for d in range(degree + 1)
    }
    h = polynomial.prepare(bits.pack_subsets(terms, n), np.array(list(terms.values())))
    assert (h.word_indices is None) == (degree == 6)
    x = helpers.uniform(600, n)
    values = polynomial.evaluate_numpy(h, bits.pack_masks(x < 0))
    np.testing.assert_allclose(values, helpers.polynomial(terms, x), atol=1e-5)


@pytest.mark.parametrize(("b", "depth"), [(0, 3), (2, 5), (7, 7), (9, 15), (11, 15), (13, 15)])
@pytest.mark.parametrize(
    "device", [Device("cpu", 2**33), Device("gpu", 2**33), Device("gpu", 2**12)]
)
def test_each_table_is_transformed(b, depth, device):
    count = min(3, 2 ** (depth - b))
    x = np.random.default_rng(b).integers(-9, 9, (2**depth, 32))
    each = x[: count << b].reshape(count, 2**b, 32)
    for joined, expected in (False, jf.fwht(each, 1)), (True, jf.fwht(jf.fwht(each, 1), 2) / 32):
        tables = table_transform.transform(jnp.asarray(x, jnp.float32), b, count, device, joined)
        np.testing.assert_array_equal(tables[: count << b].reshape(each.shape), expected / 2**b)


@pytest.mark.many_queries
def test_every_kernel_lowers_in_32_bits_with_full_precision(accelerator, monkeypatch):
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
    table = table_transform.transform(table, 3, 1, Device(accelerator, 2**30))
    coarsening.of_table(table[:64], np.int32(32), np.int32(5), device)
    one, slab = np.float32(1), jnp.zeros(67, jnp.uint32)
    passes._pass(jnp.zeros(64), [slab], np.uint32([5]), np.int32(0), one, one, device)
    gc.unfreeze()
    kernels = {item for item in gc.get_objects() if type(item) is Kernel}
    assert kernels == set(launched)
    assert sum(check_lowering(k._plain, accelerator, *a) for k, a in launched.items()) >= 5


@pytest.mark.many_queries
def test_a_search_outgrows_its_rows_terms_and_slots(monkeypatch):
    monkeypatch.setattr(shapes, "_LEAST_ROWS", 256)
    monkeypatch.setattr(shapes, "_MOST_FIRST_ROWS", 256)
    workload = workloads.bent(64, 5)
    assert meets_guarantee(workload, jf.heavy_coefficients(workload.f, 64, 2**-5, key=0), 2**-5)


def test_ctrl_c_while_compiling_still_returns(monkeypatch):
    def interrupted(shapes):
        raise KeyboardInterrupt

    monkeypatch.setattr(sketch, "programs", interrupted)
    with pytest.warns(UserWarning, match="interrupted"):
        found = jf.heavy_coefficients(planted(64, [0.12] * 4, 0).f, 64, 0.1, key=0)
    assert found.outcome is jf.Outcome.INTERRUPTED


def test_the_strips_waste_little_and_a_t4_holds_ten_million_subsets(shape_for):
    for n, degree in (100, 3), (60, 4):
        assert staircase.Staircase.of(as_space(n), degree).strips.cells < 2 * staircase.count(
            as_space(n), degree
        )
    shape_for("gpu")
    for n, degree in (392, 3), (126, 4), (24, 13):
        assert staircase.count(as_space(n), degree) > 1e7
        staircase.check_memory(as_space(n), degree, Device.current())


@pytest.mark.parametrize("stats", [None, {}, {"bytes_limit": 0}])
def test_a_device_that_does_not_know_its_memory(stats, monkeypatch):
    card = types.SimpleNamespace(platform="gpu", memory_stats=lambda: stats)
    with monkeypatch.context() as patch:
        patch.setattr(jax, "local_devices", lambda backend: [card])
        device = Device.current()
    monkeypatch.setattr(Device, "current", lambda: device)
    assert device.platform == "gpu"
    assert jf.heavy_coefficients(lambda x: x[3], 64, 0.5, key=0).certified
