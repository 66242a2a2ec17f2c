"""A host function's kept answers, and the check of its noise."""

import itertools

import numpy as np
import pytest

from jaxfourier._host import independence, kept
from jaxfourier._kernels import bits


@pytest.mark.parametrize("most_bytes", [2**28, 2**14])
@pytest.mark.parametrize("n", [0, 9, 17, 70])
def test_the_table_of_answers_acts_as_a_dict_does(n, most_bytes, monkeypatch):
    monkeypatch.setattr(kept, "_MOST_BYTES", most_bytes)
    rng, table, asked = np.random.default_rng(0), kept.Kept(n), []
    table._multipliers[1:] = 0  # so that different points have equal hashes
    weights = rng.normal(size=(n, 2))

    def ask(points):
        asked.extend(map(bytes, points))
        return bits.unpack_signs(points, n) @ weights

    for count in rng.integers(1, 3000, 30):
        points = rng.integers(0, 2**32, (count, bits.word_count(n)), np.uint32)
        points[:, 1:] &= 1
        points[::3] = points[0]
        points[1::3, 0] = points[0, 0]
        np.testing.assert_allclose(
            table.answer(points, ask), bits.unpack_signs(points, n) @ weights
        )
    assert len(asked) == len(set(asked)) if most_bytes > 2**14 else len(table._values) <= 3000


def test_the_evidence_of_shared_noise_has_mean_at_most_one():
    flags = np.array(list(itertools.product([False, True], repeat=12))).T.reshape(1, 4, 3, -1)
    evidence, ones = np.exp(independence._evidence(flags)), flags.sum(axis=(0, 1, 2))
    assert max(evidence[ones == count].mean() for count in range(13)) <= 1
