"""How well do `learn` and `fit` learn a model from few queries, beside SPEX and ProxySPEX?"""

import functools
import statistics

import jaxfourier as jf
from bench.cases.calls import uniform_points
from bench.cases.models import MODELS
from bench.isolate import Capped
from bench.metrics import mean_ratio, r_squared
from jaxfourier.benchmark.timing import timed

CASES = {f"{name}; {budget} queries": (name, budget) for name in MODELS for budget in (1000, 4000)}
SEEDS = 3
SPEX_SECONDS = 200
COLUMNS = {
    "case": "Model", "learn": "`learn`", "fit": "`fit`", "proxy": "ProxySPEX", "spex": "SPEX",
    "fit seconds": "`fit`, warm s", "proxy seconds": "ProxySPEX, s",
}  # fmt: skip


def run(report):
    def capped_spex(name):
        try:
            return report.worker.call(_spex, name, seconds=SPEX_SECONDS)
        except Capped as cap:
            return {"spex": f"No answer: {cap}"}

    peers = [report.reused(_proxyspex), capped_spex] if report.has_peer("shapiq") else []
    rows = report.table(COLUMNS, CASES, report.reused(_ours), *peers)
    if peers:
        ratio = mean_ratio(rows, "proxy seconds", "fit seconds")
        report.say(f"A warm `fit` is {ratio:.0f} times as fast as ProxySPEX, as a geometric mean.")


@functools.cache
def _case(name):
    """Return the batched model, n, the budget, and a function that gives a predictor's R²."""
    model, budget = CASES[name]
    n, fn = MODELS[model]()
    truth = fn(x := uniform_points(10_000, n, 99))
    return fn, n, budget, lambda predict: r_squared(predict(x), truth)


def _ours(name):
    fn, n, budget, score = _case(name)
    fitted, learned, seconds = [], [], []
    for seed in range(SEEDS):
        x = uniform_points(budget, n, seed)
        fit = functools.partial(jf.fit, x, fn(x), key=seed)
        fitted.append(score(fit().spectrum))
        seconds.append(timed(fit)[1])
        result = jf.learn(jf.from_numpy(fn), n, 1e-4, key=seed, budget=budget, progress=False)
        learned.append(score(result.spectrum))
    return {
        "learn": f"{statistics.mean(learned):.3f}",
        "fit": f"{statistics.mean(fitted):.3f}",
        "fit seconds": statistics.mean(seconds),
    }


def _proxyspex(name):
    from bench.peers.spex import proxyspex

    fn, n, budget, score = _case(name)
    predict, seconds = timed(lambda: proxyspex(fn, n, budget, 0))
    return {"proxy": f"{score(predict):.3f}", "proxy seconds": seconds}


def _spex(name):
    from bench.peers.spex import spex

    fn, n, budget, score = _case(name)
    predict = spex(fn, n, budget, 0)
    return {"spex": "Refuses" if predict is None else f"{score(predict):.3f}"}
