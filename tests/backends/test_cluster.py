"""Against a real scheduler and worker processes, on loopback."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack, contextmanager

import dask.dataframe as dd
import distributed
import numpy as np
import polars as pl
import pytest
from helpers import assert_holds, assert_matches, figures, gaussian, refusal

import linmod
from linmod.backends import cluster

pytestmark = pytest.mark.slow

DASK = [sys.executable, "-m", "dask"]
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
ON_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
FORMULA = "y ~ year + I(year^2) + I(year^3) + g + poly(x0, 2) + x1 + x2 + x3"


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


@contextmanager
def running(*words, **settings):
    with subprocess.Popen([*DASK, *words, *ON_LOOPBACK], **QUIET, **settings) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def started(workers, **settings):
    address = free_address()
    with ExitStack() as stack:
        stack.enter_context(running("scheduler", "--port", address.rpartition(":")[2]))
        for _ in range(workers):
            stack.enter_context(
                running("worker", address, "--nthreads", "1", "--no-nanny", **settings)
            )
        client = stack.enter_context(distributed.Client(address, timeout=60, set_as_default=False))
        if workers:
            client.wait_for_workers(workers, timeout=60)
        yield client


@pytest.fixture(scope="module")
def client():
    with started(2) as connected:
        yield connected


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A badly conditioned design; a level in one file alone; an empty file; columns reversed."""
    folder, rows = tmp_path_factory.mktemp("parts"), 3000
    data = gaussian(rows, 4) | {"year": np.linspace(2000, 2020, rows).round()}
    data["y"] += 0.01 * (data["year"] - 2010) ** 3
    data["x2"][::50] = np.nan
    frame = pl.DataFrame(data | {"g": ["a", "b"] * 1400 + ["rare"] * 200})
    frame[:900].write_parquet(folder / "1.parquet")
    frame[:0].write_parquet(folder / "2.parquet")
    frame[900:1500].select(frame.columns[::-1]).write_csv(folder / "3.csv")
    (folder / "4.csv").write_bytes(frame[1500:2000].write_csv().encode("utf-16"))
    for part in range(5):
        frame[2000 + 200 * part : 2200 + 200 * part].write_parquet(folder / f"{5 + part}.parquet")
    return str(folder / "*")


def test_results_match_one_machine_to_ten_digits(client, files):
    def results(**where):
        chosen = linmod.select(FORMULA, files, holdout=0.2, **where)
        model = linmod.fit(FORMULA, files, cluster="year", **where)
        diagnosis = model.diagnose(files, **where).to_dict()
        return {
            "steps": chosen.steps.to_dict(),
            "validation": chosen.validation.to_dict(),
            "models": [figures(chosen.model), figures(model)],
            "test": [chosen.evaluation.test.mse, model.evaluate(files, **where).test.spearman],
            "folds": linmod.cross_validate(FORMULA, files, **where).to_dict()["by_fold"],
            "checks": [diagnosis[key]["statistic"] for key in ("breusch_pagan", "durbin_watson")],
        }

    want = results()
    assert want["steps"]["steps"]
    assert_matches(results(scheduler=client), want, 1e-10)


def test_penalties_and_auto_match_one_machine_to_ten_digits(client, files):
    def results(**where):
        found = {
            method: linmod.select(FORMULA, files, method=method, **where)
            for method in ("lasso", "ridge")
        }
        found["auto"] = linmod.auto("y", files, folds=3, **where)
        return found.values()

    for got, want in zip(results(scheduler=client), results(), strict=True):
        assert got.validation.mse == pytest.approx(want.validation.mse, rel=1e-10)
        ends, wanted = (
            one.model.predict_interval(files)["lower", "fit", "upper"].to_numpy()
            for one in (got, want)
        )
        # A prediction near zero has no digits of its own, so they count from the typical size.
        np.testing.assert_allclose(ends, wanted, rtol=0, atol=1e-10 * np.nanstd(wanted))


