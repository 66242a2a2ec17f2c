"""Choosing pairs: of the sizes on which an index has its weight, and there the most telling.

The choice reads no answer, so all outputs share it.
"""

import functools
from typing import NamedTuple

import numpy as np
from scipy import linalg

from jaxfourier._core import indices
from jaxfourier._estimate.shapley import evidence, pairs
from jaxfourier._estimate.shapley.index import Index

_MOST_PAIRS, _MOST_PLAYERS = 2560, 256  # for the process, whose time is cubic in both
_OUTWEIGHED = 16  # from this many times its pairs, a regression on all does as well without it
_CANDIDATES, _LEAST_POOL = 6, 1000  # for each pair that is chosen
_FOR_SINGLES = 4  # pairs for each player, from which each is asked alone, where games often jump
_EVENLY = 0.1  # of the pairs go to all sizes alike, whatever the index
_ROUNDS, _LEAST_BATCH = 12, 64  # a round takes products of matrices, and then steps on vectors


class Selection(NamedTuple):
    """The pairs to ask."""

    pairs: np.ndarray  # bool[count, n], with the empty coalition first
    for_process: np.ndarray  # the rows that it is fitted to. If not all, the pairs are random.


def choose(index: Index, count: int, rng: np.random.Generator) -> Selection:
    """`count` pairs: the most telling, or random ones past the process's limits."""
    n = index.n
    weights = (1 - _EVENLY) * index.by_size + _EVENLY / n
    draw, taken = functools.partial(pairs.draw, weights, rng=rng), min(count, _MOST_PAIRS)
    if n > _MOST_PLAYERS or count > _OUTWEIGHED * _MOST_PAIRS:
        return Selection(draw(count), np.zeros(0, int))
    # Shapley's values are no guide to Banzhaf's middle sizes, or to a Möbius coefficient's few.
    is_local = not index.levels[0].masses[2:].any()
    if is_local or not indices.most_that_add_up(index.name, index.order):
        return Selection(draw(count), np.linspace(0, count - 1, taken).round().astype(int))
    whole = max(pairs.filled(weights, taken), 1 + (taken >= _FOR_SINGLES * n))
    if count > taken:
        sizes = (drawn := draw(count)).sum(axis=1)
        places = np.arange(count) - np.searchsorted(sizes, sizes)  # each within its size
        pool = np.sort(np.argsort(places, kind="stable")[: _CANDIDATES * taken])
        return Selection(drawn, pool[_most_telling(drawn[pool], whole, taken, rng)])
    drawn = draw(min(2 ** (n - 1), max(_LEAST_POOL, _CANDIDATES * count)))
    best = drawn[_most_telling(drawn, whole, count, rng)]
    return Selection(best if pairs.spans(best) else draw(count), np.arange(count))


def _most_telling(pool: np.ndarray, whole: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Rows of a pool that is in order of size: all of the sizes under `whole`, and then one by one
    that which cuts the Shapley values' variance most. A round sees new ones, and the last's best.
    """
    n = pool.shape[1]
    usual = evidence.usual(n)
    x = 1.0 - 2 * pool
    (players,) = Index("shapley", 1, n).blocks(1)
    with_values = usual.with_indices(x, players) - 2 * usual.lowest * x
    sure = int((pool.sum(axis=1) < whole).sum())
    rounds = min(_ROUNDS, -(-count // _LEAST_BATCH))
    arrivals = np.array_split(sure + rng.permutation(len(pool) - sure), rounds)
    quotas = map(len, np.array_split(range(count - sure), rounds))
    # Those chosen so far: their covariance's factor, and what they tell of the values.
    chosen, factor, told = np.zeros(0, int), np.zeros((0, 0)), np.zeros((0, n))
    waiting = np.arange(sure)
    for new, quota in zip(arrivals, quotas, strict=True):
        seen = np.r_[waiting, new]
        additive = usual.lowest * x[seen]
        before = usual.covariance(x[chosen], x[seen]) + x[chosen] @ additive.T
        before = linalg.solve_triangular(factor, before, lower=True, check_finite=False)
        covariance = usual.among(x[seen]) + x[seen] @ additive.T - before.T @ before
        left = with_values[seen] - before.T @ told
        forced = 0 if len(chosen) else sure
        steps = forced + quota
        picks, rows, gains, merits = _greedy(covariance, left, steps, forced)
        factor = np.block(
            [
                [factor, np.zeros((len(chosen), steps))],
                [before[:, picks].T, np.tril(rows[:, picks].T)],
            ]
        )
        chosen, told = np.r_[chosen, seen[picks]], np.r_[told, gains]
        waiting = seen[np.argsort(-merits)[: min(steps, len(seen) - steps)]]
    return chosen


def _greedy(
    covariance: np.ndarray, with_values: np.ndarray, steps: int, forced: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """A pivoted Cholesky factorisation: its pivots, its rows, their values, and each merit."""
    picks, rows = np.zeros(steps, int), np.zeros((steps, len(covariance)))
    gains, variances = np.zeros((steps, with_values.shape[1])), np.diag(covariance).copy()
    lengths = np.square(with_values).sum(axis=1)  # of what each would still tell
    for step in range(steps):
        picks[step] = pick = step if step < forced else np.argmax(lengths / variances)
        earlier, spread = rows[:step, pick], np.sqrt(variances[pick])
        row = (covariance[pick] - earlier @ rows[:step]) / spread
        gain = (with_values[pick] - earlier @ gains[:step]) / spread
        along = with_values @ gain - (gains[:step] @ gain) @ rows[:step]
        lengths += row * (row * (gain @ gain) - 2 * along)
        rows[step], gains[step] = row, gain
        variances -= row**2
        lengths[pick], variances[pick] = -np.inf, 1
    return picks, rows, gains, lengths / variances
