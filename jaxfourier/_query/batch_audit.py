"""The audit of a JAX function that is batched or has a callback.

Such an f may give a point a value that depends on the rest of its batch, or on hidden state. So
each point is evaluated in two ways, and the answers are compared.
"""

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
from jaxfourier._host.repeats import LOOSE_GAP, AllowedGap, GapTest
from jaxfourier._kernels import bits
from jaxfourier._query.evaluators import DeviceEvaluator
from jaxfourier._trace import resources, tracing
from jaxfourier._trace.traced import Traced

POINTS = 16  # in one batch of the audit, unless the budget allows only fewer


def is_batched(traced: Traced) -> bool:
    """Whether the trace contains a `from_batched` function."""
    return any(equation.params.get("name") == batched.MARK for equation in traced.equations())


def check_batches(f: Function, traced: Traced) -> None:
    """A short audit for `jaxfourier.pure`. It is skipped if f has a callback or traced arrays."""
    if is_batched(traced) and not (
        checks.holds_tracer(traced.arrays) or resources.of(traced).calls_host
    ):
        with jax.core.eval_context(), jax.disable_jit(False):
            audit = BatchAudit(f, traced, as_space(traced.n), POINTS, LOOSE_GAP, Stream.of(0))
            audit.audit(POINTS, math.inf, None)


class BatchAudit:
    """Evaluates `size` points twice: under a plain vmap, as the oracle does, and as one batch."""

    def __init__(
        self,
        f: Function,
        traced: Traced,
        space: Space,
        size: int,
        allowed_gap: AllowedGap,
        stream: Stream,
    ) -> None:
        self.size, self._allowed_gap, self._rng = (
            size,
            allowed_gap,
            stream.child("audit").generator(),
        )
        self._traced, self._space, each = traced, space, tracing.with_jax_leaves(f)

        def both(*inputs: jax.Array) -> jax.Array:
            # A random f gets the same key both times.
            apart = lax.map(
                lambda pair: jax.vmap(each)(*pair),
                [a.reshape(size // 2, 2, *a.shape[1:]) for a in inputs],
            )
            together = jax.vmap(each, axis_name=batched.ROWS)(*inputs)
            return jnp.concatenate([jnp.ravel(apart), jnp.ravel(together)])

        shapes = tuple(jax.ShapeDtypeStruct((size, *a.shape), a.dtype) for a in traced.inputs)
        self._evaluator = DeviceEvaluator(tracing.trace_with_inputs(both, shapes), size)

    def audit(self, count: int, bound: float, table: np.ndarray | None) -> float:
        """Return the gap at `count` random points, and raise if it exceeds the allowed gap.

        If a truth table is given, as [outputs, points], f is compared with that too, and the gap
        from the table is the one returned.
        """
        n, rng, parts = self._traced.n, self._rng, []
        space = self._space
        points, rows = space.draw(rng, count), np.zeros(count, int)
        if table is not None and space.is_uniform:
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
        is_finite = np.isfinite(first).all(axis=1)  # the ledger reports NaN and infinity
        rows, first, again = rows[is_finite], first[is_finite], again[is_finite]
        test = GapTest(self._allowed_gap, bound, first)
        gap = test.gap(first, again)
        return gap if table is None else test.gap(table[:, rows].T.astype(float), first)


def _run(
    traced: Traced, batch: int, _: None, arrays: Sequence[jax.Array], *inputs: jax.Array
) -> object:
    return traced(arrays, *inputs)
