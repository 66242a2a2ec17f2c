"""Reading ABC's `.truth` files: a line of digits for each output, with the last row first."""

import functools
import re
from pathlib import Path

from jaxfourier._core.truth_table_text import as_binary
from jaxfourier._kernels import bits
from jaxfourier._targets.circuits import text
from jaxfourier._targets.circuits.graph import Graph
from jaxfourier._targets.circuits.netlist import Gate, Netlist, NetlistError, Port, numbered


def read_truth(path: Path) -> Netlist:
    if not (tables := _tables(path)):
        raise NetlistError("the file holds no table. Write a line of digits for each output")
    first = min(tables)
    rows = len(tables[first])
    for line, table in tables.items():
        if len(table) != rows or rows & (rows - 1):
            other = f", and that on line {first} has {rows:,}" if line != first else ""
            raise NetlistError(
                f"this table has {len(table):,} rows{other}. Give each output one line of 2^n "
                "rows, all in one notation, and check whether the file is truncated",
                line,
            )
    inputs = numbered("i", bits.log2(rows))
    gates = [
        Gate(name, functools.partial(Graph.lookup, table=int(table, 2)), inputs)
        for name, table in zip(numbered("o", len(tables)), tables.values(), strict=True)
    ]
    outputs = [Port(gate.signal, gate.signal) for gate in gates]
    return Netlist([Port(name, name) for name in inputs], gates, outputs)


def _tables(path: Path) -> dict[int, str]:
    """The binary digits of each line."""
    written = dict(text.lines(path))
    # ABC may write hexadecimal without 0x. If a bare line has a digit above 1, all are hex.
    bare = [digits for digits in written.values() if re.fullmatch("[0-9a-fA-F]+", digits)]
    prefix = "0x" if any(digits.strip("01") for digits in bare) else ""
    tables = {}
    for line, digits in written.items():
        if (table := as_binary(prefix + digits) or as_binary(digits)) is None:
            raise NetlistError(
                f"cannot read {digits[:60]!r}. Write only binary or hexadecimal digits, as in "
                "11101000 or 0xe8, in UTF-8",
                line,
            )
        tables[line] = table
    return tables
