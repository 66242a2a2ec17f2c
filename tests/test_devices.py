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

from tests.on_devices import results


@pytest.fixture(scope="module")
def expected():
    return pytest.approx(results(None), abs=1e-5)


def run(*commands):
    root, script = Path(__file__).parent.parent, [sys.executable, "-m", "tests.on_devices"]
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
        return [result for output in outputs for result in json.loads(output.readlines()[-1])]


def test_meshes_of_1_2_3_and_8_devices(expected):
    assert run("0 1,2,3,8") == [expected] * 4


def test_x64(expected):
    assert run("1 0") == [expected]


def test_two_processes_that_disagree_on_loopback(expected):
    # Gloo connects through the machine's own name.
    if not ipaddress.ip_address(socket.gethostbyname(socket.gethostname())).is_loopback:
        pytest.skip("this machine's name does not resolve to a loopback address")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    assert run(f"0 4 {port} 0", f"0 4 {port} 1") == [expected] * 2


def test_the_pure_forms_inside_shard_map():
    command = [sys.executable, "-m", "tests.in_shard_map"]
    assert subprocess.run(command, cwd=Path(__file__).parent.parent, timeout=600).returncode == 0
