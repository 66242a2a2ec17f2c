"""The sampling loop of the estimators. After each batch, a *look* finds which means need more."""

import math
from collections.abc import Callable

import numpy as np

from jaxfourier._certify.accuracy import TOO_MANY
from jaxfourier._core import checks
from jaxfourier._core.randomness import Stream
from jaxfourier._estimate.sources import Source
from jaxfourier._query.ledger import Ledger

# Maps the counts and the sums of some means to the count that each needs, over all its outputs.
Forecast = Callable[[np.ndarray, np.ndarray], np.ndarray]

_LEAST_GROWTH, _MOST_GROWTH = 9 / 8, 16  # of the count, from one look to the next


def sample(
    source: Source, stream: Stream, ledger: Ledger, first: int, forecast: Forecast | None
) -> tuple[np.ndarray, np.ndarray]:
    """Draw `first` samples of each mean, and then as many more as `forecast` calls for.

    Returns the counts, [1, means], and the sums, as `Source.sums` has them. It returns at once if
    the sums overflow.
    """
    active, counts = np.arange(source.means), np.zeros((1, source.means))
    drawn, stop, needed, sums = 0, first, np.full(source.means, first), np.zeros(0)
    while True:
        queries = math.ceil(min(source.queries(needed - drawn), 1e300))
        if forecast:
            checks.affordable(queries, TOO_MANY)
            # Round up to whole chunks, since a chunk's padding would be queried anyway.
            stop += (drawn - stop) % source.chunk(len(active))
        ledger.expect(ledger.queries + queries)
        fresh = source.sums(stream.child(drawn).key(), active, stop - drawn)
        if drawn:
            sums[..., active] += fresh
        else:
            sums = fresh
        counts[:, active] = drawn = stop
        if not (forecast and np.isfinite(sums).all()):
            return counts, sums
        needed = source.wanted(active, forecast(counts[:, active], sums[..., active]))
        if (is_done := needed <= drawn).all():
            return counts, sums
        active, needed = active[~is_done], needed[~is_done]
        stop = _next_look(drawn, needed)


def _next_look(drawn: int, needed: np.ndarray) -> int:
    """The count for the next look: that at which the first of the active means should be done.

    A forecast from few samples is rough, so a distant count is approached in steps.
    """
    next_needed = np.clip(_LEAST_GROWTH * drawn, needed.min(), needed.max())
    return math.ceil(min(next_needed, max(2 * drawn, next_needed / 2), _MOST_GROWTH * drawn))
