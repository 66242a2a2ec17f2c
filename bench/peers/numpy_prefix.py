"""The textbook's prefix search, in vectorised NumPy."""

import numpy as np


def search(f, n, theta, pairs, leaves, rng, chunk=8192):
    """Return {subset: coefficient}, for n ≤ 64 and an f that takes a batch.

    The prefixes of a level share `pairs` pairs of points, and the values take `leaves` points.
    """

    def draw(count):
        return rng.integers(0, 2**64, count, dtype=np.uint64)

    def query(points):
        flags = np.unpackbits(
            points.view(np.uint8).reshape(-1, 8), axis=1, count=n, bitorder="little"
        )
        return f((1 - 2 * flags.view(np.int8)).astype(np.float32))

    def correlate(nodes, points, weights):
        return (
            1 - 2 * (np.bitwise_count(nodes[:, None] & points) & 1).astype(np.float32)
        ) @ weights

    nodes = np.zeros(1, np.uint64)
    for level in range(n):
        nodes = np.concatenate([nodes, nodes | np.uint64(1 << level)])
        energies = np.zeros(len(nodes))
        for start in range(0, pairs, chunk):
            points = draw(min(chunk, pairs - start))
            change = draw(len(points)) & np.uint64((2 << level) - 1)
            energies += correlate(nodes, change, query(points) * query(points ^ change)) / pairs
        nodes = nodes[energies >= theta**2 / 2]
    points = draw(leaves)
    values = correlate(nodes, points, query(points)) / leaves
    subsets = [tuple(i for i in range(n) if int(node) >> i & 1) for node in nodes]
    return {s: float(c) for s, c in zip(subsets, values, strict=True) if abs(c) >= 0.75 * theta}
