"""The Yosys commands that turn other netlists into flat BLIF, for error messages."""

import shlex
from pathlib import Path

# Registers become plain latches, and every other cell a cover.
_FLATTEN = "synth -flatten -auto-top; async2sync; dffunmap; write_blif flat.blif"


def for_verilog(path: Path) -> str:
    return _convert(f'read_verilog -sv "{path}"')


def for_blif(path: Path) -> str:
    return _convert(f'read_blif "{path}"')


def for_cells(path: Path) -> str:
    return _convert(f'read_liberty -ignore_miss_func CELLS.lib; read_blif "{path}"')


def _convert(read: str) -> str:
    return f"Convert it with `yosys -p {shlex.quote(f'{read}; {_FLATTEN}')}`, and read flat.blif"
