import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxfourier as jf
from tests.helpers import cube


@pytest.mark.parametrize("b", [0, 1, 5, 9])
def test_both_forms_of_the_transform_match_the_matrix(b, each_form):
    x = np.random.default_rng(b).normal(size=(2, 2**b, 3)).astype(np.float32)
    flags = (cube(b) < 0).astype(int)
    expected = np.einsum("ij,ajb->aib", (-1.0) ** (flags @ flags.T), x)
    np.testing.assert_allclose(jf.fwht(x, axis=1), expected, atol=1e-4)


@pytest.mark.many_queries
@pytest.mark.parametrize(
    "shape", [(1, 2**17, 1), (6, 2**14, 1), (1, 2**11, 100), (2**14 + 3, 8, 1)]
)
def test_arrays_of_many_tiles_and_their_gradients(shape):
    x = np.random.default_rng(0).integers(-9, 9, shape)
    values, backwards = jax.vjp(lambda a: jf.fwht(a, axis=1), jnp.asarray(x, jnp.float32))
    np.testing.assert_array_equal(values, jf.fwht(x, axis=1))
    np.testing.assert_array_equal(backwards(jnp.asarray(x, jnp.float32))[0], values)


def test_small_types_do_not_wrap_and_bools_are_logical():
    assert jf.fwht(np.full(512, 200, np.uint8))[0] == 102400
    assert jf.fwht(np.array([0, 1], np.uint32)).tolist() == [1, -1]
    assert jf.fwht(np.array([False, True])).tolist() == [0, 2]
    assert jf.fwht(np.full(4096, 100, np.float16))[0] == 409600


def test_wide_numbers_are_transformed_on_the_host():
    for table, expected in (
        (np.full(4, 2**30, np.int32), np.array([2**32, 0, 0, 0])),
        ([2**60 + 1, 2**60], np.array([2**61 + 1, 1])),
        (np.array([100000001.0, 100000000.0]), np.array([200000001.0, 1.0])),
    ):
        before = np.array(table)
        np.testing.assert_array_equal(jf.fwht(table), expected, strict=True)
        np.testing.assert_array_equal(table, before)
    with pytest.raises(ValueError, match="overflow"):
        jf.fwht(np.full(4, 2**62))
    x = np.random.default_rng(0).integers(-9, 9, (3, 8, 2)).T
    np.testing.assert_array_equal(jf.fwht(x, axis=1), jf.fwht(jnp.asarray(x), axis=1))


@pytest.mark.parametrize("dtype", [jnp.int32, jnp.uint8, bool])
def test_integers_on_the_device_never_wrap(dtype):
    once = jf.fwht(jnp.ones(2**16, dtype))
    assert once.dtype == jnp.float32
    assert jf.fwht(once**2)[0] / 2**16 == 65536


@pytest.mark.parametrize("array", [np.asarray, jnp.asarray])
@pytest.mark.parametrize("length", [1, 2, 16])
def test_the_orders_of_walsh_and_paley(array, length):
    identity = array(np.eye(length, dtype=np.int32))
    walsh, paley = (np.asarray(jf.fwht(identity, 0, order=o)) for o in ("sequency", "dyadic"))
    assert (np.diff(walsh) != 0).sum(axis=1).tolist() == list(range(length))
    # Paley's k-th function is the product of the square waves that the bits of k pick.
    for bit in range(length.bit_length() - 1):
        assert paley[2**bit].tolist() == [
            (-1) ** (x * 2 ** (bit + 1) // length) for x in range(length)
        ]
    assert (paley[-1] == paley[2 ** np.arange(length.bit_length() - 1)].prod(axis=0)).all()
    with pytest.raises(ValueError, match="sequency"):
        jf.fwht(identity, order="walsh")


def test_the_transform_composes():
    gradient = jax.vmap(jax.grad(lambda x: jf.fwht(x)[3]))(jnp.ones((2, 4), jnp.float32))
    assert gradient.tolist() == [[1, -1, -1, 1]] * 2


@pytest.mark.parametrize("shape", [(), (0,), (6,)])
def test_other_lengths_are_refused(shape):
    with pytest.raises(ValueError, match="power-of-two"):
        jf.fwht(np.zeros(shape))
