"""The joint test of linear hypotheses, and the covariance of the coefficients."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from linmod.arrays import Floats
from linmod.errors import LinmodError, check_share, listing, quoted
from linmod.estimators.caveats import caveats
from linmod.estimators.contrasts import contrasts, joint_effects
from linmod.estimators.f_test import f_test, why_untested
from linmod.estimators.model import LinearModel
from linmod.frozen import frozen
from linmod.inference.coefficients import Estimates
from linmod.inference.equations import Equations
from linmod.result import Result

_DEPENDENT = 1e-12


@frozen
class HypothesisTest(Result):
    """The F test that all the hypotheses hold. For one, also its left side less its right."""

    _view = "questions_view:hypothesis_test"

    hypotheses: tuple[str, ...]
    df: int
    df_residual: float
    f_value: float
    p_value: float
    estimate: float
    std_error: float
    t_value: float
    conf_low: float
    conf_high: float
    level: float  # of the interval
    notes: tuple[str, ...]


def vcov(model: LinearModel) -> pl.DataFrame:
    model.require("tests", "vcov")
    errors = model.std_errors.copy()
    errors[model.aliased] = np.nan
    matrix = model.inference.covariance_root @ model.inference.covariance_root.T
    np.fill_diagonal(matrix, errors**2)
    matrix[np.isnan(errors)] = matrix[:, np.isnan(errors)] = np.nan
    first = model.first_shown
    names = model.design.names[first:]
    columns = {"name": pl.Series(names, dtype=pl.String)}
    for name, values in zip(names, matrix[first:, first:], strict=True):
        while name in columns:  # a frame cannot hold a name twice
            name += "_"
        columns[name] = pl.Series(values, nan_to_null=True)
    return pl.DataFrame(columns)


def hypothesis_test(model: LinearModel, hypotheses: Sequence[str], level: float) -> HypothesisTest:
    model.require("tests", "A test of hypotheses")
    check_share("level", level)
    equations = Equations(model)
    if not hypotheses or not all(isinstance(text, str) for text in hypotheses):
        raise LinmodError(f"Give each hypothesis as text. {equations.usage}")
    read = [(text, *equations.parse(text)) for text in hypotheses]
    parsed, sign = [(text, row) for text, rows, _ in read for row in rows], read[0][2]
    if read[1:] and any(own != "=" for *_, own in read):
        raise LinmodError("A one-sided hypothesis cannot be tested with others. Test it alone.")
    functions = np.array([row for _, row in parsed])
    if functions[:, : model.first_shown].any():
        raise LinmodError("The effects after | stand in for the intercept, so it cannot be tested.")
    for (text, row), fine in zip(parsed, contrasts(model, functions).estimable, strict=True):
        if not fine:
            raise _not_estimable(model, text, row)
    needed = _independent(functions, [text for text, _ in parsed])
    found = contrasts(model, functions[needed])
    test = f_test(model, joint_effects(model, found))
    table = Estimates.of(found.estimates, found.std_errors, model.df_tests, level)
    rows = table.rows("estimate", "std_error", "t_value", "conf_low", "conf_high")
    estimate, error, t, low, high = rows[0] if len(rows) == 1 else [math.nan] * 5
    notes = [*_of_curves(model, equations, level), *caveats(model, of_inputs=False)]
    p_value = test.p_value
    if sign != "=":
        p_value = p_value / 2 if (t > 0) == (sign == ">") else 1 - p_value / 2
        notes.insert(0, "A small p-value supports the inequality. The interval is two-sided.")
    if len(needed) < len(parsed):
        notes.append("A hypothesis that follows from those before it adds no degree of freedom.")
    if model.rss and math.isnan(test.p_value):
        notes.append(f"F has no p-value: {why_untested(model)}.")
    return HypothesisTest(
        tuple(hypotheses),
        *(test.df, test.df_residual, test.statistic, p_value),
        *(estimate, error, t, low, high),
        level,
        tuple(notes),
    )


def _of_curves(model: LinearModel, equations: Equations, level: float) -> Iterator[str]:
    if equations.curved:
        yield "The hypothesis is not linear, so the test and the errors go by the delta method."
    for divisor in equations.divisors:
        found = Estimates.of_functions(model, divisor[None], level)
        if found.conf_low[0] <= 0 <= found.conf_high[0]:
            yield (
                f"A divisor cannot be told from zero (p = {found.p_value[0]:.2g}), so the data "
                "put no bound on the ratio, and this interval is too narrow."
            )


def _independent(functions: Floats, texts: Sequence[str]) -> list[int]:
    """The rows that do not follow from earlier ones. One that contradicts them is refused."""
    sizes = np.abs(functions[:, :-1]).max(axis=0)
    rows = functions[:, :-1][:, sizes > 0] / sizes[sizes > 0]
    constants, kept = functions[:, -1], list[int]()
    for index, row in enumerate(rows):
        weights = np.linalg.lstsq(rows[kept].T, row)[0]
        if np.linalg.norm(row - weights @ rows[kept]) > _DEPENDENT * np.linalg.norm(row):
            kept.append(index)
        elif abs(constants[index] - weights @ constants[kept]) > 1e-9 * (
            np.abs(weights).sum() * np.abs(constants[kept]).max()
        ):
            raise LinmodError(
                f"{quoted(texts[index])} contradicts the hypotheses before it, so they cannot all "
                "hold. Test them one at a time."
            )
    return kept


def _not_estimable(model: LinearModel, text: str, function: Floats) -> LinmodError:
    relations = contrasts(model, np.diag((function != 0).astype(float))[:-1])
    names = [model.design.names[column] for column in np.flatnonzero(~relations.estimable)]
    return LinmodError(
        f"{quoted(text)} cannot be estimated, since the data cannot tell {listing(names)} from "
        "other columns: see what is aliased in the model's notes. Leave one of those out of the "
        "formula, or test another combination."
    )
