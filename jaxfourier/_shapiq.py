"""`to_shapiq`: converting a spectrum or estimated indices to the result type of shapiq."""

import itertools
import math
from typing import Any

import numpy as np

from jaxfourier._core import checks
from jaxfourier._core.estimates import Estimates, variable_names
from jaxfourier._core.interaction_indices import OF_ORDER_1, SHAPIQ_NAMES
from jaxfourier._core.spectrum import Spectrum
from jaxfourier._kernels.bits import Subset

_MAX_LISTED = 10**5  # the most sets to fill in with zeros; shapiq reads a missing one as 0 anyway
# shapiq's "SV" puts v(none) on the empty set, as "k-shapley" does and "shapley" does not.
_INDICES = OF_ORDER_1 | SHAPIQ_NAMES | {"SV": "k-shapley"}


def to_shapiq(
    spectrum: Spectrum | Estimates, index: str | None = None, order: int | None = None
) -> Any:
    """Convert to `shapiq.InteractionValues`, so that shapiq's plots apply.

    The game is v(T) = h(x) with x_i = -1 for i in T. The players' names are in `feature_names`, to
    pass to those plots. It needs the extra `shapiq`.

    Args:
        spectrum: The spectrum of the game, or the result of `shapley_values` or `interactions`,
            which has its own index and order, and whose queries become the `estimation_budget`.
        index: "SV", "SII", "k-SII", "STII", "FSII", "BV", "BII", "FBII" or "Moebius". For a
            spectrum, the default is "k-SII".
        order: The size of the largest interaction: 1 for "SV" and "BV", and by default 2 otherwise.

    Example:
        >>> import jaxfourier as jf
        >>> both = jf.exact_spectrum(lambda x: (1 - x[0]) * (1 - x[1]) / 4, 3)  # 1 if T ⊇ {0, 1}
        >>> values = jf.to_shapiq(both, "SV")
        >>> [float(values[(player,)]) for player in range(3)]
        [0.5, 0.5, 0.0]
    """
    if isinstance(spectrum, Estimates) and spectrum.subsets:
        return _of_estimates(spectrum, spectrum.subsets, index, order)
    if not isinstance(spectrum, Spectrum):
        raise ValueError(
            "to_shapiq takes a Spectrum or the result of shapley_values or interactions; from "
            "another result, pass result.spectrum, and of several outputs, pick one with result[j]"
        )
    index = "k-SII" if index is None else index
    if index not in _INDICES:
        raise ValueError(f"index must be one of {', '.join(_INDICES)}, not {index!r}")
    highest = 1 if index in ("SV", "BV") else spectrum.n
    order = checks.integer(
        f"the order of {index}", min(2, highest) if order is None else order, 1, highest
    )
    values = spectrum.interactions(_INDICES[index], order)
    baseline = values.get((), 0.0) if index == "FBII" else float(np.sum(spectrum.values))
    return _convert(values, index, order, baseline, variable_names(spectrum.names, spectrum.n))


def _of_estimates(
    found: Estimates, subsets: tuple[Subset, ...], index: str | None, order: int | None
) -> Any:
    """Convert estimated indices. `index` and `order`, if given, must be the estimates' own."""
    largest, constant = len(subsets[-1]), found.constant or 0.0
    known = (OF_ORDER_1 if largest == 1 else {}) | SHAPIQ_NAMES
    own = [short for short, name in known.items() if name == found.index]
    if index not in (None, *own) or order not in (None, largest):
        raise ValueError(
            f"these have index={own[0]!r} and order={largest}, so leave both out; for others, call "
            "interactions(f, index=..., order=...), or learn a spectrum"
        )
    values = {(): constant} | dict(zip(subsets, found.values.tolist(), strict=True))
    baseline = constant if own == ["FBII"] else found.baseline or 0.0
    # The single players are listed first, and the last set ends with the last player.
    names = found.names[: subsets[-1][-1] + 1]
    spent = {
        "estimated": bool(np.any(found.upper > found.lower)),
        "estimation_budget": found.queries,
    }
    return _convert(values, index or own[0], largest, baseline, names, **spent)


def _convert(
    values: dict[Subset, float],
    index: str,
    order: int,
    baseline: float,
    names: tuple[str, ...],
    **more: object,
) -> Any:
    try:
        import shapiq
    except ImportError as error:
        raise ImportError("to_shapiq needs shapiq: pip install shapiq") from error
    converted = shapiq.InteractionValues(
        values=_in_order(values, len(names), order),
        index=index,
        max_order=order,
        min_order=0,
        n_players=len(names),
        baseline_value=baseline,
        **more,
    )
    converted.feature_names = list(names)
    return converted


def _in_order(values: dict[Subset, float], n: int, order: int) -> dict[Subset, float]:
    """The values sorted by size and then by player, as shapiq lists them.

    Missing sets are filled in with zeros, for as many sizes as `_MAX_LISTED` allows.
    """
    counts = itertools.accumulate(math.comb(n, size) for size in range(order + 1))
    sizes = sum(1 for _ in itertools.takewhile(lambda count: count <= _MAX_LISTED, counts))
    zeros = {s: 0.0 for size in range(sizes) for s in itertools.combinations(range(n), size)}
    return dict(sorted((zeros | values).items(), key=lambda item: (len(item[0]), item[0])))
