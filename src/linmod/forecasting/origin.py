"""Where a forecast starts: the last rows of each unit, and the error that it carries on."""

from __future__ import annotations

import operator
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from linmod import combinations, distributions
from linmod.arrays import Floats, Ints, Mask
from linmod.design import Design, Sample
from linmod.design.keys import Keys
from linmod.design.timeline import Series, check_size
from linmod.errors import LinmodError, quoted
from linmod.estimators.parts import Method
from linmod.forecasting.clock import Clock
from linmod.frozen import frozen, replace
from linmod.io import Batch, Table
from linmod.transforms.lags import Earlier, earlier_columns

MOST_ROWS = 1_000_000  # that a fit orders unasked, to find where its forecasts start


def response_column(design: Design) -> str:
    names = [name for name in design.terms.response.inputs if name not in design.lags]
    if len(names) != 1:
        raise LinmodError(
            f"A forecast is of one column, and {design.terms.response.text} is not. Compute the "
            "response as a column of the data."
        )
    return names[0]


def lags_of(design: Design) -> list[Earlier]:
    """The lagged columns that the design's terms use."""
    return list(earlier_columns((*design.terms.nodes, *design.terms.absorbed)).values())


def collected(table: Table, names: list[str]) -> pl.DataFrame:
    """Some columns of all the rows, in memory."""
    check_size(table.height, len(names) + 6, "A forecast")
    return pl.concat(table.map(partial(_columns, [*dict.fromkeys(names)]), "Finding the last rows"))


def _columns(names: list[str], batch: Batch) -> pl.DataFrame:
    return pl.DataFrame([batch.frame.get_column(name) for name in names])


def carried(errors: Floats, seen: Mask, persistence: float, gain: float, start: Floats) -> Floats:
    """What is expected of each period's error before it is seen, and of one more period's.

    The first axis is time. It is the forecast of an ARMA(1, 1) process.
    """
    states, gains = np.empty((len(errors) + 1, *errors.shape[1:])), gain * seen
    states[0] = start
    for at, error in enumerate(errors):
        states[at + 1] = persistence * states[at] + gains[at] * (error - states[at])
    return states


@frozen
class Discounted(Method):
    """The method of `auto` for a series: least squares in which old rows fade."""

    half_life: float  # in periods: the geometric mean over the recipes that were averaged

    name, kind, view = "auto", combinations.SERIES, "series_view:SeriesView"
    interval_note = (
        "Intervals come from the errors of forecasts from earlier origins. "
        "forecast widens them for later periods, and predict does not."
    )

    @property
    def notes(self) -> tuple[str, ...]:
        return (
            "auto chose the coefficients, so they have no p-values. They hold for the end of the "
            "series, and errors on the training rows apply them to the old rows too.",
        )


@frozen
class Carry:
    """Errors of the equation that last, and the width of the intervals that follows from them."""

    persistence: float  # the share of the carried error that is left a period later
    gain: float  # the share of each surprise that is added to it
    errors: Floats  # of each unit, for the period after its last
    spreads: Floats  # of each unit's surprises, beside those of all
    weights: tuple[float, ...]  # of the `shapes` in an error's variance
    horizon: int = 1  # up to which those were measured
    df: float = 1.0

    def shapes(self, horizon: int) -> Floats:
        """Three ways for a variance to go: level, growing by surprises, and by a wrong trend."""
        steps = np.arange(1.0, horizon + 1)
        effects = np.append(1.0, self.gain * self.persistence ** (steps[:-1] - 1))
        drift = steps * np.minimum(steps, self.horizon)
        return np.array([np.ones(horizon), np.cumsum(effects**2), drift])

    def sizes(self, horizon: int) -> Floats:
        """The standard deviation of a forecast's error, by unit and period."""
        shared = np.sqrt(np.array(self.weights) @ self.shapes(horizon))
        return np.asarray(self.spreads[:, None] * shared)

    def variance_of_mean(self, rows: int) -> float:
        """What lasting errors add to the variance of the mean error in the series' next rows.

        A surprise stays in its unit's later errors, and an error in the trend is in every unit's.
        """
        horizon = max(round(rows / len(self.errors)), 1)
        lasting = np.cumsum(self.gain * self.persistence ** np.arange(horizon)) / horizon
        surprises = self.weights[1] * (lasting @ lasting) / len(self.errors)
        return float(surprises + self.weights[2] * np.sqrt(self.shapes(horizon)[2]).mean() ** 2)

    def reach(self, horizon: int, level: float) -> Floats:
        """Half the width of each interval."""
        return distributions.t_quantile(level, self.df) * self.sizes(horizon)


