"""Answering a query of a host function: one that runs in Python, and that JAX never traces."""

import functools
from typing import TypeVar

import jax
import numpy as np

from jaxfourier._core.randomness import Stream
from jaxfourier._core.storage import Names
from jaxfourier._host import repeats
from jaxfourier._host.answer_file import AnswerFile
from jaxfourier._host.kept import Kept
from jaxfourier._host.repeats import Harmless
from jaxfourier._host.target import HostTarget
from jaxfourier._kernels import bits
from jaxfourier._kernels.blocks import Array, Int
from jaxfourier._kernels.device import Device, Sizing
from jaxfourier._query.designs import Design
from jaxfourier._query.ledger import Ledger
from jaxfourier._query.queries import NO_PEAK, Query, Sink

Tree = TypeVar("Tree")

_FIRST_POINTS = 4  # to count the outputs; with the check's 28 they make 32


class OnHost:
    """Calls a host function on exactly the points that are wanted, and books each batch.

    A point goes to the answers kept in this call, then to the target's file, and then to f. It
    counts as a query unless the kept answers have it.
    """

    dtype, is_logical, peak = np.dtype(np.float64), False, NO_PEAK

    def __init__(
        self,
        target: HostTarget,
        n: int,
        ledger: Ledger,
        harmless: Harmless,
        stream: Stream,
    ) -> None:
        self._target, self._n, self._ledger, self._harmless = target, n, ledger, harmless
        self._kept = None if target.random else Kept(n)
        # f may have changed since the last call, so it must match the file again.
        self._file = target.cache and AnswerFile(target.cache.path)
        self._checked, self._outputs, self._stream = False, 0, stream
        self.columns: Names = None
        self.device = Device.current().for_host_function()

    @property
    def sizing(self) -> Sizing:
        return Sizing(self.device, self._n, outputs=self.count_outputs())

    def count_outputs(self) -> int:
        """Only an answer tells, so this asks a few points if none has been asked."""
        if not self._outputs and self._target.random:
            self._check_noise()
        if not self._outputs:
            count = int(min(_FIRST_POINTS, self._ledger.budget))
            self._answer(Stream.of(0).child("first").words(count, bits.word_count(self._n)))
        return self._outputs

    def most_queries(self, points: int) -> int:
        """What so many points can cost. On a small cube, that is what is not yet known."""
        if self._kept is None or not self._kept.holds(2**self._n + self._target.batch_size):
            return points
        return min(points, 2**self._n - self._kept.count)

    def wait(self, tree: Tree) -> Tree:
        return jax.device_get(tree)

    def run(self, query: Query, units: Array) -> jax.Array:
        first = int(query.first)
        # The padding is not asked, and may be most of the last chunk.
        self._ledger.require(self.most_queries((int(query.chunks) - first - 1) * query.design.size))
        design, total, width = jax.device_put(query.design), query.total, bits.word_count(self._n)
        group = max(1, self._target.batch_size // design.size)
        offset, scale = units
        taken = query.outputs
        if taken is None:
            taken = np.arange(offset.size).reshape(offset.shape)
        stop = int(query.chunks)
        for start in range(first, stop, group):
            indices = np.arange(start, min(start + group, stop), dtype=np.int32)
            chunks = jax.device_get([_chunk(design, index, width) for index in indices])
            points, wanted = map(np.stack, zip(*chunks, strict=True))
            values = np.zeros((*wanted.shape, *offset.shape), np.float32)
            values[wanted] = (self._ask(points[wanted])[:, taken] - offset) / scale
            for chunk in zip(indices, points, np.moveaxis(values, 1, -1), strict=True):
                total = _add(query.sink, total, *chunk)
        if not self._ledger.under_way.done():
            self._ledger.under_way.set_result(None)
        return jax.device_put(total)

    def ask(self, points: np.ndarray, chunk: int) -> np.ndarray:
        self._ledger.require(self.most_queries(len(points)))
        return self._ask(points).T

    def _ask(self, points: np.ndarray) -> np.ndarray:
        """f at packed points, as float64[points, outputs]."""
        if self._target.random:
            self._check_noise()
        size, parts = self._target.batch_size, []
        for batch in np.split(points, range(size, len(points), size)) if len(points) else ():
            parts.append(self._answer(batch))
            if not self._checked:
                self._checked = True
                self._check_repeats(batch, parts[0])
        return np.concatenate(parts) if parts else np.zeros((0, self.count_outputs()))

    def _answer(self, points: np.ndarray) -> np.ndarray:
        if self._kept is None:
            return self._query(points)
        before = self._ledger.queries
        values = self._kept.answer(points, functools.partial(self._query, file=self._file))
        self._ledger.reused += len(points) - (self._ledger.queries - before)
        return values

    def _query(self, points: np.ndarray, file: AnswerFile | None = None) -> np.ndarray:
        self._ledger.require(len(points))
        self._ledger.charge(len(points))
        values = file.answer(points, self._n, self._call) if file else self._call(points)
        self._ledger.settle(float(np.abs(values).max()))
        return values

    def _call(self, points: np.ndarray) -> np.ndarray:
        values, self.columns = self._target.evaluate(bits.unpack_signs(points, self._n))
        if self._outputs not in (0, values.shape[1]):
            raise ValueError(
                f"the function gave {self._outputs} values for each row, and then "
                f"{values.shape[1]}; return an array of shape (rows, outputs)"
            )
        self._outputs = values.shape[1]
        return values

    def _check_repeats(self, points: np.ndarray, values: np.ndarray) -> None:
        # If f has just matched the file, it need not be asked again. The queries count either way.
        file = self._file if self._file and self._file.checked_repeats else None
        points = points & bits.pack_masks(np.ones(self._n, bool))
        ask = functools.partial(self._query, file=file)
        ledger = self._ledger
        ledger.unchecked = not repeats.check_host(
            ask, points, values, ledger.budget, ledger.spare, self._harmless
        )

    def _check_noise(self) -> None:
        from jaxfourier._host import independence  # SciPy is slow to import

        if not self._checked:
            self._checked = True
            self._ledger.unchecked = not independence.check(
                self._query, self._n, self._ledger.spare, self._stream
            )


@functools.partial(jax.jit, static_argnums=2)
def _chunk(design: Design, index: jax.Array, width: int) -> tuple[jax.Array, jax.Array]:
    return design.chunks(width)(index)


@functools.partial(jax.jit, donate_argnums=1)
def _add(
    sink: Sink, total: jax.Array, index: Int, points: jax.Array, values: jax.Array
) -> jax.Array:
    return sink.add(total, index, points, values)
