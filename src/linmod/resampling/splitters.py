"""Ways to cut rows into folds, and to hold some out.

`Splitter` says what a way offers, and `Folds` chooses one.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from numbers import Real
from typing import Protocol

import numpy as np
import polars as pl

from linmod import limits, seeded
from linmod.arrays import Floats, Ints, Mask
from linmod.design import Plan, Sample
from linmod.design.sample import Holdout
from linmod.design.timeline import Series
from linmod.design.variables import Factor
from linmod.errors import LinmodError, TooFewRows, check_count, check_share, option, quoted
from linmod.formula.nodes import Name
from linmod.frozen import frozen, replace
from linmod.io import Batch, Kind, Table
from linmod.resampling.groups import Groups, cuts_of, hashes, row_columns, share_of_copies
from linmod.transforms import Evaluator

_MOST_SORTED = 5_000_000  # times; past this, the cuts come from a seeded sample of as many

LOO = "loo"
_STREAM = 2**64  # another than the folds', which deal the remaining rows with the same seed


class Splitter(Protocol):
    @property
    def labels(self) -> Sequence[str]:
        """A name for each fold."""

    @property
    def description(self) -> str:
        """Such as "10 folds, seed 0"."""

    def folds(self, batch: Batch) -> Ints:
        """Each row's fold. It must not depend on how the rows are batched."""

    def training(self, fold: int, folds: Sequence[int]) -> Sequence[int]:
        """Those of `folds` that may predict this one. A fold that has none is not predicted."""
        return [other for other in folds if other != fold]

    def trainings(self, folds: Sequence[int]) -> dict[int, tuple[int, ...]]:
        """Each of these folds that others of them can predict, with those others."""
        return {fold: train for fold in folds if (train := tuple(self.training(fold, folds)))}


@frozen
class AtRandom(Splitter):
    count: int
    seed: int

    @property
    def labels(self) -> list[str]:
        return [str(number + 1) for number in range(self.count)]

    @property
    def description(self) -> str:
        return f"{self.count:,} folds, seed {self.seed}"

    def folds(self, batch: Batch) -> Ints:
        return seeded.folds(batch.start, batch.size, self.count, self.seed)


class LeaveOneOut(AtRandom):
    @property
    def description(self) -> str:
        return "leave-one-out"


@frozen
class ByColumn(Splitter):
    column: str
    values: tuple[str, ...]
    kinds: Mapping[str, Kind]

    @classmethod
    def of(cls, column: str, sample: Sample, unit: str | None) -> ByColumn:
        if len(sample.fold_labels) < 2:
            raise LinmodError(f"Folds need two values or more, and {quoted(column)} has one.")
        splitter = cls(column, sample.fold_labels, sample.design.kinds)
        if unit and unit != column:
            pairs = sample.table.reduce(partial(splitter._pairs, unit), _union, "Checking folds")
            if pairs.height > pairs["unit"].n_unique():
                raise LinmodError(
                    f"The rows of one {unit} must stay in one fold, and the folds in "
                    f"{quoted(column)} part them. Give a count, such as folds=10."
                )
        return splitter

    def _pairs(self, unit: str, batch: Batch) -> pl.DataFrame:
        return pl.DataFrame({"unit": hashes([unit], batch), "fold": self.folds(batch)}).unique()

    @property
    def labels(self) -> tuple[str, ...]:
        return self.values

    @property
    def description(self) -> str:
        return f"{len(self.values):,} folds by {self.column}"

    def folds(self, batch: Batch) -> Ints:
        return Factor(Name(self.column), self.values).codes(Evaluator(batch, self.kinds, {}))


def _union(left: pl.DataFrame, right: pl.DataFrame) -> pl.DataFrame:
    return pl.concat([left, right]).unique()


@frozen
class ByGroup(Splitter):
    groups: Groups
    cuts: Floats
    together: str  # such as "the rows of each patient"

    @classmethod
    def of(cls, groups: Groups, keys: Floats, count: int, together: str) -> ByGroup:
        """With fewer groups than `count`, each is a fold."""
        return cls(groups, cuts_of(keys, min(count, len(keys))), together)

    @property
    def labels(self) -> list[str]:
        return [str(number + 1) for number in range(len(self.cuts) + 1)]

    @property
    def description(self) -> str:
        count = len(self.cuts) + 1
        return f"{count:,} folds that keep {self.together} together, seed {self.groups.seed}"

    def folds(self, batch: Batch) -> Ints:
        return np.searchsorted(self.cuts, self.groups.keys(batch), side="right")


def sorted_times(table: Table, column: str) -> Floats:
    task = partial(_times, column, _MOST_SORTED / table.height)
    return np.sort(np.concatenate(list(table.map(task, "Ordering"))))


def _times(column: str, share: float, batch: Batch) -> Floats:
    times = batch.numbers(column)
    if share < 1:
        times = times[seeded.uniform(batch.start + np.arange(batch.size), 0) < share]
    return times[~np.isnan(times)]


@frozen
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


