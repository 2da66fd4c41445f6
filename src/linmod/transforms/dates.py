"""Dates from text, and the parts of the calendar and the clock, as lubridate counts them."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import polars as pl

from linmod.arrays import Floats
from linmod.errors import LinmodError, quoted
from linmod.formula.nodes import Chain, Constant, Name, Node
from linmod.frozen import replace
from linmod.transforms.evaluator import FARTHEST_DAY, Evaluator
from linmod.transforms.kinds import (
    DAY,
    MOMENTS,
    Columns,
    factor_between,
    kind_of,
    not_a_date,
    quoted_moment,
)
from linmod.transforms.transform import (
    FLAG,
    TEXT,
    Setting,
    Transform,
    ValueKind,
    elements_of,
    whole_number,
)

PARTS: dict[str, Callable[[pl.Series], pl.Series]] = {
    "year": lambda moments: moments.dt.year(),
    "quarter": lambda moments: moments.dt.quarter(),
    "month": lambda moments: moments.dt.month(),
    "week": lambda moments: (moments.dt.ordinal_day() + 6) // 7,
    "isoweek": lambda moments: moments.dt.week(),
    "day": lambda moments: moments.dt.day(),
    "wday": lambda moments: moments.dt.weekday(),  # Monday is 1
    "yday": lambda moments: moments.dt.ordinal_day(),
    "hour": lambda moments: moments.dt.hour(),
    "minute": lambda moments: moments.dt.minute(),
}
# The standard library's names follow the locale, and a saved model's levels must not.
_MONTHS = (
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
)
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
SECONDS_IN = {"secs": 1.0, "mins": 60.0, "hours": 3600.0, "days": DAY, "weeks": 7 * DAY}


def _moments(node: Node, rows: Evaluator) -> pl.Series:
    seconds = rows.number(node) * factor_between(kind_of(node, rows.kinds), ["seconds"])
    known = np.where(np.abs(seconds) <= FARTHEST_DAY * DAY, np.round(seconds * 1e6), np.nan)
    return pl.Series(known, nan_to_null=True).cast(pl.Int64).cast(pl.Datetime("us"))


def _need_dates(call: Transform, kinds: Sequence[ValueKind]) -> None:
    for node, kind in zip(call.operands, kinds, strict=True):
        if kind not in MOMENTS:
            raise LinmodError(
                f"{call.text} needs dates, but {node.text} was not read as dates. Say how they "
                f'are written, as in as.Date({node.text}, format = "%Y%m%d").'
            )


class AsDate(Transform):
    settings: ClassVar[Mapping[str, Setting]] = {
        "format": Setting(
            lambda value: (
                isinstance(value, str)
                and bool(re.fullmatch(r"([^%]|%[YymdebBjHMS])*", value))
                and bool(re.search("%[Yy]", value))
            ),
            'a pattern with a year, of %Y, %y, %m, %b, %B, %d, %j, %H, %M and %S: "%d/%m/%Y"',
        ),
        "origin": Setting(
            lambda value: isinstance(value, str) and bool(quoted_moment(Constant(value))),
            'a date, such as "1899-12-30"',
        ),
    }
    takes_text = True
    smooth = False

    @property
    def elements(self) -> tuple[Node, ...]:
        """Of as.Date(c(...))."""
        x = self.operand
        return tuple(
            replace(self, arguments=tuple(one if given is x else given for given in self.arguments))
            for one in elements_of(x)
        )

    def kind(self, operands: Sequence[ValueKind]) -> ValueKind:
        x, formatted = self.operand, self.argument("format")
        if (
            isinstance(x, Constant)
            and operands[0] == "text"
            and not (formatted or quoted_moment(x))
        ):
            raise not_a_date(x, self)
        counted = operands[0] not in (*MOMENTS, "text") and not formatted
        if counted != bool(self.argument("origin")):
            raise LinmodError(
                f"In {self.text}, origin goes with a count of days, and only with that. Write "
                f'as.Date({x.text}, origin = "1899-12-30") for a spreadsheet\'s numbers, or '
                f'as.Date({x.text}, format = "%Y%m%d") for digits such as 20200731.'
            )
        return "date"

    def value(self, rows: Evaluator) -> Any:
        x, kind = self.operand, kind_of(self.operand, rows.kinds)
        if origin := quoted_moment(Constant(self.setting("origin", ""))):
            return np.floor(rows.value(x) + origin[1] / (DAY if origin[0] == "timestamp" else 1))
        if kind in MOMENTS:
            return np.floor(rows.value(x) / (DAY if kind == "timestamp" else 1))
        if (moment := quoted_moment(x)) and not self.argument("format"):
            return np.floor(moment[1] / (DAY if moment[0] == "timestamp" else 1))
        pattern, labels = self.setting("format", "%Y-%m-%d"), rows.label(x)
        try:
            dates = labels.str.to_date(pattern, strict=False)
        except pl.exceptions.PolarsError:
            raise LinmodError(
                f'In {self.text}, the format makes no date. Write one such as "%d/%m/%Y".'
            ) from None
        if not pattern.startswith("%Y-"):  # a column that is stored as dates comes in this form
            dates = dates.fill_null(labels.str.to_date("%Y-%m-%d", strict=False))
        if "%Y" in pattern:  # which would take the 20 of 1/7/20 for the year 20
            dates = dates.set((dates.dt.year() < 100).fill_null(False), None)
        if isinstance(x, Constant) and dates.null_count():
            raise LinmodError(f"In {self.text}, {x.text} does not fit the format. Mend either.")
        return dates.to_physical().cast(pl.Float64).to_numpy()


class InZone(Transform):
    """with_tz(): the clock of a time zone, for a timestamp that is in UTC."""

    settings: ClassVar[Mapping[str, Setting]] = {"tzone": TEXT._replace(required=True)}
    takes_text = True
    smooth = False

    def kind(self, operands: Sequence[ValueKind]) -> ValueKind:
        _need_dates(self, operands)
        return "timestamp"

    def value(self, rows: Evaluator) -> Any:
        zone, moments = self.setting("tzone", ""), _moments(self.operand, rows)
        try:
            local = moments.dt.replace_time_zone("UTC").dt.convert_time_zone(zone or "?")
        except pl.exceptions.PolarsError:
            raise LinmodError(
                f'There is no time zone {quoted(zone)}. Name one such as "Europe/Paris".'
            ) from None
        return np.divide(
            local.dt.replace_time_zone(None).to_physical().cast(pl.Float64).to_numpy(), 1e6
        )


class TimeBetween(Transform):
    """difftime(). R picks a unit by the values, which a saved model cannot."""

    expressions = ("time1", "time2")
    settings: ClassVar[Mapping[str, Setting]] = {
        "units": Setting(
            lambda value: value in SECONDS_IN,
            '"secs", "mins", "hours", "days" or "weeks"',
            required=True,
        )
    }
    takes_text = True

    def kind(self, operands: Sequence[ValueKind]) -> ValueKind:
        _need_dates(self, operands)
        return "number"

    def value(self, rows: Evaluator) -> Any:
        later, earlier, _ = rows.in_one_unit([*self.operands, Constant("1970-01-01 00:00")])
        return (later - earlier) / SECONDS_IN[self.setting("units", "")]


class DatePart(Transform):
    """Any of PARTS."""

    takes_text = True
    smooth = False

    def kind(self, operands: Sequence[ValueKind]) -> ValueKind:
        _need_dates(self, operands)
        return "text" if self.setting("label", False) else "number"

    def value(self, rows: Evaluator) -> Floats:
        return PARTS[self.function](_moments(self.operand, rows)).cast(pl.Float64).to_numpy()


class Month(DatePart):
    """With `label`, a factor of names."""

    settings: ClassVar[Mapping[str, Setting]] = {"label": FLAG, "abbr": FLAG}

    @property
    def _names(self) -> Sequence[str]:
        return _MONTHS

    def declared_levels(self, rows: Evaluator) -> Sequence[str]:
        letters = 3 if self.setting("abbr", True) else None
        return [name[:letters] for name in self._names] if self.setting("label", False) else ()

    def labels(self, rows: Evaluator) -> pl.Series:
        names = pl.Series([None, *self.declared_levels(rows)], dtype=pl.String)
        return names.gather(np.nan_to_num(self.value(rows)).astype(np.intp))


class Weekday(Month):
    settings: ClassVar[Mapping[str, Setting]] = {
        **Month.settings,
        "week_start": Setting(whole_number(7), "from 1 for Monday to 7 for Sunday"),
    }

    @property
    def _start(self) -> int:
        return int(self.setting("week_start", 7))

    @property
    def _names(self) -> Sequence[str]:
        return _WEEKDAYS[self._start - 1 :] + _WEEKDAYS[: self._start - 1]

    def value(self, rows: Evaluator) -> Floats:
        return (super().value(rows) - self._start) % 7 + 1


def clock_columns(node: Node, read: bool = False) -> list[str]:
    """The columns whose calendar or clock an expression reads, with no zone named for them."""
    if isinstance(node, InZone):
        return []
    if isinstance(node, Name):
        return [node.name] if read else []
    read = read or isinstance(node, DatePart | AsDate)
    read = read or (isinstance(node, Chain) and any(map(_is_fixed_date, node.operands)))
    return [name for child in node.children for name in clock_columns(child, read)]


def _is_fixed_date(node: Node) -> bool:
    return bool(quoted_moment(node.operand if isinstance(node, AsDate) else node))


def counted_columns(node: Node, columns: Columns) -> list[str]:
    """The dates and timestamps whose count since 1970 enters a number. In year(d), none does."""
    if isinstance(node, Name):
        return [node.name] if columns[node.name] in MOMENTS else []
    if isinstance(node, DatePart | TimeBetween) or not node.inputs:
        return []
    return [name for child in node.children for name in counted_columns(child, columns)]
