"""Sparse Fourier regression from a table of examples, by neighbour search.

A round fits a ridge regression with one penalty a term, scores every S ⊕ {i} against the residual,
and lets a prior, learned from all those scores, choose the next terms and their penalties.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from jaxfourier._certify.sample import Sample
from jaxfourier._core.randomness import Stream
from jaxfourier._core.spectrum import Spectrum, from_words
from jaxfourier._kernels import bits
from jaxfourier._learn.coding import Coding
from jaxfourier._learn.prior import shrink
from jaxfourier._learn.ridge import BLOCK, TrainingSet, evaluate

MAX_TERMS = 1024  # each round's solve is cubic in them
MAX_ROUNDS = 24  # a limit on the time; a round adds at most one variable to a term
_PARENTS = 256  # terms whose neighbours a round scores
_SEARCH_ROWS = 2**15  # a longer table is searched on a sample first
_MAX_HELD_OUT = 2**13  # enough to measure an error within a few percent
# Uncharged selection feeds on itself: chance terms lower the noise, which admits more. The full
# charge, in turn, starves the weak terms of a dense spectrum.
_SELECTION_CHARGE = 0.4
_PARENT_SHARE, _MEMBER_SHARE = 0.2, 0.1  # a term that keeps less of its estimate is mostly noise
_PROGRESS = 0.03  # of the error, or of what is explained: a round that gains less has stalled
_NEGLIGIBLE = 0.2  # standard errors under which a term changes no prediction
_ZERO_CONSTANT = 1e-5  # of y's standard deviation: a smaller constant term is only rounding
_COPIES = 8  # rows for each distinct point, from which the points seen are all that matter


@dataclass(frozen=True)
class Regression:
    """y ≈ Σ values[t] χ_masks[t], fitted to all rows. The first term is the constant."""

    coding: Coding
    masks: np.ndarray  # bool[terms, bits], distinct
    values: np.ndarray  # float64[terms]
    held_out: np.ndarray  # row numbers; empty if all rows are one point
    held_out_predictions: np.ndarray  # by a model that saw neither those rows nor their copies
    history: list[tuple[int, float]]  # by round: terms, held-out squared error over var(y)
    model: "Model"  # of the standardised y, from which a later fit can carry on


@dataclass(frozen=True)
class Model:
    """A ridge fit to a table. The first term is the constant."""

    masks: np.ndarray
    prior: np.ndarray  # each term's prior variance over the noise's: the inverse of its penalty
    values: np.ndarray
    kept: np.ndarray  # the share of each least-squares value that its penalty leaves
    inflation: np.ndarray  # each estimate's variance over that of an orthogonal term
    residual: np.ndarray  # times the rows' weights
    free_rows: float  # rows less degrees of freedom
    selection: float  # further degrees of freedom, spent in choosing the terms
    standard_error: float  # of an orthogonal term's estimate


def solve(
    examples: TrainingSet, masks: np.ndarray, prior: np.ndarray, selection: float = 0
) -> Model:
    """Fit the given terms, whose choice has cost `selection` degrees of freedom."""
    # These limits keep both the Cholesky factor and 1 - lost within reach of float32.
    prior = np.clip(np.r_[np.inf, prior[1:]], 2e-3 / examples.rows, 1e5 / examples.rows)
    while (solution := examples.ridge(masks, prior)) is None:  # hundreds of terms align
        prior = prior / 100
    values, lost = solution
    kept = np.maximum(1 - lost, 1e-6)
    residual = (examples.y - examples.evaluate(masks, values)) * examples.weights
    free_rows = max(examples.rows - kept.sum(), 0.1)
    inflation = prior * lost / kept * free_rows
    # Anything smaller is rounding error, which collinear terms magnify.
    floor = min(1e-4, 1e-7 * inflation.max(where=kept > 0.5, initial=1) ** 2) * examples.rows
    error = max(residual @ residual, floor) ** 0.5 / max(
        free_rows - _SELECTION_CHARGE * selection, free_rows / 3
    )
    return Model(masks, prior, values, kept, inflation, residual, free_rows, selection, error)


def _advance(examples: TrainingSet, model: Model, leads: np.ndarray, coding: Coding) -> Model:
    """Choose terms afresh, among the model's and the neighbours of its strongest and of `leads`."""
    masks, terms = model.masks, len(model.masks)
    strength = np.r_[0, model.values[1:] / model.standard_error] ** 2
    strongest = 1 + np.argsort(-strength[1:])[: _PARENTS - 1 - len(leads)]
    strongest = strongest[model.kept[strongest] > _PARENT_SHARE]
    parents = np.concatenate([masks[:1], masks[strongest], leads])
    parent_strength = np.r_[strength.max(), strength[strongest], np.zeros(len(leads))]

    # An edge flips one variable of one parent. Candidates are the terms, then the edges' ends.
    sources, flips = np.concatenate([masks, parents]), 1 - 2 * parents
    allowed = coding.allows_flips(parents) & (examples.variances > 0)
    parent, variable = np.nonzero(allowed)
    source, sign = np.r_[:terms, terms + parent], flips[parent, variable]
    degree = sources.sum(axis=1)[source] + np.r_[np.zeros(terms, int), sign]
    fingerprint = np.bitwise_xor.reduce(sources * examples.fingerprints, axis=1)[source]
    fingerprint[terms:] ^= examples.fingerprints[variable]

    # Of candidates that agree on every row, keep the current term, or else the lowest degree.
    order = np.r_[:terms, terms + np.argsort(degree[terms:], kind="stable")]
    _, first, group = np.unique(fingerprint[order], return_index=True, return_inverse=True)
    unique, end = order[first], group[np.argsort(order)][terms:]
    rest = degree[unique] > 0
    if not rest.any():
        return model

    # What the data say of each coefficient, with all the others fitted and itself unpenalised.
    products = examples.neighbour_products(parents, model.residual)[parent, variable]
    inflation = np.r_[model.inflation, 1 / examples.variances[variable]]
    estimate = np.r_[model.values / model.kept, products * inflation[terms:] / model.free_rows]

    # What its relatives say: the terms just below and above it, and its weakest variable.
    size = np.maximum(degree[unique], 1)
    below = np.bincount(end, np.log1p(parent_strength)[parent] * (sign > 0), len(unique)) / size
    above = np.bincount(end, parent_strength[parent] * (sign < 0), len(unique))
    signal = np.maximum(strength - 1, 0) * model.kept
    influence = signal @ masks
    weakest = np.where(sources, influence, np.inf).min(axis=1)[source]
    weakest[:terms] = np.maximum(weakest[:terms] - signal, 0)  # a term cannot vouch for itself
    weakest[terms:] = np.minimum(weakest[terms:], influence[variable])
    traits = np.stack([np.log(size), below, np.log1p(above), np.log1p(weakest[unique])], axis=1)

    # Terms that no parent leads to are here only for having scored well, and would skew the prior.
    unbiased = np.bincount(end, sign > 0, len(unique)) > 0
    unique = unique[rest]
    kept, prior, selection = shrink(
        estimate[unique] / model.standard_error, inflation[unique], traits[rest], unbiased[rest]
    )
    # Leave room for runners-up: only the refit shows how collinear they are.
    wanted = min(2 * int(np.sum(kept > _MEMBER_SHARE)) + 16, 2 * terms, MAX_TERMS)
    best = np.argsort(-prior)[: max(64, 1 << (wanted - 1).bit_length()) - 1]
    chosen = np.r_[0, unique[best]]
    masks, new = sources[source[chosen]], np.flatnonzero(chosen >= terms)
    masks[new, variable[chosen[new] - terms]] ^= True
    prior = np.r_[0, prior[best]] / model.free_rows
    fits = coding.fitting(bits.pack_masks(masks), prior)
    return solve(examples, masks[fits], prior[fits], selection.sum())


