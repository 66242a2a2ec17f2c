"""scikit-learn's decision trees as targets."""

import dataclasses
from typing import Any

import numpy as np

from jaxfourier._core import checks
from jaxfourier._targets.trees import DecisionTree, from_arrays

_CODES = {"bits": (0, 1), "signs": (1, -1)}  # a feature's values for False and for True
_SAY_WHICH = "pass features='bits' or features='signs'"
_FROM_STRINGS = {"0": 0, "1": 1, "-1": -1}  # categories that were fitted as strings
_RAND_MAX = 2**31 - 1  # an extra tree splits at low + (high - low) r / _RAND_MAX, for an integer r


def tree_from_sklearn(model: Any, *, features: str | None = None) -> DecisionTree:
    """Convert a scikit-learn decision tree or extra tree, fitted on 0/1, bool or ±1 features.

    The target returns what `model.predict` does where no value is missing, with bit 1 and True as
    -1 in the input, and a predicted True as -1. A tree taken from an ensemble predicts the place of
    a class in the ensemble's `classes_`, from the features that the ensemble gave it.

    Args:
        model: A fitted tree with one output. Its features may have been categorical, or held NaN.
        features: "bits" or "signs". It is needed only for an extra tree so small that its
            thresholds fit both, and for an ensemble's tree with categorical features.

    Example:
        >>> from sklearn.tree import DecisionTreeRegressor
        >>> import jaxfourier as jf
        >>> model = DecisionTreeRegressor().fit([[0], [1]], [5.0, 3.0])
        >>> jf.functions.tree_from_sklearn(model).spectrum().to_dict()
        {(): 4.0, (0,): 1.0}
    """
    tree = getattr(model, "tree_", None)
    if tree is None or tree.n_outputs != 1:
        raise ValueError(
            "expected a fitted DecisionTreeClassifier or DecisionTreeRegressor with one output"
        )
    if features not in (None, *_CODES):
        raise ValueError(f"features is 'bits' or 'signs', not {features!r}")
    labels = tree.value[:, 0, 0]
    if hasattr(model, "classes_"):
        if model.classes_.dtype.kind not in "biuf":
            raise ValueError("the classes must be numbers or bools; fit on, say, y == 'yes'")
        labels = model.classes_[tree.value[:, 0].argmax(axis=1)]
        labels = np.where(labels, -1, 1) if labels.dtype == bool else labels
    nodes, children = _explore(tree, _codes(model, features))
    variables = np.maximum(tree.feature[nodes], 0)
    built = from_arrays(variables, children, labels[nodes], tree.n_features, tree.max_depth)
    names = checks.names(getattr(model, "feature_names_in_", None), tree.n_features)
    return dataclasses.replace(built, names=names)


def _codes(model: Any, features: str | None) -> np.ndarray:
    """float32[2, n]: what the tree is given for each feature when it is False, and when True."""
    tree = model.tree_
    categorical = np.flatnonzero(np.asarray(getattr(model, "is_categorical_", None))).tolist()
    random = getattr(model, "splitter", None) == "random"
    splits = (tree.children_left >= 0) & ~np.isin(tree.feature, categorical)
    # Skip the splits that only separate missing values: their thresholds say nothing of the coding.
    splits &= np.isfinite(tree.threshold) & ~(random & (np.abs(tree.threshold) == 1))
    feature, threshold = tree.feature[splits], tree.threshold[splits]
    # Whether each threshold could come from a 0/1 feature, and whether from a ±1 feature.
    bits, signs = threshold == 0.5, threshold == 0
    if random:  # times _RAND_MAX, it is r for a 0/1 feature, and the odd 2r - _RAND_MAX for ±1
        steps = threshold * _RAND_MAX
        whole = (np.abs(steps - np.rint(steps)) < 1e-4) & (np.abs(threshold) < 1)
        bits, signs = whole & (threshold >= 0), whole & (np.rint(steps) % 2 == 1)
    fits = np.stack([bits & (features != "signs"), signs & (features != "bits")])
    possible = np.ones((2, tree.n_features), bool)  # the codings that fit all of a feature's splits
    np.logical_and.at(possible.T, feature, fits.T)
    if (neither := ~possible.any(axis=0)[feature]).any():
        node = np.argmax(neither)
        raise ValueError(
            f"feature {feature[node]} is split at {threshold[node]:g}, so it is not "
            f"{features or '0/1 or ±1'}; binarise the features and fit again"
        )
    # A feature whose own thresholds fit both codings gets the coding that fits the whole tree.
    overall = fits.all(axis=1)
    if overall.sum() != 1 and possible.all(axis=0)[feature].any():
        raise ValueError(f"this tree's few thresholds fit both 0/1 and ±1 features; {_SAY_WHICH}")
    is_bits = np.where(possible.all(axis=0), overall[0], possible[0])
    codes = np.where(is_bits[:, None], _CODES["bits"], _CODES["signs"]).T.astype(np.float32)
    for place, column in enumerate(categorical):
        if (encoder := model._categorical_encoder) is not None:
            categories = encoder.categories_[place]
        elif features is not None:
            categories = np.sort(_CODES[features])
        else:
            raise ValueError(f"an ensemble keeps its trees' categories to itself; {_SAY_WHICH}")
        codes[:, column] = _category_codes(categories, column)
    return codes


def _category_codes(categories: np.ndarray, feature: int) -> list[float]:
    """The codes of False and True: each one's position among the categories, or NaN if absent."""
    known = [
        _FROM_STRINGS.get(category, category)
        for category in categories.tolist()
        if category == category
    ]
    for values in _CODES.values():
        if all(category in values for category in known):
            return [known.index(value) if value in known else np.nan for value in values]
    raise ValueError(
        f"feature {feature} has the categories {known[:4]}, so it is not 0/1 or ±1; "
        "binarise the features and fit again"
    )


def _explore(tree: Any, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The reachable nodes, int[k], and their children for True and False as positions, int[k, 2].

    Each child is found by `decision_path` on a point that reaches its parent, so every kind of
    split is interpreted by scikit-learn itself.
    """
    children = np.repeat(np.arange(tree.node_count)[:, None], 2, axis=1)
    # For each node of a level, the values on its path: 0 for False, 1 for True and -1 for free.
    nodes, paths, reached = np.zeros(1, int), np.full((1, tree.n_features), -1, np.int8), [[0]]
    while (inner := tree.children_left[nodes] >= 0).any():
        nodes, paths = nodes[inner], paths[inner]
        cells, sides = (np.arange(len(nodes)), tree.feature[nodes]), [paths.copy(), paths.copy()]
        for side, (value, path) in enumerate(zip((1, 0), sides, strict=True)):
            path[cells] = np.where(paths[cells] < 0, value, paths[cells])
            visited = tree.decision_path(np.where(path == 1, codes[1:], codes[:1]))
            children[nodes, side] = visited.indices[visited.indptr[:-1] + len(reached)]
        apart = children[nodes, 0] != children[nodes, 1]
        paths = np.concatenate([np.where(apart[:, None], sides[0], paths), sides[1][apart]])
        nodes = np.concatenate([children[nodes, 0], children[nodes[apart], 1]])
        reached.append(nodes.tolist())
    order = np.sort(np.concatenate(reached))
    return order, np.searchsorted(order, children[order])
