"""What was read: a line per column, as R's str gives it; and the records of its statistics."""

from __future__ import annotations

import datetime
import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import field
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from linmod.frozen import frozen, replace
from linmod.io.batch import Batch
from linmod.io.column_type import ColumnType, Kind
from linmod.io.dataset import Dataset
from linmod.io.dates import DAY
from linmod.io.source import Header
from linmod.io.table import Table
from linmod.merging import merged
from linmod.result import Result, in_render

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_FIRST = 5
_MOST_LEVELS = 10_000
_SHOWN_LEVELS = 50

Value = float | str | None


@frozen
class ColumnDescription:
    name: str
    type: str
    missing: int
    minimum: Value
    maximum: Value
    n_levels: int | None  # None also where there are more than _MOST_LEVELS
    levels: tuple[str, ...] | None
    first: tuple[Value, ...]
    problem: str | None
    mean: float = math.nan
    sd: float = math.nan
    quartiles: tuple[float, ...] | None = None
    counts: Mapping[str, int] | None = None  # of each level, where those are few


@frozen
class Correlations(Result):
    """Each pair's, over the rows that have both."""

    _view = "table_view:correlations"

    names: tuple[str, ...]
    pearson: list[list[float]]
    spearman: list[list[float]]


@frozen
class GroupDescription:
    group: str
    n: int
    columns: tuple[ColumnDescription, ...]


@frozen
class Description(Result):
    """What was read from a table, a line per column."""

    _view = "table_view:description"

    source: str
    n: int
    columns: tuple[ColumnDescription, ...]
    notes: tuple[str, ...]
    correlations: Correlations
    by: str | None
    groups: tuple[GroupDescription, ...]
    _sample: pl.DataFrame = field(compare=False)  # some rows of the numbers, and of `by`

    def plot(self) -> Figure:
        """A scatterplot matrix of the first few numbers, with a colour for each group."""
        figure: Figure = in_render("table_plots:scatterplot_matrix")(self._sample, self.by)
        return figure


@frozen
class _ColumnTally:
    missing: int
    low: float
    high: float
    levels: frozenset[str]
    first: tuple[Value, ...]

    def merge(self, other: _ColumnTally) -> _ColumnTally:
        return _ColumnTally(
            self.missing + other.missing,
            min(self.low, other.low),
            max(self.high, other.high),
            self.levels if len(self.levels) > _MOST_LEVELS else self.levels | other.levels,
            (self.first + other.first)[:_FIRST],
        )


def with_distinct_names(dataset: Dataset) -> Dataset:
    sources = tuple(replace(one, header=_distinct(one.header)) for one in dataset.sources)
    return replace(dataset, sources=sources)


def described_columns(table: Table) -> dict[str, ColumnDescription]:
    tallies = table.reduce(partial(_tally, table.types), merged, "Describing")
    return {name: _column(name, read, tallies[name]) for name, read in table.types.items()}


def _distinct(header: Header) -> Header:
    seen: Counter[str] = Counter()
    names = []
    for name in header.names:
        names.append(f"{name} (again, {seen[name]})" if seen[name] else name)
        seen[name] += 1
    return replace(header, names=tuple(names))


def _tally(types: Mapping[str, ColumnType], batch: Batch) -> dict[str, _ColumnTally]:
    tallies = {}
    for name, read in types.items():
        cells = batch.frame.get_column(name)
        if read.kind == "text":
            levels = frozenset(cells.drop_nulls().unique().head(_MOST_LEVELS + 1))
            first = tuple(cells.head(_FIRST))
            tallies[name] = _ColumnTally(cells.null_count(), np.inf, -np.inf, levels, first)
        else:
            values = batch.numbers(name)
            present = values[~np.isnan(values)]
            low, high = present.min(initial=np.inf), present.max(initial=-np.inf)
            first = tuple(shown(value, read.kind) for value in values[:_FIRST])
            tallies[name] = _ColumnTally(len(values) - len(present), low, high, frozenset(), first)
    return tallies


def shown(value: float, kind: Kind) -> Value:
    """A value as its owner knows it: a date as a date."""
    if not np.isfinite(value):
        return None if np.isnan(value) else str(value)
    if kind == "logical":
        return "TRUE" if value else "FALSE"
    seconds = value * DAY if kind == "date" else value
    if kind == "number" or not -6e10 < seconds < 2.5e11:  # the years 1 to 9999
        return float(value)
    moment = datetime.datetime(1970, 1, 1) + datetime.timedelta(seconds=float(seconds))
    return moment.date().isoformat() if kind == "date" else moment.isoformat(" ")


def _column(name: str, read: ColumnType, tally: _ColumnTally) -> ColumnDescription:
    ranged, counted = tally.low <= tally.high, 0 < len(tally.levels) <= _MOST_LEVELS
    levels = [level for level in read.declared or () if level in tally.levels]
    levels += sorted(
        tally.levels.difference(levels), key=lambda text: (text.casefold(), text.swapcase())
    )
    kind = "identifier" if read.identifier else "text" if read.problem else "factor"
    return ColumnDescription(
        name=name,
        type=kind if read.kind == "text" else read.kind if ranged else "empty",
        missing=tally.missing,
        minimum=shown(tally.low, read.kind) if ranged else None,
        maximum=shown(tally.high, read.kind) if ranged else None,
        n_levels=len(levels) if counted else None,
        levels=tuple(levels[:_SHOWN_LEVELS]) if counted else None,
        first=tally.first,
        problem=read.problem,
    )