def _find_leads(examples: TrainingSet, model: Model, most_bits: float) -> np.ndarray:
    """Subsets next to a pair or triple that stands out in the residual, with no relatives' help."""
    singles = np.eye(examples.n, dtype=bool)
    # Each scan reads as many rows as its allowance of multiplications covers.
    scans = [(singles, 2**36)] if most_bits >= 2 else []
    if most_bits >= 3 and 3 <= examples.n <= 256:
        i, j = np.triu_indices(examples.n, 1)
        scans.append((singles[i] | singles[j], 2**32))
    leads = singles[:0]
    for subsets, multiplications in scans:
        residual = model.residual[: max(BLOCK, multiplications // subsets.size)]
        parts = np.split(subsets, range(_PARENTS, len(subsets), _PARENTS))
        peaks = np.concatenate(
            [
                np.abs(examples.neighbour_products(part, residual) * ~part).max(axis=1)
                for part in parts
            ]
        )
        noise = model.standard_error * model.free_rows * np.sqrt(len(residual) / examples.rows)
        top = np.argsort(-peaks)[: _PARENTS // 4]
        top = top[peaks[top] > noise * np.sqrt(2 * np.log(subsets.size) + 4)]
        leads = np.concatenate([leads, subsets[top]])
    return leads[~(leads & (examples.variances == 0)).any(axis=1)]


def search(
    examples: TrainingSet, start: Model | None, coding: Coding, rounds: int = MAX_ROUNDS
) -> Iterator[Model]:
    """Yield ever better models, as judged by the table alone. The last has no negligible terms."""
    none = np.zeros((0, examples.n), bool)
    if start is None:
        model = solve(examples, np.zeros((1, examples.n), bool), np.ones(1))
    else:
        model = solve(examples, start.masks, start.prior, start.selection)
    best, stalls = model, 0
    for _ in range(rounds):
        # After two rounds without progress, look further afield once, then stop.
        leads = _find_leads(examples, model, coding.most_bits) if stalls == 2 else none
        if stalls >= 2 and not len(leads):
            break
        model = _advance(examples, model, leads, coding)
        # Generalised cross-validation: the error to expect on new rows, where y has variance 1.
        before, after = (m.standard_error**2 * examples.rows for m in (best, model))
        progress = (
            before - after > _PROGRESS * min(before, abs(1 - before)) + 2 * before / examples.rows
        )
        stalls = 0 if progress else stalls + 1
        if after < before:
            best = model
            yield best
    matters = np.r_[True, np.abs(best.values[1:]) > _NEGLIGIBLE * best.standard_error]
    yield solve(examples, best.masks[matters], best.prior[matters], best.selection)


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

    A fifth of the distinct points is held out from a first model, and steers none of its choices.
    The final model carries on from the first, on all rows. `stream` draws the split.
    Unless they `are_drawn` from the coding's space, the rows are a user's table.
    """
    z, mean, scale = standardise(y)
    n = coding.space.bits
    whole_rows = points.view(f"V{4 * points.shape[1]}").ravel()
    first, point = np.unique(whole_rows, return_index=True, return_inverse=True)[1:]
    rng = stream.generator()
    # A table that covers its cube many times over has no unseen points, only unseen rows.
    mixed = np.bitwise_or.reduce(points) ^ np.bitwise_and.reduce(points)
    varying = int(np.bitwise_count(mixed).sum())
    cube = min(2**varying, coding.space.size)
    covered = varying and len(y) >= _COPIES * len(first) >= _COPIES * cube
    # Where chances are unequal, the copies of a drawn point are its weight.
    is_weighted = are_drawn and not coding.space.is_even
    units = np.arange(len(y)) if covered or is_weighted else point
    count = units.max() + 1
    is_held = (rng.permutation(count) < min((count + 3) // 5, _MAX_HELD_OUT))[units]
    held_out = np.flatnonzero(is_held)

    # Copies of a row say nothing new about other points, so they count once, with their mean.
    # But where nearly all rows are copies, the points seen are the ones worth fitting closely.
    if is_weighted or len(y) >= _COPIES * len(first):
        rows, labels = rng.permutation(len(y)), z
    else:
        rows, labels = rng.permutation(first), (np.bincount(point, z) / np.bincount(point))[point]
    training = rows[~is_held[rows]]
    if not are_drawn:  # a learner goes on to choose further points by these terms
        coding = coding.for_table(points, labels, training)
        points = coding.written(points)
    stages = [(training[:_SEARCH_ROWS], MAX_ROUNDS)]
    if is_long := len(training) > _SEARCH_ROWS:
        stages.append((training, 2))

    model, history, predictions = None, [], np.zeros(0)
    for part, rounds in stages:
        improvements = search(TrainingSet(points, n, labels, part), model, coding, rounds)
        for model in improvements:
            if len(held_out):
                predictions = evaluate(model.masks, model.values, points[held_out])
                error = np.mean((predictions - z[held_out]) ** 2)
                history.append((len(model.masks), float(error)))
    # The held-out rows add little to a long table, and may change everything in a short one.
    rounds = 0 if is_long else 2 if len(rows) > BLOCK else MAX_ROUNDS
    *_, model = search(TrainingSet(points, n, labels, rows), model, coding, rounds)
    values = scale * model.values
    values[0] += mean
    predictions = mean + scale * predictions
    return Regression(coding, model.masks, values, held_out, predictions, history, model)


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
