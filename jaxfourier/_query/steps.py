"""Running a search's steps from the host: launch by launch (`Steps`), or whole (`perform`)."""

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
from jaxfourier._query.queries import ZERO_MAX_ABS, Evaluate, Fill, MaxAbs, Query, on_cosets
from jaxfourier._query.units import stacked

Carry = TypeVar("Carry")
Plan = TypeVar("Plan")
Result = TypeVar("Result")

_ONE_PROGRAM_SECONDS = 0.25  # the longest work to run as one program, which Ctrl-C cannot stop


@dataclasses.dataclass(frozen=True)
class Steps:
    """Implements `Evaluate` with an `Oracle`, and runs its loops in Python.

    The oracle tracks max |f| over all its queries, so the `max_abs` that is passed in is ignored.
    """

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

    def __call__(self, query: Query, max_abs: MaxAbs) -> tuple[jax.Array, MaxAbs]:
        return self.oracle.run(query), self.oracle.source.max_abs

    def tables(
        self, cosets: Cosets, shapes: Shapes, outputs: Collection[int], kept: int = 0
    ) -> Fill:
        """Return the `Fill` for these cosets.

        With one output, the `Fill` makes the queries, straight into the donated table. With
        several, f is queried now, into one array for all outputs, from which the `Fill` copies.
        """
        if (count := self.sizing.outputs) == 1:
            return lambda _, into, max_abs, rows: on_cosets(
                self, cosets, shapes, into, max_abs, kept
            )
        spare = self.spares.take(tables.shape_for_all(shapes), jnp.float32)
        # Outputs are searched in groups of `shapes.outputs`. A short last group is padded.
        first = min(outputs) // shapes.outputs * shapes.outputs
        taken = np.minimum(first + np.arange(shapes.outputs, dtype=np.int32), count - 1)
        chosen = None if shapes.outputs == count else taken
        values, max_abs = on_cosets(self, cosets, shapes, spare, ZERO_MAX_ABS, kept, chosen)
        # Return the array to the pool now. It stays valid until the next `tables` takes it.
        self.spares.give(values)

        def fill(output: int, into: jax.Array, _: MaxAbs, rows: int) -> tuple[jax.Array, MaxAbs]:
            where = np.int32(output - first), np.int32(kept), np.int32(rows)
            return tables.pick(into, values, *where, shapes.device), max_abs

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
    work: Callable[[Evaluate, Plan], tuple[Result, MaxAbs]],
    plan: Plan,
    seconds: float,
    spent: Callable[[Result], dict[str, int]],
) -> Result:
    """Run `work(evaluate, plan)`, and return its result on the host.

    `work` must be traceable as a whole, and the ledger must have no budget. If `seconds`, its
    estimated time, is short, then launches would take most of that time, so it is compiled as one
    program. Its queries are then charged afterwards, as `spent(result)` counts them by phase.
    """
    source, is_short = oracle.source, seconds <= _ONE_PROGRAM_SECONDS
    if not (is_short and isinstance(source, OnDevice) and source.fits_one_program):
        return oracle.wait(work(Steps(oracle), plan)[0])
    result = oracle.wait(source.perform(work, plan, stacked(oracle.outputs)))
    for phase, queries in spent(result).items():
        oracle.ledger.phase = phase
        oracle.ledger.charge(queries)
    return result
