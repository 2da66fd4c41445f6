"""`auto` on a series, and the terms of the calendar."""

import sqlite3
from datetime import date

import numpy as np
import polars as pl
import pytest
from scipy.signal import lfilter

import linmod
from linmod import LinmodError
from linmod.selection.series.discounting import Memory, Periods

SEASON = np.array([0, -2, 1, 3, 5, 9, 12, 10, 4, 0, -5, 7.0])


def months(count):
    return (np.datetime64("2010-01") + np.arange(count)).astype("datetime64[D]")


def monthly(count=96, noise=1.0, memory=0.0, seed=0):
    errors = lfilter([1], [1, -memory], np.random.default_rng(seed).normal(size=count))
    trend = (months(count) - months(1)).astype(float) / 30
    return pl.DataFrame(
        {"date": months(count), "y": trend + np.resize(SEASON, count) - 9 + noise * errors}
    )


def test_discounting_is_weighted_least_squares_on_quasi_differences():
    random = np.random.default_rng(0)
    values, weights = random.normal(size=(30, 2, 3)), random.uniform(1, 2, size=(30, 2))
    periods = Periods(values, weights, 2, np.array([10.0]))
    *_, sums = periods.sums(Memory(0.6, 0.6), [7, 25])
    found = periods.solved(sums, np.ones((1, 2), dtype=bool))
    columns = np.dstack([np.broadcast_to(np.eye(2), (30, 2, 2)), values])[:25]
    rows = columns - 0.6 * np.concatenate([0 * columns[:1], columns[:-1]])
    rows *= np.sqrt(weights[:25] * 0.5 ** (np.arange(25)[::-1, None] / 10))[..., None]
    expected = np.linalg.lstsq(rows[..., :4].reshape(-1, 4), rows[..., 4].ravel())[0]
    np.testing.assert_allclose([*found.levels.ravel(), *found.slopes.ravel()], expected, rtol=1e-7)
    last = columns[-1, :, 4] - columns[-1, :, :4] @ expected
    np.testing.assert_allclose(found.errors.ravel(), 0.6 * last, rtol=1e-7)


def test_an_exact_trend_and_season_go_on():
    data = monthly(120, noise=0)
    found = linmod.auto("y", data[:96], time="date").model.forecast(24)
    assert found["date"].equals(data["date"][96:])
    np.testing.assert_allclose(found["fit"], data["y"][96:], atol=1e-3)


def test_two_years_give_each_month_its_own_effect():
    data = monthly(36, noise=0)
    found = linmod.auto("y", data[:24], time="date").model.forecast(12)
    np.testing.assert_allclose(found["fit"], data["y"][24:], atol=1e-3)


def test_growth_in_percent_takes_the_log():
    data = monthly(108, noise=0.3).with_columns(y=(pl.col("y") / 25).exp())
    model = linmod.auto("y", data[:96], time="date").model
    assert model.formula == "log(y) ~ date + month(date, label = TRUE)"
    found = model.forecast(12)
    np.testing.assert_allclose(found["fit"], data["y"][96:], rtol=0.05)
    assert (np.diff(found["upper"] / found["lower"]) > 0).all()


def test_no_later_row_enters_the_choice_or_its_error():
    data = monthly(memory=0.5)
    changed = data.with_columns(
        y=pl.when(pl.col("date") == pl.col("date").max()).then(1e4).otherwise("y")
    )
    first, second = (linmod.auto("y", one, time="date").backtest for one in (data, changed))
    # The last row is an outcome of some forecasts, and moves each of those errors by as much.
    moved = [
        (b.mae - a.mae) * a.n for a, b in zip(first.by_horizon, second.by_horizon, strict=True)
    ]
    assert all(one == pytest.approx(0, abs=1e-6) or 9800 < one < 1e4 for one in moved)
    held = (linmod.auto("y", one, time="date", holdout=1).model for one in (data, changed))
    assert next(held).forecast(3).equals(next(held).forecast(3))


def test_a_saved_model_carries_newer_errors_on(tmp_path):
    data = monthly(100, noise=3, memory=0.8)
    model = linmod.auto("y", data[:96], time="date").model
    model.save(tmp_path / "model.json")
    loaded, values = linmod.load(tmp_path / "model.json"), model.to_dict()
    assert loaded.forecast(6).equals(model.forecast(6))
    assert str(loaded) == str(model)
    before, after = loaded.forecast(4)["fit"], loaded.forecast(3, history=data[96:97])["fit"]
    effects = values["gain"] * values["persistence"] ** np.arange(3)
    assert values["gain"]
    np.testing.assert_allclose(after - before[1:], effects * (data["y"][96] - before[0]))
    with pytest.raises(LinmodError, match="must reach that far"):
        loaded.forecast(1, history=data[:50])


def stores(count=6, weeks=130):
    random, time = np.random.default_rng(0), np.arange(weeks)
    promo, idle = random.random((count, weeks)) < 0.2, random.normal(size=(count, weeks))
    logs = np.arange(count)[:, None] + 0.3 * promo + 0.2 * np.sin(2 * np.pi * time / 52.18)
    return pl.DataFrame(
        {
            "store": np.arange(8, 8 + count).repeat(weeks),
            "week": np.tile(np.datetime64("2021-01-04") + 7 * time, count),
            "promo": promo.ravel(),
            "sales": np.exp(logs + 0.02 * idle).ravel(),
        }
    )


