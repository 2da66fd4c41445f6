"""Where the table stands among a sheet's or a text file's rows: below titles, above footnotes."""

import itertools
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from linmod.errors import LinmodError, counted, option, quoted
from linmod.io.source import PADDING, ReadRequest, name_key, tidy_name

Row = Sequence[str]

HEAD_ROWS = 500
FOOT_ROWS = 30
HINT = " If those are no names, give the row that holds them with header=, or header=False."
_LABELLED = re.compile(r"[^\W\d][\w ]*:( |$)|[*#©†(\[`]|\W+$")  # "Source: ...", "* provisional"
_NUMBER_LIKE = re.compile(r"\W*\d[\d\W]*([eE][+-]?\d+)?")
_YEAR = re.compile(r"(18|19|20)\d\d")


class Layout(NamedTuple):
    header: int | None  # the number of its row
    start: int  # that of the first observation
    body: list[Row]  # the first observations
    notes: tuple[str, ...]


def filled(row: Row) -> list[str]:
    if "".join(row).isascii():  # needs no normalising, which a row of thousands would feel
        return list(filter(None, map(str.strip, row, itertools.repeat(PADDING))))
    return [text for cell in row if (text := cell.strip(PADDING))]


def holds(row: Row, names: Collection[str]) -> int:
    keys = {name_key(tidy_name(cell)) for cell in filled(row)}
    return sum(name_key(name) in keys for name in names)


def numbers_in(row: Row) -> list[str]:
    return [cell for cell in filled(row) if _NUMBER_LIKE.fullmatch(cell)]


def find(rows: Mapping[int, Row], request: ReadRequest, file: str) -> Layout:
    """`rows` are keyed by their numbers."""
    options, first = request.options, request.options.rows[0] if request.options.rows else 0
    at = options.header_row or _header_row(rows, request, first)
    if at is None or not filled(rows.get(at, ())):
        if options.header_row or first:
            where = f"in row {at}" if at else f"above row {first}"
            raise LinmodError(f"{file} has no column names {where}. Check header= and rows=.")
        raise LinmodError(
            f"{file} is empty, at least in its first {HEAD_ROWS} rows. If the table starts below, "
            "give the row of its column names with header=."
        )
    named = options.header is not False
    start = first or at + named
    body = [row for number, row in rows.items() if number >= start and filled(row)]
    if options.header is None and not holds(rows[at], request.names) and _is_data(rows[at], body):
        raise LinmodError(
            f"Row {at} of {file} should hold the column names, but holds numbers, such as "
            f"{quoted(numbers_in(rows[at])[0])}. Give header=False to name the columns V1, V2 and "
            f"so on; or, if these are the names, {option('header', at)}."
        )
    above = [row for number, row in rows.items() if number < at and not first]
    return Layout(at if named else None, start, body, passed_over(above, "above", file))


def _header_row(rows: Mapping[int, Row], request: ReadRequest, first: int) -> int | None:
    if first and request.options.header is False:
        return next((number for number in rows if number >= first and filled(rows[number])), None)
    if first:  # the nearest header above, since tables may be stacked
        above = [number for number in rows if number < first and filled(rows[number])]
        names = request.names
        if complete := [n for n in above if names and holds(rows[n], names) == len(names)]:
            return complete[-1]
        top = max((n for n in above if n - 1 in rows and not filled(rows[n - 1])), default=0)
        rows = {number: row for number, row in rows.items() if number >= top}
    at = header_index(list(rows.values()), request.names)
    return None if at is None or list(rows)[at] >= first > 0 else list(rows)[at]


def _is_data(header: Row, body: Sequence[Row]) -> bool:
    """Whether it has numbers as the rows below it do. A run of years may well be names."""
    numbers = numbers_in(header)
    years = (
        len(numbers) > 1 and all(map(_YEAR.fullmatch, numbers)) and numbers == sorted(set(numbers))
    )
    usual = max((len(numbers_in(row)) for row in body[:5]), default=0)
    return 2 * len(numbers) >= max(usual, 1) and not years


def header_index(rows: Sequence[Row], names: Collection[str]) -> int | None:
    """The first row that is as wide as the table and holds the names; None if all are blank."""
    counts = [len(filled(row)) for row in rows]
    present = [index for index, count in enumerate(counts) if count]
    if not present:
        return None
    tally = Counter(counts[index] for index in present)
    repeated = [count for count, times in tally.items() if times > 1 and count > 1]
    width = max(repeated or tally)
    # One cell may be empty, above row names.
    wide = [index for index in present if counts[index] >= max(width - 1, min(width, 2))]
    fitting = [index for index in wide if counts[index] <= width]  # prose has more words
    for index in (
        (*fitting, *wide, *(index for index in present if counts[index] > 1)) if names else ()
    ):
        if holds(rows[index], names) == len(names):
            return index
    held = {index: holds(rows[index], names) for index in wide}
    most = max(held.values())
    best = [index for index in wide if held[index] == most]
    # With no names to go by, prose and details such as "Year, 2024" must not pass for the header.
    below = {index: rows[after] for index, after in itertools.pairwise(present)}
    titled = 0 in counts[best[0] : best[0] + 10] or rows[best[0]][0].startswith("#")
    above_numbers = (i for i in best if not numbers_in(rows[i]) and numbers_in(below.get(i, ())))
    return next(above_numbers, best[0]) if titled else best[0]


def footer_length(rows: Sequence[Row], width: int, first_is_number: bool, keep_blank: bool) -> int:
    """How many of the last rows are blank or remarks, and no observations."""
    end = len(rows)
    for index, row in reversed(list(enumerate(rows))):
        cells = filled(row)
        if not cells:
            end = index  # whatever could be remarks below here stands apart
            continue
        labelled, short = bool(_LABELLED.match(cells[0])), len(row) < width
        lone = len(cells) == 1 and (labelled or " " in cells[0])
        if _NUMBER_LIKE.fullmatch(cells[0]) or len(numbers_in(row)) > 1:
            break
        if not (
            labelled and first_is_number if width == 1 else short or lone or cells[0][-1] == ":"
        ):
            break
        # Right below the data, a row that could be an observation to predict is one.
        if first_is_number and row[0].strip():
            certain = labelled or len(cells) == 1
        else:
            certain = labelled and (short or not keep_blank)
        if end == index + 1 and (certain or (short and cells[0].count(" ") > 2)):
            end = index
    return len(rows) - end


def starts_with_numbers(rows: Sequence[Row]) -> bool:
    firsts = filled([row[0] for row in rows if row])
    return 2 * len(numbers_in(firsts)) > len(firsts)


def numbered_names(count: int) -> list[str]:
    return [f"V{number}" for number in range(1, count + 1)]


def passed_over(rows: Sequence[Row], side: str, file: str) -> tuple[str, ...]:
    """The note on titles or remarks, if there were any."""
    texts = [cells[0] for cells in map(filled, rows) if cells]
    if not texts:
        return ()
    count = counted(len(texts), "row")
    return (f"Passed over {count} {side} the table in {file}, from {quoted(texts[0])}.",)
