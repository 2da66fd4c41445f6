"""A query and a workbook predict as the model does, in the programs that they are written for."""

import re
import subprocess
import sys

import engines
import export_trials as trials
import numpy as np
import openpyxl
import polars as pl
import pytest
from export_trials import NEW, TRAINING
from helpers import ROOT, TEST, assert_holds, refusal

import linmod
from linmod.export.functions import REFUSED, RULES
from linmod.transforms import elementwise
from linmod.transforms.table import TRANSFORMS

LEVELS = [
    "=1+1",
    "{=1+1}",
    "it's",
    'say "no"',
    "a\\",
    "A\\",
    "100%",
    "*",
    "a?",
    "'; --",
    "東京",
    "01",
]
LEVELS += ["1", "two  spaces", "<r>x</r>", "line\nbreak"]
ODD_FORMULA = 'select ~ factor(`a "level"`) + `=x; --`'
ODD = pl.DataFrame(
    {
        'a "level"': LEVELS * 3,
        "=x; --": np.arange(3 * len(LEVELS)) % 7,
        "select": np.sqrt(np.arange(3 * len(LEVELS))),
    }
)


@pytest.fixture(scope="module")
def models():
    return trials.covering(RULES, least=30)


@pytest.fixture(scope="module")
def auto_models():
    found = trials.auto_models()
    assert [model.formula.split("~")[0][:3] for model in found] == ["y ", "log", "y "]
    assert found[-1].to_dict()["family"] == "binomial"
    assert all(any(":" in term for term in model.terms) for model in found)
    return found


def assert_agree(outcomes):
    outcomes = list(outcomes)
    assert outcomes
    assert {model.formula: wrong[0] for model, wrong in outcomes if wrong} == {}


YEARS = pl.DataFrame({"x": np.arange(1980, 2021), "y": np.cos(np.arange(41) / 9)})


