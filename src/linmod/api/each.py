"""A model for each group of rows, and the result that users hold."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal, Unpack

import polars as pl

from linmod import defaults
from linmod.api.frames import Frame
from linmod.api.model import Model
from linmod.api.opening import Scheduler, files_read, opening
from linmod.api.parameters import documented
from linmod.api.request import Request
from linmod.api.training import provenance_of
from linmod.backends import Threads
from linmod.combinations import FamilyName
from linmod.design import Plan, learn, plan, with_timeline
from linmod.design.grouping import GroupedRows
from linmod.design.planning import past_obstacles
from linmod.errors import LinmodError, counted, listing, quoted
from linmod.evaluation.fit import Fit
from linmod.evaluation.verdicts import FAIL, PASS, Verdict
from linmod.inference.by_group import GroupFigures, solved_together
from linmod.io import Data, ReadArguments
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


@dataclass(frozen=True, eq=False)
class GroupFits(Result):
    """A model for each group. It keeps the columns that they use, to make each when it is asked."""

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
    roles, parsed = request.roles, request.parsed
    with opening(data, scheduler, reading) as opener:
        dataset = opener(data, (*parsed.columns, *roles.columns))
        planned = past_obstacles(lambda one, without: plan(one, dataset, roles, without), parsed)
        rows = GroupedRows.of(planned.table, by)
    planned = replace(planned, table=rows.table(0), roles=replace(roles, by=None))
    paths, sources = files_read(data)
    fitter = partial(_fit_group, planned, rows, replace(request, formula=parsed.text), paths)
    se = request.errors
    parts = solved_together(planned, rows, se) if request.procedure.stacks else []
    solved = {group for part in parts for group in part.fits["group"].to_list()}
    others = [group for group in range(len(rows.labels)) if group not in solved]
    doubts: dict[int, str] = {}
    found = list(Threads(1).map(partial(_tried, fitter, doubts), others, "Fitting groups"))
    parts += [one for one in found if not isinstance(one, str)]
    reasons = {group: one for group, one in zip(others, found, strict=True) if isinstance(one, str)}
    if len(reasons) == len(rows.labels):
        first = f"{by} {quoted(rows.labels[0])}"
        raise LinmodError(f"No group could be fitted. For {first}: {reasons[0]}")
    fits, table = _labelled(GroupFigures.joined(parts), rows.labels, reasons)
    notes = groups_view.notes(planned, rows, by, se, fits, table)
    if doubts:
        named = [rows.labels[group] for group in doubts]
        notes.append(
            f"The estimates cannot be relied on for {by} {listing(named)}. For {named[0]}, "
            f"{next(iter(doubts.values()))}"
        )
    return GroupFits(planned.terms.text, by, Frame(fits), Frame(table), notes, fitter, sources)


def _fit_group(
    planned: Plan, rows: GroupedRows, request: Request, paths: tuple[str, ...], group: int
) -> Fit:
    sample = learn(with_timeline(replace(planned, table=rows.table(group))))
    sample = request.procedure.rows_for(sample)
    source = provenance_of(
        sample, request.formula, f'{request.call}.groups[{group}]["model"]', None
    )
    return train(request.procedure, sample, replace(source, paths=paths), request.covariance).fit


def _tried(fitter: Callable[[int], Fit], doubts: dict[int, str], group: int) -> GroupFigures | str:
    """Its figures, or why it has none. Any doubt that its method has goes into `doubts`."""
    try:
        fit = fitter(group)
    except LinmodError as error:
        return str(error)
    if not fit.df_residual:
        return (
            f"With {counted(fit.n, 'row')} there are no residual degrees of freedom. Use fewer "
            "terms, or larger groups."
        )
    if doubt := fit.method.doubt:
        doubts[group] = doubt
    return GroupFigures.of(group, fit)


def _labelled(
    figures: GroupFigures, labels: Sequence[str], reasons: Mapping[int, str]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """With a row of `fits` for every group, and the groups' labels in place of their numbers."""
    numbers = range(len(labels))
    why = pl.Series("reason", list(map(reasons.get, numbers)), dtype=pl.String)
    fits = pl.DataFrame({"group": numbers}).join(
        figures.fits, "group", "left", maintain_order="left"
    )
    names = pl.Series("group", labels)
    table = figures.coefficients
    return fits.with_columns(names, why), table.with_columns(names.gather(table["group"]))
