"""Models to explain from a few thousand queries, and the shapiq peers that explain them.

A target maps (m, n) points of ±1 to m values. In a masked model, -1 shows a feature and +1 replaces
it with its mean. Needs scikit-learn; the peers also need `shapiq[sparse,proxy]`.
"""

import contextlib
import io
import warnings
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


def digits_mlp(row: int = 0) -> tuple[int, Target]:
    """The probability that a small network gives to one image's true digit."""
    data, labels = load_digits(return_X_y=True)
    model = MLPClassifier((64,), max_iter=500, random_state=0).fit(data / 16, labels)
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
    "digits-mlp": digits_mlp,
    "cancer-boosting": cancer_boosting,
    "tree": random_tree,
}


def _surrogate(peer: type, fn: Target, n: int, budget: int, seed: int) -> Target:
    """Run a peer, and return its whole Möbius surrogate, before any cut to a maximum order."""
    moebius: dict[tuple[int, ...], float] = {}

    class Recording(peer):
        def _process_moebius(self, moebius_transform):
            moebius.update(moebius_transform)
            return super()._process_moebius(moebius_transform)

    # LightGBM prints tens of thousands of lines at its defaults.
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        Recording(n=n, random_state=seed).approximate(
            budget, lambda coalitions: fn(np.where(coalitions, -1, 1).astype(np.float32))
        )

    def predict(x: np.ndarray) -> np.ndarray:
        present, total = np.ascontiguousarray(x.T < 0), np.zeros(len(x))
        for subset, value in moebius.items():
            total += value * present[list(subset)].all(axis=0)
        return total

    return predict


def proxyspex(fn: Target, n: int, budget: int, seed: int) -> Target:
    """The surrogate that ProxySPEX, at its defaults, builds from `budget` queries."""
    from shapiq.approximator import ProxySPEX

    return _surrogate(ProxySPEX, fn, n, budget, seed)


def spex(fn: Target, n: int, budget: int, seed: int) -> Target | None:
    """The surrogate that SPEX builds at its defaults, or None if it refuses so small a budget."""
    from shapiq.approximator import SPEX

    try:
        return _surrogate(SPEX, fn, n, budget, seed)
    except ValueError as error:
        if "Insufficient budget" in str(error):
            return None
        raise