def hard_cases():
    """Each model with its new rows."""
    yield linmod.fit("y ~ poly(x, 4)", YEARS), YEARS
    yield linmod.fit(ODD_FORMULA, ODD), ODD.with_columns(ODD[:, 0].scatter(0, "IT'S"))
    sparse = TRAINING.filter((pl.col("f") != "a") | ~pl.col("flag"))
    yield linmod.fit("y ~ f * flag + x + I(2 * x)", sparse), NEW
    yield linmod.fit("y ~ x + k", TRAINING.with_columns(k=pl.col("x") * 2)), NEW
    coded = NEW.with_columns(x=pl.col("x").replace(25.0, -999.0), f=pl.col("f").replace("new", "?"))
    yield linmod.fit("y ~ x + f", TRAINING, na=["-999", "?"], missing="indicate"), coded
    yield linmod.fit("log(y) ~ x + offset(z) | f + k", TRAINING, weights="w"), NEW
    crossed = ODD.with_columns(b=pl.Series([":", "x:"] * (ODD.height // 2)))
    yield linmod.fit('select ~ `=x; --` | factor(`a "level"`):b', crossed), crossed
    for path in (ROOT / "tests" / "saved").glob("*-v1.json"):
        yield linmod.load(path), pl.read_csv(TEST, null_values="NA", try_parse_dates=True)
    yield linmod.fit("log(y) ~ 1", TRAINING), NEW
    yield linmod.select("y ~ x + f + g", TRAINING, method="lasso", folds=None).model, NEW


def test_every_function_is_exported_or_refused():
    assert set(TRANSFORMS) <= {*RULES, *REFUSED}


@pytest.mark.slow
def test_random_formulas_in_a_database(database, models):
    assert_agree(trials.in_database(database, models, NEW))


@pytest.mark.slow
def test_the_trials_hold_gaps_and_hardly_any_model_that_lacks_ten_digits(models):
    gaps = np.mean([np.isnan(trials.expected(model, NEW)).mean() for model in models])
    assert 0.1 < gaps < 0.6
    assert sum(not trials.has_ten_digits(model, NEW) for model in models) <= 1


@pytest.mark.slow
def test_auto_in_a_database(database, auto_models):
    assert_agree(trials.in_database(database, auto_models, NEW))


@pytest.mark.slow
def test_hard_cases_in_a_database(database):
    for model, rows in hard_cases():
        database.store(rows)
        assert trials.disagreement(database.predict(model), trials.expected(model, rows)) == []


def test_terms_that_cancel_keep_six_digits_or_are_refused(database):
    database.store(YEARS)
    model = linmod.fit("y ~ poly(x, 4, raw = TRUE)", YEARS)
    assert trials.disagreement(database.predict(model), trials.expected(model, YEARS), 6) == []
    steeper = linmod.fit("y ~ poly(x, 5, raw = TRUE)", YEARS)
    assert_holds(refusal(steeper.to_sql, "t"), "cancel", "poly(x, 3)")


def test_the_last_step_of_a_query_reads_as_the_equation():
    query = linmod.fit("y ~ z + log(x)", TRAINING).to_sql("t")
    last = query.rsplit("SELECT", 1)[1].splitlines()[1:-1]
    assert len(last) == 3
    assert re.fullmatch(r" *[+-] [\d.e-]+ \* z_\d", last[1])


@pytest.mark.slow
def test_random_formulas_and_auto_in_libreoffice(tmp_path, models, auto_models):
    assert_agree(trials.in_workbooks(tmp_path, [*models, *auto_models], NEW[:30]))


@pytest.mark.slow
def test_hard_cases_in_libreoffice(tmp_path):
    cases = {tmp_path / f"{at}.xlsx": case for at, case in enumerate(hard_cases())}
    cases = {path: case for path, case in cases.items() if case[0].terms}
    for path, (model, rows) in cases.items():
        model.to_excel(path)
        engines.type_into(path, rows)
    for path, case in zip(engines.converted(list(cases), tmp_path), cases.values(), strict=True):
        assert trials.disagreement(engines.read_predictions(path), trials.expected(*case)) == []


@pytest.mark.slow
def test_a_workbook_is_live_as_soon_as_it_is_opened(tmp_path):
    linmod.fit("y ~ ns(x, 3) + poly(z, 2)", TRAINING).to_excel(tmp_path / "model.xlsx")
    (path,) = engines.converted([tmp_path / "model.xlsx"], tmp_path)
    cells = [cell.value for cell in openpyxl.load_workbook(path, data_only=True)["Predict"][7]]
    assert sum(isinstance(value, float) for value in cells[3:]) >= 3  # the hidden steps


@pytest.mark.slow
def test_formulas_are_within_what_excel_takes(tmp_path, models, auto_models):
    for model in [*(one for one in models if "with_tz" not in one.formula), *auto_models]:
        model.to_excel(tmp_path / "model.xlsx")
        for cell in openpyxl.load_workbook(tmp_path / "model.xlsx")["Predict"][engines.FIRST]:
            if cell.data_type == "f":
                assert len(cell.value) <= 8192
                assert np.cumsum([(c == "(") - (c == ")") for c in cell.value]).max() <= 64


def test_a_columns_own_type_and_collation_change_nothing(database):
    rows = pl.DataFrame({"k": [1, 3, 7, 100_000], "f": ["a", "A", "b", "B"], "x": [0.5, 1, 2, 8.0]})
    blind = {"sqlite": "TEXT COLLATE NOCASE", "duckdb": "TEXT COLLATE NOCASE"}
    types = {"k": "INTEGER", "x": "DECIMAL(4, 1)", "f": blind.get(database.dialect, "CHAR(5)")}
    model = linmod.fit("y ~ I(k / 2) + I(k * k * k) + log10(x) + f", TRAINING)
    database.store(rows, 'odd "table"', types)
    got = database.predict(model, 'odd "table"')
    assert np.isnan(got[:, 0]).tolist() == [False, True, False, True]
    assert trials.disagreement(got, trials.expected(model, rows)) == []


def test_a_table_without_a_column_is_an_error(database):
    database.store(NEW.drop("f"))
    with pytest.raises(Exception, match=r"t\.f|\"f\""):
        database.predict(linmod.fit("y ~ f", TRAINING))


def test_a_saved_model_and_a_search_export_the_same(tmp_path):
    chosen = linmod.select("log(y) ~ ns(x, 3) + f", TRAINING, folds=None)
    chosen.model.save(tmp_path / "model.json")
    assert linmod.load(tmp_path / "model.json").to_sql("t") == chosen.to_sql("t")
    assert_holds(chosen.to_sql("shop.sales"), '"shop"."sales"', 'AS "fit"', 'AS "fit_original"')


def test_the_workbook_has_the_table_a_list_and_text_as_text(tmp_path):
    model = linmod.fit(ODD_FORMULA, ODD)
    model.to_excel(tmp_path / "model.xlsx")
    book = openpyxl.load_workbook(tmp_path / "model.xlsx")
    table = list(book["Coefficients"].iter_rows(4, 3 + model.coefficients.height, values_only=True))
    for at, column in enumerate(["estimate", "std_error", "t_value", "p_value"], 1):
        assert [row[at] for row in table] == pytest.approx(model.coefficients[column], rel=1e-15)
    listed = book["Levels"]["A"][1:]
    assert sorted(cell.value for cell in listed) == sorted(LEVELS)
    rules = book["Predict"].data_validations.dataValidation
    assert [rule.formula1 for rule in rules if rule.type == "list"] == ["Levels!$A$2:$A$17"]
    formulas = [c for sheet in book for row in sheet for c in row if c.data_type == "f"]
    assert not [cell for cell in formulas if "1+1" in cell.value or "--" in cell.value]


@pytest.mark.parametrize(
    ("term", "words"),
    [
        ("tidy(f)", "tidy(f)"),
        ("hour(with_tz(stamp, 'Asia/Tokyo'))", "time zones"),
        ("log(lag(x))", "lag(x)"),
        ("diff(x) + z", "diff(x)"),
        ("x | f + f:flag", "do not connect"),
    ],
)
def test_what_cannot_be_exported_is_refused_by_name(term, words, tmp_path):
    model = linmod.fit(f"y ~ {term}", TRAINING.with_row_index("week"), time="week")
    assert_holds(refusal(model.to_sql, "t"), "cannot be exported", words)
    assert_holds(refusal(model.to_excel, tmp_path / "model.xlsx"), "cannot be exported", words)
    assert not list(tmp_path.iterdir())


def test_a_new_function_is_refused_until_it_has_a_translation(monkeypatch):
    monkeypatch.setitem(elementwise.FUNCTIONS, "cbrt", np.cbrt)
    monkeypatch.setitem(TRANSFORMS, "cbrt", elementwise.Elementwise)
    assert "cbrt() has no translation" in refusal(linmod.fit("y ~ cbrt(x)", TRAINING).to_sql, "t")


def test_slips_are_refused(tmp_path):
    book = tmp_path / "data.xlsx"
    TRAINING.select("y", "x").write_excel(book)
    model = linmod.fit("y ~ x", book)
    assert "is an input" in refusal(model.to_excel, book)
    assert ".xlsx" in refusal(model.to_excel, tmp_path / "model.csv")
    assert "sqlite, duckdb and postgres" in refusal(model.to_sql, "t", "oracle")
    assert "names no table" in refusal(model.to_sql, "shop.")
    assert "own column" in refusal(model.to_sql, "t", keep_columns="fit")


@pytest.mark.slow
def test_the_command(tmp_path):
    def run(*words):
        command = [sys.executable, "-m", "linmod", "export", "model.json", *words]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    model = linmod.fit("y ~ x + f", TRAINING)
    model.save(tmp_path / "model.json")
    printed = run("--sql", "postgres", "--table", "sales", "--keep-columns", "id").stdout
    assert printed == model.to_sql("sales", "postgres", keep_columns="id") + ";\n"
    assert run("-o", "model.xlsx").returncode == 0
    assert "Predict" in openpyxl.load_workbook(tmp_path / "model.xlsx")
    assert re.match("linmod: --sql needs the table", run("--sql", "duckdb").stderr)


def test_columns_that_differ_only_in_case_are_refused_where_they_would_merge():
    model = linmod.fit("y ~ x + X", {"y": [1, 3, 2, 7], "x": [1, 2, 3, 4], "X": [0, 5, 1, 2]})
    assert "only in case" in refusal(model.to_sql, "t", "duckdb")
    assert '"X"' in model.to_sql("t", "postgres")
