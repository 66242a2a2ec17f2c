"""The oracle that a driver on the host holds."""

import math
import time
from collections.abc import Callable
from typing import Self, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh

from jaxfourier._core import checks
from jaxfourier._core.spectrum import Spectrum, check_names
from jaxfourier._kernels.blocks import Int
from jaxfourier._kernels.device import Device, Sizing
from jaxfourier._query import agreement, demand, placement, repeats
from jaxfourier._query.designs import Counting, Listed
from jaxfourier._query.evaluators import DeviceEvaluator, Evaluator, HostEvaluator, MeshEvaluator
from jaxfourier._query.ledger import Ledger
from jaxfourier._query.pace import Pace
from jaxfourier._query.queries import NO_PEAK, Peak, Query, Store
from jaxfourier._query.repeats import Harmless
from jaxfourier._query.targets import Function, HostTarget, check_target
from jaxfourier._query.tracing import trace, with_jax_leaves
from jaxfourier._query.units import Units

Carry = TypeVar("Carry")
Tree = TypeVar("Tree")

_LISTED_POINTS = 2048  # the least that one launch of `ask` has room for


class Oracle:
    """Joins an evaluator to a ledger. Queries are queued, and `wait` checks all values so far.

    Use it as a context manager: leaving drops the trace of f. Before the first query, set
    `harmless` from the accuracy that was asked for.
    """

    def __init__(
        self,
        f: Function,
        n: int,
        *,
        bound: float | None = None,
        budget: int | None = None,
        mesh: Mesh | None = None,
        progress: bool = False,
    ) -> None:
        self.ledger = Ledger(bound, budget)
        self.units = Units(scale=1.0 if bound is None else self.ledger.bound)
        self.n = checks.variables(n)
        target = check_target(f, self.n)
        self.names = check_names(getattr(target, "names", None), self.n)
        self.on_host = isinstance(target, HostTarget)
        if mesh is not None and not isinstance(mesh, Mesh):
            raise ValueError(f"mesh must be a jax.sharding.Mesh, not {type(mesh).__name__}")
        self._mesh, self.is_first = mesh, agreement.is_first(mesh)
        self.harmless = Harmless()
        # Under a bound, the first chunk is checked alone, before this or anything else is done.
        self.after_first_chunk: Callable[[], None] = lambda: None
        self._is_first_chunk = bound is not None
        self._probe: Function | None = None  # a check of f that is still to be made
        self._evaluator, self.sizing, self.is_logical = self._prepare(target)
        self.dtype = self._evaluator.dtype
        self._peak: Peak = NO_PEAK
        self._devices = mesh.size if mesh else 1
        self._pace, self._waited = Pace(0, 0), time.perf_counter()
        if progress:
            self.ledger.show_progress()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.ledger.close()
        del self._evaluator, self._probe  # a traceback may keep this oracle alive

    def __call__(self, query: Query, peak: Peak = NO_PEAK) -> tuple[jax.Array, Peak]:
        """As `Evaluate`. The oracle's own peak covers every query, so it includes `peak`."""
        return self.run(query), self._peak

    def run(self, query: Query) -> jax.Array:
        """Queue a query, in `units`."""
        self.ledger.require(query.chunks * query.design.size)
        return self._queue(query, self.units)

    def loop(self, count: int, body: Callable[[Int, Carry], Carry], carry: Carry) -> Carry:
        for index in range(count):
            carry = body(np.int32(index), carry)
        return carry

    def wait(self, tree: Tree) -> Tree:
        """Bring arrays to the host, and raise if any value that they rest on was bad."""
        tree, peak = self.agree(jax.device_get((tree, self._peak)))
        self._waited = time.perf_counter()
        self.ledger.settle(float(np.asarray(peak).view(np.float32)))
        return tree

    def agree(self, value: Tree) -> Tree:
        """The first process's value. Pass through this whatever a decision rests on."""
        return agreement.first_value(value, self._mesh)

    def go_alone(self) -> None:
        """Agree no more. After Ctrl-C, the other processes may be anywhere."""
        self._mesh = None

    def ask(self, points: np.ndarray, chunk: int) -> np.ndarray:
        """f itself, in float64, at packed points. A JAX function is padded to whole chunks."""
        if isinstance(self._evaluator, HostEvaluator):
            self.ledger.require(len(points))
            return self._evaluator.ask(points)
        self.ledger.require(chunk * -(-len(points) // chunk))
        room, parts = max(_LISTED_POINTS, chunk), []
        for start in range(0, len(points), room):
            part = points[start : start + room]
            design = Listed(np.pad(part, ((0, room - len(part)), (0, 0))), chunk)
            query = Query(design, -(-len(part) // chunk), Store(), np.zeros(room, self.dtype))
            parts.append(self._queue(query, Units()))
        return np.concatenate(self.wait(parts), dtype=np.float64)[: len(points)]

    def calibrate(self, values: np.ndarray) -> None:
        """Choose units in which these values of f have mean 0 and variance 1."""
        exact = np.float64 if self.on_host else np.float32
        spread = values.std() if np.ptp(values) else abs(values[0]) or 1.0
        scale = checks.scale("the spread of f's values", spread)
        offset = values.mean() if np.ptp(values) else values[0]
        self.units = Units(float(exact(offset)), float(exact(scale)))

    def spectrum(self, words: np.ndarray, values: np.ndarray) -> Spectrum:
        """Name the variables, and return values to f's own scale."""
        return self.units.spectrum(words, values, self.n, self.names)

    def _prepare(self, target: Function) -> tuple[Evaluator, Sizing, bool]:
        """The evaluator, what sizes its chunks, and whether f's type is bool."""
        device = self.agree(Device.current())
        if isinstance(target, HostTarget):
            if self._mesh is not None:
                raise ValueError("a host function runs on the host, not on a mesh; leave mesh out")
            host = HostEvaluator(target, self.n, self.ledger, lambda: self.harmless)
            return host, Sizing(device.for_host(), self.n), False
        target = jax.tree.map(placement.gather, target)
        traced = trace(target, self.n)
        sizing, batch = demand.sizes(traced, device)
        if (calls_host := demand.of(traced).calls_host) or repeats.is_batched(traced):
            self._probe = repeats.probe(with_jax_leaves(target), self.n, calls_host)
        if self._mesh is None:
            return DeviceEvaluator(traced, batch), sizing, traced.dtype == bool
        return MeshEvaluator(traced, batch, self._mesh), sizing, traced.dtype == bool

    def _pass_first_chunk(self) -> None:
        if self._is_first_chunk:
            self._is_first_chunk = False
            self.wait(())
            self.after_first_chunk()

    def _check_repeats(self, probe: Function) -> None:
        slots = repeats.TRACED_QUERIES
        self.ledger.unchecked = self.ledger.spare < slots
        if not self.ledger.unchecked:
            self.ledger.charge(slots)
            evaluator = DeviceEvaluator(trace(probe, slots.bit_length() - 1), slots)
            query = Query(Counting(slots), 1, Store(), np.zeros(slots, self.dtype))
            table, self._peak = evaluator.run(query, 0, Units(), self._peak)
            repeats.check_probe(np.asarray(self.wait(table), np.float64), self.harmless)

    def _queue(self, query: Query, units: Units) -> jax.Array:
        """A long query goes in parts, with a wait between them."""
        if self.on_host:  # it books each batch, and Python can interrupt it
            answer = self._evaluator.run(query, 0, units, self._peak)[0]
            self._pass_first_chunk()
            return answer
        if (probe := self._probe) is not None:
            self._probe = None
            self._check_repeats(probe)
        guess = self.sizing.seconds(query.scoring) / self._devices
        if guess != self._pace.guess:
            self._pace = Pace.start(guess)
        first, size = 0, query.design.size
        total = query.total
        while first < query.chunks:
            if (queued := self.ledger.unsettled) >= self._pace.stride:
                since = self._waited
                self.wait(())
                self._pace = self._pace.after(queued, self.agree(self._waited - since))
            turns = math.ceil((self._pace.stride - self.ledger.unsettled) / size / self._devices)
            turns = 1 if self._is_first_chunk else turns
            part = query._replace(
                chunks=min(first + turns * self._devices, query.chunks), total=total
            )
            self.ledger.charge((part.chunks - first) * size)
            total, self._peak = self._evaluator.run(part, first, units, self._peak)
            first = part.chunks
            self._pass_first_chunk()
        assert isinstance(total, jax.Array)
        return total
