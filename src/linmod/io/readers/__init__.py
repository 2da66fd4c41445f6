"""A reader per format. Each is a module with `open_file(path, file, request) -> Source`."""

import importlib
import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

from linmod.backends import Backend
from linmod.errors import LinmodError, first_line
from linmod.frozen import replace
from linmod.io.files import File, folder_columns, server_name
from linmod.io.frames import package_of
from linmod.io.readers import delimited, memory
from linmod.io.source import ReadRequest, Source

# A file with any other ending is delimited text.
FORMATS = {
    "parquet": (".parquet", ".pq", ".parq"),
    "arrow": (".arrow", ".arrows", ".feather", ".ipc"),
    "workbook": (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"),
    "statistical": (".sav", ".zsav", ".por", ".dta", ".sas7bdat", ".xpt"),
}
LAYOUT_OPTIONS = (
    "table",
    "query",
    "sep",
    "encoding",
    "sheet",
    "header",
    "rows",
)  # each applies to some formats

# A command sets this, since it may open one pipe twice: to fit, and then to report.
pipe_copies: ContextVar[dict[str, IO[bytes]]] = ContextVar("pipe_copies")


def open_object(data: Any, request: ReadRequest, backend: Backend) -> Source:
    if "dask" in package_of(data):
        return memory.open_dask_frame(data, backend)
    return memory.open_frame(data, request)


def check_local(local: bool, database: str) -> None:
    if not local:
        raise LinmodError(
            f"The rows of {database} come as one stream, which workers cannot share. Leave out "
            "scheduler= and workers=, or export the table as Parquet."
        )


def open_url(url: str, request: ReadRequest) -> Source:
    from linmod.io.readers import database

    return database.open_server(url, server_name(url), request)


def _open_database(file: File, request: ReadRequest, local: bool) -> Source | None:
    """It is known by its first bytes, since such files have many endings."""
    with open(file.path, "rb") as stream:
        head = stream.read(16)
    is_sqlite = head == b"SQLite format 3\0"
    if not (is_sqlite or (head[8:12] == b"DUCK" and b"\0" in head[12:])):
        return None
    from linmod.io.readers import database

    check_local(local, file.name)
    engine = database.Sqlite if is_sqlite else database.DuckDb
    return database.open_database(engine(file.path, file.name), request)


def open_file(
    request: ReadRequest, root: Sequence[str], local: bool, located: tuple[str, str]
) -> Source:
    path, name = located
    file = File(path, name, None if path == "-" else File.stamp_of(path))
    try:
        if file.stamp and (source := _open_database(file, request, local)):
            # A query sees one state of the database, so others may go on writing to it.
            return replace(file, stamp=None).watching(source, folder_columns(path, root))
        return file.watching(_open(file, request), folder_columns(path, root))
    except OSError as error:
        raise LinmodError(f"Cannot read {name}: {error.strerror or first_line(error)}.") from None


def _open(file: File, request: ReadRequest) -> Source:
    path, suffix = file.path, Path(file.path).suffix.lower()
    if path == "-":
        if sys.stdin is None:
            raise LinmodError("Standard input is closed. Name a file.")
        return delimited.open_file(_drained_once(sys.stdin.buffer), "standard input", request)
    if not file.stamp:
        copies = pipe_copies.get({})
        if path not in copies:
            with open(path, "rb") as pipe:
                copies[path] = _drained(pipe)
        return delimited.open_file(copies[path], file.name, request)
    if not os.path.getsize(path):
        raise LinmodError(f"{file.name} is empty: it has no bytes. Export it again.")
    if suffix in (".zip", ".bz2", ".xz", ".zst", ".7z"):
        raise LinmodError(f"{file.name} is an archive, and only gzip is read. Unpack it first.")
    reader = next((name for name, endings in FORMATS.items() if suffix in endings), "delimited")
    source: Source = importlib.import_module(f"{__name__}.{reader}").open_file(
        path, file.name, request
    )
    return source


def _drained(stream: IO[bytes]) -> IO[bytes]:
    """A copy of a stream that can be read only once."""
    copy = tempfile.TemporaryFile()  # noqa: SIM115 (it goes with the last reference to it)
    shutil.copyfileobj(stream, copy)
    copy.flush()
    return copy


_drained_once = lru_cache(maxsize=1)(_drained)
