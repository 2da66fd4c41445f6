import io
import json
import os
import pty
import re
import select
import signal
import subprocess
import sys
import time

import polars as pl
import pytest
from helpers import CARSEATS_TEST, CARSEATS_TRAIN, TEST, TRAIN, assert_holds, gaussian

import linmod
from linmod.cli import executing
from linmod.cli.running import run

LINMOD = [sys.executable, "-m", "linmod"]


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(*words, status=0):
        assert run(list(map(str, words))) == status
        printed = capsys.readouterr()
        return printed.err if status == 2 else printed.out

    return call


def test_the_main_job_reads_in_80_columns(cli):
    printed = cli("select", "Sales ~ .", CARSEATS_TRAIN, "--test", CARSEATS_TEST)
    assert max(len(line.expandtabs()) for line in printed.splitlines()) <= 80
    assert_holds(printed, "remove    Population", "Stopped:", "Full model", "Balanced")
    assert cli("select", "Sales", CARSEATS_TRAIN, "--verbose").count("Coefficients:") == 4


def test_json_is_the_librarys(cli):
    got = json.loads(cli("fit", "y ~ x", TRAIN, "--test", TEST, "--folds", "loo", "--json"))
    assert got["evaluation"] == linmod.fit("y ~ x", TRAIN, folds="loo").evaluate(TEST).to_dict()
    assert got["validation"] == linmod.cross_validate("y ~ x", TRAIN, folds="loo").to_dict()
    words = ["--folds", "none", "--keep", "poly(v, 2),flag", "--method", "forward", "--json"]
    got = json.loads(cli("select", "y ~ poly(v,2) + flag + x", TRAIN, *words))
    assert (got["keep"], got["validation"]) == (["poly(v, 2)", "flag"], None)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["fit", "Sale ~ .", CARSEATS_TRAIN], ["'Sale'", "'Sales'"]),
        (["fit", "Sales ~ sqr(Age)", CARSEATS_TRAIN], ["'sqr'", "'sqrt'"]),
        (["fit", "Sales", CARSEATS_TRAIN, "--wieghts", "Age"], ["--wieghts", "--weights"]),
        (["fit", "Sales", CARSEATS_TRAIN, "--weights", "Agee"], ["'Agee'", "'Age'"]),
        (
            ["fit", "Sales", CARSEATS_TRAIN[:-5] + ".csv"],
            ["carseats_trai.csv", "carseats_train.csv"],
        ),
        (["fit", "Sales", CARSEATS_TRAIN, "--se", "hc3"], ["'hc3'", "'HC3'"]),
        (["fit", "Sales", CARSEATS_TRAIN, "--holdout", "30"], ["holdout", "between 0 and 1"]),
        (["fit", "Sales", CARSEATS_TRAIN, "--seed", "x"], ["--seed", "'x'"]),
        (["fit", "Sales", CARSEATS_TRAIN, "--save", "no/model.json"], ["no/model.json", "folder"]),
        (["selcet"], ["'selcet'", "'select'"]),
        (["fit", "Sales"], ["FILE"]),
        (["evaluate", CARSEATS_TRAIN, CARSEATS_TEST], ["carseats_train.csv", "no linmod model"]),
    ],
)
def test_a_mistake_gets_one_line(cli, words, said):
    message = cli(*words, status=2)
    assert message.count("\n") == 1
    assert_holds(message, *said)


def test_every_file_after_test_is_a_test_file(cli):
    got = json.loads(cli("fit", "y ~ x", TRAIN, "--test", TEST, TRAIN, "--json"))
    assert (got["n"], got["evaluation"]["test"]["n"]) == (180, 228)


def test_strict(cli):
    words = ["fit", "Sales", CARSEATS_TRAIN, "--test", CARSEATS_TEST]
    cli(*words, "--strict")
    assert "[FAIL]" in cli(*words, "--max-relative-rmse", "10%")
    for limit in ("10%", "10", "0.1"):
        cli(*words, "--max-relative-rmse", limit, "--strict", status=1)


@pytest.mark.slow
def test_from_saving_to_scoring(cli):
    cli("fit", "y ~ x + f", TRAIN, "--save", "a.json")
    cli("select", "y ~ x + f + z + v", TRAIN, "--save", "b.json", "--report", "b.html")
    rmse = json.loads(cli("evaluate", "a.json", TEST, "--json"))["test"]["rmse"]
    for name in ("out.csv", "out.parquet", "out.tsv.gz"):
        cli(
            "predict", "a.json", TEST, "--interval", "prediction", "--keep-columns", "y", "-o", name
        )
        assert (
            json.loads(cli("score", name, "--actual", "y", "--predicted", "fit", "--json"))["rmse"]
            == rmse
        )
    assert pl.read_csv("out.csv")["fit"].to_list() == linmod.load("a.json").predict(TEST).tolist()
    assert cli("predict", "a.json", TEST, "--keep-columns").startswith("x,z,u,")
    assert len(json.loads(cli("predict", "a.json", TEST, "--json"))["fit"]) == 48
    assert "Breusch-Pagan" in cli("diagnose", "b.json", TRAIN)
    assert r"\begin{tabular}" in cli(
        "compare", "a.json", "b.json", "--test", TEST, "--format", "latex"
    )
    assert "180 rows" in cli("describe", TRAIN)


