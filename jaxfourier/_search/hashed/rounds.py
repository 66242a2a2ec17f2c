"""The host's side of a round: ask the policy, step, wait once, and review."""

import dataclasses
import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from jaxfourier._certify.verdicts import REPORTED
from jaxfourier._core.outcome import Outcome, Stopped
from jaxfourier._core.randomness import Stream
from jaxfourier._core.results import Measured
from jaxfourier._core.spectrum import Spectrum
from jaxfourier._kernels.polynomial import Polynomial
from jaxfourier._kernels.shapes import COLUMNS, Shapes
from jaxfourier._query.oracle import Oracle
from jaxfourier._query.steps import Steps
from jaxfourier._query.units import ROUNDING, Output
from jaxfourier._search.hashed import policy, sharing, state
from jaxfourier._search.hashed.actions import Action, Descent, Survey
from jaxfourier._search.hashed.policy import Course, Goal
from jaxfourier._search.hashed.state import State

# Standard errors by which a rough value, the best of thousands tried, must clear zero and θ/2.
_OVER_ZERO, _OVER_HALF = 4, 3
_DOUBT = 2  # times the usual variance, for an old value, whose own bucket may have been loud
_FOREIGN = 100  # a start this many times f's scale belongs to another target, and swamps float32


class _Fitted(NamedTuple):
    h: Polynomial
    noise: float  # the mean energy of a bucket in the table that it was fitted to


@dataclasses.dataclass(frozen=True)
class Search:
    """The hashed search of one output, between two rounds."""

    output: Output
    state: State
    course: Course
    slots: int  # of h, in use
    energies: np.ndarray  # of the last round's buckets
    hash: int = 0  # which of the hashes drawn so far its last survey used, from 1
    earlier: _Fitted | None = None  # h as it was before the points of this hash

    def spectrum(self, oracle: Oracle) -> Spectrum:
        """h in f's own scale. It stays readable if the next round is interrupted."""
        terms = self.output.spectrum(*oracle.processes.agree(self.state.h.unpad(oracle.n)))
        return terms.filter(min_magnitude=math.ulp(0))

    def hypothesis(self, oracle: Oracle) -> Spectrum:
        """h for a learner. Only the constant can be under the floor, and it goes if it is noise."""
        terms, course = self.spectrum(oracle), self.course
        noise = 3 * math.sqrt(course.residual / (COLUMNS << course.b))
        spread = math.sqrt(self.variance(terms))
        negligible = abs(terms[()]) <= max(noise * self.output.units.scale, ROUNDING * spread)
        return terms.filter(min_degree=int(negligible), min_magnitude=ROUNDING * spread)

    def estimates(self, oracle: Oracle, theta: float) -> Measured:
        """h for a search that was cut short: the terms that stand out of their buckets' noise."""
        terms, course = self.spectrum(oracle), self.course
        if not course.frontier:
            return Measured(self.output.nothing, 0.0, math.nan)
        variance, scale = self.variance(terms), self.output.units.scale
        words = np.asarray(terms.words)
        rows = np.asarray(self.state.cosets.basis)[: course.b, 0, : words.shape[1]]
        odd = np.bitwise_count(words[:, None] & rows[None]).sum(axis=2, dtype=np.int64) % 2
        buckets = odd @ (1 << np.arange(course.b))
        # Each term fitted to a bucket takes one of its 32 values' degrees of freedom.
        free = np.maximum(COLUMNS - np.bincount(buckets)[buckets], 1)
        error, values = np.sqrt(self.energies[buckets] / free), terms.values / scale
        if self.earlier is not None:  # a second opinion, on the terms that it had
            before = self.output.spectrum(
                *oracle.processes.agree(self.earlier.h.unpad(oracle.n))
            ).to_dict()
            old = np.array([before.get(subset, 0.0) for subset in terms]) / scale
            old_variance = _DOUBT * self.earlier.noise / COLUMNS + math.ulp(0)
            share = (old != 0) * error**2 / (error**2 + old_variance)
            values, error = values + share * (old - values), error * np.sqrt(1 - share)
        heavy = np.minimum(theta / 2 + _OVER_HALF * error, REPORTED * theta)
        clear = np.abs(values) >= np.maximum(_OVER_ZERO * error, heavy)
        noise = float(np.square(scale * error[clear]).sum() / max(1, clear.sum()))
        return Measured(self.output.spectrum(words[clear], values[clear]), noise, variance)

    def fitted(self) -> _Fitted | None:
        course = self.course
        return _Fitted(self.state.h, course.residual / 2**course.b) if course.frontier else None

    def variance(self, terms: Spectrum) -> float:
        """f's variance, as what these values of h hold and what the last round left."""
        held = float(terms.weight_by_degree()[1:].sum())
        return held + self.course.residual * self.output.units.scale**2


