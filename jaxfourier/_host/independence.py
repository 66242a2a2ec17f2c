"""The check that a random host function draws its noise afresh for each row.

f is evaluated on two batches, in which every row is the same point. If the answers are independent,
then the difference of any two is symmetric about 0, so its sign is a fair coin. That gives an
e-value which is valid whatever the answers' distribution: see docs/proofs.md.
"""

import math

import numpy as np

_FALSE_ALARM = 1e-6  # the chance of ever refusing a function whose noise is independent
_BETS = np.array([0.3, 0.6, 0.9])  # t in the proof: small for weak correlation, large for strong
_FAULTS = (
    "the rows of one batch share their noise, so more rows would not average it away; draw it for "
    "each row, as in rng.random(len(x)), or pass batch_size=1",
    "each batch gets the same noise as the last, so more batches would not average it away; make "
    "or seed the generator once, outside the function",
)


def log_e_values(first: np.ndarray, second: np.ndarray, ignored: float) -> np.ndarray:
    """Return log e-values, [faults, outputs, bets], from two batches of float64[rows, outputs].

    There is one for each of `_FAULTS`. If a batch's rows share noise, the differences between the
    batches tend to have one sign. If both batches get the same noise, then a difference within one
    batch, times the same difference within the other, tends to be positive. Differences under
    `ignored` count as 0.
    """
    across, within_first, within_second = (
        np.where(np.abs(gaps) < ignored, 0, gaps)
        for gaps in (first - second, first[0::2] - first[1::2], second[0::2] - second[1::2])
    )
    return np.stack([_sign_test(across), _sign_test(within_first * within_second)])


def check(total: np.ndarray) -> None:
    """Raise if `log_e_values`, summed over all pairs so far, is conclusive (Ville's inequality)."""
    for fault, each in zip(_FAULTS, total, strict=True):
        if each.max() > math.log(total.size / _FALSE_ALARM):
            raise ValueError(fault)


def _sign_test(terms: np.ndarray) -> np.ndarray:
    """[rows, outputs] -> [outputs, bets]: log e-values against the terms having fair signs."""
    lengths = np.linalg.norm(terms, axis=0)[:, None]
    z = terms.sum(axis=0)[:, None] / np.where(lengths > 0, lengths, 1)
    log_e = (_BETS * z**2 + np.log1p(-_BETS)) / 2
    # Average with 1, so that a pair with independent noise loses at most log 2, and cannot hide a
    # fault that shows at only some points.
    return np.where(lengths > 0, np.logaddexp(0, log_e) - math.log(2), 0)
