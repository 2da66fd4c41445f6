"""A cell is read in the one way that is reasonable, and a label stays the text that it was."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import assert_holds, refusal

import linmod

Y = np.sin(np.arange(24.0)).round(3)


def first_values(cells, **options):
    return list(linmod.describe({"x": cells}, **options).columns[0].first)


def levels(formula, data, **options):
    return next(iter(linmod.fit(formula, data, **options).to_dict()["levels"].values()))


@pytest.mark.parametrize(
    ("cells", "want"),
    [
        (["2019-01", "2019/12", "2019M3", "07/2019"], ["2019-01", "2019-12", "2019-03", "2019-07"]),
        (["1981 Q1", "1981Q2", "1981-q3", "Q4 1981"], ["1981-01", "1981-04", "1981-07", "1981-10"]),
        (["1960 Jan", "Feb 1960", "March, 1960"], ["1960-01", "1960-02", "1960-03"]),
        (pd.period_range("2020Q4", periods=2, freq="Q"), ["2020-10", "2021-01"]),
    ],
)
def test_months_and_quarters_are_their_first_days(cells, want):
    assert first_values(cells) == [f"{month}-01" for month in want]


@pytest.mark.parametrize(
    ("cells", "want"),
    [
        (["08:15", "9:00", "23:59"], [29_700, 32_400, 86_340]),
        (["12:30 am", "1:05 PM"], [1800, 47_100]),
        (["0:00:01.5", "31:00:00"], [1.5, 111_600]),
        (["10 kg", "2.5kg", "0"], [10, 2.5, 0]),
        (["1 month", "36 months"], [1, 36]),
        ([Decimal("1.5"), None, Decimal("1e30"), Decimal("NaN")], [1.5, None, 1e30, None]),
        ([datetime.timedelta(2), datetime.time(0, 1), None], [172_800, 60, None]),
        ([np.timedelta64(3 * 10**9, "ns"), pd.Timedelta(seconds=4), pd.NaT], [3, 4, None]),
        ([b"1.5", b"2"], [1.5, 2]),
    ],
)
def test_numbers_in_other_guises(cells, want):
    assert first_values(cells) == want


@pytest.mark.parametrize(
    "labels",
    [
        ["50-", "55-", "60-"],
        ["0.5-", "1.5-"],
        ["0", "1", "2", "3+"],
        ["1", "2", "3", "4", "5", "6 or more"],
        ["2008-09", "2009-10", "2010-11"],
        ["2010-11", "2011-12", "2012-13"],
        ["1:10", "1:20", "1:40"],
        ["10.1.2", "11.3.1", "12.4.1"],
        ["1960s", "1970s"],
        ["10 mg", "20 mg", "placebo"],
        ["1 day", "1 week", "2 weeks"],
    ],
)
def test_labels_that_look_like_numbers_or_dates(labels):
    assert levels("y ~ x", {"y": Y, "x": (labels * 12)[:24]}) == labels


@pytest.mark.parametrize(
    ("cells", "want"),
    [
        (["1.1", "1.10", "1.2"], None),
        (["9", "250.0", "250.00"], None),
        (["007", "010", "02134"], None),
        ([str(1234567890123456700 + n) for n in range(3)], None),
        (["10%", "20%", "30%"], None),
        (["2019-01", "2019-02", "2019-03"], None),
        (["2.50", "10.0", "100"], ["2.5", "10", "100"]),
    ],
)
def test_factor_keeps_cells_apart(cells, want, tmp_path, either_path):
    path = tmp_path / "a.csv"
    pl.DataFrame({"y": Y, "x": np.repeat(cells, 8)}).write_csv(path)
    model = linmod.fit("y ~ factor(x)", path)
    assert list(model.to_dict()["levels"].values()) == [want or cells]
    np.testing.assert_allclose(model.predict(path)[::8], Y.reshape(3, 8).mean(axis=1))
    assert len(linmod.cross_validate("y ~ 1", path, folds="x").to_dict()["by_fold"]) == 3


def test_long_ids_stay_apart_in_typed_columns():
    ids = [1234567890123456700 + n % 3 for n in range(23)]
    for cells in ([*ids, None], pd.array([*ids, None], "Int64"), pl.Series([*ids, None])):
        assert levels("y ~ factor(x)", {"y": Y, "x": cells}) == list(map(str, ids[:3]))


def test_two_digit_years():
    assert first_values(["01/13/69", "01/13/05"], date_format="%m/%d/%y") == [
        "1969-01-13",
        "2005-01-13",
    ]
    assert first_values(["01/13/45"], date_format="%m/%d/%y", century=1900) == ["1945-01-13"]
    assert "century" in refusal(linmod.fit, "t ~ 1", {"t": ["01/13/65"]}, date_format="%m/%d/%y")
    assert first_values([20240131], date_format="%Y%m%d") == ["2024-01-31"]


def test_one_cell_never_outvotes_a_column(tmp_path, either_path):
    path = tmp_path / "a.csv"
    for row in (3, 150):
        cells = [f"1.{101 + n}" for n in range(200)]
        cells[row - 2] = "4,5"
        pl.DataFrame({"y": np.arange(200) % 7, "x": cells}).write_csv(path)
        assert_holds(refusal(linmod.fit, "y", path), f"'4,5' in row {row} ", "thousands")


def test_each_file_has_its_own_notation(tmp_path):
    (tmp_path / "a.csv").write_text("x,t\n1.125,01/13/1970\n2.250,01/02/1970\n")
    (tmp_path / "b.csv").write_text("x;t\n3,5;13/01/1970\n4,25;01/02/1970\n1.000;01/01/1970\n")
    for name, total in (("x", 1011.125), ("t", 12 + 1 + 12 + 31)):
        mean = linmod.fit(f"{name} ~ 1", tmp_path).coefficients["estimate"][0]
        assert mean == pytest.approx(total / 5)


def test_one_column_with_decimal_commas(tmp_path):
    (tmp_path / "a.csv").write_text("y\n1,5\n2,25\n3\n-0,75\n")
    assert linmod.fit("y ~ 1", tmp_path / "a.csv").coefficients["estimate"][0] == 1.5


@pytest.mark.parametrize(
    ("trained", "new", "value"),
    [
        ("{}%", "10", None),
        ("{}%", "0.9", None),
        ("{}%", "0.1", 10),
        ("{}", "10%", None),
        ("0.{:02}", "10%", 10),
        ("${}", "€10", None),
        ("${}", "10", 10),
        ("{} kg", "10 lb", None),
        ("{} kg", "10kg", 10),
    ],
)
def test_a_model_remembers_units(trained, new, value, tmp_path):
    data = {"y": np.arange(24) * 2.0, "x": [trained.format(n) for n in range(24)]}
    linmod.fit("y", data).save(tmp_path / "model.json")
    model = linmod.load(tmp_path / "model.json")
    if value is None:
        assert "as it was in training" in refusal(model.predict, {"x": [new]})
    else:
        assert model.predict({"x": [new]})[0] == pytest.approx(2 * value)


@pytest.mark.parametrize(
    ("values", "code"),
    [
        ([1, 2, 3, 4, 5], 99),
        ([1, 2, 3, 4, 5, 98], 99),
        ([0, 1], -9),
        ([2, 150, 400, 900, 1400], -200),
        ([-4.5, 3, 20, 31, -888], -999),
        ([1950, 1960, 1971, 1980, 1999], -1),
    ],
)
def test_a_likely_code_for_missing_is_refused(values, code, either_path):
    data = {"y": Y, "x": [*(values * 12)[:21], code, code, values[0]]}
    assert_holds(refusal(linmod.fit, "y", data), f"{code} in 2 rows", "row 22", f'na="{code}"')


@pytest.mark.parametrize(
    "values",
    [
        [0, 0, 1000, 1001, 1002, 1003, 1004, 1005],
        [99, 99, 18, 30, 45, 60, 80, 95],
        [-1, -1, 0, 1, 2, 3, 4, 5],
        [0, 999],
        [0, 1, 10, 100, 1000],
        [-999, *range(23)],
    ],
)
def test_zeros_caps_floors_and_lone_values_are_no_codes(values):
    assert linmod.fit("y", {"y": Y, "x": (values * 12)[:24]}).n == 24


def test_new_rows_are_checked_for_codes_that_training_did_not_have():
    model = linmod.fit("y", {"y": Y, "x": np.arange(24) * 5})
    assert len(model.predict({"x": [1, 2, 3, 99, 99]})) == 5
    assert "999" in refusal(model.predict, {"x": [1, 2, 3, 999, 999]})


def test_a_code_is_matched_in_float32():
    x = np.float32([*Y[:21], 99.9, 99.9, 99.9])
    for cells in (x, x.astype(float)):
        assert 'na="99.9"' in refusal(linmod.fit, "y", {"y": Y, "x": cells})
        assert linmod.fit("y", {"y": Y, "x": cells}, na="99.9").n == 21


@pytest.mark.parametrize("spell", [float, str, "{:.15g}".format, "{:.9g}".format, "{:.7g}".format])
def test_a_column_that_was_rounded_to_float32_is_aliased(spell):
    count = np.arange(24.0) ** 2 % 47
    data = {"y": Y, "count": count, "share": [spell(x) for x in np.float32(count / 21)]}
    assert linmod.fit("y", data).coefficients["estimate"].is_null().to_list() == [0, 0, 1]


def test_exact_columns_that_differ_a_little_are_not_aliased():
    cents = 80_000 + np.arange(24) * 1.25
    fine = 1 + np.arange(24) / 7
    for a, b in ((cents, cents + (Y > 0) / 100), (fine, fine + Y * 1e-8)):
        assert linmod.fit("y", {"y": Y[::-1], "a": a, "b": b}).df_residual == 21


def test_totals_of_columns_with_both_signs():
    x = np.cos(np.arange(24.0)).round(3)
    data = {"y": [*Y, Y.sum()], "x": [*x, x.sum()]}
    assert_holds(refusal(linmod.fit, "y", data), "totals row", "row 25")


def test_a_label_in_an_unused_column_marks_a_row_of_means(tmp_path):
    x = np.arange(24) + 0.25
    frame = pl.DataFrame({"y": [*Y, Y.mean()], "x": [*x, x.mean()], "name": [*"ab" * 12, "Mean"]})
    frame.write_parquet(tmp_path / "a.parquet")
    for data in (frame, frame.to_pandas(), frame.to_arrow(), tmp_path / "a.parquet"):
        assert "'Mean'" in refusal(linmod.fit, "y ~ x", data)
    assert (
        linmod.fit("y ~ x", frame[:24].with_columns(name=pl.Series([*"a" * 23, "Total"]))).n == 24
    )


@pytest.mark.parametrize("last", ["Dusk: Part Two,1,PG", "Dusk: Part Two,,PG", "Dusk: Part Two,,"])
def test_a_last_row_that_reads_like_a_footnote_is_predicted(last, tmp_path):
    (tmp_path / "a.csv").write_text(f"title,x,rating\nNorth,1,R\nSouth,2,PG\n{last}\n")
    assert len(linmod.fit("y", {"y": Y, "x": np.arange(24)}).predict(tmp_path / "a.csv")) == 3


def test_a_code_for_missing_among_percentages():
    shares = np.arange(24) + 10
    data = {"y": Y, "x": ["-999%" if row % 6 == 0 else f"{x}%" for row, x in enumerate(shares)]}
    assert 'na="-999"' in refusal(linmod.fit, "y ~ x", data)
    kept = np.arange(24) % 6 > 0
    slope = linmod.fit("y ~ x", data, na="-999").coefficients["estimate"][1]
    assert slope == pytest.approx(np.polyfit(shares[kept] / 100, Y[kept], 1)[0])
    assert linmod.fit("y ~ x", data, not_na="-999").n == 24


def test_a_file_that_writes_whole_labels_as_floats_adds_no_levels(tmp_path):
    codes = np.arange(24) % 4
    pl.DataFrame({"y": Y, "k": codes}).write_csv(tmp_path / "a.csv")
    pl.DataFrame({"y": Y, "k": codes * 1.0}).write_csv(tmp_path / "b.csv")
    assert linmod.fit("y ~ factor(k)", tmp_path).df_residual == 48 - 4


def test_hours_are_not_taken_for_the_seconds_of_a_clock():
    hours = np.arange(24) % 8 + 8
    model = linmod.fit("y ~ x", {"y": Y, "x": [f"{hour:02}:00" for hour in hours]})
    assert "learned it in h:mm" in refusal(model.predict, {"x": [10]})
    assert model.predict({"x": [datetime.time(10)]}) == model.predict({"x": ["10:00"]})
    bare = linmod.fit("y ~ x", {"y": Y, "x": hours})
    assert "bare numbers" in refusal(bare.predict, {"x": ["08:15"]})


@pytest.mark.parametrize("last", [(14.0, 30.0), (3.5, 7.5)])
@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + g", "y ~ g + x + shop"])
@pytest.mark.parametrize("table", [dict, pl.DataFrame])
def test_a_row_that_is_called_both_total_and_mean_may_be_either(table, formula, last):
    rows = {"shop": [*"abcd", "Total"], "g": [*"uvuv", "Mean"]}
    rows |= {"x": [1.0, 2, 4, 7, last[0]], "y": [2.0, 5, 7, 16, last[1]]}
    assert_holds(refusal(linmod.fit, formula, table(rows)), "totals row", "row 5", "'Mean, Total'")
