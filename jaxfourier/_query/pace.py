"""How many queries to queue between two waits, so that Ctrl-C and the progress bar respond.

The pace decides only when the host waits. It has no effect on which points are queried.
"""

from typing import NamedTuple

_SECONDS = 0.5  # between waits: short for a person, yet long compared with the cost of a wait
_MAX_GROWTH = 8  # from one wait to the next, since timings of short runs are unreliable


class Pace(NamedTuple):
    """The number of queries to queue before the next wait."""

    guessed_seconds: float  # for one query, as guessed from f's trace and the sink's work
    queries_per_wait: float

    @classmethod
    def start(cls, guessed_seconds: float) -> "Pace":
        return cls(guessed_seconds, _SECONDS / guessed_seconds)

    def after(self, queries: int, seconds: float) -> "Pace":
        """The corrected pace, given that so many queries took so many seconds."""
        return self._replace(
            queries_per_wait=queries * _SECONDS / max(seconds, _SECONDS / _MAX_GROWTH)
        )
