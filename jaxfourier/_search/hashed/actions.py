"""The two kinds of round in a hashed search."""

from collections.abc import Collection
from typing import NamedTuple

from jaxfourier._kernels.shapes import COLUMNS
from jaxfourier._search.hashed.coarsening import Merges
from jaxfourier._search.hashed.codes import Code


class Survey(NamedTuple):
    """Read one table under a hash of b bits, to see which buckets are large.

    If `kept` is 0 the hash is new. Otherwise it is the last survey's with bits added, and the first
    `kept` rows of points need no queries.
    """

    b: int
    kept: int = 0
    merge: int | None = None  # if given, the last hash first loses a bit by this merge
    coded: bool = False  # whether the shifts are a descent's first 32, and not random

    @property
    def queries(self) -> int:
        return COLUMNS * (2**self.b - self.kept)


class Descent(NamedTuple):
    """Read the subsets of the last survey's live buckets, under its hash coarsened to b bits.

    Fewer bits mean fewer queries, and more noise.
    """

    code: Code
    b: int
    merges: Merges = ()
    done: int = 0  # tables of the code that an earlier descent or a coded survey has read

    @property
    def queries(self) -> int:
        return (self.code.tables - self.done) * COLUMNS << self.b

    @property
    def is_extension(self) -> bool:
        """Whether this descent adds more of the code to the readings of an earlier one."""
        return 0 < self.done < self.code.tables

    def extends(self, last: "Descent") -> bool:
        """Whether this descent starts exactly where `last` stopped."""
        return (self.code._replace(tables=self.done), self.merges) == (last.code, last.merges)


Action = Survey | Descent


def shared_round(requests: Collection[Action]) -> Action:
    """The one round to run when several outputs each request their own. The largest serves all.

    A descent needs the current hash, so it goes before a survey under a new hash. A cheaper survey
    that only adds bits goes before the descent, which may then serve more outputs.
    """
    surveys = [each for each in requests if isinstance(each, Survey)]
    if descents := [each for each in requests if isinstance(each, Descent)]:
        descent = max(descents, key=lambda d: (d.done > 0, d.code.low_degree, d.queries, d))
        surveys = [each for each in surveys if each.kept and each.queries <= descent.queries]
        if not surveys:
            return descent
    return max(surveys, key=lambda survey: (survey.b, not survey.kept, survey.coded))
