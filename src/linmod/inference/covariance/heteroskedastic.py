"""Errors that allow for unequal variance: HC0 to HC3 of MacKinnon and White (1985)."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from linmod.arrays import Floats, Mask
from linmod.design.design import Design
from linmod.estimators.inference import RobustErrors
from linmod.estimators.leverage import RowFits
from linmod.estimators.model import LinearModel
from linmod.inference.covariance.sandwich import Covariance, Meat, Sizes, root_of_meat, scores
from linmod.linalg import Summary, summarize
from linmod.linalg.factor import triangle_of


class _Products(NamedTuple):
    apart: Floats  # scores of rows of high leverage, which could dwarf all the others
    meat: Floats | float = 0.0  # the other rows' cross-products
    sparse: Summary | None = None  # or, for a wide factor, those in their own coordinates


@dataclass(frozen=True)
class Heteroskedastic(Covariance):
    """HC0 to HC3 of MacKinnon and White (1985), which allow for unequal variance."""

    kind: str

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
            return _Products(apart, sum(some.T @ some for _, some in scores(fits, rest)))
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
