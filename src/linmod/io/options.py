"""The options that settle what a file cannot tell of itself."""

from __future__ import annotations

import io
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple, TypedDict

import numpy as np
import polars as pl

from linmod.errors import LinmodError, check_choice, check_count, option, quoted, suggestion
from linmod.frozen import frozen, replace
from linmod.io.dates import ORDERS

# "None" is absent on purpose: it is a level of many real factors.
_MISSING = (
    *("NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "n.a.", "N.A.", "NaN", "nan", "NAN", "NaT"),
    *("NULL", "null", "Null", "(null)", "\\N", "?", "."),
)
# These are missing among numbers and dates, but can be labels: a rating of "-", the symbol Na.
MISSING_NUMBER = (
    *("-", "--", "\u2013", "\u2014", "..", "..."),
    *("na", "n/a", "n.a.", "nan", "null", "missing"),
)


EVERY_NUMBER = "all"  # for not_na


class ReadArguments(TypedDict, total=False):
    na: str | float | Sequence[str | float] | None
    not_na: str | float | Sequence[str | float] | None
    default_na: bool
    flags: str | Sequence[str] | None
    exact_labels: bool
    decimal: Literal[".", ","] | None
    date_format: str | None
    century: int | None
    serial_dates: str | Sequence[str] | None
    sep: str | None
    encoding: str | None
    sheet: str | int | None
    table: str | None
    query: str | None
    header: int | bool | None
    rows: Sequence[int | None] | None
    subset: str | None


class Unit(NamedTuple):
    """How a column of numbers was written in training."""

    column: str
    symbol: str  # such as "%", "$" or "kg"; empty for bare numbers
    largest: float  # in size, which tells whether bare numbers can be fractions


@frozen
class ReadOptions:
    na: tuple[str, ...] = ()
    default_na: bool = True
    not_na: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()
    exact_labels: bool = False
    decimal: str | None = None
    date_format: str | None = None
    century: int | None = None
    serial_dates: tuple[str, ...] = ()
    sep: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    table: str | None = None
    query: str | None = None
    header: int | None = None  # or False, or True for the row that is found
    rows: tuple[int, int | None] | None = None
    subset: str | None = None
    trained_subset: str | None = None  # applies to rows that are fitted or judged, not predicted
    had_decimal_comma: bool = False  # in training, so that 2.500 in new data is in doubt
    units: tuple[Unit, ...] = ()

    def updated(self, arguments: Mapping[str, Any]) -> ReadOptions:
        """These options, with what a caller gave in their place."""
        if not arguments:
            return self
        for name in arguments:
            if name not in ReadArguments.__annotations__:
                hint = suggestion(name, ReadArguments.__annotations__, "options for reading")
                raise LinmodError(f"There is no option {quoted(name)}. {hint}")
        given = {name: value for name, value in arguments.items() if value is not None}
        for name in given.keys() & {"na", "not_na", "flags", "serial_dates"}:
            texts = (str(value).strip() for value in _listed(given[name]))
            given[name] = tuple(dict.fromkeys([*getattr(self, name), *texts]))
        if "rows" in given:
            given["rows"] = _listed(given["rows"])
        if given.get("sep") in ("\\t", "tab"):
            given["sep"] = "\t"
        options = replace(self, **given)
        options._check_notation()
        options._check_rows()
        return options

    def _check_notation(self) -> None:
        if self.decimal is not None:
            check_choice("decimal", self.decimal, (".", ","))
        sep = self.sep
        if sep is not None and not (isinstance(sep, str) and re.fullmatch(r"[\t -!#-~]", sep)):
            raise LinmodError(f"sep= takes one character, such as ; or tab, not {quoted(sep)}.")
        if self.date_format not in (None, *ORDERS) and not self.date_pattern:
            raise LinmodError(
                "date_format= takes dmy, mdy, ymd or a pattern such as '%d/%m/%Y', not "
                f"{quoted(self.date_format)}."
            )
        if self.century is not None:
            check_count("century", self.century, 1000)
        if not all(flag.isalpha() for flag in self.flags):
            raise LinmodError('flags= takes letters that follow a figure, as in flags=["p", "e"].')
        if len(_numbers(self.not_na)) + (EVERY_NUMBER in self.not_na) < len(self.not_na):
            raise LinmodError(
                'not_na= takes numbers, or "all". For text such as NA, give default_na=False.'
            )
        try:
            io.TextIOWrapper(io.BytesIO(), self.encoding or "utf-8")
        except (LookupError, TypeError, ValueError):
            hint = suggestion(str(self.encoding), ("utf-8", "utf-16", "cp1252"), "usual ones")
            raise LinmodError(f"There is no encoding {quoted(self.encoding)}. {hint}") from None

    def _check_rows(self) -> None:
        if self.subset is not None and not (isinstance(self.subset, str) and self.subset.strip()):
            raise LinmodError('subset= takes a condition as text, as in subset="age > 40".')
        if not isinstance(self.header, bool | None):
            check_count("header", self.header, 1)
        if self.rows is not None:
            if len(self.rows) != 2:
                raise LinmodError("rows= takes the first and the last row, as in rows=[4, 23].")
            check_count("The first of rows=", self.rows[0], self.header_row + 1)
            if self.last_row is not None:
                check_count("The last of rows=", self.last_row, self.rows[0])

    def lasting(self, *, decimal_comma: bool, units: Sequence[Unit] = ()) -> ReadOptions:
        """What a model keeps for new data: the meaning of -999 outlives one file's layout."""
        own = ("decimal", "sep", "encoding", "sheet", "header", "table", "query", "subset", "rows")
        cleared: dict[str, Any] = dict.fromkeys(own)
        return replace(
            self,
            **cleared,
            trained_subset=self.subset or self.trained_subset,
            had_decimal_comma=decimal_comma,
            units=tuple(units),
        )

    def adding(self, name: str, value: str) -> str:
        """Advice to add a value to an option, which keeps those that it has."""
        before = getattr(self, name)
        return option(name, [*before, value] if before else value)

    @property
    def header_row(self) -> int:
        """0 unless a row is named."""
        return 0 if self.header is True else int(self.header or 0)

    @property
    def last_row(self) -> int | None:
        return self.rows[1] if self.rows else None

    @property
    def date_pattern(self) -> str:
        text = self.date_format
        return text if isinstance(text, str) and "%" in text else ""

    @cached_property
    def missing(self) -> list[str]:
        return ["", *self.na, *(_MISSING if self.default_na else ())]

    @cached_property
    def missing_numbers(self) -> list[float]:
        return stored_forms(self.na)


def stored_forms(texts: Sequence[str]) -> list[float]:
    """The numbers among `texts`; and 99.9 also as a float32 column holds it."""
    numbers = _numbers(texts)
    inexact = [x for x in numbers if (x % 1 or abs(x) > 2**53) and abs(x) < 3.402824e38]
    return [*numbers, *np.array(inexact, np.float32).tolist()]


def _numbers(texts: Sequence[str]) -> list[float]:
    if not texts:
        return []
    return pl.Series(texts, dtype=pl.String).cast(pl.Float64, strict=False).drop_nulls().to_list()


def _listed(value: Any) -> tuple[Any, ...]:
    return tuple(value) if np.iterable(value) and not isinstance(value, str) else (value,)
