"""`Oracle`: the one object through which a public function queries f, and waits for its values.

It checks the target, picks its evaluator, keeps the budget and paces long queries.
"""

import dataclasses
import functools
import math
import time
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh

from jaxfourier._core import checks
from jaxfourier._core.outputs import Outputs, check_output_names
from jaxfourier._core.randomness import Key, Stream
from jaxfourier._core.spectrum import check_names
from jaxfourier._kernels import blocks
from jaxfourier._kernels.blocks import Array, Int
from jaxfourier._kernels.device import Device, Sizing
from jaxfourier._kernels.shapes import Shapes
from jaxfourier._kernels.sketch import Cosets
from jaxfourier._query import agreement, batched, demand, placement, pure_oracle, tables
from jaxfourier._query.designs import Counting, Listed
from jaxfourier._query.evaluators import DeviceEvaluator, MeshEvaluator
from jaxfourier._query.host import HostEvaluator
from jaxfourier._query.ledger import Ledger
from jaxfourier._query.pace import Pace
from jaxfourier._query.queries import (
    NO_PEAK,
    Delivery,
    Evaluate,
    Fill,
    Peak,
    Query,
    Store,
    on_cosets,
)
from jaxfourier._query.repeats import HOST_QUERIES, Harmless
from jaxfourier._query.targets import Function, HostTarget, check_target, is_random
from jaxfourier._query.tracing import trace, with_jax_leaves
from jaxfourier._query.units import Output, Units

Carry = TypeVar("Carry")
Tree = TypeVar("Tree")
Plan = TypeVar("Plan")
Result = TypeVar("Result")

_ONE_PROGRAM_SECONDS = 0.25  # the longest work to run as one program, which Ctrl-C cannot stop
_CHECK_SHARE = 1 / 50  # for `least_check`: of the budget past two queries for each variable
_LISTED_POINTS = 2048  # the least that one launch of `ask` has room for


