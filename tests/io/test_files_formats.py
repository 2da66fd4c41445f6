"""What a file declares about itself is believed, and a column that is not used does no harm."""

import datetime
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
import xlsxwriter
from helpers import ROOT, assert_holds, assert_matches, figures, refusal
from small_partitions import small_partitions

import linmod
from linmod.backends import backend
from linmod.io import ColumnRequest, ReadOptions, open_dataset, source

FILES = ROOT / "tests" / "files"
X = np.arange(40.0)
FRAME = pl.DataFrame({"y": np.sin(X) + X / 9, "x": X, "site": ["a b"] * 10 + ["c/d"] * 30})
WANT = figures(linmod.fit("y", FRAME))


def levels(formula, data):
    return next(iter(linmod.fit(formula, data).to_dict()["levels"].values()))


def column(data, name, **options):
    return list(next(c for c in linmod.describe(data, **options).columns if c.name == name).first)


@pytest.mark.parametrize(
    "name",
    [
        *(f"haven.{ending}" for ending in ("sas7bdat", "xpt", "dta", "sav")),
        *(f"libreoffice.{ending}" for ending in ("xls", "xlsx", "ods")),
        "sheetjs.xlsb",
        "write_table.txt",
    ],
)
def test_files_that_other_programs_wrote_give_the_fit_of_r(name):
    got = linmod.fit("y", FILES / name).coefficients
    np.testing.assert_allclose(got["estimate"], np.loadtxt(FILES / "coefficients.txt"), rtol=1e-9)
    assert got["name"].to_list()[2:4] == ["townGenève", "townNew York"]


@pytest.mark.parametrize("form", ["parquet", "feather", "table", "stream"])
def test_stored_categories_and_indexes(form, tmp_path, either_path):
    order = ["low", "mid", "high"]
    frame = FRAME.to_pandas().assign(
        size=pd.Categorical((order[::-1] * 14)[:40], order), k=pd.Categorical([20, 3] * 20)
    )
    frame.index = pd.Index(X**2, name="id")
    data = table = pa.Table.from_pandas(frame)
    if form in ("parquet", "feather"):
        data = tmp_path / f"a.{form}"
        getattr(frame, f"to_{form}")(data)

    def source():
        return table.to_reader(7) if form == "stream" else data

    assert levels("y ~ size", source()) == order
    assert levels("y ~ k", source()) == ["3", "20"]
    assert linmod.fit("k ~ 1", source()).coefficients["estimate"][0] == 11.5
    assert list(linmod.fit("y", source()).terms) == ["x", "site", "size", "k"]
    assert_matches(figures(linmod.fit("y ~ id", source())), figures(linmod.fit("y ~ id", frame)))


def test_a_polars_categorical_has_no_order_of_its_own(tmp_path):
    frame = FRAME.reverse().cast({"site": pl.Categorical})
    frame.write_parquet(tmp_path / "a.parquet")
    frame.write_ipc(tmp_path / "a.arrow")
    for path in tmp_path.iterdir():
        assert levels("y ~ site", path) == ["a b", "c/d"]


def test_unused_columns_of_any_type(tmp_path):
    frame = FRAME.to_pandas().assign(
        period=pd.period_range("2020-01", periods=40, freq="M"),
        when=pd.date_range("2020", periods=40, tz="+05:30"),
        band=pd.interval_range(0, 40),
        blob=[b"\xff"] * 40,
    )
    frame.to_parquet(tmp_path / "a.parquet")
    frame.drop(columns="when").to_parquet(tmp_path / "b.parquet")
    frame.to_feather(tmp_path / "a.feather")
    table = FRAME.to_arrow()
    query = duckdb.from_arrow(table).select("*, interval 1 day i, '{}'::json j, uuid() u, [1] l")
    query.write_parquet(str(tmp_path / "c.parquet"))
    odd = frame.assign(thing=[object()] * 40)
    for data in (*tmp_path.iterdir(), odd, pa.Table.from_pandas(frame), query):
        assert_matches(figures(linmod.fit("y ~ x + site", data)), WANT)
    assert column(tmp_path / "a.parquet", "when")[0] == "2019-12-31 18:30:00"
    assert "Leave it out" in refusal(linmod.fit, "y ~ i", query)


def test_text_that_is_stored_as_bytes(tmp_path):
    FRAME.cast({"site": pl.Binary}).write_parquet(tmp_path / "a.parquet")
    assert levels("y", tmp_path / "a.parquet") == ["a b", "c/d"]


def test_timestamps_of_96_bits(tmp_path):
    moments = [datetime.datetime(1500, 1, 2), datetime.datetime(3000, 1, 2)]
    pq.write_table(pa.table({"t": moments}), tmp_path / "a.parquet", flavor="spark")
    assert column(tmp_path / "a.parquet", "t") == ["1500-01-02 00:00:00", "3000-01-02 00:00:00"]


