"""Searches that are long enough to load an accelerator. A faster device goes on to a smaller θ."""

import dataclasses
import functools
import math

import jax
import numpy as np

import jaxfourier as jf
from bench.dense import speck32
from bench.isolate import peak_gigabytes
from jaxfourier.benchmark import timing, workloads

LEAST_THETA = 2**-11  # the next would read the cipher's whole cube, or take 7 GB
GROWTH = 12  # of the time, when θ is halved: 4 for the queries, and more as the terms multiply
CHECKED = 64  # terms of a result, from its largest to its smallest


def smaller(theta, row, seconds):
    """The least θ/2^k whose row should take at most `seconds` more than this one, or None."""
    # Two searches and a check of their terms; and the floor is the best of a dozen runs.
    work = 3 * row["warm, s"] + 12 * row["floor, s"]
    halvings = [k for k in range(1, 12) if work * (GROWTH**k - 1) <= seconds]
    return min((theta / 2**k for k in halvings if theta / 2**k >= LEAST_THETA), default=None)


def cipher(theta):
    """The parity of three output bits of five rounds of Speck32."""
    return _search(jf.from_words(speck32(5, 0x02010200)), 32, theta)


def circuit(theta):
    return _search(jf.functions.random_circuit(128, size=4000, depth=6, key=0), 128, theta)


def network(theta):
    """The sign of an MLP 64 → 1024 → 1024 → 1, with random weights."""
    rng = np.random.default_rng(0)
    first, second, last = (
        np.float32(rng.normal(size=shape)) for shape in ((64, 1024), (1024, 1024), 1024)
    )
    return _search(lambda x: jax.nn.relu(jax.nn.relu(x @ first) @ second) @ last < 0, 64, theta)


def noisy_parity(theta):
    # Anything but the planted parity counts as wrong, however small θ is.
    workload = dataclasses.replace(workloads.noisy_parity(100, 1.1 * theta), floor=0.0)
    return timing.measure(workload, theta, seeds=1) | {"peak GB": peak_gigabytes()}


def _search(f, n, theta):
    """The spectrum is not known, so some of the terms found are measured again on other points."""
    search = functools.partial(jf.heavy_coefficients, f, n, theta, key=0, progress=False)
    (_, first), (found, warm) = timing.timed(search), timing.timed(search)
    peak, terms = peak_gigabytes(), list(found.spectrum.to_dict().items())
    terms = dict(terms[:: max(1, math.ceil(len(terms) / CHECKED))])
    assert terms, "the search found no term"
    again = jf.estimate_coefficients(f, n, terms, key=1, epsilon=theta / 4, progress=False)
    agreeing = sum(abs(again.spectrum[s] - c) <= theta / 2 for s, c in terms.items())
    row = {"right": f"{agreeing}/{len(terms)} terms" + ", not certified" * (not found.certified)}
    floor = timing.floor_time(f, n, found.queries)
    return row | timing.columns(found.queries, first, warm, floor) | {"peak GB": peak}


# name: (the measurement, the θ that every device starts from)
CASES = {
    "cipher": (cipher, 2**-7),
    "circuit": (circuit, 2**-5),
    "network": (network, 2**-4),
    "long run": (noisy_parity, 2**-8),
}
