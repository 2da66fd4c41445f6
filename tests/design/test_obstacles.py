"""One refusal for all the columns in the way, what auto decides itself, and former dead ends."""

import json
import os
import re
import shlex
import subprocess
import sys
import time
import zipfile

import numpy as np
import polars as pl
import pytest
from helpers import CARSEATS, ROOT, assert_holds, assert_matches, figures, gaussian, refusal

import linmod
from linmod.cli.running import run
from linmod.sklearn import LinmodRegressor

CLEAN = pl.DataFrame(gaussian(60, 2))
MESSY = CLEAN.with_columns(
    batch=pl.Series(["11A", *map(str, range(100, 159))]),
    model=pl.Series(["brio s", *["Brio S", "Alto"] * 29, "Alto"]),
    day=pl.Series(["01/02/2024", "03/04/2024"] * 30),
)


@pytest.mark.parametrize(
    "formula", ["y ~ .", "y ~ .^2", "y ~ x0 * model + log(batch) + day + code", "y ~ . + x0:model"]
)
def test_a_refusal_names_every_column_and_ends_with_a_formula_that_works(formula):
    data = MESSY.with_columns(code=pl.Series([-999, -999, *range(58)]))
    message = refusal(linmod.fit, formula, data)
    assert_holds(message, "4 columns", "'batch'", "'model'", "'day'", "'code'")
    (shorter,) = shlex.split(message.rpartition("them: ")[2])
    assert "x0" in linmod.fit(shorter, data).terms


def test_a_function_that_the_refusal_advises_works_beside_the_dot():
    model = linmod.fit("y ~ . - day + tolower(model) + factor(batch)", MESSY)
    assert model.terms == ["x0", "x1", "tolower(model)", "factor(batch)"]


def test_auto_decides_for_itself_and_says_so():
    chosen = linmod.auto("y", MESSY.with_row_index("row", 1))
    clean = linmod.auto("y", CLEAN.with_columns(MESSY["model"].replace("brio s", "Brio S")))
    assert chosen.model.predict(MESSY) == pytest.approx(clean.model.predict(MESSY))
    assert list(chosen.model.to_dict()["left_out"]) == ["batch", "day", "row"]
    assert_holds(" ".join(chosen.model.notes), "'brio s' with 'Brio S'", "'11A'", "counts the rows")


@pytest.mark.parametrize("suffix", [" bhp", "cc", " hp", "GB", " sq ft", " km/l", " m²", " V"])
def test_any_suffix_that_all_cells_share_is_a_unit(suffix):
    data = CLEAN.with_columns(power=pl.int_range(60) % 17 * 10 + 50)
    written = data.with_columns(pl.col("power").cast(pl.String) + suffix)
    assert_matches(figures(linmod.fit("y", written)), figures(linmod.fit("y", data)))


@pytest.mark.parametrize(
    "labels",
    [[f"{n} {s} St" for n in range(1, 31) for s in ("Elm", "Oak")], ["4th", "5th", "6th"] * 20],
)
def test_addresses_and_ordinals_have_no_unit(labels):
    assert linmod.describe({"x": labels}).columns[0].type in ("identifier", "factor")


def test_flags_after_figures_are_read_past_as_advised():
    data = CLEAN.with_columns(pl.col("x0").round(2))
    flags = pl.Series([" p", "", " e", "", ""] * 12)
    flagged = data.with_columns(pl.col("x0").cast(pl.String) + flags)
    assert 'flags=["p", "e"]' in refusal(linmod.fit, "y", flagged)
    model = linmod.fit("y", flagged, flags=["p", "e"])
    assert model.predict(flagged) == pytest.approx(linmod.fit("y", data).predict(data))


@pytest.mark.parametrize(
    ("pattern", "late"),
    [("%Y%m%dT%H%M%S", 0), ("%Y%m%dT%H%MZ", 0), ("%Y/%m/%d %I:%M:%S %p GMT-3", 3)],
)
def test_more_forms_of_timestamp(pattern, late):
    moments = pl.Series(
        np.datetime64("2019-05-02T00:00", "us") + np.arange(60) * np.timedelta64(47, "h")
    )
    written, typed = moments.dt.strftime(pattern), moments.dt.offset_by(f"{late}h")
    got, want = (linmod.fit("y ~ t", CLEAN.with_columns(t=one)) for one in (written, typed))
    assert_matches(figures(got), figures(want))


