"""Writing and reading the JSON file that holds spectra. docs/format.md describes it."""

import contextlib
import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from jaxfourier._core.checks import Names
from jaxfourier._core.product import Product
from jaxfourier._core.space import as_space
from jaxfourier._core.term_format import Term

FORMAT = "jaxfourier-spectrum"
# The format's versions: one spectrum, several outputs, and a space other than fair bits. A file is
# written in the lowest version that can hold it, so that older releases read what they can.
_SINGLE, _MANY, _PRODUCT = 1, 2, 3

PathLike = str | os.PathLike[str]


class Saved(NamedTuple):
    """What a file holds."""

    terms: list[dict[Term, float]]  # of each output
    n: int
    names: Names
    space: Product | None  # None, as read from versions 1 and 2, means fair bits
    many: bool = False  # whether the spectra are an `Outputs`, even if there is only one
    output_names: Names = None


def write(path: PathLike, saved: Saved) -> None:
    """Replace the file in one step, so that a kill leaves either the old file or the new one."""
    if saved.space and as_space(saved.space).is_fair:
        saved = saved._replace(space=None)
    content = _content(saved)
    version = _PRODUCT if saved.space else _MANY if saved.many else _SINGLE
    document = {"format": FORMAT, "version": version, "sha256": _digest(content), **content}
    path = Path(path).resolve()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot save {path}: create its folder first")
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("x", encoding="utf-8") as file:
            if path.exists():
                shutil.copymode(path, draft)
            file.write(json.dumps(document, allow_nan=False) + "\n")
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        # The message names the user's path, and not the temporary file.
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


@contextlib.contextmanager
def reading(path: PathLike) -> Iterator[Saved]:
    """Yield what the file holds. A ValueError, even in the `with` block, is reported as damage."""
    try:
        yield _read(path)
    except _NewerFormat:
        raise
    except ValueError as error:
        raise ValueError(
            f"{path} is damaged or is not a spectrum file: {error}; restore it from a copy"
        ) from None


def _read(path: PathLike) -> Saved:
    try:
        document = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is cut short or is not JSON ({error})") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError("it was not written by Spectrum.save")
    if (version := document.get("version")) not in (_SINGLE, _MANY, _PRODUCT):
        if isinstance(version, int) and version > _PRODUCT:
            raise _NewerFormat(
                f"{path} has format version {version}, newer than version {_PRODUCT}, "
                "which this release reads; upgrade jaxfourier"
            )
        raise ValueError(f"its format version is {version!r}")
    try:
        many = "outputs" in document if version == _PRODUCT else version == _MANY
        listed = document["outputs"] if many else [document["terms"]]
        terms = [{_term(members): float(value) for members, value in each} for each in listed]
        output_names = document["output_names"] if many else None
        space = _space(**document["space"]) if version == _PRODUCT else None
        saved = Saved(terms, document["n"], document["names"], space, many, output_names)
        if document["sha256"] != _digest(_content(saved)):
            raise ValueError("its checksum does not match")
        return saved
    except (KeyError, TypeError, OverflowError) as error:
        raise ValueError(f"a field is missing or malformed ({error})") from None


def _term(members: Any) -> Term:
    return tuple(tuple(member) if isinstance(member, list) else member for member in members)


def _space(
    p: Any = None, levels: Any = None, probabilities: Any = None, names: Any = None
) -> Product:
    if p is not None:
        return Product.biased(len(p), p)
    return Product.of(dict(zip(names, levels, strict=True)) if names else levels, probabilities)


def _space_field(space: Product) -> dict[str, Any]:
    """The file's `space` field, which holds the keyword arguments of `_space`."""
    table = None if space.chances is None else np.asarray(space.chances, np.float64).tolist()
    if space.is_signs:
        return {"p": [p for _, p in table or []]}
    rows = table and [row[:size] for row, size in zip(table, space.shape, strict=True)]
    return {"levels": space.levels, "probabilities": rows, "names": space.names}


class _NewerFormat(ValueError):
    """The file comes from a later release, so it must not be reported as damaged."""


def _content(saved: Saved) -> dict[str, Any]:
    """The fields that the checksum covers, in the order in which it takes them."""
    listed = [list(terms.items()) for terms in saved.terms]
    content: dict[str, Any] = {"n": saved.n, "names": saved.names}
    if saved.space:
        content["space"] = _space_field(saved.space)
    if saved.many:
        return content | {"output_names": saved.output_names, "outputs": listed}
    return content | {"terms": listed[0]}


def _digest(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, separators=(",", ":")).encode()).hexdigest()
