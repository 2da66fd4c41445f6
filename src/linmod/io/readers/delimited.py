"""CSV and its kin: find the header, then split the rest into partitions of whole records."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import IO

import numpy as np

from linmod.errors import LinmodError
from linmod.io.numbers import is_plain, proven_marks
from linmod.io.readers import layout
from linmod.io.readers.records import (
    Bytes,
    CsvDialect,
    TextPartition,
    not_text,
    records,
    squeezed,
    utf8_bytes,
)
from linmod.io.source import Header, ReadRequest, Source, tidy_name

PARTITION_BYTES = 2**24
_LEAST_HEAD_ROWS = 60
_DECIMAL_COMMA = re.compile(r"\s*[-+]?\d[\d.]*,\d+ ?[%€]?\s*")
_SNIFF_CHARACTERS = 1000  # the sniffer is slow on wide files


def open_file(path: str | IO[bytes], file: str, request: ReadRequest) -> Source:
    options = request.options
    data = utf8_bytes(path, file, options.encoding)
    lines = _head(data, options.header_row or 1)
    if options.rows:
        lines |= _head(data, max(options.rows[0] - 3, options.header_row, 1))
    lines = {
        number: line for number, line in lines.items() if number <= (options.last_row or number)
    }
    sep = options.sep or _separator(lines, file, request.names)
    head = _rows(lines, sep, file)
    at, start, body, notes = layout.find(head, request, file)
    cells, width = _columns(head[at] if at else None, body, sep, lines.get(start, b""))
    if at and len(cells) > len(head[at]):
        notes += (f"The header of {file} is one field short, so rows start with their names.",)
    usual = [row for row in body if len(row) == width][:_LEAST_HEAD_ROWS]
    marks = proven_marks(itertools.islice(zip(*usual, strict=True), 200))
    by_default = sep in ", " and not options.had_decimal_comma
    point = (
        options.decimal == "." if options.decimal else marks == {"."} or (by_default and not marks)
    )
    dialect = CsvDialect(
        sep=sep,
        width=width,
        named=len(cells),
        # Only where 1.234 can be nothing but a fraction may Polars parse numbers as it reads.
        plain=frozenset(
            str(index)
            for index in range(len(cells))
            if point and not options.date_pattern and is_plain(row[index] for row in usual)
        ),
        first_is_number=layout.starts_with_numbers(usual),
        first_row=start,
        footer=not options.last_row,
        keep_blank=request.keep_blank,
    )
    hint = layout.HINT + " If they run together, give the separator with sep=." * (len(cells) < 3)
    return Source(
        Header.of(file, cells, hint),
        partial(_split, data, file, dialect, options.last_row),
        notes,
        takes=("sep", "encoding", "header", "rows"),
        first_row=start,
        glimpse=usual[0] if usual else (),
        decimal_marks=marks,
        point_by_default=by_default,
    )


def _offset(data: Bytes, line: int) -> int:
    """Where the line of that number starts."""
    start = 0
    while line > 1 and (block := data.read(start, start + 2**16)):
        if block.count(b"\n") >= line - 1:
            return start + len(block) - len(block.split(b"\n", line - 1)[-1])
        start, line = start + len(block), line - block.count(b"\n")
    return start


def _head(data: Bytes, first: int) -> dict[int, bytes]:
    """Lines from that one on, by their numbers: more of them where they are short."""
    start = _offset(data, first)
    for size, most in (
        (2**15, layout.HEAD_ROWS),
        (2**20, _LEAST_HEAD_ROWS),
        (2**24, _LEAST_HEAD_ROWS),
    ):
        *whole, rest = (
            data.read(start, start + size).removeprefix(b"\xef\xbb\xbf").split(b"\n", most)
        )
        if len(whole) >= _LEAST_HEAD_ROWS or start + size >= data.size:
            break
    last = [rest] if len(whole) < most and start + size >= data.size else []
    return dict(enumerate([line + b"\n" for line in whole] + last, first))


def _rows(lines: Mapping[int, bytes], sep: str, file: str) -> dict[int, list[str]]:
    try:
        texts = [(squeezed(line) if sep == " " else line).decode() for line in lines.values()]
    except UnicodeDecodeError:
        raise not_text(file, "utf-8") from None
    numbers = list(lines)
    return {numbers[one.first_line]: one.cells for one in records(texts, sep, file, 0)}


def _separator(lines: Mapping[int, bytes], file: str, names: Collection[str]) -> str:
    """The sniffer's choice, unless the file is one column or is aligned with blanks."""
    texts = [line.decode(errors="replace") for line in lines.values() if line.strip()]
    sep = _sniffed([text for text in texts if re.search(r"[,;\t|]", text) and text[0] != "#"])
    commas = [bool(_DECIMAL_COMMA.fullmatch(text)) for text in texts if "," in text]
    if commas and all(commas) and "," not in texts[0]:
        return ";"

    def merit(sep: str) -> tuple[bool, int]:
        """Whether the header is as wide as the rows below it, and how many names it holds."""
        rows = [row for row in _rows(lines, sep, file).values() if layout.filled(row)]
        if (at := layout.header_index(rows, names)) is None:
            return False, 0
        below = rows[at + 1 : at + 10]
        fitting = [row for row in below if 1 < len(rows[at]) in (len(row), len(row) - 1)]
        numeric = sep != " " or any(map(layout.numbers_in, fitting))
        return numeric and 2 * len(fitting) > len(below), layout.holds(rows[at], names)

    if texts and (own := merit(sep)) < (True, len(names)):
        with suppress(LinmodError):
            fits, held = merit(" ")
            if fits and (held, fits) > own[::-1]:
                return " "
    return sep


