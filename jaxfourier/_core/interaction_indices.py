"""Interaction indices of the game v(T) = f(x), where x_i = -1 exactly for i in T.

The index of a set T is (-2)^t Σ_{S ⊇ T} weight(s, t, k) c(S), where s = |S|, t = |T| and k is the
order. So a term adds only to the indices of its own subsets. The literature defines each index by
Möbius coefficients, and those of χ_S are (-2)^|R| for each R ⊆ S; a weight is that sum in closed
form. Weights are exact fractions, since their summands nearly cancel.
"""

import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Callable
from fractions import Fraction

from jaxfourier._kernels.bits import Subset

MAX_CONTRIBUTIONS = 10**7  # each is a step in Python, so more would take minutes and gigabytes

_Weight = Fraction | int


def _moment(power: int, degree: int, sign: int) -> Fraction:
    """The mean of ((1 + sign·z)/2)^power z^degree over z in [-1, 1]."""
    even = range(degree % 2, power + 1, 2)
    return (
        sum((Fraction(sign**j * math.comb(power, j), degree + j + 1) for j in even), Fraction())
        / 2**power
    )


def _shapley(s: int, t: int, k: int) -> _Weight:
    """The Shapley interaction index, which for one player is the Shapley value."""
    return _moment(0, s - t, 1)


def _shapley_taylor(s: int, t: int, k: int) -> _Weight:
    """Sundararajan, Dhamdhere and Agarwal (2020).

    Sets below the order keep their Möbius coefficients, and sets of size k share all the others.
    """
    return 1 if t < k or not t else k * _moment(k - 1, s - k, 1)


def _faith_shapley(s: int, t: int, k: int) -> _Weight:
    """Tsai, Yeh and Ravikumar (2023).

    Their weight on a set of r > k players is a ratio of polynomials in r, which vanishes from t + 1
    to k. Each of its partial fractions, 1/(r + a), sums to a `_moment`.
    """
    if s <= k or not t:
        return 1
    total = Fraction()
    for a in range(k):
        above = math.prod(-a - b for b in range(t + 1, k + 1))
        below = (-1) ** a * math.factorial(a) * math.factorial(k - 1 - a)
        total += Fraction(above, below) * (_moment(t + a - 1, s - t, -1) - Fraction(1, t + a))
    return 1 + (-1) ** (k - t) * t * math.comb(k, t) * math.perm(k + t - 1, t - 1) * total


def _k_shapley(s: int, t: int, k: int) -> _Weight:
    """Bordt and von Luxburg (2023): the Shapley interactions up to the order, made to add up."""
    if s <= k or not t:
        return 1
    more = range(k - t + 1)
    return sum(
        _bernoulli(j) * math.comb(s - t, j) * (-2) ** j * _shapley(s, t + j, k) for j in more
    )


@functools.cache
def _bernoulli(m: int) -> Fraction:
    earlier = sum((math.comb(m + 1, j) * _bernoulli(j) for j in range(m)), Fraction())
    return -earlier / (m + 1) if m else Fraction(1)


_WEIGHTS: dict[str, Callable[[int, int, int], _Weight]] = {
    "moebius": lambda s, t, k: 1,
    "shapley": _shapley,
    "k-shapley": _k_shapley,
    "shapley-taylor": _shapley_taylor,
    "faith-shapley": _faith_shapley,
    "banzhaf": lambda s, t, k: s == t,
    "faith-banzhaf": lambda s, t, k: s <= k,
}
_EFFICIENT = "k-shapley", "shapley-taylor", "faith-shapley"  # see `efficient_order`
# From shapiq's names to this library's: first those that shapiq uses only at order 1.
OF_ORDER_1 = {"SV": "shapley", "BV": "banzhaf"}
SHAPIQ_NAMES = {
    "SII": "shapley",
    "k-SII": "k-shapley",
    "STII": "shapley-taylor",
    "FSII": "faith-shapley",
    "BII": "banzhaf",
    "FBII": "faith-banzhaf",
    "Moebius": "moebius",
}


def canonical_name(index: str) -> str:
    """The library's name for an index, from that name or from shapiq's."""
    aliases = OF_ORDER_1 | SHAPIQ_NAMES
    name = {short.lower(): long for short, long in aliases.items()}.get(str(index).lower(), index)
    if name not in _WEIGHTS:
        raise ValueError(f"index must be one of {', '.join(map(repr, _WEIGHTS))}, not {index!r}")
    return name


def weight(name: str, s: int, t: int, order: int) -> Fraction:
    """The weight of a term of s players in the index of a subset of t of them."""
    return Fraction(_WEIGHTS[name](s, t, order))


def efficient_order(name: str, order: int) -> int:
    """The size m for which the indices of all sets of 1 to m players sum to v(all) - v(none).

    That property is called efficiency. Returns 0 for an index that lacks it.
    """
    return order if name in _EFFICIENT else int(name == "shapley")


def interactions(terms: dict[Subset, float], index: str, order: int) -> dict[Subset, float]:
    """The index of each set of up to `order` players within some term, largest first."""
    name = canonical_name(index)
    weight_of = functools.cache(lambda s, t: float(weight(name, s, t, order)))
    shares, count = [], 0
    for subset, value in terms.items():
        for size in range(min(order, len(subset)) + 1):
            if share := weight_of(len(subset), size) * value:
                shares.append((subset, size, share))
                count += math.comb(len(subset), size)
            if count > MAX_CONTRIBUTIONS:
                raise ValueError(
                    f"order {order} sums over more than {MAX_CONTRIBUTIONS:,} subsets of this "
                    "spectrum's terms; lower the order, or drop long terms with "
                    "filter(max_degree=...)"
                )
    totals: dict[Subset, float] = defaultdict(float)
    for subset, size, share in shares:
        for part in itertools.combinations(subset, size):
            totals[part] += (-2) ** size * share
    return dict(sorted(totals.items(), key=lambda item: -abs(item[1])))
