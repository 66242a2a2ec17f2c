"""The two kinds of round in a hashed search."""

from typing import NamedTuple

from jaxfourier._kernels.blocks import Int
from jaxfourier._kernels.shapes import COLUMNS, Shapes
from jaxfourier._search.hashed.codes import Code
from jaxfourier._search.hashed.folds import Folds


class Survey(NamedTuple):
    """Read one table under a hash of b bits.

    If it keeps the rows of the last survey, it only adds bits to that hash. Otherwise it is new.
    """

    b: int
    kept: int = 0
    fold: int | None = None  # that first halves the last table, where one bit parted nothing

    def queries(self, n: int) -> int:
        return COLUMNS * (2**self.b - self.kept)


class Descent(NamedTuple):
    """Read the first `lanes` live buckets, under the survey's hash folded down to b bits.

    Fewer bits mean fewer queries, and more noise.
    """

    code: Code
    b: int
    lanes: Int
    folds: Folds = ()
    done: int = 0  # tables of the code that the descent before this one has read

    def queries(self, n: int) -> int:
        return (self.code.tables - self.done) * COLUMNS << self.b


Action = Survey | Descent


def blind_actions(n: int, shapes: Shapes) -> tuple[Survey, Descent]:
    """The choice that suits any f, for a trace, where no number can be looked at."""
    return Survey(shapes.depth), Descent(Code.coded(n, False), shapes.depth, shapes.lanes)
