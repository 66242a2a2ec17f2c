"""Pictures of results. Each function takes a matplotlib Axes, or makes one, and returns it.

They need the extra `plot`, which is imported only when one is called.
"""

from jaxfourier.plot._progress import frontier, learning_curve, search_tree
from jaxfourier.plot._text import text
from jaxfourier.plot._values import (
    coefficients,
    concentration,
    influences,
    noise_stability,
    shapley_values,
    weight_by_degree,
)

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
