"""auto, on tables whose truth is known."""

import datetime
import json

import numpy as np
import polars as pl
import pytest
from auto_trials import on_noise
from conftest import streaming
from helpers import CARSEATS, assert_holds, gaussian, refusal

import linmod
from linmod.backends import backend
from linmod.cli.running import run
from linmod.render import effect_plots
from linmod.selection.auto import inputs


def houses(rows, seed=0):
    """On the log scale: a skewed input, a bend, an interaction, a factor and telling gaps."""
    random = np.random.default_rng(seed)
    area, age, noise = random.lognormal(size=rows), *random.uniform(-1, 1, (2, rows))
    town, lot = random.integers(0, 3, rows), random.normal(size=rows)
    gap = random.random(rows) < 0.2
    truth = 5 + 0.4 * np.log(area) + age**2 + 0.5 * age * (town == 1) + 0.3 * town + 0.5 * gap
    columns = {"area": area, "age": age, "town": np.array(list("abc"))[town], "noise": noise}
    price = np.exp(truth + 0.1 * random.normal(size=rows))
    table = pl.DataFrame({"price": price, **columns, "lot": np.where(gap, np.nan, lot)})
    return table, np.exp(truth + 0.1**2 / 2)


TRAIN, (NEW, TRUTH) = houses(700)[0], houses(3000, 1)


@pytest.fixture(scope="module")
def chosen():
    return linmod.auto("price ~ .", TRAIN)


def winner(result):
    return next((entry.recipe, entry.scale) for entry in result.leaderboard if entry.chosen)


def test_it_finds_the_scale_the_curves_and_the_interaction(chosen):
    assert winner(chosen) == ("interactions", "log")
    assert np.median(np.abs(chosen.model.predict(NEW) / TRUTH - 1)) < 0.03
    variables = {one["name"]: one for one in chosen.to_dict()["model"]["variables"]}
    assert set(list(variables)[:4]) == {"area", "age", "town", "gaps in lot"}
    assert variables["age"]["acts_with"][0] == "town"
    assert sum(one["importance"] for one in variables.values()) == pytest.approx(1)
    told = " ".join(str(chosen.summary(details=True)).split())
    assert_holds(told, "from curves", "from the log scale", "Acts with")
    assert not chosen.leaks
    assert not chosen.notes


def test_a_printed_curve_is_the_models_own():
    data = gaussian(400, 2)
    model = linmod.auto("y", {**data, "y": data["y"] + 3 * np.abs(data["x0"])}).model
    curve = next(one for one in model.to_dict()["variables"] if one["name"] == "x0")
    means = [model.predict({**data, "x0": np.full(400, at)}).mean() for at in curve["at"]]
    assert len(means) > 3
    assert curve["predictions"] == pytest.approx(means)


def test_the_plain_linear_model_wins_where_it_is_true():
    data = gaussian(1000, 3, effects=np.array([1.0, 2, 3]))
    result = linmod.auto("y", data)
    assert winner(result) == ("linear", "identity")
    assert result.model.predict(data) == pytest.approx(
        linmod.fit("y", data).predict(data), abs=1e-6
    )


def test_every_row_has_a_finite_prediction(chosen):
    odd = {
        "area": [None, 1e300, -5.0, 1.0],
        "age": [0.0, None, -1e9, 0.0],
        "town": ["a", "never seen", None, "b"],
        "noise": [None, 0.0, 0.0, 0.0],
        "lot": [0.0, None, 0.0, 0.0],
    }
    table = chosen.model.predict_table(odd, interval="prediction")
    assert (table["lower"] < table["fit"]).all(ignore_nulls=False)
    assert (table["fit"] < table["upper"]).all(ignore_nulls=False)
    assert table["reason"].is_null().all()
    assert table["outside_range"].to_list() == [None, "area", "area, age", None]


def test_a_curve_is_flat_outside_its_range(chosen):
    at_edge, beyond = (NEW.with_columns(area=TRAIN["area"].max() * by) for by in (1, 1000))
    assert (chosen.model.predict(at_edge) == chosen.model.predict(beyond)).all()


