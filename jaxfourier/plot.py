"""Pictures of results. Each function takes a matplotlib Axes, or makes one, and returns it.

They need the extra `plot`, which is imported only when one is called.
"""

from __future__ import annotations

import itertools
import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxfourier._core import checks, display, estimates
from jaxfourier._core.estimates import Estimates
from jaxfourier._core.outputs import Outputs, output_labels
from jaxfourier._core.results import Found, Report
from jaxfourier._core.spectrum import Spectrum
from jaxfourier._core.tree import Node
from jaxfourier._kernels.bits import Subset
from jaxfourier._learn.learned import Learned, error_kind

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = [
    "coefficients",
    "concentration",
    "frontier",
    "influences",
    "learning_curve",
    "noise_stability",
    "search_tree",
    "shapley_values",
    "weight_by_degree",
]

_BLUE, _ORANGE, _GREY = "#0072b2", "#d55e00", "#999999"  # readable with any colour blindness
_MAX_TREE_NODES = 20_000  # more would be slow to draw, and unreadable
_LABELLED_LEVELS, _LABELLED_ROWS = 8, 20  # in a larger tree, the labels would overlap
_LABEL_COLUMNS = 72  # characters across the axes
_MOST_TICKS, _TICK_COLUMNS = 40, 20  # labels along one side of a heat map, and their length
_LINEAR_DEGREES = 130  # past this, the low degrees would be too close to read


def coefficients(result: Report | Spectrum, ax: Axes | None = None, *, top: int = 15) -> Axes:
    """The largest coefficients by name, with error bars where the result bounds its errors.

    Args:
        result: A spectrum, or the result of a search, an estimator or a learner.
        ax: The axes to draw on; by default, those of a new figure.
        top: The most bars.

    Example:
        >>> import jaxfourier as jf
        >>> from matplotlib.figure import Figure
        >>> spectrum = jf.Spectrum.from_dict({(0,): 0.25, (1, 2): -0.75, (3,): 0.5}, 4)
        >>> ax = jf.plot.coefficients(spectrum, Figure().add_subplot(), top=2)
        >>> ax.get_title(), [float(bar.get_width()) for bar in ax.patches]
        ('Largest 2 of 3 coefficients', [-0.75, 0.5])
    """
    spectrum = _spectrum(result)
    terms = spectrum.top(top).to_dict()
    labels = [display.label(subset, spectrum.names, 14) for subset in terms]
    ax = _bars(ax, labels, np.array(list(terms.values())), getattr(result, "tolerance", None))
    ax.set(xlabel="coefficient", title=f"Largest {len(terms)} of {len(spectrum):,} coefficients")
    return ax


def influences(
    result: Estimates | Report | Spectrum | Outputs[Any],
    ax: Axes | None = None,
    *,
    top: int | None = None,
) -> Axes:
    """The `top` most influential variables, by default 15.

    Those of `jf.influences` come with their bounds. Those of a search or a learner cover only the
    terms found, and the title tells how much that leaves out. Several outputs give a heat map of
    outputs against variables, by default all of them.

    Args:
        result: A spectrum, a result that holds one, that of `jf.influences`, or `Outputs` of these.
        ax: The axes to draw on; by default, those of a new figure.
        top: The most variables.

    Example:
        >>> import jaxfourier as jf
        >>> from matplotlib.figure import Figure
        >>> spectrum = jf.Spectrum.from_dict({(2,): 0.5, (0, 2): 0.5}, 4)
        >>> ax = jf.plot.influences(spectrum, Figure().add_subplot())
        >>> [label.get_text() for label in ax.get_yticklabels()]
        ['x2', 'x0']
    """
    if isinstance(result, Outputs):
        return _heat_map(result, ax, top)
    values, names = _influences(result)
    order = _largest(values, 15 if top is None else top)
    errors = _errors(result)[:, order] if isinstance(result, Estimates) else None
    ax = _bars(ax, [display.printable(names[i]) for i in order], values[order], errors)
    ax.set(xlabel="influence", title="Most influential variables" + _left_out(result))
    return ax


def _influences(result: Estimates | Report | Spectrum) -> tuple[np.ndarray, tuple[str, ...]]:
    if isinstance(result, Estimates):
        return _measured(result, estimates.INFLUENCES, "influences").values, result.names
    spectrum = _spectrum(result)
    return spectrum.influences(), estimates.variable_names(spectrum.names, spectrum.n)


def _largest(values: np.ndarray, top: int) -> np.ndarray:
    count = min(checks.integer("top", top, 0), np.count_nonzero(values))
    return np.argsort(-np.abs(values), kind="stable")[:count]


def _errors(measured: Estimates) -> np.ndarray:
    return np.array([measured.values - measured.lower, measured.upper - measured.values])


def _left_out(*results: object) -> str:
    """A second line for the title of a picture that rests on the terms found."""
    reports = [result for result in results if isinstance(result, Report)]
    if not reports:
        return ""
    if np.isnan(explained := np.mean([report.explained for report in reports])):
        return "\nthe terms found leave out some of the variance"
    notes = ["on average"] * (len(reports) > 1) + ["noise included"] * reports[0].random
    text = f"\nthe terms found leave out {min(1, 1 - explained):.1%} of the variance"
    return text + f"\n({', '.join(notes)})" * bool(notes)


