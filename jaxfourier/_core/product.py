"""The product of two spectra. Since χ_S χ_T = χ_(S ⊕ T), it is a convolution of their terms."""

import numpy as np

from jaxfourier._kernels import bits
from jaxfourier._kernels.transform import fwht

Terms = tuple[np.ndarray, np.ndarray]  # packed subsets, and their values

_MOST_WORDS = 2**25  # of the subsets that are listed at once, which then take 2.4 GB to merge


def multiply(first: Terms, second: Terms, n: int) -> Terms:
    """Pair by pair, or through the table of the variables in use, whichever is smaller.

    A subset may be listed more than once.
    """
    (words, values), (others, factors) = first, second
    pairs, most = len(values) * len(factors), _MOST_WORDS // words.shape[1]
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
    def table(words: np.ndarray, values: np.ndarray) -> np.ndarray:
        rows = sum((words[:, i // 32] >> i % 32 & 1) << k for k, i in enumerate(used.tolist()))
        return np.asarray(fwht(np.bincount(rows, values, 2 ** len(used))))

    values = np.asarray(fwht(table(*first) * table(*second) / 2 ** len(used)))
    # No term exceeds the product of the two L2 norms. Far under that lies only rounding.
    largest = np.linalg.norm(first[1]) * np.linalg.norm(second[1])
    rows = np.flatnonzero(~(np.abs(values) <= len(used) * np.finfo(float).eps * largest))
    words = np.zeros((len(rows), bits.word_count(n)), np.uint32)
    for k, i in enumerate(used.tolist()):
        words[:, i // 32] |= (rows >> k & 1).astype(np.uint32) << i % 32
    return words, values[rows]
