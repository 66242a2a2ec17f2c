import ast
import graphlib
import re
import subprocess
import sys
from pathlib import Path

PACKAGE = Path(__file__).parent.parent / "jaxfourier"
LAYERS = [
    {"_kernels"},
    {"_core"},
    {"_host"},
    {"_adapters"},
    {"_trace"},
    {"_query"},
    {"_targets"},
    {"_certify"},
    {"_estimate"},
    {"_search"},
    {"_learn"},
    {"plot", "_shapiq", "pure", "functions"},
    {"_cli", "benchmark"},
    {"__init__", "__main__"},
]
HEIGHT = {part: height for height, parts in enumerate(LAYERS) for part in parts}


def import_graph():
    paths = {
        ".".join(p.relative_to(PACKAGE.parent).with_suffix("").parts): p
        for p in PACKAGE.rglob("*.py")
    }
    graph = {}
    for module, path in paths.items():
        named = set()
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                assert not node.level, f"{module} has a relative import"
                named |= {node.module, *(f"{node.module}.{alias.name}" for alias in node.names)}
            elif isinstance(node, ast.Import):
                named |= {alias.name for alias in node.names}
        # Importing another package by its name, such as `pure`, runs its __init__.
        others = {n for n in named if n.count(".") == 1 and not module.startswith(f"{n}.")}
        named |= {f"{package}.__init__" for package in others}
        graph[module] = named & set(paths)
    return graph


def test_imports_run_one_way():
    graph = import_graph()
    assert "jaxfourier._kernels.bits" in graph["jaxfourier.pure._searches"]
    graphlib.TopologicalSorter(graph).prepare()  # raises on a cycle
    for module, imports in graph.items():
        for imported in imports:
            source, target = module.split(".")[1], imported.split(".")[1]
            assert source == target or HEIGHT[source] > HEIGHT[target], (module, imported)
            if target == "_targets":
                assert not HEIGHT["_certify"] <= HEIGHT[source] <= HEIGHT["_learn"], module


def test_only_one_package_can_certify():
    naming = {
        path.relative_to(PACKAGE).as_posix()
        for path in PACKAGE.rglob("*.py")
        if "CERTIFIED" in path.read_text(encoding="utf-8")
    }
    outside = {name for name in naming if not name.startswith("_certify/")}
    assert outside == {"_core/outcome.py", "_core/results.py", "_core/estimates.py"}  # and readers


def test_only_the_tests_of_internals_use_private_names():
    # An attribute or a module, a name that is imported, or one that is patched.
    before = r"""[\w)\]]\.|import (?:\([^)]*|.*)\b|attr\([\w.]+, ["']"""
    private = re.compile(rf"(?:{before})_(?!_|replace\b|repr_html_)\w+")
    uses = {
        path.name: private.findall(path.read_text(encoding="utf-8"))
        for path in Path(__file__).parent.glob("*.py")
        if path != Path(__file__)
    }
    assert "test_searches.py" in uses
    assert {name: found for name, found in uses.items() if found} == {}


def test_importing_loads_no_extra_touches_no_device_and_changes_no_setting():
    code = """
import sys, jax
jax.config.update("jax_platforms", "none-at-all")  # any use of a device now raises
before = dict(jax.config.values)
import jaxfourier
assert before.items() <= jax.config.values.items()
assert not {"matplotlib", "shapiq", "sklearn", "pandas"} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", code], cwd=PACKAGE.parent).returncode == 0
