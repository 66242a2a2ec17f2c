"""The search of Goldreich-Levin and Kushilevitz-Mansour, as Rubinfeld's lectures teach it.

The subsets S are the leaves of a binary tree, whose level k decides whether S holds variable k - 1.
A node at level k is a *prefix* P, a subset of the first k variables, which the lectures call S₁.
Its *energy* is the sum of the squared coefficients c(S)² over the leaves below it. Write a point as
(y,z), where y is its first k variables. The lectures show that the energy is E_z[f_{k,P}(z)²], with

    f_{k,P}(z) = E_y[f(y,z) χ_P(y)].

They estimate that inner mean and square it. Here the square is a product over independent y and y′,

    energy = E[f(y,z) f(y′,z) χ_P(y) χ_P(y′)],

so each pair of queries gives an unbiased sample for every node of the level. `levels` draws them.

1. Start with the root, the empty prefix.
2. At each level, estimate the energy of both children of every node that is left.
3. Keep the children whose estimate reaches θ²/2, and prune the rest. Unless the caller fixes the
   number of samples, a child is pruned only once its energy is proved to be under θ².
4. At the leaves, estimate each coefficient on fresh points. The caller reports those that reach
   3θ/4, halfway between θ and the θ/2 under which none may be reported.

No heavy subset is lost, since every node above it has energy at least θ². The search stays narrow,
since by Parseval's identity the energies of a level add up to E[f²] ≤ 1, so at most 2/θ² of them
reach θ²/2. docs/proofs.md has the proof, with the errors of the estimates.

The lectures recurse, a node at a time. This goes breadth first, so that one batch of queries serves
a whole level, and the nodes of a level, the *frontier*, fit a padded array on the device.
"""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxfourier._certify import freshness
from jaxfourier._estimate import estimators
from jaxfourier._kernels import bits
from jaxfourier._kernels.blocks import Int
from jaxfourier._query.queries import ZERO_MAX_ABS, Evaluate, MaxAbs
from jaxfourier._search.levels import Estimator, Settings, Sums


class Frontier(NamedTuple):
    """The nodes that are left, and a record of the levels above them.

    If f has several outputs, each has its own frontier, along a first axis of every array.
    """

    prefixes: jax.Array  # uint32[capacity, words], a bit for each variable
    size: jax.Array  # the first `size` rows are nodes, and the rest are padding
    overflow: jax.Array  # whether a level ever kept more nodes than `capacity`
    # The rest is only a record for the result. The children of node i are numbered 2i and 2i + 1.
    energies: jax.Array  # float32[n, 2 * capacity]: each level's estimate for every child
    kept: jax.Array  # int32[n, capacity]: the numbers of the children that each level kept, then -1
    chunks: jax.Array  # the queries of all levels, counted in batches of a fixed size


def search(evaluate: Evaluate, settings: Settings) -> tuple[tuple[Frontier, jax.Array], MaxAbs]:
    """Return the leaves, each one's sum of f(x) χ_S(x) over step 4's points, and the largest |f|.

    `evaluate` queries f, and tracks the largest |f| so that the caller can check `bound`. Its
    `repeat` is a Python loop for `jf.kushilevitz_mansour` and a JAX loop for the one in `jf.pure`,
    so both run this code. Its `begin` only names the phase in which queries are counted.
    """
    levels_key, leaves_key = freshness.keys(settings.leaf_points.key)

    def level(variable: Int, carry: tuple[Frontier, MaxAbs]) -> tuple[Frontier, MaxAbs]:
        frontier, max_abs = carry
        key = _fold_in(levels_key, variable)
        # Step 2: the same queries estimate the energy of every child.
        sums, max_abs = settings.estimator.sample(
            evaluate, key, frontier.prefixes, frontier.size, variable, max_abs
        )
        # Step 3: the children with enough energy are the next frontier.
        return _prune(frontier, variable, settings.estimator, sums), max_abs

    # Step 1, and then steps 2 and 3 for each variable.
    root = _root(evaluate.n, settings.capacity, evaluate.sizing.shape)
    evaluate.begin("levels")
    leaves, max_abs = evaluate.repeat(evaluate.n, level, (root, ZERO_MAX_ABS))

    # Step 4: fresh points measure the leaves, so that no light subset is reported.
    evaluate.begin("leaves")
    points = dataclasses.replace(settings.leaf_points, key=leaves_key)
    query = estimators.coefficients_on(evaluate.sizing, points, leaves.prefixes, leaves.size)
    sums, max_abs = evaluate(query, max_abs)
    return (leaves, sums), max_abs


_fold_in = jax.jit(jax.random.fold_in)


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _root(n: int, capacity: int, outputs: tuple[int, ...]) -> Frontier:
    return Frontier(
        prefixes=jnp.zeros((*outputs, capacity, bits.word_count(n)), jnp.uint32),
        size=jnp.ones(outputs, jnp.int32),
        overflow=jnp.zeros(outputs, bool),
        energies=jnp.zeros((*outputs, n, 2 * capacity), jnp.float32),
        kept=jnp.zeros((*outputs, n, capacity), jnp.int32),
        chunks=jnp.zeros(outputs, jnp.int32),
    )


@functools.partial(jax.jit, donate_argnums=0)
def _prune(frontier: Frontier, variable: Int, estimator: Estimator, sums: Sums) -> Frontier:
    """Step 3 for each output: the estimator decides which children to keep."""
    keep = jax.vmap(_children, (0, None, 0, 0)) if frontier.size.ndim else _children
    children = keep(frontier, variable, *estimator.decide(sums))
    return children._replace(chunks=frontier.chunks + sums.chunks)


def _children(frontier: Frontier, variable: Int, energies: jax.Array, keep: jax.Array) -> Frontier:
    """Replace the nodes by the children that are kept, the largest energy first.

    `energies` and `keep` are [capacity, 2]: for each node, without `variable` and with it.
    """
    n, capacity = frontier.kept.shape
    rows = jnp.arange(capacity, dtype=jnp.int32)
    exists = jnp.repeat(rows < frontier.size, 2)  # padding has no children
    energies, keep = energies.reshape(-1), exists & keep.reshape(-1)
    count = jnp.sum(keep, dtype=jnp.int32)
    _, best = lax.top_k(jnp.where(keep, energies, -jnp.inf), capacity)
    parents, has_variable = best // 2, best % 2 == 1
    added = bits.singletons(jnp.where(has_variable, variable, -1), bits.word_count(n))
    return frontier._replace(
        prefixes=frontier.prefixes[parents] | added,
        size=jnp.minimum(count, capacity),
        overflow=frontier.overflow | (count > capacity),
        energies=frontier.energies.at[variable].set(jnp.where(exists, energies, jnp.nan)),
        kept=frontier.kept.at[variable].set(jnp.where(rows < count, best, -1)),
    )


def queries_by_phase(settings: Settings, result: tuple[Frontier, jax.Array]) -> dict[str, int]:
    """Count the queries of a search that ran as one program, padding included."""
    levels, leaves = settings.estimator.points, settings.leaf_points
    chunks = int(np.max(result[0].chunks))  # the same for every output
    return {"levels": chunks * levels.size, "leaves": int(leaves.length) * leaves.size}
