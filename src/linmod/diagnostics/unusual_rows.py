"""Rows that the model misses by far, and rows that move the model."""

import math
from collections.abc import Sequence

import polars as pl

from linmod.combinations import HUBER
from linmod.diagnostics.finding import Finding
from linmod.diagnostics.residuals import Scan, outlier_limit
from linmod.errors import counted, option, quoted
from linmod.evaluation.fit import Fit
from linmod.frozen import frozen
from linmod.io.batch import places

_SHARE_MATTERS = 0.02  # of the residual sum of squares
_GROSS = 8.0  # standard errors: such a row is worth a look in a table of any size
_COOK_MATTERS = 0.5


@frozen
class UnusualRow:
    file: str
    row: int
    label: str | None
    studentized: float
    leverage: float
    cooks_distance: float


def _rows(scan: Scan, condition: pl.Expr, by: pl.Expr) -> tuple[UnusualRow, ...]:
    frame = (
        scan.extremes.fill_nan(None)
        .filter(condition)
        .sort(by, descending=True, maintain_order=True)
    )
    fields = frame.select("file", "row", "label", "studentized", "leverage", "cooks_distance")
    return tuple(
        UnusualRow(*row) for row in fields.fill_null(math.nan, matches_supertype=False).iter_rows()
    )


def _named(rows: Sequence[UnusualRow], count: int, figures: Sequence[str]) -> str:
    pairs = zip(rows, figures, strict=True)
    return places(
        [
            (row.file, row.row, f" {quoted(row.label)}" * bool(row.label) + figure)
            for row, figure in pairs
        ],
        count,
    )


def check_outliers(fit: Fit, scan: Scan) -> tuple[tuple[UnusualRow, ...], list[Finding]]:
    size = pl.col("studentized").abs()
    rows = _rows(scan, size > outlier_limit(fit), size)
    if not rows:
        return rows, []
    share = scan.outlier_squares / fit.df_residual
    severity = max(share / _SHARE_MATTERS, min(abs(rows[0].studentized), 100) / _GROSS)
    if severity < 1:
        return rows, []
    named = _named(rows, scan.outliers, [f" ({row.studentized:+.1f})" for row in rows])
    sentence = (
        f"The model misses {counted(scan.outliers, 'row')} by far, in standard errors: "
        f"{named}. That is {share:.1%} of its squared error."
    )
    remedy = ""
    if fit.has_sums_of_squares and HUBER.can_all(fit.features):
        remedy = f"For a fit that gives such rows less weight, give {option('loss', 'huber')}."
    return rows, [Finding("outliers", severity, sentence, remedy, tuple(row.row for row in rows))]


def check_influence(scan: Scan) -> tuple[tuple[UnusualRow, ...], list[Finding]]:
    cook = pl.col("cooks_distance")
    odd = (cook > 2 * _COOK_MATTERS) | ((cook > _COOK_MATTERS) & (pl.col("studentized").abs() > 2))
    rows, pinned = _rows(scan, odd, cook), _rows(scan, cook.is_null(), -pl.col("row"))
    findings = []
    if rows:
        named = _named(
            rows, len(rows), [f" (Cook's distance {r.cooks_distance:,.2f})" for r in rows]
        )
        sentence = f"The coefficients rest heavily on {named}: without it they would move far."
        severity = 10 + rows[0].cooks_distance / _COOK_MATTERS
        findings.append(Finding("influence", severity, sentence, "", tuple(r.row for r in rows)))
    if pinned:
        sentence = (
            f"Leverage is 1 in {_named(pinned, scan.pinned, [''] * len(pinned))}: a coefficient "
            "rests on that row alone, so its error cannot be checked."
        )
        findings.append(Finding("leverage_one", 1.0, sentence, "", tuple(r.row for r in pinned)))
    return rows + pinned, findings
