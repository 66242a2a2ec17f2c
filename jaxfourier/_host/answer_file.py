"""The SQLite file, named by `cache=`, of a host function's answers. docs/format.md describes it."""

import contextlib
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from jaxfourier._core.randomness import Stream
from jaxfourier._core.storage import PathLike
from jaxfourier._host import repeats
from jaxfourier._host.repeats import Ask
from jaxfourier._kernels import bits

_APPLICATION_ID, _VERSION = int.from_bytes(b"jxfr"), 1  # these mark the file as ours
_SCHEMA = (
    "CREATE TABLE shape (n INTEGER NOT NULL, outputs INTEGER NOT NULL)",
    "CREATE TABLE answers (point BLOB NOT NULL UNIQUE, value BLOB NOT NULL)",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {_VERSION}",
)
_PATIENCE = 120  # seconds for another process to finish writing a batch
_PARAMETERS = 999  # the most in one statement, on any SQLite
_SAMPLED = 2 * _PARAMETERS  # stored points, among which those to ask again are chosen
_UNUSABLE = {
    "SQLITE_NOTADB",
    "SQLITE_CORRUPT",
    "SQLITE_ERROR",
}  # the file is at fault, not the disk
_REMEDY = "give each function its own file, or delete this one"


class AnswerFile:
    """A host function's answers in SQLite. None is read or added until f has matched the file.

    No connection stays open, so threads and processes may share it.
    """

    def __init__(self, path: PathLike) -> None:
        if not isinstance(path, str | os.PathLike):
            raise ValueError(f"cache is a file's name, such as 'answers.db', not {path!r}")
        self.path = Path(path).absolute()
        self._matched = False
        self.checked_repeats = False  # whether matching it was a whole check that f repeats itself

    def answer(self, points: np.ndarray, n: int, ask: Ask) -> np.ndarray:
        """float64[points, outputs], for points that are zero past n. `ask` gets the new ones."""
        keys = _blobs(points.astype("<u4"))
        stored = self._read(keys, n, ask)
        missing = [row for row, key in enumerate(keys) if key not in stored]
        if missing:
            values = ask(points[missing])
            fresh = [keys[row] for row in missing], _blobs(values.astype("<f8"))
            # NaN ends the run, and would stand in the way of the mended function.
            finite = np.isfinite(values).all(axis=1)
            rows = [(key, value) for key, value, ok in zip(*fresh, finite, strict=True) if ok]
            while not self._write(rows, n, values.shape[1]):
                self._read([], n, ask)  # another process has begun the file meanwhile
            stored.update(zip(*fresh, strict=True))
        return _values([stored[key] for key in keys])

    def _read(self, keys: list[bytes], n: int, ask: Ask) -> dict[bytes, bytes]:
        with self._open() as file:
            if (outputs := self._outputs(file, n)) is None:
                return {}
            sample = {} if self._matched else _sample(file)
            stored = _select(file, "point", keys)
        if any(len(value) != 8 * outputs for value in (stored | sample).values()):
            raise self._unusable("an answer has the wrong length")
        if sample:
            self._match(sample, n, outputs, ask)
        self._matched = True
        return stored

    def _match(self, sample: dict[bytes, bytes], n: int, outputs: int, ask: Ask) -> None:
        if any(len(point) != 4 * bits.word_count(n) for point in sample):
            raise self._unusable("a point has the wrong length")
        points = np.frombuffer(b"".join(sample), "<u4").reshape(len(sample), -1)
        values = _values(list(sample.values()))

        def ask_checked(points: np.ndarray) -> np.ndarray:
            self._check_outputs(outputs, (again := ask(points)).shape[1])
            return again

        try:
            repeats.ask_again(
                ask_checked, points, values, _rows_to_recheck(values), repeats.Harmless()
            )
        except repeats.Mismatch as gap:
            raise ValueError(
                f"the cache {self.path} is stale, or f does not repeat itself: it holds "
                f"{gap.first:.7g} for a point at which f now gives {gap.again:.7g}; {_REMEDY}"
            ) from None
        self.checked_repeats = len(sample) >= repeats.HOST_QUERIES

    def _write(self, rows: list[tuple[bytes, bytes]], n: int, outputs: int) -> bool:
        """False, with nothing written, if the file has answers that f has not yet matched."""
        if not rows:
            return True
        with self._open() as file:
            file.execute("BEGIN IMMEDIATE")
            if (held := self._outputs(file, n)) is None:
                for statement in _SCHEMA:
                    file.execute(statement)
                file.execute("INSERT INTO shape VALUES (?, ?)", (n, outputs))
            elif not self._matched:
                return False
            self._check_outputs(held or outputs, outputs)
            file.executemany("INSERT OR IGNORE INTO answers VALUES (?, ?)", rows)
            file.execute("COMMIT")
        self._matched = True
        return True

    def _outputs(self, file: sqlite3.Connection, n: int) -> int | None:
        """Check the file's kind, version and n. None if it is still empty."""
        ((kind, version, tables),) = file.execute(
            "SELECT * FROM pragma_application_id, pragma_user_version, "
            "(SELECT count(*) FROM sqlite_master)"
        )
        if not (kind or version or tables):
            return None
        if kind != _APPLICATION_ID or version < 1:
            raise self._unusable("it is another program's database")
        if version > _VERSION:
            raise ValueError(
                f"the cache {self.path} has version {version}, newer than version {_VERSION}, "
                "which this release reads; upgrade jaxfourier"
            )
        if (shape := file.execute("SELECT n, outputs FROM shape").fetchone()) is None:
            raise self._unusable("it does not give n")
        if shape[0] != n:
            raise ValueError(
                f"the cache {self.path} is of a function of {shape[0]} variables, but n={n}; "
                + _REMEDY
            )
        return int(shape[1])

    def _check_outputs(self, held: int, given: int) -> None:
        if held != given:
            raise ValueError(
                f"the cache {self.path} holds {held} outputs for each point, but f gives {given}; "
                + _REMEDY
            )

    @contextlib.contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        if not self.path.parent.is_dir():
            raise FileNotFoundError(f"cannot keep answers in {self.path}: create its folder first")
        try:
            file = sqlite3.connect(self.path, timeout=_PATIENCE, isolation_level=None)
            with contextlib.closing(file):
                # SQLite would take a file of one byte for an empty database, and write over it.
                if self.path.stat().st_size == 1:
                    raise self._unusable("file is not a database")
                yield file
        except sqlite3.Error as error:
            if error.sqlite_errorname in _UNUSABLE:
                raise self._unusable(str(error)) from None
            raise OSError(f"cannot keep answers in {self.path}: {error}") from None

    def _unusable(self, why: str) -> ValueError:
        return ValueError(f"{self.path} is damaged or is not a cache ({why}); name another file")


