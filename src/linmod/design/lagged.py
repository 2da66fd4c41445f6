"""Adds to a table the columns that lag() and diff() stand for, by one join on unit and time."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl

from linmod.design.timeline import Series, Timeline, TimeStep, check_size
from linmod.io import Batch, Table
from linmod.io.table import Partition
from linmod.transforms.lags import Earlier


def with_lags(
    table: Table,
    lags: Collection[Earlier],
    time: str,
    unit: str | None,
    step: TimeStep | None = None,
) -> tuple[Table, Timeline]:
    """Without a `step`, it is the table's own."""
    names = list(dict.fromkeys([time, *filter(None, [unit]), *(one.column for one in lags)]))
    check_size(table.height, len(names) + len(lags) + 6, "Finding the earlier rows")
    frame = pl.concat(table.map(partial(_columns, names), "Finding earlier rows"))
    series = Series.of(frame, time, unit, table.types[time].kind)
    step = step or series.step()
    periods, places = series.periods(step), {}
    for steps in {one.steps for one in lags}:
        found, rows = series.earlier(periods, steps), np.full(frame.height, -1)
        rows[series.order] = np.where(found < 0, -1, series.order[found])
        places[steps] = pl.Series(rows).replace(-1, None)
    added = pl.DataFrame({one.name: frame[one.column].gather(places[one.steps]) for one in lags})
    partitions = tuple(
        replace(one, load=partial(_beside, one, added.slice(one.start, one.height)))
        for one in table.partitions
    )
    types = {**table.types, **{one.name: table.types[one.column] for one in lags}}
    table = replace(table, partitions=partitions, types=types)
    return table, Timeline(time, unit, step, (*lags,))


def _columns(names: Sequence[str], batch: Batch) -> pl.DataFrame:
    return pl.DataFrame([batch.frame.get_column(name) for name in names])


def _beside(partition: Partition, columns: pl.DataFrame) -> Batch:
    batch = partition.read()
    return replace(batch, frame=batch.frame.with_columns(columns.get_columns()))