def test_an_arrow_stream_is_read_once_and_may_outgrow_memory(monkeypatch, either_path):
    monkeypatch.setattr(source, "MEMORY_BYTES", 100)
    table = FRAME.to_arrow()
    reader = pa.RecordBatchReader.from_batches(table.schema, iter(table.to_batches(3)))
    assert_matches(figures(linmod.fit("y", reader)), WANT)
    assert "read once" in refusal(linmod.fit, "y", reader)
    assert_matches(figures(linmod.fit("y", duckdb.from_arrow(table))), WANT)

    def failing():
        yield from table.to_batches()
        raise OSError("the line dropped")

    broken = pa.RecordBatchReader.from_batches(table.schema, failing())
    assert "the line dropped" in refusal(linmod.fit, "y", broken)


def test_series_with_different_indexes_are_refused():
    frame = FRAME.to_pandas()
    y, x = frame["y"].sort_values(), frame["x"]
    assert "different indexes" in refusal(linmod.score, y, x)
    assert "reindex_like" in refusal(linmod.fit, "y", {"y": y, "x": x})
    got = linmod.fit("y", {"y": y, "x": x.reindex_like(y)})
    assert_matches(figures(got), figures(linmod.fit("y ~ x", frame)))


def test_folders_within_a_folder(tmp_path, monkeypatch):
    folder = tmp_path / "run [1]"
    (folder / "data" / "sub").mkdir(parents=True)
    monkeypatch.chdir(folder)
    FRAME[:10].write_parquet(folder / "data" / "a.parquet", use_pyarrow=True)
    pq.write_table(FRAME[10:].to_arrow(), "data/sub/b.parquet")
    for name in ("_SUCCESS", ".hidden", "~$book.xlsx"):
        Path("data", name).write_text("no table")
    for data in ("data", "data/**/*.parquet", folder / "data"):
        assert_matches(figures(linmod.fit("y", data)), WANT)
    Path("data/_delta_log").mkdir()
    for data in ("data", "data/*.parquet"):
        assert "Delta" in refusal(linmod.fit, "y", data)


def test_a_partitioned_folder(tmp_path):
    root = tmp_path / "seed=1"
    pq.write_to_dataset(FRAME.to_arrow(), root, ["site"])
    for data in (root, root / "*" / "*", sorted(root.glob("*/*"))):
        assert_matches(figures(linmod.fit("y", data)), WANT)
    assert levels("y", root) == ["a b", "c/d"]
    assert linmod.fit("y ~ site", root).predict_table(root, keep_columns="site")["site"][0] == "a b"


@pytest.mark.parametrize("change", [os.remove, lambda path: FRAME[:30].write_parquet(path)])
def test_a_file_that_changes_between_passes_is_refused(change, tmp_path):
    FRAME.write_parquet(path := tmp_path / "a.parquet")
    changes = [change]

    def meddle(label, _):
        if label == "Reading" and changes:
            changes.pop()(path)

    with backend.listening(meddle):
        assert "changed or removed" in refusal(linmod.fit, "y", path)


def test_value_labels_have_one_meaning(tmp_path):
    frame = pl.DataFrame({"y": X[:6] ** 2, "g": [1.0, 2, 3] * 2})
    for name, labels in (("a", "x--"), ("b", "-x-")):
        meanings = {"g": dict(enumerate(labels, 1))}
        pyreadstat.write_sav(frame, tmp_path / f"{name}.sav", variable_value_labels=meanings)
    assert levels("y", tmp_path / "a.sav") == ["x", "- (2)", "- (3)"]
    assert_holds(refusal(linmod.fit, "y", tmp_path), "a.sav", "b.sav", "'x'")
    pyreadstat.write_sav(frame, tmp_path / "b.sav")
    assert "same type" in refusal(linmod.fit, "y", tmp_path)


@pytest.mark.parametrize(
    ("ending", "shown", "stored", "want"),
    [
        ("dta", "%tdDD/NN/CCYY", 366, "1961-01-01"),
        ("dta", "%tm", -1, "1959-12-01"),
        ("dta", "%tq", 5, "1961-04-01"),
        ("dta", "%tw", 53, "1961-01-08"),
        ("dta", "%tcHH:MM", 1500, "1960-01-01 00:00:01.500000"),
        ("sav", "DTIME11", 200_000, 200_000),
        ("sav", "MOYR8", 86_400 * 18, "1582-11-01"),
        ("xpt", "MONYY7.", 31, "1960-02-01"),
        ("xpt", "DATETIME20.", 60, "1960-01-01 00:01:00"),
    ],
)
def test_display_formats_declare_dates(ending, shown, stored, want, tmp_path):
    write = getattr(pyreadstat, "write_xport" if ending == "xpt" else f"write_{ending}")
    path = tmp_path / f"a.{ending}"
    write(pl.DataFrame({"t": [float(stored), None]}), path, variable_format={"t": shown})
    assert column(path, "t")[0] == want


def test_the_encoding_of_a_stata_file(tmp_path):
    raw = "Łódź".encode("cp1250").decode("latin-1")
    pd.DataFrame({"g": [raw]}).to_stata(tmp_path / "a.dta", version=117)
    assert column(tmp_path / "a.dta", "g", encoding="cp1250") == ["Łódź"]
    assert column(tmp_path / "a.dta", "g", encoding="latin-1") == [raw]


