"""Converting points as users write them to positions: each value's index in its variable's list.

Points come as arrays, data frames, or *sequences*: texts such as "ACGT" with one letter, or *site*,
for each variable. `positions` is the entry point.
"""

import collections
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxfourier._core import alphabets, display, frames
from jaxfourier._core.alphabets import Alphabet, Value
from jaxfourier._core.checks import Names
from jaxfourier._core.half_precision import widened
from jaxfourier._core.space import Space

FEW = 32  # a column with at most this many distinct values may be categorical, even in a few rows
_ALIGNED = 0.9  # if this share of texts have one length, they are sequences and the rest are typos


class Column(NamedTuple):
    """One variable's cells, as its distinct values and an index into them for each row."""

    values: list[Value]  # None stands for a missing value
    places: np.ndarray  # int[rows]: the index in `values` of each cell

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
        """The value in each row."""
        return [self.values[place] for place in self.places]

    def first_row(self, value: Value) -> int:
        return int(np.argmax(np.array([each == value for each in self.values])[self.places]))


def _value(cell: Any) -> Value:
    """A cell as a Python scalar, with text stripped; None if it is missing, NaN or blank."""
    if type(cell).__name__ in ("NAType", "NaTType") or (value := alphabets.plain(cell)) != value:
        return None
    return (value.strip() or None) if isinstance(value, str) else value


def refuse_dicts(x: Any) -> None:
    if isinstance(x[0] if isinstance(x, list) and x else x, Mapping):
        raise ValueError(
            "x is a dict, or a list of them; pass pd.DataFrame(x), or pd.Series(x) for one point"
        )


def as_table(x: Any) -> Any:
    """x as a pandas object or a dense array.

    A list with text in it becomes an array of objects, since NumPy would turn its numbers to text.
    """
    refuse_dicts(x)
    if hasattr(x, "shape"):
        if hasattr(x, "toarray"):
            return x.toarray()
        return x if hasattr(x, "iloc") else np.asarray(x)
    try:
        cells = np.asarray(x)
    except ValueError:
        raise ValueError("the rows of x differ in length; make it rectangular") from None
    return cells if cells.dtype.kind in "biuf" else np.asarray(x, object)


def sequences(table: Any, sites: int | None = None) -> list[Column] | None:
    """A `Column` for each site, if the table is a list or one column of sequences; else None.

    Without `sites`, their number is the commonest length, and texts that look like the names of
    categories are not taken for sequences.
    """
    if table.shape[1:] not in ((), (1,)) or np.asarray(table).dtype.kind not in "OSUT":
        return None
    entries = np.asarray(table).ravel().tolist()
    texts = [text if isinstance(text := _value(entry), str) else "" for entry in entries]
    if not (lengths := collections.Counter(map(len, filter(None, texts)))):
        return None
    ((commonest, count),) = lengths.most_common(1)
    if sites is None and _are_categories(table, texts, count):
        return None
    sites = sites or commonest
    if wrong := [row for row, text in enumerate(texts) if len(text) != sites]:
        if not texts[wrong[0]]:
            raise ValueError(f"x holds {entries[wrong[0]]!r} at row {wrong[0]}; drop the row")
        raise ValueError(
            f"x holds {entries[wrong[0]]!r} at row {wrong[0]}; each genotype must be {sites} "
            "characters long, so align them, with '-' for a gap, and keep any leading zeros"
        )
    return list(map(Column.of, np.array(texts, f"U{sites}").view("U1").reshape(-1, sites).T))


def _are_categories(table: Any, texts: list[str], aligned: int) -> bool:
    """Guess whether the texts are values of one variable, such as "WT" and "KO", or sequences.

    `aligned` is the number of texts that have the commonest length.
    """
    distinct, dtype = set(texts), (table if table.ndim == 1 else columns_of(table)[0]).dtype
    if 2 * len(distinct) > len(texts):  # the values of one variable would repeat more
        return False
    # Texts that repeat still look like sequences if the distinct ones outnumber the parameters of
    # an additive model of the sites, or if no site has over two letters.
    effects = [len(set(letters)) - 1 for letters in zip(*distinct, strict=False)]
    are_sites = len(distinct) > sum(effects) or (len(distinct) > 2 and max(effects) == 1)
    is_few = len(distinct) <= FEW and (hasattr(dtype, "categories") or not are_sites)
    return is_few or aligned < _ALIGNED * len(texts)


def columns_of(table: Any) -> list[Any]:
    """The columns of an array, or those of a frame, each with its own dtype."""
    if hasattr(table, "iloc"):
        return [column for _, column in table.items()]
    return list(table.reshape(math.prod(table.shape[:-1]), table.shape[-1]).T)


def positions(x: Any, space: Space, names: Names, as_values: bool) -> Any:
    """int32[..., n]: the positions of one point or many.

    An integer array already holds positions, as f gets them, unless `as_values` is set. A value
    outside the space raises or, in a trace, gets the position -1.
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
    """Whether a list of n entries is one point, and not n sequences.

    It is one point if any entry is a value of its variable, is not text, or is a single letter.
    """
    pairs = zip(map(_value, entries), levels, strict=True)
    return any(
        entry in own or not isinstance(entry, str) or len(entry) == 1 for entry, own in pairs
    )


def locate(
    column: Column, space: Space, i: int, names: Names, are_positions: bool = False
) -> np.ndarray:
    """int32[rows]: each cell's position among the values of variable i. Other values raise."""
    levels, name = space.product.levels[i], alphabets.describe(i, names, "column")
    known: dict[Any, int] = {k: k for k in range(len(levels))}
    if not are_positions:
        # Also accept a value written as text or rounded to float32. If all the variable's values
        # are text, a number can only mean a position.
        is_text = all(isinstance(level, str) and not level.isdigit() for level in levels)
        forms = str, _value, lambda v: float(np.float32(v)) if isinstance(v, float) else v
        variants = {_value(form(level)): k for form in forms for k, level in enumerate(levels)}
        known = (known if is_text else {}) | variants | {level: k for k, level in enumerate(levels)}
    found = [known.get(value, known.get(str(value))) for value in column.values]
    for value, position in zip(column.values, found, strict=True):
        if position is None or not space.chances[i, position]:
            cell = "a missing value" if value is None else repr(value)
            row = f" at row {column.first_row(value)}" * (len(column.places) > 1)
            raise ValueError(f"{name} holds {cell}{row}, {_why(levels, position, are_positions)}")
    return np.array(found, np.int32)[column.places]


def _why(levels: Alphabet, position: int | None, are_positions: bool) -> str:
    """The end of the error message for a cell that `locate` refuses."""
    if position is not None:
        return "which has no chance in this space; give it one"
    if are_positions:
        return (
            f"but whole numbers are positions among its {display.count(len(levels), 'value')}; "
            "to give the values themselves, pass floats or a data frame"
        )
    return f"which is none of {alphabets.listed(levels)}; give a space that has all the values"


def _traced(x: jax.Array, space: Space, as_values: bool) -> jax.Array:
    """`positions` for a traced array. A text value is given there by its position."""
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
