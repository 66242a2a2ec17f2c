"""The two kinds of round in a hashed search."""

from collections.abc import Collection
from typing import NamedTuple

from jaxfourier._kernels.shapes import COLUMNS
from jaxfourier._search.hashed.codes import Code
from jaxfourier._search.hashed.folds import Folds


class Survey(NamedTuple):
    """Read one table under a hash of b bits.

    If it keeps the rows of the last survey, it only adds bits to that hash. Otherwise it is new.
    """

    b: int
    kept: int = 0
    fold: int | None = None  # that first halves the last table, where one bit parted nothing
    coded: bool = False  # whether a new table's shifts are a descent's first 32, and not random

    @property
    def queries(self) -> int:
        return COLUMNS * (2**self.b - self.kept)


class Descent(NamedTuple):
    """Read the survey's live buckets, under its hash folded down to b bits.

    Fewer bits mean fewer queries, and more noise.
    """

    code: Code
    b: int
    folds: Folds = ()
    done: int = 0  # tables of the code that an earlier descent or a coded survey has read

    @property
    def queries(self) -> int:
        return (self.code.tables - self.done) * COLUMNS << self.b


Action = Survey | Descent


def serving(wishes: Collection[Action]) -> Action:
    """The next round for outputs that would each choose their own.

    What needs the last hash comes first: adding bits to it, so that one descent serves more, then
    going on with a descent, then the shortcut. Of one kind, the largest serves the rest.
    """
    surveys = [wish for wish in wishes if isinstance(wish, Survey)]
    descents = [wish for wish in wishes if isinstance(wish, Descent)]
    if descents and not any(survey.kept for survey in surveys):
        return max(descents, key=lambda d: (d.done > 1, d.code.low_degree, d.queries, d))
    rivals = [survey for survey in surveys if survey.kept] if descents else surveys
    return max(rivals, key=lambda survey: (survey.b, not survey.kept, survey.coded))