def test_no_command_overwrites_an_input(cli, tmp_path):
    pl.DataFrame(gaussian(20, 1)).write_csv("data.csv")
    os.link("data.csv", "link.csv")
    cli("fit", "y", "data.csv", "--save", "model.json")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for words in (
        ["fit", "y", "d*.csv", "--save", "./data.csv"],
        ["select", "y", TRAIN, "--test", "data.csv", "--report", "link.csv"],
        ["fit", "y", "data.csv", "--save", "same", "--report", "same"],
        ["predict", "model.json", "data.csv", "-o", "data.csv"],
        ["predict", "model.json", "data.csv", "-o", "model.json"],
    ):
        assert re.search("is an input|both named", cli(*words, status=2))
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_text_stays_text(cli):
    levels = ["=1+1", "\x1b[31mred", "-5", "@x"]
    pl.DataFrame(gaussian(20, 0) | {"g\x07": levels * 5, "+id": ["007"] * 20}).write_parquet(
        "data.parquet"
    )
    printed = cli("fit", "y ~ . - `+id`", "data.parquet", "--save", "model.json") + cli(
        "describe", "data.parquet"
    )
    printed += cli("predict", "model.json", "data.parquet", "--keep-columns")
    assert not {"\x1b", "\x07"} & set(printed)
    cli("predict", "model.json", "data.parquet", "--keep-columns", "-o", "out.csv")
    written = pl.read_csv("out.csv", infer_schema=False)
    assert written["g\x07"][:4].to_list() == ["'=1+1", "\x1b[31mred", "-5", "'@x"]
    assert written["'+id"][0] == "007"


@pytest.mark.slow
def test_standard_input_can_be_reported_on(tmp_path):
    words = [*LINMOD, "fit", "y ~ x", "-", "--json", "--report", tmp_path / "report.html"]
    with open(TRAIN, "rb") as file:
        done = subprocess.run(words, input=file.read(), capture_output=True, check=True)
    assert (json.loads(done.stdout)["n"], done.stderr) == (180, b"")
    assert "standard input" in (tmp_path / "report.html").read_text()


def test_help_loads_no_numeric_library():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *LINMOD[1:], "--help"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert "select" in done.stdout
    assert [name for name in ("numpy", "polars", "scipy") if name in done.stderr] == []


@pytest.fixture
def predicting(tmp_path):
    data = pl.DataFrame(gaussian(1_500_000, 1))
    data.write_parquet(tmp_path / "data.parquet")
    linmod.fit("y", data.head(50)).save(tmp_path / "model.json")
    return [*LINMOD, "predict", tmp_path / "model.json", tmp_path / "data.parquet"]


@pytest.mark.slow
def test_a_closed_pipe_ends_quietly(predicting):
    with subprocess.Popen(predicting, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.read(10)
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@pytest.mark.slow
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_no_file(predicting, tmp_path, sent):
    def usual_signals():  # a shell's background job inherits SIGINT as ignored
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    words = [*predicting, "-o", tmp_path / "out.csv.gz"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, preexec_fn=usual_signals) as process:
        while len(os.listdir(tmp_path)) < 3 and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(sent)
        assert (process.stderr.read(), process.wait()) == (b"", 128 + sent)
    assert sorted(os.listdir(tmp_path)) == ["data.parquet", "model.json"]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_full_disk_leaves_the_old_output(predicting, tmp_path, name):
    import resource

    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10**6, 10**6))

    (tmp_path / name).write_text("old")
    done = subprocess.run(
        [*predicting, "-o", tmp_path / name], capture_output=True, text=True, preexec_fn=little_room
    )
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert (tmp_path / name).read_text() == "old"
    assert len(os.listdir(tmp_path)) == 3


@pytest.mark.slow
def test_progress_shows_on_a_terminal_only(cli, monkeypatch):
    monkeypatch.setattr(executing, "PATIENCE_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", piped := io.StringIO())
    cli("fit", "y ~ x", TRAIN)
    assert piped.getvalue() == ""
    reader, writer = pty.openpty()
    with open(writer, "w") as terminal, open(reader, "rb", buffering=0) as screen:
        monkeypatch.setattr(sys, "stderr", terminal)
        cli("fit", "y ~ x", TRAIN)
        shown = b""
        while select.select([screen], [], [], 1)[0]:  # a terminal hands its text over in parts
            shown += screen.read(10**5)
        assert b"100%" in shown


def test_a_flag_with_two_values_is_refused(capsys):
    assert run(["fit", "y ~ x", str(TRAIN), "--by", "f", "--by", "g"]) == 2
    assert "--by is given twice" in capsys.readouterr().err
