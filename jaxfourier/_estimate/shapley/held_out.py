"""What the pairs say of an estimate's error, whether or not its model is right."""

import numpy as np
from scipy import special

from jaxfourier._estimate.shapley.index import Block

_UNSEEN = 3  # if k random pairs all agree with a model, up to 3/k of all may not, at 95%


def correction(
    block: Block, pairs: np.ndarray, residuals: dict[int, np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The index of what a model misses on the coalitions not asked, and that estimate's variance.

    It is Horvitz and Thompson's, with each held-out residual standing for its share of its size.
    """
    n, sizes = pairs.shape[1], pairs.sum(axis=1)
    asked = np.bincount(sizes)[sizes] * (1 + (2 * sizes == n))  # coalitions of each pair's size
    unasked = np.maximum(1 - asked / special.binom(n, sizes), 0)
    mean, variance = np.zeros((2, len(block.subsets)))
    for parity, residual in residuals.items():
        if block.level.reads(parity):
            weights = block.lookup(block.level.of_pair(block.level.densities, parity), pairs)
            mean += unasked * residual / asked @ weights
            variance += unasked * (residual / asked) ** 2 @ np.square(weights)
    return mean, variance


def unseen(block: Block, pairs: np.ndarray) -> np.ndarray:
    """How far coalitions that no query met may move each index, in units of the payoffs' range."""
    level = block.level
    whole = np.abs(level.masses).sum()  # 2 for a Shapley value
    asked = block.lookup(level.of_pair(np.abs(level.each), 1), pairs).sum(axis=0)
    return np.clip(whole - asked, 0, _UNSEEN / len(pairs) * whole / 2)
