"""What the pairs say of an estimate's error, whether or not its model is right."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from jaxfourier._estimate.shapley.index import Block, Index

_UNSEEN = 3  # if k random pairs all agree with a model, up to 3/k of all may not, at 95%


class Misfit(NamedTuple):
    """By how much the odd or the even part differs from a model of it, on each pair."""

    parity: int
    fitted: np.ndarray
    held_out: np.ndarray  # from the model that all the other pairs give


def correction(index: Index, pairs: np.ndarray, misfits: list[Misfit]) -> np.ndarray:
    """The index of what a model misses, by Horvitz and Thompson.

    A pair's held-out residual stands for its share of those of its size that were not asked. The
    rows are the estimate, its variance, and the range of the residuals that count.
    """
    sizes = pairs.sum(axis=1)
    asked = np.bincount(sizes)[sizes] * (1 + (2 * sizes == index.n))  # coalitions of a pair's size
    unasked = 1 - asked / special.binom(index.n, sizes).round()
    # A jump at the ends may reach the coalitions next to them, unless those were all asked.
    counts = (unasked > 0) | ((sizes == 0) & (np.sum(sizes == 1) < index.n))

    def of_part(block: Block, misfit: Misfit) -> np.ndarray:
        weights, residual = (
            block.level.of_pair(block.level.densities, misfit.parity),
            misfit.held_out,
        )
        mean = block.total(
            weights, pairs, ((1 - unasked) * misfit.fitted + unasked * residual) / asked
        )
        variance = block.total(weights**2, pairs, unasked * (residual / asked) ** 2)
        extent = 2 * np.abs(residual).max(where=counts, initial=0)
        return np.array([mean, np.maximum(variance, 0), np.full(len(mean), extent)])

    def of_block(block: Block) -> np.ndarray:
        read = [misfit for misfit in misfits if block.level.reads(misfit.parity)]
        return np.sum([of_part(block, misfit) for misfit in read], axis=0)

    return np.hstack(list(map(of_block, _blocks(index, pairs))))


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
