"""Opens the data of one call, on threads or on a cluster; and new rows for a model."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection, Iterator, Mapping, Sequence, Sized
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import polars as pl

from linmod.api.frames import beside_inputs
from linmod.backends import Backend
from linmod.design import load_for
from linmod.design.loading import Indexed
from linmod.errors import LinmodError, import_extra, without_password
from linmod.estimators.model import LinearModel
from linmod.estimators.prediction import Interval, check_interval, prediction_frame
from linmod.evaluation.fit import Fit
from linmod.export.predictions import Maker
from linmod.frozen import frozen
from linmod.io import (
    Batch,
    ColumnRequest,
    Data,
    Dataset,
    ReadOptions,
    Table,
    can_travel,
    open_dataset,
)
from linmod.io.dataset import check_layout_options, paths_of
from linmod.io.frames import package_of

# The address of a Dask scheduler, a distributed.Client, or None for this machine's threads.
Scheduler: TypeAlias = Any


@frozen
class Opener:
    options: ReadOptions
    cluster: Backend | None

    def __call__(
        self, data: Data, names: Collection[str], *, keep_blank: bool = False, alone: bool = True
    ) -> Dataset:
        backend = self.cluster if can_travel(data) else None
        if isinstance(data, Mapping):
            data = _as_columns(data)
        dataset = open_dataset(
            data, self.options, names, backend, keep_blank=keep_blank, alone=alone
        )
        if (
            "pandas" in package_of(data)
            and not backend
            and type(data.index).__name__ != "RangeIndex"
        ):
            return Indexed(**vars(dataset), index=data.index)
        return dataset

    def train_and_test(
        self, data: Data, test: Data, names: Collection[str], test_names: Collection[str]
    ) -> tuple[Dataset | None, Dataset | None]:
        """Either may be absent. An option for reading must apply to at least one."""
        both = data is not None and test is not None
        train, held = (
            None if one is None else self(one, columns, alone=not both)
            for one, columns in ((data, names), (test, test_names))
        )
        if train and held:
            check_layout_options(train, held)
        return train, held


def _as_columns(data: Mapping[str, Any]) -> Mapping[str, Any]:
    """A single value stands for a column that holds it in every row."""
    single = {name for name, one in data.items() if isinstance(one, str) or not np.iterable(one)}
    sizes = (
        len(one) for name, one in data.items() if name not in single and isinstance(one, Sized)
    )
    size = next(sizes, 1)
    return {name: [one] * size if name in single else one for name, one in data.items()}


@contextmanager
def opening(
    data: Data, scheduler: Scheduler, reading: Mapping[str, Any], known: ReadOptions | None = None
) -> Iterator[Opener]:
    """`known` are the options that a model kept from its training."""
    options = (known or ReadOptions()).updated(reading)
    if data is None:
        check_no_reading(scheduler, reading)
    follows_dask = "dask" in package_of(data) and "distributed" in sys.modules
    if scheduler is None and not follows_dask:
        yield Opener(options, None)
        return
    import_extra("distributed", "dask", "Running on a cluster")
    from linmod.backends import cluster

    if scheduler is None and (scheduler := cluster.default_client()) is None:
        yield Opener(options, None)
        return
    with cluster.connected(scheduler) as backend:
        yield Opener(options, backend)


def check_no_reading(scheduler: Scheduler, reading: Mapping[str, Any]) -> None:
    """Refuse options for reading in a call that was given no table."""
    for name, value in {"scheduler": scheduler, **reading}.items():
        if value is not None:
            raise LinmodError(f"{name}= is for reading a table, and none is given. Leave it out.")


def files_read(*tables: Data) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Every spelling of them that a message may hold; and their absolute paths."""
    files = [path for data in tables for path in paths_of(data)]
    given = [path for data in tables for path in _as_given(data)]
    return (*files, *given), tuple(map(os.path.abspath, files))


def _as_given(data: Data) -> list[str]:
    items = data if isinstance(data, list | tuple) else [data]
    return [
        without_password(os.fspath(item)) for item in items if isinstance(item, str | os.PathLike)
    ]


def rows_to_predict(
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
        and (weights := design.precision_weights)
        and dataset.has(weights)
    ):
        names.append(weights)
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
    kept = [batch.frame.get_column(alias).alias(name) for alias, name in copies.items()]
    return beside_inputs(kept, frame.get_columns())
