"""The descents that can follow a survey: how far to fold its hash, and how much code to read."""

import math
from collections.abc import Iterator

import numpy as np

from jaxfourier._search.hashed import codes, convolutional
from jaxfourier._search.hashed.actions import Descent
from jaxfourier._search.hashed.codes import Code
from jaxfourier._search.hashed.view import View

_HOPE = 1.5  # a descent can go on, so it may start with this much less than it needs
_MISJUDGED = 1.6  # a survey's 32 shifts may be wrong about a bucket's noise by this factor
_FURTHER = 1.2  # times the shifts, which cuts a code's errors about tenfold


def options(view: View) -> Iterator[tuple[Descent, np.ndarray]]:
    """Each descent that may come next, and which of the dominated buckets it should read.

    The shortcut goes first, and whole subsets are read only if that has found nothing.
    """
    buckets, room, last = view.buckets.dominated, view.room, view.descent
    if not len(buckets.live) or view.coded:
        return
    if last is not None:
        yield from _further(view, last)
        if view.read or not last.code.low_degree:
            return
    is_shortcut = last is None and codes.has_shortcut(room.n)
    prefixes = (Code.shortcut(room.n) if is_shortcut else Code(room.n, buckets.b)).prefixes()
    faintest = prefixes[-1].snr
    least = np.array([max(code.snr / _HOPE, faintest) for code in prefixes])[:, None]
    for folds, snr in buckets.folding(room.least_bits):
        b = buckets.b - len(folds)
        if snr.max() < faintest:
            return
        if b < room.most_bits or b == room.least_bits:  # its table lies beside the survey's
            yield from zip((Descent(c, b, folds) for c in prefixes), snr >= least, strict=True)


def _further(view: View, last: Descent) -> Iterator[tuple[Descent, np.ndarray]]:
    """More of the last descent's code, if noise may be why it left the loudest bucket unread."""
    buckets, most = view.buckets.dominated, last.code.with_parts(convolutional.PARTS).tables
    code = last.code._replace(tables=min(math.ceil(_FURTHER * last.code.tables), most))
    margins = buckets.clarity / 2 ** len(last.folds) / code.snr
    is_near = (margins >= 1 / _MISJUDGED) & (margins <= _MISJUDGED)
    # A shortcut that read nothing may have met a long subset, so it goes on only while it is short.
    is_doubtful = code.low_degree and not view.read and 2 * code.shifts > code.n
    is_loudest = math.sqrt(buckets.power[is_near].max(initial=0)) >= view.buckets.largest
    if code != last.code and is_loudest and not is_doubtful:
        yield last._replace(code=code, done=last.code.tables), is_near


def blind(view: View, coefficient: float, spendable: float) -> Descent | None:
    """For such a coefficient in any live bucket, in the half of a table that there is room for."""
    buckets, room = view.buckets, view.room
    if view.descent is not None or buckets.b == room.least_bits:
        return None
    noise, prefixes = 2 * buckets.noise, Code(room.n, buckets.b).prefixes()
    code = next((code for code in prefixes if code.snr * noise <= coefficient**2), prefixes[-1])
    descent = Descent(code, buckets.b - 1, (0,))
    return descent if descent.queries <= spendable else None
