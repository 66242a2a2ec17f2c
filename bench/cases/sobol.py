"""The Ishigami function and Sobol's g-function, with their exact total indices on a grid."""

import itertools

import numpy as np

G_WEIGHTS = np.array([0, 1, 4.5, 9, 99, 99, 99, 99])


def _ishigami(u):
    x = np.pi * (2 * u.T - 1)
    return np.sin(x[0]) * (1 + 0.1 * x[2] ** 4) + 7 * np.sin(x[1]) ** 2


def _g_factors(u):
    return (np.abs(4 * u - 2) + G_WEIGHTS) / (1 + G_WEIGHTS)


def _ishigami_indices(grid):
    table = _ishigami(np.array(list(itertools.product(grid, repeat=3)))).reshape([len(grid)] * 3)
    return np.array([table.var(axis=i).mean() for i in range(3)]) / table.var()


def _g_indices(grid):
    factors = _g_factors(grid[:, None])
    squares, means = (factors**2).mean(axis=0), factors.mean(axis=0)
    return (1 - means**2 / squares) * squares.prod() / (squares.prod() - means.prod() ** 2)


# name: (variables, the function on the unit cube, its total indices on a grid)
SOBOL_MODELS = {
    "Ishigami": (3, _ishigami, _ishigami_indices),
    "g-function": (8, lambda u: _g_factors(u).prod(axis=1), _g_indices),
    # Both methods give the first variables the best coordinates. Here those matter least.
    "g-function, reversed": (
        8,
        lambda u: _g_factors(u[:, ::-1]).prod(axis=1),
        lambda grid: _g_indices(grid)[::-1],
    ),
}
