"""Runs of time, each predicted from the earlier ones alone. The first third only trains."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from linmod import seeded
from linmod.arrays import Floats, Ints
from linmod.errors import TooFewRows
from linmod.io import Batch, Table
from linmod.resampling.groups import cuts_of
from linmod.resampling.splitters.splitter import Splitter

_MOST_SORTED = 5_000_000  # times; past this, the cuts come from a seeded sample of as many


def sorted_times(table: Table, column: str) -> Floats:
    task = partial(_times, column, _MOST_SORTED / table.height)
    return np.sort(np.concatenate(list(table.map(task, "Ordering"))))


def _times(column: str, share: float, batch: Batch) -> Floats:
    times = batch.numbers(column)
    if share < 1:
        times = times[seeded.uniform(batch.start + np.arange(batch.size), 0) < share]
    return times[~np.isnan(times)]


@dataclass(frozen=True)
class ForwardInTime(Splitter):
    column: str
    cuts: Floats

    @classmethod
    def of(cls, table: Table, column: str, count: int) -> ForwardInTime:
        """Rows of one time share a fold, so few distinct times make fewer folds than `count`."""
        cuts = cuts_of(sorted_times(table, column), count + count // 2)
        if len(cuts) < 2:
            raise TooFewRows(
                f"Validating forward in time needs three runs of rows, and {column} has too few "
                "distinct values for that. Use holdout= or test=."
            )
        return cls(column, cuts)

    @property
    def labels(self) -> list[str]:
        count = len(self.cuts) + 1
        return [str(max(number + 1 - _only_training(count), 0)) for number in range(count)]

    @property
    def description(self) -> str:
        count = len(self.cuts) + 1
        return f"{count - _only_training(count):,} folds forward in time by {self.column}"

    def folds(self, batch: Batch) -> Ints:
        return np.searchsorted(self.cuts, batch.numbers(self.column), side="right")

    def training(self, fold: int, folds: Sequence[int]) -> Sequence[int]:
        earlier = [other for other in folds if other < fold]
        return earlier if len(earlier) >= _only_training(len(folds)) else []


def _only_training(count: int) -> int:
    return max(count // 3, 1)
