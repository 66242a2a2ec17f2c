"""Warm starts and checkpoints. Each is only a first guess, so a wrong one costs only queries."""

import dataclasses
import math
import os
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jax.sharding import Mesh

from jaxfourier._core import display
from jaxfourier._core.outputs import Outputs, load_either
from jaxfourier._core.space import Space
from jaxfourier._core.spectrum import Spectrum, from_words
from jaxfourier._core.storage import PathLike
from jaxfourier._query.agreement import Processes
from jaxfourier._query.oracle import Oracle
from jaxfourier._query.outputs import collect

_CANCELLED = 1e-4  # a value that shrank by this factor was dropped, and only rounding is left

Start = Spectrum | Outputs[Spectrum] | None


class Beginning(NamedTuple):
    """What a run begins from: its checkpoint's spectra if it has any, and otherwise its start."""

    path: PathLike | None
    saved: Start  # what the file holds
    source: str  # where `given` came from, for messages
    given: Start  # `saved`, or the caller's start

    @classmethod
    def read(
        cls, space: Space, start: Start, path: PathLike | None, mesh: Mesh | None
    ) -> "Beginning":
        if not all(isinstance(each, Spectrum) for each in _listed(start)):
            raise ValueError(
                f"start must be a spectrum, such as found.spectrum, not {type(start).__name__}"
                + " of results" * isinstance(start, Outputs)
            )
        if not isinstance(path, str | os.PathLike | None):
            raise ValueError(f"checkpoint is a file's name, such as 'run.json', not {path!r}")
        saved = Processes(mesh).agree(
            load_either(path) if path is not None and Path(path).exists() else None
        )
        sources = {f"the checkpoint {path}": saved}
        # An empty file is left by a run that ended before its first round.
        if not any(_listed(saved)):
            sources["start"] = start
        for source, given in sources.items():
            if others := {spectrum.n for spectrum in _listed(given)} - {space.n}:
                raise ValueError(
                    f"{source} has {others.pop()} variables, but n={space.n}; use another, or none"
                )
            if spaces := {spectrum.space for spectrum in _listed(given)} - {space.product}:
                raise ValueError(
                    f"{source} is in another space, a {spaces.pop()}, than this {space.product}; "
                    "use another, or none"
                )
        return cls(path, saved, *sources.popitem())

    @property
    def spectra(self) -> list[Spectrum]:
        return _listed(self.given)


class Checkpoint:
    """A run's file, if it has one. A term that was in it stays until a result refutes it."""

    def __init__(self, oracle: Oracle, beginning: Beginning) -> None:
        path, saved, source, given = beginning
        self._oracle, self.is_kept = oracle, path is not None
        self._path, self._failed = path if oracle.processes.is_first else None, False
        # A path that cannot be written fails before any work, and in every process.
        nothing = Spectrum.from_dict({}, oracle.space.product)
        if failure := oracle.processes.agree(self._write(nothing if saved is None else saved)):
            raise failure
        self.starts = _by_output(oracle, source, given)
        self._earlier = [each or nothing for each in self.starts]
        self._latest = [dataclasses.replace(each, names=oracle.names) for each in self._earlier]
        if given is not saved:
            self.save({})

    def save(self, spectra: dict[int, Spectrum], errors: dict[int, float] | None = None) -> None:
        """Write these outputs' terms, merged with those that the run began from.

        `errors[j]` bounds the error of every coefficient of output j, with absent ones taken as 0.
        An earlier term that is further than this from its new value is refuted, and dropped.
        """
        if self._path is not None:
            for j, spectrum in spectra.items():
                self._latest[j] = merged(
                    self._earlier[j], spectrum, (errors or {}).get(j, math.inf)
                )
            failure = self._write(collect(self._oracle, self._latest))
            if failure and not self._failed:
                warnings.warn(f"the checkpoint was not updated: {failure}", stacklevel=2)
            self._failed = bool(failure)

    def _write(self, spectra: Spectrum | Outputs[Spectrum]) -> OSError | None:
        try:
            if self._path is not None:
                spectra.save(self._path)
        except OSError as error:
            return error
        return None


def _listed(start: Start) -> list[Spectrum]:
    return [] if start is None else list(start) if isinstance(start, Outputs) else [start]


def _by_output(oracle: Oracle, source: str, given: Start) -> list[Spectrum | None]:
    """Each output's start: matched by name if the names agree, and otherwise by position."""
    spectra, count = _listed(given), len(oracle.outputs)
    if not any(spectra):
        return [None] * count
    if len(spectra) != count:
        raise ValueError(
            f"{source} has {display.count(len(spectra), 'output')}, but f has {count}; "
            "use another, or none"
        )
    names = oracle.output_names or ()
    if isinstance(given, Outputs) and sorted(given.names or ()) == sorted(set(names)):
        spectra = [given[name] for name in names] or spectra
    return [spectrum or None for spectrum in spectra]


def merged(earlier: Spectrum, later: Spectrum, error: float) -> Spectrum:
    """The terms of `later`, and those of `earlier` that are within `error` of their later value."""
    words = np.concatenate([earlier.words, later.words])
    subsets, rows = np.unique(words, axis=0, return_inverse=True)
    old_rows, new_rows = np.split(rows.reshape(-1), [len(earlier)])
    old, new = np.zeros((2, len(subsets)))
    old[old_rows], new[new_rows] = earlier.values, later.values
    unrefuted = (old != 0) & (np.abs(old - new) <= error)
    # Where both have a value, take it from the spectrum with more terms: it is usually more exact.
    dropped = np.abs(new) <= _CANCELLED * np.abs(old)
    carried = unrefuted & (dropped | (unrefuted.sum() > len(later)))
    kept = carried | (new != 0)
    return from_words(subsets[kept], np.where(carried, old, new)[kept], later.space, later.names)
