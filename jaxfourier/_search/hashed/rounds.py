"""The host's side of a round: ask the policy, step, wait once, and review."""

import dataclasses
import math

import numpy as np

from jaxfourier._certify.verdicts import REPORTED
from jaxfourier._core.outcome import Outcome, Stopped
from jaxfourier._core.randomness import Stream
from jaxfourier._core.results import Measured
from jaxfourier._core.spectrum import Spectrum
from jaxfourier._kernels.shapes import COLUMNS, Shapes
from jaxfourier._query.oracle import Oracle
from jaxfourier._query.units import ROUNDING
from jaxfourier._search.hashed import policy, state
from jaxfourier._search.hashed.policy import Course, Descent, Goal
from jaxfourier._search.hashed.state import State

# Standard errors by which a rough value, the best of thousands tried, must clear zero and θ/2.
_OVER_ZERO, _OVER_HALF = 4, 3
_FOREIGN = 100  # a start this many times f's scale belongs to another target, and swamps float32


@dataclasses.dataclass(frozen=True)
class Search:
    """A hashed search between two rounds."""

    state: State
    course: Course
    shapes: Shapes
    stream: Stream
    slots: int  # of h, in use
    energies: np.ndarray  # of the last round's buckets

    @classmethod
    def begin(
        cls, oracle: Oracle, stream: Stream, shapes: Shapes, start: Spectrum | None
    ) -> "Search":
        offset, scale = oracle.units
        if start is None or np.abs(start.values).max(initial=0) > abs(offset) + _FOREIGN * scale:
            start = Spectrum.from_dict({(): offset}, oracle.n)
        words, values = oracle.units.terms(start)
        shapes = shapes.holding(terms=len(values) + shapes.lanes)
        course = Course.start(oracle.n, shapes, np.abs(values[1:]))
        return cls(
            state.init(words, values, shapes), course, shapes, stream, len(values), np.zeros(0)
        )

    def spectrum(self, oracle: Oracle) -> Spectrum:
        """h in f's own scale. It stays readable if the next round is interrupted."""
        terms = oracle.spectrum(*oracle.agree(self.state.h.unpad(oracle.n)))
        return terms.filter(min_magnitude=math.ulp(0))

    def hypothesis(self, oracle: Oracle) -> Spectrum:
        """h for a learner. Only the constant can be under the floor, and it goes if it is noise."""
        terms, course = self.spectrum(oracle), self.course
        noise = 3 * math.sqrt(course.residual / (COLUMNS << course.b))
        spread = math.sqrt(self.variance(oracle, terms))
        negligible = abs(terms[()]) <= max(noise * oracle.units.scale, ROUNDING * spread)
        return terms.filter(min_degree=int(negligible), min_magnitude=ROUNDING * spread)

    def estimates(self, oracle: Oracle, theta: float) -> Measured:
        """h for a search that was cut short: the terms that stand out of their buckets' noise."""
        terms, course = self.spectrum(oracle), self.course
        if not course.frontier:
            return Measured(Spectrum.from_dict({}, oracle.n, oracle.names), 0.0, math.nan)
        variance, scale = self.variance(oracle, terms), oracle.units.scale
        words = np.asarray(terms.words)
        rows = np.asarray(self.state.cosets.basis)[: course.b, 0, : words.shape[1]]
        odd = np.bitwise_count(words[:, None] & rows[None]).sum(axis=2, dtype=np.int64) % 2
        buckets = odd @ (1 << np.arange(course.b))
        # Each term fitted to a bucket takes one of its 32 values' degrees of freedom.
        free = np.maximum(COLUMNS - np.bincount(buckets)[buckets], 1)
        error, values = np.sqrt(self.energies[buckets] / free), terms.values / scale
        heavy = np.minimum(theta / 2 + _OVER_HALF * error, REPORTED * theta)
        clear = np.abs(values) >= np.maximum(_OVER_ZERO * error, heavy)
        noise = float(np.square(scale * error[clear]).sum() / max(1, clear.sum()))
        return Measured(oracle.spectrum(words[clear], values[clear]), noise, variance)

    def variance(self, oracle: Oracle, terms: Spectrum) -> float:
        """f's variance, as what these values of h hold and what the last round left."""
        held = float(terms.weight_by_degree()[1:].sum())
        return held + self.course.residual * oracle.units.scale**2

    def advance(self, oracle: Oracle, goal: Goal, reserve: int = 0) -> "Search":
        """Run one round, and leave `reserve` queries of the budget unspent."""
        ledger, search = oracle.ledger, self
        action = policy.next_action(self.course, goal, ledger.remaining - reserve)
        ledger.require(action.queries(oracle.n) + reserve)
        if isinstance(action, Descent):
            shapes = self.shapes.holding(lanes=int(action.lanes))
            action = action._replace(lanes=np.int32(min(int(action.lanes), shapes.lanes)))
            search = dataclasses.replace(self, shapes=shapes)
        elif action.b > self.shapes.depth or self.slots + self.shapes.lanes > self.shapes.terms:
            search = self._with_room(oracle, 2**action.b)
        draw = self.stream.child(self.course.surveys).words
        stepped, info = state.step(
            search.state, action, draw, oracle, np.float32(goal.floor), search.shapes
        )
        info = oracle.wait(info)
        stepped = stepped._replace(power=info.power)  # the host's copy
        course = policy.review(self.course, action, info, goal, ledger.remaining - reserve)
        return dataclasses.replace(
            search,
            state=stepped,
            course=course,
            slots=int(info.slots),
            energies=np.asarray(info.energies),
        )

    def _with_room(self, oracle: Oracle, rows: int) -> "Search":
        """Drop h's zeros, and move to a larger class if need be."""
        words, values = oracle.units.terms(self.spectrum(oracle))
        if max(rows, len(values)) > self.shapes.most_rows:
            reason = (
                f"{self.shapes.most_rows:,} buckets fill the device's memory; ask for less accuracy"
            )
            raise Stopped(Outcome.OUT_OF_ROOM, reason)
        shapes = self.shapes.holding(rows=rows, terms=len(values) + self.shapes.lanes)
        return dataclasses.replace(self, state=state.init(words, values, shapes), shapes=shapes)
