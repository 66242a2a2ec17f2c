"""What the pairs say of an estimate's error, whether or not its model is right."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from jaxfourier._estimate.shapley.index import Block, Index

_ROUNDING = 1e-13  # of a sum of weights
_CHECKS = 3  # for each pair beyond n, so that all count from 1.5n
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
    left = 1 - asked / special.binom(index.n, sizes).round()
    # A jump at the ends may reach the coalitions next to them, unless those were all asked.
    counts = (left > 0) | ((sizes == 0) & (np.sum(sizes == 1) < index.n))

    def of_part(block: Block, misfit: Misfit) -> np.ndarray:
        residual = misfit.held_out
        weights = block.level.of_pair(block.level.densities, misfit.parity)
        mean = block.total(weights, pairs, ((1 - left) * misfit.fitted + left * residual) / asked)
        variance = block.total(weights**2, pairs, left * (residual / asked) ** 2)
        extent = 2 * np.abs(residual).max(where=counts, initial=0)
        return np.array([mean, np.maximum(variance, 0), np.full(len(mean), extent)])

    def of_block(block: Block) -> np.ndarray:
        read = [misfit for misfit in misfits if block.level.reads(misfit.parity)]
        return np.sum([of_part(block, misfit) for misfit in read], axis=0)

    return np.hstack(list(map(of_block, _blocks(index, pairs))))


def unasked(index: Index, pairs: np.ndarray, power: int) -> np.ndarray:
    """For each subset, the norm of its weights on the coalitions that were not asked."""

    def of_block(block: Block) -> np.ndarray:
        level, weights = block.level, np.abs(block.level.each)
        whole = np.sum(np.abs(level.masses) * weights ** (power - 1))
        asked = block.total(level.of_pair(weights**power, 1), pairs, np.ones(len(pairs)))
        return np.maximum(whole * (1 - _ROUNDING) - asked, 0) ** (1 / power)

    return np.concatenate(list(map(of_block, _blocks(index, pairs))))


def unseen(index: Index, pairs: np.ndarray) -> np.ndarray:
    """How far coalitions that no query met may move each index, for payoffs of range 1."""
    # An additive game meets any n pairs, so with few more, hardly any is a check.
    checks = min(len(pairs), 1 + _CHECKS * (len(pairs) - index.n))
    halves = np.array([np.abs(level.masses).sum() / 2 for level in index.levels])  # 1 for Shapley
    return np.minimum(_UNSEEN / checks * halves[index.sizes - 1], unasked(index, pairs, 1))


def _blocks(index: Index, pairs: np.ndarray) -> Iterator[Block]:
    """`Block.total` crosses the pairs with one subset in about n/order."""
    return index.blocks(1 + len(pairs) * index.order // index.n)
