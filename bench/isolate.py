"""Running measurements in child processes, with limits of time and memory.

A fresh process has its own compile time and peak memory, and a crash loses only its measurement.
The parent never touches a device, which leaves the accelerator free for its children.
"""

import multiprocessing
import resource
import sys
import time
import traceback
from pathlib import Path

import jax

SECONDS = 900  # the default limit: far beyond any row, so that it only ends a hang


class Failed(Exception):
    """A measurement gave no result."""


class Capped(Failed):
    """A measurement passed its limit of time or memory."""


class Worker:
    """A child process that runs one function after another, and is replaced if it dies."""

    def __init__(self):
        self._child = self._pipe = None

    def call(self, function, *arguments, seconds=SECONDS, gigabytes=float("inf")):
        """Return `function(*arguments)`, computed in the child, or raise `Failed`."""
        if self._child is None:
            self._start()
        deadline = time.monotonic() + seconds
        try:
            self._pipe.send((function, arguments))
            while not self._pipe.poll(0.2):
                if time.monotonic() > deadline:
                    raise Capped(f"over {seconds:g} s")
                if _resident_gigabytes(self._child.pid) > gigabytes:
                    raise Capped(f"over {gigabytes:g} GB")
            result = self._pipe.recv()
        except (EOFError, ConnectionError):
            self._child.join()
            status = self._child.exitcode
            self.stop()
            raise Failed(f"its process ended with status {status}") from None
        except Capped:
            self.stop()
            raise
        if isinstance(result, Failed):
            raise result
        return result

    def _start(self):
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._child = context.Process(target=_serve, args=(theirs,))
        self._child.start()
        theirs.close()

    def stop(self):
        if self._child is not None:
            self._child.kill()
            self._child.join()
            self._pipe.close()
            self._child = self._pipe = None


def isolated(function, *arguments, **limits):
    """As `Worker.call`, in a process that runs nothing else."""
    worker = Worker()
    try:
        return worker.call(function, *arguments, **limits)
    finally:
        worker.stop()


def _serve(pipe):
    jax.config.update("jax_enable_compilation_cache", False)  # so that a first call compiles
    while True:
        function, arguments = pipe.recv()
        try:
            pipe.send(function(*arguments))
        except Exception as error:
            traceback.print_exc()
            pipe.send(Failed(f"{type(error).__name__}: {error}".splitlines()[0]))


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
