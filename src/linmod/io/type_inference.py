"""Whether a column is a number, a date, a factor or a mistake."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from functools import reduce

import polars as pl

from linmod.errors import LinmodError, option, quote_name, quoted
from linmod.frozen import frozen, replace
from linmod.io.cell_counts import MOST_NUMBERS, MOST_SPELLINGS, MOST_UNITS, CellCounts, far_year
from linmod.io.column_type import ColumnRequest, ColumnType
from linmod.io.dates import CENTURY, ORDERS
from linmod.io.options import ReadOptions
from linmod.io.source import Source

_SPOKEN = {"dmy": "day", "mdy": "month", "ymd": "year"}
_IDENTIFIER_SHARE = 0.9
_FEW_LABELS = 12
_NOUNS = {"number": "numbers", "date": "dates", "logical": "TRUE and FALSE"}


def settled(
    name: str, shared: ColumnType, source: Source, cells: CellCounts, options: ReadOptions
) -> ColumnType:
    column = f"Column {quoted(name)}"
    if shared.kind == "number" or shared.serial:
        shared = replace(shared, decimal=_decimal_mark(column, source, cells, options))
    if shared.kind not in ("date", "timestamp"):
        return shared
    order = shared.date_order or _date_order(column, cells, options)
    if not options.century and (cell := cells.examples.get(f"far {order}")):
        raise LinmodError(
            f"{column} holds {cell}, whose year could lie in either century. Give "
            f"{option('century', far_year() - 100)} for the past, or {option('century', CENTURY)} "
            "for the future: two-digit years then lie in the hundred years from that one."
        )
    return replace(shared, date_order=order)


def _decimal_mark(column: str, source: Source, cells: CellCounts, options: ReadOptions) -> str:
    counts, examples, given = cells.counts, cells.examples, options.decimal
    proven = {mark for mark in ".," if counts[mark]}
    if given and (wrong := proven - {given}):
        raise LinmodError(
            f"{column} holds {examples[wrong.pop()]}, which is no number with "
            f"{option('decimal', given)}. Correct the cell or the option."
        )
    if len(proven) == 2:
        raise LinmodError(
            f"{column} mixes decimal marks: {examples['.']} and {examples[',']}. Use one of them."
        )
    if given:
        return given
    if proven:
        mark = proven.pop()
        other = f"two-way {'.' if mark == ',' else ','}"
        # A stray 4,5 must not turn a column of 1.126 and the like into thousands.
        supported = counts[mark] > counts[other] or counts[f"grouped {mark}"] > 1
        if supported or source.decimal_marks == {mark}:
            return mark
        raise LinmodError(
            f"{column} holds {examples[mark]}, which would make thousands of {examples[other]}. "
            f"Correct the first; or, if they are thousands, give {option('decimal', mark)}."
        )
    if not (counts["two-way ."] or counts["two-way ,"]):
        return "."
    if len(source.decimal_marks) == 1:
        return next(iter(source.decimal_marks))
    if source.point_by_default and not counts["two-way ,"]:
        return "."
    mark, other = (",", ".") if counts["two-way ,"] else (".", ",")
    raise LinmodError(
        f"{column} holds {examples[f'two-way {mark}']}, which reads two ways. Give "
        f"{option('decimal', mark)} for a fraction, or {option('decimal', other)} for thousands."
    )


def _date_order(column: str, cells: CellCounts, options: ReadOptions) -> str:
    asked = [options.date_format] if options.date_format in ORDERS else ORDERS
    orders = [order for order in asked if not cells.counts[f"not {order}"]]
    if not orders:
        misfits = dict.fromkeys(str(cells.examples[f"not {order}"]) for order in asked[:2])
        fault = (
            "mixes orders of day and month" if asked[1:] else f"is not all in the order {asked[0]}"
        )
        raise LinmodError(
            f"{column} {fault}: {' and '.join(misfits)}. Write all its dates one way."
        )
    if cells.counts["far ymd"] and not cells.counts[f"far {orders[0]}"]:
        orders = [order for order in orders if order != "ymd"]  # 31/01/24 is no day in 2031
    pairs = (cells.examples.get(f"{one} or {other}") for one in orders for other in orders)
    if cell := next(filter(None, pairs), None):
        ways = (f"{option('date_format', o)} if the {_SPOKEN[o]} comes first" for o in orders)
        raise LinmodError(
            f"{column} holds {cell}, which reads more than one way. Give {', or '.join(ways)}."
        )
    return orders[0]


def infer(
    name: str,
    request: ColumnRequest,
    found: Sequence[tuple[Source, CellCounts]],
    options: ReadOptions,
) -> list[ColumnType]:
    """The column's type in each source: one kind for all, in each file's own notation."""
    cells = reduce(CellCounts.merge, (counts for _, counts in found))
    column = _Column(name, cells, options, has_rows=len(found) == 1 and found[0][0].first_row > 0)
    try:
        shared = column.type_for(request)
        types = [settled(name, shared, *one, options) for one in found]
    except LinmodError as error:
        if not (request.labels or request.tolerant):
            raise
        return [replace(column.text, problem=str(error), identifier=False)] * len(found)
    if request.labels and _without_float_spelling(column, found).would_lose_labels(types[0]):
        return [replace(column.text, identifier=False)] * len(found)
    return types


def _without_float_spelling(column: _Column, found: Sequence[tuple[Source, CellCounts]]) -> _Column:
    """One file may write 1.0 for another's 1, as pandas does once a column has a gap."""
    spellings: set[str] = set()
    for _, counts in found:
        floats = all(text.endswith(".0") for text in counts.spellings)
        spellings.update(text[:-2] if floats else text for text in counts.spellings)
    return replace(column, cells=replace(column.cells, spellings=frozenset(spellings)))


