"""Helpers that let a driver treat one output of f and many outputs alike."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import numpy as np

from jaxfourier._core.outputs import Outputs
from jaxfourier._kernels.device import Sizing
from jaxfourier._query.oracle import Oracle
from jaxfourier._query.queries import Query

Result = TypeVar("Result")


def require_scalar(oracle: Oracle) -> None:
    if len(oracle.outputs) > 1:
        raise ValueError(
            f"f has {len(oracle.outputs)} outputs, and this takes one; select it, as in "
            "lambda x: f(x)[0] or circuit.output(0)"
        )


def sample_means(
    oracle: Oracle,
    build: Callable[[Sizing], Query],
    samples: int,
    outputs: Sequence[int] | None = None,
) -> np.ndarray:
    """Run the summing query that `build` makes, and return its sums divided by `samples`.

    The result is float64[outputs, ...], with a row for each of `outputs`, by default all of f's.
    """
    if outputs is None or len(outputs) == len(oracle.outputs):
        sizing, taken = oracle.sizing, None
    else:
        sizing = dataclasses.replace(oracle.sizing, outputs=len(outputs))
        taken = np.array(outputs, np.int32).reshape(sizing.shape)
    sums = oracle.wait(oracle.run(build(sizing)._replace(outputs=taken)))
    means = np.asarray(sums, np.float64).sum(axis=0) / samples
    return means if sizing.shape else means[None]


def collect(oracle: Oracle, results: Iterable[Result]) -> Result | Outputs[Result]:
    """Return the only output's result as it is, or several results as an `Outputs`."""
    each = tuple(results)
    return Outputs(each, oracle.output_names) if len(each) > 1 else each[0]
