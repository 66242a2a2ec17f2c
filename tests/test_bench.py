"""The benchmark's tables, on rows that measure nothing."""

import argparse
import functools
import importlib
import os
import re
import sys
import time
from pathlib import Path

import pytest

from bench.isolate import Capped, Failed
from bench.report import Report
from bench.sections import SECTIONS, quick
from jaxfourier import benchmark


def figures(warm):
    return {"right": "1/1", "queries": 10**6, "warm, s": warm, "f alone, s": 0.0}


def test_each_row_is_printed_at_once_and_a_failure_stops_no_other(capsys):
    fixed = {
        "raises": functools.partial(int, "a | b"),
        "dies": functools.partial(sys.exit, 3),
        "works": functools.partial(dict, figures(0.5)),
    }
    lines = []

    def watched():
        for row in quick.measured(fixed, {}, 600):
            yield row
            lines.append(capsys.readouterr().out.splitlines())

    assert list(quick.print_rows(watched())) == list(fixed)
    (heading, _, raises), (dies,), (works,) = lines
    assert raises.startswith("| raises | failed: ValueError: invalid literal")
    assert dies.startswith("| dies | failed: its process ended with status 3 |")
    assert works == "| works | 1/1 | 1,000,000 |  | 0.5 | 0 |  |  | 2 |"
    assert {line.count("|") for line in (heading, raises, dies, works)} == {10}


def test_rows_past_the_limit_of_time_are_stopped():
    forever = functools.partial(time.sleep, 3600)
    rows = quick.measured({"a": forever, "b": forever}, {"c": (time.sleep, 3600)}, 1)
    assert [row["right"][:12] for row in rows] == ["failed: over"] * 3


@pytest.mark.parametrize(
    ("warm", "theta", "expected"),
    [
        (10, 2**-5, None),
        (1, 2**-5, 2**-6),
        (0.1, 2**-5, 2**-7),
        (1e-9, 2**-5, 2**-11),
        (1e-9, 2**-11, None),
    ],
)
def test_a_faster_device_goes_on_to_a_smaller_theta(warm, theta, expected):
    assert quick.smaller_theta(theta, figures(warm), 60) == expected


@pytest.fixture
def report():
    report = Report(argparse.Namespace(only="", smoke=False, no_peers=False))
    yield report
    report.worker.stop()


def test_a_failed_step_loses_only_its_own_cells(report, capsys):
    def peer(name):
        if name == "a":
            raise Failed("no answer")
        return {"peer": 2}

    columns = {"case": "Case", "ours": "Ours", "peer": "Peer"}
    report.table(columns, ["a", "b"], lambda name: {"ours": 1}, peer, False)
    rows = capsys.readouterr().out.splitlines()[2:]
    assert rows == ["| a | 1 | failed: no answer |", "| b | 1 | 2 |"]
    assert report.failures == ["a: no answer"]


def test_a_worker_is_reused_until_it_is_stopped_at_a_limit(report):
    first = report.worker.call(os.getpid)
    with pytest.raises(Failed, match="ValueError"):
        report.worker.call(int, "a")
    assert report.worker.call(os.getpid) == first
    with pytest.raises(Capped):
        report.worker.call(time.sleep, 3600, seconds=0)
    assert report.worker.call(os.getpid) != first


def test_the_page_has_every_section_and_each_can_be_imported():
    page = (Path(__file__).parents[1] / "docs" / "performance.md").read_text(encoding="utf-8")
    assert tuple(re.findall(r"^`python -m bench ([\w-]+)`", page, re.MULTILINE)) == SECTIONS
    for name in SECTIONS:
        assert importlib.import_module(f"bench.sections.{name.replace('-', '_')}").run


def test_an_unknown_case_is_refused_with_the_known_ones():
    with pytest.raises(ValueError, match=r"unknown cases \['majorty'\].*majority"):
        benchmark.table(["majorty"])
