"""One table, saved in many ways, gives one model; or a message that names the place."""

import datetime
import gzip
import unicodedata
import zipfile

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
import xlsxwriter
from conftest import streaming
from helpers import assert_holds, assert_matches, figures, refusal

import linmod
from linmod.io import source

random = np.random.default_rng(0)
ROWS = 90
TABLE = pl.DataFrame(
    {
        "rent": random.uniform(500, 4000, ROWS).round(2),
        "change": random.normal(0, 9, ROWS).round(1),
        "share": random.integers(1, 99, ROWS) / 100,
        "town": random.choice(["Köln", "None", "São Paulo"], ROWS),
        "since": [
            datetime.date(2023, 1, 1) + datetime.timedelta(int(d))
            for d in random.integers(700, size=ROWS)
        ],
    }
)
CLEAN = TABLE.write_csv()
WANT = figures(linmod.fit("rent", TABLE))


def text(sep=",", **spellings):
    """The table with some columns spelled by a function of each value."""
    columns = {
        name: [str(spellings.get(name, str)(v)) for v in TABLE[name]] for name in TABLE.columns
    }
    return pl.DataFrame(columns).write_csv(separator=sep)


def german(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


def with_line(number, change, original=CLEAN):
    lines = original.splitlines()
    lines[number - 1] = change(lines[number - 1])
    return "\n".join(lines) + "\n"


def with_cell(number, column, value, original=CLEAN):
    def change(line):
        cells = line.split(",")
        cells[TABLE.columns.index(column)] = value
        return ",".join(cells)

    return with_line(number, change, original)


def each_line(change):
    return "".join(change(index, line) + "\n" for index, line in enumerate(CLEAN.splitlines()))


SAME = {
    "semicolons": text(";"),
    "tabs": text("\t"),
    "bars": text("|"),
    "German": text(";", rent=german, change=german, share=german),
    "German in quotes": text(rent=german, change=german, share=german),
    "French": text(";", rent=lambda v: german(v).replace(".", "\u202f") + " €"),
    "Swiss": text(rent=lambda v: f"CHF {v:,.2f}".replace(",", "'")),
    "kilograms": text(rent=lambda v: f"{v} kg"),
    "aligned with blanks": each_line(
        lambda _, line: "".join(f"{cell:>14}" for cell in line.split(","))
    ).replace("São Paulo", '"São Paulo"'),
    "a long preamble": "A remark, in prose.\nAnd another.\n" * 100 + "\n" + CLEAN,
    "comments": "# Rents, by town\n# Free to use, with credit\n" + CLEAN,
    "dollars": text(rent=lambda v: f"${v:,.2f}"),
    "accounting": text(change=lambda v: f"(${-v})" if v < 0 else f"${v} "),
    "minus signs": text(change=lambda v: f"{-v}-" if v < -3 else str(v).replace("-", "\u2212")),
    "percent": text(share=lambda v: f"{100 * v:.0f}%"),
    "day first": text(since=lambda v: v.strftime("%d.%m.%Y")),
    "month first": text(since=lambda v: f"{v.month}/{v.day}/{v.year % 100}"),
    "month names": text(since=lambda v: v.strftime("%B %d, %Y")),
    "short months": text(since=lambda v: v.strftime("%d-%b-%y")),
    "decomposed accents": with_line(2, lambda line: unicodedata.normalize("NFD", line)),
    "CRLF and a mark": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "blank lines": CLEAN.replace("\n", "\n\n") + ",,,,\n \n",
    "a row of separators": with_line(70, lambda line: line + "\n,,,,"),
    "titles": "Rents\nrent\nExported:,2024-05-01\n\n" + CLEAN,
    "a footer": CLEAN + "\nSource: the town hall, 2024\n* provisional\n",
    "a close footer": CLEAN + "Source: the town hall,,,,\n",
    "trailing separators": CLEAN.replace("\n", ",,\n"),
    "separators after the data only": each_line(lambda index, line: line + "," * bool(index)),
    "padding": CLEAN.replace(",", "  ,  "),
    "padded quotes": each_line(lambda _, line: ", ".join(f'"{cell}"' for cell in line.split(","))),
    "capitals": with_line(1, str.upper),
    "pandas index": TABLE.to_pandas().to_csv(),
    "write.table": each_line(
        lambda index, line: f'"{index}",{line}' if index else line.replace("rent", '"rent"')
    ),
    "SAS dates": text(since=lambda v: v.strftime("%d%b%Y").upper()),
    "titles with commas": "Bericht, Teil 1, Stand 2024\n" * 6 + text(";"),
    "a labelled footer": CLEAN + "Source: the town hall, 2024\nExported by:,Ann,,,\n",
    "a huge cell": each_line(lambda i, line: f"{line},{'x' * 200_000 if i == 3 else f'n{i}'}"),
    "notes with quotes": each_line(
        lambda index, line: line + (f',"a ""{index}"",\nb"' if index else ",note")
    ),
    "inch marks": each_line(
        lambda index, line: line + (f',pipe of {index}"' if index else ",note")
    ),
    "UTF-16": CLEAN.encode("utf-16"),
    "Windows": CLEAN.encode("cp1252"),
    "gzip": gzip.compress(CLEAN.encode()),
}


def saved(folder, content, name="rents.csv"):
    path = folder / name
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.mark.parametrize("name", SAME)
def test_same_model_and_predictions(name, tmp_path, either_path):
    path = saved(tmp_path, SAME[name])
    assert_matches(figures(linmod.fit("rent", path)), WANT)
    model = linmod.fit("rent", TABLE)
    assert model.evaluate(path).test.mse == pytest.approx(model.evaluate().train.mse)


SUMS = f"{TABLE['rent'].sum():.2f},{TABLE['change'].sum():.1f},{TABLE['share'].sum():.2f}"
MEANS = ",".join(f"{TABLE[name].mean():.2f}" for name in ("rent", "change", "share"))
REFUSED = {
    "a word": (
        with_cell(80, "rent", "on request"),
        ["'rent'", "'on request'", "row 80 ", 'na="on request"'],
    ),
    "a word below a title": ("Title\n\n" + with_cell(5, "share", "?!"), ["row 7 "]),
    "a word below a broken cell": (
        with_cell(3, "town", '"a\nb"', with_cell(9, "share", "x")),
        ["row 10 "],
    ),
    "infinity": (with_cell(7, "change", "-Inf"), ["'change'", "-inf", "row 7 "]),
    "two units": (with_cell(4, "rent", "5 lb", SAME["kilograms"]), ["'rent'", "one unit"]),
    "a unit in one cell": (with_cell(4, "rent", "5 kg"), ["'5 kg'", "row 4 "]),
    "an open range": (with_cell(4, "change", "50-"), ["'50-'", "row 4 "]),
    "few open ranges": ("rent,x\n1,0\n2,0.5-\n4,1.5-\n", ["'0.5-'", "factor(x)"]),
    "two currencies": (with_cell(4, "rent", "€5", text(rent="${}".format)), ["mixes units", "€5"]),
    "percent and not": (with_cell(4, "share", "42", SAME["percent"]), ["'share'", "4200%"]),
    "two decimal marks": (with_cell(85, "change", '"1,5"'), ["decimal marks", "row 85 "]),
    "two-way numbers": ("rent;n\n1.234;1\n2.500;2\n980;4\n", ["'rent'", "'1.234'", "decimal="]),
    "two-way dates": (
        text(since=lambda v: f"{v.day % 12 + 1}/{v.month}/{v.year}"),
        ["'since'", "date_format="],
    ),
    "mixed dates": (
        with_cell(5, "since", "01/30/2024", text(since="{:%d/%m/%Y}".format)),
        ["mixes"],
    ),
    "no such date": (with_cell(5, "since", "2023-02-30"), ["2023-02-30", "row 5 "]),
    "case": (with_cell(60, "town", "KÖLN"), ["'KÖLN'", "row 60 ", "tolower(town)", "factor(town)"]),
    "totals": (CLEAN + f"{SUMS},Total,\n", ["totals", "row 92 "]),
    "totals without a label": (CLEAN + f"{SUMS},Köln,2024-01-01\n", ["totals", "row 92 "]),
    "totals on top": (with_line(1, lambda line: f"{line}\n{SUMS},Total,2024-01-01"), ["row 2 "]),
    "means": (CLEAN + f"\n{MEANS},Mean,\n1,2,0.3,Std dev,\n", ["totals", "row 93 "]),
    "totals on top without a label": (
        with_line(1, lambda line: f"{line}\n{SUMS},World,2024-01-01"),
        ["totals", "row 2 "],
    ),
    "split values": ("id,rent,x\n1,10,1,5\n2,20,2,5\n3,31,3,2\n", ["Row 2 ", "4 fields"]),
    "stray quotes": (with_cell(6, "town", '"', with_cell(12, "town", '"')), ["row 6 ", "quote"]),
    "cut off in a name": ("town,rent\nUlm,1\nBonn,2\nNew Yo", ["cut off"]),
    "a negative among percentages": (with_cell(4, "share", "-42", SAME["percent"]), ["4200%"]),
    "a repeated name": (with_line(1, lambda line: line.replace("share", "change")), ["both named"]),
    "a long row": (with_line(75, lambda line: line + ",5"), ["Row 75 ", "6 fields"]),
    "a short row": (with_line(75, lambda line: line.partition(",")[2]), ["Row 75 ", "4 fields"]),
    "cut off": (CLEAN[:-24], ["Row 91 ", "cut off"]),
    "an open quote": (with_cell(88, "since", '"2024'), ["row 88 ", "never closed"]),
    "a cut-off archive": (SAME["gzip"][:-30], ["cut off"]),
    "empty": ("", ["empty"]),
    "a lone quote": ('"\n', ["empty"]),
    "blank": ("\n\n", ["empty"]),
    "no rows": (CLEAN.splitlines()[0], ["no rows"]),
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_message_names_the_place(name, tmp_path, either_path):
    content, words = REFUSED[name]
    assert_holds(refusal(linmod.fit, "rent", saved(tmp_path, content)), "rents.csv", *words)


def test_options_settle_what_cannot_be_known(tmp_path):
    def fit(name, formula="rent", **options):
        return linmod.fit(formula, saved(tmp_path, REFUSED[name][0]), **options)

    assert fit("a word", na="on request").n == 89
    assert fit("infinity", na=["-Inf"]).n == 89
    assert fit("a word", "share ~ change").n == 90
    assert fit("two-way numbers", "rent ~ 1", decimal=",").coefficients["estimate"][
        0
    ] == pytest.approx(4714 / 3)
    assert fit("two-way numbers", "rent ~ 1", decimal=".").coefficients["estimate"][
        0
    ] == pytest.approx(983.734 / 3)
    for date_format, day in (("%d/%m/%Y", 31), ("%m/%d/%Y", 1)):
        model = linmod.fit("t ~ 1", {"t": ["01/02/1970"]}, date_format=date_format)
        assert model.coefficients["estimate"][0] == day
    typo = {"t": ["01/03/2024", "02/03/2024", "04/13/2024"]}
    assert "row 3" in refusal(linmod.fit, "t ~ 1", typo, date_format="%d/%m/%Y")
    assert fit("case", "rent ~ tolower(town)").df_residual == 87
    assert fit("case", "rent ~ factor(town)").df_residual == 86
    polish = saved(tmp_path, text(":").replace("Köln", "Łódź").replace("ã", "a").encode("cp1250"))
    assert "Łódź" in str(linmod.fit("rent", polish, sep=":", encoding="cp1250"))
    compact = saved(tmp_path, text(since="{:%Y%m%d}".format))
    assert_matches(figures(linmod.fit("rent", compact, date_format="%Y%m%d")), WANT)


def test_a_model_remembers_what_is_missing(tmp_path):
    linmod.fit("rent ~ change", TABLE, na=-999).save(tmp_path / "model.json")
    got = linmod.load(tmp_path / "model.json").predict(saved(tmp_path, "change\n1\n-999.0\n\n2\n"))
    assert np.isnan(got).tolist() == [False, True, True, False]


def test_spellings_of_missing(tmp_path):
    content = CLEAN
    for line, word in enumerate(["NA", "#N/A", "null", "?", "-", "NaN", " ", "."], 2):
        content = with_cell(line, "change", word, content)
    assert_matches(
        figures(linmod.fit("rent", saved(tmp_path, content))),
        figures(linmod.fit("rent", TABLE[8:])),
    )
    countries = {"rent": TABLE["rent"], "country": ["NA", "ZA"] * 45}
    assert linmod.fit("rent", countries, default_na=False).n == 90


def test_a_row_of_gaps_is_still_a_row_to_predict(tmp_path):
    got = linmod.fit("rent ~ change", TABLE).predict(
        saved(tmp_path, "change,b\n1,2\n,\n\n3,4\n,\n")
    )
    assert np.isnan(got).tolist() == [False, True, False, True]


@pytest.mark.parametrize(
    "content", ["id,change\na,1\n,\nc,\n", "id,change\n1,1\n2,\nA1234,\n", 'change\n1\n\n""\n']
)
def test_gaps_at_the_end_are_rows_to_predict(content, tmp_path):
    got = linmod.fit("rent ~ change", TABLE).predict(saved(tmp_path, content))
    assert np.isnan(got).tolist() == [False, True, True]


def test_only_columns_of_numbers_settle_the_decimal_mark(tmp_path):
    path = saved(tmp_path, 'y,x,sizes\n1,1.101,"1,2"\n2,2.102,a\n3,3.303,b\n')
    assert linmod.describe(path).columns[1].maximum == 3.303
    german = linmod.fit("rent ~ change", saved(tmp_path, SAME["German"]))
    assert "two ways" in refusal(german.predict, saved(tmp_path, "change\n2.500\n"))


def test_a_column_with_a_role_is_still_judged_as_a_predictor():
    data = {"y": TABLE["rent"], "year": ["20O1", *map(str, np.arange(89) % 9 + 2000)]}
    assert "20O1" in refusal(linmod.fit, "y ~ year", data, cluster="year")
    ids = pd.DataFrame({"y": TABLE["rent"], "id": 1234567890123456700 + np.arange(90) % 12})
    assert "(12 clusters)" in " ".join(linmod.fit("y ~ 1", ids, cluster="id").notes)


def test_zero_and_one_stand_for_a_logical_column(tmp_path):
    model = linmod.fit("y", {"y": [1, 2, 5, 6], "ok": [False, False, True, True]})
    for new in (saved(tmp_path, "ok\n1\n0\n"), {"ok": [1, 0]}):
        assert model.predict(new).tolist() == [5.5, 1.5]


def test_few_short_labels_are_a_factor():
    model = linmod.fit("rent", {"rent": TABLE["rent"], "drive": ["4", "f", "r"] * 30})
    assert model.to_dict()["levels"] == {"drive": ["4", "f", "r"]}
    assert model.predict({"drive": [4]})[0] == pytest.approx(TABLE["rent"][::3].mean())


def test_a_level_named_total_is_no_totals_row():
    assert linmod.fit("rent", TABLE.with_columns(pl.col("town").replace("Köln", "Total"))).n == 90
    works = {"year": [2019, 2020, 2021], "y": [1, 7, 4], "note": ["", "total refit", ""]}
    assert linmod.fit("y ~ year", works).n == 3


def test_subtotals_are_refused_though_their_label_is_not_used(tmp_path, either_path):
    parts = []
    for (town,), rows in TABLE.drop("since").group_by("town", maintain_order=True):
        parts += [rows, rows.sum().with_columns(town=pl.lit(f"{town} total"))]
    path = saved(tmp_path, pl.concat([*parts, parts[0].head(1)]).write_csv())
    assert "totals row" in refusal(linmod.fit, "rent ~ change", path)


@pytest.mark.slow
def test_late_surprises_in_a_million_rows(tmp_path):
    numbers = np.arange(10**6)
    body = pl.DataFrame({"y": numbers % 7, "x": numbers % 1000 + 10**15}).write_csv()
    path = saved(tmp_path, body + "3,99.5\n")
    assert linmod.describe(path).columns[1].minimum == 99.5
    assert "row 1000002 " in refusal(linmod.fit, "y", saved(tmp_path, body + "3,oops\n"))


def test_timestamps_count_seconds():
    spellings = [
        "2024-03-01T13:30:00.25Z",
        "2024-03-01 15:30:00.25+02:00",
        "1 Mar 2024 1:30:00.25 PM",
    ]
    moment = datetime.datetime(2024, 3, 1, 13, 30, 0, 250_000, datetime.UTC)
    model = linmod.fit("t ~ 1", {"t": spellings})
    assert (model.coefficients["estimate"][0], model.sigma) == (moment.timestamp(), 0)
    by_day = linmod.fit("rent ~ since", TABLE)
    assert (by_day.predict(TABLE.cast({"since": pl.Datetime})) == by_day.predict(TABLE)).all()
    assert "dates" in refusal(by_day.predict, {"since": [45000.0]})


def workbook(path, sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for index, row in enumerate(rows):
                sheet.write_row(index, 1, row)
    return path


GRID = [["Rents"], [], TABLE.columns, *map(list, TABLE.rows()), [], ["Source: the town hall"]]


def test_workbook_sheets(tmp_path):
    path = workbook(tmp_path / "a.xlsx", {"About": [["rent", "per month"]], "Data": GRID})
    assert_matches(figures(linmod.fit("rent", path)), WANT)
    two = workbook(tmp_path / "b.xlsx", {"2023": GRID[:40], "2024": GRID})
    assert "sheet=" in refusal(linmod.fit, "rent", two)
    assert [linmod.fit("rent", two, sheet=sheet).n for sheet in ("2024", 1)] == [90, 37]
    assert "2024." in refusal(linmod.fit, "rent", two, sheet="20244")
    late = workbook(tmp_path / "c.xlsx", {"Data": [*GRID[:92], [1.0, "tbc", 0.5, "Köln"]]})
    assert_holds(refusal(linmod.fit, "rent", late), "'tbc'", "row 93 ")


def test_a_merged_cell_holds_for_each_of_its_rows(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column(0, 1, ["y", 1, 2, 3, 7, 9])
        sheet.write(0, 0, "g")
        sheet.merge_range("A2:A4", "a")
        sheet.merge_range("A5:A6", "b")
    assert linmod.fit("y", tmp_path / "a.xlsx").coefficients["estimate"].to_list() == [2, 6]


def test_open_document(tmp_path):
    def cell(value):
        kind = {float: 'float" office:value="{}', datetime.date: 'date" office:date-value="{}'}
        typed = kind.get(type(value), "string").format(value)
        inner = f"<text:p>{value}</text:p>"
        return f'<table:table-cell office:value-type="{typed}">{inner}</table:table-cell>'

    rows = "".join(
        f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in GRID[2:-2]
    )
    with zipfile.ZipFile(tmp_path / "a.ods", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml", f'<body><table:table table:name="Data">{rows}</table:table></body>'
        )
    assert_matches(figures(linmod.fit("rent", tmp_path / "a.ods")), WANT)


@pytest.mark.parametrize("suffix", ["sav", "dta"])
def test_value_labels(suffix, tmp_path, either_path):
    codes = {"Köln": 1, "None": 2, "São Paulo": 3}
    frame = TABLE.with_columns(pl.col("town").replace_strict(codes), scale=np.arange(ROWS) % 5 + 1)
    labels = {"town": {code: name for name, code in codes.items()}, "scale": {1: "low", 5: "high"}}
    path = tmp_path / f"a.{suffix}"
    getattr(pyreadstat, f"write_{suffix}")(frame, path, variable_value_labels=labels)
    assert_matches(figures(linmod.fit("rent ~ . - scale", path)), WANT)
    assert linmod.fit("rent", path).to_dict()["levels"] == {"town": list(codes)}


def test_labelled_codes_can_be_missing_or_the_response(tmp_path):
    frame = pl.DataFrame({"y": [1.0, 2, 2, 3, 1], "g": [1.0, 1, 2, 2, 9]})
    labels = {"y": {1: "low", 2: "mid", 3: "high"}, "g": {1: "a", 2: "b", 9: "refused"}}
    pyreadstat.write_sav(frame, tmp_path / "a.sav", variable_value_labels=labels)
    model = linmod.fit("y", tmp_path / "a.sav", na=9)
    assert model.coefficients["name", "estimate"].rows() == [("(Intercept)", 1.5), ("gb", 1.0)]
    pyreadstat.write_sav(frame[:0], tmp_path / "b.sav")
    assert "no rows" in refusal(linmod.fit, "y", tmp_path / "b.sav")


def test_sas_transport(tmp_path):
    frame = TABLE.select("rent", "change")
    pyreadstat.write_xport(frame, tmp_path / "a.xpt")
    assert_matches(
        figures(linmod.fit("rent", tmp_path / "a.xpt")), figures(linmod.fit("rent", frame))
    )


@pytest.mark.parametrize("suffix", ["parquet", "arrow", "xlsx", "sav", "dta"])
def test_a_damaged_file_is_named(suffix, tmp_path):
    assert f"a.{suffix} is cut off" in refusal(
        linmod.fit, "rent", saved(tmp_path, b"PAR1\0" * 40, f"a.{suffix}")
    )


@pytest.mark.slow
def test_frames_and_columnar_files(tmp_path, either_path):
    TABLE.write_parquet(tmp_path / "a[1].parquet")
    TABLE.write_ipc(tmp_path / "a.arrow")
    TABLE.write_ipc_stream(tmp_path / "a.arrows")
    pandas = TABLE.to_pandas().assign(since=TABLE["since"].to_list())
    forms = [
        *tmp_path.iterdir(),
        TABLE.lazy(),
        TABLE.to_arrow(),
        TABLE.to_dict(as_series=False),
        TABLE.cast({"town": pl.Categorical}),
        pandas,
        pandas.astype({"town": "category", "rent": "Float64", "share": object}),
        TABLE.to_pandas(use_pyarrow_extension_array=True),
    ]
    for form in forms:
        assert_matches(figures(linmod.fit("rent", form)), WANT)


def test_pandas_gaps_and_declared_order():
    frame = pd.DataFrame(
        {
            "y": pd.array([1, 2, 4, 3, None, 8, 9, 5], "Int64"),
            "size": pd.Categorical(["S", "L", "S", "L", "S", None, "L", "S"], ["S", "M", "L"]),
            "ok": pd.array([True, True, False, False, True, True, None, False], "boolean"),
        }
    )
    model = linmod.fit("y", frame)
    assert (model.n, model.coefficients["name"].to_list()) == (
        5,
        ["(Intercept)", "sizeL", "okTRUE"],
    )


def test_several_files_are_one_table(tmp_path):
    rows = TABLE.sort("town")
    rows[:20].write_csv(tmp_path / "part1.csv")
    rows[:0].write_csv(tmp_path / "part2.csv")
    rows[20:].select(rows.columns[::-1]).rename(str.upper).write_parquet(
        tmp_path / "part10.parquet"
    )
    for data in (tmp_path / "part*", tmp_path, sorted(tmp_path.iterdir())):
        assert_matches(figures(linmod.fit("rent", data)), WANT)
    assert linmod.cross_validate("rent", tmp_path).mse == pytest.approx(
        linmod.cross_validate("rent", rows).mse
    )
    assert "twice" in refusal(linmod.fit, "rent", [tmp_path / "part1.csv", tmp_path / "part*"])


def test_rows_that_outgrow_memory_go_to_disk(tmp_path, monkeypatch):
    monkeypatch.setattr(source, "MEMORY_BYTES", 1000)
    with streaming():
        assert_matches(figures(linmod.fit("rent", saved(tmp_path, SAME["German"]))), WANT)


def test_describe_shows_problems_and_refuses_none(tmp_path):
    content = with_cell(3, "change", "", REFUSED["a word"][0])
    columns = linmod.describe(saved(tmp_path, content)).to_dict()["columns"]
    assert [column["type"] for column in columns] == ["text", "number", "number", "factor", "date"]
    assert "on request" in columns[0]["problem"]
    assert (columns[1]["missing"], columns[3]["levels"]) == (1, ["Köln", "None", "São Paulo"])
    assert columns[4]["maximum"] == TABLE["since"].max().isoformat()
    assert len(linmod.describe(saved(tmp_path, REFUSED["a repeated name"][0])).columns) == 5
