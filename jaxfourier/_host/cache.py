"""`Cache`: a file's answers, for an f that has first been shown to give them still."""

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
from jaxfourier._host.kept import Kept
from jaxfourier._host.repeats import Ask, Harmless, Limits, Mismatch

_REMEDY = "give each function its own file, or delete this one"
_SAMPLED = 2048  # stored answers, among which those to ask again are chosen
_OVER_NOISE = 3  # times the gap between two answers of f, from which a stored one is not f's


class Cache:
    """It holds the whole file in memory, so a point costs the same however many there are.

    With no `harmless`, no accuracy was asked for, and f's own noise is left to the caller.
    """

    def __init__(self, path: PathLike, harmless: Harmless | None = None) -> None:
        if not isinstance(path, str | os.PathLike):
            raise ValueError(f"cache is a file's name, such as 'answers.db', not {path!r}")
        self.path, self._harmless = Path(path).absolute(), harmless
        self._file = AnswerFile(self.path)
        self._shape: Shape | None = None
        self._stored, self._lock = Kept(0), threading.RLock()
        self._is_matched = False
        self.served = 0  # answers that came from the file

    def __reduce__(self) -> tuple[type["Cache"], tuple[Path]]:
        return Cache, (self.path,)

    def answer(self, points: np.ndarray, n: int, ask: Ask) -> np.ndarray:
        """float64[points, outputs], for points that are zero past n. `ask` gets the new ones."""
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
        # NaN ends the run, and would stand in the way of the mended function.
        is_finite = np.isfinite(batch.values).all(axis=1)
        if is_finite.any():
            finite = Batch(batch.points[is_finite], batch.values[is_finite])
            while not self._file.append(finite, n, self._shape):
                self._read(n, ask)  # another process has begun the file meanwhile
            self._shape = n, batch.values.shape[1]
        if not is_finite.all():
            self._file = AnswerFile(self.path)  # so that memory is filled anew, without them

    @contextlib.contextmanager
    def blamed(self, ask: Ask, points: np.ndarray, values: np.ndarray) -> Iterator[None]:
        """Turn a mismatch with these stored answers into the file's fault, if f repeats itself."""
        try:
            yield
        except Mismatch as gap:
            again = ask(points)
            if np.abs(values - again).sum() > _OVER_NOISE * np.abs(ask(points) - again).sum():
                raise ValueError(
                    f"the cache {self.path} is stale: it holds {gap.first:.7g} for a point at "
                    f"which f now gives {gap.again:.7g}; {_REMEDY}"
                ) from None
            if self._harmless is not None:
                raise

    def _read(self, n: int, ask: Ask) -> None:
        """No answer is used or added until f has matched a few."""
        self._shape, batches, is_whole = self._file.read()
        if is_whole:
            self._stored, self._is_matched = Kept(n, forgets=False), not batches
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
            points, usual = self._stored.sample(count, Stream.of(0).generator())
            rows = _varied(usual)
            limits = Limits(self._harmless or repeats.FOR_EXACT, math.inf, usual)
            with self.blamed(ask, points[rows], usual[rows]):
                limits.ask_again(lambda again: self._checked(ask(again)), points[rows], usual[rows])
            self._is_matched = True

    def _checked(self, values: np.ndarray) -> np.ndarray:
        if self._shape and self._shape[1] != values.shape[1]:
            raise ValueError(
                f"the cache {self.path} holds {self._shape[1]} outputs for each point, but f gives "
                f"{values.shape[1]}; {_REMEDY}"
            )
        return values


def _varied(values: np.ndarray) -> list[int]:
    """Rows to ask again: half across the values, since f may seldom vary, and half as they come."""
    count, (_, distinct) = repeats.FIRST_POINTS, np.unique(values, axis=0, return_index=True)
    spread = distinct[np.linspace(0, len(distinct) - 1, min(len(distinct), count // 2), dtype=int)]
    return list(dict.fromkeys([*spread, *range(len(values))]))[:count]
