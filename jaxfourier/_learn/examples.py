"""Reading a user's table of bits (an array, a data frame or genotypes) into packed points."""

import collections
import math
from typing import Any, NamedTuple

import numpy as np

from jaxfourier._core import frames
from jaxfourier._kernels import bits
from jaxfourier._learn import cells

_ENCODINGS = "entries must be all ±1, all 0/1, or bool"
_AS_TEXT = "read genotypes such as 0110 as text, with dtype=str"
_BLOCK_CELLS = 2**22  # cells read at once, so that a long table is never copied whole


class NotBits(ValueError):
    """A table holds something other than bits."""


class Rows(NamedTuple):
    """A table of examples, packed. `as_bits` tells whether it was written in 0/1 or bools."""

    points: np.ndarray  # uint32[rows, words]
    n: int
    names: tuple[str, ...] | None
    as_bits: bool


def read_rows(x: Any, as_bits: bool = False) -> Rows:
    """Read a table of ±1, 0/1 or bools, a block at a time. Raises `NotBits` for any other.

    A table whose only number is 1 could be either ±1 or 0/1. It is read as 0/1 if `as_bits`.
    """
    table = (
        x.tocsr() if hasattr(x, "tocsr") else x if hasattr(x, "shape") else cells.as_array(x, "x")
    )
    if (genotypes := _genotypes(table)) is not None:
        return _read_genotypes(genotypes)
    names = column_names(x)
    if len(table.shape) != 2 or not table.shape[1]:
        is_text = len(table.shape) == 1 and np.asarray(table).dtype.kind in "OSUT"
        raise (NotBits if is_text else ValueError)(
            f"x must be a table of shape (rows, variables), not {table.shape}; {_AS_TEXT}"
        )
    (rows, n), by_position = table.shape, getattr(table, "iloc", table)
    starts = range(0, rows, max(1, _BLOCK_CELLS // n))

    def block(start: int) -> cells.Cells:
        return cells.read(by_position[start : start + starts.step], "x")

    # The first pass tells 0/1 from ±1, by majority, so that the second can name the odd cell out.
    zeros, minuses, all_logical = 0, 0, True
    for numbers, logical in map(block, starts):
        zeros += int(np.count_nonzero((numbers == 0) & ~logical))
        minuses += int(np.count_nonzero(numbers == -1))
        all_logical &= bool(logical.all())
    as_bits = zeros > minuses if zeros or minuses else as_bits
    points = np.zeros((rows, bits.word_count(n)), np.uint32)
    for start in starts:
        numbers, logical = block(start)
        zero, minus, one = numbers == 0, numbers == -1, numbers == 1
        if (wrong := ~(one | (zero if as_bits else minus | (zero & logical)))).any():
            row, column = np.argwhere(wrong)[0].tolist()
            (line,) = cells.as_array(by_position[start + row : start + row + 1], "x").tolist()
            where = f"row {start + row}, column {column}" + (
                f" ({names[column]!r})" if names else ""
            )
            message = f"x holds {line[column]!r} at {where}; {_ENCODINGS}"
            if n == 1 and _are_genotypes_as_numbers(table):
                raise ValueError(f"{message}, or {_AS_TEXT}")
            raise NotBits(message)
        true = one if as_bits else minus | (one & logical)
        points[start : start + len(true)] = bits.pack_masks(true)
    return Rows(points, n, names, as_bits or all_logical)


def column_names(x: Any) -> tuple[str, ...] | None:
    names = tuple(map(str, x.columns)) if hasattr(x, "columns") else None
    if names and len(set(names)) < len(names):
        raise ValueError("two columns of x have one name; rename one")
    return names


def _are_genotypes_as_numbers(column: Any) -> bool:
    """Whether these are integers such as 110, which may be genotypes that lost leading zeros."""
    numbers = cells.as_array(column, "x")
    return numbers.dtype.kind in "iu" and not any(str(k).strip("01") for k in np.unique(numbers))


def _genotypes(table: Any) -> list[Any] | None:
    """The entries of a list or of one column, if they are text such as "0110"; otherwise None."""
    if table.shape[1:] not in ((), (1,)) or not table.shape[:1] or hasattr(table, "tocsr"):
        return None
    column = cells.as_array(table, "x").ravel()
    if column.dtype.kind not in "OSUT":
        return None
    entries = [entry.decode() if isinstance(entry, bytes) else entry for entry in column.tolist()]
    texts = (entry.strip() for entry in entries if isinstance(entry, str))
    return (
        entries
        if any(len(text) > 1 and (text.isdigit() or np.isnan(cells.parse(text))) for text in texts)
        else None
    )


def _read_genotypes(entries: list[Any]) -> Rows:
    """Pack strings of 0 and 1, whose leftmost character is variable 0."""
    texts = [entry.strip() if isinstance(entry, str) else "" for entry in entries]
    ((n, _),) = collections.Counter(map(len, filter(None, texts))).most_common(1)
    words = []
    for row, text in enumerate(texts):
        if len(text) != n or text.strip("01"):
            raise NotBits(
                f"x holds {entries[row]!r} at row {row}; each genotype must be {n} characters of "
                "0 and 1, with its leading zeros"
            )
        words.append(int(text[::-1], 2).to_bytes(4 * bits.word_count(n), "little"))
    return Rows(np.frombuffer(b"".join(words), "<u4").reshape(len(words), -1), n, None, True)


def read_points(
    x: Any, n: int, names: tuple[str, ...] | None, as_bits: bool
) -> tuple[np.ndarray, tuple[int, ...]]:
    """Packed points to predict at, and the shape of the batch. Named columns go by name."""
    x = x if hasattr(x, "shape") else cells.as_array(x, "x")
    is_named_row = names and hasattr(x, "iloc") and names[0] in map(str, x.keys())
    if not is_named_row and (genotypes := _genotypes(x if x.shape else x.reshape(1))) is not None:
        if (rows := _read_genotypes(genotypes)).n != n:
            raise ValueError(f"these genotypes have {rows.n} sites; give the {n} that were fitted")
        return rows.points, x.shape[:1]
    table = frames.by_name(x, names)
    if table.shape[-1:] != (n,):
        raise ValueError(f"x must have shape (..., {n}), not {x.shape}")
    if not n:
        return np.zeros((math.prod(x.shape[:-1]), 1), np.uint32), x.shape[:-1]
    table = table if len(table.shape) == 2 else table.reshape(-1, n)
    return read_rows(table, as_bits).points, x.shape[:-1]
