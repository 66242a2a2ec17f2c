"""Sparse Fourier regression from a table of examples, judged on rows that are held out."""

import math
from dataclasses import dataclass

import numpy as np

from jaxfourier._certify.sample import Sample
from jaxfourier._core.randomness import Stream
from jaxfourier._core.spectrum import Spectrum, from_words
from jaxfourier._kernels import bits
from jaxfourier._learn import folds, lone_terms, outliers
from jaxfourier._learn.coding import Coding
from jaxfourier._learn.neighbours import MAX_ROUNDS, Model, search
from jaxfourier._learn.ridge import BLOCK, TrainingSet

_ZERO_CONSTANT = 1e-5  # of y's standard deviation: a smaller constant term is only rounding
_COPIES = 8  # rows for each distinct point, from which the points seen are all that matter


@dataclass(frozen=True)
class Regression:
    """y ≈ Σ values[t] χ_masks[t], fitted to all rows. The first term is the constant."""

    coding: Coding
    masks: np.ndarray  # bool[terms, bits], distinct
    values: np.ndarray  # float64[terms]
    held_out: np.ndarray  # row numbers; empty if all rows are one point
    held_out_predictions: np.ndarray  # each by a model fitted without that row and its copies
    history: list[tuple[int, float]]  # by round, on the first fold: terms, and error over var(y)
    model: Model  # of the standardised y, from which a later fit can carry on


def standardise(y: np.ndarray) -> tuple[np.ndarray, float, float]:
    """Return z, mean and scale such that y = mean + scale z, and z has variance 1 or is 0."""
    if y.min() == y.max():
        return np.zeros(len(y)), y[0], 0.0
    max_abs = np.abs(y).max()
    y = y / max_abs  # so that squares neither overflow nor vanish
    return (y - y.mean()) / y.std(), y.mean() * max_abs, y.std() * max_abs


def regress(
    points: np.ndarray, coding: Coding, y: np.ndarray, *, stream: Stream, are_drawn: bool = True
) -> Regression:
    """Fit at most `MAX_TERMS` Fourier terms to packed points, zero past n, and finite values y.

    A fold of the distinct points, which `stream` draws, is held out from a first model. The final
    model carries on from the first, on all rows.

    Unless the points `are_drawn` from the coding's space, they are a user's table, and no query can
    make up for what it misses. It is then scanned for long terms, and may get further folds.
    """
    z, mean, scale = standardise(y)
    whole_rows = points.view(f"V{4 * points.shape[1]}").ravel()
    first, point = np.unique(whole_rows, return_index=True, return_inverse=True)[1:]
    rng = stream.generator()
    # A table that covers its cube many times over has no unseen points, only unseen rows.
    varying = lone_terms.varying_bits(points)
    cube = min(2**varying, coding.space.size)
    covered = varying and len(y) >= _COPIES * len(first) >= _COPIES * cube
    # Where chances are unequal, the copies of a drawn point are its weight.
    is_weighted = are_drawn and not coding.space.is_uniform
    units = np.arange(len(y)) if covered or is_weighted else point
    ranks = rng.permutation(units.max() + 1)[units]
    splits = folds.one_fifth(ranks) if are_drawn else folds.in_turn(ranks, outliers.kurtosis(z))

    # Copies of a row say nothing new about other points, so they count once, with their mean.
    # But where nearly all rows are copies, the points seen are the ones worth fitting closely.
    if is_weighted or len(y) >= _COPIES * len(first):
        rows, labels = rng.permutation(len(y)), z
    else:
        rows, labels = rng.permutation(first), (np.bincount(point, z) / np.bincount(point))[point]
    scans: list[lone_terms.Scan] = [lone_terms.pairs_and_triples]
    if not are_drawn:
        scans += [lone_terms.by_transform, lone_terms.by_elimination]

    main = folds.search_without(splits[0], points, labels, rows, coding, scans, are_drawn)
    # Scans for long terms are dear, and are not repeated if the first fold found none.
    later = scans if main.models[-1].masks.sum(axis=1).max() > 3 else scans[:1]
    searched = [main] + [
        folds.search_without(each, points, labels, rows, coding, later, are_drawn)
        for each in splits[1:]
    ]
    # The held-out rows add little to a long table, and may change everything in a short one.
    rounds = 0 if main.examples.rows > folds.SEARCH_ROWS else 2 if len(rows) > BLOCK else MAX_ROUNDS
    examples = TrainingSet(main.points, coding.space.bits, labels, rows)
    *_, model = search(examples, main.models[-1], main.coding, rounds, scans)

    held_out = np.concatenate([fold.held_out for fold in searched])
    history, predictions = [], np.zeros(0)
    if len(held_out):
        history = [
            (len(each.masks), float(np.mean((main.predict(each) - z[main.held_out]) ** 2)))
            for each in main.models
        ]
        predictions = np.concatenate([fold.predict(fold.models[-1]) for fold in searched])
    if not are_drawn and outliers.may_have_misled(model, z):
        model, predictions = outliers.weigh_weak_terms(
            model, examples, searched, predictions, z[held_out], units[held_out]
        )
    values = scale * model.values
    values[0] += mean
    predictions = mean + scale * predictions
    return Regression(main.coding, model.masks, values, held_out, predictions, history, model)


def as_spectrum(
    coding: Coding,
    masks: np.ndarray,
    values: np.ndarray,
    y: np.ndarray,
    names: tuple[str, ...] | None,
) -> Spectrum:
    """A model always has a constant term, which goes if it is only rounding."""
    spectrum = from_words(*coding.in_basis(bits.pack_masks(masks), values), coding.space, names)
    is_zero = abs(spectrum[()]) <= _ZERO_CONSTANT * standardise(y)[2]
    return spectrum.filter(min_degree=int(is_zero))


def held_out_error(fitted: Regression, y: np.ndarray, boolean: bool) -> tuple[float, float, float]:
    """A regression's error, the standard error of that, and its share of variance unexplained.

    The held-out rows may miss y's rare values. So the variance is that of all rows, and the error
    is never put below the final model's on the rows that it was fitted to.
    """
    held = Sample(y[fitted.held_out], fitted.held_out_predictions)
    spread = standardise(y)[2]
    squares = np.square((held.f - held.h) / (spread or 1.0))
    held_share = float(squares.mean()) if spread else 0.0
    unexplained = max(held_share, float(np.square(fitted.model.residual).mean()))
    if boolean:
        return held.wrong(), held.standard_error(boolean), unexplained
    return unexplained, float(squares.std()) / math.sqrt(len(squares)), unexplained
