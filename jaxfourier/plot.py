"""Pictures of results. Each function takes a matplotlib Axes, or makes one, and returns it.

They need the extra `plot`, which is imported only when one is called.
"""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING

import numpy as np

from jaxfourier._core import checks, display
from jaxfourier._core.results import Found, Report
from jaxfourier._core.spectrum import Spectrum
from jaxfourier._learn.learned import Learned

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = [
    "coefficients",
    "frontier",
    "influences",
    "learning_curve",
    "search_tree",
    "weight_by_degree",
]

_BLUE, _ORANGE, _GREY = "#0072b2", "#d55e00", "#999999"
_MAX_TREE_NODES = 20_000


def coefficients(result: Report | Spectrum, ax: Axes | None = None, *, top: int = 15) -> Axes:
    """The largest coefficients by name, with error bars where the result bounds its errors."""
    spectrum = _spectrum(result)
    terms = spectrum.top(top).to_dict()
    labels = [display.label(subset, spectrum.names, 14) for subset in terms]
    ax = _bars(ax, labels, np.array(list(terms.values())), getattr(result, "tolerance", None))
    ax.set(xlabel="coefficient", title=f"Largest {len(terms)} of {len(spectrum):,} coefficients")
    return ax


def influences(result: Report | Spectrum, ax: Axes | None = None, *, top: int = 15) -> Axes:
    """The most influential variables."""
    spectrum = _spectrum(result)
    values = spectrum.influences()
    order = np.argsort(-values, kind="stable")[
        : min(checks.integer("top", top, 0), np.count_nonzero(values))
    ]
    ax = _bars(ax, [display.label((i,), spectrum.names)[1:-1] for i in order], values[order], None)
    ax.set(xlabel="influence", title="Most influential variables")
    return ax


def weight_by_degree(result: Report | Spectrum, ax: Axes | None = None) -> Axes:
    """The energy that the spectrum holds at each degree."""
    weights, ax = _spectrum(result).weight_by_degree(), _axes(ax)
    ax.bar(np.arange(len(weights)), weights, color=_BLUE, edgecolor=_BLUE, linewidth=0.5)
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    ax.set(xlabel="degree |S|", ylabel="sum of squared coefficients", title="Weight by degree")
    return ax


def frontier(found: Found, ax: Axes | None = None) -> Axes:
    """The size of a search's frontier, against Parseval's limit of (bound/θ)² heavy nodes."""
    if not isinstance(found, Found) or found.theta is None:
        raise ValueError("only the result of a search has a frontier")
    ax = _axes(ax)
    ax.plot(
        np.arange(len(found.frontier)) + 1, found.frontier, ".-", color=_BLUE, label="live nodes"
    )
    limit = "1/θ²" if found.bound == 1 else "(bound/θ)²"
    ax.axhline((found.bound / found.theta) ** 2, color=_ORANGE, linestyle="--", label=limit)
    ax.set_yscale("symlog", linthresh=1, linscale=0.3)
    ax.set_ylim(0, 2 * max((found.bound / found.theta) ** 2, *found.frontier, 1))
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    step = "round" if found.tree is None and not _read_whole_table(found) else "level"
    ax.set(xlabel=step, ylabel="nodes", title=f"The frontier by {step}")
    ax.legend()
    return ax