def test_stores_with_gaps_and_a_promotion(tmp_path):
    data = stores()
    later = pl.col("week") > date(2023, 5, 1)
    past = data.filter(~later).sample(fraction=0.95, seed=0, shuffle=True)
    past = pl.concat([past, data.filter(week=date(2023, 5, 1))]).unique(maintain_order=True)
    chosen = linmod.auto("sales", past, time="week", unit="store")
    assert chosen.model.coefficients.filter(name="promoTRUE")["estimate"][0] == pytest.approx(
        0.3, abs=0.01
    )
    found, actual = chosen.forecast(8, data.drop("sales")), data.filter(later)
    assert found["week", "store"].equals(actual["week", "store"])
    np.testing.assert_allclose(found["fit"], actual["sales"], rtol=0.08)
    with pytest.raises(LinmodError, match="'promo'"):
        chosen.forecast(8)
    chosen.report(tmp_path / "report.html", past)
    assert all(
        one in (tmp_path / "report.html").read_text() for one in ("Over time", "Periods ahead")
    )


def test_a_named_holiday_is_its_own_day():
    days = {"d": [date(2022, 12, 25), date(2022, 12, 26), date(2022, 12, 27)], "y": [3, 1, 0]}
    model = linmod.fit('y ~ 0 + holiday(d, "US") + holiday(d, "US", "Christmas")', days)
    np.testing.assert_allclose(model.coefficients["estimate"], [1, 2])


def test_the_plot_has_the_rows_the_fit_and_the_forecast():
    data = monthly()
    model = linmod.fit("y ~ date + lag(y)", data, time="date", holdout=6)
    actual, fit, ahead = (one.get_ydata() for one in model.plot(data)["over_time"].axes[0].lines)
    np.testing.assert_array_equal(actual, data["y"])
    np.testing.assert_allclose(fit[:90], model.predict(data)[:90])
    np.testing.assert_array_equal(ahead, model.forecast(6)["fit"])


def test_what_is_no_series_is_refused_or_said_to_be_none():
    data = monthly()
    with pytest.raises(LinmodError, match=r"18 periods of 1 month.*two whole years"):
        linmod.auto("y", data[:18], time="date")
    twice = pl.concat([data, data[-1:]])
    with pytest.raises(LinmodError, match="date 2017-12-01 twice"):
        linmod.auto("y", twice, time="date")
    other = linmod.auto("y", twice.with_columns(x=pl.col("y").round()), time="date")
    assert any("not that of a forecast" in note and "twice" in note for note in other.notes)
    assert any('give time="date"' in note for note in linmod.auto("y", data).notes)


def test_fourier_terms_and_weeks_in_sql():
    days = pl.date_range(date(2020, 12, 20), date(2022, 1, 10), "1d", eager=True)
    angle = 2 * np.pi * days.to_physical().to_numpy() / 365.2425
    weeks = np.array([[(d.timetuple().tm_yday + 6) // 7, d.isocalendar()[1]] for d in days])
    data = pl.DataFrame(
        {"d": days, "y": 1 + 2 * np.sin(angle) + 3 * np.cos(2 * angle) + weeks @ [4, 5]}
    )
    model = linmod.fit("y ~ fourier(d, 2) + week(d) + isoweek(d)", data)
    np.testing.assert_allclose(model.coefficients["estimate"], [1, 2, 0, 0, 3, 4, 5], atol=1e-9)
    base = sqlite3.connect(":memory:")
    base.execute("CREATE TABLE t (d TEXT)")
    base.executemany("INSERT INTO t VALUES (?)", [(str(day),) for day in days])
    np.testing.assert_allclose(np.ravel(base.execute(model.to_sql("t")).fetchall()), data["y"])
    base.close()
    with pytest.raises(LinmodError, match="needs a whole season"):
        linmod.fit("y ~ fourier(d, 2)", data[:200])


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ('holiday(d, "US")', [0, 1, 0, 1, 0]),
        ('holiday(d, "US", "christmas")', [0, 1, 0, 0, 0]),
        ('holiday(d, "US", days = 14)', [2, 2, 1, 1, 1]),
        ('holiday(d, "US", days = -7)', [0, 1, 1, 1, 1]),
        ('holiday(d, "DE", region = "BY")', [0, 1, 1, 1, 1]),
    ],
)
def test_holidays(term, expected):
    days = [
        date(2023, 12, 20),
        date(2023, 12, 25),
        date(2023, 12, 26),
        date(2024, 1, 1),
        date(2024, 1, 6),
    ]
    model = linmod.fit(f"y ~ 0 + {term}", {"d": days, "y": expected})
    np.testing.assert_allclose(model.predict({"d": days}), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ('holiday(date, "Narnia")', "ISO codes"),
        ('holiday(date, "US", "Xmas")', "Christmas Day"),
        ("fourier(y, 2)", "period = 12"),
    ],
)
def test_calendar_refusals(term, message):
    with pytest.raises(LinmodError, match=message):
        linmod.fit(f"y ~ {term}", monthly())
