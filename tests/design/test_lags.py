"""lag(), diff() and HAC errors. R's answers for them are among the cases of test_panels.py."""

from datetime import date, datetime, timedelta
from functools import partial

import numpy as np
import polars as pl
import pytest
from conftest import streaming
from helpers import ROOT, assert_holds, assert_matches, figures, refusal

import linmod
from linmod.inference.covariance import newey_west

PANEL, SERIES = (pl.read_csv(ROOT / "tests/reference" / f"{n}.csv") for n in ("panel", "series"))
ROLES = {"time": "year", "unit": "firm"}
BEFORE = PANEL.select("firm", pl.col("year") + 1, x1="x", y1="y", kind1="kind")
JOINED = PANEL.join(BEFORE, ["firm", "year"], "left", maintain_order="left")


def statuses(model):
    return {verdict.name: verdict.status for verdict in model.verdicts}


@pytest.mark.parametrize(
    ("lagged", "by_hand"),
    [
        ("diff(y) ~ lag(x) * z + lag(kind)", "I(y - y1) ~ x1 * z + kind1"),
        ("y ~ poly(lag(x), 2) + diff(exp(x))", "y ~ poly(x1, 2) + I(exp(x) - exp(x1))"),
    ],
)
def test_a_lag_is_the_column_that_a_join_gives(lagged, by_hand):
    with streaming(100):
        ours, theirs = (linmod.fit(f, JOINED, holdout=0.3, **ROLES) for f in (lagged, by_hand))
    assert_matches(figures(ours), figures(theirs))
    assert ours.evaluation.test.rmse == pytest.approx(theirs.evaluation.test.rmse)
    assert ours.predict(PANEL) == pytest.approx(theirs.predict(JOINED), nan_ok=True)
    assert ours.residuals(PANEL) == pytest.approx(theirs.residuals(JOINED), nan_ok=True)
    assert ours.evaluate(PANEL).test.rmse == pytest.approx(theirs.evaluate(JOINED).test.rmse)
    got, want = ours.influence(PANEL).to_numpy(), theirs.influence(JOINED).to_numpy()
    assert got == pytest.approx(want, nan_ok=True)


@pytest.mark.parametrize("method", ["backward", "best", "lasso", "auto"])
def test_searches_take_lags_as_columns(method):
    search = linmod.auto if method == "auto" else linmod.select
    options = {"folds": 3, **ROLES} | ({} if method == "auto" else {"method": method})
    ours = search("y ~ x + z + lag(x)", JOINED, **options)
    theirs = search("y ~ x + z + x1", JOINED.drop_nulls("x1"), **options)
    assert ours.validation.rmse == pytest.approx(theirs.validation.rmse)
    known = JOINED["x1"].is_not_null().to_numpy()
    assert ours.model.predict(PANEL)[known] == pytest.approx(theirs.model.predict(JOINED)[known])


