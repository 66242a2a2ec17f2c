"""The SQLite file, named by `cache=`, of a host function's answers. docs/format.md describes it."""

import contextlib
import sqlite3
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxfourier._kernels import bits

_APPLICATION_ID, _VERSION = int.from_bytes(b"jxfr"), 2  # these mark the file as ours
_LOCK_TIMEOUT = 120  # seconds to wait for another process to finish writing a batch
_BATCH_BYTES = 2**26  # in one database row at most, far under SQLite's limit of 10^9
# SQLite's error codes that mean a bad file, rather than a failure of the disk.
_UNUSABLE = {sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_ERROR}

Shape = tuple[int, int]  # the numbers of variables and of outputs


class Batch(NamedTuple):
    """uint32[points, words], whose bits past n are zero, and their float64[points, outputs]."""

    points: np.ndarray
    values: np.ndarray


class Contents(NamedTuple):
    """What one `AnswerFile.read` found."""

    shape: Shape | None  # None if the file is empty
    batches: list[Batch]
    is_whole: bool  # whether the batches are the whole file, and so replace those read before


class AnswerFile:
    """Batches of answers, each with its checksum, which are only ever appended.

    No connection stays open, so threads and processes may share it.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._last: tuple[int, int] | None = None  # the number and checksum of the last batch read

    def read(self) -> Contents:
        """Return the batches that are new since the last read, or all if the file was replaced."""
        with self._transaction("BEGIN") as file:
            version, shape = self._header(file)
            last, self._last = self._last, None
            if shape is None:
                return Contents(None, [], is_whole=True)
            if version == 1:  # such a file never grows, since any write upgrades it
                self._last, is_whole = (0, 0), last != (0, 0)
                return Contents(
                    shape, self._read_version_1(file, shape) if is_whole else [], is_whole
                )
            # If the last batch that was read is gone, the file has been replaced: start again.
            same = "SELECT rowid FROM batches WHERE rowid = ? AND crc32 = ?"
            self._last = last if last and file.execute(same, last).fetchone() else None
            contents = Contents(shape, [], is_whole=self._last is None)
            newer = "SELECT rowid, points, answers, crc32 FROM batches WHERE rowid > ?"
            for number, points, answers, crc32 in file.execute(newer, (self._last or (0,))[:1]):
                contents.batches.append(self._parsed(shape, points, answers))
                if crc32 != _checksum(shape, points, answers):
                    raise self._unusable("a batch does not match its checksum")
                last = number, crc32
            self._last = last
            return contents

    def append(self, batch: Batch, n: int, known: Shape | None) -> bool:
        """Write a batch, and return True.

        `known` is the shape that was last read. If another process has since given the file another
        shape, this writes nothing and returns False.
        """
        shape = n, batch.values.shape[1]
        with self._transaction("BEGIN IMMEDIATE") as file:
            version, held = self._header(file)
            if held not in (None, known):
                return False
            batches = [*self._read_version_1(file, shape), batch] if version == 1 else [batch]
            if version == 0:
                file.execute("CREATE TABLE shape (n INTEGER NOT NULL, outputs INTEGER NOT NULL)")
                file.execute("INSERT INTO shape VALUES (?, ?)", shape)
                file.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
            if version < _VERSION:
                file.execute("DROP TABLE IF EXISTS answers")
                file.execute("CREATE TABLE batches (points BLOB, answers BLOB, crc32 INTEGER)")
                file.execute(f"PRAGMA user_version = {_VERSION}")
            size = max(1, _BATCH_BYTES // (4 * bits.word_count(n) + 8 * shape[1]))
            for points, values in batches:
                for rows in (slice(start, start + size) for start in range(0, len(points), size)):
                    blobs = (
                        points[rows].astype("<u4").tobytes(),
                        values[rows].astype("<f8").tobytes(),
                    )
                    row = *blobs, _checksum(shape, *blobs)
                    added = file.execute("INSERT INTO batches VALUES (?, ?, ?)", row).lastrowid
                    # If no other process wrote in between, the next `read` can skip this batch.
                    if added == (self._last or (0,))[0] + 1:
                        self._last = added, row[2]
        return True

    def _header(self, file: sqlite3.Connection) -> tuple[int, Shape | None]:
        """Return the file's version and shape, or raise if not a cache. Empty is version 0."""
        ((kind, version, tables),) = file.execute(
            "SELECT * FROM pragma_application_id, pragma_user_version, "
            "(SELECT count(*) FROM sqlite_master)"
        )
        if not (kind or version or tables):
            return 0, None
        if kind != _APPLICATION_ID or version < 1:
            raise self._unusable("it is another program's database")
        if version > _VERSION:
            raise ValueError(
                f"the cache {self.path} has version {version}, newer than version {_VERSION}, "
                "which this release reads; upgrade jaxfourier, unless the file is damaged"
            )
        shape = file.execute("SELECT n, outputs FROM shape").fetchone()
        if not (shape and all(type(each) is int and 0 <= each < 2**31 for each in shape)):
            raise self._unusable("it does not give n")
        return version, shape

    def _read_version_1(self, file: sqlite3.Connection, shape: Shape) -> list[Batch]:
        """Read version 1, which has a row for each point, and an index in place of checksums."""
        if file.execute("PRAGMA integrity_check(1)").fetchone() != (b"ok",):
            raise self._unusable("its index does not match its points")
        rows = file.execute("SELECT point, value FROM answers ORDER BY rowid").fetchall()
        lengths = 4 * bits.word_count(shape[0]), 8 * shape[1]
        if any(tuple(map(_length, row)) != lengths for row in rows):
            raise self._unusable("an answer has the wrong length")
        return [self._parsed(shape, *map(b"".join, zip(*rows, strict=True)))] if rows else []

    def _parsed(self, shape: Shape, points: Any, answers: Any) -> Batch:
        """Check a batch's two blobs, and convert them to arrays."""
        width = bits.word_count(shape[0])
        count, left = divmod(_length(points), 4 * width)
        if left or not count * shape[1] or _length(answers) != 8 * count * shape[1]:
            raise self._unusable("an answer has the wrong length")
        values = np.frombuffer(answers, "<f8").reshape(count, -1)
        if not np.isfinite(values).all():
            raise self._unusable("an answer is not finite")
        return Batch(np.frombuffer(points, "<u4").reshape(count, width), values)

    @contextlib.contextmanager
    def _transaction(self, begin: str) -> Iterator[sqlite3.Connection]:
        """A connection inside one transaction, with SQLite's errors turned into clear ones."""
        if not self.path.parent.is_dir():
            raise FileNotFoundError(f"cannot keep answers in {self.path}: create its folder first")
        try:
            file = sqlite3.connect(self.path, timeout=_LOCK_TIMEOUT, isolation_level=None)
            with contextlib.closing(file), file:
                # SQLite would take a file of one byte for an empty database, and write over it.
                if self.path.stat().st_size == 1:
                    raise self._unusable("file is not a database")
                file.text_factory = bytes
                file.execute(begin)
                yield file
        except UnicodeDecodeError:  # SQLite's error message quotes the damaged schema
            raise self._unusable("its schema is malformed") from None
        except sqlite3.Error as error:
            if error.sqlite_errorcode & 0xFF in _UNUSABLE:
                raise self._unusable(str(error)) from None
            raise OSError(f"cannot keep answers in {self.path}: {error}") from None

    def _unusable(self, why: str) -> ValueError:
        return ValueError(f"{self.path} is damaged or is not a cache ({why}); name another file")


def _length(blob: object) -> int:
    return len(blob) if isinstance(blob, bytes) else -1


def _checksum(shape: Shape, points: bytes, answers: bytes) -> int:
    return zlib.crc32(struct.pack("<2I", *shape) + points + answers)
