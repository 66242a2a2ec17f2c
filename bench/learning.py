"""The learners, and `fit` beside SPEX and ProxySPEX."""

import functools
import statistics

import jax
import numpy as np

import jaxfourier as jf
from bench.isolate import Capped, installed, isolated, peak_gigabytes
from bench.landscape import r_squared
from jaxfourier.benchmark import workloads
from jaxfourier.benchmark.timing import markdown, timed

LEARNERS = {
    "learn, decision_tree(1000, 128)": (jf.learn, lambda: workloads.decision_tree(1000, 128), 0.01),
    "learn, tribes(5, 22)": (jf.learn, lambda: workloads.tribes(5, 22), 0.05),
    "learn_low_degree, tribes(3, 6)": (jf.learn_low_degree, lambda: workloads.tribes(3, 6), 0.1),
}
SEEDS = 3


def _uniform(rows, n, seed):
    return np.random.default_rng(seed).choice(np.float32([-1, 1]), (rows, n))


def learners(options):
    return markdown([{"case": name} | isolated(_learner, name) for name in LEARNERS])


def _learner(name):
    learner, build, epsilon = LEARNERS[name]
    workload = build()
    run = functools.partial(learner, workload.f, workload.n, epsilon, progress=False)
    run(key=0)
    runs = [timed(functools.partial(run, key=seed)) for seed in range(5)]
    peak, x = peak_gigabytes(), _uniform(20_000, workload.n, 99)
    truth = jax.vmap(workload.f)(x)
    return {
        "ε": epsilon,
        "certified": f"{sum(learned.certified for learned, _ in runs)}/5",
        "worst true error": max(float(np.mean(learned.predict(x) != truth)) for learned, _ in runs),
        "queries": statistics.median(learned.queries for learned, _ in runs),
        "warm, s": statistics.median(seconds for _, seconds in runs),
        "peak GB": peak,
    }


def long_table(options):
    return markdown([isolated(_long_table)])


def _long_table(rows=10**6, n=1000):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 2, (rows, n), dtype=np.int8)
    y = x[:, 0] * x[:, 5] + 0.5 * x[:, 5] * x[:, 9] * x[:, 700] + rng.normal(0, 0.1, rows)
    _, seconds = timed(lambda: jf.fit(x, y, key=0))
    return {"input, GB": x.nbytes / 1e9, "peak GB": peak_gigabytes(), "seconds": seconds}


def models(options):
    if not installed("sklearn"):
        return "Not run: scikit-learn comes with the extra `bench`."
    from bench.models import MODELS

    rows = []
    for name in MODELS:
        for budget in 1000, 4000:
            row = {"model": name, "queries": budget} | isolated(_ours, name, budget)
            if installed("shapiq") and not options.no_peers:
                row["ProxySPEX R²"], row["ProxySPEX, s"] = isolated(
                    _peer, "proxyspex", name, budget
                )
                try:
                    row["SPEX R²"] = isolated(_peer, "spex", name, budget, seconds=200)[0]
                except Capped as cap:
                    row["SPEX R²"] = str(cap)
            rows.append(row)
    ratios = [row["ProxySPEX, s"] / row["fit, s"] for row in rows if "ProxySPEX, s" in row]
    verdict = (
        f"\n\nGeometric mean of ProxySPEX / fit: {statistics.geometric_mean(ratios):.0f}"
        if ratios
        else ""
    )
    return markdown(rows) + verdict


def _model(name):
    from bench.models import MODELS

    n, fn = MODELS[name]()
    x = _uniform(10_000, n, 99)
    return n, fn, functools.partial(lambda truth, predict: r_squared(predict(x), truth), fn(x))


def _ours(name, budget):
    n, fn, score = _model(name)
    fitted, learned, seconds = [], [], []
    for seed in range(SEEDS):
        x = _uniform(budget, n, seed)
        fit = functools.partial(jf.fit, x, fn(x), key=seed)
        fitted.append(score(fit().spectrum))
        seconds.append(timed(fit)[1])
        chosen = jf.learn(jf.from_numpy(fn), n, 1e-4, key=seed, budget=budget, progress=False)
        learned.append(score(chosen.spectrum))
    return {
        "learn R²": statistics.mean(learned),
        "fit R²": statistics.mean(fitted),
        "fit, s": statistics.mean(seconds),
    }


def _peer(peer, name, budget):
    from bench import models

    n, fn, score = _model(name)
    import shapiq  # noqa: F401  # its import is not part of its time

    predict, seconds = timed(lambda: getattr(models, peer)(fn, n, budget, 0))
    return "refuses" if predict is None else score(predict), seconds
