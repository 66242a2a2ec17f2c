"""Converting terms between the tuples that users write and packed words.

Where no variable has over two values, a term is a subset of the variables. Otherwise it is a tuple
of pairs (i, j), each of which is basis function j of variable i.
"""

import itertools
import math
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from jaxfourier._core import basis, checks, display
from jaxfourier._core.space import Space
from jaxfourier._kernels import bits

Term = tuple[Any, ...]

_MAX_TERMS = 2**22  # the most that `pack` generates, since each is a step in Python


def pack(terms: Iterable[Iterable[Any]], space: Space) -> np.ndarray:
    """uint32[terms, words]. A variable given without its j expands to a term for each j."""
    if space.is_fair:
        return bits.pack_subsets(terms, space.n)
    choices = [_choices(term, space) for term in terms]
    count = sum(math.prod(map(len, each)) for each in choices)
    if count > max(_MAX_TERMS, len(choices)):
        raise ValueError(
            f"these sets of variables have {count:,} terms, over the limit of {_MAX_TERMS:,}; "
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


def pack_single(
    terms: Iterable[Iterable[Any]], space: Space, allow_none: bool = False
) -> np.ndarray:
    """Like `pack`, but raises unless each entry expands to exactly one term.

    An entry that holds a constant variable expands to no term, which passes with `allow_none`.
    """
    terms = list(terms)
    for term in [] if space.is_fair else terms:
        count = math.prod(map(len, _choices(term, space)))
        if count > 1 or (count == 0 and not allow_none):
            raise ValueError(
                f"the variables {term!r} have {count:,} terms, not one; name a term by pairs "
                "(variable, function), as in ((0, 1), (3, 2)), or use h.weights() for their sum"
            )
    return pack(terms, space)


def pack_prefix(level: int, prefix: Iterable[int], n: int) -> tuple[int, np.ndarray]:
    """Check a node of the prefix tree. Returns its level, and its prefix as uint32[words]."""
    level = checks.integer("level", level, 0, n)
    words = bits.pack_subsets([prefix], n)[0]
    if bits.unpack_masks(words, n)[level:].any():
        raise ValueError(f"a prefix at level {level} may hold only variables below {level}")
    return level, words


def _choices(term: Iterable[Any], space: Space) -> list[list[tuple[int, int]]]:
    """For each variable i of a term, its pairs (i, j): the one given, or else one for every j."""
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
        if j and not 1 <= j[0] <= space.feature_counts[i]:
            functions = display.count(int(space.feature_counts[i]), "basis function")
            raise ValueError(
                f"variable {i} has {functions}, counted from 1, so {term!r} is no term"
            )
    return [[(i, k) for k in j or range(1, space.feature_counts[i] + 1)] for i, *j in members]


def unpack(words: np.ndarray, space: Space) -> list[Term]:
    """The inverse of `pack`: a sorted tuple for each row of uint32[terms, words]."""
    if space.is_binary:
        return bits.unpack_subsets(space.fields.supports(words), space.n)
    pairs = [*zip(*(each.tolist() for each in basis.list_features(space)), strict=True)]
    starts, terms = np.cumsum(space.feature_counts) - space.feature_counts - 1, list[Term]()

    for block in space.fields.blocks(words):
        fields = space.fields.unpack(block)
        rows, variables = np.nonzero(fields)
        members = map(pairs.__getitem__, (starts[variables] + fields[rows, variables]).tolist())
        sizes = np.count_nonzero(fields, axis=1)
        terms.extend(tuple(itertools.islice(members, size)) for size in sizes.tolist())
    return terms