def test_a_dask_data_frame(client):
    frame = pl.DataFrame(gaussian(500, 3) | {"g": ["a"] * 450 + ["b"] * 50}).to_pandas()
    frame["kept"] = frame.index // 100 != 1  # empties one partition
    lazy = dd.from_pandas(frame, npartitions=5)
    lazy, frame = (one[one["kept"]].drop(columns="kept") for one in (lazy, frame))
    want = linmod.select("y", frame)
    for scheduler in (client.scheduler.address, None):
        got = linmod.select("y", lazy, scheduler=scheduler)
        assert_matches(figures(got.model), figures(want.model), 1e-10)
        assert got.validation.mse == pytest.approx(want.validation.mse, rel=1e-10)
    with distributed.Client(client.scheduler.address), distributed.get_task_stream() as stream:
        assert linmod.fit("y", lazy.persist()).n == 400
    assert any(str(task["key"]).startswith("_run") for task in stream.data)


def test_workers_write_the_predictions(client, files, tmp_path):
    model = linmod.fit(FORMULA, files)
    model.write_predictions(files, tmp_path / "out", scheduler=client)
    assert len(os.listdir(tmp_path / "out")) == 9
    written = pl.read_parquet(tmp_path / "out")["fit"].to_numpy()
    np.testing.assert_array_equal(written, model.predict(files))
    assert "exists" in refusal(model.write_predictions, files, tmp_path / "out", scheduler=client)


def test_a_bad_value_arrives_as_the_same_error(client, files):
    for formula in ("y ~ log(x0)", "y ~ x9"):
        assert refusal(linmod.fit, formula, files, scheduler=client) == refusal(
            linmod.fit, formula, files
        )
    assert "on the workers" in refusal(linmod.fit, "y", files + ".no", scheduler=client)


def test_a_killed_worker_changes_nothing(tmp_path):
    for part in range(60):
        pl.DataFrame(gaussian(4000, 30, part)).write_parquet(tmp_path / f"{part}.parquet")
    killed = threading.Event()
    with started(2) as client:
        victim = next(iter(client.run(os.getpid).values()))

        submit, count = cluster.Cluster._submit, 0

        def submit_then_kill(self, task, item):
            """The worker dies while it holds summaries that are not merged yet."""
            nonlocal count
            future = submit(self, task, item)
            fitting = any(frame.f_code.co_name == "one_pass" for frame in _callers())
            count += fitting
            if count == 30 and not killed.is_set():
                future.result()
                os.kill(victim, signal.SIGKILL)
                killed.set()
            return future

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(cluster.Cluster, "_submit", submit_then_kill)
            got = linmod.fit("y", tmp_path, scheduler=client)
        assert (killed.is_set(), len(client.nthreads())) == (True, 1)
    assert_matches(figures(got), figures(linmod.fit("y", tmp_path)), 1e-10)


def _callers():
    frame = sys._getframe()
    while frame := frame.f_back:
        yield frame


def test_an_unusable_cluster_gets_one_line(files, monkeypatch, tmp_path):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 1)
    address = free_address()
    assert_holds(refusal(linmod.fit, "y", files, scheduler=address), address, "Cannot reach")
    with started(0) as client:
        assert "no workers" in refusal(linmod.fit, "y", files, scheduler=client)
    for source, words in (
        ("raise ImportError", "lacks linmod"),
        ("__version__ = '0.0.1'", "0.0.1"),
    ):
        (tmp_path / "linmod.py").write_text(source)
        with started(1, env={**os.environ, "PYTHONPATH": str(tmp_path)}) as client:
            assert words in refusal(linmod.fit, "y", files, scheduler=client)


def test_a_local_cluster_from_the_command_line(files):
    words = [sys.executable, "-m", "linmod", "fit", FORMULA, files, "--workers", "2", "--json"]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["sigma"] == pytest.approx(
        linmod.fit(FORMULA, files).sigma, rel=1e-10
    )
    assert done.stderr == ""
