"""Truth for product spaces, from the definitions: it uses no basis, and none of the library."""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

import jaxfourier as jf


class Table(NamedTuple):
    """A function, with an axis for each variable, and each variable's chances."""

    values: np.ndarray
    chances: list
    space: jf.Product

    @classmethod
    def random(cls, shape, seed=0, even=False):
        rng = np.random.default_rng(seed)
        chances = [np.full(q, 1 / q) if even else rng.dirichlet(np.full(q, 2.0)) for q in shape]
        axes = np.ix_(*(rng.uniform(-1, 1, q) for q in shape))
        values = np.tanh(sum(axes) + axes[0] * axes[-1] + rng.normal(size=shape) / 3)
        space = jf.Product.of([range(q) for q in shape], None if even else chances)
        return cls(values.astype(np.float32).astype(float), chances, space)

    @classmethod
    def biased(cls, function, n, p):
        """`function` takes rows of ±1."""
        signs = 1 - 2 * np.indices((2,) * n).reshape(n, -1).T
        chances = [np.array([1 - each, each]) for each in np.broadcast_to(p, n)]
        values = np.asarray(function(signs), float).reshape((2,) * n)
        return cls(values, chances, jf.Product.biased(n, p))

    @property
    def f(self):
        return jf.from_table(self.values, space=self.space)

    @property
    def on_host(self):
        return jf.from_numpy(lambda x: self.values[tuple(self.positions(x).T)])

    @property
    def points(self):
        """All of them, as f takes them, in the order of `values.ravel()`."""
        positions = np.indices(self.values.shape, np.int32).reshape(self.space.n, -1).T
        return np.float32(1 - 2 * positions) if self.space.is_signs else positions

    def positions(self, x):
        return (x < 0).astype(int) if self.space.is_signs else x

    def mean(self, values):
        return float(np.sum(functools.reduce(np.multiply.outer, self.chances) * values))

    def averaged(self, values, variable):
        shape = [-1 if axis == variable else 1 for axis in range(values.ndim)]
        return (values * self.chances[variable].reshape(shape)).sum(variable, keepdims=True)

    def weights(self):
        """Efron and Stein's: apply f - E_i f for the variables of the set, and E_i for the rest."""
        parts = {(): self.values}
        for i in range(self.space.n):
            means = {s: self.averaged(part, i) for s, part in parts.items()}
            parts = means | {(*s, i): part - means[s] for s, part in parts.items()}
        return {s: self.mean(part**2) for s, part in parts.items()}

    def influences(self):
        gaps = (self.values - self.averaged(self.values, i) for i in range(self.space.n))
        return np.array([self.mean(gap**2) for gap in gaps])

    def by_degree(self):
        weights = self.weights()
        return np.bincount(list(map(len, weights)), list(weights.values()))

    def stability(self, rho):
        smoothed = self.values
        for i in range(self.space.n):
            smoothed = rho * smoothed + (1 - rho) * self.averaged(smoothed, i)
        return self.mean(self.values * smoothed)

    def coefficients(self):
        """In the basis of the manual, by Gram and Schmidt's own steps."""
        table = self.values
        for chances in self.chances:
            table = np.tensordot(table, gram_schmidt(chances) * chances, (0, 1))
        is_binary = max(table.shape) <= 2
        return {
            tuple(i if is_binary else (i, j) for i, j in enumerate(term) if j): table[term]
            for term in itertools.product(*map(range, table.shape))
        }


def gram_schmidt(chances):
    rows = []
    for j in range(len(chances)):
        row = np.array([(-1.0) ** (j & k).bit_count() for k in range(len(chances))])
        for earlier in rows:
            row = row - (row * chances) @ earlier * earlier
        rows.append(row / np.sqrt(row**2 @ chances))
    return np.array(rows)


def majority(n, p):
    """The mean of majority, and each variable's influence."""
    true = sum(math.comb(n, k) * p**k * (1 - p) ** (n - k) for k in range(n // 2 + 1, n + 1))
    return 1 - 2 * true, 4 * math.comb(n - 1, n // 2) * (p * (1 - p)) ** (n // 2 + 1)


def tribes(width, count, p):
    false = 1 - p**width
    return 2 * false**count - 1, 4 * p**width * (1 - p) * false ** (count - 1)


def draw(space, rows, seed=0):
    """Points as f takes them."""
    rng = np.random.default_rng(seed)
    positions = np.stack([rng.choice(len(p), rows, p=p) for p in space.probabilities], axis=1)
    return np.float32(1 - 2 * positions) if space.is_signs else np.int32(positions)
