"""Models to explain from a few thousand queries.

A target maps (m, n) points of ±1 to m values. In a masked model, -1 shows a feature and +1 replaces
it with its mean. Needs scikit-learn.
"""

from collections.abc import Callable

import jax
import numpy as np
from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.neural_network import MLPClassifier

from jaxfourier.benchmark.workloads import decision_tree

Target = Callable[[np.ndarray], np.ndarray]


def _masked(score: Target, data: np.ndarray, row: int) -> tuple[int, Target]:
    shown, hidden = data[row], data.mean(axis=0)
    return len(shown), lambda x: score(np.where(x < 0, shown, hidden))


def train_digits():
    """Return a small network, which takes pixels divided by 16, with its images and labels."""
    data, labels = load_digits(return_X_y=True)
    return MLPClassifier((64,), max_iter=500, random_state=0).fit(data / 16, labels), data, labels


def digits_mlp(row: int = 0) -> tuple[int, Target]:
    """The probability that a small network gives to one image's true digit."""
    model, data, labels = train_digits()
    return _masked(lambda images: model.predict_proba(images / 16)[:, labels[row]], data, row)


def cancer_boosting(row: int = 0) -> tuple[int, Target]:
    """The log-odds that gradient boosting gives to one tumour."""
    data, labels = load_breast_cancer(return_X_y=True)
    model = GradientBoostingClassifier(random_state=0).fit(data, labels)
    return _masked(model.decision_function, data, row)


def random_tree(seed: int = 0) -> tuple[int, Target]:
    """A ±1 decision tree with 32 leaves on 200 variables."""
    tree = decision_tree(200, 32, seed=seed)
    batched = jax.jit(jax.vmap(tree.f))
    return tree.n, lambda x: np.asarray(batched(x), np.float64)


MODELS: dict[str, Callable[[], tuple[int, Target]]] = {
    "Boosting on breast cancer, n = 30": cancer_boosting,
    "MLP on digits, n = 64": digits_mlp,
    "A tree of 32 leaves, n = 200": random_tree,
}
