"""`SearchTree`: the nodes that a prefix search scored, kept as padded arrays and read as rows."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple, overload

import jax
import numpy as np

from jaxfourier._kernels.bits import Subset


class Node(NamedTuple):
    """A prefix that was scored. `level` and `prefix` are as `prefix_energy` takes them."""

    level: int  # the variables below this are decided
    prefix: Subset  # those of them that are in the subset
    energy: float  # estimated
    kept: bool


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class SearchTree(Sequence[Node]):
    """Every node that the prefix search scored, level by level. `pd.DataFrame(tree)` is its table.

    Example:
        >>> import jaxfourier as jf
        >>> found = jf.kushilevitz_mansour(lambda x: x[1], 2, 0.5, key=0)
        >>> [(node.level, node.prefix) for node in found.tree if node.kept]
        [(1, ()), (2, (1,))]
    """

    # Row k decides variable k. Column 2p + b is the child of the node in slot p of the row above,
    # with the variable left out (b = 0) or taken (b = 1).
    _energies: np.ndarray  # float64[n, 2 * capacity]
    _slots: np.ndarray  # int32[n, capacity]: the column of each kept node, then -1

    @functools.cached_property
    def _ends(self) -> np.ndarray:
        """int[n]: the number of nodes up to the end of each level."""
        return np.cumsum(2 * np.r_[1, (self._slots >= 0).sum(axis=1)][:-1])

    def __len__(self) -> int:
        return int(self._ends.max(initial=0))

    def __iter__(self) -> Iterator[Node]:
        parents: list[Subset] = [()]
        for variable, (energies, slots) in enumerate(zip(self._energies, self._slots, strict=True)):
            prefixes = [child for parent in parents for child in (parent, (*parent, variable))]
            kept = slots[slots >= 0].tolist()
            flags = np.isin(range(len(prefixes)), kept).tolist()
            for prefix, energy, flag in zip(prefixes, energies.tolist(), flags, strict=False):
                yield Node(variable + 1, prefix, energy, flag)
            parents = [prefixes[column] for column in kept]

    @overload
    def __getitem__(self, index: int) -> Node: ...

    @overload
    def __getitem__(self, index: slice) -> list[Node]: ...

    def __getitem__(self, index: int | slice) -> Node | list[Node]:
        chosen = range(len(self))[index]
        return self._node(chosen) if isinstance(chosen, int) else list(map(self._node, chosen))

    def __repr__(self) -> str:
        return f"SearchTree of {len(self):,} nodes, each (level, prefix, energy, kept)"

    def _node(self, index: int) -> Node:
        """One node, whose prefix is read by walking up to the root."""
        row = int(np.searchsorted(self._ends, index, side="right"))
        column = own = index - (int(self._ends[row - 1]) if row else 0)
        prefix = []
        for variable in range(row, -1, -1):
            prefix += [variable] * (column % 2)
            column = int(self._slots[variable - 1, column // 2])
        energy = float(self._energies[row, own])
        return Node(row + 1, tuple(reversed(prefix)), energy, bool(own in self._slots[row]))
