"""Warm starts and checkpoints. Each is only a first guess, so a wrong one costs only queries."""

import math
import os
import warnings
from pathlib import Path

import numpy as np

from jaxfourier._core.spectrum import Spectrum, from_words
from jaxfourier._core.storage import PathLike
from jaxfourier._query.oracle import Oracle


class Checkpoint:
    """A run's file, if it has one. A term that was in it stays until a result refutes it."""

    def __init__(self, oracle: Oracle, start: Spectrum | None, path: PathLike | None) -> None:
        if start is not None and not isinstance(start, Spectrum):
            raise ValueError(
                f"start must be a Spectrum, such as found.spectrum, not {type(start).__name__}"
            )
        if not isinstance(path, str | os.PathLike | None):
            raise ValueError(f"checkpoint is a file's name, such as 'run.json', not {path!r}")
        saved = Spectrum.load(path) if path is not None and Path(path).exists() else None
        saved = oracle.agree(saved)
        # An empty file is left by a run that ended before its first round.
        for source, spectrum in (
            (f"the checkpoint {path}", saved),
            ("start", None if saved else start),
        ):
            if spectrum is not None and spectrum.n != oracle.n:
                raise ValueError(
                    f"{source} has {spectrum.n} variables, but n={oracle.n}; use another, or none"
                )
        self.start = saved or start or None
        self._earlier = self.start or Spectrum.from_dict({}, oracle.n)
        self._path, self._failed = path if oracle.is_first else None, False
        self.is_kept = path is not None
        # A path that cannot be written fails before any work, and in every process.
        if failure := oracle.agree(self._write(self._earlier)):
            raise failure

    def save(self, spectrum: Spectrum, error: float = math.inf) -> None:
        """Keep a run's terms, given a bound on the error of each coefficient, absent ones too."""
        if self._path is not None:
            failure = self._write(merged(self._earlier, spectrum, error))
            if failure and not self._failed:
                warnings.warn(f"the checkpoint was not updated: {failure}", stacklevel=2)
            self._failed = bool(failure)

    def _write(self, spectrum: Spectrum) -> OSError | None:
        try:
            if self._path is not None:
                spectrum.save(self._path)
        except OSError as error:
            return error
        return None


def merged(earlier: Spectrum, later: Spectrum, error: float) -> Spectrum:
    """`later`, and each term of `earlier` that is within `error` of its value there."""
    words = np.concatenate([earlier.words, later.words])
    subsets, rows = np.unique(words, axis=0, return_inverse=True)
    old_rows, new_rows = np.split(rows.reshape(-1), [len(earlier)])
    old, new = np.zeros((2, len(subsets)))
    old[old_rows], new[new_rows] = earlier.values, later.values
    standing = (old != 0) & (np.abs(old - new) <= error)
    # Where both have a value, that of the fuller spectrum is usually the finer.
    carried = standing & ((new == 0) | (standing.sum() > len(later)))
    kept = carried | (new != 0)
    return from_words(subsets[kept], np.where(carried, old, new)[kept], later.n, later.names)
