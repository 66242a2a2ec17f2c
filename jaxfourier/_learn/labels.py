"""Reading the labels y that a user gives to `fit`."""

import collections
from typing import Any

import numpy as np

from jaxfourier._learn import cells


def check_pairing(x: Any, y: Any) -> None:
    """Refuse pandas indexes with the same labels in two orders, since rows pair by position."""
    if not (hasattr(x, "iloc") and hasattr(y, "iloc")) or x.index.equals(y.index):
        return
    if collections.Counter(x.index) == collections.Counter(y.index):
        by_label = "pass y.loc[x.index]" if y.index.is_unique else "give each row its own label"
        raise ValueError(
            f"the indexes of x and y hold the same labels in another order; {by_label} to "
            "pair the rows by label, or pass y.to_numpy() to pair them by position"
        )


def read(y: Any, rows: int) -> tuple[list[tuple[np.ndarray, bool]], tuple[str, ...] | None]:
    """Each column of y as `_read_column` returns it, and the columns' names, if they have any."""
    is_frame = hasattr(y, "iloc") and y.ndim == 2
    given = y if is_frame else cells.as_array(y, "y")
    if given.shape[:1] != (rows,) or given.ndim > 2 or 0 in given.shape[1:]:
        raise ValueError(
            f"y must hold one value, or one row of them, for each of x's {rows} rows, not shape "
            f"{given.shape}"
        )
    columns = [column for _, column in y.items()] if is_frame else np.atleast_2d(given.T)
    names = tuple(map(str, y.columns)) if hasattr(y, "columns") else None
    labels = [f"column {label!r} of y" for label in names or range(len(columns))]
    # A single column is just called y.
    return list(map(_read_column, columns, labels if len(labels) > 1 else "y")), names


def _read_column(column: Any, name: str) -> tuple[np.ndarray, bool]:
    """The values in float64, and whether they were bools, of which True is -1."""
    numbers, logical = cells.read(given := cells.as_array(column, name), name)
    if logical.all():
        return np.where(numbers, -1.0, 1.0), True
    values = numbers.astype(np.float64)
    if not np.isfinite(values).all():
        row = int(np.argmin(np.isfinite(values)))
        (cell,) = given[row : row + 1].tolist()
        words = [i for i, each in enumerate(given.tolist()) if isinstance(each, str | bytes)]
        if words and not np.isfinite(values).any():
            row, cell = words[0], given.tolist()[words[0]]
            raise ValueError(
                f"{name} is not numeric: it holds {cell!r} at row {row}; pass numbers, or bools "
                f"such as y == {cell!r}"
            )
        raise ValueError(
            f"{name} holds {cell!r} at row {row}; give finite numbers, or drop the row"
        )
    return values, False
