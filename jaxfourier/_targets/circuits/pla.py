"""Parsing Espresso's `.pla` files of binary variables, as the manual page espresso(5) has them."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from jaxfourier._targets.circuits import text
from jaxfourier._targets.circuits.netlist import MAX_PORTS, NetlistError, numbered

_TYPES = "f", "fd", "fr", "fdr", "r", "dr"
_COUNT_OF = {".ilb": ".i", ".ob": ".o"}
_KEYWORDS = ".i", ".o", ".ilb", ".ob", ".p", ".type"
_ENDS = ".e", ".end"
_SYNONYMS = str.maketrans("243", "-1~", "|")


class Cube(NamedTuple):
    """A line of the file's matrix: the outputs' values on all rows that match a pattern."""

    pattern: str  # 0, 1 or - for each input
    values: str  # 0, 1, - or ~ for each output
    line: int


class Pla(NamedTuple):
    """A parsed file.

    If `type` has an f, the cubes with a 1 list the rows where an output is 1 (its on-set). If it
    has an r, those with a 0 list the rows where the output is 0 (its off-set).
    """

    inputs: list[str]
    outputs: list[str]
    type: str
    cubes: list[Cube]

    @property
    def lists_both_sets(self) -> bool:
        return self.type in ("fr", "fdr")

    def contradiction(self, output: int, one: Cube, other: Cube) -> NetlistError:
        first, second = sorted([one.line, other.line])
        return NetlistError(
            f"output {self.outputs[output]!r} is both 0 and 1 on a row that this line shares with "
            f"line {first}. Correct or remove one of them",
            second,
        )


class _Setting(NamedTuple):
    words: list[str]
    line: int | None = None


def parse_pla(path: Path) -> Pla:
    header, matrix = _sections(path)
    inputs, outputs = _names(header, ".ilb", "i"), _names(header, ".ob", "o")
    words, line = header.get(".type", _Setting(["fd"]))
    if (kind := " ".join(words).lower()) not in _TYPES:
        raise NetlistError(
            f"the type {kind[:60]!r} is not read. Write the function in one of the types "
            f"{', '.join(_TYPES)}",
            line,
        )
    cubes = list(_cubes(matrix, len(inputs), len(outputs)))
    # The format ignores the cube count .p, but without a final .e only .p can reveal truncation.
    if ".p" in header and ".e" not in header and (count := _count(header, ".p")) > len(cubes):
        raise NetlistError(
            f".p declares {count:,} cubes, but the file has {len(cubes):,}. Check whether it is "
            "truncated; if it is not, end it with .e",
            header[".p"].line,
        )
    return Pla(inputs, outputs, kind, cubes)


def _sections(path: Path) -> tuple[dict[str, _Setting], list[tuple[int, str]]]:
    """What follows each keyword, and the lines of the matrix."""
    header: dict[str, _Setting] = {}
    matrix: list[tuple[int, str]] = []
    keyword = ""
    for line, content in text.lines(path):
        first, *words = content.split()
        if first.lower() in _ENDS:
            header[".e"] = _Setting(words, line)
            break
        if first.startswith("."):
            keyword = first.lower()
            if keyword not in _KEYWORDS:
                raise NetlistError(
                    f"{first[:60]!r} is not read. Describe binary variables with only "
                    f"{', '.join(_KEYWORDS)} and .e. For the function as its cubes give it, remove "
                    "a .phase or a .pair",
                    line,
                )
            if header.setdefault(keyword, _Setting(words, line)).words != words:
                raise NetlistError(
                    f"{keyword} differs from that on line {header[keyword].line}. Remove one", line
                )
        elif _continues_names(header, keyword, content):
            header[keyword].words.extend([first, *words])
        else:
            matrix.append((line, content))
    if not matrix and not header.keys() & {".p", ".e"}:
        raise NetlistError("the file has no cube and no .e. Check whether it is truncated")
    return header, matrix


def _continues_names(header: dict[str, _Setting], keyword: str, content: str) -> bool:
    """Whether this line continues an incomplete list of names. A cube never does."""
    return (
        keyword in _COUNT_OF
        and len(header[keyword].words) < _count(header, _COUNT_OF[keyword])
        and not re.fullmatch(r"[-0-4~|\s]+", content)
    )


def _count(header: dict[str, _Setting], keyword: str) -> int:
    if keyword not in header:
        raise NetlistError(
            f"{keyword} is missing. Start with the numbers of inputs and outputs, as in '.i 3' "
            "and '.o 1', in UTF-8"
        )
    words, line = header[keyword]
    if not re.fullmatch("[0-9]{1,30}", " ".join(words)):
        raise NetlistError(f"{keyword} takes one whole number. Write it as in '{keyword} 3'", line)
    return int(words[0])


def _names(header: dict[str, _Setting], keyword: str, kind: str) -> list[str]:
    counted_by = _COUNT_OF[keyword]
    count, least = _count(header, counted_by), int(kind == "o")
    if not least <= count <= MAX_PORTS:
        raise NetlistError(
            f"{counted_by} is {count:,}. Give a number from {least} to {MAX_PORTS:,}",
            header[counted_by].line,
        )
    names, line = header.get(keyword) or _Setting(numbered(kind, count))
    if len(names) != count:
        raise NetlistError(
            f"{counted_by} is {count}, but {keyword} names {len(names)}. Correct one of them",
            line,
        )
    return names


def _cubes(matrix: Sequence[tuple[int, str]], inputs: int, outputs: int) -> Iterator[Cube]:
    """Blanks and | are ignored. A cube may run over lines, but must end at the end of a line."""
    shape = re.compile(f"([01-]{{{inputs}}})([01~-]{{{outputs}}})")
    symbols, start = "", 0
    for place, (line, content) in enumerate(matrix):
        symbols += "".join(content.split()).translate(_SYNONYMS)
        if len(symbols) < inputs + outputs and line != matrix[-1][0]:
            continue
        first, written = matrix[start]
        if not (match := shape.fullmatch(symbols)):
            raise NetlistError(
                f"cannot read the cube {written[:60]!r}. Give {inputs} of 0, 1 and -, then "
                f"{outputs} of 0, 1, - and ~, and check whether the file is truncated",
                first,
            )
        yield Cube(match[1], match[2], first)
        symbols, start = "", place + 1
