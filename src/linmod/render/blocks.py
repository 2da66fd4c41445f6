"""The parts of a page, in no format yet."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

# Notes, verdicts and findings give advice in Python's words. The command line sets its own.
wording: ContextVar[Callable[[str], str]] = ContextVar("wording", default=str)


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Items:
    texts: Sequence[str]
    marks: Sequence[str] = ()  # a status for each: pass, fail, unknown or finding

    def __post_init__(self) -> None:
        object.__setattr__(self, "texts", list(map(wording.get(), self.texts)))


@dataclass(frozen=True)
class Grid:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    left: Sequence[int] = (0,)  # the columns of text; the others hold numbers


class Cell(NamedTuple):
    text: str
    stars: str = ""
    is_figure: bool = False  # so that it is typeset as mathematics
    value: float | None = None  # unrounded, where it is one number


class PaperRow(NamedTuple):
    label: str
    cells: Sequence[Cell]


@dataclass(frozen=True)
class PaperTable:
    """As a journal sets it, with rules between its sections and notes beneath."""

    titles: Sequence[str]
    sections: Sequence[Sequence[PaperRow]]
    notes: Sequence[str]


@dataclass(frozen=True)
class Typeset:
    """Lines laid out for a terminal, and what the other formats show in their place."""

    lines: Sequence[str]
    otherwise: Sequence[Block | PaperTable]


Block = Heading | Paragraph | Items | Grid | Typeset

MARKS = {"pass": "pass", "fail": "FAIL", "unknown": "?", "finding": "!"}


def flattened(blocks: Sequence[Block]) -> list[Block | PaperTable]:
    """For any format but plain text; and without lists that are empty."""
    nested = (block.otherwise if isinstance(block, Typeset) else [block] for block in blocks)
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