@frozen
class _Column:
    name: str
    cells: CellCounts
    options: ReadOptions
    has_rows: bool  # whether rows= can be advised

    @property
    def counts(self) -> Counter[str]:
        return self.cells.counts

    @property
    def filled(self) -> int:
        return sum(self.counts[sort] for sort in ("number", "date", "logical", "word"))

    @property
    def units(self) -> list[str]:
        return [sort for sort in self.cells.examples if sort.startswith("unit ")]

    @property
    def text(self) -> ColumnType:
        declared, words = self.counts["declared"], self.filled - self.counts["number"]
        return ColumnType(
            "text",
            untidy=self.counts["untidy"] > 0 or bool(self.options.na),
            declared=self.cells.declared if declared else None,
            words=self.counts["word"] > 0,
            specimens=self.cells.specimens,
            identifier=not declared and 5 <= words <= self.cells.distinct_words / _IDENTIFIER_SHARE,
        )

    def type_for(self, request: ColumnRequest) -> ColumnType:
        counts, kind = self.counts, request.kind
        sort = "date" if kind == "timestamp" else kind or self._sort()
        if sort == "text":
            return self.text
        if sort != "date":
            self._check_pure(sort)
            if sort == "logical":
                return ColumnType("logical")
            float32, duration = counts["float32"] > 0, counts["duration"] > 0
            return ColumnType("number", float32=float32, duration=duration, unit=self._unit())
        if counts["formatted"] > counts["misfit"]:
            if counts["misfit"]:
                raise LinmodError(
                    f"Column {quoted(self.name)} holds {self.cells.examples['misfit']}, which does "
                    f"not fit {option('date_format', self.options.date_format)}. Correct it."
                )
            timed = any(f"%{code}" in self.options.date_pattern for code in "HITRs")
            local = not re.search("%[:#]*[zs+]", self.options.date_pattern)
            kind = kind or ("timestamp" if timed else "date")
            return ColumnType(kind, date_order="pattern", local=local)
        self._check_pure(sort)
        kind = kind or ("timestamp" if counts["timed"] else "date")
        local = not (counts["absolute"] or self._zone)
        return ColumnType(kind, serial=self._serial, zone=self._zone, local=local)

    def would_lose_labels(self, read: ColumnType) -> bool:
        """Whether factor() needs the text: 1.1 and 1.10 differ, and 007 is not 7."""
        if read.kind != "number":
            return self.counts["period"] > 0
        texts = pl.Series(list(self.cells.spellings), dtype=pl.String)
        values = read.convert(texts, self.options).drop_nulls()
        unusual = texts.str.contains(r"^0[0-9]|^-?[0-9]{16,}$").any() or len(texts) > MOST_SPELLINGS
        return unusual or self.counts["label"] > 0 or values.n_unique() < len(values)

    @property
    def _zone(self) -> str | None:
        cell = self.cells.examples.get("zoned")
        return cell and (re.sub(".*(?=[+-][0-9:]+$)", "", cell.value) if cell.row else cell.value)

    @property
    def _serial(self) -> bool:
        return self.name.casefold() in map(str.casefold, self.options.serial_dates)

    @property
    def _measured(self) -> bool:
        """Whether every cell but a bare 0 is in one unit, such as kg."""
        alike = len(self.units) == 1 and self.cells.numbers <= {0}
        return alike and self.counts["measured"] == self.counts["word"] > 0

    @property
    def _flags(self) -> list[str]:
        """The small letters that some figures have after them, where others are bare."""
        marks = [unit.removeprefix("unit ") for unit in self.units]
        short = all(re.fullmatch("[a-z]{1,2}", mark) for mark in marks)
        some = self.counts["measured"] and self.counts["number"] > self.counts["measured"]
        return marks if short and some else []

    def _sort(self) -> str:
        counts, filled = self.counts, self.filled
        if counts["nested"]:
            raise LinmodError(
                f"Column {quoted(self.name)} holds {self.cells.examples['nested']}, which are no "
                "numbers, dates or labels. Leave it out, or flatten it."
            )
        if self._serial or counts["formatted"] > counts["misfit"]:
            return "date"
        if counts["declared"]:
            return "number" if counts["typed number"] else "text"  # a mixture is refused
        if counts["month"] == filled > 0:
            raise LinmodError(
                f"Column {quoted(self.name)} holds {self.cells.examples['month']}, which ends in a "
                f"year or a day. Give {option('date_format', '%b-%y')} for a year, or write "
                f"factor({quote_name(self.name)}) for labels."
            )
        if counts["moment"] == filled > 0:
            raise LinmodError(
                f"Column {quoted(self.name)} holds {self.cells.examples['moment']}, a time in a "
                "form that linmod does not know. Give its pattern, as in "
                f"{option('date_format', '%Y-%m-%d %H.%M')}, or write "
                f"factor({quote_name(self.name)}) for labels."
            )
        if counts["no year"] == filled > 0 and self._have_units():
            raise LinmodError(
                f"Column {quoted(self.name)} holds {self.cells.examples['no year']}, a date that "
                f"lacks its year. Add the year, or write factor({quote_name(self.name)}) for "
                "labels."
            )
        if counts["or label"] == filled > 0:
            return "text"
        sort = max(("number", "date", "logical"), key=counts.__getitem__)
        if counts[sort] == filled or self._measured:
            return "text" if counts["dash"] and not filled else sort
        if sort != "number" and counts[sort]:
            mostly = 2 * (counts[sort] - counts["or label"]) > filled
            return "date" if sort == "date" and mostly else "text"
        return "text" if self._are_labels() and not self._have_units() else "number"

    def _have_units(self) -> bool:
        """Such as 12 bushels, in too many values to be labels."""
        measures = self.counts["measure"]
        many = self.cells.distinct_words > _FEW_LABELS or self.text.identifier
        many &= len(self.units) < MOST_UNITS or self.counts["number"] > 0
        return many and measures > 0 and 2 * (measures + self.counts["number"]) > self.filled

    def _are_labels(self) -> bool:
        """For words among numbers: are all of them labels, or are the words mistakes?"""
        cells, counts = self.cells, self.counts
        all_seen = len(cells.numbers) < MOST_NUMBERS and not counts["typed number"]
        numbers = len(cells.numbers) if all_seen else counts["number"]
        words, share = cells.distinct_words, 1 - counts["number"] / self.filled
        few = words + numbers <= _FEW_LABELS
        classes = counts["class"] == counts["word"] and not any(x % 1 for x in cells.numbers)
        short_codes = words > 1 and cells.longest_word <= 3 and share >= 0.2
        return (words >= numbers and share >= 0.05) or (few and (classes or short_codes))

    def _check_pure(self, sort: str) -> None:
        allowed = {sort}
        if self._serial or (sort == "logical" and self.cells.numbers <= {0, 1}):
            allowed.add("number")
        if sort == "number" and self._measured:
            allowed.add("word")
        for other in ("word", "nested", "declared", "date", "number", "logical"):
            if self.counts[other] and other not in allowed:
                raise LinmodError(
                    f"Column {quoted(self.name)} is read as {_NOUNS[sort]}, but holds "
                    f"{self.cells.examples[other]}. {self._remedy(sort, other)}; or, if its values "
                    f"are labels, write factor({quote_name(self.name)}) in the formula."
                )

    def _remedy(self, sort: str, other: str) -> str:
        cell, usual = self.cells.examples[other], self.cells.examples.get(sort)
        if (sort, other) == ("date", "number") and min(self.cells.numbers, default=1e4) >= 1e4:
            advice = self.options.adding("serial_dates", self.name)
            return f"If these are a spreadsheet's serial numbers for dates, give {advice}"
        if self._flags:
            return (
                "If such letters only flag a figure, as provisional or estimated, read past them "
                f"with {option('flags', [*self.options.flags, *self._flags])}"
            )
        if 2 * self.counts["measure"] > self.filled and not cell.value.endswith("-"):
            return "Write every cell in one unit, or in none"
        if not cell.row:
            return "Give it the same type everywhere"
        remedy = f"Correct it, or declare it missing with {self.options.adding('na', cell.value)}"
        if self.has_rows and usual and usual.row - cell.row >= self.counts[other]:
            rows = option("rows", [usual.row, self.options.last_row])
            return f"{remedy}; or, if the observations start below it, give {rows}"
        if self.has_rows and ("total" in cell.value.casefold() or cell.value == self.name):
            return "If that row is no observation, remove it, or name the table's rows with rows="
        return remedy

    def _unit(self) -> str:
        name, cells = quoted(self.name), [self.cells.examples[unit] for unit in self.units]
        if self.counts["open"] and len(self.cells.numbers) <= _FEW_LABELS:
            raise LinmodError(
                f"Column {name} holds {self.cells.examples['open']}, a negative number or an open "
                f"range. Put the sign first, or write factor({quote_name(self.name)}) for labels."
            )
        if len(cells) > 1:
            raise LinmodError(
                f"Column {name} mixes units: {cells[0]} and {cells[1]}. Convert them to one."
            )
        if self.units == ["unit %"] and (largest := max(self.cells.numbers, default=0)):
            raise LinmodError(
                f"Column {name} holds {cells[0]} but also {largest:g}, which would be "
                f"{largest:.0%}. Write the sign in every cell or in none."
            )
        return self.units[0].removeprefix("unit ") if cells else ""
