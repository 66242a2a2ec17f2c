import ast
import graphlib
import subprocess
import sys
from pathlib import Path

PACKAGE = Path(__file__).parent.parent / "jaxfourier"
LAYERS = [
    {"_core"},
    {"_oracle"},
    {"_families", "_circuits"},
    {"_sampling"},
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
        graph[module] = named & set(paths)
    return graph


def test_imports_run_one_way():
    graph = import_graph()
    assert "jaxfourier._core.bits" in graph["jaxfourier.pure"]
    graphlib.TopologicalSorter(graph).prepare()  # raises on a cycle
    for module, imports in graph.items():
        for imported in imports:
            source, target = module.split(".")[1], imported.split(".")[1]
            assert source == target or HEIGHT[source] > HEIGHT[target], (module, imported)
            if target in ("_families", "_circuits"):
                assert source not in ("_sampling", "_search", "_learn"), (module, imported)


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
