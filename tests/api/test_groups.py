"""fit_each: every group's model is what `fit` gives for that group's rows alone."""

import json
import pickle

import numpy as np
import polars as pl
import pytest
from conftest import streaming
from helpers import ROOT, assert_holds, assert_matches, figures, refusal

import linmod
from linmod.cli.running import run

FILE = str(ROOT / "tests" / "reference" / "panel.csv")
PANEL = pl.read_csv(FILE).with_columns(z=pl.when(pl.col("z") < 3).then("z"))


def assert_each_is_its_own_fit(formula, data, by, **options):
    each = linmod.fit_each(formula, data, by=by, **options)
    for entry, values in zip(each.groups, each.to_dict()["groups"], strict=True):
        if not entry["reason"]:
            rows = data.filter(pl.col(by).cast(pl.String) == entry["group"]).drop(by)
            want = linmod.fit(formula, rows, **options)
            assert_matches(want.to_dict(), values["model"], 1e-9, entry["group"])
            assert_matches(figures(entry["model"]), figures(want))
    return each


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ x * kind + z", {}),
        ("y ~ 0 + x + offset(z)", {"weights": "w"}),
        ("y ~ 0 + kind + x", {"se": "HC2"}),
        *[("y ~ x + z", {"weights": "w", "se": f"HC{kind}"}) for kind in range(4)],
        ("y ~ 1", {}),
        ("y ~ x + owner", {}),
        ("y ~ x + C(owner, Sum)", {}),
        ("y ~ x + I(2 * x) + z", {}),
        ("y ~ year + I(year^2) + I(year^3)", {}),
        ("y ~ poly(x, 2) + z", {"missing": "indicate"}),
        ("y ~ x + z | year", {"cluster": "firm"}),
        ("y ~ lag(x)", {"time": "year", "unit": "firm", "se": "HAC"}),
    ],
)
def test_each_group_is_its_own_fit(formula, options):
    each = assert_each_is_its_own_fit(
        formula, PANEL.filter(pl.col("region") < 4), "region", **options
    )
    assert each.fits["reason"].null_count() == 4


@pytest.mark.slow
def test_groups_stand_in_order_of_number_and_lags_stay_within_each():
    each = assert_each_is_its_own_fit(
        "y ~ lag(x)", PANEL.filter(pl.col("firm") < 12), "firm", time="year"
    )
    assert each.fits["group"].to_list() == [str(firm) for firm in range(1, 12)]


def test_a_group_that_cannot_be_fitted_stops_no_other():
    data = PANEL.with_columns(
        w=pl.when((pl.col("firm") == 7) & (pl.col("x") > 0)).then(0).otherwise(pl.col("x").exp()),
        y=pl.when(pl.col("firm") != 9).then("y"),
        firm=pl.when(pl.col("firm") != 1).then("firm"),
    )
    each = linmod.fit_each("y ~ log(w)", data, by="firm")
    reasons = {one["group"]: one["reason"] for one in each.groups if one["model"] is None}
    assert list(reasons) == ["7", "9", *map(str, range(41, 47))]
    first = data.with_row_index(offset=1).filter(w=0)["index"][0]
    assert_holds(reasons["7"], "log(w)", f"row {first}")
    assert "degrees of freedom" in reasons["41"]
    assert each.coefficients.height == 2 * 37
    assert_holds(" ".join(str(each).split()), "No model for firm 9", "with no firm", "37 of 45")
    assert "No group could be fitted" in refusal(linmod.fit_each, "kind ~ x", PANEL, by="region")


def test_a_term_that_is_not_identified_has_no_figures():
    data = PANEL.filter(pl.col("region") < 2)
    each = linmod.fit_each("y ~ founded + x + factor(firm)", data, by="region")
    assert each.coefficients.filter(name="founded")["p_value"].to_list() == [None, None]
    assert "not identified" in " ".join(each.notes)


def test_files_and_the_order_of_rows_change_nothing(tmp_path):
    PANEL[:100].write_csv(tmp_path / "b.csv")
    PANEL[100:].write_csv(tmp_path / "a.csv")
    with streaming(100):
        read = linmod.fit_each("y ~ x + z", tmp_path / "*.csv", by="region")
    want = linmod.fit_each("y ~ x + z", PANEL.sort("region"), by="region")
    assert_matches(read.to_dict(), want.to_dict(), 1e-10)


def test_a_groups_model_is_a_model_like_any_other(tmp_path):
    model = linmod.fit_each("y ~ .", PANEL["y", "x", "kind"], by="kind").groups[1]["model"]
    rows = PANEL.filter(kind="q")
    assert isinstance(model, linmod.Model)
    assert pickle.loads(pickle.dumps(model)).terms == ["x"]
    model.save(tmp_path / "m.json")
    assert np.array_equal(linmod.load(tmp_path / "m.json").predict(rows), model.predict(rows))
    assert model.diagnose(rows).to_dict() != {}


def test_the_command(capsys):
    assert run(["fit", "y ~ x", FILE, "--by", "kind", "--json", "--strict"]) == 0
    assert (
        json.loads(capsys.readouterr().out) == linmod.fit_each("y ~ x", FILE, by="kind").to_dict()
    )
    assert run(["fit", "y ~ x", FILE, "--by", "firm", "--strict"]) == 1
    assert run(["fit", "y ~ x", FILE, "--by", "firm", "--holdout", "0.3"]) == 2
    assert "takes no --holdout" in capsys.readouterr().err


def test_the_flag_for_clusters_is_given_twice(capsys):
    assert run(["fit", "y ~ x", FILE, "--cluster", "firm", "--cluster", "year", "--json"]) == 0
    want = linmod.fit("y ~ x", FILE, cluster=["firm", "year"])
    assert json.loads(capsys.readouterr().out) == want.to_dict()
