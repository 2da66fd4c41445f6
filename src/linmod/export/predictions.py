"""Predictions written as they are made: CSV, Parquet, a workbook, or a file per partition."""

import gzip
import math
import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO, Any

import polars as pl

from linmod.errors import LinmodError, first_line, printable
from linmod.frozen import frozen, replace
from linmod.io import Batch, Table
from linmod.io.frames import as_strings
from linmod.io.readers import FORMATS
from linmod.io.writing import StrPath, put, replacing, workbook

Maker = Callable[[Batch], pl.DataFrame]

_SHOWN = {
    pl.Date: "yyyy-mm-dd",
    pl.Datetime: "yyyy-mm-dd hh:mm:ss",
    pl.Time: "hh:mm:ss",
    pl.Duration: "[h]:mm:ss",
}
_INFINITE = (math.inf, -math.inf)
_TEXT_ENDINGS = ("", ".csv", ".tsv", ".tab", ".txt", ".dat", ".out")
# What a spreadsheet would run, unless it is a bare number.
_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_NUMBER = r"^\s*[+-]?[0-9.,]*[0-9][.]?([eE][+-]?[0-9]+)?%?\s*$"


@frozen
class Written:
    rows: int = 0
    without_value: int = 0
    outside_range: int = 0
    stand_ins: int = 0
    notes: tuple[str, ...] = ()

    def merge(self, other: "Written") -> "Written":
        return Written(
            self.rows + other.rows,
            self.without_value + other.without_value,
            self.outside_range + other.outside_range,
            self.stand_ins + other.stand_ins,
        )


def _counts(frame: pl.DataFrame) -> Written:
    stand_ins = frame["stand_in"].count() if frame.columns[-1] == "stand_in" else 0
    own = (frame[n].count() if n in frame.columns else 0 for n in ("reason", "outside_range"))
    return Written(frame.height, next(own), next(own), stand_ins)


def write(table: Table, make: Maker, path: StrPath) -> Written:
    return replace(_write(table, make, path), notes=table.notes)


def _write(table: Table, make: Maker, path: StrPath) -> Written:
    name = os.fspath(path).lower()
    if name == "-":
        sys.stdout.flush()
        return _write_csv(table.map(make, "Predicting"), sys.stdout.buffer, terminal=True)
    if name.endswith(".xlsx"):
        return _write_workbook(table, make, path)
    if not table.backend.local:
        return _write_partitions(table, make, Path(path))
    plain = Path(name.removesuffix(".gz"))
    if not (name.endswith(FORMATS["parquet"]) or plain.suffix in _TEXT_ENDINGS):
        raise LinmodError(
            f"Cannot write {os.fspath(path)}. End its name in .csv, .tsv, .csv.gz, .parquet or "
            ".xlsx."
        )
    frames = table.map(make, "Predicting")
    with replacing(path) as scratch, _polars_errors():
        if name.endswith(FORMATS["parquet"]):
            return _write_parquet(frames, scratch)
        sep = "\t" if plain.suffix in (".tsv", ".tab") else ","
        with scratch.open("wb") as file:
            if not name.endswith(".gz"):
                return _write_csv(frames, file, sep)
            with gzip.GzipFile(os.fspath(path), "wb", fileobj=file) as zipped:
                return _write_csv(frames, zipped, sep)


@contextmanager
def _polars_errors() -> Iterator[None]:
    try:
        yield
    except pl.exceptions.PolarsError as error:
        raise OSError(first_line(error)) from None


def _write_csv(
    frames: Iterable[pl.DataFrame], file: IO[bytes] | Any, sep: str = ",", *, terminal: bool = False
) -> Written:
    written = Written()
    for index, frame in enumerate(frames):
        file.write(csv_text(frame, sep, header=not index, terminal=terminal).encode())
        written = written.merge(_counts(frame))
    return written


