"""The search on four letters, beside sparse-transform at q = 4.

The two use different bases, so each is judged by its weights on sets of sites, which have none.
"""

import collections
import statistics
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

import jaxfourier as jf
from bench.isolate import Capped, installed, isolated
from jaxfourier.benchmark.timing import markdown, timed

RIGHT = 0.05  # the most of the weight that a right answer may misplace
PEER_SECONDS, PEER_GIGABYTES = 100, 8


class Case(NamedTuple):
    """A sum of `count` signed motifs of `width` sites, and noise that is fixed at each point."""

    n: int
    count: int
    width: int
    noise: float = 0.0

    def motifs(self):
        rng = np.random.default_rng(self.n)
        sites = [np.sort(rng.choice(self.n, self.width, False)) for _ in range(self.count)]
        signs = rng.choice(np.float32([-1, 1]), self.count)
        return np.array(sites), rng.integers(0, 4, (self.count, self.width)), signs

    def function(self):
        sites, letters, signs = self.motifs()
        salts = np.random.default_rng(0).integers(2**32, size=self.n, dtype=np.uint32)

        def f(x):
            draw = (x.astype(jnp.uint32) * salts).sum()
            for multiplier in np.uint32([0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D]):
                draw = (draw ^ draw >> 15) * multiplier
            signal = jnp.where((x[sites] == letters).all(axis=1), signs, 0).sum()
            return signal + jnp.where(draw >> 31, self.noise, -self.noise) if self.noise else signal

        return f

    def misplaced(self, weights):
        """The share of the weight that is on the wrong sets. A motif has 4^width equal terms."""
        terms = collections.Counter()
        for sites, letters, sign in zip(*self.motifs(), strict=True):
            for k in np.ndindex(*[4] * self.width):
                term = tuple((i, j) for i, j in zip(sites.tolist(), k, strict=True) if j)
                terms[term] += sign * 1j ** int(letters @ k) / 4**self.width
        truth = _weights((tuple(i for i, _ in term), c) for term, c in terms.items())
        gaps = (abs(weights.get(s, 0) - truth.get(s, 0)) for s in {*weights, *truth})
        return float(sum(gaps) / sum(truth.values()))


CASES = {
    "pairs": Case(30, 10, 2),
    "triples": Case(60, 6, 3),
    "noisy": Case(40, 6, 2, noise=0.5),
    "many": Case(100, 60, 2),
    "long": Case(200, 10, 2),
    "long, noisy": Case(200, 10, 2, noise=0.5),
    "gene": Case(1000, 20, 2),
}


def _weights(terms):
    weights = collections.Counter()
    for sites, value in terms:
        weights[sites] += abs(value) ** 2
    return weights


def _ours(case):
    f, space = case.function(), jf.Product.of(["ACGT"] * case.n)
    signs = case.motifs()[2]
    bound = max(np.sum(signs > 0), np.sum(signs < 0)) + case.noise

    def search(key):
        return jf.heavy_coefficients(f, space, 4.0**-case.width, key=key, bound=bound)

    (_, first), *runs = (timed(lambda key=key: search(key)) for key in range(6))
    assert all(found.certified for found, _ in runs)
    return {
        "queries": int(statistics.median(found.queries for found, _ in runs)),
        "misplaced": max(case.misplaced(found.spectrum.weights()) for found, _ in runs),
        "first call, s": first,
        "warm, s": statistics.median(seconds for _, seconds in runs),
    }


def _peer(case, b, repeats):
    """Told the true noise level, on the same jitted function. The second run is timed."""
    from sparse_transform.qsft.qsft import transform
    from sparse_transform.qsft.signals.input_signal_subsampled import SubsampledSignal

    batched, counts = jax.jit(jax.vmap(case.function())), []

    def f(rows):
        counts.append(len(rows))
        return np.concatenate(list(map(batched, rows.astype(np.int32).reshape(-1, 4**b, case.n))))

    channel, decoder = ("nso", "nso-soft") if case.noise else ("identity", "identity")
    shared = {"num_subsample": 3, "num_repeat": repeats, "b": b}
    design = {"query_method": "complex", "subsampling_method": "qsft"}
    design |= {"delays_method_source": "identity", "delays_method_channel": channel}

    def run():
        np.random.seed(0)  # noqa: NPY002
        counts.clear()
        signal = SubsampledSignal(func=f, n=case.n, q=4, query_args=shared | design)
        return transform(signal, "identity", decoder, noise_sd=case.noise or 1e-4, **shared)

    _, (terms, seconds) = timed(run), timed(run)
    weights = _weights((tuple(np.flatnonzero(k).tolist()), c) for k, c in terms.items())
    misplaced = case.misplaced(weights)
    return {
        "peer b": b,
        "peer queries": sum(counts),
        "peer misplaced": misplaced,
        "peer, s": seconds,
    }


def _smallest_right(case):
    """The peer's first sketch, in the order of their sizes, whose answer is right."""
    sizes = [(b, repeats) for b in range(3, 8) for repeats in ((1, 3) if case.noise else (1,))]
    peer = {}
    for size in sizes:
        try:
            peer = isolated(_peer, case, *size, seconds=PEER_SECONDS, gigabytes=PEER_GIGABYTES)
        except Capped as cap:
            return peer | {"peer, s": f"then {cap}"}
        if peer["peer misplaced"] <= RIGHT:
            break
    return peer


def section(options):
    rows = []
    for name, case in CASES.items():
        row = {"case": name, "n": case.n} | isolated(_ours, case)
        if installed("sparse_transform") and not options.no_peers:
            row |= _smallest_right(case)
            if row.get("peer misplaced", 1) <= RIGHT:
                row["peer / warm"] = row["peer, s"] / row["warm, s"]
        rows.append(row)
    return markdown(rows)
