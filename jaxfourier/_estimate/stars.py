"""Queries for influences and noise stability. They run both from the host and inside a trace.

A *star* is a random point, its *centre*, and some perturbed copies of it, its *arms*. Each arm
gives one sample of one mean, so all those means share the query at the centre.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.tree_util import Partial

from jaxfourier._core import checks
from jaxfourier._core.randomness import Key, traceable_key
from jaxfourier._core.space import Space
from jaxfourier._kernels import blocks
from jaxfourier._kernels.device import Sizing, even_part_size
from jaxfourier._kernels.distribution import Distribution
from jaxfourier._kernels.fields import Fields
from jaxfourier._query.designs import Drawn, Stars
from jaxfourier._query.pure_oracle import PureOracle
from jaxfourier._query.queries import Powers, Query, summing

SCORING = 4  # the operations that a statistic takes for each answer

# Maps f at the arms and at their centres, each float32[repeats, rows, columns], to the samples,
# float32[rows, columns].
Statistic = Callable[..., jax.Array]


def influence(arms: jax.Array, centres: jax.Array) -> jax.Array:
    """A sample of ((f(y) - f(x))/2)².

    A random f is queried twice. The product of two independent differences has no bias from noise.
    """
    halves = (arms - centres) / 2
    return halves[0] * halves[-1]


def stability(arms: jax.Array, centres: jax.Array) -> jax.Array:
    """A sample of f(x) f(y)."""
    return arms[0] * centres[0]


def shifted_stability(arms: jax.Array, centres: jax.Array, offset: jax.Array) -> jax.Array:
    """A sample of the stability of f + offset, less offset², which would swamp it in float32.

    The offset multiplies only the centre's value, so it adds the same error to every arm.
    """
    return stability(arms, centres) + 2 * offset * centres[0]


class Perturbation(NamedTuple):
    """How stars are drawn: the centres' distribution, and how an arm changes a variable."""

    distribution: Distribution | None
    fields: Fields
    redrawn: bool  # whether the variable is drawn again, and not flipped

    @classmethod
    def for_influences(
        cls, space: Space, distribution: Distribution | None
    ) -> tuple["Perturbation", Any]:
        """Also returns float64[n]: the factor on each variable's samples of `influence`.

        A biased bit seldom changes when it is drawn again. So bits are always flipped, and the
        factor is twice the chance that a redraw would have changed the bit.
        """
        if not space.is_binary:
            return cls(distribution, space.fields, True), np.full(space.n, 2.0)
        first, second = space.chances[:, 0], space.chances[:, 1:].sum(axis=1)
        return cls(distribution, space.fields, False), 4 * first * second

    @classmethod
    def for_stability(cls, space: Space) -> tuple["Perturbation", float]:
        """Also returns s, such that an arm perturbs each variable with chance s(1 - ρ)."""
        return cls(space.distribution, space.fields, not space.is_fair), 1 / (1 + space.is_fair)


class Layout(NamedTuple):
    """The shape of a chunk: [repeats, rows, columns].

    A column holds one star of many arms, or several stars of few. So when some means stop, the rest
    are packed into smaller stars, and f need not compile again.
    """

    repeats: int  # the queries at each point
    rows: int
    columns: int
    stars: int  # the most stars in a column

    def stars_of(self, arms: int) -> int:
        """How many stars of so many arms fit in a column."""
        return min(self.stars, self.rows // (arms + 1))

    def best_arms(self, active: int) -> int:
        """The arms for each star, such that `active` means are sampled in the fewest chunks."""
        choices = range(min(active, self.rows - 1), 0, -1)
        return min(choices, key=lambda arms: -(-active // arms) / self.stars_of(arms))

    def arm_rows(self, arms: int) -> np.ndarray:
        """int[stars, arms]: the row of each arm. A star's centre is the row before its first."""
        return np.arange(self.stars_of(arms) * (arms + 1)).reshape(-1, arms + 1)[:, 1:]


def power_sums(
    sizing: Sizing,
    key: jax.Array,
    layout: Layout,
    perturbation: Perturbation,
    arms: int,
    flips: Partial,
    statistic: Statistic,
    count: int,
    powers: Powers,
    own: tuple[np.ndarray, ...] = (),
) -> Query:
    """A query for [powers, rows]: the sums of the powers of each row's samples, over `count` stars.

    Arrays in `own` have an entry for each output, which the statistic takes as its last arguments.
    """
    stars = layout.stars_of(arms)
    owners = np.arange(layout.rows, dtype=np.int32) // (arms + 1)
    drawn, chunks = Drawn.of(
        key, sizing.n, count, stars * layout.columns, perturbation.distribution
    )
    centres = dataclasses.replace(drawn, size=layout.stars * layout.columns)
    live_owners = np.where(owners < stars, owners, -1)
    design = Stars(
        centres,
        live_owners,
        flips,
        perturbation.fields,
        layout.columns,
        layout.repeats,
        perturbation.redrawn,
    )
    # The row of each answer's centre, among the rows of all the repeats.
    firsts = layout.rows * np.arange(layout.repeats, dtype=np.int32)[:, None]
    score = Partial(_power_sums, Partial(statistic), powers, firsts + owners * (arms + 1))
    shape = powers.count, layout.rows
    return summing(sizing, design, chunks, score, *shape, scoring=SCORING, own=own)


def _power_sums(
    statistic: Statistic, powers: Powers, centres: jax.Array, *arguments: jax.Array
) -> jax.Array:
    *own, _, values = arguments
    rows = values.reshape(centres.size, -1)
    return powers(statistic(rows.reshape(*centres.shape, -1), blocks.take(rows, centres), *own))


def means(
    oracle: PureOracle,
    key: Key,
    perturbation: Perturbation,
    values: jax.Array,
    flipping: Callable[[jax.Array], Partial],
    statistic: Statistic,
    samples: int,
    repeats: int,
) -> jax.Array:
    """float32[len(values)]: the mean of the statistic for each value, for the pure forms.

    A value is a variable or a chance of flipping, and `flipping` maps some values to their arms'
    flips. If one star cannot hold an arm for every value, they are split over several queries.
    """
    samples, sizing = checks.integer("samples", samples, 1), oracle.sizing
    points = (sizing.max_chunk or sizing.chunk(samples)) // repeats
    arms = even_part_size(len(values), points - 1)
    layout = Layout(repeats, arms + 1, even_part_size(samples, points // (arms + 1)), 1)

    def of_part(part: jax.Array) -> jax.Array:
        rest = flipping(part), statistic, samples, Powers(1)
        query = power_sums(sizing, traceable_key(key), layout, perturbation, arms, *rest)
        return oracle(query)[0].sum(axis=0)[0, 1:] / float(samples)

    if len(values) == arms:
        return of_part(values)
    parts = jnp.pad(values, (0, -len(values) % arms)).reshape(-1, arms)
    return lax.map(jax.checkpoint(of_part), parts).reshape(-1)[: len(values)]
