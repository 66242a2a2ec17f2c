"""The held-out points on which one output's hypotheses are measured, and what they show of f."""

import math
from collections.abc import Callable

import numpy as np

from jaxfourier._certify.batches import Batches
from jaxfourier._certify.sample import Sample, is_boolean
from jaxfourier._core import evaluation
from jaxfourier._core.spectrum import Spectrum
from jaxfourier._query.oracle import Oracle
from jaxfourier._query.units import Units

# h without its constant, and the constant.
_Predictor = tuple[Callable[[np.ndarray], np.ndarray], float]


class HeldOut:
    """The batches that one output has read. Measuring a hypothesis on them takes no queries."""

    def __init__(self, oracle: Oracle, output: int, batches: Batches) -> None:
        self._oracle, self._index, self._batches = oracle, output, batches
        self._output = oracle.outputs[output]
        self._kept: list[tuple[int, Sample]] = []  # the number of each batch, and f there
        self.batches_read = 0  # of the current series
        # Whether every value of f so far was ±1, and whether the calibrating values differed.
        self.boolean, self.varies = not oracle.is_random, False
        # The units of every `Sample`. They are f's own if f is Boolean or random.
        self.units = Units() if oracle.is_random else self._output.units

    def __len__(self) -> int:
        return len(self._kept) * self._batches.size

    @property
    def remaining_points(self) -> float:
        """The points that the budget still allows, as if no other output read this series."""
        return (
            self._batches.remaining / self._batches.repeats - self.batches_read * self._batches.size
        )

    @property
    def queried(self) -> int:
        """The queries of the run so far, as if no other output read this series."""
        return self._batches.queried + self.batches_read * self._batches.queries

    def calibrate(self, values: np.ndarray | None, is_first: bool) -> None:
        """Note whether these values of f are all ±1, and whether they vary.

        If they are the first, they also set the output's units. None leaves f's scale as it is.
        """
        # A bound over 1 says that f may take values which these few have not shown.
        may_be_larger = 1 < self._oracle.ledger.bound < math.inf and not self._oracle.returns_bool
        self.boolean &= not may_be_larger and (values is None or is_boolean(values))
        self.varies |= values is not None and bool(np.ptp(values))
        if is_first:
            if self.boolean:
                # If all the values have one sign, subtract it. Otherwise float32 could lose f's
                # small coefficients beside its constant term.
                centre = 0.0 if values is None or np.ptp(values) else float(values[0])
                self._output.units = Units(centre)
            elif values is not None:
                dtype = np.float64 if self._oracle.on_host else np.float32
                self._output.units = Units.standardising(values, dtype)
            self.units = Units() if self.boolean or self._oracle.is_random else self._output.units

    def clear(self) -> None:
        self._kept.clear()

    def fill(self, count: int) -> None:
        """Read batches until there are `count` points, or the budget runs out."""
        while len(self) < count and self.remaining_points >= self._batches.size:
            self._read_batch()

    def measure(self, spectrum: Spectrum) -> Sample:
        """The values of f and of a hypothesis at all the points that are kept."""
        h = self._predictor(spectrum)
        return _join([self._with_predictions(h, *batch) for batch in self._kept])

    def draw(self, spectrum: Spectrum, count: int, epsilon: float) -> tuple[Sample, Sample]:
        """Add `count` fresh points, or fewer once the error is plainly over ε.

        Returns f and the hypothesis on the fresh points, and on all the points.
        """
        h, size = self._predictor(spectrum), self._batches.size
        earlier, fresh = [self._with_predictions(h, *batch) for batch in self._kept], list[Sample]()
        unit = self._oracle.ledger.bound**2 if self._oracle.is_random else 1.0
        # Give up at twice the errors that ε allows, and 8 more for chance.
        errors, give_up_at = 0.0, 2 * epsilon * count + 8 * unit
        while len(fresh) * size < count and errors <= give_up_at:
            fresh.append(self._with_predictions(h, *self._read_batch()))
            errors += min(unit, fresh[-1].error(self.boolean)) * size
        return _join(fresh), _join(earlier + fresh)

    def _predictor(self, spectrum: Spectrum) -> _Predictor:
        """The constant is kept apart so that it is added in float64, as in `predict`."""
        words, values = self.units.terms(spectrum)
        return evaluation.on_host(words[1:], values[1:], self._oracle.space), values[0]

    def _with_predictions(self, h: _Predictor, number: int, answers: Sample) -> Sample:
        predictions = h[0](self._batches.points(number)) + h[1]
        return answers._replace(h=self._oracle.wait(predictions))

    def _read_batch(self) -> tuple[int, Sample]:
        """Keep the series' next batch, and return its number and f's values there."""
        number, values = self._batches.answers(self.batches_read)
        self.batches_read += 1
        self.boolean &= is_boolean(values[self._index])
        self._kept.append((number, Sample.of(self.units.convert(values[self._index]))))
        return self._kept[-1]


def _join(batches: list[Sample]) -> Sample:
    f, h, noise, _ = zip(*batches, strict=True)
    noises = None if noise[0] is None else np.concatenate(noise)
    return Sample(np.concatenate(f), np.concatenate(h), noises)
