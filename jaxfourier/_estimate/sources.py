"""Where the samples of some means come from, and the source in which all share every point."""

from collections.abc import Callable
from typing import Protocol

import jax
import numpy as np

from jaxfourier._query.oracle import Oracle
from jaxfourier._query.queries import Query


class Source(Protocol):
    """Samples of `means` values for each output. `active` lists those that want more."""

    @property
    def means(self) -> int: ...

    def chunk(self, active: int) -> int:
        """The samples of each of so many means in one chunk."""

    def wanted(self, active: np.ndarray, needed: np.ndarray) -> np.ndarray:
        """The samples that each will take, given those that each needs."""

    def queries(self, samples: np.ndarray) -> float:
        """For so many more samples of each."""

    def sums(self, key: jax.Array, active: np.ndarray, count: int) -> np.ndarray:
        """float64[powers, outputs, active]: of so many fresh samples.

        The sums of their products with each mean's samples may follow the powers.
        """


class Shared:
    """Each sample serves every mean, so they stop together. The last few may only ride along.

    `build` makes the query of so many samples, and `read` turns its totals into `sums`.
    """

    def __init__(
        self,
        oracle: Oracle,
        build: Callable[[jax.Array, int], Query],
        read: Callable[[np.ndarray], np.ndarray],
        *,
        means: int,
        judged: int,
        size: int,
        cost: int = 1,
    ) -> None:
        self._oracle, self._build, self._read = oracle, build, read
        self.means, self._judged, self.size, self._cost = means, judged, size, cost

    def chunk(self, active: int) -> int:
        return self.size

    def wanted(self, active: np.ndarray, needed: np.ndarray) -> np.ndarray:
        return np.full(len(active), needed[: self._judged].max(initial=0))

    def queries(self, samples: np.ndarray) -> float:
        return self._cost * float(samples[0])

    def sums(self, key: jax.Array, active: np.ndarray, count: int) -> np.ndarray:
        parts = self._oracle.wait(self._oracle.run(self._build(key, count)))
        totals = np.sum(parts, axis=0, dtype=np.float64)
        return self._read(totals if self._oracle.sizing.shape else totals[None])
