"""The only caller of f: chunks, devices, counting, the budget and the checks on values."""

import functools
import math
from collections.abc import Callable
from typing import Any, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh

from jaxfourier._core import bits, checks
from jaxfourier._core.padded import Terms, device_memory, on_cpu
from jaxfourier._core.spectrum import Spectrum, check_names, from_words
from jaxfourier._oracle import loops, placement
from jaxfourier._oracle.loops import Design, Sink
from jaxfourier._oracle.target import DeviceTarget, Function, HostTarget, prepare

Carry = TypeVar("Carry")

_ROUNDING = 4e-6  # how far past its bound float32 arithmetic may carry f


class Stopped(Exception):
    """A run cannot go on. The message says why, and becomes the result's reason."""


def chunk_size(n: int, wanted: float) -> int:
    """The power of two, up to `wanted`, whose points suit a CPU's cache or a device's memory."""
    points = min(2**13, 2**21 / n) if on_cpu() else min(2**20, device_memory() / 256 / n)
    return max(32, bits.floor_pow2(min(wanted, points)))


class PureOracle:
    """Queries a JAX function without ever waiting for a value, so it works while being traced.

    Values come back as (f - offset) / scale.
    """

    def __init__(self, f: Function, n: int, scale: float = 1.0) -> None:
        self.n = checks.variables(n)
        self.target = prepare(f, self.n)
        self.offset, self.scale = 0.0, scale
        self._peak: Any = np.int32(0)

    @property
    def peak(self) -> jax.Array:
        """The largest |f| seen."""
        return lax.bitcast_convert_type(self._peak, jnp.float32)

    def values(self, design: Design, chunks: int, shape: tuple[int, ...]) -> jax.Array:
        """The values at the first `chunks` chunks of `design`, padded with zeros to `shape`."""
        return self._run(design, loops.Store(shape), 0, chunks)

    def sum(self, design: Design, chunks: int, score: Any) -> jax.Array:
        """Σ score(points, values) over the chunks, in constant memory, as [sum, its error]."""
        return self._run(design, loops.Sum(score), 0, chunks)

    def loop(self, count: int, body: Callable[[Any, Carry], Carry], carry: Carry) -> Carry:
        """`lax.fori_loop` for a body that queries."""

        def step(index: jax.Array, state: tuple[Carry, jax.Array]) -> tuple[Carry, jax.Array]:
            carry, self._peak = state
            return body(index, carry), self._peak

        carry, self._peak = lax.fori_loop(np.int32(0), np.int32(count), step, (carry, self._peak))
        return carry

    def _run(self, design: Design, sink: Sink, start: int, stop: int) -> jax.Array:
        if not isinstance(self.target, DeviceTarget):
            raise ValueError("jaxfourier.pure takes only JAX functions; use the plain function")
        arguments = self.target, design, sink, *self._settings(start, stop)
        total, self._peak = loops.run_chunks(*arguments, n=self.n, mesh=None)
        return total

    def _settings(self, start: int, stop: int) -> tuple[Any, ...]:
        if stop >= 2**31:
            raise ValueError(f"{stop:.2g} chunks of queries are too many; ask for fewer samples")
        units = np.array([self.offset, self.scale], np.float32)
        return np.array([start, stop], np.int32), units, self._peak


