"""The two oracles: one that a driver on the host holds, and one for use inside a trace."""

import dataclasses
from collections.abc import Callable
from typing import Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh

from jaxfourier._core import checks
from jaxfourier._core.spectrum import Spectrum, check_names
from jaxfourier._kernels.blocks import Int
from jaxfourier._kernels.shapes import Device
from jaxfourier._query import placement
from jaxfourier._query.chunks import run_chunks
from jaxfourier._query.designs import Listed
from jaxfourier._query.evaluators import DeviceEvaluator, Evaluator, HostEvaluator, MeshEvaluator
from jaxfourier._query.ledger import Ledger
from jaxfourier._query.queries import NO_PEAK, Peak, Query, Store
from jaxfourier._query.targets import Function, HostTarget, check_target
from jaxfourier._query.tracing import is_array, trace
from jaxfourier._query.units import Units

Carry = TypeVar("Carry")
Tree = TypeVar("Tree")

# Queries times variables between two waits: a fraction of a second for a cheap f, so that Ctrl-C
# and the progress bar stay live.
_CPU_STRIDE, _ACCELERATOR_STRIDE = 2**29, 2**35
_LISTED_POINTS = 2048  # the least that one launch of `ask` has room for


class Oracle:
    """Joins an evaluator to a ledger. Queries are queued, and `wait` checks all values so far.

    Use it as a context manager: leaving drops the trace of f.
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
        self._evaluator = _evaluator(target, self.n, self.ledger, mesh)
        self.dtype = self._evaluator.dtype
        self._peak: Peak = NO_PEAK
        work = _CPU_STRIDE if Device.current().is_cpu else _ACCELERATOR_STRIDE
        self._stride = (mesh.size if mesh else 1) * work // max(128, self.n)
        if progress:
            self.ledger.show_progress()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.ledger.close()
        del self._evaluator  # a traceback may keep this oracle alive

    def __call__(self, query: Query, peak: Peak = NO_PEAK) -> tuple[jax.Array, Peak]:
        """As `Evaluate`. The oracle's own peak covers every query, so it includes `peak`."""
        return self.run(query), self._peak

    def run(self, query: Query) -> jax.Array:
        """Queue a query, in `units`. A long one goes in parts, with a wait between them."""
        size, total = query.design.size, query.total
        self.ledger.require(query.chunks * size)
        step = max(1, self._stride // size)
        for first in range(0, query.chunks, step):
            if self.ledger.unsettled >= self._stride:
                self.wait(())
            part = query._replace(chunks=min(first + step, query.chunks), total=total)
            total = self._launch(part, first, self.units)
        assert isinstance(total, jax.Array)
        return total

    def loop(self, count: int, body: Callable[[Int, Carry], Carry], carry: Carry) -> Carry:
        for index in range(count):
            carry = body(np.int32(index), carry)
        return carry

    def wait(self, tree: Tree) -> Tree:
        """Bring arrays to the host, and raise if any value that they rest on was bad."""
        tree, peak = jax.device_get((tree, self._peak))
        self.ledger.settle(float(np.asarray(peak).view(np.float32)))
        return tree

    def ask(self, points: np.ndarray, chunk: int) -> np.ndarray:
        """f itself, in float64, at packed points. A JAX function is padded to whole chunks."""
        self.ledger.require(len(points))
        if isinstance(self._evaluator, HostEvaluator):
            return self._evaluator.ask(points)
        room, parts = max(_LISTED_POINTS, chunk), []
        for start in range(0, len(points), room):
            part = points[start : start + room]
            design = Listed(np.pad(part, ((0, room - len(part)), (0, 0))), chunk)
            query = Query(design, -(-len(part) // chunk), Store(), np.zeros(room, self.dtype))
            parts.append(self._launch(query, 0, Units()))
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

    def _launch(self, query: Query, first: int, units: Units) -> jax.Array:
        if not self.on_host:
            self.ledger.charge((query.chunks - first) * query.design.size)
        total, self._peak = self._evaluator.run(query, first, units, self._peak)
        return total


def _evaluator(target: Function, n: int, ledger: Ledger, mesh: Mesh | None) -> Evaluator:
    if mesh is not None and not isinstance(mesh, Mesh):
        raise ValueError(f"mesh must be a jax.sharding.Mesh, not {type(mesh).__name__}")
    if isinstance(target, HostTarget):
        if mesh is not None:
            raise ValueError("a host function runs on the host, not on a mesh; leave mesh out")
        return HostEvaluator(target, n, ledger)
    traced = trace(jax.tree.map(placement.gather, target), n)
    return DeviceEvaluator(traced) if mesh is None else MeshEvaluator(traced, mesh)


@dataclasses.dataclass(frozen=True)
class PureOracle:
    """Queries a JAX function with no ledger and no waiting, so that it works inside a trace."""

    f: Function
    n: int

    @classmethod
    def of(cls, f: Function, n: int) -> "PureOracle":
        n = checks.variables(n)
        if isinstance(check_target(f, n), HostTarget):
            raise ValueError("jaxfourier.pure takes only JAX functions; use the plain function")
        trace(f, n)  # for its errors
        return cls(f, n)

    def __call__(self, query: Query, peak: Peak = NO_PEAK) -> tuple[jax.Array, Peak]:
        design, chunks, sink, total = query
        if chunks >= 2**31:
            raise ValueError(f"{chunks:.2g} chunks of queries are too many; ask for fewer samples")
        # Outside any trace, a second call should not compile again.
        if not placement.is_traced(query, peak):
            traced = trace(self.f, self.n)
            if not placement.is_traced(traced.arrays):
                with jax.disable_jit(False):
                    return DeviceEvaluator(traced).run(query, 0, Units(), peak)
        units = np.array(Units(), np.float32)
        # A NumPy leaf could not be indexed by a traced point.
        f = jax.tree.map(lambda leaf: jnp.asarray(leaf) if is_array(leaf) else leaf, self.f)
        return run_chunks(f, self.n, design, sink, total, peak, units, (0, chunks, 1))

    def loop(self, count: int, body: Callable[[Int, Carry], Carry], carry: Carry) -> Carry:
        return lax.fori_loop(np.int32(0), np.int32(count), body, carry)
