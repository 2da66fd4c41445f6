"""A printed sentence is a result: it says what was measured, and its advice works when followed."""

import ast
import re
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from helpers import CARSEATS, CARSEATS_TEST, CARSEATS_TRAIN, assert_holds, gaussian, refusal
from scipy.signal import lfilter

import linmod

STORES = pl.read_csv(CARSEATS)


def verdicts(result):
    return {one.name: one for one in result.verdicts}


def advised(text):
    """The options that a sentence gives, as its reader would type them."""
    found = re.findall(r'(\w+)=("[^"]*"|\[[^\]]*\]|\d+|True|False)', text)
    assert found, text
    return {name: ast.literal_eval(value) for name, value in found}


def note_on(result, words):
    (note,) = (note for note in result.notes if words in note)
    return note


def findings(model, data):
    return {one.check: one for one in model.diagnose(data).findings}


def loo(formula, data):
    return linmod.cross_validate(formula, data, folds="loo").rmse


def daily(seed=0, rows=730):
    random, days = np.random.default_rng(seed), np.arange(rows)
    x, noise = lfilter([1], [1, -0.6], random.normal(size=(2, rows)))
    dates = pl.Series([date(2021, 1, 4) + timedelta(int(day)) for day in days])
    return pl.DataFrame({"date": dates, "x": x, "y": 50 + x + noise - 15 * (days % 7 > 4)})


def panel(seed=0, shock=0.0, memory=0.0):
    random, (firm, year) = np.random.default_rng(seed), np.indices((40, 20)).reshape(2, -1)
    x, noise = lfilter([1], [1, -memory], random.normal(size=(2, 40, 20))).reshape(2, -1)
    x, noise = (one + shock * random.normal(size=20)[year] for one in (x, noise))
    return pl.DataFrame({"firm": firm, "year": year, "x": x, "y": x + noise})


# Gaps


def confounded():
    random = np.random.default_rng(0)
    z = random.normal(size=1000)
    x, y = z + random.normal(size=1000), 2 * z + random.normal(size=1000)
    return pl.DataFrame({"y": y, "x": x, "z": np.where(random.random(1000) < 0.55, np.nan, z)})


def test_indicating_gaps_is_advised_for_prediction_alone():
    data = confounded()
    sentence = verdicts(linmod.fit("y ~ x + z", data))["completeness"].sentence
    for told in (sentence, refusal(linmod.fit, "y ~ .", data)):
        assert 'For prediction alone, missing="indicate"' in told
    model = linmod.fit("y ~ x + z", data[:700], test=data[700:], **advised(sentence))
    assert_holds(note_on(model, "not adjusted"), "lack z", "p-values")
    assert verdicts(model)["completeness"].status == verdicts(model)["baseline"].status == "pass"


def test_every_table_of_p_values_says_that_gaps_were_filled():
    data, filled = confounded().with_columns(g=pl.row_index() % 2), {"missing": "indicate"}
    model, each = (
        linmod.fit("y ~ x + z", data, **filled),
        linmod.fit_each("y ~ x + z", data, by="g", **filled),
    )
    for result in (linmod.compare([model]), model.anova(), model.test("x = 0"), each):
        assert note_on(result, "not adjusted")


def test_pooling_is_advised_where_it_predicts_the_unseen_levels():
    data = STORES.with_columns(town="town" + pl.int_range(400).floordiv(20).cast(pl.String))
    sentence = verdicts(linmod.fit("Sales ~ Price + town", data[:310], test=data[310:]))[
        "completeness"
    ].sentence
    model = linmod.fit("Sales ~ Price + town", data[:310], test=data[310:], **advised(sentence))
    assert verdicts(model)["completeness"].answer == "complete"


# Rows in order


def test_auto_keeps_the_date_and_the_unit_that_time_lets_it_see():
    timed = linmod.auto("y", daily(), time="date")
    assert "wday(date" in timed.model.formula
    assert timed.validation.rmse < timed.validation.mean_rmse / 4
    data = panel().with_columns(pl.col("y") + pl.col("firm") * 7 % 11)
    assert linmod.auto("y", data, time="year", unit="firm").validation.rmse < data["y"].std() / 2


