"""Where the table stands among a sheet's or a text file's rows: below titles, above footnotes."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from linmod.errors import counted, quoted
from linmod.tables.source import name_key, tidy_name

Row = Sequence[str]

HEAD_ROWS = 60
FOOT_ROWS = 30
_NUMBER_LIKE = re.compile(r"\W*\d[\d\W]*([eE][+-]?\d+)?")


def filled(row: Row) -> list[str]:
    return [cell for cell in map(tidy_name, row) if cell]


def holds(row: Row, names: Collection[str]) -> int:
    keys = {name_key(cell) for cell in filled(row)}
    return sum(name_key(name) in keys for name in names)


def header_index(rows: Sequence[Row], names: Collection[str]) -> int | None:
    """The first row that is as wide as the table and holds the names; None if all are blank."""
    counts = [len(filled(row)) for row in rows]
    present = [index for index, count in enumerate(counts) if count]
    if not present:
        return None
    tally = Counter(counts[index] for index in present)
    width = max((count for count, times in tally.items() if times > 1 < count), default=max(tally))
    # One cell may be empty, above row names.
    wide = [index for index in present if counts[index] >= max(width - 1, min(width, 2))]
    held = {index: holds(rows[index], names) for index in present}
    for candidates in (wide, [index for index in present if counts[index] > 1]):
        complete = [index for index in candidates if names and held[index] == len(names)]
        if complete:
            return complete[0]
    most = max(held[index] for index in wide)
    return next(index for index in wide if held[index] == most)


def footer_length(rows: Sequence[Row], width: int, first_is_number: bool) -> int:
    """How many of the last rows are blank or remarks, and no observations.

    A remark starts with a word and does not fill a row. It must also stand apart: below a blank
    row, or alone in a row where the table would have a number or more fields.
    """
    end = len(rows)
    for index in reversed(range(len(rows))):
        cells = filled(rows[index])
        if not cells:
            end = index  # whatever looked like remarks below here stands apart
            continue
        short = len(rows[index]) < width
        if width == 1 or _NUMBER_LIKE.fullmatch(cells[0]) or not (short or len(cells) == 1):
            break
        leading = bool(tidy_name(rows[index][0])) and first_is_number and len(cells[0]) > 4
        sentence = short and (" " in cells[0] or not cells[0][0].isalnum())
        if len(cells) == 1 and (leading or sentence) and end == index + 1:
            end = index
    return len(rows) - end


def starts_with_numbers(rows: Sequence[Row]) -> bool:
    firsts = [tidy_name(row[0]) for row in rows if row and tidy_name(row[0])]
    return 2 * sum(bool(_NUMBER_LIKE.fullmatch(cell)) for cell in firsts) > len(firsts)


def passed_over(rows: Sequence[Row], side: str, file: str) -> tuple[str, ...]:
    """The note on titles or remarks, if there were any."""
    texts = [cells[0] for cells in map(filled, rows) if cells]
    if not texts:
        return ()
    return (f"Passed over {counted(len(texts), 'row')} {side} the table in {file}, "
            f"from {quoted(texts[0])}.",)  # fmt: skip
