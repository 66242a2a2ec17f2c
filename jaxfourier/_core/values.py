"""Reading the values of variables, from sequences, tables and frames, as positions in a space."""

import collections
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxfourier._core import alphabets, display, frames
from jaxfourier._core.alphabets import Alphabet, Value
from jaxfourier._core.half import widened
from jaxfourier._core.space import Space

FEW = 32  # values, which are taken for an alphabet however few the rows are
_ALIGNED = 0.9  # texts of which this share have one length are sequences, and the rest are slips


class Column(NamedTuple):
    """One variable's cells. None among its distinct values stands for a missing one."""

    values: list[Value]
    places: np.ndarray  # of each cell, among the values

    @classmethod
    def of(cls, cells: Any) -> "Column":
        array = widened(np.asarray(cells))
        if array.dtype.kind in "biufU":
            distinct, places = np.unique(array, return_inverse=True)
            return cls(list(map(_value, distinct.tolist())), places)
        found: dict[Value, int] = {}
        places = np.array([found.setdefault(_value(cell), len(found)) for cell in array], int)
        return cls(list(found), places)

    def in_order(self) -> list[Value]:
        return [self.values[place] for place in self.places]

    def first_row(self, value: Value) -> int:
        return int(np.argmax(np.array([each == value for each in self.values])[self.places]))


def _value(cell: Any) -> Value:
    if type(cell).__name__ in ("NAType", "NaTType") or (value := alphabets.plain(cell)) != value:
        return None
    return (value.strip() or None) if isinstance(value, str) else value


def refuse_dicts(x: Any) -> None:
    if isinstance(x[0] if isinstance(x, list) and x else x, Mapping):
        raise ValueError(
            "x is a dict, or a list of them; pass pd.DataFrame(x), or pd.Series(x) for one point"
        )


def as_table(x: Any) -> Any:
    """A frame or an array. A list keeps the type of each cell, where NumPy would make all text."""
    refuse_dicts(x)
    if hasattr(x, "shape"):
        return x.toarray() if hasattr(x, "toarray") else x if hasattr(x, "iloc") else np.asarray(x)
    try:
        cells = np.asarray(x)
    except ValueError:
        raise ValueError("the rows of x differ in length; make it rectangular") from None
    return cells if cells.dtype.kind in "biuf" else np.asarray(x, object)


def sequences(table: Any, sites: int | None = None) -> list[Column] | None:
    """The sites of a list, or of one column, of texts such as "ACGT". None for any other table."""
    if table.shape[1:] not in ((), (1,)) or np.asarray(table).dtype.kind not in "OSUT":
        return None
    entries = np.asarray(table).ravel().tolist()
    texts = [text if isinstance(text := _value(entry), str) else "" for entry in entries]
    if not (lengths := collections.Counter(map(len, filter(None, texts)))):
        return None
    ((usual, count),) = lengths.most_common(1)
    if sites is None and _are_words(table, texts, count):
        return None
    sites = sites or usual
    if wrong := [row for row, text in enumerate(texts) if len(text) != sites]:
        if not texts[wrong[0]]:
            raise ValueError(f"x holds {entries[wrong[0]]!r} at row {wrong[0]}; drop the row")
        raise ValueError(
            f"x holds {entries[wrong[0]]!r} at row {wrong[0]}; each genotype must be {sites} "
            "characters long, so align them, with '-' for a gap, and keep any leading zeros"
        )
    return list(map(Column.of, np.array(texts, f"U{sites}").view("U1").reshape(-1, sites).T))


def _are_words(table: Any, texts: list[str], aligned: int) -> bool:
    """Whether these texts are the values of one category, such as "WT" and "KO"."""
    distinct, dtype = set(texts), (table if table.ndim == 1 else columns_of(table)[0]).dtype
    if 2 * len(distinct) > len(texts):
        return False
    # Sequences that repeat have two letters a site, or are enough to tell their effects apart.
    others = [len(set(letters)) - 1 for letters in zip(*distinct, strict=False)]
    are_sites = len(distinct) > sum(others) or (len(distinct) > 2 and max(others) == 1)
    is_few = len(distinct) <= FEW and (hasattr(dtype, "categories") or not are_sites)
    return is_few or aligned < _ALIGNED * len(texts)


def columns_of(table: Any) -> list[Any]:
    """Those of a frame each keep their type."""
    if hasattr(table, "iloc"):
        return [column for _, column in table.items()]
    return list(table.reshape(math.prod(table.shape[:-1]), table.shape[-1]).T)


