"""Checks on the arguments that the public functions share."""

import functools
import math
from collections.abc import Sequence

import jax
import numpy as np

Names = tuple[str, ...] | None  # one for each variable or each output, if the user gave any

MAX_VARIABLES = 2**16  # a point then takes 256 KB as float32, and a subset 8 KB
MAX_UNBUDGETED_QUERIES = 10**11  # a run this long is probably a mistake in the arguments


class NotTraceable(ValueError):
    """Host code was given a traced value. The public call catches this, and adds the remedy."""


def integer(name: str, value: object, low: int, high: float = math.inf) -> int:
    """Return `value` as an int. Whole floats pass, since counts are often written as 1e9."""
    number = _scalar(value)
    if number is None or not math.isfinite(number) or number % 1 or not low <= number <= high:
        limits = f"of at least {low}" if high == math.inf else f"from {low} to {high:,}"
        raise ValueError(f"{name} must be a whole number {limits}, not {value!r}")
    return int(number)


def positive(name: str, value: object, below: float = math.inf) -> float:
    """Return `value` as a float strictly between 0 and `below`."""
    number = _scalar(value)
    if number is None or not 0 < number < below:
        limit = "" if below == math.inf else f" and below {below:g}"
        raise ValueError(f"{name} must be a finite number above 0{limit}, not {value!r}")
    return float(number)


def variables(n: object) -> int:
    return integer("n, the number of variables,", n, 0, MAX_VARIABLES)


def names(given: Sequence[object] | None, n: int) -> Names:
    return _one_name_each(given, n, "names", "variables")


def output_names(given: Sequence[object] | None, count: int) -> Names:
    return _one_name_each(given, count, "output_names", "outputs")


def _one_name_each(given: Sequence[object] | None, count: int, argument: str, what: str) -> Names:
    if given is None:
        return None
    if isinstance(given, str) or not hasattr(given, "__len__") or len(given) != count:
        raise ValueError(f"{argument} must list one name for each of the {count} {what}")
    return tuple(map(str, given))


def probability(delta: object) -> float:
    delta = positive("delta, the chance of failure,", delta, 1)
    if delta < 1e-100:
        raise ValueError(f"delta={delta:g} is too small to compute with; use at least 1e-100")
    return delta


def scale(name: str, value: object) -> float:
    """Return a magnitude of f, such as its bound, in the range that float32 can divide by."""
    if not 1e-30 <= (value := positive(name, value)) <= 1e30:
        raise ValueError(f"{name} is {value:g}, but float32 needs 1e-30 to 1e30; rescale f")
    return value


def relative(name: str, value: object, bound: float) -> float:
    """Return an accuracy or threshold in units of `bound`, which no coefficient can exceed."""
    ratio = positive(name, value) / positive("bound", bound)
    if ratio > 1:
        raise ValueError(
            f"{name}={value:g} exceeds bound={bound:g}, which no coefficient can; "
            f"lower {name}, or set bound to the largest |f|"
        )
    if ratio < 1e-30:
        raise ValueError(f"{name}={value:g} is too small for float32 beside bound={bound:g}")
    return ratio


def correlations(rho: object, on_fair_bits: bool) -> np.ndarray:
    """Return ρ, a number or an array of them from -1 to 1, in float64."""
    if holds_tracer(rho):
        raise NotTraceable("rho cannot be traced")
    rhos = np.asarray(rho)
    if rhos.dtype.kind not in "iuf" or not (np.abs(rhos) <= 1).all():
        raise ValueError(f"rho must hold correlations from -1 to 1, not {rho!r}")
    if not on_fair_bits and (rhos < 0).any():
        raise ValueError(
            f"rho is {rhos.min():g}, but off fair bits it is the chance that a variable is not "
            "redrawn; give it from 0 to 1"
        )
    return rhos.astype(np.float64)


def holds_tracer(*trees: object) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def without_gradient(array: jax.Array, message: str) -> jax.Array:
    """The identity, except that its gradient raises `message` instead of silently being zero."""
    return array


@without_gradient.defjvp
def _refuse_gradient(message: str, *_: object) -> tuple[jax.Array, jax.Array]:
    raise ValueError(message)


def affordable(queries: int, remedy: str) -> None:
    """Refuse a run that would take more queries than anyone is likely to mean."""
    if queries > MAX_UNBUDGETED_QUERIES:
        raise ValueError(
            f"this run is predicted to take {queries:.2g} queries, over the limit of "
            f"{MAX_UNBUDGETED_QUERIES:.0e}; {remedy}"
        )


def _scalar(value: object) -> int | float | None:
    """`value` as a Python number, or None if it is not one number. A bool does not count."""
    if isinstance(value, jax.core.Tracer):
        raise NotTraceable("this setting cannot be traced")
    if isinstance(value, jax.Array | np.ndarray | np.generic) and value.shape == ():
        value = value.item()
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None
