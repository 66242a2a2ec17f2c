"""sparse-transform, the engine of SPEX. It gets the true noise level and the same jitted f."""

import time

import jax
import numpy as np
from sparse_transform.qsft.qsft import transform
from sparse_transform.qsft.signals.input_signal_subsampled import SubsampledSignal
from sparse_transform.qsft.utils.query import get_bch_decoder

from jaxfourier.benchmark.timing import timed

DESIGN = {"query_method": "complex", "subsampling_method": "qsft"}


def on_bits(workload, theta, b, degree):
    """Return the heavy terms missed, the seconds and the queries of the best of up to three runs.

    Its sketches have 2^b buckets. With a `degree`, its shifts are a BCH code for terms of at most
    that degree.
    """
    batched, counts = jax.jit(jax.vmap(workload.f)), []
    batched(np.ones((2**b, workload.n), np.float32)).block_until_ready()

    def f(rows):
        counts.append(len(rows))
        return np.concatenate(
            [batched(1 - 2 * part.astype(np.float32)) for part in np.split(rows, len(rows) >> b)]
        )

    shared = {"num_subsample": 3, "num_repeat": 1, "b": b}
    channel = "identity-siso" if degree else "identity"
    design = DESIGN | {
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

    # It draws from NumPy's global generator. A run of over ten seconds is not repeated.
    runs, start = [], time.monotonic()
    while not runs or (len(runs) < 3 and time.monotonic() - start < 10):
        np.random.seed(len(runs))  # noqa: NPY002
        counts.clear()
        terms, seconds = timed(run)
        found = {tuple(np.flatnonzero(k).tolist()): c.real for k, c in terms.items()}
        runs.append((workload.errors(found, theta)[0], seconds))
    return *min(runs), sum(counts)


def on_letters(case, b, repeats):
    """Return {frequency: coefficient}, the seconds and the queries of a second run, at q = 4."""
    batched, counts = jax.jit(jax.vmap(case.function())), []

    def f(rows):
        counts.append(len(rows))
        return np.concatenate(list(map(batched, rows.astype(np.int32).reshape(-1, 4**b, case.n))))

    channel, decoder = ("nso", "nso-soft") if case.noise else ("identity", "identity")
    shared = {"num_subsample": 3, "num_repeat": repeats, "b": b}
    design = DESIGN | {"delays_method_source": "identity", "delays_method_channel": channel}

    def run():
        np.random.seed(0)  # noqa: NPY002
        counts.clear()
        signal = SubsampledSignal(func=f, n=case.n, q=4, query_args=shared | design)
        return transform(signal, "identity", decoder, noise_sd=case.noise or 1e-4, **shared)

    _, (terms, seconds) = timed(run), timed(run)
    return terms, seconds, sum(counts)
