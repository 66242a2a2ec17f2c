"""The check that f repeats itself. Every guarantee assumes that a point has one value.

A pure JAX function of one point does by construction. A host function, a callback or a batched
function is asked a few points again, in other company.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.ad_checkpoint import checkpoint_name

from jaxfourier._core.randomness import Stream
from jaxfourier._kernels import bits
from jaxfourier._query.ledger import Ledger
from jaxfourier._query.targets import Function
from jaxfourier._query.tracing import Traced

# The batches in which a host function is asked again. If it tosses one coin for each batch, all of
# them match the first once in 1000 runs.
_BATCHES = (11, 1, 1, 1, 1, 1, 1, 1, 1, 9)
_POINTS, _SINGLES = 14, 4  # for a JAX function: two batches and the singles fill 32 slots
_LAST_BITS = 16  # units in the last place by which another order of adding may move a value
_HALF_LAST_BITS = {np.dtype(jnp.bfloat16): 1, np.dtype(np.float16): 2}
_ROWS, _MARK = "jaxfourier_rows", "jaxfourier_batched"

_LEAST_QUERIES, _BUDGET_SHARE = 16, 1 / 8  # a small budget gets a shorter check

TRACED_QUERIES = 2 * _POINTS + _SINGLES


class Harmless(NamedTuple):
    """By how much two answers may differ on average: the larger of these.

    No coefficient moves by more than that average.
    """

    absolute: float = 0.0
    of_spread: float = 1e-3  # times f's standard deviation; half precision is about this good


def check_host(
    ask: Callable[[np.ndarray], np.ndarray],
    points: np.ndarray,
    values: np.ndarray,
    ledger: Ledger,
    harmless: Harmless,
) -> None:
    """Ask again some of the points to which one batch gave these values."""
    wanted = min(sum(_BATCHES), max(_LEAST_QUERIES, _BUDGET_SHARE * ledger.budget))
    queries = int(min(wanted, ledger.spare))
    ledger.unchecked = queries < _LEAST_QUERIES
    rows = Stream.of(0).generator().permutation(len(points))
    rows = np.resize(rows, queries)
    batches = [batch for batch in np.split(rows, np.cumsum(_BATCHES)) if len(batch)]
    # The first batch is judged at once: batch normalisation may refuse a single row.
    for group in batches[:1], batches[1:]:
        if group:
            again = np.concatenate([ask(points[batch]) for batch in group])
            compare(values[np.concatenate(group)], again, values, harmless)


def compare(first: np.ndarray, again: np.ndarray, seen: np.ndarray, harmless: Harmless) -> None:
    """Raise unless the answers agree. `seen` gives f's scale."""
    allowed = max(harmless.absolute, harmless.of_spread * seen.std(), _rounding(seen))
    if (gaps := np.abs(first - again)).mean() > allowed:
        row = gaps.argmax()
        raise ValueError(
            f"f does not repeat itself: one point gave {first[row]:.7g}, and {again[row]:.7g} in "
            f"another batch, where the accuracy asked for allows a gap of {allowed:.2g}. If f uses "
            "batch statistics or dropout, put the model in evaluation mode. If it samples, as an "
            "imputer does, draw that sample once, outside f. If each row has noise of its own, "
            "seed the noise from the row, or average it away. If it thresholds a sum that can tie, "
            "move the threshold off the tie"
        )


def _rounding(values: np.ndarray) -> float:
    """How far the last bits reach, in the narrowest type that holds all these values."""
    # Small whole numbers fit any type, whatever they were computed in.
    narrow = {} if (values == np.rint(values)).all() else _HALF_LAST_BITS
    with np.errstate(over="ignore"):
        for dtype, units in (narrow | {np.dtype(np.float32): _LAST_BITS}).items():
            if (values.astype(dtype).astype(np.float64) == values).all():
                return units * float(jnp.finfo(dtype).eps) * float(np.abs(values).max())
    return _LAST_BITS * float(np.finfo(np.float64).eps * np.abs(values).max())


def in_batch(fn: Function, x: jax.Array) -> jax.Array:
    """A batched function's output for x: from a batch of x alone, except inside `probe`."""
    try:
        rows, row = lax.all_gather(x, _ROWS), lax.axis_index(_ROWS)
    except NameError:
        # Under the oracle's vmap, batches of one fuse into a single batch.
        output = jnp.asarray(fn(checkpoint_name(x, _MARK)[None]))
        return output.reshape(()) if output.size == 1 else output[0]
    output = jnp.asarray(fn(rows))
    return output.reshape(-1)[row] if output.size == len(rows) else output[row]


def is_batched(traced: Traced) -> bool:
    return any(equation.params.get("name") == _MARK for equation in traced.equations())


def probe(f: Function, n: int, calls_host: bool) -> Function:
    """A function of five variables whose truth table is f's answers to the check.

    As a target it compiles once for each structure, like f itself.
    """
    words = Stream.of(0).words(_POINTS, bits.word_count(n))
    points = 1 - 2 * bits.unpack_masks(words, n).astype(np.float32)

    def table(slot: jax.Array) -> jax.Array:
        first = jax.vmap(f)(points)
        again = jax.vmap(f, axis_name=_ROWS)(points[::-1])[::-1]
        singles = first[:_SINGLES]
        if calls_host:
            singles = lax.map(jax.vmap(f), points[:_SINGLES, None])[:, 0]
        return jnp.concatenate([first, again, singles])[bits.pack(slot < 0)[0]]

    return table


def check_probe(table: np.ndarray, harmless: Harmless) -> None:
    first, again, singles = np.split(table, [_POINTS, 2 * _POINTS])
    compare(first, again, table, harmless)
    compare(first[:_SINGLES], singles, table, harmless)
