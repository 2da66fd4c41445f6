"""A search whose steps go by Wald's test, with robust or clustered errors.

Those errors rest on each model's own residuals, which no summary holds. So this search, alone of
all, keeps the design's rows in memory, and refuses past a size.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
import polars as pl

from linmod import distributions
from linmod.arrays import Floats, Ints, Mask
from linmod.design import Design, encode
from linmod.errors import LinmodError
from linmod.estimators.inference import CANCELLED
from linmod.estimators.problem import FoldOf, Problem
from linmod.frozen import frozen, replace
from linmod.inference.covariance import Covariance
from linmod.inference.covariance.sandwich import Meat, Sizes
from linmod.io import Batch, Table
from linmod.linalg import Root, Subset
from linmod.linalg.factor import invert_upper
from linmod.selection.scope import Scope
from linmod.selection.stepwise import Move, Position

MOST_CELLS = 30_000_000
MOST_WORK = 30_000_000_000  # rows x columns cubed: about a minute with ten folds


@frozen
class ScoreRows:
    design: Design
    covariance: Covariance
    values: Floats  # the design's columns and the response
    root_weights: Floats
    absorbed_leverage: Floats
    folds: Ints
    keys: pl.DataFrame  # the columns that the errors go by
    alone: Mask  # in an absorbed level

    @classmethod
    def of(
        cls, design: Design, table: Table, covariance: Covariance, fold_of: FoldOf | None
    ) -> ScoreRows:
        cells = table.height * design.width
        if cells > MOST_CELLS or cells * design.width**2 > MOST_WORK:
            raise LinmodError(
                "A search by p steps by the errors asked for, and cannot work those out for "
                f"{table.height:,} rows of {design.width:,} columns at each step. Search with "
                'by="bic", which needs no errors, or search with classical errors and fit the '
                "chosen terms with yours."
            )
        task = partial(_rows, design, covariance.columns, fold_of)
        keys, *arrays = zip(*table.map(task, "Reading rows"), strict=True)
        values, roots, leverage, folds, alone = map(np.concatenate, arrays)
        return cls(design, covariance, values, roots, leverage, folds, pl.concat(keys), alone)

    def of_training(self, train: Problem) -> ScoreRows:
        keep = np.isin(self.folds, list(train.folds))
        names = ("values", "root_weights", "absorbed_leverage", "folds", "alone")
        keys = self.keys.filter(keep) if self.keys.width else self.keys
        return replace(self, keys=keys, **{name: getattr(self, name)[keep] for name in names})

    @cached_property
    def _meat(self) -> Meat:
        return self.covariance.meat(self.design, self.keys, self.alone)

    def meat(
        self, directions: Floats, residuals: Floats, leverage: Floats, df: int
    ) -> tuple[Floats, int]:
        """The covariance of the effects along orthonormal directions, and its df."""
        freedom = 1 - leverage - self.absorbed_leverage
        sigma = math.sqrt(residuals @ residuals / df)
        freedom[freedom <= 1e-10] = np.nan
        scores = directions.T * self.covariance.residuals(residuals, freedom, sigma)
        sizes = Sizes(len(residuals) - int(self.alone.sum()), df, self.design.absorbed)
        return self._meat(scores, sizes)


def rows_for(problem: Problem, covariance: Covariance) -> Callable[[Problem], ScoreRows]:
    """Gives those of any of its folds. They are read again only for another design."""
    whole = ScoreRows.of(problem.design, problem.table, covariance, problem.fold_of)

    def of(train: Problem) -> ScoreRows:
        if train.design is problem.design:
            return whole.of_training(train)
        return ScoreRows.of(train.design, train.rows, covariance, None)

    return of


def _rows(
    design: Design, columns: tuple[str, ...], fold_of: FoldOf | None, batch: Batch
) -> tuple[pl.DataFrame, Floats, Floats, Floats, Ints, Mask]:
    encoded, zeros = encode(design, batch), np.zeros(batch.size, dtype=np.int64)
    values = np.column_stack([np.ones(batch.size), *encoded.block.written_out(), encoded.response])
    leverage, alone = zeros + encoded.effect_leverage, encoded.alone
    keys = pl.DataFrame([batch.frame.get_column(name) for name in columns])
    return keys, values, encoded.root_weights, leverage, fold_of(batch) if fold_of else zeros, alone


@frozen
class _ModelSpace:
    """The span of the current model, in the small space of the root and on the rows."""

    basis: Floats  # orthonormal, of the model's columns
    inverse: Floats  # takes its active columns to that basis
    active: list[int]
    rows: Floats  # the basis on the rows
    residuals: Floats
    leverage: Floats


class RobustPosition(Position):
    def __init__(
        self,
        rows: ScoreRows,
        scope: Scope,
        root: Root,
        n: int,
        chosen: Mask,
        *,
        growing: bool = True,
    ) -> None:
        super().__init__(scope, root, n, chosen, growing=growing)
        self._rows = rows
        self._values = (rows.values - root.origin) * rows.root_weights[:, None] / root.scale

    def removals(self) -> list[Move]:
        classical = super().removals()
        if not (classical and classical[0].df and self.rss):
            return classical  # a term that adds no rank needs no test
        model, entangled = self._model(self.subset), self.subset.entangled()
        moves = []
        for term in self.removable().tolist():
            span = self.scope.spans[term]
            if self._recodes(term) or entangled[span].any():
                lost = self._beyond(model, self._subset_after(term))
            else:
                duals = model.inverse[[model.active.index(column) for column in span]]
                lost = np.linalg.qr(duals.T).Q
            moves.append(self._tested(term, model.rows @ lost, model.residuals, model.leverage))
        return [move for move in moves if move.df]

    def additions(self) -> list[Move]:
        current, moves = self._model(self.subset), []
        for term in self.addable().tolist():
            span = list(self.scope.spans[term])
            df = self._refit(term)[0] if self._recodes(term) else self.subset.gain(span)[0]
            if not 0 < df < self.n - self.subset.rank:
                continue
            if self._recodes(term) or df < len(span):
                larger = self._model(self._subset_after(term))
                gained = larger.rows @ self._beyond(larger, self.subset)
            else:
                columns = self._values[:, span]
                gained = np.linalg.qr(columns - current.rows @ (current.rows.T @ columns)).Q
            residuals = current.residuals - gained @ (gained.T @ current.residuals)
            leverage = current.leverage + np.einsum("ij,ij->i", gained, gained)
            moves.append(self._tested(term, gained, residuals, leverage))
        return moves

    def _subset_after(self, term: int) -> Subset:
        return Subset(self.root, self.scope.columns(self.after(term)), growing=False)

    def _model(self, subset: Subset) -> _ModelSpace:
        active = sorted(subset.active.tolist())
        basis, triangle = np.linalg.qr(self.root.matrix[:, active])
        inverse = invert_upper(triangle)
        rows = self._values[:, active] @ inverse
        residuals = self._values[:, -1] - rows @ (self.root.matrix[:, -1] @ basis)
        return _ModelSpace(
            basis, inverse, active, rows, residuals, np.einsum("ij,ij->i", rows, rows)
        )

    def _beyond(self, larger: _ModelSpace, smaller: Subset) -> Floats:
        """In the larger model's basis, the directions that the smaller one lacks."""
        shared = larger.basis.T @ self.root.matrix[:, smaller.active]
        return np.asarray(np.linalg.qr(shared, mode="complete").Q[:, smaller.rank :])

    def _tested(self, term: int, directions: Floats, residuals: Floats, leverage: Floats) -> Move:
        """The residuals and leverages are the larger model's. A term with no test stays put."""
        adding, df = not self.chosen[term], directions.shape[1]
        effects, unit = self._values[:, -1] @ directions, float(self.root.scale[-1]) ** 2
        sum_sq, rank = float(effects @ effects) * unit, self.subset.rank + (df if adding else -df)
        rss = float(residuals @ residuals) * unit + (0.0 if adding else sum_sq)
        df_residual = self.n - max(rank, self.subset.rank)
        sigma = math.sqrt(residuals @ residuals / df_residual)
        meat, df_test = self._rows.meat(directions, residuals, leverage, df_residual)
        variances, axes = np.linalg.eigh(meat)
        f, log_p = math.nan, math.nan
        testable = df and self._rows.covariance.can_test(df, df_test)
        if tested := bool(testable and variances[0] > CANCELLED**2 * max(variances[-1], sigma**2)):
            f = float(((effects @ axes) ** 2 / variances).sum()) / df
            log_p = distributions.f_log_p_value(f, df, df_test)
        return Move(adding, term, df, sum_sq, rss, rank, f, log_p, tested)