@pytest.mark.parametrize(
    ("formula", "data", "roles"),
    [
        ("y ~ x + factor(wday(date))", daily(), {"time": "date"}),
        ("y ~ x", daily().filter(pl.col("date").dt.weekday() < 6), {}),
        ("y ~ x | firm", panel(memory=0.8), {}),
        ("y ~ x | firm", panel(shock=2), {"time": "year", "unit": "firm"}),
    ],
)
def test_a_relation_among_dependent_rows_passes_and_its_advice_widens_the_errors(
    formula, data, roles
):
    model = linmod.fit(formula, data, **roles)
    assert verdicts(model)["significance"].status == "pass"
    assert "allowing for the rows' order" in str(model)
    options = advised(note_on(model, "do not allow for"))
    assert advised(findings(model, data)["autocorrelation"].remedy) == options
    better = linmod.fit(formula, data, **roles | options)
    before, after = (
        one.coefficients.filter(name="x").row(0, named=True) for one in (model, better)
    )
    assert after["estimate"] == pytest.approx(before["estimate"])
    assert after["std_error"] > before["std_error"]
    assert verdicts(better)["significance"].status == "pass"


def test_no_option_is_advised_that_the_dates_would_refuse():
    data = (
        daily()
        .filter(pl.col("date").dt.weekday() < 6)
        .with_columns(pl.col("date").dt.truncate("1w"))
    )
    model = linmod.fit("y ~ x", data)
    assert "=" not in note_on(model, "do not allow for")
    assert verdicts(model)["significance"].status == "pass"


def test_clustering_is_advised_for_memory_within_units():
    data, roles = (
        panel(memory=0.8).sample(fraction=1, shuffle=True, seed=0),
        {"time": "year", "unit": "firm"},
    )
    model = linmod.fit("y ~ x", data, **roles)
    better = linmod.fit(
        "y ~ x", data, **roles | advised(findings(model, data)["autocorrelation"].remedy)
    )
    assert better.coefficients["std_error"][1] > model.coefficients["std_error"][1]
    assert "autocorrelation" not in findings(better, data)


def test_differences_of_trading_days_keep_the_mondays():
    data = daily().filter(pl.col("date").dt.weekday() < 6)
    assert linmod.fit("diff(y) ~ diff(x)", data, time="date").n == data.height - 1


def test_absorbing_is_advised_for_a_factor_of_the_clusters():
    model = linmod.fit("y ~ x + factor(firm)", panel(), cluster="firm")
    ending = re.search(r"write (\| \w+)", note_on(model, "Absorb it"))[1]
    better = linmod.fit(f"y ~ x {ending}", panel(), cluster="firm").coefficients
    assert better["estimate"][0] == pytest.approx(model.coefficients["estimate"][1])
    assert better["std_error"][0] < model.coefficients["std_error"][1]


# Test rows


def costs(seed, rows):
    random = np.random.default_rng(seed)
    x = random.normal(size=rows)
    spends = random.random(rows) < 1 / (1 + np.exp(-1.5 * x))
    return {"x": x, "med": spends * random.lognormal(5, 0.8, rows)}


def test_a_log_response_is_judged_in_its_own_units():
    train, test = costs(0, 4000), costs(1, 4000)
    model = linmod.fit("log(med + 1) ~ x", train, test=test)
    found, errors = verdicts(model), model.predict_table(test)["fit_original"] - test["med"]
    own = model.evaluation.original_units
    assert model.evaluation.test.rmse < model.evaluation.baseline.rmse
    assert (found["baseline"].status, found["bias"].status) == ("fail", "fail")
    assert found["baseline"].value == pytest.approx(own.test.rmse / own.baseline.rmse)
    assert found["balance"].value == pytest.approx(own.test.rmse / own.train.rmse)
    assert f"{errors.mean() / test['med'].mean():.1%}, too high" in found["bias"].sentence


@pytest.mark.parametrize(
    "change",
    [pl.col("Sales") + 3, pl.col("ShelveLoc") + " shelf", pl.col("Sales") + pl.int_range(150) / 20],
)
def test_auto_is_not_called_overfit_for_what_its_folds_do_not_show(change):
    found = verdicts(linmod.auto("Sales", STORES[:250], test=STORES[250:].with_columns(change)))
    assert (found["balance"].status, found["balance"].answer) == ("unknown", "larger error")
    assert "validated RMSE" in found["balance"].sentence


