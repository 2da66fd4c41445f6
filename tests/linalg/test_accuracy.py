"""Hard data against exact rational arithmetic, and the rank rule."""

import math

import numpy as np
import polars as pl
import pytest
from helpers import Exact, assert_holds, gaussian, refusal
from scipy import stats
from small_partitions import small_partitions

import linmod
from linmod.estimators import problem

CUBIC = "y ~ year + I(year^2) + I(year^3)"


def years(rows):
    random = np.random.default_rng(1)
    year = np.sort(random.integers(1995, 2025, rows)).astype(float)
    t = year - 2010
    return {"year": year, "y": 50 + t + 0.1 * t**2 - 0.02 * t**3 + random.normal(size=rows)}


def powers(x, degree):
    """As R rounds them. On hard data the exact answer depends on their last bits."""
    return [np.float_power(x, power) for power in range(degree + 1)]


@pytest.mark.slow
def test_cubic_in_calendar_year_at_a_million_rows(tmp_path):
    data = years(10**6)
    pl.DataFrame(data).write_parquet(tmp_path / "years.parquet")
    exact = Exact(powers(data["year"], 3), data["y"])
    exact.check(linmod.fit(CUBIC, tmp_path / "years.parquet"), 1e-12)


@pytest.mark.slow
def test_a_minute_of_timestamps_at_a_million_rows(tmp_path):
    random = np.random.default_rng(2)
    t = 1.76e9 + np.sort(random.uniform(0, 60, 10**6))
    y = 20 + 0.25 * (t - 1.76e9) + random.normal(size=len(t))
    pl.DataFrame({"t": t, "y": y}).write_parquet(tmp_path / "minute.parquet")
    Exact(powers(t, 1), y).check(linmod.fit("y ~ t", tmp_path / "minute.parquet"), 1e-11)


def test_predictions_intervals_and_leverages_of_a_cubic_survive_saving(tmp_path, either_path):
    data = years(60)
    exact = Exact(powers(data["year"], 3), data["y"])
    linmod.fit(CUBIC, data).save(tmp_path / "model.json")
    model = linmod.load(tmp_path / "model.json")
    rows = np.transpose(powers(data["year"], 3))
    leverages = np.array([exact.leverage(row) for row in rows])
    table = model.predict_interval(data, kind="confidence")
    assert table["fit"].to_list() == pytest.approx([exact.predict(row) for row in rows], rel=1e-13)
    reach = stats.t.ppf(0.975, 56) * exact.sigma * np.sqrt(leverages)
    assert (table["upper"] - table["fit"]).to_numpy() == pytest.approx(reach, rel=1e-9)
    assert model.influence(data)["leverage"].to_numpy() == pytest.approx(leverages, rel=1e-9)


def test_every_step_of_a_search_on_hard_columns(either_path):
    data = years(80)
    data |= {name: values + 1e9 for name, values in gaussian(80, 3).items() if name != "y"}
    columns = dict(
        zip(["year", "I(year^2)", "I(year^3)"], powers(data["year"], 3)[1:], strict=True)
    )
    columns |= {name: data[name] for name in ("x0", "x1", "x2")}
    steps = linmod.select("y ~ " + " + ".join(columns), data, remove=0, folds=None).steps
    assert len(steps) == 6
    before = Exact([np.ones(80), *columns.values()], data["y"]).rss
    for step in steps:
        df = 79 - len(columns)
        del columns[step.term]
        after = Exact([np.ones(80), *columns.values()], data["y"]).rss
        assert step.f_value == pytest.approx(float((after - before) / before * df), rel=1e-8)
        before = after


def test_tenth_degree_polynomial_keeps_every_term(either_path):
    random = np.random.default_rng(3)
    x = random.uniform(-9, -3, 80)
    y = np.sin(x) + random.normal(0, 0.01, 80)
    model = linmod.fit("y ~ poly(x, 10, raw = TRUE)", {"x": x, "y": y})
    Exact(powers(x, 10), y).check(model, 1e-10)


@pytest.mark.parametrize("noise", [1e-3, 1e-7, 1e-11])
def test_nearly_perfect_fit(noise, either_path):
    data = gaussian(300, 3)
    columns = [np.ones(300), data["x0"], data["x1"]]
    data["y"] = 5 + 2 * data["x0"] - 3 * data["x1"] + noise * data["x2"]
    model, exact = linmod.fit("y ~ x0 + x1", data), Exact(columns, data["y"])
    exact.check(model, 1e-9)
    assert model.evaluate().train.rmse == pytest.approx(float(exact.rss / 300) ** 0.5, rel=1e-9)


