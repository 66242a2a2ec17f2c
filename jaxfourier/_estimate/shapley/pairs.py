"""Random pairs of a coalition and its complement. A pair is named by its smaller side."""

import itertools
import math

import numpy as np

from jaxfourier._kernels import bits

_LISTED = 4  # a size with at most this many times the pairs wanted is listed, and drawn from
_BLOCKS = 4  # with fewer blocks to an order, they would be nearly each other's complements
_SURE = 32  # this many pairs beyond 2n tell all additive games apart, but for a tiny chance


def draw(weights: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """bool[count, n]: distinct pairs, by a weight for each size up to n, the empty one first."""
    n = len(weights) - 1
    while True:
        shares = _shares(weights, count, rng)
        pairs = np.concatenate([_of_size(n, size, m, rng) for size, m in enumerate(shares) if m])
        if spans(pairs):
            return pairs
        weights = weights * np.where(np.arange(n + 1) == 1, 2, 1)  # the players alone always span


def spans(pairs: np.ndarray) -> bool:
    """Whether no two additive games agree on these pairs."""
    count, n = pairs.shape
    return count >= 2 * n + _SURE or np.linalg.matrix_rank(1.0 - 2 * pairs) == n


def filled(weights: np.ndarray, count: int) -> int:
    """The smallest size of which `draw` does not take every pair."""
    wanted, room = _wanted(weights, count)
    return int(np.argmin(np.r_[wanted >= room, False]))


def _distinct(masks: np.ndarray) -> np.ndarray:
    """The first row of each kind, in order."""
    packed = bits.pack_masks(masks)
    return np.sort(np.unique(packed.view(f"V{4 * packed.shape[1]}"), return_index=True)[1])


def _population(n: int, size: int) -> int:
    return math.comb(n, size) // (2 if 2 * size == n else 1)


def _wanted(weights: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Of each size, and how many it has. One with too few gives all, and the rest is shared."""
    n = len(weights) - 1
    sizes = np.arange(n // 2 + 1)
    room = np.array([min(_population(n, size), count) for size in sizes.tolist()])
    weights, is_whole = (weights + weights[::-1])[sizes] / (1 + (2 * sizes == n)), sizes == 0
    while True:
        each = (count - room[is_whole].sum()) / (weights[~is_whole].sum() or 1)
        wanted = np.where(is_whole, room, each * weights)
        if not (wanted > room).any():
            return wanted, room
        is_whole |= wanted > room


def _shares(weights: np.ndarray, count: int, rng: np.random.Generator) -> list[int]:
    """One random offset rounds them all, and keeps their sum."""
    edges = np.floor(np.cumsum(_wanted(weights, count)[0]) + rng.uniform(0.01, 0.99))
    return np.diff(edges, prepend=0).astype(int).tolist()


def _of_size(n: int, size: int, count: int, rng: np.random.Generator) -> np.ndarray:
    masks, population = np.zeros((count, n), bool), _population(n, size)
    if population <= _LISTED * count:
        # Of two halves, the one that holds player 0 comes first.
        listed = list(itertools.islice(itertools.combinations(range(n), size), population))
        members = rng.permutation(np.array(listed, int).reshape(population, size))[:count]
        np.put_along_axis(masks, members, True, axis=1)
        return masks
    masks = masks[:0]
    while len(masks) < count:
        masks = np.concatenate([masks, _blocks(n, size, count - len(masks), rng)])
        masks = masks == masks[:, :1] if 2 * size == n else masks
        masks = masks[_distinct(masks)]
    return masks


def _blocks(n: int, size: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Random orders of the players, cut into blocks, so that all appear about as often."""
    each = n // size if _BLOCKS * size <= n else 1
    places = np.tile(np.arange(n, dtype=np.int16) // size, (-(-count // each), 1))
    blocks = rng.permuted(places, axis=1)[:, None] == np.arange(min(each, count))[:, None]
    return blocks.reshape(-1, n)[:count]
