"""A notebook's own cells, run at its large size. Import this only once recording has begun.

Most cells run as they stand. Those in `LONG` would keep a CPU busy for too long, so f is not
evaluated there, and gives zeros. A hashed search adapts to f's answers, and on zeros would stay in
its first size class. So it is started in a large class, with four times the buckets that put a
coefficient θ above the noise of an f of energy 1. All that class's programs are recorded, launched
or not. It is the largest class seen on real answers, and no proved limit.
"""

import contextlib
import io
import json
import os
from pathlib import Path
from unittest import mock

from bench.t4 import recording
from jaxfourier._kernels.shapes import Shapes
from jaxfourier._search.hashed import buckets

FOLDER = Path(__file__).resolve().parents[2] / "notebooks"
SETTING = 'LARGE = jax.default_backend() != "cpu"'

# For each notebook, the ids of its long cells, and any programs of their own to skip beside f's.
LONG: dict[str, dict[str, set[str]]] = {
    "tour": {"search": set(), "threshold": {"measure"}},
    "scaling": {"trials": {"succeeds"}, "growth": set(), "benchmark": {"run"}},
    "cryptography": {cell: set() for cell in ("secret", "masks", "outputs", "diffusion", "noisy")}
    | {"hulls": {"pass"}},
    "explaining": {"training": {"train"}, "influences": set(), "spectrum": set()},
}


def code_cells(name: str) -> dict[str, str]:
    """The source of each code cell, by its id."""
    cells = json.loads((FOLDER / f"{name}.ipynb").read_text(encoding="utf-8"))["cells"]
    return {cell["id"]: "".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"}


def run_large(name: str) -> None:
    os.environ["MPLBACKEND"] = "agg"
    cells, scope = code_cells(name), {"__name__": recording.NOTEBOOK}
    assert SETTING in cells["size"]
    assert LONG[name].keys() <= cells.keys()
    for cell, source in cells.items():
        skipping = _skipping(LONG[name][cell]) if cell in LONG[name] else contextlib.nullcontext()
        with skipping, contextlib.redirect_stdout(io.StringIO()):
            exec(compile(source.replace(SETTING, "LARGE = True"), f"{name}:{cell}", "exec"), scope)


@contextlib.contextmanager
def _skipping(programs: set[str]):
    """In this block, f and the named programs give zeros, and searches start in a large class."""
    first_class = Shapes.for_search

    def largest_class(sizing, theta, *args, **kwargs):
        shapes = first_class(sizing, theta, *args, **kwargs)
        needed = 2 ** buckets.bits_to_resolve(theta, 1.0)
        shapes = shapes.with_capacity(rows=needed)
        shapes = shapes.with_capacity(terms=shapes.rows, slots=shapes.rows)
        # The cipher's searches reach this size on real answers.
        return shapes.with_capacity(rows=4 * needed)

    with (
        mock.patch.object(Shapes, "for_search", largest_class),
        mock.patch.multiple(recording, skipped={"on_device", *programs}, notes_lowered=True),
    ):
        yield
