"""The functions of a formula with gaps, searches, samples, old files and other scripts."""

import json
from datetime import date, datetime

import numpy as np
import polars as pl
import pytest
from conftest import streaming
from helpers import ROOT, assert_holds, assert_matches, figures, gaussian, refusal
from test_functions import NEW, TRAIN

import linmod
from linmod.transforms import quantiles

ROWS = pl.read_csv(TRAIN, null_values="NA")
OLD = ROOT / "tests" / "saved" / "formulas"


def learned(model, folder):
    model.save(folder / "model.json")
    design = json.loads((folder / "model.json").read_text())["model"]["design"]
    return {entry["expression"]: entry["values"] for entry in design["learned"]}


def test_a_value_outside_the_breaks_or_levels_gets_a_reason():
    new = {"u": [1, 4, 12, None], "f": ["a", "b", "a", "a"]}
    for missing in ("drop", "indicate"):
        model = linmod.fit("y ~ cut(u, c(1, 5, 9))", ROWS, missing=missing)
        outside = "u is outside the breaks of cut(u, c(1, 5, 9))"
        reasons = model.predict_table(new)["reason"].to_list()
        assert reasons == [outside, None, outside, "u is missing"]
        assert model.n == (ROWS["u"] > 1).sum()
        assert_holds(str(model), f"Dropped {ROWS.height - model.n} of", "outside its breaks")
    model = linmod.fit('y ~ factor(f, levels = c("c", "a"))', ROWS)
    assert "f is outside the levels" in model.predict_table(new)["reason"][1]


def test_a_gap_and_a_value_outside_are_told_apart():
    model = linmod.fit("y ~ cut(gap, c(-1, 0, 1))", ROWS, missing="indicate")
    assert model.n == ROWS["gap"].is_between(-1, 1, closed="right").fill_null(True).sum()
    assert model.predict_table({"gap": [None, 7.0]})["fit"].is_null().to_list() == [False, True]


def test_rows_dropped_by_a_term_that_a_search_removed_are_found_again():
    model = linmod.select("y ~ log(z) + cut(v, c(-1, 0, 1))", ROWS, by="bic").model
    assert model.terms == ["log(z)"]
    assert model.diagnose(ROWS).n == model.n < ROWS.height


def test_a_spline_with_gaps_is_one_term_everywhere():
    data = gaussian(400, 2, effects=np.zeros(2)) | {"g": ["a", "b"] * 200}
    data["y"] += 3 * np.sin(data["x0"]) * np.tile([1, -1], 200)
    data["x0"][::7] = np.nan
    chosen = linmod.select("y ~ ns(x0, 3) * g + bs(x1, 4)", data, missing="indicate", by="bic")
    model = chosen.model
    assert (model.terms, model.n) == (["ns(x0, 3)", "g", "ns(x0, 3):g"], 400)
    assert [row["df"] for row in model.anova().to_dict()["terms"]] == [4, 1, 4]
    assert [row.term for row in model.diagnose(data).vif] == model.terms
    # The gaps have a mean of their own in each group, so the other rows fit as they do alone.
    alone = linmod.fit("y ~ ns(x0, 3) * g", data).predict_table(data)["fit"].to_numpy()
    known = ~np.isnan(data["x0"])
    assert model.predict(data)[known] == pytest.approx(alone[known])


@pytest.mark.slow
@pytest.mark.parametrize("formula", ["y ~ {f} * x + z", "y ~ 0 + {f} + {g} + x", "y ~ {f}:{g} + x"])
@pytest.mark.parametrize("method", ["backward", "best"])
def test_contrasts_change_no_search(formula, method):
    def searched(**factors):
        return linmod.select(formula.format(**factors), ROWS, method=method, by="aic")

    usual, summed = searched(f="f", g="g"), searched(f="C(f, Sum)", g="C(g, Helmert)")
    assert summed.model.predict(NEW) == pytest.approx(usual.model.predict(NEW))
    assert summed.validation.rmse == pytest.approx(usual.validation.rmse)


def test_contrasts_change_no_fold_that_lacks_a_level():
    data = gaussian(40, 1) | {"g": ["a", "b", "c"] * 13 + ["d"]}
    usual, summed = (linmod.cross_validate(f"y ~ x0 + {g}", data) for g in ("g", "C(g, Sum)"))
    assert summed.rmse == pytest.approx(usual.rmse)


