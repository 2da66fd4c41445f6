"""A first look at a table: means, spreads, quartiles and correlations, overall and by group."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import polars as pl

from linmod.arrays import Floats, Mask
from linmod.design.expressions import Grouping, Span
from linmod.design.subset import in_subset, marked
from linmod.evaluation.inputs import InputTally
from linmod.frozen import frozen, replace
from linmod.io.batch import Batch
from linmod.io.column_type import ColumnRequest
from linmod.io.dataset import Dataset
from linmod.io.description import (
    ColumnDescription,
    Correlations,
    Description,
    GroupDescription,
    described_columns,
    with_distinct_names,
)
from linmod.merging import merged
from linmod.resampling.groups import seeded_share

MOST_CORRELATED = 30
_MOST_GROUPS = _MOST_COUNTED = 20
_MOST_CELLS = 5_000_000  # that quartiles and correlations come from
_PLOTTED_ROWS = 2_000


@frozen
class _Described:
    """The figures of some rows."""

    n: int
    inputs: InputTally
    sample: list[pl.DataFrame]


_ByGroup = dict[str, tuple[_Described, Span]]


def describe(dataset: Dataset, columns: Sequence[str], by: str | None) -> Description:
    """A column that a fit would refuse is described as text, with the reason."""
    dataset = with_distinct_names(dataset)
    names = list(dict.fromkeys([*(columns or dataset.header.names), *filter(None, [by])]))
    table = dataset.load(dict.fromkeys(names, ColumnRequest(tolerant=True)), observations=False)
    table = in_subset(marked(table, dataset))
    read = described_columns(table)
    shown = [read[name] for name in names if name != by]
    numbers = [one.name for one in shown if one.type in ("number", "logical")]
    factors = [one.name for one in shown if 0 < (one.n_levels or 0) <= _MOST_COUNTED]
    coarser = "Name a column of fewer groups."
    grouping = replace(Grouping.of(by, table), most=_MOST_GROUPS, way_out=coarser)
    share = _MOST_CELLS / max(table.height * len(numbers), 1)
    task = partial(_groups, grouping, numbers, factors, share)
    whole, found = _Described(0, InputTally({}, {}), [pl.DataFrame()]), _ByGroup()
    if table.height:
        whole, found = table.reduce(task, merged, "Describing")
    sample, notes = pl.concat(whole.sample), list(table.notes)
    if share < 1:
        notes.append(
            f"Quartiles and correlations come from a seeded sample of {sample.height:,} rows."
        )
    varying = [
        name for name in numbers if sample.height and sample[name].drop_nans().n_unique() > 1
    ]
    if len(varying) > MOST_CORRELATED:
        notes.append(
            f"Correlations are of the first {MOST_CORRELATED} numbers. Choose with columns=."
        )
    varying = varying[:MOST_CORRELATED]
    groups = tuple(
        GroupDescription(label, rows.n, _with_figures(shown, rows, True))
        for label, rows in grouping.listed(found).items()
    )
    plotted = sample.select(*varying, *filter(None, [by])) if varying else pl.DataFrame()
    return Description(
        dataset.name,
        table.height,
        _with_figures([read[name] for name in names], whole, False),
        tuple(notes),
        _correlations(sample, varying),
        by,
        groups,
        plotted.sample(min(plotted.height, _PLOTTED_ROWS), seed=0),
    )


def _groups(
    grouping: Grouping, numbers: Sequence[str], factors: Sequence[str], share: float, batch: Batch
) -> tuple[_Described, _ByGroup]:
    """The figures of all the batch's rows, and of each group's."""
    frame = pl.DataFrame({name: batch.numbers(name) for name in numbers})
    if by := grouping.text:
        frame = pl.DataFrame([*frame, grouping.labels(batch).rename(by)])
    sampled, places = seeded_share(batch, share), np.arange(batch.size)

    def of(own: Mask) -> _Described:
        sample = frame.filter(own & sampled) if frame.width else frame
        rows = batch.filter(own)
        labels = {name: rows.frame.get_column(name) for name in factors}
        return _Described(rows.size, InputTally.of_columns(numbers, labels, rows), [sample])

    groups = grouping.groups(batch) if by else ()
    each = {label: (of(np.isin(places, rows)), span) for label, rows, span in groups}
    return of(np.ones(batch.size, dtype=bool)), each


def _with_figures(
    columns: Sequence[ColumnDescription], rows: _Described, of_group: bool
) -> tuple[ColumnDescription, ...]:
    sample, found = pl.concat(rows.sample), []
    for column in columns:
        present = None
        if column.name in rows.inputs.moments:
            present, mean, squares = rows.inputs.moments[column.name]
            values = sample[column.name].to_numpy()
            values = values[np.isfinite(values)]
            column = replace(
                column,
                mean=mean if present else math.nan,
                sd=math.sqrt(squares / (present - 1)) if present > 1 else math.nan,
                quartiles=tuple(np.quantile(values, [0.25, 0.5, 0.75]).tolist())
                if len(values)
                else None,
            )
        elif (counts := rows.inputs.counts.get(column.name)) is not None:
            present = counts.total()
            column = replace(column, counts={level: counts[level] for level in column.levels or ()})
        if not of_group:
            found.append(column)
        elif present is not None:  # whose other figures were the whole table's
            found.append(
                replace(column, missing=rows.n - present, minimum=None, maximum=None, first=())
            )
    return tuple(found)


def _correlations(sample: pl.DataFrame, names: Sequence[str]) -> Correlations:
    values = np.reshape([sample[name].to_numpy() for name in names], (len(names), sample.height))
    known = np.isfinite(values)
    with np.errstate(all="ignore"):
        tables = (
            [np.atleast_2d(np.corrcoef(one)) for one in (values, _ranked(values))]
            if names
            else [np.empty((0, 0))] * 2
        )
        for a, b in itertools.combinations_with_replacement(range(len(names)), 2):
            if not (both := known[a] & known[b]).all():
                pair = values[[a, b]][:, both]
                for table, one in zip(tables, (pair, _ranked(pair)), strict=True):
                    table[a, b] = table[b, a] = np.corrcoef(one)[0, 1] if both.sum() > 1 else np.nan
    return Correlations(tuple(names), *(table.tolist() for table in tables))


def _ranked(values: Floats) -> Floats:
    return np.reshape([pl.Series(row).rank().to_numpy() for row in values], values.shape)
