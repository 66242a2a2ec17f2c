"""The oracle for use inside a trace."""

import dataclasses
from collections.abc import Callable
from typing import TypeVar

import jax
import numpy as np
from jax import lax

from jaxfourier._core import checks
from jaxfourier._kernels.blocks import Int
from jaxfourier._kernels.device import Device, Sizing
from jaxfourier._query import demand, placement
from jaxfourier._query.chunks import run_chunks
from jaxfourier._query.evaluators import DeviceEvaluator
from jaxfourier._query.queries import NO_PEAK, Peak, Query
from jaxfourier._query.targets import Function, HostTarget, check_target
from jaxfourier._query.tracing import Traced, trace, with_jax_leaves
from jaxfourier._query.units import Units

Carry = TypeVar("Carry")


@dataclasses.dataclass(frozen=True)
class PureOracle:
    """Queries a JAX function with no ledger and no waiting, so that it works inside a trace."""

    f: Function
    traced: Traced
    sizing: Sizing
    batch: int

    @property
    def n(self) -> int:
        return self.sizing.n

    @classmethod
    def of(cls, f: Function, n: int) -> "PureOracle":
        n = checks.variables(n)
        if isinstance(check_target(f, n), HostTarget):
            raise ValueError("jaxfourier.pure takes only JAX functions; use the plain function")
        traced = trace(f, n)
        return cls(f, traced, *demand.sizes(traced, Device.current()))

    def __call__(self, query: Query, peak: Peak = NO_PEAK) -> tuple[jax.Array, Peak]:
        design, chunks, sink, total, _ = query
        if chunks >= 2**31:
            raise ValueError(f"{chunks:.2g} chunks of queries are too many; ask for fewer samples")
        # Outside any trace, a second call should not compile again.
        if not placement.is_traced(query, peak, self.traced.arrays):
            with jax.disable_jit(False):
                return DeviceEvaluator(self.traced, self.batch).run(query, 0, Units(), peak)
        units = np.array(Units(), np.float32)
        f = with_jax_leaves(self.f)
        return run_chunks(f, self.n, self.batch, design, sink, total, peak, units, (0, chunks, 1))

    def loop(self, count: int, body: Callable[[Int, Carry], Carry], carry: Carry) -> Carry:
        return lax.fori_loop(np.int32(0), np.int32(count), body, carry)
