import json
import os
from pathlib import Path

import numpy as np
import pytest

import jaxfourier as jf

FIXTURE = Path(__file__).parent / "fixtures" / "version-1.json"
SAVED = jf.Spectrum.from_dict(
    {(0, 33): -0.5, (2,): 0.1, (): 1e-9}, 34, names=["größe", *(f"v{i}" for i in range(1, 34))]
)


def test_a_version_1_file_opens_whole():
    assert jf.Spectrum.load(FIXTURE) == SAVED


@pytest.mark.parametrize("spectrum", [SAVED, jf.Spectrum.from_dict({}, 1)])
def test_a_round_trip_is_exact_and_leaves_one_file(spectrum, tmp_path):
    spectrum.save(tmp_path / "h")
    assert jf.Spectrum.load(tmp_path / "h") == spectrum
    assert os.listdir(tmp_path) == ["h"]


def test_a_file_resaved_by_an_editor_reads_the_same(tmp_path):
    text = json.dumps(json.loads(FIXTURE.read_text()), indent=2, ensure_ascii=False)
    (tmp_path / "h").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert jf.Spectrum.load(tmp_path / "h") == SAVED


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError("no space")

    SAVED.save(tmp_path / "h")
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="no space"):
        SAVED.top(1).save(tmp_path / "h")
    assert jf.Spectrum.load(tmp_path / "h") == SAVED
    assert os.listdir(tmp_path) == ["h"]


def test_a_private_file_stays_private(tmp_path):
    (tmp_path / "h").touch(0o600)
    SAVED.save(tmp_path / "h")
    assert (tmp_path / "h").stat().st_mode & 0o777 == 0o600


def test_a_newer_file_asks_for_an_upgrade(tmp_path):
    (tmp_path / "h").write_text(FIXTURE.read_text().replace('"version": 1', '"version": 4'))
    with pytest.raises(ValueError, match=r"version 4.*upgrade"):
        jf.Spectrum.load(tmp_path / "h")


def outcome(path, content):
    path.write_bytes(content)
    try:
        return "whole" if jf.Spectrum.load(path) == SAVED else "misread"
    except ValueError as error:
        return "refused" if str(path) in str(error) else "unexplained"


def test_damaged_bytes_are_never_misread(tmp_path):
    rng, clean, outcomes = np.random.default_rng(0), FIXTURE.read_bytes(), set()
    for _ in range(1500):
        at = rng.integers(len(clean))
        junk = bytes(rng.choice(list(b'0123456789-.e,[]{}" \x00\xff'), rng.integers(3)).tolist())
        damaged = clean[:at] + junk + clean[at + rng.choice([0, 1, 5, len(clean)]) :]
        outcomes.add(outcome(tmp_path / "h", damaged))
    assert outcomes == {"whole", "refused"}


@pytest.mark.parametrize("field", ["format", "version", "sha256", "n", "names", "terms"])
def test_fields_of_the_wrong_kind_are_refused(field, tmp_path):
    for value in None, "x", -1, 1e400, 10**400, [[]], [[1, 2]], [[[[]], 1]], {"a": 1}:
        document = json.loads(FIXTURE.read_text()) | {field: value}
        assert outcome(tmp_path / "h", json.dumps(document).encode()) == "refused"
    assert outcome(tmp_path / "h", b"[" * 100_000) == "refused"
