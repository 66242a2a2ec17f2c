"""Reading a table of sequences or categories for `fit`, and the space of the values in it."""

from typing import Any, NamedTuple

import numpy as np

from jaxfourier._core import alphabets, evaluation, point_format
from jaxfourier._core.alphabets import Alphabet
from jaxfourier._core.checks import Names
from jaxfourier._core.point_format import Column
from jaxfourier._core.product import Product
from jaxfourier._core.space import Space, as_space
from jaxfourier._kernels import bits
from jaxfourier._learn import examples


class Table(NamedTuple):
    """A table's rows, and their space. `as_bits` tells whether bits came as 0/1 or bools."""

    points: np.ndarray  # packed
    space: Space
    names: Names
    as_bits: bool = False


def read(x: Any, product: Product | str | None) -> Table:
    """Read x in this space. With None, bits are fair, and other columns uniform on their values."""
    point_format.refuse_dicts(x)
    if product is None:
        try:
            rows = examples.read_rows(x)
            return Table(rows.points, as_space(rows.n), rows.names, rows.as_bits)
        except examples.NotBits:
            return _with_values_seen(point_format.as_table(x))
    if not isinstance(product, Product):
        raise ValueError(
            f"space is a Product, such as Product.of(['ACGT'] * 8), or 'rows', not {product!r}"
        )
    space = as_space(product)
    if product.is_signs:
        rows = examples.read_rows(x)
        if rows.n != space.n:
            raise ValueError(f"x has {rows.n} variables, but the space has {space.n}; match them")
        refuse_impossible(rows.points, space, rows.names)
        return Table(rows.points, space, rows.names, rows.as_bits)
    x = point_format.as_table(x)
    names = product.names or (examples.column_names(x) if x.shape[1:] == (space.n,) else None)
    if (positions := point_format.positions(x, space, names, as_values=True)).ndim != 2:
        raise ValueError(f"x must be a table of shape (rows, {space.n}), or a list of sequences")
    return Table(space.fields.by_blocks(space.fields.pack, positions), space, names)


def refuse_impossible(packed: np.ndarray, space: Space, names: Names) -> None:
    """Raise if a packed point gives some bit a value whose chance is 0."""
    if not space.chances.all():
        evaluation.refuse_impossible(
            bits.unpack_masks(packed, space.n).view(np.uint8), space, names
        )


def _with_values_seen(table: Any) -> Table:
    """Read sequences or columns, in the space that is uniform on each column's own values."""
    columns, names, given = point_format.sequences(table), None, None
    if columns is None:
        names, given = (
            examples.column_names(table),
            point_format.columns_of(table) if table.ndim == 2 else [table],
        )
        columns = list(map(Column.of, given))
    levels = [
        _distinct_values(column, given and given[i], alphabets.describe(i, names, "column"))
        for i, column in enumerate(columns)
    ]
    space = as_space(Product.of(dict(zip(names, levels, strict=True)) if names else levels))
    positions = np.stack(
        [point_format.locate(c, space, i, names) for i, c in enumerate(columns)], axis=1
    )
    return Table(space.fields.by_blocks(space.fields.pack, positions), space, names)


def _distinct_values(column: Column, cells: Any, name: str) -> Alphabet:
    """A column's distinct values: sorted, or in the order of its categories if it has them."""
    seen, rows = set(column.values), len(column.places)
    if None in seen:
        raise ValueError(
            f"x lacks a value at row {column.first_row(None)}, {name}; drop the row, or give a "
            "name to what is missing"
        )
    if len(seen) > max(point_format.FEW, rows / 2):
        raise ValueError(
            f"{name} has {len(seen):,} different values in {rows:,} rows; drop a label, bin a "
            "measurement, as with pd.qcut, give sequences as the only column, or pass space="
        )
    categories = getattr(getattr(cells, "dtype", None), "categories", None)
    if categories is not None:
        return tuple(
            each for each in dict.fromkeys(Column.of(categories).in_order()) if each in seen
        )
    texts = [value for value in column.values if isinstance(value, str)]
    if 0 < len(texts) < len(column.values):
        raise ValueError(
            f"x holds {texts[0]!r} at row {column.first_row(texts[0])}, {name}, among numbers; "
            "mend it, or make the whole column text"
        )
    return tuple(sorted(seen))  # type: ignore[type-var]