def test_the_notes_say_what_contrasts_and_codes_mean():
    notes = " ".join(linmod.fit("y ~ C(f, Sum) + as.numeric(factor(g)) + year(date)", TRAIN).notes)
    assert_holds(notes, "less the mean of all the levels", "a, b and c", "p = 1 and q = 2")
    assert "Baselines" not in notes
    assert "since 1970" not in notes


def test_quantiles_of_too_many_rows_come_from_one_seeded_sample(monkeypatch, tmp_path):
    data, formula = gaussian(4000, 1), "y ~ ns(x0, 2) + I(x0 > median(x0)) + pmin(x0, max(x0) - 1)"
    exact = linmod.fit(formula, data)
    assert learned(exact, tmp_path)["median(x0)"]["values"] == [np.median(data["x0"])]
    assert "sample" not in str(exact)

    monkeypatch.setattr(quantiles, "MOST_VALUES", 1000)
    whole = linmod.fit(formula, data)
    with streaming(300):
        assert learned(linmod.fit(formula, data), tmp_path) == learned(whole, tmp_path)
    sampled = learned(whole, tmp_path)
    assert 0 < abs(sampled["median(x0)"]["values"][0] - np.median(data["x0"])) < 0.15
    assert sampled["max(x0)"] == {"values": [data["x0"].max()], "sampled": False}
    assert sampled["ns(x0, 2)"]["boundary"] == [data["x0"].min(), data["x0"].max()]
    assert_holds(str(linmod.load(tmp_path / "model.json")), "ns(x0, 2) come from a seeded sample")


@pytest.mark.slow
def test_a_cluster_learns_the_same(tmp_path):
    from test_cluster import started

    for part, rows in enumerate(ROWS.iter_slices(50)):
        rows.write_csv(tmp_path / f"{part}.csv")
    files = str(tmp_path / "*.csv")
    formula = "y ~ ns(x, 4) + cut(z, 2) + cut(u, c(1, 5, 9)) + interaction(f, g) + I(v > median(v))"
    with started(2) as client:
        remote = linmod.fit(formula, files, scheduler=client)
        curved = linmod.fit("y ~ x + log(z) + f", files).diagnose(files, scheduler=client)
    local = linmod.fit(formula, ROWS)
    assert learned(remote, tmp_path) == learned(local, tmp_path)
    assert_matches(figures(remote), figures(local))
    assert "ns(x, " in curved.findings[0].remedy


def test_declared_levels_keep_their_order_and_numbers():
    order = pl.Enum(["lo", "unused", "mid", "hi"])
    data = gaussian(12, 0) | {"g": pl.Series(["hi", "lo", "mid"] * 4, dtype=order), "h": [1, 2] * 6}
    levels = linmod.fit("y ~ interaction(g, h)", data).to_dict()["levels"]["interaction(g, h)"]
    assert levels == ["lo.1", "mid.1", "hi.1", "lo.2", "mid.2", "hi.2"]
    codes = linmod.fit("y ~ code", data | {"code": [4, 1, 3] * 4})
    assert_matches(figures(linmod.fit("y ~ as.numeric(g)", data)), figures(codes))


def test_dates_and_timestamps_mix():
    days, hours = np.arange(1, 13), np.arange(12) % 5
    data = gaussian(12, 0) | {
        "start": [date(2020, 1, 1)] * 12,
        "day": [date(2020, 1, day) for day in days],
        "at": [datetime(2020, 1, day, hour) for day, hour in zip(days, hours, strict=True)],
    }
    for term, values in {
        "I(at - day)": 3600 * hours,
        "I((at - start) - (day - start))": 3600 * hours,
        'I(day - "2020-01-01")': days - 1,
        "I(at > day)": hours > 0,
        'I(day %in% c("2020-01-02", "2020/1/5"))': np.isin(days, [2, 5]),
        'I(day %in% as.Date(c("2020-01-02", "2020-01-05")))': np.isin(days, [2, 5]),
    }.items():
        want = linmod.fit("y ~ x", data | {"x": values})
        assert_matches(figures(linmod.fit(f"y ~ {term}", data)), figures(want), at=term)


