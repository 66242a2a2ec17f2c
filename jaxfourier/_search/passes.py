"""All 2^n coefficients, 2^b at a time, so that the truth table is never held as floats.

The 2^n points form *runs* of 2^b, in each of which the top n - b variables are fixed. Pass j sums
the runs into one array of 2^b *cells*, each run with its sign χ_j, and transforms that array. This
gives the coefficients of the subsets whose top variables form the set j.

If f takes only the values 1 and -1, or 1 and 0, it is queried once and the truth table is kept with
a bit for each point. Otherwise each pass queries f again. A small cube takes one pass, as floats.
"""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfourier._estimate import estimators
from jaxfourier._kernels import bits, blocks, butterflies, loops
from jaxfourier._kernels.blocks import Array, Int, Real
from jaxfourier._kernels.compiler import kernel
from jaxfourier._kernels.device import Device, Sizing
from jaxfourier._query.designs import Counting
from jaxfourier._query.oracle import Oracle
from jaxfourier._query.queries import Query

MAX_VARIABLES = 36  # 8 GB of bits

_MOST_BITS = 30  # so that an int32 numbers every cell
_WORD_BITS = 5  # a word holds one cell's bits from 2^5 runs
_FLOAT32_BITS = 24  # in float32's significand
_FLOAT_BYTES = 16  # for each cell, with the copies that a transform makes
_KINDS = 3  # the kinds of value other than 1: -1, 0, and anything else
_CHECKS = 64  # how often in each 32 runs the host looks for a third value, to notice it early


class Plan(NamedTuple):
    """2^(n - b) passes over 2^b cells."""

    n: int
    b: int
    as_bits: bool  # whether the truth table is kept as bits
    memory: int  # in bytes

    @classmethod
    def of(cls, sizing: Sizing, two_valued: bool) -> "Plan | None":
        """The plan with the fewest queries that fits the memory. A small cube is held as floats."""
        n, outputs, device = sizing.n, sizing.outputs, sizing.device
        if n > MAX_VARIABLES:
            return None
        if n <= estimators.MAX_CUBE_VARIABLES and outputs << n <= estimators.MAX_CUBE_VALUES:
            return cls(n, n, False, _FLOAT_BYTES * outputs << n)
        if two_valued and n >= 2 * _WORD_BITS and (table := outputs << n - 3) <= device.memory:
            b = min(n - _WORD_BITS, _MOST_BITS, bits.log2(device.count_fitting(4)))
            return cls(n, b, True, table + (4 << b))
        b = min(n, _MOST_BITS, bits.log2(bits.floor_pow2(device.memory / _FLOAT_BYTES / outputs)))
        return cls(n, b, False, _FLOAT_BYTES * outputs << b)

    @property
    def passes(self) -> int:
        return 2 ** (self.n - self.b)

    @property
    def queries(self) -> int:
        return 2**self.n * (1 if self.as_bits else self.passes)


class Part(NamedTuple):
    """One output's coefficients from one pass. The next pass writes over them."""

    output: int
    first: int  # the subset of values[0], as a number
    values: np.ndarray  # float32[2^b]
    unit: float  # values times this are in the oracle's units
    rounding: float  # a bound on each value's rounding error, in the oracle's units
    tables: np.ndarray | None = None  # every output's truth table, if one pass holds them


class ThirdValue(Exception):
    """f's table cannot be kept as bits."""


def run(oracle: Oracle, plan: Plan) -> Iterator[Part]:
    """Query the whole cube, and yield a `Part` for each pass and output."""
    oracle.ledger.phase = "table"
    oracle.ledger.require(plan.queries * (not oracle.on_host))  # a host's may be memoised
    oracle.ledger.expect(oracle.ledger.queries + plan.queries)
    design = Counting(min(2**plan.b, oracle.sizing.chunk(2**plan.b)))
    return (_from_bits if plan.as_bits else _from_floats)(oracle, plan, design)


