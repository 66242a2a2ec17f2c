"""The search for a regression's terms, from each term to its neighbours.

A round fits a ridge regression with one penalty a term, scores every S ⊕ {i} against the residual,
and lets a prior, learned from all those scores, choose the next terms and their penalties.
"""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from jaxfourier._kernels import bits
from jaxfourier._learn import lone_terms
from jaxfourier._learn.coding import Coding
from jaxfourier._learn.prior import shrink
from jaxfourier._learn.ridge import PARENTS, TrainingSet

MAX_TERMS = 1024  # each round's solve is cubic in them
MAX_ROUNDS = 24  # a limit on the time; a round adds at most one variable to a term
# Uncharged selection feeds on itself: chance terms lower the noise, which admits more. The full
# charge, in turn, starves the weak terms of a dense spectrum.
_SELECTION_CHARGE = 0.4
_PARENT_SHARE, _MEMBER_SHARE = 0.2, 0.1  # a term that keeps less of its estimate is mostly noise
_PROGRESS = 0.03  # of the error, or of what is explained: a round that gains less has stalled
_NEGLIGIBLE = 0.2  # standard errors under which a term changes no prediction


@dataclasses.dataclass(frozen=True)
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

    @property
    def expected_error(self) -> float:
        """On new rows, by generalised cross-validation, where y has variance 1."""
        return self.standard_error**2 * len(self.residual)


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
    strongest = 1 + np.argsort(-strength[1:])[: PARENTS - 1 - len(leads)]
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


def with_terms(examples: TrainingSet, masks: np.ndarray) -> Model:
    """Fit a constant and these terms, with next to no penalty."""
    masks = np.pad(masks, ((1, 0), (0, 0)))
    return solve(examples, masks, np.full(len(masks), np.inf))


def only(examples: TrainingSet, model: Model, chosen: np.ndarray) -> Model:
    """Fit the constant and the chosen terms of a model again."""
    chosen = np.r_[True, chosen[1:]]
    return solve(examples, model.masks[chosen], model.prior[chosen], model.selection)


def search(
    examples: TrainingSet,
    start: Model,
    coding: Coding,
    rounds: int = MAX_ROUNDS,
    scans: Sequence[lone_terms.Scan] = (lone_terms.pairs_and_triples,),
) -> Iterator[Model]:
    """Yield ever better models, as judged by the table alone. The last has no negligible terms."""
    model = solve(examples, start.masks, start.prior, start.selection)
    best, stalls = model, 0
    for _ in range(rounds):
        # After two rounds without progress, look further afield once, then stop.
        leads = np.zeros((0, examples.n), bool)
        if stalls == 2:
            noise = model.standard_error * model.free_rows
            for scan in scans:
                leads = np.r_[leads, scan(examples, model.residual, noise, coding)]
        if stalls >= 2 and not len(leads):
            break
        model = _advance(examples, model, leads, coding)
        before, after = best.expected_error, model.expected_error
        progress = (
            before - after > _PROGRESS * min(before, abs(1 - before)) + 2 * before / examples.rows
        )
        stalls = 0 if progress else stalls + 1
        if after < before:
            best = model
            yield best
    yield only(examples, best, np.abs(best.values) > _NEGLIGIBLE * best.standard_error)