@frozen(eq=False)
class Origin:
    """The end of a series. Its rows are in order of the unit and then of the time."""

    time: str
    unit: str | None
    clock: Clock
    rows: pl.DataFrame
    carry: Carry | None = None

    @classmethod
    def of(
        cls, table: Table, design: Design, time: str, unit: str | None, *, whole: bool = True
    ) -> Origin:
        """Put all the rows in order, or refuse a table that is no series.

        Unless it is wanted `whole`, only what `for_baselines` keeps leaves a cluster's workers.
        """
        response, read = response_column(design), table.types[time]
        names = [time, *filter(None, [unit]), response, *(one.column for one in lags_of(design))]
        check_size(table.height, len(names) + 6, "A forecast")

        def pieces(batch: Batch) -> Any:
            return [_columns([*dict.fromkeys(names)], batch)]

        def ordered(frames: list[pl.DataFrame]) -> Any:
            series = Series.of(frame := pl.concat(frames), time, unit, read.kind)
            step = design.timeline.step if design.timeline else series.step()
            series.periods(step)
            clock = Clock.of(series, step, read)
            found = cls(time, unit, clock, frame[series.order]).up_to(response)
            return found if whole else found.for_baselines(design)

        origin: Origin = table.reduce(pieces, operator.add, "Finding the last rows", ordered)
        return origin

    def up_to(self, response: str) -> Origin:
        """Drop the rows after each unit's last response, which are plans and not history."""
        known = pl.col(self.time).filter(pl.col(response).fill_nan(None).is_not_null()).max()
        last = known.over(self.unit) if self.unit else known
        if not (rows := self.rows.filter(pl.col(self.time) <= last)).height:
            raise LinmodError(f"No row has both {quoted(response)} and a time to start from.")
        return replace(self, rows=rows)

    def last(self, periods: int) -> Origin:
        """Keep only the rows of each unit's last periods."""
        ages = -self.place(self.rows)[1]
        return replace(self, rows=self.rows.filter(ages < max(periods, 1)))

    def for_baselines(self, design: Design) -> Origin:
        """Keep the rows that the design's lags need, and a season for the baselines."""
        return self.last(max([self.clock.season, *(one.steps for one in lags_of(design))]))

    def for_lags(self, design: Design) -> Origin:
        """Keep no more rows and columns than the design's lags need."""
        lags = lags_of(design)
        names = [self.time, *filter(None, [self.unit]), *(one.column for one in lags)]
        rows = self.last(max((one.steps for one in lags), default=1)).rows
        return replace(self, rows=pl.DataFrame([rows[name] for name in dict.fromkeys(names)]))

    @cached_property
    def ends(self) -> pl.DataFrame:
        """Each unit's last row."""
        if not self.unit:
            return self.rows[-1:]
        return self.rows.filter(self.rows[self.unit].is_last_distinct())

    @cached_property
    def behind(self) -> Ints:
        """By how many periods each unit ends before the last one does."""
        ends = self.ends[self.time].to_numpy()
        return np.round(self.clock.between(ends, ends.max(keepdims=True))).astype(np.intp)

    @property
    def longest_gap(self) -> int:
        """The most periods that a forecast steps over. A unit that lacks more has ended."""
        return int(self.behind[self.behind <= self.clock.horizon].max())

    def units_of(self, frame: pl.DataFrame) -> Ints:
        """The number of each row's unit, or -1 for one that the series does not have."""
        if not self.unit:
            return np.zeros(frame.height, dtype=np.intp)
        return Keys(self.ends[self.unit]).places(frame[self.unit])

    def place(self, frame: pl.DataFrame) -> tuple[Ints, Ints]:
        """Each row's unit, and its periods since that unit's last. No period is unit -1."""
        units, times = self.units_of(frame), frame[self.time].to_numpy()
        ends = self.ends[self.time].to_numpy()[units]
        steps = self.clock.between(ends, np.where(np.isfinite(times), times, ends))
        periods = np.round(np.clip(steps, -1e15, 1e15))
        placed = np.isfinite(times) & (np.abs(steps - periods) < 0.25)
        return np.where(placed, units, -1), periods.astype(np.intp)

    def grid(self, frame: pl.DataFrame, first: int, last: int) -> Ints:
        """The frame's row for each unit and each of these periods since its end; or -1."""
        check_size(self.ends.height, last - first + 1, "A forecast")
        (units, periods), rows = (
            self.place(frame),
            np.full((self.ends.height, last - first + 1), -1),
        )
        inside = np.flatnonzero((units >= 0) & (first <= periods) & (periods <= last))
        rows[units[inside], periods[inside] - first] = inside
        return rows

    def checked(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Other rows of the series, in order. It refuses a period that stands twice."""
        series = Series.of(frame, self.time, self.unit, self.clock.kind)
        series.periods(self.clock.step)
        return frame[series.order]


class History(NamedTuple):
    """The training rows as a series, with those that the fit drops."""

    rows: Table
    origin: Origin | None  # with all of them, if they were wanted whole
    no_origin: str = ""  # why there is none

    @classmethod
    def of(cls, rows: Table, sample: Sample, *, whole: bool) -> History:
        time, unit = str(sample.roles.time), sample.roles.unit_column
        if rows.height > MOST_ROWS:
            why = f"Over {MOST_ROWS:,} rows are not put in order. Give the last ones with history=."
            return cls(rows, None, why)
        try:
            unit = unit if unit != time else None
            return cls(rows, Origin.of(rows, sample.design, time, unit, whole=whole))
        except LinmodError as error:
            return cls(rows, None, str(error))


def taken(column: pl.Series, rows: Ints) -> pl.Series:
    """The cells of these rows, and null for a row of -1."""
    return column.gather(pl.Series(rows.ravel()).replace(-1, None))


def numbers_at(frame: pl.DataFrame, name: str, rows: Ints) -> Floats:
    """A column's numbers in these rows: NaN for a row of -1, and where there is no such column."""
    if name not in frame.columns:
        return np.full(rows.shape, np.nan)
    return np.append(frame[name].to_numpy(), np.nan)[rows]
