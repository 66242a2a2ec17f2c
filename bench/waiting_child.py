"""One measurement for `bench.waiting`, printed as JSON. It runs against any commit's package."""

import functools
import json
import resource
import statistics
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np

import jaxfourier as jf
from jaxfourier.benchmark import workloads

# The same family as each search case, with new weights and one more variable. Majority needs an
# odd n, and tribes a whole tribe.
NEXT = {
    "noisy-parity": lambda: workloads.noisy_parity(257, 0.05, seed=1),
    "mixture-dense": lambda: workloads.parity_mixture(129, 20, 64, seed=1),
    "mixture-degree-4": lambda: workloads.parity_mixture(1001, 20, 4, seed=1),
    "bent": lambda: workloads.bent(65, 6, seed=1),
    "needle": lambda: workloads.needle(65, 7, seed=1),
    "tree": lambda: workloads.decision_tree(1001, 128, seed=1),
    "majority": lambda: workloads.majority(103),
    "tribes": lambda: workloads.tribes(5, 23),
}
WARM_SEEDS = 15


def timed(call, *arguments, **options):
    start = time.perf_counter()
    return call(*arguments, **options), time.perf_counter() - start


def search(workload, theta, key=0, bound=1.0):
    """The queries and seconds of one search, and the seconds for which the host was busy."""
    busy, options = time.thread_time(), {"key": key, "bound": bound, "progress": False}
    found, seconds = timed(jf.heavy_coefficients, workload.f, workload.n, theta, **options)
    busy = time.thread_time() - busy
    if not found.certified or workload.judge(found.spectrum.to_dict(), theta)[:2] != (0, 0):
        raise AssertionError(f"a wrong or uncertified answer at n={workload.n}, theta={theta}")
    return found.queries, seconds, busy


def case(name):
    build, theta = workloads.SEARCH_CASES[name]
    workload = build()
    first = search(workload, theta)[1]
    queries, warm, busy = zip(
        *(search(workload, theta, key) for key in range(WARM_SEEDS)), strict=True
    )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {
        "first call": first,
        "next search": search(NEXT[name](), 0.8 * theta, bound=1.5)[1],
        "warm": statistics.median(warm),
        "queries": statistics.median(queries),
        "peak memory": peak,
        "host share": sum(busy) / sum(warm),
    }


def sweep():
    sizes, thetas = (20, 50, 100, 200, 500, 1000), (0.2, 0.1, 0.05, 0.03, 0.02)
    return sum(search(workloads.decision_tree(n, 32), t)[1] for n in sizes for t in thetas)


def long_parity():
    return search(workloads.noisy_parity(10_000, 0.11), 0.1)[1]


def wide(n):
    n = int(n)
    truth = {(7, n - 1): 0.5, (0, 7, n - 1): -0.5, (9,): 0.5, (0, 9): 0.5}
    return search(
        workloads.Workload(n, lambda x: jnp.where(x[0] < 0, x[7] * x[n - 1], x[9]), truth), 0.2
    )[1]


def circuit(inverse):
    f = jf.functions.random_circuit(128, size=4000, depth=6, key=0)
    run = functools.partial(jf.heavy_coefficients, f, 128, 1 / int(inverse), progress=False)
    return statistics.median([timed(run, key=key)[1] for key in (0, 0, 1, 2)][1:])


def _few(x):
    return x[0] * x[1:4].max()


def influences():
    return timed(jf.influences, _few, 16_384, key=0, epsilon=0.2, progress=False)[1]


def wide_low_degree():
    return timed(jf.learn_low_degree, _few, 16_384, key=0, degree=1, samples=5000, progress=False)[
        1
    ]


def dominant():
    return timed(jf.dominant_parity, lambda x: x[3] * x[9], 8000, 0.95, key=0)[1]


def learn(name):
    build, epsilon = workloads.SEARCH_CASES[name][0], {"tree": 0.01, "tribes": 0.05}[name]
    workload = build()
    return timed(jf.learn, workload.f, workload.n, epsilon, key=0, progress=False)[1]


def subset_rate(n, degree):
    """Subsets times examples in a second."""
    options = {"key": 0, "degree": int(degree), "samples": 10**6, "progress": False}
    learned, seconds = timed(jf.learn_low_degree, lambda x: x[:3].max(), int(n), **options)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return {"s": seconds, "rate": len(learned.spectrum) * 10**6 / seconds, "peak GB": peak}


def fit():
    x = np.random.default_rng(0).choice([-1.0, 1.0], (2000, 64))
    y = np.tanh(x[:, :8] @ np.linspace(0.1, 0.6, 8)) + 0.5 * x[:, 8] * x[:, 20:22].max(axis=1)
    return timed(jf.fit, x, y, key=0)[1]


if __name__ == "__main__":
    jax.config.update("jax_enable_compilation_cache", False)
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
