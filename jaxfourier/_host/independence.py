"""The check that a random host function draws its noise afresh for each row.

One point is asked in several batches. If the answers are independent, every arrangement of them is
equally likely, which gives a test that is exact whatever their distribution: see docs/proofs.md.
"""

import math

import numpy as np
from scipy.special import betaln, logsumexp

from jaxfourier._core.randomness import Stream
from jaxfourier._host.repeats import Ask
from jaxfourier._kernels import bits

_POINTS, _ROWS = 4, 8  # noise may spare some points; eight equal answers are seldom chance
_SCANNED, _SCANS = 16, 8  # if all the noise is one fair coin, it hides from these once in 128
_MOST_BATCHES, _LEAST_BATCHES = 20, 4  # for each point, counting the scans
_BUDGET_SHARE = 1 / 8  # the most that the check takes, so that a small budget still buys a result
_FALSE_ALARM = 1e-6  # the chance of refusing a function whose noise is sound
_COHESIONS = np.array([0.1, 2.0, 10.0])  # from rows that all agree to rows that lean together


def check(ask: Ask, n: int, spare: float, stream: Stream) -> bool:
    """Raise if the rows of a batch share their noise, or if each batch repeats the last one's."""
    batches = int(min(_MOST_BATCHES, _BUDGET_SHARE * min(spare, 2**30) / (_POINTS * _ROWS)))
    if not batches:
        return False
    points = stream.words(_SCANNED, bits.word_count(n))
    if batches == _MOST_BATCHES:  # look for the points that have noise
        batches -= _SCANS * _SCANNED // (_POINTS * _ROWS)
        varies = np.ptp([ask(points) for _ in range(_SCANS)], axis=0) > 0
        points = points[np.argsort(-varies.sum(axis=1), kind="stable")]
    points = points[:_POINTS]
    answers = np.array([[ask(np.tile(p, (_ROWS, 1))) for _ in range(batches)] for p in points])
    middle = np.median(answers, axis=(1, 2), keepdims=True)
    over, under = answers > middle, answers < middle
    # Where many answers tie at the median, the fuller side says more.
    flags = np.where(_count(over) >= _count(under), over, under)
    limit = math.log(2 * flags.shape[-1] / _FALSE_ALARM)
    if _evidence(flags).max() > limit:
        raise ValueError(
            "the rows of one batch share their noise, so more rows would not average it away; "
            "draw it for each row, as in rng.random(len(x)), or pass batch_size=1"
        )
    if _evidence(flags.swapaxes(1, 2)).max() > limit:
        raise ValueError(
            "each batch gets the same noise as the last, so more batches would not average it "
            "away; make or seed the generator once, outside the function"
        )
    return batches >= _LEAST_BATCHES


def _count(flags: np.ndarray) -> np.ndarray:
    return flags.sum(axis=(1, 2), keepdims=True)


def _evidence(flags: np.ndarray) -> np.ndarray:
    """bool[points, groups, members, outputs] -> for each output, the log of an e-value.

    It is the chance of the flags if each group had a rate of its own, over their chance if they
    were dealt at random.
    """
    _, groups, members, _ = flags.shape
    cells, counts, total = groups * members, flags.sum(axis=2, keepdims=True), _count(flags)
    rate = (total + 0.5) / (cells + 1)
    a, b = (_COHESIONS[None, None, :, None] * share for share in (rate, 1 - rate))
    grouped = (betaln(counts + a, members - counts + b) - betaln(a, b)).sum(axis=1)
    dealt = (betaln(total + 1, cells - total + 1) + math.log(cells + 1))[:, 0]
    # Mixing in a ratio of 1 keeps a point with sound noise from hiding one without.
    ratios = np.concatenate([grouped - dealt, np.zeros_like(dealt)], axis=1)
    return (logsumexp(ratios, axis=1) - math.log(ratios.shape[1])).sum(axis=0)
