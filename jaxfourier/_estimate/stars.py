"""Influences and noise stability as queries, which run both from the host and inside a trace.

A *star* is a random point, its centre, with some copies of it, its arms. Each arm gives one sample
of one value.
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
from jaxfourier._kernels.device import Sizing, evenly
from jaxfourier._kernels.fields import Fields
from jaxfourier._kernels.law import Law
from jaxfourier._query.designs import Drawn, Stars
from jaxfourier._query.pure_oracle import PureOracle
from jaxfourier._query.queries import Powers, Query, summing

SCORING = 4  # operations for each answer

# From f at the arms and at their centres, float32[repeats, rows, columns], to the arms' samples.
Statistic = Callable[..., jax.Array]


def influence(arms: jax.Array, centres: jax.Array) -> jax.Array:
    """A sample of ((f(y) - f(x))/2)². A random f gives two differences, so its noise cancels."""
    halves = (arms - centres) / 2
    return halves[0] * halves[-1]


def stability(arms: jax.Array, centres: jax.Array) -> jax.Array:
    """A sample of f(x) f(y)."""
    return arms[0] * centres[0]


def shifted_stability(arms: jax.Array, centres: jax.Array, offset: jax.Array) -> jax.Array:
    """That of f + offset, less offset², beside which float32 would lose what varies.

    The offset meets only the centre, so the error that it brings is the same for every arm.
    """
    return stability(arms, centres) + 2 * offset * centres[0]


class Steps(NamedTuple):
    """Where the centres come from, and whether an arm's variables are flipped or drawn again."""

    law: Law | None
    fields: Fields
    redrawn: bool

    @classmethod
    def for_influences(cls, space: Space, law: Law | None) -> tuple["Steps", Any]:
        """With the weight by which each variable's samples of `influence` must be multiplied.

        A bit that is drawn again seldom changes, if it is biased. So it is flipped, and weighed by
        twice the chance of that change.
        """
        if not space.is_binary:
            return cls(law, space.fields, True), np.full(space.n, 2.0)
        first, second = space.chances[:, 0], space.chances[:, 1:].sum(axis=1)
        return cls(law, space.fields, False), 4 * first * second

    @classmethod
    def for_stability(cls, space: Space) -> tuple["Steps", float]:
        """With the chance of a variable's step, over 1 - ρ."""
        return cls(space.law, space.fields, not space.is_fair), 1 / (1 + space.is_fair)


class Layout(NamedTuple):
    """The shape of a chunk. A column has room for one star of many arms, or for several of few."""

    repeats: int
    rows: int
    columns: int
    stars: int  # the most in a column

    def stars_of(self, arms: int) -> int:
        return min(self.stars, self.rows // (arms + 1))

    def best_arms(self, values: int) -> int:
        """The arms of a star that sample so many values in the fewest chunks."""
        choices = range(min(values, self.rows - 1), 0, -1)
        return min(choices, key=lambda arms: -(-values // arms) / self.stars_of(arms))

    def places(self, arms: int) -> np.ndarray:
        """int[stars, arms]: the row of each arm. A star's centre is the row before its first."""
        return np.arange(self.stars_of(arms) * (arms + 1)).reshape(-1, arms + 1)[:, 1:]


def moments(
    sizing: Sizing,
    key: jax.Array,
    layout: Layout,
    steps: Steps,
    arms: int,
    flips: Partial,
    statistic: Statistic,
    count: int,
    powers: Powers,
    own: tuple[np.ndarray, ...] = (),
) -> Query:
    """The sums of the powers of each row's samples, over `count` stars: [powers, rows].

    Arrays in `own` have an entry for each output, which the statistic takes last.
    """
    stars = layout.stars_of(arms)
    owners = np.arange(layout.rows, dtype=np.int32) // (arms + 1)
    drawn, chunks = Drawn.of(key, sizing.n, count, stars * layout.columns, steps.law)
    centres = dataclasses.replace(drawn, size=layout.stars * layout.columns)
    owned = np.where(owners < stars, owners, -1)
    design = Stars(
        centres, owned, flips, steps.fields, layout.columns, layout.repeats, steps.redrawn
    )
    # The row of each answer's centre, among the rows of all the repeats.
    firsts = layout.rows * np.arange(layout.repeats, dtype=np.int32)[:, None]
    score = Partial(_moments, Partial(statistic), powers, firsts + owners * (arms + 1))
    shape = powers.count, layout.rows
    return summing(sizing, design, chunks, score, *shape, scoring=SCORING, own=own)


def _moments(
    statistic: Statistic, powers: Powers, centres: jax.Array, *arguments: jax.Array
) -> jax.Array:
    *own, _, values = arguments
    rows = values.reshape(centres.size, -1)
    return powers(statistic(rows.reshape(*centres.shape, -1), blocks.take(rows, centres), *own))


def means(
    oracle: PureOracle,
    key: Key,
    steps: Steps,
    values: jax.Array,
    flipping: Callable[[jax.Array], Partial],
    statistic: Statistic,
    samples: int,
    repeats: int,
) -> jax.Array:
    """The pure forms' estimate for each of `values`, which tell `flipping` what the arms flip."""
    samples, sizing = checks.integer("samples", samples, 1), oracle.sizing
    room = (sizing.at_once or sizing.chunk(samples)) // repeats
    arms = evenly(len(values), room - 1)
    layout = Layout(repeats, arms + 1, evenly(samples, room // (arms + 1)), 1)

    def of_part(part: jax.Array) -> jax.Array:
        rest = flipping(part), statistic, samples, Powers(1)
        query = moments(sizing, traceable_key(key), layout, steps, arms, *rest)
        return oracle(query)[0].sum(axis=0)[0, 1:] / float(samples)

    if len(values) == arms:
        return of_part(values)
    parts = jnp.pad(values, (0, -len(values) % arms)).reshape(-1, arms)
    return lax.map(jax.checkpoint(of_part), parts).reshape(-1)[: len(values)]
