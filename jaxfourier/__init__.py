"""Certified heavy Fourier coefficients of black-box functions on {±1}^n."""

from jaxfourier._circuits.circuit import Circuit, read_circuit
from jaxfourier._core.results import Found
from jaxfourier._core.spectrum import Spectrum
from jaxfourier._core.transform import fwht
from jaxfourier._sampling.estimate import (
    dominant_parity,
    estimate_coefficients,
    estimate_restriction,
    exact_spectrum,
    prefix_energy,
)
from jaxfourier._search.cost import predict_cost
from jaxfourier._search.hashed import heavy_coefficients
from jaxfourier._search.lectures import kushilevitz_mansour
