"""Plans and histories that would be misread."""

import datetime

import numpy as np
import polars as pl
import pytest
from helpers import refusal

import linmod

RANDOM = np.random.default_rng(0)
X, IDLE, NOISE = RANDOM.normal(size=(3, 72))
MONTHS = pl.date_range(datetime.date(2018, 1, 1), datetime.date(2023, 12, 1), "1mo", eager=True)
ROWS = pl.DataFrame({"date": MONTHS, "x": X, "y": 100 + np.arange(72) + 5 * X + NOISE.cumsum()})
STORES = pl.concat([ROWS.with_columns(store=pl.lit(name)) for name in "ABC"])


def test_a_few_rows_that_were_forecast_pass_no_model():
    rows = ROWS.filter(pl.int_range(72) != 62)
    found = linmod.fit("y ~ lag(y) + x + lag(x)", rows, time="date", holdout=12).backtest
    assert (found.overall.n, found.answer != "better") == (2, True)
    assert "9 more rows got none" in found.source


def test_times_or_units_under_another_name_are_refused():
    model = linmod.fit("y ~ x + lag(y)", STORES, time="date", unit="store")
    assert "'shop' looks like" in refusal(model.forecast, 3, {"shop": list("ABC"), "x": [0, 1, 2]})
    months = {"month": ["2024-02-01", "2024-01-01"], "x": [0, 1]}
    assert "'month' looks like" in refusal(model.forecast, 2, months)
    assert model.forecast(2, {"x": [0, 1], "remark": ["A", "a plan"]}).height == 6


def test_any_day_names_its_month():
    model = linmod.fit("y ~ date + x", ROWS, time="date")
    ends = {"date": ["2024-01-31", "2024-02-29"], "x": 0}
    assert model.forecast(2, ends).equals(model.forecast(2, {"x": 0}))


def test_a_plan_for_an_input_that_was_left_out_is_taken():
    chosen = linmod.auto("y ~ idle", ROWS.with_columns(idle=IDLE, y=NOISE.cumsum()), time="date")
    assert "did not lower AIC: idle" in " ".join(str(chosen).split())
    assert chosen.forecast(2, {"idle": 1}).equals(chosen.forecast(2))


def test_a_history_that_skips_most_periods_is_refused():
    model = linmod.auto("y ~ x", ROWS, time="date", holdout=12).model
    assert "only 1 of the 12" in refusal(model.forecast, 1, {"x": 0}, history=ROWS[-1:])


def test_a_plot_has_the_units_of_its_history_and_breaks_at_a_gap():
    model = linmod.fit("y ~ x + lag(y)", STORES, time="date", unit="store")
    history = STORES.filter(store="B").filter(~pl.int_range(72).is_between(20, 30))
    (axes,) = model.plot_forecast(2, {"x": 0}, history=history).axes
    drawn = axes.lines[0].get_ydata()
    assert np.isnan(drawn[20])
    assert drawn[~np.isnan(drawn)] == pytest.approx(history["y"].to_numpy())
