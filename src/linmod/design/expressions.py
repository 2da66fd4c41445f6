"""Expressions on new rows that are no part of the model, such as the groups of `by`."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import field
from typing import NamedTuple, TypeVar

import numpy as np
import polars as pl

from linmod.arrays import Floats, Ints
from linmod.design.design import Design
from linmod.design.learning import declared_levels
from linmod.errors import LinmodError, quoted
from linmod.formula.nodes import Dot, Name, Node
from linmod.frozen import frozen
from linmod.io import Batch, ColumnRequest, Dataset, Kind, Table
from linmod.transforms import Evaluator, Transform, parse_term
from linmod.transforms.evaluator import one_row
from linmod.transforms.kinds import MOMENTS, check_quoted_dates, kind_of, variable_kind
from linmod.transforms.levels import MISSING, ordered
from linmod.transforms.parsing import with_columns

R = TypeVar("R")
MOST_GROUPS = 1000
_COARSER = "Name a column of coarser groups, or an expression such as month(day)."
_PERIOD = re.compile(r"(?i)(^|[\W_])(year|quarter|month|week|day|date|hour|period)($|[\W_])")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")


def expression_of(text: str, columns: Collection[str]) -> Node:
    """Parse an expression as in a formula. Each row's value must follow from that row alone."""
    node = with_columns(parse_term(text), columns)
    for part in node.walk():
        learns = isinstance(part, Transform) and part.passes and part.function != "interaction"
        if learns or isinstance(part, Dot) or part.columns != part.sources:
            raise LinmodError(
                f"{quoted(part.text)} needs other rows, and here each row must give its own value. "
                "Write the number or the date itself, or add it to the table as a column."
            )
    return node


def kinds_of(table: Table) -> dict[str, Kind]:
    return {name: column.kind for name, column in table.types.items()}


def grouping_node(by: object, dataset: Dataset) -> Node:
    """Parse `by`, which is a column or else an expression such as month(day)."""
    if not isinstance(by, str) or not by:
        raise LinmodError('by= takes one column or expression. To cross two: "interaction(a, b)".')
    if dataset.has(by) or not re.search(r"[(<>=%`/*+]", by):
        return Name(by)
    return expression_of(by, dataset.header.names)


def grouping_columns(
    by: str | None, dataset: Dataset, designs: Sequence[Design]
) -> tuple[list[str], dict[str, ColumnRequest]]:
    """The columns of `by` that the models know, and how to read the others.

    A column that stands alone is read as text, so that codes keep their spelling.
    """
    if by is None:
        return [], {}
    node = grouping_node(by, dataset)
    known = [name for name in node.columns if any(name in one.kinds for one in designs)]
    if isinstance(node, Name) and not known:
        return [], {node.name: ColumnRequest(dataset.moment_kind(node.name) or "text")}
    return known, {name: ColumnRequest() for name in node.columns if name not in known}


class Span(NamedTuple):
    """The times of a group's rows."""

    first: float
    last: float

    def merge(self, other: Span) -> Span:
        return Span(min(self.first, other.first), max(self.last, other.last))


@frozen
class Grouping:
    """The groups that `by=` makes of some rows. Without a `node`, all the rows are one group."""

    text: str | None = None
    node: Node | None = None
    kinds: Mapping[str, Kind] = field(default_factory=dict)
    declared: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # orders of levels
    clock: str | None = None  # the column of times that it is made of
    is_time: bool = False
    most: int = MOST_GROUPS
    way_out: str = _COARSER  # where there are more groups than that

    @classmethod
    def of(cls, by: str | None, table: Table, time: str | None = None) -> Grouping:
        """Group a table's rows. `time` is the column that ordered the training rows."""
        if by is None:
            return cls()
        kinds = kinds_of(table)
        node = Name(by) if by in kinds else expression_of(by, kinds)
        (variable_kind if isinstance(node, Transform) else kind_of)(node, kinds)
        check_quoted_dates(node, kinds)
        timed = (n for n in node.columns if kinds[n] in MOMENTS or n == time)
        clock = next((name for name in timed if kinds[name] != "text"), None)
        is_time = bool(clock or _PERIOD.search(by))
        return cls(by, node, kinds, declared_levels(table), clock, is_time)

    @property
    def columns(self) -> tuple[str, ...]:
        return self.node.columns if self.node else ()

    def labels(self, batch: Batch) -> pl.Series:
        assert self.node is not None
        return Evaluator(batch, self.kinds, {}).label(self.node).fill_null(MISSING)

    def groups(self, batch: Batch) -> Iterator[tuple[str, Ints, Span]]:
        """Each label, with the places of its rows and their times."""
        if self.node is None:
            yield "", np.arange(batch.size), Span(math.nan, math.nan)
            return
        labels = self.labels(batch)
        names = labels.unique().sort()
        self.check_count(len(names))
        codes = labels.rank("dense").to_numpy().astype(np.intp) - 1
        places = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
        times: Floats = batch.numbers(self.clock) if self.clock else np.full(batch.size, np.nan)
        for name, rows in zip(names, places, strict=False):
            yield name, rows, Span(np.fmin.reduce(times[rows]), np.fmax.reduce(times[rows]))

    def apply(self, task: Callable[[Batch], R], batch: Batch) -> dict[str, tuple[R, Span]]:
        """Run a task on each group's rows. The results of several batches can be `merged`."""
        found = {}
        for name, rows, span in self.groups(batch):
            own = np.zeros(batch.size, dtype=bool)
            own[rows] = True
            found[name] = task(batch.filter(own)), span
        return found

    def listed(self, found: Mapping[str, tuple[R, Span]]) -> dict[str, R]:
        """The results of `apply`, in the groups' order. Without `by=` there are none."""
        order = self.in_order({name: span for name, (_, span) in found.items()})
        return {name: found[name][0] for name in order}

    def check_count(self, count: int) -> None:
        if count > self.most:
            raise LinmodError(
                f"{quoted(self.text)} has more than {self.most:,} values, which is the limit for "
                f"groups. {self.way_out}"
            )

    def in_order(self, spans: Mapping[str, Span]) -> list[str]:
        """Sort the labels as a factor's levels, or by time where they are periods in a row."""
        if self.node is None:
            return []
        self.check_count(len(spans))
        declared: Sequence[str] = ()
        with suppress(KeyError):  # only a fit learns the order of crossed labels
            rows = Evaluator(one_row(), self.kinds, {}, declared=self.declared)
            declared = rows.declared_levels(self.node)
        known = [label for label in spans if label != MISSING]
        if self.is_time and all(
            label[:3].lower() in _MONTHS and label.isalpha() for label in known
        ):
            declared = sorted(known, key=lambda label: _MONTHS.index(label[:3].lower()))
        timed = sorted(known, key=spans.__getitem__)
        ends = [-math.inf, *(spans[label].last for label in timed)]
        follow = all(end < spans[label].first for end, label in zip(ends, timed, strict=False))
        return ordered(spans, timed if follow else declared)
