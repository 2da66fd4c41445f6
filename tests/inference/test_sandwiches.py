"""Robust errors and leverages, by each route, against the textbook's formulas on dummy columns."""

import numpy as np
import polars as pl
import pytest

import linmod
from linmod.diagnostics import residuals
from linmod.estimators import leverage

LEVELS, ROWS = 130, 1500


def wide_factor(singletons=0):
    """One level has most of the rows, and the last few have one each."""
    random = np.random.default_rng(3)
    codes = np.where(np.arange(ROWS) % 5 < 3, 7, np.arange(ROWS) // 5 % LEVELS)
    codes[:singletons] = LEVELS + np.arange(singletons)
    x, z, w = random.normal(size=ROWS) + 50, random.normal(size=ROWS), random.uniform(1, 3, ROWS)
    other = random.integers(15, size=ROWS)
    y = x + np.sin(codes) + random.normal(size=ROWS) * (1 + np.abs(z))
    frame = pl.DataFrame({"y": y, "x": x, "z": z, "w": w, "g": codes, "h": other})
    dummies = [(one[:, None] == np.unique(one)[1:]) * 1.0 for one in (codes, other)]
    slopes = (other[:, None] == np.unique(other)) * z[:, None]
    return frame, np.column_stack([np.ones(ROWS), x, *dummies, slopes])


def textbook(frame, matrix, weighted):
    root = np.sqrt(frame["w"].to_numpy()) if weighted else np.ones(ROWS)
    matrix, y = matrix * root[:, None], frame["y"].to_numpy() * root
    inverse = np.linalg.pinv(matrix)
    return inverse, y - matrix @ (inverse @ y), np.einsum("ij,ji->i", matrix, inverse)


FORMULA = "y ~ x + factor(g) + factor(h) + factor(h):z"


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("se", "singletons"), [("HC1", 0), ("HC1", 3), ("HC3", 0), ("HC3", 3)])
def test_errors_beside_a_wide_factor(se, singletons, weighted):
    frame, matrix = wide_factor(singletons)
    inverse, residuals, hat = textbook(frame, matrix, weighted)
    df = ROWS - matrix.shape[1]
    if se == "HC1":
        scaled = residuals * np.sqrt(ROWS / df)
    else:
        scaled = residuals / np.maximum(1 - hat, 1e-9)
        scaled[:singletons] = np.sqrt(residuals @ residuals / df)
    covariance = (inverse * scaled**2) @ inverse.T
    model = linmod.fit(FORMULA, frame, se=se, weights="w" if weighted else None)
    errors = model.coefficients["std_error"].to_numpy()
    np.testing.assert_allclose(errors, np.sqrt(covariance.diagonal()), rtol=1e-9)
    if se == "HC1" and singletons:
        assert model.f_statistic is None  # a level's only row has no residual
    else:
        slopes = model.coefficients["estimate"].to_numpy()[1:]
        wald = slopes @ np.linalg.solve(covariance[1:, 1:], slopes) / len(slopes)
        assert model.f_statistic == pytest.approx(wald, rel=1e-8)


def test_leverages_beside_a_wide_factor():
    frame, matrix = wide_factor(3)
    found = linmod.fit(FORMULA, frame, weights="w").influence(frame)
    np.testing.assert_allclose(found["leverage"], textbook(frame, matrix, True)[2], rtol=1e-10)
    assert found["studentized"].is_null().arg_true().to_list() == [0, 1, 2]


@pytest.mark.parametrize("options", [{"se": "HC3"}, {"cluster": "h"}, {"se": "HAC", "time": "t"}])
def test_runs_of_rows_change_nothing(options, monkeypatch):
    frame = wide_factor()[0].with_row_index("t")

    def figures():
        model = linmod.fit("y ~ x * z", frame, **options)
        test = model.diagnose(frame).durbin_watson
        leverages = model.influence(frame)["leverage"]
        return [*model.coefficients["std_error"], test.statistic, test.p_value, *leverages]

    whole = figures()
    monkeypatch.setattr(leverage, "PROJECTED_CELLS", 4 * 499)
    assert figures() == pytest.approx(whole, rel=1e-10)


def test_durbin_watson_past_the_limit_of_work_is_near(monkeypatch):
    frame = wide_factor()[0]
    model = linmod.fit(FORMULA, frame)
    exact = model.diagnose(frame).durbin_watson.p_value
    monkeypatch.setattr(residuals, "_MOST_WORK", 0)
    near = model.diagnose(frame).durbin_watson.p_value
    assert near != exact
    assert near == pytest.approx(exact, abs=0.01)