def write_sheet(book, name, frame):
    sheet = book.add_worksheet(name)
    for index, row in enumerate([frame.columns, *frame.rows()]):
        sheet.write_row(index, 0, row)
    return sheet


def test_hidden_sheets_and_charts_are_passed_over(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        old = write_sheet(book, "Old", FRAME[:20])
        chart = book.add_chart({"type": "line"})
        chart.add_series({"values": "=Old!$A$2:$A$9"})
        book.add_chartsheet().set_chart(chart)
        write_sheet(book, "New", FRAME).activate()
        old.hide()
    assert_matches(figures(linmod.fit("y", path)), WANT)
    assert linmod.fit("y", path, sheet="Old").n == 20


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_a_stray_cell_far_from_the_table_costs_no_memory(tmp_path):
    with xlsxwriter.Workbook(path := tmp_path / "a.xlsx") as book:
        write_sheet(book, "Data", FRAME).write(1_000_000, 100, "stray")
    program = (
        "import linmod, sys; print(linmod.fit('y', sys.argv[1]).n, *open('/proc/self/status'))"
    )
    words = subprocess.check_output([sys.executable, "-c", program, path], text=True).split()
    assert words[0] == "40"
    assert int(words[words.index("VmHWM:") + 1]) < 600_000  # kB


@pytest.mark.parametrize("form", ["csv", "parquet", "frame", "pandas", "dta"])
def test_dates_that_no_model_uses_can_be_had_and_never_refuse(form, tmp_path):
    days = [datetime.date(1970, 1, 1) + datetime.timedelta(day) for day in range(40)]
    frame = FRAME.with_columns(day=pl.Series(days), vague=pl.lit("01/02/2024"))
    data = {"frame": frame, "pandas": frame.to_pandas()}.get(form, tmp_path / f"a.{form}")
    if form == "dta":
        pyreadstat.write_dta(frame, data)
    elif isinstance(data, Path):
        getattr(frame, f"write_{form}")(data)
    dataset = replace(open_dataset(data, ReadOptions()), spare_dates=True)
    table = dataset.load({"y": ColumnRequest()})
    assert list(table.types) == ["y", "day"]
    per_day = 86_400 if table.types["day"].kind == "timestamp" else 1
    np.testing.assert_array_equal(table.partitions[0].read().numbers("day"), X * per_day)


@pytest.mark.parametrize(
    ("cells", "zone"),
    [
        (pd.date_range("2024", periods=2, tz="Europe/Paris"), "Europe/Paris"),
        (pd.date_range("2024", periods=2, tz="+05:30"), "Asia/Kolkata"),
        (pd.date_range("2024", periods=2, tz="UTC"), None),
        (["2024-01-01 10:00:00+00:00", "2024-01-01T10:00:00-02:00"], "-02:00"),
        (["2024-01-01 10:00:00+00:00", "2024-01-01T10:00:00Z"], None),
    ],
)
def test_a_zone_other_than_utc_is_known(cells, zone):
    table = open_dataset({"t": cells}, ReadOptions()).load({"t": ColumnRequest()})
    assert (table.types["t"].kind, table.types["t"].zone) == ("timestamp", zone)


@pytest.mark.slow
def test_every_reader_works_on_a_cluster(tmp_path):
    from linmod.backends.cluster import local_cluster

    pq.write_to_dataset(FRAME.to_arrow(), tmp_path / "hive", ["site"])
    FRAME.write_ipc(tmp_path / "a.arrow")
    pq.write_table(
        FRAME.with_columns(t=datetime.datetime(1500, 1, 2)).to_arrow(),
        tmp_path / "a.parquet",
        flavor="spark",
    )
    others = [FILES / name for name in ("haven.dta", "libreoffice.xlsx", "write_table.txt")]
    with local_cluster(2) as client:
        for path in (*tmp_path.iterdir(), *others):
            got = linmod.fit("y", path, scheduler=client)
            assert_matches(figures(got), figures(linmod.fit("y", path)))


@pytest.mark.parametrize(
    ("groups", "heights"),
    [
        ([4] * 10, [8] * 5),
        ([25, 3, 0, 12], [10, 10, 8, 10, 2]),
        ([40], [10] * 4),
    ],
)
def test_parquet_is_cut_between_row_groups_where_they_are_small_enough(groups, heights, tmp_path):
    path, rows = tmp_path / "groups.parquet", FRAME.to_arrow()
    with pq.ParquetWriter(path, rows.schema) as writer:
        for start, count in zip(np.cumsum([0, *groups]), groups, strict=False):
            writer.write_table(rows.slice(start, count))
    with small_partitions(10):
        table = open_dataset(path, ReadOptions()).load({"x": ColumnRequest()})
        assert_matches(figures(linmod.fit("y", path)), WANT)
    batches = [one.read() for one in table.partitions]
    assert [batch.size for batch in batches] == heights
    np.testing.assert_array_equal(np.concatenate([one.numbers("x") for one in batches]), X)
    np.testing.assert_array_equal(np.concatenate([one.rows for one in batches]), X + 1)
