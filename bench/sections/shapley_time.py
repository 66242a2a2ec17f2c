"""How much time of their own do Shapley values and interactions take, beside shapiq's?"""

from bench.cases.games import of_conjunctions
from bench.isolate import peak_gigabytes
from bench.report import fresh
from bench.sections.shapley import check_peers, ours, squared_error
from jaxfourier.benchmark.timing import timed

# name: (n, order, budget)
CASES = {
    f"{'Values' if order == 1 else 'Pairs'}, n = {n:,}, {budget:,} queries": (n, order, budget)
    for n, order, budget in [
        (64, 1, 2000), (64, 1, 10_000), (1000, 1, 20_000),
        (40, 2, 2000), (64, 2, 10_000), (300, 2, 4000),
    ]
}  # fmt: skip
PEER = {1: "LeverageSHAP", 2: "ProxySHAP"}  # by order
COLUMNS = {
    "case": "Case", "first": "First call, s", "peak": "Peak GB", "error": "Relative error",
    "peer seconds": "Peer, s", "peer error": "Its error",
}  # fmt: skip


def run(report):
    if with_peers := report.has_peer("shapiq"):
        report.worker.call(check_peers)
    report.table(COLUMNS, CASES, fresh(_ours), with_peers and report.reused(_peer))


def _relative_error(game, order, values):
    """The squared error, over that of estimating zero."""
    return squared_error(game, order, [values]) / squared_error(game, order, [0 * values])


def _ours(name):
    n, order, budget = CASES[name]
    game = of_conjunctions(n)
    found, first = timed(lambda: ours(game, order, budget, 0))
    error = _relative_error(game, order, found.values)
    return {"first": first, "peak": peak_gigabytes(), "error": error}


def _peer(name):
    from bench.peers.shapley import estimate

    n, order, budget = CASES[name]
    game = of_conjunctions(n)
    values, seconds = timed(lambda: estimate(PEER[order], game, order, budget, 0))
    return {"peer seconds": seconds, "peer error": _relative_error(game, order, values)}
