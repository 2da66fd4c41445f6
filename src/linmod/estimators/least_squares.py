"""Ordinary and weighted least squares."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from linmod.backends import blas_for
from linmod.design import Design
from linmod.estimators.estimator import Estimate, TrainingSet
from linmod.estimators.model import LinearModel
from linmod.linalg import LevelSummary, Subset, Summary, root_of, solve
from linmod.linalg.row_summary import RowSummary
from linmod.linalg.subset import spanning_columns


def least_squares(design: Design, summary: Summary) -> LinearModel:
    """The whole model, to all the digits that the summary has."""
    with blas_for(min(summary.n, design.width)):
        solution = solve(summary, design.intercept, design.eps)
    return LinearModel(design, solution, summary.n, summary.log_weight)


@dataclass(frozen=True)
class LeastSquares:
    """Its coefficients alone, which is all that a fold needs."""

    columns: Sequence[int]

    def estimate(self, train: TrainingSet) -> Estimate:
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
