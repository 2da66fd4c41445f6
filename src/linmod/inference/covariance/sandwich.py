"""What a covariance offers, the pass that sums one, and those that allow for unequal variance.

Sums are made in orthonormal coordinates, where the sandwich's bread is the identity and bad
conditioning costs no digits.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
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
from linmod.frozen import frozen, replace
from linmod.io import Table
from linmod.linalg import Summary, summarize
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
    uses_leverages = False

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
    if covariance is None or model.robust:
        return model
    task, merge = partial(_tally, covariance), partial(_merge, covariance)
    finish = partial(_errors, covariance, model.portable)
    # Only exact leverages can show that the fit must pass through a row.
    wanted = covariance.uses_leverages or model.inference.knows_leverages
    found = over_rows(model, table, task, merge, "Robust errors", finish, leverages=wanted)
    root = model.inference.completed(found.total.root)
    errors = replace(found.total, root=root, pinned=found.pinned, n_pinned=found.n_pinned)
    return replace(model, robust=errors)


def _errors(covariance: Covariance, model: LinearModel, found: _Tallied) -> _Tallied:
    """Worked out where the total is, since that may hold a score for every row."""
    return found._replace(total=covariance.errors(model, found.total))


def _tally(covariance: Covariance, fits: RowFits) -> _Tallied:
    pinned = np.flatnonzero(np.isnan(fits.freedom) & ~fits.encoded.alone)
    named = tuple(map(fits.batch.where, pinned[:_NAMED_ROWS]))
    return _Tallied(covariance.tally(fits), named, len(pinned))


def _merge(covariance: Covariance, left: _Tallied, right: _Tallied) -> _Tallied:
    pinned = (left.pinned + right.pinned)[:_NAMED_ROWS]
    return _Tallied(
        covariance.merge(left.total, right.total), pinned, left.n_pinned + right.n_pinned
    )


class _Products(NamedTuple):
    apart: Floats  # scores of rows of high leverage, which could dwarf all the others
    meat: Floats | float = 0.0  # the other rows' cross-products
    sparse: Summary | None = None  # or, for a wide factor, those in their own coordinates


@frozen
class Heteroskedastic(Covariance):
    """HC0 to HC3 of MacKinnon and White (1985), which allow for unequal variance."""

    kind: str

    uses_leverages = True

    @property
    def power(self) -> float:
        """Of 1 less the leverage, that each residual is divided by."""
        return {"HC2": 0.5, "HC3": 1.0}.get(self.kind, 0.0)

    def residuals(self, residuals: Floats, freedom: Floats, sigma: float) -> Floats:
        # 0 / 0 at a leverage of 1. Such a row tells nothing of its own variance, so it is given the
        # others'; a variance of zero would claim that its effect is known exactly.
        if not self.power:
            return residuals
        return np.where(np.isnan(freedom), sigma, residuals / freedom**self.power)

    def correction(self, n: Any, df: Any) -> Any:
        """For one fit, or for arrays of them."""
        return n / np.maximum(df, 1) if self.kind == "HC1" else 1.0

    def meat(self, design: Design, keys: pl.DataFrame, alone: Mask) -> Meat:
        return lambda scores, size: (scores @ scores.T * self.correction(size.n, size.df), size.df)

    def tally(self, fits: RowFits) -> _Products:
        model, encoded = fits.model, fits.encoded
        if self.power:
            model.inference.require_leverages(self.kind, 'Use se="HC1", or cluster=.')
        residuals = self.residuals(fits.residuals, fits.freedom, np.nan_to_num(model.sigma))
        high = (fits.leverage > 0.99) & (residuals != 0)
        apart, rest = fits.hat_rows_of(high) * residuals[high, None], np.where(high, 0.0, residuals)
        if fits.orthonormal is not None:
            return _Products(apart, sum(some.T.dot(some) for _, some in scores(fits, rest)))
        if not (weights := (rest * encoded.root_weights) ** 2).any():
            return _Products(apart)
        return _Products(apart, sparse=summarize(encoded.block, rest, weights))

    def merge(self, left: _Products, right: _Products) -> _Products:
        both = left.sparse and right.sparse and left.sparse.merge(right.sparse)
        apart = np.vstack([left.apart, right.apart])
        return _Products(apart, left.meat + right.meat, both or left.sparse or right.sparse)

    def errors(self, model: LinearModel, total: _Products) -> RobustErrors:
        if total.sparse and model.inference.sparse:
            rows = model.inference.sparse.root(total.sparse)
        else:
            rows = root_of_meat(total.meat + np.zeros((model.rank, model.rank))).T
        if len(total.apart):
            rows = triangle_of(np.vstack([total.apart, rows]))
        correction = self.correction(Sizes.of(model).n, model.df_residual)
        root = np.ascontiguousarray(rows.T * np.sqrt(correction))
        return RobustErrors(self.kind, root, model.df_residual)
