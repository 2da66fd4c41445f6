"""Least squares on any summary. With more columns than rows, the cost grows as the columns do."""

from contextlib import suppress

import numpy as np

from linmod.arrays import Floats, Ints
from linmod.frozen import replace
from linmod.linalg.doubled import Doubled
from linmod.linalg.factor import Imprecise
from linmod.linalg.solution import Solution, solve_products
from linmod.linalg.subset import root_of, spanning_columns
from linmod.linalg.summary import Summary
from linmod.linalg.summary_forms import LevelSummary, RowSummary


def solve(summary: Summary, intercept: bool, eps: Floats) -> Solution:
    """Fit the last column on the others. `eps` is each column's relative rounding noise.

    Raises Imprecise where a float64 summary cannot give ten digits or decide the rank.
    """
    if isinstance(summary, LevelSummary) and summary.precise:
        with suppress(Imprecise):  # eliminating its thousands of columns is the last resort
            return solve_products(summary.in_float64().as_matrix(), intercept, eps, summary)
    if not isinstance(summary, RowSummary):
        return solve_products(summary.as_matrix(), intercept, eps)
    if summary.n >= len(eps) - 1:
        return _solve_rows(summary, intercept, eps)
    spanning = spanning_columns(root_of(summary, intercept, eps), summary.n)
    taken = np.union1d(spanning, [0, len(eps) - 1])
    solution = _solve_rows(summary.take(taken), intercept, eps[taken])
    return _widened(solution, taken, summary, eps)


def _solve_rows(summary: RowSummary, intercept: bool, eps: Floats) -> Solution:
    if summary.n >= len(eps) and not summary.precise:
        with suppress(Imprecise):
            return solve_products(summary.multiplied(precise=False), intercept, eps)
    return solve_products(summary.multiplied(precise=True), intercept, eps)


def _widened(narrow: Solution, taken: Ints, summary: RowSummary, eps: Floats) -> Solution:
    """The solution on some columns, with all the others as aliased ones."""
    width, kept = len(eps) - 1, taken[narrow.kept]
    origin = summary.centre(narrow.intercept)
    origin[taken] = narrow.origin
    aliased = np.delete(np.arange(width), [0, *kept])
    rows = summary.rows_about(origin)
    basis, square = np.linalg.qr(rows[:, kept])
    signs = np.sign(square.diagonal())
    triangle = (basis * signs).T @ rows
    triangle[kept[:, None] > np.arange(width + 1)] = 0.0  # a column repeats earlier ones alone
    repeats = np.linalg.solve(square * signs[:, None], triangle[:, aliased]).T
    triangle[:, [*kept, width]] = narrow.triangle[:, [*narrow.kept, -1]]
    shifted, variances = Doubled(np.zeros(width)), np.zeros(width)
    shifted[taken[:-1]], variances[taken[:-1]] = narrow.shifted, narrow.variances
    return replace(
        narrow,
        origin=origin,
        noise=eps * summary.norms,
        kept=kept,
        triangle=triangle,
        shifted=shifted,
        variances=variances,
        repeats=np.ascontiguousarray(repeats),
    )