@frozen
class Folds:
    """The folds that the user asked for."""

    scheme: int | str  # a count, "loo" or a column
    seed: int

    def __post_init__(self) -> None:
        check_count("seed", self.seed, 0)
        if not (self.scheme and isinstance(self.scheme, str)):
            check_count("folds", self.scheme, 2)

    @property
    def column(self) -> str | None:
        return self.scheme if isinstance(self.scheme, str) and self.scheme != LOO else None

    def splitter(self, sample: Sample) -> Splitter:
        table, roles, terms = sample.table, sample.roles, sample.design.terms
        unit = roles.unit_column
        if roles.time and isinstance(self.scheme, str):
            raise LinmodError(
                f"With time=, the folds are runs of time, so {option('folds', self.scheme)} cannot "
                "be had too. Give a count, such as folds=10."
            )
        if self.column:
            return ByColumn.of(self.column, sample, unit)
        n = table.height
        count = n if self.scheme == LOO else int(self.scheme)
        if n < max(count, 2):
            raise TooFewRows(f"{n:,} rows are too few for {count:,} folds. Ask for fewer folds.")
        if roles.time:
            return ForwardInTime.of(table, roles.time, count)
        if unit:
            groups = Groups((unit,), self.seed)
            if len(keys := groups.distinct(table)) < 2:
                raise TooFewRows(f"Folds need two units or more, and {quoted(unit)} has one value.")
            return ByGroup.of(groups, keys, count, f"the rows of each {unit}")
        # Leaving out each of thousands of distinct rows would pass the limit on folds.
        if count <= limits.FOLDS and share_of_copies(table, terms):
            groups = Groups(row_columns(terms), self.seed)
            return ByGroup.of(groups, groups.distinct(table), count, "the copies of each row")
        return (LeaveOneOut if self.scheme == LOO else AtRandom)(count, self.seed)


def choose_holdout(plan: Plan, share: float, seed: int) -> Holdout:
    if plan.roles.time and is_count(share):
        return _last_periods(plan.table, plan.roles.time, int(share), int(seed))
    if is_count(share) and share > 1:
        raise LinmodError(
            f"holdout must be a share between 0 and 1, such as 0.3, not {share:g}. With time=, a "
            "whole number counts the last periods."
        )
    check_share("holdout", share)
    table, roles, holdout = plan.table, plan.roles, Holdout(float(share), int(seed))
    if roles.time:
        holdout = holdout._replace(by="time", columns=(roles.time,))
        keys = sorted_times(table, roles.time)
    else:
        if unit := roles.unit_column:
            holdout = holdout._replace(by="unit", columns=(unit,))
        elif share_of_copies(table, plan.terms):
            holdout = holdout._replace(by="copies", columns=row_columns(plan.terms))
        else:
            return holdout
        keys = Groups(holdout.columns, holdout.seed + _STREAM).distinct(table)
    if not len(keys) or keys[0] == keys[-1]:
        raise LinmodError(
            f"A holdout by {holdout.columns[0]} needs two of its values or more. Use test=."
        )
    cut = keys[min(len(keys) - round(share * len(keys)), len(keys) - 1)]
    return holdout._replace(cut=float(max(cut, keys[keys > keys[0]][0])))


def is_count(value: object) -> bool:
    plain = isinstance(value, Real) and not isinstance(value, bool)
    return plain and float(value) >= 1 and float(value).is_integer()  # type: ignore[arg-type]


def _last_periods(table: Table, time: str, count: int, seed: int) -> Holdout:
    """Periods without a row count too, where the times have a step."""
    times, kind = sorted_times(table, time), table.types[time].kind
    distinct = np.unique(times)
    periods = np.arange(len(distinct), dtype=float)
    with suppress(LinmodError):
        series = Series.of(pl.DataFrame({time: distinct}), time, None, kind)
        periods = series.periods(series.step())
    held = distinct[periods > periods[-1:] - count + 0.5]
    if len(held) == len(distinct):
        raise LinmodError(
            f"The last {count:,} periods of {time} leave no row to fit. Hold out fewer."
        )
    return Holdout(float(np.mean(times >= held[0])), seed, "time", (time,), float(held[0]))


def held_out(holdout: Holdout, total: int, batch: Batch) -> Mask:
    """`total` is the count of the table's rows."""
    if holdout.by == "rows":
        return seeded.held_out(batch.start, batch.size, total, holdout.share, holdout.seed)
    if holdout.by == "time":
        return np.asarray(batch.numbers(holdout.columns[0]) >= holdout.cut)
    held = Groups(holdout.columns, holdout.seed + _STREAM).keys(batch) >= holdout.cut
    if holdout.by == "unit" and (gaps := batch.missing(holdout.columns[0])) is not None:
        held &= ~gaps  # a row of no known unit may belong to one that trains
    return np.asarray(held)


def split(table: Table, holdout: Holdout) -> tuple[Table, Table]:
    """The rows to train on, and those that are held out."""
    total = table.height
    chosen = partial(held_out, holdout, total)
    if holdout.by == "rows":  # known without reading
        deal = partial(seeded.held_out, total=total, share=holdout.share, seed=holdout.seed)
        held = [int(deal(one.start, one.height).sum()) for one in table.partitions]
    else:
        held = list(table.map(lambda batch: int(chosen(batch).sum()), "Holding out"))
    if not 0 < sum(held) < total:
        raise LinmodError(
            f"A holdout of {holdout.share:g} of {total:,} rows leaves one side empty. "
            "Use more rows."
        )
    rest = [one.height - count for one, count in zip(table.partitions, held, strict=True)]
    train, test = table.filter(lambda batch: ~chosen(batch), rest), table.filter(chosen, held)
    return train, replace(test, notes=())
