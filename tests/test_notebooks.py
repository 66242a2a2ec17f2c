"""The notebooks' first cells, against a mock Colab and a mock pip, and their stored outputs."""

import importlib.util
import json
import re
import subprocess
import sys
import types
from pathlib import Path

import pytest

from bench.t4 import notebooks

WHEEL = "jaxfourier-0.3.0-py3-none-any.whl"

pytestmark = pytest.mark.parametrize("name", sorted(notebooks.LONG))


@pytest.fixture
def install(name, monkeypatch):
    """Runs the first cell, and returns pip's commands, each with the bytes of its wheel."""

    def run(uploads, *, is_installed=False):
        calls = []

        def pip(command, check):
            assert check
            calls.append((command, Path(command[4].removesuffix("[plot]")).read_bytes()))

        files = types.SimpleNamespace(upload=lambda: uploads)
        colab = None if uploads is None else types.SimpleNamespace(files=files)
        with monkeypatch.context() as patch:
            patch.setitem(sys.modules, "google", types.ModuleType("google"))
            patch.setitem(sys.modules, "google.colab", colab)
            patch.setattr(subprocess, "run", pip)
            if not is_installed:
                patch.setattr(importlib.util, "find_spec", lambda _: None)
            exec(next(iter(notebooks.code_cells(name).values())), {})
        return calls

    return run


@pytest.mark.parametrize("uploaded", [WHEEL, WHEEL.replace(".whl", " (1).whl")])
def test_a_missing_package_is_installed_from_the_uploaded_wheel(name, install, uploaded):
    ((command, content),) = install({uploaded: b"the wheel", "notes.txt": b""})
    assert command[:4] == [sys.executable, "-m", "pip", "install"]
    assert (Path(command[4]).name, content) == (f"{WHEEL}[plot]", b"the wheel")
    extras = ["optax", "pandas", "scikit-learn", "vaderSentiment"]
    assert command[5:] == (extras if name == "explaining" else [])


def test_an_installed_package_is_left_alone(install):
    assert install({WHEEL: b""}, is_installed=True) == []


@pytest.mark.parametrize(
    "uploads", [[], ["other-1.0-py3-none-any.whl"], [WHEEL, WHEEL.replace("0.3", "0.2")]]
)
def test_anything_but_one_wheel_is_refused(install, uploads):
    with pytest.raises(RuntimeError, match="choose one file"):
        install(dict.fromkeys(uploads, b""))


def test_outside_colab_it_tells_how_to_install(install):
    with pytest.raises(RuntimeError, match="In a clone"):
        install(None)


def test_there_is_one_size_setting(name):
    assert {path.stem for path in notebooks.FOLDER.glob("*.ipynb")} == notebooks.LONG.keys()
    source = "\n".join(notebooks.code_cells(name).values())
    assert source.count(notebooks.SETTING) == source.count("LARGE =") == 1
    assert source.count("default_backend") == 1


def test_the_stored_outputs_are_of_one_clean_run(name):
    cells = json.loads((notebooks.FOLDER / f"{name}.ipynb").read_text(encoding="utf-8"))["cells"]
    code = [cell for cell in cells if cell["cell_type"] == "code"]
    assert [cell["execution_count"] for cell in code] == list(range(1, len(code) + 1))
    for output in (output for cell in code for output in cell["outputs"]):
        assert output["output_type"] != "error"
        assert output.get("name") != "stderr"
        text = "".join(output.get("text") or output["data"]["text/plain"])
        assert not re.search(r"(^|[\s\"'])/\w+/", text), "a file's path"
