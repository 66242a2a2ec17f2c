"""Running a JAX function's queries: charging them, seeding f's noise, and pacing the waits."""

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
from jaxfourier._host.repeats import AllowedGap
from jaxfourier._kernels.blocks import Array
from jaxfourier._kernels.device import Device
from jaxfourier._query import batch_audit, placement, pure_oracle
from jaxfourier._query.agreement import Processes
from jaxfourier._query.designs import Listed
from jaxfourier._query.evaluators import DeviceEvaluator, MeshEvaluator
from jaxfourier._query.ledger import Ledger
from jaxfourier._query.pace import Pace
from jaxfourier._query.queries import ZERO_MAX_ABS, Delivery, Evaluate, MaxAbs, Query, Store
from jaxfourier._trace import reads, resources, sampled_reads
from jaxfourier._trace.tracing import trace

Tree = TypeVar("Tree")
Plan = TypeVar("Plan")

_LISTED_POINTS = 2048  # `ask` pads its lists to at least this length, so that they share a program


class OnDevice:
    """Implements `Oracle`'s `run`, `ask`, `wait` and `audit` for a JAX function."""

    columns = None  # only a host function can name its outputs as it answers

    def __init__(
        self,
        target: Function,
        space: Space,
        ledger: Ledger,
        allowed_gap: AllowedGap,
        noise: Stream,
        processes: Processes,
    ) -> None:
        self._ledger, self._allowed_gap, self._processes = ledger, allowed_gap, processes
        self._noise, self._runs = noise, 0  # each `run` uses a new child of the noise stream
        mesh, device = processes.mesh, processes.agree(Device.current())
        target = jax.tree.map(placement.gather, target)
        self._traced = traced = trace(target, space.bits)
        self._unproved_reads = reads.check(traced)  # reads of x that may be out of bounds
        sampled_reads.check(traced, self._unproved_reads)
        sizing, batch = resources.sizing_and_batch(traced, device)
        self.sizing = dataclasses.replace(sizing, on_mesh=mesh is not None)
        self._evaluator = (
            DeviceEvaluator(traced, batch) if mesh is None else MeshEvaluator(traced, batch, mesh)
        )
        self.device, self.dtype = sizing.device, self._evaluator.dtype
        self.returns_bool = traced.dtype == bool
        self._target, self._space, self.runs_python = target, space, resources.of(traced).calls_host
        # A pure JAX function of one point repeats itself by construction. A batched function or a
        # callback may not, though a callback that is declared random does not have to.
        self._needs_audit = (
            not traced.is_random if self.runs_python else batch_audit.is_batched(traced)
        )
        self._batch_audit: batch_audit.BatchAudit | None = None
        self.max_abs: MaxAbs = ZERO_MAX_ABS
        self._devices = mesh.size if mesh else 1
        self._pace, self._last_wait = Pace(0, 0), time.perf_counter()

    @property
    def fits_one_program(self) -> bool:
        """Whether `perform` may be used. It supports no mesh, no audit and no random f."""
        return not (self._processes.mesh or self._needs_audit or self._traced.is_random)

    def run(self, query: Query, units: Array) -> jax.Array:
        """Queue a query and return its total. A long one goes in parts, with waits between them."""
        ledger, first, chunks = self._ledger, int(query.first), int(query.chunks)
        size, total = query.design.size, query.total
        ledger.require((chunks - first) * size)
        if self._needs_audit and not self._runs:
            affordable = ledger.for_checks if self.runs_python else math.inf
            # The audit needs an even number of points, and evaluates each twice.
            self._audit_batches(2 * int(min(batch_audit.POINTS / 2, affordable / 4)))
        self._runs += 1
        noise = self._noise.child(self._runs).words(2) if self._traced.is_random else None
        delivery = Delivery(units.astype(np.float32), query.outputs, noise)
        guessed_seconds = self.sizing.seconds(query.scoring) / self._devices
        if guessed_seconds != self._pace.guessed_seconds:
            self._pace = Pace.start(guessed_seconds)
        while first < chunks:
            if (queued := ledger.unsettled) >= self._pace.queries_per_wait:
                since = self._last_wait
                self.wait(())
                seconds = self._processes.agree(self._last_wait - since)
                self._pace = self._pace.after(queued, seconds)
            # Wait for the run's very first chunk, so that a wrong bound fails at once.
            is_first_chunk = ledger.bound < math.inf and not ledger.first_values_checked.done()
            until_wait = self._pace.queries_per_wait - ledger.unsettled
            per_device = 1 if is_first_chunk else math.ceil(until_wait / size / self._devices)
            stop = min(first + per_device * self._devices, chunks)
            ledger.charge((stop - first) * size)
            part = query._replace(chunks=stop, total=total)
            total, self.max_abs = self._evaluator.run(part, first, delivery, self.max_abs)
            first = stop
            if is_first_chunk:
                self.wait(())
                ledger.first_values_checked.set_result(None)
        assert isinstance(total, jax.Array)
        return total

    def ask(self, points: np.ndarray, chunk: int) -> np.ndarray:
        self._ledger.require(chunk * -(-len(points) // chunk))
        capacity, shape, parts = max(_LISTED_POINTS, chunk), self.sizing.shape, []
        for start in range(0, len(points), capacity):
            part = points[start : start + capacity]
            design = Listed(np.pad(part, ((0, capacity - len(part)), (0, 0))), chunk)
            total = np.zeros((*shape, capacity), self.dtype)
            query = Query(design, -(-len(part) // chunk), Store(bool(shape)), total)
            parts.append(self.run(query, Delivery.plain(shape=shape).units))
        values = np.atleast_2d(np.concatenate(self.wait(parts), axis=-1))
        return values[:, : len(points)].astype(np.float64)  # a view would keep the padding alive

    def wait(self, tree: Tree) -> Tree:
        tree, max_abs = self._processes.agree(jax.device_get((tree, self.max_abs)))
        self._last_wait = time.perf_counter()
        self._ledger.settle(float(np.asarray(max_abs).view(np.float32)))
        return tree

    def perform(
        self, work: Callable[[Evaluate, Plan], tuple[Tree, MaxAbs]], plan: Plan, units: Array
    ) -> Tree:
        """Queue all of `work` as one program, and return its result. The caller must charge it."""
        fixed, units = (work, self.sizing), units.astype(np.float32)
        result, max_abs = self._evaluator.call(pure_oracle.perform, fixed, plan, units)
        self.max_abs = (
            max_abs if self.max_abs is ZERO_MAX_ABS else jnp.maximum(max_abs, self.max_abs)
        )
        return result

    def audit(self, points: int, table: np.ndarray | None) -> float:
        """At so many points, test any unproved reads of x, and a batched function or a callback."""
        if points > sampled_reads.LEAST_POINTS:
            sampled_reads.check(self._traced, self._unproved_reads, points)
        if not self._needs_audit:
            return 0.0
        points = batch_audit.POINTS * -(-points // batch_audit.POINTS)
        self._ledger.require_for_audit(2 * points * self.runs_python)
        return self._audit_batches(points, table if self.runs_python else None)

    def _audit_batches(self, points: int, table: np.ndarray | None = None) -> float:
        """Return the gap at so many points. They count as queries only if f has a callback."""
        if not (size := min(points, batch_audit.POINTS)):
            return 0.0
        if self._batch_audit is None or self._batch_audit.size != size:
            self._batch_audit = batch_audit.BatchAudit(
                self._target, self._traced, self._space, size, self._allowed_gap, self._noise
            )
        with self._ledger.checking():
            self._ledger.charge(2 * points * self.runs_python)
        return self._processes.agree(self._batch_audit.audit(points, self._ledger.bound, table))
