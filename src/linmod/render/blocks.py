"""The parts of a page, and those parts as plain text for a terminal of 80 columns."""

from __future__ import annotations

import textwrap
import unicodedata
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from itertools import zip_longest
from typing import NamedTuple

from linmod.errors import printable
from linmod.frozen import frozen

# Notes, verdicts and findings give advice in Python's words. The command line sets its own.
wording: ContextVar[Callable[[str], str]] = ContextVar("wording", default=str)
WIDTH = 80


@frozen
class Heading:
    text: str


@frozen
class Paragraph:
    text: str


@frozen
class Items:
    texts: Sequence[str]
    marks: Sequence[str] = ()  # a status for each: pass, fail, unknown or finding

    def __post_init__(self) -> None:
        object.__setattr__(self, "texts", list(map(wording.get(), self.texts)))


@frozen
class Grid:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    left: Sequence[int] = (0,)  # the columns of text; the others hold numbers


def defined_grid(
    header: Sequence[str], rows: Sequence[Sequence[str]], left: Sequence[int] = (0,)
) -> Grid:
    """A grid without the columns in which nothing is defined, such as errors under a penalty."""
    columns = [{row[at] for row in rows} for at in range(len(header))]
    blanks = [
        {""} if at in left or name == "Estimate" else {"", "NA"} for at, name in enumerate(header)
    ]
    kept = [at for at, column in enumerate(columns) if column - blanks[at] or not rows]
    cells = [[row[at] for at in kept] for row in rows]
    return Grid([header[at] for at in kept], cells, [kept.index(at) for at in left if at in kept])


class Cell(NamedTuple):
    text: str
    stars: str = ""
    is_figure: bool = False  # so that it is typeset as mathematics
    value: float | None = None  # unrounded, where it is one number


class PaperRow(NamedTuple):
    label: str
    cells: Sequence[Cell]


@frozen
class PaperTable:
    """As a journal sets it, with rules between its sections and notes beneath."""

    titles: Sequence[str]
    sections: Sequence[Sequence[PaperRow]]
    notes: Sequence[str]
    caption: str = ""


@frozen
class Typeset:
    """Lines laid out for a terminal, and what the other formats show in their place."""

    lines: Sequence[str]
    otherwise: Callable[[], Sequence[Block | PaperTable]]


Block = Heading | Paragraph | Items | Grid | Typeset

MARKS = {"pass": "pass", "fail": "FAIL", "unknown": "?", "finding": "!"}


def flattened(blocks: Sequence[Block]) -> list[Block | PaperTable]:
    """For any format but plain text; and without lists that are empty."""
    nested = (block.otherwise() if isinstance(block, Typeset) else [block] for block in blocks)
    return [one for some in nested for one in some if not isinstance(one, Items) or one.texts]


def without_repeats(blocks: Sequence[Block]) -> list[Block]:
    """A note or a verdict's sentence stands once on a page, where it first came."""
    said: set[str] = set()
    page = []
    for block in blocks:
        if isinstance(block, Items):
            fresh = {
                text: mark
                for text, mark in zip_longest(block.texts, block.marks)
                if text not in said
            }
            said.update(fresh)
            if len(fresh) < len(block.texts):
                block = Items(list(fresh), list(filter(None, fresh.values())))
        page.append(block)
    return page


def width_of(text: str) -> int:
    if text.isascii():
        return len(text)
    wide = sum(unicodedata.east_asian_width(letter) in "WF" for letter in text)
    return len(text) + wide - sum(bool(unicodedata.combining(letter)) for letter in text)


def padded(text: str, width: int, *, left: bool) -> str:
    gap = " " * (width - width_of(text))
    return text + gap if left else gap + text


def wrapped(text: str, first: str = "", width: int = WIDTH, rest: str | None = None) -> list[str]:
    indent = " " * len(first) if rest is None else rest
    return textwrap.wrap(
        printable(text),
        width,
        initial_indent=first,
        subsequent_indent=indent,
        break_on_hyphens=False,
    )


def to_text(blocks: Sequence[Block]) -> str:
    paragraphs = ["\n".join(lines) for block in blocks if (lines := _lines(block))]
    return "\n\n".join(paragraphs)


def _lines(block: Block) -> list[str]:
    match block:
        case Heading():
            lines = wrapped(block.text)
            return [*lines, "-" * max(map(width_of, lines))]
        case Paragraph():
            return wrapped(block.text)
        case Items():
            leads = [f"[{MARKS[mark]}]" for mark in block.marks] or ["-"] * len(block.texts)
            width = max(map(len, leads), default=0) + 1
            pairs = zip(block.texts, leads, strict=True)
            return [line for text, lead in pairs for line in wrapped(text, lead.ljust(width))]
        case Grid():
            return _grid(block)
    return list(block.lines)


def _grid(grid: Grid) -> list[str]:
    rows = [[printable(cell) for cell in row] for row in (grid.header, *grid.rows)]
    widths = [max(map(width_of, column)) for column in zip(*rows, strict=True)]
    # Columns of text give way, the widest first, until the table fits or a name would be broken.
    least = {
        at: max([14, *(min(len(word), 24) for row in rows for word in row[at].split())])
        for at in grid.left
    }
    while sum(widths) + 2 * (len(widths) - 1) > WIDTH:
        if not (loose := [at for at in grid.left if widths[at] > least[at]]):
            break
        widths[max(loose, key=widths.__getitem__)] -= 1
    lines = []
    for row in rows:
        cells = [
            wrapped(cell, width=width) if len(cell) > width else [cell]
            for cell, width in zip(row, widths, strict=True)
        ]
        for parts in zip_longest(*cells, fillvalue=""):
            pieces = (
                padded(part, widths[at], left=at in grid.left) for at, part in enumerate(parts)
            )
            lines.append("  ".join(pieces).rstrip())
    return lines
