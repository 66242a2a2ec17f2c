"""A target in its space: the checks that it belongs there, and its form on packed points."""

import dataclasses
import functools

import jax
import numpy as np
from jax.tree_util import Partial

from jaxfourier._adapters import packed
from jaxfourier._adapters.targets import Formula, Function, as_pytree, as_target, reads_signs
from jaxfourier._core.product import Product
from jaxfourier._core.space import Space
from jaxfourier._host.target import HostTarget


def in_space(f: Function, space: Space) -> Function:
    """f as a function of the bits of a packed point. This checks what needs no call of f."""
    f, product = as_target(f), space.product
    if isinstance(own := getattr(f, "n", None), int) and own != space.n:
        remedy = f"pass n={own}" if product.is_signs else "pass its own space"
        raise ValueError(f"this target has {own} variables, but n={space.n}; {remedy}")
    if isinstance(home := getattr(f, "space", None), Product):
        if (home.is_signs, home.levels) != (product.is_signs, product.levels):
            raise ValueError(
                f"this target is on a {home}, and the {product} that was given has other values, "
                "or the same in another order; pass its own space, f.space"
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
    # A Formula would cast the positions to float32.
    kept = f if isinstance(f, Formula) else Formula(Partial(_itself, as_pytree(f)), None)
    return Formula(
        Partial(functools.partial(_on_positions, space), kept.function),
        space.bits,
        getattr(f, "names", None),
        getattr(f, "output_names", None),
        kept.random,
        variables=space.n,
    )


def _itself(f: Function, x: jax.Array) -> object:
    return f(x)


def _on_positions(space: Space, f: Function, x: jax.Array, *key: jax.Array) -> object:
    return f(space.positions(packed.words_of(x)), *key)


def _on_host(f: Function, space: Space, points: np.ndarray) -> object:
    return f(space.positions(points))
