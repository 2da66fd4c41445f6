"""A search whose steps go by Wald's test, with robust or clustered errors.

Those errors rest on each model's own residuals, which no summary holds. So this search, alone of
all, keeps the design's rows in memory, and refuses past a size.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from linmod import distributions
from linmod.arrays import Floats, Mask
from linmod.estimators.inference import CANCELLED
from linmod.linalg import Root, Subset
from linmod.linalg.factor import invert_upper
from linmod.selection.position import Move, Position
from linmod.selection.robust_rows import ScoreRows
from linmod.selection.scope import Scope


@dataclass(frozen=True)
class _Projection:
    """In the root's small space, and on the rows."""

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

    def _model(self, subset: Subset) -> _Projection:
        active = sorted(subset.active.tolist())
        basis, triangle = np.linalg.qr(self.root.matrix[:, active])
        inverse = invert_upper(triangle)
        rows = self._values[:, active] @ inverse
        residuals = self._values[:, -1] - rows @ (self.root.matrix[:, -1] @ basis)
        return _Projection(
            basis, inverse, active, rows, residuals, np.einsum("ij,ij->i", rows, rows)
        )

    def _beyond(self, larger: _Projection, smaller: Subset) -> Floats:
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
        f, log_p = math.nan, 0.0 if adding else -math.inf
        testable = df and self._rows.covariance.can_test(df, df_test)
        if testable and variances[0] > CANCELLED**2 * max(variances[-1], sigma**2):
            f = float(((effects @ axes) ** 2 / variances).sum()) / df
            log_p = distributions.f_log_p_value(f, df, df_test)
        return Move(adding, term, df, sum_sq, rss, rank, f, log_p)
