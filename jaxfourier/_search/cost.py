"""Predicting a search's queries and memory, and whether the whole truth table is cheaper."""

import math
from typing import NamedTuple

from jaxfourier._certify import pruning
from jaxfourier._core import checks
from jaxfourier._core.product import Product
from jaxfourier._core.space import require_dyadic
from jaxfourier._kernels import bits, polynomial
from jaxfourier._kernels.device import Device, Sizing
from jaxfourier._kernels.shapes import Shapes
from jaxfourier._search import levels
from jaxfourier._search.hashed import buckets, decode
from jaxfourier._search.passes import Plan

_BYTES_PER_ROW = 210  # a search's measured peak memory, for each row of its table
_SMALL_CUBE = 2**13  # a cube up to this size is always read: the shortest search takes more


class Cost(NamedTuple):
    """What `predict_cost` expects a search to take.

    Attributes:
        queries: The number of queries.
        memory: The bytes of working arrays, beside f's own.

    Example:
        >>> import jaxfourier as jf
        >>> jf.predict_cost(10, 0.1)  # so few variables that the whole truth table is cheapest
        Cost(queries=1024, memory=16384)
    """

    queries: int
    memory: int


def predict_cost(
    n: int | Product,
    theta: float,
    delta: float = 0.01,
    *,
    bound: float = 1.0,
    search: str = "heavy_coefficients",
) -> Cost:
    """Predict the cost of a certified search, without calling f.

    Both searches adapt to f, so the count is no bound. For `kushilevitz_mansour` it is the typical
    one. For `heavy_coefficients` it is that of a hard case, such as a cipher: terms of high degree
    that crowd around θ, under full noise. A run seldom takes twice as many, and trees and
    circuits usually take far fewer. The memory stops at the largest table that this device holds,
    past which such a case ends uncertified. Where the count is 2^n, the whole cube is read. Past
    n = 26 that is the count for a Boolean f, and others may be queried several times over. A random
    target has no truth table to read, so it takes what it would at a larger n.

    Args:
        n: The number of variables, or their `Product`.
        theta: The threshold θ.
        delta: The chance δ that a certified result is wrong.
        bound: A bound on |f|.
        search: "heavy_coefficients" or "kushilevitz_mansour".

    Example:
        >>> import jaxfourier as jf
        >>> f"{jf.predict_cost(256, 0.045).queries:.0e}"
        '2e+06'
        >>> f"{jf.predict_cost(256, 0.045, search='kushilevitz_mansour').queries:.0e}"
        '5e+08'
    """
    n, delta = require_dyadic(n, "a search").bits, checks.probability(delta)
    ratio = checks.relative("theta", theta, bound)
    sizing = Sizing(Device.current(), n)
    if search == "kushilevitz_mansour":
        plan = pruning.plan(n, ratio, delta, None)
        return Cost(plan.queries(n), _prefix_memory(sizing, plan))
    if search != "heavy_coefficients":
        raise ValueError(f"search is 'heavy_coefficients' or 'kushilevitz_mansour', not {search!r}")
    if cube := cheaper_cube(sizing, ratio, delta, two_valued=True):
        return Cost(cube.queries, cube.memory)
    shapes = Shapes.for_search(sizing, ratio)
    rows = shapes.with_capacity(rows=2 ** (buckets.bits_to_resolve(ratio, 1.0) + 1)).rows
    arrays = _BYTES_PER_ROW * rows + 4 * (4 * shapes.width * shapes.terms + n * shapes.chunk)
    readings = 2 * math.prod(decode.readings_shape(shapes))
    return Cost(hashed_queries(n, ratio, delta), arrays + readings)


def _prefix_memory(sizing: Sizing, plan: pruning.PrefixPlan) -> int:
    """The bytes of a chunk's points and values, one block of characters, and the tree."""
    device, n, width = sizing.device, sizing.n, bits.word_count(sizing.n)
    assert isinstance(plan.level, pruning.Sequential)
    points = levels.chunk(sizing, plan.capacity, plan.level)
    each = polynomial.parity_bytes(width, device) + 16 / plan.level.members
    block = math.ceil(device.subset_block(plan.capacity, points) * each)
    node = 28 if device.is_cpu else 12  # the result's float64 copy lies on the host
    return points * (6 * width + 12 + block) + plan.capacity * (node * n + 8 * width + 80)


def hashed_queries(n: int, theta: float, delta: float) -> int:
    """The queries of a hashed search and its certificate, if terms crowd around θ in full noise.

    The constants are empirical. The part that grows with n is the descents'.
    """
    return math.ceil((8 * n + 550 + 80 * math.log(1 / delta) + 40 * math.log(1 / theta)) / theta**2)


def cheaper_cube(sizing: Sizing, theta: float, delta: float, two_valued: bool) -> Plan | None:
    """How to read the whole cube, if that takes at most half the queries predicted for a search."""
    plan, search = Plan.of(sizing, two_valued), hashed_queries(sizing.n, theta, delta) / 2
    return plan if plan and plan.queries <= max(_SMALL_CUBE, search) else None
