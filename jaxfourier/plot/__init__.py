"""Pictures of results. Each function takes a matplotlib Axes, or makes one, and returns it.

They need matplotlib (the extra `plot`), which is imported only when one is called.
"""

from jaxfourier.plot._estimates import concentration, noise_stability, shapley_values
from jaxfourier.plot._history import frontier, learning_curve
from jaxfourier.plot._search_tree import search_tree
from jaxfourier.plot._spectra import coefficients, influences, weight_by_degree
from jaxfourier.plot._text import text

__all__ = [
    "coefficients",
    "concentration",
    "frontier",
    "influences",
    "learning_curve",
    "noise_stability",
    "search_tree",
    "shapley_values",
    "text",
    "weight_by_degree",
]
