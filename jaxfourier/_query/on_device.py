"""Queueing the queries of a JAX function: their budget, their noise, and the pace of the waits."""

import dataclasses
import math
import time
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxfourier._adapters.targets import Function
from jaxfourier._core.randomness import Stream
from jaxfourier._core.space import Space
from jaxfourier._host.repeats import Harmless
from jaxfourier._kernels.blocks import Array
from jaxfourier._kernels.device import Device
from jaxfourier._query import placement, pure_oracle, two_ways
from jaxfourier._query.agreement import Processes
from jaxfourier._query.designs import Listed
from jaxfourier._query.evaluators import DeviceEvaluator, MeshEvaluator
from jaxfourier._query.ledger import Ledger
from jaxfourier._query.pace import Pace
from jaxfourier._query.queries import NO_PEAK, Delivery, Evaluate, Peak, Query, Store
from jaxfourier._trace import demand, fills, reads
from jaxfourier._trace.tracing import trace

Tree = TypeVar("Tree")
Plan = TypeVar("Plan")

_LISTED_POINTS = 2048  # the least that one launch of `ask` has room for


class OnDevice:
    """The methods of `Oracle`, for a JAX function."""

    columns = None  # only a host function can name its outputs as it answers

    def __init__(
        self,
        target: Function,
        space: Space,
        ledger: Ledger,
        harmless: Harmless,
        noise: Stream,
        processes: Processes,
    ) -> None:
        self._ledger, self._harmless, self._processes = ledger, harmless, processes
        self._noise, self._draws = noise, 0  # each query of a random f draws from its own child
        mesh, device = processes.mesh, processes.agree(Device.current())
        target = jax.tree.map(placement.gather, target)
        self._traced = traced = trace(target, space.bits)
        self._unsettled = reads.check(traced)
        fills.check(traced, self._unsettled)
        sizing, batch = demand.sizes(traced, device)
        self.sizing = dataclasses.replace(sizing, on_mesh=mesh is not None)
        self._evaluator = (
            DeviceEvaluator(traced, batch) if mesh is None else MeshEvaluator(traced, batch, mesh)
        )
        self.device, self.dtype = sizing.device, self._evaluator.dtype
        self.is_logical = traced.dtype == bool
        self._target, self._space, self.runs_python = target, space, demand.of(traced).calls_host
        # A random callback may answer as it likes.
        self._is_doubtful = (
            not traced.is_random if self.runs_python else two_ways.is_batched(traced)
        )
        self._two_ways: two_ways.TwoWays | None = None
        self.peak: Peak = NO_PEAK
        self._devices = mesh.size if mesh else 1
        self._pace, self._waited = Pace(0, 0), time.perf_counter()

    @property
    def fits_one_program(self) -> bool:
        """Whether `perform` can stand in for a series of queries."""
        return not (self._processes.mesh or self._is_doubtful or self._traced.is_random)

    def run(self, query: Query, units: Array) -> jax.Array:
        """A long query goes in parts, with a wait between them."""
        ledger, first, chunks = self._ledger, int(query.first), int(query.chunks)
        size, total = query.design.size, query.total
        ledger.require((chunks - first) * size)
        if self._is_doubtful and not self._draws:
            room = ledger.for_checks if self.runs_python else math.inf
            self._ask_two_ways(2 * int(min(two_ways.POINTS / 2, room / 4)))  # pairs, asked twice
        self._draws += 1
        noise = self._noise.child(self._draws).words(2) if self._traced.is_random else None
        delivery = Delivery(units.astype(np.float32), query.outputs, noise)
        guess = self.sizing.seconds(query.scoring) / self._devices
        if guess != self._pace.guess:
            self._pace = Pace.start(guess)
        while first < chunks:
            if (queued := ledger.unsettled) >= self._pace.stride:
                since = self._waited
                self.wait(())
                self._pace = self._pace.after(queued, self._processes.agree(self._waited - since))
            # Under a bound, the first chunk is checked alone, so that a wrong one fails at once.
            is_alone = ledger.bound < math.inf and not ledger.under_way.done()
            turns = math.ceil((self._pace.stride - ledger.unsettled) / size / self._devices)
            stop = min(first + (1 if is_alone else turns) * self._devices, chunks)
            ledger.charge((stop - first) * size)
            part = query._replace(chunks=stop, total=total)
            total, self.peak = self._evaluator.run(part, first, delivery, self.peak)
            first = stop
            if is_alone:
                self.wait(())
                ledger.under_way.set_result(None)
        assert isinstance(total, jax.Array)
        return total

    def ask(self, points: np.ndarray, chunk: int) -> np.ndarray:
        self._ledger.require(chunk * -(-len(points) // chunk))
        room, shape, parts = max(_LISTED_POINTS, chunk), self.sizing.shape, []
        for start in range(0, len(points), room):
            part = points[start : start + room]
            design = Listed(np.pad(part, ((0, room - len(part)), (0, 0))), chunk)
            total = np.zeros((*shape, room), self.dtype)
            query = Query(design, -(-len(part) // chunk), Store(bool(shape)), total)
            parts.append(self.run(query, Delivery.plain(shape=shape).units))
        values = np.atleast_2d(np.concatenate(self.wait(parts), axis=-1))
        return values[:, : len(points)].astype(np.float64)  # a view would keep the padding alive

    def wait(self, tree: Tree) -> Tree:
        tree, peak = self._processes.agree(jax.device_get((tree, self.peak)))
        self._waited = time.perf_counter()
        self._ledger.settle(float(np.asarray(peak).view(np.float32)))
        return tree

    def perform(
        self, work: Callable[[Evaluate, Plan], tuple[Tree, Peak]], plan: Plan, units: Array
    ) -> Tree:
        """Queue all of `work` as one program. The caller charges its queries."""
        fixed, units = (work, self.sizing), units.astype(np.float32)
        result, peak = self._evaluator.call(pure_oracle.perform, fixed, plan, units)
        self.peak = peak if self.peak is NO_PEAK else jnp.maximum(peak, self.peak)
        return result

    def audit(self, points: int, table: np.ndarray | None) -> float:
        if points > fills.LEAST_POINTS:
            fills.check(self._traced, self._unsettled, points)
        if not self._is_doubtful:
            return 0.0
        points = two_ways.POINTS * -(-points // two_ways.POINTS)
        self._ledger.require_for_audit(2 * points * self.runs_python)
        return self._ask_two_ways(points, table if self.runs_python else None)

    def _ask_two_ways(self, points: int, table: np.ndarray | None = None) -> float:
        """Only a callback is booked. Otherwise this is a check of f's trace, and costs nothing."""
        if not (size := min(points, two_ways.POINTS)):
            return 0.0
        if self._two_ways is None or self._two_ways.size != size:
            arguments = self._target, self._traced, self._space, size, self._harmless, self._noise
            self._two_ways = two_ways.TwoWays(*arguments)
        with self._ledger.checking():
            self._ledger.charge(2 * points * self.runs_python)
        return self._processes.agree(self._two_ways.audit(points, self._ledger.bound, table))
