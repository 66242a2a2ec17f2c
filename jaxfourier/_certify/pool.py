"""The points on which one output's hypotheses are measured, and what they have shown of f."""

import math
from collections.abc import Callable

import numpy as np

from jaxfourier._certify.batches import Batches
from jaxfourier._certify.sample import Sample, is_boolean
from jaxfourier._core import points
from jaxfourier._core.spectrum import Spectrum
from jaxfourier._query.oracle import Oracle
from jaxfourier._query.units import Units

_Hypothesis = tuple[Callable[[np.ndarray], np.ndarray], float]  # its other terms, and its constant


class Pool:
    """The batches that this output has read. Measuring on them again takes no queries."""

    def __init__(self, oracle: Oracle, output: int, batches: Batches) -> None:
        self._oracle, self._index, self._batches = oracle, output, batches
        self._output = oracle.outputs[output]
        self._kept: list[tuple[int, Sample]] = []  # the number of each batch, and f there
        self.used = 0  # batches of this sitting
        self.boolean, self.varies = not oracle.is_random, False  # as far as f has been seen
        # Of samples. Signs, and a random target's error, are in f's own scale.
        self.units = Units() if oracle.is_random else self._output.units

    def __len__(self) -> int:
        return len(self._kept) * self._batches.size

    @property
    def room(self) -> float:
        """The points that the budget would still buy, if no other output asked for any."""
        return self._batches.remaining / self._batches.repeats - self.used * self._batches.size

    @property
    def asked(self) -> int:
        """The queries of the run so far, likewise."""
        return self._batches.asked + self.used * self._batches.queries

    def calibrate(self, values: np.ndarray | None, is_first: bool) -> None:
        """Note whether these values of f are all ±1. The first ones also set the output's units."""
        # A bound over 1 says that f may take values which these few have not shown.
        larger = 1 < self._oracle.ledger.bound < math.inf and not self._oracle.returns_bool
        self.boolean &= not larger and (values is None or is_boolean(values))
        self.varies |= values is not None and bool(np.ptp(values))
        if is_first:
            if self.boolean:
                # If they are all one sign, all that varies may be too small for float32 beside it.
                centre = 0.0 if values is None or np.ptp(values) else float(values[0])
                self._output.units = Units(centre)
            elif values is not None:
                exact = np.float64 if self._oracle.on_host else np.float32
                self._output.units = Units.standardising(values, exact)
            self.units = Units() if self.boolean or self._oracle.is_random else self._output.units

    def clear(self) -> None:
        self._kept.clear()

    def fill(self, count: int) -> None:
        """Up to `count` points, as far as the budget allows."""
        while len(self) < count and self.room >= self._batches.size:
            self._ask()

    def measure(self, spectrum: Spectrum) -> Sample:
        """A hypothesis on all the points."""
        h = self._polynomial(spectrum)
        return _join([self._beside(h, *batch) for batch in self._kept])

    def draw(self, spectrum: Spectrum, count: int, epsilon: float) -> tuple[Sample, Sample]:
        """Add `count` fresh points, or fewer once the error is plainly over ε.

        Returns the hypothesis on those, and on all the points.
        """
        h, size = self._polynomial(spectrum), self._batches.size
        earlier, fresh = [self._beside(h, *batch) for batch in self._kept], list[Sample]()
        unit = self._oracle.ledger.bound**2 if self._oracle.is_random else 1.0
        errors, hopeless = 0.0, 2 * epsilon * count + 8 * unit
        while len(fresh) * size < count and errors <= hopeless:
            fresh.append(self._beside(h, *self._ask()))
            errors += min(unit, fresh[-1].error(self.boolean)) * size
        return _join(fresh), _join(earlier + fresh)

    def _polynomial(self, spectrum: Spectrum) -> _Hypothesis:
        """As in `predict`, the constant is added in float64."""
        words, values = self.units.terms(spectrum)
        return points.on_host(words[1:], values[1:], self._oracle.space), values[0]

    def _beside(self, h: _Hypothesis, number: int, answers: Sample) -> Sample:
        predictions = h[0](self._batches.points(number)) + h[1]
        return answers._replace(h=self._oracle.wait(predictions))

    def _ask(self) -> tuple[int, Sample]:
        """Add the sitting's next batch."""
        number, values = self._batches.answers(self.used)
        self.used += 1
        self.boolean &= is_boolean(values[self._index])
        self._kept.append((number, Sample.of(self.units.convert(values[self._index]))))
        return self._kept[-1]


def _join(batches: list[Sample]) -> Sample:
    f, h, noise, _ = zip(*batches, strict=True)
    noises = None if noise[0] is None else np.concatenate(noise)
    return Sample(np.concatenate(f), np.concatenate(h), noises)
