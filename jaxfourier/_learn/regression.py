"""Sparse Fourier regression from a table of examples, with its error on rows that are held out.

`regress` is the form for `learn`, with one fold. `cross_validation` has the form for `fit`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from jaxfourier._certify.sample import Sample
from jaxfourier._core.randomness import Stream
from jaxfourier._core.spectrum import Spectrum, from_words
from jaxfourier._kernels import bits
from jaxfourier._learn import folds, isolated_terms
from jaxfourier._learn.coding import Coding
from jaxfourier._learn.neighbours import Model

_ZERO_CONSTANT = 1e-5  # a constant term under this share of y's standard deviation is rounding


@dataclass(frozen=True)
class Regression:
    """y ≈ Σ values[t] χ_masks[t], fitted to all rows. The first term is the constant."""

    coding: Coding
    masks: np.ndarray  # bool[terms, bits], distinct
    values: np.ndarray  # float64[terms]
    held_out: np.ndarray  # row numbers; empty if all rows are one point
    held_out_predictions: np.ndarray  # each by a model fitted without that row and its copies
    history: list[tuple[int, float]]  # by round, on the first fold: terms, and error over var(y)
    model: Model  # of the standardised y; a later fit can continue from it

    @classmethod
    def of(
        cls, y: np.ndarray, model: Model, searched: Sequence[folds.Fold], predictions: np.ndarray
    ) -> "Regression":
        """The result in y's own scale, from a `model` and `predictions` of the standardised y."""
        (z, mean, scale), first = standardise(y), searched[0]
        history = [
            (len(each.masks), float(np.mean((first.predict(each) - z[first.held_out]) ** 2)))
            for each in first.models
            if len(first.held_out)
        ]
        values, predictions = model.values_for(mean, scale), mean + scale * predictions
        held_out = np.concatenate([fold.held_out for fold in searched])
        return cls(first.coding, model.masks, values, held_out, predictions, history, model)


def standardise(y: np.ndarray) -> tuple[np.ndarray, float, float]:
    """Return z, mean and scale such that y = mean + scale z, and z has variance 1 or is 0."""
    if y.min() == y.max():
        return np.zeros(len(y)), y[0], 0.0
    max_abs = np.abs(y).max()
    y = y / max_abs  # so that squares neither overflow nor vanish
    return (y - y.mean()) / y.std(), y.mean() * max_abs, y.std() * max_abs


def regress(points: np.ndarray, coding: Coding, y: np.ndarray, *, stream: Stream) -> Regression:
    """Fit Fourier terms to finite values y, at packed points drawn from the coding's space.

    Up to a fifth of the points, which `stream` picks, is held out from a first search. The final
    model continues that search on all rows. Long isolated terms are left to the hashed search.
    The padding bits of the points must be zero.
    """
    # Where chances are unequal, a point's copies are what gives it its weight.
    keep_copies = not coding.space.is_uniform
    rows = folds.Rows.of(points, standardise(y)[0], coding.space, stream, keep_copies)
    is_held = rows.groups < min(math.ceil(rows.groups.max() / folds.FOLDS), folds.MAX_HELD_OUT)
    fold = folds.search_without(is_held, points, rows, coding, isolated_terms.SHORT_SCANS)
    _, model = folds.continue_on_all_rows(fold, rows, isolated_terms.SHORT_SCANS)
    predictions = fold.predict(fold.models[-1]) if is_held.any() else np.zeros(0)
    return Regression.of(y, model, [fold], predictions)


def as_spectrum(
    coding: Coding,
    masks: np.ndarray,
    values: np.ndarray,
    y: np.ndarray,
    names: tuple[str, ...] | None,
) -> Spectrum:
    """A model of y in the space's basis, without its constant term if that is only rounding."""
    spectrum = from_words(*coding.in_basis(bits.pack_masks(masks), values), coding.space, names)
    is_zero = abs(spectrum[()]) <= _ZERO_CONSTANT * standardise(y)[2]
    return spectrum.filter(min_degree=int(is_zero))


def held_out_error(fitted: Regression, y: np.ndarray, boolean: bool) -> tuple[float, float, float]:
    """A regression's error, the standard error of that, and its share of variance unexplained.

    The held-out rows may miss y's rare values. So the variance is that of all rows, and the share
    unexplained is at least the final model's training error.
    """
    held = Sample(y[fitted.held_out], fitted.held_out_predictions)
    scale = standardise(y)[2]
    squares = np.square((held.f - held.h) / (scale or 1.0))
    held_share = float(squares.mean()) if scale else 0.0
    unexplained = max(held_share, float(np.square(fitted.model.residual).mean()))
    if boolean:
        return held.wrong(), held.standard_error(boolean), unexplained
    return unexplained, float(squares.std()) / math.sqrt(len(squares)), unexplained
