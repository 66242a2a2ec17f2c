"""Games of real models whose Shapley values and interactions are known. Needs scikit-learn.

A game maps coalitions, bool[m, n], to m payoffs.
"""

import functools
import itertools
import math
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special
from sklearn import datasets, ensemble, linear_model, neural_network, svm

from bench.cases import DATA

TABLES = DATA / "games"


class Game(NamedTuple):
    n: int
    payoffs: Callable[[np.ndarray], np.ndarray]
    values: np.ndarray
    pairs: np.ndarray | None = None  # their Shapley interactions, in the order of `combinations`


def coalitions(n):
    """All coalitions, as bool[2^n, n]."""
    return (np.arange(2**n)[:, None] >> np.arange(n) & 1).astype(bool)


def of_table(table):
    """The game with these 2^n payoffs. Its values and interactions come from their definitions."""
    table, n = np.asarray(table, float), len(table).bit_length() - 1
    cube = table.reshape([2] * n).T

    def of_sets(size):
        others = n - size
        weights = np.array([1 / ((others + 1) * math.comb(others, r)) for r in range(others + 1)])
        weights = weights[coalitions(others).sum(axis=1)]
        gains = (
            functools.reduce(lambda part, i: np.diff(part, axis=i), players, cube)
            for players in itertools.combinations(range(n), size)
        )
        return np.array([weights @ each.reshape(-1) for each in gains])

    return Game(n, lambda chosen: table[chosen @ (1 << np.arange(n))], of_sets(1), of_sets(2))


def of_leaves(n, leaves, payoffs=None):
    """A sum of leaves (prize, present, absent), whose values and interactions have a closed form.

    A leaf gives its prize if all of `present` and none of `absent` are in the coalition. `payoffs`
    is a faster way to evaluate the same game.
    """
    values, pairs = np.zeros(n), np.zeros((n, n))
    for prize, present, absent in leaves:
        for size, found in (1, values), (2, pairs):
            for players in itertools.combinations(sorted({*present, *absent}), size):
                a, b = len({*present} - {*players}), len({*absent} - {*players})
                found[players] += prize * (-1) ** (len(absent) - b) * special.beta(a + 1, b + 1)

    def by_leaves(chosen):
        return sum(c * (chosen[:, [*a]].all(1) & ~chosen[:, [*b]].any(1)) for c, a, b in leaves)

    return Game(n, payoffs or by_leaves, values, pairs[np.triu_indices(n, 1)])


def of_trees(trees, scale, x, baseline):
    """A sum of trees, on the row that has x for the players present and `baseline` elsewhere."""
    x, baseline = np.float32(x), np.float32(baseline)

    def leaves(tree, node, present, absent):
        i, children = tree.feature[node], (tree.children_right[node], tree.children_left[node])
        if children[0] < 0:
            yield scale * tree.value[node, 0, 0], present, absent
            return
        shown, hidden = (children[int(row[i] <= tree.threshold[node])] for row in (x, baseline))
        if i not in absent:
            yield from leaves(tree, shown, present | {i} if shown != hidden else present, absent)
        if i in absent or (i not in present and shown != hidden):
            yield from leaves(tree, hidden, present, absent | {i})

    def payoffs(chosen):
        rows = np.where(chosen, x, baseline)
        return scale * sum(tree.predict(rows)[:, 0] for tree in trees)

    listed = [leaf for tree in trees for leaf in leaves(tree, 0, set(), set())]
    return of_leaves(len(x), listed, payoffs)


def of_conjunctions(n, count=200):
    """Random sets of up to seven players, each of which gives a prize if all of it is present."""
    rng = np.random.default_rng(0)
    prizes = [(rng.permutation(n)[: rng.integers(1, 8)], rng.normal()) for _ in range(count)]
    return of_leaves(n, [(prize, players, ()) for players, prize in prizes])


def _trees(load, kind, depth, row):
    x, y = load(return_X_y=True)
    y = y % 2 == y[row] % 2
    if kind == "boosting":
        model = ensemble.GradientBoostingClassifier(max_depth=depth, random_state=0).fit(x, y)
        trees, scale = model.estimators_[:, 0], model.learning_rate
    else:
        options = {"max_depth": depth, "max_features": "sqrt", "random_state": 0}
        trees, scale = ensemble.RandomForestRegressor(50, **options).fit(x, y).estimators_, 1 / 50
    return of_trees([tree.tree_ for tree in trees], scale, x[row], x.mean(axis=0))


def _standardised(load):
    x, y = load(return_X_y=True)
    return (x - x.mean(axis=0)) / x.std(axis=0), y


