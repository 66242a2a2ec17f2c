"""Running the queries of a host function: one that runs in Python, and that JAX never traces."""

import functools
from typing import TypeVar

import jax
import numpy as np

from jaxfourier._core.checks import Names
from jaxfourier._core.randomness import Stream
from jaxfourier._core.space import Space
from jaxfourier._host.repeats import AllowedGap
from jaxfourier._host.target import HostTarget, in_batches
from jaxfourier._kernels import bits
from jaxfourier._kernels.blocks import Array, Int
from jaxfourier._kernels.device import Device, Sizing
from jaxfourier._query.designs import Design
from jaxfourier._query.host_answers import Caller, FixedAnswers, RandomAnswers
from jaxfourier._query.ledger import Ledger
from jaxfourier._query.queries import ZERO_MAX_ABS, Query, Sink

Tree = TypeVar("Tree")

_PROBE_POINTS = 4  # queried just to learn how many outputs f has


class OnHost:
    """Implements `Oracle`'s `run`, `ask`, `wait` and `audit` for a host function.

    Designs and sinks still run in JAX, with f called between them. f never sees padding.
    """

    dtype, returns_bool, runs_python, max_abs = np.dtype(np.float64), False, True, ZERO_MAX_ABS

    def __init__(
        self,
        target: HostTarget,
        space: Space,
        ledger: Ledger,
        allowed_gap: AllowedGap,
        stream: Stream,
    ) -> None:
        self._n, self._ledger, self._batch_size = space.bits, ledger, target.batch_size
        self._caller = Caller(target, space, ledger)
        kind = RandomAnswers if target.random else FixedAnswers
        self.answers: RandomAnswers | FixedAnswers = kind(self._caller, allowed_gap, stream)
        self.device = Device.current().for_host_function()

    @property
    def sizing(self) -> Sizing:
        """f's sizes. This may query a few points, since only an answer shows f's outputs."""
        if not self._caller.outputs:
            count = int(min(_PROBE_POINTS, self._ledger.budget))
            rng = Stream.of(0).child("first").generator()
            self.answers.ask(self._caller.space.draw(rng, count), checks=False)
        return Sizing(self.device, self._n, outputs=self._caller.outputs)

    @property
    def columns(self) -> Names:
        return self._caller.columns

    def run(self, query: Query, units: Array) -> jax.Array:
        first, stop, width = int(query.first), int(query.chunks), bits.word_count(self._n)
        design, total, (offset, scale) = jax.device_put(query.design), query.total, units
        # Reserve nothing for the last chunk: it may be mostly padding, which is not queried.
        self._ledger.require(self.answers.most_queries((stop - first - 1) * design.size))
        group, taken = max(1, self._batch_size // design.size), query.outputs
        if taken is None:
            taken = np.arange(offset.size).reshape(offset.shape)
        for start in range(first, stop, group):
            indices = np.arange(start, min(start + group, stop), dtype=np.int32)
            chunks = jax.device_get([_chunk(design, index, width) for index in indices])
            points, wanted = map(np.stack, zip(*chunks, strict=True))
            values = np.zeros((*wanted.shape, *offset.shape), np.float32)
            values[wanted] = (self.ask(points[wanted]).T[:, taken] - offset) / scale
            for chunk in zip(indices, points, np.moveaxis(values, 1, -1), strict=True):
                total = _add(query.sink, total, *chunk)
        if not self._ledger.first_values_checked.done():
            self._ledger.first_values_checked.set_result(None)
        return jax.device_put(total)

    def ask(self, points: np.ndarray, chunk: int = 1) -> np.ndarray:
        self._ledger.require(self.answers.most_queries(len(points)))
        return self.answers.ask(points).T if len(points) else np.zeros((self.sizing.outputs, 0))

    def wait(self, tree: Tree) -> Tree:
        return jax.device_get(tree)

    def audit(self, points: int, table: np.ndarray | None) -> float:
        """`table` is not needed here, since the memo has its values, or a sample of them."""
        self._ledger.require_for_audit(self.answers.audit_queries(points))
        return self.answers.audit(points)

    @property
    def cached(self) -> int:
        """How many answers came from the target's cache."""
        cache = self.answers.cache if isinstance(self.answers, FixedAnswers) else None
        return cache.served if cache else 0

    def audit_uncharged(self, points: int) -> float:
        """Audit without charging the ledger, for a caller whose answers came from the cache."""
        assert isinstance(self.answers, FixedAnswers)
        return self.answers.audit(points, charged=False)

    def ask_uncharged(self, points: np.ndarray) -> np.ndarray:
        """Return f's own values, float64[outputs, points], with no memo, cache or charge."""
        values = np.concatenate(list(map(self._caller.call, in_batches(points, self._batch_size))))
        self._ledger.check(float(np.abs(values).max()))
        return values.T


@functools.partial(jax.jit, static_argnums=2)
def _chunk(design: Design, index: jax.Array, width: int) -> tuple[jax.Array, jax.Array]:
    return design.chunks(width)(index)


@functools.partial(jax.jit, donate_argnums=1)
def _add(
    sink: Sink, total: jax.Array, index: Int, points: jax.Array, values: jax.Array
) -> jax.Array:
    return sink.add(total, index, points, values)
