"""Whole calls compiled for Colab's T4, without one, and checked against the compiler's reports."""

import pytest

from bench import t4

pytestmark = [
    pytest.mark.skipif("not config.getoption('--t4')", reason="pass --t4, with the extra `t4`"),
    pytest.mark.many_queries,
]


@pytest.mark.parametrize("job", ["fit", "estimator", "low_degree", "network", "images"])
def test_it_fits(job):
    programs = t4.run(job)["programs"]
    assert any(program["memory"] > 2**20 for program in programs)
    # As if the arrays of all the programs were alive at once.
    assert sum(program["memory"] for program in programs) < t4.MEMORY / 4


def test_a_search_makes_few_launches_and_decodes_without_waiting():
    programs = t4.run("search")["programs"]
    assert sum(program["memory"] for program in programs) < t4.MEMORY / 16
    assert sum(program["launches"] for program in programs) <= 120
    assert [p["waiting_loops"] for p in programs if p["program"] == "propose"] == [0]


def test_a_circuit_takes_few_kernels_and_a_transform_few_bytes():
    report = t4.run("circuit", 0.05)
    assert 1000 < t4.per_million_queries(report, "kernel_launches", "on_device") < 4000
    assert 10e6 < t4.per_million_queries(report, "bytes", "whole", "in_place") < 200e6


def test_a_level_of_the_prefix_search_is_one_chunk():
    report = t4.run("levels", 50, 0.2)
    assert 2 <= report["loop waits"] / report["levels"] < 2.5


@pytest.mark.parametrize(("n", "theta"), [(30, 0.02), (100, 0.1), (1000, 0.1)])
def test_the_prefix_search_takes_the_memory_that_was_predicted(n, theta):
    report = t4.run("prefix", n, theta)
    # A short search is one program. A long one holds the tree beside its queries.
    largest = (
        max((p["memory"] for p in report["programs"] if p["program"] == name), default=0)
        for name in ("perform", "prune", "on_device")
    )
    assert 0.5 < sum(largest) / report["predicted memory"] < 2


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("scaling", {"succeeds", "propose"}),
        ("explaining", {"train"}),
        ("tour", {"propose"}),
        ("cryptography", {"pick", "propose"}),
    ],
)
def test_a_notebook_fits_at_its_large_size(name, expected):
    programs = t4.run("notebook", name)["programs"]
    assert expected | {"on_device"} <= {program["program"] for program in programs}
    # As if the arrays of all the programs were alive at once.
    assert 2**20 < sum(program["memory"] for program in programs) < t4.MEMORY
