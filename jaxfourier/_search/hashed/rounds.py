"""The host's side of a round: one survey or descent for several outputs, and one wait."""

import dataclasses
from collections.abc import Collection, Mapping

import numpy as np

from jaxfourier._core.outcome import Outcome, Stopped
from jaxfourier._core.randomness import Stream
from jaxfourier._core.spectrum import Spectrum
from jaxfourier._kernels import bits
from jaxfourier._kernels.shapes import COLUMNS, Shapes
from jaxfourier._query.oracle import Oracle
from jaxfourier._query.steps import Steps
from jaxfourier._query.units import Output
from jaxfourier._search.hashed import state, summary
from jaxfourier._search.hashed.actions import Action, Descent, Survey
from jaxfourier._search.hashed.progress import Progress
from jaxfourier._search.hashed.summary import HashSizes

# A start with a term over this many times f's scale is ignored. It must belong to another target,
# and in float32 it would drown f's own values.
_LARGEST_START = 100


@dataclasses.dataclass(frozen=True)
class Rounds:
    """The searches of several outputs, which take their rounds together, on the same points."""

    each: dict[int, Progress]
    shapes: Shapes
    stream: Stream
    surveys: int = 0  # how many have run

    @classmethod
    def begin(
        cls, oracle: Oracle, stream: Stream, shapes: Shapes, starts: Mapping[int, Spectrum | None]
    ) -> "Rounds":
        outputs = {j: oracle.outputs[j].on_uniform_bits() for j in starts}
        terms = {j: _first_terms(outputs[j], start) for j, start in starts.items()}
        shapes = shapes.with_capacity(terms=2 * max(len(values) for _, values in terms.values()))
        states = {j: state.init(*own, shapes, oracle.spares) for j, own in terms.items()}
        each = {j: Progress(outputs[j], states[j], len(terms[j][1])) for j in terms}
        return cls(each, shapes, stream)

    def __getitem__(self, output: int) -> Progress:
        return self.each[output]

    @property
    def slots(self) -> int:
        """The most slots for terms that any output's h has in use."""
        return max(progress.slots for progress in self.each.values())

    def can_take(self, output: int, action: Action) -> bool:
        """Whether this output can join a round that another output may have requested.

        A survey under a new hash must be no smaller than its last, or h's values would get worse.
        Any other round needs the latest survey's table.
        """
        progress = self[output]
        if isinstance(action, Survey) and not action.kept:
            return progress.summary is None or action.b >= progress.buckets.b
        last = progress.summary and progress.summary.descent
        if (
            isinstance(action, Descent)
            and action.is_extension
            and not (last and action.extends(last))
        ):
            return False
        return progress.survey == self.surveys

    def advance(
        self, oracle: Oracle, action: Action, cutoffs: Mapping[int, float], reserve: int = 0
    ) -> "Rounds":
        """Run a round for the outputs in `cutoffs`, or stop if it would not leave `reserve`."""
        oracle.ledger.require(action.queries, leaving=reserve)
        if isinstance(action, Descent):
            oracle.ledger.phase = "descents"
            rounds = self if action.is_extension else self._grown_for_descent(action, cutoffs)
        else:
            oracle.ledger.phase = "surveys"
            rounds = self._grown_for_survey(oracle, list(cutoffs), 2**action.b)
        shapes, draw = rounds.shapes, self.stream.child(self.surveys).words
        states = {j: rounds[j].state for j in cutoffs}
        least = {j: np.float32(cutoff) for j, cutoff in cutoffs.items()}
        stepped = state.step(states, action, least, draw, Steps(oracle), shapes)
        each, surveys = dict(rounds.each), self.surveys + isinstance(action, Survey)
        is_new_hash = isinstance(action, Survey) and not action.kept
        sizes = HashSizes(oracle.n, bits.log2(shapes.chunk // COLUMNS), bits.log2(shapes.most_rows))
        for j, info in oracle.wait({j: info for j, (_, info) in stepped.items()}).items():
            seen = summary.after(self[j].summary, action, info, sizes)
            each[j] = Progress(
                self[j].output,
                stepped[j][0]._replace(snr=info.snr),  # the host's copy
                int(info.slots),
                seen,
                (*self[j].frontier, seen.buckets.frontier),
                surveys,
                self[j].fitted() if is_new_hash else self[j].earlier,
            )
        return dataclasses.replace(rounds, each=each, surveys=surveys)

    def restricted_to(self, outputs: Collection[int]) -> "Rounds":
        """Drop the other outputs, and their memory with them."""
        return dataclasses.replace(self, each={j: self[j] for j in outputs})

    def without_tables(self, oracle: Oracle, outputs: list[int]) -> "Rounds":
        """Free these outputs' tables, keeping one buffer for reuse. They next need a new hash."""
        each, (spare, *others) = dict(self.each), (self[j].state.residual.table for j in outputs)
        for j in outputs:
            freed = self[j].state._replace(readings=None)
            each[j] = dataclasses.replace(self[j], state=freed, survey=0)
        for table in others:
            table.delete()
        oracle.spares.give(spare)
        return dataclasses.replace(self, each=each)

    def _grown_for_descent(self, descent: Descent, outputs: Collection[int]) -> "Rounds":
        """These searches, in a size class that holds every bucket that the descent can read."""
        least = descent.code.required_snr
        readable = max(int((self[j].buckets.snr >= least).sum()) for j in outputs)
        return dataclasses.replace(self, shapes=self.shapes.with_capacity(slots=readable))

    def _grown_for_survey(self, oracle: Oracle, outputs: list[int], rows: int) -> "Rounds":
        """These searches, in a size class with so many rows and slots for twice each h's terms.

        An h whose slots are half used first loses its zeros. Raises `Stopped` if memory is short.
        """
        shapes = self.shapes

        def terms(j: int) -> tuple[np.ndarray, np.ndarray]:
            return self[j].output.units.terms(self[j].spectrum(oracle))

        full = {j: terms(j) for j in outputs if 2 * self[j].slots > shapes.terms}
        most = max((len(values) for _, values in full.values()), default=0)
        if rows > shapes.most_rows or most > shapes.most_terms:
            held = (
                f"{most:,} terms" if rows <= shapes.most_rows else f"{shapes.most_rows:,} buckets"
            )
            reason = f"{held} fill the device's memory; ask for less accuracy"
            raise Stopped(Outcome.OUT_OF_ROOM, reason)
        shapes, each = shapes.with_capacity(rows=rows, terms=2 * most), dict(self.each)
        for j in outputs:
            table, h, _ = (current := self[j].state).residual
            # If `without_tables` freed the table, start a new one.
            if table.is_deleted() or (self[j].summary and not self[j].survey):
                current = state.init(*terms(j), shapes, oracle.spares)
            elif j in full or (len(table), len(h.values)) != (shapes.rows, shapes.terms):
                current = state.resized(current, *(full.get(j) or terms(j)), shapes)
            each[j] = dataclasses.replace(self[j], state=current)
        return dataclasses.replace(self, each=each, shapes=shapes)


def _first_terms(output: Output, start: Spectrum | None) -> tuple[np.ndarray, np.ndarray]:
    """The words and values that h starts with: those of `start`, or else only f's offset."""
    offset, scale = output.units
    if start is None or np.abs(start.values).max(initial=0) > abs(offset) + _LARGEST_START * scale:
        start = Spectrum.from_dict({(): offset}, output.space.product)
    return output.units.terms(start)
