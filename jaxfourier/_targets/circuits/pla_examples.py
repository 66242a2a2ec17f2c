"""A `.pla` file as a table of examples, for `fit`."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from jaxfourier._kernels import bits
from jaxfourier._targets.circuits.netlist import NetlistError, errors_located_in, find_output
from jaxfourier._targets.circuits.pla import Pla, parse_pla

MAX_ADDED_ENTRIES = 2**26  # each - doubles a cube's rows, so a short file could fill any memory


def read_examples(
    path: str | os.PathLike[str], output: int | str | None = None
) -> tuple[np.ndarray, np.ndarray]:
    r"""Read the rows that an Espresso `.pla` file of type `fr` or `fdr` specifies, for `fit`.

    A cube with `-` among its inputs gives every row that it matches. Each row comes once, in the
    order of the file, and rows with no 0 or 1 for the output are left out.

    Args:
        path: The file.
        output: The position or name of one output. By default all are read, and they must be
            specified on the same rows.

    Returns:
        `x`, bool[rows, inputs], and `y`, bool[rows] for one output or bool[rows, outputs] for
        several. A 1 is True.

    Raises:
        ValueError: If the file is malformed or of another type, a row is both 0 and 1, or writing
            out the `-` would add more than 2^26 entries to `x` and `y`.
        OSError: If the file cannot be opened.

    Example:
        >>> import pathlib, tempfile
        >>> import jaxfourier as jf
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     path = pathlib.Path(folder, "train.pla")
        ...     _ = path.write_text(".i 3\n.o 1\n.type fr\n11- 1\n010 0\n.e\n")
        ...     x, y = jf.read_examples(path)
        >>> x.astype(int).tolist(), y.tolist()
        ([[1, 1, 0], [1, 1, 1], [0, 1, 0]], [True, True, False])
    """
    with errors_located_in(path := Path(path)):
        if path.suffix.lower() != ".pla":
            raise NetlistError("only .pla files are read. Pass another table to fit as an array")
        pla = parse_pla(path)
        if not pla.lists_both_sets:
            raise NetlistError(
                f"a file of type {pla.type} gives a value to the rows that it leaves out, so it is "
                "a circuit. Use read_circuit, or write '.type fr' if its lines are examples"
            )
        every = range(len(pla.outputs))
        x, y = _examples(
            pla, every if output is None else [find_output(pla.outputs, every, output)]
        )
    return x, y[:, 0] if y.shape[1] == 1 else y


def _examples(pla: Pla, outputs: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows, bool[rows, inputs], and these outputs' values, bool[rows, outputs]."""
    values = _symbols([cube.values for cube in pla.cubes], len(pla.outputs))[:, outputs]
    used = np.flatnonzero(np.isin(values, [b"0", b"1"]).any(axis=1))
    patterns = _symbols([cube.pattern for cube in pla.cubes], len(pla.inputs))[used]
    x, sources = _matching_rows(patterns, len(pla.inputs) + len(outputs))
    sources = used[sources]
    _, firsts, row_of = np.unique(
        bits.pack_masks(x), axis=0, return_index=True, return_inverse=True
    )
    row_of = row_of.ravel()  # NumPy 2.0.0 gives it a second axis
    y = np.empty((len(firsts), len(outputs)), bool)
    for column, output in enumerate(outputs):
        # For each row, a cube that gives it 0 and a cube that gives it 1, or -1 if there is none.
        off, on = np.full((2, len(firsts)), -1)
        for cubes, symbol in (off, b"0"), (on, b"1"):
            says = values[sources, column] == symbol
            cubes[row_of[says]] = sources[says]
        if (both := (off >= 0) & (on >= 0)).any():
            raise pla.contradiction(output, pla.cubes[off[both][0]], pla.cubes[on[both][0]])
        if (neither := (off < 0) & (on < 0)).any():
            name = pla.outputs[output]
            raise NetlistError(
                f"output {name!r} is unspecified on a row of this line, where another output is "
                f"specified. Read one at a time, as in read_examples(path, output={name!r})",
                pla.cubes[sources[firsts[neither].min()]].line,
            )
        y[:, column] = on >= 0
    return x[np.sort(firsts)], y[np.argsort(firsts)]


def _symbols(texts: Sequence[str], width: int) -> np.ndarray:
    return np.frombuffer("".join(texts).encode(), "S1").reshape(len(texts), width)


def _matching_rows(patterns: np.ndarray, entries_in_a_row: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows of each pattern in turn, and the pattern that each came from."""
    free = patterns == b"-"
    dashes = free.sum(axis=1)
    if sum(2**k - 1 for k in dashes.tolist()) * entries_in_a_row > MAX_ADDED_ENTRIES:
        raise NetlistError(
            f"writing out the - of its cubes, up to {dashes.max()} in one, would add more than "
            f"{MAX_ADDED_ENTRIES:,} entries to the table. List a sample of their rows instead"
        )
    sizes = 2**dashes
    sources = np.repeat(np.arange(len(patterns)), sizes)
    rows = (patterns == b"1")[sources]
    # The rows of a pattern count from 0, and its dashes take the bits of that count in turn.
    count = np.arange(len(sources)) - (sizes.cumsum() - sizes)[sources]
    for i in np.flatnonzero(free.any(axis=0)):
        is_free = free[sources, i]
        rows[:, i] |= is_free & (count % 2 == 1)
        count >>= is_free
    return rows, sources
