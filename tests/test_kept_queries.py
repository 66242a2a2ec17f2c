"""A host function's answers, kept in memory for a call and in a file for good."""

import contextlib
import pickle
import re
import shutil
import sqlite3
import subprocess
import sys

import numpy as np
import pytest

import jaxfourier as jf
from tests.helpers import cube, is_same_run

MATCH = 28  # stored points that are asked again before a file is used


class Counted:
    """A small tree, which notes each row that it is given."""

    def __init__(self, scale=1.0, fail_after=np.inf, error=RuntimeError):
        self.rows, self.scale, self.fail_after, self.error = [], scale, fail_after, error

    def __call__(self, x):
        if len(self.rows) >= self.fail_after:
            raise self.error
        self.rows += [row.tobytes() for row in x]
        return self.scale * np.where(x[:, 0] < 0, x[:, 1] * x[:, 2], x[:, 3:6].max(axis=1))


def checks(found):
    """The points that a search asks again. Its first 4 only count the outputs."""
    return found.queries_by_phase["checks"] - 4


def search(g, n=40, **options):
    return jf.heavy_coefficients(jf.from_numpy(g, **options), n, 0.1, key=0)


@pytest.mark.parametrize(
    ("call", "audit"),
    [
        (lambda f: jf.learn(f, 14, 0.001, key=0), 8192),
        (lambda f: jf.learn_low_degree(f, 10, 0.05, key=0), 256),
        (lambda f: jf.kushilevitz_mansour(f, 12, 0.3, key=0), 562),
        (lambda f: jf.heavy_coefficients(f, 8, 0.1, key=0, budget=256 + 900), 843),
        (lambda f: jf.heavy_coefficients(f, 40, 0.1, key=0), 1685),
    ],
)
def test_no_point_is_asked_twice_but_by_the_audit(call, audit):
    result = call(jf.from_numpy(g := Counted()))
    assert result.certified
    assert result.queries == len(g.rows) == len(set(g.rows)) + 28 + audit


@pytest.mark.parametrize("budget", [None, 3000])
def test_a_run_is_the_same_with_the_file_and_pays_once(tmp_path, budget):
    runs, counts = [], []
    for cache in None, tmp_path / "a.db", tmp_path / "a.db":
        f = jf.from_numpy(g := Counted(), cache=cache)
        runs.append(jf.heavy_coefficients(f, 40, 0.1, key=0, budget=budget))
        counts.append(len(g.rows))
    assert all(is_same_run(runs[0], run) for run in runs[1:])
    assert counts == [runs[0].queries, runs[0].queries, MATCH + checks(runs[0])]
    assert [path.name for path in tmp_path.iterdir()] == ["a.db"]


@pytest.mark.filterwarnings("ignore:interrupted")
@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_a_failure_loses_only_the_batch_under_way(tmp_path, error):
    options = {"cache": tmp_path / "a.db", "batch_size": 100}
    with contextlib.suppress(RuntimeError):
        assert not search(first := Counted(fail_after=1500, error=error), **options).certified
    found = search(second := Counted(), **options)
    assert is_same_run(found, search(Counted(), batch_size=100))
    before_audit = second.rows[: 28 - checks(found)]
    assert len(set(first.rows) & set(before_audit)) <= MATCH + 28


SCRIPT = """
import os, signal, sys, jaxfourier as jf
rows, (path, key, limit) = [], sys.argv[1:]
def g(x):
    rows.append(len(x))
    print(sum(rows), flush=True)
    if sum(rows) > float(limit):
        os.kill(os.getpid(), signal.SIGKILL)
    return x[:, 0] * x[:, 1]
f = jf.from_numpy(g, cache=path, batch_size=100)
assert jf.estimate_coefficients(f, 40, [(0, 1)], key=int(key), samples=5000).spectrum[0, 1] == 1
"""


def test_two_processes_share_a_file_and_one_is_killed(tmp_path, request):
    def start(*arguments):
        command = [sys.executable, "-c", SCRIPT, tmp_path / "a.db", *arguments]
        return subprocess.Popen(command, stdout=subprocess.PIPE, cwd=request.config.rootpath)

    def finish(process):
        return int(process.communicate()[0].split()[-1]), process.returncode

    (before, killed), (_, status) = map(finish, [start("0", "3000"), start("1", "inf")])
    assert (killed, status) == (-9, 0)
    (after, _), (again, _) = map(finish, [start("0", "inf"), start("1", "inf")])
    audit = 5032 // 20
    assert before + after <= 5004 + 100 + 2 * MATCH + 28 + audit
    assert again == MATCH + audit


def rare(value):
    return lambda x: np.where((x[:, :7] < 0).all(axis=1), value, 0.0)


@pytest.mark.parametrize(
    ("old", "new", "n", "message"),
    [
        (Counted(), Counted(0.99), 40, "is stale"),
        (rare(1.0), rare(0.5), 40, "is stale"),
        (Counted(), Counted(), 41, "of 40 variables, but n=41"),
        (Counted(), lambda x: x[:, :2], 40, "holds 1 outputs for each point, but f gives 2"),
    ],
)
def test_a_stale_file_raises_and_is_left_as_it_was(tmp_path, old, new, n, message):
    search(old, cache=(path := tmp_path / "a.db"))
    before = path.read_bytes()
    with pytest.raises(ValueError, match=message):
        search(new, n, cache=path)
    assert path.read_bytes() == before


def test_a_function_that_changes_between_calls_is_caught(tmp_path):
    f = jf.from_numpy(g := Counted(), cache=tmp_path / "a.db")
    jf.exact_spectrum(f, 8)
    g.scale = -1
    with pytest.raises(ValueError, match="is stale"):
        jf.exact_spectrum(f, 8)