@pytest.mark.parametrize(
    ("time_of", "step"),
    [
        (lambda k: date(2000 + k // 12, k % 12 + 1, 1), "1 month"),
        (lambda k: date(2000 + k // 12, k % 12 + 1, 1) - timedelta(1), "1 month"),
        (lambda k: date(2000 + k // 4, k % 4 * 3 + 1, 15), "1 quarter"),
        (lambda k: date(1900 + k, 12, 31), "1 year"),
        (lambda k: date(2000, 1, 3) + timedelta(7 * k), "1 week"),
        (lambda k: date(2000, 1, 3) + timedelta(28 * k), "4 weeks"),
        (lambda k: datetime(2000, 1, 1) + timedelta(hours=k), "1 hour"),
        (lambda k: f"{1980 + k // 4} Q{k % 4 + 1}", "1 quarter"),
        (lambda k: round(1990 + k / 12, 3), "0.0833"),
        (lambda k: 1500 + 5 * k, "steps of 5"),
    ],
)
def test_the_step_is_the_datas_own_and_a_gap_gives_no_value(time_of, step):
    holed = SERIES.filter(~pl.col("t").is_in([30, 31, 70]))
    dated = holed.with_columns(t=pl.Series([time_of(k) for k in holed["t"]])).reverse()
    ours, theirs = (linmod.fit("y ~ lag(x)", d, time="t", se="HAC") for d in (dated, holed))
    assert ours.n == 120 - 3 - 3
    assert_matches(figures(ours), figures(theirs))
    assert step in " ".join(ours.notes)


def test_prediction_takes_the_earlier_rows_from_the_new_table():
    model = linmod.fit("y ~ lag(y) + x", SERIES, time="t")
    new = {"t": [204, 201, 200], "x": [1.0, 2.0, 3.0], "y": [None, None, 5.0]}
    table, (constant, a, b) = model.predict_table(new), model.coefficients["estimate"]
    assert table["fit"].to_list() == [None, pytest.approx(constant + 5 * a + 2 * b), None]
    assert_holds(table["reason"][0], "earlier row", "lag(y)")
    # The step is that of training, not the new table's.
    assert np.isnan(model.predict({"t": [2, 4], "x": [1, 1], "y": [1, 1]})).all()


def test_the_default_lags_are_stated():
    model = linmod.fit("y ~ x", SERIES, time="t", se="HAC")
    assert model.to_dict()["lags"] == int(4 * 1.2 ** (2 / 9))
    assert "Newey-West with 4 lags" in " ".join(model.notes)


@pytest.mark.parametrize("run", [2, 50, 1000])
def test_hac_weighs_by_the_time_between_two_rows_of_a_unit(run, monkeypatch):
    monkeypatch.setattr(newey_west, "_RUN_ROWS", run)
    model = linmod.fit("y ~ x", PANEL, se="HAC", lags=3, **ROLES)
    x, year, firm = np.c_[np.ones(PANEL.height), PANEL["x"]], *PANEL["year", "firm"].to_numpy().T
    kernel = np.maximum(1 - abs(year - year[:, None]) / 4, 0) * (firm == firm[:, None])
    pulls = np.linalg.pinv(x) * model.residuals(PANEL)
    want = pulls @ kernel @ pulls.T * model.n / model.df_residual
    assert model.vcov().drop("name").to_numpy() == pytest.approx(want, rel=1e-10)


def test_a_search_steps_by_hac_errors():
    options = {"se": "HAC", "lags": 5, "time": "t"}
    step = linmod.select("y ~ x + w", SERIES, folds=None, **options).steps[0]
    want = linmod.fit("y ~ x + w", SERIES, **options).coefficients["p_value"][2]
    assert (step.term, step.p_value) == ("w", pytest.approx(want))


def test_autocorrelation_is_met_with_hac():
    plain, hac = (linmod.fit("y ~ x", SERIES, time="t", se=se) for se in ("classical", "HAC"))
    assert 'se="HAC"' in " ".join(plain.notes)
    assert 'se="HAC"' in str(plain.diagnose(SERIES).findings)
    assert statuses(hac)["significance"] == "pass"
    assert "autocorrelation" not in str(hac.diagnose(SERIES).findings)


def test_autocorrelation_within_units_is_found_in_any_order_of_rows():
    ordered = PANEL.sort("firm", "year")
    drifting = ordered.with_columns(
        y=pl.col("x") + (pl.col("y") - 3 * pl.col("x")).cum_sum().over("firm")
    )
    shuffled = drifting.sample(fraction=1, shuffle=True, seed=0)

    def found(data, **errors):
        findings = (
            linmod.fit("y ~ x | firm + year", data, **ROLES, **errors).diagnose(data).findings
        )
        return [(one.sentence, one.remedy) for one in findings if one.check == "autocorrelation"]

    assert found(shuffled) == found(drifting)
    assert_holds(str(found(shuffled)), "Within each firm", 'cluster="firm"')
    assert found(drifting, cluster="firm") == found(drifting, se="HAC") == found(ordered) == []


def test_shocks_that_a_year_shares_are_met_as_advised():
    data = PANEL.with_columns(y=pl.col("y") + 3 * pl.col("year").cos())
    first, second = (linmod.fit("y ~ x | firm", d, **ROLES) for d in (data, data.sort("year")))
    assert first.verdicts[0].sentence == second.verdicts[0].sentence
    assert_holds(" ".join(first.notes), 'cluster=["firm", "year"]')
    absorbed = linmod.fit("y ~ x | firm + year", data, **ROLES)
    clustered = linmod.fit("y ~ x | firm", data, time="year", cluster=["firm", "year"])
    assert statuses(absorbed) == statuses(clustered) == {"significance": "pass"}


def test_a_lagged_response_beside_unit_effects_is_called_biased():
    assert "Nickell" in " ".join(linmod.fit("y ~ lag(y) | firm", PANEL, **ROLES).notes)
    assert "Nickell" not in " ".join(linmod.fit("y ~ lag(x) | firm", PANEL, **ROLES).notes)


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("y ~ lag(x)", {}, "time="),
        ("y ~ x", {"se": "HAC"}, "time="),
        ("y ~ lag(x)", {"time": "year"}, "unit="),
        ("y ~ x", {"time": "year", "se": "HAC"}, "unit="),
        ("y ~ lag(x)", {"time": "year", "unit": "region"}, "twice"),
        ("y ~ lag(x, 12)", ROLES, "shorter lags"),
        ("y ~ lag(x, -1)", ROLES, "no leads"),
        ("y ~ lag(scale(x))", ROLES, "scale(lag(x))"),
        ("y ~ x", {"lags": 2}, "HAC"),
        ("y ~ x", {"se": "HAC", "lags": 50, **ROLES}, "fewer lags"),
        ("y ~ x", {"se": "HAC", "time": "year", "cluster": "firm"}, "unit="),
    ],
)
def test_refusals(formula, options, words):
    assert words in refusal(linmod.fit, formula, PANEL, **options)


def test_times_without_a_step_are_refused():
    uneven = SERIES.with_columns(pl.col("t").sqrt())
    assert "not evenly spaced" in refusal(linmod.fit, "y ~ lag(x)", uneven, time="t")
    digits = SERIES.with_columns(t=200001 + pl.col("t") // 12 * 100 + pl.col("t") % 12)
    assert "date_format" in refusal(linmod.fit, "y ~ lag(x)", digits, time="t")


def test_a_lag_is_not_exported(tmp_path):
    model = linmod.fit("y ~ lag(x)", SERIES, time="t")
    assert "lag(x) cannot be exported" in refusal(model.to_sql, "t")
    assert "lag(x) cannot be exported" in refusal(model.to_excel, tmp_path / "m.xlsx")


@pytest.mark.parametrize("build", [partial(linmod.fit, missing="indicate"), linmod.auto])
def test_an_absent_earlier_row_is_never_filled_in(build):
    x = np.random.default_rng(0).normal(size=120)
    rows = pl.DataFrame({"t": np.arange(120), "x": x, "y": 3 * np.roll(x, 1) + np.sin(x * 99) / 9})
    found = build("y ~ lag(x)", rows, time="t")
    model = getattr(found, "model", found)
    table = model.predict_table(rows[50:52])
    assert model.n == 119
    assert table["fit"].is_null().to_list() == [True, False]
    assert "earlier row" in table["reason"][0]


def test_a_penalised_model_is_not_advised_errors_that_it_refuses():
    walks = dict(zip("yx", np.random.default_rng(3).normal(size=(2, 300)).cumsum(1), strict=True))
    doubt = linmod.fit("y ~ x", walks, penalty=0.01, folds=5).validation.doubt
    assert "residuals correlate" in doubt
    assert "HAC" not in doubt
