"""What the pairs say of an estimate's error, whether or not its model is right."""

import numpy as np
from scipy import special

from jaxfourier._estimate.shapley.index import Block

_UNSEEN = 3  # if k random pairs all agree with a model, up to 3/k of all may not, at 95%


def correction(
    block: Block, pairs: np.ndarray, residuals: dict[int, np.ndarray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The index of what a model misses on the coalitions not asked, by Horvitz and Thompson.

    Each held-out residual stands for its share of the pairs of its size. With the estimate come its
    variance, and the range of the residuals that count.
    """
    n, sizes = pairs.shape[1], pairs.sum(axis=1)
    asked = np.bincount(sizes)[sizes] * (1 + (2 * sizes == n))  # coalitions of each pair's size
    unasked = np.maximum(1 - asked / special.binom(n, sizes), 0)
    mean, variance, extent = np.zeros((3, len(block.subsets)))
    for parity, residual in residuals.items():
        if block.level.reads(parity):
            weights = block.lookup(block.level.of_pair(block.level.densities, parity), pairs)
            mean += unasked * residual / asked @ weights
            variance += unasked * (residual / asked) ** 2 @ np.square(weights)
            extent += 2 * np.abs(residual).max(where=unasked > 1e-9, initial=0)
    return mean, variance, extent


def unseen(block: Block, pairs: np.ndarray, checks: int) -> np.ndarray:
    """How far coalitions that so many checks missed may move each index, for a range of 1."""
    level = block.level
    whole = np.abs(level.masses).sum()  # 2 for a Shapley value
    asked = block.lookup(level.of_pair(np.abs(level.each), 1), pairs).sum(axis=0)
    return np.clip(whole - asked, 0, _UNSEEN / checks * whole / 2)
