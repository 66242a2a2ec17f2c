"""Adapters that turn other kinds of function into targets."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jax.typing import ArrayLike

from jaxfourier._core import checks
from jaxfourier._core.half import widened
from jaxfourier._kernels import bits
from jaxfourier._query import repeats
from jaxfourier._query.targets import Formula, Function, HostTarget, as_payoff, as_pytree

Names = Sequence[str] | None


def from_numpy(fn: Function, *, batch_size: int = 4096, names: Names = None) -> HostTarget:
    """Wrap a host function from float32[m, n] of ±1 to m values, such as a PyTorch model.

    `fn` gets at most `batch_size` rows at a time, and never padding, so `queries` is the number
    of rows that it received. Its exceptions arrive unchanged. It must give the same value whenever
    it is asked the same point, and up to 28 points are asked again to check that.

    Example:
        >>> import jaxfourier as jf
        >>> f = jf.from_numpy(lambda x: x[:, 0] * x[:, 2], names=["a", "b", "c"])
        >>> jf.exact_spectrum(f, 3)
        Spectrum of 1 term on 3 variables
         coefficient  subset
                  +1  {a, c}
    """
    return HostTarget(_callable(fn), checks.integer("batch_size", batch_size, 1), _names(names))


def from_bits(fn: Function, *, names: Names = None) -> Function:
    """Wrap a function that reads int32 bits: +1 becomes 0, and -1 becomes 1.

    `fn` is a JAX function of one point, or a target from `from_numpy`. Its output is not
    converted: return a bool to have True counted as -1.

    Example:
        >>> import jaxfourier as jf
        >>> jf.exact_spectrum(jf.from_bits(lambda b: b[0] ^ b[1] == 1), 2).to_dict()
        {(0, 1): 1.0}
    """
    if isinstance(fn, HostTarget):
        on_bits = fn.function
        return dataclasses.replace(
            fn,
            function=lambda x: on_bits((x < 0).astype(np.int32)),
            names=_names(names) or fn.names,
        )
    return Formula(Partial(_on_bits, as_pytree(_callable(fn))), None, _names(names))


def from_batched(fn: Function, *, names: Names = None) -> Function:
    """Wrap a JAX function from float32[m, n] to m values, whose rows do not affect each other.

    A few points are asked both alone and in a batch, to check that.

    Example:
        >>> import jaxfourier as jf
        >>> jf.exact_spectrum(jf.from_batched(lambda x: x[:, 1] / 2), 2).to_dict()
        {(1,): 0.5}
    """
    return Formula(Partial(repeats.in_batch, as_pytree(_callable(fn))), None, _names(names))


def from_table(table: ArrayLike, *, names: Names = None) -> Function:
    """Wrap a truth table of 2^n values, in which variable i is bit i of the row number.

    Example:
        >>> import jaxfourier as jf
        >>> jf.exact_spectrum(jf.from_table([False, False, True, True]), 2).to_dict()
        {(1,): 1.0}
    """
    values = widened(np.asarray(table))
    if values.ndim != 1 or not len(values) or len(values) & (len(values) - 1):
        raise ValueError(
            f"a truth table is a flat array of 2^n values, not of shape {values.shape}"
        )
    if values.dtype.kind not in "biuf":
        raise ValueError(f"a truth table holds real numbers or bools, not {values.dtype}")
    if not np.isfinite(values).all():
        raise ValueError(
            f"row {np.argmin(np.isfinite(values))} of the table is not finite; fill it in"
        )
    stored = values.astype(bool if values.dtype == bool else np.float32)
    if (
        values.dtype != bool
        and np.abs(stored - values.astype(float)).max() > 1e-3 * values.std() > 0
    ):
        raise ValueError("float32 would blur this table's values; subtract their mean, or rescale")
    return Formula(Partial(_look_up, jnp.asarray(stored)), bits.log2(len(values)), _names(names))


def from_masking(
    model: Function, x: Any, baseline: Any, *, batch_size: int = 4096, names: Names = None
) -> HostTarget:
    """The target that explains `model` at the input `x`, with a variable for each entry of `x`.

    Variable i is -1 where entry i is present, and +1 where it is replaced by the baseline's.
    `model` is a host function from a batch of inputs to one value each, as in `from_numpy`. If
    `x` is a pandas row, the model gets DataFrames and the variables take the columns' names. A
    bool output is a payoff, so here True is 1 and False is 0.

    Example:
        >>> import jaxfourier as jf
        >>> f = jf.from_masking(lambda rows: rows[:, 0] * rows[:, 1], x=[3, 2], baseline=0)
        >>> jf.exact_spectrum(f, 2).shapley_values().tolist()
        [3.0, 3.0]
    """
    _callable(model)
    frame = None
    if hasattr(x, "iloc"):
        frame = x.to_frame().T.infer_objects() if x.ndim == 1 else x
        if len(frame) != 1:
            raise ValueError(f"x must be one row, not {len(frame)}; pick one, as in x.iloc[0]")
        x, names = frame.astype(object).iloc[0], frame.columns if names is None else names
        if hasattr(baseline, "keys"):
            if missing := [column for column in frame.columns if column not in baseline]:
                raise ValueError(f"baseline lacks the column {missing[0]!r}; give it a value")
            baseline = np.array([np.ravel(baseline[c]).item() for c in frame.columns], object)
    present = np.asarray(x)
    try:
        absent = np.broadcast_to(baseline, present.shape)
    except ValueError:
        raise ValueError(
            f"baseline has shape {np.shape(baseline)}; give one value, or x's shape {present.shape}"
        ) from None

    def outputs(points: np.ndarray) -> ArrayLike:
        rows = np.where((points < 0).reshape(-1, *present.shape), present, absent)
        if frame is None:
            return model(rows)
        categories = frame.select_dtypes("category").dtypes.to_dict()
        return model(type(frame)(rows, columns=frame.columns).infer_objects().astype(categories))

    def masked(points: np.ndarray) -> ArrayLike:
        return as_payoff(outputs(points))

    return dataclasses.replace(
        from_numpy(masked, batch_size=batch_size, names=names), n=present.size
    )


def _on_bits(fn: Function, x: jax.Array) -> jax.Array:
    return fn((x < 0).astype(jnp.int32))


def _look_up(table: jax.Array, x: jax.Array) -> jax.Array:
    return table[bits.pack(x < 0)[0]]


def _callable(fn: Function) -> Function:
    if not callable(fn):
        raise ValueError(f"expected a function, such as model.predict, not {type(fn).__name__}")
    return fn


def _names(names: Names) -> tuple[str, ...] | None:
    return None if names is None else tuple(map(str, names))
