"""The lines of a text format in which `#` starts a comment."""

from collections.abc import Iterator
from pathlib import Path


def lines(path: Path) -> Iterator[tuple[int, str]]:
    """The number and content of each line that holds more than blanks and a comment."""
    text = path.read_text(encoding="utf-8-sig", errors="backslashreplace")
    # Not splitlines, which would end a comment at a form feed or a Unicode separator.
    for line, whole in enumerate(text.split("\n"), start=1):
        if content := whole.partition("#")[0].strip():
            yield line, content
