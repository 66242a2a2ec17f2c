"""An estimate's error, from leave-one-out residuals and from the weight of unqueried coalitions.

Nothing here assumes that the model is right. `pairs` is bool[pairs, n]: each smaller coalition.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from jaxfourier._estimate.shapley.index import Block, Index

_ROUNDING = 1e-13  # the relative rounding error of a sum of weights
_CHECKS = 3  # each pair beyond n counts as this many checks, so that from 1.5n all pairs count
_RULE_OF_THREE = 3  # if k random pairs all agree with a model, up to 3/k of all may not, at 95%


class Residuals(NamedTuple):
    """The odd or the even part minus a model of it, on each pair."""

    parity: int
    fitted: np.ndarray  # [pairs], for the model fitted to all pairs
    held_out: np.ndarray  # [pairs], for the model fitted to all pairs but this one


def correction(index: Index, pairs: np.ndarray, residuals: list[Residuals]) -> np.ndarray:
    """The Horvitz-Thompson estimate of the index of the game minus its model.

    The held-out residuals of each size are taken as a sample of the unqueried pairs of that size.
    Returns [3, subsets]: the estimate, its variance, and the assumed range of the unqueried
    residuals, which is twice the largest held-out one among the sizes not fully queried.
    """
    sizes = pairs.sum(axis=1)
    queried = np.bincount(sizes)[sizes] * (1 + (2 * sizes == index.n))  # coalitions, by pair
    # For each pair, the share of the coalitions of its size that were not queried.
    unqueried = 1 - queried / special.binom(index.n, sizes).round()
    # A large residual at size 0 may extend to size 1, if that has unqueried pairs.
    in_range = (unqueried > 0) | ((sizes == 0) & (np.sum(sizes == 1) < index.n))

    def of_part(block: Block, each: Residuals) -> np.ndarray:
        residual = each.held_out
        densities = block.weights.of_pair(block.weights.densities, each.parity)
        amounts = ((1 - unqueried) * each.fitted + unqueried * residual) / queried
        mean = block.total(densities, pairs, amounts)
        variance = block.total(densities**2, pairs, unqueried * (residual / queried) ** 2)
        residual_range = 2 * np.abs(residual).max(where=in_range, initial=0)
        return np.array([mean, np.maximum(variance, 0), np.full(len(mean), residual_range)])

    def of_block(block: Block) -> np.ndarray:
        relevant = [each for each in residuals if block.weights.depends_on(each.parity)]
        return np.sum([of_part(block, each) for each in relevant], axis=0)

    return np.hstack(list(map(of_block, _blocks(index, pairs))))


def unqueried_norm(index: Index, pairs: np.ndarray, power: int) -> np.ndarray:
    """For each subset, the L1 or L2 norm (`power`) of its weights on the unqueried coalitions."""

    def of_block(block: Block) -> np.ndarray:
        weights, magnitudes = block.weights, np.abs(block.weights.coalition)
        whole = np.sum(np.abs(weights.masses) * magnitudes ** (power - 1))
        queried = block.total(weights.of_pair(magnitudes**power, 1), pairs, np.ones(len(pairs)))
        return np.maximum(whole * (1 - _ROUNDING) - queried, 0) ** (1 / power)

    return np.concatenate(list(map(of_block, _blocks(index, pairs))))


def minimum_margins(index: Index, pairs: np.ndarray) -> np.ndarray:
    """How far the unqueried coalitions may move each subset's index, for payoffs of range 1."""
    # Some additive game fits any n pairs exactly, so only the pairs beyond n check the model.
    checks = min(len(pairs), 1 + _CHECKS * (len(pairs) - index.n))
    # The index's total positive weight, which is 1 for a Shapley value.
    halves = np.array([np.abs(weights.masses).sum() / 2 for weights in index.weights])
    by_sampling = _RULE_OF_THREE / checks * halves[index.sizes - 1]
    return np.minimum(by_sampling, unqueried_norm(index, pairs, 1))


def _blocks(index: Index, pairs: np.ndarray) -> Iterator[Block]:
    """Blocks sized for `Block.total`, whose arrays have about pairs · order/n cells a subset."""
    return index.blocks(1 + len(pairs) * index.order // index.n)