def search_tree(found: Found, ax: Axes | None = None) -> Axes:
    """The prefix tree of `kushilevitz_mansour`, with live nodes sized by energy, and pruned ones.

    Of two children, the upper takes the level's variable into the subset.
    """
    if not isinstance(found, Found) or found.tree is None:
        raise ValueError(
            "only kushilevitz_mansour records a tree; for other searches, use plot.frontier"
        )
    if 2 * sum(found.frontier) > _MAX_TREE_NODES:
        raise ValueError(f"the tree has over {_MAX_TREE_NODES:,} nodes to draw; use plot.frontier")
    ax = _axes(ax)
    from matplotlib.collections import LineCollection

    # Each level is centred, in the order of the prefixes, so that no edges cross.
    heights, edges, nodes = np.zeros(1), [], [(0, 0.0, found.bound**2, True)]
    for level, (energies, kept) in enumerate(zip(*found.tree, strict=True), start=1):
        columns = np.arange(2 * len(heights))
        placed = (
            np.argsort(np.lexsort((columns % 2, heights[columns // 2]))) - (len(columns) - 1) / 2
        )
        edges += [[(level - 1, heights[c // 2]), (level, placed[c])] for c in columns]
        nodes += [(level, placed[c], energies[c], c in kept) for c in columns]
        heights = placed[kept[kept >= 0]]
    x, y, energy, live = map(np.array, zip(*nodes, strict=True))
    colours = [_BLUE if alive else _GREY for alive in live[1:]]
    ax.add_collection(
        LineCollection(edges, colors=colours, linewidths=np.where(live[1:], 1.2, 0.5))
    )
    sizes = 10 + 110 * np.clip(energy[live] / found.bound**2, 0, 1)
    ax.scatter(
        x[live], y[live], sizes, color=_BLUE, label="live (area grows with energy)", zorder=3
    )
    ax.scatter(x[~live], y[~live], 14, color=_GREY, marker="x", linewidths=0.8, label="pruned")
    ax.margins(y=0.2)
    ax.locator_params(axis="x", integer=True)
    ax.set(xlabel="level (variables decided)", yticks=[], title="The search tree")
    ax.legend(loc="upper left", ncols=2)
    return ax


def learning_curve(learned: Learned, ax: Axes | None = None) -> Axes:
    """The measured error against the queries so far or, for `fit`, against the round."""
    if not isinstance(learned, Learned):
        raise ValueError("only the result of a learner has a learning curve")
    ax, from_queries = _axes(ax), learned.epsilon is not None
    queries, errors = np.reshape(learned.history, (-1, 2)).T
    steps = queries if from_queries else np.arange(len(errors)) + 1
    ax.plot(steps, errors, "o-", color=_BLUE, label="measured error", clip_on=False)
    if learned.epsilon is not None:
        ax.axhline(learned.epsilon, color=_ORANGE, linestyle="--", label="ε")
        ax.legend()
    kind = (
        "share of wrong signs"
        if learned.boolean and from_queries
        else "share of variance unexplained"
    )
    ax.set(
        xscale="log" if from_queries else "linear",
        xlabel="queries" if from_queries else "round",
        ylabel=kind,
        title="Learning curve",
    )
    ax.set_ylim(bottom=0)
    return ax


def _read_whole_table(found: Found) -> bool:
    n = found.spectrum.n
    return len(found.frontier) == n and found.queries >= 2**n


def _spectrum(result: Report | Spectrum) -> Spectrum:
    if not isinstance(result, Report | Spectrum):
        raise ValueError(f"expected a result or a Spectrum, not {type(result).__name__}")
    return result.spectrum if isinstance(result, Report) else result


def _axes(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError("plots need matplotlib: pip install matplotlib") from error
    return pyplot.subplots(layout="constrained")[1]


def _bars(ax: Axes | None, labels: list[str], values: np.ndarray, error: float | None) -> Axes:
    ax = _axes(ax)
    rows = np.arange(len(values))
    colours = [_ORANGE if value < 0 else _BLUE for value in values]
    ax.barh(rows, values, xerr=error if len(rows) else None, color=colours or _BLUE, capsize=2)
    # Names are the user's text: a dollar sign in one must not start a formula.
    wrapped = [textwrap.fill(label, 44, max_lines=2, placeholder=" ...") for label in labels]
    ax.set_yticks(rows, wrapped, parse_math=False, usetex=False, fontsize="small")
    ax.set_ylim(max(len(rows), 1) - 0.4, -0.6)
    ax.axvline(0, color="black", linewidth=0.6)
    return ax