def _patches():
    """A network's probability for an image of a digit, in 16 patches."""
    x, y = datasets.load_digits(return_X_y=True)
    with warnings.catch_warnings(action="ignore"):
        model = neural_network.MLPClassifier(64, max_iter=100, random_state=0).fit(x / 16, y)
    shown = coalitions(16).reshape(-1, 4, 4).repeat(2, 1).repeat(2, 2).reshape(-1, 64)
    return of_table(model.predict_proba(np.where(shown, x[5], x.mean(axis=0)) / 16)[:, y[5]])


def _against_background(model):
    """A model's score for one wine, averaged over ten others."""
    x, y = _standardised(datasets.load_wine)
    predict, shown = model.fit(x, y == 1).predict, coalitions(13)
    return of_table(np.mean([predict(np.where(shown, x[70], row)) for row in x[::18]], axis=0))


def _hard_classifier():
    """Whether a tumour is called benign, against one of the other class."""
    x, y = _standardised(datasets.load_breast_cancer)
    model = linear_model.LogisticRegression().fit(x[:, :16], y)
    return of_table(model.predict(np.where(coalitions(16), x[y == 1][0, :16], x[y == 0][0, :16])))


def _feature_selection():
    """The held-out R² of least squares on the features chosen."""
    x, y = _standardised(datasets.load_breast_cancer)
    x, y = x[:, 1:29:2], y - y.mean()
    gram, moment, shown = x[::2].T @ x[::2], x[::2].T @ y[::2], coalitions(14)
    fits = np.linalg.solve(
        gram * shown[:, None] * shown[..., None] + np.eye(14), (shown * moment)[..., None]
    )
    return of_table(1 - np.mean((fits[..., 0] @ x[1::2].T - y[1::2]) ** 2, axis=1) / y.var())


def _data_valuation():
    """The accuracy of the nearest neighbour among the groups of digits chosen."""
    x, y = datasets.load_digits(return_X_y=True)
    groups = np.array_split(np.arange(70), 14)
    distances = np.square(x[-200:, None] - x[:70]).sum(axis=2)
    nearest = np.array([group[distances[:, group].argmin(axis=1)] for group in groups]).T
    gaps, right = np.take_along_axis(distances, nearest, 1), y[nearest] == y[-200:, None]
    winners = (np.where(shown, gaps, np.inf).argmin(axis=1) for shown in coalitions(14)[1:])
    return of_table([0.1, *(right[np.arange(200), each].mean() for each in winners)])


def _forest_labels():
    """Whether a forest gives one wine its own class, against a wine of another."""
    x, y = datasets.load_wine(return_X_y=True)
    model = ensemble.RandomForestClassifier(30, random_state=0).fit(x, y)
    return of_table(model.predict(np.where(coalitions(13), x[0], x[100])) == y[0])


def _public(*names):
    """Games whose tables were published with shapiq."""
    return {
        name: lambda name=name: of_table(np.load(TABLES / f"{name}.npy"))
        for name in names
        if TABLES.is_dir()
    }


PUBLIC = _public("adult_local14", "sentiment14", "vit16")
# No constant of the estimator may be chosen on these.
HELD_OUT = _public("resnet14", "bike_valuation15")
TREES = {
    f"{data} {kind}": functools.partial(_trees, load, kind, depth, 0)
    for data, load in [("cancer", datasets.load_breast_cancer), ("digits", datasets.load_digits)]
    for kind, depth in [("boosting", 4), ("forest", 8)]
}
OTHERS = {
    "digit patches": _patches,
    "wine kernel": lambda: _against_background(svm.SVR()),
    "wine forest": lambda: _against_background(ensemble.RandomForestRegressor(30, random_state=0)),
    "feature selection": _feature_selection,
    "data valuation": _data_valuation,
    "hard classifier": _hard_classifier,
    "weighted voting": lambda: of_table(coalitions(18) @ np.arange(1, 19) > 85),
    "airport": lambda: of_table((coalitions(18) * np.arange(1, 19)).max(axis=1)),
    "cancer shallow": functools.partial(_trees, datasets.load_breast_cancer, "boosting", 3, 40),
    "digits deep": functools.partial(_trees, datasets.load_digits, "boosting", 6, 7),
}
# Games that a few rare coalitions decide, on which intervals fail most easily.
RARE = {
    "AND of 25": lambda: of_leaves(30, [(1, range(25), ())]),
    "council": lambda: of_table(coalitions(15)[:, :5].all(1) & (coalitions(15).sum(1) >= 9)),
    "gloves": lambda: of_leaves(14, [(1, [0], ()), (-1, [0], range(1, 14))]),
    "large airport": lambda: of_leaves(30, [(i + 1, [i], range(i + 1, 30)) for i in range(30)]),
    "forest labels": _forest_labels,
}
GAMES = PUBLIC | HELD_OUT | TREES | OTHERS | RARE
