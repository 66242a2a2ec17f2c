"""The hashed search where terms of every size crowd around θ."""

import numpy as np
import pytest

import jaxfourier as jf
from bench.cases import dense
from bench.peers import by_hand
from jaxfourier.benchmark.workloads import Workload
from tests.helpers import meets_guarantee

pytestmark = [pytest.mark.slow, pytest.mark.many_queries]


def test_a_multipliers_bit_agrees_with_its_exact_spectrum():
    f, theta = jf.from_words(dense.multiplier(12, 7)), 2**-6
    numbers = np.arange(2**12)
    values = np.asarray(jf.fwht(np.float32(1 - 2 * (np.outer(numbers, numbers) >> 7 & 1)).ravel()))
    rows = np.flatnonzero(abs(values) >= 2**24 * theta / 4).tolist()
    truth = {tuple(i for i in range(24) if row >> i & 1): values[row] / 2**24 for row in rows}
    sizes = np.abs(list(truth.values())) / theta
    assert (sizes >= 0.5).sum() > 2 * (sizes >= 1).sum() > 200
    for seed in range(3):
        found = jf.heavy_coefficients(f, 24, theta, key=seed)
        assert meets_guarantee(Workload(24, f, truth, theta / 4), found, theta)
        assert found.queries < min(2**23, 2 * jf.predict_cost(24, theta).queries)


@pytest.mark.parametrize("name", ["speck32-4", "xor-puf", "network"])
def test_a_dense_case_meets_its_target_and_keeps_up_with_the_search_by_hand(name):
    build, n, theta = dense.DENSE_CASES[name]
    on_words = build(0)
    f = jf.from_words(on_words)
    results = [jf.heavy_coefficients(f, n, theta, key=seed) for seed in range(5)]
    queries = [found.queries for found in results]
    assert all(found.certified for found in results)
    assert np.median(queries) <= dense.MAX_QUERIES[name] / theta**2
    assert max(queries) <= 2 * jf.predict_cost(n, theta).queries

    heavy = {
        s for s in results[0].spectrum if np.mean([abs(r.spectrum[s]) for r in results]) >= theta
    }
    theirs, count = by_hand.search(on_words, n, theta, 0)
    ours = jf.heavy_coefficients(f, n, theta, key=5, budget=count).spectrum
    assert len(heavy & set(ours)) >= len(heavy & set(theirs)) > 0.9 * len(heavy) > 100
