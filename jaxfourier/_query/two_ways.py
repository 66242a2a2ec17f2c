"""The audit of a JAX function that is batched, or calls the host: each point is asked two ways."""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfourier._adapters import batched, packed
from jaxfourier._adapters.targets import Function
from jaxfourier._core import checks
from jaxfourier._core.randomness import Stream, uniform_words
from jaxfourier._core.space import Space, as_space
from jaxfourier._host.repeats import GROSS, Harmless, Limits
from jaxfourier._kernels import bits
from jaxfourier._query.evaluators import DeviceEvaluator
from jaxfourier._trace import demand, tracing
from jaxfourier._trace.traced import Traced

POINTS = 16  # in a launch, unless a budget has no room for so many


def is_batched(traced: Traced) -> bool:
    return any(equation.params.get("name") == batched.MARK for equation in traced.equations())


def check_batches(f: Function, traced: Traced) -> None:
    """One launch, for a pure form. It may be inside a trace, so long as f's arrays are not."""
    if is_batched(traced) and not (
        checks.holds_tracer(traced.arrays) or demand.of(traced).calls_host
    ):
        with jax.core.eval_context(), jax.disable_jit(False):
            two_ways = TwoWays(f, traced, as_space(traced.n), POINTS, GROSS, Stream.of(0))
            two_ways.audit(POINTS, math.inf, None)


class TwoWays:
    """Asks random points as the oracle does, and again all in one real batch."""

    def __init__(
        self,
        f: Function,
        traced: Traced,
        space: Space,
        size: int,
        harmless: Harmless,
        stream: Stream,
    ) -> None:
        self.size, self._harmless, self._rng = size, harmless, stream.child("audit").generator()
        self._traced, self._space, each = traced, space, tracing.with_jax_leaves(f)

        def both(*inputs: jax.Array) -> jax.Array:
            # A random f has the same key both times.
            apart = lax.map(
                lambda pair: jax.vmap(each)(*pair),
                [a.reshape(size // 2, 2, *a.shape[1:]) for a in inputs],
            )
            together = jax.vmap(each, axis_name=batched.ROWS)(*inputs)
            return jnp.concatenate([jnp.ravel(apart), jnp.ravel(together)])

        shapes = tuple(jax.ShapeDtypeStruct((size, *a.shape), a.dtype) for a in traced.inputs)
        self._evaluator = DeviceEvaluator(tracing.of_inputs(both, shapes), size)

    def audit(self, count: int, bound: float, table: np.ndarray | None) -> float:
        """The gap at so many points, from each other and from any table. It must be harmless."""
        n, rng, parts = self._traced.n, self._rng, []
        space = self._space
        points, rows = space.draw(rng, count), np.zeros(count, int)
        if table is not None and space.is_even:
            rows = np.resize(rng.choice(space.size, min(count, space.size), replace=False), count)
            points = space.points(rows)
        elif table is not None:
            rows = space.rows(space.fields.unpack(points))
        for launch in np.split(points, count // self.size):
            noise = [uniform_words(rng, self.size, 2)] * self._traced.is_random
            forms = packed.host_forms(bits.unpack_signs(launch, n))
            parts.append(np.asarray(self._evaluator.call(_run, None, *forms, *noise)))
        values = np.stack(parts).reshape(len(parts), 2, self.size, -1)
        values = np.where(values, -1.0, 1.0) if values.dtype == bool else values.astype(np.float64)
        first, again = values.swapaxes(0, 1).reshape(2, count, -1)
        is_finite = np.isfinite(first).all(axis=1)  # the other points are for the ledger to report
        rows, first, again = rows[is_finite], first[is_finite], again[is_finite]
        limits = Limits(self._harmless, bound, first)
        gap = limits.gap(first, again)
        return gap if table is None else limits.gap(table[:, rows].T.astype(float), first)


def _run(
    traced: Traced, batch: int, _: None, arrays: Sequence[jax.Array], *inputs: jax.Array
) -> object:
    return traced(arrays, *inputs)
