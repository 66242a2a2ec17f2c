"""`fit`: learning from a user's table of examples, without queries."""

from typing import Any

import numpy as np

from jaxfourier._certify.sample import is_boolean
from jaxfourier._core import checks
from jaxfourier._core.outcome import Outcome
from jaxfourier._core.outputs import Outputs
from jaxfourier._core.randomness import Key, Stream
from jaxfourier._learn import examples
from jaxfourier._learn.learned import Learned
from jaxfourier._learn.regression import as_spectrum, held_out_error, regress
from jaxfourier._query.placement import driver_without_pure_form


@driver_without_pure_form("learn_low_degree")
def fit(x: Any, y: Any, *, key: Key, max_degree: int | None = None) -> Learned | Outputs[Learned]:
    """Fit a sparse hypothesis to examples that you already have, without queries.

    It grows terms one variable at a time under a regularised refit, so it finds what trees,
    circuits and trained models hold, but not a lone long parity. The rows need not be uniform and
    may repeat. `error` is measured on rows held out from an earlier stage of the fit; the final
    hypothesis uses them all. The result is never certified.

    Args:
        x: A table of ±1, 0/1 or bool, in NumPy, JAX or pandas, or genotypes such as "0110". Bit 1
            and True count as -1.
        y: One number or bool for each row. If they are bools, so are the predictions. A table or
            a data frame of several columns gives an `Outputs`.
        key: A JAX key or an int seed, which picks the rows to hold out.
        max_degree: The most variables in a term.

    Example:
        >>> import numpy as np, jaxfourier as jf
        >>> x = np.random.default_rng(0).choice([-1, 1], (300, 20))
        >>> learned = jf.fit(x, 2 * x[:, 4] + x[:, 4] * x[:, 9], key=0)
        >>> {s: round(c, 2) for s, c in learned.spectrum.top(2).to_dict().items()}
        {(4,): 2.0, (4, 9): 1.0}
    """
    stream = Stream.of(key)
    if max_degree is not None:
        max_degree = checks.integer("max_degree", max_degree, 0)
    examples.check_pairing(x, y)
    rows = examples.read_rows(x)
    checks.variables(rows.n)
    columns, names = examples.read_labels(y, len(rows.points))
    if not (rows.points != rows.points[:1]).any():
        raise ValueError("fit needs at least 2 different rows, to hold one out; add rows to x")
    results = tuple(_fit_one(rows, *column, stream, max_degree) for column in columns)
    return Outputs(results, names) if len(results) > 1 else results[0]


def _fit_one(
    rows: examples.Rows, values: np.ndarray, logical: bool, stream: Stream, max_degree: int | None
) -> Learned:
    points, n, names, as_bits = rows
    fitted = regress(points, n, values, stream=stream, max_degree=max_degree)
    boolean = is_boolean(values)
    error, standard_error, unexplained = held_out_error(fitted, values, boolean)
    return Learned(
        as_spectrum(fitted.masks, fitted.values, values, names),
        Outcome.UNTESTED,
        0,
        "given rows prove nothing about the rest of the cube",
        max(0.0, 1 - unexplained),
        error=error,
        standard_error=standard_error,
        boolean=boolean,
        epsilon=None,
        delta=None,
        history=tuple(fitted.history),
        trained_on_bits=as_bits,
        predicts_bools=logical,
    )
