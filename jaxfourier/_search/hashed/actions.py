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

    @property
    def goes_on(self) -> bool:
        """Whether it adds to the readings of the descent before it."""
        return 0 < self.done < self.code.tables

    def follows(self, last: "Descent") -> bool:
        return (self.code._replace(tables=self.done), self.folds) == (last.code, last.folds)


Action = Survey | Descent


def serving(wishes: Collection[Action]) -> Action:
    """The next round for outputs that would each choose their own. The largest serves the rest.

    A descent needs the last hash, so it goes before a new one. Adding bits to that hash goes first
    if it costs less, since one descent may then serve more outputs.
    """
    surveys = [wish for wish in wishes if isinstance(wish, Survey)]
    if descents := [wish for wish in wishes if isinstance(wish, Descent)]:
        lead = max(descents, key=lambda d: (d.done > 0, d.code.low_degree, d.queries, d))
        surveys = [each for each in surveys if each.kept and each.queries <= lead.queries]
        if not surveys:
            return lead
    return max(surveys, key=lambda survey: (survey.b, not survey.kept, survey.coded))
