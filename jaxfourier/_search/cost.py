"""What a search will cost."""

import math
from typing import NamedTuple

from jaxfourier._certify.hoeffding import PrefixPlan, prefix_plan
from jaxfourier._core import checks
from jaxfourier._estimate.estimators import MAX_CUBE_VARIABLES
from jaxfourier._kernels import bits, polynomial
from jaxfourier._kernels.device import PADDING, Device, Sizing
from jaxfourier._kernels.shapes import COLUMNS, Shapes
from jaxfourier._search.hashed import decode

_SMALL_CUBE = 2**13  # fewer queries than the shortest hashed search with its certificate


class Cost(NamedTuple):
    """A prediction: the number of queries, and the bytes of working arrays beside f's own."""

    queries: int
    memory: int


def predict_cost(
    n: int,
    theta: float,
    delta: float = 0.01,
    *,
    bound: float = 1.0,
    search: str = "heavy_coefficients",
) -> Cost:
    """Predict the cost of a certified search, without calling f.

    For `kushilevitz_mansour` the query count is right up to padding. `heavy_coefficients` adapts
    to f: the count is for a hard case, heavy coefficients of high degree under full noise, and
    is not a bound. Trees and circuits usually take far fewer.

    Example:
        >>> import jaxfourier as jf
        >>> f"{jf.predict_cost(256, 0.045).queries:.0e}"
        '2e+06'
        >>> f"{jf.predict_cost(256, 0.045, search='kushilevitz_mansour').queries:.0e}"
        '2e+10'
    """
    n, delta = checks.variables(n), checks.probability(delta)
    ratio = checks.relative("theta", theta, bound)
    sizing = Sizing(Device.current(), n)
    if search == "kushilevitz_mansour":
        plan = prefix_plan(n, ratio, delta, None)
        return Cost(plan.queries, _prefix_memory(sizing, plan))
    if search != "heavy_coefficients":
        raise ValueError(f"search is 'heavy_coefficients' or 'kushilevitz_mansour', not {search!r}")
    if cube_is_cheaper(n, ratio, delta):
        return Cost(2**n, 16 * 2**n)
    shapes = Shapes.for_search(sizing, ratio)
    rows = max(shapes.rows, bits.ceil_pow2(4 / ratio**2))
    arrays = 4 * (8 * COLUMNS * rows + 4 * shapes.width * shapes.terms + n * shapes.chunk)
    readings = 2 * math.prod(decode.readings_shape(shapes))
    return Cost(hashed_queries(n, ratio, delta), arrays + readings)


def _prefix_memory(sizing: Sizing, plan: PrefixPlan) -> int:
    """A chunk's points and values, one block of characters, and the tree with its frontier."""
    device, n, width = sizing.device, sizing.n, bits.word_count(sizing.n)
    pairs = sizing.chunk(PADDING * 2 * plan.pairs, plan.capacity * width) // 2
    block = device.subset_block(plan.capacity, pairs) * polynomial.parity_bytes(width, device)
    node = 28 if device.is_cpu else 12  # the result's float64 copy lies on the host
    return pairs * (12 * width + 24 + block) + plan.capacity * (node * n + 8 * width + 48)


def hashed_queries(n: int, theta: float, delta: float) -> int:
    """Two coded descents at about 3/θ² buckets, the surveys before them, and the certificate."""
    return math.ceil((12 * n + 400 + 48 * math.log(4 / (theta**2 * delta))) / theta**2)


def cube_is_cheaper(n: int, theta: float, delta: float) -> bool:
    return n <= MAX_CUBE_VARIABLES and 2**n <= max(_SMALL_CUBE, hashed_queries(n, theta, delta) / 2)
