"""What a driver does for f's outputs, be they one or many: take means, and collect results."""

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
    """The sums of a query over `samples`, in float64, with a row for each of these outputs."""
    if outputs is None or len(outputs) == len(oracle.outputs):
        sizing, taken = oracle.sizing, None
    else:
        sizing = dataclasses.replace(oracle.sizing, outputs=len(outputs))
        taken = np.array(outputs, np.int32).reshape(sizing.shape)
    sums = oracle.wait(oracle.run(build(sizing)._replace(outputs=taken)))
    means = np.asarray(sums, np.float64).sum(axis=0) / samples
    return means if sizing.shape else means[None]


def collect(oracle: Oracle, results: Iterable[Result]) -> Result | Outputs[Result]:
    """What the user gets, from a result for each output."""
    each = tuple(results)
    return Outputs(each, oracle.output_names) if len(each) > 1 else each[0]
