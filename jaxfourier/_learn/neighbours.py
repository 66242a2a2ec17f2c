"""The search for a regression's terms, which grows a model from its terms to their neighbours.

The *neighbours* of a subset S are the S ⊕ {i}, and S is their *parent*. In trees, circuits and
trained models, a heavy term usually has a heavy neighbour. So each round:

1. estimates the coefficient of every neighbour of the strongest terms, from the residual;
2. learns from all the estimates a prior variance for each coefficient, in `prior.shrink`;
3. keeps the subsets of largest prior variance, and fits them by ridge regression with those priors.
"""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from jaxfourier._kernels import bits
from jaxfourier._learn import isolated_terms
from jaxfourier._learn.coding import Coding
from jaxfourier._learn.prior import shrink
from jaxfourier._learn.ridge import PARENTS, TrainingSet

MAX_TERMS = 1024  # a round's solve takes time cubic in the number of terms
MAX_ROUNDS = 24  # a limit on the time; a round adds at most one bit to a term
PATIENCE = 2  # rounds without progress, after which a search scans for isolated terms, or ends
# The share of the degrees of freedom spent in choosing terms that the noise estimate allows for. At
# 0, spurious terms lower that estimate, which admits more of them. At 1, a dense spectrum loses its
# weak terms. The value is tuned.
_SELECTION_CHARGE = 0.4
# A term that keeps little of its estimate is mostly noise. It must keep these shares to be a
# parent, and to count towards the next model's size.
_PARENT_SHARE, _MEMBER_SHARE = 0.2, 0.1
_PROGRESS = 0.03  # a round must gain this share of the error, or of the variance explained if less
_NEGLIGIBLE = 0.2  # a term under this many standard errors hardly changes any prediction


@dataclasses.dataclass(frozen=True)
class Model:
    """A ridge fit to a table. The first term is the constant."""

    masks: np.ndarray  # bool[terms, bits]
    prior: np.ndarray  # each term's prior variance over the noise's: the inverse of its penalty
    values: np.ndarray  # the coefficients
    kept: np.ndarray  # the share of each least-squares value that its penalty leaves
    inflation: np.ndarray  # each estimate's variance over that of an orthogonal term
    residual: np.ndarray  # at each row, times the row's weight
    free_rows: float  # rows less degrees of freedom
    selection: float  # further degrees of freedom, spent in choosing the terms
    standard_error: float  # of an orthogonal term's estimate

    @property
    def expected_error(self) -> float:
        """The squared error on new rows, by generalised cross-validation. y has variance 1."""
        return self.standard_error**2 * len(self.residual)

    def values_for(self, mean: float, scale: float) -> np.ndarray:
        """The coefficients of mean + scale h, which undoes the standardisation of y."""
        values = scale * self.values
        values[0] += mean
        return values


def solve(
    examples: TrainingSet, masks: np.ndarray, prior: np.ndarray, selection: float = 0
) -> Model:
    """Fit the given terms, whose choice has cost `selection` degrees of freedom."""
    # The constant gets the smallest penalty. The Gram matrix is in float32, so the upper limit
    # keeps the Cholesky factor accurate, and the lower one `kept`.
    prior = np.clip(np.r_[np.inf, prior[1:]], 2e-3 / examples.rows, 1e5 / examples.rows)
    while (solution := examples.ridge(masks, prior)) is None:  # too many terms are collinear
        prior = prior / 100
    values, lost = solution
    kept = np.maximum(1 - lost, 1e-6)
    residual = (examples.y - examples.evaluate(masks, values)) * examples.weights
    free_rows = max(examples.rows - kept.sum(), 0.1)
    inflation = prior * lost / kept * free_rows
    # A sum of squares below this is only rounding error, which collinear terms magnify.
    rounding = min(1e-4, 1e-7 * inflation.max(where=kept > 0.5, initial=1) ** 2) * examples.rows
    error = max(residual @ residual, rounding) ** 0.5 / max(
        free_rows - _SELECTION_CHARGE * selection, free_rows / 3
    )
    return Model(masks, prior, values, kept, inflation, residual, free_rows, selection, error)


