"""`from_table`: a target made from a truth table."""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jax.typing import ArrayLike

from jaxfourier._adapters import packed
from jaxfourier._adapters.targets import Formula, Function, as_names
from jaxfourier._core import frames
from jaxfourier._core.half_precision import widened
from jaxfourier._core.product import Product
from jaxfourier._core.truth_table_text import as_binary
from jaxfourier._kernels import bits


def from_table(
    table: ArrayLike | str,
    *,
    space: Product | None = None,
    names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
) -> Function:
    """Wrap a truth table of 2^n values, in which variable i is bit i of the row number.

    A table of shape (2^n, outputs), or a data frame, has an output for each column.

    Args:
        table: Real numbers, which are kept as float32, or bools, of which True is -1. Or text,
            with the last row first and 1 for True: binary digits, or `0x` and hexadecimal ones.
        space: With one, the table has an axis for each variable, along which go its values, and
            may have a last axis of outputs. Those of a bit go +1, -1.
        names: A name for each variable.
        output_names: A name for each column; by default, those of a data frame.

    Example:
        >>> import jaxfourier as jf
        >>> jf.exact_spectrum(jf.from_table([False, False, True, True]), 2).to_dict()
        {(1,): 1.0}
        >>> jf.exact_spectrum(jf.from_table("0xe8"), 3)[0, 1, 2]  # majority, or "11101000"
        -0.5
    """
    if isinstance(table, str):
        table = _from_digits(table)
        if space is None and len(table) & (len(table) - 1):
            raise ValueError(f"this text encodes {len(table):,} rows; a truth table has 2^n rows")
        if isinstance(space, Product) and len(table) == math.prod(space.shape):
            table = table.reshape(space.shape, order="F")
    values = widened(frames.as_numbers(table, true=-1))
    if space is not None:
        values = _as_rows(values, space)
    elif values.ndim not in (1, 2) or not values.size or len(values) & (len(values) - 1):
        raise ValueError(
            f"a truth table has 2^n rows, each a value or a vector, and not shape {values.shape}; "
            "for an axis for each variable, pass space="
        )
    if values.dtype.kind not in "biuf":
        raise ValueError(f"a truth table holds real numbers or bools, not {values.dtype}")
    if not np.isfinite(values).all():
        raise ValueError(
            f"row {np.argwhere(~np.isfinite(values))[0, 0]} of the table is not finite; fill it in"
        )
    stored = values.astype(bool if values.dtype == bool else np.float32)
    error, deviation = np.abs(stored - values.astype(float)).max(axis=0), values.std(axis=0)
    if ((error > 1e-3 * deviation) & (deviation > 0)).any():
        raise ValueError("float32 would blur this table's values; subtract their mean, or rescale")
    if space is not None and not space.is_signs:
        function = Partial(_look_up_positions, jnp.asarray(stored), np.int32(space.shape))
    else:
        function = Partial(_look_up, jnp.asarray(stored))
    if output_names is None and values.ndim == 2:
        output_names = getattr(table, "columns", None)
    n = bits.log2(len(values)) if space is None else space.n
    return Formula(function, n, as_names(names), as_names(output_names), space=space)


def _from_digits(text: str) -> np.ndarray:
    """The bools that the text encodes, with row 0 first."""
    if (digits := as_binary(text)) is None:
        raise ValueError(
            f"cannot read {text[:40]!r} as a truth table; write binary digits, as in '11101000', "
            "or 0x and hexadecimal ones, as in '0xe8'"
        )
    return np.frombuffer(digits.encode(), np.uint8)[::-1] == ord("1")


def _as_rows(values: np.ndarray, space: Product) -> np.ndarray:
    """Flatten a table with an axis for each variable to rows, with variable 0 running fastest."""
    if not isinstance(space, Product):
        raise ValueError(f"space is a Product, such as Product.of(['ACGT'] * 3), not {space!r}")
    if values.shape[: space.n] != space.shape or values.ndim > space.n + 1 or not values.size:
        raise ValueError(
            f"the table of this space has shape {space.shape}, and then any axis of outputs, and "
            f"not {values.shape}; give each variable an axis, in their order"
        )
    return values.reshape(-1, *values.shape[space.n :], order="F")


def _look_up(table: jax.Array, x: jax.Array) -> jax.Array:
    return table[packed.words_of(x)[0]]


def _look_up_positions(table: jax.Array, sizes: jax.Array, x: jax.Array) -> jax.Array:
    """Look up int32 positions x, as the digits of a mixed-radix row number."""
    return table[(x * (jnp.cumprod(sizes) // sizes)).sum()]
