"""How many queries to queue between two waits, so that Ctrl-C and the progress bar stay live.

It changes when the host waits, and never which points are asked.
"""

from typing import NamedTuple

_SECONDS = 0.5  # between waits: prompt to a person, and long beside the cost of a wait
_GROWTH = 8  # a short stretch times poorly, so it may not vouch for a very long one


class Pace(NamedTuple):
    """The number of queries to queue before the next wait."""

    guess: float  # the seconds for one query, as guessed from f and from what is scored
    stride: float  # queries

    @classmethod
    def start(cls, guess: float) -> "Pace":
        return cls(guess, _SECONDS / guess)

    def after(self, queries: int, seconds: float) -> "Pace":
        """Correct the stride, now that this many queries have taken this long."""
        return self._replace(stride=queries * _SECONDS / max(seconds, _SECONDS / _GROWTH))
