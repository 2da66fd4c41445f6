"""Each training row's residual, leverage and influence."""

import math
import operator
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from linmod.arrays import Floats, Ints, Mask
from linmod.diagnostics.rows import Chooser, training_rows
from linmod.estimators.leverage import RowFits, over_rows
from linmod.evaluation.fit import Fit
from linmod.io import Batch, Dataset


@dataclass(frozen=True)
class RowFigures:
    actual: Floats
    fitted: Floats
    residual: Floats  # times the root of the weight
    leverage: Floats
    standardized: Floats  # NaN, like the next two, at a leverage of 1
    studentized: Floats
    cooks_distance: Floats


def row_figures(fits: RowFits) -> RowFigures:
    rank = fits.model.parameters
    assert fits.encoded.actual is not None
    df = fits.model.df_residual
    sigma = math.sqrt(fits.model.rss / df) if fits.model.rss else math.nan
    standardized = fits.residuals / (sigma * np.sqrt(fits.freedom))
    # The error variance of the fit without the row, relative to that with it.
    deleted = np.maximum(df - standardized**2, 0) / (df - 1 if df > 1 else math.nan)
    return RowFigures(
        actual=fits.encoded.actual,
        fitted=fits.fitted,
        residual=fits.residuals,
        leverage=fits.leverage,
        standardized=standardized,
        studentized=standardized / np.sqrt(deleted),
        cooks_distance=standardized**2 * fits.leverage / fits.freedom / (rank or math.nan),
    )


def influence(fit: Fit, train: Dataset) -> pl.DataFrame:
    """A row for each row of the data, with nulls where the fit did not use it."""
    fit.inference.require_leverages(
        "influence", "Write the other effects with factor(), or use diagnose."
    )
    rows = training_rows(fit, train)
    figures = pl.concat(over_rows(fit, rows.used, _figures, operator.add, "Influence"))
    parts = zip(*rows.whole.map(partial(_used, rows.chooser), "Influence"), strict=True)
    numbers, used = map(np.concatenate, parts)
    places = pl.Series(np.cumsum(used) - 1).set(pl.Series(~used), None)
    return pl.DataFrame({"row": numbers}).hstack(figures.select(pl.all().gather(places)))


def _figures(fits: RowFits) -> list[pl.DataFrame]:
    return [pl.DataFrame(vars(row_figures(fits)), nan_to_null=True).drop("actual")]


def _used(chooser: Chooser, batch: Batch) -> tuple[Ints, Mask]:
    return batch.rows, chooser(batch)
