"""A model's inputs, mixed from x and a background: arrays, sparse rows, frames and texts."""

import contextlib
import re
import reprlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np


class Inputs(NamedTuple):
    """An input x and its background, in a form that does not depend on the type of x."""

    shape: tuple[int, ...]  # of x
    columns: tuple[Any, ...] | None  # the entries' names, if they have any
    varying: np.ndarray  # flat indices of the entries at which the background differs from x
    background: int  # the number of rows in the background
    # `mix(shown, rows)` is a batch of m inputs for the model. Input i has x's entries where
    # shown[i], of bool[m, entries], is True, and elsewhere those of background row rows[i].
    mix: Callable[[np.ndarray, np.ndarray], Any]


def read(x: Any, baseline: Any) -> Inputs:
    """Check x and the baseline, and choose how to mix them from the kind of x."""
    kind = _of_frame if hasattr(x, "iloc") else _of_sparse if hasattr(x, "tocsr") else _of_array
    inputs = (_of_text if isinstance(x, str) else kind)(x, baseline)
    if not inputs.background:
        raise ValueError("baseline has no rows; give at least one")
    return inputs


def _background(baseline: Any, shape: tuple[int, ...]) -> np.ndarray:
    """The baseline as an array [rows, *shape]."""
    cells = np.asarray(baseline.toarray() if hasattr(baseline, "tocsr") else baseline)
    # Several rows must each have x's full shape, so that no column is silently broadcast.
    if cells.ndim > len(shape) and cells.shape[1:] == shape:
        return cells
    with contextlib.suppress(ValueError):
        return np.broadcast_to(cells, shape)[None]
    raise ValueError(
        f"baseline has shape {cells.shape}; give one value, x's shape {shape}, or several rows "
        "of that shape. x itself has no axis of rows: pass data[0], not data[[0]]"
    )


def _like(x: np.ndarray, background: np.ndarray) -> np.ndarray:
    """Copy the background, in x's dtype unless that would lose more than a float's last bits."""
    if x.dtype.kind == "f" and background.dtype.kind in "biuf":
        return background.astype(x.dtype)
    if x.dtype.kind in "biu" and background.dtype.kind in "biu":
        narrow = background.astype(x.dtype)
        return narrow if (narrow == background).all() else background.copy()
    return background.copy()


def _of_array(x: Any, baseline: Any) -> Inputs:
    present = np.array(x)  # a copy, so that `varying` stays true if the caller changes x
    absent = _like(present, _background(baseline, present.shape))

    def mix(shown: np.ndarray, rows: np.ndarray) -> np.ndarray:
        hidden = absent if len(absent) == 1 else absent[rows]
        return np.where(shown.reshape(len(rows), *present.shape), present, hidden)

    varying = np.flatnonzero((absent != present).any(axis=0))
    return Inputs(present.shape, None, varying, len(absent), mix)


def _of_text(x: str, baseline: Any) -> Inputs:
    """The entries are words. White space is kept, except just before a dropped word."""
    if not (words := x.split()):
        raise ValueError("x has no words; give a text with at least one")
    before, *gaps, after = re.split(r"\S+", x)
    fillers = np.array(baseline, object)
    is_text = all(isinstance(filler, str) for filler in fillers.flat)
    if not is_text or fillers.shape[-1:] not in [(), (len(words),)]:
        raise ValueError(
            f"baseline is {reprlib.repr(baseline)}, and must be text that replaces a hidden word; "
            'give "" to drop the word, the model\'s mask token, or a list with one for each word'
        )
    listed = _of_array(np.array(words, object), fillers)

    def joined(row: list[str]) -> str:
        pieces = (gap + word for gap, word in zip(["", *gaps], row, strict=True) if word)
        return before + "".join(pieces).lstrip() + after

    def mix(shown: np.ndarray, rows: np.ndarray) -> list[str]:
        return list(map(joined, listed.mix(shown, rows).tolist()))

    return listed._replace(columns=tuple(words), mix=mix)


