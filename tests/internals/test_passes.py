"""The whole cube in passes. Most of these shrink the limits, so that a small cube needs many."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxfourier as jf
from jaxfourier._estimate import estimators
from jaxfourier._kernels.device import Device, Sizing
from jaxfourier._query.designs import Counting
from jaxfourier._search import cube, passes

N, THETA = 14, 2**-5
RANDOM = np.random.default_rng(0).random((2**N, 2))
ROWS = np.arange(2**N)
# A long parity under noise, so that one term is large and many crowd around θ.
SIGNS = np.where((RANDOM < 0.3) ^ (np.bitwise_count(ROWS & 0x3A51) % 2 == 1)[:, None], -1.0, 1.0)


@pytest.fixture
def small(monkeypatch):
    """Room for 2^12 terms, and for tables of so many bytes."""
    monkeypatch.setattr(estimators, "MAX_CUBE_VARIABLES", 12)
    monkeypatch.setattr("jaxfourier._search.heavy.RESOLUTION", 1.0)  # no search is tried first

    def with_memory(memory, platform="cpu"):
        real = passes.Plan.of.__func__

        def of(cls, sizing, two_valued):
            small = Sizing(Device(platform, memory), sizing.n, outputs=sizing.outputs)
            return real(cls, small, two_valued)

        monkeypatch.setattr(passes.Plan, "of", classmethod(of))

    return with_memory


def exact(table, least):
    values = jf.fwht(np.asarray(table, float)) / len(table)
    rows = np.flatnonzero(abs(values) >= least).tolist()
    return {tuple(i for i in range(N) if row >> i & 1): values[row] for row in rows}


@pytest.mark.parametrize(
    ("table", "memory", "queries"),
    [
        (SIGNS[:, 0] < 0, 2**13, 2**N),  # four arrays of bits
        (SIGNS[:, 0], 2**20, 2**N),
        ((1 - SIGNS[:, 0]) / 2, 2**14, 2**N),
        (SIGNS[:, 0] * RANDOM[:, 1], 2**16, 4 * 2**N),
        (SIGNS[:, 0] * (ROWS != 2**N - 1), 2**17, 3 * 2**N),  # a third value, at the last point
    ],
)
def test_the_passes_give_the_transform(table, memory, queries, small, each_form):
    small(memory)
    found = jf.heavy_coefficients(jf.from_table(table), N, THETA, key=0)
    truth = exact(np.where(table, -1, 1) if table.dtype == bool else table, 0.75 * THETA)
    assert found.certified
    assert found.spectrum.to_dict() == pytest.approx(truth, abs=1e-6)
    assert queries <= found.queries <= queries + 2**9  # a chunk may show a third value
    assert found.frontier == tuple(
        len({tuple(i for i in s if i < level) for s in truth}) for level in range(1, N + 1)
    )
    variance = np.var(np.where(table, -1, 1) if table.dtype == bool else table)
    assert found.explained == pytest.approx(
        sum(c * c for s, c in truth.items() if s) / variance, 1e-3
    )


def test_outputs_a_bound_and_a_mesh(small):
    small(2**14)
    table, mesh = np.c_[SIGNS[:, 0], SIGNS[:, 1] > 0], jax.sharding.Mesh(jax.devices()[:1], "d")
    found = jf.heavy_coefficients(jf.from_table(table), N, THETA, key=0, bound=3, mesh=mesh)
    assert (found.certified, found.queries) == (True, 2**N)
    for each, column in zip(found, table.T, strict=True):
        assert each.spectrum.filter(min_magnitude=0.999 * THETA).to_dict() == pytest.approx(
            exact(column, 0.999 * THETA)
        )


def test_too_many_terms_are_refused_with_the_theta_that_fits(small):
    small(2**20)
    f = jf.from_table(SIGNS[:, 0])
    with pytest.raises(ValueError, match="4,096 terms") as refusal:
        jf.heavy_coefficients(f, N, 2**-9, key=0)
    theta = float(str(refusal.value).split("theta=")[1].split()[0])
    found = jf.heavy_coefficients(f, N, theta, key=0)
    assert found.certified
    assert 3900 < len(found.spectrum) <= 4096
    assert exact(SIGNS[:, 0], theta).items() <= found.spectrum.to_dict().items()
    with pytest.raises(ValueError, match="too many"):
        jf.heavy_coefficients(f, N, 0.98 * theta, key=0)


def test_ctrl_c_keeps_the_passes_so_far(small, monkeypatch):
    small(2**20)
    real = cube._Sieve.add

    def add(sieve, part):
        if part.first >= 2 ** (N - 1):
            raise KeyboardInterrupt
        real(sieve, part)

    monkeypatch.setattr(cube._Sieve, "add", add)
    with pytest.warns(UserWarning, match="interrupted"):
        found = jf.heavy_coefficients(jf.from_table(SIGNS[:, 0]), N, THETA, key=0)
    assert found.outcome is jf.Outcome.INTERRUPTED
    assert np.isnan(found.explained)
    truth = exact(SIGNS[:, 0], 0.75 * THETA)
    assert found.spectrum.to_dict() == {s: c for s, c in truth.items() if N - 1 not in s}


def test_a_budget_of_one_reading_serves_any_function(small):
    small(2**20)
    found = jf.heavy_coefficients(lambda x: x[0] / 2 + x[1] / 4, N, THETA, key=0, budget=2**N)
    assert (found.certified, found.spectrum.to_dict()) == (True, {(0,): 0.5, (1,): 0.25})


def test_a_sparse_function_is_searched_though_the_cube_is_cheaper_on_paper():
    assert jf.predict_cost(32, 2**-12).queries == 2**32
    found = jf.heavy_coefficients(lambda x: x[31] * x[:2].max(), 32, 2**-12, key=0)
    assert (found.certified, len(found.spectrum)) == (True, 4)
    assert found.queries < 2**24


def test_the_limits(shape_for):
    shape_for("cpu", 2**33)
    assert jf.predict_cost(32, 2**-14) == (2**32, 2**30)
    assert jf.predict_cost(36, 2**-14).queries == 2**36 < jf.predict_cost(37, 2**-14).queries / 2
    for two_valued in False, True:  # an int32 must number the cells, on any card
        assert passes.Plan.of(Sizing(Device("gpu", 2**38), 36), two_valued).b == 30
    with pytest.raises(ValueError, match="raise theta"):
        jf.heavy_coefficients(lambda x: x[0], 37, 2**-14, key=0)


def test_points_are_counted_past_2_to_the_32():
    for first in 2**32 - 64, 2**32, 2**36 - 64:
        words, _ = Counting(64).chunks(2)(jnp.int32(first // 64))
        assert np.array(words).view(np.uint64).ravel().tolist() == list(range(first, first + 64))


@pytest.mark.skipif(
    "not config.getoption('--xla-defaults')", reason="the quick compiler copies the table"
)
def test_a_cube_of_real_size():
    """A product of functions on separate variables has the products of their coefficients."""
    low, high = jnp.asarray(SIGNS[:, 0] < 0), jnp.asarray(SIGNS[: 2**13, 1] < 0)
    f = jf.from_words(lambda words: low[words[0] & 2**N - 1] ^ high[words[0] >> N])
    found = jf.heavy_coefficients(f, 27, 2**-10, key=0, budget=2**27)
    left, right = jf.fwht(SIGNS[:, 0]) / 2**N, jf.fwht(SIGNS[: 2**13, 1]) / 2**13
    subsets = found.spectrum.words[:, 0]
    assert (found.certified, found.queries) == (True, 2**27)
    np.testing.assert_allclose(
        found.spectrum.values, left[subsets % 2**N] * right[subsets >> N], 1e-6
    )
    assert len(subsets) == sum((abs(left * each) >= 0.75 * 2**-10).sum() for each in right)