def test_fitted_noise_is_called_overfit_by_its_own_errors():
    rows = pl.DataFrame(gaussian(180, 40, 0, np.zeros(40)))
    model = linmod.fit("y", rows[:60], test=rows[60:])
    ratio = loo("y", rows[:60]) / model.evaluation.train.rmse
    assert verdicts(model)["balance"].answer == "overfit"
    assert f"leave-one-out RMSE {ratio:.2f} times" in verdicts(model)["balance"].sentence


def test_time_is_no_drift():
    result = linmod.fit("y ~ x + date", daily()[:500]).evaluate(daily()[500:])
    assert [one.input for one in result.drift if one.moved] == []
    assert "moved" not in str(result)


def test_a_fourfold_gain_is_seen_whatever_the_folds_spread():
    random, x = np.random.default_rng(0), np.r_[np.linspace(-1, 1, 40), np.linspace(-9, 9, 10)]
    data = {"x": x, "y": 5 * x + random.normal(size=50) * (1 + abs(x)), "fold": np.arange(50) // 10}
    found = linmod.cross_validate("y ~ x", data, folds="fold")
    assert found.rmse < found.mean_rmse / 3
    assert found.against_mean.answer == "better"


@pytest.mark.parametrize("options", [{}, {"holdout": 0.3}, {"penalty": 0.1}])
def test_the_training_rows_sign_nothing(options):
    result = linmod.fit("Sales", CARSEATS, **options).evaluate(CARSEATS)
    assert {one.status for one in result.verdicts} == {"unknown"}
    assert str(result).count("These are the training rows") == 1


def test_nor_do_they_with_rows_that_an_unchosen_term_dropped():
    data = STORES.with_columns(pl.when(pl.int_range(400) % 50 > 0).then("Population"))
    chosen = linmod.select("Sales ~ Price + ShelveLoc + Population", data)
    assert "Population" not in chosen.chosen_terms
    assert "pass" not in {one.status for one in chosen.model.evaluate(data).verdicts}


def test_a_trend_that_flat_curves_miss_is_not_called_overfit():
    data = daily().with_columns(y=pl.int_range(730) + pl.col("x"))
    chosen = linmod.fit("y ~ curve(date, 4)", data, time="date", folds=5, holdout=0.15)
    assert verdicts(chosen)["balance"].value > 5
    assert verdicts(chosen)["balance"].status == "unknown"


def test_a_gain_on_the_log_scale_alone_does_not_pass():
    found = verdicts(linmod.fit("log(med + 1) ~ x", costs(0, 4000), folds=5))["validation"]
    assert found.status == "unknown"
    assert "own units" in found.sentence


def test_a_term_that_the_errors_cannot_test_is_named_and_gets_no_p_value():
    data = (
        panel().filter(pl.col("year") < 8).with_columns(g=(pl.row_index() * 7 // 3 % 6).cast(str))
    )
    stop = linmod.select("y ~ x + factor(g)", data, cluster="year", folds=None).stopped
    assert (stop.term, stop.p_value > 0) == ("x", True)
    assert stop.reason.endswith("these errors cannot test factor(g)")


def test_one_kind_of_errors_is_advised_for_two_faults():
    data = daily().with_columns(y=pl.col("y") * (1 + pl.int_range(730) / 100))
    model = linmod.fit("y ~ date + factor(wday(date))", data, time="date")
    found = findings(model, data)
    assert advised(found["unequal_variance"].remedy) == advised(found["autocorrelation"].remedy)


def test_a_curve_in_the_month_is_found_beside_a_trend():
    data = daily().with_columns(y=pl.col("x") + (pl.col("date").dt.month() - 6) ** 2 / 5)
    found = findings(linmod.fit("y ~ date + month(date)", data), data)["non_linearity"]
    curve = re.search(r"Write (.*?) in place of month", found.remedy)[1]
    assert loo(f"y ~ date + {curve}", data) < loo("y ~ date + month(date)", data)
    assert "non_linearity" not in findings(linmod.fit(f"y ~ date + {curve}", data), data)


def test_with_clusters_each_question_has_one_answer_or_a_reason_for_two():
    random, firm = np.random.default_rng(25), np.repeat(np.arange(8), 30)
    for _ in range(50):
        x, y = random.normal(size=(2, 8))[:, firm] + random.normal(size=(2, 240)) / 3
        model = linmod.fit("y ~ x", {"y": y, "x": x, "firm": firm}, cluster="firm")
        if model.coefficients["p_value"][1] < 0.05 < model.verdicts[0].value:
            break
    assert_holds(model.verdicts[0].sentence, "wild bootstrap over firm", "The table's stars")
    data = panel().with_columns(pl.col("y") + pl.col("firm").cos() * 3)
    result = linmod.fit("y ~ x", data, cluster="firm", holdout=0.5).evaluation
    assert f"p = {result.test.spearman_p_value:.2g}" in verdicts(result)["ranking"].sentence


# Diagnoses


def wages():
    random = np.random.default_rng(0)
    exper, idle = random.uniform(0, 40, 500), random.normal(size=500)
    lwage = (
        1.5
        + 0.04 * exper
        - 0.0007 * exper**2
        + (random.gamma(4, 0.15, 500) - 0.6) * (1 + exper / 20)
    )
    return pl.DataFrame(
        {"lwage": lwage + 1, "exper": exper, "expersq": exper**2, "near": exper + idle}
    )


def test_no_term_that_the_fit_needs_is_advised_away():
    found = findings(linmod.fit("lwage ~ exper + expersq", wages()), wages())
    assert found["collinearity"].remedy == ""
    assert "non_normality" in found
    assert not any("log(lwage)" in one.remedy for one in found.values())


@pytest.mark.parametrize("extra", ["near", "I(2 * exper)"])
def test_a_term_that_is_advised_away_costs_nothing(extra):
    formula = f"lwage ~ exper + expersq + {extra}"
    found = linmod.fit(formula, wages()).diagnose(wages()).findings
    remedy = " ".join(one.remedy for one in found if one.check == "collinearity")
    less = re.search(r"with (- .*) after", remedy)[1]
    assert loo(f"{formula} {less}", wages()) <= loo(formula, wages()) * (1 + 1e-9)


@pytest.mark.parametrize("effects", ["", "| firm + year"])
def test_robust_errors_are_advised_in_a_kind_that_runs(effects):
    data = panel().with_columns(y=pl.col("x") + (pl.col("y") - pl.col("x")) * pl.col("x").exp())
    model = linmod.fit(f"y ~ x {effects}", data)
    better = linmod.fit(
        f"y ~ x {effects}", data, **advised(findings(model, data)["unequal_variance"].remedy)
    )
    assert better.coefficients["std_error"][-1] > model.coefficients["std_error"][-1]
    assert "unequal_variance" not in findings(better, data)


def test_a_log_is_advised_where_it_predicts_better():
    data = pl.DataFrame(gaussian(400, 2)).select(
        "x1", y=(pl.col("x1") + (pl.col("y") - pl.col("x1")) / 5).exp()
    )
    fresh = pl.DataFrame(gaussian(400, 2, 1)).select(
        "x1", y=(pl.col("x1") + (pl.col("y") - pl.col("x1")) / 5).exp()
    )
    assert "Model log(y)" in findings(linmod.fit("y ~ x1", data), data)["non_normality"].remedy
    before, after = (linmod.fit(f"{y} ~ x1", data).evaluate(fresh) for y in ("y", "log(y)"))
    assert after.original_units.test.rmse < before.test.rmse


def test_the_error_advised_beside_a_leverage_of_one_is_larger():
    data = STORES.with_columns(first=pl.int_range(400) == 0)
    model = linmod.fit("Sales ~ Price + first", data, se="HC1")
    better = linmod.fit("Sales ~ Price + first", data, **advised(note_on(model, "Leverage is 1")))
    assert better.coefficients["std_error"][-1] > 5 * model.coefficients["std_error"][-1]


# Searches, penalties and questions


@pytest.mark.parametrize("penalties", [[0.9, 0.6], [1e-3, 1e-4]])
def test_the_penalties_advised_at_an_end_do_no_worse(penalties):
    data = gaussian(60, 40, 0, np.arange(40) < 2)
    chosen = linmod.select("y", data, method="lasso", penalties=penalties, folds=5)
    better = linmod.select(
        "y", data, method="lasso", folds=5, **advised(note_on(chosen, "penalty won"))
    )
    assert min(point.mse for point in better.path) < min(point.mse for point in chosen.path)


def test_p_values_come_as_the_notes_advise():
    data = gaussian(200, 22)
    chosen = linmod.select("y", data, folds=None)
    assert linmod.select(
        "y", data, folds=None, **advised(note_on(chosen, "on request"))
    ).after_search
    robust = {"se": "HC1", "holdout": 0.3, "folds": None}
    options = advised(note_on(linmod.select("y ~ x0 + x1", data, **robust), "confirm"))
    assert linmod.select("y ~ x0 + x1", data, **robust | options).confirmed.n == 60


def test_the_advice_in_answers_runs():
    model = linmod.fit("Sales ~ ShelveLoc * US + ShelveLoc:Price + Price", STORES)
    assert (
        len(model.means("US", **advised(note_on(model.means("US"), "See each level"))).means) == 6
    )
    assert model.anova(**advised(note_on(model.anova(3), "where that is 0"))).kind == "type II"


def test_a_share_is_told_and_no_leak_is_guessed():
    random = np.random.default_rng(0)
    distance = random.uniform(100, 2000, 300)
    days = np.datetime64("2020-01-01") + np.argsort(np.argsort(distance))
    data = {"air": distance / 8 + random.normal(size=300), "distance": distance, "day": days}
    chosen = linmod.auto("air", data, folds=None)
    assert [leak.name for leak in chosen.leaks] == ["distance"]
    assert "leak" not in str(chosen)
    formula = re.search("`(.*)`", note_on(chosen, f"{chosen.leaks[0].share:.1%}"))[1]
    assert "distance" not in linmod.auto(formula, data, folds=None).model.formula


def test_every_interaction_of_auto_is_shown():
    data = pl.DataFrame(gaussian(3000, 12, 0, np.linspace(9, 1, 12)))
    data = data.with_columns(
        pl.col("y") + 0.3 * pl.col("x10") * pl.col("x11") + 0.3 * pl.col("x0") * pl.col("x1")
    )
    chosen = linmod.auto("y", data, folds=None)
    partners = {one["name"]: one["acts_with"] for one in chosen.model.to_dict()["variables"]}
    pairs = [re.findall(r"x\d+", term) for term in chosen.model.terms if ":" in term]
    assert ["x10", "x11"] in pairs
    assert all(b in partners[a] and a in partners[b] for a, b in pairs)
    assert re.search(r"x10 from .* x \(x11 from", str(chosen))
    assert ["x0", "x1"] in pairs
    assert len(chosen.model.terms) - len(pairs) == 12  # no product stands in for an input's line


def test_only_whole_terms_are_shrunk_to_zero():
    model = linmod.fit("Sales ~ Price + US + Population", STORES, penalty=0.2)
    assert model.coefficients.filter(term="US")["estimate"].abs().min() == 0
    assert "Shrunk to zero: Population." in str(model)


def test_a_table_of_models_shows_what_is_there():
    models = [
        linmod.fit(f"Sales ~ {terms}", STORES, cluster="Education")
        for terms in ("Price", "Price * I(Income * 1000) + ShelveLoc")
    ]
    text = linmod.compare(models, digits=3, rename={"Price": "Cost"}).to_markdown()
    assert not re.search(r"[ (-]0\.000[*\\) ]", text)
    assert "Cost:I(Income" in text
    assert "Price" not in text
    assert "Wald" not in text
    assert "p of F" not in text


# Less of it


def test_a_plain_fit_prints_no_verdict_that_repeats_its_f_line():
    model = linmod.fit("Sales", CARSEATS_TRAIN)
    assert "Verdicts" not in str(model)
    assert [(one["name"], one["status"]) for one in model.to_dict()["verdicts"]] == [
        ("significance", "pass")
    ]


def test_passes_take_a_line_each_and_no_note_stands_twice():
    weighted = {"weights": "Age", "test": CARSEATS_TEST}
    lines = str(linmod.select("Sales", CARSEATS_TRAIN, **weighted)).splitlines()
    first = lines.index(next(line for line in lines if line.startswith("[pass]")))
    assert [line[:6] for line in lines[first : first + 10]] == ["[pass]"] * 9 + [""]
    text = str(linmod.fit("y ~ lag(y)", daily(), time="date", folds=5, holdout=0.2))
    assert text.count("never from predictions") + text.count("never from\n") == 1


def test_the_recipes_are_among_the_details():
    chosen = linmod.auto(
        "Price", STORES.with_columns(pl.col("Price").truediv(40).exp()), folds=None
    )
    brief, full = (
        re.findall(r"\d+ +(?:own|log) ", str(one)) for one in (chosen, chosen.summary(details=True))
    )
    assert 3 <= len(brief) <= 8 < len(full) == len(chosen.leaderboard)
