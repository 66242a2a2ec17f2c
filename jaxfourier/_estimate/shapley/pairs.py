"""Random pairs of a coalition and its complement, stratified by size and without replacement.

A pair is stored as its smaller coalition, bool[n], and its *size* is that coalition's. Of two
halves, the one with player 0 is stored.
"""

import itertools
import math

import numpy as np

from jaxfourier._kernels import bits

_ENUMERATE = 4  # list all pairs of a size if there are at most this times as many as are wanted
_LEAST_BLOCKS = 4  # coalitions cut from one permutation; fewer would be nearly complementary
_SURPLUS = 32  # 2n random pairs plus this many have full rank, but for a tiny chance


def draw(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """bool[count, n]: distinct pairs of rank n, sorted by size, so the empty coalition is first.

    `weights`, [n + 1], is in proportion to the share wanted for each size of coalition.
    """
    n = len(weights) - 1
    while True:
        counts = _counts(weights, count, rng)
        pairs = np.concatenate([_of_size(n, size, m, rng) for size, m in enumerate(counts) if m])
        if spans(pairs):
            return pairs
        weights = weights * np.where(np.arange(n + 1) == 1, 2, 1)  # the singletons have rank n


def spans(pairs: np.ndarray) -> bool:
    """Whether these pairs determine an additive game: whether their signs have rank n."""
    count, n = pairs.shape
    return count >= 2 * n + _SURPLUS or np.linalg.matrix_rank(1.0 - 2 * pairs) == n


def first_incomplete_size(weights: np.ndarray, count: int) -> int:
    """The smallest size of which `draw` does not take every pair."""
    wanted, available = _allocation(weights, count)
    return int(np.argmin(np.r_[wanted >= available, False]))


def _population(n: int, size: int) -> int:
    """The number of pairs of this size."""
    return math.comb(n, size) // (2 if 2 * size == n else 1)


def _allocation(weights: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """For each size to n/2, the fractional number of pairs to draw, and the number available.

    A size with fewer pairs than its share gives them all, and the other sizes share the rest.
    """
    n = len(weights) - 1
    sizes = np.arange(n // 2 + 1)
    available = np.array([min(_population(n, size), count) for size in sizes.tolist()])
    weights, is_complete = (weights + weights[::-1])[sizes] / (1 + (2 * sizes == n)), sizes == 0
    while True:
        each = (count - available[is_complete].sum()) / (weights[~is_complete].sum() or 1)
        wanted = np.where(is_complete, available, each * weights)
        if not (wanted > available).any():
            return wanted, available
        is_complete |= wanted > available


def _counts(weights: np.ndarray, count: int, rng: np.random.Generator) -> list[int]:
    """The pairs to draw of each size. Systematic rounding, by one random offset, keeps the sum."""
    edges = np.floor(np.cumsum(_allocation(weights, count)[0]) + rng.uniform(0.01, 0.99))
    return np.diff(edges, prepend=0).astype(int).tolist()


def _of_size(n: int, size: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """bool[count, n]: distinct random pairs of one size."""
    masks, population = np.zeros((count, n), bool), _population(n, size)
    if population <= _ENUMERATE * count:
        # Of two halves, the one that holds player 0 comes first.
        listed = list(itertools.islice(itertools.combinations(range(n), size), population))
        members = rng.permutation(np.array(listed, int).reshape(population, size))[:count]
        np.put_along_axis(masks, members, True, axis=1)
        return masks
    masks = masks[:0]
    while len(masks) < count:
        masks = np.concatenate([masks, _blocks(n, size, count - len(masks), rng)])
        masks = masks == masks[:, :1] if 2 * size == n else masks
        firsts = np.unique(bits.pack_masks(masks), axis=0, return_index=True)[1]
        masks = masks[np.sort(firsts)]
    return masks


def _blocks(n: int, size: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """bool[count, n]: random permutations cut into coalitions, so that players appear evenly."""
    each = n // size if _LEAST_BLOCKS * size <= n else 1
    labels = np.tile(np.arange(n, dtype=np.int16) // size, (-(-count // each), 1))
    blocks = rng.permuted(labels, axis=1)[:, None] == np.arange(min(each, count))[:, None]
    return blocks.reshape(-1, n)[:count]
