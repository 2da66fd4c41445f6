"""The figures of a model per group, as two tables.

A fit has a fixed cost that is many times that of a small group's algebra. So the groups that can
share one design, and that float64 solves in full, are solved together. Any other is left to `fit`.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from linmod import defaults
from linmod.arrays import Floats, Ints
from linmod.backends import Threads
from linmod.design import Plan, Sample, encode, learn
from linmod.design.grouping import GroupedRows
from linmod.design.learning import learning_calls
from linmod.errors import LinmodError
from linmod.estimators.aliasing import not_identified
from linmod.estimators.model import LinearModel
from linmod.frozen import replace
from linmod.inference.coefficients import Estimates, coefficients
from linmod.inference.covariance.sandwich import Heteroskedastic
from linmod.linalg.stacked import solve_runs
from linmod.transforms.lags import earlier_columns

_RUN_ROWS = 65_536
_MOST_COLUMNS = 40


class GroupFigures(NamedTuple):
    """The column `group` of each holds a group's number."""

    fits: pl.DataFrame
    coefficients: pl.DataFrame

    @classmethod
    def of(cls, group: int, model: LinearModel) -> GroupFigures:
        rows = coefficients(model)
        figures = [
            np.array([getattr(row, name) for row in rows], dtype=float)
            for name in Estimates._fields
        ]
        idle = np.isin([row.name for row in rows], list(not_identified(model)))
        figures = [np.where(idle, np.nan, one) for one in figures]
        own = (
            model.n,
            model.df_residual,
            model.residual_error,
            model.r_squared,
            model.adj_r_squared,
        )
        return cls._of(
            np.array([group]), [np.array([one]) for one in own], [row.name for row in rows], figures
        )

    @classmethod
    def _of(
        cls,
        groups: Ints,
        fits: Sequence[Floats | Ints],
        names: Sequence[str],
        figures: Sequence[Floats],
    ) -> GroupFigures:
        keys = ("n", "df_residual", "sigma", "r_squared", "adj_r_squared")
        places = np.tile(np.arange(len(names)), len(groups))
        table = {
            "group": np.repeat(groups, len(names)),
            "name": pl.Series(names, dtype=pl.String).gather(places),
            **dict(zip(Estimates._fields, figures, strict=True)),
        }
        whole = {"group": groups, **dict(zip(keys, fits, strict=True))}
        return cls(*(pl.DataFrame(one, nan_to_null=True) for one in (whole, table)))

    @classmethod
    def joined(cls, parts: Sequence[GroupFigures]) -> GroupFigures:
        tables = (pl.concat(own, how="vertical_relaxed") for own in zip(*parts, strict=True))
        return cls(*(table.sort("group", maintain_order=True) for table in tables))


def solved_together(plan: Plan, rows: GroupedRows, se: str) -> list[GroupFigures]:
    terms, roles = plan.terms, plan.roles
    learns = learning_calls(terms.nodes) or roles.missing == "indicate" or roles.lump
    if learns or terms.absorbed or earlier_columns(terms.nodes) or roles.clusters or se == "HAC":
        return []
    cuts = np.flatnonzero(np.diff(rows.ends[:-1] // _RUN_ROWS)) + 1
    runs = list(itertools.starmap(range, itertools.pairwise([0, *cuts, len(rows.labels)])))
    found = Threads().map(partial(_solved, plan, rows, se), runs, "Fitting groups")
    return list(itertools.chain.from_iterable(found))


def _solved(plan: Plan, rows: GroupedRows, se: str, groups: range) -> list[GroupFigures]:
    """Where some group's rows are refused, halving the run sets that one apart."""
    if len(groups) < 2:
        return []
    try:
        sample = learn(replace(plan, table=rows.run(groups)))
    except LinmodError:
        half = len(groups) // 2
        return _solved(plan, rows, se, groups[:half]) + _solved(plan, rows, se, groups[half:])
    if not 1 < sample.design.width <= _MOST_COLUMNS:
        return []
    with np.errstate(all="ignore"):
        return [_figures(sample, se, groups.start)]


def _figures(sample: Sample, se: str, first: int) -> GroupFigures:
    design, batch = sample.design, sample.table.partitions[0].read()
    encoded, sizes = encode(design, batch), np.bincount(batch.rows)
    groups, intercept = np.flatnonzero(sizes), design.intercept
    columns = np.array([*encoded.block.written_out(), encoded.response], dtype=float)
    robust = None if se == "classical" else Heteroskedastic(se)
    found = solve_runs(columns, encoded.weights, sizes[groups], design.eps[1:], intercept, robust)
    sound = found.sound
    for factor in design.factors.values():  # without a level, a group would code it otherwise
        codes, count = factor.codes(design.evaluator(batch)), len(factor.levels)
        seen = np.bincount(batch.rows * count + codes, minlength=len(sizes) * count)
        sound = sound & seen.reshape(-1, count)[groups].all(axis=1)
    groups, rss = groups[sound], found.rss[sound]
    estimates, errors = found.estimates.T[sound], np.sqrt(found.variances.T[sound])
    n, left = sizes[groups], rss / found.total[sound]
    df = n - estimates.shape[1]
    table = Estimates.of(estimates, errors, df[:, None], defaults.LEVEL)
    return GroupFigures._of(
        first + groups,
        [n, df, np.sqrt(rss / df), 1 - left, 1 - left * (n - intercept) / df],
        design.names[not intercept :],
        [one.ravel() for one in table],
    )
