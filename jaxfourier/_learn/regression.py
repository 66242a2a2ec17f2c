"""Sparse Fourier regression from a table of examples, judged on rows that are held out."""

import math
from dataclasses import dataclass

import numpy as np

from jaxfourier._certify.sample import Sample
from jaxfourier._core.randomness import Stream
from jaxfourier._core.spectrum import Spectrum, from_words
from jaxfourier._kernels import bits
from jaxfourier._learn import lone_terms
from jaxfourier._learn.coding import Coding
from jaxfourier._learn.neighbours import MAX_ROUNDS, Model, only, search, with_terms
from jaxfourier._learn.ridge import BLOCK, TrainingSet, evaluate

_SEARCH_ROWS = 2**15  # a longer table is searched on a sample first
_FOLDS = 5
_LEAST_HELD_OUT = 2**10  # rows that measure the variance of a Gaussian y within 5%
_MAX_HELD_OUT = 2**13  # in a fold, unless y's tails call for more
_HEAVY_TAILS = 9  # the kurtosis of an exponential
_EXACT = 1e-3  # of y's variance
_ZERO_CONSTANT = 1e-5  # of y's standard deviation: a smaller constant term is only rounding
_COPIES = 8  # rows for each distinct point, from which the points seen are all that matter


@dataclass(frozen=True)
class Regression:
    """y ≈ Σ values[t] χ_masks[t], fitted to all rows. The first term is the constant."""

    coding: Coding
    masks: np.ndarray  # bool[terms, bits], distinct
    values: np.ndarray  # float64[terms]
    held_out: np.ndarray  # row numbers; empty if all rows are one point
    held_out_predictions: np.ndarray  # each by a model that saw neither those rows nor their copies
    history: list[tuple[int, float]]  # by round, on the first fold: terms, and error over var(y)
    model: Model  # of the standardised y, from which a later fit can carry on


@dataclass(frozen=True)
class _Fold:
    """A search that did not see the `held_out` rows."""

    held_out: np.ndarray
    coding: Coding
    points: np.ndarray  # of all rows, in that coding
    examples: TrainingSet  # the other rows
    models: list[Model]  # after each round that improved it

    def predict(self, model: Model) -> np.ndarray:
        return evaluate(model.masks, model.values, self.points[self.held_out])


def standardise(y: np.ndarray) -> tuple[np.ndarray, float, float]:
    """Return z, mean and scale such that y = mean + scale z, and z has variance 1 or is 0."""
    if y.min() == y.max():
        return np.zeros(len(y)), y[0], 0.0
    peak = np.abs(y).max()
    y = y / peak  # so that squares neither overflow nor vanish
    return (y - y.mean()) / y.std(), y.mean() * peak, y.std() * peak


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
    is_weighted = are_drawn and not coding.space.is_even
    units = np.arange(len(y)) if covered or is_weighted else point
    # The variance of a mean of squares grows with the kurtosis, which is 3 for a Gaussian.
    kurtosis = float(np.mean(z**4))
    wanted = 1 if are_drawn else math.ceil(_LEAST_HELD_OUT * max(1, kurtosis / 3))
    splits = _split(rng.permutation(units.max() + 1)[units], wanted)

    # Copies of a row say nothing new about other points, so they count once, with their mean.
    # But where nearly all rows are copies, the points seen are the ones worth fitting closely.
    if is_weighted or len(y) >= _COPIES * len(first):
        rows, labels = rng.permutation(len(y)), z
    else:
        rows, labels = rng.permutation(first), (np.bincount(point, z) / np.bincount(point))[point]
    scans: list[lone_terms.Scan] = [lone_terms.pairs_and_triples]
    if not are_drawn:
        scans += [lone_terms.by_transform, lone_terms.by_elimination]

    def without(is_held: np.ndarray) -> _Fold:
        training = rows[~is_held[rows]]
        own, written, parity = coding, points, np.zeros((0, coding.space.bits), bool)
        if not are_drawn:
            own = coding.for_table(points, labels, training)
            written = own.written(points)
            # This may need every row. Those beyond the unknowns are then a test of their own.
            parity = lone_terms.exact_parity(written, labels, own)
        examples = TrainingSet(written, coding.space.bits, labels, training[:_SEARCH_ROWS])
        models = list(search(examples, with_terms(examples, parity), own, MAX_ROUNDS, scans))
        if len(training) > _SEARCH_ROWS:
            examples = TrainingSet(written, coding.space.bits, labels, training)
            models += search(examples, models[-1], own, 3, scans)
        return _Fold(np.flatnonzero(is_held), own, written, examples, models)

    folds = list(map(without, splits))
    main = folds[0]
    # The held-out rows add little to a long table, and may change everything in a short one.
    rounds = 0 if main.examples.rows > _SEARCH_ROWS else 2 if len(rows) > BLOCK else MAX_ROUNDS
    examples = TrainingSet(main.points, coding.space.bits, labels, rows)
    *_, model = search(examples, main.models[-1], main.coding, rounds, scans)

    held_out, history, predictions = np.concatenate([f.held_out for f in folds]), [], np.zeros(0)
    if len(held_out):
        history = [
            (len(each.masks), float(np.mean((main.predict(each) - z[main.held_out]) ** 2)))
            for each in main.models
        ]
        predictions = np.concatenate([fold.predict(fold.models[-1]) for fold in folds])
    # A few outliers can pass for hundreds of weak terms, though not for an exact fit.
    if not are_drawn and kurtosis > _HEAVY_TAILS and model.expected_error > _EXACT:
        error = float(np.mean((predictions - z[held_out]) ** 2))
        plain = np.concatenate([f.predict(_strong(f.examples, f.models[-1], error)) for f in folds])
        squares = np.square([predictions - z[held_out], plain - z[held_out]])
        if not _weak_terms_pay(squares, units[held_out]):
            model, predictions = _strong(examples, model, error), plain
    values = scale * model.values
    values[0] += mean
    predictions = mean + scale * predictions
    return Regression(main.coding, model.masks, values, held_out, predictions, history, model)


def _split(ranks: np.ndarray, wanted: int) -> list[np.ndarray]:
    """The rows of each fold, for as many folds as hold out `wanted` units, or else all of them.

    `ranks` numbers the units in a random order, and gives each row that of its own.
    """
    count = int(ranks.max()) + 1
    if not (size := min((count + 3) // _FOLDS, max(_MAX_HELD_OUT, wanted))):
        return [np.zeros(len(ranks), bool)]
    folds = np.minimum(ranks // size, _FOLDS - 1)
    return [folds == k for k in range(min(math.ceil(wanted / size), folds.max() + 1))]


def _weak_terms_pay(squares: np.ndarray, units: np.ndarray) -> bool:
    """Judge from the squared errors of held-out rows, with the weak terms and without them."""
    unit = np.unique(units, return_inverse=True)[1]
    full, plain = (np.bincount(unit, each) for each in squares)
    # The gain must be clear, at two of its standard errors, or large, at one of the error's.
    least = min(2 * np.std(plain - full), np.std(full)) / math.sqrt(len(full))
    return bool(np.mean(plain - full) > least)


def _strong(examples: TrainingSet, model: Model, error: float) -> Model:
    """The terms that stand out among all of their degree, in noise as large as this error."""
    log_count = np.minimum(model.masks.sum(axis=1) * math.log(examples.n), examples.n * math.log(2))
    least = lone_terms.universal_threshold(log_count) * math.sqrt(error / examples.rows)
    return only(examples, model, np.abs(model.values) > least)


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
