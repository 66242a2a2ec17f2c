"""The host's side of a round: ask the policy, step, wait once, and review."""

import dataclasses
import math

import numpy as np

from jaxfourier._core.outcome import Outcome, Stopped
from jaxfourier._core.randomness import Stream
from jaxfourier._core.spectrum import Spectrum
from jaxfourier._kernels.shapes import Shapes
from jaxfourier._query.oracle import Oracle
from jaxfourier._search.hashed import policy, state
from jaxfourier._search.hashed.policy import Course, Descent, Goal
from jaxfourier._search.hashed.state import State

_FOREIGN = 100  # a start this many times f's scale belongs to another target, and swamps float32


@dataclasses.dataclass(frozen=True)
class Search:
    """A hashed search between two rounds."""

    state: State
    course: Course
    shapes: Shapes
    stream: Stream
    slots: int  # of h, in use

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
        return cls(state.init(words, values, shapes), course, shapes, stream, len(values))

    def spectrum(self, oracle: Oracle) -> Spectrum:
        """h in f's own scale. It stays readable if the next round is interrupted."""
        terms = oracle.spectrum(*oracle.agree(self.state.h.unpad(oracle.n)))
        return terms.filter(min_magnitude=math.ulp(0))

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
        return dataclasses.replace(search, state=stepped, course=course, slots=int(info.slots))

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
