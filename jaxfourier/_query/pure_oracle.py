"""`PureOracle`: the stand-in for `Oracle` inside a trace, where nothing is counted or awaited."""

import dataclasses
import functools
import math
from collections.abc import Callable, Collection, Sequence
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax.tree_util import Partial

from jaxfourier._adapters import packed
from jaxfourier._adapters.spaces import in_space
from jaxfourier._adapters.targets import NO_TABLE, Function
from jaxfourier._core.product import Product
from jaxfourier._core.randomness import Key, Stream, traceable_key
from jaxfourier._core.space import Space, as_space
from jaxfourier._host.target import HostTarget
from jaxfourier._kernels import loops
from jaxfourier._kernels.blocks import Array, Int
from jaxfourier._kernels.device import LEAST_CHUNK, Device, Sizing
from jaxfourier._kernels.shapes import Shapes
from jaxfourier._kernels.sketch import Cosets
from jaxfourier._kernels.spares import Spares
from jaxfourier._query import batch_audit
from jaxfourier._query.chunks import run_chunks
from jaxfourier._query.designs import Design
from jaxfourier._query.driver import is_traced
from jaxfourier._query.evaluators import DeviceEvaluator
from jaxfourier._query.queries import (
    ZERO_MAX_ABS,
    Delivery,
    Evaluate,
    Fill,
    MaxAbs,
    Query,
    on_cosets,
)
from jaxfourier._trace import reads, resources, retracing, sampled_reads
from jaxfourier._trace.traced import Traced
from jaxfourier._trace.tracing import answer, trace, with_jax_leaves

Carry = TypeVar("Carry")
Plan = TypeVar("Plan")
Result = TypeVar("Result")

_GRADIENT_CHUNK = 2**13  # a gradient takes chunks this large even if they outgrow a CPU's cache


@dataclasses.dataclass(frozen=True)
class PureOracle:
    """The `Evaluate` that works inside a trace: it queries a JAX function, and never waits."""

    f: Function
    traced: Traced
    sizing: Sizing
    batch: int  # the most points that f is vmapped over at once
    key: jax.Array | None  # for the noise of a random f
    units: Array | None = None  # as in `Delivery`; by default, f's own

    @property
    def n(self) -> int:
        return self.sizing.n

    @classmethod
    def of(
        cls, f: Function, n: int | Product | Space, key: Key | None, takes_many: bool = False
    ) -> "PureOracle":
        """Trace and check f. Unless `takes_many`, f must have a single output."""
        space = as_space(n)
        if isinstance(f := in_space(f, space), HostTarget):
            raise ValueError("jaxfourier.pure takes only JAX functions; use the plain function")
        traced = trace(f, space.bits)
        sampled_reads.check(traced, reads.check(traced))
        batch_audit.check_batches(f, traced)
        if traced.outputs > 1 and not takes_many:
            raise ValueError(
                f"f has {traced.outputs} outputs, and jaxfourier.pure takes one; select it with "
                "lambda x: f(x)[j], and vmap over j"
            )
        if traced.is_random and key is None:
            raise ValueError(NO_TABLE)
        noise = traceable_key(key) if key is not None and traced.is_random else None
        return cls(f, traced, *resources.sizing_and_batch(traced, Device.current()), noise)

    def for_gradients(self) -> "PureOracle":
        """A copy with as few chunks as fit, since with several a gradient evaluates f twice."""
        sizing = self.sizing
        wanted = max(_GRADIENT_CHUNK, sizing.chunk(math.inf))
        most = max(LEAST_CHUNK, min(wanted, self.batch, sizing.device.count_fitting(16 * self.n)))
        return dataclasses.replace(self, sizing=dataclasses.replace(sizing, max_chunk=most))

    @property
    def spares(self) -> Spares:
        """An empty pool, since XLA reuses memory by itself within one program."""
        return Spares()

    def __call__(self, query: Query, max_abs: MaxAbs = ZERO_MAX_ABS) -> tuple[jax.Array, MaxAbs]:
        design, chunks, sink, total, *_ = query
        if isinstance(chunks, int) and chunks >= 2**31:
            raise ValueError(f"{chunks:.2g} chunks of queries are too many; ask for fewer samples")
        noise = None if self.key is None else _noise(self.key, design)
        delivery = Delivery.plain(noise, self.sizing.shape)
        delivery = delivery if self.units is None else delivery._replace(units=self.units)
        # Outside any trace, use the cache of programs, so that a second call does not compile.
        if not is_traced(query, max_abs, delivery, self.traced.arrays):
            with jax.disable_jit(False):
                return DeviceEvaluator(self.traced, self.batch).run(
                    query, int(query.first), delivery, max_abs
                )
        f, indices = self._answer, (query.first, chunks, 1)
        return run_chunks(f, self.n, self.batch, design, sink, total, max_abs, delivery, indices)

    def _answer(self, *inputs: jax.Array) -> object:
        """Call f itself rather than its trace, which has lost any custom rules for derivatives."""
        with retracing.in_context(self.traced.context):
            return answer(with_jax_leaves(self.f), *inputs)

    def tables(
        self, cosets: Cosets, shapes: Shapes, outputs: Collection[int], kept: int = 0
    ) -> Fill:
        """f has one output here, so the `Fill` makes the queries, straight into its table."""
        return lambda _, into, max_abs, rows: on_cosets(self, cosets, shapes, into, max_abs, kept)

    def repeat(self, count: int, body: Callable[[Int, Carry], Carry], carry: Carry) -> Carry:
        return loops.repeat(count, body, carry)

    def while_(self, body: Callable[[Carry], tuple[Carry, jax.Array]], carry: Carry) -> Carry:
        first = carry, jnp.bool_(True)
        return loops.while_(lambda state: state[1], lambda state: body(state[0]), first)[0]

    def begin(self, phase: str) -> None:
        """Do nothing, since there is no ledger."""


def perform(
    traced: Traced,
    batch: int,
    fixed: tuple[Callable[[Evaluate, Plan], Result], Sizing],
    arrays: Sequence[jax.Array],
    plan: Plan,
    units: jax.Array,
) -> Result:
    """The program that `OnDevice.perform` compiles: `work`, run on a `PureOracle` of f's trace."""
    work, sizing = fixed
    f = Partial(functools.partial(_from_trace, traced), arrays)
    return work(PureOracle(f, traced, sizing, batch, None, units), plan)


def _from_trace(traced: Traced, arrays: Sequence[jax.Array], x: jax.Array) -> object:
    return traced(arrays, x, packed.words_of(x))


@jax.jit
def _noise(key: jax.Array, design: Design) -> jax.Array:
    """uint32[2]: the noise key of one query.

    A compiled loop keeps no count of its queries, so they are told apart by a hash of the design.
    """
    for position, leaf in enumerate(jax.tree.leaves(design)):
        is_key = jnp.issubdtype(leaf.dtype, jax.dtypes.prng_key)
        words = (jax.random.key_data(leaf) if is_key else leaf).astype(jnp.uint32).reshape(-1)
        multipliers = Stream.of(position).words(len(words)) | 1
        key = jax.random.fold_in(key, jnp.sum(words * multipliers, dtype=jnp.uint32))
    return jax.random.bits(key, (2,), jnp.uint32)
