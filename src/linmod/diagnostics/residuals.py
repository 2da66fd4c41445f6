"""The training rows once more: each one's residual, leverage and influence, and their sums."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

import numpy as np
import polars as pl

from linmod import distributions, seeded
from linmod.arrays import Floats, Mask
from linmod.design import encode, load_for, screen
from linmod.design.design import Design
from linmod.design.loading import Indexed
from linmod.design.sample import Holdout
from linmod.design.survey import check_weights, usable
from linmod.errors import LinmodError, counted
from linmod.estimators.leverage import RowFits, over_rows
from linmod.estimators.model import LinearModel
from linmod.evaluation.fit import Fit
from linmod.evaluation.metrics import PLOTTED_ROWS
from linmod.frozen import frozen, replace
from linmod.io import Batch, Dataset, Table
from linmod.io.column_type import ColumnRequest
from linmod.resampling.splitters import held_out

EXTREME_ROWS = 30
OUTLIER_LEVEL = 0.01  # after Bonferroni's correction for the number of rows
_EXACT_BELOW = 100
# Rows x columns squared. Past this, a part of the variance that is under a share of
# columns / rows of the whole is taken at its lower bound.
_MOST_WORK = 1e11


@frozen
class TrainingRows:
    whole: Table  # as it was given
    used: Table
    chooser: Chooser


@frozen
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


def training_rows(
    fit: Fit, dataset: Dataset, also: Mapping[str, ColumnRequest] | None = None
) -> TrainingRows:
    """Find the fit's rows again. Other data is refused, as leverages mean nothing on it."""
    design = fit.design
    needed = [*design.terms.response.inputs, *design.inputs, *filter(None, [design.weights])]
    needed += design.filter_columns
    if fit.provenance.holdout:
        needed += fit.provenance.holdout.columns
    roles = filter(None, [fit.provenance.unit, fit.provenance.time])
    table = load_for([design], dataset, needed, [*design.required, *roles], also=also)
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


def rows_to_average(fit: Fit, dataset: Dataset, by: str | None) -> tuple[Table, list[str]]:
    """The fit's own rows, if these are they; or else all that can be coded, with notes on that."""
    design = fit.design
    also = {by: ColumnRequest(design.kinds.get(by, "text"))} if by else {}
    with suppress(LinmodError):
        own, source = training_rows(fit, dataset, also).used, fit.provenance
        some = source.holdout or source.options.trained_subset
        return own, ["Of the training table, these are the rows that the fit used."] * bool(some)
    dataset = dataset.without_trained_subset
    weights = [design.weights] if design.sampling and design.weights else []
    table = load_for([design], dataset, design.inputs, weights, also=also)
    rows = table.where(partial(_codable, design))
    if not rows.height:
        raise LinmodError(f"No row of {table.name} can be predicted: predict_table says why.")
    notes = list(table.notes)
    if lost := table.height - rows.height:
        notes.append(f"Left out {counted(lost, 'row')} that cannot be predicted or weighted.")
    if not set(weights) <= table.types.keys():
        notes.append(f"The rows count equally, since they have no {design.weights}.")
    return rows, notes


def _codable(design: Design, batch: Batch) -> Mask:
    keep = np.ones(batch.size, dtype=bool)
    for fault in screen(design, batch):
        keep &= ~fault.rows
    weights = design.weights_of(batch) if design.sampling else None
    return keep if weights is None else keep & (weights > 0) & np.isfinite(weights)


def _tally(chooser: Chooser, batch: Batch) -> tuple[int, float]:
    encoded = encode(chooser.model.design, batch.filter(chooser(batch)))
    residuals = chooser.model.fitted_and_residuals(encoded)[1]
    return encoded.block.size, float(((residuals * encoded.root_weights) ** 2).sum())


@frozen
class RowFigures:
    actual: Floats
    weight: Floats
    fitted: Floats
    residual: Floats  # times the root of the weight
    pearson: Floats  # the same, but under a link
    leverage: Floats
    standardized: Floats  # NaN, like the next two, at a leverage of 1
    studentized: Floats
    cooks_distance: Floats
    deleted_sigma: Floats  # of the fit without the row


def row_figures(fits: RowFits) -> RowFigures:
    """Each row's residuals and influence. Under a link they are R's for a `glm`."""
    model, pearson = fits.model, fits.residuals
    residuals = pearson if fits.deviance_residuals is None else fits.deviance_residuals
    df, rank = model.df_residual, model.parameters
    sigma = math.sqrt(model.rss / df) if model.rss and df else math.nan
    sigma = model.sigma if model.method.sigma else sigma
    roots, prior = np.sqrt(fits.freedom), model.design.weights_of(fits.batch)
    # The error variance of the fit without the row.
    total = model.deviance if model.response.has_link else sigma**2 * df
    deleted = np.maximum(total - residuals**2 / fits.freedom, 0) / (df - 1 if df > 1 else math.nan)
    apart = np.copysign(
        np.sqrt(residuals**2 + fits.leverage * pearson**2 / fits.freedom), residuals
    )
    return RowFigures(
        actual=fits.encoded.observed,
        weight=np.ones(len(roots)) if prior is None else prior,
        fitted=fits.fitted,
        deleted_sigma=np.sqrt(deleted),
        residual=residuals,
        pearson=pearson,
        leverage=fits.leverage,
        standardized=residuals / (sigma * roots),
        studentized=apart / (1.0 if model.method.known_scale else np.sqrt(deleted)),
        cooks_distance=(pearson / sigma / fits.freedom) ** 2 * fits.leverage / (rank or math.nan),
    )


