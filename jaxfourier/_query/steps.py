"""`Steps`: an `Oracle` as the `Evaluate` that a search's steps take, with their loops in Python."""

import dataclasses
from collections.abc import Callable, Collection
from typing import TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxfourier._kernels.blocks import Int
from jaxfourier._kernels.device import Sizing
from jaxfourier._kernels.shapes import Shapes
from jaxfourier._kernels.sketch import Cosets
from jaxfourier._kernels.spares import Spares
from jaxfourier._query import tables
from jaxfourier._query.on_device import OnDevice
from jaxfourier._query.oracle import Oracle
from jaxfourier._query.queries import NO_PEAK, Evaluate, Fill, Peak, Query, on_cosets
from jaxfourier._query.units import stacked

Carry = TypeVar("Carry")
Plan = TypeVar("Plan")
Result = TypeVar("Result")

_ONE_PROGRAM_SECONDS = 0.25  # the longest work to run as one program, which Ctrl-C cannot stop


@dataclasses.dataclass(frozen=True)
class Steps:
    """`Evaluate` describes each method. The oracle keeps the peak of all its queries itself."""

    oracle: Oracle

    @property
    def n(self) -> int:
        return self.oracle.n

    @property
    def sizing(self) -> Sizing:
        return self.oracle.sizing

    @property
    def spares(self) -> Spares:
        return self.oracle.spares

    def __call__(self, query: Query, peak: Peak) -> tuple[jax.Array, Peak]:
        return self.oracle.run(query), self.oracle.source.peak

    def tables(
        self, cosets: Cosets, shapes: Shapes, outputs: Collection[int], kept: int = 0
    ) -> Fill:
        if (count := self.sizing.outputs) == 1:
            return lambda _, into, peak, rows: on_cosets(self, cosets, shapes, into, peak, kept)
        old = self.spares.take(tables.room(shapes), jnp.float32)
        # Outputs are searched in runs of `shapes.outputs`, and the last run may be short.
        first = min(outputs) // shapes.outputs * shapes.outputs
        taken = np.minimum(first + np.arange(shapes.outputs, dtype=np.int32), count - 1)
        chosen = None if shapes.outputs == count else taken
        values, peak = on_cosets(self, cosets, shapes, old, NO_PEAK, kept, chosen)
        self.spares.give(values)

        def fill(output: int, into: jax.Array, _: Peak, rows: int) -> tuple[jax.Array, Peak]:
            where = np.int32(output - first), np.int32(kept), np.int32(rows)
            return tables.pick(into, values, *where, shapes.device), peak

        return fill

    def repeat(self, count: int, body: Callable[[Int, Carry], Carry], carry: Carry) -> Carry:
        for index in range(count):
            carry = body(np.int32(index), carry)
        return carry

    def while_(self, body: Callable[[Carry], tuple[Carry, jax.Array]], carry: Carry) -> Carry:
        while True:
            carry, again = body(carry)
            if not self.oracle.wait(again):
                return carry

    def begin(self, phase: str) -> None:
        self.oracle.ledger.phase = phase


def perform(
    oracle: Oracle,
    work: Callable[[Evaluate, Plan], tuple[Result, Peak]],
    plan: Plan,
    seconds: float,
    spent: Callable[[Result], dict[str, int]],
) -> Result:
    """Do work that could be traced whole, under no budget, and bring its result to the host.

    If it is short, launches would be most of its time, so it goes as one program. Its queries are
    then charged afterwards, as `spent` counts them by phase.
    """
    source, is_short = oracle.source, seconds <= _ONE_PROGRAM_SECONDS
    if not (is_short and isinstance(source, OnDevice) and source.fits_one_program):
        return oracle.wait(work(Steps(oracle), plan)[0])
    result = oracle.wait(source.perform(work, plan, stacked(oracle.outputs)))
    for oracle.ledger.phase, queries in spent(result).items():
        oracle.ledger.charge(queries)
    return result
