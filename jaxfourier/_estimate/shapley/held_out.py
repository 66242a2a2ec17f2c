"""What the pairs say of an estimate's error, whether or not its model is right."""

from collections.abc import Iterator

import numpy as np
from scipy import special

from jaxfourier._estimate.shapley.index import Block, Index

_UNSEEN = 3  # if k random pairs all agree with a model, up to 3/k of all may not, at 95%


def correction(index: Index, pairs: np.ndarray, residuals: dict[int, np.ndarray]) -> np.ndarray:
    """The index of what a model misses on the coalitions not asked, by Horvitz and Thompson.

    Each held-out residual stands for its share of the pairs of its size. The rows are the estimate,
    its variance, and the range of the residuals that count.
    """
    sizes = pairs.sum(axis=1)
    asked = np.bincount(sizes)[sizes] * (1 + (2 * sizes == index.n))  # coalitions of a pair's size
    unasked = 1 - asked / special.binom(index.n, sizes).round()

    def of_part(block: Block, parity: int, residual: np.ndarray) -> np.ndarray:
        weights = block.level.of_pair(block.level.densities, parity)
        mean = block.total(weights, pairs, unasked * residual / asked)
        variance = block.total(weights**2, pairs, unasked * (residual / asked) ** 2)
        extent = 2 * np.abs(residual).max(where=unasked > 0, initial=0)
        return np.array([mean, np.maximum(variance, 0), np.full(len(mean), extent)])

    return np.hstack(
        [
            sum(of_part(block, *part) for part in residuals.items() if block.level.reads(part[0]))
            for block in _blocks(index, pairs)
        ]
    )


def unseen(index: Index, pairs: np.ndarray, checks: int) -> np.ndarray:
    """How far coalitions that so many checks missed may move each index, for a range of 1."""

    def of_block(block: Block) -> np.ndarray:
        level = block.level
        whole = np.abs(level.masses).sum()  # 2 for a Shapley value
        asked = block.total(level.of_pair(np.abs(level.each), 1), pairs, np.ones(len(pairs)))
        return np.clip(whole - asked, 0, _UNSEEN / checks * whole / 2)

    return np.concatenate(list(map(of_block, _blocks(index, pairs))))


def _blocks(index: Index, pairs: np.ndarray) -> Iterator[Block]:
    """`Block.total` crosses the pairs with one subset in about n/order."""
    return index.blocks(1 + len(pairs) * index.order // index.n)
