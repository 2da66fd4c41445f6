"""Excel and OpenDocument workbooks. A sheet has at most a million rows, so it is one partition."""

from __future__ import annotations

import datetime
import io
import re
import zipfile
import zlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import field
from functools import partial
from math import prod
from typing import IO, Any

import numpy as np
import polars as pl
import python_calamine as calamine

from linmod.errors import LinmodError, listing, option, quoted, suggestion
from linmod.frozen import frozen
from linmod.io.batch import Batch
from linmod.io.frames import series_of
from linmod.io.numbers import proven_marks
from linmod.io.readers import layout
from linmod.io.readers.records import without_blank_rows
from linmod.io.source import Header, Memo, ReadRequest, Source, damaged, name_key

Grid = list[list[Any]]

_CORNER = re.compile(rb'<dimension ref="\w+:([A-Z]+)(\d+)"')
_XML_CELL = re.compile(rb'<c r="([A-Z]+)(\d+)"[^>]*(?<!/)>.*?</c>', re.DOTALL)


def open_file(path: str, file: str, request: ReadRequest) -> Source:
    sheet, several = _sheet(path, file, request)
    grid, last = Memo(partial(_grid, path, file, sheet)), request.options.last_row
    file = f"{file} (sheet {sheet})" if several else file
    rows = grid()[:last]
    top, first = request.options.header_row or 1, (request.options.rows or [1])[0]
    near = {*range(top, top + layout.HEAD_ROWS), *range(max(first - 3, top), first + 60)}
    head = {number: _texts(rows[number - 1]) for number in sorted(near) if number <= len(rows)}
    at, start, body, notes = layout.find(head, request, file)
    # Margins, and remarks beside the table, are no columns.
    names = head[at] if at else [""] * len(body[0])
    used = [
        index
        for index, name in enumerate(names)
        if name.strip()
        or (2 if at else len(body) + 1) * sum(bool(r[index]) for r in body) > len(body)
    ]
    tail = [_texts([row[i] for i in used]) for row in rows[start - 1 :][-layout.FOOT_ROWS :]]
    numbers = layout.starts_with_numbers([[row[used[0]]] for row in body])
    footer = 0 if last else layout.footer_length(tail, len(used), numbers, request.keep_blank)
    partition = _Sheet(grid, file, used, start - 1, len(rows) - footer, request)
    first_rows = zip(*rows[start - 1 : start + 60], strict=True)
    marks = proven_marks([cell for cell in cells if isinstance(cell, str)] for cells in first_rows)
    names = [names[index] for index in used] if at else layout.numbered_names(len(used))
    return Source(
        Header.of(file, names, layout.HINT),
        lambda positions: [partition],
        notes + layout.passed_over(tail[len(tail) - footer :], "below", file),
        takes=("sheet", "header", "rows"),
        first_row=start,
        glimpse=[row[index] for row in body[:1] for index in used],
        decimal_marks=marks,
        point_by_default=False,
    )


@frozen
class _Sheet:
    grid: Memo[Grid]
    file: str
    used: Sequence[int]
    start: int
    stop: int
    request: ReadRequest
    height: None = None
    schema: Mapping[str, pl.DataType] = field(default_factory=dict)

    def read(self, keys: Sequence[str], as_text: Collection[str]) -> Batch:
        rows, missing = self.grid()[self.start : self.stop], set(self.request.options.missing)
        columns = {str(at): [row[index] for row in rows] for at, index in enumerate(self.used)}
        frame = pl.DataFrame({key: _column(cells, missing) for key, cells in columns.items()})
        batch = Batch(frame, np.arange(len(rows)) + self.start + 1, self.file)
        return batch if self.request.keep_blank else without_blank_rows(batch)


def _column(cells: list[Any], missing: Collection[str]) -> pl.Series:
    cells = [None if isinstance(cell, str) and cell in missing else cell for cell in cells]
    types = set(map(type, cells)) - {type(None)}
    alike = types <= {int, float} or types <= {datetime.time, datetime.timedelta}
    if alike or (len(types) == 1 and types != {calamine.CellError}):
        return series_of(cells)
    return pl.Series([text or None for text in _texts(cells)], dtype=pl.String)


def _texts(cells: Sequence[Any]) -> list[str]:
    return list(map(_text, cells))


