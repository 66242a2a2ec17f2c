"""Certified heavy Fourier coefficients of black-box functions on {±1}^n."""

from jaxfourier import functions, plot, pure
from jaxfourier._adapters.masking.adapter import from_masking
from jaxfourier._adapters.truth_table import from_table
from jaxfourier._adapters.wrappers import (
    from_batched,
    from_bits,
    from_numpy,
    from_random,
    from_words,
)
from jaxfourier._core.estimates import Estimates
from jaxfourier._core.outcome import Outcome
from jaxfourier._core.outputs import Outputs
from jaxfourier._core.product import Product
from jaxfourier._core.results import Found
from jaxfourier._core.spectrum import Spectrum
from jaxfourier._estimate.coefficients import (
    estimate_coefficients,
    estimate_restriction,
    prefix_energy,
)
from jaxfourier._estimate.concentration import concentration
from jaxfourier._estimate.exact import exact_spectrum
from jaxfourier._estimate.expectation import expectation
from jaxfourier._estimate.measures import dominant_parity, influences, noise_stability
from jaxfourier._estimate.shapley.calls import interactions, shapley_values
from jaxfourier._kernels.transform import fwht
from jaxfourier._learn.fit import fit
from jaxfourier._learn.learned import Learned
from jaxfourier._learn.low_degree import learn_low_degree, lmn_degree
from jaxfourier._learn.sparse import learn
from jaxfourier._search.cost import predict_cost
from jaxfourier._search.heavy import heavy_coefficients
from jaxfourier._search.kushilevitz_mansour import kushilevitz_mansour
from jaxfourier._shapiq import to_shapiq
from jaxfourier._targets.circuits.circuit import Circuit, read_circuit
from jaxfourier._targets.circuits.pla_examples import read_examples

__version__ = "0.3.0"

__all__ = [
    "Circuit",
    "Estimates",
    "Found",
    "Learned",
    "Outcome",
    "Outputs",
    "Product",
    "Spectrum",
    "concentration",
    "dominant_parity",
    "estimate_coefficients",
    "estimate_restriction",
    "exact_spectrum",
    "expectation",
    "fit",
    "from_batched",
    "from_bits",
    "from_masking",
    "from_numpy",
    "from_random",
    "from_table",
    "from_words",
    "functions",
    "fwht",
    "heavy_coefficients",
    "influences",
    "interactions",
    "kushilevitz_mansour",
    "learn",
    "learn_low_degree",
    "lmn_degree",
    "noise_stability",
    "plot",
    "predict_cost",
    "prefix_energy",
    "pure",
    "read_circuit",
    "read_examples",
    "shapley_values",
    "to_shapiq",
]
