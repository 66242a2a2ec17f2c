"""All that the search's rules know of one output between two rounds."""

import dataclasses
from typing import NamedTuple

from jaxfourier._search.hashed.actions import Action, Descent
from jaxfourier._search.hashed.buckets import Buckets
from jaxfourier._search.hashed.survey import Info


class HashSizes(NamedTuple):
    """The sizes that the device allows."""

    n: int
    least_bits: int  # of a descent, whose table is at least a chunk
    most_bits: int


@dataclasses.dataclass(frozen=True)
class View:
    """The last survey's table, and what has come of it. Amounts are in the oracle's units."""

    room: HashSizes
    buckets: Buckets
    terms: int  # of h
    neighbours: float  # the energy of the terms that the survey found
    coded: bool  # whether its shifts spell a whole codeword
    repeats: int = 0  # of a survey of this size, each under a new hash
    descent: Descent | None = None  # the last one under this hash
    read: float = 0.0  # the energy of the terms that its descents found


def after(last: View | None, action: Action, info: Info, room: HashSizes) -> View:
    """Take in a round."""
    terms, gain = int(info.terms), float(info.gain)
    if isinstance(action, Descent):
        assert last is not None
        buckets = Buckets.of(info, last.buckets.b)
        return dataclasses.replace(
            last, buckets=buckets, terms=terms, descent=action, read=last.read + gain
        )
    view = View(room, Buckets.of(info, action.b), terms, gain, action.coded)
    if last is None:
        return view
    repeats = (last.repeats + (not action.kept)) * (action.b == last.buckets.b)
    return dataclasses.replace(view, repeats=repeats)
