"""Delimited text as UTF-8 bytes, and a partition of those to a frame.

Polars parses it. Polars pads a short row silently and names no line in its errors, so text
that it refuses, or whose fields do not add up, is gone through record by record.
"""

from __future__ import annotations

import codecs
import csv
import gzip
import io
import os
import re
import threading
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import field
from functools import partial
from typing import IO, Any, NamedTuple, Protocol

import numpy as np
import polars as pl

from linmod.arrays import Ints
from linmod.errors import LinmodError, counted, first_line, option, quoted
from linmod.frozen import frozen
from linmod.io.batch import Batch, place
from linmod.io.readers import layout
from linmod.io.source import PADDING, Memo, Spool, damaged

_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_SAMPLE_BYTES = 200_000
_END = "\x00end"
_FIELD = re.compile(rb'(?:"[^"]*"|\S)+')
_LIMIT_LOCK = threading.Lock()


class Bytes(Protocol):
    @property
    def size(self) -> int: ...

    def read(self, start: int, stop: int) -> bytes: ...


@frozen
class _OnDisk:
    path: str
    size: int

    def read(self, start: int, stop: int) -> bytes:
        with open(self.path, "rb") as file:
            file.seek(start)
            return file.read(stop - start)


@frozen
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


class Record(NamedTuple):
    cells: list[str]
    first_line: int


def records(lines: Iterable[str], sep: str, file: str, first: int) -> list[Record]:
    reader, found, line = csv.reader(lines, delimiter=sep, skipinitialspace=True), [], first
    with _LIMIT_LOCK:  # the limit belongs to the process, and would refuse a long cell
        limit = csv.field_size_limit(2**31 - 1)
        try:
            for cells in reader:
                found.append(Record(cells, line))
                line = first + reader.line_num
        except csv.Error as error:
            raise LinmodError(
                f"Cannot read {place(file, line)} ({first_line(error)}). Look there for a quote "
                "that is never closed or a stray line break."
            ) from None
        finally:
            csv.field_size_limit(limit)
    return found


def squeezed(text: bytes) -> bytes:
    """Columns that are aligned with blanks, with one blank between them."""
    if not any(sign in b"\n" + text + b"\n" for sign in (b"  ", b"\t", b"\n ", b" \n", b" \r")):
        return text
    fields = _FIELD.findall if b'"' in text else bytes.split
    return b"\n".join(b" ".join(fields(line)) for line in text.split(b"\n"))


@frozen
class CsvDialect:
    sep: str
    width: int  # fields in a row, with those that trailing separators make
    named: int  # fields that may hold a value
    plain: frozenset[str]  # columns that begin with plain numbers
    first_is_number: bool
    first_row: int
    footer: bool  # whether remarks may follow the observations
    keep_blank: bool  # whether a row of bare separators is a row of missing values


