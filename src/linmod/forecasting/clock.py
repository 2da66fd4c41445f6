"""The periods of a series: how they are counted, which come next, and what seasons they have."""

from __future__ import annotations

import numpy as np
import polars as pl

from linmod.arrays import Floats, Ints
from linmod.design.timeline import Series, TimeStep, days_of
from linmod.frozen import frozen
from linmod.io import Kind
from linmod.io.column_type import ColumnType
from linmod.io.dates import DAY
from linmod.io.description import shown
from linmod.transforms.calendar import PERIODS


@frozen
class Clock:
    kind: Kind
    step: TimeStep
    day: int = 0  # the usual one of the week or the month, from 0. Month ends have 30.
    zone: str | None = None

    @classmethod
    def of(cls, series: Series, step: TimeStep, read: ColumnType) -> Clock:
        zone = read.zone if read.zone and read.zone[0].isalpha() else "UTC"
        clock = cls(series.kind, step, 0, None if read.local or read.kind != "timestamp" else zone)
        if step.calendar not in ("weeks", "months"):
            return clock
        days = np.floor(clock._local(series.times)).astype(np.int64)
        usual = (days + 3) % 7
        if step.calendar == "months":
            dates = days.astype("datetime64[D]")
            months = dates.astype("datetime64[M]")
            usual = np.where(dates + 1 == months + 1, 30, (dates - months).astype(int))
        return cls(clock.kind, step, int(np.bincount(usual).argmax()), clock.zone)

    def between(self, start: Floats, end: Floats) -> Floats:
        """How many steps later the second times are."""
        later, earlier = (self.step.in_calendar(one, self.kind) for one in (end, start))
        return np.asarray((later - earlier) / self.step.size)

    def after(self, times: Floats, steps: Ints) -> Floats:
        """The calendar is that of the zone, so that midnight stays midnight in summer."""
        step = self.step
        if not step.calendar and (not self.zone or step.size % DAY):
            return np.asarray(times + steps * step.size)
        days, part = np.divmod(self._local(times), 1)
        dates, count = days.astype("datetime64[D]"), steps * int(step.size)
        if step.calendar == "months":
            months = dates.astype("datetime64[M]") + count
            ends = (months + 1).astype("datetime64[D]") - 1
            dates = np.minimum(months.astype("datetime64[D]") + self.day, ends)
        elif step.calendar == "weeks":
            dates = dates - (days.astype(int) + 3) % 7 + self.day + 7 * count
        elif step.calendar:
            lead = int(days_of(times[:1], self.kind)[0] - 3 - days[0])  # as the step counted them
            mask = [(day + lead) % 7 in step.weekdays for day in range(7)]
            dates = np.busday_offset(dates, count, "backward", mask)
        else:
            dates = dates + count // int(DAY)
        if self.kind == "date":
            return np.asarray(dates.astype(float) + part)
        local = dates.astype(float) * DAY + np.round(part * DAY, 3)
        moments = _moments(local).dt.replace_time_zone(
            self.zone, ambiguous="earliest", non_existent="null"
        )
        return np.where(moments.is_null(), times + steps * self.days * DAY, _seconds(moments))

    def _local(self, times: Floats) -> Floats:
        """The local times, in days since 1970."""
        if self.kind == "date":
            return times
        return _seconds(self.column(times).dt.replace_time_zone(None)) / DAY

    def column(self, times: Floats) -> pl.Series:
        """The times as a column of the type in which their owner gave them."""
        if self.kind == "number":
            return pl.Series(times).cast(pl.Float64 if (times % 1).any() else pl.Int64)
        if self.kind == "date":
            return pl.Series(np.floor(times)).cast(pl.Int32).cast(pl.Date)
        moments = _moments(times)
        return moments.dt.convert_time_zone(self.zone) if self.zone else moments

    def text(self, time: float) -> str:
        return f"{time:.15g}" if self.kind == "number" else str(shown(time, self.kind))

    @property
    def days(self) -> float:
        """The mean length of a step."""
        own = {"months": PERIODS["year"] / 12, "weeks": 7, None: 1 / DAY}
        unit = own.get(self.step.calendar) or 7 / len(self.step.weekdays)
        return self.step.size * (1 if self.kind == "date" and not self.step.calendar else unit)

    @property
    def seasons(self) -> dict[str, int]:
        """The steps in a day, a week and a year, where there are several. Numbers have none."""
        counts = {name: PERIODS[name] / self.days for name in ("day", "week", "year")}
        found = {
            name: round(count)
            for name, count in counts.items()
            if count > 1.9 and (name == "year" or abs(count - round(count)) < 1e-6)
        }
        return {} if self.kind == "number" else found

    @property
    def season(self) -> int:
        """The steps in the shortest; 1 if there is none."""
        return next(iter(self.seasons.values()), 1)

    @property
    def horizon(self) -> int:
        """How far ahead such a series is usually forecast."""
        return {1: 6, 4: 8, 5: 20, 7: 28, 52: 13}.get(self.season, min(max(self.season, 6), 48))


def _moments(seconds: Floats) -> pl.Series:
    return pl.Series(np.round(seconds * 1e6)).cast(pl.Int64).cast(pl.Datetime("us"))


def _seconds(moments: pl.Series) -> Floats:
    return np.asarray(moments.to_physical().cast(pl.Float64).to_numpy() / 1e6)