@dataclasses.dataclass(frozen=True)
class Searches:
    """The searches of several outputs, which go in step over the same points."""

    each: dict[int, Search]
    shapes: Shapes
    stream: Stream
    hashes: int = 0  # drawn so far

    @classmethod
    def begin(
        cls, oracle: Oracle, stream: Stream, shapes: Shapes, starts: Mapping[int, Spectrum | None]
    ) -> "Searches":
        terms = {j: _first_terms(oracle.outputs[j], start) for j, start in starts.items()}
        shapes = shapes.holding(
            terms=max(len(values) for _, values in terms.values()) + shapes.lanes
        )
        each = {}
        for j, (words, values) in terms.items():
            course = Course.start(oracle.n, shapes, np.abs(values[1:]))
            begun = state.init(words, values, shapes)
            each[j] = Search(oracle.outputs[j], begun, course, len(values), np.zeros(0))
        return cls(each, shapes, stream)

    def __getitem__(self, output: int) -> Search:
        return self.each[output]

    def next_actions(self, goals: Mapping[int, Goal], spendable: float) -> dict[int, Action]:
        wishes = {
            j: policy.next_action(self[j].course, goal, spendable) for j, goal in goals.items()
        }
        actions = sharing.in_step(wishes, {j: self[j].course for j in wishes})
        action = next(iter(actions.values()))
        if isinstance(action, Survey) and any(self[j].hash != self.hashes for j in actions):
            return dict.fromkeys(actions, Survey(action.b))  # they have no table in common
        return actions

    def advance(
        self,
        oracle: Oracle,
        goals: Mapping[int, Goal],
        reserve: int = 0,
        riders: Collection[int] = (),
    ) -> "Searches":
        """Run one round of the outputs that have goals, and leave `reserve` queries unspent.

        `riders` have no say in it.
        """
        ledger, searches = oracle.ledger, self
        asking = {j: goal for j, goal in goals.items() if j not in riders}
        actions = self.next_actions(asking, ledger.remaining - reserve)
        action = next(iter(actions.values()))
        actions |= self._rides(action, {j: goals[j] for j in goals if j not in actions})
        ledger.require(action.queries(oracle.n), leaving=reserve)
        oracle.ledger.phase = "descents" if isinstance(action, Descent) else "surveys"
        if isinstance(action, Descent):
            wanted = {
                j: int(each.lanes) for j, each in actions.items() if isinstance(each, Descent)
            }
            shapes = self.shapes.holding(lanes=0 if action.done else max(wanted.values()))
            actions = {
                j: action._replace(lanes=np.int32(min(lanes, shapes.lanes)))
                for j, lanes in wanted.items()
            }
            searches = dataclasses.replace(self, shapes=shapes)
        else:
            searches = self._with_room(oracle, list(actions), 2**action.b)
        states = {j: searches[j].state for j in actions}
        floors = {j: np.float32(goals[j].floor) for j in actions}
        draw = self.stream.child(self.hashes).words
        stepped = state.step(states, actions, floors, draw, Steps(oracle), searches.shapes)
        each, hashes = dict(searches.each), self.hashes + (not isinstance(action, Descent))
        is_new = isinstance(action, Survey) and not action.kept
        for j, info in oracle.wait({j: info for j, (_, info) in stepped.items()}).items():
            spendable = ledger.remaining - reserve
            each[j] = Search(
                self[j].output,
                stepped[j][0]._replace(power=info.power),  # the host's copy
                policy.review(self[j].course, actions[j], info, goals[j], spendable),
                int(info.slots),
                np.asarray(info.energies),
                hashes,
                self[j].fitted() if is_new else self[j].earlier,
            )
        return dataclasses.replace(searches, each=each, hashes=hashes)

    def _rides(self, action: Action, goals: dict[int, Goal]) -> dict[int, Action]:
        riders = [j for j in goals if sharing.gains_by_riding(self[j].course, goals[j], action)]
        surveyed = [j for j in riders if self[j].hash == self.hashes]
        if not isinstance(action, Descent):
            return dict.fromkeys(surveyed if action.kept else riders, action)
        return {j: action._replace(lanes=self[j].course.frontier[-1]) for j in surveyed}

    def with_course(self, output: int, course: Course) -> "Searches":
        search = dataclasses.replace(self[output], course=course)
        return dataclasses.replace(self, each=self.each | {output: search})

    def only(self, outputs: Collection[int]) -> "Searches":
        """Drop the other outputs, and their memory with them."""
        return dataclasses.replace(self, each={j: self[j] for j in outputs})

    def without_tables(self, outputs: Collection[int]) -> "Searches":
        """Free these outputs' tables, to make room. Their next round is a survey of a new hash."""
        for j in outputs:
            self[j].state.residual.table.delete()
        freed = {j: dataclasses.replace(self[j], hash=0) for j in outputs}
        return dataclasses.replace(self, each=self.each | freed)

    def _with_room(self, oracle: Oracle, outputs: list[int], rows: int) -> "Searches":
        """Before a survey, drop the zeros of an h that is full, and grow the class if need be."""
        shapes = self.shapes

        def terms(j: int) -> tuple[np.ndarray, np.ndarray]:
            return self[j].output.units.terms(self[j].spectrum(oracle))

        full = {j: terms(j) for j in outputs if self[j].slots + shapes.lanes > shapes.terms}
        most = max((len(values) for _, values in full.values()), default=0)
        if rows > shapes.most_rows or most > shapes.most_terms:
            held = (
                f"{most:,} terms" if rows <= shapes.most_rows else f"{shapes.most_rows:,} buckets"
            )
            reason = f"{held} fill the device's memory; ask for less accuracy"
            raise Stopped(Outcome.OUT_OF_ROOM, reason)
        shapes, each = shapes.holding(rows=rows, terms=most + shapes.lanes), dict(self.each)
        for j in outputs:
            table, h, _ = self[j].state.residual
            if (
                j in full
                or table.is_deleted()
                or (len(table), len(h.values)) != (shapes.rows, shapes.terms)
            ):
                renewed = state.moved(self[j].state, *(full.get(j) or terms(j)), shapes)
                each[j] = dataclasses.replace(self[j], state=renewed)
        return dataclasses.replace(self, each=each, shapes=shapes)


def _first_terms(output: Output, start: Spectrum | None) -> tuple[np.ndarray, np.ndarray]:
    offset, scale = output.units
    if start is None or np.abs(start.values).max(initial=0) > abs(offset) + _FOREIGN * scale:
        start = Spectrum.from_dict({(): offset}, output.n)
    return output.units.terms(start)
