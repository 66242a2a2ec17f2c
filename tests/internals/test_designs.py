"""The distributions of the points that designs make."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxfourier._query import flips
from jaxfourier._query.designs import Drawn, Walks


def test_the_stream_does_not_repeat_or_wrap_past_2_to_the_32():
    design, chunks = Drawn.of(jax.random.key(0), 64, 2**33 + 3, 8192)
    starts = [0, 2**31 // design.size, 2**32 // design.size, chunks - 1]
    points, wanted = zip(*(design.chunks(2)(jnp.int32(i)) for i in starts), strict=True)
    assert len(np.unique(np.concatenate(points), axis=0)) == 4 * design.size
    assert [int(w.sum()) for w in wanted] == [design.size] * 3 + [3]


def test_a_walk_stops_at_its_distances_and_flips_each_variable_equally_often():
    stops = np.array([0, 1, 5, 40], np.int32)
    design = Walks(Drawn.of(jax.random.key(0), 40, 4096, 4096)[0], stops, 40)
    points = np.asarray(design.chunks(2)(np.int32(0))[0]).reshape(-1, 4, 2)
    flipped = np.unpackbits((points ^ points[:, :1]).view(np.uint8), axis=2, bitorder="little")
    assert (flipped.sum(axis=2) == stops).all()
    np.testing.assert_allclose(flipped[:, 2, :40].mean(axis=0), 5 / 40, atol=0.02)


@pytest.mark.parametrize("rho", [-1, -0.999, -0.3, 0, 0.5, 0.9, 1 - 1e-9, 1])
def test_the_alias_table_has_the_distribution_of_eight_coins(rho):
    table, distribution = flips.alias_table((1 - rho) / 2), np.zeros(256)
    np.add.at(distribution, np.arange(256), (table >> 8) / 2**32)
    np.add.at(distribution, table & 255, (2**24 - (table >> 8)) / 2**32)
    ones = np.bitwise_count(np.arange(256))
    truth = ((1 - rho) / 2) ** ones * ((1 + rho) / 2) ** (8 - ones)
    assert np.abs(distribution - truth).sum() / 2 <= flips.table_error(8)
