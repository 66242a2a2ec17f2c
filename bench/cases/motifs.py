"""Functions of DNA sequences, whose variables have four letters.

The library and sparse-transform use different bases. So an answer is scored by its weight on each
set of sites, which is the same in every basis.
"""

import collections
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

MAX_MISPLACED = 0.05  # the share of the weight that a right answer may put on the wrong sets


class Motifs(NamedTuple):
    """A sum of `count` signed motifs of `width` sites, and noise that is fixed at each point."""

    n: int
    count: int
    width: int
    noise: float = 0.0

    def motifs(self):
        """Return sites[count, width], letters[count, width] and signs[count]."""
        rng = np.random.default_rng(self.n)
        sites = [np.sort(rng.choice(self.n, self.width, False)) for _ in range(self.count)]
        signs = rng.choice(np.float32([-1, 1]), self.count)
        return np.array(sites), rng.integers(0, 4, (self.count, self.width)), signs

    def function(self):
        sites, letters, signs = self.motifs()
        salts = np.random.default_rng(0).integers(2**32, size=self.n, dtype=np.uint32)

        def f(x):
            draw = (x.astype(jnp.uint32) * salts).sum()
            for multiplier in np.uint32([0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D]):
                draw = (draw ^ draw >> 15) * multiplier
            signal = jnp.where((x[sites] == letters).all(axis=1), signs, 0).sum()
            return signal + jnp.where(draw >> 31, self.noise, -self.noise) if self.noise else signal

        return f

    def bound(self):
        signs = self.motifs()[2]
        return max(np.sum(signs > 0), np.sum(signs < 0)) + self.noise

    def misplaced(self, weights):
        """The share of the weight that is on the wrong sets. A motif has 4^width equal terms."""
        terms = collections.Counter()
        for sites, letters, sign in zip(*self.motifs(), strict=True):
            for k in np.ndindex(*[4] * self.width):
                term = tuple((i, j) for i, j in zip(sites.tolist(), k, strict=True) if j)
                terms[term] += sign * 1j ** int(letters @ k) / 4**self.width
        truth = weights_by_sites((tuple(i for i, _ in term), c) for term, c in terms.items())
        gaps = (abs(weights.get(s, 0) - truth.get(s, 0)) for s in {*weights, *truth})
        return float(sum(gaps) / sum(truth.values()))


def weights_by_sites(terms):
    """Sum the squares of (sites, coefficient) pairs, for each set of sites."""
    weights = collections.Counter()
    for sites, value in terms:
        weights[sites] += abs(value) ** 2
    return weights


MOTIF_CASES = {
    "10 pairs": Motifs(30, 10, 2),
    "6 triples": Motifs(60, 6, 3),
    "6 pairs, with noise": Motifs(40, 6, 2, noise=0.5),
    "60 pairs": Motifs(100, 60, 2),
    "10 pairs, long": Motifs(200, 10, 2),
    "10 pairs, long, with noise": Motifs(200, 10, 2, noise=0.5),
    "20 pairs in a gene": Motifs(1000, 20, 2),
}
