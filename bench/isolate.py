"""Each measurement runs in a process of its own, so that compile time and peak memory are its own.

The parent never touches a device, which leaves the accelerator free for its children.
"""

import importlib.util
import multiprocessing
import resource
import sys
import time
import traceback
from pathlib import Path

import jax


class Failed(Exception):
    """A measurement gave no result."""


class Capped(Failed):
    """A measurement passed its limit of time or memory."""


def isolated(function, *arguments, seconds=float("inf"), gigabytes=float("inf")):
    context = multiprocessing.get_context("spawn")
    receiver, sender = context.Pipe(duplex=False)
    child = context.Process(target=_serve, args=(sender, function, arguments))
    child.start()
    sender.close()
    deadline = time.monotonic() + seconds
    try:
        while not receiver.poll(0.2):
            if time.monotonic() > deadline:
                raise Capped(f"over {seconds:g} s")
            if _resident_gigabytes(child.pid) > gigabytes:
                raise Capped(f"over {gigabytes:g} GB")
        result = receiver.recv()
    except EOFError:
        child.join()
        raise Failed(f"its process ended with status {child.exitcode}") from None
    finally:
        child.kill()
        child.join()
    if isinstance(result, Failed):
        raise result
    return result


def _serve(sender, function, arguments):
    try:
        sender.send(function(*arguments))
    except Exception as error:
        traceback.print_exc()
        sender.send(Failed(f"{type(error).__name__}: {error}".splitlines()[0]))


def _resident_gigabytes(pid):
    """Only Linux tells this without another package; elsewhere the memory cap does not apply."""
    statm = Path(f"/proc/{pid}/statm")
    return int(statm.read_text().split()[1]) * resource.getpagesize() / 1e9 if statm.exists() else 0


def peak_gigabytes():
    """The device's peak if it reports one, and otherwise the whole process's."""
    if stats := jax.devices()[0].memory_stats():
        return stats["peak_bytes_in_use"] / 1e9
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        1e9 if sys.platform == "darwin" else 1e9 / 1024
    )


def installed(module):
    return importlib.util.find_spec(module) is not None


def figure(path, draw, columns=1):
    """Save a picture, if matplotlib is installed, and return a line that says so."""
    if not installed("matplotlib"):
        return "No picture: matplotlib is not installed."
    from matplotlib.figure import Figure

    canvas = Figure((5.2 * columns, 3.6), layout="constrained")
    draw(canvas.subplots(1, columns))
    canvas.savefig(path, dpi=110)
    return f"Picture: {path}"
