"""Targets for experiments. Each is a callable pytree with an attribute `n`.

New arrays in the same structure compile nothing, and a family can be mapped over with `vmap`.
True is -1, for inputs and outputs alike.
"""

from jaxfourier._targets.circuits.layered import random_circuit
from jaxfourier._targets.classic import (
    addressing,
    dnf,
    inner_product,
    majority,
    noisy,
    parity,
    threshold,
    tribes,
)
from jaxfourier._targets.scikit_learn import tree_from_sklearn
from jaxfourier._targets.trees import DecisionTree, decision_tree, random_tree

__all__ = [
    "DecisionTree",
    "addressing",
    "decision_tree",
    "dnf",
    "inner_product",
    "majority",
    "noisy",
    "parity",
    "random_circuit",
    "random_tree",
    "threshold",
    "tree_from_sklearn",
    "tribes",
]
