"""The data's own step in time, and the columns of earlier rows that lag() and diff() stand for."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from linmod import limits
from linmod.arrays import Floats, Ints
from linmod.design.keys import Keys
from linmod.errors import LinmodError, counted, option, quoted
from linmod.frozen import frozen, replace
from linmod.io import Batch, Kind, Table
from linmod.io.description import shown
from linmod.io.table import Partition
from linmod.merging import merged
from linmod.transforms.lags import Earlier

_NEAR = 0.25  # of a step: a row that is further from a period's time stands between two periods
_ALIKE = 1.1  # distances within this ratio are one step: rounded twelfths, or days with summer time
# Rows have a step where this share of their distances are whole steps, and that share one step.
_WHOLE_STEPS, _SINGLE_STEPS = 0.9, 0.25
_DAY = 86_400
_NAMED_STEPS = {
    "weeks": {1: "week"},
    "weekdays": {1: "working day"},
    "months": {12: "year", 3: "quarter", 1: "month"},
    "date": {7: "week", 1: "day"},
    "timestamp": {7 * _DAY: "week", _DAY: "day", 3600: "hour", 60: "minute", 1: "second"},
}


def days_of(times: Floats, kind: Kind) -> Ints:
    """Since a Monday."""
    days = np.round(times / _DAY) if kind == "timestamp" else np.floor(times)
    return np.asarray(np.clip(days, -1e9, 1e9).astype(np.int64) + 3)


class TimeStep(NamedTuple):
    size: float
    calendar: str | None = None  # "months", "weeks" or "weekdays"; None for the column's own units
    weekdays: tuple[int, ...] = ()  # the days that count, from Monday as 0

    def in_calendar(self, times: Floats, kind: Kind) -> Floats:
        """The times in its calendar."""
        if self.calendar is None:
            return times
        if self.calendar == "months":
            dates = (days_of(times, kind) - 3).astype("datetime64[D]")
            return dates.astype("datetime64[M]").astype(float)
        weeks, day = np.divmod(days_of(times, kind), 7)
        if self.calendar == "weeks":
            return np.asarray(weeks, dtype=float)
        days = [self.weekdays[-1] - 7, *self.weekdays, self.weekdays[0] + 7]
        return np.asarray(weeks * len(self.weekdays) + np.interp(day, days, np.arange(len(days))))

    def text(self, kind: Kind) -> str:
        """Such as "1 quarter"."""
        for size, name in _NAMED_STEPS.get(self.calendar or kind, {}).items():
            if not self.size % size:
                return counted(int(self.size // size), name)
        return f"{self.size:.6g}" + {"date": " days", "timestamp": " seconds"}.get(kind, "")


@frozen
class Timeline:
    """What a model keeps, to find the earlier rows in any table."""

    time: str
    unit: str | None
    step: TimeStep
    lags: tuple[Earlier, ...]  # those that a search has left out still tell which rows were used


def check_size(rows: int, width: int, what: str) -> None:
    if rows * width > limits.CELLS_IN_MEMORY:
        raise LinmodError(
            f"{what} must hold {rows:,} rows of {width:,} columns in memory, and the limit "
            f"is {limits.CELLS_IN_MEMORY:,} cells. Use fewer rows or terms."
        )


@frozen
class Series:
    """The rows that have a time and a unit, in order of the unit and then of the time."""

    time: str
    unit: str | None
    kind: Kind
    order: Ints  # where each stands in the frame
    units: Ints
    unit_names: Keys | None
    times: Floats

    @classmethod
    def of(cls, frame: pl.DataFrame, time: str, unit: str | None, kind: Kind) -> Series:
        times = frame[time].to_numpy().astype(float)
        known, names = np.isfinite(times), None
        if unit:
            cells = frame[unit].fill_nan(None) if frame[unit].dtype.is_float() else frame[unit]
            known &= cells.is_not_null().to_numpy()
        units = np.zeros(known.sum(), dtype=np.intp)
        if unit:
            names, units = Keys.of(cells.filter(known))
        distinct, ranks = Keys.of(pl.Series(times[known]))
        order = np.argsort(units * len(distinct) + ranks, kind="stable")
        rows = np.flatnonzero(known)[order]
        series = cls(time, unit, kind, rows, units[order], names, times[rows])
        series._check_distinct(series.times, "")
        return series

    @cached_property
    def longest(self) -> int:
        """The most rows that a unit has."""
        return int(np.bincount(self.units).max())

    @cached_property
    def _follows(self) -> Ints:
        """The rows whose unit has a later one."""
        return np.flatnonzero(self.units[1:] == self.units[:-1])

    def _gaps(self, values: Floats | Ints) -> Floats:
        return np.asarray(values[self._follows + 1] - values[self._follows])

    def _check_distinct(self, values: Floats, what: str) -> None:
        if not len(twice := self._follows[self._gaps(values) == 0]):
            return
        row = int(twice[0])
        value = f"{what}{self.time} {_spelled(shown(self.times[row], self.kind))}"
        if self.unit_names:
            name = quoted(_spelled(self.unit_names.values[int(self.units[row])]))
            raise LinmodError(
                f"{self.unit} {name} has {value} twice, so the row before it is not one row. "
                "Name a finer time with time= or a finer unit with unit=, or remove the repeat."
            )
        raise LinmodError(
            f"The rows have {value} twice, so the row before it is not one row. If they are of "
            "several firms, patients or the like, name that column with unit=. Otherwise name a "
            "finer time with time=."
        )

    def spacing(self) -> Spacing:
        later = np.full(len(self.times), np.nan)
        later[self._follows] = self.times[self._follows + 1]
        pairs = pl.DataFrame({"time": self.times, "next": later, "rows": np.ones(len(later), int)})
        return Spacing(self.time, self.unit, self.kind, _counted(pairs))

    def step(self) -> TimeStep:
        return self.spacing().step()

    def periods(self, step: TimeStep) -> Floats:
        """Each row's time, counted in steps."""
        counts = step.in_calendar(self.times, self.kind)
        if step.calendar:
            self._check_distinct(counts, f"the {step._replace(size=1).text(self.kind)[2:]} of ")
        return np.asarray((counts - counts[:1]) / step.size)

    def earlier(self, periods: Floats, steps: int) -> Ints:
        """For each of these rows, the one that is so many steps before it; or -1."""
        distinct, ranks = Keys.of(pl.Series(periods))
        known, starts = distinct.values.to_numpy(), self.units * len(distinct)
        # The nearer of the unit's last row up to the time itself, and its next.
        wanted = np.searchsorted(known, known - steps + 1e-9, side="right")[ranks]
        after = np.searchsorted(starts + ranks, starts + wanted)
        found, least = np.full(len(periods), -1), np.full(len(periods), _NEAR - 1e-9)
        for rows in (np.maximum(after - 1, 0), after):
            off = np.abs(periods - periods[rows] - steps)
            nearer = (off < least) & (self.units[rows] == self.units)
            found, least = np.where(nearer, rows, found), np.where(nearer, off, least)
        return found


