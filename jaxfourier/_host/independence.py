"""The check that a random host function draws its noise afresh for each row.

One point fills two batches. If the answers are independent, then swapping two of them changes
nothing, which gives a test that is exact whatever their distribution: see docs/proofs.md.
"""

import math

import numpy as np

_FALSE_ALARM = 1e-6  # the chance of ever refusing a function whose noise is sound
_STAKES = np.array([0.3, 0.6, 0.9])  # from rows that lean together to rows that all agree
_FAULTS = (
    "the rows of one batch share their noise, so more rows would not average it away; draw it for "
    "each row, as in rng.random(len(x)), or pass batch_size=1",
    "each batch gets the same noise as the last, so more batches would not average it away; make "
    "or seed the generator once, outside the function",
)


def evidence(first: np.ndarray, second: np.ndarray, least: float) -> np.ndarray:
    """From two batches, float64[rows, outputs], the log of an e-value: [faults, outputs, stakes].

    Shared noise gives the rows' differences one sign. Repeated noise does so to the products of the
    differences within each batch. Those under `least` are too small to matter, and count as none.
    """
    across, within_first, within_second = (
        np.where(np.abs(gaps) < least, 0, gaps)
        for gaps in (first - second, first[0::2] - first[1::2], second[0::2] - second[1::2])
    )
    return np.stack([_of_signs(across), _of_signs(within_first * within_second)])


def check(total: np.ndarray) -> None:
    """Raise if the `evidence`, summed over all pairs of batches so far, is conclusive."""
    for fault, each in zip(_FAULTS, total, strict=True):
        if each.max() > math.log(total.size / _FALSE_ALARM):
            raise ValueError(fault)


def _of_signs(terms: np.ndarray) -> np.ndarray:
    """Evidence that the terms do not have fair signs."""
    lengths = np.linalg.norm(terms, axis=0)[:, None]
    z = terms.sum(axis=0)[:, None] / np.where(lengths > 0, lengths, 1)
    staked = (_STAKES * z**2 + np.log1p(-_STAKES)) / 2
    # Half is kept back, so that pairs with sound noise cannot hide those without.
    return np.where(lengths > 0, np.logaddexp(0, staked) - math.log(2), 0)
