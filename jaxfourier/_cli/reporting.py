"""The command's output: a table or JSON, and a plot."""

import io
import json
import math
import os
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxfourier import plot
from jaxfourier._core import display, term_labels
from jaxfourier._core.estimates import variable_names
from jaxfourier._core.outputs import Outputs, output_labels
from jaxfourier._core.results import Found, Report
from jaxfourier._learn.learned import Learned

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def print_result(result: Report | Outputs[Report], as_json: bool, top: int) -> None:
    text = json.dumps(_as_json(result)) if as_json else _as_table(result, top)
    try:
        print(text, flush=True)
    except BrokenPipeError:
        # A reader such as `head` closed the pipe. Without this, the flush at exit would fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _as_table(result: Report | Outputs[Report], top: int) -> str:
    if isinstance(result, Outputs):
        named = zip(output_labels(result), result, strict=True)
        tables = (f"output {label}\n{_as_table(each, top)}" for label, each in named)
        return "\n\n".join([result.heading(), *tables])
    spectrum = result.spectrum
    rows = [
        (term_labels.label(s, spectrum.space, spectrum.names, limit=None), display.number(c))
        for s, c in spectrum.top(top).to_dict().items()
    ]
    return display.as_text(result.summary(), rows, len(spectrum))


def _as_json(result: Report | Outputs[Report]) -> dict[str, Any]:
    if isinstance(result, Outputs):
        named = zip(result.names or map(str, range(len(result))), result, strict=True)
        whole = {field: getattr(result, field) for field in ("certified", "reason", "queries")}
        if isinstance(result[0], Found):
            whole["queries_by_phase"] = result.queries_by_phase
        outputs = [{"name": name, **_as_json(each)} for name, each in named]
        return {"n": result[0].spectrum.n, **whole, "outputs": outputs}
    spectrum = result.spectrum
    fields = ["certified", "reason", "queries", "explained", "delta"]
    if isinstance(result, Found):
        fields += ["theta", "tolerance", "frontier", "queries_by_phase"]
    if isinstance(result, Learned):
        fields += ["epsilon", "error", "standard_error", "capped", "unbounded"]
    values = {field: getattr(result, field) for field in fields} | {"outcome": result.outcome.value}
    document = {k: None if isinstance(v, float) and math.isnan(v) else v for k, v in values.items()}
    names = variable_names(spectrum.names, spectrum.n)
    terms = [
        {"subset": subset, "names": [names[i] for i in subset], "value": value}
        for subset, value in spectrum.to_dict().items()
    ]
    return {"n": spectrum.n, **document, "coefficients": terms}


def new_figure(path: str) -> "Figure":
    """An empty figure. It checks that `path` can be written, so as to fail before the search."""
    try:
        from matplotlib.figure import Figure
    except ImportError as error:
        raise ImportError("--plot needs matplotlib: pip install matplotlib") from error
    figure = Figure(layout="constrained")
    if (kind := Path(path).suffix[1:].lower()) not in figure.canvas.get_supported_filetypes():
        raise ValueError(f"cannot tell an image format from {path}; end it in .png, .svg or .pdf")
    if not Path(path).parent.is_dir():
        raise ValueError(f"cannot write {path}: create its folder first")
    try:
        with (
            open(path, "ab")
            if Path(path).exists()
            else tempfile.TemporaryFile(dir=Path(path).parent)
        ):
            pass
    except OSError as error:
        raise ValueError(f"cannot write {path} ({error.strerror}); name another file") from None
    trial = Figure()
    trial.suptitle("text")  # some formats set text with a program that may be missing
    try:
        trial.savefig(io.BytesIO(), format=kind)
    except (RuntimeError, ValueError, OSError) as error:
        raise ValueError(
            f"cannot draw {path} here ({error}); end it in .png, .svg or .pdf"
        ) from None
    return figure


def save_plot(result: Report | Outputs[Report], figure: "Figure", path: str) -> None:
    if isinstance(result, Outputs):
        plot.influences(result, figure.subplots())
    else:
        plot.coefficients(result, figure.subplots())
    figure.savefig(path, dpi=150)
