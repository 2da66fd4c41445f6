"""How a column is read, once that is agreed for the whole table."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from linmod.frozen import frozen
from linmod.io.cell_counts import tidy
from linmod.io.dates import DAY, parse_dates, parse_iso, parse_pattern, seconds_of
from linmod.io.frames import as_strings
from linmod.io.numbers import parse_numbers
from linmod.io.options import ReadOptions

Kind = Literal["number", "date", "timestamp", "logical", "text"]
_SERIAL_1970 = 25_569  # a spreadsheet's number for 1 January 1970


class ColumnRequest(NamedTuple):
    kind: Kind | None = None  # what a model found at training
    labels: bool = False  # whether it stands in factor(), so that distinct cells must stay so
    codes: bool = False  # whether a stored category is wanted as its numbers
    copy_of: str | None = None  # a column to pass through as it stands, under the wanted name
    tolerant: bool = False  # whether a column that would be refused is text, with a problem


@frozen
class ColumnType:
    kind: Kind
    decimal: str = "."
    date_order: str | None = None  # one of dates.ORDERS, or "pattern" for the one that was given
    serial: bool = False  # whether its numbers are a spreadsheet's dates
    zone: str | None = None  # of timestamps, where it is not UTC
    local: bool = False  # whether its dates or timestamps name no zone, not even UTC
    unit: str = ""
    untidy: bool = True  # whether text needs trimming, or has spellings of missing
    declared: tuple[str, ...] | None = None  # for a factor that its source declares
    float32: bool = False  # whether its values were recorded with no more than that precision
    rounding: float = 0.0  # relative to their size, where they were cut after many decimals
    duration: bool = False  # whether its numbers are the seconds of a duration or a time of day
    words: bool = False  # whether any of its labels is more than a number or a date
    specimens: frozenset[str] = frozenset()  # of ids: some that are written as all the others are
    identifier: bool = False
    problem: str | None = None  # why a column that looks like numbers or dates is left as text

    def settles(self, dtype: pl.DataType, options: ReadOptions) -> bool:
        """Whether a column of this type is already as `convert` would give it."""
        if self.kind == "number":
            return type(dtype) is pl.Float64 and not options.missing_numbers
        return self.kind == "text" and dtype == pl.String and not self.untidy

    def convert(self, cells: pl.Series, options: ReadOptions) -> pl.Series:
        """Float64 for all but text. Dates are days since 1970, and timestamps seconds."""
        if self.settles(cells.dtype, options):
            return cells
        if self.kind == "text":
            return self._labels(cells, options)
        if self.kind in ("date", "timestamp"):
            seconds = self._seconds(cells, options)
            days = pl.Series(seconds.to_numpy() / DAY, nan_to_null=True)
            return days if self.kind == "date" else seconds
        if cells.dtype != pl.String:
            values = seconds_of(cells) if cells.dtype.is_temporal() else cells.cast(pl.Float64)
        elif self.kind == "logical":
            words = tidy(cells).str.to_lowercase()
            truth = {"true": 1.0, "false": 0.0, "1": 1.0, "0": 0.0}
            values = words.replace_strict(truth, default=None, return_dtype=pl.Float64)
        else:
            values = self._numbers(cells, options)
        if self.kind == "logical":
            values = values.set(~values.is_in([0.0, 1.0]).fill_null(True), None)
        if options.missing_numbers:
            written = (values * 100).round(9) if self.unit == "%" else values
            values = values.set(written.is_in(options.missing_numbers).fill_null(False), None)
        return values

    def _numbers(self, cells: pl.Series, options: ReadOptions) -> pl.Series:
        values = cells.cast(pl.Float64, strict=False)
        failed = values.is_null()
        if self.decimal == ",":
            values = cells.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
            failed = values.is_null() | cells.str.contains(".", literal=True)
        if options.na:
            failed |= cells.is_in(options.missing)
        failed &= cells.is_not_null()
        if not failed.any():
            return values

        def parse(text: pl.Series) -> pl.Series:
            padded = text.cast(pl.Float64, strict=False)
            return parse_numbers(text)[self.decimal].fill_null(padded)

        return values.scatter(failed.arg_true(), _by_distinct(cells.filter(failed), parse, options))

    def _seconds(self, cells: pl.Series, options: ReadOptions) -> pl.Series:
        def parse(text: pl.Series) -> pl.Series:
            if self.date_order == "pattern":
                return parse_pattern(text, options.date_pattern, options.century)
            return parse_dates(text, options.century)[self.date_order or "ymd"]

        if cells.dtype.is_temporal():
            return seconds_of(cells)
        if cells.dtype == pl.String and not self.serial:
            seconds = None if options.na or options.date_pattern else parse_iso(cells)
            return _by_distinct(cells, parse, options) if seconds is None else seconds
        seconds = (ColumnType("number", self.decimal).convert(cells, options) - _SERIAL_1970) * DAY
        is_text = cells.dtype == pl.String
        return seconds.fill_null(_by_distinct(cells, parse, options)) if is_text else seconds

    def _labels(self, cells: pl.Series, options: ReadOptions) -> pl.Series:
        if cells.dtype.is_float():
            cells = number_labels(cells)
        elif cells.dtype == pl.Boolean:
            cells = cells.cast(pl.String).str.to_uppercase()
        elif cells.dtype.is_nested() or isinstance(cells.dtype, pl.Binary | pl.BaseExtension):
            cells = as_strings(cells)
        if self.declared is not None:  # a declared level stands, even if it is spelled NA
            options = ReadOptions(options.na, default_na=False)
        return _by_distinct(cells.cast(pl.String), lambda text: text, options)


def _by_distinct(
    cells: pl.Series, parse: Callable[[pl.Series], pl.Series], options: ReadOptions
) -> pl.Series:
    distinct = cells.drop_nulls().unique().rename("cell")
    text = tidy(distinct)
    values = parse(text.set(text.is_in(options.missing), None))
    if not len(distinct):
        return cells.cast(values.dtype)
    return cells.replace_strict(distinct, values, default=None, return_dtype=values.dtype)


def number_labels(values: pl.Series) -> pl.Series:
    """4.0 as "4", and 0.1 + 0.2 as "0.3": fifteen digits, as in R, but whole numbers in full."""
    values = values.cast(pl.Float64).fill_nan(None) + 0.0
    distinct = values.drop_nulls().unique()
    if not len(distinct):
        return values.cast(pl.String)
    numbers = distinct.to_numpy() + 0.0
    whole = (numbers == np.floor(numbers)) & (np.abs(numbers) <= 2**63)
    labels = [f"{x:.0f}" if exact else f"{x:.15g}" for x, exact in zip(numbers, whole, strict=True)]
    return values.replace_strict(distinct, labels, default=None, return_dtype=pl.String)
