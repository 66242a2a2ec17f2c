"""The descents that can follow a survey: how far to coarsen its hash, and how much code to read."""

import math
from collections.abc import Iterator

import numpy as np

from jaxfourier._search.hashed import codes, convolutional
from jaxfourier._search.hashed.actions import Descent
from jaxfourier._search.hashed.codes import Code
from jaxfourier._search.hashed.summary import Summary

# A descent can be extended, so it may start at a signal-to-noise ratio this many times too low.
_OPTIMISM = 1.5
_SNR_ERROR = 1.6  # the factor by which a survey's 32 shifts may misjudge that ratio
_EXTENSION = 1.2  # an extension multiplies the shifts by this, which cuts errors about tenfold


def options(summary: Summary) -> Iterator[tuple[Descent, np.ndarray]]:
    """Yield each descent that may come next, with a mask of the dominated buckets it should read.

    Where n allows the BCH code, that goes first. Whole subsets are read only if it finds nothing.
    """
    buckets, sizes, last = summary.buckets.dominated, summary.sizes, summary.descent
    if not len(buckets.live) or summary.coded:
        return
    if last is not None:
        yield from _extension(summary, last)
        if summary.decoded_energy or not last.code.low_degree:
            return
    tries_bch = last is None and codes.uses_bch(sizes.n)
    prefixes = (Code.for_low_degree(sizes.n) if tries_bch else Code(sizes.n, buckets.b)).prefixes()
    lowest = prefixes[-1].required_snr
    needed = np.array([max(code.required_snr / _OPTIMISM, lowest) for code in prefixes])[:, None]
    for merges, snr in buckets.coarsenings(sizes.least_bits):
        b = buckets.b - len(merges)
        if snr.max() < lowest:
            return
        if b < sizes.most_bits or b == sizes.least_bits:  # the survey's table stays in memory too
            yield from zip((Descent(c, b, merges) for c in prefixes), snr >= needed, strict=True)


def _extension(summary: Summary, last: Descent) -> Iterator[tuple[Descent, np.ndarray]]:
    """Yield more of the last descent's code, for the buckets that noise may have kept unread."""
    most = last.code.with_parts(convolutional.PARTS).tables
    code = last.code._replace(tables=min(math.ceil(_EXTENSION * last.code.tables), most))
    margins = summary.buckets.dominated.corrected_snr / 2 ** len(last.merges) / code.required_snr
    is_borderline = (margins >= 1 / _SNR_ERROR) & (margins <= _SNR_ERROR)
    # If the BCH code has read nothing, the subsets may be long. So it stops at n/2 shifts, which
    # saves a tenth of the queries on a long parity under noise.
    seems_long = code.low_degree and not summary.decoded_energy and 2 * code.shifts > code.n
    if code != last.code and not seems_long:
        yield last._replace(code=code, done=last.code.tables), is_borderline


def of_all_live(summary: Summary, coefficient: float, spendable: float) -> Descent | None:
    """A descent that would read such a coefficient from any live bucket, dominated or not.

    It is for a survey that fills the memory, so it coarsens the hash by one bit to fit beside it.
    Returns None if this hash has had a descent, or if the budget is too short.
    """
    buckets, sizes = summary.buckets, summary.sizes
    if summary.descent is not None or buckets.b == sizes.least_bits:
        return None
    noise, prefixes = 2 * buckets.noise, Code(sizes.n, buckets.b).prefixes()
    code = next((c for c in prefixes if c.required_snr * noise <= coefficient**2), prefixes[-1])
    descent = Descent(code, buckets.b - 1, (0,))
    return descent if descent.queries <= spendable else None
