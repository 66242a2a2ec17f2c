"""`fit`: learning from a user's table of examples, without queries."""

import math
from typing import Any, Literal

import numpy as np

from jaxfourier._certify.sample import is_boolean
from jaxfourier._core import checks
from jaxfourier._core.outcome import Outcome
from jaxfourier._core.outputs import Outputs
from jaxfourier._core.product import Product
from jaxfourier._core.randomness import Key, Stream
from jaxfourier._learn import categories, frequencies, labels, outliers
from jaxfourier._learn.coding import Coding
from jaxfourier._learn.cross_validation import cross_validate
from jaxfourier._learn.learned import Learned
from jaxfourier._learn.regression import as_spectrum, held_out_error, standardise
from jaxfourier._query.driver import driver_without_pure_form


@driver_without_pure_form("learn_low_degree")
def fit(
    x: Any,
    y: Any,
    space: Product | Literal["rows"] | None = None,
    *,
    key: Key,
    max_degree: int | None = None,
) -> Learned | Outputs[Learned]:
    """Fit a sparse hypothesis to examples that you already have, without queries.

    It grows terms one variable at a time under a regularised refit, so it finds what trees,
    circuits and trained models hold. It finds an isolated long parity under noise for n up to 26,
    and an exact one at any n, from about n + 10 rows. Under biased bits a parity of d variables is
    2^d terms, so there d is at most 19. The result is never certified.

    The rows need not be uniform and may repeat. `error` and `explained` come from cross-validation,
    so they refer to the rows' own distribution, while the spectrum and its measures refer to
    `space`. Up to 1024 rows, each is held out in turn. The final hypothesis uses them all.

    Args:
        x: A table of ±1, 0/1 or bool, in NumPy, JAX or pandas, or genotypes such as "0110". Bit 1
            and True count as -1. Or else sequences such as "ACGT", or columns of any values.
        y: One number or bool for each row. If they are bools, so are the predictions. A table or
            a data frame of several columns gives an `Outputs`.
        space: The `Product` in whose basis the spectrum is written, and to which its measures
            refer. By default bits are fair, and other columns are uniform on the values seen. With
            "rows", each value's chance is its frequency in its column.
        key: A JAX key or an int seed, which picks the rows to hold out.
        max_degree: The most variables in a term.

    Example:
        >>> import numpy as np, jaxfourier as jf
        >>> x = np.random.default_rng(0).choice([-1, 1], (300, 20))
        >>> learned = jf.fit(x, 2 * x[:, 4] + x[:, 4] * x[:, 9], key=0)
        >>> {s: round(c, 2) for s, c in learned.spectrum.top(2).to_dict().items()}
        {(4,): 2.0, (4, 9): 1.0}
        >>> dna = ["".join(row) for row in np.random.default_rng(0).choice(list("ACGT"), (300, 9))]
        >>> learned = jf.fit(dna, [4.0 * (row[2] == "G") for row in dna], key=0)
        >>> learned.spectrum.influences()[:4].round(2).tolist()
        [0.0, 0.0, 3.0, 0.0]
        >>> rare = np.c_[np.arange(300) % 10 == 0, x < 0]
        >>> [round(jf.fit(rare, 1.0 * rare[:, 0], space, key=0).spectrum[()], 2)
        ...  for space in (None, "rows")]
        [0.5, 0.1]
    """
    stream = Stream.of(key)
    if max_degree is not None:
        max_degree = checks.integer("max_degree", max_degree, 0)
    labels.check_pairing(x, y)
    use_frequencies = isinstance(space, str) and space == "rows"
    rows = categories.read(x, None if use_frequencies else space)
    columns, names = labels.read(y, len(rows.points))
    if not (rows.points != rows.points[:1]).any():
        raise ValueError("fit needs at least 2 different rows, to hold one out; add rows to x")
    if use_frequencies:
        rows = rows._replace(space=frequencies.empirical_space(rows))
    coding = Coding(rows.space, math.inf if max_degree is None else max_degree)
    notes = _notes_on_distributions(rows, stream.child("frequencies"))
    results = tuple(_fit_one(rows, *column, stream, coding, notes) for column in columns)
    return Outputs(results, names) if len(results) > 1 else results[0]


def _notes_on_distributions(rows: categories.Table, stream: Stream) -> tuple[str, ...]:
    space = "fair bits" if rows.space.is_fair else "the Product below"
    note = f"the error refers to the rows' own distribution; coefficients and measures, to {space}"
    if mismatch := frequencies.mismatch(rows, stream):
        return note, f"these differ: {mismatch}; for the rows' frequencies, pass space='rows'"
    return (note,)


def _fit_one(
    rows: categories.Table,
    values: np.ndarray,
    logical: bool,
    stream: Stream,
    coding: Coding,
    notes: tuple[str, ...],
) -> Learned:
    """Fit one column of y. `logical` tells whether it was given as bools."""
    fitted = cross_validate(rows.points, coding, values, stream)
    boolean = is_boolean(values)
    error, standard_error, unexplained = held_out_error(fitted, values, boolean)
    return Learned(
        as_spectrum(fitted.coding, fitted.masks, fitted.values, values, rows.names),
        Outcome.UNTESTED,
        0,
        "given rows prove nothing about the points that they leave out",
        max(0.0, 1 - unexplained),
        error=error,
        standard_error=standard_error,
        boolean=boolean,
        epsilon=None,
        delta=None,
        history=tuple(fitted.history),
        trained_on_bits=rows.as_bits,
        trained_on_values=not rows.space.product.is_signs,
        predicts_bools=logical,
        _notes=notes + outliers.describe(standardise(values)[0], unexplained),
    )
