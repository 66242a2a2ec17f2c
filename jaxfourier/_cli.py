"""The `jaxfourier` command: it searches or learns a circuit or a function, and reports."""

import argparse
import contextlib
import dataclasses
import importlib
import io
import json
import math
import os
import runpy
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxfourier import plot
from jaxfourier._adapters.targets import Function, as_target
from jaxfourier._core import display
from jaxfourier._core.estimates import variable_names
from jaxfourier._core.outcome import Outcome
from jaxfourier._core.outputs import Outputs, output_labels
from jaxfourier._core.results import Found, Report
from jaxfourier._core.spectrum import label
from jaxfourier._host.cache import Cache
from jaxfourier._host.target import HostTarget
from jaxfourier._learn.learned import Learned
from jaxfourier._learn.sparse import learn
from jaxfourier._search.heavy import heavy_coefficients
from jaxfourier._targets.circuits.circuit import READERS, read_circuit

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command. The status is 0 for a result, 2 for bad input and 130 after Ctrl-C."""
    args = _parser().parse_args(argv)
    try:
        figure = _figure(args.plot) if args.plot else None
        # Whatever the user's code prints must not end up inside the table or the JSON.
        with contextlib.redirect_stdout(sys.stderr):
            result = _run(args)
        # Neither output may cost the user the other.
        try:
            if figure is not None:
                if isinstance(result, Outputs):
                    plot.influences(result, figure.subplots())
                else:
                    plot.coefficients(result, figure.subplots())
                figure.savefig(args.plot, dpi=150)
        finally:
            _print(json.dumps(_as_json(result)) if args.json else _as_table(result, args.top))
    except KeyboardInterrupt:
        print("jaxfourier: interrupted before anything was found", file=sys.stderr)
        return 130
    except (ValueError, OSError, ImportError, SyntaxError) as error:
        print(f"jaxfourier: error: {error}", file=sys.stderr)
        return 2
    each = result if isinstance(result, Outputs) else [result]
    return 130 if any(one.outcome is Outcome.INTERRUPTED for one in each) else 0


def _print(text: str) -> None:
    try:
        print(text, flush=True)
    except BrokenPipeError:
        # The reader has seen enough. Python would flush again as it exits, and complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="jaxfourier", description="Fourier analysis of black-box functions."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    heavy = commands.add_parser("heavy", help="find the heavy Fourier coefficients, certified")
    heavy.add_argument(
        "--theta", type=float, required=True, help="find every coefficient this large"
    )
    heavy.add_argument("--bound", type=float, default=1.0, help="a bound on |f| (default 1)")
    learner = commands.add_parser("learn", help="learn a sparse hypothesis")
    learner.add_argument("--epsilon", type=float, required=True, help="the error to reach")
    learner.add_argument("--bound", type=float, help="a bound on |f|, to certify every point")
    for command in heavy, learner:
        add = command.add_argument
        add(
            "target",
            metavar="TARGET",
            help=f"a circuit file ({', '.join(READERS)}), module:function or file.py:function",
        )
        add(
            "--output",
            help="one output of the circuit, in place of all: its index from 0, or its name "
            "(name:7 if it is a number)",
        )
        add("-n", type=int, help="the function's number of variables")
        add(
            "--delta",
            type=float,
            default=0.01,
            help="the chance of a wrong certificate (default 0.01)",
        )
        add("--budget", type=float, help="the most queries to make")
        add("--seed", type=int, default=0, help="the random seed (default 0)")
        add("--checkpoint", metavar="FILE", help="save progress here, and resume from it")
        add("--cache", metavar="FILE", help="keep a host function's answers here, and reuse them")
        add("--top", type=int, default=50, help="the most rows in the table (default 50)")
        add("--json", action="store_true", help="print every coefficient as JSON")
        add(
            "--plot",
            metavar="FILE",
            help="draw the largest coefficients, or outputs' influences, to a .png, .svg or .pdf",
        )
        add("--no-progress", action="store_true", help="never show a progress bar")
    return parser


def _run(args: argparse.Namespace) -> Report | Outputs[Any]:
    if args.top < 0:
        raise ValueError("--top must be at least 0")
    if ":" in args.target and not Path(args.target).exists():
        if args.output is not None:
            raise ValueError("--output applies only to a circuit file; leave it out")
        f = as_target(_function(args.target))
    else:
        f = _circuit_output(args.target, args.output)
    if args.cache is not None:
        if not isinstance(f, HostTarget):
            raise ValueError(
                "--cache keeps the answers of a host function; wrap yours in "
                "jaxfourier.from_numpy, or leave --cache out"
            )
        f = dataclasses.replace(f, cache=Cache(args.cache))
    if (n := getattr(f, "n", None) if args.n is None else args.n) is None:
        raise ValueError("give the function's number of variables with -n")
    shared: dict[str, Any] = {
        name: getattr(args, name) for name in ("delta", "bound", "budget", "checkpoint")
    }
    shared |= {"key": args.seed, "progress": not args.no_progress}
    if args.command == "learn":
        return learn(f, n, args.epsilon, **shared)
    return heavy_coefficients(f, n, args.theta, **shared)


def _function(target: str) -> Function:
    source, _, name = target.rpartition(":")
    if not source.endswith(".py") and ("/" in source or os.sep in source):
        source += ".py"
    is_file = source.endswith(".py")
    if not is_file and not all((source := source.removeprefix(".")).split(".")):
        raise ValueError(f"cannot import {target}; write module:function or path/file.py:function")
    sys.path.insert(0, str(Path(source).resolve().parent if is_file else Path.cwd()))
    namespace = runpy.run_path(source) if is_file else vars(importlib.import_module(source))
    if name not in namespace:
        raise ValueError(f"{source} defines no {name!r}; name one of its functions")
    return namespace[name]


def _circuit_output(path: str, output: str | None) -> Function:
    if path.endswith(".py"):
        raise ValueError(f"name the function too, as in {path}:f")
    circuit = read_circuit(path)
    names = circuit.output_names
    if output is None:
        return circuit if len(names) > 1 else circuit.output(0)
    if output.isdecimal() and (int(output) < len(names) or output not in names):
        if output in names and names.index(output) != int(output):
            raise ValueError(
                f"{output} is both the index of one output and the name of another; write "
                f"--output name:{names[int(output)]} for the first, or name:{output} for the second"
            )
        return circuit.output(int(output))
    return circuit.output(output.removeprefix("name:"))


def _figure(path: str) -> "Figure":
    """Fail on a bad file name now, not after the search."""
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


def _as_table(result: Report | Outputs[Report], top: int) -> str:
    if isinstance(result, Outputs):
        named = zip(output_labels(result), result, strict=True)
        tables = (f"output {label}\n{_as_table(each, top)}" for label, each in named)
        return "\n\n".join([result.heading(), *tables])
    spectrum = result.spectrum
    rows = [
        (label(spectrum, s, None), display.number(c))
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
    fields += (
        ["theta", "tolerance", "frontier", "queries_by_phase"] if isinstance(result, Found) else []
    )
    fields += (
        ["epsilon", "error", "standard_error", "capped", "unbounded"]
        if isinstance(result, Learned)
        else []
    )
    values = {field: getattr(result, field) for field in fields} | {"outcome": result.outcome.value}
    document = {k: None if isinstance(v, float) and math.isnan(v) else v for k, v in values.items()}
    names = variable_names(spectrum.names, spectrum.n)
    terms = [
        {"subset": subset, "names": [names[i] for i in subset], "value": value}
        for subset, value in spectrum.to_dict().items()
    ]
    return {"n": spectrum.n, **document, "coefficients": terms}
