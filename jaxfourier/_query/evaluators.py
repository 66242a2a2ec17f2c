"""Compiling and launching the programs that query a JAX function, on one device or on a mesh."""

import functools
import weakref
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh, PartitionSpec

from jaxfourier._kernels.blocks import Array, Int
from jaxfourier._kernels.device import Device, default_device
from jaxfourier._query import cpu_fusion, placement
from jaxfourier._query.chunks import run_chunks
from jaxfourier._query.designs import Design
from jaxfourier._query.placement import AXIS
from jaxfourier._query.queries import Delivery, MaxAbs, Query, Sink
from jaxfourier._trace import jaxprs
from jaxfourier._trace.lru import LruCache
from jaxfourier._trace.traced import Traced

Result = TypeVar("Result")
_Span = tuple[Int, Int | None]  # the first chunk and the stop, which is None for a single chunk

# Compiled programs, shared between calls. No jaxpr is kept, since it would keep the model alive.
_programs: LruCache[jax.stages.Compiled] = LruCache()  # each takes a few megabytes


class DeviceEvaluator:
    """Runs a JAX function on the default device, `batch` points at a time, without waiting."""

    def __init__(self, traced: Traced, batch: int) -> None:
        self._traced, self._batch = traced, batch
        # float32 holds the values of any narrower type exactly.
        self.dtype = traced.dtype if traced.dtype.itemsize >= 4 else np.dtype(np.float32)
        self._place = self._placement()
        # A compiled loop makes an accelerator's host wait at each step, whereas separate launches
        # can be queued. So a single accelerator gets one launch for each chunk.
        self._uses_loop = isinstance(self._place, Mesh) or Device.current().is_cpu
        self._arrays = self._put([placement.gather(array) for array in traced.arrays])
        self._compiled: dict[Hashable, jax.stages.Compiled] = {}

    def run(
        self, query: Query, first: int, delivery: Delivery, max_abs: MaxAbs
    ) -> tuple[jax.Array, MaxAbs]:
        """Queue the query's chunks from `first` on. Returns the new total and max |f|."""
        design, sink, total, stop = query.design, query.sink, query.total, int(query.chunks)
        spans: Iterable[_Span] = [(np.int32(first), np.int32(stop))]
        if not self._uses_loop:
            design, sink, delivery = jax.device_put((design, sink, delivery))
            spans = ((np.int32(index), None) for index in range(first, stop))
        for span in spans:
            total, max_abs = self._launch(design, sink, total, max_abs, span, delivery)
            # An f of unknown structure may hold a callback. If that callback uses the device, it
            # would deadlock behind launches that are queued after it.
            if self._traced.structure is None:
                total.block_until_ready()
        return jnp.asarray(total), max_abs

    def _placement(self) -> Hashable:
        return default_device()

    def _put(self, arrays: list[Array]) -> list[Array]:
        return jax.device_put(arrays, self._place) if arrays else []

    def call(self, function: Callable[..., Result], fixed: Hashable, *arguments: object) -> Result:
        """Compile and run `function(traced, batch, fixed, f's arrays, *arguments)`.

        `fixed` is static, and is part of the key under which the program is cached.
        """
        bound = functools.partial(function, self._traced, self._batch, fixed)
        program = self._program((function, fixed), None, arguments, lambda: jax.jit(bound))
        return program(self._arrays, *arguments)

    def _launch(self, *arguments: Any) -> tuple[jax.Array, jax.Array]:
        """Run the loop over chunks once. The arguments are those of `_on_device` after `arrays`."""

        def jit() -> jax.stages.Wrapped:
            return jax.jit(self._function(), donate_argnums=3)

        return self._program(None, arguments[1], arguments, jit)(self._arrays, *arguments)

    def _program(
        self,
        kind: Hashable,
        sink: Sink | None,
        arguments: tuple[object, ...],
        jit: Callable[[], jax.stages.Wrapped],
    ) -> jax.stages.Compiled:
        """Find or compile the program for these shapes. All f of the same structure share it."""
        leaves, tree = jax.tree.flatten(arguments)
        signature = kind, tree, tuple((leaf.shape, leaf.dtype) for leaf in leaves)
        if (program := self._compiled.get(signature)) is not None:
            return program
        key = self._traced.cache_key and (
            self._traced.cache_key,
            self._batch,
            signature,
            self._place,
        )

        def build() -> jax.stages.Compiled:
            # The arrays of f's inner jaxprs are compiled in, so drop the program once one is freed.
            for body in jaxprs.bodies_with_arrays(self._traced.equations()):
                weakref.finalize(body, _programs.values.pop, key, None)
            shapes = jax.tree.map(self._abstract, (self._arrays, *arguments))
            return jit().lower(*shapes).compile(cpu_fusion.options(self._traced, sink))

        return self._compiled.setdefault(signature, _programs.get(key, build))

    def _abstract(self, array: Array) -> jax.ShapeDtypeStruct:
        # Without a sharding, results are not committed to a device, which is what kernels expect.
        return jax.ShapeDtypeStruct(array.shape, array.dtype)

    def _function(self) -> Callable[..., tuple[jax.Array, jax.Array]]:
        return functools.partial(_on_device, self._traced, self._batch)