def _advance(examples: TrainingSet, model: Model, scanned: np.ndarray, coding: Coding) -> Model:
    """One round: choose among the model's terms and the neighbours of some parents, and refit.

    The parents are the constant, the strongest terms, and the `scanned` ones, bool[parents, bits].
    """
    masks, terms = model.masks, len(model.masks)
    strength = np.r_[0, model.values[1:] / model.standard_error] ** 2  # squared z-scores
    strongest = 1 + np.argsort(-strength[1:])[: PARENTS - 1 - len(scanned)]
    strongest = strongest[model.kept[strongest] > _PARENT_SHARE]
    parents = np.concatenate([masks[:1], masks[strongest], scanned])
    parent_strength = np.r_[strength.max(), strength[strongest], np.zeros(len(scanned))]

    # The candidates are the model's terms, then one for each *flip*: a parent with one bit changed.
    # They are too many to store as masks, so each is a row of `sources`, with a flip's `variable`.
    sources = np.concatenate([masks, parents])
    can_flip = coding.allows_flips(parents) & (examples.variances > 0)
    parent, variable = np.nonzero(can_flip)
    source = np.r_[:terms, terms + parent]
    sign = 1 - 2 * parents[parent, variable]  # 1 if the flip adds its bit, -1 if it removes it
    degree = sources.sum(axis=1)[source] + np.r_[np.zeros(terms, int), sign]
    fingerprint = np.bitwise_xor.reduce(sources * examples.fingerprints, axis=1)[source]
    fingerprint[terms:] ^= examples.fingerprints[variable]

    # Of candidates that agree on every row, keep the current term, or else the lowest degree.
    order = np.r_[:terms, terms + np.argsort(degree[terms:], kind="stable")]
    _, first, group = np.unique(fingerprint[order], return_index=True, return_inverse=True)
    unique = order[first]
    end = group[np.argsort(order)][terms:]  # each flip's position in `unique`
    rest = degree[unique] > 0  # all but the constant
    if not rest.any():
        return model

    # Estimate each candidate's coefficient with no penalty of its own, given the other terms.
    products = examples.neighbour_products(parents, model.residual)[parent, variable]
    inflation = np.r_[model.inflation, 1 / examples.variances[variable]]
    estimate = np.r_[model.values / model.kept, products * inflation[terms:] / model.free_rows]

    # The features that a candidate's prior depends on: its degree, the strength of its parents with
    # one bit fewer (`below`) and one more (`above`), and the least influence of any of its bits.
    size = np.maximum(degree[unique], 1)
    below = np.bincount(end, np.log1p(parent_strength)[parent] * (sign > 0), len(unique)) / size
    above = np.bincount(end, parent_strength[parent] * (sign < 0), len(unique))
    signal = np.maximum(strength - 1, 0) * model.kept
    influence = signal @ masks
    weakest = np.where(sources, influence, np.inf).min(axis=1)[source]
    weakest[:terms] = np.maximum(weakest[:terms] - signal, 0)  # less the term's own part
    weakest[terms:] = np.minimum(weakest[terms:], influence[variable])
    features = np.stack([np.log(size), below, np.log1p(above), np.log1p(weakest[unique])], axis=1)

    # The prior is learned only from the subsets that extend a parent. Any other is a candidate only
    # because it scored well before, and that selection would bias the prior.
    unbiased = np.bincount(end, sign > 0, len(unique)) > 0
    unique = unique[rest]
    kept, prior, selection = shrink(
        estimate[unique] / model.standard_error, inflation[unique], features[rest], unbiased[rest]
    )
    # Keep some runners-up too, since only the refit shows how collinear the terms are.
    wanted = min(2 * int(np.sum(kept > _MEMBER_SHARE)) + 16, 2 * terms, MAX_TERMS)
    best = np.argsort(-prior)[: max(64, 1 << (wanted - 1).bit_length()) - 1]
    chosen = np.r_[0, unique[best]]
    masks, new = sources[source[chosen]], np.flatnonzero(chosen >= terms)
    masks[new, variable[chosen[new] - terms]] ^= True
    prior = np.r_[0, prior[best]] / model.free_rows
    allowed = coding.within_term_limit(bits.pack_masks(masks), prior)
    return solve(examples, masks[allowed], prior[allowed], selection.sum())


def with_terms(examples: TrainingSet, masks: np.ndarray | None = None) -> Model:
    """Fit a constant and any terms given, with almost no penalty."""
    masks = np.zeros((1, examples.n), bool) if masks is None else np.pad(masks, ((1, 0), (0, 0)))
    return solve(examples, masks, np.full(len(masks), np.inf))


def restricted_to(examples: TrainingSet, model: Model, chosen: np.ndarray) -> Model:
    """Refit a model with only its constant and the terms that are `chosen`, bool[terms]."""
    chosen = np.r_[True, chosen[1:]]
    return solve(examples, model.masks[chosen], model.prior[chosen], model.selection)


def search(
    examples: TrainingSet,
    start: Model,
    coding: Coding,
    rounds: int = MAX_ROUNDS,
    scans: Sequence[isolated_terms.Scan] = isolated_terms.SHORT_SCANS,
) -> Iterator[Model]:
    """Yield each model that lowers `expected_error`, then the best without its negligible terms."""
    model = solve(examples, start.masks, start.prior, start.selection)
    best, stalls = model, 0
    for _ in range(rounds):
        scanned = np.zeros((0, examples.n), bool)
        if stalls == PATIENCE:
            noise = model.standard_error * model.free_rows
            for scan in scans:
                scanned = np.r_[scanned, scan(examples, model.residual, noise, coding)]
        if stalls >= PATIENCE and not len(scanned):
            break
        model = _advance(examples, model, scanned, coding)
        before, after = best.expected_error, model.expected_error
        # A gain of 2/rows is what Akaike's criterion demands of one more term.
        progress = (
            before - after > _PROGRESS * min(before, abs(1 - before)) + 2 * before / examples.rows
        )
        stalls = 0 if progress else stalls + 1
        if after < before:
            best = model
            yield best
    yield restricted_to(examples, best, np.abs(best.values) > _NEGLIGIBLE * best.standard_error)
