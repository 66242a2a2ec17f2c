"""The command's arguments, its run and its exit status."""

import argparse
import contextlib
import sys
from collections.abc import Sequence
from typing import Any

from jaxfourier._cli import loading, reporting
from jaxfourier._core.outcome import Outcome
from jaxfourier._core.outputs import Outputs
from jaxfourier._core.results import Report
from jaxfourier._learn.sparse import learn
from jaxfourier._search.heavy import heavy_coefficients
from jaxfourier._targets.circuits.circuit import READERS


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command. The status is 0 for a result, 2 for bad input and 130 after Ctrl-C."""
    args = _parser().parse_args(argv)
    try:
        figure = reporting.new_figure(args.plot) if args.plot else None
        # Whatever the user's code prints must not end up inside the table or the JSON.
        with contextlib.redirect_stdout(sys.stderr):
            result = _run(args)
        # Plot first, and print even if that fails, so that one failure does not lose both.
        try:
            if figure is not None:
                reporting.save_plot(result, figure, args.plot)
        finally:
            reporting.print_result(result, args.json, args.top)
    except KeyboardInterrupt:
        print("jaxfourier: interrupted before anything was found", file=sys.stderr)
        return 130
    except (ValueError, OSError, ImportError, SyntaxError) as error:
        print(f"jaxfourier: error: {error}", file=sys.stderr)
        return 2
    each = result if isinstance(result, Outputs) else [result]
    return 130 if any(one.outcome is Outcome.INTERRUPTED for one in each) else 0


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
    f = loading.load_target(args.target, args.output, args.cache)
    if (n := getattr(f, "n", None) if args.n is None else args.n) is None:
        raise ValueError("give the function's number of variables with -n")
    shared: dict[str, Any] = {
        name: getattr(args, name) for name in ("delta", "bound", "budget", "checkpoint")
    }
    shared |= {"key": args.seed, "progress": not args.no_progress}
    if args.command == "learn":
        return learn(f, n, args.epsilon, **shared)
    return heavy_coefficients(f, n, args.theta, **shared)
