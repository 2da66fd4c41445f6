"""What is undefined is null, with a sentence; and everything still prints, saves and reports."""

import json

import numpy as np
import pytest
from helpers import assert_holds, gaussian, refusal

import linmod

BASE = gaussian(12, 2)
CASES = {
    "constant": ("y ~ x0", {**BASE, "y": np.full(12, 7.3)}, "constant", ["r_squared", "aic"]),
    "zero": ("y ~ x0", {**BASE, "y": np.zeros(12)}, "constant", ["r_squared", "f_statistic"]),
    "perfect": ("y ~ x0", {**BASE, "y": 0.1 + 0.3 * BASE["x0"]}, "perfect", ["f_statistic", "aic"]),
    "saturated": ("y", gaussian(5, 4), "no residual", ["sigma", "adj_r_squared"]),
    "wide": ("y", gaussian(5, 9), "10 columns on 5 rows", ["sigma", "f_p_value"]),
    "one row": ("y", gaussian(1, 1), "no residual", ["sigma", "r_squared"]),
    "no terms": ("y ~ 1", BASE, "no predictors", ["f_statistic"]),
    "nothing": ("y ~ 0", BASE, "uncentred", ["f_statistic"]),
}


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("se", ["classical", "HC3"])
def test_null_with_a_sentence(name, se, either_path, tmp_path):
    formula, data, sentence, nulls = CASES[name]
    model = linmod.fit(formula, data, se=se)
    assert [model.to_dict()[key] for key in nulls] == [None] * len(nulls)
    assert sentence in " ".join(str(model).split())
    for result in (model, model.anova(), model.drop1(), model.evaluate(data), model.diagnose(data)):
        json.dumps(result.to_dict(), allow_nan=False)
        assert "nan" not in (str(result) + result.to_html()).lower()
    model.save(tmp_path / "model.json")
    assert linmod.load(tmp_path / "model.json").to_dict() == model.to_dict()
    assert model.predict_interval(data).height == len(data["y"])


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_report_of_a_degenerate_model(name, tmp_path):
    formula, data, sentence, _ = CASES[name]
    linmod.fit(formula, data).report(tmp_path / "report.html", data, test=data)
    assert sentence in (tmp_path / "report.html").read_text()


def test_constant_predictions_have_no_correlation():
    evaluation = linmod.fit("y ~ 1", BASE).evaluate(BASE)
    assert evaluation.to_dict()["test"]["spearman"] is None
    assert_holds(str(evaluation), "constant")


def test_more_columns_than_rows_goes_forward_and_not_backward():
    data = gaussian(20, 60, effects=np.eye(60)[7] * 30)
    assert linmod.select("y", data, method="forward", enter=1e-4).model.terms == ["x7"]
    assert linmod.select("y", data, method="forward", by="aic").model.df_residual >= 1
    assert_holds(refusal(linmod.select, "y", data), "20 rows", "forward")


@pytest.mark.parametrize("by", ["p", "aic", "adjr2"])
def test_a_search_stops_at_a_perfect_fit(by, either_path):
    data = gaussian(30, 6)
    data["y"] = 1 + 2 * data["x2"]
    chosen = linmod.select("y", data, method="forward", by=by)
    assert chosen.model.terms == ["x2"]
    assert "perfect" in chosen.stopped.reason
    assert linmod.select("y", data, method="best").model.terms == ["x2"]


@pytest.mark.parametrize("method", ["backward", "forward", "stepwise", "best"])
@pytest.mark.parametrize("name", ["constant", "zero", "no terms", "nothing"])
def test_a_search_with_nothing_to_find(method, name):
    formula, data, *_ = CASES[name]
    chosen = linmod.select(formula, data, method=method, folds=3)
    assert not chosen.steps
    assert chosen.to_dict()["validation"]["against_full"]["answer"] == "cannot tell"
    assert "nan" not in str(chosen).lower()
