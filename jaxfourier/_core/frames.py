"""Reading and making data frames, whose columns are matched to variables by name."""

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np


def by_name(x: Any, names: tuple[str, ...] | None) -> Any:
    """A frame or a pandas row, as a frame of the columns `names` in order. Arrays are unchanged."""
    if hasattr(x, "iloc") and x.ndim == 1:
        x = x.to_frame().T.infer_objects()
    labels = [str(label) for label in getattr(x, "columns", ())]
    if not names or not labels or labels == list(names):
        return x
    positions = {label: k for k, label in enumerate(labels)}
    counts = collections.Counter(labels)
    if missing := [name for name in names if name not in positions]:
        raise ValueError(f"x lacks the column {missing[0]!r}; give one for each variable's name")
    if repeated := [name for name in names if counts[name] > 1]:
        raise ValueError(f"two columns of x are named {repeated[0]!r}; drop one")
    return getattr(x, "iloc", x)[:, [positions[name] for name in names]]


def as_array(x: Any, names: tuple[str, ...] | None) -> np.ndarray:
    """Points as a NumPy array. In a frame of bools and numbers, True becomes -1 and False +1."""
    if not hasattr(frame := by_name(x, names), "columns"):
        return np.asarray(x)
    cells = np.asarray(frame).reshape(*x.shape[:-1], frame.shape[1])
    return _as_signs(cells) if cells.dtype == object else cells


_as_signs = np.vectorize(
    lambda cell: 1 - 2 * int(cell) if isinstance(cell, bool | np.bool_) else cell, otypes=[float]
)


def as_numbers(table: Any, true: int) -> np.ndarray:
    """An array or a frame as a NumPy array.

    If a frame mixes columns of bools and of numbers, (True, False) becomes (-1, 1) for `true=-1`,
    and (1, 0) for `true=1`.
    """
    cells = np.asarray(table)
    if cells.dtype != object or not hasattr(table, "columns"):
        return cells
    columns = [np.asarray(column.tolist()) for column in cells.T]
    false = int(true < 0)
    return np.stack([np.where(c, true, false) if c.dtype == bool else c for c in columns], axis=1)


def from_columns(**columns: object) -> Any:
    return _pandas().DataFrame(columns)


def stacked(frames: list[Any], column: str, labels: Sequence[object]) -> Any:
    """The frames one under another, with a new first `column` that holds each frame's label."""
    whole = _pandas().concat(frames, keys=labels, names=[column])
    return whole.reset_index(column).reset_index(drop=True)


def _pandas() -> Any:
    """pandas is optional, so it is imported only now."""
    try:
        import pandas
    except ImportError as error:
        raise ImportError("to_frame needs pandas: pip install pandas") from error
    return pandas
