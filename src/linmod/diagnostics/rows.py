"""The training rows once more, each with its residual, leverage and influence."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from linmod.arrays import Floats, Mask
from linmod.design import Encoded, encode, load_for, screen
from linmod.design.survey import check_weights, usable
from linmod.errors import LinmodError
from linmod.model import Fit
from linmod.model.prediction import Predictor
from linmod.model.robust import PINNED
from linmod.passes import dealing
from linmod.tables import Batch, Dataset, Table


@dataclass(frozen=True)
class TrainingRows:
    whole: Table  # as it was given
    used: Table
    chooser: Chooser


@dataclass(frozen=True)
class Chooser:
    """Finds again the rows that a fit used."""

    model: Predictor
    holdout: tuple[float, int] | None
    total: int

    def __call__(self, batch: Batch) -> Mask:
        design = self.model.design
        if design.weights:
            check_weights(design.weights, batch)
        required = [name for name in design.required if name in batch.frame.columns]
        keep = usable(required, design.weights, batch)
        if self.holdout:
            keep &= ~dealing.held_out(batch.start, batch.size, self.total, *self.holdout)
        for fault in screen(design, batch, [design.terms.response]):
            keep &= ~fault.rows
        return keep


def training_rows(fit: Fit, dataset: Dataset) -> TrainingRows:
    """Refuses other data: leverages and residual tests mean nothing on it."""
    design = fit.design
    needed = [*design.terms.response.inputs, *design.inputs, *filter(None, [design.weights])]
    table = load_for(design.kinds, dataset, needed, design.required)
    chooser = Chooser(Predictor.of(fit), fit.provenance.holdout, table.height)
    heights, squares = zip(*table.map(partial(_tally, chooser), "Checking rows"), strict=True)
    rss, n = fit.solution.rss, sum(heights)
    if n != fit.n or not abs(sum(squares) - rss) <= 1e-6 * rss + 1e-12 * _size(fit):
        cause = f"has {n:,} usable rows, not {fit.n:,}" if n != fit.n else "gives other residuals"
        raise LinmodError(
            f"This needs the data that the model was fitted on ({fit.provenance.source}), and "
            f"{table.name} {cause}. Give that data, or judge new rows with evaluate."
        )
    return TrainingRows(table, table.filter(chooser, heights), chooser)


def _size(fit: Fit) -> float:
    """What the rounding of a perfect fit's residuals is measured against."""
    solution = fit.solution
    noise = solution.noise[-1] + np.abs(solution.shifted.hi) @ solution.noise[:-1]
    return 0.0 if solution.rss else fit.total_squares + float(1e8 * noise) ** 2


def _tally(chooser: Chooser, batch: Batch) -> tuple[int, float]:
    encoded = encode(chooser.model.design, batch.filter(chooser(batch)))
    return encoded.block.size, float((residuals_of(chooser.model, encoded)[1] ** 2).sum())


def residuals_of(model: Predictor, encoded: Encoded) -> tuple[Floats, Floats]:
    """Fitted values without the offset, and residuals times the root of the weight."""
    fitted, residuals = model.solution.fitted(encoded.block, encoded.response)
    return fitted, residuals if encoded.weights is None else residuals * np.sqrt(encoded.weights)


@dataclass(frozen=True)
class RowFigures:
    actual: Floats
    fitted: Floats
    residual: Floats  # times the root of the weight
    leverage: Floats
    standardized: Floats  # NaN, like the next two, at a leverage of 1
    studentized: Floats
    cooks_distance: Floats


def row_figures(model: Predictor, n: int, batch: Batch) -> RowFigures:
    encoded, solution = encode(model.design, batch), model.solution
    assert encoded.actual is not None
    fitted, residual = residuals_of(model, encoded)
    leverage = np.ones(batch.size) if encoded.weights is None else encoded.weights.copy()
    for rows, white in solution.whitened(encoded.block):
        leverage[rows] *= np.einsum("ij,ij->i", white, white)
    leverage[leverage > PINNED] = 1.0
    free = np.where(leverage < 1, 1 - leverage, np.nan)
    standardized = residual / ((model.sigma or math.nan) * np.sqrt(free))
    df = n - solution.rank
    # Against the error variance of the fit without the row.
    deleted = np.maximum(df - standardized**2, 0) / (df - 1 if df > 1 else math.nan)
    return RowFigures(
        actual=encoded.actual,
        fitted=fitted if encoded.offset is None else fitted + encoded.offset,
        residual=residual if solution.rss else np.zeros(batch.size),
        leverage=leverage,
        standardized=standardized,
        studentized=standardized / np.sqrt(deleted),
        cooks_distance=standardized**2 * leverage / free / (solution.rank or math.nan),
    )


def influence(fit: Fit, rows: TrainingRows) -> pl.DataFrame:
    """A row for each row of the data, with nulls where the fit did not use it."""
    return pl.concat(rows.whole.map(partial(_influence, rows.chooser, fit.n), "Influence"))


def _influence(chooser: Chooser, n: int, batch: Batch) -> pl.DataFrame:
    used = chooser(batch)
    figures, columns = (
        row_figures(chooser.model, n, batch.filter(used)),
        {"row": pl.Series(batch.rows)},
    )
    for name in ("fitted", "residual", "leverage", "standardized", "studentized", "cooks_distance"):
        values = np.full(batch.size, np.nan)
        values[used] = getattr(figures, name)
        columns[name] = pl.Series(values, nan_to_null=True)
    return pl.DataFrame(columns)
