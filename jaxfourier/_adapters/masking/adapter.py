"""`from_masking`: a target made from a model, an input and a baseline."""

import dataclasses
import itertools
import re
import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from jaxfourier._adapters.masking.groups import owners_of
from jaxfourier._adapters.masking.inputs import read
from jaxfourier._adapters.targets import Function, require_callable
from jaxfourier._adapters.wrappers import from_numpy
from jaxfourier._core import display
from jaxfourier._core.storage import PathLike
from jaxfourier._host.target import HostTarget, as_payoff, as_rows, in_batches

_MOST_CELLS = 2**25  # in one batch of the model's inputs: 256 MB of float64
_TYPE_ERROR = re.compile("categor|dtype", re.IGNORECASE)  # errors that `_LOST_TYPES` may explain
_LOST_TYPES = (
    "x is a pandas Series, which has lost its columns' types, such as category. If the model needs "
    "them, pass x as frame.iloc[[0]], or baseline as a frame"
)


def from_masking(
    model: Function,
    x: Any,
    baseline: Any,
    *,
    groups: Any = None,
    weights: Any = None,
    batch_size: int = 4096,
    names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    cache: PathLike | None = None,
) -> HostTarget:
    """The target that explains `model` at the input `x`, with a variable for each entry of `x`.

    Variable i is -1 where entry i is present, and +1 where it is replaced by the baseline's.
    `model` is a host function from a batch of inputs to a value or a vector each, as in
    `from_numpy`. A bool output is a payoff, so here True is 1 and False is 0.

    Args:
        model: The function to explain. A query costs it one row for each row of the background.
        x: An array; a row of a data frame, whose columns name the variables; a row of a SciPy
            sparse matrix; or a string, whose entries are its words. The model gets batches of the
            same kind, and of strings a list.
        baseline: A value, or one for each entry. With one more leading axis than x, or as a frame,
            it is a background sample, and the game is the model's mean over its rows.
            For a string it is what replaces a hidden word, and "" drops it.
        groups: Makes one variable of several entries. It is a dict from each name to columns, flat
            indices or a bool mask; a list of those; or an array with a label for each entry, or
            for each pixel of an image. An entry in no group is always present.
        weights: One for each row of the background, in its order. They need not add up to 1.
        batch_size: The most rows in one call of `model`.
        names: A name for each variable; by default, those of the columns or of the groups.
        output_names: A name for each output, if `model` returns a vector for each row.
        cache: An SQLite file that keeps every answer, as in `from_numpy`.

    Example:
        >>> import jaxfourier as jf
        >>> f = jf.from_masking(lambda rows: rows[:, 0] * rows[:, 1], x=[3, 2], baseline=0)
        >>> jf.shapley_values(f, budget=4, key=0).values.tolist()
        [3.0, 3.0]
        >>> f = jf.from_masking(lambda texts: [len(text) for text in texts], "a good film", "-")
        >>> jf.shapley_values(f, budget=8, key=0).values.tolist()
        [0.0, 3.0, 3.0]
    """
    require_callable(model)
    inputs = read(x, baseline)
    owners, own_names = owners_of(groups, inputs)
    n = int(owners.max(initial=-1)) + 1
    if isinstance(x, str) and own_names is None:
        own_names = [" ".join(itertools.compress(x.split(), owners == i)) for i in range(n)]
    weights = _weights(weights, inputs.background)
    used = np.flatnonzero(weights)  # the model never sees the other rows
    is_untyped = hasattr(x, "iloc") and x.ndim == 1 and not hasattr(baseline, "columns")

    def call_model(shown: np.ndarray, rows: np.ndarray) -> Any:
        """Call the model on x where `shown`, bool[m, entries], and elsewhere on background rows."""
        try:
            return as_payoff(model(inputs.mix(shown, rows)))
        except (ValueError, TypeError, AttributeError) as error:
            if is_untyped and _TYPE_ERROR.search(str(error)):
                raise ValueError(f"the model failed ({error}). {_LOST_TYPES}") from error
            raise

    def masked(points: np.ndarray) -> Any:
        """The game's value at each point: the model's weighted mean over the background."""
        # An entry with no player has owner -1, so it reads the added column, which is always True.
        shown = np.pad(points < 0, ((0, 0), (0, 1)), constant_values=True)[:, owners]
        if len(used) == 1:
            return call_model(shown, used.repeat(len(points)))
        pairs = np.arange(len(points) * len(used))  # of a point and a background row
        batches = in_batches(pairs, max_rows)
        parts = [call_model(shown[b // len(used)], used[b % len(used)]) for b in batches]
        return _mean(parts, list(map(len, batches)), weights[used])

    target = from_numpy(
        masked,
        batch_size=batch_size,
        names=own_names if names is None else names,
        output_names=output_names,
        cache=cache,
    )
    max_rows = max(1, min(target.batch_size, _MOST_CELLS // max(1, len(owners))))
    idle = tuple(np.setdiff1d(np.arange(n), owners[inputs.varying]).tolist())
    return dataclasses.replace(target, n=n, idle=idle, batch_size=max(1, max_rows // len(used)))


def _weights(weights: Any, rows: int) -> np.ndarray:
    """Check the background's weights, and scale the largest to 1, so their sum cannot overflow."""
    given = np.ones(rows) if weights is None else np.asarray(weights)
    if given.shape != (rows,):
        raise ValueError(
            f"weights has shape {given.shape}, and baseline has {display.count(rows, 'row')}; "
            "give one weight for each row"
        )
    is_real = given.dtype.kind in "biuf" and np.isfinite(given).all()
    if not is_real or given.min() < 0 or not given.any():
        raise ValueError(
            f"weights is {reprlib.repr(weights)}; give finite numbers, none negative and not all 0"
        )
    return given.astype(float) / given.max()


def _mean(parts: list[Any], counts: list[int], weights: np.ndarray) -> Any:
    """Average the model's outputs over the background for each point. A frame keeps its columns."""
    rows = np.concatenate(list(map(as_rows, parts, counts)))
    means = np.average(rows.reshape(-1, len(weights), rows.shape[1]), axis=1, weights=weights)
    return (
        type(parts[0])(means, columns=parts[0].columns) if hasattr(parts[0], "columns") else means
    )
