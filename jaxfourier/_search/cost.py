"""What a search will cost, and the sizes that it runs at."""

import math
from typing import NamedTuple

from jaxfourier._core import bits, checks
from jaxfourier._core.padded import device_memory, on_cpu
from jaxfourier._oracle.oracle import chunk_size
from jaxfourier._sampling import bounds
from jaxfourier._sampling.estimators import MAX_TABLE_VARIABLES
from jaxfourier._sampling.sketch import COLUMNS
from jaxfourier._search import descent

_MIN_ROWS = 256
_MAX_FIRST_ROWS = 2**16  # past this, tables grow only once a search needs it
_MAX_PREFIX_NODES = 2**25  # over all levels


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
    if search == "kushilevitz_mansour":
        plan = prefix_plan(n, ratio, delta, None)
        points = chunk_size(n, plan.pairs / 8)
        return Cost(plan.queries, 4 * n * points + plan.capacity * (25 * n + 128))
    if search != "heavy_coefficients":
        raise ValueError(f"search is 'heavy_coefficients' or 'kushilevitz_mansour', not {search!r}")
    if table_is_cheaper(n, ratio, delta):
        return Cost(2**n, 16 * 2**n)
    rows = max(_MIN_ROWS, bits.ceil_pow2(4 / ratio**2))
    readings = 2 * descent.frontier_capacity(n, rows) * descent.Code(False, True).shifts(n)
    arrays = 4 * rows * (8 * COLUMNS + 4 * bits.word_count(n))
    return Cost(hashed_queries(n, ratio, delta), arrays + readings + 4 * n * table_chunk(n, rows))


def hashed_queries(n: int, theta: float, delta: float) -> int:
    """Two coded descents at about 3/θ² buckets, the surveys before them, and the certificate."""
    return math.ceil((12 * n + 400 + 48 * math.log(4 / (theta**2 * delta))) / theta**2)


def table_is_cheaper(n: int, theta: float, delta: float) -> bool:
    return n <= MAX_TABLE_VARIABLES and 2**n <= max(2**13, hashed_queries(n, theta, delta) / 2)


def first_rows(n: int, theta: float, budget: float) -> int:
    """Rows enough for every coefficient of θ/2, and for a signal-to-noise ratio of 4 at θ."""
    rows = min(4 / theta**2, budget / COLUMNS, _MAX_FIRST_ROWS, max_rows(n))
    return max(_MIN_ROWS, bits.ceil_pow2(rows))


def max_rows(n: int) -> int:
    return bits.floor_pow2(device_memory() / (32 * (COLUMNS + bits.word_count(n))))


def table_chunk(n: int, rows: int, budget: float = math.inf) -> int:
    """A chunk is also the smallest table, so it must stay small beside the job."""
    return chunk_size(n, min(max(256, rows / 4 if on_cpu() else 2 * rows), budget / 16))


class PrefixPlan(NamedTuple):
    capacity: int
    pairs: int  # for each level
    leaves: int  # samples for the test of the leaves
    queries: int


def prefix_plan(n: int, theta: float, delta: float, samples: int | None) -> PrefixPlan:
    slots = min(4 / theta**2, 2.0 ** min(n, 64))
    capacity = min(bits.ceil_pow2(slots), bits.floor_pow2(_MAX_PREFIX_NODES / max(n, 32)))
    if samples is None:
        pairs = bounds.hoeffding_samples(theta**2 / 2, delta / 2, n / theta**2)
        leaves = bounds.hoeffding_samples(theta / 4, delta / 2, 2 * capacity)
    else:
        pairs = checks.integer("samples", samples, 1)
        leaves = 2 * pairs
    return PrefixPlan(capacity, pairs, leaves, 2 * n * pairs + leaves)
