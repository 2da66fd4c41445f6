"""The lasso, ridge and the elastic net, against their optimality conditions and plain refits."""

import json
import re
import subprocess
import sys
import tracemalloc

import numpy as np
import polars as pl
import pytest
from conftest import streaming
from helpers import CARSEATS, assert_holds, gaussian, refusal

import linmod
from linmod.estimators import problem
from linmod.linalg.elastic_net import FromProducts, FromRows

SEATS = pl.read_csv(CARSEATS)


def correlated(rows, columns, seed=0):
    random = np.random.default_rng(seed)
    x = random.normal(size=(columns, rows)) + 3 * random.normal(size=rows)
    x = x * 10.0 ** random.integers(-2, 3, (columns, 1)) + 5
    y = x[0] / x[0].std() - x[1] / x[1].std() + 0.3 * random.normal(size=rows)
    return {"y": y, **{f"x{index}": column for index, column in enumerate(x)}}


def estimates(model):
    return model.coefficients["estimate"].to_numpy()


def assert_optimal(model, data, x, penalty, l1_ratio, weights=None, free=()):
    """The gradient of the loss must balance that of the penalty, column by column."""
    w = np.ones(x.shape[1]) if weights is None else weights
    w = w / w.sum()
    scales = np.sqrt((x - (x @ w)[:, None]) ** 2 @ w)
    slopes = estimates(model)[-len(x) :] * scales
    residuals = np.asarray(data["y"]) - model.predict(data)
    pull = x @ (w * residuals) / scales
    charged = penalty * ~np.isin(np.arange(len(x)), free)
    want = charged * (l1_ratio * np.sign(slopes) + (1 - l1_ratio) * slopes)
    assert pull[slopes != 0] == pytest.approx(want[slopes != 0], abs=1e-8)
    assert (np.abs(pull[slopes == 0]) <= penalty * l1_ratio + 1e-8).all()
    if model.to_dict()["intercept"]:
        assert w @ residuals == pytest.approx(0, abs=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("l1_ratio", [1, 0.4, 0.02, 0])
@pytest.mark.parametrize("penalty", [0.3, 1e-3])
@pytest.mark.parametrize("shape", [(80, 12), (25, 70), (25, 300)])
@pytest.mark.parametrize("formula", ["y ~ .", "y ~ 0 + ."])
def test_the_objective_is_at_its_minimum(formula, shape, penalty, l1_ratio):
    data = correlated(*shape)
    data["copy"] = 2 * data["x0"]
    x, weights = np.array(list(data.values())[1:]), np.arange(shape[0]) % 4 + 0.5
    model = linmod.fit(
        formula, {**data, "w": weights}, penalty=penalty, l1_ratio=l1_ratio, weights="w"
    )
    assert_optimal(model, data, x, penalty, l1_ratio, weights)


@pytest.mark.parametrize(("method", "l1_ratio"), [("lasso", 1), ("ridge", 0)])
@pytest.mark.parametrize("columns", [6, 150])
def test_kept_terms_are_not_penalised(method, l1_ratio, columns):
    data = correlated(60, columns)
    chosen = linmod.select("y", data, method=method, penalties=[0.5], keep=["x3", "x4"])
    assert_optimal(
        chosen.model, data, np.array(list(data.values())[1:]), 0.5, l1_ratio, free=[3, 4]
    )
    assert {"x3", "x4"} <= set(chosen.chosen_terms)


@pytest.mark.parametrize("method", ["lasso", "ridge", "elastic_net"])
def test_each_fold_chooses_its_own_penalty(method):
    data = pl.DataFrame(correlated(60, 8)).with_columns(fold=np.arange(60) % 4)
    chosen = linmod.select("y", data, method=method, folds="fold")
    for fold, found in enumerate(chosen.validation.by_fold):
        train, test = data.filter(pl.col("fold") != fold), data.filter(fold=fold)
        errors = linmod.select("y", train, method=method, folds="fold").model.residuals(test)
        assert found.mse == pytest.approx(np.mean(errors**2), rel=1e-7)


def test_the_path_has_each_penaltys_error_and_the_least_wins():
    chosen = linmod.select("Sales", SEATS, method="lasso", penalties=[0.01, 1, 0.1])
    errors = {p: linmod.cross_validate("Sales", SEATS, penalty=p).mse for p in (1, 0.1, 0.01)}
    assert {point.penalty: point.mse for point in chosen.path} == pytest.approx(errors)
    assert chosen.penalty == min(errors, key=errors.get)
    assert set(chosen.path[0].entered) == {"Price", "ShelveLoc"}


def test_the_baseline_changes_no_prediction():
    one, other = (
        linmod.fit(f"Sales ~ Price * {factor}", SEATS, penalty=0.05, l1_ratio=0.5).predict(SEATS)
        for factor in ("ShelveLoc", 'relevel(ShelveLoc, "Good")')
    )
    assert one == pytest.approx(other, rel=1e-8)


def test_units_batches_and_offsets_change_nothing():
    want = linmod.select("Sales ~ Price + Age + US", SEATS, method="lasso")
    moved = SEATS.with_columns(
        pl.col("Price") * 1e-6, pl.col("Age") + 1e9, pl.col("Sales") * 7 + pl.col("Income")
    )
    with streaming(37):
        got = linmod.select("Sales ~ Price + Age + US + offset(Income)", moved, method="lasso")
    assert got.penalty == pytest.approx(7 * want.penalty)
    assert got.model.residuals(moved) == pytest.approx(7 * want.model.residuals(SEATS), abs=1e-6)


def test_the_elastic_nets_path_is_long_enough_for_a_large_response():
    data = gaussian(300, 4)
    chosen = linmod.select("y", {**data, "y": data["y"] * 1e7}, method="elastic_net")
    assert chosen.validation.rmse < 1.02 * chosen.validation.full_rmse


def test_a_wide_model_is_fast_to_sum_and_small_to_save(tmp_path, monkeypatch):
    plain = problem.summarize

    def never_precise(*arguments, precise, **others):
        assert not precise
        return plain(*arguments, **others)

    monkeypatch.setattr(problem, "summarize", never_precise)
    data = gaussian(60, 400, effects=3.0 * (np.arange(400) < 3))
    chosen = linmod.select("y", data, method="lasso", folds=5)
    assert {row.term for row in chosen.validation.stability if row.share == 1} >= {"x0", "x1", "x2"}
    chosen.model.save(tmp_path / "m.json")
    solution = json.loads((tmp_path / "m.json").read_text())["model"]["solution"]
    assert sum(map(np.size, solution.values())) < 4 * 400
    assert "triangle" not in solution
    loaded = linmod.load(tmp_path / "m.json")
    assert loaded.predict_interval(data).equals(chosen.model.predict_interval(data))
    assert str(loaded) == str(chosen.model)


@pytest.mark.parametrize(
    ("method", "unit"),
    [("lasso", 1), ("ridge", 1), ("elastic_net", 1), ("elastic_net", 1e3), ("elastic_net", 1e-6)],
)
def test_few_rows_give_what_their_cross_products_give(method, unit, monkeypatch):
    data = correlated(24, 110)
    data["y"] = data["y"] * unit
    from_rows = linmod.select("y", data, method=method, folds=3)
    monkeypatch.setattr(FromRows, "of", lambda rows, *rest: FromProducts.of(rows.T @ rows, *rest))
    want = linmod.select("y", data, method=method, folds=3)
    assert from_rows.penalty == pytest.approx(want.penalty)
    assert [p.mse for p in from_rows.path] == pytest.approx([p.mse for p in want.path], rel=0.01)
    assert estimates(from_rows.model) == pytest.approx(
        estimates(want.model), rel=1e-6, abs=1e-9 * unit
    )
    assert from_rows.model.df_residual == want.model.df_residual


def test_intervals_on_few_rows_are_quantiles_of_out_of_fold_errors():
    data = SEATS.head(29).with_columns(fold=np.arange(29) % 3, w=np.arange(29) % 2 + 1.0)
    options = {"penalty": 0.1, "weights": "w"}
    errors = []
    for fold in range(3):
        train, test = data.filter(pl.col("fold") != fold), data.filter(fold=fold)
        residuals = linmod.fit("Sales ~ Price", train, **options).residuals(test)
        errors += list(np.abs(residuals) * np.sqrt(test["w"].to_numpy()))
    table = linmod.fit("Sales ~ Price", data, folds="fold", **options).predict_interval(
        data, level=0.9
    )
    reach = (table["upper"] - table["fit"]).to_numpy()
    assert reach == pytest.approx(sorted(errors)[26] / np.sqrt(data["w"].to_numpy()))


@pytest.mark.parametrize("growth", [0, 1])
def test_intervals_widen_where_the_errors_do_and_only_there(growth):
    random = np.random.default_rng(0)
    x = random.uniform(1, 9, 3000)
    data = {"y": 5 * x + x**growth * random.normal(size=3000), "x": x}
    table = linmod.select("y", data, method="lasso").model.predict_interval({"x": [2.0, 5, 8]})
    reach = ((table["upper"] - table["lower"]) / 2).to_numpy()
    assert reach == pytest.approx(1.96 * np.array([2.0, 5, 8]) ** growth, rel=0.1)


def test_one_standard_error_takes_the_greatest_penalty_within_it():
    data = gaussian(120, 8, effects=np.array([1.0, 0.5, 0.1, 0, 0, 0, 0, 0]))
    chosen = linmod.select("y", data, method="lasso", by="1se")
    least = min(chosen.path, key=lambda point: point.mse)
    near = [point.penalty for point in chosen.path if point.mse <= least.mse + least.std_error]
    assert chosen.penalty == max(near) > least.penalty
    assert "within one standard error" in " ".join(str(chosen).split())
    assert chosen.validation.mse != linmod.select("y", data, method="lasso").validation.mse


def test_intervals_cover_new_rows_without_folds_being_asked_for():
    model, new = linmod.fit("y", gaussian(1000, 200), penalty=0.01), gaussian(4000, 200, seed=1)
    table = model.predict_interval(new)
    assert (
        0.93
        < np.mean((table["lower"].to_numpy() < new["y"]) & (new["y"] < table["upper"].to_numpy()))
        < 0.97
    )
    assert model.validation is None


def test_confirm_refits_the_surviving_terms_by_least_squares():
    train, test = SEATS.head(200), SEATS.tail(200)
    chosen = linmod.select("Sales", train, method="lasso", penalties=[0.5], test=test, confirm=True)
    want = linmod.fit(f"Sales ~ {' + '.join(chosen.chosen_terms)}", test)
    assert len(chosen.chosen_terms) < 10
    assert chosen.confirmed.coefficients.equals(want.coefficients)


@pytest.mark.parametrize("method", ["lasso", "ridge"])
@pytest.mark.parametrize(
    ("formula", "data"),
    [
        ("y ~ 1", {"y": [1.0, 2, 6]}),
        ("y ~ x", {"y": [3.0] * 12, "x": list(range(12))}),
        ("y ~ x", {"y": [2.0, 4] * 6, "x": [0.1] * 12}),
        ("y ~ x", {"y": [3.0], "x": [1]}),
    ],
)
def test_with_nothing_to_learn_it_predicts_the_mean(formula, data, method):
    chosen = linmod.select(formula, data, method=method)
    assert chosen.model.predict(data) == pytest.approx(3.0)
    assert "penalty" in str(chosen)
    json.dumps(chosen.to_dict(), allow_nan=False)


def test_there_are_no_p_values():
    model = linmod.fit("Sales", SEATS, penalty=0.1)
    assert model.coefficients["p_value"].is_null().all()
    assert (model.aic, model.f_p_value, model.adj_r_squared) == (None, None, None)
    assert model.r_squared == pytest.approx(
        1 - np.var(model.residuals(SEATS)) / SEATS["Sales"].var(0)
    )
    assert_holds(refusal(model.predict_interval, SEATS, "confidence"), "prediction")
    assert_holds(refusal(model.anova), "without a penalty")


@pytest.mark.parametrize(
    ("call", "options", "word"),
    [
        (linmod.fit, {"penalty": -1}, "penalty"),
        (linmod.fit, {"penalty": "1"}, "penalty"),
        (linmod.fit, {"penalty": 1, "l1_ratio": 2}, "l1_ratio"),
        (linmod.fit, {"l1_ratio": 0.5}, "penalty=0.1"),
        (linmod.fit, {"penalty": 1, "se": "HC3"}, "se="),
        (linmod.fit, {"penalty": 1, "cluster": "Age"}, 'unit="Age"'),
        (linmod.select, {"penalties": [1]}, "lasso"),
        (linmod.select, {"enter": 0.01}, "enter="),
        (linmod.select, {"by": "aic", "remove": 0.2}, "remove="),
        (linmod.select, {"method": "lasso", "by": "aic"}, "by="),
        (linmod.select, {"method": "ridge", "remove": 0.2}, "remove="),
        (linmod.select, {"method": "lasso", "l1_ratio": 0.5}, "elastic_net"),
        (linmod.select, {"method": "lasso", "penalties": []}, "list"),
        (linmod.select, {"method": "lasso", "penalties": [1, float("nan")]}, "nan"),
        (linmod.select, {"method": "lasso", "folds": "loo"}, "folds=10"),
    ],
)
def test_options_that_cannot_be_honoured_are_refused(call, options, word):
    assert_holds(refusal(call, "Sales ~ Price", SEATS, **options), word)


def test_the_advice_at_the_end_of_a_path_lowers_the_error():
    first = linmod.select("Sales", SEATS, method="lasso", penalties=[2, 1])
    advised = json.loads(first.notes[0].split("penalties=")[1].rstrip("."))
    better = linmod.select("Sales", SEATS, method="lasso", penalties=advised)
    assert better.validation.mse < first.validation.mse / 2


@pytest.mark.slow
def test_flags():
    def run(command, *flags):
        words = [sys.executable, "-m", "linmod", command, "Sales", CARSEATS, "--json", *flags]
        return json.loads(subprocess.run(words, capture_output=True, check=True).stdout)

    chosen = run("select", "--method", "elastic_net", "--l1-ratio", "0.3", "--penalties", "1,0.1")
    fitted = run("fit", "--penalty", "0.1", "--l1-ratio", "0.3")
    assert (chosen["penalty"], chosen["l1_ratio"]) == (0.1, 0.3)
    assert fitted["coefficients"] == chosen["model"]["coefficients"]


def test_confidence_bounds_in_original_units_are_smeared_as_the_estimate_is():
    model = linmod.fit("log(Sales + 1) ~ Price", SEATS)
    table, smear = (
        model.predict_table(SEATS, interval="confidence"),
        np.exp(model.residuals(SEATS)).mean(),
    )
    for end in ("lower", "upper"):
        assert table[f"{end}_original"].to_numpy() == pytest.approx(
            np.exp(table[end].to_numpy()) * smear - 1
        )


def test_a_new_row_of_weight_zero_is_told_why_it_has_no_interval():
    model = linmod.fit("Sales ~ Price", SEATS, weights="Age")
    table = model.predict_table({"Price": [100, 100], "Age": [0, 30]}, interval="prediction")
    assert table["fit"][0] == table["fit"][1]
    assert table["lower"].is_null().to_list() == [True, False]
    assert "weight is 0" in table["reason"][0]
    assert table["reason"][1] is None


def test_a_wide_search_prints_a_page_and_all_of_it_on_request():
    data = gaussian(60, 300, effects=3.0 * (np.arange(300) < 3))
    chosen = linmod.select("y", data, method="elastic_net", folds=3)
    printed = str(chosen)
    assert len(printed.splitlines()) < 80
    assert_holds(printed[: printed.index("Selected model")], "x0", "Validated RMSE", "the mean")
    assert "survived every fold" in " ".join(printed.split())
    assert set(data) - {"y"} <= set(re.findall(r"x\d+", str(chosen.summary(details=True))))


@pytest.mark.slow
def test_past_the_limit_on_columns_memory_follows_the_rows():
    data = gaussian(30, 6000, effects=5.0 * (np.arange(6000) < 1))
    tracemalloc.start()
    try:
        model = linmod.fit("y", data, penalty=0.5, l1_ratio=0.3)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 6000**2 * 8 / 2
    assert_optimal(model, data, np.array([data[f"x{index}"] for index in range(6000)]), 0.5, 0.3)


def test_a_model_needs_and_keeps_only_the_terms_that_survive(tmp_path):
    data = gaussian(90, 3, effects=np.array([0.0, 5, 0]))
    data["name"] = [f"PATIENT{row % 9}" for row in range(90)]
    model = linmod.select("y", data, method="lasso", penalties=[1, 2]).model
    model.save(tmp_path / "m.json")
    loaded = linmod.load(tmp_path / "m.json")
    assert loaded.coefficients.equals(model.coefficients)
    assert model.coefficients["name"].to_list() == ["(Intercept)", "x0", "x1", "x2", "name"]
    assert (estimates(model) != 0).tolist() == [True, False, True, False, False]
    assert loaded.predict({"x1": [1.0]}) == pytest.approx(estimates(model).sum())
    assert loaded.predict({"x1": [1.0], "x0": [None], "name": ["new"]}) == loaded.predict(
        {"x1": [1.0]}
    )
    assert "PATIENT" not in (tmp_path / "m.json").read_text()
    assert "x0" not in model.to_sql("t").split("SELECT", 1)[1]


def test_the_order_of_summing_does_not_show_where_columns_all_but_repeat():
    data = gaussian(600, 1) | {"year": np.linspace(2000, 2020, 600).round()}
    data["y"] += 0.01 * (data["year"] - 2010) ** 3

    def fitted():
        formula = "y ~ x0 + year + I(year^2) + I(year^3)"
        return (
            linmod.fit(formula, data, penalty=1e-9, l1_ratio=0).coefficients["estimate"].to_numpy()
        )

    whole = fitted()
    with streaming(37):
        assert fitted() == pytest.approx(whole, rel=1e-12, abs=0)


@pytest.mark.parametrize(("rows", "columns"), [(100, 3), (40, 300)])
def test_the_lasso_leaves_out_a_later_copy_of_a_column(rows, columns):
    for seed in range(12):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(columns, rows))
        data = {f"x{at}": one for at, one in enumerate(x)}
        data["y"] = [2, 1, -1] @ x[:3] + rng.normal(size=rows)
        want = linmod.fit("y ~ .", data, penalty=0.1).coefficients["estimate"].to_list()
        copies = {"same": x[0], "turned": 5 - 3 * x[1]}
        got = linmod.fit("y ~ .", data | copies, penalty=0.1).coefficients["estimate"].to_list()
        assert got[-2:] == [0, 0]
        assert got[:-2] == pytest.approx(want, abs=1e-8)
