"""Terms as users name them, and as they are printed.

Where no variable has over two values, a term is a subset of the variables. Otherwise it is a tuple
of pairs (i, j), each of which is basis function j of variable i.
"""

import itertools
import math
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from jaxfourier._core import basis, display
from jaxfourier._core.space import Space
from jaxfourier._kernels import bits

Term = tuple[Any, ...]

_MOST_TERMS = 2**22  # that sets of variables may stand for
_SHOWN_VALUES = 4


def pack(terms: Iterable[Iterable[Any]], space: Space) -> np.ndarray:
    """uint32[terms, words]. A variable without its j stands for each of its functions in turn."""
    if space.is_fair:
        return bits.pack_subsets(terms, space.n)
    choices = [_choices(term, space) for term in terms]
    if (count := sum(math.prod(map(len, each)) for each in choices)) > max(
        _MOST_TERMS, len(choices)
    ):
        raise ValueError(
            f"these sets of variables have {count:,} terms, over the limit of {_MOST_TERMS:,}; "
            "give fewer, or single terms such as ((0, 1), (3, 2))"
        )
    octets, starts = 4 * bits.word_count(space.bits), space.fields.starts.tolist()
    numbers = (
        sum(j << starts[i] for i, j in term)
        for each in choices
        for term in itertools.product(*each)
    )
    rows = b"".join(number.to_bytes(octets, "little") for number in numbers)
    return np.frombuffer(rows, "<u4").reshape(-1, octets // 4)


def pack_single(terms: Iterable[Iterable[Any]], space: Space, least: int = 1) -> np.ndarray:
    """As `pack`, where each must be one term or, with `least` of 0, none at all."""
    terms = list(terms)
    for term in terms * (not space.is_fair):
        if not least <= (count := math.prod(map(len, _choices(term, space)))) <= 1:
            raise ValueError(
                f"the variables {term!r} have {count:,} terms, not one; name a term by pairs "
                "(variable, function), as in ((0, 1), (3, 2)), or use h.weights() for their sum"
            )
    return pack(terms, space)


def _choices(term: Iterable[Any], space: Space) -> list[list[tuple[int, int]]]:
    """For each variable of a term, the pairs that it may be."""
    try:
        members = [tuple(map(operator.index, m if np.iterable(m) else [m])) for m in term]
    except TypeError:
        members = [()]
    if not all(len(member) in (1, 2) for member in members):
        raise ValueError(f"a term lists variables by number, or pairs of numbers; got {term!r}")
    variables = {member[0] for member in members}
    if len(variables) < len(members) or not all(0 <= i < space.n for i in variables):
        raise ValueError(f"term {term!r} must hold distinct variables from 0 to {space.n - 1}")
    for i, *j in members:
        if j and not 1 <= j[0] <= space.functions[i]:
            functions = display.count(int(space.functions[i]), "basis function")
            raise ValueError(
                f"variable {i} has {functions}, counted from 1, so {term!r} is no term"
            )
    return [[(i, k) for k in j or range(1, space.functions[i] + 1)] for i, *j in members]


def unpack(words: np.ndarray, space: Space) -> list[Term]:
    if space.is_binary:
        return bits.unpack_subsets(space.fields.supports(words), space.n)
    pairs = [*zip(*(each.tolist() for each in basis.listed(space)), strict=True)]
    starts, terms = np.cumsum(space.functions) - space.functions - 1, list[Term]()

    def of_block(block: np.ndarray) -> np.ndarray:
        fields = space.fields.unpack(block)
        rows, variables = np.nonzero(fields)
        members = map(pairs.__getitem__, (starts[variables] + fields[rows, variables]).tolist())
        sizes = np.count_nonzero(fields, axis=1)
        terms.extend(tuple(itertools.islice(members, size)) for size in sizes.tolist())
        return sizes

    space.fields.by_blocks(of_block, words)
    return terms


def member_names(term: Term, space: Space, names: tuple[str, ...] | None) -> tuple[str, ...]:
    """A bit goes by its name. Any other adds the values at which its function is negative."""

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


def label(
    term: Term, space: Space, names: tuple[str, ...] | None, limit: int | None = display.VARIABLES
) -> str:
    """A term as "{x0, x3}", or as "{x0:1[C T], x3:2[G T]}", cut short after `limit` variables."""
    shown = member_names(term[:limit], space, names and display.distinct(tuple(names)))
    more = [f"... {len(term) - len(shown)} more"] * (len(shown) < len(term))
    return "{" + ", ".join([*map(display.printable, shown), *more]) + "}"
