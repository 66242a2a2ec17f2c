"""shapiq's best estimators of Shapley values (order 1) and of interactions of pairs (order 2)."""

import itertools
import warnings

import numpy as np
from shapiq import approximator as peers

from bench.cases.games import of_leaves
from bench.isolate import Failed

MAX_TERMS = 1000  # of PolySHAP's regression


def _plain(peer, **options):
    return lambda n, budget, **more: peer(n, **options, **more)


def _poly(n, budget, **more):
    terms = max(n + 1, min(budget // 4, MAX_TERMS))
    return peers.PolySHAP(n, max_order=3, max_terms=terms, pairing_trick=True, **more)


_PAIRS = {"index": "k-SII", "max_order": 2}
# order: {name: a function from n and the budget to an approximator}
PEERS = {
    1: {
        "OddSHAP": _plain(peers.OddSHAP),
        "LeverageSHAP": _plain(peers.LeverageSHAP),
        "RegressionMSR": _plain(peers.RegressionMSR, index="SV"),
        "PolySHAP": _poly,
    },
    2: {
        "ProxySHAP": _plain(peers.ProxySHAP, **_PAIRS),
        "KernelSHAP-IQ": _plain(peers.KernelSHAPIQ, **_PAIRS),
        "KernelSHAP-IQ, paired": _plain(peers.KernelSHAPIQ, pairing_trick=True, **_PAIRS),
    },
}


def estimate(name, game, order, budget, seed):
    """A peer's value for each set of `order` players, in the order of `combinations`."""
    with warnings.catch_warnings(action="ignore"):
        approximator = PEERS[order][name](game.n, budget, random_state=seed)
        values = approximator.approximate(budget, lambda chosen: 1.0 * game.payoffs(chosen))
    return np.array([values[subset] for subset in itertools.combinations(range(game.n), order)])


def check(n=8, budget=200, max_error=0.25):
    """Raise unless every peer gets a small game about right, since a wrong peer would flatter us.

    With xgboost 3.5, RegressionMSR and ProxySHAP are wrong by a factor of 3.3.
    """
    game = of_leaves(n, [(i + 1, [i], ()) for i in range(n)] + [(9, [0, 1], ()), (7, [2, 3], [4])])
    for order, truth in (1, game.values), (2, game.pairs):
        for name in PEERS[order]:
            gaps = estimate(name, game, order, budget, 0) - truth
            error = np.linalg.norm(gaps) / np.linalg.norm(truth)
            if not error <= max_error:
                raise Failed(
                    f"{name} is off by {error:.0%} on a game with a known answer; install the "
                    "versions of the extra `bench`"
                )
