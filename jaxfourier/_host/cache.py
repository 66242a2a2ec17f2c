"""`Cache`: serves answers from a file, once f has been shown to agree with a sample of them."""

import contextlib
import math
import os
import threading
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from jaxfourier._core.randomness import Stream
from jaxfourier._core.storage import PathLike
from jaxfourier._host import repeats
from jaxfourier._host.answer_file import AnswerFile, Batch, Shape
from jaxfourier._host.memo import Memo
from jaxfourier._host.repeats import AllowedGap, Ask, GapTest, Mismatch

_REMEDY = "give each function its own file, or delete this one"
_SAMPLED = 2048  # stored answers, from which the few to compare with f are chosen
_STALE_RATIO = 3  # a file is stale if it is this many times further from f than f is from itself


class Cache:
    """The answers in a file. All are held in memory, so a look-up takes constant time.

    With no `allowed_gap`, no accuracy was requested. A stale file is then still refused, but an f
    that does not repeat itself is not.
    """

    def __init__(self, path: PathLike, allowed_gap: AllowedGap | None = None) -> None:
        if not isinstance(path, str | os.PathLike):
            raise ValueError(f"cache is a file's name, such as 'answers.db', not {path!r}")
        self.path, self._allowed_gap = Path(path).absolute(), allowed_gap
        self._file = AnswerFile(self.path)
        self._shape: Shape | None = None
        self._stored, self._lock = Memo(0), threading.RLock()
        self._is_matched = False  # whether f has been compared with the file
        self.served = 0  # answers that came from the file

    def __reduce__(self) -> tuple[type["Cache"], tuple[Path]]:
        return Cache, (self.path,)

    def answer(self, points: np.ndarray, n: int, ask: Ask) -> np.ndarray:
        """Return float64[points, outputs]. Only the points that the file lacks go to `ask`.

        The points' bits past n must be zero. New answers are on disk when this returns.
        """
        new: list[Batch] = []

        def ask_new(points: np.ndarray) -> np.ndarray:
            new.append(Batch(points, self._checked(ask(points))))
            return new[0].values

        with self._lock:
            self._read(n, ask)
            values = self._stored.answer(points, ask_new)
            self.served += len(points) - sum(len(batch.points) for batch in new)
            for batch in new:
                self._store(batch, n, ask)
        return values

    def _store(self, batch: Batch, n: int, ask: Ask) -> None:
        # NaN and infinity end this run. If stored, they would end later runs of a corrected f too.
        is_finite = np.isfinite(batch.values).all(axis=1)
        if is_finite.any():
            finite = Batch(batch.points[is_finite], batch.values[is_finite])
            while not self._file.append(finite, n, self._shape):
                self._read(n, ask)  # another process has begun the file meanwhile
            self._shape = n, batch.values.shape[1]
        if not is_finite.all():
            self._file = AnswerFile(self.path)  # so the next read drops them from memory

    @contextlib.contextmanager
    def diagnosing(self, ask: Ask, points: np.ndarray, values: np.ndarray) -> Iterator[None]:
        """Report a `Mismatch` in this block as a stale file, if f agrees better with itself.

        `values` are the stored answers at `points`. To tell the two causes apart, f is evaluated
        there twice more.
        """
        try:
            yield
        except Mismatch as mismatch:
            again = ask(points)
            if np.abs(values - again).sum() > _STALE_RATIO * np.abs(ask(points) - again).sum():
                raise ValueError(
                    f"the cache {self.path} is stale: it holds {mismatch.first:.7g} for a point at "
                    f"which f now gives {mismatch.again:.7g}; {_REMEDY}"
                ) from None
            if self._allowed_gap is not None:
                raise

    def _read(self, n: int, ask: Ask) -> None:
        """Load the file's new batches. Before a file's first use, compare a few answers with f."""
        self._shape, batches, is_whole = self._file.read()
        if is_whole:
            self._stored, self._is_matched = Memo(n, forgets=False), not batches
        if self._shape and self._shape[0] != n:
            self._file = AnswerFile(self.path)  # so that the batches are read again
            raise ValueError(
                f"the cache {self.path} is of a function of {self._shape[0]} variables, but n={n}; "
                + _REMEDY
            )
        while batches:
            self._stored.add(*batches.pop())
        if not self._is_matched:
            count = min(self._stored.count, _SAMPLED)
            points, stored = self._stored.sample(count, Stream.of(0).generator())
            rows = _rows_to_compare(stored)
            test = GapTest(self._allowed_gap or repeats.TIGHT_GAP, math.inf, stored)
            with self.diagnosing(ask, points[rows], stored[rows]):
                test.requery(lambda again: self._checked(ask(again)), points[rows], stored[rows])
            self._is_matched = True

    def _checked(self, values: np.ndarray) -> np.ndarray:
        """Return f's values, or raise if their number of outputs is not the file's."""
        if self._shape and self._shape[1] != values.shape[1]:
            raise ValueError(
                f"the cache {self.path} holds {self._shape[1]} outputs for each point, but f gives "
                f"{values.shape[1]}; {_REMEDY}"
            )
        return values


def _rows_to_compare(values: np.ndarray) -> list[int]:
    """Choose the rows of `values` to compare with f.

    Up to half are spaced over the distinct values, since a random sample of a nearly constant f
    would match any other such f. The rest are the first rows, which are in random order.
    """
    count, (_, distinct) = repeats.FIRST_POINTS, np.unique(values, axis=0, return_index=True)
    spaced_rows = distinct[
        np.linspace(0, len(distinct) - 1, min(len(distinct), count // 2), dtype=int)
    ]
    return list(dict.fromkeys([*spaced_rows, *range(len(values))]))[:count]
