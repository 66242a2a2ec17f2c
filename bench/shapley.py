"""Shapley values and pairs beside shapiq's best estimators, and their own time and memory."""

import functools
import itertools
import warnings

import numpy as np

import jaxfourier as jf
from bench.isolate import Failed, installed, isolated, peak_gigabytes
from jaxfourier.benchmark.timing import best_time, markdown, timed

SEEDS = {1: range(9), 2: range(3)}  # by order
SIZES = "small", "middle", "large"
ROUNDING = 1e-12  # of the Shapley values' mean square: smaller errors all count as exact
KNOWN = 8, 200, 0.25  # a peer must get this many players right, at this budget, to this error
MOST_COLUMNS = 1000  # PolySHAP's


def _truth(game, order):
    return game.values if order == 1 else game.pairs


def _ours(game, order, budget, seed):
    f = jf.from_numpy(lambda x: game.payoffs(x < 0))
    return jf.interactions(f, game.n, order=order, budget=budget, key=seed, progress=False)


def _peers(order):
    """Each takes n and the budget, and returns one of shapiq's approximators."""
    from shapiq import approximator as peers

    def plain(peer, **options):
        return lambda n, budget, **more: peer(n, **options, **more)

    def poly(n, budget, **more):
        terms = max(n + 1, min(budget // 4, MOST_COLUMNS))
        return peers.PolySHAP(n, max_order=3, max_terms=terms, pairing_trick=True, **more)

    if order == 1:
        return {
            "OddSHAP": plain(peers.OddSHAP),
            "LeverageSHAP": plain(peers.LeverageSHAP),
            "RegressionMSR": plain(peers.RegressionMSR, index="SV"),
            "PolySHAP": poly,
        }
    pairs = {"index": "k-SII", "max_order": 2}
    return {
        "ProxySHAP": plain(peers.ProxySHAP, **pairs),
        "KernelSHAP-IQ": plain(peers.KernelSHAPIQ, **pairs),
        "KernelSHAP-IQ, paired": plain(peers.KernelSHAPIQ, pairing_trick=True, **pairs),
    }


def _theirs(peer, game, order, budget, seed):
    with warnings.catch_warnings(action="ignore"):
        approximator = peer(game.n, budget, random_state=seed)
        values = approximator.approximate(budget, lambda chosen: 1.0 * game.payoffs(chosen))
    return np.array([values[subset] for subset in itertools.combinations(range(game.n), order)])


def _check_peers(order):
    """A peer that is wrong would flatter us. With xgboost 3.5, two are, by a factor of 3.3."""
    from bench.games import of_leaves

    n, budget, most = KNOWN
    game = of_leaves(n, [(i + 1, [i], ()) for i in range(n)] + [(9, [0, 1], ()), (7, [2, 3], [4])])
    truth = _truth(game, order)
    for name, peer in _peers(order).items():
        gaps = _theirs(peer, game, order, budget, 0) - truth
        error = np.linalg.norm(gaps) / np.linalg.norm(truth)
        if not error <= most:
            raise Failed(
                f"{name} is off by {error:.0%} on a game with a known answer; install the versions "
                "of the extra `bench`"
            )


def _with_peers(options, order):
    if is_wanted := installed("shapiq") and not options.no_peers:
        isolated(_check_peers, order)
    return is_wanted


def _error(game, order, runs):
    error = np.median([np.mean((values - _truth(game, order)) ** 2) for values in runs])
    return max(error, ROUNDING * np.mean(game.values**2))


def _compare(name, order, with_peers):
    from bench.games import GAMES

    game, gains, shares = GAMES[name](), {}, {}
    budgets = (100, 300, 1000) if game.n < 20 else (200, 500, 2000)
    sizes = {"500": 500, "2000": 2000} if order == 2 else dict(zip(SIZES, budgets, strict=True))
    truth = _truth(game, order)
    own = slice(-len(truth), None)
    for size, budget in sizes.items():
        runs = [_ours(game, order, budget, seed) for seed in SEEDS[order]]
        inside = [(run.lower[own] <= truth) & (truth <= run.upper[own]) for run in runs]
        shares[f"inside, {size}"] = float(np.mean(inside))
        if with_peers:
            best = min(
                _error(game, order, [_theirs(peer, game, order, budget, s) for s in SEEDS[order]])
                for peer in _peers(order).values()
            )
            gains[f"gain, {size}"] = best / _error(game, order, [run.values[own] for run in runs])
    return {"game": name, "n": game.n} | gains | shares


def accuracy(options, order=1):
    from bench.games import GAMES

    with_peers = _with_peers(options, order)
    return markdown([isolated(_compare, name, order, with_peers) for name in GAMES])


def pairs(options):
    return accuracy(options, 2)


def _size(n, order, budget, with_peers):
    from bench.games import of_conjunctions

    game = of_conjunctions(n)
    found, first = timed(run := functools.partial(_ours, game, order, budget, 0))
    row = {"n": n, "order": order, "budget": budget, "first call, s": first}
    row |= {"warm, s": best_time(run, 1), "peak GB": peak_gigabytes()}
    if with_peers:
        peer = _peers(order)["LeverageSHAP" if order == 1 else "ProxySHAP"]
        theirs, row["peer, s"] = timed(lambda: _theirs(peer, game, order, budget, 0))
        ours = found.values[-len(theirs) :]
        row["gain"] = _error(game, order, [theirs]) / _error(game, order, [ours])
    return row


def sizes(options):
    with_peers = _with_peers(options, 1) and _with_peers(options, 2)
    values = (64, 1, 2000), (64, 1, 10_000), (1000, 1, 20_000)
    pairs = (40, 2, 2000), (64, 2, 10_000), (300, 2, 4000)
    return markdown([isolated(_size, *case, with_peers) for case in (*values, *pairs)])
