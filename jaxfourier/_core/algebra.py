"""The terms of a product of two spectra, and of a spectrum with some variables fixed."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxfourier._core import alphabets, basis, checks, point_format
from jaxfourier._core.checks import Names
from jaxfourier._core.rebasing import Terms, grouped, rounded_product
from jaxfourier._core.space import Space
from jaxfourier._kernels import bits
from jaxfourier._kernels.transform import fwht

_MAX_WORDS = 2**25  # in the unmerged terms of a product: merging this many takes 2.4 GB


def restrict(terms: Terms, space: Space, names: Names, fixed: Mapping[int | str, Any]) -> Terms:
    """The terms left when each fixed variable's factor is replaced by its value.

    Equal terms in the result are not yet merged.
    """
    (words, values), fields = terms, space.fields
    variables = np.array([_variable(name, space, names) for name in fixed], int)
    if len(set(variables)) < len(variables):
        raise ValueError(f"a variable is fixed twice in {dict(fixed)}; keep one")
    if space.product.is_signs and not all(value in (-1, 1) for value in fixed.values()):
        raise ValueError(f"variables can be fixed only to +1 or -1; got {dict(fixed)}")
    rests = words & ~fields.covering(bits.pack_subsets([variables], space.n))
    if space.is_fair:  # all at once, since a random restriction may fix thousands of variables
        true = bits.pack_subsets([variables[[bool(v == -1) for v in fixed.values()]]], space.n)
        return rests, np.where(np.bitwise_count(words & true).sum(axis=1) % 2, -values, values)
    for i, value in zip(variables, fixed.values(), strict=True):
        column = point_format.Column.of([alphabets.plain(value)])
        (position,) = point_format.locate(column, space, i, names)
        functions = fields.unpack(words, np.array([i]))[:, 0]
        values = values * basis.of_variable(space, i)[functions, position]
    return rests, values


def _variable(name: int | str, space: Space, names: Names) -> int:
    """The number of a variable that is given by its number or by its name."""
    if not isinstance(name, str):
        return checks.integer("each variable", name, 0, space.n - 1)
    if (names or ()).count(name) != 1:
        known = f" or one name of {alphabets.listed(names)}" if names else ""
        raise ValueError(f"{name!r} does not name one variable; give a number from 0{known}")
    return (names or ()).index(name)


def multiply(first: Terms, second: Terms, space: Space) -> Terms:
    """The terms of the product of two functions. Equal terms in the result are not yet merged."""
    if space.is_dyadic:
        return _convolve(first, second, space.bits)
    from scipy import sparse  # it takes a while to import

    def check(count: int) -> None:
        if count > (most := _MAX_WORDS // 8 // first[0].shape[1]):
            raise ValueError(
                f"this product takes over {most:,} terms to work out; keep the largest terms with "
                "h.top, or multiply values, h(x) * g(x)"
            )

    # Row r of `left` and of `right` is one pair of terms. Where both hold variable i, the product
    # of their factors φ_a φ_b is expanded as Σ_c E[φ_a φ_b φ_c] φ_c, and φ_c is put in `left`. At
    # the end no pair shares a variable, so OR joins the two.
    check(len(first[1]) * len(second[1]))
    left, right = np.repeat(first[0], len(second[1]), 0), np.tile(second[0], (len(first[1]), 1))
    values, fields = np.outer(first[1], second[1]).ravel(), space.fields
    used = (fields.unpack(np.bitwise_or.reduce(w, keepdims=True)) > 0 for w, _ in (first, second))
    for i in np.flatnonzero(np.logical_and(*used)).tolist():
        a, b = (fields.unpack(words, np.array([i]))[:, 0] for words in (left, right))
        both, word_of, phi = (a > 0) & (b > 0), fields.each_value(i), basis.of_variable(space, i)
        pairs, pair = np.unique(a[both] * len(phi) + b[both], return_inverse=True)
        # Rows that are equal apart from variable i are expanded together.
        rests, group = grouped(np.c_[left[both] ^ word_of[a[both]], right[both] ^ word_of[b[both]]])
        check(int(np.sum(~both)) + max(len(rests), len(pairs)) * len(phi))
        products = phi[pairs // len(phi)] * phi[pairs % len(phi)] * space.product.probabilities[i]
        table = sparse.csr_array((values[both], (group, pair)), (len(rests), len(pairs)))
        table = rounded_product(table, rounded_product(products, phi.T))  # [rests, c]
        rows, columns = np.nonzero(table)
        kept, others = np.split(rests[rows], 2, axis=1)
        left, right = np.r_[left[~both], kept | word_of[columns]], np.r_[right[~both], others]
        values = np.r_[values[~both], table[rows, columns]]
    return left | right, values


def _convolve(first: Terms, second: Terms, n: int) -> Terms:
    """A product in a dyadic space, where χ_S χ_T = χ_(S ⊕ T).

    It goes pair by pair, unless the truth table of the bits in use is smaller than that.
    """
    (words, values), (others, factors) = first, second
    pairs, most = len(values) * len(factors), _MAX_WORDS // words.shape[1]
    used = np.flatnonzero(bits.unpack_masks(np.bitwise_or.reduce(np.r_[words, others]), n))
    if min(pairs, 2 ** len(used)) > most:
        raise ValueError(
            f"this product has {pairs:,} pairs of terms in {len(used):,} variables, over the "
            f"limit of {most:,}; keep the largest terms with h.top, or multiply values, h(x) * g(x)"
        )
    if pairs > 2 ** len(used):
        return _by_table(first, second, used, n)
    return (words[:, None] ^ others).reshape(-1, words.shape[1]), np.outer(values, factors).ravel()


def _by_table(first: Terms, second: Terms, used: np.ndarray, n: int) -> Terms:
    """Multiply the two truth tables on the `used` bits, and transform back."""

    def table(words: np.ndarray, values: np.ndarray) -> np.ndarray:
        rows = sum((words[:, i // 32] >> i % 32 & 1) << k for k, i in enumerate(used.tolist()))
        return np.asarray(fwht(np.bincount(rows, values, 2 ** len(used))))

    values = np.asarray(fwht(table(*first) * table(*second) / 2 ** len(used)))
    # No coefficient exceeds the product of the two L2 norms. Drop those within its rounding error.
    largest = np.linalg.norm(first[1]) * np.linalg.norm(second[1])
    rows = np.flatnonzero(~(np.abs(values) <= len(used) * np.finfo(float).eps * largest))
    words = np.zeros((len(rows), bits.word_count(n)), np.uint32)
    for k, i in enumerate(used.tolist()):
        words[:, i // 32] |= (rows >> k & 1).astype(np.uint32) << i % 32
    return words, values[rows]
