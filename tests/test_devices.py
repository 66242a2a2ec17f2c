"""One key gives one answer: on any mesh, across processes, and with x64 on."""

import contextlib
import ipaddress
import json
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from tests.helpers import sweep
from tests.plugins.devices import current_sizes


@pytest.fixture(scope="module")
def expected():
    """From a child too, since children run on a CPU whatever device this process has."""
    return pytest.approx(*run("0 0"), abs=1e-5)


def python(module):
    return [sys.executable, "-m", module, *map(str, current_sizes())]


def run(*commands, module="tests.on_devices"):
    root, script = Path(__file__).parent.parent, python(module)
    with contextlib.ExitStack() as stack:
        # A full pipe would stop one process while the other waits for it.
        outputs = [stack.enter_context(tempfile.TemporaryFile()) for _ in commands]
        children = []
        for command, output in zip(commands, outputs, strict=True):
            children.append(subprocess.Popen([*script, *command.split()], stdout=output, cwd=root))
            stack.callback(children[-1].kill)
        assert [child.wait(timeout=600) for child in children] == [0] * len(children)
        for output in outputs:
            output.seek(0)
        return [json.loads(output.readlines()[-1]) for output in outputs]


@pytest.mark.parametrize("size", sweep([1, 2, 3, 8], 8))
def test_a_mesh(size, expected):
    assert run(f"0 {size}") == [expected]


def test_x64(expected):
    assert run("1 0") == [expected]


@pytest.mark.slow
def test_two_processes_that_disagree_on_loopback(expected):
    # Gloo connects through the machine's own name.
    if not ipaddress.ip_address(socket.gethostbyname(socket.gethostname())).is_loopback:
        pytest.skip("this machine's name does not resolve to a loopback address")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    assert (
        run(f"0 4 {port} 0", f"0 4 {port} 1", module="tests.internals.disagreeing")
        == [expected] * 2
    )


def test_the_pure_forms_inside_shard_map():
    command = python("tests.in_shard_map")
    assert subprocess.run(command, cwd=Path(__file__).parent.parent, timeout=600).returncode == 0