def test_intervals_cover_and_all_figures_are_in_own_units(chosen):
    table, actual = chosen.model.predict_interval(NEW), NEW["price"]
    assert 0.93 < ((table["lower"] < actual) & (actual < table["upper"])).mean() < 0.975
    errors = (actual - table["fit"]).to_numpy()
    assert chosen.model.residuals(NEW) == pytest.approx(errors)
    assert chosen.evaluate(NEW).test.mse == pytest.approx(np.mean(errors**2))
    own = chosen.model.residuals(TRAIN)
    assert chosen.model.r_squared == pytest.approx(1 - np.mean(own**2) / TRAIN["price"].var(0))


@pytest.mark.slow
def test_it_is_saved_loaded_and_reported(chosen, tmp_path):
    chosen.model.save(tmp_path / "m.json")
    loaded = linmod.load(tmp_path / "m.json")
    assert loaded.predict_interval(NEW).equals(chosen.model.predict_interval(NEW))
    assert str(loaded) == str(chosen.model)
    chosen.report(tmp_path / "r.html", TRAIN)
    assert_holds((tmp_path / "r.html").read_text(), "Variables by importance", "Log scale")
    json.dumps(chosen.to_dict(), allow_nan=False)


def test_its_formula_can_be_fitted_by_least_squares(chosen):
    refit = linmod.fit(chosen.model.formula, TRAIN).predict_table(NEW)["fit_original"]
    assert np.nanmedian(np.abs(refit.to_numpy() / TRUTH - 1)) < 0.05


@pytest.mark.slow
def test_validation_is_that_of_the_whole_procedure():
    data = TRAIN.head(300).with_columns(fold=np.arange(300) % 4, w=1.0 + np.arange(300) % 3)
    options = {"folds": "fold", "weights": "w"}
    by_fold = linmod.auto("price", data, **options).validation.by_fold
    for fold in (0, 3):
        train, test = data.filter(pl.col("fold") != fold), data.filter(fold=fold)
        errors = linmod.auto("price", train, **options).model.residuals(test)
        assert by_fold[fold].mse == pytest.approx(
            np.average(errors**2, weights=test["w"]), rel=1e-6
        )


@pytest.mark.slow
def test_units_stay_together():
    random = np.random.default_rng(0)
    unit = np.repeat(np.arange(40), 8)
    x = random.normal(size=(6, 40))[:, unit] + 0.01 * random.normal(size=(6, 320))
    data = {"y": random.normal(size=40)[unit] + 0.1 * random.normal(size=320), "id": unit}
    data |= {f"x{index}": column for index, column in enumerate(x)}
    assert linmod.auto("y ~ . - id", data).validation.r_squared > 0.5
    assert linmod.auto("y", data, unit="id").validation.r_squared < 0.1


def test_time_runs_forward():
    steps = np.random.default_rng(0).normal(size=400)
    data = {"y": np.cumsum(steps), "t": np.arange(400)}
    shuffled, forward = (linmod.auto("y ~ t", data, time=time).validation for time in (None, "t"))
    assert forward.mse > 3 * shuffled.mse
    assert forward.against_recent is not None


@pytest.mark.parametrize("zone", [None, "Asia/Tokyo"])
def test_dates_bring_their_weekday_and_hour(zone):
    random, start = np.random.default_rng(0), datetime.datetime(2020, 1, 1)
    times = [start + datetime.timedelta(hours=int(h)) for h in random.integers(0, 20_000, 500)]
    truth = np.array([3.0 * (t.weekday() == 5) + abs(t.hour - 12) / 3 for t in times])
    data = pl.DataFrame({"y": truth + 0.2 * random.normal(size=500), "t": [None, *times[1:]]})
    data = data.with_columns(pl.col("t").dt.replace_time_zone(zone))
    predicted = linmod.auto("y", data).model.predict(data)
    assert np.isfinite(predicted[0])
    assert np.std(predicted[1:] - truth[1:]) < 0.15