def test_another_function_that_begins_the_file_meanwhile_is_caught(tmp_path):
    def late(x):
        jf.from_numpy(Counted(-1), cache=tmp_path / "a.db")(cube(8))
        return Counted()(x)

    with pytest.raises(ValueError, match="is stale"):
        jf.exact_spectrum(jf.from_numpy(late, cache=tmp_path / "a.db"), 8)


def test_the_file_does_not_hide_noise_or_keep_nan(tmp_path):
    rng = np.random.default_rng(0)
    for _ in range(2):
        with pytest.raises(ValueError, match="does not repeat itself"):
            search(lambda x: rng.random(len(x)), cache=tmp_path / "noise.db")
    with pytest.raises(ValueError, match="NaN"):
        search(lambda x: np.where(x[:, 9] < 0, np.nan, Counted()(x)), cache=tmp_path / "a.db")
    assert search(Counted(), cache=tmp_path / "a.db").certified


def test_a_file_that_is_not_a_cache_is_refused_untouched(tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / "other")) as other:
        other.execute("CREATE TABLE answers (a)")
    search(Counted(), cache=tmp_path / "cut")
    (tmp_path / "cut").write_bytes((tmp_path / "cut").read_bytes()[:20_000])
    (tmp_path / "text").write_text("my notes\n" * 99)
    (tmp_path / "byte").write_text("\n")
    for path in tmp_path.iterdir():
        before = path.read_bytes()
        with pytest.raises(ValueError, match="is damaged or is not a cache"):
            search(g := Counted(), cache=path)
        assert (path.read_bytes(), g.rows) == (before, [])
    with pytest.raises(OSError, match="create its folder"):
        search(Counted(), cache=tmp_path / "missing" / "a.db")


@pytest.mark.parametrize("version", [1, 2])
def test_each_version_opens_and_a_newer_one_asks_for_an_upgrade(tmp_path, request, version):
    path = shutil.copy(request.path.parent / "fixtures" / f"cache-version-{version}.db", tmp_path)
    f = jf.from_masking(g := Counted(), -np.ones(6), 1, cache=path)
    assert (f(cube(6)).tolist(), len(g.rows)) == (Counted()(cube(6)).tolist(), MATCH)
    assert jf.exact_spectrum(f, 6) == jf.exact_spectrum(jf.from_numpy(Counted()), 6)
    with contextlib.closing(sqlite3.connect(path)) as file:
        file.execute("PRAGMA user_version = 3")
    with pytest.raises(ValueError, match="upgrade jaxfourier"):
        jf.exact_spectrum(f, 6)


def test_a_write_upgrades_version_1_and_keeps_every_answer(tmp_path, request):
    path = shutil.copy(request.path.parent / "fixtures" / "cache-version-1.db", tmp_path)
    with contextlib.closing(sqlite3.connect(path)) as file, file:
        file.execute("DELETE FROM answers WHERE rowid > 50")
    for asked in MATCH + 14, MATCH:
        f = jf.from_numpy(g := Counted(), cache=path)
        assert (f(cube(6)).tolist(), len(g.rows)) == (Counted()(cube(6)).tolist(), asked)
    with contextlib.closing(sqlite3.connect(path)) as file:
        assert file.execute("PRAGMA user_version").fetchone() == (2,)


@pytest.mark.parametrize("version", [1, 2])
def test_damage_is_named_and_changes_no_answer(tmp_path, request, version):
    whole = (request.path.parent / "fixtures" / f"cache-version-{version}.db").read_bytes()
    rng, path, refused = np.random.default_rng(0), tmp_path / "a.db", 0
    used = np.flatnonzero(np.convolve(np.frombuffer(whole, np.uint8), np.ones(5), "same"))
    truth = jf.exact_spectrum(jf.from_numpy(Counted()), 6)
    for place in rng.choice(used, 250):
        damaged = bytearray(whole)
        damaged[place] ^= 1 << rng.integers(8)
        path.write_bytes(damaged)
        try:
            spectrum = jf.exact_spectrum(jf.from_numpy(Counted(), cache=path), 6)
        except ValueError as error:
            refused += 1
            # Version 1 has no checksums, so there a changed answer looks stale.
            assert re.search("damaged" + "|stale|own file" * (version == 1), str(error))  # noqa: PT017
        else:
            # In version 1, a change no larger than float32's rounding goes unseen.
            assert spectrum == truth if version > 1 else (spectrum - truth).l1_norm() < 1e-4
    assert refused > 100


def test_a_target_notices_that_its_file_has_grown_or_was_deleted(tmp_path):
    f = jf.from_numpy(g := Counted(), cache=(path := tmp_path / "a.db"))
    f(cube(8)[:100])
    jf.from_numpy(Counted(), cache=path)(cube(8))
    assert (len(f(cube(8))), len(g.rows)) == (256, 100)
    path.unlink()
    g.scale = -1
    assert pickle.loads(pickle.dumps(f))(cube(8)).tolist() == f(cube(8)).tolist()
    assert f(cube(8)).tolist() == Counted(-1)(cube(8)).tolist()


@pytest.mark.parametrize("mean", [100, 600, 1e6])
def test_a_large_mean_does_not_pass_a_stale_file_as_rounding(mean, tmp_path):
    def spectrum(i):
        return jf.exact_spectrum(
            jf.from_numpy(lambda x: mean + x[:, i] / 2, cache=tmp_path / "a"), 8
        )

    assert spectrum(1)[(1,)] == 0.5
    with pytest.raises(ValueError, match="cache"):
        spectrum(2)
