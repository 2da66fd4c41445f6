"""A table whose columns are typed, in partitions that a pass can map over."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import field
from functools import partial
from typing import TypeVar

import numpy as np
import polars as pl

from linmod.arrays import Floats, Mask
from linmod.backends import Backend
from linmod.frozen import frozen, replace
from linmod.io.batch import Batch
from linmod.io.column_type import ColumnType
from linmod.io.options import ReadOptions, Unit
from linmod.io.source import partition_rows

R = TypeVar("R")

HELD_CELLS = 50_000_000
_FEWEST_SHARES, _SHARE_ROWS = 64, 2**22


@frozen
class Partition:
    load: Callable[[], Batch]
    height: int
    source: int  # which of the files
    index: int = 0
    start: int = 0

    def read(self) -> Batch:
        batch = self.load()  # one that is kept also keeps the numbers that were made of it
        same = (batch.partition, batch.start) == (self.index, self.start)
        return batch if same else replace(batch, partition=self.index, start=self.start)


def numbered(partitions: Sequence[Partition]) -> tuple[Partition, ...]:
    starts = itertools.accumulate((partition.height for partition in partitions), initial=0)
    pairs = enumerate(zip(partitions, starts, strict=False))
    return tuple(
        replace(partition, index=index, start=start) for index, (partition, start) in pairs
    )


@frozen
class Table:
    name: str  # for messages
    partitions: tuple[Partition, ...]
    types: Mapping[str, ColumnType]
    backend: Backend
    options: ReadOptions
    notes: tuple[str, ...]
    n_files: int = 0
    headers: Mapping[str, str] = field(default_factory=dict)  # where a name is written otherwise
    sample: Mapping[str, Floats] = field(default_factory=dict)  # of each column of numbers
    piece_rows: int | None = None  # the most that `reduce` gives its task at once

    @property
    def height(self) -> int:
        return sum(partition.height for partition in self.partitions)

    @property
    def lasting_options(self) -> ReadOptions:
        """What a model keeps of how this table was read, to read new data alike."""
        comma = any(column.decimal == "," for column in self.types.values())
        return self.options.lasting(decimal_comma=comma, units=self.units)

    @property
    def units(self) -> list[Unit]:
        sizes = np.abs(np.array(list(self.sample.values()), ndmin=2))
        largest = sizes.max(axis=1, initial=0, where=np.isfinite(sizes)).tolist()
        return [Unit(n, self.types[n].unit, x) for n, x in zip(self.sample, largest, strict=False)]

    def map(self, task: Callable[[Batch], R], label: str) -> Iterator[R]:
        return self.backend.map(partial(_on_partition, task), self.partitions, label)

    def reduce(
        self,
        task: Callable[[Batch], R],
        merge: Callable[[R, R], R],
        label: str,
        finish: Callable[[R], R] | None = None,
    ) -> R:
        if self.piece_rows:
            task = partial(_in_pieces, task, merge, self.piece_rows)
        task_of = partial(_on_partition, task)
        return self.backend.reduce(task_of, self.partitions, merge, label, finish)

    def fold(
        self,
        task: Callable[[Iterator[Batch]], R],
        merge: Callable[[R, R], R],
        label: str,
        rows: int,
        finish: Callable[[R], R] | None = None,
    ) -> R:
        """For results that are too large to make for each batch: a task gets about so many rows."""
        runs = itertools.groupby(self.partitions, lambda one: one.start // max(rows, 1))
        items = [tuple(run) for _, run in runs]
        return self.backend.reduce(partial(_on_run, task), items, merge, label, finish)

    @property
    def shares(self) -> int:
        """How many `regrouped` makes. Each partition sends to each, so they must not be many."""
        most = max(_FEWEST_SHARES, self.height // _SHARE_ROWS)
        return 1 if self.backend.local else min(len(self.partitions), most)

    def regrouped(
        self,
        names: Sequence[str],
        key: Callable[[Batch], pl.Series] | None,
        gather: Callable[[list[Batch]], R],
        label: str,
    ) -> Sequence[R]:
        """Some columns in shares, each with all the rows of some keys, gathered from every batch.

        On a cluster they stay on the workers, and these are stand-ins for a task's item.
        """
        count = self.shares if key else 1
        task = partial(_on_partition, partial(_dealt, names, key, count))
        return self.backend.shuffle(task, self.partitions, count, gather, label)

    def can_hold(self, columns: int) -> bool:
        """Whether so many columns of its rows are few enough to keep, to spare later passes."""
        return self.backend.local and self.height * columns <= HELD_CELLS

    def for_width(self, columns: int) -> Table:
        """For passes that turn each row into far more numbers than the table has."""
        return replace(self, piece_rows=partition_rows(columns))

    def holding(self, batches: Iterable[Batch]) -> Table:
        """With these in place of reading each partition again."""
        pairs = zip(self.partitions, batches, strict=True)
        held = (replace(one, load=partial(replace, batch)) for one, batch in pairs)
        return replace(self, partitions=tuple(held))

    def changed(self, change: Callable[[Batch], Batch]) -> Table:
        """The same rows, each batch changed as it is read."""
        partitions = (replace(one, load=partial(_changed, one, change)) for one in self.partitions)
        return replace(self, partitions=tuple(partitions))

    def locate(self, condition: pl.Expr) -> str:
        """Where the first row stands that meets the condition, for a message."""
        places = self.map(partial(_first, condition), "Finding the row")
        return next((where for where in places if where), self.name)

    def where(self, keep: Callable[[Batch], Mask]) -> Table:
        """The rows that `keep` marks. It takes a pass to count them."""
        return self.filter(keep, list(self.map(partial(_count, keep), "Checking rows")))

    def filter(self, keep: Callable[[Batch], Mask], heights: Sequence[int]) -> Table:
        """The rows that `keep` marks, of which each partition is known to have `heights`."""
        partitions = [
            partition
            if height == partition.height
            else replace(partition, load=partial(_filtered, partition, keep), height=height)
            for partition, height in zip(self.partitions, heights, strict=True)
            if height
        ]
        return replace(self, partitions=numbered(partitions))


def _on_partition(task: Callable[[Batch], R], partition: Partition) -> R:
    with np.errstate(all="ignore"):  # what is not finite is found and named, not warned of
        return task(partition.read())


def _on_run(task: Callable[[Iterator[Batch]], R], partitions: Sequence[Partition]) -> R:
    with np.errstate(all="ignore"):
        return task(map(Partition.read, partitions))


def _in_pieces(
    task: Callable[[Batch], R], merge: Callable[[R, R], R], rows: int, batch: Batch
) -> R:
    pieces = (batch.slice(start, rows) for start in range(0, batch.size or 1, rows))
    return functools.reduce(merge, map(task, pieces))


def _dealt(
    names: Sequence[str], key: Callable[[Batch], pl.Series] | None, count: int, batch: Batch
) -> dict[int, Batch]:
    """Every share gets a batch, if only an empty one."""
    frame = pl.DataFrame([batch.frame.get_column(name) for name in names])
    if not key or count == 1:
        return {0: replace(batch, frame=frame)}
    # Dask goes by this hash too. Unlike that of Polars, it is the same in every version.
    from pandas.util import hash_array  # type: ignore[import-untyped]

    cells = key(batch)
    keys = cells.to_numpy() + 0.0 if cells.dtype.is_float() else cells.to_numpy()  # -0 is 0
    shares = (hash_array(keys) % np.uint64(count)).astype(np.intp)
    ends = np.cumsum(np.bincount(shares, minlength=count))[:-1]
    dealt = enumerate(np.split(np.argsort(shares, kind="stable"), ends))
    return {at: replace(batch, frame=frame[rows], rows=batch.rows[rows]) for at, rows in dealt}


def _first(condition: pl.Expr, batch: Batch) -> str | None:
    found = batch.frame.select(condition).to_series().arg_true()
    return batch.where(found[0]) if len(found) else None


def _count(keep: Callable[[Batch], Mask], batch: Batch) -> int:
    return int(keep(batch).sum())


def _filtered(partition: Partition, keep: Callable[[Batch], Mask]) -> Batch:
    batch = partition.read()
    return batch.filter(keep(batch))


def _changed(partition: Partition, change: Callable[[Batch], Batch]) -> Batch:
    return change(partition.read())
