"""Penalised least squares from a summary.

The objective is RSS / (2n) + penalty (l1_ratio |b| + (1 - l1_ratio) b'b / 2), on columns of unit
variance. With weights, n is their sum.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from linmod.arrays import Floats, Ints
from linmod.linalg.factor import RANK_MARGIN
from linmod.linalg.penalized_problems import DescentSteps, FromProducts, FromRows
from linmod.linalg.summary import Summary

_PENALTIES = 100
_RIDGE_ENDS = (1e4, 1e-6)  # beside the eigenvalues of a correlation matrix, so free of units
_SHRINKS_LITTLE = 1e-4
_DEPTH, _DEPTH_IF_WIDE = 1e-4, 5e-3  # the least lasso penalty, as a share of the greatest
_ILL_CONDITIONED = 1e-5  # an eigenvalue of the correlation matrix
_WARM_UP = 10  # penalties per factor of ten, on the way down to the first one asked for
_EXACT = 1e-12  # a tolerance, in standard deviations of the response
_ROUGH = 1e-3  # of the lasso's penalty


@dataclass(frozen=True)
class Standardized:
    """The penalised columns at unit variance, less what the free columns explain of them."""

    n: int
    origin: Floats  # the means of the columns and the response; zeros without an intercept
    penalized: Ints
    free: Ints
    scales: Floats  # of every column, and the response
    problem: FromProducts | FromRows
    on_free: Floats  # the coefficients of each penalised column, and the response, on the free ones
    free_rank: int  # with the intercept

    @classmethod
    def of(
        cls, summary: Summary, intercept: bool, eps: Floats, unpenalized: Sequence[int] = ()
    ) -> Standardized:
        """`summary` is in float64, and `eps` is each column's relative rounding noise."""
        weight, means = float(summary.weight), summary.means
        squares = np.maximum(summary.squares, 0.0)
        noise = (RANK_MARGIN * eps * summary.norms) ** 2 + 1e-14 * summary.magnitude
        varies = squares > noise
        scales = np.where(varies, np.sqrt(squares / weight), np.abs(means))
        scales[scales == 0] = 1.0
        free = np.isin(np.arange(len(means)), unpenalized) & varies
        if not intercept:  # a constant column has no spread to be charged for
            free |= ~varies & (means != 0)
        free[[0, -1]] = False
        loose, penalized = np.flatnonzero(free), np.flatnonzero((varies & ~free)[:-1])
        lengths = scales * math.sqrt(weight)
        if intercept and not varies[-1]:
            lengths[-1] = math.inf  # what is left of the response is rounding
        if (rows := summary.centred_rows()) is not None:
            rows = rows if intercept else np.vstack([rows, math.sqrt(weight) * means])
            found = FromRows.of(rows, lengths, loose, penalized)
        else:
            products = np.asarray(summary.products)
            products = products if intercept else products + weight * np.outer(means, means)
            found = FromProducts.of(products, lengths, loose, penalized)
        return cls(
            n=summary.n,
            origin=means * intercept,
            penalized=found.columns,
            free=loose,
            scales=scales,
            problem=found.problem,
            on_free=found.on_free,
            free_rank=found.free_rank + intercept,
        )

    @property
    def wide(self) -> bool:
        return self.n <= len(self.penalized)

    @property
    def nearly_dependent(self) -> bool:
        """Whether, under a small penalty, the order of summing would show in the tenth digit."""
        values = self.problem.eigenvalues(np.arange(len(self.penalized)))
        return bool(values.min(initial=1.0) < _ILL_CONDITIONED)

    def greatest(self, l1_ratio: float) -> float:
        """The least penalty that leaves every penalised coefficient at zero."""
        return float(np.abs(self.problem.target).max(initial=0.0) * self.scales[-1] / l1_ratio)

    def penalties(self, l1_ratio: float) -> Floats:
        """Candidates from the greatest down, evenly spaced in their logarithm."""
        if not l1_ratio:
            return np.geomspace(*_RIDGE_ENDS, _PENALTIES)
        top = self.greatest(l1_ratio) or 1.0
        bottom = top * (_DEPTH_IF_WIDE if self.wide else _DEPTH)
        if l1_ratio < 1:  # the ridge part has no units, so a large response needs a longer path
            least = _DEPTH_IF_WIDE if self.wide else _SHRINKS_LITTLE
            bottom = min(bottom, least / (1 - l1_ratio))
        return np.geomspace(top, bottom, _PENALTIES)

    def path(self, penalties: Floats, l1_ratio: float, *, rough: bool = False) -> Floats:
        """Coefficients in the columns' own units, a row for each of some falling penalties.

        `rough` ones are good enough to compare penalties by.
        """
        if not len(self.penalized):
            slopes: np.ndarray = np.zeros((len(penalties), 0))
        elif l1_ratio:
            slopes = self._descended(penalties, l1_ratio, rough)
        else:
            slopes = self.problem.ridge(penalties)
        path = np.zeros((len(penalties), len(self.scales) - 1))
        path[:, self.penalized] = slopes
        path[:, self.free] = self.on_free[:, -1] - slopes @ self.on_free[:, :-1].T
        return np.asarray(path * (self.scales[-1] / self.scales[:-1]))

    def _descended(self, penalties: Floats, l1_ratio: float, rough: bool) -> Floats:
        top, lead = self.greatest(l1_ratio), np.empty(0)
        if top > 2 * penalties[0]:
            end = max(penalties[0], top * 1e-8)
            lead = np.geomspace(top, end, math.ceil(_WARM_UP * math.log10(top / end)))[:-1]
        steps = np.append(lead, penalties)
        l1, l2 = steps * l1_ratio / self.scales[-1], steps * (1 - l1_ratio)
        exact = (np.arange(len(steps)) >= len(lead)) & (not rough)
        tolerances = np.where(exact, _EXACT, np.maximum(_ROUGH * l1, _EXACT))
        return self.problem.descend(DescentSteps(l1, l2, tolerances))[len(lead) :]

    def df(self, coefficients: Floats, penalty: float, l1_ratio: float) -> float:
        """The effective number of coefficients (Zou, Hastie and Tibshirani, 2007)."""
        active = (coefficients[self.penalized] != 0) | (not l1_ratio)
        values = self.problem.eigenvalues(np.flatnonzero(active))
        return min(
            self.free_rank + float((values / (values + penalty * (1 - l1_ratio))).sum()), self.n
        )

    def mean_square(self, coefficients: Floats) -> float:
        """Of the residuals on these rows."""
        slopes = (coefficients * self.scales[:-1] / self.scales[-1])[self.penalized]
        return self.problem.mean_square(slopes) * float(self.scales[-1]) ** 2


def squared_errors(summary: Summary, path: Floats, origin: Floats) -> Floats:
    """These rows' weighted sum of squared errors, under each row of coefficients about `origin`."""
    summary = summary.in_float64()
    contrasts = np.column_stack([-path, np.ones(len(path))])
    bias = contrasts @ ((summary.origin - origin) + np.asarray(summary.mean))
    return np.asarray(np.maximum(summary.scatter(contrasts) + float(summary.weight) * bias**2, 0.0))
