"""A model for each group of rows, and the result that users hold."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property, partial
from typing import Any, Literal, Unpack

import numpy as np
import polars as pl

from linmod import defaults
from linmod.api.frames import Frame
from linmod.api.model import Model
from linmod.api.opening import Scheduler, files_read, opening
from linmod.api.parameters import documented
from linmod.api.request import Request
from linmod.api.training import provenance_of
from linmod.arrays import Mask
from linmod.backends import Backend, Threads
from linmod.combinations import FamilyName
from linmod.design import Plan, learn, plan, with_timeline
from linmod.design.grouping import GroupedRows, grouped, in_order, labels_of, without_rows
from linmod.design.keys import Keys
from linmod.design.planning import past_obstacles
from linmod.errors import LinmodError, counted, listing, quoted
from linmod.evaluation.fit import Fit
from linmod.evaluation.verdicts import FAIL, PASS, Verdict
from linmod.frozen import frozen, replace
from linmod.inference.by_group import GroupFigures, solved_together
from linmod.io import Batch, Data, ReadArguments, Table
from linmod.pipeline import train
from linmod.render import groups_view
from linmod.render.blocks import Block
from linmod.result import Result, plain


class _Deferred(Model):
    """A model that is fitted in full when something is first asked of it."""

    def __init__(self, fitter: Callable[[], Fit], sources: tuple[str, ...]) -> None:
        vars(self).update(_fitter=fitter, _sources=sources)

    @cached_property
    def _fit(self) -> Fit:
        fit: Fit = vars(self)["_fitter"]()
        return fit


@frozen(eq=False)
class GroupFits(Result):
    """A model for each group. Each is made when it is asked for, from the rows that are kept."""

    formula: str
    by: str
    fits: pl.DataFrame
    """A row per group: n, df_residual, sigma and R-squared, or the reason why it has no model."""
    coefficients: pl.DataFrame
    """A row per group and coefficient, with 95% intervals; nulls where it is aliased."""
    notes: list[str]
    _fitter: Callable[[int], Fit]
    _sources: tuple[str, ...]

    @cached_property
    def groups(self) -> list[dict[str, Any]]:
        """Each group with its `model`, or with None and a `reason`."""
        return [
            {
                "group": group,
                "model": None if reason else _Deferred(partial(self._fitter, at), self._sources),
                "reason": reason,
            }
            for at, (group, reason) in enumerate(self.fits.select("group", "reason").iter_rows())
        ]

    @property
    def verdicts(self) -> tuple[Verdict, ...]:
        """One, which fails where a group has no model."""
        lost, count = self.fits["reason"].count(), self.fits.height
        sentence = f"{count - lost:,} of {counted(count, 'group')} got a model."
        status, answer = (FAIL, "incomplete") if lost else (PASS, "complete")
        return (Verdict("completeness", status, answer, lost / count, sentence),)

    def to_dict(self) -> dict[str, Any]:
        tables: dict[str, list[dict[str, Any]]] = {group: [] for group in self.fits["group"]}
        for row in self.coefficients.to_dicts():
            tables[row.pop("group")].append(row)
        groups = []
        for row in self.fits.to_dicts():
            group, reason = row.pop("group"), row.pop("reason")
            model = None if reason else {**row, "coefficients": tables[group]}
            groups.append({"group": group, "model": model, "reason": reason})
        values = {"formula": self.formula, "by": self.by, "groups": groups, "notes": self.notes}
        return {**values, "verdicts": plain(self.verdicts)}

    def _blocks(self) -> list[Block]:
        tables = (self.fits, self.coefficients)
        return groups_view.groups(self.formula, self.by, *tables, self.notes, self.verdicts)


@documented
def fit_each(
    formula: str,
    data: Data,
    *,
    by: str,
    family: FamilyName | None = None,
    loss: Literal["huber"] | None = None,
    weights: str | None = None,
    sampling_weights: str | None = None,
    se: defaults.StandardErrors = defaults.SE,
    lags: int | None = None,
    cluster: str | Sequence[str] | None = None,
    unit: str | None = None,
    time: str | None = None,
    missing: defaults.Missing | None = None,
    lump: int | None = None,
    scheduler: Scheduler = None,
    **reading: Unpack[ReadArguments],
) -> GroupFits:
    """Fit the formula to each group's rows alone. One that cannot be fitted stops no other.

    `by` is the column whose values are the groups.

    Examples
    --------
    >>> each = linmod.fit_each("Sales ~ Price", "examples/carseats.csv", by="ShelveLoc")
    >>> each.fits["n"].to_list()
    [96, 85, 219]
    """
    request = Request.of(fit_each, locals(), by=None, group=by)
    if by is None:
        raise LinmodError('by must be the name of a column in the data, as in by="store".')
    address = scheduler if isinstance(scheduler, str) else None
    opened = partial(_opened, request, data, reading)
    paths, sources = files_read(data)
    with opened(scheduler) as planned:
        table, shares = planned.table, grouped(planned.table, by)
        bare = replace(planned, table=without_rows(table), roles=replace(request.roles, by=None))
        fitter = _Fitter(bare, replace(request, formula=request.parsed.text), paths)
        found = list(table.backend.map(fitter.figures, shares, "Fitting groups"))
    groups, figures = _joined(table, by, found)
    if groups["reason"].count() == groups.height:
        first = f"{by} {quoted(groups['label'][0])}"
        raise LinmodError(f"No group could be fitted. For {first}: {groups['reason'][0]}")
    fits, estimates = _labelled(GroupFigures.joined(figures), groups)
    notes = groups_view.notes(planned, groups["rows"], by, request.errors, fits, estimates)
    if (doubted := groups.drop_nulls("doubt")).height:
        named = doubted["label"].to_list()
        notes.append(
            f"The estimates cannot be relied on for {by} {listing(named)}. For {named[0]}, "
            f"{doubted['doubt'][0]}"
        )
    again = None if table.backend.local else partial(opened, address)
    models = _Models(fitter, by, groups, table.backend, shares, again)
    return GroupFits(planned.terms.text, by, Frame(fits), Frame(estimates), notes, models, sources)


@contextmanager
def _opened(
    request: Request, data: Data, reading: ReadArguments, scheduler: Scheduler
) -> Iterator[Plan]:
    roles, parsed = request.roles, request.parsed
    with opening(data, scheduler, reading) as opener:
        dataset = opener(data, (*parsed.columns, *roles.columns))
        yield past_obstacles(lambda one, without: plan(one, dataset, roles, without), parsed)


# A row for each group of a share; and the figures of those that have a model, by their row.
_Share = tuple[pl.DataFrame, list[GroupFigures]]


@frozen
class _Fitter:
    """It goes to where the rows are."""

    planned: Plan
    request: Request
    paths: tuple[str, ...]

    def fit(self, group: int, number: int, rows: GroupedRows) -> Fit:
        """Of a `group` among these rows, which has that `number` among all."""
        request = self.request
        sample = learn(with_timeline(replace(self.planned, table=rows.table(group))))
        sample = request.procedure.rows_for(sample)
        call = f'{request.call}.groups[{number}]["model"]'
        source = replace(provenance_of(sample, request.formula, call, None), paths=self.paths)
        return train(request.procedure, sample, source, request.covariance).fit

    def figures(self, rows: GroupedRows) -> _Share:
        request, numbers = self.request, range(len(rows.labels))
        parts = (
            solved_together(self.planned, rows, request.errors) if request.procedure.stacks else []
        )
        solved = {group for part in parts for group in part.fits["group"].to_list()}
        reasons: dict[int, str] = {}
        doubts: dict[int, str | None] = {}

        def tried(group: int) -> None:
            try:
                fit = self.fit(group, group, rows)
            except LinmodError as error:
                reasons[group] = str(error)
                return
            if fit.df_residual:
                doubts[group] = fit.method.doubt or None
                parts.append(GroupFigures.of(group, fit))
            else:
                reasons[group] = (
                    f"With {counted(fit.n, 'row')} there are no residual degrees of freedom. Use "
                    "fewer terms, or larger groups."
                )

        list(Threads(1).map(tried, [one for one in numbers if one not in solved], "Fitting groups"))
        texts = {
            "label": rows.labels,
            "reason": map(reasons.get, numbers),
            "doubt": map(doubts.get, numbers),
        }
        columns = [pl.Series(name, list(own), pl.String) for name, own in texts.items()]
        return pl.DataFrame([*columns, pl.Series("rows", np.diff(rows.ends))]), parts


def _joined(table: Table, by: str, shares: Sequence[_Share]) -> _Share:
    """In the order of all the labels. Each group keeps its `share`, and its `place` in that."""
    groups = pl.concat(
        own.with_row_index("place").with_columns(share=at) for at, (own, _) in enumerate(shares)
    )
    if not groups.height:
        raise LinmodError(f"{quoted(by)} has no value in any row, so there are no groups.")
    if not shares[1:]:
        return groups, shares[0][1]
    labels = Keys(pl.Series(in_order(table, by, groups["label"].to_list())))
    numbers = [pl.Series("group", labels.places(own["label"])) for own, _ in shares]
    figures = [
        GroupFigures(*(one.with_columns(own.gather(one["group"])) for one in part))
        for own, (_, parts) in zip(numbers, shares, strict=True)
        for part in parts
    ]
    return groups[pl.concat(numbers).arg_sort()], figures


@frozen
class _Models:
    """Fits a group where its rows are kept. Once a cluster has let them go, it reads them again."""

    fitter: _Fitter
    by: str
    groups: pl.DataFrame
    backend: Backend
    shares: Sequence[GroupedRows]
    again: Callable[[], AbstractContextManager[Plan]] | None  # where they are on a cluster

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | ({"backend": Threads(), "shares": ()} if self.again else {})

    def __call__(self, number: int) -> Fit:
        group = self.groups.row(number, named=True)
        if not self.again or (self.shares and self.backend.is_open):
            task = partial(self.fitter.fit, group["place"], number)
            return next(self.backend.map(task, [self.shares[group["share"]]], "Fitting"))
        with self.again() as planned:
            table = planned.table
            table = table.where(partial(_is_in, without_rows(table), self.by, group["label"]))
            if table.height != group["rows"]:
                raise LinmodError(
                    f"The rows of {self.by} {quoted(group['label'])} have changed since fit_each "
                    "read them. Call it again."
                )
            task = partial(self.fitter.fit, 0, number)
            return next(table.backend.map(task, grouped(table, self.by, together=True), "Fitting"))


def _is_in(table: Table, by: str, label: str, batch: Batch) -> Mask:
    return labels_of(table, by, batch).eq_missing(label).to_numpy()


def _labelled(figures: GroupFigures, groups: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """With a row of `fits` for every group, and the groups' labels in place of their numbers."""
    fits = pl.DataFrame({"group": range(groups.height)}).join(
        figures.fits, "group", "left", maintain_order="left"
    )
    names = groups["label"].alias("group")
    table = figures.coefficients
    return fits.with_columns(names, groups["reason"]), table.with_columns(
        names.gather(table["group"])
    )
