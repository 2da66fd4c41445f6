"""What could be read two ways is refused, and the advice gives the right result when typed."""

import ast
import datetime
import json
import re
import shlex

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from helpers import assert_holds, refusal

import linmod
from linmod.cli.running import run

X = np.arange(1.0, 21)
Y = (3 + 2 * X + np.sin(X)).round(2)
EPOCH = datetime.date(1970, 1, 1)


def table(x, header="y,x\n", sep=",", y=Y):
    return header + "".join(f"{a}{sep}{b}\n" for a, b in zip(y, x, strict=True))


def days(dates):
    return np.array([(date - EPOCH).days for date in dates], dtype=float)


def with_gaps(code, *rows):
    return [code if row in rows else x for row, x in enumerate(X)]


SOON = [datetime.date(2005, 1 + n % 12, 1 + n % 7) for n in range(20)]
OLD = [datetime.date(1945 + n, 3, 15) for n in range(20)]
THOUSANDTHS = [f"1.{100 + 7 * n}" for n in range(20)]
FRACTIONS = np.array(THOUSANDTHS, dtype=float)
QUESTIONS = 'y,x\nHow much?,"Your age,\nin years"\n{id 1},{id 2}\n'
TOTALS = f"{Y.sum():.2f},210,Total\n"
NAMED = table([f"{x},a" for x in X], "y,x,name\n")

# The file, which piece of advice to type (from 0), and the values of x that are then meant.
CASES = {
    "a word": (table(with_gaps("pending", 4)), 0, with_gaps(np.nan, 4)),
    "a word with quotes": (table(with_gaps('"it\'s ""n/k"""', 4)), 0, with_gaps(np.nan, 4)),
    "a code": (table(with_gaps(-999, 4, 9)), 0, with_gaps(np.nan, 4, 9)),
    "a code with decimals": (table(with_gaps(999.9, 4, 9)), 0, with_gaps(np.nan, 4, 9)),
    "no code": (table(with_gaps(-200, 4, 9)), 1, with_gaps(-200, 4, 9)),
    "fractions": (table(THOUSANDTHS, "y;x\n", ";", Y.round().astype(int)), 0, FRACTIONS),
    "thousands": (table(THOUSANDTHS, "y;x\n", ";", Y.round().astype(int)), 1, FRACTIONS * 1000),
    "outvoted": (
        table([*THOUSANDTHS[1:], '"4,5"'], y=Y.round().astype(int)),
        0,
        [*FRACTIONS[1:] * 1000, 4.5],
    ),
    "day first": (table(f"{d:%d/%m/%Y}" for d in SOON), 0, days(SOON)),
    "month first": (table(f"{d:%m.%d.%Y} 00:00" for d in SOON), 1, days(SOON) * 86400),
    "year first": (table(f"{d:%y/%m/%d}" for d in SOON), 2, days(SOON)),
    "short months": (table(f"{d:%b-%y}" for d in SOON), 0, days(d.replace(day=1) for d in SOON)),
    "the last century": (table(f"{d:%m/%d/%y}" for d in OLD), 0, days(OLD)),
    "this century": (
        table(f"{d:%m/%d/%y}" for d in OLD),
        1,
        days(d.replace(year=d.year + 100) for d in OLD),
    ),
    "serial numbers": (table([*SOON[:-1], int(days(SOON)[-1]) + 25569]), 0, days(SOON)),
    "rows below the header": (table(X, QUESTIONS), 1, X),
    "a second table": (table(X) + "\nBy year\ny,x\n40,2020\n", 0, X),
    "totals last": (NAMED + TOTALS, 0, X),
    "totals first": (NAMED.replace("\n", "\n" + TOTALS, 1), 0, X),
    "an encoding": (
        b"y,x,n\n" + table([f"{x},{'a' * 11_000}" for x in X], "").encode()[:-1] + b"\xe9",
        0,
        X,
    ),
}


