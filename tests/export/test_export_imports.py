"""Exports equal `predict` on tables as each program's own import types them."""

import subprocess
from datetime import datetime, time, timedelta

import engines
import numpy as np
import polars as pl
import psycopg
import pytest
from helpers import CARSEATS, refusal

import linmod

STORES = pl.read_csv(CARSEATS)
HOURS = pl.Series([datetime(2024, 3, 1) + timedelta(hours=37 * at) for at in range(400)])
ROWS = STORES.with_columns(
    when=HOURS, opens=pl.Series([f"{6 + at % 9:02}:{at % 60:02}" for at in range(400)])
)


@pytest.fixture(scope="module")
def postgres():
    with engines.database("postgres") as opened:
        yield opened


def agree(database, model, rows):
    assert database.predict(model)[:, 0] == pytest.approx(
        model.predict(rows), rel=1e-10, nan_ok=True
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda: linmod.fit("Sales ~ Price * US + ns(Age, 3)", STORES),
        lambda: linmod.fit('Sales ~ I(Urban == "Yes") + tolower(US)', STORES),
        lambda: linmod.fit("Sales ~ Price | US", STORES),
        lambda: linmod.auto("Advertising", STORES, folds=None).model,
    ],
)
def test_true_and_false_match_yes_and_no(database, make):
    model, logical = make(), STORES.with_columns(pl.col("US", "Urban") == "Yes")
    assert model.predict(logical) == pytest.approx(model.predict(STORES))
    if database.dialect == "sqlite":  # which has no logical type
        logical = logical.with_columns(pl.col("US", "Urban").cast(pl.String))
    database.store(logical)
    agree(database, model, STORES)


def test_a_time_of_day_is_read_as_one(database):
    model = linmod.fit("Sales ~ opens", ROWS)
    database.store(
        ROWS.select("opens"), types={} if database.dialect == "sqlite" else {"opens": "TIME"}
    )
    agree(database, model, ROWS)


@pytest.mark.slow
def test_a_time_typed_into_the_workbook_is_one(tmp_path):
    model = linmod.fit("Sales ~ opens", ROWS)
    model.to_excel(path := tmp_path / "m.xlsx")
    engines.type_into(path, pl.DataFrame({"opens": [time(8, 15)]}))
    got = engines.read_predictions(engines.converted([path], tmp_path)[0])
    assert got[0] == pytest.approx(model.predict({"opens": ["08:15"]}))


def test_local_timestamps_keep_their_hours(database):
    model = linmod.fit("Sales ~ hour(when) + when", ROWS)
    zoned = ROWS.select(pl.col("when").dt.replace_time_zone("Asia/Tokyo"))
    assert "time zone" in refusal(model.predict, zoned)
    text = zoned.select(pl.col("when").dt.strftime("%F %T%:z"))
    database.store(text, types={} if database.dialect == "sqlite" else {"when": "TIMESTAMPTZ"})
    if database.dialect != "sqlite":
        database.connection.execute("SET TimeZone = 'Asia/Tokyo'")
    agree(database, model, ROWS)


def test_cet_has_summer_time(postgres):
    model = linmod.fit('Sales ~ factor(hour(with_tz(when, "CET")))', ROWS)
    postgres.store(ROWS.select("when"))
    agree(postgres, model, ROWS)


def test_a_level_matches_in_single_precision(database):
    rows = STORES.with_columns(dose=pl.Series([0.1, 0.2, 0.5, 1.3] * 100))
    model = linmod.fit("Sales ~ factor(dose)", rows)
    assert model.predict(rows.cast({"dose": pl.Float32})) == pytest.approx(model.predict(rows))
    database.store(rows.select("dose"), types={"dose": "REAL"})
    agree(database, model, rows)


def test_a_column_keeps_the_padding_of_its_name(database, tmp_path):
    (padded := STORES.select("Sales", **{"Price ": "Price"})).write_csv(tmp_path / "t.csv")
    linmod.fit("Sales", tmp_path / "t.csv").save(tmp_path / "m.json")
    model = linmod.load(tmp_path / "m.json")
    database.store(padded)
    agree(database, model, STORES)
    if database.dialect == "duckdb":  # whose import of a CSV file trims the name
        rows = f"SELECT *, ROW_NUMBER() OVER () AS \"at\" FROM '{tmp_path / 't.csv'}'"
        database.connection.execute(f"CREATE OR REPLACE TABLE new_rows AS {rows}")
        agree(database, model, STORES)


def test_misspelt_levels_and_stand_ins_are_exported(database):
    named = STORES.with_columns(pl.col("ShelveLoc").replace({"Good": "Très_Bon"}))
    model = linmod.auto("Sales", named, folds=None).model
    rows = named[:6].with_columns(
        ShelveLoc=pl.Series(["TRÈS BON", "très_bon", "Tre\u0300s_Bon", "bad", "New", None])
    )
    database.store(rows)
    agree(database, model, rows)


def test_a_difference_in_differences_is_exported(database):
    firm, t = np.indices((20, 20)).reshape(2, -1)
    rows = STORES.select("Sales", firm=firm, t=t, tr=1 * (firm > 9), post=1 * (t > 9))
    model = linmod.fit("Sales ~ tr * post | firm + t", rows)
    new = pl.concat([rows[::7], rows[:3].with_columns(tr=1 - pl.col("tr"))])
    assert np.isnan(model.predict(new)).sum() == 3
    database.store(new)
    agree(database, model, new)


def test_a_condition_on_a_view_reaches_the_index(postgres):
    query = linmod.fit("Sales ~ log(Price) * ShelveLoc", STORES).to_sql(
        "keyed", "postgres", keep_columns="at"
    )
    postgres.store(pl.concat([STORES] * 20), "keyed")
    for command in (
        'CREATE INDEX ON keyed ("at")',
        "ANALYZE keyed",
        f"CREATE VIEW scored AS {query}",
    ):
        postgres.connection.execute(command)
    plan = postgres.connection.execute('EXPLAIN SELECT * FROM scored WHERE "at" = 5').fetchall()
    assert "Index Cond" in str(plan)


def test_the_query_runs_in_latin_1(postgres):
    postgres.connection.execute("CREATE DATABASE old ENCODING 'LATIN1' TEMPLATE template0")
    rows = STORES.with_columns(pl.col("ShelveLoc").replace({"Good": "Très bon"}))
    with psycopg.connect(postgres.connection.info.dsn, dbname="old", autocommit=True) as connection:
        old = engines.Database("postgres", connection)
        old.store(rows.with_columns(" " + pl.col("US") + "\xa0"))
        agree(old, linmod.fit("Sales ~ ShelveLoc + US", rows), rows)


@pytest.mark.slow
def test_latex_compiles_or_names_its_engine(tmp_path):
    def table(*names):
        rows = STORES.select(
            "Sales", **dict(zip(names, ("Price", "Age", "Income", "Education"), strict=False))
        )
        return linmod.compare([linmod.fit("Sales", rows)]).to_latex()

    assert table("Częstochowa").startswith("% Needs lualatex or xelatex, and a font that has ę\n")
    source = table("≥65", "Δprice", "CO₂", "Łódź café")
    assert "lualatex" not in source
    (tmp_path / "t.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{source}\end{{document}}"
    )
    command = [engines.program("pdflatex", "LaTeX"), "-halt-on-error", "-draftmode", "t.tex"]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0