def test_dates_that_cannot_be_read_do_not_become_levels():
    days = pl.date_range(pl.date(2024, 4, 1), pl.date(2024, 5, 30), eager=True)
    for pattern, words in (("%d-%b", "year"), ("%Y-%m-%d 09h30", "date_format")):
        assert words in refusal(
            linmod.fit, "y ~ t", CLEAN.with_columns(t=days.dt.strftime(pattern))
        )


@pytest.mark.parametrize("places", [7, 9, 12])
def test_a_column_is_aliased_within_its_cut_decimals(places):
    data = CLEAN.with_columns(mid=(pl.col("x0") + pl.col("x1")) / 2)
    model = linmod.fit("y ~ x0 + x1 + mid", data.select(pl.all().round(places)))
    assert list(model.to_dict()["aliased"]) == ["mid"]


def test_prose_above_aligned_columns_may_hold_a_name(tmp_path):
    table = CLEAN.write_csv(separator=" ")
    (tmp_path / "t.dat").write_text(f"The effect on y of two things in a trial\n\n{table}")
    assert_matches(figures(linmod.fit("y", tmp_path / "t.dat")), figures(linmod.fit("y", CLEAN)))


def test_advice_on_files_can_be_followed(tmp_path, capsys):
    with zipfile.ZipFile(tmp_path / "zipped.csv", "w") as archive:
        archive.writestr("a.csv", CLEAN.write_csv())
    assert "zip archive" in refusal(linmod.describe, tmp_path / "zipped.csv")
    (path := tmp_path / "short.csv").write_text("y,x0\n" + CLEAN.write_csv(include_header=False))
    assert run(["describe", str(path)]) == 2
    assert "with --no-header and --rows 2,." in capsys.readouterr().err
    assert run(["fit", "V1", str(path), "--no-header", "--rows", "2,"]) == 0


def test_an_empty_response_is_not_to_be_left_out():
    message = refusal(linmod.fit, "y ~ x0", CLEAN.with_columns(y=pl.lit(None, pl.Float64)))
    assert "no value in any row" in message
    assert "- y" not in message


def test_the_training_rows_go_by_the_references_name(tmp_path):
    model = linmod.fit("y", CLEAN)
    model.report(tmp_path / "r.html", train=CLEAN)
    assert model.diagnose(train=CLEAN).n == model.influence(train=CLEAN).height == 60


def test_scikit_learn_takes_an_imputers_code_as_a_number():
    x = CLEAN.select("x0", "x1").to_numpy().copy()
    x[:5, 0] = -999
    want = np.linalg.lstsq(np.c_[np.ones(60), x], CLEAN["y"])[0]
    assert LinmodRegressor().fit(x, CLEAN["y"]).predict(x) == pytest.approx(
        np.c_[np.ones(60), x] @ want
    )


def as_jq_writes(path):
    def short(text):
        number = float(text)
        return (
            int(number)
            if (number.is_integer() and 0 < abs(number) < 1e17) or text == "0.0"
            else number
        )

    return json.dumps(json.loads(path.read_text(), parse_float=short), indent=2)


@pytest.mark.parametrize(
    "path", sorted((ROOT / "tests" / "saved").rglob("*-v[2-9].json")), ids=lambda path: path.name
)
def test_a_model_file_may_be_reformatted(path, tmp_path):
    (tmp_path / "m.json").write_text(as_jq_writes(path))
    assert linmod.load(tmp_path / "m.json").to_dict() == linmod.load(path).to_dict()


def python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=200
    )


LASSO = f"import linmod; print(linmod.fit('Sales', {CARSEATS!r}, penalty=0.1).r_squared)"


