"""`Memo`: a host function's answers in memory, so that a repeated point costs no query."""

from collections.abc import Callable

import numpy as np

from jaxfourier._core.randomness import Stream
from jaxfourier._host.repeats import Ask
from jaxfourier._kernels import bits

_MOST_BYTES = 2**28  # past this, the memo keeps only a sample for the audit, and starts again
_SAMPLE_SHARE = 1 / 4  # the size of that sample, as a share of the memo's capacity
_SLOTS_PER_POINT = 4  # at least; a fuller table needs more probes, each a pass of NumPy
_FIRST_SLOTS, _GROWTH = 2**16, 8  # grow seldom, since that inserts every point again


class Memo:
    """A hash table from packed points to values, with linear probing, vectorised over a batch.

    A dict would take longer for each point than a cheap f does. The entries are the first `count`
    rows of `_points`, `_hashes` and `_values`, and `_slots` indexes them. With `forgets=False` the
    memo grows without limit.
    """

    def __init__(self, n: int, forgets: bool = True) -> None:
        self._forgets, self._rng = forgets, Stream.of(0).child("forgetting").generator()
        self._mask = bits.pack_masks(np.ones(n, bool))
        # Dietzfelbinger's multiply-shift hash, which scatters subspaces as well as random points.
        self._multipliers = Stream.of(0).words(len(self._mask), 2).view(np.uint64)[:, 0]
        self._points = np.zeros((0, len(self._mask)), np.uint32)
        self._hashes, self._values = np.zeros(0, np.uint64), np.zeros((0, 1))
        self._slots = np.zeros(_FIRST_SLOTS, np.int32)  # an entry's row + 1, or 0 if free
        self.count = 0
        # A sample of the forgotten answers, and the chance with which each was included.
        self._sample, self._chance = (self._points, self._values), 1.0

    def answer(self, points: np.ndarray, ask: Ask) -> np.ndarray:
        """Return float64[points, outputs]. `ask` is called on the distinct new points, if any."""
        return self._answer(points & self._mask, lambda fresh, _: ask(fresh))

    def add(self, points: np.ndarray, values: np.ndarray) -> None:
        """Store answers. A point that is already here keeps its old value."""
        self._answer(points, lambda _, new: values[new])

    def _answer(
        self, points: np.ndarray, ask: Callable[[np.ndarray, np.ndarray], np.ndarray]
    ) -> np.ndarray:
        """Look the points up. `ask` gets the new ones, and their positions in the batch."""
        hashes = np.einsum("pw,w->p", points, self._multipliers)
        self._prepare_for(len(points))
        rows, slots = self._find(points, hashes)
        new = np.flatnonzero(rows == self.count + np.arange(len(rows)))
        self._slots[slots[new]] = 0  # so that nothing is left behind if `ask` raises
        if len(new):
            fresh = points if len(new) == len(points) else points[new]
            values, added = ask(fresh, new), slice(self.count, self.count + len(new))
            self._allocate(values.shape[1], added.stop)
            self._points[added], self._hashes[added], self._values[added] = (
                fresh,
                hashes[new],
                values,
            )
            self._slots[slots[new]] = np.arange(added.start, added.stop) + 1
            self.count = added.stop
        return self._values[self._slots[slots] - 1]

    def holds(self, points: int) -> bool:
        """Whether the memo has capacity for so many points. It has none before its first answer."""
        return points <= len(self._values)

    def sample(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return random points and their answers, without replacement until all have been used."""
        points, values = self._uniform_sample()
        rows = np.resize(rng.choice(len(points), min(count, len(points)), replace=False), count)
        return points[rows], values[rows]

    def _uniform_sample(self) -> tuple[np.ndarray, np.ndarray]:
        """A uniform sample of all answers: `_sample`, and each entry with probability `_chance`."""
        points, values = self._points[: self.count], self._values[: self.count]
        if not len(self._sample[0]):
            return points, values
        taken = self._rng.random(self.count) < self._chance
        return np.r_[self._sample[0], points[taken]], np.r_[self._sample[1], values[taken]]

    def _forget(self) -> None:
        """Empty the memo, and merge a sample of its entries into `_sample`."""
        points, values = self._uniform_sample()
        share = min(1, _SAMPLE_SHARE * len(self._values) / max(1, len(points)))
        taken = self._rng.random(len(points)) < share
        self._sample, self._chance = (points[taken], values[taken]), share * self._chance
        self._slots[:], self.count = 0, 0

    def _find(self, points: np.ndarray, hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each point's row and slot.

        A new point claims a free slot, with the provisional row `count` + its position in the
        batch, so that its duplicates in the batch find it there.
        """
        slots, rows = self._first_slots(hashes), np.zeros(len(points), np.intp)
        waiting = np.arange(len(points))
        while len(waiting):
            tried = slots[waiting]
            free = self._slots[tried] == 0
            self._slots[tried[free]] = self.count + waiting[free] + 1
            rows[waiting] = owners = self._slots[tried] - 1
            taken = owners != self.count + waiting
            waiting, owners = waiting[taken], owners[taken]
            differs = ~self._match(points, hashes, waiting, owners)
            waiting = waiting[differs]
            slots[waiting] = (slots[waiting] + 1) % len(self._slots)
        return rows, slots

    def _match(
        self, points: np.ndarray, hashes: np.ndarray, positions: np.ndarray, rows: np.ndarray
    ) -> np.ndarray:
        """bool: whether points[positions] equal the points of these rows, stored or provisional."""
        same, is_old = np.zeros(len(rows), bool), rows < self.count
        for which, others, their_hashes, first in (
            (is_old, self._points, self._hashes, 0),
            (~is_old, points, hashes, self.count),
        ):
            pairs = np.flatnonzero(which)
            theirs, ours = rows[pairs] - first, positions[pairs]
            alike = their_hashes[theirs] == hashes[ours]
            pairs, theirs, ours = pairs[alike], theirs[alike], ours[alike]
            same[pairs] = (others[theirs] == points[ours]).all(axis=1)
        return same

    def _first_slots(self, hashes: np.ndarray) -> np.ndarray:
        return (hashes >> np.uint64(64 - bits.log2(len(self._slots)))).astype(np.intp)

    def _allocate(self, outputs: int, least: int) -> None:
        """Make the arrays hold at least `least` rows.

        They are given their full size at once, since pages that are never written take no memory.
        """
        if not self.holds(least):
            width, used = len(self._mask), self.count
            row_bytes = 4 * width + 8 + 8 * outputs + 8 * _SLOTS_PER_POINT
            rows = max(2 * least, _MOST_BYTES // row_bytes)
            old = self._points[:used], self._hashes[:used], self._values[:used]
            self._points = np.empty((rows, width), np.uint32)
            self._hashes, self._values = np.empty(rows, np.uint64), np.empty((rows, outputs))
            if used:
                self._points[:used], self._hashes[:used], self._values[:used] = old

    def _prepare_for(self, more: int) -> None:
        """Forget the entries if `more` points would not fit, and grow the slots if needed."""
        if self._forgets and self.count and not self.holds(self.count + more):
            self._forget()
        needed = bits.ceil_pow2(_SLOTS_PER_POINT * (self.count + more))
        if needed > len(self._slots):
            most = bits.ceil_pow2(_SLOTS_PER_POINT * len(self._values))
            self._slots = np.zeros(max(needed, min(_GROWTH * len(self._slots), most)), np.int32)
            rows = np.arange(1, self.count + 1, dtype=np.int32)
            slots = self._first_slots(self._hashes[: self.count])
            while len(rows):
                free = self._slots[slots] == 0
                self._slots[slots[free]] = rows[free]
                lost = self._slots[slots] != rows
                rows, slots = rows[lost], (slots[lost] + 1) % len(self._slots)
