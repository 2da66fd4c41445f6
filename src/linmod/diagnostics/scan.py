"""One pass over the residuals: their moments, their order, the extreme rows and a plot's sample."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from linmod import distributions, seeded
from linmod.arrays import Floats
from linmod.diagnostics.durbin_watson import Differences
from linmod.diagnostics.influence import row_figures
from linmod.estimators.leverage import RowFits, over_rows
from linmod.evaluation.accuracy import PLOTTED_ROWS
from linmod.evaluation.fit import Fit
from linmod.io import Table

EXTREME_ROWS = 30
OUTLIER_LEVEL = 0.01  # after Bonferroni's correction for the number of rows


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