def _heat_map(outputs: Outputs[Any], ax: Axes | None, top: int | None) -> Axes:
    rows = list(map(_influences, outputs))
    values, names = np.array([row[0] for row in rows]), rows[0][1]
    order = np.argsort(-values.max(axis=0), kind="stable")
    shown = np.sort(order if top is None else order[: checks.integer("top", top, 1)])
    ax = _axes(ax)
    image = ax.imshow(
        values[:, shown], "Blues", aspect="auto", vmin=0, vmax=values.max(initial=0) or 1
    )
    ax.figure.colorbar(image, ax=ax, label="influence")
    variables = [display.printable(names[i]) for i in shown]
    for axis, labels in (ax.xaxis, variables), (ax.yaxis, output_labels(outputs)):
        places = range(0, len(labels), 1 + len(labels) // _MOST_TICKS)
        texts = [
            labels[i][: _TICK_COLUMNS - 1] + "…" if labels[i][_TICK_COLUMNS:] else labels[i]
            for i in places
        ]
        axis.set_ticks(places, texts, parse_math=False, usetex=False, fontsize="x-small")
    ax.tick_params(axis="x", labelrotation=90)
    ax.set(xlabel="variable", ylabel="output")
    ax.set_title("Influence of each variable on each output" + _left_out(*outputs))
    return ax


def weight_by_degree(result: Report | Spectrum, ax: Axes | None = None) -> Axes:
    """The energy that the spectrum holds at each degree. The title tells what a result misses.

    Args:
        result: A spectrum, or a result that holds one.
        ax: The axes to draw on; by default, those of a new figure.

    Example:
        >>> import jaxfourier as jf
        >>> from matplotlib.figure import Figure
        >>> spectrum = jf.exact_spectrum(jf.functions.majority(3), 3)
        >>> ax = jf.plot.weight_by_degree(spectrum, Figure().add_subplot())
        >>> [float(bar.get_height()) for bar in ax.patches]
        [0.0, 0.75, 0.0, 0.25]
    """
    weights, ax = _spectrum(result).weight_by_degree(), _axes(ax)
    ax.bar(np.arange(len(weights)), weights, color=_BLUE, edgecolor=_BLUE, linewidth=0.5)
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    ax.set(xlabel="degree |S|", ylabel="sum of squared coefficients")
    ax.set_title("Weight by degree" + _left_out(result))
    return ax


def concentration(weights: Estimates, ax: Axes | None = None) -> Axes:
    """The weight of f up to each degree, inside its proved band.

    Args:
        weights: The result of `jf.concentration`.
        ax: The axes to draw on; by default, those of a new figure.

    Example:
        >>> import jaxfourier as jf
        >>> from matplotlib.figure import Figure
        >>> weights = jf.concentration(lambda x: x[0] * x[1], 3, key=0, epsilon=0.05)
        >>> ax = jf.plot.concentration(weights, Figure().add_subplot())
        >>> ax.lines[0].get_ydata().round(1).tolist()
        [0.0, 0.0, 1.0, 1.0]
    """
    _measured(weights, estimates.WEIGHTS, "concentration")
    ax, degrees = _axes(ax), np.arange(len(weights.values))
    label = f"bounds, with probability {1 - weights.delta:.12g}"
    ax.fill_between(
        degrees, weights.lower, weights.upper, color=_BLUE, alpha=0.25, lw=0, label=label
    )
    ax.plot(degrees, weights.values, color=_BLUE, label="estimate")
    if len(degrees) > _LINEAR_DEGREES:
        ax.set_xscale("symlog", linthresh=10)
    else:
        ax.locator_params(axis="x", integer=True, min_n_ticks=1)
    ax.set(xlabel="degree k", ylabel="weight on |S| ≤ k", title="Fourier concentration")
    ax.set(xlim=(0, max(1, degrees[-1])), ylim=(0, None))
    ax.legend(loc="lower right")
    return ax


def noise_stability(measured: Estimates, ax: Axes | None = None) -> Axes:
    """The result of `jf.noise_stability` against ρ, with its bounds.

    Args:
        measured: The result of `jf.noise_stability`.
        ax: The axes to draw on; by default, those of a new figure.

    Example:
        >>> import jaxfourier as jf
        >>> from matplotlib.figure import Figure
        >>> measured = jf.noise_stability(lambda x: x[0], 4, [0.2, 0.6, 1], key=0, epsilon=0.02)
        >>> ax = jf.plot.noise_stability(measured, Figure().add_subplot())
        >>> [round(float(y), 1) for y in ax.lines[0].get_ydata()]  # one variable's stability is ρ
        [0.2, 0.6, 1.0]
    """
    rhos = np.asarray(_measured(measured, estimates.NOISE_STABILITY, "noise_stability").at)
    ax, order = _axes(ax), np.argsort(rhos)
    errors = _errors(measured)[:, order]
    ax.errorbar(rhos[order], measured.values[order], errors, fmt=".-", color=_BLUE, capsize=2)
    ax.set(xlabel="correlation ρ", ylabel="E[f(x) f(y)]", title="Noise stability")
    return ax


def shapley_values(found: Estimates, ax: Axes | None = None, *, top: int = 15) -> Axes:
    """The `top` largest Shapley values by name, with their 95% intervals.

    Args:
        found: The result of `jf.shapley_values`.
        ax: The axes to draw on; by default, those of a new figure.
        top: The most bars.

    Example:
        >>> import jaxfourier as jf
        >>> from matplotlib.figure import Figure
        >>> found = jf.shapley_values(lambda x: x[0] - 3 * x[2], 3, budget=8, key=0)
        >>> ax = jf.plot.shapley_values(found, Figure().add_subplot(), top=2)
        >>> [round(float(bar.get_width()), 6) for bar in ax.patches]
        [6.0, -2.0]
    """
    values = _measured(found, estimates.SHAPLEY_VALUES, "shapley_values").values
    order = _largest(values, top)
    labels = [display.printable(found.names[i]) for i in order]
    ax = _bars(ax, labels, values[order], _errors(found)[:, order])
    title = f"Largest {len(order)} of {len(values):,} Shapley values"
    ax.set(xlabel=f"share of the change from the baseline, {found.baseline:.4g}", title=title)
    return ax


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
    _refuse_many(found)
    if not isinstance(found, Found) or found.theta is None or found.pruning is None:
        raise ValueError("only the result of a search has a frontier")
    ax, (step, energy, slots) = _axes(ax), found.pruning
    steps = np.arange(len(found.frontier)) + 1
    ax.plot(steps, found.frontier, ".-", color=_BLUE, label="live nodes")
    limit = (found.bound / found.theta) ** 2 / energy
    label = f"{1 / energy:.3g}" + ("/θ²" if found.bound == 1 else " (bound/θ)²")
    label += f", the most with energy {energy:.3g} θ²"
    ax.axhline(limit, color=_ORANGE, linestyle="--", label=label)
    if slots is not None:
        ax.axhline(slots, color=_GREY, linestyle=":", label="slots, which few samples can fill")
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
    _refuse_many(found)
    if not isinstance(found, Found) or found.tree is None:
        raise ValueError(
            "only kushilevitz_mansour records a tree; for other searches, use plot.frontier"
        )
    if len(found.tree) > _MAX_TREE_NODES:
        raise ValueError(f"the tree has over {_MAX_TREE_NODES:,} nodes to draw; use plot.frontier")
    ax, nodes = _axes(ax), list(found.tree)
    from matplotlib.collections import LineCollection

    if not nodes:
        return ax
    edges = _tree_edges(nodes)
    x, y = edges[:, 1].T
    live, energy = np.array([n.kept for n in nodes]), np.array([n.energy for n in nodes])
    colours = [_BLUE if alive else _GREY for alive in live]
    ax.add_collection(
        LineCollection(list(edges), colors=colours, linewidths=np.where(live, 1.2, 0.5))
    )
    sizes = 10 + 110 * np.clip(np.r_[1, energy[live] / found.bound**2], 0, 1)
    label = "live (area grows with energy)"
    ax.scatter(np.r_[0, x[live]], np.r_[0, y[live]], sizes, color=_BLUE, label=label, zorder=3)
    ax.scatter(x[~live], y[~live], 14, color=_GREY, marker="x", linewidths=0.8, label="pruned")
    if x.max() <= _LABELLED_LEVELS and np.ptp(y) < _LABELLED_ROWS:
        prefixes = [display.label(node.prefix, found.spectrum.names) for node in nodes]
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
    ax.set(xlabel="level (variables decided)", yticks=[], title="The search tree")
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
    _refuse_many(learned)
    if not isinstance(learned, Learned):
        raise ValueError("only the result of a learner has a learning curve")
    ax, from_queries = _axes(ax), learned.queries > 0
    queries, errors = np.reshape(learned.history, (-1, 2)).T
    steps = queries if from_queries else np.arange(len(errors)) + 1
    ax.plot(steps, errors, "o-", color=_BLUE, label="measured error", clip_on=False)
    if learned.epsilon is not None:
        ax.axhline(learned.epsilon, color=_ORANGE, linestyle="--", label="ε")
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


def _refuse_many(result: object) -> None:
    if isinstance(result, Outputs):
        raise ValueError(
            "this draws one output; pass result[j]. Only plot.influences draws them all"
        )


def _measured(result: object, title: str, function: str) -> Estimates:
    _refuse_many(result)
    if not isinstance(result, Estimates) or result.title != title:
        raise ValueError(f"this draws the result of jf.{function}; measure f with that first")
    return result


def _spectrum(result: Report | Spectrum) -> Spectrum:
    _refuse_many(result)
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


def _bars(ax: Axes | None, labels: list[str], values: np.ndarray, error: Any) -> Axes:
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
