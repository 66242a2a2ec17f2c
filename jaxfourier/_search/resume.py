"""Keeping work: early stops, warm starts and checkpoints.

A start or a checkpoint is only a first guess, so a wrong one costs only queries.
"""

import contextlib
import dataclasses
import warnings
from collections.abc import Iterator
from pathlib import Path

from jaxfourier._core.outcome import Outcome, Stopped, Verdict
from jaxfourier._core.spectrum import Spectrum
from jaxfourier._core.storage import PathLike
from jaxfourier._query.oracle import Oracle


@dataclasses.dataclass
class Ending:
    """Why the work ended, unless it earned a certificate."""

    verdict: Verdict


@contextlib.contextmanager
def keeping_work(oracle: Oracle) -> Iterator[Ending]:
    """Turn a spent budget or Ctrl-C into a verdict, so that the caller returns what it has."""
    ending = Ending(Verdict(Outcome.FAILED_TEST, "no hypothesis passed the test"))
    try:
        yield ending
    except Stopped as stop:
        ending.verdict = stop.verdict
    except KeyboardInterrupt:
        oracle.go_alone()
        ending.verdict = Verdict(Outcome.INTERRUPTED, "it was interrupted")
        warnings.warn("interrupted: returning what was found so far, uncertified", stacklevel=4)


def first_guess(
    oracle: Oracle, start: Spectrum | None, checkpoint: PathLike | None
) -> Spectrum | None:
    """The checkpoint if one has been written, else `start`."""
    source, n = "start", oracle.n
    if start is not None and not isinstance(start, Spectrum):
        raise ValueError(
            f"start must be a Spectrum, such as found.spectrum, not {type(start).__name__}"
        )
    if checkpoint is not None and Path(checkpoint).exists():
        start, source = Spectrum.load(checkpoint), f"the checkpoint {checkpoint}"
    start = oracle.agree(start)
    if start is not None and start.n != n:
        raise ValueError(f"{source} has {start.n} variables, but n={n}; use another, or none")
    # Saving now shows a bad path before any work is done.
    save(oracle, Spectrum.from_dict({}, n) if start is None else start, checkpoint)
    return start if start else None


def save(oracle: Oracle, spectrum: Spectrum, checkpoint: PathLike | None) -> None:
    if checkpoint is not None and oracle.is_first:
        spectrum.save(checkpoint)
