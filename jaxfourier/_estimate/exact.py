"""`exact_spectrum`: every coefficient, from f's whole truth table."""

import numpy as np
from jax.sharding import Mesh

from jaxfourier._adapters.targets import NO_TABLE, Function
from jaxfourier._certify import audit
from jaxfourier._core import basis
from jaxfourier._core.outputs import Outputs
from jaxfourier._core.product import Product
from jaxfourier._core.space import Space
from jaxfourier._core.spectrum import Spectrum, by_magnitude
from jaxfourier._estimate import estimators
from jaxfourier._kernels.transform import fwht
from jaxfourier._query.driver import driver
from jaxfourier._query.on_host import OnHost
from jaxfourier._query.oracle import Oracle
from jaxfourier._query.outputs import collect
from jaxfourier._query.units import Output

_MEAN_OVER_RANGE = 4  # if max |f| is within this times f's range, float32 loses at most 3 bits
_FLOAT64_ROUNDING = 2.0**-52  # of the largest |f|: a smaller coefficient is only rounding


@driver
def exact_spectrum(
    f: Function, n: int | Product, *, mesh: Mesh | None = None
) -> Spectrum | Outputs[Spectrum]:
    """Return every nonzero coefficient, from one query at each of up to 2^26 points.

    The values are exact for a ±1 function of up to 24 fair bits. Otherwise they are right to the
    rounding of f's own type: values that float32 would blur are transformed on the host, in
    float64.

    Example:
        >>> import jaxfourier as jf
        >>> jf.exact_spectrum(lambda x: x.sum() < 0, 3).to_dict()
        {(0,): 0.5, (1,): 0.5, (2,): 0.5, (0, 1, 2): -0.5}
    """
    with Oracle(f, n, mesh=mesh) as oracle:
        if oracle.is_random:
            raise ValueError(NO_TABLE)
        space = oracle.space
        estimators.check_table(space, 1)  # before the queries that count the outputs
        estimators.check_table(space, len(oracle.outputs))
        if oracle.on_host:
            tables = oracle.ask(space.points(), 1)
        else:
            query = estimators.truth_table(oracle.sizing, space, oracle.dtype)
            tables = np.atleast_2d(oracle.wait(oracle.run(query)))[:, : space.size]
        seen = oracle.audit(min(audit.DEFAULT_POINTS, space.size), tables)
        # Cached answers that are only near f's would not be exact, so query f itself instead.
        if isinstance(oracle.source, OnHost) and audit.cache_is_inexact(
            oracle.source, seen, tables
        ):
            tables = oracle.source.ask_uncharged(space.points())

    def spectrum(output: Output, table: np.ndarray) -> Spectrum:
        return as_spectrum(oracle.processes.agree(all_coefficients(table, space)), output)

    return collect(oracle, map(spectrum, oracle.outputs, tables))


def as_spectrum(coefficients: np.ndarray, output: Output) -> Spectrum:
    """The nonzero entries of `all_coefficients`, largest first."""
    rows, space = np.flatnonzero(coefficients), output.space
    return by_magnitude(space.points(rows), coefficients[rows].astype(float), space, output.names)


def all_coefficients(table: np.ndarray, space: Space) -> np.ndarray:
    """Every coefficient of a truth table. Entry i is for the term that is packed as point i is."""
    if not space.is_dyadic:
        return _in_basis(table, space)
    low, high = float(table.min()), float(table.max())
    with np.errstate(over="ignore"):
        narrow = table.astype(np.float32, copy=False)
    # Beside a large mean, sums in float32 would round away much of what varies.
    if (narrow == table).all() and max(high, -low) <= _MEAN_OVER_RANGE * (high - low):
        return np.asarray(estimators.cube_coefficients(narrow))
    values = np.asarray(fwht(np.divide(table, len(table), dtype=np.float64)))
    return np.where(np.abs(values) > _FLOAT64_ROUNDING * max(high, -low), values, 0)


def _in_basis(table: np.ndarray, space: Space) -> np.ndarray:
    """`all_coefficients` in a space that is not dyadic.

    f's value at the likeliest point is subtracted first, so that it cannot round away what varies.
    """
    matrices, centre = basis.analysis(space), float(table[space.rows(space.chances.argmax(axis=1))])
    varying = np.subtract(table, centre, dtype=np.float64)
    values = basis.along_axes(varying, matrices)
    values[0] += centre
    # Bound each coefficient's rounding by itself, since a tiny coefficient may be real: it can
    # carry all of f's value at a rare point.
    rounding = basis.along_axes(np.abs(varying, out=varying), list(map(np.abs, matrices)))
    rounding *= _FLOAT64_ROUNDING * sum(space.product.shape)
    return np.where(np.abs(values) > rounding, values, 0)
