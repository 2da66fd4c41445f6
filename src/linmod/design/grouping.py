"""Rows in memory, sorted by a column, so that each of its values has a table."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
import polars as pl

from linmod.arrays import Ints
from linmod.backends import Threads
from linmod.design.keys import Keys
from linmod.design.timeline import check_size
from linmod.formula.nodes import Name
from linmod.frozen import frozen, replace
from linmod.io import Batch, Table
from linmod.io.table import Partition, numbered
from linmod.transforms import Evaluator
from linmod.transforms.levels import ordered


def grouped(table: Table, by: str, *, together: bool = False) -> Sequence[GroupedRows]:
    """Each group is whole in one of these. On a cluster they stay on the workers."""
    shares = 1 if together else table.shares
    check_size(table.height // shares, len(table.types) + 2, "Fitting each group")
    bare, numbers = without_rows(table), [one.source for one in table.partitions]
    gather = partial(GroupedRows.of, bare, by, numbers)
    key = None if together else partial(labels_of, bare, by)
    return table.regrouped(list(table.types), key, gather, "Reading rows")


def without_rows(table: Table) -> Table:
    return replace(table, partitions=(), backend=Threads(1))


def labels_of(table: Table, by: str, batch: Batch) -> pl.Series:
    return Evaluator(batch, {by: table.types[by].kind}, {}).label(Name(by))


def in_order(table: Table, by: str, labels: Iterable[str]) -> list[str]:
    return ordered(labels, table.types[by].declared or ())


@frozen
class GroupedRows:
    labels: Sequence[str]  # in the order of a factor's levels
    ends: Ints  # group g has the rows from ends[g] up to ends[g + 1]
    _table: Table  # without partitions
    _frame: pl.DataFrame
    _rows: Ints
    _sources: Ints
    _files: dict[int, str]

    @classmethod
    def of(
        cls, bare: Table, by: str, numbers: Sequence[int], batches: Sequence[Batch]
    ) -> GroupedRows:
        """`numbers` tells each batch's source."""
        frame = pl.concat([batch.frame for batch in batches])
        rows = np.concatenate([batch.rows for batch in batches])
        sources = np.repeat(numbers, [batch.size for batch in batches])
        # A group's rows mostly stand together, so each run of them is looked up once.
        lengths, cells = labels_of(bare, by, Batch(frame, rows, "")).rle().struct.unnest()
        labels = in_order(bare, by, cells.drop_nulls().unique().to_list())
        codes = Keys(pl.Series(labels, dtype=pl.String)).places(cells) + 1
        codes = np.repeat(codes, lengths.to_numpy())
        if (np.diff(codes) < 0).any():
            order = np.argsort(codes.astype(np.min_scalar_type(len(labels))), kind="stable")
            frame, rows, sources = frame[order], rows[order], sources[order]
        ends = np.cumsum(np.bincount(codes, minlength=1))
        files = {number: batch.file for number, batch in zip(numbers, batches, strict=True)}
        return cls(labels, ends, bare, frame, rows, sources, files)

    def table(self, group: int) -> Table:
        """Each row still knows its file and line."""
        start, stop = self.ends[group : group + 2].tolist()
        turns = start + 1 + np.flatnonzero(np.diff(self._sources[start:stop]))
        return self._cut([start, *turns.tolist(), stop])

    def run(self, groups: range) -> Table:
        """Some groups as one partition, in which a row's number is that of its group among them."""
        ends = self.ends[groups.start : groups.stop + 1]
        frame = self._frame[int(ends[0]) : int(ends[-1])]
        load = partial(Batch, frame, np.repeat(np.arange(len(groups)), np.diff(ends)), "")
        return replace(self._table, partitions=(Partition(load, frame.height, 0),))

    def _cut(self, ends: Sequence[int]) -> Table:
        partitions = []
        for start, stop in itertools.pairwise(ends):
            source, rows = int(self._sources[start]), self._rows[start:stop]
            load = partial(Batch, self._frame[start:stop], rows, self._files[source])
            partitions.append(Partition(load, stop - start, source))
        return replace(self._table, partitions=numbered(partitions))
