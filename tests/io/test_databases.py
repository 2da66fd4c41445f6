import sqlite3
from contextlib import closing

import duckdb
import engines
import numpy as np
import polars as pl
import psycopg
import pytest
from conftest import streaming
from helpers import TRAIN, assert_holds, assert_matches, figures, refusal

import linmod
from linmod.cli.running import run

ROWS = pl.read_csv(TRAIN, null_values="NA").with_columns(
    day=pl.date(2024, 1, 1) + pl.duration(days=pl.int_range(pl.len()))
)
FORMULA = "y ~ x + u + f + flag + gap + day"
SECRET = "s3cr3t"


@pytest.fixture(scope="module")
def server():
    with engines._postgres_server() as folder:
        yield f"postgresql://tester:{SECRET}@/postgres?host={folder}&port=5432"


@pytest.fixture(
    scope="module", params=["sqlite", "duckdb", pytest.param("postgres", marks=pytest.mark.slow)]
)
def address(request, tmp_path_factory):
    place = str(tmp_path_factory.mktemp("databases") / "shop #1.db")
    if request.param == "postgres":
        place = request.getfixturevalue("server")
    driver = {"sqlite": sqlite3, "duckdb": duckdb, "postgres": psycopg}[request.param]
    with closing(driver.connect(place)) as connection:
        engines.Database(request.param, connection).store(ROWS, "Sales 24")
        connection.execute('CREATE VIEW early AS SELECT y, x FROM "Sales 24" WHERE u < 5')
        connection.commit()
    return place


def test_a_table_or_a_query_fits_as_the_rows_do(address):
    want = linmod.fit(FORMULA, ROWS)
    with streaming(50):
        assert_matches(figures(linmod.fit(FORMULA, address, table="Sales 24")), figures(want))
    query = '-- latest first\nSELECT * FROM "Sales 24" WHERE u >= 5 ORDER BY day DESC;'
    later = ROWS.filter(pl.col("u") >= 5).reverse()
    np.testing.assert_array_equal(want.predict(address, query=query), want.predict(later))
    assert linmod.fit("y ~ .", address, table="early").n == ROWS.height - later.height


def test_a_mistake_is_named(address):
    for options, words in (
        ({}, "Sales 24"),
        ({"table": "eraly"}, "Did you mean 'early'"),
        ({"table": "early", "query": "SELECT 1"}, "not both"),
        ({"query": "SELECT nothing_here FROM early"}, "nothing_here"),
        ({"query": "SELECT * FROM early WHERE 1 = 0"}, "no rows"),
        ({"table": "early", "sep": ";"}, "does not apply"),
    ):
        said = refusal(linmod.fit, "y ~ x", address, **options)
        assert (words in said, SECRET in said) == (True, False), said


def test_it_only_reads(address):
    for query in (
        'DELETE FROM "Sales 24"',
        'SELECT * FROM early; DELETE FROM "Sales 24"',
        'WITH gone AS (DELETE FROM "Sales 24" RETURNING *) SELECT * FROM gone',
    ):
        refusal(linmod.describe, address, query=query)
    assert linmod.describe(address, table="Sales 24").n == ROWS.height


def test_a_column_of_sqlite_may_change_its_type_late(tmp_path):
    cells = [None] * 1500 + [1, 2, 2.5]
    with closing(sqlite3.connect(tmp_path / "a.sqlite")) as connection, connection:
        connection.execute("CREATE TABLE t (x, y)")
        connection.executemany("INSERT INTO t VALUES (?, 2 * ?)", zip(cells, cells, strict=True))
    with streaming(500):
        model = linmod.fit("y ~ x", tmp_path / "a.sqlite")
    assert (model.n, model.predict({"x": [4]})[0]) == (3, pytest.approx(8))


@pytest.mark.slow
def test_the_types_of_postgresql_keep_their_meaning(server):
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute("CREATE TYPE mood AS ENUM ('up', 'down'); CREATE SEQUENCE counter")
    query = (
        "SELECT (n * 1.5)::money AS price, (n * n / 4.0)::numeric AS size, n * n * n * '1 min'::"
        "interval AS wait, (CASE WHEN n = 2 THEN 'up' ELSE 'down' END)::mood AS mood, "
        "1.5 * n + n * n / 4.0 + 60 * n * n * n + (n = 2)::int AS y FROM generate_series(1, 9) n"
    )
    table = linmod.fit("y ~ .", server, query=query).coefficients
    assert table["name"].to_list()[1:] == ["price", "size", "wait", "moodup"]
    assert table["estimate"].to_list()[1:] == pytest.approx([1, 1, 1, 1])
    assert "read-only" in refusal(linmod.describe, server, query="SELECT nextval('counter')")


@pytest.mark.slow
def test_no_output_holds_the_password(server, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    query = ["--query", "SELECT n AS x, n % 3 + n AS y FROM generate_series(1, 30) n"]
    for url in (server, server.replace(f":{SECRET}@", "@") + f"&password={SECRET}"):
        outputs = ["--save", "m.json", "--report", "a.html", "--test", url]
        assert run(["fit", "y ~ x", url, *query, *outputs]) == 0
        assert run(["refit", "m.json", url, *query, "--json", "--save", "n.json"]) == 0
        assert run(["fit", "y ~ x", url, "--folds", url, "--seed", url]) == 2
        texts = [*capsys.readouterr(), *(path.read_text() for path in tmp_path.iterdir())]
        assert [text for text in texts if SECRET in text] == []
        assert "host=" not in (tmp_path / "m.json").read_text() + (tmp_path / "a.html").read_text()


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:{}@/shop?host={}",
        "postgresql://me:{}%zz@/shop?host={}",
        "postgresql://me:a/{}@/shop?host={}",
        "postgresql://me:a@{}@/shop?host={}",
        "postgresql:///shop?password=a&{}&host={}",
        "mysql://me:{}@/shop?host={}",
    ],
)
def test_a_failed_connection_is_one_line_without_the_password(url, tmp_path):
    said = refusal(linmod.describe, url.format(SECRET, tmp_path), table="sales")
    assert_holds(said, ":///shop")
    assert SECRET not in said