def saved(folder, content, name="a.csv"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def options_in(message):
    found = re.findall(r' (\w+)=("(?:[^"\\]|\\.)*"|\[.*?\]|\d+|False)', message)
    return [{name: ast.literal_eval(value)} for name, value in found]


def flags_in(message):
    word = r"""(?:'[^']*'|"'"|[^\s;'])+?(?=[.,;]?(?:\s|$))"""
    return [shlex.split(flag) for flag in re.findall(rf"--no-header|--[a-z-]+[ =]{word}", message)]


def line_through(x, y):
    x, y = np.array(x, dtype=float), np.array(y, dtype=float)
    return np.polynomial.Polynomial.fit(x[x == x], y[x == x], 1).convert().coef


@pytest.mark.parametrize("name", CASES)
def test_typing_the_advice_gives_the_line_that_was_meant(name, tmp_path, capsys):
    content, choice, x = CASES[name]
    path = saved(tmp_path, content)
    want = line_through(x, Y.round() if name in ("fractions", "thousands", "outvoted") else Y)
    options = options_in(refusal(linmod.fit, "y ~ x", path))[choice]
    got = linmod.fit("y ~ x", path, **options).coefficients["estimate"]
    np.testing.assert_allclose(got, want, rtol=1e-8)

    command = ["fit", "y ~ x", str(path), "--json"]
    assert run(command) == 2
    assert run(command + flags_in(capsys.readouterr().err)[choice]) == 0
    got = [row["estimate"] for row in json.loads(capsys.readouterr().out)["coefficients"]]
    np.testing.assert_allclose(got, want, rtol=1e-8)


def test_a_second_code_is_advised_together_with_the_first(tmp_path):
    path = saved(tmp_path, table(["n/k", -999, -999, *X[3:]]))
    options = options_in(refusal(linmod.fit, "y ~ x", path, na="n/k"))[0]
    assert linmod.fit("y ~ x", path, **options).n == 17


@pytest.mark.parametrize("name", ["2005", "list price", "a`b", "TRUE"])
def test_the_advised_factor_can_be_typed(name):
    data = {"y": Y, name: [":", *"12345" * 3, *"1234"]}
    term = re.search(r"write (.*) in the formula", refusal(linmod.fit, "y", data))[1]
    assert linmod.fit(f"y ~ {term}", data).df_residual == 14


def workbook(path, rows):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet()
        for index, row in enumerate(rows):
            sheet.write_row(index, 0, row)
    return path


@pytest.mark.parametrize("ending", ["csv", "txt", "xlsx"])
def test_a_table_without_a_header(ending, tmp_path, capsys):
    path = saved(tmp_path, table(X, "", "," if ending == "csv" else "   "), f"a.{ending}")
    if ending == "xlsx":
        workbook(path, zip(Y, X, strict=True))
    without, named = options_in(refusal(linmod.describe, path))
    model = linmod.fit("V1 ~ V2", path, **without)
    np.testing.assert_allclose(model.coefficients["estimate"], line_through(X, Y))
    assert linmod.describe(path, **named).n == 19
    assert linmod.fit("V1 ~ V2", path, header=False, rows=[3, 12]).n == 10
    assert run(["fit", "V1 ~ V2", str(path)]) == 2
    assert run(["fit", "V1 ~ V2", str(path), *flags_in(capsys.readouterr().err)[0]]) == 0


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
@pytest.mark.parametrize("gap", [1, 700])
def test_header_and_rows_choose_among_stacked_tables(ending, gap, tmp_path, either_path):
    first = [["y", "x"], *zip(Y, X, strict=True)]
    rows = [*first, *[[]] * gap, ["x", "y"], *zip(Y[:9], X[:9], strict=True)]
    path = saved(tmp_path, "".join(",".join(map(str, row)) + "\n" for row in rows))
    path = workbook(tmp_path / "a.xlsx", rows) if ending == "xlsx" else path
    for options, want in (
        ({"rows": [2, 21]}, line_through(X, Y)),
        ({"rows": [5, 15]}, line_through(X[3:14], Y[3:14])),
        ({"rows": [23 + gap, None]}, line_through(Y[:9], X[:9])),
        ({"header": 22 + gap}, line_through(Y[:9], X[:9])),
    ):
        got = linmod.fit("y ~ x", path, **options).coefficients["estimate"]
        np.testing.assert_allclose(got, want)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"header": 0}, "from 1 up"),
        ({"header": 99}, "no column names in row 99"),
        ({"header": 3, "rows": [3, 9]}, "from 4 up"),
        ({"rows": [1, 9]}, "no column names above row 1"),
        ({"rows": [9, 4]}, "from 9 up"),
        ({"rows": 5}, "first and the last"),
        ({"rows": [90, 99]}, "no rows"),
        ({"sheet": 1}, "does not apply"),
        ({"not_na": "NA"}, "default_na=False"),
        ({"serial_dates": "z"}, "no column 'z'"),
        ({"date_format": "dd/mm"}, "dmy"),
    ],
)
def test_an_option_that_cannot_hold_is_refused(options, words, tmp_path):
    assert words in refusal(linmod.fit, "y ~ x", saved(tmp_path, table(X)), **options)


@pytest.mark.parametrize(
    "options", [{"sep": ";"}, {"encoding": "cp1252"}, {"header": False}, {"rows": [2, 9]}]
)
def test_options_for_text_are_refused_for_other_sources(options, tmp_path):
    frame = pl.DataFrame({"y": Y, "x": X})
    frame.write_parquet(tmp_path / "a.parquet")
    for data in (frame, tmp_path / "a.parquet"):
        assert_holds(refusal(linmod.fit, "y", data, **options), *options, "does not apply")


def test_a_saved_model_keeps_what_the_options_said(tmp_path):
    serial = days(OLD) + 25569
    data = {
        "y": Y,
        "x": with_gaps(-200, 4, 9),
        "a": serial,
        "b": [f"{d:%m/%d/%y}" for d in OLD[::2] * 2],
    }
    model = linmod.fit("y", data, not_na=-200, serial_dates="a", century=1900)
    model.save(tmp_path / "model.json")
    meant = data | {"a": OLD, "b": OLD[::2] * 2}
    got = linmod.load(tmp_path / "model.json").predict(data)
    np.testing.assert_allclose(got, linmod.fit("y", meant, not_na=-200).predict(meant))
