"""What a covariance offers, and the pass that sums one.

Sums are made in orthonormal coordinates, where the sandwich's bread is the identity and bad
conditioning costs no digits.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from linmod.arrays import Floats, Mask
from linmod.design.absorbed import Absorbed
from linmod.design.design import Design
from linmod.estimators.inference import RobustErrors
from linmod.estimators.leverage import RowFits, over_rows
from linmod.estimators.model import LinearModel
from linmod.io import Table
from linmod.linalg.factor import triangle_of

_NAMED_ROWS = 5


class Sizes(NamedTuple):
    """What a correction for a small sample goes by."""

    n: int  # a row that is alone in an absorbed level says nothing of the coefficients
    df: int  # of the residuals
    absorbed: Absorbed

    @classmethod
    def of(cls, model: LinearModel) -> Sizes:
        absorbed = model.design.absorbed
        return cls(model.n - absorbed.n_alone, model.df_residual, absorbed)

    @property
    def correction(self) -> float:
        return self.n / max(self.df, 1)


# From scores, with a row for each coefficient, to their covariance and its degrees of freedom.
Meat = Callable[[Floats, Sizes], tuple[Floats, int]]


class Covariance(ABC):
    """It needs only scores: the design's rows, in the bread's coordinates, times residuals."""

    columns: tuple[str, ...] = ()  # of the data, that it goes by

    def residuals(self, residuals: Floats, freedom: Floats, sigma: float) -> Floats:
        """Those that the scores are made with. `freedom` is 1 less the leverage, or NaN for 0."""
        return residuals

    def can_test(self, columns: int, df: int) -> bool:
        """Whether Wald's test of so many columns holds its size."""
        return True

    @abstractmethod
    def meat(self, design: Design, keys: pl.DataFrame, alone: Mask) -> Meat:
        """For rows that are held in memory. `keys` has their `columns`."""

    @abstractmethod
    def tally(self, fits: RowFits) -> Any:
        """What it keeps of some rows in a pass."""

    @abstractmethod
    def merge(self, left: Any, right: Any) -> Any:
        """`left` is of the earlier rows."""

    @abstractmethod
    def errors(self, model: LinearModel, total: Any) -> RobustErrors:
        """At the end of that pass."""


def score_rows(fits: RowFits) -> Floats:
    """All of a batch's scores, with a row for each coefficient."""
    matrix = np.empty((fits.model.rank, len(fits.residuals)))
    for rows, white in fits.hat_rows():
        np.multiply(white.T, fits.residuals[rows], out=matrix[:, rows])
    return matrix


def root_of_meat(meat: Floats) -> Floats:
    """A negative variance counts as zero."""
    values, vectors = np.linalg.eigh(meat)
    return np.ascontiguousarray(triangle_of((vectors * np.sqrt(np.maximum(values, 0))).T).T)


def scores(fits: RowFits, residuals: Floats) -> Iterator[tuple[slice, Floats]]:
    """Each row's contribution to the estimating equations, some rows at a time."""
    for rows, white in fits.hat_rows():
        yield rows, white * residuals[rows, None]


class _Tallied(NamedTuple):
    total: Any
    pinned: tuple[str, ...]  # the first rows of leverage 1
    n_pinned: int


def with_covariance(model: LinearModel, covariance: Covariance | None, table: Table) -> LinearModel:
    if covariance is None:
        return model
    task, merge = partial(_tally, covariance), partial(_merge, covariance)
    found = over_rows(model, table, task, merge, "Robust errors")
    errors = covariance.errors(model, found.total)
    root = _beside_effects(model, errors.root) if model.design.absorbed else errors.root
    errors = replace(errors, root=root, pinned=found.pinned, n_pinned=found.n_pinned)
    return replace(model, robust=errors)


def _beside_effects(model: LinearModel, root: Floats) -> Floats:
    """Residuals sum to zero in every level, so their sums say nothing of the constant's error."""
    apart = np.zeros((model.rank, model.rank))
    slopes = triangle_of(root[1:].T).T
    apart[0, 0], apart[1:, 1 : 1 + slopes.shape[1]] = np.nan_to_num(model.sigma), slopes
    return apart


def _tally(covariance: Covariance, fits: RowFits) -> _Tallied:
    pinned = np.flatnonzero(np.isnan(fits.freedom) & ~fits.encoded.alone)
    named = tuple(map(fits.batch.where, pinned[:_NAMED_ROWS]))
    return _Tallied(covariance.tally(fits), named, len(pinned))


def _merge(covariance: Covariance, left: _Tallied, right: _Tallied) -> _Tallied:
    pinned = (left.pinned + right.pinned)[:_NAMED_ROWS]
    return _Tallied(
        covariance.merge(left.total, right.total), pinned, left.n_pinned + right.n_pinned
    )
