"""A sample of the answers that a run used, in which a point counts as often as it was asked."""

import numpy as np

_MOST_BYTES = 2**25  # past which half of the sample is dropped


class Used:
    """Where chances are unequal, a few points may give most of the answers."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng, self._chance, self._bytes = rng, 1.0, 0
        self._parts: list[tuple[np.ndarray, np.ndarray]] = []

    def add(self, points: np.ndarray, values: np.ndarray) -> None:
        self._keep(points, values, self._chance)
        if self._bytes > _MOST_BYTES:
            whole, self._parts, self._bytes = self._whole(), [], 0
            self._keep(*whole, 1 / 2)
            self._chance /= 2

    def sample(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Points at random, with their answers."""
        points, values = self._whole()
        rows = np.resize(self._rng.choice(len(points), min(count, len(points)), False), count)
        return points[rows], values[rows]

    def _keep(self, points: np.ndarray, values: np.ndarray, chance: float) -> None:
        taken = self._rng.random(len(points)) < chance
        self._parts.append(part := (points[taken], values[taken]))
        self._bytes += part[0].nbytes + part[1].nbytes

    def _whole(self) -> tuple[np.ndarray, np.ndarray]:
        points, values = map(np.concatenate, zip(*self._parts, strict=True))
        return points, values
