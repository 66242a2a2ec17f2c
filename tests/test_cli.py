import io
import itertools
import json
import os
import subprocess
import sys

import pytest

from tests.helpers import command, portable

pytest.importorskip("platformdirs", reason="the command needs the package to be installed")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "adder.bench").write_text(
        "INPUT(a)\nINPUT(b)\nOUTPUT(sum)\nOUTPUT(0)\nsum = XOR(a, b)\n0 = AND(a, b)\n"
    )
    (tmp_path / "my_target.py").write_text("print('chatter')\ndef f(x):\n    return x[0] * x[2]\n")


@pytest.mark.parametrize(
    ("name", "text"), [("xor.truth", "0110\n"), ("xor.pla", ".i 2\n.o 1\n01 1\n10 1\n")]
)
def test_a_truth_table_or_a_pla(name, text, tmp_path, capsys):
    (tmp_path / name).write_text(text)
    assert command("heavy", name, "--theta", "0.1") == 0
    assert capsys.readouterr().out.endswith("+1  {i0, i1}\n")


def test_a_table_names_the_variables(capsys):
    assert command("heavy", "adder.bench", "--output", "sum", "--theta", "0.1") == 0
    out = capsys.readouterr().out
    assert "\ncertified: all |c| >= 0.1" in out
    assert out.endswith("+1  {a, b}\n")


@pytest.mark.parametrize("task", ["heavy --theta 0.1", "learn --epsilon 0.1"])
def test_every_output_of_a_circuit(task, capsys, tmp_path):
    assert command(*task.split(), "adder.bench", "--json", "--plot", "h.png") == 0
    document = json.loads(capsys.readouterr().out)
    assert (document["certified"], document["queries"] <= 8) == (True, True)
    assert [(o["name"], len(o["coefficients"])) for o in document["outputs"]] == [
        ("sum", 1),
        ("0", 4),
    ]
    assert (tmp_path / "h.png").exists()
    assert command(*task.split(), "adder.bench") == 0
    assert "\n\noutput sum\n1 coefficient" in capsys.readouterr().out


def test_a_second_run_reads_the_cache(capsys, tmp_path):
    (tmp_path / "host.py").write_text(
        "import jaxfourier as jf\nf = jf.from_numpy(lambda x: print('.' * len(x)) or x[:, 0])"
    )
    runs = []
    for _ in range(2):
        assert command("heavy", "host.py:f", "-n", "9", "--theta", "0.1", "--cache", "a.db") == 0
        runs.append(capsys.readouterr())
    assert runs[0].out == runs[1].out
    first, second = (run.err.count(".") for run in runs)
    assert second == first - 512 + 28  # the audit, and 28 that match the file


@pytest.mark.parametrize(
    "target", ["my_target.py:f", "my_target:f", "./my_target:f", ".my_target:f"]
)
@pytest.mark.parametrize("task", ["heavy --theta 0.1", "learn --epsilon 0.1"])
def test_json_from_a_function(target, task, capsys, tmp_path):
    assert command(*task.split(), target, "-n", "3", "--json", "--plot", "h.png") == 0
    document = json.loads(capsys.readouterr().out)
    assert document["certified"]
    assert document["coefficients"] == [{"subset": [0, 2], "names": ["x0", "x2"], "value": 1.0}]
    assert (tmp_path / "h.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("adder.bench --cache a.db", "from_numpy"),
        ("adder.bench --output 0", "name:sum"),
        ("adder.bench --output carry", "carry"),
        ("adder.bench --output 1 -n 5", "n=2"),
        ("absent.bench", "absent.bench"),
        ("my_target.py", "my_target.py:f"),
        ("my_target.py:f", "-n"),
        ("my_target.py:g -n 3", "no 'g'"),
        ("..my_target:f -n 3", "module:function"),
        ("./absent:f -n 3", "absent.py"),
        ("absent:f -n 3", "absent"),
        ("my_target.py:f -n 3 --plot h.doc", ".png"),
        ("my_target.py:f -n 3 --delta 2", "delta"),
    ],
)
def test_mistakes_get_a_message_and_status_2(arguments, message, capsys):
    assert command("heavy", "--theta", "0.1", *arguments.split()) == 2
    captured = capsys.readouterr()
    assert message in captured.err
    assert not captured.out


def test_a_plot_that_cannot_be_written_is_refused_before_the_search(tmp_path, monkeypatch, capsys):
    (tmp_path / "folder.png").mkdir()
    monkeypatch.setenv("PATH", "")  # no TeX
    for name, message in ("folder.png", "cannot write"), ("h.pgf", "cannot draw"):
        assert command("heavy", "my_target.py:f", "-n", "3", "--theta", "0.1", "--plot", name) == 2
        error = capsys.readouterr().err
        assert message in error
        assert "chatter" not in error


def test_a_reader_that_leaves_early_costs_no_plot(tmp_path, pytestconfig):
    arguments = "-m jaxfourier heavy my_target.py:f -n 3 --theta 0.3 --plot h.png"
    home = {"XDG_CACHE_HOME": str(tmp_path), "PYTHONPATH": str(pytestconfig.rootpath)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    words = [sys.executable, "-u", *arguments.split()]
    with subprocess.Popen(words, env=os.environ | home, **pipes) as child:
        child.stdout.close()
        assert b"Error" not in child.stderr.read()
    assert child.returncode == 0
    assert (tmp_path / "h.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("terminal", [False, True])
def test_the_progress_bar_shows_only_in_a_terminal(terminal, monkeypatch):
    stream = type("Stream", (io.StringIO,), {"isatty": lambda self: terminal})()
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr("tqdm.std.time", itertools.count(step=60).__next__)  # a long run
    assert command("heavy", "my_target.py:f", "-n", "3", "--theta", "0.1") == 0
    assert ("queries" in stream.getvalue()) == terminal


def test_a_second_run_finds_every_program_in_the_users_cache(tmp_path, pytestconfig):
    home = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    environment = os.environ | home | {"PYTHONPATH": str(pytestconfig.rootpath)}
    environment.pop("JAX_COMPILATION_CACHE_DIR", None)
    arguments = "-m jaxfourier heavy my_target.py:f -n 40 --theta 0.3"

    def run():
        words = [sys.executable, *arguments.split()]
        output = subprocess.check_output(words, env=environment, text=True)
        return portable(output), set(tmp_path.rglob("jaxfourier/*"))

    output, cached = run()
    assert "certified: all" in output
    assert len(cached) > 5
    assert run() == (output, cached)
