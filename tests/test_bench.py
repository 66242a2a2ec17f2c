"""The quick benchmark's table, on rows that measure nothing."""

import functools
import sys
import time

import pytest

from bench import quick, throughput


def figures(warm):
    return {"right": "1/1", "queries": 10**6, "warm, s": warm, "floor, s": 0.0}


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
    assert throughput.smaller(theta, figures(warm), 60) == expected