def test_wide_factor_times_timestamps_with_wild_weights(either_path):
    random = np.random.default_rng(4)
    codes, t = np.arange(140) % 14, 1.7e9 + random.uniform(0, 600, 140)
    weights, y = 10.0 ** random.uniform(-6, 6, 140), random.normal(size=140)
    data = {"g": [f"g{code:02}" for code in codes], "t": t, "w": weights, "y": y}
    dummies = [(codes == level) * 1.0 for level in range(14)]
    exact = Exact([*dummies, *(dummy * t for dummy in dummies)], y, weights)
    exact.check(linmod.fit("y ~ 0 + g + g:t", data, weights="w"), 1e-9)


@pytest.fixture
def passes(monkeypatch):
    """Whether each pass was a precise one."""
    found, one_pass = [], problem.one_pass

    def watched(table, design, precise, *rest):
        found.append(precise)
        return one_pass(table, design, precise, *rest)

    monkeypatch.setattr(problem, "one_pass", watched)
    return found


def test_ordinary_data_takes_the_fast_path_and_keeps_ten_digits(passes):
    data = gaussian(30_000, 4)
    data["x0"], data["x1"] = 3e5 + 1e5 * data["x0"], 0.05 + 1e-3 * data["x1"]
    y, *columns = data.values()
    Exact([np.ones(30_000), *columns], y).check(linmod.fit("y", data), 1e-10)
    assert passes == [False]


@pytest.mark.parametrize("gap", [1e-3, 1e-6, 1e-8])
@pytest.mark.parametrize("rows", [60_000, 25_100])  # the last of these partitions is a short one
def test_a_column_that_nearly_repeats_two_keeps_its_digits_in_one_pass(gap, rows, passes):
    data = gaussian(50_500, 5)
    data["x0"] += 1e3
    data["x2"] = data["x0"] / 3 - data["x1"] + gap * data["x2"]
    y, *columns = data.values()
    with small_partitions(rows):
        table, exact = linmod.fit("y", data).coefficients, Exact([np.ones(50_500), *columns], y)
    misses = (table["estimate"].to_numpy() - exact.estimates) / exact.std_errors
    assert np.abs(misses).max() < 1e-12  # as for columns that are unrelated
    assert table["std_error"].to_list() == pytest.approx(exact.std_errors, rel=1e-14)
    assert passes == [False]


@pytest.mark.parametrize("intercept", ["", "0 + "])
def test_an_aliased_sum_of_many_rows_is_found_in_one_pass(intercept, passes):
    data = gaussian(60_000, 4) | {"w": 1.0 + np.arange(60_000) % 3}
    data["total"] = data["x0"] + 0.1 * data["x1"]
    model = linmod.fit(f"y ~ {intercept}x0 + x1 + total + x2 + x3", data, weights="w")
    assert passes == [False]
    assert model.to_dict()["aliased"] == {"total": "x0 + 0.1 * x1"}
    plain = linmod.fit(f"y ~ {intercept}x0 + x1 + x2 + x3", data, weights="w")
    for column in ("estimate", "std_error"):
        expected = plain.coefficients[column].to_list()
        assert model.coefficients[column].drop_nulls().to_list() == pytest.approx(expected, 1e-11)


@pytest.mark.parametrize("holds", [slice(0, 2000), slice(0, 30_000), slice(30_000, None)])
def test_a_relation_of_some_rows_alone_aliases_nothing(holds):
    data = gaussian(60_000, 4)
    data["x2"][holds] = (data["x0"] + data["x1"])[holds]
    y, *columns = data.values()
    with small_partitions(30_000):
        Exact([np.ones(60_000), *columns], y).check(linmod.fit("y", data), 1e-10)


@pytest.mark.parametrize(("intercept", "effect"), [("", 30), ("0 + ", 200)])
def test_a_wide_factor_whose_coefficients_need_refining(intercept, effect, passes):
    """The slope and the residuals are those of the rows less their levels' means."""
    random = np.random.default_rng(6)
    codes, x = np.arange(200_000) % 400, random.normal(size=200_000)
    y = effect * x + random.normal(size=len(x))
    model = linmod.fit(f"y ~ {intercept}x + factor(g)", {"y": y, "x": x, "g": codes})
    assert passes == [False, True]
    means = [np.array([math.fsum(one) for one in v.reshape(-1, 400).T]) / 500 for v in (x, y)]
    x, y = x - means[0][codes], y - means[1][codes]
    slope = math.fsum(x * y) / math.fsum(x * x)
    effects = means[1] - slope * means[0]
    effects[1:] -= effects[0] * (not intercept)
    estimates = dict(model.coefficients["name", "estimate"].rows())
    assert estimates.pop("x") == pytest.approx(slope, rel=1e-14)
    assert list(estimates.values()) == pytest.approx(effects, abs=1e-14)
    assert model.sigma**2 * 199_599 == pytest.approx(math.fsum((y - slope * x) ** 2), rel=1e-13)


