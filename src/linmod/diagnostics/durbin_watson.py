"""The p-value of Durbin and Watson's statistic, for positive autocorrelation.

As in lmtest::dwtest it is exact below 100 rows, and otherwise from the normal distribution with the
statistic's exact mean and variance.
"""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass

import numpy as np

from linmod import distributions
from linmod.arrays import Floats
from linmod.estimators.leverage import RowFits
from linmod.estimators.model import LinearModel

_EXACT_BELOW = 100
# Rows x columns squared. Past this, a part of the variance that is under a share of
# columns / rows of the whole is taken at its lower bound.
_MOST_WORK = 1e11


@dataclass(frozen=True)
class Differences:
    """Of a run of rows in orthonormal coordinates: sums over their first and second differences."""

    first: float  # their sum of squares
    second: float
    products: Floats  # of the first; empty past _MOST_WORK
    head: Floats  # the first rows, up to _EXACT_BELOW
    tail: Floats  # the last two

    @classmethod
    def of(cls, fits: RowFits) -> Differences | None:
        model = fits.model
        if not model.has_hat_matrix or model.df_residual < 2:
            return None
        quick = model.n * model.rank**2 <= _MOST_WORK
        return functools.reduce(cls.merge, (cls._of(rows, quick) for _, rows in fits.hat_rows()))

    @classmethod
    def _of(cls, rows: Floats, with_products: bool) -> Differences:
        steps = np.diff(rows, axis=0)
        first, turns = float(np.vdot(steps, steps)), np.diff(steps, axis=0)
        products = steps.T @ steps if with_products else np.empty((0, 0))
        head, tail = rows[:_EXACT_BELOW].copy(), rows[-2:].copy()
        return cls(first, float(np.vdot(turns, turns)), products, head, tail)

    def merge(self, other: Differences) -> Differences:
        step, seam = other.head[0] - self.tail[-1], np.vstack([self.tail, other.head[:2]])
        own = step[: len(self.products)]
        return Differences(
            self.first + other.first + float(step @ step),
            self.second + other.second + float((np.diff(seam, 2, axis=0) ** 2).sum()),
            self.products + other.products + np.outer(own, own),
            np.vstack([self.head, other.head[: _EXACT_BELOW - len(self.head)]]),
            np.vstack([self.tail, other.tail])[-2:],
        )


def p_value(model: LinearModel, sums: Differences | None, statistic: float) -> float:
    n, df = model.n, model.df_residual
    if sums is None:
        return math.nan
    if n < _EXACT_BELOW:
        residual_space = np.linalg.qr(sums.head, mode="complete").Q[:, model.rank :]
        values = np.linalg.svd(np.diff(residual_space, axis=0), compute_uv=False) ** 2
        return _chance_below_zero(np.pad(values, (0, df - len(values))) - statistic)
    ends = sum(float((np.diff(two, axis=0) ** 2).sum()) for two in (sums.head[:2], sums.tail))
    inner = max(float((sums.products**2).sum()), sums.first**2 / max(model.rank, 1))
    trace = 2 * (n - 1) - sums.first
    square = 2 * (3 * n - 4) - 2 * (sums.second + ends) + inner
    variance = 2 * (square - trace**2 / df) / (df * (df + 2))
    if not variance > 0:
        return math.nan
    return distributions.normal_tail((trace / df - statistic) / math.sqrt(variance))


def _chance_below_zero(weights: Floats) -> float:
    """For a weighted sum of squared normal variables, by Imhof's (1961) integral.

    In the logarithm of its variable the integrand is smooth and dies out at both ends, so the
    trapezoid rule gives all the digits.
    """
    step = 0.02
    products = np.outer(np.exp(np.arange(-40, 40, step)), weights / np.abs(weights).max())
    angles, sizes = np.arctan(products).sum(axis=1) / 2, np.log1p(products**2).sum(axis=1) / 4
    return min(max(0.5 - float(np.sin(angles) @ np.exp(-sizes)) * step / math.pi, 0.0), 1.0)
