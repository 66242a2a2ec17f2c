"""All that the search's rules know of one output between two rounds."""

import dataclasses
from typing import NamedTuple

from jaxfourier._search.hashed.actions import Action, Descent
from jaxfourier._search.hashed.buckets import Buckets
from jaxfourier._search.hashed.survey import Info


class HashSizes(NamedTuple):
    """The number of variables, and the sizes of hash that the device allows."""

    n: int
    least_bits: int  # a table must fill one chunk; at most `Shapes.least_bits`, where surveys start
    most_bits: int  # a larger table would not fit in memory


@dataclasses.dataclass(frozen=True)
class Summary:
    """The last survey, and the descents that followed it. Energies are in the oracle's units."""

    sizes: HashSizes
    buckets: Buckets  # of the residual as it is now
    terms: int  # how many h has
    neighbour_energy: float  # of the terms that the survey found as neighbours
    coded: bool  # whether the survey's shifts are a codeword's, so that it can be decoded
    repeats: int = 0  # how many new hashes in a row have had the size of the one before
    descent: Descent | None = None  # the last one under this hash
    decoded_energy: float = 0.0  # of the terms that the descents under this hash found


def after(last: Summary | None, action: Action, info: Info, sizes: HashSizes) -> Summary:
    """The summary once `action` has run and returned `info`."""
    terms, gain = int(info.terms), float(info.gain)
    if isinstance(action, Descent):
        assert last is not None
        buckets, decoded = Buckets.of(info, last.buckets.b), last.decoded_energy + gain
        return dataclasses.replace(
            last, buckets=buckets, terms=terms, descent=action, decoded_energy=decoded
        )
    repeats = last.repeats + (not action.kept) if last and action.b == last.buckets.b else 0
    return Summary(sizes, Buckets.of(info, action.b), terms, gain, action.coded, repeats)
