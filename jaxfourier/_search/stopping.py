"""Keeping work: a run that is stopped returns what it has."""

import contextlib
import dataclasses
import warnings
from collections.abc import Iterator

from jaxfourier._core.outcome import Outcome, Stopped, Verdict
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
