"""Targets whose spectra are known, so that a search's answer can be checked.

The eight `SEARCH_CASES` are defined in `jaxfourier.benchmark.workloads`, since the notebooks need
them in the wheel.
"""

import dataclasses

import jax.numpy as jnp
import numpy as np

from jaxfourier.benchmark import workloads
from jaxfourier.benchmark.workloads import SEARCH_CASES as SEARCH_CASES

# The tests' upper bounds on the median queries of 5 keys. Each is a quarter over the measured
# count, since another version of JAX may round, and so search, differently.
MAX_QUERIES = {
    "noisy-parity": 8.75e5,
    "mixture-dense": 5.4e5,
    "mixture-degree-4": 4.1e5,
    "bent": 6.6e5,
    "needle": 3.6e4,
    "tree": 5.4e5,
    "majority": 1.55e5,
    "tribes": 4.9e5,
}

# An accelerator's rounds are larger, which matters only for the shortest search.
ACCELERATOR_MAX_QUERIES = MAX_QUERIES | {"needle": 1.64e5}

# The queries that sparse-transform takes, within which a search should miss nothing.
PEER_BUDGETS = {
    "noisy-parity": 3_158_016,
    "mixture-dense": 1_585_152,
    "mixture-degree-4": 344_064,
    "bent": 1_597_440,
    "needle": 49_920,
    "majority": 156_672,
    "tribes": 125_952,
}


def planted_parity(n, correlation):
    """A noisy parity for which any other term counts as wrong, however small θ is.

    The coefficients of the noise are about 2^(-n/2), which must be far under θ/2.
    """
    return dataclasses.replace(workloads.noisy_parity(n, correlation), cutoff=0.0)


def four_variables(n):
    truth = {(7, n - 1): 0.5, (0, 7, n - 1): -0.5, (9,): 0.5, (0, 9): 0.5}
    return workloads.Workload(n, lambda x: jnp.where(x[0] < 0, x[7] * x[n - 1], x[9]), truth)


def _parity_case(n, theta):
    return lambda: planted_parity(n, 1.1 * theta), theta


# name: (builder, θ)
LIMIT_CASES = {
    "parity": _parity_case(100, 0.1),
    "parity, larger n": _parity_case(1000, 0.1),
    "parity, largest n": _parity_case(10_000, 0.1),
    "parity, smaller θ": _parity_case(100, 0.02),
    "parity, smallest θ": _parity_case(100, 0.005),
    "tree, large n": (lambda: workloads.decision_tree(10_000, 128), 0.02),
    "bent, small θ": (lambda: workloads.bent(64, 8), 2**-8),
    "four variables": (lambda: four_variables(65_536), 0.2),
    "parity of correlation θ": (lambda: planted_parity(32, 2**-10), 2**-10),
}

# For the prefix search. NumPy can run each on a batch, and JAX on one point.
PREFIX_N, PREFIX_THETA = 64, 0.2
PREFIX_TARGETS = {
    "4 coefficients": lambda x: x[..., :40].prod(-1) * x[..., 62:].max(-1),
    "16 coefficients": lambda x: x[..., :40].prod(-1) * x[..., 0:2].max(-1) * x[..., 2:4].max(-1),
}


def prefix_workload():
    return workloads.bent(PREFIX_N, 2)


# For repeated trials: the coefficient of `TRIAL_SUBSET` in `trial_target` is exactly θ.
TRIAL_N, TRIAL_THETA, TRIAL_SUBSET = 16, 0.5, (1, 4, 5, 11, 15)


def trial_target(x):
    return x[np.array(TRIAL_SUBSET)].prod() * x[2:4].max()
