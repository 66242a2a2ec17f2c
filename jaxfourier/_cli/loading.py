"""Loading the command's target: a Python function, or a circuit file."""

import dataclasses
import importlib
import os
import runpy
import sys
from pathlib import Path

from jaxfourier._adapters.targets import Function, as_target
from jaxfourier._host.cache import Cache
from jaxfourier._host.target import HostTarget
from jaxfourier._targets.circuits.circuit import read_circuit


def load_target(target: str, output: str | None, cache: str | None) -> Function:
    """The function that TARGET, --output and --cache describe."""
    if ":" in target and not Path(target).exists():
        if output is not None:
            raise ValueError("--output applies only to a circuit file; leave it out")
        f = as_target(_function(target))
    else:
        f = _circuit_output(target, output)
    if cache is None:
        return f
    if not isinstance(f, HostTarget):
        raise ValueError(
            "--cache keeps the answers of a host function; wrap yours in "
            "jaxfourier.from_numpy, or leave --cache out"
        )
    return dataclasses.replace(f, cache=Cache(cache))


def _function(target: str) -> Function:
    """Import module:function or path/file.py:function."""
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
    """One output of a circuit, chosen by index or by name, or all of them if `output` is None."""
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