def _sniffed(lines: Sequence[str]) -> str:
    if not any(re.search(r"[;\t|]", line) for line in lines):
        return ","  # the only candidate, and the sniffer takes a sixth of a small job to import
    import clevercsv

    # From the middle of the head, which is the least likely to be titles or footnotes.
    count = max(8, _SNIFF_CHARACTERS * len(lines) // max(sum(map(len, lines)), 1))
    start = max(len(lines) - count, 0) // 2
    try:
        dialect = clevercsv.Sniffer().sniff("".join(lines[start : start + count]), list(",;\t|"))
    except (csv.Error, clevercsv.Error):
        dialect = None
    return str((dialect and dialect.delimiter) or ",")  # a single column has none


def _columns(
    header: layout.Row | None, body: Sequence[layout.Row], sep: str, first_line: bytes
) -> tuple[list[str], int]:
    """The header's cells, up to the last column that is in use; and the fields of a usual row."""
    cells = list(header or ())
    width = Counter(map(len, body)).most_common(1)[0][0] if body else len(cells)
    if header is None:
        last = max(at for row in body for at, cell in enumerate(row[:width], 1) if cell or at == 1)
        return layout.numbered_names(last), width

    def in_use(index: int) -> bool:
        return 2 * sum(len(row) > index and bool(tidy_name(row[index])) for row in body) > len(body)

    # R's write.table puts no cell above its row names, and quotes them.
    may_have_row_names = sep in "\t " or first_line.startswith(b'"')
    firsts = [row[0] for row in body if len(row) == width]
    if may_have_row_names and width == len(cells) + 1 and in_use(width - 1) and _row_names(firsts):
        cells.insert(0, "")
    width = max(width, len(cells))
    while not tidy_name(cells[-1]) and not in_use(len(cells) - 1):
        cells.pop()
    return cells, width


def _row_names(cells: Sequence[str]) -> bool:
    """Distinct words or rising row numbers, and so no value that a stray separator has split."""
    if len(set(cells)) < len(cells):
        return False
    if all(cell.isdecimal() for cell in cells):
        return all(int(a) < int(b) for a, b in itertools.pairwise(cells))
    return not layout.starts_with_numbers([[cell] for cell in cells])


def _split(
    data: Bytes, file: str, dialect: CsvDialect, last_row: int | None, wanted: Sequence[int]
) -> list[TextPartition]:
    line, partitions = dialect.first_row, []
    start, end = _offset(data, line), _offset(data, last_row + 1) if last_row else data.size
    while True:
        stop, lines = _partition_end(data, start, end)
        partitions.append(TextPartition(data, file, dialect, start, stop, line, lines))
        if stop == end:
            return partitions
        start, line = stop, line + lines


def _partition_end(data: Bytes, start: int, end: int) -> tuple[int, int]:
    """A line end outside quotes, about PARTITION_BYTES on, and the count of lines up to it."""
    stop, lines, quotes = start, 0, 0
    step = min(PARTITION_BYTES, 2**19)  # stays in the cache while it is counted
    # The last partition is never a sliver, so that it holds all of a footer.
    target = start + PARTITION_BYTES if start + 1.25 * PARTITION_BYTES < end else end
    while stop < end:
        block = data.read(stop, min(stop + step, target if stop < target else end))
        if not block:
            break
        codes = np.frombuffer(block, np.uint8)
        if stop >= target:
            ends = codes == 10
            if stop < target + PARTITION_BYTES:  # further on, an odd quote is an inch mark
                ends &= (np.cumsum(codes == 34) + quotes) % 2 == 0
            if ends.any():
                length = int(ends.argmax()) + 1
                return stop + length, lines + block.count(b"\n", 0, length)
        lines += int(np.count_nonzero(codes == 10))
        quotes += int(np.count_nonzero(codes == 34)) if b'"' in block else 0
        stop += len(block)
        step = step if stop < target else min(step, 2**14)
    return end, lines
