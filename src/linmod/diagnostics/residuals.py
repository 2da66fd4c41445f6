"""The training rows once more: each one's residual, leverage and influence, and their sums."""

from __future__ import annotations

import math
import operator
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from linmod import distributions, seeded
from linmod.arrays import Floats, Ints, Mask
from linmod.design import encode, load_for, screen
from linmod.design.sample import Holdout
from linmod.design.survey import check_weights, usable
from linmod.diagnostics.durbin_watson import Differences
from linmod.errors import LinmodError
from linmod.estimators.leverage import RowFits, over_rows
from linmod.estimators.model import LinearModel
from linmod.evaluation.fit import Fit
from linmod.evaluation.metrics import PLOTTED_ROWS
from linmod.io import Batch, Dataset, Table
from linmod.resampling.holdout import held_out

EXTREME_ROWS = 30
OUTLIER_LEVEL = 0.01  # after Bonferroni's correction for the number of rows


@dataclass(frozen=True)
class TrainingRows:
    whole: Table  # as it was given
    used: Table
    chooser: Chooser


@dataclass(frozen=True)
class Chooser:
    """Finds again the rows that a fit used."""

    model: LinearModel
    holdout: Holdout | None
    total: int

    def __call__(self, batch: Batch) -> Mask:
        design = self.model.design
        if design.weights:
            check_weights(design.weights, batch)
        required = [name for name in design.required if name in batch.frame.columns]
        keep = usable(required, design.weights, batch)
        keep &= design.passes_filters(batch)
        if self.holdout:
            keep &= ~held_out(self.holdout, self.total, batch)
        for fault in screen(design, batch, [design.terms.response]):
            keep &= ~fault.rows
        return keep


def training_rows(fit: Fit, dataset: Dataset) -> TrainingRows:
    """Refuses other data: leverages and residual tests mean nothing on it."""
    design = fit.design
    needed = [*design.terms.response.inputs, *design.inputs, *filter(None, [design.weights])]
    needed += design.filter_columns
    if fit.provenance.holdout:
        needed += fit.provenance.holdout.columns
    roles = filter(None, [fit.provenance.unit, fit.provenance.time])
    table = load_for([design], dataset, needed, [*design.required, *roles])
    chooser = Chooser(fit.portable, fit.provenance.holdout, table.height)
    heights, squares = zip(*table.map(partial(_tally, chooser), "Checking rows"), strict=True)
    length, n = math.sqrt(fit.rss), sum(heights)
    same = abs(math.sqrt(sum(squares)) - length) <= 1e-7 * length + fit.residual_noise
    if n != fit.n or not same:
        cause = f"has {n:,} usable rows, not {fit.n:,}" if n != fit.n else "gives other residuals"
        raise LinmodError(
            f"This needs the data that the model was fitted on ({fit.provenance.source}), and "
            f"{table.name} {cause}. Give that data, with any sheet=, header= or rows= of the fit; "
            "or judge new rows with evaluate."
        )
    return TrainingRows(table, table.filter(chooser, heights), chooser)


def _tally(chooser: Chooser, batch: Batch) -> tuple[int, float]:
    encoded = encode(chooser.model.design, batch.filter(chooser(batch)))
    residuals = chooser.model.fitted_and_residuals(encoded)[1]
    return encoded.block.size, float(((residuals * encoded.root_weights) ** 2).sum())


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


@dataclass(frozen=True)
class Scan:
    """Residuals are in units of the residual standard error."""

    powers: Floats  # their sums to the powers 1 to 4
    ends: tuple[float, float]
    steps: float  # the sum of squared differences between neighbours
    differences: Differences | None  # for the p-value of those
    outliers: int
    outlier_squares: float
    pinned: int
    extremes: pl.DataFrame  # the rows with the largest of each figure
    sample: pl.DataFrame

    def merge(self, other: Scan) -> Scan:
        return Scan(
            self.powers + other.powers,
            (self.ends[0], other.ends[1]),
            self.steps + other.steps + (other.ends[0] - self.ends[1]) ** 2,
            self.differences and other.differences and self.differences.merge(other.differences),
            self.outliers + other.outliers,
            self.outlier_squares + other.outlier_squares,
            self.pinned + other.pinned,
            _extremes(pl.concat([self.extremes, other.extremes])),
            pl.concat([self.sample, other.sample]),
        )


def outlier_limit(fit: Fit) -> float:
    return distributions.t_quantile(1 - OUTLIER_LEVEL / fit.n, fit.df_residual - 1)


def scan_rows(fit: Fit, table: Table, *, plotted: bool) -> Scan:
    task = partial(_scan, outlier_limit(fit), PLOTTED_ROWS / fit.n * plotted)
    return over_rows(fit, table, task, Scan.merge, "Diagnosing")


def _extremes(frame: pl.DataFrame) -> pl.DataFrame:
    if not frame.height:
        return frame
    picks = []
    for name, sign in (
        ("studentized", 1),
        ("studentized", -1),
        ("cooks_distance", 1),
        ("leverage", 1),
    ):
        values = np.nan_to_num(-sign * frame[name].to_numpy(), nan=np.inf)
        count = min(EXTREME_ROWS, len(values))
        picks.append(np.argpartition(values, count - 1)[:count])
    return frame[np.unique(np.concatenate(picks))]


def _scan(limit: float, share_plotted: float, fits: RowFits) -> Scan:
    figures, batch, sigma = row_figures(fits), fits.batch, fits.model.sigma
    scaled, far = figures.residual / sigma, np.abs(figures.studentized) > limit
    squares = scaled**2
    frame = pl.DataFrame({"row": batch.rows, **vars(figures)})
    judged = frame.filter(~fits.encoded.alone)  # the others are counted in the model's notes
    chosen = seeded.uniform(np.arange(batch.start, batch.start + batch.size), 0) < share_plotted
    return Scan(
        powers=np.array([scaled.sum(), squares.sum(), squares @ scaled, squares @ squares]),
        ends=(scaled[0], scaled[-1]),
        steps=float((np.diff(scaled) ** 2).sum()),
        differences=Differences.of(fits),
        outliers=int(far.sum()),
        outlier_squares=float(squares[far].sum()),
        pinned=int(judged["standardized"].is_nan().sum()),
        extremes=_extremes(judged).with_columns(file=pl.lit(batch.file)),
        sample=frame.filter(chosen),
    )
