"""Reading tables of examples as users hold them."""

import collections
from typing import Any, NamedTuple

import numpy as np

from jaxfourier._core import frames
from jaxfourier._kernels import bits

_ENCODINGS = "entries must be all ±1, all 0/1, or bool"
_BLOCK_CELLS = 2**22  # so that a table of any length is never copied whole


class Rows(NamedTuple):
    points: np.ndarray  # uint32[rows, words]
    n: int
    names: tuple[str, ...] | None
    as_bits: bool


def read_rows(x: Any, as_bits: bool = False) -> Rows:
    """Read a table, a block at a time. `as_bits` says how, if its only number is 1."""
    names = tuple(map(str, x.columns)) if hasattr(x, "columns") else None
    if names and len(set(names)) < len(names):
        raise ValueError("two columns of x have one name; rename one")
    table = x.tocsr() if hasattr(x, "tocsr") else x if hasattr(x, "shape") else _cells(x, "x")
    if len(table.shape) != 2 or not table.shape[1]:
        raise ValueError(f"x must be a table of shape (rows, variables), not {table.shape}")
    rows, n = table.shape
    starts = range(0, rows, max(1, _BLOCK_CELLS // n))

    def block(start: int) -> np.ndarray:
        return _cells(getattr(table, "iloc", table)[start : start + starts.step], "x")

    # A DataFrame may hold bool columns beside numeric ones.
    kinds = [dtype.kind for dtype in x.dtypes] if hasattr(x, "iloc") else [block(0).dtype.kind]
    logical = np.broadcast_to(np.array(kinds) == "b", (1, n))
    zeros = minuses = 0
    for numbers in map(_numbers, map(block, starts)):
        zeros += int(np.count_nonzero((numbers == 0) & ~logical))
        minuses += int(np.count_nonzero(numbers == -1))
    as_bits = zeros > minuses if zeros or minuses else as_bits
    points = np.zeros((rows, bits.word_count(n)), np.uint32)
    for start in starts:
        numbers = _numbers(cells := block(start))
        zero, minus, one = numbers == 0, numbers == -1, numbers == 1
        if (wrong := ~(one | (zero if as_bits else minus | (zero & logical)))).any():
            row, column = np.argwhere(wrong)[0].tolist()
            cell, name = cells[row].tolist()[column], f" ({names[column]!r})" if names else ""
            place = f"row {start + row}, column {column}{name}"
            raise ValueError(f"x holds {cell!r} at {place}; {_ENCODINGS}")
        true = one if as_bits else minus | (one & logical)
        points[start : start + len(true)] = bits.pack_masks(true)
    return Rows(points, n, names, bool(as_bits or logical.all()))


def read_points(
    x: Any, n: int, names: tuple[str, ...] | None, as_bits: bool
) -> tuple[np.ndarray, tuple[int, ...]]:
    """Packed points to predict at, and the shape of the batch. Named columns go by name."""
    table = frames.by_name(x, names)
    if not hasattr(table, "shape"):
        x = table = _cells(x, "x")
    if table.shape[-1:] != (n,):
        raise ValueError(f"x must have shape (..., {n}), not {x.shape}")
    rows = table if len(table.shape) == 2 else table.reshape(-1, n)
    return read_rows(rows, as_bits).points, x.shape[:-1]


def check_pairing(x: Any, y: Any) -> None:
    """Rows are paired by position, which two orders of the same labels show to be a mistake."""
    if not (hasattr(x, "iloc") and hasattr(y, "iloc")) or x.index.equals(y.index):
        return
    if collections.Counter(x.index) == collections.Counter(y.index):
        by_label = "pass y.loc[x.index]" if y.index.is_unique else "give each row its own label"
        raise ValueError(
            f"the indexes of x and y hold the same labels in another order; {by_label} to "
            "pair the rows by label, or pass y.to_numpy() to pair them by position"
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
