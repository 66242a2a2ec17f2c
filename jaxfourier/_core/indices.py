"""Interaction indices of the game v(T) = f(x), where x_i = -1 exactly for i in T.

Each is (-2)^|T| Σ_{S ⊇ T} weight(|S|, |T|) c(S), so a term feeds only its subsets up to the order.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable

from jaxfourier._kernels.bits import Subset

MAX_CONTRIBUTIONS = 10**7

# name: weight(s, t, order)
_WEIGHTS: dict[str, Callable[[int, int, int], float]] = {
    "moebius": lambda s, t, order: 1,
    "shapley": lambda s, t, order: 0 if (s - t) % 2 else 1 / (s - t + 1),
    "banzhaf": lambda s, t, order: s == t,
    "faith-banzhaf": lambda s, t, order: s <= order,
}


def interactions(terms: dict[Subset, float], index: str, order: int) -> dict[Subset, float]:
    if index not in _WEIGHTS:
        raise ValueError(f"index must be one of {', '.join(map(repr, _WEIGHTS))}, not {index!r}")
    shares = [
        (subset, size, weight * value)
        for subset, value in terms.items()
        for size in range(min(order, len(subset)) + 1)
        if (weight := _WEIGHTS[index](len(subset), size, order))
    ]
    counts = itertools.accumulate(math.comb(len(subset), size) for subset, size, _ in shares)
    if any(count > MAX_CONTRIBUTIONS for count in counts):
        raise ValueError(
            f"order {order} sums over more than {MAX_CONTRIBUTIONS:,} subsets of this spectrum's "
            "terms; lower the order, or drop long terms with filter(max_degree=...)"
        )
    totals: dict[Subset, float] = defaultdict(float)
    for subset, size, share in shares:
        for part in itertools.combinations(subset, size):
            totals[part] += (-2) ** size * share
    return dict(sorted(totals.items(), key=lambda item: -abs(item[1])))
