"""How terms are printed, as in "{x0, x3}" or "{x0:1[C T], x3:2[G T]}"."""

from typing import Any

import numpy as np

from jaxfourier._core import basis, display
from jaxfourier._core.checks import Names
from jaxfourier._core.product import Product
from jaxfourier._core.space import Space, as_space
from jaxfourier._core.term_format import Term

_SHOWN_VARIABLES = 8  # in a term's label, so that it fits a line
_SHOWN_VALUES = 4  # in a variable's brackets, for the same reason
_LEGEND = "x:j[a b] is basis function j of x, negative at a and b; weights() sums them by variables"


def member_names(term: Term, space: Space, names: Names) -> tuple[str, ...]:
    """A name for each factor of a term.

    A ±1 variable has just its name. Any other adds the values at which its basis function is
    negative.
    """

    def name(member: Any) -> str:
        i, j = member if isinstance(member, tuple) else (member, 1)
        text = names[i] if names else f"x{i}"
        if space.product.is_signs:
            return text
        levels, function = space.product.levels[i], basis.of_variable(space, i)[j]
        negative = [str(levels[k]) for k in np.flatnonzero(function < -1e-9)]
        shown = " ".join(negative[:_SHOWN_VALUES]) + " ..." * (len(negative) > _SHOWN_VALUES)
        return text + f":{j}" * (len(levels) > 2) + f"[{shown}]"

    return tuple(map(name, term))


def label(term: Term, product: Product, names: Names, limit: int | None = _SHOWN_VARIABLES) -> str:
    """A term in braces, cut short after `limit` variables."""
    shown = member_names(term[:limit], as_space(product), names and display.distinct(tuple(names)))
    more = [f"... {len(term) - len(shown)} more"] * (len(shown) < len(term))
    return "{" + ", ".join([*map(display.printable, shown), *more]) + "}"


def legend(product: Product) -> list[str]:
    """The lines above a table of terms that tell their basis. Fair bits need none."""
    space = as_space(product)
    lines = [] if space.is_fair else [f"in the basis of a {space.product}"]
    return lines if space.is_binary else [*lines, _LEGEND]
