"""SALib's total Sobol indices."""

import numpy as np
from SALib.analyze.sobol import separate_output_values, total_order
from SALib.sample.sobol import sample


def total_indices(model, n, grid, samples, key):
    """Return the n indices of the model on the grid, and the queries."""
    problem = {"num_vars": n, "names": list(map(str, range(n))), "bounds": [[0, len(grid)]] * n}
    y = model(grid[sample(problem, samples, calc_second_order=False, seed=key).astype(int)])
    # As its `analyze` does, less the bootstrap.
    first, second, mixed, _ = separate_output_values((y - y.mean()) / y.std(), n, samples, False)
    return np.ravel([total_order(first, mixed[:, i], second) for i in range(n)]), len(y)
