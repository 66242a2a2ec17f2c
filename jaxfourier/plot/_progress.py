"""Pictures of how a run went: its frontier, its tree and its learning curve."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING

import numpy as np

from jaxfourier._core import keys
from jaxfourier._core.results import Found
from jaxfourier._core.space import as_space
from jaxfourier._core.tree import Node
from jaxfourier._kernels import bits
from jaxfourier._kernels.bits import Subset
from jaxfourier._learn.learned import Learned, error_kind
from jaxfourier.plot._drawing import BLUE, GREY, ORANGE, axes, refuse_many

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_TREE_NODES = 20_000  # more would be slow to draw, and unreadable
_LABELLED_LEVELS, _LABELLED_ROWS = 8, 20  # in a larger tree, the labels would overlap
_LABEL_COLUMNS = 72  # characters across the axes


def frontier(found: Found, ax: Axes | None = None) -> Axes:
    """A search's frontier, against Parseval's limit for the energy that keeps a node live.

    Args:
        found: The result of `heavy_coefficients` or `kushilevitz_mansour`.
        ax: The axes to draw on; by default, those of a new figure.

    Example:
        >>> import jaxfourier as jf
        >>> from matplotlib.figure import Figure
        >>> found = jf.heavy_coefficients(lambda x: x[1] * x[2:4].max(), 6, 0.4, key=0)
        >>> ax = jf.plot.frontier(found, Figure().add_subplot())
        >>> [int(nodes) for nodes in ax.lines[0].get_ydata()]
        [1, 1, 2, 4, 4, 4]
    """
    refuse_many(found)
    if not isinstance(found, Found) or found.theta is None or found.pruning is None:
        raise ValueError("only the result of a search has a frontier")
    ax, (step, energy, slots) = axes(ax), found.pruning
    steps = np.arange(len(found.frontier)) + 1
    ax.plot(steps, found.frontier, ".-", color=BLUE, label="live nodes")
    limit = (found.bound / found.theta) ** 2 / energy
    label = f"{1 / energy:.3g}" + ("/θ²" if found.bound == 1 else " (bound/θ)²")
    label += f", the most with energy {energy:.3g} θ²"
    ax.axhline(limit, color=ORANGE, linestyle="--", label=label)
    if slots is not None:
        ax.axhline(slots, color=GREY, linestyle=":", label="slots, which few samples can fill")
    ax.set_yscale("symlog", linthresh=1, linscale=0.3)
    ax.set_ylim(0, 2 * max(limit, slots or 1, *found.frontier))
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    ax.set(xlabel=step, ylabel="nodes", title=f"The frontier by {step}")
    ax.legend()
    return ax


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
        space = as_space(found.spectrum.space)  # a prefix is a subset of its bits
        terms = keys.unpack(bits.pack_subsets([node.prefix for node in nodes], space.bits), space)
        prefixes = [keys.label(term, space, found.spectrum.names) for term in terms]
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
    """[node, its parent or itself, level or height]. Each level is centred, and no edges cross."""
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


def learning_curve(learned: Learned, ax: Axes | None = None) -> Axes:
    """The measured error against the queries so far or, for `fit`, against the round.

    Args:
        learned: The result of `learn`, `learn_low_degree` or `fit`.
        ax: The axes to draw on; by default, those of a new figure.

    Example:
        >>> import jaxfourier as jf
        >>> from matplotlib.figure import Figure
        >>> learned = jf.learn_low_degree(lambda x: x[1], 4, 0.1, key=0)
        >>> ax = jf.plot.learning_curve(learned, Figure().add_subplot())
        >>> ax.get_ylabel(), float(ax.lines[0].get_ydata()[-1])
        ('share of wrong signs', 0.0)
    """
    refuse_many(learned)
    if not isinstance(learned, Learned):
        raise ValueError("only the result of a learner has a learning curve")
    ax, from_queries = axes(ax), learned.queries > 0
    queries, errors = np.reshape(learned.history, (-1, 2)).T
    steps = queries if from_queries else np.arange(len(errors)) + 1
    ax.plot(steps, errors, "o-", color=BLUE, label="measured error", clip_on=False)
    if learned.epsilon is not None:
        ax.axhline(learned.epsilon, color=ORANGE, linestyle="--", label="ε")
        ax.legend()
    kind = error_kind(learned) if from_queries else "share of variance unexplained"
    ax.set(
        xscale="log" if from_queries else "linear",
        xlabel="queries" if from_queries else "round",
        ylabel=kind,
        title="Learning curve",
    )
    ax.set_ylim(bottom=0)
    return ax
