"""The spectrum file. docs/format.md describes it."""

import contextlib
import hashlib
import json
import os
import shutil
import uuid
from pathlib import Path
from typing import Any

from jaxfourier._kernels.bits import Subset

FORMAT = "jaxfourier-spectrum"
VERSION = 1

PathLike = str | os.PathLike[str]
Names = tuple[str, ...] | None


def write(path: PathLike, terms: dict[Subset, float], n: int, names: Names) -> None:
    """Replace the file in one step, so that a kill leaves either the old file or the new one."""
    content = {"n": n, "names": names, "terms": list(terms.items())}
    document = {"format": FORMAT, "version": VERSION, "sha256": _digest(content), **content}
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
        raise OSError(
            error.errno, error.strerror or str(error), str(path)
        ) from None  # not the draft
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()


def read(path: PathLike) -> tuple[dict[Subset, float], int, Any]:
    """Return the terms, n and the names. Raises ValueError unless the file is whole."""
    try:
        document = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is cut short or is not JSON ({error})") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError("it was not written by Spectrum.save")
    if (version := document.get("version")) != VERSION:
        if isinstance(version, int) and version > VERSION:
            raise NewerFormat(
                f"{path} has format version {version}, newer than version {VERSION}, "
                "which this release reads; upgrade jaxfourier"
            )
        raise ValueError(f"its format version is {version!r}")
    try:
        terms = [(tuple(subset), float(value)) for subset, value in document["terms"]]
        content = {"n": document["n"], "names": document["names"], "terms": terms}
        if document["sha256"] != _digest(content):
            raise ValueError("its checksum does not match")
        return dict(terms), document["n"], document["names"]
    except (KeyError, TypeError, OverflowError) as error:
        raise ValueError(f"a field is missing or malformed ({error})") from None


class NewerFormat(ValueError):
    """The file is sound, as far as this release can tell."""


def _digest(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, separators=(",", ":")).encode()).hexdigest()
