"""Choosing the pairs to query.

Coalition sizes are sampled in proportion to the index's weight on them. For indices that weigh
sizes as Shapley's does, pairs are then picked greedily from a random pool, each to reduce the
posterior variance of the Shapley values most (an A-optimal design). The choice depends on no
payoff, so all outputs share it.
"""

import functools
from typing import NamedTuple

import numpy as np
from scipy import linalg

from jaxfourier._core import interaction_indices
from jaxfourier._estimate.shapley import likelihood, pairs
from jaxfourier._estimate.shapley.index import Index

_MOST_PROCESS_PAIRS, _MOST_PROCESS_PLAYERS = 2560, 256  # the process's time is cubic in both
# The rest were tuned on bench/cases/games.py.
_REGRESSION_ONLY = 16  # with this many times its limit of pairs, the process no longer helps
_CANDIDATES, _LEAST_POOL = 6, 1000  # the pool's pairs for each one chosen, and its least size
_FOR_SINGLETONS = 4  # from this times n pairs, all singletons are queried: games often jump there
_UNIFORM_SHARE = 0.1  # the share of pairs spread evenly over the sizes, whatever the index
# The greedy choice takes the pool in rounds, to keep its matrices small: one round for each
# _BATCH pairs to choose, up to _ROUNDS rounds.
_ROUNDS, _BATCH = 12, 64


class Selection(NamedTuple):
    """The pairs to query, and the ones to which the Gaussian process is fitted.

    If the process does not get them all, the regression is fitted too. `pairs` is then a random
    sample of each size, as the regression requires.
    """

    pairs: np.ndarray  # bool[count, n], with the empty coalition first
    for_process: np.ndarray  # int[k], rows of `pairs`


def choose(index: Index, count: int, rng: np.random.Generator) -> Selection:
    """`count` pairs: the most informative, or random ones beyond the process's limits."""
    n = index.n
    weights = (1 - _UNIFORM_SHARE) * index.by_size + _UNIFORM_SHARE / n
    draw, taken = functools.partial(pairs.draw, weights, rng=rng), min(count, _MOST_PROCESS_PAIRS)
    if n > _MOST_PROCESS_PLAYERS or count > _REGRESSION_ONLY * _MOST_PROCESS_PAIRS:
        return Selection(draw(count), np.zeros(0, int))
    # The greedy choice serves Shapley values. It does not suit a Banzhaf index, whose weight is on
    # the middle sizes, or an index that, like Möbius's, values a player by its singleton alone.
    is_local = not index.weights[0].masses[2:].any()
    if is_local or not interaction_indices.efficient_order(index.name, index.order):
        return Selection(draw(count), np.linspace(0, count - 1, taken).round().astype(int))
    complete = max(pairs.first_incomplete_size(weights, taken), 1 + (taken >= _FOR_SINGLETONS * n))
    if count > taken:  # all are random, and the process gets the most informative of them
        sizes = (drawn := draw(count)).sum(axis=1)
        ranks = np.arange(count) - np.searchsorted(sizes, sizes)  # among the pairs of one size
        pool = np.sort(np.argsort(ranks, kind="stable")[: _CANDIDATES * taken])
        return Selection(drawn, pool[_most_informative(drawn[pool], complete, taken, rng)])
    drawn = draw(min(2 ** (n - 1), max(_LEAST_POOL, _CANDIDATES * count)))
    best = drawn[_most_informative(drawn, complete, count, rng)]
    return Selection(best if pairs.spans(best) else draw(count), np.arange(count))


def _most_informative(
    pool: np.ndarray, complete: int, count: int, rng: np.random.Generator
) -> np.ndarray:
    """int[count], rows of a `pool` of pairs that is sorted by size.

    All pairs of sizes under `complete` come first. Each further pair is the one that most reduces
    the total variance of the Shapley values, under `likelihood.default_process`. A round chooses
    among a new part of the pool and the best pairs that the round before left over.
    """
    n = pool.shape[1]
    prior = likelihood.default_process(n)
    x = 1.0 - 2 * pool
    (players,) = Index("shapley", 1, n).blocks(1)
    with_values = prior.index_covariance(x, players) - 2 * prior.lowest_degree * x
    required = int((pool.sum(axis=1) < complete).sum())
    rounds = min(_ROUNDS, -(-count // _BATCH))
    arrivals = np.array_split(required + rng.permutation(len(pool) - required), rounds)
    quotas = map(len, np.array_split(range(count - required), rounds))
    # The pairs chosen so far, the Cholesky factor L of their covariance, and L^-1 times their
    # covariance with the Shapley values.
    chosen, factor, whitened = np.zeros(0, int), np.zeros((0, 0)), np.zeros((0, n))
    left_over = np.arange(required)
    for new, quota in zip(arrivals, quotas, strict=True):
        candidates = np.r_[left_over, new]
        # Condition the candidates' covariances, mutual and with the values, on the chosen pairs.
        additive = prior.lowest_degree * x[candidates]
        with_chosen = prior.covariance(x[chosen], x[candidates]) + x[chosen] @ additive.T
        with_chosen = linalg.solve_triangular(factor, with_chosen, lower=True, check_finite=False)
        covariance = (
            prior.among(x[candidates]) + x[candidates] @ additive.T - with_chosen.T @ with_chosen
        )
        conditional = with_values[candidates] - with_chosen.T @ whitened
        forced = 0 if len(chosen) else required
        steps = forced + quota
        picks, rows, gains, reductions = _greedy(covariance, conditional, steps, forced)
        factor = np.block(
            [
                [factor, np.zeros((len(chosen), steps))],
                [with_chosen[:, picks].T, np.tril(rows[:, picks].T)],
            ]
        )
        chosen, whitened = np.r_[chosen, candidates[picks]], np.r_[whitened, gains]
        left_over = candidates[np.argsort(-reductions)[: min(steps, len(candidates) - steps)]]
    return chosen


def _greedy(
    covariance: np.ndarray, with_values: np.ndarray, steps: int, forced: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """A partial Cholesky factorisation that pivots on the largest fall in the values' variance.

    `covariance` is [candidates, candidates], and `with_values` is [candidates, n]. The first
    `forced` candidates are taken in order. Returns the pivots, int[steps]; the factor's rows,
    [steps, candidates]; the pivots' whitened covariances with the values, [steps, n]; and the
    variance that each candidate would still remove, which is -inf for a pivot.
    """
    picks, rows = np.zeros(steps, int), np.zeros((steps, len(covariance)))
    gains, variances = np.zeros((steps, with_values.shape[1])), np.diag(covariance).copy()
    norms = np.square(with_values).sum(axis=1)  # squared, and given the pivots so far
    for step in range(steps):
        picks[step] = pick = step if step < forced else np.argmax(norms / variances)
        earlier, deviation = rows[:step, pick], np.sqrt(variances[pick])
        row = (covariance[pick] - earlier @ rows[:step]) / deviation
        gain = (with_values[pick] - earlier @ gains[:step]) / deviation
        inner = with_values @ gain - (gains[:step] @ gain) @ rows[:step]
        norms += row * (row * (gain @ gain) - 2 * inner)
        rows[step], gains[step] = row, gain
        variances -= row**2
        norms[pick], variances[pick] = -np.inf, 1
    return picks, rows, gains, norms / variances
