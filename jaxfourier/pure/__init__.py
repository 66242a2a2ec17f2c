"""Fixed-shape forms of the searches, estimators and a learner, for use in jit, vmap and scan.

All but `sketch` have a namesake in `jaxfourier`, and run its kernels. But they take their sizes as
Python ints, never wait for the device and never raise on f's values. `theta`, `key` and the arrays
inside a callable pytree `f` may be traced. Nothing here is certified: you choose the sizes.

`expectation`, `estimate_coefficients`, `influences`, `noise_stability`, `sketch` and
`exact_spectrum` also work under `grad`, in the arrays that f holds or closes over. Memory does not
grow with `samples`. `expectation`, `influences` and `noise_stability` take a `Product` whose
chances are traced. A gradient in the chances raises, and invalid chances give NaN.

Example:
    >>> import jax, jaxfourier as jf
    >>> f = jf.functions.parity(4, (0, 2))
    >>> def trial(key):
    ...     return jf.pure.kushilevitz_mansour(f, 4, 0.5, key=key, capacity=4, samples=64)
    >>> jax.vmap(trial)(jax.random.split(jax.random.key(0), 3)).values[:, 0].tolist()
    [1.0, 1.0, 1.0]
"""

from jaxfourier._core.padded import Padded
from jaxfourier.pure._coefficients import (
    estimate_coefficients,
    estimate_restriction,
    exact_spectrum,
    learn_low_degree,
    prefix_energy,
    sketch,
)
from jaxfourier.pure._measures import dominant_parity, expectation, influences, noise_stability
from jaxfourier.pure._searches import heavy_coefficients, kushilevitz_mansour

__all__ = [
    "Padded",
    "dominant_parity",
    "estimate_coefficients",
    "estimate_restriction",
    "exact_spectrum",
    "expectation",
    "heavy_coefficients",
    "influences",
    "kushilevitz_mansour",
    "learn_low_degree",
    "noise_stability",
    "prefix_energy",
    "sketch",
]
