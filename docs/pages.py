"""MkDocs hooks: the site's pages that come from the README, the changelog and the docstrings."""

from pathlib import Path

import griffe
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).resolve().parent.parent
MODULES = "jaxfourier", "jaxfourier.functions", "jaxfourier.pure", "jaxfourier.plot"
LECTURES = "jaxfourier/_search/prefix.py"  # the README links to it, so the site shows it


class Examples(griffe.Extension):
    """Turns the heading "Example:" into "Examples:", the only one that Griffe reads as doctests."""

    def on_instance(self, *, obj: griffe.Object, **_: object) -> None:
        if obj.docstring:
            obj.docstring.value = obj.docstring.value.replace("\nExample:\n", "\nExamples:\n")


def on_files(files: Files, config: MkDocsConfig) -> Files:
    code = (ROOT / LECTURES).read_text(encoding="utf-8")
    pages = {
        "reference.md": _reference(),
        "prefix.md": f"# The lectures' search\n\n```python\n{code}```",
    }
    for page, source in ("index.md", "README.md"), ("changelog.md", "CHANGELOG.md"):
        text = (ROOT / source).read_text(encoding="utf-8").replace(f"]({LECTURES}", "](prefix.md")
        pages[page] = text.replace("](docs/", "](").replace("](CHANGELOG.md", "](changelog.md")
    for page, text in pages.items():
        files.append(File.generated(config, page, content=text))
    for notebook in (ROOT / "notebooks").glob("*.ipynb"):
        place = f"notebooks/{notebook.name}"
        files.append(File.generated(config, place, abs_src_path=str(notebook)))
    return files


def _reference() -> str:
    """The page with a mkdocstrings directive for each name in each public module's `__all__`."""
    package, parts = griffe.load("jaxfourier", search_paths=[ROOT]), ["# Every public name"]
    for module in MODULES:
        names = package.modules_collection[module].exports
        paths = [f"{module}.{name}" for name in names if f"{module}.{name}" not in MODULES]
        parts += [f"::: {path}" for path in paths]
    return "\n\n".join([*parts, "::: jaxfourier.benchmark.table"])