def test_one_wild_value_does_not_spoil_the_other_folds(either_path):
    data = gaussian(60, 2) | {"fold": np.arange(60) % 3}
    data["x0"][0] = 999999999
    rows = np.array([np.ones(60), data["x0"], data["x1"]])
    for fold, got in enumerate(linmod.cross_validate("y", data, folds="fold").by_fold):
        held = data["fold"] == fold
        exact = Exact(rows[:, ~held], data["y"][~held])
        errors = data["y"][held] - [exact.predict(row) for row in rows[:, held].T]
        assert got.mse == pytest.approx(np.mean(errors**2), rel=1e-9)


def ledger(dtype=float):
    random = np.random.default_rng(5)
    gross, cost = random.uniform(7e4, 8e4, 40).round(2), random.uniform(6e4, 7e4, 40).round(2)
    data = {"gross": gross, "cost": cost, "net": (gross - cost).round(2)}
    return {name: x.astype(dtype) for name, x in data.items()} | gaussian(40, 1)


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_alias_in_decimal_is_found_and_named(dtype, either_path):
    model = linmod.fit("y ~ x0 + gross + cost + net", ledger(dtype))
    assert model.coefficients["estimate"].is_null().to_list() == [False] * 4 + [True]
    assert_holds(str(model), "net = gross - cost")


def test_alias_with_a_constant_is_named():
    data = gaussian(30, 2)
    data |= {"f": 32 + 1.8 * data["x0"], "five": np.full(30, 5.0), "none": np.zeros(30)}
    aliased = linmod.fit("y", data).to_dict()["aliased"]
    assert aliased == {"f": "32 + 1.8 * x0", "five": "5", "none": "0"}


def test_a_computed_column_carries_the_noise_of_its_inputs(either_path):
    random = np.random.default_rng(6)
    start, duration = (1.7e9 + random.uniform(0, 1e5, 30)).round(3), random.uniform(1, 900, 30)
    data = gaussian(30, 0) | {"start": start, "end": start + duration, "duration": duration}
    for formula in ("y ~ duration + I(end - start)", "y ~ start + end + duration"):
        assert linmod.fit(formula, data).coefficients["estimate"].null_count() == 1


def test_whole_numbers_in_float32_are_exact():
    data = years(40)
    single = {**data, "year": data["year"].astype(np.float32)}
    Exact(powers(data["year"], 3), data["y"]).check(linmod.fit(CUBIC, single), 1e-12)


def test_a_row_that_breaks_an_alias_gets_no_prediction():
    model = linmod.fit("y ~ gross + cost + net", ledger())
    new = {"gross": [75000.1, 75000.1], "cost": [65000.3] * 2, "net": [9999.8, 9999.81]}
    table = model.predict_table(new)
    assert table["fit"].is_null().to_list() == [False, True]
    assert "combination" in table["reason"][1]


def test_whole_numbers_do_not_overflow():
    a = np.arange(1, 21, dtype=np.int32) * 50_000
    y = gaussian(20, 0)["y"]
    model = linmod.fit("y ~ I(a * b)", {"a": a, "b": a[::-1].copy() + 7 * a, "y": y})
    Exact([np.ones(20), a * (a[::-1] + 7.0 * a)], y).check(model, 1e-13)


@pytest.mark.parametrize("size", [1e200, 1e-200])
def test_sizes_that_cannot_be_squared_are_refused(size):
    data = gaussian(20, 1)
    assert "x0" in refusal(linmod.fit, "y", {**data, "x0": data["x0"] * size})
    assert "x0^2" in refusal(linmod.fit, "y ~ I(x0^2)", {**data, "x0": data["x0"] * size**0.5})


@pytest.mark.parametrize("typo", [99999.0, 999999999.0])
def test_a_leverage_just_below_one_is_not_one(typo, either_path):
    data = gaussian(30, 1, effects=np.ones(1))
    data["x0"][3] = typo
    rows, errors, changes = np.array([np.ones(30), data["x0"]]), [], []
    whole = Exact(rows, data["y"])
    for index in range(30):
        others = Exact(np.delete(rows, index, 1), np.delete(data["y"], index))
        errors.append(data["y"][index] - others.predict(rows[:, index]))
        changes.append(float(whole.beta[1] - others.beta[1]))
    loo = linmod.cross_validate("y", data, folds="loo")
    assert loo.mse == pytest.approx(np.mean(np.square(errors)), rel=1e-6)
    # HC3 is the root of the summed squared changes on leaving each row out.
    got = linmod.fit("y", data, se="HC3").coefficients["std_error"][1]
    assert got == pytest.approx(np.linalg.norm(changes), rel=1e-6)
    assert linmod.fit("y", data).diagnose(data).findings[0].check == "influence"


def test_powers_and_products_of_float32_columns_are_not_aliased():
    base = gaussian(200, 2)
    single = {name: (40.7 + base[name] / 100).astype(np.float32) for name in base}
    x, z, y = (single[name].astype(float) for name in ("x0", "x1", "y"))
    exact = Exact([np.ones(200), x, z, x**2, x * z], y)
    exact.check(linmod.fit("y ~ x0 * x1 + I(x0^2)", single), 1e-10)
