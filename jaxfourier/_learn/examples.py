"""Reading tables of examples as users hold them."""

import collections
from typing import Any, NamedTuple

import numpy as np

from jaxfourier._core import frames

_ENCODINGS = "entries must be all ±1, all 0/1, or bool"


class Rows(NamedTuple):
    true: np.ndarray  # bool[rows, n]: where the variable is -1
    names: tuple[str, ...] | None
    as_bits: bool


def read_rows(x: Any, as_bits: bool = False) -> Rows:
    """Read a table. `as_bits` says how, if its only number is 1."""
    names = tuple(map(str, x.columns)) if hasattr(x, "columns") else None
    if names and len(set(names)) < len(names):
        raise ValueError("two columns of x have one name; rename one")
    cells = _cells(x, "x")
    if cells.ndim != 2 or not cells.shape[1]:
        raise ValueError(f"x must be a table of shape (rows, variables), not {cells.shape}")
    # A DataFrame may hold bool columns beside numeric ones.
    kinds = [dtype.kind for dtype in x.dtypes] if hasattr(x, "iloc") else [cells.dtype.kind]
    logical = np.broadcast_to(np.array(kinds) == "b", cells.shape[1:])
    numbers = _numbers(cells)
    zero, minus, one = (numbers == 0) & ~logical, numbers == -1, numbers == 1
    if zero.any() or minus.any():
        as_bits = bool(zero.sum() > minus.sum())
    wrong = ~(one | (minus if not as_bits else zero) | (logical & (numbers == 0)))
    if wrong.any():
        row, column = np.argwhere(wrong)[0].tolist()
        cell = cells[row].tolist()[column]
        name = f" ({names[column]!r})" if names else ""
        raise ValueError(f"x holds {cell!r} at row {row}, column {column}{name}; {_ENCODINGS}")
    true = one if as_bits else minus | (one & logical)
    return Rows(true, names, as_bits or bool(logical.all()))


def read_points(x: Any, n: int, names: tuple[str, ...] | None, as_bits: bool) -> np.ndarray:
    """Read one point or a batch for prediction. Named columns are matched by name."""
    if hasattr(frame := frames.by_name(x, names), "columns"):
        return read_rows(frame, as_bits).true.reshape(*x.shape[:-1], frame.shape[1])
    cells = _cells(x, "x")
    if cells.shape[-1:] != (n,):
        raise ValueError(f"x must have shape (..., {n}), not {cells.shape}")
    return read_rows(cells.reshape(-1, n), as_bits).true.reshape(cells.shape)


def check_pairing(x: Any, y: Any) -> None:
    """Rows are paired by position, which two orders of the same labels show to be a mistake."""
    if not (hasattr(x, "iloc") and hasattr(y, "iloc")) or x.index.equals(y.index):
        return
    if collections.Counter(x.index) == collections.Counter(y.index):
        raise ValueError(
            "the indexes of x and y hold the same labels in another order; pass y.loc[x.index] to "
            "pair the rows by label, or y.to_numpy() to pair them by position"
        )


def read_labels(y: Any, rows: int) -> np.ndarray:
    cells = _cells(y, "y")
    if cells.shape not in ((rows,), (rows, 1)):
        raise ValueError(
            f"y must hold one value for each of x's {rows} rows, not shape {cells.shape}"
        )
    cells = cells.reshape(rows)
    if cells.dtype == bool or all(isinstance(cell, bool | np.bool_) for cell in cells):
        return np.where(cells.astype(bool), -1.0, 1.0)
    values = _numbers(cells).astype(np.float64)
    if not np.isfinite(values).all():
        row = np.argmin(np.isfinite(values))
        raise ValueError(f"y holds {cells[row]} at row {row}; give finite numbers, or drop the row")
    return values


def _cells(table: Any, name: str) -> np.ndarray:
    if hasattr(table, "toarray"):
        table = table.toarray()
    if np.ma.is_masked(table):
        table = table.astype(float).filled(np.nan)
    try:
        return np.asarray(table)
    except ValueError:
        raise ValueError(f"the rows of {name} differ in length; make it rectangular") from None


def _numbers(cells: np.ndarray) -> np.ndarray:
    """The cells as numbers, with NaN for anything else."""
    if cells.dtype.kind in "biuf":
        return cells
    number = int | float | np.integer | np.floating | np.bool_
    flat = [cell if isinstance(cell, number) else np.nan for cell in cells.ravel().tolist()]
    return np.array(flat, np.float64).reshape(cells.shape)
