"""The model file: JSON with a format version and a checksum, and no rows or code."""

import hashlib
import json
import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from linmod import limits
from linmod.errors import LinmodError, first_line
from linmod.evaluation.fit import Fit
from linmod.io.files import missing_file, without_folders
from linmod.io.writing import StrPath, write_text
from linmod.model_file.codec import MalformedError, need
from linmod.model_file.consistency import first_inconsistency
from linmod.model_file.migrations import MIGRATIONS, as_written
from linmod.model_file.schema import FORMAT_VERSION, MODEL
from linmod.version import VERSION

FORMAT = "linmod-model"


def checksum(content: Any) -> str:
    """Blind to white space, to the order of keys and to 1 for 1.0, so a file may be reformatted."""
    if (version := content.get("format_version")) in (1, 2):
        content = as_written(content, version)
    else:
        content = json.loads(json.dumps(content), parse_int=float, parse_float=_unsigned_zero)
    text = json.dumps(content, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()


def _unsigned_zero(text: str) -> float:
    return float(text) + 0.0


def save(fit: Fit, path: StrPath) -> None:
    content = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "linmod_version": VERSION,
        "formula": fit.design.terms.text,
        "p_values_allow_for_search": None if fit.search is None else False,
        "model": MODEL.write(_without_folders(fit)),
    }
    text = json.dumps({**content, "checksum": checksum(content)}, allow_nan=False) + "\n"
    if len(text) > limits.MODEL_FILE_BYTES:
        raise LinmodError(
            f"The model file would take {len(text):,} bytes, and the limit is "
            f"{limits.MODEL_FILE_BYTES:,}. Use fewer columns."
        )
    write_text(path, text)


def _without_folders(fit: Fit) -> Fit:
    source, robust = fit.provenance, fit.robust
    cut = partial(without_folders, paths=source.paths)
    notes = tuple(map(cut, source.notes))
    return replace(
        fit,
        provenance=replace(source, source=cut(source.source), call=cut(source.call), notes=notes),
        robust=robust and replace(robust, pinned=tuple(map(cut, robust.pinned))),
    )


def load(path: StrPath) -> Fit:
    if not isinstance(path, str | os.PathLike):
        raise LinmodError(f"A model is loaded from a path, not from a {type(path).__name__}.")
    name = os.fspath(path)
    content = _content(name)
    version = content.get("format_version")
    if type(version) is int and version > FORMAT_VERSION:
        raise LinmodError(
            f"{name} has model format version {version}, which is newer than linmod {VERSION} "
            f"reads (up to {FORMAT_VERSION}). Upgrade linmod."
        )
    try:
        need(content.pop("checksum", None) == checksum(content), "its checksum")
        with np.errstate(all="ignore"):
            fit: Fit = MODEL.read(_migrated(content.get("model"), version), "model")
            if part := first_inconsistency(fit):
                raise MalformedError(part)
    except (MalformedError, LinmodError, RecursionError, OverflowError) as error:
        raise _damaged(name, f"a fault in {first_line(error)}") from None
    return fit


def _migrated(model: Any, version: Any) -> Any:
    need(type(version) is int and version > 0, "its format version")
    try:
        for older in range(version, FORMAT_VERSION):
            model = MIGRATIONS[older](model)
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
        raise MalformedError("model") from None
    return model


def _damaged(name: str, cause: str) -> LinmodError:
    return LinmodError(
        f"{name} is damaged or is no linmod model file ({cause}). Fit and save the model again."
    )


def _content(name: str) -> dict[str, Any]:
    path = Path(name).expanduser()
    try:
        if path.stat().st_size > limits.MODEL_FILE_BYTES:
            raise LinmodError(
                f"{name} is larger than a model file can be, {limits.MODEL_FILE_BYTES:,} bytes. "
                "Name the file that a model was saved to."
            )
        with path.open("rb") as file:
            data = file.read(2**16)
            data += file.read(limits.MODEL_FILE_BYTES) if len(data) == 2**16 else b""
    except FileNotFoundError:
        raise missing_file(os.path.abspath(path), name) from None
    except OSError as error:
        raise LinmodError(f"Cannot read {name}: {error.strerror}.") from None
    try:
        content = json.loads(data, parse_int=lambda text: -0.0 if text == "-0" else int(text))
    except (ValueError, RecursionError):
        raise _damaged(name, "it is not whole JSON") from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise _damaged(name, "it does not name linmod's format")
    return content