def _select(
    file: sqlite3.Connection, column: str, keys: list[bytes] | list[int]
) -> dict[bytes, bytes]:
    found: dict[bytes, bytes] = {}
    for start in range(0, len(keys), _PARAMETERS):
        part = keys[start : start + _PARAMETERS]
        marks = ",".join("?" * len(part))
        found.update(
            file.execute(f"SELECT point, value FROM answers WHERE {column} IN ({marks})", part)
        )
    return found


def _sample(file: sqlite3.Connection) -> dict[bytes, bytes]:
    """Rows from the oldest to the newest, without reading the whole file."""
    (last,) = file.execute("SELECT coalesce(max(rowid), 0) FROM answers").fetchone()
    return _select(file, "rowid", np.linspace(1, last, min(last, _SAMPLED), dtype=int).tolist())


def _rows_to_recheck(values: np.ndarray) -> np.ndarray:
    """Rows to ask again: half at random, and half across the values, since f may seldom vary."""
    count = repeats.HOST_QUERIES
    generator = Stream.of(0).child(values.tobytes()).generator()
    _, distinct = np.unique(values, axis=0, return_index=True)
    spread = distinct[np.linspace(0, len(distinct) - 1, min(len(distinct), count // 2), dtype=int)]
    rows = dict.fromkeys([*spread, *generator.permutation(len(values))])
    return generator.permutation(list(rows)[:count])


def _blobs(rows: np.ndarray) -> list[bytes]:
    return np.ascontiguousarray(rows).view(f"V{rows[0].nbytes}").ravel().tolist()


def _values(blobs: list[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(blobs), "<f8").reshape(len(blobs), -1).astype(np.float64)
