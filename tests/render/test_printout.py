"""A search opens with its result, and every printout says what its figures mean."""

import datetime
import re
import warnings

import numpy as np
import polars as pl
import pytest
from helpers import CARSEATS, CARSEATS_TEST, CARSEATS_TRAIN, assert_holds, gaussian, refusal
from matplotlib import font_manager

import linmod
from linmod.cli.running import run


def said(result):
    return " ".join(str(result).split())


@pytest.fixture(scope="module")
def wide():
    return gaussian(500, 70, effects=np.arange(70) % 2 * np.arange(70) / 20)


@pytest.mark.parametrize("method", ["backward", "stepwise", "best", "lasso"])
def test_the_result_comes_before_the_evidence(method):
    chosen = linmod.select("Sales ~ .", CARSEATS_TRAIN, test=CARSEATS_TEST, method=method, folds=3)
    text = said(chosen)
    order = ["Chose ", f"Validated RMSE: {chosen.validation.rmse:.3f}"]
    order += [verdict.sentence for verdict in chosen.verdicts]
    places = [text.index(words) for words in (*order, "Error on unseen", "Train beside test")]
    assert places == sorted(places)
    assert_holds(text[: places[1]], *chosen.chosen_terms)


@pytest.mark.parametrize("method", ["backward", "forward"])
def test_long_lists_are_cut_unless_details_are_asked_for(wide, method):
    chosen = linmod.select("y", wide, method=method, holdout=0.2, folds=3)
    assert len(str(chosen).splitlines()) <= 80
    assert max(map(len, str(chosen).splitlines())) <= 80
    strongest = ", ".join(chosen.model.coefficients.sort(-pl.col("t_value").abs())["name"][:9])
    assert_holds(said(chosen), f"terms: {strongest}", "flatter the model", "details=True")
    whole = str(chosen.summary(details=True))
    assert_holds(whole, *(f"\n{term} " for term in chosen.model.terms), "Calibration slope")
    assert len(re.findall(r"^ +\d+  (?:add|remove) ", whole, re.MULTILINE)) == len(chosen.steps)
    assert "details=True" not in whole


def test_details_as_a_parameter_and_a_flag(capsys):
    whole = str(linmod.select("Sales", CARSEATS, holdout=0.3, details=True))
    assert whole == str(linmod.select("Sales", CARSEATS, holdout=0.3).summary(details=True))
    assert run(["select", "Sales", CARSEATS, "--holdout", "0.3", "--details"]) == 0
    assert capsys.readouterr().out == whole + "\n"


def test_a_short_printout_still_says_which_rows_were_dropped(wide):
    gappy = wide | {"x1": np.where(np.arange(500) < 9, np.nan, wide["x1"])}
    assert "Dropped 9 of 500 rows" in said(linmod.select("y", gappy, folds=None))


def test_an_aliased_term_keeps_its_row():
    table = str(linmod.fit("Sales ~ Price + I(2 * Price) + Age", CARSEATS).anova())
    assert re.search(r"I\(2 \* Price\) +0 +aliased", table)


def test_no_percentage_of_a_logarithm():
    text = str(linmod.select("log(Price) ~ .", CARSEATS, holdout=0.3, folds=None, details=True))
    tables = [part for part in text.split("\n\n") if "\nRelative RMSE" in part]
    assert [table.split("  ")[0] for table in tables] == ["In units of Price"]


def test_a_slope_says_its_unit_of_time(tmp_path):
    data = pl.DataFrame(gaussian(30, 2)).with_columns(
        day=datetime.date(2020, 1, 1) + pl.duration(days=(pl.col("x0") * 50).cast(int)),
        wait=pl.duration(minutes=(pl.col("x1") * 50).cast(int)),
    )
    linmod.fit("y ~ day + wait", data).save(tmp_path / "model.json")
    model = linmod.load(tmp_path / "model.json")
    assert_holds(said(model), "per day: day.", "per second: wait.")
    assert_holds(said(model.slopes(data)), "day per day", "wait per second")


def test_the_reports_call_can_be_typed_again():
    options = {"na": [-999, "?"], "penalties": np.array([1.0, 0.1]), "keep": {"Price", "Age"}}
    chosen = linmod.select("Sales", CARSEATS, method="lasso", folds=None, **options)
    call = chosen._fit.provenance.call
    assert_holds(call, "na=[-999, '?']", "penalties=[1.0, 0.1]", "keep=['Age', 'Price']")
    assert eval(call).to_dict() == chosen.to_dict()


def test_a_slip_in_python_is_answered_in_pythons_words():
    model = linmod.fit("Sales ~ Price", CARSEATS)
    assert "interval cannot be 'pred'" in refusal(model.predict_table, CARSEATS, interval="pred")
    message = refusal(linmod.compare, [model, linmod.fit("Age ~ Price", CARSEATS)])
    assert "criteria=False" in message
    assert "--" not in message


@pytest.mark.slow
def test_chinese_and_japanese_names_are_drawn(tmp_path):
    fonts = (font.fname for font in font_manager.fontManager.ttflist if "Resort" not in font.name)
    if not any(font_manager.get_font(path).get_char_index(ord("京")) for path in fonts):
        pytest.skip("No Chinese or Japanese font is installed")
    y, x, _ = gaussian(60, 2).values()
    data = {"価格": y, "面積": x, "地域": ["東京都", "おおさか", "北京"] * 20}
    model = linmod.fit("価格 ~ 面積 * 地域", data)
    lasso = linmod.select("価格 ~ .", data, method="lasso", folds=None)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Glyph")
        for figures in (model.plot(data), model.effects().plot(), lasso.plot(data)):
            for figure in figures.values():
                figure.savefig(tmp_path / "plot.png", dpi=40)
