"""Pictures of how a run went, step by step: a search's frontier, and a learner's error."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from jaxfourier._core.results import Found
from jaxfourier._learn.learned import Learned, error_kind
from jaxfourier.plot._drawing import BLUE, GREY, ORANGE, axes, refuse_many

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def frontier(found: Found, ax: Axes | None = None) -> Axes:
    """The size of a search's frontier at each step, beside the most that Parseval allows.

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