def positions(x: Any, space: Space, names: tuple[str, ...] | None, as_values: bool) -> Any:
    """int32[..., n], from one point or many. In a trace, a point that is not in the space has -1.

    Whole numbers in an array are positions, as f gets them, unless they are wanted `as_values`.
    """
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(x)):
        return _traced(jnp.asarray(x), space, as_values)
    table, levels = as_table(x), space.product.levels
    is_series = hasattr(table, "iloc") and table.ndim == 1
    is_named_row = is_series and bool(names) and set(names or ()) <= set(map(str, table.keys()))
    table = np.asarray(table) if is_series and not is_named_row else table
    if space.n == 1 and not hasattr(table, "iloc") and table.shape[-1:] != (1,):
        table = table[..., None]
    is_point = is_named_row or (table.shape == (space.n,) and _is_one_point(table, levels))
    has_a_variable = not set(names or ()).isdisjoint(map(str, getattr(table, "columns", ())))
    if is_point or has_a_variable or space.n == 1 or (columns := sequences(table, space.n)) is None:
        shape, table = table.shape[:-1], frames.by_name(table, names)
        if table.shape[-1:] != (space.n,):
            raise ValueError(f"x must have shape (..., {space.n}), not {table.shape}")
        columns = list(map(Column.of, columns_of(table)))
    else:
        shape = table.shape[:1]
    are_positions = isinstance(table, np.ndarray) and table.dtype.kind in "iu" and not as_values
    located = np.zeros((math.prod(shape), space.n), np.int32)
    for i, column in enumerate(columns):
        located[:, i] = locate(column, space, i, names, are_positions)
    return located.reshape(*shape, space.n)


def _is_one_point(entries: np.ndarray, levels: tuple[Alphabet, ...]) -> bool:
    """n entries may also be n sequences, of which none is a value of its variable."""
    pairs = zip(map(_value, entries), levels, strict=True)
    return any(
        entry in own or not isinstance(entry, str) or len(entry) == 1 for entry, own in pairs
    )


def locate(
    column: Column, space: Space, i: int, names: tuple[str, ...] | None, are_positions: bool = False
) -> np.ndarray:
    """The position of each cell among the values of variable i."""
    levels, name = space.product.levels[i], alphabets.describe(i, names, "column")
    known: dict[Any, int] = {k: k for k in range(len(levels))}
    if not are_positions:
        # A number may come as text or in float32. Beside text, a number is a position.
        is_text = all(isinstance(level, str) and not level.isdigit() for level in levels)
        forms = str, _value, lambda v: float(np.float32(v)) if isinstance(v, float) else v
        spelled = {_value(form(level)): k for form in forms for k, level in enumerate(levels)}
        known = (known if is_text else {}) | spelled | {level: k for k, level in enumerate(levels)}
    found = [known.get(value, known.get(str(value))) for value in column.values]
    for value, position in zip(column.values, found, strict=True):
        if position is None or not space.chances[i, position]:
            cell = "a missing value" if value is None else repr(value)
            row = f" at row {column.first_row(value)}" * (len(column.places) > 1)
            raise ValueError(f"{name} holds {cell}{row}, {_why(levels, position, are_positions)}")
    return np.array(found, np.int32)[column.places]


def _why(levels: Alphabet, position: int | None, are_positions: bool) -> str:
    if position is not None:
        return "which has no chance in this space; give it one"
    if are_positions:
        return (
            f"but whole numbers are positions among its {display.count(len(levels), 'value')}; "
            "to give the values themselves, pass floats or a data frame"
        )
    return f"which is none of {alphabets.listed(levels)}; give a space that has all the values"


def _traced(x: jax.Array, space: Space, as_values: bool) -> jax.Array:
    if x.shape[-1:] != (space.n,):
        raise ValueError(f"x must have shape (..., {space.n}), not {x.shape}")
    shape = *[1] * (x.ndim - 1), space.n
    if not as_values and jnp.issubdtype(x.dtype, jnp.integer):
        x = x.astype(np.int32)
        return jnp.where(
            (x >= 0) & (x < np.array(space.product.shape, np.int32).reshape(shape)), x, -1
        )
    table = np.full(space.chances.shape, np.nan, np.float32)
    for row, levels in zip(table, space.product.levels, strict=True):
        row[: len(levels)] = [v if isinstance(v, int | float) else k for k, v in enumerate(levels)]
    matches = x.astype(np.float32)[..., None] == table.reshape(*shape, -1)
    return jnp.where(matches.any(axis=-1), matches.argmax(axis=-1).astype(np.int32), -1)
