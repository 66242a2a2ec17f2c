"""The Yosys commands that turn other netlists into flat BLIF, for error messages."""

import re
import shlex
from pathlib import Path

# Remove assertions and printing, turn registers into plain latches, and write the rest as `.names`.
_SIMPLIFY = "chformal -remove; delete t:$print; async2sync; dffunmap; write_blif flat.blif"


def for_verilog(path: Path) -> str:
    return _convert(f'read_verilog -sv "{path}"', None)


def for_blif(path: Path, top: str | None) -> str:
    return _convert(f'read_blif -sop "{path}"', top)


def for_cells(path: Path, top: str | None) -> str:
    return _convert(f'read_liberty -ignore_miss_func CELLS.lib; read_blif -sop "{path}"', top)


def _convert(read: str, top: str | None) -> str:
    # A name from the file must not be able to end a command of the script.
    named = top is not None and re.fullmatch(r"\w[\w.-]*", top)
    script = f"{read}; synth -flatten {f'-top {top}' if named else '-auto-top'}; {_SIMPLIFY}"
    return f"Convert it with `yosys -p {shlex.quote(script)}`, and read flat.blif"