def influence(fit: Fit, train: Dataset, dfbetas: bool) -> pl.DataFrame:
    """A row for each row of the data, with nulls where the fit did not use it."""
    fit.inference.require_leverages(
        "influence", "Write the other effects with factor(), or use diagnose."
    )
    if dfbetas:
        fit.require("diagnose", "dfbetas=True")
    rows = training_rows(fit, train)
    task = partial(_figures, dfbetas)
    figures = pl.concat(over_rows(fit, rows.used, task, operator.add, "Influence"))
    whole = pl.concat(rows.whole.map(partial(_used, rows.chooser), "Influence"))
    places = (whole["used"].cast(pl.Int64).cum_sum() - 1).set(~whole["used"], None)
    names = row_names(fit, train, whole).rename("label")
    keys = [whole["row"], *([names] if names.count() else [])]
    return pl.DataFrame(keys).hstack(figures.select(pl.all().gather(places)))


def _figures(dfbetas: bool, fits: RowFits) -> list[pl.DataFrame]:
    method, names = fits.model.method, ["fitted", "residual"]
    names += ["leverage", "standardized", "studentized", "cooks_distance"] * method.has_leverages
    found = row_figures(fits)
    figures = {name: getattr(found, name) for name in names} | (
        _dfbetas(fits, found) if dfbetas else {}
    )
    return [pl.DataFrame(figures | method.row_figures(fits.residuals), nan_to_null=True)]


def _used(chooser: Chooser, batch: Batch) -> pl.DataFrame:
    frame = pl.DataFrame({"row": batch.rows, "used": chooser(batch)})
    return frame.with_columns(file=pl.lit(batch.file))


def _dfbetas(fits: RowFits, figures: RowFigures) -> dict[str, Floats]:
    """How far each row moves each coefficient, in standard errors of the fit without it."""
    model, bread = fits.model, fits.model.inference.bread
    columns = model.estimated[model.estimated >= model.first_shown]
    directions = (bread.loadings[columns] / np.sqrt(bread.variances[columns, None])).T
    moves = np.vstack([rows @ directions for _, rows in fits.hat_rows()])
    moves *= (figures.residual / fits.freedom / figures.deleted_sigma)[:, None]
    return {
        f"dfbetas_{model.design.names[at]}": own for at, own in zip(columns, moves.T, strict=True)
    }


@frozen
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


def scanned(fit: Fit, train: Dataset, *, plotted: bool) -> tuple[Table, Scan]:
    """The rows that the fit used, and their scan, with the names of the extreme ones."""
    rows = training_rows(fit, train).used
    task = partial(_scan, outlier_limit(fit), PLOTTED_ROWS / fit.n * plotted)
    scan = over_rows(fit, rows, task, Scan.merge, "Diagnosing")
    names = row_names(fit, train, scan.extremes.select("file", "row"))
    return rows, replace(scan, extremes=scan.extremes.with_columns(label=names))


def row_names(fit: Fit, train: Dataset, rows: pl.DataFrame) -> pl.Series:
    """Name some rows by `label=`, or else by the table's own names. `rows` has file and row."""
    column = fit.provenance.label or next(iter(train.header.unnamed), None)
    if isinstance(train, Indexed) and not fit.provenance.label:
        keys = (train.index[row - 1] for row in rows["row"])
        names = [", ".join(map(str, key)) if isinstance(key, tuple) else str(key) for key in keys]
        return pl.Series(names, dtype=pl.String)
    if not (column and train.has(column)):
        return pl.repeat(None, rows.height, dtype=pl.String, eager=True)
    table = train.load({column: ColumnRequest("text")}, observations=False)
    found = pl.concat(table.map(partial(_names, column, rows["row"].unique()), "Naming rows"))
    if not fit.provenance.label and found["label"].str.contains(r"^\d+$").all():
        found = found.clear()  # they only count the rows
    return rows.join(found, ["file", "row"], "left", maintain_order="left")["label"]


def _names(column: str, rows: pl.Series, batch: Batch) -> pl.DataFrame:
    frame = pl.DataFrame({"row": batch.rows, "label": batch.frame.get_column(column)})
    return frame.filter(pl.col("row").is_in(rows.implode())).with_columns(file=pl.lit(batch.file))


def outlier_limit(fit: Fit) -> float:
    return distributions.t_quantile(1 - OUTLIER_LEVEL / fit.n, fit.df_residual - 1)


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
        extremes=_extremes(judged).with_columns(
            file=pl.lit(batch.file), label=pl.lit(None, pl.String)
        ),
        sample=frame.filter(chosen),
    )


@frozen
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
        first, second = (float(np.einsum("ij,ij->", x, x)) for x in (steps, np.diff(steps, axis=0)))
        products = steps.T @ steps if with_products else np.empty((0, 0))
        head, tail = rows[:_EXACT_BELOW].copy(), rows[-2:].copy()
        return cls(first, second, products, head, tail)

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


def durbin_watson_p_value(model: LinearModel, sums: Differences | None, statistic: float) -> float:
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