def csv_text(frame: pl.DataFrame, sep: str = ",", *, header: bool = True, terminal: bool) -> str:
    """In which users' text stays text, in a spreadsheet and on a `terminal`."""
    names = _guarded(pl.Series(frame.columns), terminal)
    columns = [_guarded(cells, terminal).alias(n) for cells, n in zip(frame, names, strict=True)]
    return pl.DataFrame(columns).write_csv(separator=sep, include_header=header)


def _guarded(cells: pl.Series, terminal: bool) -> pl.Series:
    if cells.dtype not in (pl.String, pl.Enum, pl.Categorical):
        return cells
    cells = cells.cast(pl.String)
    runs = cells.str.contains(_FORMULA) & ~cells.str.contains(_NUMBER)
    cells = ("'" + cells).zip_with(runs.fill_null(False), cells)
    odd = (
        cells.filter(cells.str.contains(r"[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]")).unique() if terminal else ()
    )
    shown = {cell: "\n".join(map(printable, cell.split("\n"))) for cell in odd}
    return cells.replace(shown) if shown else cells


def _write_workbook(table: Table, make: Maker, path: StrPath) -> Written:
    written = Written()
    with workbook(path) as book:
        sheet, bold = book.add_worksheet("Predictions"), book.add_format({"bold": True})
        styles = {kind: book.add_format({"num_format": text}) for kind, text in _SHOWN.items()}
        sheet.freeze_panes(1, 0)
        for frame in table.map(make, "Predicting"):
            if table.height >= 2**20 or frame.width > 2**14:
                raise LinmodError(
                    f"A sheet holds {2**20 - 1:,} rows of {2**14:,} columns, and these are "
                    f"{table.height:,} of {frame.width:,}. Write .csv or .parquet."
                )
            for column, cells in enumerate(map(_for_sheet, frame)):
                put(sheet, 0, column, cells.name, bold)
                sheet.set_column(column, column, min(max(len(cells.name) + 2, 12), 40))
                style = styles.get(cells.dtype.base_type())
                for row, cell in enumerate(cells, written.rows + 1):
                    put(sheet, row, column, str(cell) if cell in _INFINITE else cell, style)
            written = written.merge(_counts(frame))
    return written


def _for_sheet(cells: pl.Series) -> pl.Series:
    """Turn into text any column whose cells would lose digits, a time zone or their value."""
    kind = cells.dtype
    if kind.is_nested() or kind in (pl.Binary, pl.Object):
        return as_strings(cells.to_list()).alias(cells.name)
    exact = kind.is_decimal() or kind.is_integer()
    long = exact and (cells.cast(pl.Float64).abs() >= 1e15).any()
    early = kind in (pl.Date, pl.Datetime) and (cells.dt.year() <= 1900).any()
    return cells.cast(pl.String) if long or early or getattr(kind, "time_zone", None) else cells


def _write_parquet(frames: Iterable[pl.DataFrame], path: Path) -> Written:
    written, parts = Written(), []
    with tempfile.TemporaryDirectory(prefix=".linmod-", dir=path.parent) as folder:
        for index, frame in enumerate(frames):
            frame.write_ipc(part := Path(folder, str(index)))
            parts.append(pl.scan_ipc(part, glob=False))
            written = written.merge(_counts(frame))
        pl.concat(parts, how="vertical_relaxed").sink_parquet(path)
    return written


def _write_partitions(table: Table, make: Maker, folder: Path) -> Written:
    """The workers write into a scratch folder, which is renamed once all have."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise LinmodError(
            f"{folder} exists. On a cluster, name a new folder for the Parquet files."
        )
    with replacing(folder) as scratch:
        scratch.mkdir()
        task = partial(_write_partition, make, scratch, len(str(len(table.partitions))))
        return table.reduce(task, Written.merge, "Predicting")


def _write_partition(make: Maker, folder: Path, digits: int, batch: Batch) -> Written:
    frame = make(batch)
    with (
        replacing(folder / f"part-{batch.partition:0{digits}}.parquet") as scratch,
        _polars_errors(),
    ):
        frame.write_parquet(scratch)
    return _counts(frame)