@frozen
class Spacing:
    """All that the step goes by: how many rows have each time, and each next time in their unit."""

    time: str
    unit: str | None
    kind: Kind
    pairs: pl.DataFrame  # the next time is NaN for a unit's last row

    def merge(self, other: Spacing) -> Spacing:
        return replace(self, pairs=_counted(pl.concat([self.pairs, other.pairs])))

    @cached_property
    def _followed(self) -> list[Any]:
        return [one.to_numpy() for one in self.pairs.filter(self.pairs["next"].is_not_nan())]

    def _gaps(self, count: Callable[[Floats, Kind], Floats | Ints]) -> Floats:
        earlier, later, _ = self._followed
        return np.asarray(count(later, self.kind) - count(earlier, self.kind))

    def _calendars(self) -> Iterator[TimeStep]:
        """The ways to count time. Of two in which the rows are equally regular, the first holds."""
        day = _DAY if self.kind == "timestamp" else 1
        dated = self.kind != "number" and self._gaps(TimeStep(1).in_calendar).min() > day / 2
        # 28 days can pass for a month for most of a year, but the day of the month then moves.
        monthly = dated and self._gaps(days_of).min() > 28
        yield from [TimeStep(1, "months")] * bool(monthly)
        yield TimeStep(1)
        if dated:
            days = days_of(self.pairs["time"].to_numpy(), self.kind)
            rows = np.bincount(days % 7, self.pairs["rows"].to_numpy())
            yield from [TimeStep(1, "months")] * (not monthly)
            yield TimeStep(1, "weeks")
            yield TimeStep(1, "weekdays", tuple(np.flatnonzero(2 * rows >= rows.max()).tolist()))

    def step(self) -> TimeStep:
        """The usual time between two rows of a unit, in the calendar where it is most usual."""
        if not len(rows := self._followed[-1]):
            within = f" within any {self.unit}" if self.unit else ""
            raise LinmodError(
                f"{quoted(self.time)} has only one value{within}, so no row is earlier than "
                "another. Check time= and unit=."
            )
        self._check_not_digits()
        found: dict[TimeStep, int] = {}
        for calendar in self._calendars():
            gaps = self._gaps(calendar.in_calendar)
            if gaps.all() and (size := _usual_step(gaps, rows)):
                found[calendar._replace(size=size)] = int(rows[np.isclose(gaps, size)].sum())
        if not found:
            raise LinmodError(
                f"The times in {quoted(self.time)} are not evenly spaced, so there is no step to "
                "go back by. Add a column that numbers the periods, and name that with time=."
            )
        return max(found, key=found.__getitem__)

    def _check_not_digits(self) -> None:
        """As numbers, 202101 does not follow 202012, nor 20021 the quarter 20014."""
        times, gaps = self.pairs["time"].to_numpy(), self._gaps(TimeStep(1).in_calendar)
        if self.kind != "number" or (times % 1).any() or gaps.max() < 7:
            return
        for pattern, (years, parts), most in (
            ("%Y%q", np.divmod(times, 10), 4),
            ("%Y%m", np.divmod(times, 100), 12),
            ("%G%V", np.divmod(times, 100), 53),
            ("%Y%m%d", np.divmod(times // 100, 100), 12),
        ):
            dated = ((years >= 1600) & (years < 3000) & (parts >= 1) & (parts <= most)).all()
            if dated and gaps.min() < gaps.max() and (np.ptp(years) or gaps.max() > 60):
                raise LinmodError(
                    f"{quoted(self.time)} holds dates as numbers, such as {times[0]:.0f}, whose "
                    f"steps are uneven. Read them as dates with {option('date_format', pattern)}."
                )


def _counted(pairs: pl.DataFrame) -> pl.DataFrame:
    return pairs.group_by("time", "next", maintain_order=True).sum()


def _usual_step(gaps: Floats, rows: Ints) -> float | None:
    """The commonest distance, where each stands for so many `rows`. None if the others stray."""
    gaps, places = np.unique(gaps, return_inverse=True)
    counts = np.bincount(places, rows)
    ends, last = np.cumsum(counts), np.searchsorted(gaps, gaps * _ALIKE, side="right") - 1
    alike = ends[last] - ends + counts
    most = int(np.argmax(alike))
    middle = ends[most] - counts[most] + alike[most] // 2
    size = float(gaps[np.searchsorted(ends, middle, side="right")])
    steps = np.round(gaps / size)
    whole = counts * ((steps > 0) & (np.abs(gaps / size - steps) < _NEAR))
    if whole.sum() / ends[-1] < _WHOLE_STEPS or whole @ (steps == 1) / ends[-1] < _SINGLE_STEPS:
        return None
    # Rounded twelfths are nearer to their mean, and days with summer time to their median.
    if size.is_integer() or last[most] == most:
        return size
    return float(f"{whole @ gaps / (whole @ steps):.12g}")


def _spelled(value: object) -> str:
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def with_lags(
    table: Table,
    lags: Collection[Earlier],
    time: str,
    unit: str | None,
    step: TimeStep | None = None,
) -> tuple[Table, Timeline]:
    """Without a `step`, it is the table's own."""
    names = list(dict.fromkeys([time, *filter(None, [unit]), *(one.column for one in lags)]))
    shares, label = table.shares if unit else 1, "Finding earlier rows"
    check_size(table.height // shares, len(names) + len(lags) + 6, "Finding the earlier rows")
    gather, backend = partial(_Units.of, time, unit, table.types[time].kind), table.backend
    key = partial(_column, unit) if unit else None
    units = table.changed(_placed).regrouped(names, key, gather, label)
    step = step or backend.reduce(_Units.spacing, units, merged, label, _step)
    task = partial(_Units.lagged, lags=(*lags,), step=step)
    added = backend.shuffle(task, units, len(table.partitions), _in_order, label)
    pairs = zip(table.partitions, added, strict=True)
    partitions = tuple(replace(one, load=partial(_beside, one, own)) for one, own in pairs)
    types = {**table.types, **{one.name: table.types[one.column] for one in lags}}
    table = replace(table, partitions=partitions, types=types)
    return table, Timeline(time, unit, step, (*lags,))


class _Units(NamedTuple):
    """All the rows of some units. Each came in a piece of its partition, and goes back there."""

    series: Series
    frame: pl.DataFrame
    places: list[Ints]  # of each piece's rows, in their partition

    @classmethod
    def of(cls, time: str, unit: str | None, kind: Kind, pieces: Sequence[Batch]) -> _Units:
        frame = pl.concat([piece.frame for piece in pieces])
        return cls(Series.of(frame, time, unit, kind), frame, [piece.rows for piece in pieces])

    def spacing(self) -> Any:
        return self.series.spacing()

    def lagged(self, lags: Sequence[Earlier], step: TimeStep) -> dict[int, Batch]:
        series, frame = self.series, self.frame
        periods, earlier = series.periods(step), {}
        for steps in {one.steps for one in lags}:
            found, rows = series.earlier(periods, steps), np.full(frame.height, -1)
            rows[series.order] = np.where(found < 0, -1, series.order[found])
            earlier[steps] = pl.Series(rows).replace(-1, None)
        added = pl.DataFrame(
            {one.name: frame[one.column].gather(earlier[one.steps]) for one in lags}
        )
        pairs = zip(itertools.accumulate(map(len, self.places)), self.places, strict=True)
        pieces = (Batch(added.slice(end - len(own), len(own)), own, "") for end, own in pairs)
        return dict(enumerate(pieces))


def _column(name: str, batch: Batch) -> pl.Series:
    return batch.frame.get_column(name)


def _placed(batch: Batch) -> Batch:
    return replace(batch, rows=np.arange(batch.size))


def _step(spacing: Spacing) -> Any:
    return spacing.step()


def _in_order(pieces: Sequence[Batch]) -> pl.DataFrame:
    frame = pl.concat([piece.frame for piece in pieces])
    return frame[np.argsort(np.concatenate([one.rows for one in pieces]))] if pieces[1:] else frame


def _beside(partition: Partition, columns: pl.DataFrame) -> Batch:
    batch = partition.read()
    return replace(batch, frame=batch.frame.with_columns(columns.get_columns()))
