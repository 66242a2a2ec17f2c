"""The cells of a user's table as numbers, whatever type they were kept in."""

from typing import Any, NamedTuple

import numpy as np

from jaxfourier._core.half_precision import widened

_BOOLS = {"true": True, "false": False}


class Cells(NamedTuple):
    """A table's cells as numbers, and which of them were bools."""

    numbers: np.ndarray  # NaN for a cell that is no number; True is 1
    logical: np.ndarray  # whether each cell was a bool, in a shape that broadcasts to `numbers`


def as_array(table: Any, name: str) -> np.ndarray:
    """A dense NumPy array, with NaN for masked cells. `name` is the argument's, for errors."""
    if hasattr(table, "toarray"):
        table = table.toarray()
    if np.ma.is_masked(table):
        table = table.astype(float).filled(np.nan)
    try:
        return widened(np.asarray(table))
    except ValueError:
        raise ValueError(f"the rows of {name} differ in length; make it rectangular") from None


def read(table: Any, name: str) -> Cells:
    if hasattr(table, "iloc") and table.ndim == 2 and len(set(table.dtypes)) > 1:
        # As one array, columns of several types would become Python objects.
        columns = [read(column, name) for _, column in table.items()]
        flags = [np.broadcast_to(column.logical, len(table)) for column in columns]
        return Cells(
            np.stack([column.numbers for column in columns], axis=1), np.stack(flags, axis=1)
        )
    cells = as_array(table, name)
    if cells.dtype.kind in "biuf":
        return Cells(cells, np.array(cells.dtype == bool))
    parsed = list(map(parse, cells.ravel().tolist()))
    logical = np.array([isinstance(cell, bool) for cell in parsed], bool).reshape(cells.shape)
    return Cells(np.array(parsed, np.float64).reshape(cells.shape), logical)


def parse(cell: Any) -> float | bool:
    """A bool, a number, or NaN. Text such as "1" or "true" is read as the value that it names."""
    if isinstance(cell, bool | np.bool_):
        return bool(cell)
    if isinstance(cell, str) and (word := cell.strip().lower()) in _BOOLS:
        return _BOOLS[word]
    try:
        return float(cell)
    except (TypeError, ValueError):
        return np.nan
