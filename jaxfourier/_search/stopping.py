"""Ending a run early without losing its work: on a spent budget, a full device or Ctrl-C."""

import contextlib
import dataclasses
import warnings
from collections.abc import Iterator

import jax

from jaxfourier._core.outcome import Outcome, Stopped, Verdict
from jaxfourier._query.oracle import Oracle


@dataclasses.dataclass
class Ending:
    """The verdict for whatever is not certified when the `keeping_work` block ends."""

    verdict: Verdict


@contextlib.contextmanager
def keeping_work(oracle: Oracle) -> Iterator[Ending]:
    """Turn a spent budget, a full device or Ctrl-C into a verdict, so that work is not lost."""
    ending = Ending(Verdict(Outcome.FAILED_TEST, "no hypothesis passed the test"))
    try:
        yield ending
    except Stopped as stop:
        ending.verdict = stop.verdict
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error) or not oracle.ledger.queries:
            raise
        oracle.processes.stop_agreeing()
        reason = "the device ran out of memory; free some, or ask for less accuracy"
        ending.verdict = Verdict(Outcome.OUT_OF_ROOM, reason)
    except KeyboardInterrupt:
        oracle.processes.stop_agreeing()
        ending.verdict = Verdict(Outcome.INTERRUPTED, "it was interrupted")
        warnings.warn("interrupted: returning what was found so far, uncertified", stacklevel=4)