def _of_sparse(x: Any, baseline: Any) -> Inputs:
    """Only the columns that are nonzero in x or in the background are ever made dense."""
    row = x.reshape(1, -1).tocsr() if x.ndim == 1 else x.tocsr()
    kind, (count, width) = type(row), row.shape
    if count != 1:
        raise ValueError(f"x must be one row, not {count}; pick one, as in x[[0]]")
    is_sparse = hasattr(baseline, "tocsr") and baseline.shape[1:] == (width,)
    others = baseline.tocsr() if is_sparse else kind(_background(baseline, (width,)))
    used = np.union1d(row.indices, others.indices)
    dense = _of_array(row[:, used].toarray()[0], others[:, used].toarray())

    def mix(shown: np.ndarray, rows: np.ndarray) -> Any:
        part = kind(dense.mix(shown[:, used], rows))
        return kind((part.data, used[part.indices], part.indptr), shape=(len(rows), width))

    return Inputs((width,), None, used[dense.varying], dense.background, mix)


def _of_frame(x: Any, baseline: Any) -> Inputs:
    import pandas

    frame = x.to_frame().T.infer_objects() if x.ndim == 1 else x
    if len(frame) != 1:
        raise ValueError(f"x must be one row, not {len(frame)}; pick one, as in x.iloc[[0]]")
    own = [frame.iloc[:, j] for j in range(frame.shape[1])]
    if not hasattr(baseline, "keys"):
        others = list(_background(baseline, (len(own),)).T)
    elif frame.columns.has_duplicates or getattr(baseline.keys(), "has_duplicates", False):
        raise ValueError("two columns have one name, so the baseline cannot be matched; rename one")
    elif missing := [column for column in frame.columns if column not in baseline]:
        raise ValueError(f"baseline lacks the column {missing[0]!r}; give it a value")
    else:
        others = [baseline[column] for column in frame.columns]
    others = [
        each if hasattr(each, "iloc") else np.ravel(np.array(each, object)) for each in others
    ]
    count = max(map(len, others), default=1)
    pools = [
        _pool(column, other, count, x.ndim == 2) for column, other in zip(own, others, strict=True)
    ]

    def mix(shown: np.ndarray, rows: np.ndarray) -> Any:
        picks = np.where(shown, 0, 1 + rows[:, None]).T
        taken = {
            j: pool.array.take(pick)
            for j, (pool, pick) in enumerate(zip(pools, picks, strict=True))
        }
        return pandas.DataFrame(taken).set_axis(frame.columns, axis=1)

    varying = np.flatnonzero([pool.nunique(dropna=False) > 1 for pool in pools])
    return Inputs((len(own),), tuple(frame.columns), varying, count, mix)


def _pool(own: Any, others: Any, count: int, is_typed: bool) -> Any:
    """One column's possible cells, as a Series: x's cell, and then the `count` background cells.

    The Series gets the first of the column's own dtypes that holds them all. `is_typed` says
    whether x came as a frame, so that the dtype of `own` can be trusted.
    """
    if len(others) not in (1, count):
        raise ValueError(f"baseline has {len(others)} values for {own.name!r}; give 1 or {count}")
    cells = type(own)([*own, *list(others) * (count // max(1, len(others)))], dtype=object)
    known, types = cells.dropna(), [own.dtype] * is_typed + [others.dtype] * hasattr(others, "iloc")
    for dtype in [*types, *[own.dtype] * (own.dtype.kind == "f")]:
        if (levels := getattr(dtype, "categories", None)) is not None:
            if known.isin(levels).all():
                return cells.astype(dtype)
        elif (typed := _without_loss(cells, dtype)) is not None:
            return typed
    if categorical := [dtype for dtype in types if hasattr(dtype, "categories")]:
        unknown = known[~known.isin(categorical[0].categories)].iloc[0]
        raise ValueError(f"{unknown!r} is no category of the column {own.name!r}; use one that is")
    # A float among bools or integers, such as a mean as the baseline, makes them all floats.
    numbers = (
        None if cells.infer_objects().dtype != object else _without_loss(cells, np.dtype(float))
    )
    return cells.infer_objects() if numbers is None else numbers


def _without_loss(cells: Any, dtype: Any) -> Any:
    """Return the cells as `dtype`, or None if that changes any, beyond a float's rounding."""
    try:
        typed = cells.astype(dtype)
    except (TypeError, ValueError, OverflowError):
        return None
    is_known = cells.notna()
    if (typed.notna() != is_known).any():
        return None
    may_round = dtype.kind == "f" and not any(isinstance(cell, str) for cell in cells)
    return typed if may_round or list(typed[is_known]) == list(cells[is_known]) else None
