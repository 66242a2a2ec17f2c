"""Shapley values beside shapiq's best estimators, and their own time and memory."""

import functools
import warnings

import numpy as np

import jaxfourier as jf
from bench.isolate import installed, isolated, peak_gigabytes
from jaxfourier.benchmark.timing import best_time, markdown, timed

SEEDS = range(9)
ROUNDING = 1e-12  # of the values' mean square: smaller errors all count as exact


def _ours(game, budget, seed):
    f = jf.from_numpy(lambda x: game.payoffs(x < 0))
    return jf.shapley_values(f, game.n, budget=budget, key=seed, progress=False)


def _peers():
    from shapiq.approximator import LeverageSHAP, OddSHAP, RegressionMSR

    return OddSHAP, LeverageSHAP, functools.partial(RegressionMSR, index="SV")


def _theirs(peer, game, budget, seed):
    with warnings.catch_warnings(action="ignore"):
        values = peer(game.n, random_state=seed).approximate(budget, game.payoffs)
    return np.array([values[i,] for i in range(game.n)])


def _error(game, runs):
    error = np.median([np.mean((values - game.values) ** 2) for values in runs])
    return max(error, ROUNDING * np.mean(game.values**2))


def _compare(name, with_peers):
    from bench.games import GAMES

    game, row = GAMES[name](), {}
    budgets = (100, 300, 1000) if game.n < 20 else (200, 500, 2000)
    for size, budget in zip(("small", "middle", "large"), budgets, strict=True):
        runs = [_ours(game, budget, seed) for seed in SEEDS]
        inside = [(run.lower <= game.values) & (game.values <= run.upper) for run in runs]
        row[f"inside, {size}"] = float(np.mean(inside))
        if with_peers:
            theirs = ([_theirs(peer, game, budget, seed) for seed in SEEDS] for peer in _peers())
            best = min(_error(game, values) for values in theirs)
            row[f"gain, {size}"] = best / _error(game, [run.values for run in runs])
    return {"game": name, "n": game.n} | dict(sorted(row.items(), key=lambda item: item[0][0]))


def accuracy(options):
    from bench.games import GAMES

    with_peers = installed("shapiq") and not options.no_peers
    return markdown([isolated(_compare, name, with_peers) for name in GAMES])


def _size(n, budget, with_peers):
    from bench.games import of_conjunctions

    game = of_conjunctions(n)
    found, first = timed(run := functools.partial(_ours, game, budget, 0))
    row = {"n": n, "budget": budget, "first call, s": first, "warm, s": best_time(run, 1)}
    row["peak GB"] = peak_gigabytes()
    if with_peers:
        theirs = _error(game, [_theirs(_peers()[1], game, budget, 0)])
        row["gain over LeverageSHAP"] = theirs / _error(game, [found.values])
    return row


def sizes(options):
    with_peers = installed("shapiq") and not options.no_peers
    cases = (64, 2000), (64, 10_000), (1000, 20_000)
    return markdown([isolated(_size, *case, with_peers) for case in cases])
