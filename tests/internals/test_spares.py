"""Arrays that are written over: what they held must never reach a result."""

import jax.numpy as jnp
import numpy as np
import pytest

import jaxfourier as jf
from jaxfourier._kernels.spares import Spares
from tests.helpers import is_same_run, planted


def test_a_spare_is_used_again_and_one_that_was_outgrown_is_freed():
    spares = Spares()
    spares.give(small := spares.take((4, 2), np.float32))
    assert spares.take((4, 2), np.int32) is not small
    assert spares.take((4, 2), np.float32) is small
    assert spares.take((4, 2), np.float32) is not small
    spares.give(small)
    assert spares.take((8, 2), np.float32).shape == (8, 2)
    assert small.is_deleted()


@pytest.mark.usefixtures("each_form")
@pytest.mark.parametrize("outputs", [1, 2])
def test_a_search_is_the_same_whatever_its_spares_hold(monkeypatch, outputs):
    parts = [planted(64, [0.3, 0.12, 0.12], seed).f for seed in range(outputs)]

    def search():
        found = jf.heavy_coefficients(lambda x: jnp.stack([f(x) for f in parts]), 64, 0.1, key=0)
        return list(found) if outputs > 1 else [found]

    clean, rng = search(), np.random.default_rng(0)
    monkeypatch.setattr(
        Spares, "take", lambda _, shape, dtype: jnp.asarray(rng.integers(1, 2**14, shape), dtype)
    )
    assert all(found.certified for found in clean)
    assert all(map(is_same_run, clean, search()))
