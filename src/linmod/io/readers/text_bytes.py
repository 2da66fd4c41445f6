"""A text file as UTF-8 bytes that can be read from any position."""

from __future__ import annotations

import codecs
import gzip
import io
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import IO, Any, Protocol

from linmod.errors import LinmodError, option
from linmod.io.source import damaged
from linmod.io.store import Memo, Spool

_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_SAMPLE_BYTES = 200_000


class Bytes(Protocol):
    @property
    def size(self) -> int: ...

    def read(self, start: int, stop: int) -> bytes: ...


@dataclass(frozen=True)
class _OnDisk:
    path: str
    size: int

    def read(self, start: int, stop: int) -> bytes:
        with open(self.path, "rb") as file:
            file.seek(start)
            return file.read(stop - start)


@dataclass(frozen=True)
class _Decoded:
    spool: Memo[Spool]
    size: int

    def read(self, start: int, stop: int) -> bytes:
        return self.spool().read(start, stop)


def not_text(file: str, encoding: str, where: str = "") -> LinmodError:
    return LinmodError(
        f"{where or file} is not text in the encoding {encoding}. Name the right one, as with "
        f"{option('encoding', 'cp1252' if encoding == 'utf-8' else 'utf-8')}."
    )


def utf8_bytes(path: str | IO[bytes], file: str, encoding: str | None) -> Bytes:
    """The file itself where it is plain UTF-8, and otherwise a decoded copy."""
    import chardet

    with _unzipped(path, file) as stream:
        sample, zipped = stream.read(_SAMPLE_BYTES), isinstance(stream, gzip.GzipFile)
    if sample.startswith(b"PK\x03\x04"):
        raise LinmodError(
            f"{file} is a zip archive. Unpack it; or, if it is a workbook, end its name in .xlsx."
        )
    encoding = encoding or chardet.detect(sample, include_encodings=_ENCODINGS)["encoding"]
    if encoding is None:
        raise LinmodError(
            f"{file} is not text. If it is Parquet, Arrow, Excel, SPSS, Stata or SAS, give its "
            "name the usual ending; if it is text, give its encoding= too."
        )
    encoding = codecs.lookup(encoding).name.replace("ascii", "utf-8")
    # Polars does not take a bare carriage return for a line end.
    plain = encoding.startswith("utf-8") and not zipped and not re.search(rb"\r[^\n]", sample)
    if plain and isinstance(path, str):
        return _OnDisk(path, os.path.getsize(path))
    spool = Memo(partial(_decode, path, file, encoding))
    return _Decoded(spool, spool().size)


@contextmanager
def _unzipped(path: str | IO[bytes], file: str) -> Iterator[Any]:
    with open(path if isinstance(path, str) else os.dup(path.fileno()), "rb") as raw:
        raw.seek(0)
        try:
            yield gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise damaged(file, error) from None


def _decode(path: str | IO[bytes], file: str, encoding: str) -> Spool:
    spool = Spool()
    with _unzipped(path, file) as stream:
        text = io.TextIOWrapper(stream, encoding, newline=None)
        try:
            while block := text.read(2**22):
                spool.append(block.encode())
        except UnicodeError:
            raise not_text(file, encoding) from None
    return spool
