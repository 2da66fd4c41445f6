"""Reads new rows for a model, and says how each batch of them becomes a frame of predictions."""

from collections.abc import Mapping, Sequence
from functools import partial

import polars as pl

from linmod.api.opening import Opener
from linmod.design import load_for
from linmod.estimators.model import LinearModel
from linmod.estimators.prediction import Interval, check_interval, prediction_frame
from linmod.evaluation.fit import Fit
from linmod.export.predictions import Maker
from linmod.io import Batch, ColumnRequest, Data, Table


def prepared(
    fit: Fit,
    opener: Opener,
    data: Data,
    interval: Interval | None,
    keep: bool | str | Sequence[str],
) -> tuple[Table, Maker]:
    if interval:
        check_interval(fit, interval)
    design = fit.design
    dataset = opener(data, design.sources, keep_blank=True)
    names = list(design.inputs)
    if (
        interval
        and interval.kind == "prediction"
        and design.weights
        and dataset.has(design.weights)
    ):
        names.append(design.weights)
    if isinstance(keep, bool):
        keep = dataset.header.names if keep else ()
    # No column's name starts with a space, so these cannot clash with the model's.
    copies = {f" {name}": name for name in ([keep] if isinstance(keep, str) else keep)}
    also = {alias: ColumnRequest(copy_of=name) for alias, name in copies.items()}
    table = load_for([design], dataset, names, also=also, observations=False)
    return table, partial(_frame, fit.portable, interval, copies)


def _frame(
    model: LinearModel, interval: Interval | None, copies: Mapping[str, str], batch: Batch
) -> pl.DataFrame:
    frame = prediction_frame(model, interval, batch)
    taken, kept = {*frame.columns, *copies.values()}, []
    for alias, name in copies.items():
        if name in frame.columns:
            while name in taken:
                name = f"input_{name}"
        kept.append(batch.frame.get_column(alias).alias(name))
    return pl.DataFrame([*kept, *frame.get_columns()])
