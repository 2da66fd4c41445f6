"""Ordinary and weighted least squares."""

from collections.abc import Sequence

import numpy as np

from linmod import combinations
from linmod.errors import TooFewRows, counted
from linmod.estimators.estimator import Estimate, Estimator, FromSummary
from linmod.estimators.model import LinearModel
from linmod.estimators.problem import Problem
from linmod.frozen import frozen
from linmod.linalg import LevelSummary, Subset, root_of
from linmod.linalg.subset import spanning_columns
from linmod.linalg.summary_forms import RowSummary


@frozen
class OnColumns(FromSummary):
    """Least squares on some of the design's columns."""

    columns: Sequence[int]

    def estimate(self, train: Problem) -> Estimate:
        design, summary = train.design, train.summary
        columns = np.union1d(0, self.columns).astype(np.intp)
        if isinstance(summary, RowSummary) and len(columns) == design.width:
            columns = np.union1d(0, spanning_columns(train.root, summary.n))
        taken, condensed = np.append(columns, design.width), None
        eps = design.eps[taken]
        if len(columns) < design.width:
            summary = summary.take(taken)
        if isinstance(summary, LevelSummary):
            condensed = summary.condensed()
            summary, eps = condensed.summary, eps[condensed.columns]
        root = train.root if summary is train.summary else root_of(summary, design.intercept, eps)
        subset = Subset(root, range(not design.intercept, len(eps) - 1), growing=False)
        own, rank = (subset.coefficients, root.origin), subset.rank
        if condensed:
            own, rank = condensed.restored(*own), rank + condensed.hidden_rank
        coefficients, origin = np.zeros(design.width), np.zeros(design.width + 1)
        coefficients[columns], origin[taken] = own
        return Estimate(coefficients, origin, rank, root.inverse is None)


class LeastSquares(Estimator, FromSummary):
    kind = combinations.LEAST_SQUARES
    has_leave_one_out = stacks = True

    def fit(self, problem: Problem) -> LinearModel:
        return problem.least_squares()

    def estimate(self, train: Problem) -> Estimate:
        design = train.design
        estimate = OnColumns(range(1, design.width)).estimate(train)
        if estimate.rank == train.summary.n < design.width - (not design.intercept):
            raise TooFewRows(
                f"Without a fold, {counted(estimate.rank, 'row')} are left to fit "
                f"{design.width:,} columns. Use fewer terms, or more folds."
            )
        return estimate
