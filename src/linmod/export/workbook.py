"""A model as a workbook: a sheet that predicts with live formulas, and the coefficient table.

NULL is #N/A. Lists stand on a sheet of their own, since a formula's length is limited.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from xlsxwriter.utility import xl_col_to_name, xl_rowcol_to_cell  # type: ignore[import-untyped]

from linmod.errors import LinmodError
from linmod.estimators.aliasing import not_identified
from linmod.estimators.prediction import prediction_frame
from linmod.evaluation.fit import Fit
from linmod.export.expression import COMPARISONS, Expr, Literal, Lookup, steps
from linmod.export.predictor import labels_of, predictions
from linmod.export.translator import durations
from linmod.formula.nodes import Name
from linmod.formula.terms import crossed_parts
from linmod.in_use.explanation import Decomposition
from linmod.inference.coefficients import coefficients, statistic_of
from linmod.io import Batch
from linmod.io.writing import StrPath, put, workbook
from linmod.transforms.factor import AsFactor, wrappers
from linmod.transforms.kinds import DAY
from linmod.transforms.levels import MISSING, OTHER

TABLES = "Tables"
SERIAL_1970 = 25_569
MOST_OPERATIONS = 40  # in one formula, which may have 8,192 characters

_FUNCTIONS = (
    *("abs", "ln", "exp", "sqrt", "sin", "cos", "tan", "asin", "acos", "atan", "tanh", "asinh"),
    *("power", "and", "or", "not", "lower", "upper"),
)
# The calendar repeats after 400 years, and a spreadsheet's begins in 1900.
_SERIAL = f"MOD({{0}},146097)+{SERIAL_1970}"
_TEMPLATES = {
    **{op: f"({{0}}{op}{{1}})" for op in "+-*/"},
    **{op: f"IFERROR({{0}}{op}{{1}},FALSE)" for op in COMPARISONS},
    "same": "IFERROR(EXACT({0},{1}),FALSE)",
    "null": "ISERROR({0})",
    "known": "NOT(ISERROR({0}))",
    "coalesce": "IFERROR({0},{1})",
    "floor": "INT({0})",
    "replace": "SUBSTITUTE({0},{1},{2})",
    "join": "({0}&{1}&{2})",
    "year": f"(YEAR({_SERIAL})+400*INT({{0}}/146097))",
    "month": f"MONTH({_SERIAL})",
    "day": f"DAY({_SERIAL})",
    "yday": f"({_SERIAL}-DATE(YEAR({_SERIAL}),1,1)+1)",
    "read number": "IF(ISNUMBER({0}),{0},NA())",
    "read date": f"IF(ISNUMBER({{0}}),{{0}}-{SERIAL_1970},NA())",
    "read timestamp": f"IF(ISNUMBER({{0}}),ROUND(({{0}}-{SERIAL_1970})*86400,3),NA())",
    "read duration": "IF(ISNUMBER({0}),ROUND({0}*86400,6),NA())",
    "read logical": 'IF({0}="",NA(),IF(OR({0}=TRUE,{0}=1,{0}="TRUE"),1,'
    'IF(OR({0}=FALSE,{0}=0,{0}="FALSE"),0,NA())))',
    # TRIM also joins the spaces within, so it is used only where there is one at an end.
    "read text": 'IF(OR(LEFT({0})=" ",RIGHT({0})=" "),TRIM({0}),{0}&"")',
}
_HINTS, _HEADER, _FIRST = 4, 5, 6  # rows of the first sheet, from 0
_MOST_COLUMNS = 16_384
_CHOICES = "Levels"
_FITS = {"fit", "fit_original"}
_FORMATS = {
    "text": "@",
    "date": "yyyy-mm-dd",
    "timestamp": "yyyy-mm-dd hh:mm:ss",
    "duration": "[h]:mm:ss",
}
_STYLES: dict[str, dict[str, Any]] = {
    "title": {"bold": True, "font_size": 13},
    "header": {"bold": True, "bottom": 1},
    "figures": {"bold": True, "bottom": 1, "align": "right"},
    "hint": {"font_color": "#595959", "font_size": 9, "text_wrap": True, "align": "right"},
    "p": {"num_format": "[<0.0001]0.0E+00;0.0000"},
    **{name: {"num_format": "0.00"} for name in "tz"},
}
_RESULT = {"bold": True, "bg_color": "#E2EFDA", "border": 1, "border_color": "#BFBFBF"}
_INPUT = {"bg_color": "#FFF9DB", "border": 1, "border_color": "#BFBFBF", "align": "right"}


_TEMPLATES |= {f"read local {kind}": _TEMPLATES[f"read {kind}"] for kind in ("date", "timestamp")}


def repeats(expr: Expr) -> bool:
    return _TEMPLATES.get(expr.op, "").count("{0}") > 1


class Formulas:
    def __init__(self, inputs: Mapping[str, str], cells: Mapping[Expr, str]) -> None:
        self._inputs, self._cells = inputs, cells
        self.tables: list[Sequence[Literal]] = []  # the rows of that sheet
        self._starts: dict[tuple[Sequence[Literal], ...], int] = {}

    def of(self, expr: Expr) -> str:
        return "=" + self._written(expr)

    def _text(self, expr: Expr) -> str:
        return self._cells.get(expr) or self._written(expr)

    def _listed(self, *rows: Sequence[Literal]) -> int:
        """The number of the first of these rows."""
        if rows not in self._starts:
            self._starts[rows] = len(self.tables) + 1
            self.tables += [*rows, ()]
        return self._starts[rows]

    def _written(self, expr: Expr) -> str:
        op, texts = expr.op, list(map(self._text, expr.args))
        match op:
            case "constant":
                return self._literal(expr.data)
            case "sum":
                return f"({'+'.join(texts)})"
            case "case":
                pairs = zip(texts[:-1:2], texts[1::2], strict=True)
                opened = "".join(f"IF({test},{value}," for test, value in pairs)
                return opened + texts[-1] + ")" * (len(texts) // 2)
            case "in" | "count <" | "count <=":
                start = self._listed(*((key,) for key in expr.data))
                keys = _range("A", start, len(expr.data))
                if op == "in":
                    return f"IFERROR(SUMPRODUCT(1*{_matches(texts[0], keys, expr.data)})>0,FALSE)"
                return f"SUMPRODUCT(1*({keys}{op.removeprefix('count ')}{texts[0]}))"
            case "lookup":
                return self._lookup(texts[0], expr.data)
            case "with_tz":
                raise LinmodError(
                    f"{expr.data} cannot be exported: a spreadsheet knows no time zones. Store "
                    "local times, and fit on those."
                )
        if op in _FUNCTIONS:
            return f"{op.upper()}({','.join(texts)})"
        return _TEMPLATES[op].format(*(texts or [self._inputs[expr.data]]))

    def _literal(self, value: Literal) -> str:
        if value is None or isinstance(value, bool):
            return {None: "NA()", True: "TRUE", False: "FALSE"}[value]
        if isinstance(value, str):
            return f"{TABLES}!$A${self._listed((value,))}" if value else '""'
        digits = repr(value).removesuffix(".0").upper()
        return f"({digits})" if value < 0 else digits

    def _lookup(self, x: str, table: Lookup) -> str:
        """MATCH and VLOOKUP would ignore case, and take * and ? in a label for wildcards."""
        columns = (table.keys, table.values, *[table.margins] * bool(table.margins))
        start = self._listed(("(any other)", table.otherwise), *zip(*columns, strict=True))
        count = len(table.keys)
        keys = _range("A", start + 1, count)
        matches = _matches(x, keys, table.keys)
        if table.margins:
            matches = f"(ABS({keys}-{x})<={_range('C', start + 1, count)})"
        place = f"SUMPRODUCT({matches}*(ROW({keys})-ROW({TABLES}!$A${start})))"
        return f"INDEX({_range('B', start, count + 1)},1+{place})"


def _range(column: str, start: int, count: int) -> str:
    return f"{TABLES}!${column}${start}:${column}${start + count - 1}"


def _matches(x: str, keys: str, values: Sequence[Literal]) -> str:
    return f"EXACT({keys},{x})" if isinstance(values[0], str) else f"({keys}={x})"


class _Input(NamedTuple):
    name: str
    kind: str
    example: Any  # as a batch holds it
    choices: Sequence[Any]
    hint: str

    def cell(self, value: Any) -> Any:
        if value is None or self.kind in ("number", "text"):
            return value
        if self.kind == "logical":
            return bool(value)
        if self.kind == "duration":
            return value / DAY
        return value / (DAY if self.kind == "timestamp" else 1) + SERIAL_1970


def write(fit: Fit, path: StrPath, notes: Sequence[str], *, parts: bool = False) -> None:
    results, formula = predictions(fit, parts=parts), fit.formula
    names = dict.fromkeys([*fit.design.inputs, *fit.design.terms.absorbed_columns])
    inputs = [_input(fit, name) for name in names]
    with workbook(path) as book:
        styles = {name: book.add_format(style) for name, style in _STYLES.items()}
        styles |= {
            kind: book.add_format({**_INPUT, "num_format": _FORMATS.get(kind, "General")})
            for kind in ("number", "logical", *_FORMATS)
        }
        sheet = book.add_worksheet("Predict")
        _coefficients(book, styles, fit, formula, notes)
        put(sheet, 0, 0, formula[:1000], styles["title"])
        put(sheet, 1, 0, "Change the yellow cells, and read the prediction in green.")
        put(sheet, 2, 0, "For more cases, copy the whole row down. #N/A means no prediction.")
        _inputs(sheet, book.add_worksheet(_CHOICES), styles, inputs, len(results))
        formulas = _results(book, sheet, styles, fit, results, inputs)
        tables = book.add_worksheet(TABLES)
        tables.set_column(0, 2, 24)
        for row, values in enumerate(formulas.tables):
            for column, value in enumerate(values):
                if value is None or value == "":
                    tables.write_formula(row, column, "=NA()" if value is None else '=""', None, "")
                else:
                    put(tables, row, column, value)


def _input(fit: Fit, name: str) -> _Input:
    """With a typical value, and the levels or the range that training saw."""
    design, seen = fit.design, fit.training.inputs.get(name)
    kind = design.kinds[name]
    if kind == "logical":
        return _Input(name, kind, 0.0, [True, False], "TRUE or FALSE")
    levels: list[Any] = []
    for factor in design.factors.values():
        calls = wrappers(factor.node)
        if (calls[-1].operand if calls else factor.node) == Name(name):
            lists = calls and isinstance(calls[-1], AsFactor) and calls[-1].lists_levels
            levels += design.learned[calls[-1].text]["levels"] if lists else factor.levels
    for effect in design.absorbed.effects:
        parts = crossed_parts(effect.node)
        if Name(name) in parts and (kind == "text" or effect.levels.values.dtype.is_float()):
            levels += labels_of(effect)[parts.index(Name(name))]
    shares = seen.shares if seen else {}
    levels = [one for one in dict.fromkeys([*levels, *shares]) if one != MISSING]
    if kind == "text":
        commonest = max(levels, key=lambda one: shares.get(one, 0) * (one != OTHER), default=None)
        return _Input(name, kind, commonest, levels, "pick from the list")
    low, high = design.ranges.get(name, (math.nan, math.nan))
    middle = seen.mean if seen and seen.n else (low + high) / 2
    if name in durations(design, fit.provenance.options):
        return _Input(
            name, "duration", None if math.isnan(low) else float(round(middle)), (), "as h:mm:ss"
        )
    if kind == "number" and (numbers := [float(one) for one in levels if one != OTHER]):
        nearest = min(numbers, key=lambda one: abs(one - middle))
        return _Input(name, kind, nearest, numbers, "pick from the list")
    if math.isnan(low):
        return _Input(name, kind, None, (), "")
    if kind == "number":
        digits = 2 - math.floor(math.log10(high - low or 1))
        example = round(
            middle, min(digits, 0) if low % 1 == high % 1 == 0 < high - low - 1 else digits
        )
        return _Input(name, kind, example, (), f"fitted on {low:,.6g} to {high:,.6g}")
    days = (
        np.datetime64(int(end // (DAY if kind == "timestamp" else 1)), "D") for end in (low, high)
    )
    return _Input(name, kind, float(round(middle)), (), "fitted on {} to {}".format(*days))


def _inputs(
    sheet: Any, lists: Any, styles: Mapping[str, Any], inputs: Sequence[_Input], start: int
) -> None:
    listed = 0
    sheet.set_row(_HINTS, 26)
    for column, one in enumerate(inputs, start):
        widest = max(len(str(text)) for text in (one.name, *one.choices))
        width = min(max(widest + 3, 20 if one.kind == "timestamp" else 13), 40)
        sheet.set_column(column, column, width)
        put(sheet, _HINTS, column, one.hint, styles["hint"])
        put(sheet, _HEADER, column, one.name, styles["figures"])
        put(sheet, _FIRST, column, one.cell(one.example), styles[one.kind])
        rule: dict[str, Any] = {"validate": "decimal", "criteria": ">", "value": -1e307}
        if one.choices:
            lists.set_column(listed, listed, width)
            put(lists, 0, listed, one.name, styles["header"])
            for row, choice in enumerate(one.choices, 1):
                put(lists, row, listed, choice)
            letter, listed = xl_col_to_name(listed), listed + 1
            source = f"={_CHOICES}!${letter}$2:${letter}${len(one.choices) + 1}"
            rule = {"validate": "list", "source": source, "error_type": "warning"}
        if one.choices or one.kind != "text":
            sheet.data_validation(_FIRST, column, _FIRST, column, rule)


def _results(
    book: Any,
    sheet: Any,
    styles: Mapping[str, Any],
    fit: Fit,
    results: Mapping[str, Expr],
    inputs: Sequence[_Input],
) -> Formulas:
    """The steps stand in hidden columns of the same row, so that a copy of the row works."""
    work, start = steps(results.values(), repeats, MOST_OPERATIONS), len(results) + len(inputs) + 1
    if start + len(work) > _MOST_COLUMNS:
        raise LinmodError(
            f"The workbook would need {start + len(work):,} columns, and Excel allows "
            f"{_MOST_COLUMNS:,}. Fit a smaller model, or export it as SQL."
        )
    typed = enumerate(inputs, len(results))
    cells = {step: xl_rowcol_to_cell(_FIRST, at) for at, step in enumerate(work, start)}
    formulas = Formulas({one.name: xl_rowcol_to_cell(_FIRST, at) for at, one in typed}, cells)
    for column, step in enumerate(work, start):
        sheet.write_formula(_FIRST, column, formulas.of(step), None, "")  # so LibreOffice computes
    if work:
        sheet.set_column(start, start + len(work) - 1, None, None, {"hidden": True})
    shown = _example(fit, inputs)  # for viewers that do not calculate
    response, scale = fit.design.terms.response.text, fit.response.original
    for column, (name, result) in enumerate(results.items()):
        unit = scale.column if scale and name == "fit_original" else response
        is_part = name not in _FITS
        unit = f"part of {fit.scale_text}" if is_part else unit
        put(sheet, _HINTS, column, unit, styles["hint"])
        put(sheet, _HEADER, column, name, styles["figures"])
        value = "" if shown[name] is None or math.isinf(shown[name]) else shown[name]
        # The response's size, since this one prediction may happen to be near zero.
        seen = fit.training.original if name == "fit_original" else fit.training.accuracy
        size = seen.mean_size if seen and (fit.response.is_linear or not is_part) else None
        style = book.add_format(_RESULT | _rounded(size) | {"bold": not is_part})
        sheet.write_formula(_FIRST, column, formulas.of(result), style, value)
    sheet.set_column(0, len(results) - 1, 16)
    sheet.freeze_panes(_FIRST, len(results.keys() & _FITS))
    sheet.hide_gridlines(2)
    return formulas


def _example(fit: Fit, inputs: Sequence[_Input]) -> dict[str, Any]:
    frame = pl.DataFrame(
        {one.name: [one.example] for one in inputs},
        schema={one.name: pl.String if one.kind == "text" else pl.Float64 for one in inputs},
    )
    with np.errstate(all="ignore"):
        batch = Batch(frame, np.ones(1, dtype=np.intp), "")
        parts = Decomposition.of(fit).frame(batch).row(0, named=True)
        return parts | prediction_frame(fit, None, batch).row(0, named=True)


def _rounded(value: float | None) -> dict[str, str]:
    """A format that shows about five digits of a number of this size."""
    size = math.floor(math.log10(abs(value))) if value and math.isfinite(value) else 0
    if not -5 < size < 11:
        return {"num_format": "0.0000E+00"}
    return {"num_format": "#,##0" if size >= 4 else "#,##0." + "0" * (4 - size)}


def _coefficients(
    book: Any, styles: Mapping[str, Any], fit: Fit, formula: str, notes: Sequence[str]
) -> None:
    columns = {"estimate": "Estimate"}
    if fit.has_inference:
        columns |= {"std_error": "Std. error", "t_value": statistic_of(fit), "p_value": "p"}
        columns |= {"conf_low": "95% from", "conf_high": "95% to"}
    sheet, table = book.add_worksheet("Coefficients"), coefficients(fit)
    put(sheet, 0, 0, formula[:1000], styles["title"])
    idle = not_identified(fit)
    put(sheet, 2, 0, "Coefficient", styles["header"])
    for column, (key, title) in enumerate(columns.items(), 1):
        put(sheet, 2, column, title, styles["figures"])
        for row, one in enumerate(table, 3):
            value = getattr(one, key)
            put(sheet, row, column, value, styles.get(title) or book.add_format(_rounded(value)))
    for row, one in enumerate(table, 3):
        put(sheet, row, 0, one.name)
        if one.name in idle:
            put(sheet, row, len(columns) + 1, "not identified")
    figures: dict[str, tuple[object, Any]] = {"Rows": (fit.n, None)}
    for name, value in (
        ("R-squared", fit.r_squared),
        ("Residual standard error", fit.residual_error),
    ):
        if math.isfinite(value):
            figures[name] = value, book.add_format(_rounded(value))
    if fit.has_inference:
        kind = fit.robust.description if fit.robust else "classical"
        figures["Standard errors"] = kind, None
    for row, (name, figure) in enumerate(figures.items(), len(table) + 4):
        put(sheet, row, 0, name)
        put(sheet, row, 1, *figure)
    for row, note in enumerate(notes, len(table) + len(figures) + 5):
        put(sheet, row, 0, note)
    sheet.set_column(0, 0, min(max([24, *(len(one.name) + 2 for one in table)]), 60))
    sheet.set_column(1, len(columns), 13)
    sheet.freeze_panes(3, 0)