@frozen
class TextPartition:
    data: Bytes
    file: str
    dialect: CsvDialect
    start: int
    stop: int
    first_line: int
    line_ends: int
    height: None = None
    schema: Mapping[str, pl.DataType] = field(default_factory=dict)

    def read(self, keys: Sequence[str], as_text: Collection[str]) -> Batch:
        text, lines = self.data.read(self.start, self.stop), self.line_ends
        notes: tuple[str, ...] = ()
        text = squeezed(text) if self.dialect.sep == " " else text
        if self.stop == self.data.size and self.dialect.footer:
            text, notes = self._without_footer(text)
        if self.stop == self.data.size:
            lines = text.count(b"\n") + (text[-1:] not in b"\n")
        numbers = self.dialect.plain.difference(as_text)
        parsed = self._by_polars(text, lines, numbers)
        if parsed is None and numbers:
            parsed = self._by_polars(text, lines, frozenset())
        frame, rows = parsed or self._by_record(text)
        batch = Batch(frame.select(frame.columns[: self.dialect.named]), rows, self.file, notes)
        if batch.size < lines:
            self._check_swallowed(batch)
        return batch if self.dialect.keep_blank else without_blank_rows(batch)

    def _without_footer(self, text: bytes) -> tuple[bytes, tuple[str, ...]]:
        tail = text[-(2**20) :].rstrip(b"\r\n\x1a \t" + self.dialect.sep.encode())
        end = text.find(b"\n", max(len(text) - 2**20, 0) + len(tail)) + 1 or len(text)
        end = end if tail else 0
        lines = text[max(end - 2**20, 0) : end].splitlines(keepends=True)[-layout.FOOT_ROWS :]
        rows = [
            records([line.decode(errors="replace")], self.dialect.sep, self.file, 0)[0].cells
            for line in lines
        ]
        kept = len(rows) - layout.footer_length(
            rows, self.dialect.named, self.dialect.first_is_number, self.dialect.keep_blank
        )
        cut = end - sum(map(len, lines[kept:]))
        if kept < len(rows) and text.count(b'"', cut) % 2:
            return text[:end], ()  # the last lines of a quoted cell
        if self.dialect.keep_blank and not any(map(layout.filled, rows[kept:])):
            # Gaps at the end are rows to predict; in a single column, they are empty lines.
            return text if self.dialect.named == 1 else text.rstrip(b"\r\n\x1a "), ()
        return text[:cut], layout.passed_over(rows[kept:], "below", self.file)

    def _by_polars(
        self, text: bytes, lines: int, numbers: frozenset[str]
    ) -> tuple[pl.DataFrame, Ints] | None:
        dialect = self.dialect
        keys = [str(index) for index in range(dialect.width)]
        schema = {f"column_{key}": pl.Float64 if key in numbers else pl.String for key in keys}
        try:
            frame = pl.read_csv(text, has_header=False, separator=dialect.sep, schema=schema)
        except pl.exceptions.PolarsError:
            return None
        frame.columns = keys
        if any(frame[key].null_count() < frame.height for key in keys[dialect.named :]):
            return None
        texts = [frame[key] for key in keys if key not in numbers] if b'"' in text else []
        if any(column.str.contains(r'^\s+"').any() for column in texts):
            return None  # Polars takes a quote after a space for part of the value
        if frame[keys[-1]].null_count():
            inside = sum(c.str.count_matches(dialect.sep, literal=True).sum() for c in texts)
            count = np.count_nonzero(np.frombuffer(text, np.uint8) == ord(dialect.sep))
            if count != frame.height * (dialect.width - 1) + inside:
                return None
        spans = np.ones(frame.height, dtype=np.intp)
        if frame.height != lines:
            for column in texts:
                spans += column.str.count_matches("\n", literal=True).fill_null(0).to_numpy()
        return frame, self.first_line + np.cumsum(spans) - spans

    def _by_record(self, text: bytes) -> tuple[pl.DataFrame, Ints]:
        try:
            decoded = text.decode()
        except UnicodeDecodeError as error:
            line = self.first_line + text.count(b"\n", 0, error.start)
            raise not_text(self.file, "utf-8", f"Row {line} of {self.file}") from None
        lines = io.StringIO(f"{decoded}\n{_END}", newline=None)
        *found, last = records(lines, self.dialect.sep, self.file, self.first_line)
        if last.cells != [_END]:
            raise LinmodError(
                f"A quote opens in {place(self.file, last.first_line)} and is never closed. "
                "Close it; or, if the file is cut off, export it again."
            )
        named = self.dialect.named
        # A line with nothing on it is no row; one with "" is a gap.
        found = [
            one
            for one in found
            if one.cells and (named == 1 or one.cells[1:] or layout.filled(one.cells))
        ]
        for record in found:
            if len(record.cells) != named:
                self._check(record, last=record is found[-1] and self.stop == self.data.size)
        columns = {
            str(index): [
                one.cells[index] or None if index < len(one.cells) else None for one in found
            ]
            for index in range(named)
        }
        frame = pl.DataFrame(columns, schema=dict.fromkeys(columns, pl.String))
        return frame, np.array([record.first_line for record in found], dtype=np.intp)

    def _check_swallowed(self, batch: Batch) -> None:
        """Two stray quotes make one cell of all the rows between them."""
        dialect = self.dialect
        for cells in batch.frame.select(pl.col(pl.String)).get_columns():
            for index in (cells.str.count_matches("\n", literal=True) > 1).arg_true():
                inner = cells[index].split("\n")[1:-1]
                if len(inner) * (dialect.width - 1) > 2 and all(
                    line.count(dialect.sep) == dialect.width - 1 for line in inner
                ):
                    raise LinmodError(
                        f"A quote in {batch.where(index)} runs on over lines that look like rows. "
                        "Close it, or take it out."
                    )

    def _check(self, record: Record, *, last: bool) -> None:
        cells, dialect = record.cells, self.dialect
        fits = dialect.named < len(cells) <= dialect.width
        if not layout.filled(cells[dialect.named :] if fits else cells):
            return
        if len(cells) == dialect.width > dialect.named and record.first_line == dialect.first_row:
            rows = option("rows", [dialect.first_row, None])
            remedy = (
                "Add the names that the header lacks; or number the columns V1, V2 and so on, "
                f"with header=False and {rows}"
            )
        elif len(cells) > dialect.named:
            remedy = (
                f"Put a value that holds {quoted(dialect.sep)} in double quotes; or, if that is "
                "not the separator, give the right one with sep="
            )
        elif last:
            remedy = "The file seems cut off: export it again"
        else:
            remedy = "Add the separators of its empty cells"
        if record.first_line > dialect.first_row:
            rows = option("rows", [dialect.first_row, record.first_line - 1])
            remedy += f"; or, if the table ends above this row, give {rows}"
        raise LinmodError(
            f"Row {record.first_line} of {self.file} has {counted(len(cells), 'field')}, and the "
            f"header names {dialect.named}: {quoted(dialect.sep.join(cells))}. {remedy}."
        )


def without_blank_rows(batch: Batch) -> Batch:
    blank = np.ones(batch.size, dtype=bool)
    for column in sorted(batch.frame.get_columns(), key=lambda c: c.dtype == pl.String):
        if column.dtype == pl.String:
            blank &= (column.str.strip_chars(PADDING) == "").fill_null(True).to_numpy()
        else:
            blank &= column.is_null().to_numpy() if column.null_count() else False
        if not blank.any():
            return batch
    return batch.filter(~blank)
