"""Checking that a target fits a space, and making it a function of that space's packed points."""

import dataclasses
import functools
import operator

import jax
import numpy as np
from jax.tree_util import Partial

from jaxfourier._adapters import packed
from jaxfourier._adapters.targets import Formula, Function, as_pytree, as_target, reads_signs
from jaxfourier._core.product import Product
from jaxfourier._core.space import Space
from jaxfourier._host.target import HostTarget


def in_space(f: Function, space: Space) -> Function:
    """Return f as a function of the bits of a packed point, after checks that need no call of f.

    Unless the variables are signs, the result decodes each point to int32 positions for f.
    """
    f, product = as_target(f), space.product
    if isinstance(its_n := getattr(f, "n", None), int) and its_n != space.n:
        remedy = f"pass n={its_n}" if product.is_signs else "pass its own space"
        raise ValueError(f"this target has {its_n} variables, but n={space.n}; {remedy}")
    if isinstance(its_space := getattr(f, "space", None), Product):
        if (its_space.is_signs, its_space.levels) != (product.is_signs, product.levels):
            raise ValueError(
                f"this target is on a {its_space}, and the {product} that was given has other "
                "values, or the same in another order; pass its own space, f.space"
            )
    elif reads_signs(f) and not product.is_signs:
        raise ValueError(
            "this target reads bits, but Product.of gives positions; pass n or Product.biased, or "
            "write f for int32 positions, without from_bits or from_words"
        )
    if product.is_signs:
        return f
    if isinstance(f, HostTarget):
        function = functools.partial(_on_host, f.function, space)
        return dataclasses.replace(f, function=function, encoding="words")
    # Take the function out of a Formula, whose own call would cast the positions to float32.
    formula = f if isinstance(f, Formula) else Formula(Partial(operator.call, as_pytree(f)), None)
    return Formula(
        Partial(functools.partial(_on_positions, space), formula.function),
        space.bits,
        getattr(f, "names", None),
        getattr(f, "output_names", None),
        formula.random,
        variables=space.n,
    )


def _on_positions(space: Space, f: Function, x: jax.Array, *key: jax.Array) -> object:
    return f(space.positions(packed.words_of(x)), *key)


def _on_host(f: Function, space: Space, points: np.ndarray) -> object:
    return f(space.positions(points))
