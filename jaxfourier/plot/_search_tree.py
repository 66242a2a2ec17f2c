"""A picture of the prefix search's tree."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING

import numpy as np

from jaxfourier._core import term_format, term_labels
from jaxfourier._core.results import Found
from jaxfourier._core.space import as_space
from jaxfourier._core.tree import Node
from jaxfourier._kernels import bits
from jaxfourier._kernels.bits import Subset
from jaxfourier.plot._drawing import BLUE, GREY, axes, refuse_many

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_TREE_NODES = 20_000  # more would be slow to draw, and unreadable
_LABELLED_LEVELS, _LABELLED_ROWS = 8, 20  # in a larger tree, the labels would overlap
_LABEL_COLUMNS = 72  # characters across the axes


def search_tree(found: Found, ax: Axes | None = None) -> Axes:
    """The prefix tree of `kushilevitz_mansour`, with live nodes sized by energy, and pruned ones.

    Of two children, the upper takes the level's variable into the subset. In a small tree, each
    node is labelled with its estimated energy and its prefix, which is written as a bit for each
    variable if the names would not fit.

    Args:
        found: The result of `kushilevitz_mansour`, with at most 20,000 nodes.
        ax: The axes to draw on; by default, those of a new figure.

    Example:
        >>> import jaxfourier as jf
        >>> from matplotlib.figure import Figure
        >>> found = jf.kushilevitz_mansour(lambda x: x[0] * x[2], 3, 0.5, key=0)
        >>> ax = jf.plot.search_tree(found, Figure().add_subplot())
        >>> len(ax.texts)  # at each level, one live node and one pruned
        6
    """
    refuse_many(found)
    if not isinstance(found, Found) or found.tree is None:
        raise ValueError(
            "only kushilevitz_mansour records a tree; for other searches, use plot.frontier"
        )
    if len(found.tree) > _MAX_TREE_NODES:
        raise ValueError(f"the tree has over {_MAX_TREE_NODES:,} nodes to draw; use plot.frontier")
    ax, nodes = axes(ax), list(found.tree)
    from matplotlib.collections import LineCollection

    if not nodes:
        return ax
    edges = _tree_edges(nodes)
    x, y = edges[:, 1].T
    live, energy = np.array([n.kept for n in nodes]), np.array([n.energy for n in nodes])
    colours = [BLUE if alive else GREY for alive in live]
    ax.add_collection(
        LineCollection(list(edges), colors=colours, linewidths=np.where(live, 1.2, 0.5))
    )
    sizes = 10 + 110 * np.clip(np.r_[1, energy[live] / found.bound**2], 0, 1)
    label = "live (area grows with energy)"
    ax.scatter(np.r_[0, x[live]], np.r_[0, y[live]], sizes, color=BLUE, label=label, zorder=3)
    ax.scatter(x[~live], y[~live], 14, color=GREY, marker="x", linewidths=0.8, label="pruned")
    if x.max() <= _LABELLED_LEVELS and np.ptp(y) < _LABELLED_ROWS:
        space = as_space(found.spectrum.space)  # a prefix is a subset of the space's packed bits
        terms = term_format.unpack(
            bits.pack_subsets([node.prefix for node in nodes], space.bits), space
        )
        prefixes = [term_labels.label(term, space.product, found.spectrum.names) for term in terms]
        if max(map(len, prefixes)) * x.max() > _LABEL_COLUMNS:
            prefixes = ["".join("01"[i in n.prefix] for i in range(n.level)) for n in nodes]
        digits = max(2, 1 - int(np.floor(np.log10((found.theta or 1) ** 2))))
        between = "\n" if np.ptp(y) < _LABELLED_ROWS / 2 else " "
        for node, prefix, place, colour in zip(nodes, prefixes, edges[:, 1], colours, strict=True):
            ax.annotate(
                f"{prefix}{between}{node.energy:z.{digits}f}",
                place,
                (0, 4),
                textcoords="offset points",
                ha="center",
                fontsize="x-small",
                color="black" if node.kept else colour,
                parse_math=False,
                usetex=False,
            )
    ax.margins(x=0.1, y=0.25)
    ax.locator_params(axis="x", integer=True)
    decided = "variables" if found.spectrum.space.is_signs else "bits"
    ax.set(xlabel=f"level ({decided} decided)", yticks=[], title="The search tree")
    ax.legend(loc="upper left", ncols=2)
    return ax


def _tree_edges(nodes: list[Node]) -> np.ndarray:
    """[nodes, 2, 2]: for each node, the (level, height) of its parent and then of itself.

    Each level is centred, and is ordered by the parents' heights, so that no edges cross.
    """
    heights: dict[Subset, float] = {(): 0.0}
    edges = []
    for level, group in itertools.groupby(nodes, lambda node: node.level):
        prefixes = [node.prefix for node in group]
        taken = [level - 1 in prefix[-1:] for prefix in prefixes]
        above = [heights[p[: len(p) - t]] for p, t in zip(prefixes, taken, strict=True)]
        placed = np.argsort(np.lexsort((taken, above))) - (len(prefixes) - 1) / 2
        edges += [[(level - 1, a), (level, b)] for a, b in zip(above, placed, strict=True)]
        heights = dict(zip(prefixes, placed, strict=True))
    return np.array(edges)