@pytest.mark.parametrize("name", ["आयु", "น้ำหนัก", "வயது", "می\u200cرود", "年齢", "größe"])
def test_a_name_in_any_script_needs_no_backticks(name):
    base = gaussian(20, 1)
    model = linmod.fit(f"y ~ {name} + I({name}^2)", {"y": base["y"], name: base["x0"]})
    assert model.terms == [name, f"I({name}^2)"]


def test_a_column_hides_a_constant_of_its_name(tmp_path):
    base = gaussian(20, 2)
    data = {"y": base["y"], "x": base["x0"], "pi": base["x1"], "Inf": np.arange(20)}
    model = linmod.fit("y ~ I(pi * x) + cut(Inf, c(-Inf, 9, Inf))", data)
    want = linmod.fit("y ~ I(x1 * x0) + I(n > 9)", base | {"n": data["Inf"]})
    model.save(tmp_path / "model.json")
    assert linmod.load(tmp_path / "model.json").predict(data) == pytest.approx(
        want.predict(base | {"n": data["Inf"]})
    )
    assert linmod.fit("log(abs(pi)) ~ x", data).n == 20


@pytest.mark.parametrize("name", ["coding", "shifted", "names", "dates"])
def test_formulas_of_format_1_keep_their_meaning(name, tmp_path):
    then = json.loads((OLD / "answers.json").read_text(encoding="utf-8"))[name]
    others = {"आयु": "u", "pi": "v", "Inf": "w", "True": "v"}
    rows = ROWS.with_columns(**others)
    linmod.load(OLD / f"{name}.json").save(tmp_path / "again.json")
    for model in map(linmod.load, (OLD / f"{name}.json", tmp_path / "again.json")):
        assert model.coefficients["name"].to_list() == then["names"]
        assert_matches(model.predict_table(rows.head(12))["fit"].to_list(), then["fit"], 1e-14)
        assert str(model.evaluate(rows))
        assert model.diagnose(rows).n == model.n


def test_a_response_less_a_constant_has_original_units():
    shifted = linmod.fit("log(y - 30) ~ x", ROWS).predict_table(NEW)["fit_original"]
    plain = linmod.fit("log(y) ~ x", ROWS.with_columns(pl.col("y") - 30)).predict_table(NEW)
    assert shifted.to_list() == pytest.approx((plain["fit_original"] + 30).to_list())


@pytest.mark.parametrize(
    "column",
    [["only", None] * 15, [None] * 30, [f"k{i}" if i % 15 else None for i in range(30)]],
    ids=["one level", "all gaps", "identifier"],
)
def test_a_column_that_is_left_out_drops_no_row(column):
    data = gaussian(30, 1) | {"g": ["a", "b"] * 15}  # one level, where the first column has a value
    model = linmod.fit("y ~ .", data | {"odd": column})
    assert list(model.to_dict()["left_out"]) == ["odd"]
    assert_matches(figures(model), figures(linmod.fit("y ~ .", data)))


def test_a_factor_with_one_level_in_the_rows_used_drops_no_row():
    data = gaussian(12, 1) | {"g": [None] * 3 + ["a"] * 8 + ["b"]}
    data["x0"][11] = np.nan
    assert linmod.fit("y ~ x0 + g", data).n == 11


def test_large_whole_numbers_are_exact(either_path):
    random = np.random.default_rng(0)
    x, d, noise = random.integers(-50, 50, (3, 200)).astype(float)
    small = {"y": 2 * x + noise // 25, "x": x, "d": d}
    large = small | {"y": small["y"] + 1e15, "x": x + 1e15, "end": x + d + 1e15}
    want, got = linmod.fit("y ~ x + d", small), linmod.fit("y ~ x + d + end", large)
    assert got.sigma == pytest.approx(want.sigma, rel=1e-9)
    slopes = got.coefficients["estimate"].to_list()[1:]
    assert slopes == [*map(pytest.approx, want.coefficients["estimate"][1:]), None]
    assert linmod.fit("end ~ x + d", large).sigma == 0
    assert got.predict_table(large)["reason"].null_count() == got.diagnose(large).n == 200


def test_weights_as_an_array_are_refused():
    data = gaussian(10, 1)
    for weights in (np.ones(10), [1.0] * 10, pl.Series(np.ones(10))):
        assert 'weights="w"' in refusal(linmod.fit, "y ~ x0", data, weights=weights)
    assert linmod.fit("y ~ x0", data | {"w": np.ones(10)}, weights="w").n == 10
