"""Some rows of a table, and where they stand in their file."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from linmod.arrays import Floats, Ints, Mask
from linmod.errors import listing
from linmod.frozen import frozen, replace


def place(file: str, row: int) -> str:
    return f"row {row} of {file}" if file else f"row {row}"


def places(rows: Sequence[tuple[str, int, str]], count: int) -> str:
    """The first few of `count` rows, each as (file, row, remark). One file is named once."""
    shown = rows[:5]
    files = {file for file, _, _ in shown}
    shared = files.pop() if len(files) == 1 and len(shown) > 1 else ""
    named = [place("" if shared else file, row) + remark for file, row, remark in shown]
    more = [f"{count - len(shown):,} more"] * (count > len(shown))
    return listing(named + more) + f" in {shared}" * bool(shared)


@frozen
class Batch:
    frame: pl.DataFrame
    rows: Ints  # as an editor or a spreadsheet counts them; in a frame, from 1
    file: str  # empty for a frame
    notes: tuple[str, ...] = ()  # on what was passed over
    partition: int = 0
    start: int = 0  # how many of the table's rows come before these

    @classmethod
    def of_row(cls, numbers: Mapping[str, Any], labels: Mapping[str, Any]) -> Batch:
        """For coding alone: its numbers are in no frame, which would take longer than that."""
        batch = cls(pl.DataFrame(labels), np.ones(1, dtype=np.intp), "")
        batch._numbers.update(
            zip(numbers, np.array([*numbers.values()], float)[:, None], strict=True)
        )
        return batch

    @property
    def size(self) -> int:
        return len(self.rows)

    def where(self, index: int) -> str:
        return place(self.file, int(self.rows[index]))

    def numbers(self, column: str) -> Floats:
        """NaN where missing. Dates count days since 1970, and TRUE is 1."""
        if column not in self._numbers:
            values = self.frame.get_column(column).to_numpy()
            self._numbers[column] = values.astype(float, copy=False)
        return self._numbers[column]

    @cached_property
    def _numbers(self) -> dict[str, Floats]:
        return {}

    def missing(self, column: str) -> Mask | None:
        """None where nothing is missing."""
        if column in self._numbers or (series := self.frame.get_column(column)).dtype.is_float():
            values = self.numbers(column)
            return np.isnan(values) if self.size and math.isnan(values.min()) else None
        return series.is_null().to_numpy() if series.null_count() else None

    def slice(self, start: int, size: int) -> Batch:
        if not start and size >= self.size:
            return self
        frame, rows = self.frame.slice(start, size), self.rows[start : start + size]
        return replace(self, frame=frame, rows=rows, start=self.start + start)

    def filter(self, keep: Mask) -> Batch:
        if keep.all():
            return self
        frame = self.frame.filter(keep) if self.frame.width else self.frame
        return replace(self, frame=frame, rows=self.rows[keep])