def _text(cell: Any) -> str:
    if isinstance(cell, calamine.CellError):
        return cell.value
    if isinstance(cell, float):
        digits = repr(cell).removesuffix(".0")
        # A cell that holds the number 1.234 must not look like a thousand and more.
        return digits + "0" if digits[-4:-3] == "." and "e" not in digits else digits
    return "" if cell is None else str(cell)


@contextmanager
def _book(path: str, file: str) -> Iterator[Any]:
    try:
        with open(path, "rb") as stream:
            yield calamine.CalamineWorkbook.from_filelike(_without_strays(stream))
    except (calamine.CalamineError, zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise damaged(file, error, ", without a password") from None


def _without_strays(stream: IO[bytes]) -> IO[bytes]:
    """calamine fills the rectangle around all cells, so a few that lie far off would cost GBs."""
    if zipfile.is_zipfile(stream):
        book = zipfile.ZipFile(stream)
        corners = {one: _CORNER.search(book.open(one).read(2048)) for one in book.infolist()}
        sparse = [
            one for one, c in corners.items() if c and prod(_place(c)) > 2**21 + one.file_size
        ]
        if sparse:
            with zipfile.ZipFile(stream := io.BytesIO(), "w") as copy:
                for one in corners:
                    copy.writestr(
                        one.filename, (_near_cells if one in sparse else bytes)(book.read(one))
                    )
    stream.seek(0)
    return stream


def _place(cell: re.Match[bytes]) -> tuple[int, int]:
    return int(cell[2]), sum((letter - 64) * 26**at for at, letter in enumerate(cell[1][::-1]))


def _near_cells(sheet: bytes) -> bytes:
    """Without those, at most ten, that lie ten times as far down or across as all others."""
    places = np.array([(0, 0), *map(_place, _XML_CELL.finditer(sheet))])
    limits = 10 * np.sort(places, axis=0)[-11:][0] + (1000, 20)
    return _XML_CELL.sub(lambda cell: cell[0] if (_place(cell) < limits).all() else b"", sheet)


def _grid(path: str, file: str, sheet: str) -> Grid:
    merges = not path.lower().endswith(".ods")  # calamine finds them in Excel's formats only
    with _book(path, file) as book:
        cells = book.get_sheet_by_name(sheet, load_merged_cells=merges)
        grid: Grid = cells.to_python(skip_empty_area=False, preserve_errors=True)
    # A cell that is merged down a column is that column's value in each of the rows.
    for (top, left), (bottom, right) in (merges and cells.merged_cell_ranges) or ():
        for row in grid[top + 1 : bottom + 1] if left == right else ():
            row[left : left + 1] = grid[top][left : left + 1]
    return grid


def _sheet(path: str, file: str, request: ReadRequest) -> tuple[str, bool]:
    """The sheet that is named, or else the one that holds the table; and whether it has company."""
    wanted, names, scores = request.options.sheet, request.names, {}
    with _book(path, file) as book:
        tabs = [s for s in book.sheets_metadata if s.visible == calamine.SheetVisibleEnum.Visible]
        sheets = [tab.name for tab in tabs if tab.typ == calamine.SheetTypeEnum.WorkSheet]
        if wanted is not None:
            choices = {str(number): tab.name for number, tab in enumerate(tabs, 1)}
            choices |= {name_key(sheet): sheet for sheet in book.sheet_names}
            if name_key(str(wanted)) not in choices:
                hint = suggestion(str(wanted), sheets, "sheets")
                raise LinmodError(f"There is no sheet {quoted(wanted)} in {file}. {hint}")
            return choices[name_key(str(wanted))], len(book.sheet_names) > 1
        if not sheets:
            raise LinmodError(f"{file} shows no sheet with cells. Name a hidden one with sheet=.")
        for sheet in sheets if sheets[1:] else ():
            cells = book.get_sheet_by_name(sheet, load_merged_cells=False)
            head = list(map(_texts, cells.to_python(nrows=layout.HEAD_ROWS, preserve_errors=True)))
            if (at := layout.header_index(head, names)) is not None:
                is_table = len(layout.filled(head[at])) > 1 and len(head) > at + 2
                scores[sheet] = (layout.holds(head[at], names), is_table)
    best = [sheet for sheet, score in scores.items() if score == max(scores.values())]
    if len(best) > 1 and (scores[best[0]] == (len(names), True) or request.options.header is False):
        raise LinmodError(
            f"In {file}, the sheets {listing(map(quoted, best))} could each be the table. "
            f"Choose one, as with {option('sheet', best[0])}."
        )
    return (best or sheets)[0], len(sheets) > 1