@pytest.mark.slow
def test_numba_needs_no_cache(tmp_path):
    want = pytest.approx(linmod.fit("Sales", CARSEATS, penalty=0.1).r_squared)
    nowhere = "import numba.core.caching as c; c.CacheImpl._locator_classes = []; "
    assert float(python(nowhere + LASSO).stdout) == want
    python(LASSO, NUMBA_CACHE_DIR=str(tmp_path))
    files = list(tmp_path.rglob("*.nb[ic]"))
    for file in files:
        file.write_bytes(file.read_bytes()[:40])
    assert files
    assert float(python(LASSO, NUMBA_CACHE_DIR=str(tmp_path)).stdout) == want


FORKED = f"""
import multiprocessing
def work(_):
    import linmod
    try:
        return linmod.fit("Sales", {CARSEATS!r}).n
    except linmod.LinmodError as error:
        return str(error)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.map(work, [0])[0])
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("before", "words"),
    [
        (f"import polars as pl; pl.read_csv({CARSEATS!r})", "spawn"),
        (
            f"import linmod; linmod.load({str(ROOT / 'tests/saved/features/effects-v2.json')!r})",
            "spawn|400",
        ),
        ("import linmod, polars", "400"),
    ],
)
def test_a_forked_child_works_or_is_refused(before, words):
    assert re.search(words, python(before + FORKED).stdout)


def test_an_abandoned_task_ends():
    from linmod.backends.threads import Threads, check_wanted

    def task(item):
        while item:  # for ever, unless it is told
            check_wanted()
            time.sleep(0.001)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        list(Threads(2).map(task, [0, 1], ""))


def test_output_to_a_file_is_utf_8_in_any_locale(tmp_path):
    linmod.fit("y ~ g", CLEAN.with_columns(g=pl.Series(["Łódź", "Oslo"] * 30))).save(
        tmp_path / "m.json"
    )
    command = [
        sys.executable,
        "-m",
        "linmod",
        "export",
        tmp_path / "m.json",
        "--sql",
        "sqlite",
        "--table",
        "t",
    ]
    done = subprocess.run(
        command, env=os.environ | {"PYTHONIOENCODING": "cp1252"}, capture_output=True
    )
    assert "'Łódź'" in done.stdout.decode()


# What a model file and a report give away


def lists_in(value):
    if isinstance(value, dict):
        value = list(value.values())
    elif isinstance(value, list):
        yield value
    for item in value if isinstance(value, list) else ():
        yield from lists_in(item)


def test_a_model_file_holds_nothing_that_grows_with_the_rows(tmp_path):
    sizes = []
    for rows in (60, 400):
        linmod.fit("y", gaussian(rows, 2)).save(tmp_path / "m.json")
        sizes.append(list(map(len, lists_in(json.loads((tmp_path / "m.json").read_text())))))
    assert sizes[0] == sizes[1]


def test_loaded_models_are_nested_by_their_formulas_and_inputs(tmp_path):
    other = CLEAN.with_columns(pl.col("x0") + 1 / (1 + pl.col("x1") ** 2))
    loaded = []
    for formula, data in (("y ~ x0", CLEAN), ("y ~ x0 + x1", CLEAN), ("y ~ x0 + x1", other)):
        linmod.fit(formula, data).save(tmp_path / "m.json")
        loaded.append(linmod.load(tmp_path / "m.json"))
    assert [(t.smaller, t.larger) for t in linmod.compare(loaded).f_tests] == [
        ("Model 1", "Model 2")
    ]


@pytest.mark.slow
def test_a_report_holds_no_row_and_no_folder(tmp_path):
    (folder := tmp_path / "secret client").mkdir()
    data = gaussian(150, 2)
    data["y"][7] = 40
    pl.DataFrame(data).write_csv(path := folder / "rows.csv")
    linmod.fit("y", path, test=path).report(folder / "a.html", path)
    assert run(["fit", "y", str(path), "--report", str(folder / "b.html")]) == 0
    for name in ("a.html", "b.html"):
        page = (folder / name).read_text()
        assert "secret" not in page
        assert "rows.csv" in page
        assert max(plot.count("<use ") + plot.count("<path ") for plot in page.split("<svg")) < 100
