"""Truth that does not come from the library, and the arithmetic of probabilistic promises."""

import contextlib
import dataclasses
import math
import re
import sys
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import export
from jax.tree_util import Partial

import jaxfourier as jf
from jaxfourier.benchmark.workloads import Workload
from tests.plugins.devices import is_cpu


def cube(n):
    """Every point, with variable i as bit i of the row number."""
    return (1 - 2 * (np.arange(2**n)[:, None] >> np.arange(n) & 1)).astype(np.float32)


def uniform(rows, n, seed=0):
    return np.random.default_rng(seed).choice([-1, 1], (rows, n)).astype(np.float32)


def sign_error(learned, f, n):
    x = uniform(20_000, n, seed=99)
    return np.mean(np.asarray(learned.predict(x)) != np.asarray(jax.vmap(f)(x)))


def polynomial(terms, x):
    return sum(
        (c * x[:, list(s)].prod(axis=1, dtype=float) for s, c in terms.items()), np.zeros(len(x))
    )


def brute_force(table):
    """Every nonzero coefficient of a truth table, from the definition."""
    n = len(table).bit_length() - 1
    x, subsets = cube(n), [tuple(i for i in range(n) if s >> i & 1) for s in range(2**n)]
    terms = {s: float(np.mean(table * x[:, list(s)].prod(axis=1), dtype=float)) for s in subsets}
    return {s: c for s, c in terms.items() if abs(c) > 1e-9}


def random_subset(rng, n):
    return tuple(np.flatnonzero(rng.integers(0, 2, n)).tolist())


def _mixture(masks, edges, signs, weights, x):
    draw = jnp.sum(jnp.where(x < 0, weights, 0), dtype=jnp.uint32)
    for multiplier in (0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D):
        draw = (draw ^ draw >> 15) * np.uint32(multiplier)
    term = jnp.sum(edges <= (draw >> 8).astype(jnp.float32) / 2**24, dtype=jnp.int32)
    noise = 1 - 2 * (draw >> 3 & 1).astype(jnp.float32)
    parity = jnp.prod(jnp.where(jnp.asarray(masks)[term], x, 1)) * jnp.asarray(signs)[term]
    return jnp.where(term < len(edges), parity, noise)


def planted(n, magnitudes, seed):
    """A ±1 function with these coefficients on random long subsets, and noise for the rest.

    Each point answers with one planted parity, or with a coin. The truth is good to 1e-5.
    """
    rng = np.random.default_rng(seed)
    masks = rng.integers(0, 2, (len(magnitudes), n)).astype(bool)
    signs = rng.choice([-1, 1], len(magnitudes)).astype(np.float32)
    weights = rng.integers(0, 2**32, n, dtype=np.uint32)
    f = Partial(_mixture, masks, np.cumsum(magnitudes).astype(np.float32), signs, weights)
    subsets = [tuple(np.flatnonzero(mask).tolist()) for mask in masks]
    return Workload(
        n, f, {s: float(a * c) for s, a, c in zip(subsets, signs, magnitudes, strict=True)}
    )


def recorded(fn, asked):
    """A host function that appends the bytes of each point that it is asked."""

    def noting(x):
        asked.extend(row.tobytes() for row in x)
        return fn(x)

    return jf.from_numpy(noting)


def meets_guarantee(workload, found, theta):
    missed, junk, worst = workload.errors(found.spectrum.to_dict(), theta)
    return found.certified and not missed and not junk and worst <= theta / 4


def allowed_failures(trials, delta):
    """The count that a promise kept with chance 1 - delta exceeds less than once in 1000 runs."""
    tail = 1.0
    for k in range(trials + 1):
        tail -= math.comb(trials, k) * delta**k * (1 - delta) ** (trials - k)
        if tail < 1e-3:
            return k
    return trials


def check_lowering(jitted, platform, *arguments):
    """Require 32 bits and full precision on an accelerator. Returns the count of products."""
    target = {"gpu": "cuda", "tpu": "tpu"}[platform]
    text = export.export(jitted, platforms=[target])(*arguments).mlir_module()
    products = re.findall(r"stablehlo\.dot_general.*f32", text)
    assert all("[HIGHEST, HIGHEST]" in line for line in products)
    assert not re.search(r"tensor<[\dx]*f64>", text)
    return len(products)


_compiled = []
jax.monitoring.register_event_duration_secs_listener(
    lambda event, _, **details: _compiled.append(details) if "backend_compile" in event else None
)


@contextlib.contextmanager
def compilations():
    """Collect what XLA compiles inside the block."""
    before, seen = len(_compiled), []
    yield seen
    seen += _compiled[before:]


def sweep(cases, *quick):
    """Parameters of a test, all marked `slow` but for these few."""
    return [case if case in quick else pytest.param(case, marks=pytest.mark.slow) for case in cases]


def repeated(terms):
    """What a second run must equal. An accelerator's scatters add in an order that varies."""
    return terms if is_cpu() else pytest.approx(terms, abs=1e-5)


def is_same_run(found, again):
    if is_cpu():
        return found == again
    numbers = [each.spectrum.to_dict() | {"explained": each.explained} for each in (found, again)]
    rest = dataclasses.replace(again, spectrum=found.spectrum, explained=found.explained)
    return found == rest and numbers[0] == repeated(numbers[1])


def portable(printed):
    """A printed result, less its count of queries wherever that is not a CPU's."""
    return printed if is_cpu() else re.sub(r"[\d,]+ queries", "some queries", printed)


def command(*arguments):
    """Run the `jaxfourier` command in this process, and return its exit status."""
    pytest.importorskip("platformdirs", reason="the command needs the package to be installed")
    from jaxfourier.__main__ import run

    argv = ["jaxfourier", *arguments]
    with mock.patch.object(sys, "argv", argv), pytest.raises(SystemExit) as ending:
        run()
    return ending.value.code


def truth_table(circuit):
    """The bools of a circuit or of one output, with input i at bit i of the row number."""
    return np.asarray(jax.vmap(circuit)(cube(circuit.n))) < 0
