"""What the searches are compared with."""

import time

import jax
import numpy as np

from bench.isolate import peak_gigabytes
from jaxfourier.benchmark.timing import timed
from jaxfourier.benchmark.workloads import SEARCH_CASES

# case: (hash bits, degree of the BCH code or None): the smallest sketch that misses nothing.
SPARSE_TRANSFORM = {
    "noisy-parity": (12, None),
    "mixture-dense": (12, None),
    "mixture-degree-4": (11, 5),
    "bent": (13, None),
    "needle": (8, None),
    "tree": (11, 5),
    "majority": (9, None),
    "tribes": (10, 5),
}


def sparse_transform(name):
    """Run sparse-transform, told the true noise level, on the same jitted function."""
    from sparse_transform.qsft.qsft import transform
    from sparse_transform.qsft.signals.input_signal_subsampled import SubsampledSignal
    from sparse_transform.qsft.utils.query import get_bch_decoder

    (build, theta), (b, degree) = SEARCH_CASES[name], SPARSE_TRANSFORM[name]
    workload = build()
    batched, counts = jax.jit(jax.vmap(workload.f)), []
    batched(np.ones((2**b, workload.n), np.float32)).block_until_ready()

    def f(rows):
        counts.append(len(rows))
        return np.concatenate(
            [batched(1 - 2 * part.astype(np.float32)) for part in np.split(rows, len(rows) >> b)]
        )

    shared = {"num_subsample": 3, "num_repeat": 1, "b": b}
    channel = "identity-siso" if degree else "identity"
    design = {
        "query_method": "complex",
        "subsampling_method": "qsft",
        "delays_method_source": "joint-coded" if degree else "identity",
        "delays_method_channel": channel,
        "t": degree,
    }
    decoder = get_bch_decoder(workload.n, degree, "soft") if degree else None
    noise = max(0, 1 - sum(c * c for c in workload.truth.values() if abs(c) >= theta / 2)) ** 0.5

    def run():
        signal = SubsampledSignal(func=f, n=workload.n, q=2, query_args=shared | design)
        source = "coded" if degree else "identity"
        return transform(signal, source, channel, source_decoder=decoder, noise_sd=noise, **shared)

    # It draws from NumPy's global generator. Its fastest run within about ten seconds is kept.
    runs, start = [], time.monotonic()
    while not runs or (len(runs) < 3 and time.monotonic() - start < 10):
        np.random.seed(len(runs))  # noqa: NPY002
        counts.clear()
        terms, seconds = timed(run)
        found = {tuple(np.flatnonzero(k).tolist()): c.real for k, c in terms.items()}
        runs.append((workload.judge(found, theta)[0], seconds))
    missed, seconds = min(runs)
    return {
        "peer queries": sum(counts),
        "peer missed": missed,
        "peer, s": seconds,
        "peer GB": peak_gigabytes(),
    }


def numpy_prefix_search(f, n, theta, pairs, leaves, rng, chunk=8192):
    """The lectures' search in vectorised NumPy, for n ≤ 64, with packed points and shared pairs."""

    def draw(count):
        return rng.integers(0, 2**64, count, dtype=np.uint64)

    def ask(points):
        flags = np.unpackbits(
            points.view(np.uint8).reshape(-1, 8), axis=1, count=n, bitorder="little"
        )
        return f((1 - 2 * flags.view(np.int8)).astype(np.float32))

    def correlate(nodes, points, weights):
        return (
            1 - 2 * (np.bitwise_count(nodes[:, None] & points) & 1).astype(np.float32)
        ) @ weights

    nodes = np.zeros(1, np.uint64)
    for level in range(n):
        nodes = np.concatenate([nodes, nodes | np.uint64(1 << level)])
        energies = np.zeros(len(nodes))
        for start in range(0, pairs, chunk):
            points = draw(min(chunk, pairs - start))
            change = draw(len(points)) & np.uint64((2 << level) - 1)
            energies += correlate(nodes, change, ask(points) * ask(points ^ change)) / pairs
        nodes = nodes[energies >= theta**2 / 2]
    points = draw(leaves)
    values = correlate(nodes, points, ask(points)) / leaves
    subsets = [tuple(i for i in range(n) if int(node) >> i & 1) for node in nodes]
    return {s: float(c) for s, c in zip(subsets, values, strict=True) if abs(c) >= 0.75 * theta}