@pytest.mark.parametrize(
    "leak",
    [
        pl.col("price") * 1.19,
        pl.col("price").log().round(1),
        (pl.col("price") - 400) ** 2,
        (pl.col("price") // 200).cast(pl.String) + " band",
    ],
    ids=["scaled", "logged", "squared", "banded"],
)
def test_a_leak_is_named_and_the_advice_removes_it(leak):
    data = TRAIN.head(200).with_columns(tax=leak)
    result = linmod.auto("price", data, folds=None)
    assert [one.name for one in result.leaks] == ["tax"]
    assert "of the variation in tax goes" in str(result)
    assert not linmod.auto(result.notes[0].split("`")[1], data, folds=None).leaks


@pytest.mark.slow
def test_batches_and_units_of_measure_change_nothing(chosen):
    moved = TRAIN.with_columns(pl.col("price") * 1024, pl.col("age") * 1e6 + 1e9)
    with streaming(97):
        got = linmod.auto("price ~ .", moved)
    assert got.model.predict(moved) == pytest.approx(1024 * chosen.model.predict(TRAIN), rel=1e-6)
    assert got.validation.rmse == pytest.approx(1024 * chosen.validation.rmse, rel=1e-6)


def test_past_the_sample_the_coefficients_come_from_all_the_rows(monkeypatch):
    monkeypatch.setattr(inputs, "_FEWEST_SAMPLED", 300)
    monkeypatch.setattr(inputs, "_MOST_SAMPLED", 300)
    data = gaussian(20_000, 2, effects=np.array([1.0, 2]))
    result = linmod.auto("y", data)
    assert "sample" in result.notes[0]
    assert result.validation.n == 20_000
    assert np.std(result.model.predict(data) - data["x0"] - 2 * data["x1"]) < 0.04


def test_offsets_lumping_and_dropping_are_honoured():
    data = TRAIN.head(200).with_columns(
        town=pl.when(pl.col("area") > 5).then(pl.lit("z")).otherwise("town")
    )
    options = {"lump": 20, "missing": "drop", "folds": None}
    model = linmod.auto("price ~ age + town + lot + offset(100 * area)", data, **options).model
    assert model.n == data["lot"].is_not_nan().sum()
    assert model.to_dict()["levels"]["town"] == ["a", "b", "c", "(other)"]
    larger = data.with_columns(pl.col("area") + 1)
    assert model.predict(larger) - model.predict(data) == pytest.approx(100)


@pytest.mark.parametrize(
    "data",
    [
        {"y": [3.0] * 12, "x": list(range(12))},
        {"y": [2.0, 4] * 6, "x": [0.1] * 12},
        {"y": [2.0, 4] * 6},
    ],
)
def test_with_nothing_to_learn_it_predicts_the_mean(data):
    result = linmod.auto("y", data)
    assert result.model.predict(data) == pytest.approx(3.0)
    assert "constant" in str(result)
    assert not result.model.importance().terms
    str(result.model.importance())


def test_curve_has_a_slope_for_each_piece_between_quantiles():
    x = np.arange(101.0)
    model = linmod.fit("y ~ curve(x, 2)", {"y": np.abs(x - 50) + 7, "x": x})
    assert model.coefficients["estimate"].to_list() == pytest.approx([57, -1, 1])
    assert model.predict({"x": [-9.0, None, 500.0]}) == pytest.approx([57, 7, 57])
    assert_holds(refusal(linmod.fit, "y ~ curve(x, 2)", {"y": x, "x": x % 2}), "fewer pieces")


@pytest.mark.parametrize(
    ("formula", "options", "word"),
    [
        ("price ~ age * area", {}, "age + area"),
        ("price ~ poly(age, 2)", {}, "Write age in"),
        ("price ~ 0 + age", {}, "intercept"),
        ("price", {"folds": 2}, "3 folds"),
        ("price", {"folds": "loo"}, "folds=5"),
        ("price", {"holdout": 0.996}, "too few"),
    ],
)
def test_refusals(formula, options, word):
    assert_holds(refusal(linmod.auto, formula, TRAIN, **options), word)


@pytest.mark.slow
def test_the_command(capsys, tmp_path):
    assert run(["auto", "Sales", CARSEATS, "--save", str(tmp_path / "m.json")]) == 0
    printed = capsys.readouterr().out
    assert max(map(len, printed.splitlines())) <= 80
    assert_holds(printed, "plain linear model", "Importance", "ShelveLoc", "[pass]")
    assert linmod.load(tmp_path / "m.json").n == 400
    opening = printed[: printed.index("Chosen model")]
    assert len(opening.splitlines()) < 20
    assert_holds(opening, "Chosen: ", "By importance: Price", "Validated RMSE", "[pass]")


def test_it_tells_how_far_it_has_come():
    told = []
    with backend.listening(lambda label, share: told.append((label, share))):
        linmod.auto("y", gaussian(60, 2))
    shares = [share for label, share in told if label == "Trying recipes"]
    assert len(shares) > 10
    assert shares == sorted(shares)
    assert shares[-1] == 1


def test_a_level_of_one_or_two_rows_is_neither_kept_nor_named(tmp_path):
    data = gaussian(120, 1)
    data["name"] = [f"PATIENT{row // 2}" if row < 20 else f"k{row % 3}" for row in range(120)]
    data["y"] += 5 * (np.arange(120) % 3)
    result = linmod.auto("y ~ x0 + name", data, folds=None)
    result.model.save(tmp_path / "m.json")
    assert "k1" in (saved := (tmp_path / "m.json").read_text())
    assert "PATIENT" not in saved + str(result.summary(details=True)) + result.model.to_sql("t")


def test_it_says_where_a_trend_makes_flat_curves_costly():
    data = gaussian(240, 1) | {"t": np.arange(240)}
    data["y"] += 0.2 * data["t"]
    result = linmod.auto("y ~ t + x0", data, time="t")
    straight = linmod.fit("y ~ t + x0", data, time="t", folds=5).validation.rmse
    told = next(note for note in result.notes if "Flat curves" in note)
    assert float(told.split("RMSE of ")[1].split(". ")[0]) == pytest.approx(straight, rel=0.02)
    assert "below the plain" not in result.to_dict()["what_helped"]
    assert not result.leaks
    assert "curve(t" in linmod.auto("y", data, time="t").model.formula


def test_details_print_every_variable():
    data = gaussian(200, 30, effects=np.arange(1.0, 31))
    result = linmod.auto("y", data, folds=None)
    assert "\nx0 " not in str(result)
    assert all(f"\nx{index} " in str(result.summary(details=True)) for index in range(30))


@pytest.mark.slow
def test_on_pure_noise_it_claims_nothing():
    validated, fresh, passes = on_noise(30)
    assert validated == pytest.approx(fresh, rel=0.1)
    assert passes <= 0.1


@pytest.mark.slow
def test_a_wide_design_is_summed_in_pieces_to_the_same_answer(chosen, monkeypatch):
    monkeypatch.setattr("linmod.io.table.partition_rows", lambda columns: 150)
    got = linmod.auto("price ~ .", TRAIN)
    assert got.model.predict(NEW) == pytest.approx(chosen.model.predict(NEW), rel=1e-8)
    assert got.validation.mse == pytest.approx(chosen.validation.mse, rel=1e-8)
    assert got.model.r_squared == pytest.approx(chosen.model.r_squared, rel=1e-8)


@pytest.mark.parametrize("power", [1, 2], ids=["log", "sqrt"])
def test_a_plotted_curve_is_the_models_own_between_its_knots(power):
    random = np.random.default_rng(0)
    x = random.uniform(1, 4, 200)
    linear = x + 0.05 * random.normal(size=200)
    model = linmod.auto("y", {"y": np.exp(linear) if power == 1 else linear**2, "x": x}).model
    at, drawn = effect_plots.profile_figures(model._fit)["curve_1"].axes[0].lines[0].get_data()
    assert model._fit.response.function == ("log", "sqrt")[power - 1]
    assert len(at) > 50
    assert drawn == pytest.approx(model.predict({"x": at}))
