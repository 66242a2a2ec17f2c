"""The prefix search's estimator, its evidence and its limit."""

import math

import jax
import numpy as np
import pytest

import jaxfourier as jf
from jaxfourier._certify import pruning
from jaxfourier._estimate import energies
from jaxfourier._query import designs, oracle
from jaxfourier._search import levels
from jaxfourier.benchmark import workloads
from tests.helpers import allowed_failures, cube, meets_guarantee


@pytest.mark.many_queries
def test_no_node_is_pruned_without_the_evidence_that_its_proof_needs(monkeypatch):
    """Looking after every few groups, the estimate alone would lose this needle every time."""
    monkeypatch.setattr(levels, "_STEP", 0.01)
    workload, lost = workloads.needle(16, 3), 0
    for seed in range(20):
        found = jf.kushilevitz_mansour(workload.f, 16, 0.25, key=seed)
        lost += not meets_guarantee(workload, found, 0.25)
    assert lost <= allowed_failures(20, 0.01)
    assert pruning.plan(16, 0.25, 0.01, None).level.bets.log_thresholds == pytest.approx(
        math.log(3 * 16 * 16 / 0.005)
    )


def test_a_groups_score_is_the_mean_over_its_pairs(each_form):
    def f(x):
        return 0.5 * x[0] * x[5] + 0.3 * x[1] * x[2] + 0.2 * x[2] * x[7]

    asker, prefixes = oracle.Oracle(f, 8), np.array([[0b01], [0b10]] * 4, np.uint32)
    points, _ = designs.Drawn.of(jax.random.key(0), 8, 64, 64)
    query = energies.by_groups(asker.sizing, points, 4, prefixes, np.int32(2), np.int32(3))
    x = cube(8)[np.asarray(query.design.chunks(1)(0)[0])[:, 0] % 256].reshape(4, 16, 8)
    assert (x[..., 3:] == x[:1, :, 3:]).all()
    sums = np.asarray(asker.run(query)).sum(axis=0)
    for node, subset in enumerate([[0], [0, 2], [1], [1, 2]]):
        a = f(np.moveaxis(x, 2, 0)) * x[..., subset].prod(axis=2)
        z = np.mean([a[i] * a[j] for i in range(4) for j in range(i)], axis=0)
        assert sums[divmod(node, 2)] == pytest.approx([z.sum(), (z * z).sum()], abs=1e-5)


def test_an_overflow_is_reported(monkeypatch):
    monkeypatch.setattr(pruning, "_MAX_NODES", 8 * 32)
    found = jf.kushilevitz_mansour(workloads.bent(16, 2).f, 16, 0.25, key=0)
    assert not found.certified
    assert "overflowed its 8 slots" in found.reason