class Oracle(PureOracle):
    """Queries any target from the host. It counts, keeps to the budget and rejects bad values.

    Use it as a context manager, and read every result from the device with `fetch`.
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
        self.bound = math.inf if bound is None else checks.scale("bound", bound)
        super().__init__(jax.tree.map(placement.gather, f), n, 1.0 if bound is None else self.bound)
        self.budget = math.inf if budget is None else checks.integer("budget", budget, 1)
        named = self.target if isinstance(self.target, HostTarget) else f
        self.names = check_names(getattr(named, "names", None), self.n)
        self.queries = 0
        self._mesh = None if mesh is None else self._flatten(mesh)
        if isinstance(self.target, DeviceTarget):
            self.target = (
                placement.replicate(self.target, self._mesh)
                if self._mesh
                else jax.device_put(self.target)
            )
        self._peak = jax.device_put(self._peak)
        self._checked = self._queued_bytes = 0
        # Queries between two waits: few enough for Ctrl-C and the progress bar to feel live.
        devices = self._mesh.size if self._mesh else 1
        self._stride = devices * (2**28 if on_cpu() else 2**35) // max(64, self.n)
        self._bar = _progress_bar() if progress else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    @property
    def remaining(self) -> float:
        return self.budget - self.queries

    def calibrate(self, values: np.ndarray) -> None:
        """Choose units in which these values of f have mean 0 and variance 1."""
        exact = np.float64 if isinstance(self.target, HostTarget) else np.float32
        spread = values.std() if np.ptp(values) else abs(values[0]) or 1.0
        self.scale = float(exact(checks.scale("the spread of f's values", spread)))
        self.offset = float(exact(values.mean() if np.ptp(values) else values[0]))

    def require(self, queries: int) -> None:
        if queries > self.remaining:
            raise Stopped(f"the budget of {self.budget:,} queries ran out; raise budget")

    def expect(self, queries: int) -> None:
        """Tell the progress bar the total, where it is known."""
        if self._bar is not None:
            self._bar.total = queries

    def spectrum(self, words: np.ndarray, values: np.ndarray) -> Spectrum:
        """Name the variables, and return values to f's own scale."""
        values = np.asarray(values, np.float64) * self.scale + self.offset * ~words.any(axis=1)
        return from_words(words, values, self.n, self.names)

    def terms(self, spectrum: Spectrum, capacity: int) -> Terms:
        """The reverse: distinct subsets on the device, with the empty set first."""
        words = np.pad(spectrum.words, ((1, 0), (0, 0)))
        merged = from_words(words, np.append(-self.offset, spectrum.values) / self.scale, self.n)
        order = np.argsort(merged.degrees > 0, kind="stable")
        capacity = max(capacity, bits.ceil_pow2(len(order)))
        return Terms.pad(merged.words[order], merged.values[order], capacity)

    def fetch(self, tree: Any) -> Any:
        """Wait for arrays, and raise if any value that they rest on was bad."""
        if isinstance(self._peak, jax.core.Tracer):
            raise ValueError("f reads traced arrays; under vmap, use jaxfourier.pure")
        tree, peak = jax.device_get((tree, self._peak))
        self._check(float(np.asarray(peak, np.int32).view(np.float32)))
        if self._bar is not None:
            self._bar.update(self.queries - self._checked)
        self._checked, self._queued_bytes = self.queries, 0
        return tree

    def values(self, design: Design, chunks: int, shape: tuple[int, ...]) -> jax.Array:
        # A queued step already holds its output, so large ones must not pile up.
        if self._queued_bytes > device_memory() / 64:
            self.fetch(())
        self._queued_bytes += 4 * math.prod(shape)
        return super().values(design, chunks, shape)

    def ask(self, points: np.ndarray) -> np.ndarray:
        """f itself, in float64, at packed points. A JAX function is padded to a multiple of 8."""
        self.require(len(points))
        if isinstance(self.target, HostTarget):
            return self._ask(self.target, points)
        parts, room = [], 2048
        for start in range(0, len(points), room):
            part = points[start : start + room]
            design = loops.Listed(np.pad(part, ((0, room - len(part)), (0, 0))))
            parts.append(self.values(design, -(-len(part) // design.size), (room,)))
        values = np.concatenate(self.fetch(parts))[: len(points)]
        return values.astype(np.float64) * self.scale + self.offset

    def sum(self, design: Design, chunks: int, score: Any) -> jax.Array:
        size = design.size
        self.require(chunks * size)
        sink, stride = loops.Sum(score), max(1, self._stride // size)
        total = self._run(design, sink, 0, min(stride, chunks))
        for start in range(stride, chunks, stride):
            part = self._run(design, sink, start, min(start + stride, chunks))
            total = loops.merge_sums(total, part)
        return total

    def loop(self, count: int, body: Callable[[Any, Carry], Carry], carry: Carry) -> Carry:
        """Steps are queued from the host, which does not wait for each."""
        for index in range(count):
            carry = body(np.int32(index), carry)
        return carry

    def _run(self, design: Design, sink: Sink, start: int, stop: int) -> jax.Array:
        self.require((stop - start) * design.size)
        if self.queries - self._checked >= self._stride:
            self.fetch(())
        if isinstance(self.target, HostTarget):
            return self._run_on_host(self.target, design, sink, start, stop)
        self.queries += (stop - start) * design.size
        if self._mesh is None:
            return super()._run(design, sink, start, stop)
        arguments = placement.replicate((design, sink, *self._settings(start, stop)), self._mesh)
        results = loops.run_chunks(self.target, *arguments, n=self.n, mesh=self._mesh)
        total, self._peak = (array.addressable_data(0) for array in results)
        return total

    def _run_on_host(
        self, target: HostTarget, design: Design, sink: Sink, start: int, stop: int
    ) -> jax.Array:
        total = _empty(sink, _points(design, np.int32(start))[0])
        group = max(1, target.batch_size // design.size)
        for first in range(start, stop, group):
            indices = np.arange(first, min(first + group, stop), dtype=np.int32)
            chunks = jax.device_get([_points(design, index) for index in indices])
            points, wanted = map(np.stack, zip(*chunks, strict=True))
            values = np.zeros(wanted.shape, np.float32)
            values[wanted] = (self._ask(target, points[wanted]) - self.offset) / self.scale
            for chunk in zip(indices, points, values, strict=True):
                total = _add(sink, total, *chunk)
            self.fetch(())
        return total

    def _ask(self, target: HostTarget, points: np.ndarray) -> np.ndarray:
        x = 1 - 2 * bits.unpack_masks(points, self.n).astype(np.float32)
        values = np.zeros(len(x))
        for start in range(0, len(x), target.batch_size):
            rows = slice(start, start + target.batch_size)
            self.queries += len(x[rows])
            values[rows] = target(x[rows])
            self._check(float(np.abs(values[rows]).max()))
        return values

    def _check(self, peak: float) -> None:
        if not math.isfinite(peak):
            what = "NaN" if math.isnan(peak) else "infinity"
            raise ValueError(f"f returned {what} at a queried point; make it finite everywhere")
        if peak > self.bound * (1 + _ROUNDING):
            raise ValueError(
                f"f returned a value of magnitude {peak:.7g}, beyond bound={self.bound:g}; "
                "set bound to at least the largest |f|"
            )

    def _flatten(self, mesh: Mesh) -> Mesh:
        if not isinstance(mesh, Mesh):
            raise ValueError(f"mesh must be a jax.sharding.Mesh, not {type(mesh).__name__}")
        if isinstance(self.target, HostTarget):
            raise ValueError("a host function runs on the host, not on a mesh; leave mesh out")
        return Mesh(mesh.devices.reshape(-1), (loops.AXIS,))


def _progress_bar() -> Any:
    from tqdm.auto import tqdm  # importing it looks for a notebook, so wait until it is wanted

    return tqdm(unit=" queries", unit_scale=True, delay=5, leave=False)


@jax.jit
def _points(design: Design, index: jax.Array) -> tuple[jax.Array, jax.Array]:
    return design.points(index)


@jax.jit
def _empty(sink: Sink, points: jax.Array) -> jax.Array:
    return sink.empty(points)


@functools.partial(jax.jit, donate_argnums=1)
def _add(sink: Sink, total: jax.Array, *chunk: jax.Array) -> jax.Array:
    return sink.add(total, *chunk)