@dataclasses.dataclass(frozen=True)
class _Sink:
    """Takes f's values a chunk at a time, and adds every run to the same 2^b cells."""

    b: int = dataclasses.field(metadata={"static": True})  # mypy takes `static()` for a default

    def locate(self, index: Int, size: int) -> tuple[jax.Array, jax.Array]:
        """The run that chunk number `index` lies in, and the cell of its first point."""
        run, chunk = jnp.divmod(jnp.int32(index), np.int32(2**self.b // size))
        return run, chunk * size

    def added(self, total: jax.Array, part: jax.Array, cell: Int) -> jax.Array:
        corner = *[np.int32(0)] * (total.ndim - 1), cell
        old = blocks.window(total, cell, part.shape[-1], total.ndim - 1)
        return blocks.overwrite(total, old + part, *corner)

    def merge(self, total: jax.Array, part: jax.Array, first: Int, stop: Int) -> jax.Array:
        return total + part


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class _SignedSum(_Sink):
    """Sums the runs for pass j, each with its sign χ_j."""

    top: Int  # the set j

    def add(self, total: jax.Array, index: Int, points: jax.Array, values: jax.Array) -> jax.Array:
        run, cell = self.locate(index, len(points))
        return self.added(total, values * bits.signs(bits.parity(run & self.top)), cell)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class _Ones(_Sink):
    """Bit r of a cell tells whether f is 1 there in run r, of 32 runs.

    Three extra cells count the chunks that held -1, 0, and any other value.
    """

    end: Int  # 2^b, but traced: at a constant index, XLA would copy all the cells to add there

    def add(self, total: jax.Array, index: Int, points: jax.Array, values: jax.Array) -> jax.Array:
        run, cell = self.locate(index, len(points))
        values = loops.materialised(values.astype(jnp.float32))
        kinds = jnp.where(values == -1, 1, jnp.where(values == 0, 2, jnp.where(values == 1, 0, 4)))
        seen = bits.unpack_word(blocks.reduce(kinds.astype(jnp.uint32), lax.bitwise_or), _KINDS)
        ones = (values == 1).astype(jnp.uint32) << (run & 31).astype(jnp.uint32)
        return self.added(self.added(total, ones, cell), seen.astype(jnp.uint32), self.end)


def _from_floats(oracle: Oracle, plan: Plan, design: Counting) -> Iterator[Part]:
    for j in range(plan.passes):
        cells = blocks.zeros((*oracle.sizing.shape, 2**plan.b), jnp.float32)
        query = Query(design, 2**plan.n // design.size, _SignedSum(plan.b, np.int32(j)), cells)
        tables = np.atleast_2d(oracle.wait(oracle.run(query)))
        for output, table in enumerate(tables):
            values = np.asarray(oracle.wait(estimators.cube_coefficients(table)))
            whole = tables if plan.passes == 1 else None
            rounding = _rounding_of_floats(oracle, plan, table)
            yield Part(output, j << plan.b, values, 1 / plan.passes, rounding, whole)


def _rounding_of_floats(oracle: Oracle, plan: Plan, table: np.ndarray) -> float:
    """A bound on the rounding error of one pass's coefficients, in the oracle's units.

    Bringing a value into those units rounds twice, each later run once, and then the transform.
    """
    largest = 1.0 if plan.passes > 1 else float(max(table.max(), -table.min()))
    is_whole = plan.passes == 1 and plan.n <= _FLOAT32_BITS and (table == np.rint(table)).all()
    if is_whole:  # sums of -1, 0 and 1 are exact, but the table may have been rounded to those
        count = 0 if oracle.ledger.bound == 1 and oracle.dtype.itemsize == 4 else 2
    else:
        count = 1 + plan.passes + butterflies.roundings(plan.b, 0, Device.current())
    return count * largest / 2**_FLOAT32_BITS


def _from_bits(oracle: Oracle, plan: Plan, design: Counting) -> Iterator[Part]:
    slabs, lows = _query_bits(oracle, plan, design)
    n, b, device, unit = plan.n, plan.b, Device.current(), 1 / oracle.ledger.bound
    # A cell starts as an even integer of at most 2^(n - b), so sums are exact up to 2^25.
    count = 2 + butterflies.roundings(b, _FLOAT32_BITS + 1 - (n - b), device)
    cells, runs = blocks.zeros((2**b,), jnp.float32), np.arange(plan.passes)
    for j in range(plan.passes):
        characters = bits.pack_masks(np.bitwise_count(runs & j) % 2 == 1)
        for output, low in enumerate(lows):
            # f = (1 + low)/2 + (low - 1)/2 times the signs of its bits.
            line = np.float32((low - 1) / 2 / 2**n), np.float32((1 + low) / 2 * (j == 0))
            cells = _pass(cells, slabs, characters, np.int32(output), *line, device)
            rounding = count * unit / 2**_FLOAT32_BITS
            yield Part(output, j << b, np.asarray(oracle.wait(cells)), unit, rounding)


def _query_bits(
    oracle: Oracle, plan: Plan, design: Counting
) -> tuple[list[jax.Array], list[float]]:
    """Query the whole cube. Returns its bits, and each output's value other than 1.

    The bits come in *slabs*: one uint32[..., 2^b + 3] from `_Ones` for each 32 runs.
    """
    each, shape = (32 << plan.b) // design.size, (*oracle.sizing.shape, 2**plan.b + _KINDS)
    slabs, seen = [], np.zeros((oracle.sizing.outputs, _KINDS), bool)
    sink = _Ones(plan.b, np.int32(2**plan.b))
    for first in range(0, 2**plan.n // design.size, each):
        slab, done = blocks.zeros(shape, jnp.uint32), first
        for stop in np.unique(np.linspace(first + 1, first + each, _CHECKS).astype(int)).tolist():
            slab, done = oracle.run(Query(design, stop, sink, slab, first=done)), stop
            seen |= oracle.wait(slab[..., -_KINDS:]) > 0
            if (seen[:, 0] & seen[:, 1] | seen[:, 2]).any():
                raise ThirdValue
        slabs.append(slab)
    return slabs, np.where(seen[:, 1], 0.0, -1.0).tolist()


@kernel("cells")
def _pass(
    cells: jax.Array,
    slabs: list[jax.Array],
    characters: Array,
    output: Int,
    slope: Real,
    constant: Real,
    device: Device,
) -> jax.Array:
    """One output's float32[2^b] coefficients, from its bits. `characters` packs χ_j of each run."""
    words = (blocks.entry(jnp.atleast_2d(slab), output)[: len(cells)] for slab in slabs)
    odd = sum(lax.population_count(each ^ characters[k]) for k, each in enumerate(words))
    summed = (32 * len(slabs) - 2 * jnp.float32(odd)) * slope
    cells = blocks.overwrite(cells, summed).reshape(1, -1, 1)
    return butterflies.transform(cells, device).reshape(-1).at[0].add(constant)
