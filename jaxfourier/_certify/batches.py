"""The random points on which a learner's hypotheses are measured and tested."""

import math

import numpy as np

from jaxfourier._core.randomness import Stream
from jaxfourier._kernels import bits
from jaxfourier._query.oracle import Oracle

LEAST_BATCH = 256  # fewer points would say little at any ε
ERRORS_IN_BATCH = 4  # the errors that a batch should meet, at an error rate of ε

_LEAST_DISTINCT = 8  # points in a batch of a random target, however often each is repeated


class Batches:
    """Numbered batches of random points, which all outputs share.

    A *series* is the batches that are drawn between two calls of `start_series`. Every output's
    hypothesis is fixed before the series starts, and every output reads it from its first batch. A
    test may see the budget only as it stood at that start (`remaining`, `queried`). So nothing that
    another output did with these points can influence the test.

    `rate` is ε, divided by bound² for a random target. `chunk` is how many points f takes at once,
    or 0 for a default.
    """

    def __init__(self, oracle: Oracle, stream: Stream, rate: float, chunk: int) -> None:
        self._oracle, self._stream = oracle, stream
        wanted = min(max(LEAST_BATCH, ERRORS_IN_BATCH / rate), oracle.ledger.budget / 32)
        self.queries = oracle.sizing.chunk(wanted)  # in one batch
        self.chunk = chunk or min(self.queries, LEAST_BATCH)
        self.repeats = 1 + oracle.is_random  # the queries at each point
        self._first, self._answers = 1, list[np.ndarray]()
        self.start_series()

    @property
    def size(self) -> int:
        """The points in a batch."""
        return self.queries // self.repeats

    def round_up(self, points: float) -> int:
        """The least count of points, from `points` up, that fills whole batches."""
        return self.size * math.ceil(points / self.size)

    def set_repeats(self, wanted: float) -> None:
        """Set how often a random target is queried at each point. Call it before any batch."""
        self.repeats = max(2, bits.floor_pow2(min(wanted, self.queries / _LEAST_DISTINCT)))

    def start_series(self) -> None:
        """Begin a new series. No earlier batch will be handed out as fresh again."""
        ledger = self._oracle.ledger
        self._first, self._answers = self._first + len(self._answers), []
        self.remaining, self.queried = ledger.remaining, ledger.requested

    def answers(self, index: int) -> tuple[int, np.ndarray]:
        """Batch `index` of this series: its number, and f there as [outputs, points, repeats].

        f is queried when the first output reaches the batch.
        """
        if index == len(self._answers):
            points = np.repeat(self.points(self._first + index), self.repeats, axis=0)
            values = self._oracle.ask(points, self.chunk)
            self._answers.append(values.reshape(len(values), self.size, self.repeats))
        return self._first + index, self._answers[index]

    def points(self, number: int) -> np.ndarray:
        """The packed points of a batch. They are drawn again from its number, not stored."""
        return self._oracle.space.draw(self._stream.child(number).generator(), self.size)