class MeshEvaluator(DeviceEvaluator):
    """Gives the chunks to a mesh's devices in turn. Totals come back to a single local device."""

    def __init__(self, traced: Traced, batch: int, mesh: Mesh) -> None:
        self._mesh = placement.flat(mesh)
        super().__init__(traced, batch)

    def _placement(self) -> Hashable:
        return self._mesh

    def _put(self, arrays: list[Array]) -> list[Array]:
        return placement.replicate(arrays, self._mesh)

    def _launch(self, *arguments: object) -> tuple[jax.Array, jax.Array]:
        total, max_abs = super()._launch(*placement.replicate(arguments, self._mesh))
        if self._mesh.devices.flat[0].platform == "cpu":
            # CPU processes can deadlock in their collective sums if several launches are queued.
            total.block_until_ready()
        return total.addressable_data(0), max_abs.addressable_data(0)

    def _abstract(self, array: Array) -> jax.ShapeDtypeStruct:
        return jax.ShapeDtypeStruct(array.shape, array.dtype, sharding=placement.whole(self._mesh))

    def _function(self) -> Callable[..., tuple[jax.Array, jax.Array]]:
        each = functools.partial(_on_mesh, self._traced, self._batch, self._mesh.size)
        whole = PartitionSpec()
        return jax.shard_map(
            each, mesh=self._mesh, in_specs=whole, out_specs=whole, check_vma=False
        )


def _on_device(
    traced: Traced,
    batch: int,
    arrays: Sequence[jax.Array],
    design: Design,
    sink: Sink,
    total: jax.Array,
    max_abs: jax.Array,
    span: _Span,
    delivery: Delivery,
) -> tuple[jax.Array, jax.Array]:
    f = cpu_fusion.with_arrays(traced, sink, arrays)
    return run_chunks(f, traced.n, batch, design, sink, total, max_abs, delivery, (*span, 1))


def _on_mesh(
    traced: Traced,
    batch: int,
    devices: int,
    arrays: Sequence[jax.Array],
    design: Design,
    sink: Sink,
    total: jax.Array,
    max_abs: jax.Array,
    span: tuple[jax.Array, jax.Array],
    delivery: Delivery,
) -> tuple[jax.Array, jax.Array]:
    """One device's part of a query: every `devices`-th chunk, and then a sum over the mesh."""
    f = cpu_fusion.with_arrays(traced, sink, arrays)
    own_chunks = span[0] + lax.axis_index(AXIS), span[1], devices
    part, max_abs = run_chunks(
        f, traced.n, batch, design, sink, jnp.zeros_like(total), max_abs, delivery, own_chunks
    )
    total = sink.merge(total, lax.psum(part, AXIS), *(end * design.size for end in span))
    return total, lax.pmax(max_abs, AXIS)
