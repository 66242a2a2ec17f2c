"""The random points on which a learner's hypotheses are measured and tested."""

import math

import numpy as np

from jaxfourier._core.randomness import Stream
from jaxfourier._kernels import bits
from jaxfourier._query.oracle import Oracle

LEAST_BATCH = 256  # fewer points would say little at any ε
ERRORS_IN_BATCH = 4  # a batch is long enough to show this many, at an error rate of ε

_LEAST_POINTS = 8  # in a batch of a random target, however often each is repeated


class Batches:
    """Numbered batches, which all outputs share.

    They come in *sittings*. Every hypothesis of a sitting is fixed before it opens, and each reads
    the sitting's batches from the first. What a judge may know of the budget is fixed then too, so
    nothing that another output made of these points can reach its test.
    """

    def __init__(self, oracle: Oracle, stream: Stream, rate: float, chunk: int) -> None:
        self._oracle, self._stream = oracle, stream
        wanted = min(max(LEAST_BATCH, ERRORS_IN_BATCH / rate), oracle.ledger.budget / 32)
        self.queries = oracle.sizing.chunk(wanted)  # in one batch
        self.chunk = chunk or min(self.queries, LEAST_BATCH)
        self.repeats = 1 + oracle.is_random  # answers at each point
        self._first, self._answers = 1, list[np.ndarray]()
        self.open_sitting()

    @property
    def size(self) -> int:
        """The points in a batch."""
        return self.queries // self.repeats

    def whole(self, points: float) -> int:
        return self.size * math.ceil(points / self.size)

    def repeat(self, wanted: float) -> None:
        """Set the answers at each point of a random target, before the first batch."""
        self.repeats = max(2, bits.floor_pow2(min(wanted, self.queries / _LEAST_POINTS)))

    def open_sitting(self) -> None:
        ledger = self._oracle.ledger
        self._first, self._answers = self._first + len(self._answers), []
        self.remaining, self.asked = ledger.remaining, ledger.requested

    def answers(self, place: int) -> tuple[int, np.ndarray]:
        """A batch of this sitting: its number, and float64[outputs, points, repeats]."""
        if place == len(self._answers):
            points = np.repeat(self.points(self._first + place), self.repeats, axis=0)
            values = self._oracle.ask(points, self.chunk)
            self._answers.append(values.reshape(len(values), self.size, self.repeats))
        return self._first + place, self._answers[place]

    def points(self, number: int) -> np.ndarray:
        return self._oracle.space.draw(self._stream.child(number).generator(), self.size)
