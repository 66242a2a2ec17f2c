"""How accurate are Shapley values and interactions of pairs, beside shapiq's best estimators?"""

import functools
import statistics

import numpy as np

import jaxfourier as jf
from bench.cases.games import GAMES

SEEDS = {1: range(9), 2: range(3)}  # by order
ROUNDING = 1e-12  # of the Shapley values' mean square: smaller errors all count as exact
MAX_GAIN = 100  # in the geometric mean, so that exact answers do not decide it
COLUMNS = {
    "game": "Game", "n": "n", ("gains", 1): "Values: gain", ("inside", 1): "Inside",
    ("gains", 2): "Pairs: gain", ("inside", 2): "Inside",
}  # fmt: skip


def run(report):
    if with_peers := report.has_peer("shapiq"):
        report.worker.call(check_peers)
    steps = (functools.partial(_compare, order=order, with_peers=with_peers) for order in SEEDS)
    rows = report.table(COLUMNS, GAMES, *map(report.reused, steps))
    for order, label in (1, "values"), (2, "pairs"):
        if gains := {row["game"]: row[order] for row in rows if row.get(order)}:
            mean = statistics.geometric_mean(min(g, MAX_GAIN) for v in gains.values() for g in v)
            behind = [game for game, each in gains.items() if min(each) < 1]
            report.say(
                f"For {label}, the geometric mean of the gains is {mean:.2g}, with each capped at "
                f"{MAX_GAIN}. The gain is at least 2 at every budget on "
                f"{sum(min(each) >= 2 for each in gains.values())} of {len(gains)} games. A peer "
                f"is ahead at some budget on: {', '.join(behind) or 'none'}."
            )


def check_peers():
    from bench.peers import shapley

    shapley.check()


def ours(game, order, budget, seed):
    f = jf.from_numpy(lambda x: game.payoffs(x < 0))
    return jf.interactions(f, game.n, order=order, budget=budget, key=seed, progress=False)


def squared_error(game, order, runs):
    """The median over the runs of the mean squared error on the sets of `order` players."""
    truth = game.values if order == 1 else game.pairs
    error = np.median([np.mean((values[-len(truth) :] - truth) ** 2) for values in runs])
    return float(max(error, ROUNDING * np.mean(game.values**2)))


@functools.lru_cache(1)
def _game(name):
    return GAMES[name]()


def _compare(name, order, with_peers):
    """Return the cells for one order, and under the key `order` the gain at each budget."""
    game, gains, inside = _game(name), [], []
    truth = game.values if order == 1 else game.pairs
    budgets = (100, 300, 1000) if game.n < 20 else (200, 500, 2000)
    for budget in budgets if order == 1 else (500, 2000):
        runs = [ours(game, order, budget, seed) for seed in SEEDS[order]]
        own = slice(-len(truth), None)  # the single players come before the pairs
        inside.append(np.mean([(r.lower[own] <= truth) & (truth <= r.upper[own]) for r in runs]))
        if with_peers:
            error = squared_error(game, order, [each.values for each in runs])
            gains.append(_least_peer_error(game, order, budget) / error)
    cell = ", ".join(">10⁴" if g > 1e4 else f"{g:,.0f}" if g > 99 else f"{g:.2g}" for g in gains)
    row = {"n": game.n, ("gains", order): cell, ("inside", order): f"{min(inside):.2f}"}
    return row | {order: gains}


def _least_peer_error(game, order, budget):
    from bench.peers.shapley import PEERS, estimate

    return min(
        squared_error(game, order, [estimate(peer, game, order, budget, s) for s in SEEDS[order]])
        for peer in PEERS[order]
    )
