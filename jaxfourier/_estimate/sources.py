"""Where the samples of some means come from: points that all means share, or `stars`."""

import dataclasses
import math
from collections.abc import Callable
from typing import Protocol

import jax
import numpy as np
from jax.tree_util import Partial

from jaxfourier._estimate import stars
from jaxfourier._estimate.stars import Layout, Perturbation
from jaxfourier._kernels import bits
from jaxfourier._kernels.device import CHUNK_SHARE, even_part_size
from jaxfourier._query.oracle import Oracle
from jaxfourier._query.queries import Powers, Query

_ROWS = 64  # the most rows in a `Layout`; a full star's centre is then under 2% of its queries


class Source(Protocol):
    """Draws samples of `means` means for each output. `active` lists those that need more."""

    @property
    def means(self) -> int: ...

    def chunk(self, active: int) -> int:
        """The samples that one chunk gives to each mean, when so many are active."""

    def wanted(self, active: np.ndarray, needed: np.ndarray) -> np.ndarray:
        """The count that each active mean will be sampled to, given the count that each needs."""

    def queries(self, samples: np.ndarray) -> float:
        """The queries that give each active mean so many more samples."""

    def sums(self, key: jax.Array, active: np.ndarray, count: int) -> np.ndarray:
        """float64[powers, outputs, active]: the sums of the powers of `count` fresh samples.

        Further rows may follow the powers: one for each mean, with the sums of products with its
        samples.
        """


class SharedSamples:
    """A `Source` in which every sample serves every mean, so they all stop together.

    `build` makes the query for a key and a count of samples, and `read` turns its totals into
    `sums`. Only the first `reported` means must reach ε. A chunk holds `size` samples, and a sample
    takes `cost` queries.
    """

    def __init__(
        self,
        oracle: Oracle,
        build: Callable[[jax.Array, int], Query],
        read: Callable[[np.ndarray], np.ndarray] = lambda totals: totals.swapaxes(0, 1),
        *,
        means: int,
        reported: int,
        size: int,
        cost: int = 1,
    ) -> None:
        self._oracle, self._build, self._read = oracle, build, read
        self.means, self._reported, self.size, self._cost = means, reported, size, cost

    def chunk(self, active: int) -> int:
        return self.size

    def wanted(self, active: np.ndarray, needed: np.ndarray) -> np.ndarray:
        return np.full(len(active), needed[: self._reported].max(initial=0))

    def queries(self, samples: np.ndarray) -> float:
        return self._cost * float(samples[0])

    def sums(self, key: jax.Array, active: np.ndarray, count: int) -> np.ndarray:
        parts = self._oracle.wait(self._oracle.run(self._build(key, count)))
        totals = np.sum(parts, axis=0, dtype=np.float64)
        return self._read(totals if self._oracle.sizing.shape else totals[None])


def star_layout(oracle: Oracle, means: int, samples: int, *, repeats: int, shared: bool) -> Layout:
    """One shape of chunk for a whole call that estimates so many `means`, so that f compiles once.

    If `shared`, a column may hold several stars.
    """
    most = min(_ROWS, oracle.sizing.chunk(math.inf, stars.SCORING) // repeats)
    rows = 1 + even_part_size(means, most - 1)
    points = oracle.sizing.chunk(2 * CHUNK_SHARE * samples * rows * repeats, stars.SCORING)
    columns = bits.floor_pow2(min(CHUNK_SHARE * samples, points / rows / repeats))
    return Layout(repeats, rows, columns, rows // 2 if shared else 1)


@dataclasses.dataclass(frozen=True)
class ByStars:
    """A `Source` in which each mean has arms of its own in the stars, and so stops by itself."""

    oracle: Oracle
    layout: Layout
    perturbation: Perturbation
    weights: np.ndarray  # the factor on each mean's samples
    statistic: stars.Statistic
    # Maps the mean that each row samples, or -1 for a centre or padding, to the rows' flips.
    flipping: Callable[[np.ndarray], Partial]
    powers: Powers

    @property
    def means(self) -> int:
        return len(self.weights)

    def chunk(self, active: int) -> int:
        return self.layout.stars_of(self.layout.best_arms(max(1, active))) * self.layout.columns

    def wanted(self, active: np.ndarray, needed: np.ndarray) -> np.ndarray:
        return needed

    def queries(self, samples: np.ndarray) -> float:
        return (
            float(samples.sum()) * self.layout.repeats * self.layout.rows / (self.layout.rows - 1)
        )

    def sums(self, key: jax.Array, active: np.ndarray, count: int) -> np.ndarray:
        if not len(active):
            return np.zeros((self.powers.count, len(self.oracle.outputs), 0))
        oracle, layout, arms = self.oracle, self.layout, self.layout.best_arms(len(active))
        parts, arm_rows = np.split(active, range(arms, len(active), arms)), layout.arm_rows(arms)
        offsets = np.float32([each.units.offset / each.units.scale for each in oracle.outputs])
        own = (offsets,) if self.statistic is stars.shifted_stability else ()

        def total(part: np.ndarray) -> jax.Array:
            chosen = np.full(layout.rows, -1, np.int32)
            chosen[arm_rows[:, : len(part)]] = part
            rest = self.flipping(chosen), self.statistic, count, self.powers, own
            return oracle.run(
                stars.power_sums(oracle.sizing, key, layout, self.perturbation, arms, *rest)
            )

        totals = np.sum(oracle.wait(list(map(total, parts))), axis=1, dtype=np.float64)
        by_arm = totals.reshape(len(parts), -1, self.powers.count, layout.rows)[..., arm_rows].sum(
            -2
        )
        weights = self.weights[active] ** np.arange(1, self.powers.count + 1)[:, None]
        return (np.concatenate(by_arm, axis=-1)[..., : len(active)] * weights).swapaxes(0, 1)
