"""Checks on each variable of a `Product`: its *alphabet*, or list of values, and their chances."""

import collections
import math
from collections.abc import Mapping, Sequence, Set, Sized
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxfourier._core import checks

Value = str | int | float | bool | None  # what a JSON file can hold
Alphabet = tuple[Value, ...]

MAX_VALUES = 4096  # for one variable: its basis is a q × q matrix, which then takes 128 MB
_SUM_SLACK = 1e-5  # how far chances may sum from 1, to allow for rounding in float32


def plain(value: Any) -> Value:
    """A value as a Python scalar that JSON can hold. Any other object becomes its `str`."""
    if getattr(value, "shape", None) == () and value.dtype.kind not in "Mm":
        value = value.item()
    if isinstance(value, bytes):
        return value.decode()
    is_scalar = value is None or isinstance(value, str | int | float)
    return value if is_scalar and value not in (math.inf, -math.inf) else str(value)


def describe(variable: int, names: Sequence[str] | None, noun: str = "variable") -> str:
    """A variable as an error message names it: "variable 3 ('dose')"."""
    return f"{noun} {variable}" + (f" ({names[variable]!r})" if names else "")


def listed(values: Sequence[Value]) -> str:
    """The first few values, for an error message."""
    return ", ".join(map(repr, values[:8])) + ", ..." * (len(values) > 8)


def checked(values: Any, variable: str) -> Alphabet:
    """The user's values for one variable, as an alphabet. `variable` names it in errors."""
    if isinstance(values, Set | Mapping) or not np.iterable(values):
        raise ValueError(
            f"{variable} needs a list of its values, in order, such as range(3) or 'ACGT', and not "
            f"{values!r}"
        )
    if isinstance(values, Sized) and len(values) > MAX_VALUES:
        raise ValueError(
            f"{variable} has {len(values):,} values, over the limit of {MAX_VALUES:,}; use a "
            "coarser grid, or split it into digits"
        )
    alphabet = tuple(map(plain, values.tolist() if isinstance(values, jnp.ndarray) else values))
    if not alphabet:
        raise ValueError(f"{variable} has no values; give it at least one")
    if any(value != value for value in alphabet):
        raise ValueError(f"{variable} has NaN as a value; give it a name, such as 'missing'")
    ((value, count),) = collections.Counter(alphabet).most_common(1)
    if count > 1:
        raise ValueError(f"{variable} repeats the value {value!r}; list each once")
    return alphabet


def chances(given: Any, alphabet: Alphabet, variable: str) -> Any:
    """float[q]: one variable's chances, from a list, a dict by value, or None for equal chances.

    If they are traced, only their shape can be checked.
    """
    if given is None:
        return np.full(len(alphabet), 1 / len(alphabet))
    if hasattr(given, "items"):  # a dict or a pandas Series; an index 0, 1, ... means "in order"
        given = {plain(value): chance for value, chance in given.items()}
        if given.keys() != set(alphabet) and list(given) == list(range(len(alphabet))):
            given = dict(zip(alphabet, given.values(), strict=True))
        if given.keys() != set(alphabet):
            raise ValueError(
                f"give {variable} a chance for each of {listed(alphabet)}, and no more"
            )
        given = [given[value] for value in alphabet]
    row = numbers(given, f"the chances of {variable}")
    if row.shape != (len(alphabet),):
        raise ValueError(
            f"{variable} has {len(alphabet)} values, but its chances have shape {row.shape}; "
            "give one for each value"
        )
    if isinstance(row, np.ndarray) and not (row >= 0).all():
        raise ValueError(f"{variable} has a chance of {row.min():g}; chances are from 0 to 1")
    if isinstance(row, np.ndarray) and not are_chances(row):
        raise ValueError(
            f"the chances of {variable} sum to {row.sum():.7g}, not 1; divide them by their sum"
        )
    return row


def numbers(given: Any, name: str) -> Any:
    """`given` as a float64 NumPy array, or as a float32 JAX array if it is traced."""
    if checks.holds_tracer(given):
        return jnp.asarray(given, jnp.float32)
    try:
        return np.array(given, np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must be numbers, not {given!r}") from None


def are_chances(rows: Any) -> Any:
    """Whether every row is nonnegative and sums to 1. It may be traced."""
    return (rows >= 0).all() & (abs(rows.sum(axis=-1) - 1) <= _SUM_SLACK).all()
