"""The frequency of each value in a table's columns, and whether these match a space's chances."""

import dataclasses
import math

import numpy as np

from jaxfourier._core import alphabets
from jaxfourier._core.randomness import Stream
from jaxfourier._core.space import Space, as_space
from jaxfourier._learn.categories import Table

_SAMPLE = 2**13  # rows that are counted, enough to detect a gap of a few percent
_FALSE_ALARM = 1e-3  # the chance of reporting a gap when the rows do come from the space


def empirical_space(rows: Table) -> Space:
    """Independent variables, whose chances are their frequencies in the rows."""
    chances = _frequencies(rows.points, rows.space)
    chances.flags.writeable = False
    return as_space(dataclasses.replace(rows.space.product, chances=chances))


def mismatch(rows: Table, stream: Stream) -> str:
    """The widest gap between a frequency and its chance, in words; empty if it may be luck."""
    space, sample = rows.space, stream.generator().permutation(len(rows.points))[:_SAMPLE]
    found = _frequencies(rows.points[sample], space)
    gaps = np.abs(found - space.chances)
    hoeffding = math.sqrt(math.log(2 * gaps.size / _FALSE_ALARM) / (2 * len(sample)))
    if gaps.max() <= hoeffding:
        return ""
    i, j = divmod(int(gaps.argmax()), gaps.shape[1])
    j = 1 if space.product.is_signs else j  # a bit is described by how often it is True
    value = j if rows.as_bits else space.product.levels[i][j]
    return (
        f"{alphabets.describe(i, rows.names, 'column')} is {value!r} in {found[i, j]:.0%} of the "
        f"rows, not {space.chances[i, j]:.0%}"
    )


def _frequencies(points: np.ndarray, space: Space) -> np.ndarray:
    """float64[n, most values]: the share of the points in which variable i has its value j."""
    counts = np.zeros(space.chances.shape)
    firsts = np.arange(space.n) * counts.shape[1]
    for block in space.fields.blocks(points):
        cells = (firsts + space.fields.unpack(block)).ravel()
        counts += np.bincount(cells, minlength=counts.size).reshape(counts.shape)
    return counts / len(points)
