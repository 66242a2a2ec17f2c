"""Decision trees as targets, with their exact spectra."""

import dataclasses
import math
import numbers
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxfourier._core import checks, randomness
from jaxfourier._core.randomness import Key
from jaxfourier._core.results import static
from jaxfourier._core.spectrum import Spectrum, from_words
from jaxfourier._kernels import bits, loops

_MAX_TERMS = 2**23  # in `spectrum`: 256 MB of subsets at n = 256. A larger n allows fewer.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False)
class DecisionTree:
    """A decision tree as a target, from `decision_tree`, `random_tree` or `tree_from_sklearn`.

    It is a callable pytree of one point. Node 0 is the root, and a leaf is its own child.

    Attributes:
        variables: int32[nodes], the variable that each node tests.
        children: int32[nodes, 2], where to go if it is -1 (left) and if it is +1 (right).
        labels: float32[nodes], the value at each leaf.
        n: The number of variables.
        max_depth: The steps that a call takes, at least the tree's depth. Trees that differ only
            in their arrays share a compilation.
        names: A name for each variable, or None.

    Example:
        >>> import jaxfourier as jf
        >>> tree = jf.functions.decision_tree(3, (0, 1.0, (2, -1.0, 1.0)))
        >>> tree.depth, tree.leaves, float(tree([1.0, 1.0, -1.0]))
        (2, 3, -1.0)
        >>> tree.spectrum() == jf.exact_spectrum(tree, 3)
        True
    """

    variables: jax.Array
    children: jax.Array
    labels: jax.Array
    n: int = static()
    max_depth: int = static()
    names: tuple[str, ...] | None = static(default=None)

    def __call__(self, x: ArrayLike) -> jax.Array:
        x = jnp.asarray(x)
        if x.shape != (self.n,):
            raise ValueError(f"this tree takes one point of shape ({self.n},), not {x.shape}")

        def step(_: jax.Array, node: jax.Array) -> jax.Array:
            return self.children[node, (x[self.variables[node]] > 0).astype(jnp.int32)]

        return self.labels[
            loops.repeat(self.max_depth, step, jnp.int32(0), unroll=min(16, self.max_depth + 1))
        ]

    @property
    def depth(self) -> int:
        """The number of tests on the longest path."""
        children, nodes, depth = self._host_children(), np.zeros(1, int), 0
        is_split = children[:, 0] != np.arange(len(children))
        while len(splits := nodes[is_split[nodes]]):
            nodes = np.unique(children[splits])
            depth += 1
        return depth

    @property
    def leaves(self) -> int:
        """The number of leaves."""
        return int((self._host_children()[:, 0] == np.arange(len(self.children))).sum())

    def spectrum(self) -> Spectrum:
        """The exact spectrum. A leaf at depth d costs 2^d terms, of at most 2^23/⌈n/256⌉ in all."""
        variables, children, labels = jax.device_get((self.variables, self.children, self.labels))
        leaves: list[tuple[float, dict[int, int]]] = []
        pending: list[tuple[int, dict[int, int]]] = [(0, {})]
        while pending:
            node, path = pending.pop()
            if children[node, 0] == node:
                leaves.append((float(labels[node]), path))
                continue
            i = int(variables[node])
            for child, sign in zip(children[node], (-1, 1), strict=True):
                if path.get(i, sign) == sign:
                    pending.append((child, {**path, i: sign}))
        if sum(2 ** len(path) for _, path in leaves) * -(-self.n // 256) > _MAX_TERMS:
            raise ValueError("this tree is too deep to expand; use heavy_coefficients on it")
        words, values = zip(*(self._expand(label, path) for label, path in leaves), strict=True)
        merged = from_words(np.concatenate(words), np.concatenate(values), self.n, self.names)
        return merged.filter(min_magnitude=np.finfo(float).tiny)

    def _host_children(self) -> np.ndarray:
        if isinstance(self.children, jax.core.Tracer) or self.children.ndim != 2:
            raise ValueError("only one tree, outside jit, has a depth and leaves; use max_depth")
        return np.asarray(self.children)

    def _expand(self, label: float, path: dict[int, int]) -> tuple[np.ndarray, np.ndarray]:
        """A leaf's label · Π (1 + sign · x_i)/2, multiplied out: packed subsets, coefficients."""
        words, values = bits.pack_subsets([()], self.n), np.array([label])
        for i, sign in path.items():
            words = np.concatenate([words, words | bits.pack_subsets([(i,)], self.n)])
            values = np.concatenate([values, sign * values]) / 2
        return words, values


def decision_tree(n: int, nodes: Any) -> DecisionTree:
    """Build a decision tree from nested tuples.

    Args:
        n: The number of variables.
        nodes: The root. A node is a leaf's value, or (variable, node if it is -1, node if it is
            +1). A leaf of True is -1.

    Example:
        >>> import jaxfourier as jf
        >>> jf.functions.decision_tree(3, (0, 1.0, (2, -1.0, 1.0))).spectrum().to_dict()
        {(): 0.5, (0,): -0.5, (2,): 0.5, (0, 2): 0.5}
    """
    n = checks.variables(n)
    queue, variables, children, labels = [(nodes, 0)], [], [], []
    for index, (node, depth) in enumerate(queue):
        if isinstance(node, numbers.Real | np.bool_) and math.isfinite(node):
            variables.append(0)
            children.append((index, index))
            labels.append(1 - 2 * int(node) if isinstance(node, bool | np.bool_) else node)
        elif isinstance(node, tuple | list) and len(node) == 3:
            variables.append(checks.integer("a node's variable", node[0], 0, n - 1))
            children.append((len(queue), len(queue) + 1))
            labels.append(0)
            queue += [(node[1], depth + 1), (node[2], depth + 1)]
        else:
            raise ValueError(f"a node is a finite number or (variable, left, right), not {node!r}")
    return from_arrays(variables, children, labels, n, queue[-1][1])


def random_tree(n: int, leaves: int, *, key: Key, max_depth: int = 10) -> DecisionTree:
    """Grow a tree with ±1 labels by splitting random leaves on variables new to their path.

    Its spectrum has L1 norm at most `leaves`, and degree at most its depth.

    Args:
        n: The number of variables.
        leaves: The exact number of leaves, up to 2^20 and to what the depth allows.
        key: An int seed or a JAX key. The tree is drawn on the host, so it cannot be traced.
        max_depth: The most tests on a path.

    Example:
        >>> import jaxfourier as jf
        >>> tree = jf.functions.random_tree(100, leaves=16, key=0)
        >>> tree.leaves, tree.spectrum().l1_norm() <= 16
        (16, True)
    """
    n = checks.variables(n)
    depth = min(n, checks.integer("max_depth", max_depth, 0))
    leaves = checks.integer(f"leaves, at depth {depth},", leaves, 1, 2 ** min(depth, 20))
    rng = randomness.family_generator(key)
    size = 2 * leaves - 1
    variables, children = np.zeros(size), np.repeat(np.arange(size)[:, None], 2, axis=1)
    open_leaves: list[tuple[int, tuple[int, ...]]] = [(0, ())]
    for left in range(1, size, 2):
        node, path = open_leaves.pop(rng.integers(len(open_leaves)))
        while (i := int(rng.integers(n))) in path:
            pass
        variables[node], children[node] = i, (left, left + 1)
        if len(path) + 1 < depth:
            open_leaves += [(left, (*path, i)), (left + 1, (*path, i))]
    return from_arrays(variables, children, rng.choice([-1, 1], size), n, depth)


def from_arrays(variables: Any, children: Any, labels: Any, n: int, depth: int) -> DecisionTree:
    """A tree from host arrays, laid out as the attributes of `DecisionTree`."""
    arrays = (
        np.asarray(variables, np.int32),
        np.asarray(children, np.int32),
        np.asarray(labels, np.float32),
    )
    variables, children, labels = jax.device_put(arrays)
    return DecisionTree(variables, children, labels, int(n), int(depth))