class Oracle:
    """Joins an evaluator to a ledger. Queries are queued, and `wait` checks all values so far.

    Use it as a context manager: leaving drops the trace of f. Before the first query, set
    `harmless` from the accuracy that was asked for. A scalar f is one with a single output.
    """

    def __init__(
        self,
        f: Function,
        n: int,
        *,
        key: Key = 0,
        bound: float | None = None,
        budget: int | None = None,
        mesh: Mesh | None = None,
        progress: bool = False,
    ) -> None:
        self.ledger = Ledger(bound, budget)
        self.n = checks.variables(n)
        target = check_target(f, self.n)
        self.names = check_names(getattr(target, "names", None), self.n)
        self.output_names = getattr(target, "output_names", None)
        self.idle = target.idle if isinstance(target, HostTarget) else ()
        self.on_host, self.is_random = isinstance(target, HostTarget), is_random(target)
        # Each query of a random JAX function draws from its own child of this stream.
        self.noise, self._draws = Stream.of(key).child("noise"), 0
        if mesh is not None and not isinstance(mesh, Mesh):
            raise ValueError(f"mesh must be a jax.sharding.Mesh, not {type(mesh).__name__}")
        self._mesh, self.is_first = mesh, agreement.is_first(mesh)
        self.harmless = Harmless()
        # Under a bound, the first chunk is checked alone, so that a wrong bound fails at once.
        # This is called when it has passed.
        self.after_first_chunk: Callable[[], None] = lambda: None
        self._is_first_chunk = bound is not None
        self._probe: Function | None = None  # a check of f that is still to be made
        self._evaluator, self._sizing, self.is_logical = self._prepare(target)
        self.device, self.dtype = self._sizing.device, self._evaluator.dtype
        self._peak: Peak = NO_PEAK
        self._tables: jax.Array | None = None  # of several outputs, to be written over
        self._devices = mesh.size if mesh else 1
        self._pace, self._waited = Pace(0, 0), time.perf_counter()
        if progress:
            self.ledger.show_progress()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.ledger.close()
        del self._evaluator, self._probe, self._tables  # a traceback may keep this oracle alive

    @functools.cached_property
    def sizing(self) -> Sizing:
        """The sizes of f. A host function's outputs take a few queries to count, so ask late."""
        sizing = self._sizing
        if isinstance(self._evaluator, HostEvaluator):
            sizing = dataclasses.replace(sizing, outputs=self._evaluator.count_outputs())
            self.output_names = self.output_names or self._evaluator.columns
        self.output_names = check_output_names(self.output_names, sizing.outputs)
        return sizing

    @functools.cached_property
    def outputs(self) -> tuple[Output, ...]:
        """Each output of f, with the units in which the device sees it."""
        units = Units(scale=self.ledger.bound) if self.ledger.bound < math.inf else Units()
        return tuple(Output(self.n, self.names, units) for _ in range(self.sizing.outputs))

    def planned(self, plan: Callable[[int], Plan]) -> Plan:
        """`plan(outputs)`. A bad setting is refused before any query is made to count them."""
        for_one = plan(1)
        return plan(len(self.outputs)) if len(self.outputs) > 1 else for_one

    def require_scalar(self) -> None:
        if len(self.outputs) > 1:
            raise ValueError(
                f"f has {len(self.outputs)} outputs, and this takes one; select it, as in "
                "lambda x: f(x)[0] or circuit.output(0)"
            )

    def collect(self, results: Iterable[Result]) -> Result | Outputs[Result]:
        """What the user gets, from a result for each output."""
        each = tuple(results)
        return Outputs(each, self.output_names) if len(each) > 1 else each[0]

    def __call__(self, query: Query, peak: Peak = NO_PEAK) -> tuple[jax.Array, Peak]:
        """As `Evaluate`. The oracle's own peak covers every query, so it includes `peak`."""
        return self.run(query), self._peak

    def run(self, query: Query) -> jax.Array:
        """Queue a query, in the outputs' units."""
        # A host function is not asked the padding, which may be most of the last chunk.
        self._require((int(query.chunks - query.first) - self.on_host) * query.design.size)
        return self._queue(query, self._units(query.outputs))

    def perform(
        self,
        work: Callable[[Evaluate, Plan], tuple[Result, Peak]],
        plan: Plan,
        seconds: float,
        spent: Callable[[Result], dict[str, int]],
    ) -> Result:
        """Do work that could be traced whole, under no budget, and bring its result to the host.

        If it is short, launches would be most of its time, so it goes as one program. Its queries
        are then charged afterwards, as `spent` counts them by phase.
        """
        evaluator = self._evaluator
        is_plain = not (self._mesh or self._probe or self.is_random)
        is_short = seconds <= _ONE_PROGRAM_SECONDS
        if isinstance(evaluator, HostEvaluator) or not (is_plain and is_short):
            return self.wait(work(self, plan)[0])
        units = self._units(None).astype(np.float32)
        result, peak = evaluator.call(pure_oracle.perform, (work, self.sizing), plan, units)
        self._peak = peak if self._peak is NO_PEAK else jnp.maximum(peak, self._peak)
        for phase, queries in spent(result := self.wait(result)).items():
            self.begin(phase)
            self.ledger.charge(queries)
        return result

    def means(
        self, build: Callable[[Sizing], Query], samples: int, outputs: Sequence[int] | None = None
    ) -> np.ndarray:
        """The sums of a query over `samples`, in float64, with a row for each of these outputs."""
        if outputs is None or len(outputs) == len(self.outputs):
            sizing, taken = self.sizing, None
        else:
            sizing = dataclasses.replace(self.sizing, outputs=len(outputs))
            taken = np.array(outputs, np.int32).reshape(sizing.shape)
        sums = self.wait(self.run(build(sizing)._replace(outputs=taken)))
        means = np.asarray(sums, np.float64).sum(axis=0) / samples
        return means if sizing.shape else means[None]

    def tables(
        self, cosets: Cosets, shapes: Shapes, outputs: Collection[int], kept: int = 0
    ) -> Fill:
        """As `Evaluate`."""
        if len(self.outputs) == 1:
            return lambda _, into, peak, rows: self(on_cosets(cosets, shapes, into, kept), peak)
        old, self._tables = self._tables, None
        if old is None or old.shape != tables.room(shapes):
            old = blocks.zeros(tables.room(shapes), jnp.float32)
        # Outputs are searched in runs of `shapes.outputs`, and the last run may be short.
        first = min(outputs) // shapes.outputs * shapes.outputs
        taken = np.minimum(first + np.arange(shapes.outputs, dtype=np.int32), len(self.outputs) - 1)
        query = on_cosets(cosets, shapes, old, kept)
        query = query if shapes.outputs == len(self.outputs) else query._replace(outputs=taken)
        self._tables = values = self.run(query)

        def fill(output: int, into: jax.Array, _: Peak, rows: int) -> tuple[jax.Array, Peak]:
            where = np.int32(output - first), np.int32(kept), np.int32(rows)
            return tables.pick(into, values, *where, shapes.device), self._peak

        return fill

    def repeat(self, count: int, body: Callable[[Int, Carry], Carry], carry: Carry) -> Carry:
        for index in range(count):
            carry = body(np.int32(index), carry)
        return carry

    def while_(self, body: Callable[[Carry], tuple[Carry, jax.Array]], carry: Carry) -> Carry:
        while True:
            carry, again = body(carry)
            if not self.wait(again):
                return carry

    def begin(self, phase: str) -> None:
        self.ledger.phase = phase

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
        """f itself at packed points, as float64[outputs, points].

        A JAX function is padded to whole chunks.
        """
        if isinstance(self._evaluator, HostEvaluator):
            self._require(len(points))
            return self._evaluator.ask(points).T
        self._require(chunk * -(-len(points) // chunk))
        room, shape, parts = max(_LISTED_POINTS, chunk), self.sizing.shape, []
        for start in range(0, len(points), room):
            part = points[start : start + room]
            design = Listed(np.pad(part, ((0, room - len(part)), (0, 0))), chunk)
            total = np.zeros((*shape, room), self.dtype)
            query = Query(design, -(-len(part) // chunk), Store(bool(shape)), total)
            parts.append(self._queue(query, Delivery.plain(shape=shape).units))
        values = np.concatenate(self.wait(parts), axis=-1, dtype=np.float64)
        return np.atleast_2d(values)[:, : len(points)]

    def ask_each(self, points: np.ndarray) -> np.ndarray:
        """As `ask`, with no padding and no query to count the outputs. It may compile f twice."""
        chunk = self._sizing.chunk(math.inf)
        whole = len(points) if self.on_host else len(points) // chunk * chunk
        self.ledger.require(len(points))
        parts = [part for part in np.split(points, [whole]) if len(part)]
        values = np.concatenate([self.ask(part, min(chunk, len(part))) for part in parts], axis=1)
        return values.reshape(self.sizing.outputs, -1)

    @property
    def least_check(self) -> int:
        """The queries to leave for the check that f repeats itself, where every query counts."""
        if self.on_host:
            return int(np.clip(_CHECK_SHARE * (self.ledger.budget - 2 * self.n), 2, HOST_QUERIES))
        return batched.PROBE_QUERIES if self._probe else 0

    def calibrate(self, output: Output, values: np.ndarray) -> None:
        """Choose units in which these values of an output have mean 0 and variance 1."""
        exact = np.float64 if self.on_host else np.float32
        spread = values.std() if np.ptp(values) else abs(values[0]) or 1.0
        scale = checks.scale("the spread of f's values", spread)
        offset = values.mean() if np.ptp(values) else values[0]
        output.units = Units(float(exact(offset)), float(exact(scale)))

    def _units(self, outputs: Array | None) -> np.ndarray:
        units = np.array([output.units for output in self.outputs]).T
        return units.reshape(2, *self.sizing.shape) if outputs is None else units[:, outputs]

    def _require(self, points: int) -> None:
        if isinstance(self._evaluator, HostEvaluator):
            points = self._evaluator.most_queries(points)
        self.ledger.require(points)

    def _prepare(self, target: Function) -> tuple[DeviceEvaluator | HostEvaluator, Sizing, bool]:
        """The evaluator, what sizes its chunks, and whether f's type is bool."""
        device = self.agree(Device.current())
        if isinstance(target, HostTarget):
            if self._mesh is not None:
                raise ValueError("a host function runs on the host, not on a mesh; leave mesh out")
            host = HostEvaluator(target, self.n, self.ledger, lambda: self.harmless, self.noise)
            return host, Sizing(device.for_host_function(), self.n), False
        target = jax.tree.map(placement.gather, target)
        traced = trace(target, self.n)
        sizing, batch = demand.sizes(traced, device)
        calls_host = demand.of(traced).calls_host
        if not self.is_random and (calls_host or batched.is_batched(traced)):
            self._probe = batched.probe(with_jax_leaves(target), self.n, calls_host)
        if self._mesh is None:
            return DeviceEvaluator(traced, batch), sizing, traced.dtype == bool
        sizing = dataclasses.replace(sizing, on_mesh=True)
        return MeshEvaluator(traced, batch, self._mesh), sizing, traced.dtype == bool

    def _pass_first_chunk(self) -> None:
        if self._is_first_chunk:
            self._is_first_chunk = False
            self.wait(())
            self.after_first_chunk()

    def _check_repeats(self, probe: Function) -> None:
        slots, shape = batched.PROBE_QUERIES, self.sizing.shape
        self.ledger.unchecked = self.ledger.spare < slots
        if not self.ledger.unchecked:
            self.ledger.charge(slots)
            evaluator = DeviceEvaluator(trace(probe, slots.bit_length() - 1), slots)
            query = Query(
                Counting(slots), 1, Store(bool(shape)), np.zeros((*shape, slots), self.dtype)
            )
            table, self._peak = evaluator.run(query, 0, Delivery.plain(shape=shape), self._peak)
            batched.check_probe(np.atleast_2d(self.wait(table)).T.astype(float), self.harmless)

    def _queue(self, query: Query, units: Array) -> jax.Array:
        """A long query goes in parts, with a wait between them."""
        if self.on_host:  # it books each batch, and Python can interrupt it
            delivery = Delivery(units, query.outputs, None)
            answer = self._evaluator.run(query, int(query.first), delivery, NO_PEAK)[0]
            self._pass_first_chunk()
            return answer
        if (probe := self._probe) is not None:
            self._probe = None
            self._check_repeats(probe)
        self._draws += 1
        noise = self.noise.child(self._draws).words(2) if self.is_random else None
        delivery = Delivery(units.astype(np.float32), query.outputs, noise)
        guess = self.sizing.seconds(query.scoring) / self._devices
        if guess != self._pace.guess:
            self._pace = Pace.start(guess)
        first, size, chunks = int(query.first), query.design.size, int(query.chunks)
        total = query.total
        while first < chunks:
            if (queued := self.ledger.unsettled) >= self._pace.stride:
                since = self._waited
                self.wait(())
                self._pace = self._pace.after(queued, self.agree(self._waited - since))
            turns = math.ceil((self._pace.stride - self.ledger.unsettled) / size / self._devices)
            turns = 1 if self._is_first_chunk else turns
            stop = min(first + turns * self._devices, chunks)
            part = query._replace(chunks=stop, total=total)
            self.ledger.charge((stop - first) * size)
            total, self._peak = self._evaluator.run(part, first, delivery, self._peak)
            first = stop
            self._pass_first_chunk()
        assert isinstance(total, jax.Array)
        return total
